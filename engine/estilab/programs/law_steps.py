"""The steps for a model that returns a law: writing its parameters, and drawing its data."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from estilab.compiler import kernel, renamed
from estilab.compiler.usercode.digests import digest
from estilab.compiler.usercode.reach import Reach
from estilab.functions import Function, arguments
from estilab.kernels.block import fixed_stage
from estilab.laws import densities, drawing, plain, stages, stand_ins
from estilab.laws.law import Law, LawError, PartForm, parts_of
from estilab.laws.layout import ON_DRAWING, ON_WORK
from estilab.models.of_law import LawOf
from estilab.programs import Design, Values, for_each
from estilab.programs.binding import salt_of
from estilab.programs.layouts import layout, write_eta
from estilab.programs.stages import Compiled, on_lanes
from estilab.programs.wiring import ONES, Argument, Arguments, Call, elements
from estilab.programs.workspace import Workspace

if TYPE_CHECKING:
    from estilab.programs.sampling import Sampling


def _bare(form: PartForm) -> PartForm:
    """Without what only a view of the data needs, so that unlike models share their kernels."""
    return form._replace(family=form.element, dimensions=0, is_complex=False)


def _sampler(form: PartForm, alone: bool) -> int:
    if form.family is not form.element:
        return kernel(("rows", form.family), lambda: form.family.draw, ON_DRAWING).address
    form = _bare(form)._replace(written=())
    return kernel(("draw", form, alone), partial(drawing.part_sampler, form, alone), ON_DRAWING).address


def density_kernels(form: PartForm, purpose: str) -> dict[str, int]:
    """For a `Part`. See `densities.part_density`."""
    bare = _bare(form)._replace(written=()) if purpose.split()[-1] == "value" else _bare(form)
    field = purpose.split()[-1]
    found = {field: kernel(("density", bare, purpose), partial(densities.part_density, bare, purpose), ON_WORK).address}
    if form.family is not form.element:
        found["condition"] = kernel(("condition", form.family), lambda: form.family.condition, ON_WORK).address
    return found


class LawSteps:
    """`design` is that of the law's model, which need not be the one that draws the data."""

    def __init__(self, sampling: "Sampling", design: Design) -> None:
        assert design.form and design.model.law
        self._sampling, self._wiring, self._design = sampling, sampling.wiring, design
        self.form, self._function, self._law_of = design.form, design.model.law, LawOf(design.model)
        self.kernels: list[dict[str, int]] = [{} for _ in self.form.parts]  # by part. Steps add those that they need

    def _for_each_cell(self, build: Callable[[list[Law]], np.ndarray]) -> Argument:
        made_up = self._design.made_up

        def layouts(values: Values) -> list[np.ndarray]:
            columns = {
                name: values[name] for name in arguments(self._function) if name in values and name not in made_up
            }
            count = len(next(iter(values.values()), [0]))
            return for_each(lambda **cell: build(self._law_of.parts(cell | made_up)), columns, count)

        return self._wiring.word("places", layouts)

    @cached_property
    def layout(self) -> Argument:
        stretches = self._design.model.of_one_draw
        return self._for_each_cell(lambda laws: layout(laws, self.form.parts, self.kernels, stretches))

    @cached_property
    def layout_of_nodes(self) -> Argument:
        kernels = [density_kernels(form, "weighted value") for form in self.form.parts]

        def build(laws: list[Law]) -> np.ndarray:
            spread, x, weights = zip(*map(plain.nodes, laws), strict=True)
            return layout(
                spread, self.form.parts, kernels, False, nodes=np.concatenate(x), weights=np.concatenate(weights)
            )

        return self._for_each_cell(build)

    def new_work(self) -> int:
        """A word for the address of a `Work`."""
        return self._wiring.word("int", None).slot

    def writer(self, point: Arguments, work: int) -> Call:
        """The step that writes η, with the true value of any parameter that the point leaves out."""
        sampling, model, taken = self._sampling, self._design.model, self._sampling.binding.bind(self._function, point)
        if self.form.direct:
            words = self._wiring.places([taken[name].slot for name in model.unknown])
            given = [words, self._wiring.places(self.form.direct), self._wiring.constant(len(self.form.direct))]
            return Call(fixed_stage(stages.write_directly), given, word=work)
        call = Call(0, list(taken.values()), word=work, name=self._function.__name__)
        call.out = -1 if point else 0  # what it raises away from the truth is no fault of the model's
        if sampling.compiles(model.jit, self._function):
            compiled = Compiled(self._function, taken, self._design.learnt, stand_in=stand_ins.compiled)
            call.stage = compiled.stage(stages.parameter_writer)
        else:
            call.stage = sampling.python.stage(
                partial(self._write, sampling.python.caller(self._law_of, taken, call), work)
            )
        return call

    def _write(self, evaluate: Callable[[Workspace, int], object], word: int, w: Workspace, step: int) -> int:
        try:
            laws = parts_of(evaluate(w, w.index))
            if not write_eta(w.cell.item(word), laws):
                raise LawError("the law's families and shapes may not depend on unknown or drawn parameters")
            for law in laws if w.block["tracing"] and self._design.model.priors else ():
                law.check()
        except (Exception, SystemExit) as error:
            w.tracebacks[0] = error
            return 0
        return 1

    @cached_property
    def view(self) -> Function:
        """Gives the drawn numbers as a data set, from the arguments in `viewed`."""
        container = self.form.container
        forms = [
            (form.dimensions, form.is_complex, form.is_censored, form.element.discrete) for form in self.form.parts
        ]
        made_for = digest(Reach((repr(forms), container), jit=False))
        return renamed(stages.viewer(self.form.parts, container), made_for)

    @cached_property
    def viewed(self) -> Arguments:
        is_allowed = self._wiring.series(1) if self._design.model.priors else ONES
        return {"values": Argument("values"), "layout": self.layout, "is_allowed": Argument("number", is_allowed)}

    def _need_samplers(self, alone: bool) -> None:
        for kernels, form in zip(self.kernels, self.form.parts, strict=True):
            kernels["draw"] = _sampler(form, alone)

    def drawing_into(self, value: Argument, rng: Argument) -> Call:
        """For a prior: the step that draws its parameter."""
        self._need_samplers(alone=True)
        work, own = self.new_work(), elements(value)
        writers = [self.writer({}, work)] if self._design.model.priors else []
        taken = [self.layout, rng, Argument("float", own.start)]
        return Call(fixed_stage(stages.draw_one), taken, self._wiring.series(1), len(own), word=work, inner=writers)

    def drawing(self, name: str) -> Call:
        """From the stream of that name: a step for each trial if parameters are drawn, and otherwise one on lanes."""
        binding, alone = self._sampling.binding, bool(self._design.model.priors)
        self._need_samplers(alone)
        if not alone:
            taken = binding.bind(drawing.draw_parts, {"layout": self.layout})
            return on_lanes(drawing.draw_parts, taken, salt=salt_of(name))
        work, out = self.new_work(), self.viewed["is_allowed"].slot
        taken_alone = [self.layout, binding.rng(name)]
        return Call(fixed_stage(stages.draw_one), taken_alone, out, word=work, inner=[self.writer({}, work)])
