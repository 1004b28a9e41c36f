import pickle

import numpy as np
import pytest

import estilab
from estilab.models import Information
from estilab.models.catalogue import MODELS, model_named
from helpers import table


@pytest.fixture
def model():
    return estilab.model(lambda rng, n, mu: rng.normal(mu, 1, n), unknown=["mu"])


def test_a_mistyped_part_is_an_error(model):
    with pytest.raises(AttributeError, match="loglikelihood"):
        model.loglikelihood(len)
    with pytest.raises(AttributeError, match="informaton"):
        model.informaton = Information()
    with pytest.raises(AttributeError, match="log_likelihood"):
        model.log_likelihood = len
    with pytest.raises(TypeError, match="fischer"):
        Information(fischer=len)
    with pytest.raises(estilab.InputError, match="likelihood of model .* must be .*Likelihood"):
        model.likelihood = len


@pytest.mark.parametrize("measure", ["kl", "biased_bound"])
def test_a_measure_says_what_the_model_lacks(model, measure):
    with pytest.raises(estilab.InputError, match=f"{measure} needs .*log-likelihood"):
        estilab.Study(model=model, grid={"n": 2, "mu": 0}, trials=1, measures=measure)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_on_lanes_travels_by_name(name):
    assert pickle.loads(pickle.dumps(model_named(name))) is model_named(name)


@pytest.mark.parametrize(
    ("name", "grid", "target"),
    [
        ("gaussian_vector", {"n": 4, "mu": [0, 1], "sigma": 2}, "sigma"),
        ("gaussian_mixture", {"n": 2, "weights": [0.5, 0.5], "means": [0, 4], "sigmas": [1, 1]}, "n"),
        ("cauchy", {"n": 4, "loc": 0, "scale": 2}, "scale"),
    ],
)
def test_a_known_parameter_of_any_model_may_be_a_target_and_has_no_bound(name, grid, target):
    three = estilab.estimator(target)(lambda x: 3.0)
    found = table(name, grid, 100, estimators=three).iloc[0]
    assert found.bias == 1 and np.isnan(found.crlb) and "does not depend on the unknown" in found.crlb_reason
