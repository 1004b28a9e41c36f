"""Means over a univariate law, censored or not, by quadrature or summation. Arrays go by element."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from estilab.laws.densities import log_under
from estilab.laws.family import Family, Values
from estilab.laws.jets import Value

Density = Callable[..., Value]  # a log-density or a log-tail, from the parameters
Integrand = Callable[[Density, np.ndarray], np.ndarray]  # from one of those and the places: nodes × elements × …
_REACH = 5.0  # of the variable v, where sinh(sinh v) is 1e32
_FIXED_RULE = np.linspace(-_REACH, _REACH, 161)
_FAR = 1e4  # interquartile ranges. A place measured from an end beyond that would lose its digits
_MOST_TERMS, _TERMS_AT_ONCE = 1 << 23, 1 << 19


class Inexact(ArithmeticError):
    """The mean may be infinite."""


class Observed:
    """The part of a continuous law between its limits, laid out along a variable v in which it is a smooth bump.

    Logarithms take finite ends to infinity, the quartiles set the centre and the width, and sinh∘sinh tames the tails.
    """

    def __init__(self, family: Family, values: Values, below: Value, above: Value) -> None:
        (self.family, self.values), (shapes, loc, scale) = (family, values), family.split(values)
        ends = (-family.period / 2, family.period / 2) if family.period else family.ends(shapes)
        self.low, self.high = np.maximum(loc + scale * ends[0], below), np.minimum(loc + scale * ends[1], above)
        under = np.exp(family.log_tails(below, *values)[0]) if np.isfinite(below).any() else 0.0
        over = np.exp(family.log_tails(above, *values)[1]) if np.isfinite(above).any() else 0.0
        shares = np.array([[0.25], [0.5], [0.75]]) * (1 - under - over)
        self.quartiles = family.ppf(under + shares, over + shares[::-1], *values)
        far = _FAR * (self.quartiles[2] - self.quartiles[0])
        self._low = np.where(self.quartiles[0] - self.low <= far, self.low, -np.inf)
        self._high = np.where(self.high - self.quartiles[2] <= far, self.high, np.inf)
        first, self._centre, third = self._unbounded(self.quartiles)
        self._width = (third - first) / 2

    def _unbounded(self, x: np.ndarray) -> np.ndarray:
        has_low, has_high = np.isfinite(self._low), np.isfinite(self._high)
        logs = np.where(has_low, np.log(x - self.low), 0.0) - np.where(has_high, np.log(self.high - x), 0.0)
        return np.where(has_low | has_high, logs, x)

    def nodes(self, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Places, and the density of v there: nodes × elements. Where that vanishes, the place is the median."""
        low, high, inner = self._low, self._high, np.sinh(v)[:, None]
        t, rate = self._centre + self._width * np.sinh(inner), self._width * np.cosh(inner) * np.cosh(v)[:, None]
        share = 1 / (1 + np.exp(np.abs(t)))
        cases = [
            np.isfinite(low) & np.isfinite(high) & (t == t),
            np.isfinite(low) & (t == t),
            np.isfinite(high) & (t == t),
        ]
        between = np.where(t < 0, low + (high - low) * share, high - (high - low) * share)
        x = np.select(cases, [between, low + np.exp(t), high - np.exp(-t)], t)
        rate = rate * np.select(cases, [(high - low) * share * (1 - share), np.exp(t), np.exp(-t)], 1.0)
        is_inside = (x > self.low) & (x < self.high) & (np.abs(x) < 1e150) & (rate > 1e-290)
        weights = np.exp(self.family.logpdf(np.where(is_inside, x, self.quartiles[1]), *self.values)) * rate
        counts = is_inside & (weights > 1e-40) & np.isfinite(weights)
        return np.where(counts, x, self.quartiles[1]), np.where(counts, weights, 0.0)

    def fixed_rule(self) -> tuple[np.ndarray, np.ndarray]:
        """The trapezoid rule, less the nodes that weigh nothing. A kink needs closer ones."""
        v = np.linspace(-_REACH, _REACH, 1281) if self.family.rough else _FIXED_RULE
        x, weights = self.nodes(v)
        matters = (weights > 1e-17).any(axis=1)
        return x[matters], weights[matters] * (v[1] - v[0])


