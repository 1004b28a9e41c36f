"""The steps that draw a design's data, and the names by which functions ask for values."""

import hashlib
from collections.abc import Callable, Collection, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from estilab.errors import InputError
from estilab.kernels import trial_stages
from estilab.kernels.lane_stages import seeds
from estilab.models.interface import apply, arguments, is_builtin
from estilab.programs import randomness, stages
from estilab.programs.design import STATISTIC, Design, Values
from estilab.programs.fixed_seed import FixedSeed
from estilab.programs.python_steps import PythonSteps
from estilab.programs.stages import VECTOR, Bound, Compiled, DataType, on_lanes
from estilab.programs.wiring import Argument, Call, Wiring, for_each
from estilab.programs.workspace import Workspace
from estilab.usercode.compiling import uncompiled

DATA = Argument("given")
_SUPPLIED = {  # to this package's own functions
    "stream": "stream",
    "data": "sink",
    "tables": "tables",
    "scratch": "scratch",
    "sample": "sample",
    "values": "values",
    "block": "block",
    "at": "at",
}


def _all_values(values: np.ndarray) -> np.ndarray:
    return values


def _nothing() -> int:
    return 0


def _takes_data(bound: Bound) -> bool:
    return any(argument.kind == DATA.kind for argument in bound.values())


def salt_of(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), "little", signed=True)


def tables(function: Callable[..., Any], options: dict[str, Any], values: Values) -> list[Any]:
    """An array for each cell, from a function of its parameters and of options."""
    columns = {name: values[name] for name in arguments(function) if name not in options}
    return for_each(lambda **cell: apply(function, cell | options), columns, len(values["n"]))


