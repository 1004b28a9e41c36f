"""Holding an expression, compiled as users' code is, to what Python makes of it."""

import ast
import warnings
from functools import cache

import numba
import numpy as np
import scipy
from numba.core.compiler_lock import global_compiler_lock
from scipy import optimize, special, stats

import estilab
import estilab.laws.methods
from estilab import fit
from estilab.compiler.helpers import building_kernel
from estilab.compiler.usercode.semantics import LikePython

NAMES = {
    "np": np,
    "scipy": scipy,
    "special": special,
    "stats": stats,
    "optimize": optimize,
    "estilab": estilab,
    "fit": fit,
}


def as_a_kernel(dispatcher):
    """Its helpers are then compiled as in a run."""

    def call(*arguments):
        with global_compiler_lock, building_kernel(keeps_loops=False):
            return dispatcher(*arguments)

    call.py_func = dispatcher.py_func
    return call


def compiled(function):
    return as_a_kernel(numba.njit(pipeline_class=LikePython, error_model="numpy", boundscheck=True)(function))


@cache
def both(expression, arguments):
    plain = eval(f"lambda {arguments}: ({expression})", dict(NAMES))
    return plain, compiled(plain)


def _outcome(function, values):
    try:
        with warnings.catch_warnings(action="ignore"):
            return function(*(np.copy(x) if isinstance(x, np.ndarray) else x for x in values))
    except (ValueError, IndexError, ZeroDivisionError, RuntimeError):
        return None
    except TypeError:  # NumPy's word for some bad data
        assert not hasattr(function, "py_func")
        return None


def assert_alike(found, expected, rtol, atol, note):
    if isinstance(expected, tuple):
        assert len(found) == len(expected), note
        for i, pair in enumerate(zip(found, expected, strict=True)):
            assert_alike(*pair, rtol, atol, f"{note}, item {i}")
    else:
        assert np.shape(found) == np.shape(expected), note
        np.testing.assert_allclose(found, expected, rtol=rtol, atol=atol, err_msg=note)


def check(expression, cases, rtol=1e-10, atol=1e-12):
    """For each item between commas, the two forms give one answer or both raise. A third of the cases must answer."""
    tree = ast.parse(expression, mode="eval").body
    for item in tree.elts if isinstance(tree, ast.Tuple) else [tree]:
        used = {node.id for node in ast.walk(item) if isinstance(node, ast.Name)}
        _check_one(ast.unparse(item), [name for name in cases[0] if name in used], cases, rtol, atol)


def _check_one(expression, names, cases, rtol, atol):
    plain, jitted = both(expression, ", ".join(names))
    answered = 0
    for case in cases:
        values = [case[name] for name in names]
        expected, found = _outcome(plain, values), _outcome(jitted, values)
        note = f"{expression} at {values}".replace("\n", "")
        assert (found is None) == (expected is None), f"{note}: {found} against {expected}"
        if expected is not None:
            assert_alike(found, expected, rtol, atol, note)
            answered += 1
    assert answered > len(cases) / 3


def generated(sizes=(0, 1, 2, 3, 4, 7, 8, 12, 17, 33, 60, 150)):
    """Plain, with ties and with NaN: vectors x and y, a shorter z, whole numbers k, a matrix M and a cube C."""
    rng, cases = np.random.default_rng(2027), []
    for n in sizes:
        for kind in ("plain", "ties", "NaN"):

            def draw(*shape, kind=kind):
                x = rng.normal(0.3, 2, shape)
                if kind == "NaN":
                    x[rng.random(shape) < 0.15] = np.nan
                return x.round() if kind == "ties" else x

            arrays = {"x": draw(n), "y": draw(n), "z": draw(2 * n // 3), "M": draw(n, 3), "C": draw(2, n, 3)}
            cases.append(arrays | {"k": rng.integers(-3, 9, n)})
    return cases
