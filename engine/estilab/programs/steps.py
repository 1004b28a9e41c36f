"""Packed steps, with workspaces to run them in."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np

from estilab.compiler import MAX_LANES, address
from estilab.errors import InputError
from estilab.kernels import loop
from estilab.kernels.trial_stages import RAW_FIELDS
from estilab.programs import Cells
from estilab.programs.sampling import Sampling
from estilab.programs.wiring import Pipeline
from estilab.programs.workspace import Workspace

_CACHED_NUMBERS = 2048  # data sets of a block, where several groups of lanes fit the first-level cache
_HELD_NUMBERS = 1 << 27  # and at most, unless one data set is larger
BEYOND_INTEGERS = "a whole number in it needs over 64 bits, or is raised to a negative power"
USE_FLOATS = "Compute in floats, as in 2.0**k or float(n), or add jit=False to the decorator."


class IntegerOverflow(InputError):
    """Compiled code met a whole number that Python would have held."""

    def __init__(self, function: str, key: int, trial: int) -> None:
        super().__init__(function, key, trial)
        self.function, self.key, self.trial = function, key, trial

    def __str__(self) -> str:
        return f"compiled {self.function} cannot give Python's answer: {BEYOND_INTEGERS}. {USE_FLOATS}"


def block_size(size: np.ndarray, chunk: np.ndarray) -> np.ndarray:
    """How many trials' data sets are held at once."""
    groups = np.maximum(_CACHED_NUMBERS // MAX_LANES // np.maximum(size, 1), 1) * MAX_LANES
    return np.where(size, np.clip(_HELD_NUMBERS // np.maximum(size, 1), 1, np.minimum(groups, chunk)), chunk)


def flag() -> np.ndarray:
    return np.zeros(1, np.int64)


class Steps:
    def __init__(self, sampling: Sampling, pipeline: Pipeline, terms: int = 0) -> None:
        self.sampling, self.design, self._on_data = sampling, sampling.design, bool(pipeline.on_data)
        self.steps = sampling.wiring.pack(sampling.ordered(pipeline))
        self._calls = [(int(stage), address(self.steps[i:])) for i, stage in enumerate(self.steps["stage"])]
        self._terms = terms
        self._idle: list[Workspace] = []
        self._lock = threading.Lock()

    def held(self, size: np.ndarray) -> np.ndarray:
        """The numbers of each data set that must be stored."""
        return size if self.sampling.holds_data else np.zeros_like(size)

    @contextmanager
    def workspaces(
        self, count: int, trials: int, size: np.ndarray, block: np.ndarray, stop: np.ndarray, late: np.ndarray
    ) -> Iterator[list[Workspace]]:
        """Work is abandoned once `stop` is set, and ends with the current trial once `late` is."""
        wiring, python, design = self.sampling.wiring, self.sampling.python, self.design
        outputs, spaces = wiring.all_outputs, []
        for _ in range(count):
            with self._lock:
                space = self._idle.pop() if self._idle else None
            if space is None or space.capacity < trials:
                space = Workspace(wiring.word_count, wiring.series_count, outputs, trials, design.level, self._on_data)
            lead = 0 if design.by_trial else int(size.max())
            data = int((size * (block if design.by_trial else -(-block // MAX_LANES) * MAX_LANES)).max())
            scratch = max((trials + 2 * MAX_LANES) * (self._terms + 2), lead * MAX_LANES, len(outputs) * RAW_FIELDS)
            space.reserve(lead, data, scratch)
            space.set(by_trial=design.by_trial, stop=stop, late=late, cut=0, raised=0)
            space.take_messages()
            python.workspaces[space.address] = space
            spaces.append(space)
        with python.running() if len(python) else nullcontext():
            yield spaces
        for space in spaces:
            if space.error:
                raise space.error
            if step := int(space.block["overflowed"]):
                place = int(space.block["overflowed_key"]), int(space.block["overflowed_trial"])
                raise IntegerOverflow(wiring.name_at[step], *place)
        self._idle += spaces

    def fill(self, space: Workspace, size: int, block: int, first: int, count: int) -> int:
        """Run the steps on some trials of the workspace's cell. It returns how many, which is fewer if it is late."""
        record, run = space.block, loop.stage_caller()
        for at in range(0, count, block):
            space.set(size=size, first=first + at, at=at, count=min(block, count - at))
            for stage, step in self._calls:
                run(stage, space.address, step)
            if space.is_interrupted:
                return at + int(record["count"])
        return count

    @contextmanager
    def trials(self, cell: Cells, first: int, count: int, trace: bool = False) -> Iterator[Workspace]:
        """Run the steps on some trials of one cell, on this thread, and yield the filled series."""
        words, _held = self.sampling.wiring.fill(cell.values, cell.keys)
        held = self.held(cell.size)
        block = block_size(held, np.array([count]))
        with self.workspaces(1, count, held, block, flag(), flag()) as (space,):
            space.cell[:] = words[0]
            if trace:
                space.start_trace()
            self.fill(space, held[0], block[0], first, count)
            yield space
