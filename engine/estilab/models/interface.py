"""Models and estimators, whoever wrote them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from math import inf
from typing import Any, SupportsIndex, TypeVar

from estilab.errors import InputError, shown
from estilab.functions import Decorated, Function, arguments, is_foreign
from estilab.models.parts import Divergence, Information, Likelihood, Rules, Sampler, Statistic, Support

Given = TypeVar("Given", bound=Function)
_PARTS = ("sampler", "statistic", "likelihood", "information", "support", "rules")
MAX_N = 10**15  # counts stay exact in float64


def load_model(name: str, known: Sequence[str] = ()) -> "Model":
    return import_module(f"estilab.models.{name}").model.knowing(known)


@dataclass(frozen=True)
class Parameter:
    """A parameter of a model, or an option of an estimator."""

    kind: str | None = "float"  # or int, bool, text, complex, array; None takes the kind of the values given
    low: float = -inf
    high: float = inf
    open: bool = False  # whether the bounds themselves are refused
    default: object = None
    optional: bool = False
    dimensions: tuple[int, ...] = (1,)  # that an array may have
    infinite: bool = False  # whether ±inf is a value
    choices: tuple[str, ...] = ()
    may_be_complex: bool = False

    @property
    def range_in_words(self) -> str:
        words = ("above", "under") if self.open else ("at least", "at most")
        ends = zip(words, (self.low, self.high), strict=True)
        return " and ".join(f"{word} {x:g}" for word, x in ends if abs(x) < inf)


COUNT = Parameter("int", 1, MAX_N)
REAL = Parameter()
NON_NEGATIVE = Parameter(low=0)
POSITIVE = Parameter(low=0, open=True)
FRACTION = Parameter(low=0, high=1, open=True)
PROBABILITY = Parameter(low=0, high=1)
STOPPING = {"tolerance": replace(FRACTION, default=1e-6), "max_iterations": Parameter("int", 1, 10**9, default=1000)}


@dataclass(frozen=True)
class Target:
    truth: Function | None = None  # None for a parameter
    gradient: Function | None = None  # by the unknown parameters; NaN where there is none


@dataclass(frozen=True)
class Formula:
    """An estimate of one target from the statistic.

    A compiled formula holds for floats and lanes alike. One that is `looked_up` is SciPy code on a count,
    run once for each count that a cell can give; `smooth` lets it be interpolated over a wide range.
    Where its interval's tails are unequal, a one-sided test goes by the formula `equal_tailed`.
    """

    function: Function
    looked_up: bool = False
    smooth: bool = True
    equal_tailed: Function | None = None


@dataclass(eq=False, slots=True)
class Estimator(Decorated):
    """Takes either the data (`function`) or the statistic (`formulas`, by target)."""

    name: str
    targets: tuple[str, ...]
    function: Function | None = None
    formulas: dict[str, Formula] = field(default_factory=dict)
    jit: bool = True
    summary: str = ""
    options: dict[str, Parameter] = field(default_factory=dict)
    on_lanes: Function | None = None  # the same function, for interleaved data sets
    lookups: dict[str, Function] = field(default_factory=dict)  # arrays for that, made once for each cell
    check: Callable[..., None] | None = None  # refuses options that do not suit a cell
    reports: bool = True  # whether it may iterate, fail to converge or warn
    numerical: bool = False  # the maximum of the model's log-likelihood
    matches_moments: bool = False  # of the model's law
    outputs: tuple[str, ...] = ()  # further numbers, which have no truth

    @property
    def gives(self) -> tuple[str, ...]:
        """In the order in which it returns them."""
        return (*self.targets, *self.outputs)


@dataclass(eq=False, slots=True)
class Model(Decorated):
    """How one data set is drawn, and whatever else is known of its law. A measure or a bound says what it needs."""

    name: str
    summary: str
    parameters: dict[str, Parameter]
    unknown: Sequence[str]
    sampler: Sampler
    statistic: Statistic = Statistic()
    likelihood: Likelihood | None = None
    information: Information | None = None
    support: Support | None = None
    divergences: Sequence[Divergence] = ()
    entropy: Function | None = None  # of one observation
    starter: Function | None = None  # a point from the data, for the numerical `mle` to start from
    priors: dict[str, Function] = field(default_factory=dict)  # each draws its parameter anew for each trial
    unordered: Sequence[tuple[str, ...]] = ()  # the first of each is matched to its truth, and the others follow it
    own_bounds: dict[str, Function] = field(default_factory=dict)
    rules: Rules = Rules()
    irregular: str = ""  # why it has no Cramér–Rao bound
    jit: bool = True
    vectorised: bool = False  # whether its plain Python functions take whole columns of the grid
    location: str | None = None  # what mean, median and trimmed_mean estimate
    period: dict[str, float] = field(default_factory=dict)
    limits: dict[str, tuple[float, float]] = field(default_factory=dict)  # of the search for `mle`
    limitless: dict[str, float] = field(default_factory=dict)  # a value from which an estimate counts as infinite
    targets: dict[str, Target] = field(default_factory=dict)
    estimators: dict[str, Estimator] = field(default_factory=dict)
    constants: dict[str, Function] = field(default_factory=dict)  # numbers that SciPy computes once for each cell
    lookups: dict[str, Function] = field(default_factory=dict)  # arrays, likewise
    law: Function | None = None  # returns the law of a data set, from which the other parts follow
    of_one_draw: bool = False  # or that of each number in one of any length
    same_law: Function | None = None  # likewise, for the bounds of a model whose parts are written out
    with_known: Sequence[str] = ()  # the unknowns that its own functions go by, if a study has taken some as known
    function: Function | None = field(init=False)

    def __post_init__(self) -> None:
        self.function = self.law or (None if self.sampler.on_lanes else self.sampler.draw)
        self.targets |= {name: Target() for name in self.unknown}

    def __setattr__(self, name: str, value: object) -> None:
        if name in _PARTS and not isinstance(value, kind := Model.__annotations__[name]):
            raise InputError(f"the {name} of model {self.name!r} must be {kind}, not {shown(value)}")
        object.__setattr__(self, name, value)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        """Code on lanes travels to other processes by its model's name."""
        if self.function:
            return object.__reduce_ex__(self, protocol)
        return load_model, (self.name, [name for name in self.with_known if name not in self.unknown])

    def knowing(self, names: Sequence[str]) -> "Model":
        """A copy without those among its unknowns. Closed forms that take them as unknown give way to general ones."""
        if not names:
            return self
        if not self.law and self.information and not (self.information.fisher and self.is_searchable or self.function):
            raise InputError(f"the model {self.name} cannot take some of its unknowns as known")
        return replace(
            self,
            unknown=[name for name in self.unknown if name not in names],
            with_known=self.with_known or self.unknown,
            information=self.information and Information(self.information.fisher),
            starter=None,
            targets={name: Target(target.truth) for name, target in self.targets.items()},
            estimators={name: estimator for name, estimator in self.estimators.items() if name != "mle"},
        )

    @property
    def is_searchable(self) -> bool:
        return bool(self.unknown and (self.law or (self.likelihood and self.likelihood.free)))

    @property
    def fitted(self) -> set[str]:
        """The targets whose estimates change the fitted model."""
        return {name for divergence in self.divergences for name in divergence.fitted} or set(self.unknown)

    @property
    def observed(self) -> list[str]:
        """The drawn parameters that are not unknown."""
        return [name for name in self.priors if name not in self.unknown]

    def range_of(self, name: str) -> tuple[float, float, float]:
        """An unknown's least and greatest values, and its period if they span that. Otherwise the last is infinite."""
        low, high = self.limits.get(name, (self.parameters[name].low, self.parameters[name].high))
        period = self.period.get(name, inf)
        return low, high, period if high - low >= 0.99 * period else inf

    def is_random(self, name: str) -> bool:
        """Whether a parameter or a target changes from trial to trial."""
        truth = self.targets[name].truth if name in self.targets else None
        return any(argument in self.priors for argument in arguments(truth)) if truth else name in self.priors

    @property
    def decorated(self) -> dict[str, Function]:
        """What `fisher`, `log_likelihood` and `start` were given."""
        fisher, logarithm = self.information and self.information.fisher, self.likelihood and self.likelihood.logarithm
        found = {"fisher": fisher, "log_likelihood": logarithm, "start": self.starter}
        return {name: function for name, function in found.items() if function}

    def foreign_functions(self) -> list[Function]:
        truths = [target.truth for target in self.targets.values() if target.truth]
        functions = [self.law or self.sampler.draw, *self.decorated.values(), *self.priors.values(), *truths]
        return list(filter(is_foreign, functions))

    def log_likelihood(self, function: Given) -> Given:
        """Of the whole data set, which is the first argument. It brings the CRLB and `mle`."""
        if self.law:
            raise InputError(f"model {self.name!r} returns a law, which gives its log-likelihood. Remove this one.")
        self.likelihood = Likelihood(function)
        return function

    def fisher(self, function: Given) -> Given:
        """The Fisher matrix of the whole data set, in the order of `unknown`. Plain Python."""
        self.information = Information(function)
        return function

    def start(self, function: Given) -> Given:
        """A starting point for `mle` from the data: one value for each unknown parameter."""
        self.starter = function
        return function

    def target(self, function: Given) -> Given:
        """A function of the parameters, in plain Python. If it names `rng`, the truth is its mean."""
        self.targets[function.__name__] = Target(function)
        return function

    def draw(self, function: Given) -> Given:
        """Make the parameter of the function's name random. It draws from `rng`, or returns the prior as a law."""
        if function.__name__ not in self.parameters:
            raise InputError(f"model {self.name!r} has no parameter {function.__name__!r} to draw")
        self.priors[function.__name__] = function
        return function

    def bound(self, function: Given) -> Given:
        """A bound of your own, which becomes a column of its name. Plain Python that returns {"target": value}."""
        self.own_bounds[function.__name__] = function
        return function

    def estimator(self, name: str, summary: str, *targets: str, **details: Any) -> None:
        self.estimators[name] = Estimator(name, targets, summary=summary, **details)

    def formula(self, estimator: str, target: str, **details: Any) -> Callable[[Given], Given]:
        def register(function: Given) -> Given:
            owner = self.estimators[estimator]
            owner.formulas[target] = Formula(function, **details)
            owner.targets = tuple(owner.formulas)
            return function

        return register