class Sampling:
    """Collects a program's steps in groups: before the data, on the statistic, on each data set, and after."""

    def __init__(
        self, design: Design, plain: Collection[Callable[..., Any]] = (), sharing: int = 0, given: Any = None
    ) -> None:
        """`plain` are users' functions to run as Python. `given` is a data set to use in place of drawn ones."""
        self.design, self.model, self.plain, self.given = design, design.model, plain, given
        self.wiring = Wiring()
        self.python = PythonSteps(self.wiring)
        self.before: list[Call] = []
        self.on_statistic: list[Call] = []
        self.on_data: list[Call] = []
        self.after: list[Call] = []
        self.reads_data = self.calls_python = self._lends = False
        self._named: dict[str, Argument] = {}
        self._rngs: dict[str, Argument] = {}
        self._sharing = sharing
        self.drawn = {name: self.wiring.series(1) for name in self.model.draws}
        self.statistic: dict[str, Argument] = {}
        for name in self.model.statistic:
            shape = design.shapes[self.model.vector_statistic[name]] if name in self.model.vector_statistic else ()
            first = self.wiring.series(int(np.prod(shape)))
            self.statistic[name] = Argument("columns" if shape else "lanes", first, shape)

    def compiles(self, jit: bool, function: Callable[..., Any]) -> bool:
        return jit and function not in self.plain

    def _in_python(self, function: Callable[..., Any], jit: bool) -> Callable[..., Any]:
        return uncompiled(function) if jit and function in self.plain else function

    def rng(self, name: str, sharing: int = 0) -> Argument:
        """A stream for each trial, keyed by a name. The data's own has the empty name."""
        if name not in self._rngs:
            self._rngs[name] = Argument("rng", self.wiring.series(4))
            details = {"salt": salt_of(name) if name else 0, "sharing": sharing}
            self.before.append(on_lanes(seeds, {"stream": Argument("stream")}, self._rngs[name].slot, **details))
        return self._rngs[name]

    def named(self, name: str) -> Argument | None:
        """A parameter, one of the model's constants, or the level."""
        if name not in self._named:
            design = self.design
            if name in design.kinds:
                source = None if name in self.drawn else lambda values: values[name]
                self._named[name] = self.wiring.word(design.kinds[name], source, design.shapes.get(name, ()))
            elif name in self.model.constants:
                self._named[name] = self.wiring.word("float", lambda values: self.constant(name, values))
            elif name in self.model.tables:
                self._named[name] = self.wiring.word("table", partial(tables, self.model.tables[name], {}))
            elif name == "level" or (name == "z" and self.model.builtin):
                self._named[name] = self.wiring.constant(float(self.constant(name, {})))
        return self._named.get(name)

    def constant(self, name: str, values: Values) -> Any:
        level = self.design.level
        if name in self.model.constants:
            return apply(self.model.constants[name], {**values, "level": level})
        return level if name == "level" else special.ndtri((1 + level) / 2)

    def bind(
        self, function: Callable[..., Any], given: Bound | None = None, *, data: bool = False, rng: str = ""
    ) -> Bound:
        """Find each of a function's arguments by its name. With `data`, the first is the data set."""
        own, bound = is_builtin(function), {}
        for place, (name, argument) in enumerate(arguments(function).items()):
            if data and place == 0:
                found: Argument | None = DATA
            elif given and name in given:
                found = given[name]
            elif name == "rng":
                found = self.rng(rng)
            elif own and name in _SUPPLIED:
                found = Argument(_SUPPLIED[name])
            elif own and name in self.statistic:
                found = self.statistic[name]
            else:
                found = self.named(name) if own or name in self.design.kinds or name == "level" else None
            if found is None and argument.default is argument.empty:
                known = ", ".join(self.design.kinds)
                raise InputError(
                    f"{function.__name__} takes {name!r}, which is neither an option nor a given parameter ({known})"
                )
            bound[name] = found or self.wiring.constant(argument.default)
        return bound

    def estimator(self, function: Callable[..., Any], bound: Bound, jit: bool, out: int, outputs: int) -> Call:
        """A step that fills outputs."""
        call = Call(0, list(bound.values()), out, outputs, shares=_takes_data(bound), name=function.__name__)
        if self.compiles(jit, function):
            call.stage = self._compiled(function, bound).stage(trial_stages.estimator)
        else:
            call.stage = stages.fixed_stage(trial_stages.python_estimator)
            call.global_seeds = self.rng(f"global {function.__name__}").slot
            call.python = Call(self.python.estimator(self._in_python(function, jit), bound, call))
            self._note_python(bound)
        return call

    def scalar(self, function: Callable[..., Any], bound: Bound, jit: bool, out: int, word: int = 0) -> Call:
        """A step that fills one series."""
        call = Call(0, list(bound.values()), out, shares=_takes_data(bound), word=word, name=function.__name__)
        if self.compiles(jit, function):
            call.stage = self._compiled(function, bound).stage(trial_stages.scalar)
        else:
            call.global_seeds = self.rng(f"global {function.__name__}", self._sharing if word else 0).slot
            call.stage = self.python.scalar(self._in_python(function, jit), bound, call)
            self._note_python(bound)
        return call

    def spy(self, seen: dict[int, Any]) -> Call:
        """A step that keeps each data set, by its place in the series."""
        self._note_python({"x": DATA})
        return Call(self.python.stage(lambda w, step: seen.update({w.index: self.python.data(w)})))

    def _note_python(self, bound: Bound) -> None:
        self.calls_python = True
        if _takes_data(bound) and self._source:
            self.python.fetch = stages.fetcher(self._source.result if self._views else VECTOR)

    def _compiled(self, function: Callable[..., Any], bound: Bound) -> Compiled:
        learnt = self.design.learnt
        if not _takes_data(bound):
            return Compiled(function, bound, learnt)
        if self._source:
            return Compiled(function, bound, learnt, self._source.result if self._views else VECTOR)
        if self._python_type is None:
            raise InputError(
                f"{function.__name__} is compiled, but model {self.model.name!r} gives a "
                f"{self._data_type[1]}. Return an array or a named tuple of arrays, or use jit=False."
            )
        self._lends = True
        return Compiled(function, bound, learnt, self._python_type)

    @property
    def _views(self) -> bool:
        return not self.model.builtin or "view" in self.model.hooks

    @property
    def _sampler(self) -> Callable[..., Any]:
        return self.model.sample or self.model.hooks.get("view", _all_values)

    @cached_property
    def _source(self) -> Compiled | None:
        """The compiled function that gives each data set, if there is one."""
        if self.given is not None or not self.compiles(self.model.jit, self._sampler):
            return None
        return Compiled(self._sampler, self.bind(self._sampler), self.design.learnt)

    @property
    def draws_afresh(self) -> bool:
        """Whether each data set is new memory, which its last reader may overwrite."""
        return self._source is not None

    @cached_property
    def _data_type(self) -> tuple[Any, str]:
        """Of the data sets that Python gives: Numba's type, if it has one, and Python's name for it."""
        if self.given is not None:
            return stages.type_of(self.given), type(self.given).__name__
        if self.model.jit:
            drawn = Compiled(self._sampler, self.bind(self._sampler), self.design.learnt)
            return drawn.result.numba, ""
        if "data type" not in self.design.learnt:  # once for all processes, since the model may be slow
            example = self._example()
            self.design.learnt["data type"] = stages.type_of(example), type(example).__name__
        return self.design.learnt["data type"]

    def _example(self) -> Any:
        values = {**self.design.example, "rng": np.random.default_rng(0)}
        try:
            with randomness.seeded(self.model.functions()):
                values |= {name: apply(draw, values) for name, draw in self.model.draws.items()}
                return apply(self._sampler, values)
        except (Exception, SystemExit) as error:
            raise InputError(f"model {self.model.name!r} raised {type(error).__name__}: {error}") from error

    @cached_property
    def _python_type(self) -> DataType | None:
        kind = self._data_type[0]
        return kind and stages.known_type(kind)

    def feeder(self, steps: list[Call], name: str = "") -> list[Call]:
        """The steps that draw data, from the stream of that name, and run `steps` on each data set."""
        calls = []
        if self.model.builtin and self.given is None:
            hook = self.model.hooks["draw_statistic" if self.design.route == STATISTIC else "observe"]
            first = min((argument.slot for argument in self.statistic.values()), default=0)
            calls.append(on_lanes(hook, self.bind(hook), first, salt=salt_of(name) if name else 0))
        if steps:
            self.reads_data = True
            draws = self._draws()
            feeder = Call(0, inner=[*draws, *steps], draws=len(draws), name=self._sampler.__name__)
            bound = {} if self.given is not None else self.bind(self._sampler, rng=name)
            if self._source:
                feeder.stage, feeder.arguments = self._source.stage(trial_stages.feeder), list(bound.values())
            else:
                feeder.stage = stages.fixed_stage(trial_stages.python_feeder)
                feeder.python = Call(self._python_model(bound, feeder, name))
            calls.append(feeder)
        return calls

    def for_each_trial(self, steps: list[Call]) -> Call:
        """A step that runs others, which need no data, on each trial."""
        draws = self._draws()
        return Call(Compiled(_nothing, {}, {}).stage(trial_stages.feeder), inner=draws + steps, draws=len(draws))

    def _draws(self) -> list[Call]:
        calls = []
        for name, draw in self.model.draws.items():
            bound = self.bind(draw, {"rng": self.rng(f"draw {name}", self._sharing)})
            word = self.named(name)
            assert word is not None
            calls.append(self.scalar(draw, bound, self.model.jit, self.drawn[name], word.slot))
        return calls

    def _python_model(self, bound: Bound, feeder: Call, name: str) -> int:
        self.calls_python = True
        feeder.global_seeds = self.rng(f"global data {name}").slot
        draw = self.python.caller(self._in_python(self._sampler, self.model.jit), bound, feeder)
        repeats = None if self.model.jit or self.given is not None else FixedSeed.watch(self.model, bound["rng"])
        data_type = self._python_type if self._lends else None
        lend = data_type and stages.server(data_type)

        def body(w: Workspace, step: int) -> int:
            try:
                w.datum = draw(w, w.index) if self.given is None else self.given
            except (Exception, SystemExit) as error:
                w.tracebacks[0] = error
                return 1
            if repeats:
                repeats.check(w)
            if not (lend and data_type):
                return 0
            data, kind = w.datum, stages.type_of(w.datum)
            if kind != data_type.numba:
                if kind is None or trial_stages.owned_type(kind) != data_type.numba:
                    raise InputError(
                        f"model {self.model.name!r} gave a {kind or type(data).__name__} after a "
                        f"{data_type.numba}. Compiled estimators need one type of data set."
                    )
                data = _contiguous(data)
            lend(w.address, step, data)
            return -1

        return self.python.stage(body)

    def options(self, options: Mapping[str, Any]) -> dict[str, Argument]:
        found = {name: self.wiring.constant(value) for name, value in options.items()}
        return {name: a._replace(kind="option") if a.kind == "object" else a for name, a in found.items()}


def _contiguous(data: Any) -> Any:
    if isinstance(data, tuple):
        return getattr(type(data), "_make", tuple)(map(_contiguous, data))
    return np.array(data, order="C") if isinstance(data, np.ndarray) else data
