"""What a measure or a bound may need of a model. Each need says why it is not met, or nothing."""

from collections.abc import Callable, Iterable

from estilab.models import Model

Need = Callable[[Model], str]


def unmet(needs: Iterable[Need], model: Model) -> str:
    return next(filter(None, (need(model) for need in needs)), "")


def regularity(model: Model) -> str:
    return model.irregular


def unknowns(model: Model) -> str:
    return "" if model.unknown else "the model names no unknown parameters"


def likelihood(model: Model) -> str:
    return "" if model.likelihood or model.law else "the model has no log-likelihood"


def information(model: Model) -> str:
    return "" if model.information else likelihood(model)


def divergence(model: Model) -> str:
    return "" if model.divergences else likelihood(model)


def score(model: Model) -> str:
    if (model.information and model.information.score) or model.is_searchable:
        return ""
    return "the model's score is not known, and does not follow from a log-likelihood"


def comparisons(model: Model) -> str:
    """Of the likelihood between any two values of the unknown parameters."""
    if model.same_law or model.is_searchable:
        return ""
    return likelihood(model) or "the model's unknown parameters are tied to each other, and cannot move one at a time"


def priors(model: Model) -> str:
    if set(model.priors) & set(model.unknown):
        return ""
    return "no unknown parameter has a prior: return its law under @model.draw, and list it in `unknown`"
