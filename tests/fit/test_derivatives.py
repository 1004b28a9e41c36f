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
        (lambda a, b: math.log(a), 0.002, 250_000),
        (lambda a, b: 1 / a, 0.002, 0.002**-4),
        (lambda a, b: abs(a), 0.001, 1),
        (lambda a, b: math.exp(600 * a) + abs(a), 0, NO_DERIVATIVE),
        (lambda a, b: math.floor(10_240 * a), 5.25 / 10_240, ZERO),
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


@pytest.mark.parametrize("closed_form", [True, False])
@pytest.mark.parametrize("bend", [lambda x: x, lambda x: x + (x - 8629471.84) ** 2 / 10])
@pytest.mark.parametrize("sd", [1, 0.01])
def test_a_target_of_closely_tied_parameters_has_its_bound(closed_form, bend, sd):
    """The level of a line at the middle of its Julian dates is the mean, whose bound is sd²/n."""
    dates = 2451545.0 + np.arange(20)
    design = np.stack([np.ones(20), dates], axis=1)
    model = estilab.model(lambda rng, a, b, sd: a + b * dates + sd * rng.standard_normal(20), unknown=["a", "b"])
    if closed_form:
        model.fisher(lambda sd: design.T @ design / sd**2)
    else:
        model.log_likelihood(lambda x, a, b, sd: -np.sum((x - a - b * dates) ** 2) / (2 * sd**2))

    @model.target
    def g(a, b):
        return bend(a + b * 2451554.5)

    found = table(model, {"a": 0, "b": 3.52, "sd": sd}, 1, estimators=estilab.estimator("g")(_first)).iloc[0]
    assert found.crlb == pytest.approx(sd**2 / 20, rel=1e-3 + 4 * found.get("crlb_mcse", 0) / found.crlb)
