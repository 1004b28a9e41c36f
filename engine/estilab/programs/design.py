"""What a program is built from, and the rows that it gives."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from estilab.models.catalogue import estimators_of, numerical_mle
from estilab.models.interface import Estimator, Model
from estilab.models.user import Loss
from estilab.tally import SUMS, Array, split

STATISTIC, OBSERVATIONS = "statistic", "observations"
Values = dict[str, Array]  # by name, one value for each cell or task


@dataclass(frozen=True)
class Variant:
    """An estimator with one value for each of its options."""

    name: str
    label: str
    options: dict[str, Any] = field(default_factory=dict)
    swept: tuple[str, ...] = ()
    own: Estimator | None = None  # a user's; built-in ones go by name
    numerical: bool = False

    def estimator(self, model: Model) -> Estimator:
        return self.own or (numerical_mle(model) if self.numerical else estimators_of(model)[self.name])

    @cached_property
    def identity(self) -> str:
        """What tells it from the other variants in a results file. 1 and 1.0 are one value."""
        plain = json.loads(json.dumps(self.options, default=_plain), parse_int=float)
        return json.dumps([self.label, plain], sort_keys=True)


def _plain(value: Any) -> Any:
    """An object as the results file names it. Its fingerprint tells whether it has changed."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    return getattr(value, "__name__", None) or re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


class RowKind(NamedTuple):
    """One of the rows that each cell has."""

    variant: int
    target: str
    component: int  # −1 for a whole vector
    name: str


@dataclass(frozen=True, eq=False)
class Design:
    """Cells share a design when their parameters have the same kinds and shapes."""

    model: Model
    variants: tuple[Variant, ...]
    targets: tuple[str, ...]
    kinds: dict[str, str]  # of the parameters
    shapes: dict[str, tuple[int, ...]]  # of the parameters and the targets
    example: dict[str, Any]  # one of its cells
    route: str = OBSERVATIONS
    by_trial: bool = True  # whether a built-in sampler's data sets are too large to interleave
    wide: bool = False  # whether the counts range too widely to tabulate
    level: float = 0.95
    margin: dict[str, float] = field(default_factory=dict)
    null: dict[str, float] = field(default_factory=dict)
    reference: int | None = None
    measures: tuple[str, ...] = ()
    losses: tuple[Loss, ...] = ()
    bins: int = 0
    keep: int = 0
    active: tuple[int, ...] | None = None  # the variants to tally, if not all
    learnt: dict[Any, Any] = field(default_factory=dict)  # about its code, at some cost. Copies of the design share it

    @cached_property
    def estimators(self) -> list[Estimator]:
        return [variant.estimator(self.model) for variant in self.variants]

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def size(self, name: str) -> int:
        return prod(self.shapes[name])

    @property
    def unknown_count(self) -> int:
        return sum(map(self.size, self.model.unknown))

    @cached_property
    def rows(self) -> list[RowKind]:
        rows = []
        for number, estimator in enumerate(self.estimators):
            if self.active is None or number in self.active or number == self.reference:
                for target in (target for target in self.targets if target in estimator.targets):
                    names = component_names(target, self.shapes[target])
                    rows += [RowKind(number, target, i, name) for i, name in enumerate(names)]
                    rows += [RowKind(number, target, -1, target)] * bool(self.shapes[target] and names)
        return rows

    @cached_property
    def needs_processes(self) -> bool:
        """Whether users' plain Python runs for each trial."""
        return not all([self.model.jit, *(e.jit for e in self.estimators), *(loss.jit for loss in self.losses)])

    @property
    def own_functions(self) -> list[Any]:
        estimators = [variant.own.function for variant in self.variants if variant.own]
        return [*self.model.functions(), *estimators, *(loss.function for loss in self.losses)]

    @cached_property
    def is_open_ended(self) -> bool:
        """Whether its cost cannot be foreseen: users' code runs for each trial, or a numerical search does."""
        return bool(self.losses) or not self.model.builtin or any(v.own or v.numerical for v in self.variants)


