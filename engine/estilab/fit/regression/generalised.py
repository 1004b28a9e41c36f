"""Generalised linear models."""

from math import exp, inf, nan, sqrt
from typing import Any

import numpy as np
from numba import types

from estilab.compiler import (
    LANES,
    address_of,
    any_lane,
    array_start,
    call,
    inline,
    keep_alive,
    lean,
    load,
    load_padded,
    reals,
    store,
    total,
)
from estilab.compiler import offset as shifted
from estilab.compiler.forms import public
from estilab.compiler.library.arguments import option
from estilab.compiler.linking import MATRIX, NEW_VECTOR, VECTOR, address_by
from estilab.compiler.memory import scratch
from estilab.errors import InputError
from estilab.fit.regression import firth as penalty
from estilab.fit.regression import predictors, second_peaks
from estilab.fit.regression.ascent import TOLERANCE, Limits, climb
from estilab.fit.regression.families import LINK_NAMES, LINKS_OF, likelihood_of
from estilab.fit.regression.inputs import clusters, design, outcomes, per_row
from estilab.fit.regression.predictors import BEND, OFFSET, ROWS, SLOPE, TERM, WEIGHT, Predictor, Y, named
from estilab.fit.regression.result import FIRST_OWN, RegressionFit, failure, success
from estilab.fit.regression.sandwich import HC2, MODEL, covariance_kind, fill_middle, inflated
from estilab.fit.regression.tables import (
    copy_columns,
    copy_vector,
    factor_shape,
    fitting,
    invert,
    multiply,
    orthonormalise,
    padded,
    row,
    sum_of,
    table_shape,
    weighted_products,
    weighted_rows,
)

_BINOMIAL, _POISSON, _GAMMA, _NEGATIVE_BINOMIAL = range(4)
_LOGIT, _LOG = LINK_NAMES.index("logit"), LINK_NAMES.index("log")
_family_of, _link_of = option("family", *LINKS_OF), option("link", *LINK_NAMES)
_offsets = per_row("offset", optional=True)
_WRONG_LINK = "link must suit the family. " + ". ".join(f"{a}: {', '.join(b)}" for a, b in LINKS_OF.items())
_DATA_SHARE = 0.75  # of y in the first guess at its mean
_MOST_STRETCH = 3.0


def _likelihood_address(family: str, link: str) -> int:
    link = LINKS_OF[family][0] if link == "None" else link
    return predictors.stage_address((family, link), likelihood_of(family, link))


def _objective_address(firth: str) -> int:
    objective: Any = penalty.penalised if firth == "True" else predictors.log_likelihood
    return objective.compiled().address


def _seeker_address(_: str, firth: str) -> int:
    seeker: Any = second_peaks.of_firths_penalty if firth == "True" else second_peaks.of_overdispersion
    return seeker.compiled().address


_CHOICES = [(family, link) for family, links in LINKS_OF.items() for link in (None, *links)]
_stage_for = address_by(_likelihood_address, _CHOICES)
_objective_for = address_by(_objective_address, [(False,), (True,)])
_seeker_for = address_by(_seeker_address, [("negative_binomial", False), ("binomial", True), ("poisson", True)])
_PLACES = tuple(list(LINKS_OF).index(a) * 100 + (LINK_NAMES.index(b) if b else -1) for a, b in _CHOICES)


@inline
def _is_canonical(family: int, link: int) -> bool:
    """For counts. The observed information is then the expected one."""
    return link < 0 or link == (_LOGIT if family == _BINOMIAL else _LOG)


@inline
def _choice(family: int, link: int, firth: bool) -> int:
    if firth and not (family <= _POISSON and _is_canonical(family, link)):
        raise InputError("firth needs the binomial family with the logit link, or the poisson family with the log link")
    for place in range(len(_PLACES)):
        if _PLACES[place] == family * 100 + link:
            return place
    raise InputError(_WRONG_LINK)


