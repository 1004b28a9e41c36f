"""The families and links of generalised linear models, as formulas for one observation."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from estilab.compiler import LANES, inline, lanes_below, load, reals, store, where
from estilab.compiler.maths import exp_bounded, log_positive
from estilab.fit.regression.predictors import BEND, ETA, SLOPE, TERM, Likelihood, Predictor, Y, named
from estilab.laws import gamma, poisson
from estilab.laws.formulas import LOG_ROOT_TWO_PI, log_binomial
from estilab.laws.jets import Jet, Value, curved


class Link(NamedTuple):
    of_mean: Callable[[Value], Value]  # η
    log_mean: Callable[[Value], Value]  # log μ, of η
    log_rest: Callable[[Value], Value] | None = None  # log(1 − μ), for the binomial


def _log_ndtr(eta: Value) -> Value:
    x = Jet.of(eta).value
    y = special.log_ndtr(x)
    hazard = np.exp(-x * x / 2 - LOG_ROOT_TWO_PI - y)
    return curved(eta, y, hazard, -hazard * (x + hazard))


def _held_exp(eta: Value) -> Value:
    """Held where its square, and its inverse's, are still finite."""
    return np.exp(np.minimum(np.maximum(eta, -300.0), 100.0))


_LINKS = {
    "probit": Link(special.ndtri, _log_ndtr, lambda eta: _log_ndtr(-eta)),
    "cloglog": Link(
        lambda mu: np.log(-np.log1p(-mu)), lambda eta: np.log(-np.expm1(-_held_exp(eta))), lambda eta: -_held_exp(eta)
    ),
    "log": Link(np.log, lambda eta: eta, lambda eta: np.log(-np.expm1(eta))),
    "identity": Link(lambda mu: mu, np.log, lambda eta: np.log1p(-eta)),
    "sqrt": Link(np.sqrt, lambda eta: 2 * np.log(eta)),
    "inverse": Link(lambda mu: 1 / mu, lambda eta: -np.log(eta)),
}
# The first link is the default.
LINKS_OF = {
    "binomial": ("logit", "probit", "cloglog", "log", "identity"),
    "poisson": ("log", "identity", "sqrt"),
    "gamma": ("inverse", "log", "identity"),
    "negative_binomial": ("log",),
}
LINK_NAMES = ("logit", *_LINKS)
_FACTORS = 4096  # observations in one product. Each lane's share of it stays above 2⁻⁵¹²


def _slope(formula: Callable[[Value], Value], eta: Value) -> Value:
    return formula(Jet.variable(eta, 0)).slopes[0]


def _start_for_counts(link: Link, y: Value, share: Value) -> Value:
    return link.of_mean(share * y + (1 - share) * (y.sum() + 0.5) / (y.size + 1))


@inline
def _logistic_on_lanes(model: Predictor) -> None:
    """Each term is yη − max(η, 0) − log(1 + e^−|η|). One logarithm serves a product of many, and goes in the first."""
    ys, etas, terms = named(model, Y), named(model, ETA), named(model, TERM)
    slopes, bends, n, size = named(model, SLOPE), named(model, BEND), model.n, model.size
    for first in range(0, size, _FACTORS):
        product = reals(1.0)
        for i in range(first, min(first + _FACTORS, size), LANES):
            y, eta = load(ys, i), load(etas, i)
            odds, is_likely = where(lanes_below(n - i), exp_bounded(-abs(eta)), 0.0), eta > 0.0
            likelier = 1.0 / (1.0 + odds)
            rarer, surprise = odds * likelier, where(is_likely, y - 1.0, y)
            store(terms, i, surprise * eta)
            store(slopes, i, surprise + where(is_likely, rarer, -rarer))
            store(bends, i, likelier * rarer)
            product *= likelier
        store(terms, first, load(terms, first) + log_positive(product))


def _binomial(link: Link) -> Likelihood:
    log_mean, log_rest = link.log_mean, link.log_rest
    assert log_rest
    return Likelihood(
        lambda y, eta: y * log_mean(eta) + (1 - y) * log_rest(eta),
        start=partial(_start_for_counts, link),
        weight=lambda eta: -_slope(log_mean, eta) * _slope(log_rest, eta),
    )


def _poisson(link: Link) -> Likelihood:
    return Likelihood(
        lambda y, eta: y * link.log_mean(eta) - np.exp(link.log_mean(eta)),
        start=partial(_start_for_counts, link),
        weight=lambda eta: np.exp(link.log_mean(eta)) * _slope(link.log_mean, eta) ** 2,
        log_density=lambda y, eta, _: poisson.log_density(y, np.exp(link.log_mean(eta))),
    )


def _gamma(link: Link) -> Likelihood:
    def log_density(y: Value, eta: Value, dispersion: Value) -> Value:
        log_scale = link.log_mean(eta) + np.log(dispersion)
        return gamma.log_density(y * np.exp(-log_scale), 1 / dispersion) - log_scale

    return Likelihood(
        lambda y, eta: -y * np.exp(-link.log_mean(eta)) - link.log_mean(eta),
        start=lambda y, share: link.of_mean(share * y + (1 - share) * y.mean()),
        weight=lambda eta: _slope(link.log_mean, eta) ** 2,
        log_density=log_density,
    )


def _negative_binomial(link: Link) -> Likelihood:
    """Its variance is μ + αμ², and the extra parameter is log α. Without that it is Poisson's."""

    def with_extra(y: Value, eta: Value, log_alpha: Value, _: Value) -> Value:
        n, odds = np.exp(-log_alpha), np.exp(link.log_mean(eta) + log_alpha)
        counted = log_binomial(n, y, 1 / (1 + odds), odds / (1 + odds)) - np.log1p(y / n)
        return np.where(y > 0, counted, -n * np.log1p(odds))

    return _poisson(link)._replace(with_extra=with_extra)


_FAMILIES = {"binomial": _binomial, "poisson": _poisson, "gamma": _gamma, "negative_binomial": _negative_binomial}


def likelihood_of(family: str, link: str) -> Likelihood:
    if link == "logit":  # its start is one Newton step from 0
        return Likelihood(start=lambda y, _: 4 * y - 2, on_lanes=_logistic_on_lanes)
    return _FAMILIES[family](_LINKS[link])
