"""Models whose function returns the law of their data: what form that law has in a cell, and the parts that follow."""

import inspect
import warnings
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from math import inf
from typing import Any, NamedTuple

import numpy as np

from estilab.compiler.usercode.compiling import uncompiled
from estilab.errors import InputError
from estilab.fit import through_scipy
from estilab.functions import Function, arguments, is_foreign, taking
from estilab.laws import plain, stand_ins
from estilab.laws.family import Range
from estilab.laws.law import EACH, Law, LawError, PartForm, censored, parts_of
from estilab.laws.layout import ABOVE, BELOW
from estilab.models import Estimator, Likelihood, Model, Sampler
from estilab.models.parts import LawSampler

_LIMITLESS = 1e6  # degrees of freedom, from which a law is taken for its limit. Further on, rounding hides the slope


class Form(NamedTuple):
    """What the cells of one design share of their laws."""

    parts: tuple[PartForm, ...]
    container: type | None  # the kind of tuple, if there are parts
    direct: tuple[int, ...] | None  # the unknowns' slots, if they are just some of one family's own parameters
    ranges: tuple[tuple[str, Range], ...]  # of the unknowns that the model hands to a law as they are
    periods: tuple[tuple[str, float], ...]  # likewise
    has_n_numbers: bool  # whether a data set is a vector of n real ones

    @property
    def through_scipy(self) -> list[str]:
        """The families that have no compiled form."""
        return [part.family.name for part in self.parts if part.element.scipy]


class _Untouched:
    """Stands for a value, and lets nothing be done with it but hand it on."""

    shape, ndim, __array_ufunc__ = (), 0, None

    def _refuse(self, *_: object, **__: object) -> Any:
        raise TypeError

    __bool__ = __eq__ = __array__ = __hash__ = _refuse  # type: ignore[assignment]


