"""The steps that apply a design's estimators."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from estilab.errors import InputError
from estilab.kernels import likelihood, optimise
from estilab.kernels.block import FIELDS
from estilab.models.catalogue import METHODS
from estilab.models.interface import Estimator, Formula, Model, arguments
from estilab.programs import tabulation
from estilab.programs.design import Values, Variant
from estilab.programs.sampling import Sampling, tables
from estilab.programs.stages import Bound, fixed_stage, on_lanes
from estilab.programs.wiring import Argument, Call, elements, for_each
from estilab.programs.workspace import Workspace


def _search_range(model: Model, name: str) -> tuple[float, float]:
    """Bounds that span a whole period are no walls: a peak just past one is the same as one just inside the other."""
    low, high = model.bounds.get(name, (model.parameters[name].low, model.parameters[name].high))
    period = model.period.get(name, np.inf)
    return (low - period / 4, high + period / 4) if np.inf > high - low >= 0.99 * period else (low, high)


class Estimating:
    """Adds each estimator's steps when its outputs are first asked for."""

    def __init__(self, sampling: Sampling) -> None:
        self.sampling, self.design, self.model = sampling, sampling.design, sampling.model
        self.wiring = sampling.wiring
        self._outputs: dict[tuple[int, str], int] = {}
        self.all_outputs: list[int] = []
        self.plain: set[int] = set()  # the variants that give no status or p-value
        self.calls: dict[int, Call] = {}  # the step of each variant that takes one trial at a time

    def new_outputs(self, count: int) -> int:
        first = self.wiring.series(count * FIELDS)
        self.all_outputs += range(first, first + count * FIELDS, FIELDS)
        return first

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

    def _place(self, number: int, targets: Any) -> tuple[int, int]:
        """Consecutive outputs for some targets: their first series, and their count."""
        count = sum(map(self.design.size, targets))
        first = place = self.new_outputs(count)
        for target in targets:
            self._outputs[number, target] = place
            place += self.design.size(target) * FIELDS
        return first, count

    def _add_formula(self, number: int, target: str, formula: Formula) -> None:
        out, _ = self._place(number, [target])
        self.plain.add(number)
        if formula.tabulated:
            self.sampling.on_statistic.append(self._tabulated(formula, out))
        else:
            given = self.sampling.options(self.design.variants[number].options) | {"out": Argument("out", out)}
            bound = self.sampling.bind(formula.function, given)
            self.sampling.on_statistic.append(on_lanes(formula.function, bound, out))

    def _tabulated(self, formula: Formula, out: int) -> Call:
        name, *others = arguments(formula.function)
        count, level, parameters = self.sampling.statistic[name], self.design.level, list(self.design.kinds)

        def prepare(make: Callable[..., Any], **cell: Any) -> Any:
            given = tuple((key, {**cell, "level": level}[key]) for key in others)
            return make(formula, given, level, *tabulation.window(self.model, cell))

        def lookups(make: Callable[..., Any], values: Values) -> list[Any]:
            columns = {key: values[key] for key in parameters}
            return for_each(partial(prepare, make), columns, len(values[parameters[0]]))

        if formula.smooth or not self.design.wide:
            make, read = (
                (tabulation.series, tabulation.interpolate)
                if self.design.wide
                else (tabulation.table, tabulation.look_up)
            )
            return on_lanes(read, {"count": count, "entries": self.wiring.word("table", partial(lookups, make))}, out)
        call = Call(0)
        bound = {key: argument for key in parameters if (argument := self.sampling.named(key))}
        evaluator = self.sampling.python.caller(partial(prepare, tabulation.evaluator), bound, call)

        def body(w: Workspace, step: int) -> None:
            trials = slice(w.block["at"], w.block["at"] + w.block["count"])
            w.series[out : out + 4, trials] = evaluator(w, 0)(w.series[count.slot, trials])

        call.stage = self.sampling.python.stage(body)
        return call

    def _runs_on_lanes(self, variant: Variant, estimator: Estimator) -> bool:
        if not (estimator.on_lanes and self.model.builtin) or self.design.by_trial:
            return False
        taken = arguments(estimator.on_lanes)
        return all(name in taken or value == estimator.options[name].default for name, value in variant.options.items())

    def _add_on_lanes(self, number: int, variant: Variant, estimator: Estimator) -> None:
        assert estimator.on_lanes
        given = self.sampling.options(variant.options)
        for name, function in estimator.constants.items():
            given[name] = self.wiring.word(
                "table", partial(tables, function, variant.options | {"level": self.design.level})
            )
        if not estimator.reports:
            self.plain.add(number)
        self.sampling.reads_data = True
        out, _ = self._place(number, estimator.targets)
        given["out"] = Argument("out", out)
        self.sampling.on_statistic.append(
            on_lanes(estimator.on_lanes, self.sampling.bind(estimator.on_lanes, given), out)
        )

    def _add_function(self, number: int, variant: Variant, estimator: Estimator) -> None:
        assert estimator.function
        given = self.sampling.options(variant.options)
        bound = self.sampling.bind(estimator.function, given, data=True, rng=f"estimator {variant.label}")
        place = self._place(number, estimator.targets)
        self.calls[number] = self.sampling.estimator(estimator.function, bound, estimator.jit, *place)
        self.calls[number].label = variant.label
        self.sampling.on_data.append(self.calls[number])

    @cached_property
    def point(self) -> dict[str, Argument]:
        """Words for trial values of the unknown parameters, apart from the true ones."""
        kinds, shapes = self.design.kinds, self.design.shapes
        return {name: self.wiring.word(kinds[name], None, shapes[name]) for name in self.model.unknown}

    @cached_property
    def places(self) -> list[Argument]:
        """The words of the trial point, and those of the true one."""
        true = [argument for name in self.model.unknown if (argument := self.sampling.named(name))]
        return [self.wiring.constant([w for a in group for w in elements(a)]) for group in (self.point.values(), true)]

    def log_likelihood(self, given: Bound, out: int | None = None) -> Call:
        function = self.model.hooks["log_likelihood"]
        bound = self.sampling.bind(function, given, data=True)
        return self.sampling.scalar(function, bound, self.model.jit, self.wiring.series(1) if out is None else out)

    def probe(self, offsets: Argument, count: int) -> Call:
        """A step that gives the log-likelihood around the truth (see `likelihood.probe`)."""
        inner = [self.log_likelihood(self.point)]
        return Call(fixed_stage(likelihood.probe), [*self.places, offsets], self.wiring.series(count), inner=inner)

    def _add_maximum(self, number: int, variant: Variant, estimator: Estimator) -> None:
        model, design, options = self.model, self.design, variant.options
        origin, starts = self._start(variant)
        derived = [name for name in estimator.targets if name not in model.unknown and name in design.targets]
        out, count = self._place(number, [*model.unknown, *derived])
        limits = np.array([_search_range(model, name) for name in model.unknown for _ in range(design.size(name))])
        settings = (*limits.T, starts, origin, METHODS.index(options["method"]), options["tolerance"])
        values = [self.places[0], *map(self.wiring.constant, (*settings, options["max_iterations"]))]
        inner = [self.log_likelihood(self.point), *(self.derived(name, self.point) for name in derived)]
        self.calls[number] = Call(fixed_stage(optimise.maximise), values, out, count, inner=inner)
        self.sampling.on_data.append(self.calls[number])

    def derived(self, name: str, point: Bound) -> Call:
        """A target at a point: compiled if it can be, since it runs for every trial."""
        function, size = self.model.targets[name].truth, self.design.size(name)
        assert function
        bound, out = self.sampling.bind(function, point), self.new_outputs(size)
        try:
            return self.sampling.estimator(function, bound, self.model.jit, out, size)
        except InputError:
            return self.sampling.estimator(function, bound, False, out, size)

    def _start(self, variant: Variant) -> tuple[int, list[int]]:
        start, model, design = variant.options.get("start"), self.model, self.design
        if isinstance(start, str) and start != "truth":
            (other,) = (i for i, candidate in enumerate(design.variants) if candidate.label == start)
            firsts = [self.output(other, name) for name in model.unknown]
            sizes = map(design.size, model.unknown)
            return optimise.FROM_SERIES, [f + i * FIELDS for f, n in zip(firsts, sizes, strict=True) for i in range(n)]
        if start is not None:
            given = [
                self.sampling.named(name)
                if start == "truth"
                else self.wiring.constant(np.broadcast_to(start[name], design.shapes[name]).astype(float).tolist())
                for name in model.unknown
            ]
            return optimise.FROM_WORDS, [word for argument in given if argument for word in elements(argument)]
        if "start" not in model.hooks:
            return optimise.SEARCH, [0]
        self.sampling.on_data.append(call := self.start_from_data())
        return optimise.FROM_SERIES, list(range(call.out, call.out + call.outputs * FIELDS, FIELDS))

    def start_from_data(self) -> Call:
        function, count = self.model.hooks["start"], self.design.unknown_count
        for name in set(arguments(function)) & set(self.model.unknown):
            raise InputError(
                f"@{self.model.name}.start takes the unknown parameter {name}, so mle would read the truth. "
                'Start from the data alone, or give mle the option start = "truth".'
            )
        bound = self.sampling.bind(function, data=True, rng="start")
        return self.sampling.estimator(function, bound, self.model.jit, self.new_outputs(count), count)

    def steps(self) -> list[Call]:
        """All the program's steps, in order. Formulas precede the steps on data, which may start from them."""
        sampling = self.sampling
        if sampling.on_data and not sampling.on_data[-1].inner and sampling.draws_afresh:
            sampling.on_data[-1].shares = False
        drawing = sampling.feeder(sampling.on_data)
        first = len(drawing) - bool(sampling.on_data)
        return [*sampling.before, *drawing[:first], *sampling.on_statistic, *drawing[first:], *sampling.after]
