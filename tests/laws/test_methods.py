"""The methods of SciPy's distributions in compiled code, held to SciPy's own."""

import numpy as np
import pytest
from scipy import integrate, stats

from estilab.laws.family import compiled_family
from laws.test_laws import SHAPES
from spellings import both, check, compiled, generated

SHARES = np.array([np.nan, -0.1, 0, 1e-9, 0.025, 0.25, 0.5, 0.7, 0.999, 1, 1.1])
ODD_POINTS = np.array([np.nan, -1e3, -1.0, 0.0, 0.5, 1.0, 2.0, 2.5, 3.0, 9.0, 41.0, 42.0, 1e3])
AT_THE_ENDS = {
    "gamma": [(1.0,)],
    "weibull_min": [(1.0,)],
    "beta": [(1.0, 1.0), (2.0, 0.5)],
    "chi2": [(2.0,)],
    "f": [(2.0, 3.0)],
}
AT_THE_ENDS |= {"binom": [(1, 0.5), (5, 0.0), (5, 1.0), (2.5, 0.5)], "poisson": [(0.0,)], "bernoulli": [(0.0,), (1.0,)]}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("name", SHAPES)
def test_a_laws_methods(name):
    """In the tails, at the ends, outside the support, and for parameters that are not allowed."""
    family, law = compiled_family(name), getattr(stats, name)
    methods = ["logpmf" if family.discrete else "logpdf", "cdf", "sf", "ppf"]
    given = ", ".join(f"v[{i}]" for i in range(len(family.parameters)))
    calls = ", ".join(f"stats.{name}.{method}({'q' if method == 'ppf' else 'x'}, {given})" for method in methods)
    plain, jitted = both(calls, "x, q, v")
    rows = SHAPES[name][: SHAPES[name].index("|")] if "|" in SHAPES[name] else SHAPES[name]
    # SciPy's von Mises series is good only to 1e-13, and even goes below 0. The next test holds that law's tail.
    shares, atol = (np.delete(SHARES, 3), 2e-13) if name == "vonmises" else (SHARES, 1e-14)
    placing = (2.0,) if family.discrete else (0.5, 2.0)
    wrong = [(*[-1.0] * len(family.shapes), *placing), (*rows[0], np.nan, *placing[1:]), (*rows[0], 0.0, -1.0)]
    for values in [(*shapes, *placing) for shapes in rows + AT_THE_ENDS.get(name, [])] + wrong[: 3 - family.discrete]:
        x = np.concatenate([ODD_POINTS, law.ppf(shares[3:-2], *values)])
        found, expected = jitted(x, shares, np.array(values, float)), plain(x, shares, np.array(values, float))
        for method, ours, scipys in zip(methods, found, expected, strict=True):
            is_tiny = scipys < -700 if "log" in method else False  # where SciPy takes the logarithm of 0
            ours = np.where(is_tiny & (ours < -700), scipys, ours)
            np.testing.assert_allclose(ours, scipys, rtol=2e-7, atol=atol, err_msg=f"{method} at {values}")


def test_the_far_tail_of_an_angle():
    x = compiled(lambda: stats.vonmises.ppf(1e-9, 30))()
    below = compiled(lambda x: stats.vonmises.cdf(x, 30))(x)
    exact = integrate.quad(stats.vonmises(30).pdf, -np.pi, x, epsabs=0, epsrel=1e-11)[0]
    assert (below, exact) == pytest.approx((1e-9, 1e-9), rel=1e-8, abs=0)


SPELLINGS = [
    "stats.norm.pdf(x), stats.norm(1, scale=2).logcdf(M), stats.t.isf(0.025, df=k), stats.poisson(mu=3).pmf(k)",
    "stats.gamma.logsf(x, [[1.5], [2]], scale=2), stats.binom(10, 0.3).isf(0.05), scipy.stats.expon(x).ppf(0.5)",
    "stats.multivariate_normal.logpdf(M[:1].sum(0), [0, 1, 2], [[2, 1, 0], [1, 2, 0], [0, 0, 0.5]])",
    "stats.multivariate_normal(np.ones(3), 2.0).pdf(np.vstack([M, np.eye(3)]))",
    "stats.multinomial.pmf([[1, 2, 0], [1, 1, 2], [3, 0, 0]], 3, [0.2, 0.3, 0.5])",
    "stats.multinomial(2, [0.5, 0.5]).logpmf([1, 1])",
]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_keywords_freezing_and_broadcasting(spelling):
    check(spelling, generated((0, 1, 5)))


def test_a_law_that_was_frozen_outside_the_function():
    law, x = stats.t(5, scale=[1.0, 2.0]), np.array([0.3, -1.0])
    assert compiled(lambda x: law.cdf(x))(x) == pytest.approx(law.cdf(x), rel=1e-12)
