"""The steps that apply a design's estimators."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from estilab.fit import optimise
from estilab.functions import Function, arguments
from estilab.kernels import FIELD, FIELDS, judging
from estilab.kernels.block import fixed_stage
from estilab.kernels.quantiles import normal_quantile, quantiles_at
from estilab.measures import Input
from estilab.models import Estimator, Formula
from estilab.programs import Design, Values, Variant, for_each, lookups
from estilab.programs.law_likelihood import LawLikelihood, likelihood_steps
from estilab.programs.likelihood import LikelihoodSteps
from estilab.programs.sampling import Sampling
from estilab.programs.stages import on_lanes
from estilab.programs.wiring import Argument, Call, Pipeline, elements
from estilab.programs.workspace import Workspace
from estilab.tally import narrower_level


@dataclass
class Run:
    """An estimator at one level."""

    number: int  # of a variant
    variant: Variant
    level: float
    outputs: dict[str, int] = field(default_factory=dict)  # the first series, by target
    call: Call | None = None  # if it takes one trial at a time
    is_formula: bool = False  # whether it gives no status or p-value
    seconds: list[int] = field(default_factory=list)  # a series for each of its steps, if they are timed


class Estimating:
    """Adds each estimator's steps when its outputs are first asked for. A `traced` fit takes one trial at a time.

    An estimator runs once for all the levels, unless it takes the level.
    """

    def __init__(self, sampling: Sampling, traced: bool = False) -> None:
        self.sampling, self.design, self.model = sampling, sampling.design, sampling.model
        self.binding, self.wiring, self._traced = sampling.binding, sampling.wiring, traced
        self.likelihood = likelihood_steps(sampling, self.design)
        self._of_others = {number: likelihood_steps(sampling, other) for number, other in self.design.fitted.items()}
        self.pipeline = Pipeline()
        self._runs: dict[tuple[str, float], Run] = {}
        self._for_one_side: dict[tuple[int, str], int] = {}

    def likelihood_of(self, number: int) -> LikelihoodSteps:
        """Of the model that a variant fits."""
        return self._of_others.get(number, self.likelihood)

    def run_of(self, number: int, level: float | None = None) -> Run:
        """At the variant's own level, or another."""
        variant, level = self.design.variants[number], level or self.design.level_of(number)
        return self._runs.setdefault((variant.identity, level), Run(number, variant, level))

    def output(self, number: int, target: str, level: float | None = None) -> int:
        """The first series of a variant's estimate of a target."""
        run, estimator = self.run_of(number, level), self.design.estimators[number]
        if target not in run.outputs:
            if run.level != self.design.level and not self.takes_level(number, target):
                self._add_copy(run, target)
            elif estimator.formulas:
                self._add_formula(run, target, estimator.formulas[target])
            elif estimator.numerical or estimator.matches_moments:
                self._add_fit(run, estimator)
            elif self._runs_on_lanes(run.variant, estimator):
                self._add_on_lanes(run, estimator)
            else:
                self._add_function(run, estimator)
        return run.outputs[target]

    def for_one_side(self, number: int, target: str) -> int:
        """The output whose interval's ends are a variant's one-sided bounds. A trial that needs it fails with it."""
        variant, level = self.design.variants[number], narrower_level(self.design.level_of(number))
        if (number, target) in self._for_one_side:
            return self._for_one_side[number, target]
        formula, own = self.design.estimators[number].formulas.get(target), self.output(number, target)
        if formula and formula.equal_tailed:
            out = self.wiring.outputs(self.design.size(target))
            self._run_on_lanes(Run(number, variant, level), formula.equal_tailed, {}, out)
        else:
            out = self.output(number, target, level)
        if variant.own and self.takes_level(number, target):
            for place in range(0, self.design.size(target) * FIELDS, FIELDS):
                taken = {"answer": Argument("columns", own + place), "narrower": Argument("columns", out + place)}
                self.pipeline.after.append(on_lanes(judging.status_of_both, taken, own + place + FIELD["status"]))
        self._for_one_side[number, target] = out
        return out

    def calls_of(self, number: int) -> list[Call]:
        """Those of a variant that take one trial at a time: its own, and one that its one-sided test needs."""
        runs = [self.run_of(number)]
        if self.design.side:
            runs.append(self.run_of(number, narrower_level(self.design.level_of(number))))
        return list({run.call.out: run.call for run in runs if run.call}.values())

    def takes_level(self, number: int, target: str) -> bool:
        variant, estimator = self.design.variants[number], self.design.estimators[number]
        if formula := estimator.formulas.get(target):
            return formula.looked_up or any(map(self.binding.follows_level, arguments(formula.function)))
        if self._runs_on_lanes(variant, estimator):
            return any("level" in arguments(function) for function in estimator.lookups.values())
        return bool(estimator.function and "level" in arguments(estimator.function))

    def _place(self, run: Run, targets: Sequence[str]) -> tuple[int, int]:
        """Consecutive outputs for some targets: their first series, and their count."""
        size = self.design.fitted.get(run.number, self.design).size
        count = sum(map(size, targets))
        first = place = self.wiring.outputs(count)
        for target in targets:
            run.outputs[target] = place
            place += size(target) * FIELDS
        return first, count

    def _append(self, run: Run, call: Call, on_data: bool) -> None:
        steps = self.pipeline.on_data if on_data else self.pipeline.on_statistic
        call.z = normal_quantile(run.level)
        if Input.SECONDS not in self.design.inputs:
            steps.append(call)
            return
        run.seconds.append(self.wiring.series(1))
        stop = Call(fixed_stage(judging.stop_clock), out=run.seconds[-1], outputs=int(not on_data))
        steps += [Call(fixed_stage(judging.start_clock)), call, stop]

    def _bring_to_level(self, run: Run, source: int, out: int, count: int) -> None:
        quantiles = self.wiring.word("lookup", lambda _: [quantiles_at(run.level)])
        stage = fixed_stage(judging.at_level)
        for place in range(0, count * FIELDS, FIELDS):
            self.pipeline.after.append(Call(stage, [self.wiring.constant(source + place), quantiles], out + place))

    def _add_copy(self, run: Run, target: str) -> None:
        source, first = self.output(run.number, target, self.design.level), self.run_of(run.number, self.design.level)
        run.call, run.is_formula, (out, count) = first.call, first.is_formula, self._place(run, [target])
        run.seconds += [series for series in first.seconds if series not in run.seconds]
        if not run.is_formula:
            self._bring_to_level(run, source, out, count)
            return
        for place in range(0, count * FIELDS, FIELDS):
            taken, z = {"answer": Argument("columns", source + place)}, normal_quantile(run.level)
            self.pipeline.after.append(on_lanes(judging.with_normal_interval, taken, out + place, z=z))

    def _add_formula(self, run: Run, target: str, formula: Formula) -> None:
        (out, _), run.is_formula = self._place(run, [target]), True
        if formula.looked_up:
            first = None if run.level == self.design.level else self.output(run.number, target, self.design.level)
            self._append(run, self._looked_up(formula, out, run.level, first), on_data=False)
        else:
            self._run_on_lanes(run, formula.function, self.binding.options(run.variant.options), out)

    def _run_on_lanes(self, run: Run, function: Function, given: dict[str, Argument], out: int) -> None:
        taken = self.binding.bind(function, given | {"out": Argument("out", out)}, level=run.level)
        self._append(run, on_lanes(function, taken, out), on_data=False)

    def _looked_up(self, formula: Formula, out: int, level: float, first: int | None) -> Call:
        """`first` is its output at the first level, if this is another."""
        name, *others = arguments(formula.function)
        count, parameters = self.binding.statistic[name], list(self.design.kinds)

        def prepare(make: Callable[..., object], **cell: object) -> object:
            given = tuple((key, {**cell, "level": level}[key]) for key in others)
            return make(formula, given, level, *lookups.window(self.model, cell))

        def reading(make: Callable[..., np.ndarray], read: Function, **more: Argument) -> Call:
            def entries(values: Values) -> list[object]:
                columns = {key: values[key] for key in parameters}
                return for_each(partial(prepare, make), columns, len(values[parameters[0]]))

            return on_lanes(read, {"count": count, "entries": self.wiring.word("lookup", entries), **more}, out)

        if first is not None and not self.design.wide:
            return reading(lookups.listed, lookups.look_up_ends, answer=Argument("columns", first))
        if not self.design.wide:
            return reading(lookups.listed, lookups.look_up)
        if formula.smooth:
            return reading(lookups.interpolant, lookups.interpolate)
        call, taken = Call(0), {key: self.binding.named(key) for key in parameters}
        evaluator = self.sampling.python.caller(lambda **cell: prepare(lookups.evaluator, **cell), taken, call)

        def body(w: Workspace, step: int) -> None:
            trials = slice(w.block["at"], w.block["at"] + w.block["count"])
            w.series[out : out + 4, trials] = evaluator(w, 0)(w.series[count.slot, trials])

        call.stage = self.sampling.python.stage(body)
        return call

    @property
    def _are_side_by_side(self) -> bool:
        return self.model.sampler.on_lanes and not self.design.by_trial

    def _runs_on_lanes(self, variant: Variant, estimator: Estimator) -> bool:
        if not (estimator.on_lanes and self._are_side_by_side) or (
            self.design.form and not self.design.form.has_n_numbers
        ):
            return False
        taken = arguments(estimator.on_lanes)
        return all(name in taken or value == estimator.options[name].default for name, value in variant.options.items())

    def _add_on_lanes(self, run: Run, estimator: Estimator) -> None:
        assert estimator.on_lanes
        given, options = self.binding.options(run.variant.options), run.variant.options | {"level": run.level}
        given |= {name: self.binding.lookup(function, options) for name, function in estimator.lookups.items()}
        run.is_formula = not estimator.reports
        self._run_on_lanes(run, estimator.on_lanes, given, self._place(run, estimator.targets)[0])

    def _add_function(self, run: Run, estimator: Estimator) -> None:
        assert estimator.function
        given, label = self.binding.options(run.variant.options), run.variant.label
        taken = self.binding.bind(estimator.function, given, data=True, rng=f"estimator {label}", level=run.level)
        out, count = self._place(run, estimator.gives)
        run.call = self.sampling.estimator(estimator.function, taken, estimator.jit, out, count, label)
        self._append(run, run.call, on_data=True)
        if run.level != self.design.level:
            self._bring_to_level(run, out, out, count)

    def _add_fit(self, run: Run, estimator: Estimator) -> None:
        variant, likelihood = run.variant, self.likelihood_of(run.number)
        fitted, by_moments = self.design.fitted.get(run.number, self.design), estimator.matches_moments
        derived = [
            name for name in estimator.targets if name not in fitted.model.unknown and name in self.design.targets
        ]
        out, count = self._place(run, [*fitted.model.unknown, *derived])
        if not (isinstance(likelihood, LawLikelihood) and (by_moments or likelihood.is_direct(variant))):
            run.call = likelihood.maximum(variant, *self._start(run, fitted), derived, out, count)
        elif derived or self._traced or not self._are_side_by_side:
            run.call = likelihood.direct_alone(variant, by_moments, derived, out, count)
        else:
            self._append(run, likelihood.direct_on_lanes(variant, by_moments, out), on_data=False)
            return
        self._append(run, run.call, on_data=True)

    def estimates(self, number: int, name: str) -> range:
        """The series of a variant's values for a target's components."""
        first = self.output(number, name)
        return range(first, first + self.design.fitted.get(number, self.design).size(name) * FIELDS, FIELDS)

    def _start(self, run: Run, fitted: Design) -> tuple[int, list[int]]:
        """Where a search finds its starting point, and the places there."""
        design, likelihood, unknown = self.design, self.likelihood_of(run.number), fitted.model.unknown
        start = run.variant.options.get("start")
        if start == "truth":
            return optimise.FROM_WORDS, likelihood.true_words
        if isinstance(start, str):
            other = next(i for i, candidate in enumerate(design.variants) if candidate.label == start)
            return optimise.FROM_SERIES, [series for name in unknown for series in self.estimates(other, name)]
        if start is not None:
            (point,) = fitted.flat(
                unknown, {name: np.broadcast_to(start[name], fitted.shapes[name]) for name in unknown}
            )
            return optimise.FROM_WORDS, list(elements(self.wiring.constant(point)))
        if not fitted.model.starter:
            return optimise.SEARCH, [0]
        self._append(run, call := likelihood.start_from_data(), on_data=True)
        return optimise.FROM_SERIES, list(range(call.out, call.out + call.outputs * FIELDS, FIELDS))
