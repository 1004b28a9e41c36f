"""Compiled code gives Python's answer, or the run is refused."""

import math
import warnings
from functools import cache
from typing import NamedTuple

import numba
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pytest import approx

import estilab
from estilab import Estimate, InputError
from estilab.programs import comparison
from helpers import GAUSSIAN, near, row, table

GRID = GAUSSIAN["grid"]


def kept(function, grid=GRID, trials=300, model="gaussian", **keys):
    study = estilab.Study(
        model=model, estimators=estilab.estimator("mu")(function), grid=grid, trials=trials, keep=trials, **keys
    )
    return estilab.run(study).kept["value"][0]


def in_python(function, n, trials):
    """On the data of `kept`'s trials, with NaN where it raises."""
    values = []
    for x in data(n, trials):
        try:
            with warnings.catch_warnings(action="ignore"):
                value = float(function(x.copy(), n))
        except (ArithmeticError, ValueError, IndexError, NameError):
            value = np.nan
        values.append(value if np.isfinite(value) else np.nan)
    return np.array(values)


@cache
def data(n, trials):
    pick = estilab.estimator("mu", name="pick")(lambda x, i: x[i])
    keys = GAUSSIAN | {"grid": GRID | {"n": n}, "trials": trials, "keep": trials}
    return estilab.run(estilab.Study(**keys, estimators={"name": pick, "i": list(range(n))})).kept["value"].T


def unassigned(x, n):
    if x.mean() > 0.3:
        m = x.mean()
    return m


def unassigned_by_an_empty_loop(x, n):
    for value in x[x > 1.5]:
        last = value
    return x[0] + last


def wrong_mask(x, n):
    return x[(x[1:] if x[0] > 1 else x) > 0].sum()


def wrong_mask_in_a_matrix(x, n):
    m = x.reshape(2, 5).copy()
    m[:, (x[:4] if x[0] > 1 else x[:5]) > 0] = 0.0
    return m.sum()


def places_out_of_range(x, n):
    x[np.array([0, n if x[0] > 1 else 1])] = 2.0
    return x.sum()


def unequal_lengths_in_place(x, n):
    x += x[: n - (x[0] > 1)].copy()
    return x.sum()


def overlapping_in_place(x, n):
    x[1:] -= x[:-1]
    square = x[:9].reshape(3, 3)
    square += square.T
    x[::-1] *= x
    return x @ np.arange(10.0)


@numba.njit
def reciprocal(n):
    return n**-1


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x.sum() * n**-1 + 2**-n + sum([x[k] * 2**-k for k in range(n)]),
        lambda x, n: x[0] * (-1) ** n * 3**n,
        unassigned,
        unassigned_by_an_empty_loop,
        wrong_mask,
        wrong_mask_in_a_matrix,
        places_out_of_range,
        unequal_lengths_in_place,
        overlapping_in_place,
        lambda x, n: max(1.0, math.sqrt(x[0] + 1)) + (math.log(x[1] + 1) > 0),
        lambda x, n: int(np.sqrt(x[0] + 1)) + round(np.log(x[1] + 1)),
        lambda x, n: n // len(x[x > 1]),
        lambda x, n: 1 / (1 + n / len(x[x > 1])) + 1 / (1 + (x > -9).sum() / (x > 2).sum()),
        lambda x, n: min(len(x[x > 1]) ** -1, 0.7),
    ],
)
def test_the_common_differences_are_mended(function):
    np.testing.assert_allclose(kept(function), in_python(function, 10, 300), rtol=1e-12)


def test_a_helper_under_njit_is_python_too():
    assert kept(lambda x, n: x.sum() * reciprocal(n)) == approx(data(10, 300).mean(axis=1))


