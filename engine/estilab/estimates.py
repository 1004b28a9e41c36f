"""What an estimator returns."""

from dataclasses import dataclass, field
from math import nan
from typing import Any


@dataclass(frozen=True)
class Estimate:
    """An estimate of one target. Each number is an array for a vector target.

    With `se` and no ends, the interval is value ± z·se, or a t interval where `df` is given.
    A test gives `p_value` alone. `converged=False` makes the trial a counted failure.
    `truth` is the target's value in this trial, where the data choose the target.
    """

    value: Any = None
    se: Any = nan
    lower: Any = nan
    upper: Any = nan
    df: Any = nan
    p_value: Any = nan
    converged: bool | float = True
    iterations: float = nan
    truth: Any = field(default=None, kw_only=True)


class Fitted:
    """What an estimator may return in place of its `estimate`, as a regression."""

    @property
    def estimate(self) -> Estimate:
        raise NotImplementedError
