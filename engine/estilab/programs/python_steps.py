"""Steps in plain Python, which the compiled loop calls back."""

import copy
import ctypes
import struct
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from math import nan
from typing import Any

import numpy as np

from estilab.errors import InputError
from estilab.estimates import Estimate
from estilab.kernels.block import FIELD, FIELDS
from estilab.kernels.trial_stages import RAW_FIELDS
from estilab.programs.data_files import Watch
from estilab.programs.randomness import Seeding, borrowed_generators
from estilab.programs.wiring import OBJECTS, Argument, Call, Wiring, elements
from estilab.programs.workspace import Workspace
from estilab.tally import FAILED, MISSHAPEN, RAISED

_STAGE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
_RAW = struct.Struct(f"{RAW_FIELDS}d")
_BARE = (nan, nan, nan, nan, nan, True, nan, True)  # the raw fields that follow a bare number
Body = Callable[[Workspace, int], Any]


def numbers(result: Any) -> list[Any]:
    """The raw fields of each number in an estimator's result, in order."""
    if isinstance(result, float):
        return [(result, *_BARE)]
    if isinstance(result, tuple | list):
        return [row for item in result for row in numbers(item)]
    e = result if isinstance(result, Estimate) else Estimate(result)
    value = nan if e.value is None else e.value
    converged = e.converged if isinstance(e.converged, bool) else bool(np.all(e.converged))
    fields = (value, e.se, e.lower, e.upper, e.df, e.p_value, converged, e.iterations, e.value is not None)
    if all(isinstance(field, float | int) for field in fields):
        return [fields]
    if any(map(np.iscomplexobj, fields)):
        raise TypeError("an estimate must be real")
    columns: list[Any] = [np.ma.asarray(field, float).filled(nan) if np.ma.isMA(field) else field for field in fields]
    rows = np.stack(np.broadcast_arrays(*(np.asarray(column, float).ravel() for column in columns)), axis=1)
    if not np.isfinite(rows[:, 0]).all():  # a vector fails as one
        rows[:, 0] = nan
    return list(rows)


def copied(data: Any) -> Any:
    return data.copy("K") if type(data) is np.ndarray and not data.dtype.hasobject else copy.deepcopy(data)