@pytest.mark.parametrize(
    ("function", "value"),
    [
        (lambda x, n: 1.0 * 2**n, "1.26765060023e[+]30"),
        (lambda x, n: 1.0 * 2 ** (5 - n), "2.52435489671e-29"),
        (lambda x, n: 1.0 * (n**5 * n**5), "1e[+]20"),
        (lambda x, n: 1.0 * (1 << n), "1.26765060023e[+]30"),
        (lambda x, n: 1.0 * 2**n if x[0] > 3.3 else 0.0, "1.26765060023e[+]30"),  # in one trial of two thousand
    ],
)
def test_whole_numbers_beyond_64_bits_are_refused_with_pythons_value(function, value):
    with pytest.raises(InputError, match=f"<lambda> .* n = 100.* Python gives {value}, and compiled it has no value"):
        kept(function, GRID | {"n": 100}, 20_000)


def test_any_other_difference_is_refused_with_both_values():
    def odd_loss(estimate, truth):
        return votes(np.ones(2))

    with pytest.raises(InputError, match=r"votes \(test_like_python.py, line \d+\).* gives 1, and compiled it gives 2"):
        kept(votes)
    with pytest.raises(InputError, match="On these data, Python gives 1, and compiled it gives 2"):
        estilab.estimate("gaussian", estilab.estimator("mu")(votes), [1, 2])
    with pytest.raises(InputError, match="Python gives 1, and compiled it gives 2"):
        table(estilab.model(lambda rng, mu: np.array([votes(rng.random(2))])), {"mu": 0}, 100)
    with pytest.raises(InputError, match="Python gives 1, and compiled it gives 2"):
        table("gaussian", GRID, 100, measures=odd_loss)
    model = estilab.model(lambda rng, mu: mu + rng.standard_normal(2), unknown=["mu"])
    model.log_likelihood(lambda x, mu: -np.sum((x - mu) ** 2) / votes(x))
    with pytest.raises(InputError, match="not the same compiled as in Python"):
        table(model, {"mu": 0}, 100, estimators="mean")


def test_floats_added_into_integers_are_refused_in_plain_words():
    def into_counts(x):
        counts = np.zeros(len(x), np.int64)
        counts += x
        return counts[0]

    with pytest.raises(InputError, match="an array cannot hold what is put into it"):
        kept(into_counts)


def test_a_rare_failure_that_python_does_not_share_is_refused():
    def largest(x):
        return x[0] + 7 // (x[:1] < 3).sum()  # NumPy's integers give 0 where Python's would raise

    with pytest.raises(InputError, match="largest .* compiled it fails"):
        kept(largest, trials=20_000)


def test_float32_is_summed_as_numpy_does():
    model = estilab.model(lambda rng, n, mu: (mu + rng.standard_normal(n)).astype(np.float32))
    grid = {"n": 100_000, "mu": 1e4}
    for function in (lambda x, n: x.sum() / n, lambda x: x.reshape(-1, 2).mean() + x.var() - 1):
        assert np.abs(kept(function, grid, 5, model) - 1e4).max() < 0.03
    with_nan = np.array([1, np.nan, 2, 3, 4], np.float32)
    assert np.isnan(estilab.estimate(model, estilab.estimator("mu")(lambda x: np.median(x)), with_nan)["mu"].value)


def newton_on_cauchy(x):
    """Unguarded, so that some trials wander chaotically."""
    t = x.mean()
    for _ in range(60):
        d = 5 * x - t
        t += np.sum(d / (1 + d * d)) / np.sum((1 - d * d) / (1 + d * d) ** 2)
        t = t if abs(t) < 9 else 9 * np.sin(t)
    return t


def golden_section(x):
    low, high = -3.0, 3.0
    for _ in range(80):
        a, b = high - 0.618 * (high - low), low + 0.618 * (high - low)
        low, high = (low, b) if np.sum(1e6 + np.exp(x - a) + a) < np.sum(1e6 + np.exp(x - b) + b) else (a, high)
    return Estimate(low, se=high - low + np.sqrt(abs(np.sum(x - x.mean()))))


def tie_at_a_threshold(x):
    return 1.0 * (np.sum(np.round(x) / 10) > 0.1 + 0.2)


@pytest.mark.parametrize("function", [newton_on_cauchy, golden_section, tie_at_a_threshold])
def test_rounding_is_never_objected_to(function):
    grid = GRID | {"n": [9, 17, 30, 64], "mu": [0, 0.05, 0.1]}
    found = table("gaussian", grid, 40, estimators=estilab.estimator("mu")(function))
    assert not found.failures.any()