@inline
def _check_range(model: Predictor, family: int) -> None:
    for i in range(0, model.size, LANES):
        y = load_padded(named(model, Y), i, model.n, 1.0)
        if family == _BINOMIAL and any_lane((y < 0.0) | (y > 1.0)):
            raise InputError("y must lie from 0 to 1 for the binomial family")
        if family == _GAMMA and any_lane(y <= 0.0):
            raise InputError("y must be above 0 for the gamma family")
        if any_lane(y < 0.0):
            raise InputError("y must not be negative, since it counts")


@inline
def _tolerance(model: Predictor, family: int) -> float:
    """A Poisson fit to amounts far under 1 has huge standard errors, which must not loosen it."""
    most = 0.0
    for i in range(model.n if family == _POISSON else 0):
        most = max(most, named(model, Y)[i])
    return TOLERANCE * sqrt(most) if 0 < most < 1 else TOLERANCE


@inline
def _stretch_logistic_start(model: Predictor) -> None:
    """One Newton step from 0 has nearly the fit's direction, but falls short by the logistic curve's cubic term."""
    squares = fourths = reals(0.0)
    for i in range(0, model.size, LANES):
        eta = weighted_rows(shifted(model.basis, i), model.k, model.size, model.point, 1)
        squares, fourths = squares + eta * eta, fourths + (eta * eta) * (eta * eta)
    stretch = 1 / max(1 - total(fourths) / (12 * total(squares) + 1e-300), 1 / _MOST_STRETCH)
    for j in range(model.k):
        model.point[j] *= stretch


@inline
def _pearson_dispersion(model: Predictor) -> float:
    squares = 0.0
    for i in range(model.n):
        squares += named(model, SLOPE)[i] ** 2 / named(model, WEIGHT)[i]
    return squares / (model.n - model.k) if model.n > model.k else nan


@lean
def _inflate_slopes(model: Predictor, inverse: np.ndarray, kind: int) -> None:
    for i in range(0, model.size, LANES):
        sums = reals(0.0)
        for a in range(model.k):
            for b in range(model.k):
                sums += inverse[a, b] * load(model.basis, a * model.size + i) * load(model.basis, b * model.size + i)
        leverage = sums * load(named(model, WEIGHT), i)
        store(named(model, SLOPE), i, inflated(load(named(model, SLOPE), i), leverage, kind))


@lean
def _multiply_transposed(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(a)):
        for j in range(len(a)):
            out[i, j] = 0.0
            for m in range(len(a)):
                out[i, j] += a[i, m] * b[j, m]


@inline
def _inverse_information(model: Predictor, weights: int) -> np.ndarray:
    information, inverse = np.empty((model.k, model.k)), np.empty(table_shape(model.k, model.k))
    weighted_products(model.basis, model.k, model.size, named(model, weights), array_start(information), model.k)
    invert(array_start(information), model.k, inverse)
    keep_alive(information)
    return inverse


