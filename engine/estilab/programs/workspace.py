"""One thread's memory."""

import ctypes
from functools import cached_property
from typing import Any

import numpy as np

from estilab.compiler import MAX_LANES, address, aligned
from estilab.compiler.calls import exception_text
from estilab.compiler.library.numpy_samplers import STATE_WORDS, new_generator
from estilab.compiler.library.special import address_on_floats
from estilab.kernels import FIELD, FIELDS, KEY, Block
from estilab.kernels.block import Raising
from estilab.kernels.quantiles import quantiles_at
from estilab.laws.counts import TABLE_ROOM
from estilab.programs.randomness import settable_bits
from estilab.programs.wiring import ONES
from estilab.records.messages import Messages, first_messages, tidied

_TRACE_ROOM = 1 << 20
_EXCEPTION_ROOM = 1 << 14  # several for each row of a job
_UNLESS_WRITTEN = dict.fromkeys(("p_value", "truth", "rejects", "iterations"), np.nan) | {"df": np.inf}


class Workspace:
    def __init__(self, words: int, series: int, outputs: list[int], trials: int, level: float, t: bool) -> None:
        self.capacity = trials
        self.cell = aligned(words).view(np.int64)
        self.reals = self.cell.view(np.float64)
        stride = (trials // MAX_LANES + 1) * MAX_LANES + 8  # room for a last group of lanes; not a power of 2
        self.series = aligned(series * stride).reshape(series, stride)
        self.series[ONES] = 1.0
        for field, number in _UNLESS_WRITTEN.items():
            self.series[np.array(outputs, int) + FIELD[field]] = number
        self.record = Block.new()
        self.block, self.address = self.record[0], address(self.record)
        self._index = self.record["index"].data
        self._seeds = self.series.view(np.int64).data
        self._room, self._generator = aligned(2 * TABLE_ROOM), new_generator()
        self.data = self.scratch = self.trace = np.zeros(0)
        self.datum: object = None  # a plain Python model's current data set
        self.error: BaseException | None = None
        self.interrupted_at = 0  # the place of the trial in which that was raised
        self._pointed_to: dict[str, np.ndarray] = {}
        self.tracebacks: dict[int, BaseException] = {}
        self._said: dict[tuple[int, int], Messages] = {}
        self.set(cell=self.cell, series=self.series, stride=stride, room=self._room, generator=self._generator)
        self._exceptions = np.empty(_EXCEPTION_ROOM, Raising.dtype)
        self.set(exception=np.zeros(2, np.int64), exceptions=self._exceptions, exception_room=_EXCEPTION_ROOM)
        self.set(quantiles=quantiles_at(level))
        self.set(t_quantile=address_on_floats("stdtrit", 2) if t else 0)

    def set(self, **fields: np.ndarray | float) -> None:
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                self._pointed_to[name], value = value, address(value)
            self.block[name] = value

    @property
    def is_interrupted(self) -> bool:
        return bool(self._pointed_to["stop"][0] or self._pointed_to["late"][0])

    @property
    def index(self) -> int:
        """The current trial's place. Plain Python asks for every trial, and NumPy's records are slow to read."""
        return self._index[0]

    def reserve(self, lead: int, data: int, scratch: int) -> None:
        """Make room for the data sets, for `lead` numbers before them, and for scratch."""
        lead = -(-lead // 8) * 8
        if len(self.data) < lead + data:
            self.data = aligned(lead + data)
        if len(self.scratch) < scratch:
            self.scratch = aligned(scratch)
        self.set(data=self.data[lead:] if data else self.data, scratch=self.scratch)

    def note(self, out: int, text: str) -> None:
        """A warning or an exception of the step with that output, in the current trial."""
        place, trial = (int(self.cell[KEY]), out), int(self.block["first"] + self.index - self.block["at"])
        self._said[place] = first_messages(self._said.get(place, ()), [(trial, tidied(text))])

    def caught(self, out: int, error: BaseException) -> None:
        """In plain code. The model's output counts as 0."""
        self.note(out, f"{type(error).__name__}: {error}".removesuffix(": "))
        if self.block["tracing"]:
            self.tracebacks[out] = error

    def take_messages(self) -> dict[tuple[int, int], Messages]:
        """By the cell's key and the step's output, since the last call."""
        said, self._said = self._said, {}
        for key, out, trial, *pickle in self._exceptions[: self.block["exception_count"]].tolist():
            said[key, out] = first_messages(said.get((key, out), ()), [(trial, tidied(exception_text(*pickle)))])
        self.block["exception_count"] = 0
        return said

    def start_trace(self) -> None:
        self.trace = np.empty(_TRACE_ROOM + 2)
        self.trace[:2] = 0, _TRACE_ROOM
        self.set(trace=self.trace, tracing=1)

    def take_trace(self) -> np.ndarray | None:
        """The log-likelihood and the point at each step since the last call."""
        used, self.trace[0] = int(self.trace[0]), 0
        return self.trace[2 : 2 + used].reshape(-1, int(self.trace[2]) + 2)[:, 1:].copy() if used else None

    def outputs(self, first: int, count: int) -> np.ndarray:
        """Outputs × fields × trials."""
        return self.series[first : first + count * FIELDS].reshape(count, FIELDS, -1)

    @cached_property
    def _rngs(self) -> list[tuple[np.random.Generator, Any]]:
        layout, pair = ctypes.c_int64 * STATE_WORDS, (settable_bits(), settable_bits())
        return [(np.random.Generator(bits), layout.from_address(bits.ctypes.state_address)) for bits in pair]

    def rng(self, first: int, at: int, which: int = 0) -> np.random.Generator:
        """One of two of NumPy's own Generators, in the state that compiled code would get."""
        (rng, state), seeds = self._rngs[which], self._seeds
        state[:] = seeds[first, at], seeds[first + 1, at], seeds[first + 2, at], seeds[first + 3, at], 0
        return rng

    def has_drawn(self, first: int) -> bool:
        """Whether the current trial's `rng`, seeded from those series, has moved on."""
        return self._rngs[0][1][3] != self._seeds[first + 3, self.index]
