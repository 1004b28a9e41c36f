"""Finding the model that a study names, and any other that its `mle` is to fit."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from estilab.columns import is_reserved
from estilab.errors import InputError, choose, shown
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
    names = [choose(name, model.parameters, f"parameter of {model.name} in `known`") for name in known]
    return model.knowing([name for name in model.unknown if name in names])


def _take(table: dict[str, Any], name: str) -> Any:
    return next(
        (table.pop(key) for key in list(table) if key == name or key.lower() == name and name in ("model", "unknown")),
        None,
    )


def model_to_fit(model: Model, table: dict[str, Any], own_code: OwnCode) -> tuple[Model, dict[str, object]]:
    """It takes the options that describe the other model out of an estimator's table, and returns them as they are saved."""
    found, listed = found_model(_take(table, "model"), own_code), _take(table, "unknown")
    names = list(found.parameters) if isinstance(found, Model) else named.parameter_names(found)
    unknown = [
        choose(str(name), names, "parameter in `unknown`")
        for name in ([listed] if isinstance(listed, str) else listed or ())
    ]
    fixed: dict[str, object] = {}
    if isinstance(found, Model):
        added = [name for name in unknown if name not in found.unknown]
        other = (
            replace(found, unknown=[*found.unknown, *added], starter=None, targets=dict(found.targets))
            if added
            else found
        )
        other = other.knowing([name for name in found.unknown if unknown and name not in unknown])
    else:
        fixed = {
            name: checked(name, Parameter(), "float", x) for name in names if (x := _take(table, name)) is not None
        }
        unknown = unknown or [name for name in named.usual_unknowns(found) if name not in fixed]
        is_hidden = {
            name: name in model.priors or (name == "loc" and name in model.unknown and not listed) for name in names
        }
        taken = [name for name in names if name in model.parameters and name not in fixed and not is_hidden[name]]
        other = named.to_fit(found, unknown, taken, fixed)
    if not other.is_searchable:
        raise InputError(f"mle cannot fit {other.name}, which lacks unknown parameters or a log-likelihood")
    for name, parameter in other.parameters.items():
        is_needed = other.law and name not in (*other.unknown, *model.parameters) and parameter.default is None
        if is_needed and not parameter.optional:
            remedy = "List it in `unknown`" + ("." if isinstance(found, Model) else ", or give it as an option.")
            raise InputError(f"{other.name} needs a value for {name}, which {model.name} does not have. {remedy}")
    if not numerical_mle(model, other).targets:
        raise InputError(
            f"{other.name} estimates {', '.join(other.unknown)}, and {model.name} has no parameter or target of such a name"
        )
    return other, {"model": other.name, "unknown": list(other.unknown)} | fixed
