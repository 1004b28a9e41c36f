"""The steps that apply a design's estimators."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from estilab.fit import optimise
from estilab.functions import Function, arguments
from estilab.kernels import FIELDS
from estilab.models import Estimator, Formula
from estilab.programs import Values, Variant, for_each, lookups
from estilab.programs.likelihood import LikelihoodSteps
from estilab.programs.sampling import Sampling
from estilab.programs.stages import on_lanes
from estilab.programs.wiring import Argument, Call, Pipeline, elements
from estilab.programs.workspace import Workspace


class Estimating:
    """Adds each estimator's steps when its outputs are first asked for."""

    def __init__(self, sampling: Sampling) -> None:
        self.sampling, self.design, self.model = sampling, sampling.design, sampling.model
        self.binding, self.wiring, self.likelihood = sampling.binding, sampling.wiring, LikelihoodSteps(sampling)
        self.pipeline = Pipeline()
        self._outputs: dict[tuple[int, str], int] = {}
        self.formulas: set[int] = set()  # the variants that give no status or p-value
        self.calls: dict[int, Call] = {}  # the step of each variant that takes one trial at a time

    def output(self, number: int, target: str) -> int:
        """The first series of a variant's estimate of a target."""
        if (number, target) not in self._outputs:
            variant, estimator = self.design.variants[number], self.design.estimators[number]
            if estimator.formulas:
                self._add_formula(number, target, estimator.formulas[target])
            elif estimator.numerical:
                self._add_maximum(number, variant, estimator)
            elif self._runs_on_lanes(variant, estimator):
                self._add_on_lanes(number, variant, estimator)
            else:
                self._add_function(number, variant, estimator)
        return self._outputs[number, target]

    def _place(self, number: int, targets: Sequence[str]) -> tuple[int, int]:
        """Consecutive outputs for some targets: their first series, and their count."""
        count = sum(map(self.design.size, targets))
        first = place = self.wiring.outputs(count)
        for target in targets:
            self._outputs[number, target] = place
            place += self.design.size(target) * FIELDS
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

    def _runs_on_lanes(self, variant: Variant, estimator: Estimator) -> bool:
        if not (estimator.on_lanes and self.model.sampler.on_lanes) or self.design.by_trial:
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

    def _add_maximum(self, number: int, variant: Variant, estimator: Estimator) -> None:
        unknown, (origin, starts) = self.model.unknown, self._start(variant)
        derived = [name for name in estimator.targets if name not in unknown and name in self.design.targets]
        out, count = self._place(number, [*unknown, *derived])
        self.calls[number] = self.likelihood.maximum(variant, origin, starts, derived, out, count)
        self.pipeline.on_data.append(self.calls[number])

    def estimates(self, number: int, name: str) -> range:
        """The series of a variant's values for a target's components."""
        first = self.output(number, name)
        return range(first, first + self.design.size(name) * FIELDS, FIELDS)

    def _start(self, variant: Variant) -> tuple[int, list[int]]:
        """Where a search finds its starting point, and the places there."""
        start, unknown, design = variant.options.get("start"), self.model.unknown, self.design
        if start == "truth":
            return optimise.FROM_WORDS, self.likelihood.true_words
        if isinstance(start, str):
            (other,) = (i for i, candidate in enumerate(design.variants) if candidate.label == start)
            return optimise.FROM_SERIES, [series for name in unknown for series in self.estimates(other, name)]
        if start is not None:
            values = (np.broadcast_to(start[name], design.shapes[name]).astype(float).tolist() for name in unknown)
            return optimise.FROM_WORDS, [word for value in values for word in elements(self.wiring.constant(value))]
        if not self.model.starter:
            return optimise.SEARCH, [0]
        self.pipeline.on_data.append(call := self.likelihood.start_from_data())
        return optimise.FROM_SERIES, list(range(call.out, call.out + call.outputs * FIELDS, FIELDS))
