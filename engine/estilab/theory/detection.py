"""The best tests between pairs of points, for the Ziv–Zakai bound."""

from collections.abc import Callable

import numpy as np
from scipy import special

from estilab.errors import Irregular
from estilab.laws import ratios
from estilab.programs.tabulated import LawTable
from estilab.tally import Array
from estilab.theory.of_law import NO_LAW
from estilab.theory.simulated import Simulated

_DATA_SETS = 16  # for each pair, where they are simulated
_MOST_PAIRS = 1 << 19
_LOST = 1e-3  # the share of the pairs at which the model may fail
Separations = Callable[[Array, Array], Array]  # of pairs of normal laws: the squared Mahalanobis distance


def of_law(table: LawTable, one: Array, other: Array) -> Array:
    """It is infinite for laws that are not normal with one covariance, and NaN where there is none."""
    rows = [table(np.zeros(len(points), np.int64), points) for points in (one, other)]
    allowed, found = table.allows(rows[0]) & table.allows(rows[1]), np.full(len(one), np.nan)
    parts = (
        [ratios.separations(part, rows[0][allowed], rows[1][allowed]) for part in table.parts] if allowed.any() else []
    )
    found[allowed] = sum(np.inf if part is None else part for part in parts)
    return found


def of_shifts(simulated: Simulated, sets: int, one: Array, other: Array) -> Array:
    return simulated.shifts(one, other, other[:, None], sets)[0][:, 0]


class Tests:
    """`separations` serves the pairs that it can, and the others are simulated."""

    def __init__(
        self, separations: Separations | None, simulated: Callable[[], Simulated], size: int, is_compiled: bool
    ) -> None:
        self._separations, self._simulated, self.is_exact = separations, simulated, separations is not None
        self.at_once = max((1 << 21) // size, 1)
        self.most = _MOST_PAIRS * min(256 / size, 1.0 if is_compiled else 1 / 4) / (1 if self.is_exact else 2)

    def overlaps(self, one: Array, other: Array, log_odds: Array) -> Array:
        """E[min(1, odds·L)] at the first point of each pair, or a simulated number with that mean."""
        squares = self._separations(one, other) if self._separations else np.full(len(one), np.inf)
        d = np.sqrt(np.maximum(squares, 1e-300))
        found = special.ndtr(log_odds / d - d / 2) + np.exp(log_odds + special.log_ndtr(-log_odds / d - d / 2))
        if (rest := np.isinf(squares) & np.isfinite(log_odds)).any():
            sets = self._simulated().affordable(_DATA_SETS)
            logs = self._simulated().log_ratios(
                np.repeat(one[rest], sets, axis=0), np.repeat(other[rest], sets, axis=0)[:, None]
            )
            found[rest] = np.exp(np.minimum(logs.reshape(-1, sets) + log_odds[rest, None], 0)).mean(axis=1)
            self.is_exact = False
        is_lost = np.isnan(found) & np.isfinite(log_odds)
        if np.sum(is_lost * np.exp(np.minimum(np.nan_to_num(log_odds), 0))) > _LOST * len(found):
            raise Irregular(NO_LAW)
        return np.where(np.isfinite(log_odds), np.nan_to_num(found), 0.0)