class LawOf:
    """Calls a model's function in Python."""

    def __init__(self, model: Model) -> None:
        function = model.law or model.same_law
        assert function
        self.model, self.function = model, function

    def __reduce__(self) -> tuple[object, ...]:
        return LawOf, (self.model,)

    @cached_property
    def _quick(self) -> Function:
        return uncompiled(self.function, stand_ins.in_python, jit=False) if is_foreign(self.function) else self.function

    def given(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Those that it takes. Each float and array is an object of its own, which a law can be seen to hold."""
        named = {name: values[name] for name in arguments(self.function) if name in values}
        return {
            name: x.copy() if isinstance(x, np.ndarray) else x * 1.0 if type(x) is float else x
            for name, x in named.items()
        }

    def __call__(self, **named: object) -> Any:
        with np.errstate(all="ignore"):
            return self._quick(**named)

    def parts(self, values: Mapping[str, Any]) -> list[Law]:
        return parts_of(self(**self.given(values)))

    def form(self, values: Mapping[str, Any]) -> tuple[Form, list[Law]]:
        law = self(**(given := self.given(values)))
        parts, limits, periods = parts_of(law), [], []
        for part in (part for part in parts if not part.is_vector and not part.is_complex):
            for x, (name, allowed) in zip(part.given, part.family.parameters.items(), strict=True):
                for unknown in (unknown for unknown in self.model.unknown if unknown in given and given[unknown] is x):
                    limits.append((unknown, allowed))
                    if name == "loc" and part.family.period and self._is_only_an_angle(unknown, values, parts):
                        periods.append((unknown, part.family.period))
        first, container = parts[0], type(law) if isinstance(law, tuple) else None
        has_n_numbers = not (container or first.is_complex or first.is_censored) and first.shape == (values.get("n"),)
        direct = None if container or not limits else self._direct(values)
        return Form(
            tuple(part.form for part in parts), container, direct, tuple(limits), tuple(periods), has_n_numbers
        ), parts

    def _is_only_an_angle(self, name: str, values: Mapping[str, Any], parts: list[Law]) -> bool:
        """Whether a whole turn of it leaves the law as it is."""
        for part, turned in zip(parts, self.parts({**values, name: values[name] + 2 * np.pi}), strict=True):
            for i, (one, other) in enumerate(zip(part.slots(), turned.slots(), strict=True)):
                is_angle = part.form.element.period and i == len(part.family.shapes)
                if not (np.allclose(np.exp(1j * (other - one)), 1) if is_angle else np.allclose(one, other, atol=0)):
                    return False
        return True

    def _direct(self, values: Mapping[str, Any]) -> tuple[int, ...] | None:
        """It calls the model with values that cannot be used, only handed on."""
        model = self.model
        marks = {name: _Untouched() for name in (*model.unknown, *model.priors)}
        with suppress(Exception):
            (law,) = self.parts({**values, **marks})
            places = {id(x): i for i, x in enumerate(law.given) if isinstance(x, _Untouched)}
            slots, kinds = tuple(places[id(marks[name])] for name in model.unknown), law.form.slots
            is_alone = sum(isinstance(x, _Untouched) for x in (*law.given, *law.limits)) == len(slots)
            are_numbers = EACH not in kinds[:BELOW] and not any(np.ndim(values[name]) for name in model.unknown)
            has_one_lower_limit = not (kinds[BELOW] == EACH and kinds[ABOVE])
            if is_alone and are_numbers and has_one_lower_limit and set(slots) <= set(law.written):
                return slots
        return None


def _taking(body: Callable[..., object], first: str, model: Model, left_out: Collection[str] = ()) -> Any:
    """`body` as a function of `first` and then the model's parameters, which stands for the user's own."""
    assert model.law
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    others = [p.replace(kind=p.KEYWORD_ONLY) for name, p in arguments(model.law).items() if name not in left_out]
    body.__module__ = model.law.__module__
    return taking(body, [inspect.Parameter(first, kind), *others] if first else others, model.law.__name__)


def censored_like_data(model: Model, side: str) -> Model:
    """For a model of one draw: each value that is not observed is its own limit, on that side."""
    function = model.law
    assert function

    def law(**values: object) -> object:
        return censored(function(**values), **{side: np.zeros(1)})

    return replace(model, law=_taking(law, "", model))


def _through_scipy(model: Model, form: Form) -> Model:
    law_of = LawOf(model)

    def draw(rng: np.random.Generator, **values: object) -> object:
        return plain.draw(law_of(**values), rng)

    def log_likelihood(data: object, /, **values: object) -> float:
        try:
            return plain.log_likelihood(law_of(**values), form.parts, data)
        except LawError:
            return -inf

    def fitter(fit: Function) -> Function:
        def fitted(data: Any, /, **known: object) -> object:
            (law,) = law_of.parts(known | dict.fromkeys(model.unknown, np.nan))
            with warnings.catch_warnings(action="ignore"):
                return fit(law.family, np.ravel(data), law.given, form.direct)

        return _taking(fitted, "the_data", model, model.unknown)

    made = replace(model, sampler=Sampler(_taking(draw, "rng", model)), jit=False)
    made.likelihood = Likelihood(_taking(log_likelihood, "the_data", model))
    if form.direct:
        if not (model.starter or form.parts[0].element.discrete or form.parts[0].is_censored):
            made.starter = fitter(through_scipy.start)
        moments = Estimator("moments", tuple(model.unknown), fitter(through_scipy.moments), jit=False)
        made.estimators = {"moments": moments}
    return made


def of_form(model: Model, form: Form) -> Model:
    """The model for the cells that have that form."""
    limits, law_of = dict(model.limits), LawOf(model)
    for name, allowed in form.ranges:
        own = limits.get(name, (-inf, inf))
        limits[name] = max(allowed.low, own[0]), min(allowed.high, own[1])
        if not limits[name][0] < limits[name][1]:
            raise InputError(f"{model.name} cannot have {name} unknown: its law and its `bounds` leave it no room")

    def entropy(**values: Any) -> float:
        return sum(map(plain.entropy, law_of.parts(values))) / values.get("n", 1)

    limitless = {name: _LIMITLESS for name, allowed in form.ranges if allowed.has_limit and limits[name][1] == inf}
    made = replace(model, limits=limits, limitless=limitless, period=dict(form.periods) | model.period)
    if form.through_scipy:
        return _through_scipy(made, form)
    made.sampler, made.entropy = LawSampler(model.sampler.draw), None if model.priors else _taking(entropy, "", model)
    return made
