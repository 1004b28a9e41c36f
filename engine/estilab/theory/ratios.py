"""The likelihood ratios L of other points against a true one, by the best way that a model offers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from estilab.laws import ratios
from estilab.programs.tabulated import LawTable
from estilab.tally import Array
from estilab.theory.simulated import Simulated

_MOST_ELEMENTS, _MOST_CUT_ELEMENTS = 256, 4  # for quadrature; and where each point cuts the line anew
_RUNGS, _FARTHEST = 4.0 ** np.arange(-24, 512), 1e15


class Gram(NamedTuple):
    covariance: Array  # of the ratios. A point's variance is infinite if it cannot be used
    doubts: Array  # for each, how far rounding may have moved it, in its standard deviations


class Ratios:
    most_scanned, most_compared = 2048, 128  # points on a ray, and in a Gram matrix
    least_share = 1e-4  # of a ratio's variance that must be new, for it to be worth adding

    def __init__(self, truth: Array) -> None:
        self._truth = truth

    def serves(self, directions: Sequence[Array]) -> bool:
        """Whether it can compare the points along one of them."""
        return True

    def divergences(self, points: Array) -> Array:
        """log E[L²], or a guess at it."""
        raise NotImplementedError

    def gram(self, points: Array) -> Gram:
        raise NotImplementedError

    def variance(self, points: Array, weights: Array) -> tuple[float, float]:
        """Of the weighted sum of the ratios, and its MCSE."""
        return weights @ self.gram(points).covariance @ weights, 0.0

    def reach(self, direction: Array, end: float = np.inf) -> float:
        """The step, short of the end, at which the divergence is about 1. It is 0 if there is none."""
        farthest = min(end, _FARTHEST / min(np.abs(direction).max(), 1))  # a tiny value may stand for 0
        rungs, found = _RUNGS[farthest > _RUNGS], np.zeros(0)
        for some in np.split(rungs, range(28, len(rungs), 12)):  # far steps may be slow, or overflow
            if len(some) and not np.any(found > 1):
                found = np.append(found, self.divergences(self._truth + some[:, None] * direction))
        beyond = np.flatnonzero((found > 1) & (found < np.inf))
        within = np.flatnonzero(found[: beyond[0] if len(beyond) else None] <= 1)
        if not len(within):
            return 0.0
        return float(min(rungs[within[-1]] / np.sqrt(max(found[within[-1]], 1 / 16)), end))


class OfLaw(Ratios):
    """By closed forms, or by quadrature."""

    def __init__(self, table: LawTable, truth: Array) -> None:
        super().__init__(truth)
        self._table, self._true = table, table(np.zeros(1, np.int64), truth[None])
        self._by_quadrature = [part for part in table.parts if not ratios.has_closed_form(part)]
        if self._by_quadrature:
            self.most_scanned = 128 if max(part.elements for part in self._by_quadrature) > 1 else 32
            self.most_compared = 48

    def serves(self, directions: Sequence[Array]) -> bool:
        return all(
            part.elements <= (_MOST_CUT_ELEMENTS if part.law.family.rough else _MOST_ELEMENTS)
            for part in self._by_quadrature
        )

    def _rows(self, points: Array) -> tuple[Array, Array]:
        """With the truth in place of those that make no law, and which those are."""
        rows = self._table(np.zeros(len(points), np.int64), points)
        is_lost = ~(self._table.allows(rows) & self._table.allows(self._true))
        rows[is_lost] = self._true
        return rows, is_lost

    def divergences(self, points: Array) -> Array:
        found = []
        for some in np.array_split(points, len(points) * self._table.size // (1 << 20) + 1):
            rows, is_lost = self._rows(some)
            found.append(
                np.where(is_lost, np.inf, sum(ratios.log_squares(part, self._true, rows) for part in self._table.parts))
            )
        return np.nan_to_num(np.concatenate(found), nan=np.inf, posinf=np.inf)

    def gram(self, points: Array) -> Gram:
        rows, is_lost = self._rows(points)
        covariance = np.expm1(sum(ratios.log_products(part, self._true, rows) for part in self._table.parts))
        covariance[is_lost, is_lost] = np.inf
        doubts = np.full(len(points), 1e-5 if self._by_quadrature else 1e-6)
        for part in self._table.parts:
            for true, own in zip(part.values(self._true), part.values(rows), strict=True):
                sizes, changes = (np.linalg.norm(x, axis=1) for x in (np.where(own != true, true, 0), own - true))
                doubts += np.where(changes > 0, 2.0**-50 * sizes / changes, 0)
            if part.law.is_vector:  # its determinants are not precise near 1
                is_stretched = np.any(part.values(rows)[2] != part.values(self._true)[2], axis=1)
                doubts += is_stretched * np.sqrt(1e-15 * part.law.count / np.abs(np.diag(covariance)))
        return Gram(covariance, doubts)


class OfShifts(Ratios):
    """Exact, for a log-likelihood of normal noise about a mean. See `Simulated.shifts`."""

    def __init__(self, simulated: Simulated, truth: Array) -> None:
        super().__init__(truth)
        self._simulated = simulated
        self.most_scanned, self.most_compared = (2048, 96) if simulated.is_compiled else (256, 32)

    def serves(self, directions: Sequence[Array]) -> bool:
        steps = [np.pad(direction, (0, len(self._truth) - len(direction))) for direction in directions]
        probes = np.array([self._truth + sign * self.reach(sign * step) * step for step in steps for sign in (1, -1)])
        found = self.divergences(probes)
        return bool(np.any((found > 1e-2) & (found < np.inf)))

    def divergences(self, points: Array) -> Array:
        return self._simulated.shifts(np.broadcast_to(self._truth, points.shape), points, points[:, None])[0][:, 0]

    def gram(self, points: Array) -> Gram:
        logs, noise = self._simulated.shifts(np.broadcast_to(self._truth, points.shape), points, points)
        covariance = np.expm1((logs + logs.T) / 2)
        is_usable = np.isfinite(np.diag(logs))
        is_usable &= np.isfinite(logs[:, is_usable]).all(axis=1) & np.isfinite(logs[is_usable]).all(axis=0)
        covariance[~is_usable, ~is_usable] = np.inf
        return Gram(covariance, 1e-6 + np.sqrt(4 * np.diag(noise) / -np.expm1(-np.abs(np.diag(logs)))))


class OfData(Ratios):
    """From data sets drawn at the truth and at the points, which together make an importance sample."""

    least_share = 1e-2
    _PILOT, _FRESH = 1024, 8192  # data sets for each point
    _LEAST_EFFECTIVE = 50  # those that must carry its variance

    def __init__(self, simulated: Simulated, truth: Array) -> None:
        super().__init__(truth)
        self._simulated = simulated
        self.most_scanned, self.most_compared = (256, 32) if simulated.is_compiled else (32, 16)

    def divergences(self, points: Array) -> Array:
        """From Bhattacharyya's coefficient, as if log L were normal. But E[L²] is at most the greatest L."""
        logs = self._simulated.log_ratios(np.repeat(self._truth[None], 64, axis=0), points)
        greatest = logs.max(axis=0)
        found = np.abs(8 * np.log(np.mean(np.exp(logs / 2), axis=0)))
        found = np.fmax(found, np.where(np.isfinite(logs).all(axis=0), logs.var(axis=0), 0))
        is_bounded = (greatest > 0) & np.isinf(logs).any(axis=0)
        return np.nan_to_num(np.where(is_bounded, np.minimum(found, greatest), found), nan=np.inf, posinf=np.inf)

    def _sample(self, points: Array, each: int) -> tuple[Array, Array]:
        """L − 1 times the root of each data set's weight; and whether the truth could not have given it."""
        sources = np.vstack([self._truth, self._truth, points])
        count = self._simulated.affordable(each)
        logs = self._simulated.log_likelihoods(np.repeat(sources, count, axis=0), sources[1:])
        logs = np.nan_to_num(logs, nan=-np.inf, neginf=-np.inf)
        is_alien = logs[:, 0] == -np.inf
        ratios = np.exp(np.minimum(logs[:, 1:] - logs[:, :1], 300))
        weights = len(sources) / (2 + ratios.sum(axis=1, keepdims=True))
        return np.where(is_alien[:, None], 0.0, (ratios - 1) * np.sqrt(weights)), is_alien.reshape(len(sources), -1)

    def gram(self, points: Array) -> Gram:
        centred, is_alien = self._sample(points, self._PILOT)
        covariance, squares = centred.T @ centred / len(centred), centred**2
        is_lost = is_alien[2:].any(axis=1) | (
            squares.sum(axis=0) ** 2 < self._LEAST_EFFECTIVE * np.sum(squares**2, axis=0)
        )
        covariance[is_lost, is_lost] = np.inf
        return Gram(covariance, np.full(len(points), 1e-6))

    def variance(self, points: Array, weights: Array) -> tuple[float, float]:
        """On fresh data, since the weights have been fitted to the pilot's noise."""
        centred, is_alien = self._sample(points, self._FRESH)
        squares = ((centred @ weights) ** 2).reshape(is_alien.shape)
        return squares.mean(), np.sqrt(squares.var(axis=1).mean() / squares.size)
