"""Exact samplers for continuous laws, on lanes."""

from estilab.compiler import lanes
from estilab.compiler.lanes import Lanes, as_reals, as_words, fma, mask_bits, minimum, reals, sqrt, where
from estilab.compiler.library.generator import word
from estilab.compiler.maths import ONE_BITS, exp_bounded, log_positive, sine_cosine
from estilab.compiler.options import inline
from estilab.kernels.streams import Stream, unit, word_where

_SIGN = -(2**63)
_LOG_TAIL = tuple((-1) ** (k + 1) / k for k in range(4, 14))  # log(1 + t) from t⁴ on, over t⁴


@inline
def uniform(stream: Stream) -> Lanes:
    return unit(word(stream))


@inline
def exponential(stream: Stream) -> Lanes:
    return -log_positive(uniform(stream))


@inline
def root_of_uniform(stream: Stream, degree: float) -> Lanes:
    """U^(1/degree), which is 0 where floats run out."""
    power = -exponential(stream) / degree
    return where(power < -707.0, 0.0, exp_bounded(power))


@inline
def rayleigh(stream: Stream, b: float) -> Lanes:
    return sqrt(2 * b * exponential(stream))


@inline
def _box_muller(first: Lanes, second: Lanes) -> tuple[Lanes, Lanes]:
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
    return _box_muller(first, word(stream))


@inline
def standard_cauchy(stream: Stream) -> Lanes:
    """The tangent of a uniform angle. Half the draws are reciprocals, which keeps the tails precise."""
    bits = word(stream)
    sine, cosine = sine_cosine(unit(bits) - 0.5)
    far = (bits & 1) == 1
    return where(far, cosine, sine) / where(far, sine, cosine)


@inline
def standard_gamma(stream: Stream, shape: float, z: Lanes) -> Lanes:
    """A gamma of scale 1 (Marsaglia and Tsang, 2000). `z` is a fresh standard normal to try first.

    With t = z/√(9d), their test is log u < 3d·R(t), where R is log(1 + t) less its first three
    terms. In that form nothing cancels at large shapes, and R's bound makes logarithms rare.
    """
    d = (shape + 1.0 if shape < 1.0 else shape) - 1 / 3
    c = 1 / sqrt(9 * d)
    result, pending, u = reals(0.0), lanes.every_lane(True), uniform(stream)
    while True:
        t = c * z
        root, square = 1.0 + t, t * t
        result = where(pending, d * root * (root * root), result)
        pending &= ~((1.0 - u) * minimum(root, 1.0) > 0.75 * d * (square * square))
        if not mask_bits(pending):
            break
        direct = log_positive(root) - t * fma(t, fma(t, 1 / 3, -0.5), 1.0)
        rest = where(abs(t) < 0.03, square * square * lanes.polynomial(t, _LOG_TAIL), direct)
        pending &= ~((root > 0.0) & (log_positive(u) < 3 * d * rest))
        if not mask_bits(pending):
            break
        first = word_where(stream, pending)
        z = _box_muller(first, word_where(stream, pending))[0]
        u = unit(word_where(stream, pending))
    if shape < 1.0:  # G(a) = G(a + 1)·U^(1/a), which is 0 at a = 0
        result *= root_of_uniform(stream, shape)
    return result
