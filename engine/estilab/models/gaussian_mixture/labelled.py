"""A Gaussian mixture's MLE with the labels seen: each component's share, mean and covariance."""

from math import nan

import numpy as np

from estilab.compiler import LANES, Lanes, array_start, fma, inline, keep_alive, load, offset, reals, sqrt, where
from estilab.compiler.samples import Sample, alone, observation, places, pooled, read
from estilab.estimates import Estimate
from estilab.kernels import FIELDS, Columns, Outputs


@inline
def _coordinate(x: Sample, a: int) -> Sample:
    return Sample(offset(x.start, a * (x.n if x.alone else LANES)), x.stride, x.n, x.alone)


@inline
def _members(labels: Sample, k: int) -> Lanes:
    members = reals(0.0)
    for i in places(labels):
        members += where(read(labels, i, nan) == k, 1.0, 0.0)
    return pooled(labels, members)


@inline
def _mean(x: Sample, labels: Sample, k: int, members: Lanes) -> Lanes:
    shift, sums = observation(x, 0), reals(0.0)
    for i in places(x):
        sums += where(read(labels, i, nan) == k, read(x, i, nan) - shift, 0.0)
    return shift + pooled(x, sums) / members


@inline
def _products(x: Sample, mean_x: Lanes, y: Sample, mean_y: Lanes, labels: Sample, k: int) -> Lanes:
    sums = reals(0.0)
    for i in places(x):
        sums = where(read(labels, i, nan) == k, fma(read(x, i, nan) - mean_x, read(y, i, nan) - mean_y, sums), sums)
    return pooled(x, sums)


@inline
def _written(out: Outputs, number: int) -> Lanes:
    return load(out.start, number * FIELDS * out.stride)


@inline
def _fit(out: Outputs, x: Sample, labels: Sample, count: int, dim: int, squared: bool) -> None:
    """x is the first coordinate. The fit fails as a whole where a component has too few members to span the space."""
    failed = reals(0.0)
    for k in range(count):
        failed = where(_members(labels, k) > dim, failed, nan)
    for k in range(count):
        members, means, spreads = _members(labels, k) + failed, count + k * dim, count * (1 + dim) + k * dim * dim
        out[k] = Estimate(members / x.n, se=sqrt(members * (x.n - members) / x.n) / x.n)
        for a in range(dim):
            xa = _coordinate(x, a)
            mean = _mean(xa, labels, k, members)
            variance = _products(xa, mean, xa, mean, labels, k) / members
            out[means + a] = Estimate(mean, se=sqrt(variance / members))
            spread = variance if squared else sqrt(variance)
            out[spreads + a * dim + a] = Estimate(spread, se=spread * sqrt((2.0 if squared else 0.5) / members))
            for b in range(a):
                s = _products(xa, mean, _coordinate(x, b), _written(out, means + b), labels, k) / members
                se = sqrt((variance * _written(out, spreads + b * dim + b) + s * s) / members)
                out[spreads + a * dim + b] = out[spreads + b * dim + a] = Estimate(s, se=se)


def labelled(x: np.ndarray, values: np.ndarray, weights: np.ndarray, sigmas: np.ndarray | None) -> Estimate:
    n, count, dim = len(x), len(weights), x.size // len(x)
    coordinates = x.reshape(1, n) if dim == 1 else np.ascontiguousarray(x.reshape(n, dim).T)
    found = np.empty((count * (1 + dim + dim * dim), FIELDS, LANES))
    out = Outputs(array_start(found), LANES, nan)
    _fit(out, alone(coordinates[0]), alone(values[x.size :]), count, dim, sigmas is None)
    keep_alive(coordinates)
    return Estimate(found[:, 0, 0], se=found[:, 1, 0])


def labelled_on_lanes(out: Outputs, sample: Columns, n: int, weights: np.ndarray, sigmas: np.ndarray | None) -> None:
    dim = sample.size // n - 1
    labels = Sample(offset(sample.start, n * dim * LANES), LANES, n, False)
    _fit(out, Sample(sample.start, dim * LANES, n, False), labels, len(weights), dim, sigmas is None)
