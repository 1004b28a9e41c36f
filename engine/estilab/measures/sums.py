"""The rows' totals, and the arithmetic that several measures do on them.

The MCSEs follow from the delta method and the sample's own moments, and assume no normality.
"""

from functools import cached_property

import numpy as np

from estilab.bounds import bound_named
from estilab.records import State
from estilab.tally import Array, moment_columns, positions

Valued = tuple[Array, Array]  # by row: a value and its MCSE
OWN_TRUTH = "own truth"  # the term that holds the one which the estimator gave
OWN_TRUTH_REASON = "each trial has a truth of its own"


def rate(events: Array, trials: Array) -> Valued:
    """A rate of 0 or 1 gets the MCSE that it would have after one contrary trial."""
    held = np.clip(events, np.minimum(1, trials / 2), trials - np.minimum(1, trials / 2)) / trials
    return events / trials, np.sqrt(held * (1 - held) / trials)


def mean(first: Array, second: Array, count: Array) -> Valued:
    mean = first / count
    return mean, np.sqrt(np.maximum(second / count - mean**2, 0) / (count - 1))


def root(square: Array, mcse: Array) -> Valued:
    return np.sqrt(square), np.where(square == 0, mcse, mcse / (2 * np.sqrt(square)))


def propagated(gradient: Array, covariance: Array) -> Array:
    """The delta method's standard error."""
    return np.sqrt(np.maximum(np.einsum("ri,rij,rj->r", gradient, covariance, gradient), 0))


class Sums:
    """Use it under np.errstate(all="ignore"): what does not apply becomes NaN."""

    def __init__(self, state: State) -> None:
        self.state, self.rows, self.frames = state, state.rows, state.frames
        self.settings, self.theory = state.settings, state.theory_of_rows()
        self.measured: dict[str, Valued] = {}  # so far, in the order of the registry
        self._totals = np.asfortranarray(state.nodes.totals(len(state)))
        self._place = {name: i for i, name in enumerate(state.columns)}
        self.scale, self.count = np.ascontiguousarray(self.frames["scale"]), self["count"]
        self.whole = np.flatnonzero(self.rows.components)
        self.has_own_truth = self[f"{OWN_TRUTH}.count"] > 0
        self.has_own_truth[self.whole] = self.over_components(self.has_own_truth, np.logical_or)
        self.truth = np.where(self.has_own_truth, np.nan, self.rows.truth)
        self._forget_bounds(np.flatnonzero(self.has_own_truth))
        raw = [self[f"d{power}"] / self.count for power in (1, 2, 3, 4)]
        m1 = self.m1 = raw[0]
        square = m1 * m1
        self.m2 = np.maximum(raw[1] - square, 0)
        self.m3 = raw[2] - m1 * (3 * raw[1] - 2 * square)
        self.m4 = raw[3] - m1 * (4 * raw[2] - m1 * (6 * raw[1] - 3 * square))
        self.bias = self.frames["centre"] + self.scale * m1
        self.bias[self.whole] = np.nan
        # As with a rare event that has not been seen. An unbiased estimator would vary as much as the bound or more.
        self.yet_to_vary = (self.m2 == 0) & (self.rows.constant == 0) & (self.rows.components == 0)

    def _forget_bounds(self, rows: Array) -> None:
        """They are of the model's target, which those rows do not estimate."""
        for name, column in self.theory.items():
            if name.endswith("_reason"):
                column[rows] = OWN_TRUTH_REASON
            elif name != "entropy":
                column[rows] = "" if column.dtype == object else np.nan

    def __getitem__(self, name: str) -> Array:
        return self._totals[:, self._place[name]] if name in self._place else np.zeros(len(self._totals))

    @cached_property
    def mse_bound(self) -> Valued:
        """The greatest of the bounds by which a row's MSE is judged, or NaN if there is none."""
        value, mcse = self.blank()
        for name in (name for name in self.state.theory.bounds if bound_named(name).judges_mse):
            is_greater = ~(self.theory[name] <= value) & ~np.isnan(self.theory[name])
            value, mcse = np.where(is_greater, (self.theory[name], self.theory[f"{name}_mcse"]), (value, mcse))
        return value, mcse

    def blank(self) -> Valued:
        return np.full(len(self.count), np.nan), np.full(len(self.count), np.nan)

    def has(self, name: str) -> bool:
        return f"{name}.count" in self._place

    def named(self, prefix: str) -> list[str]:
        """What follows the prefix in the names of the further sums."""
        names = (name.removesuffix(".count") for name in self._place if name.endswith(".count"))
        return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]

    def mean(self, name: str) -> Valued:
        return mean(self[f"{name}.0"], self[f"{name}.0*0"], self[f"{name}.count"])

    def means(self, name: str, terms: int, rows: Array | slice = slice(None)) -> tuple[Array, Array, Array]:
        """The count, the terms' means, and the covariance matrix of those means."""
        sums = self._totals[rows][:, [self._place[column] for column in moment_columns(name, terms)]]
        count = sums[:, 0]
        means, products = sums[:, 1 : 1 + terms] / count[:, None], np.empty((len(sums), terms, terms))
        i, j = np.triu_indices(terms)
        products[:, i, j] = products[:, j, i] = sums[:, 1 + terms :] / count[:, None]
        return count, means, (products - means[:, :, None] * means[:, None, :]) / (count - 1)[:, None, None]

    def over_components(self, column: Array, how: np.ufunc = np.add) -> Array:
        """For each whole vector, a column reduced over its components."""
        sizes = self.rows.components[self.whole]
        parts = np.repeat(self.whole - sizes, sizes) + positions(sizes)
        return how.reduceat(column[parts], np.cumsum(sizes) - sizes) if len(sizes) else column[:0]