class PythonSteps:
    """Makes a program's Python steps, and keeps them alive."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self.workspaces: dict[int, Workspace] = {}
        self.files = Watch()
        self._callbacks: list[Any] = []
        self._seedings: list[Seeding] = []
        self._warned, self._filters = 0, list[Any]()
        self.fetch: Callable[[int], Any] | None = None  # copies a data set that compiled code has lent
        self.around: Callable[[Callable[[], Any]], Any] | None = None  # makes each call of users' code

    @contextmanager
    def running(self) -> Iterator[None]:
        """Count warnings, seed generators and note data files, and then leave the process as it was."""

        def count(*_: Any, **__: Any) -> None:
            self._warned += 1

        with borrowed_generators(self._seedings), warnings.catch_warnings(), self.files.watching():
            warnings.simplefilter("always")
            warnings.showwarning, self._filters = count, list(warnings.filters)
            yield

    def stage(self, body: Body) -> int:
        """The address of a stage that calls body(workspace, the step's address)."""

        def callback(block: int, step: int) -> int:
            workspace = self.workspaces[block]
            try:
                return int(body(workspace, step) or 0)
            except BaseException as error:  # it cannot cross compiled code, so the program raises it later
                if workspace.error is None:
                    workspace.error, workspace.interrupted_at = error, workspace.index
                ctypes.c_int64.from_address(int(workspace.block["stop"])).value = 1
                return int(RAISED)

        self._callbacks.append(_STAGE(callback))
        return int(ctypes.cast(self._callbacks[-1], ctypes.c_void_p).value or 0)

    def data(self, workspace: Workspace) -> Any:
        """Always a copy: a plain model may return an object that it keeps."""
        if self.fetch:
            return self.fetch(workspace.block["datum"])
        try:
            return copied(workspace.datum)
        except TypeError as error:
            raise InputError(
                f"each estimator needs its own copy of a data set, which cannot be made: {error}"
            ) from None

    def _reader(self, argument: Argument) -> Callable[[Workspace, int], Any]:
        kind, slot, constant = argument
        if "array" in kind:
            first = elements(argument)[0]
            last = first + int(np.prod(constant))
            return lambda w, at: w.reals[first:last].reshape(constant).copy()
        readers: dict[str, Callable[[Workspace, int], Any]] = {
            "float": lambda w, at: w.reals.item(slot),
            "int": lambda w, at: w.cell.item(slot),
            "bool": lambda w, at: bool(w.cell[slot]),
            "text": lambda w, at: self._wiring.text_at[w.cell.item(slot)],
            "none": lambda w, at: None,
            "object": lambda w, at: constant,
            "option": lambda w, at: copied(constant),
            "number": lambda w, at: w.series.item(slot, at),
            "rng": lambda w, at: w.rng(slot, at),
            "given": lambda w, at: self.data(w),
        }
        return readers[kind]

    def caller(self, function: Callable[..., Any], bound: Mapping[str, Argument], call: Call) -> Body:
        """Calls a function on the current trial. The data, if it takes them, go first and by position."""
        readers = {name: self._reader(argument) for name, argument in bound.items()}
        first = [readers.pop(name) for name, argument in bound.items() if argument.kind == "given"]
        objects = [argument.constant for argument in bound.values() if argument.kind in OBJECTS]
        seeding = Seeding((function, *objects) if call.global_seeds else None)
        self._seedings.append(seeding)
        self.files.suspect(call, seeding.texts)

        def run(w: Workspace, at: int) -> Any:
            if call.global_seeds:
                seeding.start(w.rng(call.global_seeds, at, which=1).bit_generator)
            self.files.reader = call.label
            data, named = [read(w, at) for read in first], {name: read(w, at) for name, read in readers.items()}
            try:  # in a context of its own, so that a setting such as `np.seterr` ends with the call
                if self.around:
                    return copy_context().run(self.around, partial(function, *data, **named))
                return copy_context().run(function, *data, **named)
            finally:
                if warnings.filters != self._filters:
                    warnings.filters[:] = self._filters  # type: ignore[index]
                    warnings.simplefilter("always")

        return run

    def estimator(self, function: Callable[..., Any], bound: Mapping[str, Argument], call: Call) -> int:
        """The inner stage of `trial_stages.python_estimator`."""
        run = self.caller(function, bound, call)
        counted = slice(call.out + FIELD["warnings"], call.out + call.outputs * FIELDS, FIELDS)

        def body(w: Workspace, step: int) -> float:
            at, self._warned = w.index, 0
            try:
                result = run(w, at)
                rows = [] if result is None else numbers(result)
                if len(rows) != call.outputs:
                    alone = len(rows) == 1 and rows[0][0] != rows[0][0]  # one NaN gives up on every target
                    return FAILED if result is None or alone else MISSHAPEN
                for number, row in enumerate(rows):
                    _RAW.pack_into(w.scratch.data, number * _RAW.size, *row)
            except (Exception, SystemExit) as error:
                if w.block["tracing"]:
                    w.tracebacks[call.out] = error
                return RAISED
            finally:
                w.series[counted, at] = self._warned
            return 0

        return self.stage(body)

    def scalar(self, function: Callable[..., Any], bound: Mapping[str, Argument], call: Call) -> int:
        run = self.caller(function, bound, call)

        def body(w: Workspace, step: int) -> None:
            at = w.index
            try:
                value = float(run(w, at))
            except (Exception, SystemExit) as error:
                value = nan
                if w.block["tracing"]:
                    w.tracebacks[call.out] = error
            w.series[call.out, at] = value
            if call.word:
                w.reals[call.word] = value

        return self.stage(body)
