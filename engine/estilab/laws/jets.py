"""Exact first and second derivatives of a formula in NumPy, carried along with its value.

A jet's numbers may be floats, arrays or traced lanes, so one formula gives a law's derivatives everywhere.
"""

from collections.abc import Callable, Sequence
from itertools import combinations, product
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

Value: TypeAlias = Any  # whatever NumPy's functions take: a number, an array, a jet or traced lanes
Partials = tuple[Sequence[Value], dict[tuple[int, int], Value]]  # by each operand, and by pairs of them
_STEP = 2.0**-13  # of a difference, in widths: its bias and its rounding are both near 1e-8


def _quotient(y: Value, a: Value, b: Value) -> Partials:
    inverse = 1 / b
    return (inverse, -y * inverse), {(0, 1): -inverse * inverse, (1, 1): 2 * y * (inverse * inverse)}


def _logarithm(inverse: Value) -> Partials:
    return (inverse,), {(0, 0): -inverse * inverse}


def _curve(first: Value, second: Value) -> Partials:
    return (first,), {(0, 0): second}


# From the result and the operands.
_EXACT: dict[str, Callable[..., Partials]] = {
    "add": lambda y, a, b: ((1, 1), {}),
    "subtract": lambda y, a, b: ((1, -1), {}),
    "negative": lambda y, x: ((-1,), {}),
    "multiply": lambda y, a, b: ((b, a), {(0, 1): 1}),
    "divide": _quotient,
    "absolute": lambda y, x: ((np.where(x < 0, -1.0, 1.0),), {}),
    "sqrt": lambda y, x: _curve(0.5 / y, -0.25 / (x * y)),
    "log": lambda y, x: _logarithm(1 / x),
    "log1p": lambda y, x: _logarithm(1 / (1 + x)),
    "exp": lambda y, x: _curve(y, y),
    "expm1": lambda y, x: _curve(*[np.exp(x)] * 2),
    "sin": lambda y, x: _curve(np.cos(x), -y),
    "cos": lambda y, x: _curve(-np.sin(x), -y),
    "arctan2": lambda y, a, b: _angle(a / (a * a + b * b), b / (a * a + b * b)),
}
_FLAT = ("less", "less_equal", "greater", "greater_equal", "equal", "floor", "ceil")


def _angle(a: Value, b: Value) -> Partials:
    return (b, -a), {(0, 0): -2 * a * b, (0, 1): a * a - b * b, (1, 1): 2 * a * b}


def _root_or_less(x: Value) -> Value:
    return np.minimum(x, np.sqrt(x))


def _beta_widths(a: Value, b: Value, x: Value) -> tuple[Value, ...]:
    steepness = np.sqrt(1 + np.minimum(a, b))
    return a / steepness, b / steepness, np.minimum(x, 1 - x) / steepness


# SciPy gives no derivatives of these. For each operand: the distance over which the function changes much.
_WIDTHS: dict[str, Callable[..., Sequence[Value]]] = {
    **dict.fromkeys(("gammainc", "gammaincc", "chndtr"), lambda *operands: list(map(_root_or_less, operands))),
    **dict.fromkeys(("betainc", "betaincc"), _beta_widths),
    **dict.fromkeys(("i0e", "i1e", "log_ndtr"), lambda x: [1 + abs(x)]),
    "stdtr": lambda df, x: (df, 1 + abs(x) / np.sqrt(1 + df)),
}


def _by_differences(function: np.ufunc, y: Value, operands: Sequence[Value], moving: list[int]) -> Partials:
    steps = [_STEP * width for width in _WIDTHS[function.__name__](*operands)]

    def both_ways(*which: int) -> list[Value]:
        return [
            function(*(x + sign * steps[i] if i in which else x for i, x in enumerate(operands))) for sign in (1, -1)
        ]

    ends = {i: both_ways(i) for i in moving}
    rises = {i: up + down - 2 * y for i, (up, down) in ends.items()}
    second = {(i, i): rises[i] / (steps[i] * steps[i]) for i in moving}
    for i, j in combinations(moving, 2):
        second[i, j] = (sum(both_ways(i, j)) - 2 * y - rises[i] - rises[j]) / (2 * steps[i] * steps[j])
    return [(ends[i][0] - ends[i][1]) / (2 * steps[i]) if i in ends else 0 for i in range(len(operands))], second