def test_the_comparison_gives_up_on_a_slow_plain_form(monkeypatch):
    monkeypatch.setattr(comparison, "_SECONDS", 0.01)
    assert kept(lambda x: x[0] + (spin() > 0), trials=3) == approx(data(10, 300)[:3, 0] + 1)


def votes(x):
    return 1.0 * ((x[0] > -9) + (x[1] > -9))  # NumPy's booleans add as `or`


def pairs_and_votes(x):
    total = 0.0
    for a in x:
        for b in x:
            total += abs(a - b)
    return total / len(x) ** 2 + votes(x)


@pytest.mark.parametrize(
    ("function", "n"),
    [(pairs_and_votes, 500), (pairs_and_votes, 4000), (lambda x: np.sort(x)[int(0.95 * len(x))] + votes(x), 20)],
)
def test_neither_a_slow_plain_form_nor_a_constant_on_an_edge_hides_a_difference(function, n):
    with pytest.raises(InputError, match="not the same compiled as in Python"):
        kept(function, GRID | {"n": n}, 3)


def spin():
    count = 0
    while count < 10**9:
        count += 1
    return count


class Fixed(NamedTuple):
    design: np.ndarray
    y: np.ndarray


def test_a_model_may_return_a_global_array_beside_a_fresh_one():
    design = np.linspace(1, 2, 5)
    model = estilab.model(lambda rng, mu: Fixed(design, mu * design + rng.standard_normal(5)))
    slope = estilab.estimator("mu")(lambda d: d.design @ d.y / (d.design @ d.design))
    near(row(table(model, {"mu": 2}, 20_000, estimators=slope)), bias=0, variance=1 / (design @ design))


WHOLE = st.recursive(
    st.sampled_from(["n", "2", "-3", "len(x[x > 0])", "int(9 * x[0])", "int(np.argmax(x))", "int(x[2] > 0)"]),
    lambda inner: st.tuples(inner, st.sampled_from(["+", "-", "*", "//", "%"]), inner).map(
        lambda t: "({} {} {})".format(*t)
    ),
    max_leaves=4,
)
VECTOR = st.sampled_from(
    [
        "x",
        "x[::2]",
        "x[x > 0.5]",
        "np.sort(x)[1:-1]",
        "np.log(x + 1)",
        "np.exp(x)",
        "np.cumsum(x)",
        "x[x[1:] > 0]",
        "x**2",
    ]
)
REAL = st.recursive(
    st.one_of(
        WHOLE.map("float({})".format),
        st.tuples(WHOLE, st.sampled_from(["**-1", "**-2", "**2", "**3"])).map(lambda t: "float(({}){})".format(*t)),
        WHOLE.map("x[{}]".format),
        st.tuples(st.sampled_from(["sum", "mean", "std", "median", "max", "min"]), VECTOR).map(
            lambda t: "np.{}({})".format(*t)
        ),
    ),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from("+-*"), inner).map(lambda t: "({} {} {})".format(*t)),
        st.tuples(st.sampled_from(["abs", "math.sqrt", "math.log", "np.tanh", "math.atan"]), inner).map(
            lambda t: "{}({})".format(*t)
        ),
        st.tuples(inner, inner).map(lambda t: "({} if x[3] > 0 else {})".format(*t)),
    ),
    max_leaves=4,
)


@settings(max_examples=20, phases=[Phase.generate])  # each example compiles, so shrinking would take minutes
@given(REAL, REAL, st.sampled_from(["-9", "-1", "0"]))
def test_generated_estimators_give_pythons_answers(first, second, threshold):
    scope = {"np": np, "math": math}
    body = f"    if x[4] > {threshold}:\n        a = {first}\n    return x[6] if x[5] > 1 else a + {second}"
    exec(f"def generated(x, n):\n{body}", scope)
    np.testing.assert_allclose(kept(scope["generated"]), in_python(scope["generated"], 10, 300), rtol=1e-9, atol=1e-9)
