"""Steps in plain Python, which the compiled loop calls back."""

import copy
import ctypes
import struct
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from math import inf, nan
from typing import Any

import numpy as np

from estilab.errors import InputError
from estilab.estimates import Estimate, Fitted
from estilab.functions import Function
from estilab.kernels import FIELD, FIELDS
from estilab.kernels.trial_stages import RAW_FIELDS
from estilab.programs.data_files import Watch
from estilab.programs.kinds import flat, is_array, shaped
from estilab.programs.randomness import Seeding, borrowed_generators
from estilab.programs.wiring import OBJECTS, Argument, Arguments, Call, Wiring, elements
from estilab.programs.workspace import Workspace
from estilab.tally import FAILED, MISSHAPEN, RAISED

_STAGE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
_RAW = struct.Struct(f"{RAW_FIELDS}d")
_BARE = (nan, nan, nan, nan, nan, True, nan, nan, True)  # the raw fields that follow a bare number
Body = Callable[[Workspace, int], Any]
Around = Callable[[Callable[[], object]], object]  # makes each call of users' code


def _by_part(field: Any, size: int) -> np.ndarray:
    """For the real and imaginary parts of so many numbers. A real field serves both."""
    each = np.broadcast_to(np.ravel(field), size)
    return flat("complex", each)[0] if np.iscomplexobj(field) else np.repeat(each, 2)


def numbers(result: object) -> list[Any]:
    """The raw fields of each number in an estimator's result, in order."""
    if isinstance(result, float):
        return [(result, *_BARE)]
    if isinstance(result, tuple | list):
        return [row for item in result for row in numbers(item)]
    result = result.estimate if isinstance(result, Fitted) else result
    e = result if isinstance(result, Estimate) else Estimate(result)
    value = nan if e.value is None else e.value
    converged = e.converged if isinstance(e.converged, bool) else bool(np.all(e.converged))
    truth: Any = nan if e.truth is None else np.where(np.isfinite(e.truth), e.truth, inf)[()]  # which fails the trial
    truth = truth + 0j if np.iscomplexobj(value) and e.truth is not None else truth
    fields = (value, e.se, e.lower, e.upper, e.df, e.p_value, converged, e.iterations, truth, e.value is not None)
    if all(isinstance(field, float | int) for field in fields):
        return [fields]
    columns: list[Any] = [(field * 1.0).filled(nan) if np.ma.isMA(field) else field for field in fields]
    if np.iscomplexobj(value):
        columns = [_by_part(column, np.size(value)) for column in columns]
    elif any(map(np.iscomplexobj, columns)):
        raise TypeError("a real estimate has a complex standard error or interval")
    rows = np.stack(np.broadcast_arrays(*(np.asarray(column, float).ravel() for column in columns)), axis=1)
    if not np.isfinite(rows[:, 0]).all() or np.isinf(rows[:, -2]).any():  # a vector fails as one
        rows[:, 0] = nan
    return list(rows)


def _copy(data: object) -> object:
    return data.copy("K") if type(data) is np.ndarray and not data.dtype.hasobject else copy.deepcopy(data)


