"""The steps that read a law's log-likelihood, and those that fit a family directly."""

from dataclasses import replace
from functools import cached_property, partial
from math import inf

import numpy as np

from estilab.compiler import kernel
from estilab.compiler.memory import array_at
from estilab.fit import differencing, direct, law_climber, mapped, moments, newton
from estilab.fit.climb import CLIMBER, Climb
from estilab.fit.objectives import Problem
from estilab.kernels import STAGE, Step, loop
from estilab.kernels.block import fixed_stage
from estilab.laws import plain, stages
from estilab.laws.family import LINE
from estilab.laws.layout import MOST_PARAMETERS
from estilab.models import STOPPING
from estilab.programs import Design, Variant
from estilab.programs.law_steps import LawSteps, density_kernels
from estilab.programs.layouts import integers, records
from estilab.programs.likelihood import LikelihoodSteps
from estilab.programs.sampling import Sampling
from estilab.programs.stages import on_lanes
from estilab.programs.wiring import Argument, Arguments, Call
from estilab.programs.workspace import Workspace

_MOST_STARTS = 40  # by default, for a lone location, whose likelihood may peak near any observation
_SOME_STARTS = 9


class LawLikelihood(LikelihoodSteps):
    def __init__(self, sampling: Sampling, design: Design) -> None:
        super().__init__(sampling, design)
        self._law = sampling.law if sampling.law and design is sampling.design else LawSteps(sampling, design)
        self._form, self._work = self._law.form, self._law.new_work()

    def _need(self, purpose: str) -> None:
        for kernels, form in zip(self._law.kernels, self._form.parts, strict=True):
            kernels |= density_kernels(form, purpose)

    def on_one_data_set(self, call: Call) -> Call:
        """The same step, with a `Work` on the trial's data."""
        data = self._sampling.lent_to("mle")
        stage = kernel(("holder", data.identity), lambda: stages.holder(data.numba), STAGE, foreign=True).address
        return Call(stage, [self._law.layout], call.out, call.outputs, word=self._work, inner=[call])

    def at(self, point: Arguments) -> Call:
        self._need("value")
        writer = self._law.writer(point, self._work)
        return self.on_one_data_set(
            Call(fixed_stage(stages.of_data), out=self._wiring.series(1), word=self._work, inner=[writer])
        )

    @property
    def has_expectation(self) -> bool:
        return not self._model.priors and all(map(plain.has_nodes, self._form.parts))

    def expected_at(self, point: Arguments) -> Call:
        work, layout = self._law.new_work(), self._law.layout_of_nodes
        writer = self._law.writer(point, work)
        return Call(fixed_stage(stages.expected), [layout], self._wiring.series(1), word=work, inner=[writer])

    def _deferred_differencing(self) -> Call:
        """That climber is slow to compile, and many laws never need it. So its first call compiles it."""

        def first_call(w: Workspace, climb: int) -> int:
            step = array_at(int(array_at(climb, 1, Climb.dtype)["step"][0]), 1, Step.dtype)
            step["stage"] = stage = fixed_stage(differencing.summit, CLIMBER)
            return loop.stage_caller()(stage, w.address, climb)

        return Call(self._sampling.python.stage(first_call, runs_users_code=False), inner=[self.at_point])

    def climber(self, variant: Variant) -> Call:
        if variant.options["method"] != "newton":
            return super().climber(variant)
        fallback = self._deferred_differencing() if self._sampling.is_all_compiled else super().climber(variant)
        parts, kind = self._form.parts, law_climber.SMOOTH
        if any(list(part.element.parameters)[i] in part.element.rough for part in parts for i in part.written):
            kind = law_climber.ROUGH
        elif any(part.element.walls(part.written) for part in parts):
            kind = law_climber.WALLED
        for purpose in (
            ["derivatives"] if kind == law_climber.SMOOTH else ["derivatives", "soft_value", "soft_derivatives"]
        ):
            self._need(purpose)
        own = [fixed_stage(stage, newton.ON_ASCENT) for stage in (newton.ascend, mapped.objective, mapped.note_step)]
        taken = list(map(self._wiring.constant, [*own, kind]))
        inner = [self._law.writer(self.point, self._work), fallback]
        return Call(fixed_stage(law_climber.climb, CLIMBER), taken, word=self._work, inner=inner)

    def maximum(
        self, variant: Variant, origin: int, starts: list[int], derived: list[str], out: int, count: int
    ) -> Call:
        return self.on_one_data_set(super().maximum(variant, origin, starts, derived, out, count))

    @cached_property
    def _problem(self) -> Problem:
        assert self._form.direct
        return Problem(self._form.parts[0]._replace(dimensions=0, written=()), self._form.direct)

    @cached_property
    def _limits(self) -> dict[int, tuple[float, float]]:
        """By slot."""
        return {i: self._model.limits[name] for i, name in zip(self._problem.unknown, self._model.unknown, strict=True)}

    def is_direct(self, variant: Variant) -> bool:
        has_start = variant.options.get("start") is not None or self._model.starter
        if not self._form.direct or variant.options["method"] != "newton" or has_start:
            return False
        if self._problem.form.is_censored and self._problem.finals:  # which a start gives only for whole data
            return False
        return not any(final.scales and self._limits[i] != LINE for i, final in self._problem.finals.items())

    def _ranges(self, problem: Problem) -> dict[str, np.ndarray]:
        """The arrays of a `Fitter`. The model's `bounds` are for `mle` alone."""
        limits, climbed, ranges = self._limits, problem.climbed, list(problem.form.element.parameters.values())
        if problem.by_moments:
            limits = {i: (ranges[i].low, ranges[i].high) for i in limits}
        names = dict(zip(problem.unknown, self._model.unknown, strict=True))
        limitless = np.log([self._model.limitless.get(names[i], inf) for i in climbed])
        with np.errstate(divide="ignore"):
            low, high = (
                np.array([problem.coordinate(i, np.float64(limits[i][end])) for i in climbed]) for end in (0, 1)
            )
        return {
            "low": low,
            "high": np.minimum(high, limitless),
            "longest": np.array(list(map(problem.longest_step, climbed))),
            "limitless": limitless,
            "finals": np.array([limits.get(i, LINE) for i in range(MOST_PARAMETERS)], float),
            "coordinates": integers([climbed.index(i) if i in climbed else -1 for i in problem.unknown]),
        }

    def _fitter(self, variant: Variant, by_moments: bool) -> Argument:
        problem, starts = replace(self._problem, by_moments=by_moments), variant.options.get("starts") or 0
        family = problem.form.element
        unknown = [list(family.parameters)[i] for i in problem.unknown]
        has_rivals = bool(problem.climbed) and (by_moments or family.has_rivals(unknown))
        most = 1 if not has_rivals else _MOST_STARTS if family.symmetric and unknown == ["loc"] else _SOME_STARTS

        def stage(name: str) -> int:
            return kernel((name, problem), partial(problem.stage, name), newton.ON_ASCENT).address

        fitter = {
            "ascend": fixed_stage(newton.ascend, newton.ON_ASCENT),
            "note": fixed_stage(direct.note_step, newton.ON_ASCENT),
            "start": stage("starts" if (starts or most) > 1 else "start"),
            "objective": stage("objective"),
            "finish": stage("finish"),
            "unknown": len(unknown),
            "k": len(problem.climbed),
            "numbers_each": 1 + problem.form.is_censored,
            "keeps_logarithms": problem.keeps_logarithms,
            "starts": starts,
            "most_starts": most,
            "least_value": moments.LEAST_VALUE if by_moments else -inf,
            "tolerance": variant.options.get("tolerance", STOPPING["tolerance"].default),
            "limit": variant.options.get("max_iterations", STOPPING["max_iterations"].default),
        }
        record = records(direct.Fitter, fitter | self._ranges(problem))
        return self._wiring.word("places", lambda _: [record])

    def _direct(self, variant: Variant, by_moments: bool) -> dict[str, Argument]:
        stage = self._wiring.constant(fixed_stage(direct.climb_from_each_start, direct.ON_FIT))
        return {"stage": stage, "fitter": self._fitter(variant, by_moments), "layout": self._law.layout}

    def direct_on_lanes(self, variant: Variant, by_moments: bool, out: int) -> Call:
        given = self._direct(variant, by_moments) | {"out": Argument("out", out)}
        return on_lanes(direct.side_by_side, self._binding.bind(direct.side_by_side, given), out)

    def direct_alone(self, variant: Variant, by_moments: bool, derived: list[str], out: int, count: int) -> Call:
        taken = [*self._direct(variant, by_moments).values(), self.places]
        inner = [self.target(name, self.point) for name in derived]
        return self.on_one_data_set(Call(fixed_stage(direct.alone), taken, out, count, word=self._work, inner=inner))


def likelihood_steps(sampling: Sampling, design: Design) -> LikelihoodSteps:
    is_compiled_law = design.form and not design.form.through_scipy
    return LawLikelihood(sampling, design) if is_compiled_law else LikelihoodSteps(sampling, design)
