"""The steps that draw a design's data, and those that run a function on each trial."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import numpy as np
from numba import types

from estilab.compiler import lending
from estilab.compiler.usercode.compiling import uncompiled
from estilab.errors import InputError
from estilab.functions import Function, apply, like
from estilab.kernels import trial_stages
from estilab.kernels.block import fixed_stage
from estilab.models import Model
from estilab.models.parts import LawSampler
from estilab.models.priors import Priors
from estilab.programs import STATISTIC, Design, randomness, stages
from estilab.programs.binding import DATA, Binding, salt_of
from estilab.programs.fixed_seed import FixedSeed
from estilab.programs.law_steps import LawSteps
from estilab.programs.python_steps import Around, PythonSteps
from estilab.programs.stages import VECTOR, Compiled, DataType, on_lanes
from estilab.programs.wiring import Argument, Arguments, Call, Pipeline, elements
from estilab.programs.workspace import Workspace


def _all_values(values: np.ndarray) -> np.ndarray:
    return values


def _nothing() -> int:
    return 0


def _takes_data(taken: Arguments) -> bool:
    return any(argument.kind == DATA.kind for argument in taken.values())


def example_data(model: Model, cell: Mapping[str, object]) -> object:
    """One data set, drawn by the model's Python functions outside any run."""
    values = {**cell, "rng": np.random.default_rng(0)}
    try:
        with randomness.seeded(model.foreign_functions()), warnings.catch_warnings(action="ignore"):
            return apply(model.sampler.draw, Priors(model).one(values))
    except (Exception, SystemExit) as error:
        raise InputError(f"model {model.name!r} raised {type(error).__name__}: {error}") from error


