"""The catalogue in words."""

import textwrap

from estilab.laws.family import COMPILED
from estilab.models import Parameter, named
from estilab.models.catalogue import MODELS, estimators_of, model_named


def every() -> str:
    lines = [f"{name:20}{model_named(name).summary.splitlines()[0]}" for name in MODELS]
    compiled = textwrap.wrap(", ".join(COMPILED), 100, initial_indent="  ", subsequent_indent="  ")
    lines += [
        "",
        f'Any univariate distribution in SciPy is a model too, as "{named.PREFIX}gamma", and your own model may',
    ]
    lines += ["return one as its law. These are compiled, and the last two are for your own models alone:", *compiled]
    return "\n".join([*lines, "", "For a model's parameters, targets and estimators: estilab models NAME"])


def _parameter(name: str, parameter: Parameter) -> str:
    kind = {"int": "whole number", "float": "number", "bool": "true or false", "array": "list"}.get(str(parameter.kind))
    default = None if parameter.default is None else f"default {str(parameter.default).lower()}"
    optional = "optional" if parameter.optional else ""
    notes = (" | ".join(parameter.choices) or kind, parameter.range_in_words, default, optional)
    return f"{name} ({', '.join(filter(None, notes))})"


def one(name: str) -> str:
    is_law = named.is_named(name) or (name.lower() in COMPILED and name.lower() not in MODELS)
    model = named.described(name if named.is_named(name) else named.PREFIX + name) if is_law else model_named(name)
    estimators = estimators_of(model)
    targets = dict.fromkeys(target for estimator in estimators.values() for target in estimator.targets)
    lines = [f"{model.name}: {model.summary.strip()}", "", "parameters"]
    lines += [f"  {_parameter(*item)}" for item in model.parameters.items()]
    lines += ["", f"targets: {', '.join(targets)}", "", "estimators (the first is the default)"]
    for estimator in estimators.values():
        lines.append(f"  {estimator.name} → {', '.join(estimator.targets)}: {estimator.summary}")
        lines += [f"      option {_parameter(*item)}" for item in estimator.options.items()]
    return "\n".join(lines)