def _weighed(integrand: Integrand, density: Density, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.where(weights[..., None] > 0, weights[..., None] * integrand(density, x), 0.0)


def _integral(observed: Observed, integrand: Integrand) -> np.ndarray:
    from scipy.integrate import cubature

    def at(v: np.ndarray) -> np.ndarray:
        x, weights = observed.nodes(v[:, 0])
        return _weighed(integrand, partial(observed.family.logpdf, x), x, weights)

    size = np.abs(at(_FIXED_RULE[::4, None])).max(axis=0) + 1e-9
    tolerance = 1e-7 if observed.family.scipy else 1e-9
    found = cubature(lambda v: at(v) / size, [-_REACH], [_REACH], rtol=0, atol=tolerance, max_subdivisions=150)
    if not np.all(found.error < 1e-4):
        raise Inexact
    return found.estimate * size


def _sum(family: Family, values: Values, below: Value, above: Value, integrand: Integrand) -> np.ndarray:
    """Outwards from the median, in growing blocks, until they add nothing."""
    half = np.full(np.broadcast(*values).shape, 0.5)
    centre = np.clip(family.ppf(half, half, *values), np.ceil(below), np.floor(above))
    total, reach, block = np.zeros(()), 0, 32
    while reach * centre.size < _MOST_TERMS:
        steps = np.arange(reach, reach + block)
        x = centre + np.append(steps, -1 - steps)[:, None]
        weights = np.where((x >= below) & (x <= above), np.exp(family.logpdf(x, *values)), 0.0)
        terms = _weighed(integrand, partial(family.logpdf, x), x, np.where(weights > 1e-200, weights, 0.0))
        total, reach, block = (
            total + terms.sum(axis=0),
            reach + block,
            max(min(2 * block, _TERMS_AT_ONCE // centre.size), 32),
        )
        if np.all(
            np.abs(terms).sum(axis=0) * (reach / len(steps)) <= 1e-10 * np.abs(total).max(axis=-1, keepdims=True)
        ):
            return total
    raise Inexact


def atoms(family: Family, below: Value, above: Value) -> list[tuple[Density, np.ndarray]]:
    """For each side that is censored: the log of its chance, and its limit."""
    lower = (lambda *values: log_under(family, below[None], values), below[None])
    upper = (lambda *values: family.log_tails(above[None], *values)[1], above[None])
    return [atom for atom in (lower, upper) if np.isfinite(atom[1]).any()]


@np.errstate(all="ignore")
def expectation(family: Family, values: Values, below: Value, above: Value, integrand: Integrand) -> np.ndarray:
    """Elements × the integrand's numbers. A limit is infinite where there is no censoring."""

    def with_mass(density: Density, x: np.ndarray) -> np.ndarray:
        found = integrand(density, x)
        return np.concatenate([np.ones((*found.shape[:2], 1)), found], axis=-1)

    total: Value
    if family.discrete:
        total = _sum(family, values, below, above, with_mass)
    elif family.softened:  # it has a kink at its location
        kink = np.clip(family.split(values)[1], below, above)
        total = sum(_integral(Observed(family, values, *ends), with_mass) for ends in ((below, kink), (kink, above)))
    else:
        total = _integral(Observed(family, values, below, above), with_mass)
    for density, limit in atoms(family, below, above):
        total = total + _weighed(with_mass, density, limit, np.exp(density(*values)))[0]
    if not (np.isfinite(total).all() and np.allclose(total[:, 0], 1, rtol=0, atol=1e-5)):
        raise Inexact
    return total[:, 1:]


class Rule(NamedTuple):
    """Weighted outcomes that stand for each element's law: nodes × elements. The censored ones come last."""

    x: np.ndarray
    weights: np.ndarray
    below: np.ndarray
    above: np.ndarray

    def log_terms(self, family: Family, values: Values) -> np.ndarray:
        """Of the outcomes under other laws, whose values go laws × elements: laws × nodes × elements."""
        values = [x[:, None] for x in values]
        terms = [
            family.logpdf(self.x, *values),
            *(density(*values) for density, _ in atoms(family, self.below, self.above)),
        ]
        return np.concatenate(
            [np.broadcast_to(x, (len(values[0]), x.shape[1], self.x.shape[1])) for x in terms], axis=1
        )

    @property
    def is_remote(self) -> np.ndarray:
        """A mean that owes anything to these may be infinite."""
        return self.weights < 1e-28


def _counts(family: Family, values: Values, below: np.ndarray, above: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Outwards from the median, as far as they weigh anything."""
    half, reach = np.full(len(below), 0.5), 16
    centre = np.clip(family.ppf(half, half, *values), np.ceil(below), np.floor(above))
    while reach * len(centre) < _TERMS_AT_ONCE:
        x = centre + np.arange(-reach, reach + 1)[:, None]
        weights = np.nan_to_num(np.where((x >= below) & (x <= above), np.exp(family.logpdf(x, *values)), 0.0))
        if np.all(weights[[0, -1]] < 1e-40):
            return x[matters := np.any(weights > 1e-60, axis=1)], weights[matters]
        reach *= 2
    raise Inexact


@np.errstate(all="ignore")
def rule(family: Family, values: Values, limits: Values, nodes: int, cuts: Values = ()) -> Rule:
    """A continuous law gets so many nodes between each two `cuts`, at which what is to be averaged may jump."""
    *values, below, above = np.broadcast_arrays(*values, *limits, *cuts)[: len(values) + 2]
    if family.discrete:
        x, weights = _counts(family, values, below, above)
    else:
        edges = np.sort(np.clip(np.broadcast_arrays(below, *cuts, above), below, above), axis=0)
        v = np.linspace(-_REACH, _REACH, nodes)
        pieces = Observed(family, [np.tile(x, len(edges) - 1) for x in values], edges[:-1].ravel(), edges[1:].ravel())
        x, weights = (part.reshape(-1, len(below)) for part in pieces.nodes(v))
        x, weights = (part[weights.any(axis=1)] for part in (x, weights * (v[1] - v[0])))
    weights = np.vstack([weights, *(np.exp(density(*values)) for density, _ in atoms(family, below, above))])
    if not np.allclose(weights.sum(axis=0), 1, rtol=0, atol=1e-6):
        raise Inexact
    return Rule(x, weights, below, above)
