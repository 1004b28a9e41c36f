"""The bootstrap and the permutation test, against SciPy on the same resamples, and against enumeration."""

from collections import Counter
from itertools import permutations
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from estilab import Estimate, InputError, bootstrap, permutation_test
from helpers import python

pytestmark = pytest.mark.xdist_group("fits")
X = np.random.default_rng(1).lognormal(size=23)


class Pairs(NamedTuple):
    x: np.ndarray
    M: np.ndarray
    level: float


def watched(statistic, *data, function=bootstrap, **options):
    """The result, and what the statistic was given in each call."""
    seen = []

    def noting(*given):
        seen.append(given[0] if len(given) == 1 else given)
        return statistic(*given)

    return function(noting, *data, np.random.default_rng(5), **options), seen


@pytest.mark.parametrize("method", ["percentile", "basic", "bca"])
@pytest.mark.parametrize("statistic", [np.mean, np.std, np.median])
def test_intervals_are_scipys(method, statistic):
    ours, seen = watched(statistic, X, method=method, level=0.9)
    replicates = np.array([statistic(x) for x in seen[1:] if len(x) == len(X)])[-999:]
    earlier = stats.bootstrap((X,), statistic, n_resamples=2, method="basic")
    earlier.bootstrap_distribution = replicates
    theirs = stats.bootstrap(
        (X,), statistic, n_resamples=0, bootstrap_result=earlier, method=method, confidence_level=0.9
    )
    expected = statistic(X), theirs.standard_error, *theirs.confidence_interval
    assert (ours.value, ours.se, ours.lower, ours.upper) == pytest.approx(expected, rel=1e-10)


def test_the_studentized_interval_by_the_statistics_own_error_or_by_jackknife():
    ours, seen = watched(lambda x: Estimate(x.mean(), se=stats.sem(x)), X, method="studentized", resamples=199)
    t = [(x.mean() - X.mean()) / stats.sem(x) for x in seen[-199:]]
    expected = X.mean() - np.quantile(t, [0.975, 0.025]) * stats.sem(X)
    assert (ours.lower, ours.upper) == pytest.approx(expected, rel=1e-10)
    by_jackknife, _ = watched(np.mean, X, method="studentized", resamples=199)  # which gives a mean its usual error
    assert (by_jackknife.lower, by_jackknife.upper) == pytest.approx(expected, rel=1e-10)


def test_every_row_is_as_likely_in_every_place():
    seen = np.array(watched(np.sum, np.arange(7), resamples=30_000)[1][1:])
    for cells in (seen[:, 0] * 7 + seen[:, 6], seen[1:, 2] * 7 + seen[:-1, 2], seen[16:, 3] * 7 + seen[:-16, 3]):
        assert stats.chisquare(np.bincount(cells, minlength=49)).pvalue > 1e-3
    _, seen = watched(lambda a, b: 0, [0], [1, 2, 3], function=permutation_test, resamples=24_000)
    counts = Counter((*a, *b) for a, b in seen[1:])
    assert set(counts) == set(permutations(range(4))) and stats.chisquare(list(counts.values())).pvalue > 1e-3


def test_rows_stay_together():
    M = np.column_stack([X, 2 * X])
    for d in watched(lambda d: d.x.mean(), Pairs(X, M, 0.5), resamples=20, method="bca")[1]:
        assert np.array_equal(d.M[:, 1], 2 * d.x) and d.level == 0.5
    alone = watched(np.mean, X)[0]
    for data in (M, pd.DataFrame(M)):
        both = watched(lambda rows: rows.mean(axis=0), data)[0]
        np.testing.assert_allclose([both.lower, both.upper], np.outer([alone.lower, alone.upper], [1, 2]))


def test_a_statistic_may_overwrite_its_resample():
    def spoiling(x):
        mean, x[:] = x.mean(), 0
        return mean

    assert watched(spoiling, X.copy(), method="bca")[0] == watched(np.mean, X, method="bca")[0]


@pytest.mark.parametrize("method", ["percentile", "basic", "bca", "studentized"])
def test_failures_and_constants(method):
    for statistic, x in ((np.mean, [*X, np.nan]), (lambda x: Estimate(x.mean(), converged=x[0] != X[3]), X)):
        failed = watched(statistic, x, method=method, resamples=199)[0]
        assert not failed.converged and np.isnan([failed.value, failed.lower, failed.upper]).all()
    constant = watched(np.mean, np.full(8, 0.5), method=method, resamples=50)[0]
    assert (constant.value, constant.se, constant.lower, constant.upper) == (0.5, 0, 0.5, 0.5)


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
def test_permutation_p_values_near_the_exact_ones(alternative):
    def gap(a, b):
        return a.mean() - b.mean()

    for a, b in ((X[:5], X[5:12] + 0.5), ([0.1, 0.2, 0.3, 0.3], [0.3, 0.1, 0.2, 0.3]), ([1, 1, 0, 1, 1], [0, 0, 1, 0])):
        whole = a if a[0] != 0.1 else np.multiply(a, 10).round(), b if a[0] != 0.1 else np.multiply(b, 10).round()
        exact = stats.permutation_test(whole, gap, alternative=alternative, vectorized=False).pvalue
        ours = permutation_test(gap, a, b, np.random.default_rng(2), 19_999, alternative).p_value
        assert ours == pytest.approx(exact, abs=4.5 * np.sqrt(2 * exact / 20_000))
    least = permutation_test(gap, X + 100, X, np.random.default_rng(2), 99, alternative).p_value
    assert least == {"two-sided": 0.02, "less": 1, "greater": 0.01}[alternative]
    assert not permutation_test(gap, [*X, np.nan], X, np.random.default_rng(2)).converged


def test_the_resamples_are_the_same_on_other_processors():
    code = "import estilab, numpy as np; print(estilab.bootstrap(sum, range(99), np.random.default_rng(0)).upper)"
    expected = bootstrap(sum, range(99), np.random.default_rng(0)).upper
    assert float(python(code, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")) == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        ("bootstrap(np.mean, X, rng, method='normal')", "method must be 'percentile'"),
        ("bootstrap(np.mean, X, rng, level=95)", "level must lie between"),
        ("bootstrap(np.mean, X, rng, resamples=1e10)", "resamples must be a whole number"),
        ("bootstrap(np.mean, X[:1], rng)", "x must have at least 2 rows"),
        ("bootstrap(np.mean, Pairs(X, X[1:], 1), rng)", "arrays in x must have one length"),
        ("bootstrap(np.unique, X, rng)", "as many numbers on every resample"),
        ("permutation_test(max, X, X[:0], rng)", "a and b must each have"),
        ("permutation_test(max, X, X[:, None], rng)", "a and b must be vectors"),
        ("permutation_test(np.add, X, X, rng)", "must give one number"),
        ("permutation_test(max, X, X, rng, alternative='both')", "alternative must be"),
    ],
)
def test_an_error_names_the_argument(call, complaint):
    with pytest.raises(InputError, match=complaint):
        eval(call, globals() | {"rng": np.random.default_rng(0)})
