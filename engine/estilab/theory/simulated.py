"""What simulated data sets say of a log-likelihood, in one cell."""

import numpy as np

from estilab.errors import Irregular
from estilab.programs import Cells
from estilab.programs.simulator import Simulator
from estilab.tally import Array

_NUMBERS_AT_ONCE = 1 << 22
_LARGEST = 1_000_000
_PLAIN_SHARE = 1 / 16  # of the data sets, for plain Python
_SHIFTED_SETS = 8
_CHECKED_SETS, _SIGMAS = 1 << 16, 5.0


def refuse_too_large(cell: Cells) -> None:
    if cell.size[0] > _LARGEST:
        raise Irregular(f"it would have to be simulated, which takes data sets of up to {_LARGEST:,} numbers")


class Simulated:
    def __init__(self, simulator: Simulator, cell: Cells, rng: np.random.Generator) -> None:
        refuse_too_large(cell)
        self._simulator, self._cell, self._rng, self.is_compiled = simulator, cell, rng, simulator.is_compiled

    def affordable(self, count: int) -> int:
        """So many data sets, or fewer where they are large or the code is plain."""
        share = min(256 / self._cell.size[0], 1.0 if self.is_compiled else _PLAIN_SHARE)
        return max(int(count * max(share, _PLAIN_SHARE)), 1)

    def new_salt(self) -> int:
        return int(self._rng.integers(1, 2**62))

    def log_likelihoods(self, truths: Array, points: Array, salt: int = 0) -> Array:
        """See `Simulator`. Without a salt the noise is new."""
        salt, at_once = salt or self.new_salt(), max(_NUMBERS_AT_ONCE // max(points.shape[-2], truths.shape[1], 64), 1)
        parts = [slice(first, first + at_once) for first in range(0, len(truths), at_once)]
        return np.vstack(
            [
                self._simulator(self._cell, salt + i, truths[some], points[some] if points.ndim == 3 else points)
                for i, some in enumerate(parts)
            ]
        )

    def _with_own(self, truths: Array, against: Array, points: Array, salt: int) -> Array:
        """The log-likelihoods at the points, after that at each data set's own point in `against`."""
        if points.ndim == 2 and np.all(against == against[0]):
            return self.log_likelihoods(truths, np.vstack([against[0], points]), salt)
        own = np.broadcast_to(points, (len(truths), *points.shape[-2:]))
        return self.log_likelihoods(truths, np.concatenate([against[:, None], own], axis=1), salt)

    def log_ratios(self, truths: Array, points: Array) -> Array:
        logs = self._with_own(truths, truths, points, 0)
        return logs[:, 1:] - logs[:, :1]

    def shifts(self, truths: Array, others: Array, points: Array, sets: int = _SHIFTED_SETS) -> tuple[Array, Array]:
        """log E[L·L′] for each of the others and each point, and its rounding. It is infinite unless log L is normal.

        Draw data at the truth and at another point from the same noise. If the noise is normal and the points move only
        its mean, log L′ then differs between the two by a constant c. So E[L·L′], which is the mean of L′ at that
        point, is exp(c) times its mean at the truth, which is 1.
        """
        salt, against = self.new_salt(), np.repeat(truths, sets, axis=0)
        tried = np.repeat(points, sets, axis=0) if points.ndim == 3 else points
        here, there = (
            self._with_own(source, against, tried, salt) for source in (against, np.repeat(others, sets, axis=0))
        )
        ratios = [(logs[:, 1:] - logs[:, :1]).reshape(len(truths), sets, -1) for logs in (here, there)]
        shifts, sizes = ratios[1] - ratios[0], np.abs(here) + np.abs(there)
        rounding = 2.0**-50 * (sizes[:, 1:] + sizes[:, :1]).reshape(shifts.shape).max(axis=1)
        spread, noise = np.ptp(shifts, axis=1), np.ptp(ratios[0], axis=1)
        is_constant = (spread <= 1e-7 * noise + 64 * rounding) & np.isfinite(shifts).all(axis=1)
        is_flat = (noise == 0) & (ratios[0][:, 0] != 0) & (sets > 1)  # as where only the support moves
        return np.where(is_constant & ~is_flat, shifts.mean(axis=1), np.inf), np.maximum(spread, rounding)

    def scores(self, points: Array, steps: Array, sets: int) -> Array:
        """Points × data sets × unknowns."""
        k = len(steps)
        truths = np.repeat(points, sets, axis=0)
        tried = truths[:, None, :k] + np.vstack([np.diag(steps), -np.diag(steps)])
        logs, spans = self.log_likelihoods(truths, tried), np.einsum("nii->ni", tried[:, :k] - tried[:, k:])
        return ((logs[:, :k] - logs[:, k:]) / spans).reshape(len(points), sets, k)

    def refuse_if_wrong(self, one: Array, other: Array) -> None:
        """If the log-likelihood is the model's, u = L/(1 + L) is the chance that a data set came from the other point.

        Then u·f(u) has the same mean at the one point as (1 − u)·f(u) at the other, for any f. All these are bounded.
        """
        count, pair = self.affordable(_CHECKED_SETS), np.array([one, other])
        logs = self.log_likelihoods(np.repeat(pair, count, axis=0), pair)
        if not np.isfinite(logs[:count, 0]).mean() > 0.99:
            raise Irregular("the log-likelihood is not finite at the true parameters")
        here, there = np.nan_to_num(1 / (1 + np.exp(logs[:, 0] - logs[:, 1])), nan=0.0).reshape(2, count)
        for f in (np.ones_like, lambda u: np.tanh(4 * u - 2)):
            sides = np.array([here * f(here), (1 - there) * f(there)])
            if abs(np.diff(sides.mean(axis=1))[0]) > _SIGMAS * np.sqrt(sides.var(axis=1).sum() / count) + 1e-3:
                raise Irregular(
                    "the log-likelihood is not that of the model: its ratios do not match the data that are drawn"
                )
