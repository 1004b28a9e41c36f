"""The decorators with which users bring their own models, estimators and losses."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from estilab.errors import InputError, choose
from estilab.functions import Function, arguments
from estilab.models import MAX_N, Estimator, Model, Parameter, Sampler

_LOCATION_NAMES = ("mu", "loc", "location", "mean", "centre", "center")


def _declared(name: str, argument: inspect.Parameter) -> Parameter:
    """A parameter as its annotation and default describe it."""
    note = argument.annotation
    note = note if isinstance(note, str) else getattr(note, "__name__", "")
    default = None if argument.default is argument.empty else argument.default
    kind = {"int": "int", "bool": "bool", "str": "text", "float": "float", "complex": "complex"}.get(note)
    arrays = ("ndarray", "array", "list", "tuple", "sequence")
    if any(word in note.lower() for word in arrays) or isinstance(default, list | tuple | np.ndarray):
        kind = "array"
    if name == "n" and kind in (None, "int"):
        return Parameter("int", 1, MAX_N, default=default)
    is_optional = argument.default is None
    return Parameter(
        kind, default=default, optional=is_optional, dimensions=(1, 2, 3), infinite=True, may_be_complex=True
    )


def _python_function(function: object) -> Function:
    function = getattr(function, "py_func", function)  # under numba.njit
    if not inspect.isfunction(function):
        raise InputError(f"expected a Python function, not {function!r}")
    return function


def _summary(function: Function) -> str:
    return (inspect.getdoc(function) or "").partition("\n")[0]


def model(
    function: Function | None = None,
    *,
    unknown: Sequence[str] = (),
    jit: bool = True,
    period: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    location: str | None = None,
    unordered: Sequence[str | Sequence[str]] = (),
    name: str | None = None,
) -> Any:
    """Make a model of a function of the parameters. It returns the law of a data set, or takes `rng` and draws one.

    unknown: the parameters to be estimated. They are targets, and span the Fisher matrix.
    jit: False for code that Numba cannot compile.
    period: by target, the period at which its errors wrap.
    bounds: by parameter, the (lower, upper) limits within which `mle` searches.
    location: the target of `mean`, `median` and `trimmed_mean`. By default the only unknown
        parameter, or else one named mu, loc, location, mean or centre.
    unordered: vectors whose estimates are matched to the truth by least squared error. In a tuple
        of names, the others take the order that is found for the first.
    """

    def build(function: Function) -> Model:
        function = _python_function(function)
        label = name or function.__name__
        parameters = {key: _declared(key, a) for key, a in arguments(function).items() if key != "rng"}
        what = f"parameter of {label}"
        unknowns = [choose(key, parameters, what) for key in ([unknown] if isinstance(unknown, str) else unknown)]
        given = {choose(key, parameters, what): ends for key, ends in (bounds or {}).items()}
        limits = {key: (-inf if a is None else a, inf if b is None else b) for key, (a, b) in given.items()}
        if any(not low < high for low, high in limits.values()):
            raise InputError(f"model {label!r}: each of `bounds` must be (lower, upper), with lower < upper")
        if any(not 0 < length < inf for length in (period or {}).values()):
            raise InputError(f"model {label!r}: each `period` must be a positive number")
        usual = next((key for key in _LOCATION_NAMES if key in parameters), None)
        made = Model(label, _summary(function), parameters, unknowns, Sampler(function), jit=jit, limits=limits)
        made.location = location or usual or (unknowns[0] if len(unknowns) == 1 else None)
        made.law = None if "rng" in arguments(function) else function
        made.period = dict(period or {})
        listed = [unordered] if isinstance(unordered, str) else unordered
        made.unordered = [(names,) if isinstance(names, str) else tuple(names) for names in listed]
        return made

    return build if function is None else build(function)


def estimator(
    *targets: str, outputs: Sequence[str] = (), jit: bool = True, name: str | None = None
) -> Callable[[Function], Estimator]:
    """Make an estimator of a function of the data that returns a number or an Estimate for each target.

    `outputs` name further numbers, which it returns after those, and which have no truth.
    Further arguments are, by name: parameters of the cell, options, `level`, or `rng`.
    """
    further = (outputs,) if isinstance(outputs, str) else tuple(outputs)
    names = (*targets, *further)
    if not names or not all(isinstance(one, str) for one in names) or len(set(names)) < len(names):
        raise InputError(
            'name each target and output once, as in @estilab.estimator("a", "b") or '
            '@estilab.estimator("mu", outputs=["n_used"])'
        )

    def build(function: Function) -> Estimator:
        function = _python_function(function)
        if not arguments(function) or next(iter(arguments(function))) == "rng":
            raise InputError(f"estimator {function.__name__!r} must take the data as its first argument")
        _, *rest = arguments(function).items()
        options = {key: _declared(key, a) for key, a in rest if key not in ("rng", "level")}
        label = name or function.__name__
        return Estimator(
            label, targets, function, jit=jit, summary=_summary(function), options=options, outputs=further
        )

    return build


@dataclass(frozen=True)
class Loss:
    name: str
    function: Function
    jit: bool = True
    whole: bool = False


def loss(function: Function | None = None, *, jit: bool = True, whole: bool = False) -> Any:
    """Make a measure of a function loss(estimate, truth). With `whole` it gets a vector, and not each component."""

    def build(function: Function) -> Loss:
        function = _python_function(function)
        if len(arguments(function)) < 2:
            raise InputError(f"loss {function.__name__!r} must take (estimate, truth)")
        return Loss(function.__name__, function, jit, whole)

    return build if function is None else build(function)
