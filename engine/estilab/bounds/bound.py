"""What a bound declares of itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from estilab.errors import Irregular
from estilab.models import Model
from estilab.models.needs import Need
from estilab.tally import Array

if TYPE_CHECKING:
    from estilab.theory.at_cell import AtCell
    from estilab.theory.model_at import ModelAt


UNDEFINED = "it is not defined here"


class Limits(NamedTuple):
    """Cells × the components of the targets, in order. `mcse` and `reason` may be anything that broadcasts to that."""

    value: Array
    mcse: Array | float = 0.0
    reason: Array | str = UNDEFINED  # where the value is NaN
    matrix: Array | None = None  # across the components
    beside: Mapping[str, Array] | None = None  # further columns
    wholes: Mapping[str, tuple[Array, Array]] | None = None  # by vector, where its value and MCSE are not the sums


@dataclass(frozen=True)
class Bound:
    values: Callable[["ModelAt"], Limits]
    label: str
    needs: Sequence[Need] = ()
    drawn_with: Sequence[Literal["variance", "mse"]] = ("variance", "mse")
    simulates: Callable[[Model], bool] = lambda model: False  # then each cell is worked out, and saved, by itself
    given: Callable[[Model, str], list[str]] = lambda model, target: model.observed  # what it takes as known
    judges_mse: bool = False  # whether the verdict goes by it, where it has a value
    of_fit: Callable[["ModelAt", int], Limits] | None = None  # on the rows of a variant that fits another model
    beside: Sequence[str] = ()  # the further columns that it gives


class Filling(NamedTuple):
    """One cell's `Limits`, to be filled in."""

    value: Array
    mcse: Array
    reason: Array


def blank(at: "AtCell") -> Filling:
    count = sum(map(at.design.size, at.design.targets))
    return Filling(np.full(count, np.nan), np.zeros(count), np.full(count, "", object))


def always(model: Model) -> bool:
    return True


def cell_by_cell(at: "ModelAt", of_cell: Callable[["AtCell"], Limits]) -> Limits:
    """The function's arrays go by component. It raises Irregular where no target has the bound."""
    shape = len(at.cells), sum(map(at.design.size, at.design.targets))
    value, mcse, reason = np.full(shape, np.nan), np.zeros(shape), np.full(shape, "", object)
    beside: dict[str, Array] = {}
    for i in range(len(at.cells)):
        try:
            found = of_cell(at.cell(i))
        except Irregular as why:
            found = Limits(value[i], reason=str(why))
        value[i], mcse[i], reason[i] = found[:3]
        for name, column in (found.beside or {}).items():
            beside.setdefault(name, np.full(shape, np.nan))[i] = column
    return Limits(value, mcse, reason, beside=beside)


def error_of_mean(replicates: Array, axis: int = 0) -> Array:
    """It is 0 where they agree to rounding."""
    error = replicates.std(axis=axis) / np.sqrt(max(replicates.shape[axis] - 1, 1))
    return np.where(error < 1e-9 * np.abs(replicates.mean(axis=axis)), 0.0, error)