def component_names(target: str, shape: tuple[int, ...]) -> list[str]:
    indexes = product(*(map(str, range(extent)) for extent in shape))
    return [f"{target}[{','.join(index)}]" if shape else target for index in indexes]


CORE_COLUMNS: list[str] = list(SUMS.names or ())


@dataclass
class Job:
    """A batch of tasks: each is a range of one cell's trials."""

    values: Values
    keys: Array  # tasks × 2 words
    truths: Array  # tasks × rows
    frames: Array  # tasks × rows; those of scale 0 are yet to be fixed
    start: Array
    stop: Array
    chunk: Array
    pilot: Array
    size: Array  # numbers in a data set
    tallied: bool = True  # or else its trials come back loose
    seconds: float = inf  # after which it returns what it has finished

    def of_tasks(self, which: slice) -> "Job":
        arrays: dict[str, Any] = {
            name: value[which] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, values={name: column[which] for name, column in self.values.items()}, **arrays)


@dataclass(frozen=True)
class Answers:
    """Trials that are not tallied: all that each row would need to tally them."""

    task: Array
    trial: Array
    numbers: Array  # trials × rows × fields
    fields: Sequence[str]

    def __len__(self) -> int:
        return len(self.trial)

    def __getitem__(self, which: Array | slice) -> "Answers":
        return Answers(self.task[which], self.trial[which], self.numbers[which], self.fields)

    @staticmethod
    def joined(parts: Sequence["Answers"]) -> "Answers":
        if not parts:
            return Answers(*np.zeros((2, 0), np.int64), np.zeros((0, 0, 0)), ())  # type: ignore[call-arg]
        task, trial, numbers = (
            np.concatenate([getattr(p, name) for p in parts]) for name in ("task", "trial", "numbers")
        )
        return Answers(task, trial, numbers, parts[0].fields)


@dataclass
class Tallies:
    """A job's nodes, and by task its frames and counts."""

    columns: list[str]
    task: Array  # for each node
    start: Array
    stop: Array
    sums: Array  # nodes × rows × columns
    frames: Array
    histograms: Array  # tasks × rows × counters
    first_failures: Array
    kept: dict[int, Array]  # by task: rows × fields × trials

    def cut(self, task: int, reached: int, chunk: int, stack: Array) -> None:
        """A task ended inside a node. The sums that were waiting for their siblings are nodes too."""
        inside = np.flatnonzero((self.task == task) & (self.start < reached) & (reached < self.stop))
        _, starts, stops = split(self.start[inside], np.full(len(inside), reached), np.array([chunk]))
        self.task, self.start = np.append(self.task, np.full(len(starts), task)), np.append(self.start, starts)
        self.stop, self.sums = np.append(self.stop, stops), np.concatenate([self.sums, stack[: len(starts)]])

    def drop_unfinished(self, start: Array, reached: Array) -> None:
        finished = self.stop <= reached[self.task]
        if not finished.all():
            self.task, self.start, self.stop = self.task[finished], self.start[finished], self.stop[finished]
            self.sums = self.sums[finished]
            self.kept = {task: kept[..., : reached[task] - start[task]] for task, kept in self.kept.items()}


@dataclass
class Outcome:
    """What a job has done. If it ran late, that is less than it was asked."""

    done: Array  # trials, by task
    loose: Answers
    sample: Answers  # some of its last trials, by which later ones can be checked
    raised: int  # exceptions in compiled code, each of which may have leaked memory
    tallies: Tallies | None = None
    interrupted: list[int] = field(default_factory=list)  # the tallied tasks that were under way when it ran late
    task_seconds: Array | None = None  # for loose ones
    seconds: float = 0.0  # summed over the threads
    trials_run: int = 0  # by its program in that process, these included
    files: dict[tuple[str, str], str] = field(default_factory=dict)  # see `data_files`
