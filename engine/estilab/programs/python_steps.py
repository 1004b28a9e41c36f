"""Steps in plain Python, which the compiled loop calls back."""

import copy
import ctypes
import struct
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from math import nan
from typing import Any

import numpy as np
from numpy.random import mtrand

from estilab.estimates import Estimate
from estilab.kernels.block import FAILED, FIELD, FIELDS, MISSHAPEN, RAISED
from estilab.kernels.trial_stages import RAW_FIELDS
from estilab.programs.wiring import Argument, Call, Wiring, elements
from estilab.programs.workspace import Workspace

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
    fields = (value, e.se, e.lower, e.upper, e.df, e.p_value, e.converged, e.iterations, e.value is not None)
    if isinstance(value, float | int):
        return [[nan if field is None else field for field in fields]]
    if np.iscomplexobj(value):
        raise TypeError("an estimate must be real")
    rows = np.stack(np.broadcast_arrays(*(np.asarray(field, float).ravel() for field in fields)), axis=1)
    if not np.isfinite(rows[:, 0]).all():  # a vector fails as one
        rows[:, 0] = nan
    return list(rows)


class PythonSteps:
    """Makes a program's Python steps, and keeps them alive."""

    _one_at_a_time = threading.Lock()  # warnings' filters belong to the whole process

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self.workspaces: dict[int, Workspace] = {}
        self._callbacks: list[Any] = []
        self._warned = 0
        self.fetch: Callable[[int], Any] | None = None  # copies a data set that compiled code has lent

    @contextmanager
    def counting_warnings(self) -> Iterator[None]:
        def count(*_: Any, **__: Any) -> None:
            self._warned += 1

        with self._one_at_a_time, warnings.catch_warnings():
            warnings.simplefilter("always")
            warnings.showwarning = count
            bits = mtrand.get_bit_generator()
            try:
                yield
            finally:
                mtrand.set_bit_generator(bits)

    def stage(self, body: Body) -> int:
        """The address of a stage that calls body(workspace, the step's address)."""

        def callback(block: int, step: int) -> int:
            workspace = self.workspaces[block]
            try:
                return int(body(workspace, step) or 0)
            except BaseException as error:  # it cannot cross compiled code, so the program raises it later
                workspace.error = error
                ctypes.c_int64.from_address(int(workspace.block["stop"])).value = 1
                return int(RAISED)

        self._callbacks.append(_STAGE(callback))
        return int(ctypes.cast(self._callbacks[-1], ctypes.c_void_p).value or 0)

    def data(self, workspace: Workspace, shares: bool) -> Any:
        if self.fetch:
            return self.fetch(workspace.block["datum"])
        return copy.deepcopy(workspace.datum) if shares else workspace.datum

    def _reader(self, argument: Argument, call: Call) -> Callable[[Workspace, int], Any]:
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
            "number": lambda w, at: w.series.item(slot, at),
            "rng": lambda w, at: w.rng(slot, at),
            "given": lambda w, at: self.data(w, call.shares),
        }
        return readers[kind]

    def caller(self, function: Callable[..., Any], bound: Mapping[str, Argument], call: Call) -> Body:
        """Calls a function on the current trial. The data, if it takes them, go first and by position."""
        readers = {name: self._reader(argument, call) for name, argument in bound.items()}
        first = [readers.pop(name) for name, argument in bound.items() if argument.kind == "given"]

        def run(w: Workspace, at: int) -> Any:
            if call.global_seeds:  # for libraries that draw from np.random unless told otherwise
                mtrand.set_bit_generator(w.rng(call.global_seeds, at, which=1).bit_generator)
            return function(*[read(w, at) for read in first], **{name: read(w, at) for name, read in readers.items()})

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
            except Exception as error:
                value = nan
                if w.block["tracing"]:
                    w.tracebacks[call.out] = error
            w.series[call.out, at] = value
            if call.word:
                w.reals[call.word] = value

        return self.stage(body)
