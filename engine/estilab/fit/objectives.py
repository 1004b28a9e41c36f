"""For one family and one choice of unknowns: the stages that `direct` calls, traced from the family's formulas."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np

from estilab.compiler import offset
from estilab.compiler.samples import Sample
from estilab.compiler.tracing import traced
from estilab.fit import moments
from estilab.fit.direct import ESTIMATES, FINALS, MEMO, RATES, fit_at
from estilab.fit.newton import VALUE, Ascent
from estilab.kernels import Block
from estilab.laws.densities import log_terms
from estilab.laws.family import LINE, REAL, Final, Range, Values
from estilab.laws.jets import Jet, Value
from estilab.laws.law import PartForm
from estilab.laws.layout import ABOVE, BELOW, SLOTS

_COORDINATES: dict[str, tuple[Callable[[Value], Value], ...]] = {  # to a coordinate, and back
    "itself": (lambda x: x, lambda u: u),
    "log": (np.log, np.exp),
    "logit": (lambda p: np.log(p / (1 - p)), lambda u: 1 / (1 + np.exp(-u))),
}
_IRRATIONAL = (5.236, 11.414, 7.732)  # their multiples of one share, less whole numbers, spread over a cube


@dataclass
class _Given:
    """What a traced stage reads and writes: three samples, a number, and the rest `Slots`."""

    x: Value
    observed: Value
    log_gap: Value
    known: Value
    share: Value
    limits: Value
    numbers: Value
    point: Value
    trial: Value
    marks: Value
    gradient: Value
    curvature: Value
    safe: Value


@dataclass(frozen=True)
class Problem:
    form: PartForm
    unknown: tuple[int, ...]  # their slots, in the order of the estimates
    by_moments: bool = False

    @cached_property
    def _ranges(self) -> list[Range]:
        return list(self.form.element.parameters.values())

    @cached_property
    def finals(self) -> dict[int, Final]:
        """By slot, the unknowns that a start gives exactly."""
        with np.errstate(all="ignore"):
            found = self._from_data(
                np.array([1.0, 2.0]), dict.fromkeys(set(range(len(self._ranges))) - set(self.unknown), 0.5)
            )
        return {i: found[i] for i in self.unknown if isinstance(found[i], Final) and not self.by_moments}

    @cached_property
    def climbed(self) -> list[int]:
        return [i for i in self.unknown if i not in self.finals]

    @property
    def keeps_logarithms(self) -> bool:
        """Of the data's distances from a known location, which no step then takes again."""
        family = self.form.element
        return family.takes_logarithm and len(family.shapes) not in self.unknown and not self.by_moments

    def coordinate(self, slot: int, x: Value) -> Value:
        return _COORDINATES[self._ranges[slot].fitted_as][0](x)

    def longest_step(self, slot: int) -> float:
        """Short steps in a shape keep a climb from leaping over a peak, to where the likelihood has no bound."""
        if self._ranges[slot].fitted_as != "itself":
            return 2.0
        return 0.3 if slot < len(self.form.element.shapes) and self._ranges[slot] == REAL else inf

    def _from_data(self, x: Value, known: dict[int, Value]) -> Values:
        start = self.form.element.start
        assert start
        found = start(x, *map(known.get, range(len(self._ranges))))
        return [known.get(i, value) for i, value in enumerate(found)]

    def _known(self, given: _Given) -> dict[int, Value]:
        return {i: given.known[i] for i in range(len(self._ranges)) if i not in self.unknown}

    def _elsewhere(self, given: _Given, first: Values) -> dict[int, Value]:
        """Values of the shapes and the location, from which a rival peak may be reached. The family gives the rest."""
        family, x, share, chosen = self.form.element, given.x, given.share, dict[int, Value]()
        loc = len(family.shapes)
        for i, turns in zip((i for i in self.climbed if i < loc), _IRRATIONAL, strict=False):
            away = 2 * (share * turns - np.floor(share * turns)) - 1 if chosen or loc in self.climbed else 2 * share - 1
            fitted_as, back = self._ranges[i].fitted_as, _COORDINATES[self._ranges[i].fitted_as][1]
            if fitted_as == "itself":
                chosen[i] = 0.9 * away if self._ranges[i] == REAL else 2 * (away + 1)
            else:
                chosen[i] = back(self.coordinate(i, first[i]) + 2.5 * away)
        if loc in self.climbed and family.symmetric:
            chosen[loc] = np.quantile(x, np.floor(abs(share) * x.size) / np.maximum(x.size - 1, 1.0))
        elif loc in self.climbed and not callable(family.support) and family.support != LINE:
            least = x.min()
            chosen[loc] = least - (least - first[loc]) * np.exp(8 * share - 4)
        return chosen

    def _start(self, given: _Given, has_rivals: bool) -> None:
        known = self._known(given)
        if self.keeps_logarithms:
            given.log_gap.fill(np.log(given.x - known[len(self.form.element.shapes)]))
        found = self._from_data(given.x, known)
        values = [one.value if isinstance(one, Final) else one for one in found]
        if has_rivals:
            others = self._from_data(given.x, known | self._elsewhere(given, values))
            for i in self.climbed:
                other = others[i].value if isinstance(others[i], Final) else others[i]
                values[i] = np.where(given.share < 0, values[i], other)
        for i in self.finals:
            given.numbers[FINALS + i] = np.minimum(np.maximum(values[i], given.limits[2 * i]), given.limits[2 * i + 1])
        for j, i in enumerate(self.climbed):
            given.point[j] = self.coordinate(i, values[i])
        if self.by_moments:
            for place, number in enumerate(moments.of_data(self.form.element, self.unknown, given.x, values)):
                given.numbers[MEMO + place] = number

    def _values(self, given: _Given, point: Value) -> Values:
        """All the parameters, with those that are climbed as jets."""
        values = self._known(given)
        for j, i in enumerate(self.climbed):
            values[i] = _COORDINATES[self._ranges[i].fitted_as][1](Jet.variable(point[j], j))
        for i, final in self.finals.items():
            values[i] = given.numbers[FINALS + i] + (final.scales * values[i + 1] if final.scales else 0.0)
        return [values[i] for i in range(len(self._ranges))]

    def _objective(self, given: _Given) -> None:
        values, k = self._values(given, given.trial), len(self.climbed)
        if self.by_moments:
            memo = [given.numbers[MEMO + i] for i in range(moments.memo_size(k))]
            value, *derivatives = moments.objective(self.form.element, self.unknown, memo, values, given.x.size)
        else:
            below, above = given.known[SLOTS + BELOW], given.known[SLOTS + ABOVE]
            terms = log_terms(
                self.form,
                given.x,
                given.observed,
                values,
                below,
                above,
                given.log_gap if self.keeps_logarithms else None,
            )
            value, *derivatives = given.x.totals(Jet.of(terms).terms(k))
        given.marks[VALUE] = value
        for j, slope in enumerate(derivatives[:k]):
            given.gradient[j] = slope
        for place, bend in enumerate(derivatives[k:]):
            given.curvature[place] = given.safe[place] = -bend

    def _finish(self, given: _Given) -> None:
        values = list(map(Jet.of, self._values(given, given.point)))
        for place, i in enumerate(self.unknown):
            given.numbers[ESTIMATES + place] = values[i].value
        for j, i in enumerate(self.climbed):
            given.numbers[RATES + j] = values[i].slopes[j]

    def stage(self, name: str) -> Callable[[Block, Ascent], int]:
        """The "start", the "starts" for rivals too, the "objective" or the "finish"."""
        if name.startswith("start"):
            formula = traced(lambda *given: self._start(_Given(*given), name == "starts"))
        else:
            formula = traced(lambda *given: (self._objective if name == "objective" else self._finish)(_Given(*given)))

        def stage(block: Block, a: Ascent) -> int:
            fit = fit_at(a.subject)
            x, alone = fit.x, fit.alone != 0
            data = Sample(x, fit.stride, fit.n, alone), Sample(offset(x, fit.n * fit.stride), fit.stride, fit.n, alone)
            log_gap = Sample(fit.logarithms, fit.stride, fit.n, alone)
            own = log_gap, fit.known, fit.share, fit.fitter[0].finals, fit.numbers
            formula((*data, *own, a.point, a.trial, a.marks, a.gradient, a.curvature, a.safe))
            return 0

        return stage
