"""The compiled `rng` against NumPy's own Generator, from the same state."""

import itertools
import warnings
from functools import cache

import numba
import numpy as np
import pytest

from estilab.compiler.library.distributions import METHODS
from estilab.compiler.library.generator import generator
from estilab.compiler.library.numpy_samplers import new_generator
from estilab.compiler.memory import pointer_cast
from estilab.compiler.usercode.semantics import LikePython
from spellings import as_a_kernel

DRAWS = 100_000
state_at = pointer_cast(numba.types.CPointer(numba.uint64))
SHAPES = [0.0, 0.001, 0.4, 1.0, 1.001, 7.5, 1e9]
BRANCHES = {  # parameters that take each path of NumPy's algorithms
    "beta": [(1e-200, 1e-200), (0.001, 0.001), (0.5, 0.9), (1.0, 1.0), (0.3, 4.0), (50.0, 2.0)],
    "binomial": [
        (0, 0.3),
        (9, 0.0),
        (9, 1.0),
        (40, 0.2),
        (40, 0.9),
        (200, 0.4),
        (500, 0.8),
        (10**12, 0.3),
        (10**12, 1e-11),
    ],
    "chisquare": [(0.5,), (2.0,), (31.0,)],
    "exponential": [(0.0,), (2.5,)],
    "f": [(1.0, 2.0), (7.0, 0.6)],
    "gamma": [(shape, 3.0) for shape in SHAPES],
    "geometric": [(1.0,), (0.5,), (0.2,), (1e-9,), (1e-25,)],
    "gumbel": [(1.0, 2.0)],
    "hypergeometric": [(5, 9, 4), (900, 300, 9), (900, 300, 400), (30, 300, 325), (4, 0, 4)],
    "laplace": [(1.0, 2.0)],
    "logistic": [(1.0, 2.0)],
    "lognormal": [(0.5, 1.5)],
    "logseries": [(0.0,), (0.3,), (0.9999,)],
    "negative_binomial": [(0.5, 0.5), (3.0, 1.0), (10.0, 0.5), (200.0, 0.01)],
    "noncentral_chisquare": [(3.0, 0.0), (3.0, 2.0), (0.5, 2.0), (1.0, 20.0)],
    "noncentral_f": [(3.0, 5.0, 2.0), (0.5, 5.0, 22.0)],
    "normal": [(1.0, 0.0), (-3.0, 2.0)],
    "pareto": [(0.3,), (4.0,)],
    "poisson": [(0.0,), (0.3,), (9.99,), (10.0,), (11.5,), (700.0,), (1e15,)],
    "power": [(0.3,), (4.0,)],
    "rayleigh": [(2.0,)],
    "standard_gamma": [(shape,) for shape in SHAPES],
    "standard_t": [(0.5,), (2.0,), (40.0,)],
    "triangular": [(0.0, 0.0, 1.0), (-1.0, 2.0, 3.0), (0.0, 1.0, 1.0)],
    "uniform": [(-1.0, 3.0), (2.0, 2.0)],
    "vonmises": [(0.0, 1e-9), (1.0, 1e-6), (3.0, 0.5), (-2.0, 1e7)],
    "wald": [(1.0, 2.0), (1e8, 1.0), (1.0, 1e8)],
    "weibull": [(0.0,), (0.5,), (3.0,)],
    "zipf": [(1.01,), (2.0,), (60.0,), (2000.0,)],
}
CALLS = [
    *(
        "random(n)",
        "random(n, np.float32)",
        "standard_normal(n)",
        "standard_normal(n, np.float32)",
        "standard_cauchy(n)",
    ),
    *(f"standard_exponential(n, np.{kind}, {how!r})" for kind in ("float64", "float32") for how in ("zig", "inv")),
    *(f"standard_gamma({shape}, n, np.float32)" for shape in (0.4, 1.0, 7.5)),
    *(
        f"integers({ends}, n)"
        for ends in ("3, 4", "-3, 7", "0, 2**32", "0, 3 * 2**30", "0, 2**32 + 1", "-2**62, 2**62 + 5")
    ),
    *(
        f"integers(0, {high}, n, np.{kind})"
        for high, kind in ((2, "bool_"), (200, "uint8"), (256, "uint8"), (999, "int16"))
    ),
    *(
        "integers(-5, 5, n, np.int32, True)",
        "integers(9, size=n)",
        "permutation(n)",
        "permutation(np.arange(2 * n).reshape(n, 2))",
    ),
    *("permutation(np.arange(2 * n).reshape(2, n), 1)", "choice(7, n)", "choice(np.arange(8.0).reshape(4, 2), n)"),
    *("choice(3, n, p=np.array([0.2, 0.0, 0.8]))", "normal(np.arange(3.0), np.ones((2, 1)), (n, 2, 3))"),
]
FURTHER_CALLS = [  # each is made many times
    *("choice(50, 7, False)", "choice(np.arange(9.0), (2, 3), replace=False, shuffle=False)", "choice([3, 5, 8])"),
    *("choice(20_000, 500, False)", "choice(4, 3, False, [0.7, 0.0, 0.2, 0.1])", "choice(np.eye(3), 2, axis=1)"),
    *("permuted(np.eye(4))", "permuted(np.arange(24).reshape(2, 4, 3), axis=1)", "permutation([1, 2, 3])"),
    *("dirichlet([0.5, 2, 0.0])", "dirichlet(np.full(3, 0.01), (2, 2))", "multinomial(20, [0.2, 0.0, 0.3, 0.5], 2)"),
    *(
        "multinomial([[3], [900]], np.array([[0.5, 0.5], [0.9, 0.1]]))",
        "multivariate_hypergeometric([5, 0, 30], 12, 2)",
    ),
    *("multivariate_hypergeometric([5, 0, 30], 12, 2, 'count')", "integers([0, -5, 7], [[8], [2**40]], endpoint=True)"),
    *("normal([0, 1.5], (1, 2))", "standard_gamma(np.array([0.5, 3.0]), (2, 2))"),
]
EDGES = [-1.0, -0.0, 0.0, 0.5, 1.0, 1.5, 1e19, np.inf, np.nan]


