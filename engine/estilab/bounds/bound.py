"""What a bound declares of itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from estilab.models import Model
from estilab.models.needs import Need
from estilab.tally import Array

if TYPE_CHECKING:
    from estilab.theory.model_at import ModelAt


UNDEFINED = "it is not defined here"


class Limits(NamedTuple):
    """Cells × the components of the targets, in order. `mcse` and `reason` may be anything that broadcasts to that."""

    value: Array
    mcse: Array | float = 0.0
    reason: Array | str = UNDEFINED  # where the value is NaN
    matrix: Array | None = None  # across the components


@dataclass(frozen=True)
class Bound:
    values: Callable[["ModelAt"], Limits]
    label: str
    needs: Sequence[Need] = ()
    drawn_with: Sequence[Literal["variance", "mse"]] = ("variance", "mse")
    simulates: Callable[[Model], bool] = lambda model: False  # then each cell is worked out, and saved, by itself