class Sampling:
    """`plain` are users' functions to run as Python, through `around`. `given` is a data set in place of drawn ones.

    Runs of 2**run_bits trials have the same drawn parameters.
    """

    def __init__(
        self,
        design: Design,
        plain: Collection[Function] = (),
        run_bits: int = 0,
        given: object = None,
        around: Around | None = None,
    ) -> None:
        self.design, self.model, self.binding = design, design.model, Binding(design)
        self.wiring, self.python = self.binding.wiring, PythonSteps(self.binding.wiring, around)
        self._plain, self._given, self._run_bits = plain, given, run_bits
        self.reads_data = self._lends = False
        self._random_targets: dict[str, tuple[Argument, Call]] = {}
        self._kept: dict[tuple[str, int], Call] = {}
        self.law = LawSteps(self, design) if isinstance(self.model.sampler, LawSampler) else None

    def compiles(self, jit: bool, function: Function) -> bool:
        return jit and function not in self._plain

    @property
    def is_all_compiled(self) -> bool:
        return not (self._plain or self.design.needs_processes)

    def _in_python(self, function: Function, jit: bool) -> Function:
        return uncompiled(function) if jit and function in self._plain else function

    def estimator(
        self, function: Function, taken: Arguments, jit: bool, out: int, outputs: int, label: str = ""
    ) -> Call:
        """A step that fills outputs."""
        call = Call(0, list(taken.values()), out, outputs, _takes_data(taken), name=function.__name__, label=label)
        if self.compiles(jit, function):
            call.stage = self._compiled(function, taken).stage(trial_stages.estimator)
        else:
            call.stage = fixed_stage(trial_stages.python_estimator)
            call.global_seeds = self.binding.rng(f"global {function.__name__}").slot
            call.python = Call(self.python.estimator(self._in_python(function, jit), taken, call))
            self._note_python(taken)
        return call

    def scalar(self, function: Function, taken: Arguments, jit: bool, out: int) -> Call:
        """A step that fills one series."""
        call = Call(0, list(taken.values()), out, copies_data=_takes_data(taken), name=function.__name__)
        if self.compiles(jit, function):
            call.stage = self._compiled(function, taken).stage(trial_stages.scalar)
        else:
            call.global_seeds = self.binding.rng(f"global {function.__name__}").slot
            call.stage = self.python.scalar(self._in_python(function, jit), taken, call)
            self._note_python(taken)
        return call

    def _value(self, function: Function, taken: Arguments, jit: bool, into: Argument) -> Call:
        """A step that fills a value's words."""
        own = elements(into)
        call = Call(0, list(taken.values()), outputs=len(own), word=own.start, name=function.__name__)
        if self.compiles(jit, function):
            call.stage = self._compiled(function, taken).stage(trial_stages.value)
        else:
            call.global_seeds = self.binding.rng(f"global {function.__name__}", self._run_bits).slot
            call.stage = self.python.value(self._in_python(function, jit), taken, call, into.kind)
        return call

    def random_value(self, name: str) -> Argument:
        """The words that hold a drawn parameter in the current trial, or a target that depends on one."""
        if name in self.model.priors:
            return self.binding.named(name)
        if name not in self._random_targets:
            function = self.model.targets[name].truth
            into = self.wiring.word(self.design.kind(name), None, self.design.shapes[name])
            assert function
            try:
                call = self._value(function, self.binding.bind(function), self.model.jit, into)
            except InputError:  # a target need not compile
                call = self._value(function, self.binding.bind(function), False, into)
            self._random_targets[name] = into, call
        return self._random_targets[name][0]

    def kept(self, name: str, count: int | None = None) -> int:
        """The first of the series that keep such a value's numbers, or its first few, for every trial."""
        own = elements(self.random_value(name))[:count]
        if (name, len(own)) not in self._kept:
            stage = fixed_stage(trial_stages.keep_words)
            self._kept[name, len(own)] = Call(stage, (), self.wiring.series(len(own)), len(own), word=own.start)
        return self._kept[name, len(own)].out

    def spy(self, seen: dict[int, object]) -> Call:
        """A step that keeps each data set, by its place in the series."""
        self._note_python({"x": DATA})
        return Call(self.python.stage(lambda w, step: seen.update({w.index: self.python.data(w)})))

    def _note_python(self, taken: Arguments) -> None:
        if _takes_data(taken) and self._source:
            self.python.fetch_by(stages.fetcher(self._data_of_source))

    def _compiled(self, function: Function, taken: Arguments) -> Compiled:
        data = self.lent_to(function.__name__) if _takes_data(taken) else stages.NO_DATA
        return Compiled(function, taken, self.design.learnt, data)

    def lent_to(self, name: str) -> DataType:
        """The type of the data sets that a compiled step gets."""
        if self._source:
            return self._data_of_source
        if self._python_type is None:
            raise InputError(
                f"{name} is compiled, but model {self.model.name!r} gives a "
                f"{self._data_type[1]}. Return an array or a named tuple of arrays, or use jit=False."
            )
        self._lends = True
        return self._python_type

    @property
    def _sampler(self) -> Function:
        """What gives each data set. One on lanes has drawn its numbers already."""
        if self.law:
            return self.law.view
        return self.model.sampler.view or _all_values if self.model.sampler.on_lanes else self.model.sampler.draw

    def _taken_by_sampler(self, stream: str = "") -> Arguments:
        return self.law.viewed if self.law else self.binding.bind(self._sampler, rng=stream)

    @property
    def _data_of_source(self) -> DataType:
        return self._source.result if self._source and self._sampler is not _all_values else VECTOR

    @property
    def holds_data(self) -> bool:
        """Whether a block's data sets must be stored."""
        return self.reads_data and self.model.sampler.on_lanes and self._given is None

    @cached_property
    def _source(self) -> Compiled | None:
        """The compiled function that gives each data set, if there is one."""
        if self._given is not None or not (self.law or self.compiles(self.model.jit, self._sampler)):
            return None
        return Compiled(self._sampler, self._taken_by_sampler(), self.design.learnt)

    @cached_property
    def _data_type(self) -> tuple[types.Type | None, str]:
        """Of the data sets that Python gives: Numba's type, if it has one, and Python's name for it."""
        if self._given is not None:
            return stages.type_of(self._given), type(self._given).__name__
        if self.model.jit:
            drawn = Compiled(self._sampler, self.binding.bind(self._sampler), self.design.learnt)
            return drawn.result.numba, ""
        if "data type" not in self.design.learnt:  # once for all processes, since the model may be slow
            example = example_data(self.model, self.design.example)
            self.design.learnt["data type"] = stages.type_of(example), type(example).__name__
        return self.design.learnt["data type"]

    @cached_property
    def _python_type(self) -> DataType | None:
        kind = self._data_type[0]
        return kind and DataType((str(kind), getattr(kind, "fields", None)), lambda: kind)

    def ordered(self, pipeline: Pipeline) -> list[Call]:
        """All of a program's steps. Formulas precede the steps on data, which may start from them."""
        on_data = pipeline.on_data
        if on_data and not on_data[-1].inner and self._source:  # each data set is new, and this is its last reader
            on_data[-1].copies_data = False
        self.reads_data |= any(taken.kind == "sample" for call in pipeline.on_statistic for taken in call.arguments)
        drawing = self.feeder(on_data, between=pipeline.on_statistic)
        return [*self.binding.seeding, *drawing, *pipeline.after]

    def feeder(self, steps: list[Call], name: str = "", between: Sequence[Call] = ()) -> list[Call]:
        """The steps that draw data, from the stream of that name, and run `steps` on each data set."""
        calls, draws = list(between), [*self._draws(), *self._kept.values()] if steps else []
        if self.law and self._given is None:
            (draws if self.model.priors else calls).insert(len(draws), self.law.drawing(name))
        elif self.model.sampler.on_lanes and self._given is None:
            draw = self.model.statistic.draw if self.design.route == STATISTIC else self.model.sampler.draw
            assert draw
            first = min((argument.slot for argument in self.binding.statistic.values()), default=0)
            calls.insert(0, on_lanes(draw, self.binding.bind(draw), first, salt=salt_of(name)))
        if steps:
            self.reads_data = True
            feeder = Call(0, inner=[*draws, *steps], draws=len(draws), name=self._sampler.__name__)
            taken = {} if self._given is not None else self._taken_by_sampler(name)
            if self._source:
                feeder.stage, feeder.arguments = self._source.stage(trial_stages.feeder), list(taken.values())
            else:
                feeder.stage = fixed_stage(trial_stages.python_feeder)
                feeder.python = Call(self._python_model(taken, feeder, name))
            calls.append(feeder)
        return calls

    def for_each_trial(self, steps: list[Call]) -> Call:
        """A step that runs others, which need no data, on each trial. What they read of its draws is drawn again."""
        read = {argument.slot for step in steps for argument in step.arguments}
        random = [*map(self.binding.named, self.model.priors), *(into for into, _ in self._random_targets.values())]
        needs_draws = any(step.inner for step in steps) or any(argument.slot in read for argument in random)
        draws = self._draws() if needs_draws else []
        return Call(Compiled(_nothing, {}, {}).stage(trial_stages.feeder), inner=draws + steps, draws=len(draws))

    def _draws(self) -> list[Call]:
        return [*map(self._draw, self.model.priors), *(call for _, call in self._random_targets.values())]

    def _draw(self, name: str) -> Call:
        rng = self.binding.rng(f"draw {name}", self._run_bits)
        into = self.binding.named(name)
        prior = self.design.priors.get(name)
        if prior and isinstance(prior.model.sampler, LawSampler):
            return LawSteps(self, prior).drawing_into(into, rng)
        function, jit = (prior.model.sampler.draw, False) if prior else (self.model.priors[name], self.model.jit)
        return self._value(function, self.binding.bind(function, {"rng": rng}), jit, into)

    def _python_model(self, taken: Arguments, feeder: Call, name: str) -> int:
        feeder.global_seeds = self.binding.rng(f"global data {name}").slot
        draw = self.python.caller(self._in_python(self._sampler, self.model.jit), taken, feeder)
        repeats = None if self.model.jit or self._given is not None else FixedSeed.watch(self.model, taken["rng"])
        data_type = self._python_type if self._lends else None
        lend = data_type and stages.server(data_type)

        def body(w: Workspace, step: int) -> int:
            try:
                w.datum = draw(w, w.index) if self._given is None else self._given
            except (Exception, SystemExit) as error:
                w.caught(0, error)
                return 1
            if repeats:
                repeats.check(w)
            if not (lend and data_type):
                return 0
            data, kind = w.datum, stages.type_of(w.datum)
            if kind != data_type.numba:
                if kind is None or lending.owned_type(kind) != data_type.numba:
                    raise InputError(
                        f"model {self.model.name!r} gave a {kind or type(data).__name__} after a "
                        f"{data_type.numba}. Compiled estimators need one type of data set."
                    )
                data = _contiguous(data)
            lend(w.address, step, data)
            return -1

        return self.python.stage(body)


def _contiguous(data: object) -> object:
    if isinstance(data, tuple):
        return like(data, map(_contiguous, data))
    return np.array(data, order="C") if isinstance(data, np.ndarray) else data
