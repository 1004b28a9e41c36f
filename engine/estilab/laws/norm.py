"""The normal law."""

import numpy as np
from scipy import special

from estilab.compiler import Lanes, inline, sqrt
from estilab.compiler.lanes import as_reals, as_words
from estilab.compiler.library.generator import word
from estilab.compiler.maths import ONE_BITS, log_positive, sine_cosine
from estilab.kernels import Source, Stream
from estilab.kernels.streams import unit
from estilab.laws.family import LINE, Family, Triangle, Values
from estilab.laws.formulas import LOG_ROOT_TWO_PI, given
from estilab.laws.jets import Value

_SIGN = -(2**63)


def log_density(z: Value) -> Value:
    return -z * z / 2 - LOG_ROOT_TWO_PI


def tails(z: Value) -> tuple[Value, Value]:
    return special.log_ndtr(z), special.log_ndtr(-z)


def quantile(p: Value, q: Value) -> Value:
    return np.where(p < q, 1.0, -1.0) * special.ndtri(np.minimum(p, q))


def information() -> Triangle:
    return [[1], [0, 2]]


def log_products(true: Values, one: Values, other: Values) -> Value:
    """In units where the true law is standard, the others have the means a and b, and precisions 1 + p and 1 + q."""
    a, b = ((law[0] - true[0]) / true[1] for law in (one, other))
    p, q = ((true[1] - law[1]) * (true[1] + law[1]) / law[1] ** 2 for law in (one, other))
    if not (p.any() or q.any()):
        return a * b
    of_means = (2 * (1 + p) * (1 + q) * a * b - (1 + p) * q * a * a - (1 + q) * p * b * b) / (1 + p + q)
    return np.where(1 + p + q > 1e-6, (of_means + np.log1p(p * q / (1 + p + q))) / 2, np.inf)


def moments() -> Values:
    return 0.0, 1.0


def start(x: Value, loc: Value, scale: Value) -> Values:
    loc = given(loc, x.mean())
    return loc, np.sqrt(((x - loc) ** 2).mean())


@inline
def box_muller(first: Lanes, second: Lanes) -> tuple[Lanes, Lanes]:
    # cos ± sin of an angle within ±45° is √2 times a point of the first quadrant; two bits pick the signs.
    radius = sqrt(-log_positive(unit(first)))
    sine, cosine = sine_cosine(as_reals((second >> 12) | ONE_BITS) - 1.5)
    x = as_words(radius * (cosine + sine)) ^ (second << 63)
    y = as_words(radius * (cosine - sine)) ^ ((second << 62) & _SIGN)
    return as_reals(x), as_reals(y)


@inline
def normal_pair(stream: Stream) -> tuple[Lanes, Lanes]:
    """Two independent standard normals (Box and Muller, 1958)."""
    first = word(stream)
    return box_muller(first, word(stream))


@inline
def draw(source: Source) -> Lanes:
    return source.normal


family = Family(
    "norm",
    {},
    LINE,
    log_density,
    tails,
    quantile,
    information,
    moments,
    start,
    draw,
    takes_normal=True,
    symmetric=True,
    log_products=log_products,
    nodes=lambda: ([-1.0, 1.0], [0.5, 0.5]),
)
