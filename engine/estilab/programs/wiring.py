"""Places for values, and steps that read them. Knows nothing of what the steps compute."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import nan
from typing import Any, NamedTuple

import numpy as np

from estilab.compiler import address
from estilab.errors import InputError
from estilab.kernels import ARRAY_HEADER, FIELDS, KEY, NAMED, Step
from estilab.programs import Values
from estilab.programs.kinds import flat, is_array, is_complex, kind_of, width

ONES = 0  # the series of ones
OBJECTS = ("object", "option")  # kinds that only Python steps take. Each call gets its own copy of an option


class Argument(NamedTuple):
    """A kind of `kernels.arguments`, and where the value lies."""

    kind: str
    slot: int = 0
    constant: Any = None  # a shape, or the object itself


@dataclass(eq=False)
class Call:
    """A `Step` before it is packed."""

    stage: int
    arguments: Sequence[Argument] = ()
    out: int = 0
    outputs: int = 0
    copies_data: bool = False
    word: int = 0
    salt: int = 0
    run_bits: int = 0
    z: float = nan
    draws: int = 0
    name: str = ""  # of the user's function that it runs
    label: str = ""  # of the estimator that it is
    global_seeds: int = 0  # for plain Python: the series that seed its other generators
    inner: list["Call"] = field(default_factory=list)
    python: "Call | None" = None  # packed after the inner steps


Arguments = Mapping[str, Argument]


@dataclass
class Pipeline:
    """Steps, by when they run: on the statistic, on each data set, and after those."""

    on_statistic: list[Call] = field(default_factory=list)
    on_data: list[Call] = field(default_factory=list)
    after: list[Call] = field(default_factory=list)

    def __add__(self, other: "Pipeline") -> "Pipeline":
        return Pipeline(self.on_statistic + other.on_statistic, self.on_data + other.on_data, self.after + other.after)


class Wiring:
    """Hands out the words of a cell's record and the series of a block, and later fills the words."""

    def __init__(self) -> None:
        self.word_count, self.series_count = NAMED, ONES + 1
        self._sources: list[tuple[Argument, Callable[[Values], Any]]] = []
        self.all_outputs: list[int] = []
        self._held: list[np.ndarray] = []
        self._texts: dict[str, np.ndarray] = {}
        self.text_at: dict[int, str] = {}
        self.name_at: dict[int, str] = {}  # of the function, by its step's address

    def series(self, count: int) -> int:
        self.series_count += count
        return self.series_count - count

    def outputs(self, count: int) -> int:
        """The first series of so many consecutive `Output`s."""
        first = self.series(count * FIELDS)
        self.all_outputs += range(first, first + count * FIELDS, FIELDS)
        return first

    def places(self, numbers: Sequence[int]) -> Argument:
        """The numbers of some words or series."""
        return self.word("places", lambda _: [np.array(numbers, np.int64)])

    def word(self, kind: str, source: Callable[[Values], Any] | None, shape: tuple[int, ...] = ()) -> Argument:
        """A value of each cell, which `source` computes for many cells at once, or which a step writes."""
        argument = Argument(kind, self.word_count, shape)
        self.word_count += ARRAY_HEADER * is_array(kind) + max(width(kind, shape), 1)
        if kind != "none":
            self._sources.append((argument, source or (lambda _: np.zeros((1, *shape), int))))
        return argument

    def constant(self, value: Any) -> Argument:
        kind = kind_of(value)
        if kind == "object":
            return Argument(kind, constant=value)
        if kind.endswith(("array0", "array4")):
            raise InputError("an array must have 1 to 3 dimensions")
        return self.word(kind, lambda _: [value], np.shape(value))

    def fill(self, values: Values, keys: np.ndarray) -> tuple[np.ndarray, list[object]]:
        """The records of some cells, and the arrays that they point to."""
        words, held = np.zeros((len(keys), self.word_count), np.int64), []
        reals = words.view(np.float64)
        words[:, KEY : KEY + 2] = keys
        for argument, source in self._sources:
            kind, slot, shape = argument
            with np.errstate(all="ignore"):
                column = source(values)
            if kind == "text":
                words[:, slot] = [self._text(text) for text in column]
            elif kind in ("lookup", "places"):
                held.append(column)
                words[:, slot] = [address(array) for array in column]
            elif is_array(kind) or is_complex(kind):
                own = elements(argument)
                reals[:, slot : slot + len(shape)] = shape
                reals[:, own.start : own.stop] = flat(kind, list(column), len(column))
            else:
                (reals if kind == "float" else words)[:, slot] = column
        return words, held

    def _text(self, text: str) -> int:
        if text not in self._texts:
            self._texts[text] = np.array([len(text), 0, *map(ord, text)], np.uint32)
            self._texts[text][:2].view(np.int64)[0] = len(text)
            self.text_at[address(self._texts[text])] = text
        return address(self._texts[text])

    def pack(self, calls: Iterable[Call]) -> np.ndarray:
        calls = list(calls)
        steps = np.zeros(len(calls), Step.dtype)
        for step, call in zip(steps, calls, strict=True):
            slots = np.array([argument.slot for argument in call.arguments], np.int64)
            self._held.append(slots)
            step["slots"], step["inner_count"] = address(slots), len(call.inner)
            step["inner"] = address(self.pack([*call.inner, *filter(None, [call.python])]))
            for name in ("stage", "out", "outputs", "copies_data", "word", "salt", "run_bits", "z", "draws"):
                step[name] = getattr(call, name)
        self._held.append(steps)
        self.name_at |= {address(steps[i:]): call.name for i, call in enumerate(calls) if call.name}
        return steps


def elements(argument: Argument) -> range:
    """The words that hold a value's real numbers."""
    first = argument.slot + ARRAY_HEADER * is_array(argument.kind)
    return range(first, first + width(argument.kind, argument.constant))
