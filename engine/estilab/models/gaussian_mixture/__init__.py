"""n independent draws from a mixture of normal components.

In one dimension give weights, means and sigmas. In more, give weights, a list of mean vectors, and a
list of covariance matrices.
"""

from estilab.tally import Array

from estilab.models.parts import LaneSampler

from typing import Any

import numpy as np

from estilab.compiler import LANES, Floats, fma, load, offset, reals, store, where
from estilab.errors import InputError
from estilab.kernels import Sink
from estilab.kernels import Stream
from estilab.laws.norm import normal_pair
from estilab.laws.uniform import uniform
from estilab.models import COUNT, STOPPING, Information, Likelihood, Model, Parameter, Rules, Sampler
from estilab.models.gaussian_mixture import estimators
from estilab.models.gaussian_mixture.bound import replicates
from estilab.models.gaussian_mixture.labelled import labelled, labelled_on_lanes

MAX_COMPONENTS, MAX_DIM = 12, 12
_TARGETS = ("weights", "means", "sigmas", "covariances")


def depth(name: str, given: dict[str, Any]) -> int:
    """How deep one value's lists go; deeper lists are an axis."""
    covariances = given.get("covariances", [None])
    several = not (isinstance(covariances, list) and covariances[:1] == [None])
    return {"means": 1 + several, "covariances": 3}.get(name, 1)


def complete(weights: Array, means: Array, sigmas: Array | None, covariances: Array | None) -> dict[str, Any]:
    if (sigmas is None) == (covariances is None):
        raise InputError("grid: give either sigmas, in one dimension, or covariances")
    if abs(weights.sum() - 1) > 1e-9:
        raise InputError(f"grid: weights = {weights.tolist()} sum to {weights.sum():.12g}, and must sum to 1")
    for name, value in (("means", means), ("sigmas", sigmas), ("covariances", covariances)):
        if value is not None and len(value) != len(weights):
            raise InputError(f"grid: {name} has {len(value)} components, but weights has {len(weights)}")
    dim = means.size // len(means)
    if len(weights) > MAX_COMPONENTS or dim > MAX_DIM:
        raise InputError(f"grid: a mixture may have {MAX_COMPONENTS} components, in {MAX_DIM} dimensions")
    for k, matrix in enumerate(() if covariances is None else covariances):
        if matrix.shape != (dim, dim):
            raise InputError(f"grid: covariances[{k}] must be {dim} × {dim}, since each of the means has {dim} numbers")
        scale = np.sqrt(np.abs(np.outer(np.diag(matrix), np.diag(matrix))))
        if not (
            scale.all()
            and np.allclose(matrix / scale, matrix.T / scale, 0, 1e-12)
            and np.linalg.eigvalsh(matrix / scale)[0] > 1e-12
        ):
            raise InputError(f"grid: covariances[{k}] = {matrix.tolist()} is not symmetric and positive definite")
    return {}


def size(n: int, means: Array) -> int:
    """The observations, then their labels."""
    return n * (means.size // len(means) + 1)


def factors(sigmas: Array | None, covariances: Any) -> Array:
    return np.ascontiguousarray(np.linalg.cholesky(covariances) if sigmas is None else sigmas[:, None, None])


def observe(stream: Stream, data: Sink, room: Floats, n: int, weights: Array, means: Array, factors: Floats) -> None:
    count, dim, centres, spare = len(weights), means.size // len(weights), means.ravel(), reals(0.0)
    for i in range(n):
        u, label = uniform(stream), reals(0.0)
        for k in range(count - 1):
            u -= weights[k]
            label += where(u > 0.0, 1.0, 0.0)
        data[n * dim + i] = label
        for a in range(dim):
            z, spare = (spare, spare) if (i * dim + a) % 2 else normal_pair(stream)
            store(room, a * LANES, z)
            x = reals(0.0)
            for k in range(count):
                row, noise = offset(factors, (k * dim + a) * dim), reals(0.0)
                for b in range(a + 1):
                    noise = fma(row[b], load(room, b * LANES), noise)
                x = where(label == k, centres[k * dim + a] + noise, x)
            data[i * dim + a] = x


def view(values: Array, n: int, means: Array) -> Array:
    return values[: len(values) - n].reshape((n,) + means.shape[1:])


def summarise(x: Array) -> dict[str, object]:
    if x.ndim not in (1, 2) or x.size // len(x) > MAX_DIM:
        raise InputError(f"the data must be a list of numbers, or an array of shape (n, dim) with dim up to {MAX_DIM}")
    return {"n": len(x)}


def stand_ins(x: Array, components: int, start: str = "") -> dict[str, Any]:
    """Parameters that stand in for the truth of real data."""
    if start != "data" or not components:
        raise InputError("on real data, use em with the number of components, as in components=2")
    blank = {"weights": np.full(components, np.nan), "means": np.full((components, *x.shape[1:]), np.nan)}
    if x.ndim == 1:
        return blank | {"sigmas": blank["weights"]}
    return blank | {"covariances": np.full((components, x.shape[1], x.shape[1]), np.nan)}


def inverse_information(n: int, weights: Array, means: Array, sigmas: Array | None, covariances: Array | None) -> Array:
    return replicates(n, weights, means, factors(sigmas, covariances), sigmas is None)


def _check_components(weights: Array, components: int | None = None) -> None:
    if components not in (None, len(weights)):
        raise InputError(f"em: components = {components}, but errors need the true number, which is {len(weights)}")


_PARAMETERS = {
    "n": COUNT,
    "weights": Parameter("array", low=0, open=True),
    "means": Parameter("array"),
    "sigmas": Parameter("array", low=0, open=True, optional=True),
    "covariances": Parameter("array", optional=True),
}
model = Model("gaussian_mixture", __doc__, _PARAMETERS, _TARGETS, LaneSampler(observe, summarise, size, view))
model.likelihood = Likelihood(estimators.log_likelihood, free=False)  # the weights sum to 1
model.information = Information(inverse=inverse_information)
model.rules = Rules(complete=complete, depth=depth, stand_ins=stand_ins)
model.lookups = {"factors": factors}
_EM = "the MLE by accelerated EM, with its components matched to the truth, and errors from the observed information"
_EM_OPTIONS = {
    "starts": Parameter("int", 1, 10_000, default=5),
    "start": Parameter("text", default="data", choices=("data", "truth")),
    **STOPPING,
    "components": Parameter("int", 1, MAX_COMPONENTS, optional=True),
}
model.estimator("em", _EM, *_TARGETS, function=estimators.em, check=_check_components, options=_EM_OPTIONS)
_LABELLED = "the MLE with the labels seen"
model.estimator("labelled", _LABELLED, *_TARGETS, function=labelled, on_lanes=labelled_on_lanes, reports=False)
