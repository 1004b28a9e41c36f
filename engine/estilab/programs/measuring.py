"""The steps behind the measures."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from math import nan

import numpy as np

from estilab.compiler import Ints, Lanes, floats, floor, where
from estilab.fit.derivatives import directions_for_probe
from estilab.functions import Function, apply, arguments
from estilab.kernels import FIELD, Block, Columns, component, matching, series
from estilab.kernels.block import fixed_stage
from estilab.measures import MEASURES, REFERENCE, Input, loss_term, score_term
from estilab.models import Divergence
from estilab.models.user import Loss
from estilab.programs import RowKind, Values
from estilab.programs.estimating import Estimating
from estilab.programs.fifths import Fifths
from estilab.programs.kinds import shaped
from estilab.programs.law_likelihood import LawLikelihood
from estilab.programs.recipe import Source
from estilab.programs.stages import on_lanes
from estilab.programs.wiring import Argument, Arguments, Call, Pipeline, elements
from estilab.tally import KEPT, Array

TRUTHS, SCALES = "the rows' truths", "the parameters' scales"  # a job gives these beside its cells' values
AtPoint = Callable[[Arguments], Call]
_VALUE, _LOWER, _UPPER, _P_VALUE, _D = (FIELD[name] for name in ("value", "lower", "upper", "p_value", "d"))


def wrap(out: Columns, truth: Lanes, period: float, null: float) -> None:
    """Move an estimate and its interval by whole periods, to lie nearest the truth. Test the null first."""
    value, p = component(out, _VALUE), component(out, _P_VALUE)
    lower, upper = component(out, _LOWER), component(out, _UPPER)
    near_null = null + (period * floor((value - null) / period + 0.5) if period else 0.0 * value)
    verdict = where((lower > near_null) | (upper < near_null), 0.0, 1.0)
    out[_P_VALUE] = where((p != p) & (lower <= upper) & (null == null), verdict, p)
    if period:
        turns = period * floor((value - truth) / period + 0.5)
        out[_VALUE], out[_LOWER], out[_UPPER] = value - turns, lower - turns, upper - turns


def subtract(out: Columns, truth: Lanes) -> None:
    """Turn an estimate of a random truth into its error, which is then tallied against a truth of 0."""
    for field in (_VALUE, _LOWER, _UPPER):
        out[field] = component(out, field) - truth


def regret(true: Lanes, fitted: Lanes, n: float) -> tuple[Lanes, Lanes]:
    """The divergence and the log loss, from the log-likelihoods of fresh data, or their means."""
    return (true - fitted) / n, -fitted / n


def place_estimates(block: Block, sources: Ints, places: Ints, true_places: Ints, count: int) -> float:
    """Make the trial point the estimates, and the truth where a source is 0."""
    words = floats(block.cell)
    for j in range(count):
        words[places[j]] = series(block, sources[j])[block.index] if sources[j] else words[true_places[j]]
    return 0.0


def _score_directions(values: Values) -> list[Array]:
    """Steps of a thousandth of each parameter's scale, which the theory found."""
    return [directions_for_probe(np.eye(len(scales)), scales / 1000) for scales in values[SCALES]]


