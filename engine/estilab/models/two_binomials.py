"""Two arms, of n1 and n2 trials (or n each), with success probabilities p1 and p2."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from estilab.compiler import Floats, Lanes, offset, sqrt
from estilab.errors import InputError
from estilab.estimates import Estimate
from estilab.kernels import Sink, Stream
from estilab.laws.counts import TABLE_ROOM, binomial
from estilab.laws.law import Law, iid, law_of_family
from estilab.models import COUNT, PROBABILITY, Information, Model, Rules, Statistic, Support, Target, counting
from estilab.models.counting import Outcomes, observe_successes, wilson
from estilab.models.parts import LaneSampler


class Arms(NamedTuple):
    x1: np.ndarray
    x2: np.ndarray


def observe(stream: Stream, data: Sink, n1: int, n2: int, p1: float, p2: float) -> tuple[Lanes, Lanes]:
    k1 = observe_successes(stream, data, 0, n1, p1)
    return k1, observe_successes(stream, data, n1, n2, p2)


def view(values: np.ndarray, n1: int) -> Arms:
    return Arms(values[:n1], values[n1:])


def draw_statistic(stream: Stream, room: Floats, n1: int, n2: int, p1: float, p2: float) -> tuple[Lanes, Lanes]:
    k1 = binomial(stream, n1, p1, room)
    return k1, binomial(stream, n2, p2, offset(room, TABLE_ROOM))


def same_law(n1: int, n2: int, p1: float, p2: float) -> tuple[Law, Law]:
    return iid(law_of_family("bernoulli", p1), n1), iid(law_of_family("bernoulli", p2), n2)


def summarise(x: Any) -> dict[str, object]:
    if len(x) != 2:
        raise InputError("the data must be a pair: the zeros and ones of each arm")
    (n1, k1), (n2, k2) = map(counting.count_ones, x)
    return {"n1": n1, "n2": n2, "k1": k1, "k2": k2}


def outcomes(n1: int, n2: int, p1: float, p2: float) -> list[Outcomes]:
    return [counting.binomial_support(n1, p1), counting.binomial_support(n2, p2)]


def fisher(n1: int, n2: int, p1: float, p2: float) -> list[list[float]]:
    return [[n1 / (p1 * (1 - p1)), 0], [0, n2 / (p2 * (1 - p2))]]


def score(k1: Lanes, k2: Lanes, n1: int, n2: int, p1: float, p2: float) -> tuple[Lanes, Lanes]:
    return (k1 - n1 * p1) / (p1 * (1 - p1)), (k2 - n2 * p2) / (p2 * (1 - p2))


_PARAMETERS = {"n": replace(COUNT, optional=True), "n1": COUNT, "n2": COUNT, "p1": PROBABILITY, "p2": PROBABILITY}
_SAMPLER = LaneSampler(observe, summarise, size=lambda n1, n2: n1 + n2, view=view, ragged=True)
model = Model("two_binomials", __doc__, _PARAMETERS, ["p1", "p2"], _SAMPLER, vectorised=True)
model.same_law = same_law
model.statistic = Statistic(("k1", "k2"), draw_statistic)  # the successes in each arm
model.information = Information(fisher, score)
model.support = Support(outcomes)
model.rules = Rules(aliases={"n": ("n1", "n2")})
model.targets["delta"] = Target(lambda p1, p2: p1 - p2, gradient=lambda: [1, -1])
model.estimator("mle", "the difference of the shares, with the Wald interval")
model.estimator("agresti_caffo", "the Wald interval after adding a success and a failure to each arm")
model.estimator("newcombe", "Newcombe's hybrid of the arms' Wilson intervals")


@model.formula("mle", "delta")
def _(k1: Lanes, k2: Lanes, n1: int, n2: int) -> Estimate:
    p1, p2 = k1 / n1, k2 / n2
    return Estimate(p1 - p2, se=sqrt(p1 * (1 - p1) * (1 / n1) + p2 * (1 - p2) * (1 / n2)))


@model.formula("agresti_caffo", "delta")
def _(k1: Lanes, k2: Lanes, n1: int, n2: int, z: float) -> Estimate:
    p1, p2 = (k1 + 1) / (n1 + 2), (k2 + 1) / (n2 + 2)
    half = z * sqrt(p1 * (1 - p1) / (n1 + 2) + p2 * (1 - p2) / (n2 + 2))
    return Estimate(k1 / n1 - k2 / n2, lower=p1 - p2 - half, upper=p1 - p2 + half)


@model.formula("newcombe", "delta")
def _(k1: Lanes, k2: Lanes, n1: int, n2: int, z: float) -> Estimate:
    p1, p2 = k1 / n1, k2 / n2
    (low1, high1), (low2, high2) = wilson(k1, n1, z), wilson(k2, n2, z)
    below = sqrt((p1 - low1) * (p1 - low1) + (high2 - p2) * (high2 - p2))
    above = sqrt((high1 - p1) * (high1 - p1) + (p2 - low2) * (p2 - low2))
    return Estimate(p1 - p2, lower=p1 - p2 - below, upper=p1 - p2 + above)
