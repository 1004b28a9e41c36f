"""Turns functions into steps: compiled for lanes, compiled for one trial, or plain Python."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numba
from numba import types

from estilab.compiler import kernel, lending, pointer_cast
from estilab.compiler.cache import identity, result_type
from estilab.compiler.usercode import compiling
from estilab.compiler.usercode.compiling import StandIn
from estilab.compiler.usercode.complaints import refusal
from estilab.compiler.usercode.digests import digest
from estilab.compiler.wording import described
from estilab.errors import InputError
from estilab.functions import Function, is_foreign
from estilab.kernels import STAGE, Block, Step, argument_type, trial_stages
from estilab.kernels.lane_stages import lane_stage
from estilab.programs.wiring import OBJECTS, Arguments, Call

_named_by_address: dict[int, object] = {}  # what Numba compiled for the user, kept so that no other takes its address


def on_lanes(function: Function, taken: Arguments, out: int = 0, **details: Any) -> Call:
    stage = lane_stage(function, tuple(argument.kind for argument in taken.values()))
    return Call(stage.address, list(taken.values()), out, **details)


@dataclass
class DataType:
    """The Numba type of a model's data sets. Finding it may compile the model, which a cache hit spares."""

    identity: object
    find: Callable[[], types.Type]

    @cached_property
    def numba(self) -> types.Type:
        return lending.owned_type(self.find())


NO_DATA = DataType("none", lambda: types.int64)
VECTOR = DataType("vector", lambda: types.float64[::1])


class Compiled:
    """A function with the kinds of its arguments."""

    def __init__(
        self,
        function: Function,
        taken: Arguments,
        learnt: dict[object, Any],
        data: DataType = NO_DATA,
        stand_in: StandIn | None = None,
    ) -> None:
        """`learnt` is the design's, and keeps the function's digest for the length of a run."""
        self.function, self.data, self.foreign = function, data, is_foreign(function)
        self._stand_in = stand_in
        for name, argument in taken.items():
            if argument.kind in OBJECTS:
                raise InputError(
                    f"{function.__name__}: compiled code cannot take {name} = {argument.constant!r}. "
                    "Give a number, text or an array, or add jit=False to the decorator."
                )
        self.kinds = tuple(argument.kind for argument in taken.values())
        if self.foreign:
            self.kinds = tuple(f"own {kind}" if kind.startswith("array") else kind for kind in self.kinds)
        if self.foreign and function not in learnt:
            reach = compiling.compiled_reach(function)
            _named_by_address.update({id(compiled): compiled for compiled in reach.machine_code})
            learnt[function] = (digest(reach), *map(id, reach.machine_code)), not reach.machine_code
        code, lasting = learnt[function] if self.foreign else (identity(function), True)
        self.identity, self._lasting = (code, self.kinds, data.identity), lasting

    @cached_property
    def _overload(self) -> tuple[Function, types.Type]:
        kinds = tuple(self.data.numba if kind == "given" else argument_type(kind) for kind in self.kinds)
        if self.foreign:
            import rocket_fft  # noqa: F401  (it teaches Numba np.fft)

            import estilab.laws.methods  # noqa: F401  (and this the methods of SciPy's distributions)
        dispatcher = compiling.compilable(self.function, "given" in self.kinds, self._stand_in)
        try:
            dispatcher.compile(kinds)
        except Exception as error:  # Numba's lowering raises built-in exceptions too
            if not self.foreign and "given" in self.kinds:
                raise InputError(
                    f"{self.function.__name__} takes an array of real numbers, not {described(self.data.numba)}"
                ) from error
            raise refusal(self.function, error) from None
        return dispatcher, dispatcher.overloads[kinds].signature.return_type

    @property
    def result(self) -> DataType:
        def find() -> types.Type:
            return self._overload[1]

        if not (self.foreign and self._lasting):
            return DataType(self.identity, find)
        scope = getattr(self.function, "__globals__", {})
        return DataType(self.identity, partial(result_type, self.identity, find, scope))

    def stage(self, builder: Function) -> int:
        """The address of one of `trial_stages`' stages around the function."""

        def build() -> Function:
            return builder(self._overload[0], self.kinds, self.data.numba)

        try:
            return kernel((builder.__name__, self.identity), build, STAGE, foreign=True, lasting=self._lasting).address
        except compiling.REFUSALS:
            if not self.foreign:
                raise
            wanted = {
                "feeder": "an array or a named tuple of arrays",
                "estimator": "a number or an Estimate for each target",
                "parameter_writer": "a law, or a tuple of laws",
                "scalar": "one real number (a log-likelihood is summed over the data set)",
                "parameters": "a law, or a tuple of laws",
                "value": "a number or an array",
            }[builder.__name__]
            where = self.function.__code__
            remedy = " Or add jit=False to the decorator." if builder is trial_stages.feeder else ""
            raise InputError(
                f"{where.co_filename}, line {where.co_firstlineno}: compiled {self.function.__name__} must return "
                f"{wanted}, not {described(self._overload[1])}.{remedy}"
            ) from None


def fetcher(data: DataType) -> Callable[[int], object]:
    """A function that copies a lent data set into Python."""

    def build() -> Function:
        borrow, copied = lending.borrower(data.numba), lending.copied

        def fetch(place: int) -> object:
            return copied(borrow(place))

        return fetch

    return kernel(("fetch", data.identity), build, (types.int64,), python=True, foreign=True)


def server(data: DataType) -> Callable[[int, int, object], None]:
    """A function that lends a Python data set to a feeder's inner steps."""
    block_at, step_at, serve = pointer_cast(Block.one), pointer_cast(Step.one), trial_stages.serve

    def lend(block: int, step: int, data: object) -> None:
        serve(block_at(block), step_at(step), data)

    signature = types.none(types.int64, types.int64, data.numba)
    return kernel(("serve", data.identity), lambda: lend, signature, python=True, foreign=True)


def type_of(data: object) -> types.Type | None:
    """The type under which compiled steps can be lent a Python data set, or None."""
    try:
        kind = numba.typeof(data)
    except (ValueError, numba.NumbaError):
        return None
    return kind if lending.is_data(kind) else None
