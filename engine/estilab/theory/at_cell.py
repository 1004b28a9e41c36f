"""A model at one cell, and at other values of its unknown and drawn parameters: what the further bounds ask of it."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from estilab.errors import Irregular
from estilab.laws.law import Law
from estilab.models.of_law import LawOf
from estilab.programs import Portable
from estilab.programs.simulator import Simulator
from estilab.programs.tabulated import LawTable, law_tables
from estilab.tally import Array
from estilab.theory import detection, jumps, of_law
from estilab.theory.detection import Tests
from estilab.theory.draws import Drawer
from estilab.theory.fisher import fisher_at
from estilab.theory.gradients import of_targets, why_fixed
from estilab.theory.of_priors import of_priors
from estilab.theory.ratios import OfData, OfLaw, OfShifts, Ratios
from estilab.theory.simulated import Simulated
from estilab.theory.slopes import CALLS
from estilab.theory.truths import at_points
from estilab.theory.wrong_fit import WrongFit

if TYPE_CHECKING:
    from estilab.theory.model_at import ModelAt

_RAY_CALLS, _TEST_CALLS = 4000, 100_000  # of the model in a cell, about: for Barankin's rays and Ziv–Zakai's tests
_MOST_CALLS = 4e6  # for the means over a prior, of a small compiled model
_SCORED_SETS, _SCORE_STEP = 64, 2.0**-10  # data sets at each point; and a step, in standard errors
_CHECKED_AXES = 8


class AtCell:
    """A point is a row of the real numbers of `Design.varied`. Use it under np.errstate(all="ignore")."""

    def __init__(self, portable: Portable, at: "ModelAt", number: int) -> None:
        self._portable, self._at, self.number, self._cell = portable, at, number, at.cells[[number]]
        self.design, self.model, self.values = at.design, at.model, at.cells.one(number)
        self.ranges, self.why_fixed = self.design.ranges, partial(why_fixed, self.design)
        self._has_law = bool(self.model.law or self.model.same_law)
        self._has_fisher = bool(self.model.information and self.model.information.fisher)
        self.simulates_information = not (self._has_law or self._has_fisher)
        self._table, self._steps = cache(self._law_table), np.zeros(0)

    def drawer(self, purpose: str) -> Drawer:
        return Drawer(self.design, self._cell, purpose)

    def _law_table(self, calls: float) -> LawTable:
        ((_, table),) = law_tables(self.design, LawOf(self.model), self._cell, calls * self.design.cell_count)
        return table

    def _simulated(self, truth: Array, rng: np.random.Generator) -> Simulated:
        """A hand-written log-likelihood is first held to the data, and shows the steps over which it changes."""
        simulated, k = Simulated(self._portable.built(Simulator), self._cell, rng), self.design.unknown_count
        if self._has_law or len(self._steps):
            return simulated
        ratios, sizes = OfData(simulated, truth), np.where(truth[:k] == 0, 1.0, np.abs(truth[:k]))
        self._steps = sizes.copy()
        for j, axis in enumerate(sizes[:, None] * np.eye(k, len(truth))):
            ends = (self.ranges[1, j] - truth[j]) / sizes[j], (truth[j] - self.ranges[0, j]) / sizes[j]
            up, down = ratios.reach(axis, ends[0] / 2), ratios.reach(-axis, ends[1] / 2)
            self._steps[j] *= min(filter(None, (up, down)), default=1.0)
            if j < _CHECKED_AXES:
                simulated.refuse_if_wrong(truth, truth + (up if up > down else -down) * axis)
        return simulated

    def targets(self, points: Array) -> Array:
        return at_points(
            self.design, self._cell, np.zeros(len(points), np.int64), points, len(points) * self.design.cell_count
        )

    def gradients(self, points: Array, axes: Array) -> tuple[Array, Array]:
        return of_targets(self.design, self._cell, np.zeros(len(points), np.int64), points, lambda: axes)

    def period_of(self, component: int) -> float:
        (target,) = (name for name, own in self.design.places(self.design.targets).items() if component in own)
        return self.model.period.get(target, np.inf)

    def keeps_order(self, truth: Array, points: Array) -> Array:
        """Whether each item of an unordered unknown is still nearest to its own true value."""
        found, places = np.ones(len(points), bool), self.design.places(self.design.varied)
        for name in (names[0] for names in self.model.unordered if names[0] in places):
            true, moved = (
                x[..., places[name]].reshape(
                    -1, self.design.shapes[name][0], len(places[name]) // self.design.shapes[name][0]
                )
                for x in (truth, points)
            )
            distances = np.linalg.norm(moved[:, :, None] - true[:, None], axis=3)
            found &= np.all(np.einsum("pii->pi", distances) <= distances.min(axis=2), axis=1)
        return found

    @property
    def inverse_information(self) -> tuple[Array | None, Array]:
        """The cell's, if it has one; and each parameter's standard error if the others were known, or else its size."""
        if not (self.model.irregular or self._at.information().reason[self.number]):
            return self._at.information().by_parameters[self.number], self._at.information().scales[self.number]
        own = np.abs(self.design.points(self._cell)[0, : self.design.unknown_count])
        return None, np.where(own == 0, 1.0, own)

    def ratios(self, truth: Array, rng: np.random.Generator) -> Callable[[], Iterator[Ratios]]:
        """The ways to compare other points with that one, the best first."""
        simulated = cache(partial(self._simulated, truth, rng))
        calls = _RAY_CALLS * (8 if self.model.priors else 1)
        exact = cache(lambda: OfLaw(self._table(calls), truth) if self._has_law else OfShifts(simulated(), truth))
        sampled = cache(lambda: OfData(simulated(), truth))
        return lambda: (make() for make in (exact, sampled))

    def tests(self, points: Array, rng: np.random.Generator) -> Tests:
        """For pairs like the two points."""
        simulated = cache(partial(self._simulated, points[0], rng))
        if self._has_law:
            table = self._table(_TEST_CALLS)
            separations = partial(detection.of_law, table)
            is_normal = not np.isinf(separations(points[:1], points[:1])).any()
            size = table.size if is_normal else int(self._cell.size[0])
            return Tests(separations if is_normal else None, simulated, max(size, points.shape[1]), table.is_compiled)
        size, is_compiled = max(int(self._cell.size[0]), points.shape[1]), simulated().is_compiled
        other = points[0].copy()
        other[: len(self._steps)] += self._steps * np.isin(
            np.arange(len(self._steps)), np.flatnonzero(points[0] != points[1])
        )
        is_normal = np.isfinite(detection.of_shifts(simulated(), 32, points[:1], other[None])).all()
        return Tests(partial(detection.of_shifts, simulated(), 3) if is_normal else None, simulated, size, is_compiled)

    def prior_information(self, drawer: Drawer, laws: Mapping[str, Law]) -> Callable[[Array], Array]:
        return of_priors(self.design, self._cell, drawer, laws)

    @property
    def most_informations(self) -> int:
        """At how many points the information may be found."""
        k, size = self.design.unknown_count, max(int(self._cell.size[0]), self.design.points(self._cell).size)
        calls = 2 * k * _SCORED_SETS / 8 if self.simulates_information else 30 if self._has_fisher else k * CALLS
        return int(_MOST_CALLS / calls * min(64 / size, 1.0 if self.model.jit else 1 / 16))

    def parts(self, points: Array) -> int:
        """Into how many to cut those points, so that their information fits in memory."""
        k = self.design.unknown_count
        return len(points) * k * k * (2 * _SCORED_SETS if self.simulates_information else 1) // (1 << 22) + 1

    def information(self, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """At each point: the Fisher matrix, or a simulated one with that mean; and why there is none."""
        if self._has_fisher:
            found, reasons = fisher_at(self.design, self.values, points), np.full(len(points), "", object)
        elif self._has_law:
            return of_law.information_at(self._table(len(points) * self.design.unknown_count * CALLS), points)
        else:
            simulated = self._simulated(points[len(points) // 2], rng)
            scores = simulated.scores(points, _SCORE_STEP * self._steps, _SCORED_SETS)
            found, reasons = scores.mT @ scores / _SCORED_SETS, np.full(len(points), "", object)
        reasons[~np.isfinite(found).all(axis=(1, 2))] = (
            "the information is not finite at some values, or the support depends on them"
        )
        return found, reasons

    def steepest(self, points: Array, rng: np.random.Generator) -> Array:
        """Some places among the points where the likelihood changes fastest. It is irregular if it jumps there."""
        ends = jumps.segments(points, self.design.unknown_count, 16, rng)
        if self._has_fisher and not self._has_law:
            return ends[0]
        if self._has_law:
            evaluate: Callable[[Array], Array] = partial(self._table(0), np.zeros(ends.shape[1], np.int64))
        else:
            simulated = self._simulated(points[len(points) // 2], rng)
            salt = simulated.new_salt()

            def evaluate(at: Array) -> Array:
                return simulated.log_likelihoods(ends[0], at[:, None], salt)

        found, has_jump = jumps.halved(ends, evaluate)
        if has_jump:
            raise Irregular(
                "within the prior the likelihood jumps, or its support moves, so its information is not finite"
            )
        return found

    def jumping_targets(self, points: Array, rng: np.random.Generator) -> Array:
        """For each component, whether its target jumps somewhere among the points."""
        places = self.design.places(self.design.targets)
        found = np.zeros(sum(map(len, places.values())), bool)
        ends = jumps.segments(points, self.design.unknown_count, 64, rng)

        def evaluate(own: Array, at: Array) -> Array:
            return self.targets(at)[:, own]

        for name, own in places.items():
            if name not in self.model.unknown and not self.why_fixed(name):
                found[own] = jumps.halved(ends, partial(evaluate, own))[1]
        return found

    def wrong_fit(self, number: int) -> WrongFit:
        build = partial(Simulator, fitted=self.design.fitted[number])
        return WrongFit(self.design, number, self._cell, lambda: self._portable.built(build, ("fitted", number)))
