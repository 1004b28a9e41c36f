"""n independent draws from a mixture of normal components.

In one dimension give weights, means and sigmas. In more, give weights, a list of mean vectors, and a
list of covariance matrices.
"""

from typing import Any

import numpy as np

from estilab.compiler.lanes import LANES, fma, reals, where
from estilab.compiler.memory import Floats, load, offset, store
from estilab.errors import InputError
from estilab.kernels.arguments import Sink
from estilab.kernels.continuous import normal_pair, uniform
from estilab.kernels.streams import Stream
from estilab.models.gaussian_mixture import estimators
from estilab.models.gaussian_mixture.bound import replicates
from estilab.models.gaussian_mixture.labelled import labelled, labelled_on_lanes
from estilab.models.interface import COUNT, Model, Parameter
from estilab.models.parts import Information, Likelihood, Rules, Sampler

MAX_COMPONENTS, MAX_DIM = 12, 12
_TARGETS = ("weights", "means", "sigmas", "covariances")


def depth(name: str, given: dict[str, Any]) -> int:
    """How deep one value's lists go; deeper lists are an axis."""
    several = "covariances" in given and not (
        isinstance(given["covariances"], list) and given["covariances"][:1] == [None]
    )
    return {"means": 1 + several, "covariances": 3}.get(name, 1)


def complete(
    weights: np.ndarray, means: np.ndarray, sigmas: np.ndarray | None, covariances: np.ndarray | None
) -> dict[str, Any]:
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


def size(n: int, means: np.ndarray) -> int:
    """The observations, then their labels."""
    return n * (means.size // len(means) + 1)


def factors(sigmas: np.ndarray | None, covariances: Any) -> np.ndarray:
    return np.ascontiguousarray(np.linalg.cholesky(covariances) if sigmas is None else sigmas[:, None, None])


def observe(
    stream: Stream, data: Sink, room: Floats, n: int, weights: np.ndarray, means: np.ndarray, factors: Floats
) -> None:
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


def view(values: np.ndarray, n: int, means: np.ndarray) -> np.ndarray:
    return values[: len(values) - n].reshape((n,) + means.shape[1:])


def summarise(x: np.ndarray) -> dict[str, object]:
    if x.ndim not in (1, 2) or x.size // len(x) > MAX_DIM:
        raise InputError(f"the data must be a list of numbers, or an array of shape (n, dim) with dim up to {MAX_DIM}")
    return {"n": len(x)}


def stand_ins(x: np.ndarray, components: int, start: str = "") -> dict[str, Any]:
    """Parameters that stand in for the truth of real data."""
    if start != "data" or not components:
        raise InputError("on real data, use em with the number of components, as in components=2")
    blank = {"weights": np.full(components, np.nan), "means": np.full((components, *x.shape[1:]), np.nan)}
    if x.ndim == 1:
        return blank | {"sigmas": blank["weights"]}
    return blank | {"covariances": np.full((components, x.shape[1], x.shape[1]), np.nan)}


def inverse_information(
    n: int, weights: np.ndarray, means: np.ndarray, sigmas: np.ndarray | None, covariances: np.ndarray | None
) -> np.ndarray:
    return replicates(n, weights, means, factors(sigmas, covariances), sigmas is None)


def _check_components(weights: np.ndarray, components: int | None = None) -> None:
    if components not in (None, len(weights)):
        raise InputError(f"em: components = {components}, but errors need the true number, which is {len(weights)}")


model = Model(
    "gaussian_mixture",
    __doc__,
    {
        "n": COUNT,
        "weights": Parameter("array", low=0, open=True),
        "means": Parameter("array"),
        "sigmas": Parameter("array", low=0, open=True, optional=True),
        "covariances": Parameter("array", optional=True),
    },
    _TARGETS,
    Sampler(observe, on_lanes=True, summarise=summarise, size=size, view=view),
    likelihood=Likelihood(estimators.log_likelihood, free=False),  # the weights sum to 1
    information=Information(inverse=inverse_information),
    rules=Rules(complete=complete, depth=depth, stand_ins=stand_ins),
    lookups={"factors": factors},
)
model.estimator(
    "em",
    "the MLE by accelerated EM, with its components matched to the truth, and errors from the observed information",
    *_TARGETS,
    function=estimators.em,
    check=_check_components,
    options={
        "starts": Parameter("int", 1, 10_000, default=5),
        "start": Parameter("text", default="data", choices=("data", "truth")),
        "tolerance": Parameter(low=0, high=1, open=True, default=1e-6),
        "max_iterations": Parameter("int", 1, 10**9, default=1000),
        "components": Parameter("int", 1, MAX_COMPONENTS, optional=True),
    },
)
model.estimator(
    "labelled", "the MLE with the labels seen", *_TARGETS, function=labelled, on_lanes=labelled_on_lanes, reports=False
)
