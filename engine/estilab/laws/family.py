"""What each distribution's file gives, and what follows from that for SciPy's `loc` and `scale`."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from importlib import import_module
from inspect import Parameter
from math import inf
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from estilab.functions import Function
from estilab.laws.jets import Jet, Value, possible_where

COMPILED = (
    *("norm", "expon", "gamma", "beta", "lognorm", "weibull_min", "t", "chi2", "f", "laplace", "logistic", "cauchy"),
    *("uniform", "rayleigh", "rice", "pareto", "genpareto", "genextreme", "gumbel_r", "vonmises", "invgauss"),
    *("bernoulli", "binom", "poisson", "nbinom", "geom", "multinomial", "multivariate_normal"),
)
Values: TypeAlias = Sequence[Value]
Triangle: TypeAlias = Sequence[Values]
_MAGNITUDE = 2**63 - 1


@dataclass(frozen=True)
class Range:
    """The values that a parameter may take."""

    low: float = -inf
    high: float = inf
    ends: str = "()"  # a square bracket for an end that belongs to it
    whole: bool = False
    fitted_as: str = "itself"  # or its "log" or "logit", in which a likelihood is nearer a parabola
    has_limit: bool = False  # whether the law tends to another as it grows, so that infinity can be an estimate

    def holds(self, x: Value) -> Value:
        above = x >= self.low if self.ends[0] == "[" else x > self.low
        return above & (x <= self.high if self.ends[1] == "]" else x < self.high)

    def complaint(self, name: str, x: np.ndarray) -> str:
        """Empty if all the values are allowed."""
        is_allowed = self.holds(x) & (x % 1 == 0 if self.whole else True)
        return "" if is_allowed.all() else f"its {name} is {x[~is_allowed][0]:.12g}, and it must be {self}"

    def __str__(self) -> str:
        lower = [f"{'at least' if self.ends[0] == '[' else 'above'} {self.low:g}"] if self.low > -inf else []
        upper = [f"{'at most' if self.ends[1] == ']' else 'under'} {self.high:g}"] if self.high < inf else []
        limits = f"{self.low:g}" if self.low == self.high else " and ".join(lower + upper)
        return ", ".join(filter(None, ["a whole number" if self.whole else "", limits])) or "finite"


REAL = Range()
POSITIVE = Range(0, fitted_as="log")
DEGREES = Range(0, fitted_as="log", has_limit=True)
NON_NEGATIVE = Range(0, ends="[)")
PROBABILITY = Range(0, 1, "[]")
COUNT = Range(0, 1e15, "[]", whole=True)  # counts stay exact in float64
LINE, HALF_LINE = (-inf, inf), (0.0, inf)


class Final(NamedTuple):
    """A start that is the estimate itself, where the likelihood has an edge or a kink, and so no derivative."""

    value: Value
    scales: float = 0.0  # the estimate is the value plus so many times the scale


@dataclass(frozen=True, eq=False)
class Family:
    """A univariate distribution. Its functions take the standard variate z = (x − loc)/scale, and then the shapes.

    They are formulas in NumPy that never branch, so they serve arrays, derivatives (`jets`) and lanes (`tracing`).
    """

    name: str
    shapes: dict[str, Range]
    support: tuple[float, float] | Callable[..., tuple[Value, Value]]
    log_density: Callable[..., Value]
    tails: Callable[..., tuple[Value, Value]]  # log P(Z ≤ z) and log P(Z > z)
    quantile: Callable[..., Value] | None = None  # of p and of 1 − p, so that both tails are precise
    # The lower triangle of one observation's information, in the order of `parameters`, at a scale of 1. On the
    # diagonal, inf says that the parameter is irregular, and NaN that it takes quadrature.
    information: Callable[..., Triangle] | None = None
    moments: Callable[..., Values] | None = None  # mean, variance, skewness, excess kurtosis: those that fit
    start: Callable[..., Values] | None = None  # from the data and all parameters, with None for the unknown
    draw: Function | None = None  # on lanes, from a `Source` and the shapes. By default it inverts a uniform
    takes_normal: bool = False  # whether `draw` reads its source's normal
    scipy: Any = None  # the distribution that does its work, if it has no compiled form
    discrete: bool = False
    symmetric: bool = False
    takes_logarithm: bool = False  # whether `log_density` does, of z
    rough: tuple[str, ...] = ()  # the parameters in which the likelihood's peak is an edge or a kink
    softened: Callable[..., Value] | None = None  # the log-density with its kink rounded off over a width
    has_rivals: Callable[[Collection[str]], bool] = lambda unknown: False  # whether it may have several peaks
    period: float = 0.0  # of the data, if they are angles
    nodes: Callable[..., tuple[Value, Value]] | None = None  # z and weights, exact for the mean of a log density ratio
    # log ∫p·q/r for each element, from the parameters of r, p and q, which broadcast. None if they need quadrature.
    log_products: Callable[[Values, Values, Values], Value | None] | None = None
    own_ranges: dict[str, Range] = field(default_factory=dict)  # of loc and scale

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        return (family_of, (self.scipy,)) if self.scipy else (compiled_family, (self.name,))

    @cached_property
    def parameters(self) -> dict[str, Range]:
        placing = {"loc": Range(whole=True)} if self.discrete else {"loc": REAL, "scale": POSITIVE}
        return self.shapes | placing | self.own_ranges

    @cached_property
    def defaults(self) -> dict[str, object]:
        return {name: {"loc": 0.0, "scale": 1.0}.get(name, Parameter.empty) for name in self.parameters}

    def smooth_among(self, names: Collection[str]) -> tuple[int, ...]:
        """The places of those parameters that are not whole numbers."""
        return tuple(
            i for i, (name, allowed) in enumerate(self.parameters.items()) if name in names and not allowed.whole
        )

    def split(self, values: Values) -> tuple[Values, Value, Value]:
        """The shapes, the location and the scale."""
        count = len(self.shapes)
        return values[:count], values[count], 1.0 if self.discrete else values[count + 1]

    def ends(self, shapes: Values) -> tuple[Value, Value]:
        return self.support(*shapes) if callable(self.support) else self.support

    def allows(self, *values: Value) -> Value:
        allowed: Value = True
        for allowance, value in zip(self.parameters.values(), values, strict=True):
            allowed = allowance.holds(value) & allowed
        return allowed

    def logpdf(self, x: Value, *values: Value, log_gap: Value = None) -> Value:
        """Or the log of a probability. It is −inf outside the support, and for parameters outside their ranges.

        `log_gap` is log(x − loc), for a fit that has taken it once for all its steps.
        """
        shapes, loc, scale = self.split(values)
        z, possible = (x - loc) / scale, self.allows(*values)
        low, high = self.ends(shapes)
        if log_gap is not None:
            z = Jet.of(z)
            z.logarithm = log_gap - np.log(scale)
        if self.support == HALF_LINE:  # then a formula that needs only the logarithm divides nothing
            possible = possible & (x >= loc)
        elif self.support != LINE:
            possible = possible & (z >= low) & (z <= high)
        return possible_where(possible, self.log_density(z, *shapes) - np.log(scale))

    def walls(self, moving: Collection[int]) -> list[tuple[int | None, float]]:
        """The ends at which a likelihood may peak, where those parameters move: of a parameter's range, or of z's."""
        found: list[tuple[int | None, float]] = []
        for i, (name, allowed) in ((i, pair) for i, pair in enumerate(self.parameters.items()) if i in moving):
            closed = (end for end, mark in zip((allowed.low, allowed.high), allowed.ends, strict=True) if mark in "[]")
            found += [(i, end) for end in closed if abs(end) < COUNT.high and allowed.low < allowed.high]
            if name in self.rough:
                found += [(None, float(end)) for end in self.ends([np.float64(1)] * len(self.shapes)) if abs(end) < inf]
        return list(dict.fromkeys(found))

    def log_tails(self, x: Value, *values: Value) -> tuple[Value, Value]:
        """log P(X ≤ x) and log P(X > x)."""
        shapes, loc, scale = self.split(values)
        z = np.floor(x - loc) if self.discrete else (x - loc) / scale
        (low, high), (lower, upper) = self.ends(shapes), self.tails(z, *shapes)
        is_below, is_above, allowed = z < low if self.discrete else z <= low, z >= high, self.allows(*values)
        lower, upper = np.where(is_above, 0.0, lower), np.where(is_below, 0.0, upper)
        return possible_where(allowed & ~is_below, lower), possible_where(allowed & ~is_above, upper)

    def ppf(self, p: Value, q: Value, *values: Value) -> Value:
        """The quantile with the share p at or under it, and q = 1 − p over it."""
        shapes, loc, scale = self.split(values)
        return loc + scale * (self.quantile(p, q, *shapes) if self.quantile else self._bisected(p, q, shapes))

    def _bisected(self, p: np.ndarray, q: np.ndarray, shapes: Sequence[np.ndarray]) -> np.ndarray:
        """On the bits of a float, which are ordered as the numbers are once the negative ones are turned round."""

        def turned(bits: np.ndarray) -> np.ndarray:
            return np.where(bits < 0, bits ^ _MAGNITUDE, bits)

        first, last = (-self.period / 2, self.period / 2) if self.period else self.ends(shapes)
        ends = np.broadcast_arrays(first - float(self.discrete), np.minimum(last, 2.0**62), p, *shapes)[:2]
        low, high = (turned(np.array(end, float).view(np.int64)) for end in ends)
        for _ in range(64):
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            lower, upper = self.log_tails(turned(middle).view(float), *shapes, *(0.0, 1.0)[: 2 - self.discrete])
            is_enough = np.where(p < q, lower >= np.log(p), upper <= np.log(q))
            low, high = np.where(is_enough, low, middle), np.where(is_enough, middle, high)
        return turned(high).view(float)


@dataclass(frozen=True, eq=False)
class VectorFamily:
    """A law of rows. Given the components before it, each component follows the univariate law `element`."""

    name: str
    defaults: dict[str, object]  # of its parameters
    element: Family
    arrange: Callable[..., tuple[tuple[int, ...], int]]  # the shape of the data and a row's width, from the parameters
    spread: Callable[..., list[np.ndarray]]  # from those and the parameters, its slots: those of `element`, and others
    complaint: Callable[..., str]  # about the parameters, if they are not allowed
    draw: Function  # a kernel function of the `Part` and the `Drawing`
    condition: Function  # and one of the `Part` and the `Work`, which turns the slots into those of `element`
    allows: Callable[..., np.ndarray]  # it and the next two take the width, and slots with a row for each of many laws
    whitener: Callable[..., Callable[..., np.ndarray]]  # see `information.Whitener`
    log_products: Callable[..., np.ndarray]  # see `Family`
    nodes: Callable[..., tuple[np.ndarray, np.ndarray]]  # for each row: as a univariate family's
    scipy: Callable[..., Any]  # SciPy's own law of one row, from its slots
    from_shares: Callable[..., np.ndarray] | None = None  # draws, as a smooth function of uniform numbers

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        return compiled_family, (self.name,)


def compiled_family(name: str) -> Any:
    return import_module(f"estilab.laws.{name}").family


def family_of(distribution: Any) -> Any:
    """That of one of SciPy's distributions, or None for anything else."""
    kind = type(distribution)
    name = kind.__name__.removesuffix("_gen")
    if name in COMPILED and kind.__module__.startswith("scipy.stats"):
        return compiled_family(name)
    return _through_scipy(distribution) if hasattr(distribution, "numargs") else None


