import numpy as np
import pytest
from scipy import special

from estilab.compiler.library.special import _exports
from spellings import check, generated

CASES = generated()
SIDES = ("two-sided", "less", "greater")
SPELLINGS = [
    "special.gammaln(x), special.expit(k), special.ndtri(0.975)",
    "special.digamma(x), special.betainc(2, np.abs(M), 0.3)",
    "special.xlogy(k.reshape(-1, 1), M), special.eval_hermite(3, x), special.jv(k, 2.5)",
    "special.fresnel(x), special.airy(0.5)",
    "special.logsumexp(x), special.logsumexp(M, axis=1), special.softmax(M, axis=1), special.log_softmax(M, 1)",
    "special.polygamma(1, x), special.polygamma(k % 4, 2.5), special.zeta(x, 1.5), special.zeta(3)",
    "special.comb(10, k), special.factorial(k), scipy.special.erf(x)",
    "stats.skew(x), stats.skew(M, bias=False), stats.kurtosis(x), stats.kurtosis(M, 1, False, False), stats.sem(x)",
    "stats.skew(x, nan_policy='omit'), stats.trim_mean(x, 0.1)",
    "stats.trim_mean(k, 0.25), stats.trim_mean(M, 0.4, axis=1)",
    "stats.rankdata(x), stats.rankdata(M, axis=0)",
    "stats.rankdata(k, 'dense'), stats.rankdata(x, 'max', nan_policy='omit')",
    "stats.rankdata(k, 'min'), stats.rankdata(k, method='ordinal')",
]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_spelling_gives_scipys_answer(spelling):
    check(spelling, CASES)


def test_every_special_function_of_real_numbers_is_linked():
    ufuncs = [value for value in map(vars(special).get, special.__all__) if isinstance(value, np.ufunc)]
    real = [ufunc for ufunc in ufuncs if any(set(kinds) <= set("dlp->") for kinds in ufunc.types)]
    assert len(real) > 200 and {ufunc.__name__ for ufunc in real} <= set(_exports())


def with_options(**options):
    """Each case, with each value of each option in turn. The first values are the others' meanwhile."""
    usual = {name: values[0] for name, values in options.items()}
    varied = [{}] + [{name: value} for name, values in options.items() for value in values[1:]]
    return [case | usual | change for change in varied for case in CASES]


WHOLE = "(lambda r: (r.statistic, r.pvalue, r.df, r[1], r.confidence_interval(0.9).low, r.confidence_interval()[1]))"
T_TESTS = [
    "stats.ttest_1samp(x, 0.5, nan_policy=policy, alternative=side)",
    "stats.ttest_rel(x, y, nan_policy=policy, alternative=side)",
    "stats.ttest_ind(x, z, equal_var=pooled, nan_policy=policy, alternative=side)",
]


@pytest.mark.parametrize("test", T_TESTS)
def test_t_tests(test):
    check(f"{WHOLE}({test})", with_options(side=SIDES, policy=("propagate", "omit", "raise"), pooled=(True, False)))


def test_t_tests_of_each_column():
    check("stats.ttest_ind(M, M[1:] * 2, equal_var=False).pvalue", CASES)


def test_mann_whitney():
    cases = with_options(
        side=SIDES, how=("auto", "asymptotic", "exact"), half=(True, False), policy=("propagate", "omit")
    )
    check("stats.mannwhitneyu(x[:40], z[:25], half, side, method=how, nan_policy=policy)[:]", cases)


@pytest.mark.parametrize("zeros", ["wilcox", "pratt", "zsplit"])
def test_wilcoxon(zeros):
    cases = with_options(
        side=SIDES, how=("auto", "asymptotic", "exact"), half=(False, True), policy=("propagate", "omit")
    )
    cases = [case | {"zeros": zeros} for case in cases if len(case["x"]) != 12]  # where SciPy takes seconds
    check("stats.wilcoxon(x, y, zeros, half, side, how, nan_policy=policy)[:]", cases)


def test_wilcoxon_of_one_sample():
    check("stats.wilcoxon(x).pvalue", CASES)


def test_correlations():
    cases = with_options(side=SIDES, policy=("propagate", "omit"))
    result = "(lambda r: (r.statistic, r[1], r.confidence_interval().low, r.confidence_interval(0.8).high))"
    check(f"{result}(stats.pearsonr(x, k, alternative=side))", cases, atol=1e-7)  # at r = 1, rounding shows in p
    result = "(lambda r: (r.statistic, r.correlation, r.pvalue))"
    check(f"{result}(stats.spearmanr(x, y, alternative=side, nan_policy=policy))", cases, atol=1e-7)


SEARCHES = [
    "optimize.brentq(lambda m: np.tanh(x - m).sum(), -9, 9)",
    "optimize.brentq(lambda t, a: t**3 - a, -9, 9, args=(x[0],), xtol=1e-3)",
    "optimize.minimize_scalar(lambda m: np.log1p((x - m) ** 2).sum() + x[0]).x",
    "optimize.minimize_scalar(lambda m, a: np.cosh(m / 9 - a), (-1, 2), args=(x[0],), tol=1e-3).x",
    "optimize.minimize_scalar(lambda m: np.abs(x - m).sum() + np.sin(m + x[0]), "
    "bounds=(-1, 3), method='bounded', options={'xatol': 1e-3}).x",
]


@pytest.mark.parametrize("search", SEARCHES)
def test_a_search_stops_where_scipys_does(search):
    check(search, [case for case in CASES if np.isfinite(case["x"]).all()], rtol=1e-6, atol=1e-7)
