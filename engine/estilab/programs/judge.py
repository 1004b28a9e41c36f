"""The steps that make the estimators' answers ready to tally: their order, truths, tests and pairs."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from estilab.functions import Function
from estilab.kernels import FIELD, FIELDS, judging, matching
from estilab.kernels.block import fixed_stage
from estilab.measures import FIXED_ENDS, LEFT_OUT, OWN_TRUTH, PAIRED, REFERENCE
from estilab.programs import RowKind, Values
from estilab.programs.estimating import Estimating
from estilab.programs.kinds import shaped
from estilab.programs.stages import on_lanes
from estilab.programs.wiring import Argument, Call, elements
from estilab.tally import narrower_level, rejecting_from

TRUTHS = "the rows' truths"  # a job gives these beside its cells' values


class Judge:
    """It appends to `steps`, and to each row's `terms`. `outs` are the rows' first series.

    The first steps need the estimates as they were given, and `wrap_and_compare` adds the rest.
    """

    def __init__(self, estimating: Estimating, outs: list[int], terms: list[dict[str, int]], steps: list[Call]) -> None:
        self._estimating, self._outs, self._terms, self._steps = estimating, outs, terms, steps
        self._sampling, self._wiring = estimating.sampling, estimating.wiring
        self._design, self._model, self._rows = estimating.design, estimating.model, estimating.design.rows
        self._scalars = [number for number, row in enumerate(self._rows) if row.component >= 0]
        self.estimates = [number for number in self._scalars if self._rows[number].target not in self._design.outputs]
        self._truths: dict[int, int] = {}
        self._match_unordered()
        for number in self.estimates:
            self._settle_truth(number)
            self._test_null(number)
            self._watch_ends(number)
        if self._design.common_trials:
            self._keep_common()

    def _add(self, function: Function, out: int, **taken: Argument | float) -> int:
        """A step on lanes, with its arguments in order. It returns `out`."""
        given = {name: x if isinstance(x, Argument) else self._wiring.constant(x) for name, x in taken.items()}
        self._steps.append(on_lanes(function, given, out))
        return out

    def _answer(self, number: int) -> Argument:
        return Argument("columns", self._outs[number])

    def _models_truth(self, number: int, kind: str) -> Argument:
        row = self._rows[number]
        if self._model.is_random(row.target):
            return Argument(kind, self._sampling.kept(row.target) + row.component)
        return self._wiring.word("float", lambda values: values[TRUTHS][:, number])

    def truth(self, number: int, kind: str) -> Argument:
        """Of a row, in each trial."""
        if not self._design.variants[self._rows[number].variant].gives_truths:
            return self._models_truth(number, kind)
        if number not in self._truths:
            out, truth = self._wiring.series(1), self._models_truth(number, "lanes")
            self._truths[number] = self._add(judging.own_or, out, answer=self._answer(number), truth=truth)
        return Argument(kind, self._truths[number])

    def whole_truth(self, target: str) -> Argument:
        design = self._design
        if self._model.is_random(target):
            return self._sampling.random_value(target)
        if target in design.kinds:
            return self._estimating.binding.named(target)
        first, kind = next(i for i, row in enumerate(self._rows) if row.target == target), design.kind(target)

        def truths(values: Values) -> list[object]:
            rows = values[TRUTHS][:, first : first + design.size(target)]
            return [shaped(kind, design.shapes[target], row) for row in rows]

        return self._wiring.word(kind, truths, design.shapes[target])

    def _levels_in_use(self) -> Iterator[tuple[int, float]]:
        """Each variant with its own level, and with that of a one-sided test's interval."""
        seen = set()
        for row in self._rows:
            level, is_one_sided = self._design.level_of(row.variant), self._design.side and self._design.null
            for one in (level, narrower_level(level)) if is_one_sided else (level,):
                if (key := (self._design.variants[row.variant].identity, one)) not in seen:
                    seen.add(key)
                    yield row.variant, one

    def _match_unordered(self) -> None:
        design, steps = self._design, []
        for variant, level in self._levels_in_use() if self._model.unordered else ():
            for group in self._model.unordered:
                estimated = design.estimators[variant].targets
                names = [name for name in group if name in estimated and (name in (*design.targets, *design.kinds))]
                if set(names) & set(design.targets):
                    count, truth, vectors = design.shapes[names[0]][0], self.whole_truth(names[0]), []
                    for name in names:
                        vectors += [self._estimating.output(variant, name, level), design.size(name) // count]
                    period = float(self._model.period.get(names[0], 0))
                    settings = len(names), count, period, int(design.variants[variant].gives_truths)
                    taken = [self._wiring.places(vectors), *map(self._wiring.constant, settings), truth]
                    steps.append(Call(fixed_stage(matching.match), taken, word=elements(truth).start))
        if steps:
            self._steps.append(self._sampling.for_each_trial(steps))

    def _settle_truth(self, number: int) -> None:
        """A drawn truth becomes the trial's own, unless the estimator gave one."""
        row, out, answer = self._rows[number], self._outs[number], self._answer(number)
        may_give, own = self._design.variants[row.variant].gives_truths, out + FIELD["truth"]
        if may_give:
            copy = self._wiring.series(1)
            self._terms[number][OWN_TRUTH] = self._add(judging.unchanged, copy, numbers=Argument("lanes", own))
        if row.target in self._design.own_targets:
            self._add(judging.demand_truth, out + FIELD["status"], answer=answer)
        elif self._model.is_random(row.target) and may_give:
            self._add(judging.own_or_drawn, own, answer=answer, truth=self._models_truth(number, "lanes"))
        elif self._model.is_random(row.target):
            self._add(judging.drawn_truth, own, truth=self._models_truth(number, "lanes"))

    def _null(self, number: int, null: float | str) -> Argument | float:
        design, row = self._design, self._rows[number]
        if not isinstance(null, str):
            return null
        if null == row.target:
            return self.truth(number, "lanes")
        if self._model.is_random(null):
            return Argument("lanes", self._sampling.kept(null) + design.place_in(null, row))
        return self._wiring.word("float", partial(self._parameter, null, row))

    def _parameter(self, name: str, row: RowKind, values: Values) -> np.ndarray:
        column = values[name]
        numbers = self._design.flat([name], {name: list(column) if column.dtype == object else column}, len(column))
        return numbers[:, self._design.place_in(name, row)]

    def _test_null(self, number: int) -> None:
        design, row = self._design, self._rows[number]
        if (null := design.null_of(row)) is None:
            return
        narrower = (self._estimating.for_one_side if design.side else self._estimating.output)(row.variant, row.target)
        self._add(
            judging.leaves_out,
            self._outs[number] + FIELD["rejects"],
            answer=self._answer(number),
            narrower=Argument("columns", narrower + row.component * FIELDS),
            null=self._null(number, null),
            side=float(design.side),
            period=float(self._model.period.get(row.target, 0)),
        )

    def _watch_ends(self, number: int) -> None:
        """An estimator that gives an interval's ends, and does not take the level, has them for only one."""
        design, row = self._design, self._rows[number]
        has_levels = any(design.level_of(other) != design.level for other in range(len(design.variants)))
        is_one_sided = design.side and design.null_of(row) is not None
        has_one_level = design.variants[row.variant].own and not self._estimating.takes_level(row.variant, row.target)
        if has_one_level and (has_levels or is_one_sided):
            marks = self._terms[number][FIXED_ENDS] = self._wiring.series(1)
            taken = {"out": self._answer(number), "marks": Argument("columns", marks)}
            taken["only_test"] = self._wiring.constant(not has_levels)
            self._steps.append(on_lanes(judging.drop_fixed_ends, taken))

    def _keep_common(self) -> None:
        """An estimator has succeeded if all its estimates have. One without any goes by its outputs."""
        estimating = {self._rows[number].variant for number in self.estimates}
        deciding = [
            *self.estimates,
            *(number for number in self._scalars if self._rows[number].variant not in estimating),
        ]
        numbers, outputs = list(dict.fromkeys([*deciding, *self._scalars])), []
        first = self._wiring.series(len(numbers))
        for place, number in enumerate(numbers):
            outputs += [self._outs[number], self._estimating.run_of(self._rows[number].variant).is_formula]
            self._terms[number][LEFT_OUT] = first + place
        taken = [self._wiring.places(outputs), *map(self._wiring.constant, (len(numbers), len(deciding)))]
        self._steps.append(Call(fixed_stage(judging.keep_common), taken, first))

    def wrap_and_compare(self) -> None:
        for number in self.estimates:
            if period := float(self._model.period.get(self._rows[number].target, 0)):
                truth = self.truth(number, "lanes")
                taken = {"out": self._answer(number), "truth": truth, "period": self._wiring.constant(period)}
                self._steps.append(on_lanes(judging.wrap, taken))
        if self._design.reference is not None:
            self._pair()

    def _pair(self) -> None:
        design, rows, rates = self._design, self._rows, {}
        places = {number: (rows[number].name, design.level_of(rows[number].variant)) for number in self._scalars}
        references = {places[i]: i for i in self._scalars if design.variants[rows[i].variant].label == design.reference}
        paired = {number: references[place] for number, place in places.items() if place in references}
        for number in (number for number in self.estimates if number in paired):
            out, alpha = self._wiring.series(2), rejecting_from(places[number][1])
            truth = self.truth(number, "lanes")
            self._add(judging.covers_and_rejects, out, answer=self._answer(number), truth=truth, alpha=alpha)
            rates[number] = Argument("columns", out)
        for number, other in paired.items():
            self._terms[number][REFERENCE] = self._outs[other] + FIELD["d"]
            if number in rates:
                out = self._add(
                    judging.less_reference, self._wiring.series(2), own=rates[number], reference=rates[other]
                )
                self._terms[number] |= {name: out + place for place, name in enumerate(PAIRED)}

    def twins(self) -> list[int]:
        """For each row, an earlier one that has the same estimates at another level, or −1."""
        firsts, found = dict[tuple[str, str], int](), []
        for number, row in enumerate(self._rows):
            variant = self._design.variants[row.variant]
            first = firsts.setdefault((variant.identity, row.name), number)
            may_differ = variant.own and self._estimating.takes_level(row.variant, row.target)
            found.append(-1 if first == number or may_differ else first)
        return found
