"""The families and links of generalised linear models, as formulas for one observation."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from estilab.fit.regression.predictors import Likelihood
from estilab.laws import gamma, poisson
from estilab.laws.formulas import LOG_ROOT_TWO_PI, log_binomial
from estilab.laws.jets import Jet, Value, curved


class Link(NamedTuple):
    of_mean: Callable[[Value], Value]  # η
    log_mean: Callable[[Value], Value]  # log μ, of η
    log_rest: Callable[[Value], Value] | None = None  # log(1 − μ), for the binomial


def _log_expit(eta: Value) -> Value:
    return -np.maximum(-eta, 0.0) - np.log1p(np.exp(-abs(eta)))


def _log_ndtr(eta: Value) -> Value:
    x = Jet.of(eta).value
    y = special.log_ndtr(x)
    hazard = np.exp(-x * x / 2 - LOG_ROOT_TWO_PI - y)
    return curved(eta, y, hazard, -hazard * (x + hazard))


def _held_exp(eta: Value) -> Value:
    """Held where its square, and its inverse's, are still finite."""
    return np.exp(np.minimum(np.maximum(eta, -300.0), 100.0))


_LINKS = {
    "logit": Link(lambda mu: np.log(mu / (1 - mu)), _log_expit, lambda eta: _log_expit(-eta)),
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
LINK_NAMES = tuple(_LINKS)


def _slope(formula: Callable[[Value], Value], eta: Value) -> Value:
    return formula(Jet.variable(eta, 0)).slopes[0]


def _start_for_counts(link: Link, y: Value, share: Value) -> Value:
    return link.of_mean(share * y + (1 - share) * (y.sum() + 0.5) / (y.size + 1))


def _logistic_term(y: Value, eta: Value) -> Value:
    return (y * eta - np.maximum(eta, 0.0)) - np.log(1 + np.exp(-abs(eta)))


def _binomial(link: Link) -> Likelihood:
    log_mean, log_rest = link.log_mean, link.log_rest
    assert log_rest
    if link is _LINKS["logit"]:
        return Likelihood(_logistic_term, start=partial(_start_for_counts, link))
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
    return _FAMILIES[family](_LINKS[link])