class PythonSteps:
    """Makes a program's Python steps, and keeps them alive."""

    def __init__(self, wiring: Wiring, around: Around | None) -> None:
        self._wiring, self._around = wiring, around
        self.workspaces: dict[int, Workspace] = {}
        self.files = Watch()
        self._callbacks: list[object] = []
        self._own_callbacks: list[object] = []
        self._seedings: list[Seeding] = []
        self._warned, self._filters = list[str](), list[Any]()
        self._fetch: Callable[[int], object] | None = None

    def __len__(self) -> int:
        return len(self._callbacks)

    def fetch_by(self, fetch: Callable[[int], object]) -> None:
        """Data sets are then those that compiled code lends, which `fetch` copies."""
        self._fetch = fetch

    @contextmanager
    def running(self) -> Iterator[None]:
        """Count warnings, seed generators and note data files, and then leave the process as it was."""

        def count(message: object, category: type, *_: object, **__: object) -> None:
            self._warned.append(f"{category.__name__}: {message}")

        with borrowed_generators(self._seedings), warnings.catch_warnings(), self.files.watching():
            warnings.simplefilter("always")
            warnings.showwarning, self._filters = count, list(warnings.filters)
            yield

    def stage(self, body: Body, runs_users_code: bool = True) -> int:
        """The address of a stage that calls body(workspace, the address of its second argument)."""

        def callback(block: int, step: int) -> int:
            workspace = self.workspaces[block]
            try:
                return int(body(workspace, step) or 0)
            except BaseException as error:  # it cannot cross compiled code, so the program raises it later
                if workspace.error is None:
                    workspace.error, workspace.interrupted_at = error, workspace.index
                ctypes.c_int64.from_address(int(workspace.block["stop"])).value = 1
                return int(RAISED)

        (self._callbacks if runs_users_code else self._own_callbacks).append(function := _STAGE(callback))
        return int(ctypes.cast(function, ctypes.c_void_p).value or 0)

    def data(self, workspace: Workspace) -> object:
        """Always a copy: a plain model may return an object that it keeps."""
        if self._fetch:
            return self._fetch(workspace.block["datum"])
        try:
            return _copy(workspace.datum)
        except TypeError as error:
            raise InputError(f"each estimator needs its own copy of the data, which fails: {error}") from None

    def _reader(self, argument: Argument) -> Body:
        kind, slot, constant = argument
        if is_array(kind) or kind in ("complex", "whole"):
            own = elements(argument)
            return lambda w, at: shaped(kind, constant, w.reals[own.start : own.stop])
        readers: dict[str, Body] = {
            "float": lambda w, at: w.reals.item(slot),
            "int": lambda w, at: w.cell.item(slot),
            "bool": lambda w, at: bool(w.cell[slot]),
            "text": lambda w, at: self._wiring.text_at[w.cell.item(slot)],
            "none": lambda w, at: None,
            "object": lambda w, at: constant,
            "option": lambda w, at: _copy(constant),
            "number": lambda w, at: w.series.item(slot, at),
            "rng": lambda w, at: w.rng(slot, at),
            "given": lambda w, at: self.data(w),
        }
        return readers[kind]

    def caller(self, function: Callable[..., object], taken: Arguments, call: Call) -> Body:
        """Calls a function on the current trial. The data, if it takes them, go first and by position."""
        readers = {name: self._reader(argument) for name, argument in taken.items()}
        first = [readers.pop(name) for name, argument in taken.items() if argument.kind == "given"]
        objects = [argument.constant for argument in taken.values() if argument.kind in OBJECTS]
        seeding = Seeding((function, *objects) if call.global_seeds else None)
        self._seedings.append(seeding)
        self.files.suspect(call, seeding.texts)

        def run(w: Workspace, at: int) -> object:
            if call.global_seeds:
                seeding.start(w.rng(call.global_seeds, at, which=1).bit_generator)
            self.files.reader = call.label
            self._warned.clear()
            data, named = [read(w, at) for read in first], {name: read(w, at) for name, read in readers.items()}
            try:  # in a context of its own, so that a setting such as `np.seterr` ends with the call
                if self._around:
                    return copy_context().run(self._around, partial(function, *data, **named))
                return copy_context().run(function, *data, **named)
            finally:
                if warnings.filters != self._filters:
                    warnings.filters[:] = self._filters  # type: ignore[index]
                    warnings.simplefilter("always")

        return run

    def estimator(self, function: Function, taken: Arguments, call: Call) -> int:
        """The inner stage of `trial_stages.python_estimator`."""
        run = self.caller(function, taken, call)
        counted = slice(call.out + FIELD["warnings"], call.out + call.outputs * FIELDS, FIELDS)

        def body(w: Workspace, step: int) -> float:
            at = w.index
            self._warned.clear()
            try:
                result = run(w, at)
                rows = [] if result is None else numbers(result)
                if len(rows) != call.outputs:
                    alone = len(rows) == 1 and rows[0][0] != rows[0][0]  # one NaN gives up on every target
                    return FAILED if result is None or alone else MISSHAPEN
                for number, row in enumerate(rows):
                    _RAW.pack_into(w.scratch.data, number * _RAW.size, *row)
            except (Exception, SystemExit) as error:
                w.caught(call.out, error)
                return RAISED
            finally:
                w.series[counted, at] = len(self._warned)
                for text in dict.fromkeys(self._warned) if self._warned else ():
                    w.note(call.out, text)
            return 0

        return self.stage(body)

    def scalar(self, function: Function, taken: Arguments, call: Call) -> int:
        run = self.caller(function, taken, call)

        def body(w: Workspace, step: int) -> None:
            at = w.index
            try:
                value = float(run(w, at))
            except (Exception, SystemExit) as error:
                value = nan
                w.caught(call.out, error)
            w.series[call.out, at] = value

        return self.stage(body)

    def value(self, function: Function, taken: Arguments, call: Call, kind: str) -> int:
        """As `trial_stages.value`."""
        run, own = self.caller(function, taken, call), slice(call.word, call.word + call.outputs)

        def body(w: Workspace, step: int) -> None:
            try:
                numbers = flat(kind, run(w, w.index))[0]
                if len(numbers) != call.outputs:
                    raise ValueError(f"{call.name} must give an array of the same shape in every trial")
                w.reals[own] = numbers
            except (Exception, SystemExit) as error:
                w.reals[own] = nan
                w.caught(0, error)

        return self.stage(body)