def is_compiled(family: Family | VectorFamily | None) -> bool:
    return isinstance(family, VectorFamily) or (family is not None and family.scipy is None)


def _range(info: Any) -> Range:
    """SciPy itself judges an infinite value, which a truncated law takes as no limit."""
    (low, high), (has_low, has_high) = map(float, info.endpoints), info.inclusive
    ends = ("[" if has_low or low == -inf else "(") + ("]" if has_high or high == inf else ")")
    return Range(low, high, ends, info.integrality)


@lru_cache(maxsize=256)
def _through_scipy(distribution: Any) -> Family:
    discrete = hasattr(distribution, "logpmf")
    shapes = dict.fromkeys(filter(None, map(str.strip, (distribution.shapes or "").split(","))), Range(ends="[]"))
    if hasattr(distribution, "_shape_info"):  # as all of SciPy's own have
        shapes |= {info.name: _range(info) for info in distribution._shape_info() if info.name in shapes}

    def quantile(p: Value, q: Value, *shapes: Value) -> Value:
        return np.where(p <= q, distribution.ppf(p, *shapes), distribution.isf(q, *shapes))

    return Family(
        distribution.name,
        shapes,
        distribution.support,
        distribution.logpmf if discrete else distribution.logpdf,
        lambda z, *shapes: (distribution.logcdf(z, *shapes), distribution.logsf(z, *shapes)),
        quantile,
        moments=lambda *shapes: distribution.stats(*shapes, moments="mvsk"[: len(shapes) + 2 * (not discrete)]),
        scipy=distribution,
        discrete=discrete,
    )