@cache
def both(expression):
    """A function of (rng, n, parameters), and a compiled one that takes the state in place of rng."""
    plain = eval(f"lambda rng, n, p: {expression}")
    inner = numba.njit(pipeline_class=LikePython, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)(
        plain
    )
    return plain, as_a_kernel(numba.njit(lambda place, n, p: inner(generator(state_at(place.ctypes.data)), n, p)))


def outcomes(expression, n, parameters):
    """Of each: the draws and the next word after them, or None if it refused."""
    plain, compiled = both(expression)
    bits, memory, found = np.random.SFC64(2027), new_generator(), []
    memory[:4] = bits.state["state"]["state"].view(np.int64)
    for function, rng, state in (
        (plain, np.random.Generator(bits), lambda: bits.state["state"]["state"].view(np.int64)),
        (compiled, memory, lambda: memory[:4]),
    ):
        try:
            with warnings.catch_warnings(action="ignore"):
                found.append((np.asarray(function(rng, n, parameters)), state().tolist()))
        except (ValueError, OverflowError):
            found.append(None)
    return found


def assert_same(expression, n, parameters=()):
    expected, found = outcomes(expression, n, parameters)
    assert (found is None) == (expected is None), parameters
    if expected:
        assert found[1] == expected[1] and found[0].dtype == expected[0].dtype, parameters
        rounding = 4 * np.finfo(found[0].dtype).eps if found[0].dtype.kind == "f" else 0
        np.testing.assert_allclose(found[0], expected[0], rtol=rounding, atol=0, err_msg=str(parameters))
    return expected is not None


def test_every_method_with_parameters_is_in_the_suite():
    assert set(BRANCHES) == {*METHODS, "standard_gamma"}


