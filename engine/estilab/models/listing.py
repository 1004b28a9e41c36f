"""The catalogue in words."""

from estilab.models import Parameter
from estilab.models.catalogue import MODELS, estimators_of, model_named


def every() -> str:
    lines = [f"{name:20}{model_named(name).summary.splitlines()[0]}" for name in MODELS]
    return "\n".join([*lines, "", "For a model's parameters, targets and estimators: estilab models NAME"])


def _parameter(name: str, parameter: Parameter) -> str:
    kind = {"int": "whole number", "float": "number", "bool": "true or false", "array": "list"}.get(str(parameter.kind))
    default = None if parameter.default is None else f"default {str(parameter.default).lower()}"
    optional = "optional" if parameter.optional else ""
    notes = (" | ".join(parameter.choices) or kind, parameter.range_in_words, default, optional)
    return f"{name} ({', '.join(filter(None, notes))})"


def one(name: str) -> str:
    model = model_named(name)
    estimators = estimators_of(model)
    targets = dict.fromkeys(target for estimator in estimators.values() for target in estimator.targets)
    lines = [f"{model.name}: {model.summary.strip()}", "", "parameters"]
    lines += [f"  {_parameter(*item)}" for item in model.parameters.items()]
    lines += ["", f"targets: {', '.join(targets)}", "", "estimators (the first is the default)"]
    for estimator in estimators.values():
        lines.append(f"  {estimator.name} → {', '.join(estimator.targets)}: {estimator.summary}")
        lines += [f"      option {_parameter(*item)}" for item in estimator.options.items()]
    return "\n".join(lines)
