"""What a measure declares of itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Literal, NamedTuple

from estilab.functions import Function
from estilab.measures.sums import Sums, Valued
from estilab.models.needs import Need

Measured = dict[str, Valued]  # by column
Products = dict[str, list[tuple[int, ...]]]  # by the name of some sums, their terms: one series, or the product of two
REFERENCE = "reference"  # the term that holds the reference estimator's error, in its own frame
PAIRED = (
    "paired coverage",
    "paired rejection",
)  # and those that are 1, 0 or −1: a trial's outcome less the reference's
LEFT_OUT = "left_out"  # 1 where the trial does not count because another estimator failed it
FIXED_ENDS = "fixed ends"  # 1 where an interval cannot follow the level


@dataclass(frozen=True)
class Column:
    """A column of the results table, and how tables and figures show it."""

    name: str
    label: str = ""  # if not its name
    heading: str = ""  # with one, it is a kind of figure
    explanation: str = ""
    main: bool = False  # whether the default table has it, and the report its figure
    ideal: float | Literal["level"] | None = None
    scale: Literal["linear", "log", "log if wide"] = "linear"
    is_rate: bool = False
    bounded_as: Literal["variance", "mse", None] = None  # which bounds are drawn beside it,
    is_root: bool = False  # or their roots
    of_outputs: bool = False  # whether it needs no truth

    @property
    def words(self) -> str:
        return self.label or self.name.replace("_", " ")


class Input(Enum):
    """What a run provides only if a measure asks."""

    SCORE = auto()  # each trial's, and the inverse of the information
    DIVERGENCE = auto()  # each trial's terms `kl` and `log_loss`, and the entropy
    BOUND_MATRIX = auto()  # the Cramér–Rao bound across the targets
    SECONDS = auto()  # each trial's term of that name
    COVER_COUNTS = auto()  # how many intervals cover each of some candidate centres


class RowTerms(NamedTuple):
    """The series from which a row's sums can be made."""

    error: int  # in the row's frame
    named: dict[str, int]
    errors: list[int]  # of all its estimator's scalar rows


@dataclass(frozen=True)
class Measure:
    values: Callable[[Sums], Measured]
    columns: Sequence[Column]
    optional: bool = False  # whether a study must list it. One with `inputs` or `terms` is, as other files lack them
    key: Literal["margin", "reference", None] = None  # of the study, without which it is left out
    needs: Sequence[Need] = ()
    inputs: Sequence[Input] = ()
    # Compiled functions of one trial's value, se, lower, upper, p_value and truth, the level and the parameters.
    # `Sums.mean` gives each one's mean over the successful trials, under its name.
    terms: Sequence[Function] = ()
    sums: Callable[[RowTerms], Products] | None = None  # for terms whose covariances it needs. See `Sums.means`


def measure(*columns: Column, **details: Any) -> Callable[[Callable[[Sums], Measured]], Measure]:
    """Makes a Measure of the function that gives its values. `details` are its other fields."""
    return lambda values: Measure(values, columns, **details)


def loss_term(name: str) -> str:
    return f"loss {name}"


def score_term(count: int, place: int) -> str:
    return f"score{count} {place}"