@fitting(NEW_VECTOR(MATRIX, VECTOR, VECTOR, VECTOR, *[types.int64] * 5, types.boolean, types.boolean), python=True)
def _fit(
    X: np.ndarray,
    y: np.ndarray,
    offsets: np.ndarray,
    cluster: np.ndarray,
    family: int,
    kind: int,
    stage: int,
    objective: int,
    seeker: int,
    is_canonical: bool,
    firth: bool,
) -> np.ndarray:
    n, k = X.shape
    table, factor = padded(scratch(table_shape(k + ROWS, n))), scratch(factor_shape(k))
    model, room = predictors.new_predictor(), scratch((k + 1,))
    predictors.set_up(model, stage, table, n, k, 1.0 if family == _BINOMIAL else inf)
    copy_columns(X, table, 0)
    copy_vector(y, named(model, Y))
    _check_range(model, family)
    for i in range(0, model.size, LANES):
        store(named(model, OFFSET), i, 0.0)
    copy_vector(offsets, named(model, OFFSET))
    if n == 0 or not orthonormalise(table, factor, False):
        return failure(k)
    model.point, limits = array_start(room), Limits(_tolerance(model, family), inf, inf, -inf)
    for share in (_DATA_SHARE, 0.0):  # under some links, the first start may put a mean outside its range
        model.number = share
        call(stage, model, predictors.START)
        predictors.start_from_eta(model, room)
        if family == _BINOMIAL and is_canonical and not (firth or len(offsets)):
            _stretch_logistic_start(model)
        summit = climb(objective, address_of(model), room[:k], limits)
        if summit.value > -inf:
            break
    iterations, dispersion, df, bread = summit.iterations, 1.0, inf, summit.table[:k]
    if not (firth or iterations and predictors.has_peak(model, summit)):
        return failure(k)
    if seeker:
        call(seeker, model, summit.value if iterations else -inf)
        limits = second_peaks.IN_LOG_ALPHA if model.has_extra else limits
        summit = climb(objective, address_of(model), room[: k + model.has_extra], limits)
        if not summit.iterations:
            return failure(k)
        iterations += summit.iterations
        bread = _inverse_information(model, BEND) if firth else summit.table[:-1]
    if family == _NEGATIVE_BINOMIAL:
        dispersion = exp(room[k]) if model.has_extra else 0.0
    covariance = bread
    if not (is_canonical or model.has_extra) or family == _GAMMA or kind >= HC2:
        call(stage, model, predictors.WEIGHTS)
        for i in range(n if model.has_extra else 0):
            named(model, WEIGHT)[i] /= 1 + dispersion * named(model, WEIGHT)[i]
        covariance = _inverse_information(model, WEIGHT)
    if family == _GAMMA:
        dispersion, df = _pearson_dispersion(model), n - k
    if not model.has_extra:
        model.number = dispersion
        call(stage, model, predictors.DENSITY)
    if kind != MODEL:
        if kind >= HC2:
            _inflate_slopes(model, covariance, kind)
        for j in range(k):
            multiply(row(table, j), named(model, SLOPE), row(table, j), model.size)
        covariance, half = np.empty(bread.shape), np.empty(bread.shape)
        units = fill_middle(table, n, kind, cluster, cluster[:0], covariance)
        if units == 0:
            return failure(k)
        _multiply_transposed(bread, covariance, half)
        _multiply_transposed(half, bread, covariance)
        df = units - 1 if len(cluster) else df
    elif family == _GAMMA:
        for a in range(k):
            for b in range(k):
                covariance[a, b] *= dispersion
    numbers = success(factor, 0, array_start(room), covariance, df, iterations, sum_of(named(model, TERM), model.size))
    numbers[FIRST_OWN] = dispersion
    keep_alive((table, room))
    return numbers


@public("estilab.fit.glm", literal=("family", "link"))
def glm(
    X: Any,
    y: Any,
    family: str,
    link: str | None = None,
    offset: Any = None,
    firth: bool = False,
    cov: str | None = None,
    cluster: Any = None,
) -> RegressionFit:
    """A generalised linear model of y on X's columns. No intercept is added.

    `family` is "binomial", "poisson", "gamma" or "negative_binomial". `firth` adds Firth's penalty, which gives an
    estimate even under separation. `cov` and `cluster` are as in `ols`.
    """
    matrix, kind = design(X), covariance_kind(cov, cluster is not None)
    which, how = _family_of(family), _link_of(link)
    stage = _stage_for(_choice(which, how, firth), family, link)
    objective, seeker = _objective_for(int(firth), firth), 0
    if firth or which == _NEGATIVE_BINOMIAL:
        seeker = _seeker_for(which + 1 if firth else 0, family, firth)
    given = matrix, outcomes(y, matrix), _offsets(offset, matrix), clusters(cluster, matrix)
    return RegressionFit(_fit(*given, which, kind, stage, objective, seeker, _is_canonical(which, how), bool(firth)))
