"""The steps that read a model's log-likelihood: its derivatives at the truth, and its maximum."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from estilab.compiler import kernel
from estilab.errors import InputError
from estilab.fit import anchors, derivatives, differencing, optimise, search
from estilab.fit.climb import CLIMBER
from estilab.functions import arguments
from estilab.kernels.block import fixed_stage
from estilab.models import Model
from estilab.models.catalogue import METHODS
from estilab.programs import Design, Values, Variant
from estilab.programs.binding import DATA
from estilab.programs.sampling import Sampling
from estilab.programs.wiring import Argument, Arguments, Call, elements


def _search_range(model: Model, name: str) -> tuple[float, ...]:
    """The walls of a climb, the span in which a search looks, the period if that is one, and what counts as infinite.

    Bounds that span a whole period are no walls: a peak just past one is the same as one just inside the other.
    """
    low, high, period = model.range_of(name)
    limitless = model.limitless.get(name, np.inf)
    if period == np.inf:
        return low, min(high, limitless), low, high, np.inf, limitless
    first = low if low > -np.inf else high - period if high < np.inf else -period / 2
    return low - period / 4, high + period / 4, first, first + period, period, limitless


class LikelihoodSteps:
    """`design` is that of the model to be fitted, which need not be the one that draws the data."""

    def __init__(self, sampling: Sampling, design: Design | None = None) -> None:
        self._sampling, self._design = sampling, design or sampling.design
        self._model = self._design.model
        self._binding, self._wiring = sampling.binding, sampling.wiring

    @cached_property
    def point(self) -> Arguments:
        """Words for trial values of the unknown parameters, apart from the true ones."""
        kinds, shapes = self._design.kinds, self._design.shapes
        return {name: self._wiring.word(kinds[name], None, shapes[name]) for name in self._model.unknown}

    @property
    def true_words(self) -> list[int]:
        return [word for name in self._model.unknown for word in elements(self._binding.named(name))]

    @cached_property
    def places(self) -> Argument:
        return self._wiring.places([word for argument in self.point.values() for word in elements(argument)])

    def at(self, point: Arguments) -> Call:
        """The log-likelihood. A parameter that the point leaves out has its true value."""
        assert self._model.likelihood
        function = self._model.likelihood.logarithm
        taken = self._binding.bind(function, point, data=True)
        return self._sampling.scalar(function, taken, self._model.jit, self._wiring.series(1))

    def on_one_data_set(self, call: Call) -> Call:
        """For a step that reads the log-likelihood many times."""
        return call

    @cached_property
    def at_point(self) -> Call:
        """One step for the search and its climber, so that an exception in either is found under one series."""
        return self.at(self.point)

    def climber(self, variant: Variant) -> Call:
        """A step whose stage has the signature CLIMBER."""
        return Call(fixed_stage(differencing.summit, CLIMBER), inner=[self.at_point])

    @cached_property
    def _searcher(self) -> Call:
        return Call(kernel("search", lambda: search.search, search.SEARCHER).address, inner=[self._anchors()])

    def _anchors(self) -> Call:
        """Compiled if the log-likelihood is, and the data allow it."""
        taken, out = {"x": DATA}, self._wiring.outputs(anchors.ANCHORS)
        if self._model.jit:
            with suppress(InputError):
                call = self._sampling.estimator(anchors.of_compiled_data, taken, True, out, anchors.ANCHORS)
                return replace(call, copies_data=False)
        return self._sampling.estimator(anchors.of_any_data, taken, False, out, anchors.ANCHORS)

    def probe(self, directions: Callable[[Values], list[np.ndarray]], most: int) -> Call:
        """See `derivatives.probe`. Each cell has at most so many directions."""
        taken = [self.places, self._wiring.places(self.true_words), self._wiring.word("lookup", directions)]
        out = self._wiring.series(1 + 2 * most)
        return Call(fixed_stage(derivatives.probe), taken, out, inner=[self.at(self.point)])

    def maximum(
        self, variant: Variant, origin: int, starts: list[int], derived: list[str], out: int, count: int
    ) -> Call:
        """Its outputs are the unknown parameters, and then the `derived` targets."""
        model, options, wiring = self._model, variant.options, self._wiring
        sizes = list(map(self._design.size, model.unknown))
        ranges = np.repeat([_search_range(model, name) for name in model.unknown], sizes, axis=0)
        limits = np.array(ranges.T, float, order="C")
        method = METHODS.index(options["method"])
        climbs = options.get("starts") or int(origin != optimise.SEARCH)
        settings = (len(ranges), origin, climbs, method, options["tolerance"], options["max_iterations"])
        taken = [self.places, wiring.places(starts), wiring.word("lookup", lambda _: [limits])]
        taken += map(wiring.constant, settings)
        searcher = self._searcher if origin == optimise.SEARCH or climbs > 1 else Call(0)
        inner = [self.at_point, self.climber(variant), searcher, *(self.target(name, self.point) for name in derived)]
        return Call(fixed_stage(optimise.maximise), taken, out, count, inner=inner)

    def target(self, name: str, point: Arguments) -> Call:
        """A target at a point: compiled if it can be, since it runs for every trial."""
        function, size = self._model.targets[name].truth, self._design.size(name)
        assert function
        taken, out = self._binding.bind(function, point), self._wiring.outputs(size)
        try:
            return self._sampling.estimator(function, taken, self._model.jit, out, size)
        except InputError:
            return self._sampling.estimator(function, taken, False, out, size)

    def start_from_data(self) -> Call:
        function, count = self._model.starter, self._design.unknown_count
        assert function
        for name in set(arguments(function)) & set(self._model.unknown):
            raise InputError(
                f"@{self._model.name}.start takes the unknown parameter {name}, so mle would read the truth. "
                'Start from the data alone, or give mle the option start = "truth".'
            )
        taken = self._binding.bind(function, data=True, rng="start")
        return self._sampling.estimator(function, taken, self._model.jit, self._wiring.outputs(count), count)