@pytest.mark.parametrize("name", BRANCHES)
def test_each_branch_draws_numpys_numbers_and_bad_parameters_are_refused_alike(name):
    first = BRANCHES[name][0]
    call = f"rng.{name}({', '.join(f'p[{i}]' for i in range(len(first)))}, n)"
    for parameters in BRANCHES[name]:
        assert assert_same(call, DRAWS, parameters)
    edges = [[-1, 0, 3, 10**9] if isinstance(value, int) else EDGES for value in first]
    if name == "vonmises":
        edges[1] = [edge for edge in EDGES if edge < np.inf]
    accepted = [assert_same(call, 3, parameters) for parameters in itertools.product(*edges)]
    assert any(accepted) and not all(accepted)


@pytest.mark.parametrize("call", CALLS)
def test_the_other_methods_draw_numpys_numbers(call):
    assert assert_same(f"rng.{call}", DRAWS)


@pytest.mark.parametrize("call", FURTHER_CALLS)
def test_choices_arrangements_and_vectors_are_numpys(call):
    assert assert_same(f"np.array([rng.{call} for _ in range(n)])", 200)


@pytest.mark.parametrize("method", ["svd", "eigh", "cholesky"])
def test_multivariate_normals_are_numpys(method):
    exchangeable, factor = 0.7 * np.eye(5) + 0.3, np.random.default_rng(1).normal(size=(5, 5))
    for cov in (exchangeable, np.eye(5), 0.5 ** abs(np.subtract.outer(range(5), range(5))), factor @ factor.T):
        expected, found = outcomes(
            "rng.multivariate_normal(np.arange(5), p[0], (n, 2), method=p[1])", 50, (cov, method)
        )
        np.testing.assert_allclose(found[0], expected[0], atol=1e-12)
        assert found[1] == expected[1]


def test_a_matrix_that_is_no_covariance_is_refused():
    assert outcomes("rng.multivariate_normal([0, 0], [[1, 2], [2, 1.0]], check_valid='raise')", 1, ()) == [None, None]


def test_bytes():
    assert assert_same("np.frombuffer(rng.bytes(n), np.uint8)", 1001)


def test_every_method_of_numpys_generator_is_in_the_suite():
    called = {call.partition("(")[0] for call in CALLS + FURTHER_CALLS} | {*BRANCHES, "multivariate_normal", "bytes"}
    by_others = {"shuffle", "spawn", "bit_generator"}  # the first is `permutation`'s, and a trial has no children
    assert {name for name in dir(np.random.Generator) if not name.startswith("_")} == called | by_others


@pytest.mark.parametrize(
    "expression",
    [
        "rng.rayleigh(np.array([1.0, -1.0]))",
        "rng.triangular(0, np.array([0.5, 2.0]), 1)",
        "rng.normal(np.zeros(3), 1.0, 4)",
        "rng.integers(5, 5, n)",
        "rng.integers(-2, -2, n, np.int32)",
        "rng.integers(0, 300, n, np.uint8)",
        "rng.choice(3, n, p=np.array([0.5, np.nan, 0.5]))",
        "rng.choice(0, n)",
        "rng.random(-1)",
        "rng.choice(2, n, replace=False)",
        "rng.choice(3, n, False, np.array([0.5, 0.5, 0.0]))",
        "rng.dirichlet(np.array([1.0, -1.0]))",
        "rng.multinomial(n, np.array([0.6, 0.6, 0.0]))",
    ],
)
def test_other_refusals(expression):
    assert outcomes(expression, 3, ()) == [None, None]


def test_single_draws_half_words_and_keywords_follow_one_stream():
    mixed = (
        "rng.integers(0, 9) + rng.hypergeometric(5, 9, 4) + rng.random(None, np.float32) + rng.wald(scale=2, mean=1)"
    )
    assert assert_same(f"np.array([{mixed} + rng.poisson() + rng.binomial(50, 0.7) for _ in range(n)])", DRAWS)


def test_the_share_of_zeros_in_a_poisson_law_of_mean_ten():
    zeros = np.sum(outcomes("rng.poisson(p[0], n)", 20_000_000, (10.0,))[1][0] == 0)
    assert abs(zeros - 2e7 * np.exp(-10)) < 4.5 * np.sqrt(2e7 * np.exp(-10))
