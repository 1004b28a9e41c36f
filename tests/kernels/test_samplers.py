import numba
import numpy as np
import pytest
from scipy import stats

from estilab.compiler import maths
from estilab.compiler.lanes import LANES, lane_numbers, popcount, sqrt
from estilab.compiler.memory import array_start, load, store
from estilab.kernels.streams import new_streams, seed
from estilab.laws import counts
from estilab.laws.bernoulli import bernoulli_bits
from estilab.laws.cauchy import standard_cauchy
from estilab.laws.gamma import standard_gamma
from estilab.laws.norm import normal_pair
from estilab.laws.rayleigh import with_squared_scale

SIZE = 1 << 22
TAILS = np.array([1e-5, 1e-4, 1e-3, 0.003])
SHARES = np.concatenate([TAILS, np.linspace(0.01, 0.99, 99), 1 - TAILS[::-1]])


def sampler(draw):
    draw = numba.njit(draw)

    @numba.njit(error_model="numpy")
    def sample(a, b, first=0, size=SIZE):
        out, scratch, stream = np.empty(size), np.zeros(counts.TABLE_ROOM), new_streams()
        for at in range(0, size, LANES):
            seed(stream, 2027, 1, lane_numbers(first + at), lane_numbers(first + at))
            draw(stream, a, b, array_start(scratch))  # the draw that counts follows one that may have rejected
            store(array_start(out), at, draw(stream, a, b, array_start(scratch)))
        return out + scratch[-1] * 0

    return sample


def _successes(stream, n, p, _):
    return maths.to_reals(popcount(bernoulli_bits(stream, p, -1 if n == 64 else (1 << int(n)) - 1)))


def _normal(stream, a, b, _):
    y, z = normal_pair(stream)
    return (a * y + b * z) / sqrt(a * a + b * b)


normal = sampler(_normal)
bernoulli = sampler(_successes)
gamma = sampler(lambda stream, shape, _, __: standard_gamma(stream, shape, normal_pair(stream)[0]))
rayleigh = sampler(lambda stream, b, _, __: with_squared_scale(stream, b))
cauchy = sampler(lambda stream, *_: standard_cauchy(stream))
poisson = sampler(lambda stream, lam, _, scratch: counts.draw_count(stream, counts.poisson_law(scratch, lam)))
binomial = sampler(lambda stream, n, p, scratch: counts.binomial(stream, n, p, scratch))


def fits(x, law, edges=None):
    """Pearson's test on a hundred bins, with narrow ones in the tails."""
    edges = np.unique(law.ppf(SHARES) if edges is None else edges)
    edges = edges[(law.sf(edges) * len(x) > 5) & (law.cdf(edges) * len(x) > 5)]
    expected = np.diff([0, *law.cdf(edges), 1]) * len(x)
    observed = np.bincount(np.searchsorted(edges, x), minlength=len(expected))
    assert stats.chisquare(observed, expected).pvalue > 1e-4


@pytest.mark.parametrize("mix", [(1.0, 0.0), (0.0, 1.0), (1.0, 1.0), (1.0, -2.0)])
def test_normal_pairs_in_every_direction(mix):
    fits(normal(*mix), stats.norm)


@pytest.mark.parametrize("shape", [0.02, 0.5, 0.999, 1.0, 1.5, 4.5, 49.5, 1e4, 1e9, 5e14])
def test_gamma(shape):
    fits(gamma(shape, 0.0), stats.gamma(shape) if shape < 1e6 else stats.pearson3(2 / shape**0.5, shape, shape**0.5))


@pytest.mark.parametrize("b", [1e-200, 1.0, 1e200])
def test_rayleigh(b):
    fits(rayleigh(b, 0.0), stats.rayleigh(scale=b**0.5))


def test_cauchy():
    fits(cauchy(0.0, 0.0), stats.cauchy)


def around(law):
    return np.floor(law.mean() + law.std() * stats.norm.ppf(SHARES))


@pytest.mark.parametrize("lam", [1e-5, 0.3, 4.0, 37.5, 9999.0, 10_000.0, 10_000.7, 1e6])
def test_poisson(lam):
    fits(poisson(lam, 0.0), stats.poisson(lam), np.append(around(stats.poisson(lam)), 0))


@pytest.mark.parametrize(
    ("n", "p"),
    [
        (1, 0.3),
        (2, 0.5),
        (10, 0.999),
        (193, 0.75),
        (39_999, 0.5),
        (40_001, 0.5),
        (1e6, 0.98),
        (1e15, 3e-15),
        (1e15, 2e-11),
        (1e9, 0.3),
    ],
)
def test_binomial(n, p):
    law = stats.binom(int(n), p)
    fits(binomial(float(n), p), law, np.append(around(law), [0, n - 1]))


