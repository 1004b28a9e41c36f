"""What a program is built from, and the rows that it gives."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from estilab.models.catalogue import estimators_of, numerical_mle
from estilab.models.interface import Estimator, Model
from estilab.models.user import Loss
from estilab.tally import SUMS, Array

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
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else getattr(value, "__name__", repr(value))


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


@dataclass
class Outcome:
    """A finished job."""

    columns: list[str]
    task: Array  # for each node
    start: Array
    stop: Array
    sums: Array  # nodes × rows × columns
    frames: Array
    histograms: Array  # tasks × rows × counters
    first_failures: Array
    kept: dict[int, Array]  # by task: rows × fields × trials
    raised: int  # exceptions in compiled code, each of which may have leaked memory
    seconds: float  # summed over the threads
