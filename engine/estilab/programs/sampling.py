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
from estilab.models import Model
from estilab.models.parts import LawSampler
from estilab.programs import STATISTIC, Design, randomness, stages
from estilab.programs.binding import DATA, Binding, salt_of
from estilab.programs.fixed_seed import FixedSeed
from estilab.programs.law_steps import LawSteps
from estilab.programs.python_steps import Around, PythonSteps
from estilab.programs.stages import VECTOR, Compiled, DataType, on_lanes
from estilab.programs.wiring import Arguments, Call, Pipeline
from estilab.programs.workspace import Workspace


def _all_values(values: np.ndarray) -> np.ndarray:
    return values


def _nothing() -> int:
    return 0


def _takes_data(taken: Arguments) -> bool:
    return any(argument.kind == DATA.kind for argument in taken.values())


def with_drawn(model: Model, values: Mapping[str, object]) -> dict[str, object]:
    """And the drawn parameters that are not among them, by the model's Python functions. The values include `rng`."""
    found = dict(values)
    for name in (name for name in model.priors if name not in values):
        found[name] = apply(model.priors[name], found)
    return found


def example_data(model: Model, cell: Mapping[str, object]) -> object:
    """One data set, drawn by the model's Python functions outside any run."""
    values = {**cell, "rng": np.random.default_rng(0)}
    try:
        with randomness.seeded(model.foreign_functions()), warnings.catch_warnings(action="ignore"):
            return apply(model.sampler.draw, with_drawn(model, values))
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
            call.stage = stages.fixed_stage(trial_stages.python_estimator)
            call.global_seeds = self.binding.rng(f"global {function.__name__}").slot
            call.python = Call(self.python.estimator(self._in_python(function, jit), taken, call))
            self._note_python(taken)
        return call

    def scalar(self, function: Function, taken: Arguments, jit: bool, out: int, word: int = 0) -> Call:
        """A step that fills one series."""
        call = Call(0, list(taken.values()), out, copies_data=_takes_data(taken), word=word, name=function.__name__)
        if self.compiles(jit, function):
            call.stage = self._compiled(function, taken).stage(trial_stages.scalar)
        else:
            call.global_seeds = self.binding.rng(f"global {function.__name__}", self._run_bits if word else 0).slot
            call.stage = self.python.scalar(self._in_python(function, jit), taken, call)
            self._note_python(taken)
        return call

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
        calls, draws = list(between), self._draws() if steps else []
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
                feeder.stage = stages.fixed_stage(trial_stages.python_feeder)
                feeder.python = Call(self._python_model(taken, feeder, name))
            calls.append(feeder)
        return calls

    def for_each_trial(self, steps: list[Call]) -> Call:
        """A step that runs others, which need no data, on each trial."""
        draws = self._draws()
        return Call(Compiled(_nothing, {}, {}).stage(trial_stages.feeder), inner=draws + steps, draws=len(draws))

    def _draws(self) -> list[Call]:
        calls = []
        for name, draw in self.model.priors.items():
            taken = self.binding.bind(draw, {"rng": self.binding.rng(f"draw {name}", self._run_bits)})
            series, word = self.binding.drawn[name], self.binding.named(name).slot
            calls.append(self.scalar(draw, taken, self.model.jit, series, word))
        return calls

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
                w.tracebacks[0] = error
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