@pytest.mark.parametrize(
    ("draw", "a", "b", "mean", "variance"), [(poisson, 1e15, 0.0, 1e15, 1e15), (binomial, 1e15, 0.25, 2.5e14, 1.875e14)]
)
def test_the_largest_counts_are_normal_and_favour_no_last_digit(draw, a, b, mean, variance):
    x = draw(a, b)
    fits(x, stats.norm(mean, variance**0.5))
    assert stats.chisquare(np.bincount((x % 64).astype(int))).pvalue > 1e-4


@pytest.mark.parametrize(("n", "p"), [(64, 0.5), (64, 0.3), (1, 0.75), (37, 1e-6), (64, 1 - 1e-6)])
def test_bernoulli_bits(n, p):
    fits(bernoulli(float(n), p), stats.binom(n, p), np.arange(n))


def test_degenerate_laws():
    assert set(poisson(0.0, 0.0)) == set(binomial(9.0, 0.0)) == set(gamma(0.0, 0.0)) == set(bernoulli(9.0, 0.0)) == {0}
    assert set(binomial(9.0, 1.0)) == set(bernoulli(9.0, 1.0)) == {9}


@pytest.mark.parametrize(("draw", "a", "b"), [(gamma, 1.0, 0.0), (poisson, 1e6, 0.0), (bernoulli, 64.0, 0.3)])
def test_a_trial_does_not_depend_on_its_neighbours(draw, a, b):
    assert np.array_equal(draw(a, b, 0, 4096)[3:], draw(a, b, 3, 4096)[:-3])


@pytest.mark.parametrize(("n", "p"), [(np.inf, 4.0), (np.inf, 9000.0), (193, 0.25), (1e12, 1e-9), (5, 0.5)])
def test_alias_tables_hold_the_exact_probabilities(n, p):
    @numba.njit
    def build(scratch, n, p):
        if n == np.inf:
            counts.poisson_law(array_start(scratch), p)
        else:
            counts._law(array_start(scratch), n, p, n * p)

    scratch = np.zeros(counts.TABLE_ROOM)
    build(scratch, float(n), p)
    law = scratch[: len(counts.Counts.dtype)].view(counts.Counts.dtype)[0]
    size = 1 << int(law["bits"])
    entries = scratch[8 : 8 + size].view(np.uint64)
    own = (entries // size * size) / 2.0**64
    found = (own + np.bincount((entries % size).astype(int), 1 - own, size)) / size
    exact = (stats.poisson(p) if n == np.inf else stats.binom(int(n), p)).pmf(law["least"] + np.arange(size))
    np.testing.assert_allclose(found, exact, rtol=1e-9, atol=1e-18)


def on_lanes(function):
    @numba.njit(error_model="numpy")
    def mapped(x):
        out = np.empty_like(x)
        for i in range(0, len(x), LANES):
            store(array_start(out), i, function(load(array_start(x), i)))
        return out

    return mapped


def test_lane_maths_is_within_two_ulps():
    rng = np.random.default_rng(0)
    x = np.concatenate([np.exp(rng.uniform(-744, 709, 1 << 16)), 1 + rng.uniform(-0.5, 0.5, 1 << 16) ** 5])
    np.testing.assert_array_max_ulp(on_lanes(maths.log)(x), np.log(x), 2)
    x = rng.uniform(-700, 0, 1 << 16)
    np.testing.assert_array_max_ulp(on_lanes(maths.exp_bounded)(x), np.exp(x), 2)
    special = np.resize([0, -1, np.inf, np.nan], 16)
    np.testing.assert_array_equal(on_lanes(maths.log)(special), np.resize([-np.inf, np.nan, np.inf, np.nan], 16))


@pytest.mark.parametrize("name", ["log", "exp"])
def test_array_maths_agrees_with_numpy_on_any_argument(name):
    from estilab.compiler.library.array_maths import QUICKER

    function = QUICKER[name]
    compiled = numba.njit(lambda x: function(x))
    ordinary = np.random.default_rng(0).uniform(1e-9, 700, 37)
    for x in (ordinary, ordinary[:0], ordinary[::2], np.append(ordinary, [0, -1, 800, np.nan]), 3, np.arange(3)):
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(compiled(x), getattr(np, name)(x), rtol=5e-16)
