import warnings

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pytest import approx

from estilab.compiler.usercode.semantics import LikePython

compiled = numba.njit(pipeline_class=LikePython, error_model="numpy")
NUMBERS = st.floats(-1e6, 1e6) | st.sampled_from([1.0, 2.0])
VECTORS = arrays(float, st.integers(1, 300), elements=NUMBERS) | arrays(
    float, st.integers(1, 40), elements=NUMBERS | st.sampled_from([np.nan, np.inf, -np.inf])
)


@compiled
def sums(x):
    return x.sum(), np.sum(x), x.mean(), np.mean(x), x.var(), np.var(x), x.std(), np.std(x), x[::2].sum(), x.sum(axis=0)


@compiled
def orders(x):
    return x.min(), np.min(x), x.max(), np.max(x), np.median(x), np.median(x[::2]), np.median(x.reshape(-1, 1))


@compiled
def in_order(x):
    return np.sort(x)


@given(VECTORS)
def test_reductions_give_numpys_answers_and_leave_the_array_alone(x):
    before = x.copy()
    with warnings.catch_warnings(action="ignore"):
        assert sums(x) == approx(sums.py_func(x), rel=1e-12, abs=1e-6, nan_ok=True)
        np.testing.assert_array_equal(orders(x), orders.py_func(x))
    np.testing.assert_array_equal(in_order(x), np.sort(x))
    np.testing.assert_array_equal(x, before)


def test_a_median_is_nan_where_a_value_is():
    assert np.isnan(orders(np.array([1, np.nan, 2, 3, 4]))[4])


def test_a_large_offset_keeps_the_variance():
    assert sums(1e9 + np.tile([-(2.0**-10), 2.0**-10], 50))[4] == approx(2.0**-20, rel=1e-6)


def test_empty_arrays():
    assert sums(np.zeros(0))[:8] == approx((0, 0, *[np.nan] * 6), nan_ok=True) and not len(in_order(np.zeros(0)))
    with pytest.raises(ValueError, match="empty"):
        orders(np.zeros(0))
