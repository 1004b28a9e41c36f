"""Each measure and its Monte Carlo standard error (MCSE), from the rows' sums.

The MCSEs follow from the delta method and the sample's own moments, and assume no normality.
"""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np

from estilab.results.state import State
from estilab.tally import COVER_COUNTERS, COVER_POINTS, COVER_UNIT, Array, cover_points, moment_columns, positions

_SLOPE_POINTS = 6
Measure = tuple[str, Array, Array]


def rate(events: Array, trials: Array) -> tuple[Array, Array]:
    """A rate of 0 or 1 gets the MCSE that it would have after one contrary trial."""
    held = np.clip(events, np.minimum(1, trials / 2), trials - np.minimum(1, trials / 2)) / trials
    return events / trials, np.sqrt(held * (1 - held) / trials)


def _mean(first: Array, second: Array, count: Array) -> tuple[Array, Array]:
    mean = first / count
    return mean, np.sqrt(np.maximum(second / count - mean**2, 0) / (count - 1))


def _root(square: Array, mcse: Array) -> tuple[Array, Array]:
    return np.sqrt(square), np.where(square == 0, mcse, mcse / (2 * np.sqrt(square)))


def _spread(gradient: Array, covariance: Array) -> Array:
    return np.sqrt(np.maximum(np.einsum("ri,rij,rj->r", gradient, covariance, gradient), 0))


class Sums:
    """The rows' totals. Use it under np.errstate(all="ignore"): what does not apply becomes NaN."""

    def __init__(self, state: State) -> None:
        self.state, self.rows, self.frames = state, state.rows, state.frames
        self._totals = np.asfortranarray(state.nodes.totals(len(state)))
        self._place = {name: i for i, name in enumerate(state.columns)}
        self.scale, self.count = np.ascontiguousarray(self.frames["scale"]), self["count"]
        self.whole = np.flatnonzero(self.rows["components"])
        raw = [self[f"d{power}"] / self.count for power in (1, 2, 3, 4)]
        m1 = self.m1 = raw[0]
        square = m1 * m1
        self.m2 = np.maximum(raw[1] - square, 0)
        self.m3 = raw[2] - m1 * (3 * raw[1] - 2 * square)
        self.m4 = raw[3] - m1 * (4 * raw[2] - m1 * (6 * raw[1] - 3 * square))
        self.bias = self.frames["centre"] + self.scale * m1
        self.bias[self.whole] = np.nan
        # As with a rare event that has not been seen. An unbiased estimator would vary as much as the bound or more.
        self.yet_to_vary = (self.m2 == 0) & (self.rows.get("constant", 1) == 0) & (self.rows["components"] == 0)

    def __getitem__(self, name: str) -> Array:
        return self._totals[:, self._place[name]] if name in self._place else np.zeros(len(self._totals))

    def has(self, name: str) -> bool:
        return f"{name}.count" in self._place

    def named(self, prefix: str) -> list[str]:
        """What follows the prefix in the names of the further sums."""
        names = (name.removesuffix(".count") for name in self._place if name.endswith(".count"))
        return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]

    def mean(self, name: str) -> tuple[Array, Array]:
        return _mean(self[f"{name}.0"], self[f"{name}.0*0"], self[f"{name}.count"])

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
        sizes = self.rows["components"][self.whole]
        parts = np.repeat(self.whole - sizes, sizes) + positions(sizes)
        return how.reduceat(column[parts], np.cumsum(sizes) - sizes) if len(sizes) else column[:0]


def _errors(s: Sums) -> Iterator[Measure]:
    n, scale, truth_mcse, whole = s.count, s.scale, s.rows["truth_mcse"], s.whole
    variance = scale**2 * s.m2 * n / (n - 1)
    variance_mcse = scale**2 * np.sqrt(np.maximum(s.m4 - s.m2**2 * (n - 3) / (n - 1), 0) / n)
    at_least = np.sqrt(np.nan_to_num(s.rows["crlb"]) / (n - 1))
    bias_mcse = np.hypot(np.where(s.yet_to_vary, at_least, scale * np.sqrt(s.m2 / (n - 1))), truth_mcse)
    bias_mcse[whole] = np.nan
    b = s.bias / scale
    mse = s.bias**2 + scale**2 * s.m2
    mse_mcse = scale**2 * np.sqrt(np.maximum(s.m4 - s.m2**2 + 4 * b * s.m3 + 4 * b**2 * s.m2, 0) / (n - 1))
    mse_mcse = np.hypot(mse_mcse, 2 * s.bias * truth_mcse)
    mae, mae_mcse = (scale * x for x in _mean(s["a1"], s["a2"], n))
    mae += np.abs(s.frames["centre"])
    if len(whole):
        variance[whole], variance_mcse[whole] = s.over_components(variance), s.mean("deviations")[1][whole]
        mse[whole], mse_mcse[whole] = (x[whole] for x in s.mean("squares"))
        mae[whole], mae_mcse[whole] = (x[whole] for x in s.mean("sizes"))
    truth = np.where(s.rows["truth"] == 0, np.nan, s.rows["truth"])
    yield "bias", s.bias, bias_mcse
    yield "relative_bias", s.bias / truth, bias_mcse / np.abs(truth)
    yield "variance", variance, variance_mcse
    yield "empirical_se", *_root(variance, variance_mcse)
    yield "mse", mse, mse_mcse
    yield "rmse", *_root(mse, mse_mcse)
    yield "mae", mae, mae_mcse
    yield from _intervals(s, variance, variance_mcse)
    efficiency = s.rows["crlb"] / variance
    relative = np.hypot(variance_mcse / variance, s.rows["crlb_mcse"] / s.rows["crlb"])
    yield "efficiency", efficiency, efficiency * relative


