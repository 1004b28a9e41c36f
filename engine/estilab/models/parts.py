"""The parts of a model. Each function in them gets its arguments by name: parameters, the statistic, or constants."""

from dataclasses import dataclass, field
from typing import ClassVar

from estilab.functions import Function


@dataclass(frozen=True)
class Sampler:
    """`draw` returns one data set from an `rng`."""

    draw: Function
    summarise: Function | None = None  # checks real data, and gives their n and their statistic
    size: Function | None = None  # how many numbers it draws, if not n
    view: Function | None = None  # those numbers as estimators get them, if not as a vector
    ragged: bool = False  # whether that is a tuple of arrays
    on_lanes: ClassVar[bool] = False


class LaneSampler(Sampler):
    """`draw` fills `data` from a `stream`, with a trial in each lane, and returns the statistic."""

    on_lanes = True


class LawSampler(LaneSampler):
    """`draw` returns the data's law, whose families draw on lanes."""


@dataclass(frozen=True)
class Statistic:
    """What formulas read in place of the data."""

    sufficient: tuple[str, ...] = ()
    draw: Function | None = None  # the sufficient numbers, from their own law
    others: tuple[str, ...] = ()  # which only the observations give
    vectors: dict[str, str] = field(default_factory=dict)  # for each that is a vector, the parameter of that shape

    @property
    def names(self) -> tuple[str, ...]:
        return self.sufficient + self.others


@dataclass(frozen=True)
class Likelihood:
    logarithm: Function  # of the whole data set, which is its first argument
    free: bool = True  # whether each unknown may move alone, as a search or a derivative moves it


@dataclass(frozen=True)
class Information:
    """Closed forms, in the order of the unknown parameters."""

    fisher: Function | None = None
    score: Function | None = None  # on lanes, from the statistic
    inverse: Function | None = None  # replicates of the inverse matrix, or of its diagonal alone


@dataclass(frozen=True)
class Support:
    """The law of a sufficient statistic that counts."""

    outcomes: Function  # for each of its numbers: a range of counts, and a function that gives their probabilities
    window: Function | None = None  # the least and greatest count that a lookup must hold


@dataclass(frozen=True)
class Divergence:
    """KL(truth ‖ fit), for one observation. The function's first arguments are the estimates of `fitted`."""

    function: Function
    fitted: tuple[str, ...]
    on_lanes: bool = True


@dataclass(frozen=True)
class Rules:
    """For parameters that depend on each other."""

    check: Function | None = None  # refuses bad cells, given whole columns of the grid
    complete: Function | None = None  # refuses one bad cell, or returns the values that its others imply
    depth: Function | None = None  # how deep the lists of one value go
    stand_ins: Function | None = None  # values of the right shapes, for real data
    aliases: dict[str, tuple[str, ...]] = field(default_factory=dict)  # a name that sets several parameters
