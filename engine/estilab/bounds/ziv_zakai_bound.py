"""The Ziv–Zakai bound on the MSE of a scalar with the prior π, after Bell, Steinberg, Ephraim and Van Trees (1997).

It is ½∫h·A(h) dh. A(h) = ∫∫min(π(θ)·p(x|θ), π(θ + h)·p(x|θ + h)) dx dθ sums the errors of the best tests of θ against
θ + h. Valleys of A are not filled. The other parameters are taken as known, and it is averaged over the drawn ones.
"""

from typing import TYPE_CHECKING

import numpy as np

from estilab.bounds.bound import Bound, Limits, always, blank, cell_by_cell, error_of_mean
from estilab.bounds.priors import NO_DENSITY, scrambled, towards_the_ends
from estilab.errors import Irregular
from estilab.functions import arguments
from estilab.models import Model, needs
from estilab.tally import Array

if TYPE_CHECKING:
    from estilab.theory.at_cell import AtCell

_REPLICATES, _FIRST_NODES = 16, 16
_EXACT, _SIMULATED = 5e-5, 3e-3  # the relative error at which it stops, without and with random data or other draws
_EVEN_PANELS = 32  # across the prior. Nearer 0 they halve, down to where the data cannot tell θ + h from θ
_TAIL = 1e-10  # of the prior, that is left out on each side. That only lowers the bound
_OTHER_DRAWS = 1024  # for each replicate, in a round


class _Integrand:
    def __init__(self, at: "AtCell", name: str) -> None:
        model, self.at, self.drawer = at.model, at, at.drawer(f"ziv_zakai {name}")
        if name not in model.priors or name not in model.unknown or at.design.size(name) > 1:
            raise Irregular("it is for an unknown parameter that is one real number, and has a prior")
        if not (law := self.drawer.law(name)):
            raise Irregular(NO_DENSITY.format(name))
        if law.is_vector or law.family.discrete:
            raise Irregular(f"it takes a prior with a univariate density, and that of {name} is {law.family.name}")
        for other, prior in model.priors.items():
            if name in arguments(prior) or (other == name and self.drawer.priors.drawn_before(name)):
                raise Irregular(f"it takes a prior that is independent of the other draws, and that of {name} is not")
        self.name, self.place = name, at.design.places(at.design.varied)[name][0]
        self.family, self.values = law.family, [x.item() for x in law.slots()[: len(law.given)]]
        if self.family.period and name not in model.period:
            raise Irregular(f"the prior of {name} is on a circle, so give {name} a `period`")
        self.low, self.high = self.family.ppf(np.array([_TAIL, 1 - _TAIL]), np.array([1 - _TAIL, _TAIL]), *self.values)
        self.has_tail = np.ptp(self.family.logpdf(np.array([self.low, (self.low + self.high) / 2]), *self.values)) > 1
        self.period, self.has_others = model.period.get(name, np.inf), len(model.priors) > 1
        self.span = self.high - self.low if self.high - self.low <= self.period else self.period / 2
        self.tests = at.tests(self.drawer.points(2), self.drawer.rng)

    def overlaps(self, h: Array, shares: Array) -> Array:
        """Terms whose mean over the shares is A(h). Both go replicates × nodes."""
        within = np.exp(self.family.log_tails(self.high - h, *self.values)[0])
        theta = self.family.ppf(shares * within, 1 - shares * within, *self.values)
        log_odds = self.family.logpdf(theta + h, *self.values) - self.family.logpdf(theta, *self.values)
        count = min(_OTHER_DRAWS, h.shape[1], max(self.drawer.most // len(h), 1)) if self.has_others else 1
        pool = self.drawer.points(
            len(h) * count, held={self.name: np.zeros((len(h) * count, *self.at.design.shapes[self.name]))}
        )
        drawn = (count * np.arange(len(h))[:, None] + self.drawer.rng.integers(0, count, h.shape)).ravel()
        found = np.empty(h.size)
        for some in np.array_split(np.arange(h.size), h.size // self.tests.at_once + 1):
            one, other = pool[drawn[some]], pool[drawn[some]]
            one[:, self.place], other[:, self.place] = theta.flat[some], theta.flat[some] + h.flat[some]
            found[some] = self.tests.overlaps(one, other, log_odds.flat[some])
        is_lost = h < 8 * np.abs(np.spacing(theta))  # to rounding, far out in the prior. That only lowers the bound
        return np.where((within > 0) & ~is_lost, within * found.reshape(h.shape), 0.0)

    def edges(self) -> Array:
        shares = np.linspace(0.1, 0.9, 5)[:, None]
        ladder = self.span / _EVEN_PANELS * 2.0 ** -np.arange(1, 500)
        ladder = ladder[ladder > 256 * np.spacing(np.abs(self.family.ppf(shares, 1 - shares, *self.values)).max())]
        is_told = self.overlaps(ladder + 0 * shares, shares + 0 * ladder).min(axis=0) < 0.7
        if is_told[-1:].all():
            raise Irregular(f"the data tell apart values of {self.name} that are too close for its rounding")
        halvings = np.flatnonzero(is_told).max(initial=-1) + 2
        return np.concatenate([[0], ladder[:halvings][::-1], np.linspace(0, self.span, _EVEN_PANELS + 1)[1:]])

    def panels(self, starts: Array, widths: Array, nodes: Array) -> Array:
        """The integral over each, from so many nodes: replicates × panels."""
        shares = np.concatenate([scrambled(self.drawer.rng, _REPLICATES, count, 2) for count in nodes.tolist()], axis=1)
        h = np.repeat(starts, nodes) + np.repeat(widths, nodes) * shares[..., 0]
        of_prior, weights = towards_the_ends(shares[..., 1]) if self.has_tail else (shares[..., 1], 1.0)
        terms = np.minimum(h, self.period - h) / 2 * weights * self.overlaps(h, of_prior)
        return np.add.reduceat(terms, np.cumsum(nodes) - nodes, axis=1) * widths / nodes


def _integral(integrand: _Integrand) -> tuple[float, float]:
    """Each round gives four times the nodes to the panels that carry the error."""
    edges, tests = integrand.edges(), integrand.tests
    starts, widths, nodes = edges[:-1], np.diff(edges), np.full(len(edges) - 1, _FIRST_NODES)
    found, spent = integrand.panels(starts, widths, nodes), 0
    precision = _EXACT if tests.is_exact and not integrand.has_others else _SIMULATED
    while error_of_mean(found.sum(axis=1)) > precision * found.sum(axis=1).mean():
        variances = found.var(axis=0)
        worst = variances >= variances.max() / 16
        spent += 4 * _REPLICATES * nodes[worst].sum()
        if spent > tests.most:
            break
        nodes[worst] *= 4
        found[:, worst] = integrand.panels(starts[worst], widths[worst], nodes[worst])
    return found.sum(axis=1).mean(), float(error_of_mean(found.sum(axis=1)))


def _of_cell(at: "AtCell") -> Limits:
    found = blank(at)
    for name, own in at.design.places(at.design.targets).items():
        try:
            found.value[own], found.mcse[own] = _integral(_Integrand(at, name))
        except Irregular as why:
            found.reason[own] = str(why)
    return Limits(*found)


def _given(model: Model, target: str) -> list[str]:
    return [name for name in (*model.unknown, *model.observed) if name != target]


bound = Bound(
    lambda at: cell_by_cell(at, _of_cell),
    "Ziv–Zakai bound",
    [needs.priors, needs.comparisons],
    drawn_with=("mse",),
    simulates=always,
    given=_given,
    judges_mse=True,
)
