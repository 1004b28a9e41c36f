"""Models and estimators, for built-ins and users alike.

Every function here gets its arguments by name: parameters, options, the statistic, or constants.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from math import inf
from typing import Any

import numpy as np

from estilab.errors import InputError
from estilab.kernels.compiler import Function

MAX_N = 10**15  # counts stay exact in float64


@lru_cache(maxsize=4096)
def arguments(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    found = inspect.signature(function).parameters
    return {name: p for name, p in found.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def apply(function: Callable[..., Any], values: Mapping[str, Any]) -> Any:
    """Call a function with those of the values that it names. A user's gets its own copies of arrays."""
    named = {name: values[name] for name in arguments(function) if name in values}
    if not is_builtin(function):
        named = {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in named.items()}
    return function(**named)


def is_builtin(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).startswith("estilab.")


def load_builtin(name: str) -> "Model":
    return import_module(f"estilab.models.{name}").model


@dataclass(frozen=True)
class Parameter:
    """A parameter of a model, or an option of an estimator."""

    kind: str | None = "float"  # or int, bool, text, array; None takes the kind of the values given
    low: float = -inf
    high: float = inf
    open: bool = False  # whether the bounds themselves are refused
    default: Any = None
    optional: bool = False
    dimensions: tuple[int, ...] = (1,)  # that an array may have
    infinite: bool = False  # whether ±inf is a value
    choices: tuple[str, ...] = ()

    @property
    def limits(self) -> str:
        words = ("above", "under") if self.open else ("at least", "at most")
        return " and ".join(
            f"{word} {x:g}" for word, x in zip(words, (self.low, self.high), strict=True) if abs(x) < inf
        )


COUNT = Parameter("int", 1, MAX_N)
REAL = Parameter()
NON_NEGATIVE = Parameter(low=0)
POSITIVE = Parameter(low=0, open=True)
PROBABILITY = Parameter(low=0, high=1)


@dataclass(frozen=True)
class Target:
    truth: Callable[..., Any] | None = None  # None for a parameter
    gradient: Callable[..., Any] | None = None  # by the unknown parameters; NaN where there is none


@dataclass(frozen=True)
class Formula:
    """An estimate of one target from the statistic.

    A compiled formula holds for floats and lanes alike. A tabulated one is SciPy code on a count,
    run once for each count that a cell can give; `smooth` lets it be interpolated over a wide range.
    """

    function: Callable[..., Any]
    tabulated: bool = False
    smooth: bool = True


@dataclass(eq=False)
class Estimator:
    """Takes either the data (`function`) or the statistic (`formulas`, by target)."""

    name: str
    targets: tuple[str, ...]
    function: Callable[..., Any] | None = None
    formulas: dict[str, Formula] = field(default_factory=dict)
    jit: bool = True
    summary: str = ""
    options: dict[str, Parameter] = field(default_factory=dict)
    on_lanes: Callable[..., Any] | None = None  # the same function, for interleaved data sets
    constants: dict[str, Callable[..., Any]] = field(default_factory=dict)
    check: Callable[..., None] | None = None  # refuses options that do not suit a cell
    reports: bool = True  # whether it may iterate, fail to converge or warn
    numerical: bool = False  # the maximum of the model's log-likelihood

    def __call__(self, *values: Any, **named: Any) -> Any:
        """The plain Python function, so that a decorated one can still be tried by hand."""
        if self.function is None:
            raise TypeError(f"call estilab.estimate to apply {self.name!r} to data")
        return self.function(*values, **named)


