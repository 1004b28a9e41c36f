"""The steps behind the measures."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from estilab.compiler import Ints, Lanes, floats
from estilab.fit.derivatives import directions_for_probe
from estilab.functions import Function, apply, arguments
from estilab.kernels import FIELD, Block, judging, series
from estilab.measures import LEFT_OUT, MEASURES, Input, loss_term, score_term
from estilab.models import Divergence
from estilab.models.user import Loss
from estilab.programs import RowKind, Values
from estilab.programs.estimating import Estimating
from estilab.programs.fifths import Fifths
from estilab.programs.judge import Judge
from estilab.programs.law_likelihood import LawLikelihood
from estilab.programs.recipe import Source
from estilab.programs.stages import on_lanes
from estilab.programs.wiring import Argument, Arguments, Call, Pipeline, elements
from estilab.tally import ESTIMATE, Array

SCALES = "the parameters' scales"  # a job gives these beside its cells' values
AtPoint = Callable[[Arguments], Call]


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
        self._judge = judge = Judge(estimating, self._outs, self._terms, self.pipeline.after)
        self._scalar_rows = judge.estimates
        if Input.DIVERGENCE in self.design.inputs:
            self._regret()
        if Input.SCORE in self.design.inputs:
            self._score()
        judge.wrap_and_compare()
        self._evaluate()
        self._sort_by_draws()
        self._time()
        twins = judge.twins()
        self.sources = [self._source(number, row, twins[number]) for number, row in enumerate(rows)]

    def _source(self, number: int, row: RowKind, twin: int) -> Source:
        design, whole, out = self.design, row.component < 0, self._outs[number]
        estimator, reported = design.estimators[row.variant], list[str]()
        if estimator.reports and not estimator.formulas:
            reported += ["iterations", "unconverged"]
        if not estimator.jit:
            reported += ["warnings"]
        reporter = self._outs[number - 1] if whole else out
        terms = self._terms[number] | {name: reporter + FIELD[name] for name in reported}
        if whole and LEFT_OUT in self._terms[number - 1]:
            terms[LEFT_OUT] = self._terms[number - 1][LEFT_OUT]
        if design.variants[row.variant].own and not whole:
            terms |= {"malformed": out + FIELD["malformed"], "p_values": out + FIELD["p_value"]}
        is_formula = self.estimating.run_of(row.variant).is_formula
        is_plain = is_formula and not (design.common_trials or self.model.is_random(row.target))
        return Source(
            out,
            row.variant,
            terms,
            components=design.size(row.target) if whole else 0,
            margin=design.margin_of(row),
            level=design.level_of(row.variant),
            is_output=row.target in design.outputs,
            formula=is_plain,
            has_tests=not is_formula or design.null_of(row) is not None,
            twin=twin,
        )

    def _time(self) -> None:
        totals: dict[int, int] = {}
        for number, row in enumerate(self.design.rows if Input.SECONDS in self.design.inputs else ()):
            if row.variant not in totals:
                total, *others = self.estimating.run_of(row.variant).seconds
                for other in others:
                    taken = {"one": Argument("lanes", total), "other": Argument("lanes", other)}
                    total = self.wiring.series(1)
                    self.pipeline.after.append(on_lanes(judging.add, taken, total))
                totals[row.variant] = total
            self._terms[number]["seconds"] = totals[row.variant]

    def _sort_by_draws(self) -> None:
        fifths = Fifths(self.sampling)
        for number in self._scalar_rows:
            row = self.design.rows[number]
            if row.target in self.design.targets:
                self._terms[number] |= fifths.terms(row)
        self.pipeline.after += fifths.steps.values()

    def _evaluate(self) -> None:
        """The terms that are functions of a trial."""
        design, evaluations = self.design, []
        for number in self._scalar_rows:
            for name, function, jit, fields in self._functions_of_a_trial():
                given = {key: self._field(number, field) for key, field in fields.items()}
                evaluations.append(self._term(number, name, function, jit, given))
        for loss in (loss for loss in design.losses if loss.whole):
            for number, row in enumerate(design.rows):
                if row.name in design.whole_targets:
                    evaluations += self._loss_of_whole(number, loss)
        if evaluations:
            self.pipeline.after.append(self.sampling.for_each_trial(evaluations))

    def _term(self, number: int, name: str, function: Function, jit: bool, given: Arguments) -> Call:
        taken = self.binding.bind(
            function, given, rng=name, level=self.design.level_of(self.design.rows[number].variant)
        )
        step = self.sampling.scalar(function, taken, jit, self.wiring.series(1))
        self._terms[number][name] = step.out
        return step

    def _loss_of_whole(self, number: int, loss: Loss) -> list[Call]:
        variant, target, *_ = self.design.rows[number]
        estimate = self.wiring.word(self.design.smooth_kind(target), None, self.design.shapes[target])
        placing = self._placing(self.estimating.estimates(variant, target), elements(estimate), elements(estimate))
        steps, truth = [placing], self._judge.whole_truth(target)
        if self.design.variants[variant].gives_truths:
            first = number - self.design.size(target) * (self.design.rows[number].component < 0)
            own = [self._judge.truth(first + i, "number").slot for i in range(self.design.size(target))]
            truth = self.wiring.word(self.design.smooth_kind(target), None, self.design.shapes[target])
            steps.append(self._placing(own, elements(truth), elements(truth)))
        given = dict(zip(arguments(loss.function), (estimate, truth), strict=False))
        return [*steps, self._term(number, loss_term(loss.name), loss.function, loss.jit, given)]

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
            fields = {key: key for key in arguments(function) if key in (*ESTIMATE, "truth")}
            yield function.__name__, function, True, fields

    def _field(self, number: int, name: str) -> Argument:
        if name == "truth":
            return self._judge.truth(number, "number")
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