def _times(factor: Value, x: Value) -> Value:
    if type(factor) is int and factor in (1, -1):
        return x if factor == 1 else -x
    return factor * x


def _add(table: dict[Any, Value], key: object, term: Value) -> None:
    table[key] = table[key] + term if key in table else term


class Jet(NDArrayOperatorsMixin):
    """`slopes` go by a variable's number, and `bends` by pairs i ≤ j. Those that are absent are zero."""

    def __init__(self, value: Value, slopes: dict[int, Value], bends: dict[tuple[int, int], Value]) -> None:
        self.value, self.slopes, self.bends = value, slopes, bends
        self.logarithm: Value = None  # if it is to be had more cheaply than by taking it

    @staticmethod
    def variable(value: Value, number: int) -> "Jet":
        return Jet(value, {number: 1}, {})

    @staticmethod
    def of(x: Value) -> "Jet":
        return x if isinstance(x, Jet) else Jet(x, {}, {})

    def terms(self, count: int) -> list[Value]:
        """The value, the slopes by so many variables, and then the bends of the lower triangle, row by row."""
        bends = (self.bends.get((j, i), 0.0) for i in range(count) for j in range(i + 1))
        return [self.value, *(self.slopes.get(i, 0.0) for i in range(count)), *bends]

    def __array_ufunc__(self, function: np.ufunc, method: str, *operands: Value, **_: object) -> Value:
        name, values = function.__name__, [Jet.of(x).value for x in operands]
        if name in _FLAT:
            return function(*values)
        if name == "log" and self.logarithm is not None:
            return self.logarithm
        if name in ("minimum", "maximum"):
            return np.where(values[0] < values[1], *operands[:: 1 if name == "minimum" else -1])
        if name == "power":
            base, power = operands
            if type(power) is not int:
                return np.exp(power * np.log(base))
            return base * base ** (power - 1) if power > 1 else base
        y, moving = function(*values), [i for i, x in enumerate(operands) if isinstance(x, Jet)]
        partials = _EXACT[name](y, *values) if name in _EXACT else _by_differences(function, y, values, moving)
        return _chained(y, list(map(Jet.of, operands)), *partials)

    def __array_function__(self, function: Callable[..., Value], _: object, operands: Any, __: object) -> Value:
        if function is np.polyval:
            y, first, second = (np.polyval(np.polyder(operands[0], order), self.value) for order in range(3))
            return _chained(y, [self], *_curve(first, second))
        if function is not np.where:
            return NotImplemented
        condition, a, b = operands[0], Jet.of(operands[1]), Jet.of(operands[2])

        def chosen(one: dict[Any, Value], other: dict[Any, Value]) -> dict[Any, Value]:
            return {key: np.where(condition, one.get(key, 0.0), other.get(key, 0.0)) for key in one | other}

        return Jet(np.where(condition, a.value, b.value), chosen(a.slopes, b.slopes), chosen(a.bends, b.bends))


def variables(values: Sequence[Value], moving: Sequence[int]) -> list[Value]:
    """The values, with those in the places `moving` as variables, numbered in that order."""
    return [Jet.variable(value, moving.index(i)) if i in moving else value for i, value in enumerate(values)]


def _chained(y: Value, operands: list[Jet], first: Sequence[Value], second: dict[tuple[int, int], Value]) -> Jet:
    result = Jet(y, {}, {})
    for operand, partial in zip(operands, first, strict=True):
        for i, slope in operand.slopes.items():
            _add(result.slopes, i, _times(partial, slope))
        for pair, bend in operand.bends.items():
            _add(result.bends, pair, _times(partial, bend))
    for (a, b), partial in second.items():
        for (i, one), (j, other) in product(operands[a].slopes.items(), operands[b].slopes.items()):
            if a != b or i <= j:
                term = _times(one, _times(partial, other))
                _add(result.bends, (min(i, j), max(i, j)), 2 * term if a != b and i == j else term)
    return result


def curved(x: Value, y: Value, first: Value, second: Value) -> Value:
    """A function of x, from its value and its two derivatives there."""
    return _chained(y, [x], *_curve(first, second)) if isinstance(x, Jet) else y


def possible_where(condition: Value, log_density: Value) -> Value:
    """−inf elsewhere, where no one reads the derivatives."""
    if isinstance(log_density, Jet):
        return Jet(np.where(condition, log_density.value, -np.inf), log_density.slopes, log_density.bends)
    return np.where(condition, log_density, -np.inf)
