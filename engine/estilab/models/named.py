"""SciPy's distributions as models: "scipy.stats:gamma" is n independent draws, with SciPy's parameters."""

import inspect
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache
from math import inf
from typing import Any

import numpy as np

from estilab.errors import InputError, choose
from estilab.functions import taking
from estilab.laws import stand_ins
from estilab.laws.family import LINE, Family, Range, VectorFamily, family_of
from estilab.laws.law import iid
from estilab.models import COUNT, Model, Parameter, Sampler

PREFIX = "scipy.stats:"


def is_named(given: object) -> bool:
    return given.strip().lower().startswith(PREFIX) if isinstance(given, str) else family_of(given) is not None


@cache
def univariate_names() -> list[str]:
    from scipy import stats

    return sorted(
        name for name, value in vars(stats).items() if isinstance(value, stats.rv_continuous | stats.rv_discrete)
    )


def _distribution(given: Any) -> tuple[Any, Family]:
    from scipy import stats

    if isinstance(given, str):
        names = [*univariate_names(), "multinomial", "multivariate_normal"]
        name = given.strip()[len(PREFIX) :].strip()
        if name not in names and hasattr(getattr(stats, name, None), "rvs"):
            raise InputError(f"{given} is not univariate. Write a model that takes `rng` and draws from it.")
        given = getattr(stats, choose(name, names, "distribution in scipy.stats"))
    if isinstance(family := family_of(given), VectorFamily):
        raise InputError(
            f"the entries of {family.name}'s parameters are tied to each other, so a model must say which are free. "
            f"Write one that returns estilab.iid(stats.{family.name}(…), n)."
        )
    return given, family


def _parameter(allowed: Range, is_compiled: bool) -> Parameter:
    is_open = allowed.ends == "()" and allowed.low > -inf
    return Parameter("int" if allowed.whole else "float", allowed.low, allowed.high, is_open, infinite=not is_compiled)


def _all_parameters(family: Family) -> dict[str, Parameter]:
    """A shape that SciPy calls n is `size`."""
    found = {
        "size" if name == "n" else name: _parameter(allowed, not family.scipy)
        for name, allowed in family.parameters.items()
    }
    return found | {name: replace(found[name], optional=True) for name in ("loc", "scale") if name in found}


def _model(given: Any, free: Collection[str], fixed: Mapping[str, object], of_one_draw: bool) -> Model:
    distribution, family = _distribution(given)
    every = _all_parameters(family)
    own = {name: p for name, p in every.items() if name in free or not (p.optional or name in fixed)}
    scipys_name = dict(zip(every, family.parameters, strict=True))

    def law(**values: Any) -> object:
        named = {scipys_name[name]: x for name, x in (values | dict(fixed)).items() if name != "n"}
        one = stand_ins.Frozen(distribution, (), named)
        return one if of_one_draw else iid(one, values["n"])

    parameters = ({} if of_one_draw else {"n": COUNT}) | {name: replace(p, optional=False) for name, p in own.items()}
    taking(law, (inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in parameters), family.name)
    unknown = [name for name, p in own.items() if p.kind == "float" and p.low < p.high]
    summary = f"n independent draws from SciPy's {family.name}"
    made = Model(PREFIX + family.name, summary, parameters, unknown, Sampler(law), law=law, of_one_draw=of_one_draw)
    made.location = "loc" if family.symmetric and "loc" in parameters else None
    return made


def named_model(given: Any, in_grid: Collection[str]) -> Model:
    """Its unknowns are the shapes, and `loc` and `scale` where the grid names them."""
    made = _model(given, [name.lower() for name in in_grid], {}, of_one_draw=False)
    if len(made.parameters) == 1:
        raise InputError(
            f"{made.name} has no shapes, so the grid must name {' or '.join(_distribution(given)[1].parameters)}"
        )
    return made


def described(given: Any) -> Model:
    """With every parameter that it may have."""
    made = named_model(given, ("loc", "scale"))
    return replace(made, parameters=made.parameters | _all_parameters(_distribution(given)[1]))


def parameter_names(given: Any) -> list[str]:
    return list(_all_parameters(_distribution(given)[1]))


def usual_unknowns(given: Any) -> list[str]:
    """Where no grid says: the shapes, the scale, and the location if the law spans the whole line."""
    distribution, family = _distribution(given)
    spans_the_line = (distribution.a, distribution.b) == LINE and not (family.scipy and _is_bounded(family))
    parameters = _all_parameters(family).items()
    return [
        name for name, p in parameters if p.kind == "float" and p.low < p.high and (name != "loc" or spans_the_line)
    ]


def _is_bounded(family: Family) -> bool:
    """At some shapes that it allows, as where they are the ends."""
    shapes = [
        min(max(0.5 + i, allowed.low + 0.5), allowed.high - 0.25) for i, allowed in enumerate(family.shapes.values())
    ]
    return bool(np.isfinite(family.ends(shapes)).all())


def to_fit(given: Any, unknown: Collection[str], taken: Collection[str], fixed: Mapping[str, object]) -> Model:
    """A model for data of any length. It gets the parameters in `taken` from the cell."""
    made = _model(given, [*unknown, *taken], fixed, of_one_draw=True)
    if whole := [name for name in unknown if name not in made.unknown]:
        raise InputError(f"{made.name} cannot have {whole[0]} unknown, since that does not vary smoothly")
    return replace(made, unknown=[name for name in made.unknown if name in unknown], targets={})
