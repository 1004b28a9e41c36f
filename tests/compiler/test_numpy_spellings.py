import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from spellings import both, check, generated

CASES = generated()
METHODS = (
    "linear midpoint averaged_inverted_cdf lower higher nearest inverted_cdf closest_observation "
    "interpolated_inverted_cdf hazen weibull median_unbiased normal_unbiased"
)
SPELLINGS = [
    "x.std(ddof=1), np.std(x, ddof=2), x.var(ddof=1), np.var(k, ddof=1), (x + 1j * y).var(ddof=1), x[::2].std()",
    "M.mean(axis=0), M.mean(1), np.mean(M.T, axis=-1, keepdims=True)",
    "(M > 0).mean(axis=0), np.mean([1, 2.5]), k.mean()",
    "M.std(0, ddof=1), np.var(C, axis=(0, 2)), C.sum(axis=(2, 1), keepdims=True), M.sum(keepdims=True)",
    "k.sum(), (x > 0).sum(), np.sum(k, dtype=np.float64), np.prod(M[:5], axis=0), np.count_nonzero(M > 0, axis=1)",
    "M.min(axis=0), np.max(M, 1), np.amin(k), np.amax(x), np.ptp(x), M.argmin(axis=0), np.argmax(x)",
    "(M > 0).any(axis=1), np.all(M > -3, axis=0), np.median(M, axis=0)",
    "np.median(k), np.median(C, axis=1, keepdims=True)",
    "np.nansum(x), np.nanprod(x[:9]), np.nanmean(M, axis=0), np.nanvar(x), np.nanstd(M, 1, ddof=1), np.nanmedian(x)",
    "np.nanmin(x), np.nanmax(M, axis=1), np.nanargmin(x), np.nanargmax(x)",
    "np.quantile(x, 0.3), np.quantile(M, [0.025, 0.5, 1], axis=0)",
    "np.percentile(k, 90), np.quantile(M, 0.5, 1, keepdims=True)",
    "np.nanquantile(x, 0.3), np.nanpercentile(x[:1] if len(x) else np.ones(1), (25, 75))",
    "np.average(x), np.average(x, weights=np.abs(k)), np.average(M, axis=1, weights=[1, 2, 0.5])",
    "np.cumsum(M, axis=0), M.cumsum(), np.cumprod(k[:9]), np.diff(M, axis=0), np.diff(x, 2)",
    "np.sort(x), np.sort(M, axis=0), np.sort(k), np.argsort(x, kind='stable'), M.argsort(axis=0, kind='stable')",
    "np.linalg.norm(M, axis=1), np.linalg.norm(x), np.linalg.norm(M, 1, 0, True), np.linalg.norm(C, axis=(0, 2))",
    "np.linalg.norm(x + 1j * y, 3), np.linalg.norm(M, 'fro'), np.linalg.norm(M, np.inf, axis=1), np.linalg.norm(k)",
    "np.column_stack([np.ones(len(x)), k, x > 0, M]), np.column_stack([x**i for i in range(3)])",
    "np.c_[x, M], np.r_[0, x, k]",
    "np.stack([x, y], axis=1), np.vstack([x, k]), np.hstack([1, x, z]), np.concatenate([[0], k]), np.dstack([M, M])",
    "np.array([x, y]), np.array([[1, 0], [0.5, 2]])",
    "np.asarray([1, 2], dtype=np.float64), np.concatenate((M, M), axis=1)",
    "np.cov(x, y), np.cov(x), np.cov(M, rowvar=False, bias=True), np.cov(M.T, ddof=2)",
    "np.histogram(x), np.histogram(k, 4, (0, 8), density=True), np.histogram(M, bins=[-1, 0, 0, 2])",
    "np.corrcoef(x, k), np.corrcoef(M, rowvar=False)",
    "np.i0(x), np.i0(2), np.polyval([1, 2, 0.5], x), abs(x), float(len(x) > 3)",
]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_spelling_gives_numpys_answer(spelling):
    check(spelling, CASES)


FINITE = [case for case in CASES if all(np.isfinite(x).all() for x in case.values())]
FITS = [
    "np.polyfit(x, y, 1), np.polyfit(k, y, 2), np.polyfit(x + 100, y, 1, w=np.abs(k) + 1)",
    "np.polyfit(np.arange(len(x)), y, 2, cov=True)",
    "np.linalg.lstsq(M, y, rcond=None)[0] if len(y) else y",
]


@pytest.mark.parametrize("spelling", FITS)
def test_least_squares_is_numpys_even_where_it_is_not_unique(spelling):
    check(spelling, FINITE, rtol=1e-8, atol=1e-10)


def test_a_polynomial_through_nan_has_no_coefficients():
    jitted = both("np.polyfit(x, y, 1)", "x, y")[1]
    assert np.isnan(jitted(np.arange(4.0), np.array([1, np.nan, 2, 3]))).all()
    with pytest.raises(np.linalg.LinAlgError):
        jitted(np.array([1, np.nan, 2, 3]), np.arange(4.0))


@pytest.mark.parametrize("method", METHODS.split())
def test_each_definition_of_a_quantile(method):
    cases = [case | {"how": method, "q": np.array([0, 0.1, 0.25, 1 / 3, 0.5, 0.75, 0.9, 1])} for case in CASES]
    check("np.quantile(x, q, method=how), np.quantile(x, q[2:5], method=how)", cases)


@given(arrays(float, st.integers(0, 600), elements=st.floats() | st.sampled_from([0.0, -0.0, 1.0, 1 + 2**-52])))
def test_sorting_is_stable_on_any_floats(x):
    np.testing.assert_array_equal(both("np.argsort(x)", "x")[1](x), np.argsort(x, kind="stable"))


@pytest.mark.parametrize("spelling", ["M.sum(axis=2)", "np.vstack([x, x[1:]])", "np.quantile(x, 1.5)"])
def test_what_numpy_refuses_raises(spelling):
    for function in both(spelling, "x, M"):
        with pytest.raises(ValueError):
            function(np.ones(3), np.ones((3, 2)))
