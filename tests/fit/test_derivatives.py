import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import estilab
from estilab.fit.derivatives import along, extrapolated, mixed
from helpers import table

NUMBERS = st.floats(-3, 3)


@settings(derandomize=True, deadline=None)
@given(arrays(float, (2, 2), elements=NUMBERS), arrays(float, 2, elements=NUMBERS), NUMBERS)
def test_extrapolated_differences_are_exact_for_a_quartic(matrix, point, c):
    def quartic(x):
        return x @ matrix @ x / 2 + c * x[0] ** 4

    def derivatives(direction):
        at_each_step = (along(quartic, point, quartic(point), direction, h, np.empty(2)) for h in (0.5, 0.25))
        return extrapolated(*map(np.array, at_each_step))

    symmetric = (matrix + matrix.T) / 2
    (slope, first), (_, second), (_, both) = map(derivatives, np.array([[1, 0], [0, 1], [0.5, 2]]))
    assert slope == pytest.approx(symmetric[0] @ point + 4 * c * point[0] ** 3, abs=1e-9)
    assert -first == pytest.approx(symmetric[0, 0] + 12 * c * point[0] ** 2, abs=1e-9)
    assert -mixed(both, first, second, 0.5, 2.0) == pytest.approx(symmetric[0, 1], abs=1e-9)


NO_DERIVATIVE, ZERO = "the target has no derivative here", "the target's derivative is zero here"


@pytest.mark.parametrize(
    ("function", "a", "expected"),
    [
        (lambda a, b: math.exp(a) + b**3, 1, math.e**2),
        (lambda a, b: math.exp(30 * a), 0, 900),
        (lambda a, b: (a - 2460000) ** 2, 2460000.5, 1),
        (lambda a, b: math.log(a), 0.02, 2500),
        (lambda a, b: abs(a), 0.001, 1),
        (lambda a, b: 1e-12 * a + 1e-12 * b, 5, 2e-24),
        (lambda a, b: abs(a), 0, NO_DERIVATIVE),
        (lambda a, b: max(a, 0) + 20 * b, 0, NO_DERIVATIVE),
        (lambda a, b: np.sign(a), 0, NO_DERIVATIVE),
        (lambda a, b: math.floor(a) + b, 2, NO_DERIVATIVE),
        (lambda a, b: a**0.5, 0, NO_DERIVATIVE),
        (lambda a, b: a * a, 0, ZERO),
        (lambda a, b: a**3, 0, ZERO),
    ],
)
def test_the_bound_of_a_target_by_its_differences(function, a, expected):
    """Each parameter has the bound 1/100, so a target's is its squared gradient over 100."""
    model = estilab.model(_two_means, unknown=["a", "b"])
    model.fisher(lambda: 100 * np.eye(2))
    function.__name__ = "g"
    model.target(function)
    found = table(model, {"a": a, "b": 0}, 1, estimators=estilab.estimator("g")(_first)).iloc[0]
    if isinstance(expected, str):
        assert found.crlb_reason == expected
    else:
        assert found.crlb == pytest.approx(expected / 100, rel=1e-7, abs=0)


def _two_means(rng, a, b):
    return np.array([a, b]) + rng.standard_normal(2) / 10


def _first(x):
    return x[0]
