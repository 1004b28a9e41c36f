"""Finding the model that a study names, and any other that its `mle` is to fit."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from estilab.columns import is_reserved
from estilab.errors import InputError, choose, shown
from estilab.functions import arguments
from estilab.models import Model, Parameter, named
from estilab.models.catalogue import model_named, numerical_mle
from estilab.study.own_code import OwnCode, is_reference
from estilab.study.values import checked


def found_model(given: object, own_code: OwnCode) -> Any:
    """A Model, or whatever names one of SciPy's distributions."""
    found = own_code.find(given, "model") if is_reference(given) else given
    if isinstance(found, Model) or named.is_named(found):
        return found
    if isinstance(found, str):
        return model_named(found)
    if hasattr(found, "dist"):
        raise InputError(
            f"model = a frozen {found.dist.name}: give stats.{found.dist.name} itself, and its values in the grid"
        )
    name = getattr(found, "__name__", shown(found))
    raise InputError(f"model = {name}: give a name, a distribution in scipy.stats, or a function under @estilab.model")


def find_model(given: object, own_code: OwnCode, in_grid: Collection[str] = (), known: Collection[str] = ()) -> Model:
    found = found_model(given, own_code)
    model = found if isinstance(found, Model) else named.named_model(found, in_grid)
    for name in model.parameters:
        if is_reserved(name):
            raise InputError(f"the parameter {name!r} of {model.name} is named like a results column. Rename it.")
    for name, function in model.own_bounds.items():
        if (
            is_reserved(name)
            or name in model.parameters
            or not name.isidentifier()
            or name.endswith(("_reason", "_given"))
        ):
            raise InputError(f"the bound {name!r} needs a name of its own, which becomes a column")
        for key, argument in arguments(function).items():
            if key not in model.parameters and argument.default is argument.empty:
                raise InputError(f"the bound {name} takes {key!r}, which is not a parameter of {model.name}")
    names = [choose(name, model.parameters, f"parameter of {model.name} in `known`") for name in known]
    return model.knowing([name for name in model.unknown if name in names])


def chosen_unknowns(listed: Any, names: Collection[str]) -> list[str]:
    """From the option `unknown`."""
    listing = listed if isinstance(listed, list | tuple) else [] if listed is None else [listed]
    return [choose(str(name), names, "parameter in `unknown`") for name in listing]


def _with_unknowns(model: Model, unknown: list[str]) -> Model:
    if added := [name for name in unknown if name not in model.unknown]:
        model = replace(model, unknown=[*model.unknown, *added], starter=None, targets=dict(model.targets))
    return model.knowing([name for name in model.unknown if name not in unknown])


def _named_to_fit(given: object, truth: Model, listed: list[str], fixed: dict[str, object]) -> Model:
    """Unless it is asked to, it does not read a true location that the study takes as unknown."""
    unknown = listed or [name for name in named.usual_unknowns(given) if name not in fixed]
    hidden = {*fixed, *truth.priors, *(["loc"] if "loc" in truth.unknown and not listed else [])}
    taken = [name for name in named.parameter_names(given) if name in truth.parameters and name not in hidden]
    return named.to_fit(given, unknown, taken, fixed)


def model_to_fit(model: Model, table: dict[str, Any], own_code: OwnCode) -> tuple[Model, dict[str, object]]:
    """It takes the options that describe it out of an estimator's table, and also returns those as they are saved."""
    own = {key.lower(): table.pop(key) for key in list(table) if key.lower() in ("model", "unknown")}
    found, fixed = found_model(own["model"], own_code), dict[str, object]()
    if isinstance(found, Model):
        other = _with_unknowns(found, chosen_unknowns(own.get("unknown"), found.parameters) or list(found.unknown))
    else:
        names = named.parameter_names(found)
        fixed = {name: checked(name, Parameter(), "float", table.pop(name)) for name in names if name in table}
        other = _named_to_fit(found, model, chosen_unknowns(own.get("unknown"), names), fixed)
    if not other.is_searchable:
        raise InputError(f"mle cannot fit {other.name}, which lacks unknown parameters or a log-likelihood")
    for name, parameter in other.parameters.items():
        is_needed = other.law and name not in (*other.unknown, *model.parameters) and parameter.default is None
        if is_needed and not parameter.optional:
            remedy = "List it in `unknown`" + ("." if isinstance(found, Model) else ", or give it as an option.")
            raise InputError(f"{other.name} needs a value for {name}, which {model.name} does not have. {remedy}")
    if not numerical_mle(model, other).targets:
        estimated = ", ".join(other.unknown)
        raise InputError(
            f"{other.name} estimates {estimated}, and {model.name} has no parameter or target of such a name"
        )
    return other, {"model": other.name, "unknown": list(other.unknown)} | fixed