class Measuring:
    """The steps that give the measures their terms. `sources` says where each row's numbers then lie."""

    def __init__(self, estimating: Estimating) -> None:
        self.estimating, self.sampling, self.binding = estimating, estimating.sampling, estimating.binding
        self.design, self.model, self.wiring = estimating.design, estimating.model, estimating.wiring
        self.pipeline, rows = Pipeline(), self.design.rows
        self._outs: list[int] = []
        for variant, target, part, _ in rows:
            self._outs.append(estimating.estimates(variant, target)[part] if part >= 0 else self.wiring.outputs(1))
        self._terms: list[dict[str, int]] = [{} for _ in rows]
        self._scalar_rows = [number for number, row in enumerate(rows) if row.component >= 0]
        self._match_unordered()
        if Input.DIVERGENCE in self.design.inputs:
            self._regret()
        if Input.SCORE in self.design.inputs:
            self._score()
        self._centre_and_evaluate()
        self._pairs()
        self._sort_by_draws()
        self.sources = [self._source(number, row) for number, row in enumerate(rows)]

    def _source(self, number: int, row: RowKind) -> Source:
        design, whole, out = self.design, row.component < 0, self._outs[number]
        estimator, reported = design.estimators[row.variant], list[str]()
        if estimator.reports and not estimator.formulas:
            reported += ["iterations", "unconverged"]
        if not estimator.jit:
            reported += ["warnings"]
        reporter = self._outs[number - 1] if whole else out
        terms = self._terms[number] | {name: reporter + FIELD[name] for name in reported}
        if design.variants[row.variant].own and not whole:
            terms |= {"malformed": out + FIELD["malformed"], "p_values": out + _P_VALUE}
        margin, null = design.margin.get(row.target, nan), design.null.get(row.target, nan)
        components = design.size(row.target) if whole else 0
        return Source(out, row.variant, components, row.variant in self.estimating.formulas, margin, null, terms)

    def _pairs(self) -> None:
        rows, reference = self.design.rows, self.design.reference
        errors = {rows[i].name: self._outs[i] + _D for i in self._scalar_rows if rows[i].variant == reference}
        for number in self._scalar_rows:
            if rows[number].name in errors:
                self._terms[number][REFERENCE] = errors[rows[number].name]

    def _sort_by_draws(self) -> None:
        fifths = Fifths(self.sampling)
        for number in self._scalar_rows:
            self._terms[number] |= fifths.terms(self.design.rows[number])
        self.pipeline.after += fifths.steps.values()

    def _truth(self, number: int, kind: str) -> Argument:
        row = self.design.rows[number]
        if self.model.is_random(row.target):
            return Argument(kind, self.sampling.kept(row.target) + row.component)
        return self.wiring.word("float", lambda values: values[TRUTHS][:, number])

    def _whole_truth(self, target: str) -> Argument:
        design = self.design
        if self.model.is_random(target):
            return self.sampling.random_value(target)
        if target in design.kinds:
            return self.binding.named(target)
        first, kind = next(i for i, row in enumerate(design.rows) if row.target == target), design.kind(target)

        def truths(values: Values) -> list[object]:
            rows = values[TRUTHS][:, first : first + design.size(target)]
            return [shaped(kind, design.shapes[target], row) for row in rows]

        return self.wiring.word(kind, truths, design.shapes[target])

    def _match_unordered(self) -> None:
        design, steps = self.design, []
        for variant, names in product(dict.fromkeys(row.variant for row in design.rows), self.model.unordered):
            estimated = design.estimators[variant].targets
            names = tuple(
                name for name in names if name in estimated and (name in design.targets or name in design.kinds)
            )
            if set(names) & set(design.targets):
                count, truth = design.shapes[names[0]][0], self._whole_truth(names[0])
                vectors = [
                    x for name in names for x in (self.estimating.output(variant, name), design.size(name) // count)
                ]
                settings = len(names), count, float(self.model.period.get(names[0], 0))
                taken = [self.wiring.places(vectors), *map(self.wiring.constant, settings), truth]
                steps.append(Call(fixed_stage(matching.match), taken, word=elements(truth).start))
        if steps:
            self.pipeline.after.append(self.sampling.for_each_trial(steps))

    def _centre_and_evaluate(self) -> None:
        """Wrap periodic estimates, evaluate the terms that are functions of a trial, and subtract drawn truths."""
        design, after, evaluations, subtractions = self.design, self.pipeline.after, [], []
        for number in self._scalar_rows:
            target, out = design.rows[number].target, Argument("columns", self._outs[number])
            period, drawn = float(self.model.period.get(target, 0)), self.model.is_random(target)
            if period or drawn:
                given = self.binding.options({"period": period, "null": design.null.get(target, nan)})
                after.append(on_lanes(wrap, {"out": out, "truth": self._truth(number, "lanes"), **given}))
            if drawn:
                subtractions.append(on_lanes(subtract, {"out": out, "truth": self._truth(number, "lanes")}))
            for name, function, jit, fields in self._functions_of_a_trial():
                given = {key: self._field(number, field) for key, field in fields.items()}
                evaluations.append(self._term(number, name, function, jit, given))
        for loss in (loss for loss in design.losses if loss.whole):
            for number, row in enumerate(design.rows):
                if row.name in design.whole_targets:
                    evaluations += self._loss_of_whole(number, loss)
        if evaluations:
            after.append(self.sampling.for_each_trial(evaluations))
        after += subtractions

    def _term(self, number: int, name: str, function: Function, jit: bool, given: Arguments) -> Call:
        step = self.sampling.scalar(function, self.binding.bind(function, given, rng=name), jit, self.wiring.series(1))
        self._terms[number][name] = step.out
        return step

    def _loss_of_whole(self, number: int, loss: Loss) -> list[Call]:
        variant, target, *_ = self.design.rows[number]
        estimate = self.wiring.word(self.design.smooth_kind(target), None, self.design.shapes[target])
        placing = self._placing(self.estimating.estimates(variant, target), elements(estimate), elements(estimate))
        given = dict(zip(arguments(loss.function), (estimate, self._whole_truth(target)), strict=False))
        return [placing, self._term(number, loss_term(loss.name), loss.function, loss.jit, given)]

    def _placing(self, sources: Sequence[int], places: Sequence[int], true_places: Sequence[int]) -> Call:
        lists = {"sources": sources, "places": places, "true_places": true_places}
        given = {name: self.wiring.places(numbers) for name, numbers in lists.items()}
        taken = self.binding.bind(place_estimates, given | {"count": self.wiring.constant(len(sources))})
        return self.sampling.scalar(place_estimates, taken, True, self.wiring.series(1))

    def _functions_of_a_trial(self) -> Iterator[tuple[str, Function, bool, dict[str, str]]]:
        """Each term's name, its function, whether that is compiled, and the field that each argument gets."""
        for loss in (loss for loss in self.design.losses if not loss.whole):
            estimate, truth, *_ = arguments(loss.function)
            yield loss_term(loss.name), loss.function, loss.jit, {estimate: "value", truth: "truth"}
        for function in (function for name in self.design.measures for function in MEASURES[name].terms):
            fields = {key: key for key in arguments(function) if key in (*KEPT, "truth")}
            yield function.__name__, function, True, fields

    def _field(self, number: int, name: str) -> Argument:
        if name == "truth":
            return self._truth(number, "number")
        return Argument("number", self._outs[number] + FIELD[name])

    def _score(self) -> None:
        count, information = self.design.unknown_count, self.model.information
        if information and information.score:
            first = self.wiring.series(count)
            taken, scores = self.binding.bind(information.score, {"out": Argument("columns", first)}), range(count)
            self.pipeline.on_statistic.append(on_lanes(information.score, taken, first))
        else:
            self.pipeline.on_data.append(probe := self.estimating.likelihood.probe(_score_directions, count))
            first, scores = probe.out, range(1, 2 * count, 2)
        for number in self._scalar_rows:
            self._terms[number] |= {score_term(count, j): first + place for j, place in enumerate(scores)}

    def _regret(self) -> None:
        """KL(truth ‖ fit), where the fit takes the truth for any parameter that the estimator leaves out."""
        rows, forms, likelihood = self.design.rows, self.model.divergences, self.estimating.likelihood
        on_fresh_data, on_nodes, divisions = list[Call](), list[Call](), []
        for variant in dict.fromkeys(row.variant for row in rows):
            if not self.design.has_divergence(variant):
                continue
            targets, out = set(self.design.estimators[variant].targets), self.wiring.series(2)
            terms = {"kl": out}
            if forms:
                self._closed_form(max(forms, key=lambda form: len(targets.intersection(form.fitted))), variant, out)
            elif (
                isinstance(likelihood, LawLikelihood)
                and likelihood.has_expectation
                and variant not in self.design.fitted
            ):
                divisions.append(
                    self._difference(variant, on_nodes, likelihood.expected_at, likelihood.expected_at, out)
                )
            else:
                fitted_at, terms["log_loss"] = self.estimating.likelihood_of(variant).at, out + 1
                divisions.append(self._difference(variant, on_fresh_data, likelihood.at, fitted_at, out))
            for number in (i for i, row in enumerate(rows) if row.variant == variant):
                self._terms[number] |= terms
        if on_nodes:
            self.pipeline.after.append(self.sampling.for_each_trial(on_nodes))
        if on_fresh_data:
            self.pipeline.after += self.sampling.feeder(on_fresh_data, "fresh data")
        self.pipeline.after += divisions

    def _closed_form(self, form: Divergence, variant: int, out: int) -> None:
        given = {}
        for argument, name in zip(arguments(form.function), form.fitted, strict=False):
            if name in self.design.estimators[variant].targets:
                kind = "number" if not form.on_lanes else "estimates" if self.design.shapes[name] else "lanes"
                given[argument] = Argument(kind, self.estimating.output(variant, name))
            elif truth := self.model.targets[name].truth:
                given[argument] = self.wiring.word("float", partial(apply, truth))
            else:
                given[argument] = self.binding.named(name)
        taken = self.binding.bind(form.function, given)
        if form.on_lanes:
            self.pipeline.after.append(on_lanes(form.function, taken, out))
        else:
            step = self.sampling.scalar(form.function, taken, True, out)
            self.pipeline.after.append(self.sampling.for_each_trial([step]))

    def _difference(self, variant: int, steps: list[Call], true_at: AtPoint, fitted_at: AtPoint, out: int) -> Call:
        """Add the steps for a log-likelihood at the truth and at the fit. It returns the one that compares them."""
        likelihood, fitted = self.estimating.likelihood_of(variant), self.design.fitted.get(variant, self.design)
        targets = self.design.estimators[variant].targets if fitted is self.design else fitted.model.unknown
        sources: list[int] = []
        if not steps:
            steps.append(true_at({}))
        for name in fitted.model.unknown:
            sources += self.estimating.estimates(variant, name) if name in targets else [0] * fitted.size(name)
        true_words = likelihood.true_words if 0 in sources else sources
        places = [word for argument in likelihood.point.values() for word in elements(argument)]
        steps.append(self._placing(sources, places, true_words))
        steps.append(fitted_at(likelihood.point))
        taken = {"true": Argument("lanes", steps[0].out), "fitted": Argument("lanes", steps[-1].out)}
        return on_lanes(regret, taken | {"n": self.wiring.word("float", lambda values: values.get("n", 1))}, out)
