"""Finding models and estimators by name."""

from dataclasses import replace

from estilab.errors import choose
from estilab.functions import arguments
from estilab.models import STOPPING, Estimator, Model, Parameter, load_model
from estilab.models.location import LOCATION_ESTIMATORS

MODELS = (
    *("gaussian", "bernoulli", "two_binomials", "poisson", "rayleigh"),
    *("gaussian_vector", "gaussian_mixture", "gamma", "cauchy", "uniform", "switching_variance"),
)
MAX_STARTS = 10_000
METHODS = ("bfgs", "newton", "gradient_descent")


def model_named(name: str) -> Model:
    return load_model(choose(name, MODELS, "model"))


def numerical_mle(model: Model, fits: Model | None = None) -> Estimator:
    """It gives every target that is a function of the parameters. If it `fits` another model, those of both."""
    if fits:
        own = numerical_mle(fits)
        return replace(own, targets=tuple(name for name in own.targets if name in (*model.targets, *model.parameters)))
    targets = [name for name, t in model.targets.items() if t.truth is None or "rng" not in arguments(t.truth)]
    targets = [name for name in targets if name in model.unknown or name not in model.parameters]
    options = {"method": Parameter("text", default="newton", choices=METHODS), "start": Parameter(None, optional=True)}
    options["starts"] = Parameter("int", 1, MAX_STARTS, optional=True)
    summary = "the numerical maximum of the log-likelihood, with the Wald interval"
    return Estimator("mle", tuple(targets), summary=summary, numerical=True, options=options | STOPPING)


def estimators_of(model: Model) -> dict[str, Estimator]:
    """The estimators that a study of this model can name. The first is the default."""
    found = dict(model.estimators)
    if model.is_searchable and "mle" not in found:
        found = {"mle": numerical_mle(model)} | found
    if model.law and model.unknown:
        summary = "the parameters at which the law has the sample's first moments, with the delta method's interval"
        found.setdefault("moments", Estimator("moments", tuple(model.unknown), summary=summary, matches_moments=True))
    if model.location:
        for estimator in LOCATION_ESTIMATORS:
            found.setdefault(estimator.name, replace(estimator, targets=(model.location,)))
    return found