@dataclass(eq=False)
class Model:
    """How one data set is drawn. docs/internals.md lists the hooks that built-in models add."""

    name: str
    summary: str
    parameters: dict[str, Parameter]
    unknown: Sequence[str] = ()
    sample: Callable[..., Any] | None = None  # from an rng; built-in models have the hook `observe`
    jit: bool = True
    location: str | None = None  # what mean, median and trimmed_mean estimate
    period: dict[str, float] = field(default_factory=dict)
    bounds: dict[str, tuple[float, float]] = field(default_factory=dict)
    statistic: Sequence[str] = ()  # what `observe` returns
    sufficient: Sequence[str] = ()  # its first part, which `draw_statistic` returns
    vector_statistic: dict[str, str] = field(default_factory=dict)  # the parameter whose shape each has
    aliases: dict[str, tuple[str, ...]] = field(default_factory=dict)
    ragged: bool = False  # whether a data set is a tuple of arrays
    irregular: str = ""  # why the model has no bound
    targets: dict[str, Target] = field(default_factory=dict)
    estimators: dict[str, Estimator] = field(default_factory=dict)
    draws: dict[str, Callable[..., Any]] = field(default_factory=dict)
    hooks: dict[str, Callable[..., Any]] = field(default_factory=dict)
    constants: dict[str, Callable[..., Any]] = field(default_factory=dict)
    tables: dict[str, Callable[..., Any]] = field(default_factory=dict)  # as constants, but arrays

    def __post_init__(self) -> None:
        self.targets |= {name: Target() for name in self.unknown}

    def __call__(self, *values: Any, **named: Any) -> Any:
        """The plain Python function, so that a decorated one can still be tried by hand."""
        if self.sample is None:
            raise TypeError(f"call estilab.replay to see a data set of {self.name!r}")
        return self.sample(*values, **named)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A built-in model travels to other processes by name."""
        return (load_builtin, (self.name,)) if self.builtin else super().__reduce_ex__(protocol)

    @property
    def builtin(self) -> bool:
        return self.sample is None

    @property
    def vectorised(self) -> bool:
        """Whether its plain Python functions take whole columns of the grid."""
        return self.builtin and all(p.kind != "array" for p in self.parameters.values())

    @property
    def kl_hooks(self) -> list[Callable[..., Any]]:
        """Closed forms of the regret. An argument `mu_hat` takes the estimate of `mu`."""
        return [hook for name, hook in self.hooks.items() if name.startswith("kl")]

    @property
    def fitted(self) -> set[str]:
        """The targets whose estimates change the fitted model."""
        hats = {name[:-4] for hook in self.kl_hooks for name in arguments(hook) if name.endswith("_hat")}
        return hats or set(self.unknown)

    def functions(self) -> list[Callable[..., Any]]:
        """All of a user's model's code."""
        truths = [target.truth for target in self.targets.values() if target.truth]
        return [self.sample, *self.hooks.values(), *self.draws.values(), *truths] if self.sample else []

    def log_likelihood(self, function: Function) -> Function:
        """Of the whole data set, which is the first argument. It brings the CRLB and `mle`."""
        self.hooks["log_likelihood"] = function
        return function

    def fisher(self, function: Function) -> Function:
        """The Fisher matrix of the whole data set, in the order of `unknown`. Plain Python."""
        self.hooks["fisher"] = function
        return function

    def start(self, function: Function) -> Function:
        """A starting point for `mle` from the data: one value for each unknown parameter."""
        self.hooks["start"] = function
        return function

    def target(self, function: Function) -> Function:
        """A function of the parameters, in plain Python. If it names `rng`, the truth is its mean."""
        self.targets[function.__name__] = Target(function)
        return function

    def draw(self, function: Function) -> Function:
        """Make the parameter of the function's name random: it is drawn anew for each trial."""
        if function.__name__ not in self.parameters:
            raise InputError(f"model {self.name!r} has no parameter {function.__name__!r} to draw")
        self.draws[function.__name__] = function
        return function

    def derived(self, gradient: Callable[..., Any]) -> Callable[[Function], Function]:
        """A target whose gradient is known."""

        def register(function: Function) -> Function:
            self.targets[function.__name__] = Target(function, gradient)
            return function

        return register

    def hook(self, function: Function) -> Function:
        self.hooks[function.__name__] = function
        return function

    def constant(self, function: Function) -> Function:
        """A value of each cell that SciPy computes once, outside the loop."""
        self.constants[function.__name__] = function
        return function

    def estimator(self, name: str, summary: str, *targets: str, **details: Any) -> Estimator:
        self.estimators[name] = Estimator(name, targets, summary=summary, **details)
        return self.estimators[name]

    def formula(self, estimator: str, target: str, **details: bool) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            owner = self.estimators[estimator]
            owner.formulas[target] = Formula(function, **details)
            owner.targets = tuple(owner.formulas)
            return function

        return register