def _intervals(s: Sums, variance: Array, variance_mcse: Array) -> Iterator[Measure]:
    scale, given = s.scale, s["ses"]
    yield "coverage", *rate(s["covered"], s["intervals"])
    width, width_mcse = _mean(s["w1"], s["w2"], s["intervals"])
    yield "width", s.frames["width"] + scale * width, scale * width_mcse
    v, v_mcse = _mean(s["v1"], s["v2"], given)
    se2 = np.maximum(s.frames["se2"] + v, 0)
    model_se, model_se_mcse = (scale * x for x in _root(se2, v_mcse))
    yield "model_se", model_se, model_se_mcse
    together = (s["vd2"] - 2 * s.m1 * s["vd1"]) / given + v * (s.m1**2 - s.m2)  # Cov(se², (error − bias)²)
    relative = (v_mcse / se2) ** 2 + (variance_mcse / variance) ** 2 - 2 * together / (s.count * se2 * s.m2)
    ratio = model_se / np.sqrt(variance)
    yield "se_ratio", ratio, ratio * np.sqrt(np.maximum(relative, 0)) / 2


def _rates(s: Sums) -> Iterator[Measure]:
    if s.state.settings["margin"] is not None:
        yield "miss_rate", *rate(s["misses"], np.where(np.isnan(s.rows["margin"]), np.nan, s.count))
    if s.state.settings["null"] is not None or s["tests"].any():
        yield "rejection_rate", *rate(s["rejections"], s["tests"])


def _reference(s: Sums) -> Iterator[Measure]:
    if s.state.settings["reference"] is None or not s.has("reference"):
        return
    _, means, covariance = s.means("reference", 4)
    other = s.frames[s.state.references()]
    (d, dd, r, rr), c, a, c_r, a_r = means.T, s.frames["centre"], s.scale, other["centre"], other["scale"]
    own, theirs = dd - d * d, rr - r * r
    precision = a_r**2 * theirs / (a**2 * own)
    gradient = np.stack([2 * d / own, -1 / own, -2 * r / theirs, 1 / theirs], axis=1)
    yield "relative_precision", precision, precision * _spread(gradient, covariance)
    gradient = np.stack([2 * c * a, a**2, -2 * c_r * a_r, -(a_r**2)], axis=1)
    difference = c**2 - c_r**2 + (gradient[:, :2] * means[:, :2]).sum(1) + (gradient[:, 2:] * means[:, 2:]).sum(1)
    yield "mse_difference", difference, _spread(gradient, covariance)


def _regret(s: Sums) -> Iterator[Measure]:
    if not s.has("kl"):
        return
    finite, mcse = s.mean("kl")
    applies = np.where(s.rows["has_kl"], s.count, np.nan)
    infinite = applies - s["kl.count"]
    yield "kl", np.where(infinite > 0, np.inf, finite), np.where(infinite > 0, np.nan, mcse)
    yield "kl_finite", finite, mcse
    yield "kl_infinite_rate", *rate(infinite, applies)
    loss, loss_mcse = s.mean("log_loss") if s.has("log_loss") else (finite + s.rows["entropy"], mcse)
    yield "log_loss", np.where(infinite > 0, np.inf, loss), np.where(infinite > 0, np.nan, loss_mcse)


def _biased_bound(s: Sums) -> Iterator[Measure]:
    if "biased_bound" not in s.state.settings["measures"]:
        return
    value, mcse = np.full((2, len(s.count)), np.nan)
    for k in (k for k in map(int, s.named("score")) if f"inverse{k}.0*0" in s.rows):
        rows = np.flatnonzero((s[f"score{k}.count"] > 1) & np.isfinite(s.rows["crlb"]))
        _, c, covariance = s.means(f"score{k}", k, rows)
        inverse = np.stack([s.rows[f"inverse{k}.{i}*{j}"][rows] for i, j in np.ndindex(k, k)], 1).reshape(-1, k, k)
        weights = np.einsum("rij,rj->ri", inverse, c)
        value[rows] = s.scale[rows] ** 2 * np.sum(weights * c, axis=1)
        mcse[rows] = s.scale[rows] ** 2 * 2 * _spread(weights, covariance)
    yield "biased_bound", value, np.hypot(mcse, value * s.rows["crlb_mcse"] / s.rows["crlb"])


