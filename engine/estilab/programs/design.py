"""What a program is built from, and the rows that it gives."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from math import inf, nan, prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from estilab.functions import Function
from estilab.measures import MEASURES, Input
from estilab.models import Estimator, Model
from estilab.models.catalogue import estimators_of, numerical_mle
from estilab.models.user import Loss
from estilab.programs import kinds
from estilab.programs.cells import Cells
from estilab.records import of_target, target_of

if TYPE_CHECKING:
    from estilab.models.of_law import Form

STATISTIC, OBSERVATIONS = "statistic", "observations"


@dataclass(frozen=True)
class Variant:
    """An estimator with one value for each of its options."""

    name: str
    label: str
    options: dict[str, Any] = field(default_factory=dict)
    swept: tuple[str, ...] = ()
    own: Estimator | None = None  # a user's; built-in ones go by name
    numerical: bool = False
    fits: Model | None = None  # if that is not the model that draws the data
    level: float | None = None  # where a study has several
    gives_truths: bool = False  # whether it may

    def estimator(self, model: Model) -> Estimator:
        return self.own or (numerical_mle(model, self.fits) if self.numerical else estimators_of(model)[self.name])

    @cached_property
    def identity(self) -> str:
        """What tells it from the other variants at its level in a results file. 1 and 1.0 are one value."""
        options = json.loads(json.dumps(self.options, default=_stored), parse_int=float)
        return json.dumps([self.label, options], sort_keys=True)


def _stored(value: object) -> object:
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
    by_trial: bool = True  # whether data sets on lanes are too large to interleave
    wide: bool = False  # whether the counts range too widely for a lookup
    level: float = 0.95  # or the first of several
    margin: dict[str, float] = field(default_factory=dict)
    null: dict[str, float | str] = field(default_factory=dict)  # a text names a parameter or a target
    side: int = 0  # of the alternative: 1 for greater, and −1 for less
    reference: str | None = None  # a label
    common_trials: bool = False
    own_targets: tuple[str, ...] = ()  # whose truths only the estimators know
    outputs: tuple[str, ...] = ()
    components: frozenset[str] = frozenset()  # the rows that are chosen, of vectors that are not chosen whole
    measures: tuple[str, ...] = ()  # the optional ones
    losses: tuple[Loss, ...] = ()
    has_trials: bool = True  # or only bounds
    bins: int = 0
    cell_count: int = 1  # of those that share it
    keep: int = 0
    active: tuple[int, ...] | None = None  # the variants to tally, if not all
    form: "Form | None" = None  # of the model's law
    made_up: dict[str, Any] = field(default_factory=dict)  # stand in for values that no cell has, to find that form
    fitted: dict[int, "Design"] = field(default_factory=dict)  # by variant, where it fits another model
    priors: dict[str, "Design"] = field(default_factory=dict)  # of the drawn parameters that have laws
    complex_targets: frozenset[str] = frozenset()  # among those that are not parameters
    notes: tuple[str, ...] = ()  # for the user, on what runs slowly
    learnt: dict[object, Any] = field(default_factory=dict)  # about its code, at some cost. Its copies hold the same

    @cached_property
    def estimators(self) -> list[Estimator]:
        return [variant.estimator(self.model) for variant in self.variants]

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def kind(self, name: str) -> str:
        """Of a parameter or a target."""
        return self.kinds.get(name) or self.smooth_kind(name)

    def is_complex(self, name: str) -> bool:
        return name in self.complex_targets or kinds.is_complex(self.kinds.get(name, ""))

    def smooth_kind(self, name: str) -> str:
        """That of its estimates."""
        return kinds.smooth_kind(len(self.shapes[name]), self.is_complex(name))

    def size(self, name: str) -> int:
        """In real numbers."""
        return prod(self.shapes[name]) * (2 if self.is_complex(name) else 1)

    def flat(self, names: Sequence[str], values: Mapping[str, Any], count: int = 1) -> np.ndarray:
        """A row of real numbers for each of so many values of them."""
        columns = [kinds.flat(self.kind(name), values[name], count) for name in names]
        return np.concatenate([np.zeros((count, 0)), *columns], axis=1)

    def shaped(self, names: Sequence[str], numbers: np.ndarray) -> dict[str, Any]:
        """Their values, from such a row."""
        found, first = {}, 0
        for name in names:
            last = first + self.size(name)
            found[name], first = kinds.shaped(self.kind(name), self.shapes[name], numbers[first:last]), last
        return found

    def places(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        """Where the components of each lie, when all stand in a row."""
        ends = accumulate(map(self.size, names))
        return {name: np.arange(end - self.size(name), end) for name, end in zip(names, ends, strict=True)}

    def row_names(self, target: str) -> dict[int, str]:
        """By component, and then −1 for a whole vector."""
        shape = self.shapes[target]
        names = [f"{target}[{','.join(map(str, index))}]" for index in np.ndindex(shape)] if shape else [target]
        if self.is_complex(target):
            names = [f"{name}.{part}" for name in names for part in ("real", "imag")]
        return dict(enumerate(names)) | ({-1: target} if names not in ([], [target]) else {})

    @cached_property
    def varied(self) -> list[str]:
        """The parameters whose real numbers make a point: the unknown ones, and then the others that are drawn."""
        return [*self.model.unknown, *self.model.observed]

    def points(self, cells: Cells) -> np.ndarray:
        """Each cell's own, with one draw standing for all."""
        columns: dict[str, Any] = {name: [self.made_up[name]] * len(cells) for name in self.model.priors}
        for name in set(self.varied) - set(columns):
            columns[name] = list(cells.values[name]) if cells.values[name].dtype == object else cells.values[name]
        return self.flat(self.varied, columns, len(cells))

    @cached_property
    def ranges(self) -> np.ndarray:
        """Each unknown number's least value, greatest value and period. Bounds that span a period are no ends."""
        model, found = self.model, []
        for name in model.unknown:
            low, high, spanned = model.range_of(name)
            ends = (-inf, inf) if spanned < inf else (low, high)
            found += [(*ends, model.period.get(name, inf))] * self.size(name)
        return np.array(found, float).T

    @property
    def has_random_function(self) -> bool:
        """Whether a target is a function of drawn parameters."""
        return any(self.model.is_random(name) and name not in self.kinds for name in self.targets)

    @property
    def whole_targets(self) -> list[str]:
        """Those that a loss of whole vectors takes: the vectors, or all if there are none."""
        return [name for name in self.targets if -1 in self.row_names(name)] or list(self.targets)

    def component_names(self, names: Sequence[str]) -> list[str]:
        return [row for name in names for i, row in self.row_names(name).items() if i >= 0]

    @cached_property
    def unknown_names(self) -> list[str]:
        return self.component_names(self.model.unknown)

    @property
    def unknown_count(self) -> int:
        return sum(map(self.size, self.model.unknown))

    @cached_property
    def rows(self) -> list[RowKind]:
        rows, split = [], set(map(target_of, self.components))
        for number, (variant, estimator) in enumerate(zip(self.variants, self.estimators, strict=True)):
            if self.active is None or number in self.active or variant.label == self.reference or self.common_trials:
                for target in (*self.targets, *self.own_targets, *self.outputs):
                    names = self.row_names(target).items() if target in estimator.gives else ()
                    chosen = [(i, name) for i, name in names if target not in split or name in self.components]
                    rows += [RowKind(number, target, i, name) for i, name in chosen]
        return rows

    def level_of(self, variant: int) -> float:
        return self.variants[variant].level or self.level

    def margin_of(self, row: RowKind) -> float:
        margin = None if row.target in self.outputs else of_target(self.margin, row.name)
        return nan if margin is None else margin

    def null_of(self, row: RowKind) -> float | str | None:
        return None if row.target in self.outputs else of_target(self.null, row.name)

    def fixed_null(self, row: RowKind, cell: Mapping[str, Any], truth: float) -> float:
        """In a cell. It is NaN where there is none, or it is drawn."""
        null = self.null_of(row)
        if not isinstance(null, str):
            return nan if null is None else null
        if self.model.is_random(null):
            return nan
        return float(self.flat([null], cell)[0, self.place_in(null, row)]) if null in self.kinds else truth

    def place_in(self, name: str, row: RowKind) -> int:
        """Of the number that goes with a row, in a value that has its target's shape or is a single number."""
        return row.component if self.size(name) > 1 else 0

    @cached_property
    def needs_processes(self) -> bool:
        """Whether users' plain Python runs for each trial."""
        models = [self.model, *(other.model for other in (*self.fitted.values(), *self.priors.values()))]
        return not all(
            [*(m.jit for m in models), *(e.jit for e in self.estimators), *(loss.jit for loss in self.losses)]
        )

    @property
    def runs_its_law(self) -> bool:
        """Whether the function that gives the model's law runs in each trial, and not just once for each cell."""
        is_fitted = any(variant.numerical and not variant.fits for variant in self.variants)
        is_measured = self.inputs & {Input.DIVERGENCE, Input.SCORE}
        return bool(
            self.has_trials and self.form and not self.form.direct and (self.model.priors or is_fitted or is_measured)
        )

    def has_divergence(self, variant: int) -> bool:
        """Whether its estimates change the fitted model. Between two models it takes the constants that laws have."""
        if variant in self.fitted:
            return bool(self.model.law and self.fitted[variant].model.law)
        return bool(self.model.fitted & set(self.estimators[variant].targets))

    @property
    def inputs(self) -> set[Input]:
        return {needed for name in self.measures for needed in MEASURES[name].inputs}

    @property
    def foreign_functions(self) -> list[Function]:
        estimators = [variant.own.function for variant in self.variants if variant.own and variant.own.function]
        others = [function for other in self.fitted.values() for function in other.model.foreign_functions()]
        return [*self.model.foreign_functions(), *others, *estimators, *(loss.function for loss in self.losses)]

    @cached_property
    def is_open_ended(self) -> bool:
        """Whether its cost cannot be foreseen: users' code runs for each trial, or a numerical search does."""
        return bool(self.foreign_functions or self.model.law) or any(variant.numerical for variant in self.variants)
