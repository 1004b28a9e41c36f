"""Log-likelihoods that are sums over observations, of a linear predictor η and perhaps of one extra parameter."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np
from numba import types

from estilab.compiler import (
    LANES,
    Floats,
    Record,
    any_lane,
    call,
    inline,
    kernel,
    lanes_below,
    lean,
    load,
    local_record,
    offset,
    pointer_cast,
    store,
    where,
)
from estilab.compiler.samples import Sample
from estilab.compiler.tracing import Traced, traced
from estilab.fit.regression.ascent import OBJECTIVE, Height, Summit
from estilab.fit.regression.tables import combine, dot, fitting, row, sum_of, weighted_products
from estilab.laws.jets import Jet, Value

# The table's rows, after the basis. Bends are minus the second derivatives, and WEIGHT is the expected one.
EXTRA_SLOPE, CROSS_BEND, EXTRA_BEND, TERM, SLOPE, BEND, WEIGHT, Y, OFFSET, ETA, ROWS = range(11)
DERIVATIVES, START, WEIGHTS, DENSITY = range(4)  # what a likelihood's stage is asked for
_NO_PULL = 1e-12  # a slope times the greatest variance, under which the fit would be the same without the observation
_UNRESOLVED = 1e14  # a variance times the greatest curvature, from which rounding may have made the peak
Formula = Callable[..., Value] | None


class Predictor(Record):
    stage: int  # the address of its likelihood's
    n: int
    k: int
    size: int  # of a row
    basis: Floats
    has_extra: int
    number: float  # the extra parameter; for START the data's share in it, and for DENSITY the dispersion
    point: Floats  # room for k + 1, which holds the fit
    top: float  # the greatest y that there can be


class Likelihood(NamedTuple):
    """Formulas for each observation."""

    term: Formula = None  # of y and η. It may leave out what η does not move
    on_lanes: Callable[[Predictor], None] | None = None  # or a kernel function that writes the term's rows, padding too
    with_extra: Formula = None  # also of the extra parameter, and of the offset
    start: Formula = None  # η, from y and its share
    weight: Formula = None  # of η, unless it is the bend
    log_density: Formula = None  # of y, η and the dispersion, unless it is the term


_predictors, new_predictor = pointer_cast(Predictor.many), local_record(Predictor)


@inline
def predictor_at(address: int) -> Predictor:
    return _predictors(address)[0]


@inline
def named(model: Predictor, name: int) -> Floats:
    return offset(model.basis, (model.k + name) * model.size)


@inline
def set_up(model: Predictor, stage: int, table: np.ndarray, n: int, k: int, top: float) -> None:
    model.stage, model.n, model.k, model.size, model.basis = stage, n, k, table.shape[1], row(table, 0)
    model.has_extra, model.number, model.top = 0, 0.0, top


@inline
def _rows_from(model: Predictor, name: int) -> Sample:
    return Sample(named(model, name), model.size, model.n, True)


def _stage_of(likelihood: Likelihood) -> Callable[[Predictor, int], int]:
    """It writes the rows that it is asked for. The density goes in TERM."""

    def plain(y: Traced, eta: Traced, out: Traced) -> None:
        if likelihood.term:
            term, slope, bend = Jet.of(likelihood.term(y, Jet.variable(eta, 0))).terms(1)
            y.write([term, slope, -bend], out)

    def extended(y: Traced, eta: Traced, extra: Traced, offsets: Traced, out: Traced) -> None:
        if likelihood.with_extra:
            jet = likelihood.with_extra(y, Jet.variable(eta, 0), Jet.variable(extra, 1), offsets)
            term, slope, extra_slope, bend, cross_bend, extra_bend = jet.terms(2)
            y.write([extra_slope, -cross_bend, -extra_bend, term, slope, -bend], out)

    def start(y: Traced, share: Traced, out: Traced) -> None:
        if likelihood.start:
            y.write([likelihood.start(y, share)], out)

    def weights(eta: Traced, bend: Traced, out: Traced) -> None:
        eta.write([likelihood.weight(eta) if likelihood.weight else bend], out)

    def density(y: Traced, eta: Traced, dispersion: Traced, out: Traced) -> None:
        if likelihood.log_density:
            y.write([likelihood.log_density(y, eta, dispersion)], out)

    write_plain, write_extended, write_start = traced(plain), traced(extended), traced(start)
    write_weights, write_density = traced(weights), traced(density)

    write_rows = likelihood.on_lanes or inline(
        lambda model: write_plain((_rows_from(model, Y), _rows_from(model, ETA), _rows_from(model, TERM)))
    )

    has_density, leaves_padding_clear = bool(likelihood.log_density), bool(likelihood.on_lanes)

    def stage(model: Predictor, wanted: int) -> int:
        y, eta, first, last = _rows_from(model, Y), _rows_from(model, ETA), TERM, BEND
        if wanted == START:
            write_start((y, model.number, eta))
            first = last = ETA
        elif wanted == WEIGHTS:
            write_weights((eta, _rows_from(model, BEND), _rows_from(model, WEIGHT)))
            first = last = WEIGHT
        elif wanted == DENSITY:
            if not has_density:
                return 0
            write_density((y, eta, model.number, _rows_from(model, TERM)))
        elif model.has_extra:
            write_extended((y, eta, model.number, _rows_from(model, OFFSET), _rows_from(model, EXTRA_SLOPE)))
            first = EXTRA_SLOPE
        else:
            write_rows(model)
            if leaves_padding_clear:
                return 0
        _clear_padding(model, first, last)
        return 0

    return stage


@inline
def _clear_padding(model: Predictor, first: int, last: int) -> None:
    place, is_real = model.size - LANES, lanes_below(model.n - (model.size - LANES))
    for name in range(first, last + 1):
        store(named(model, name), place, where(is_real, load(named(model, name), place), 0.0))


def stage_address(name: tuple[str, ...], likelihood: Likelihood) -> int:
    signature = types.int64(Predictor.one, types.int64)
    return kernel((__name__, name), lambda: _stage_of(likelihood), signature, keeps_loops=True, _nrt=False).address


@inline
def evaluate(model: Predictor, height: Height) -> None:
    k, size = model.k, model.size
    combine(model.basis, k, size, height.point, named(model, OFFSET), named(model, ETA))
    model.number = height.point[k] if model.has_extra else 0.0
    call(model.stage, model, DERIVATIVES)
    height.value = sum_of(named(model, TERM), size)
    if height.value > height.needed:
        weighted_products(model.basis, k, size, named(model, BEND), height.curvature, height.k)
        for j in range(k):
            height.gradient[j] = dot(offset(model.basis, j * size), named(model, SLOPE), size)
        if model.has_extra:
            for j in range(k):
                height.curvature[k * height.k + j] = dot(offset(model.basis, j * size), named(model, CROSS_BEND), size)
            height.gradient[k] = sum_of(named(model, EXTRA_SLOPE), size)
            height.curvature[k * height.k + k] = sum_of(named(model, EXTRA_BEND), size)


@fitting(OBJECTIVE, allocates=False)
def log_likelihood(subject: int, height: Height) -> int:
    evaluate(predictor_at(subject), height)
    return 0


@lean
def start_from_eta(model: Predictor, point: np.ndarray) -> None:
    """The point whose η is nearest to that row."""
    for j in range(model.k):
        axis = offset(model.basis, j * model.size)
        point[j] = dot(axis, named(model, ETA), model.size) - dot(axis, named(model, OFFSET), model.size)


@lean
def has_peak(model: Predictor, summit: Summit) -> bool:
    """Whether a climb ended at a finite maximum. It overwrites the row WEIGHT.

    The slopes that a Newton step foretells sum to zero along every axis. If those of the observations at an end of y's
    range also keep their signs, then no direction separates them (Stiemke's lemma).
    """
    moves, covariance, greatest_variance = named(model, WEIGHT), summit.table, 0.0
    for j in range(model.k):
        if not covariance[j, j] < inf:
            return False
        greatest_variance = max(greatest_variance, covariance[j, j])
    for i in range(0, model.size, LANES):
        store(moves, i, 0.0)
    combine(model.basis, model.k, model.size, row(summit.table, len(summit.table) - 1), moves, moves)
    for i in range(0, model.size, LANES):
        y, slope = load(named(model, Y), i), abs(load(named(model, SLOPE), i))
        is_at_an_end, counts = (y <= 0.0) | (y >= model.top), slope * greatest_variance > _NO_PULL
        if any_lane(is_at_an_end & counts & (abs(load(named(model, BEND), i) * load(moves, i)) > 0.3 * slope)):
            return False
    return summit.greatest_curvature * greatest_variance < _UNRESOLVED