def _bias_eliminated_coverage(s: Sums) -> Iterator[Measure]:
    """Read between the two candidate centres around the mean. Its MCSE allows for the noise in that mean."""
    if "bias_eliminated_coverage" not in s.state.settings["measures"]:
        return
    count = s["intervals"]
    changes = s.state.histograms[:, -COVER_COUNTERS:].reshape(len(count), 2, -1)
    covers, errors = np.cumsum(changes, axis=2).swapaxes(0, 1) / count[:, None]
    low, step = cover_points(s.frames["centre"], s.scale)
    place = (s.bias - low) / step
    inside = (place >= _SLOPE_POINTS) & (place < COVER_POINTS - 1 - _SLOPE_POINTS)
    left = np.where(inside, place, 0).astype(int)
    share = np.where(inside, place - left, np.nan)

    def at(curve: Array, shift: int) -> Array:
        return np.take_along_axis(curve, left[:, None] + shift, axis=1)[:, 0]

    jump = at(covers, 1) - at(covers, 0)
    value, mcse = rate((at(covers, 0) + share * jump) * count, count)
    slope = (at(covers, 1 + _SLOPE_POINTS) - at(covers, -_SLOPE_POINTS)) / (2 * _SLOPE_POINTS + 1) * s.scale / step
    together = at(errors, 0) / COVER_UNIT - at(covers, 0) * s.m1
    variance = np.maximum(mcse**2 + (2 * slope * together + slope**2 * s.m2) / count, mcse**2 / 16)
    atom = np.minimum(share, 1 - share) * (jump - slope * step / s.scale)  # an interval's end may lie between the two
    yield "bias_eliminated_coverage", value, np.sqrt(variance + atom**2)


def _covariance(s: Sums) -> Iterator[Measure]:
    """Each variant's first row holds the sums for all its targets in the cell."""
    found: dict[str, Array] = {}
    scalar = np.flatnonzero(s.rows["components"] == 0)
    for k in map(int, s.named("covariance")):
        pairs = list(combinations_with_replacement(range(k), 2))
        for first in np.flatnonzero(s[f"covariance{k}.count"] > 1):
            (count,), (means,), (covariance,) = s.means(f"covariance{k}", k + len(pairs), np.array([first]))
            rows = scalar[np.searchsorted(scalar, first) :][:k]
            names, scales, mean = s.rows["target"][rows], s.scale[rows], means[:k]
            matrix, gradients = np.empty((k, k)), np.zeros((k, k, len(means)))
            for place, (i, j) in enumerate(pairs, k):
                matrix[i, j] = matrix[j, i] = (means[place] - mean[i] * mean[j]) * count / (count - 1)
                gradients[i, j, place] = 1
                np.subtract.at(gradients[i, j], [i, j], [mean[j], mean[i]])
                gradients[j, i] = gradients[i, j]
            matrix, gradients = matrix * np.outer(scales, scales), gradients * np.outer(scales, scales)[..., None]
            errors = np.sqrt(np.maximum(np.sum(gradients @ covariance * gradients, axis=2), 0))
            entries = {f"covariance[{name}]": (matrix[:, j], errors[:, j]) for j, name in enumerate(names)}
            excess = matrix - np.stack([s.rows[f"crlb[{name}]"][rows] for name in names], axis=1)
            if np.isfinite(excess).all():
                values, vectors = np.linalg.eigh(excess)
                gradient = np.einsum("i,j,ijt->t", vectors[:, 0], vectors[:, 0], gradients)
                entries["least_eigenvalue"] = (values[0], _spread(gradient[None], covariance[None])[0])
            for name, pair in entries.items():
                if name not in found:
                    found[name] = np.full((2, len(s.count)), np.nan)
                found[name][0, rows], found[name][1, rows] = pair
    if "covariance" in s.state.settings["measures"]:
        found.setdefault("least_eigenvalue", np.full((2, len(s.count)), np.nan))
    yield from ((name, pair[0], pair[1]) for name, pair in found.items())


def _others(s: Sums) -> Iterator[Measure]:
    for name in s.named("loss "):
        value, mcse = s.mean(f"loss {name}")
        incomplete = s[f"loss {name}.count"] < s.count  # a mean of the finite losses alone would flatter
        yield name, np.where(incomplete, np.nan, value), np.where(incomplete, np.nan, mcse)
    if s["iterations.count"].any():
        yield "iterations", *s.mean("iterations")


def measures(sums: Sums) -> dict[str, Array]:
    columns = {}
    families = (_errors, _rates, _reference, _regret, _biased_bound, _bias_eliminated_coverage, _covariance, _others)
    for name, value, mcse in (measure for family in families for measure in family(sums)):
        columns[name], columns[f"{name}_mcse"] = value, np.where(np.isfinite(value), mcse, np.nan)
    return columns
