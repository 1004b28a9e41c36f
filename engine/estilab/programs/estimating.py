"""The steps that apply a design's estimators."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from estilab.fit import optimise
from estilab.functions import Function, arguments
from estilab.kernels import FIELDS
from estilab.models import Estimator, Formula
from estilab.programs import Design, Values, Variant, for_each, lookups
from estilab.programs.law_likelihood import LawLikelihood, likelihood_steps
from estilab.programs.likelihood import LikelihoodSteps
from estilab.programs.sampling import Sampling
from estilab.programs.stages import on_lanes
from estilab.programs.wiring import Argument, Call, Pipeline, elements
from estilab.programs.workspace import Workspace


class Estimating:
    """Adds each estimator's steps when its outputs are first asked for. A `traced` fit takes one trial at a time."""

    def __init__(self, sampling: Sampling, traced: bool = False) -> None:
        self.sampling, self.design, self.model = sampling, sampling.design, sampling.model
        self.binding, self.wiring, self._traced = sampling.binding, sampling.wiring, traced
        self.likelihood = likelihood_steps(sampling, self.design)
        self._of_others = {number: likelihood_steps(sampling, other) for number, other in self.design.fitted.items()}
        self.pipeline = Pipeline()
        self._outputs: dict[tuple[int, str], int] = {}
        self.formulas: set[int] = set()  # the variants that give no status or p-value
        self.calls: dict[int, Call] = {}  # the step of each variant that takes one trial at a time

    def likelihood_of(self, number: int) -> LikelihoodSteps:
        """Of the model that a variant fits."""
        return self._of_others.get(number, self.likelihood)

    def output(self, number: int, target: str) -> int:
        """The first series of a variant's estimate of a target."""
        if (number, target) not in self._outputs:
            variant, estimator = self.design.variants[number], self.design.estimators[number]
            if estimator.formulas:
                self._add_formula(number, target, estimator.formulas[target])
            elif estimator.numerical or estimator.matches_moments:
                self._add_fit(number, variant, estimator)
            elif self._runs_on_lanes(variant, estimator):
                self._add_on_lanes(number, variant, estimator)
            else:
                self._add_function(number, variant, estimator)
        return self._outputs[number, target]

    def _place(self, number: int, targets: Sequence[str]) -> tuple[int, int]:
        """Consecutive outputs for some targets: their first series, and their count."""
        size = self.design.fitted.get(number, self.design).size
        count = sum(map(size, targets))
        first = place = self.wiring.outputs(count)
        for target in targets:
            self._outputs[number, target] = place
            place += size(target) * FIELDS
        return first, count

    def _add_formula(self, number: int, target: str, formula: Formula) -> None:
        out, _ = self._place(number, [target])
        self.formulas.add(number)
        if formula.looked_up:
            self.pipeline.on_statistic.append(self._looked_up(formula, out))
        else:
            self._run_on_lanes(formula.function, self.binding.options(self.design.variants[number].options), out)

    def _run_on_lanes(self, function: Function, given: dict[str, Argument], out: int) -> None:
        taken = self.binding.bind(function, given | {"out": Argument("out", out)})
        self.pipeline.on_statistic.append(on_lanes(function, taken, out))

    def _looked_up(self, formula: Formula, out: int) -> Call:
        name, *others = arguments(formula.function)
        count, level, parameters = self.binding.statistic[name], self.design.level, list(self.design.kinds)

        def prepare(make: Callable[..., object], **cell: object) -> object:
            given = tuple((key, {**cell, "level": level}[key]) for key in others)
            return make(formula, given, level, *lookups.window(self.model, cell))

        def reading(make: Callable[..., np.ndarray], read: Function) -> Call:
            def entries(values: Values) -> list[object]:
                columns = {key: values[key] for key in parameters}
                return for_each(partial(prepare, make), columns, len(values[parameters[0]]))

            return on_lanes(read, {"count": count, "entries": self.wiring.word("lookup", entries)}, out)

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

    def _add_on_lanes(self, number: int, variant: Variant, estimator: Estimator) -> None:
        assert estimator.on_lanes
        given, options = self.binding.options(variant.options), variant.options | {"level": self.design.level}
        given |= {name: self.binding.lookup(function, options) for name, function in estimator.lookups.items()}
        if not estimator.reports:
            self.formulas.add(number)
        self._run_on_lanes(estimator.on_lanes, given, self._place(number, estimator.targets)[0])

    def _add_function(self, number: int, variant: Variant, estimator: Estimator) -> None:
        assert estimator.function
        given = self.binding.options(variant.options)
        taken = self.binding.bind(estimator.function, given, data=True, rng=f"estimator {variant.label}")
        out, count = self._place(number, estimator.targets)
        step = self.sampling.estimator(estimator.function, taken, estimator.jit, out, count, variant.label)
        self.calls[number] = step
        self.pipeline.on_data.append(self.calls[number])

    def _add_fit(self, number: int, variant: Variant, estimator: Estimator) -> None:
        likelihood, fitted, by_moments = (
            self.likelihood_of(number),
            self.design.fitted.get(number, self.design),
            estimator.matches_moments,
        )
        derived = [
            name for name in estimator.targets if name not in fitted.model.unknown and name in self.design.targets
        ]
        out, count = self._place(number, [*fitted.model.unknown, *derived])
        if not (isinstance(likelihood, LawLikelihood) and (by_moments or likelihood.is_direct(variant))):
            call = likelihood.maximum(variant, *self._start(number, fitted), derived, out, count)
        elif derived or self._traced or not self._are_side_by_side:
            call = likelihood.direct_alone(variant, by_moments, derived, out, count)
        else:
            self.pipeline.on_statistic.append(likelihood.direct_on_lanes(variant, by_moments, out))
            return
        self.calls[number] = call
        self.pipeline.on_data.append(call)

    def estimates(self, number: int, name: str) -> range:
        """The series of a variant's values for a target's components."""
        first = self.output(number, name)
        return range(first, first + self.design.fitted.get(number, self.design).size(name) * FIELDS, FIELDS)

    def _start(self, number: int, fitted: Design) -> tuple[int, list[int]]:
        """Where a search finds its starting point, and the places there."""
        design, likelihood, unknown = self.design, self.likelihood_of(number), fitted.model.unknown
        start = design.variants[number].options.get("start")
        if start == "truth":
            return optimise.FROM_WORDS, likelihood.true_words
        if isinstance(start, str):
            (other,) = (i for i, candidate in enumerate(design.variants) if candidate.label == start)
            return optimise.FROM_SERIES, [series for name in unknown for series in self.estimates(other, name)]
        if start is not None:
            (point,) = fitted.flat(
                unknown, {name: np.broadcast_to(start[name], fitted.shapes[name]) for name in unknown}
            )
            return optimise.FROM_WORDS, list(elements(self.wiring.constant(point)))
        if not fitted.model.starter:
            return optimise.SEARCH, [0]
        self.pipeline.on_data.append(call := likelihood.start_from_data())
        return optimise.FROM_SERIES, list(range(call.out, call.out + call.outputs * FIELDS, FIELDS))
