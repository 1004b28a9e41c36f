"""Passes that let a lambda or an inner function be handed on, with the variables that it reads.

Such a function is compiled with one more argument, the tuple of those variables, and is handed on as a method of that
tuple. The tuple is made where the function is handed on, so it holds their values at that time.
"""

from inspect import Parameter, signature
from types import CellType, FunctionType
from typing import Any

import numba
from numba import types
from numba.core import inline_closurecall, ir, ir_utils, untyped_passes
from numba.core.compiler_machinery import register_pass
from numba.core.imputils import impl_ret_borrowed

from estilab.compiler import OPTIONS, emitted
from estilab.compiler.forms import MethodType
from estilab.compiler.usercode.rewrites import Pass, call_of
from estilab.compiler.usercode.substitution import definition_of, expressions
from estilab.compiler.wording import Unsupported

_CAPTURED = "estilab_captured"


@emitted(
    lambda function, captured: MethodType(function, types.unliteral(captured))(function, types.unliteral(captured))
)
def _bound(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return impl_ret_borrowed(context, builder, signature.args[1], values[1])


@register_pass(mutates_CFG=True, analysis_only=False)
class InlineClosures(untyped_passes.InlineClosureLikes):
    """Numba's, less its shortcut for np.array of a comprehension, which cannot make a matrix of rows."""

    _name = "estilab_inline_closures"

    def run_pass(self, state: Any) -> bool:
        before, inline_closurecall.enable_inline_arraycall = inline_closurecall.enable_inline_arraycall, False
        try:
            return super().run_pass(state)
        finally:
            inline_closurecall.enable_inline_arraycall = before


class _Lifter:
    def __init__(self, state: Any) -> None:
        self._function, self._pipeline = state.func_ir, type(state.pipeline)

    def made_by(self, variable: ir.Var) -> Any:
        """The expression that makes the function in a variable, if that is what it holds."""
        source = definition_of(self._function, variable)
        return source if getattr(source, "op", None) == "make_function" else None

    def _defaults(self, made: Any) -> tuple[Any, ...] | None:
        if not made.defaults:
            return None
        whole = None if isinstance(made.defaults, tuple) else definition_of(self._function, made.defaults)
        if isinstance(whole, ir.Const):
            return whole.value
        sources = [definition_of(self._function, variable) for variable in (whole.items if whole else made.defaults)]
        if not all(isinstance(source, ir.Const | ir.Global | ir.FreeVar) for source in sources):
            raise Unsupported("an inner function's defaults must be constants. It may read a variable", made.loc)
        return tuple(source.value for source in sources)

    def handed_on(self, made: Any, scope: Any, place: Any) -> list[ir.Assign]:
        """Statements, of which the last one's target stands for the function."""
        closed = definition_of(self._function, made.closure).items if made.closure else []
        cells, captured, statements = [], {}, []
        for name, variable in zip(made.code.co_freevars, closed, strict=True):
            source = definition_of(self._function, variable)
            cells.append(CellType(source.value if isinstance(source, ir.Global | ir.FreeVar) else None))
            if source is made:
                raise Unsupported(f"the inner function {name} cannot call itself", place)
            if inner := self.made_by(variable):
                statements += self.handed_on(inner, scope, place)
                captured[name] = statements[-1].target
            elif not isinstance(source, ir.Global | ir.FreeVar):
                captured[name] = variable
        scopes = self._function.func_id.func.__globals__
        lifted: Any = FunctionType(made.code, scopes, made.code.co_name, self._defaults(made), tuple(cells))
        first = Parameter(_CAPTURED, Parameter.POSITIONAL_OR_KEYWORD)
        own = signature(lifted)
        lifted.__signature__, lifted.captured = (
            own.replace(parameters=[first, *own.parameters.values()]),
            list(captured),
        )
        compiled = numba.njit(boundscheck=True, pipeline_class=self._pipeline, no_cpython_wrapper=True, **OPTIONS)(
            lifted
        )
        callee, values, spare = (scope.redefine(name, place) for name in ("$lifted", "$captured", "$spare"))
        statements.append(ir.Assign(ir.Const(0, place), spare, place))  # Numba takes an empty tuple for no receiver
        statements.append(ir.Assign(ir.Global(made.code.co_name, compiled, place), callee, place))
        statements.append(ir.Assign(ir.Expr.build_tuple([*captured.values(), spare], place), values, place))
        return statements + call_of(_bound, [callee, values], scope, place)


@register_pass(mutates_CFG=False, analysis_only=False)
class HandOnClosures(Pass):
    """It follows the inlining of the inner functions that are called directly."""

    _name = "estilab_hand_on_closures"

    def run_pass(self, state: Any) -> bool:
        function, lifter, done = state.func_ir, _Lifter(state), []
        calls = {id(call) for call in expressions(function, "call")}
        for block in function.blocks.values():
            body: list[Any] = []

            def given(variable: ir.Var, block: Any = block, body: list[Any] = body) -> ir.Var:
                if not (made := lifter.made_by(variable)):
                    return variable
                done.append(made)
                body += lifter.handed_on(made, block.scope, variable.loc)
                return body[-1].target

            for statement in block.body:
                if isinstance(statement, ir.Assign) and id(call := statement.value) in calls:
                    call.args = list(map(given, call.args))
                    call.kws = [(name, given(variable)) for name, variable in call.kws]
                body.append(statement)
            block.body = body
        if done:
            _drop_unused_functions(function, lifter)
        return bool(done)


def _drop_unused_functions(function: Any, lifter: _Lifter) -> None:
    """Numba would refuse them for the variables that they read."""
    assignments = [statement for block in function.blocks.values() for statement in block.find_insts(ir.Assign)]
    made = [statement.value for statement in assignments if getattr(statement.value, "op", None) == "make_function"]
    closures = {source.closure.name for source in made if source.closure}
    passing = {id(s) for s in assignments if isinstance(s.value, ir.Var) or s.target.name in closures}
    statements = [s for block in function.blocks.values() for s in block.body if id(s) not in passing]
    read = (v for s in statements for v in s.list_vars() if not (isinstance(s, ir.Assign) and v is s.target))
    used = {id(lifter.made_by(variable)) for variable in read}
    for statement in assignments:
        is_unused = getattr(statement.value, "op", None) == "make_function" and id(statement.value) not in used
        if is_unused or statement.target.name in closures and not used - {id(None)}:
            statement.value = ir.Const(None, statement.loc)
    function._definitions = ir_utils.build_definitions(function.blocks)


@register_pass(mutates_CFG=False, analysis_only=False)
class ReadCaptured(Pass):
    """In a function that was handed on, its free variables come from its first argument."""

    _name = "estilab_read_captured"

    def run_pass(self, state: Any) -> bool:
        function, names = state.func_ir, getattr(state.func_id.func, "captured", ())
        for block in function.blocks.values():
            for statement in block.find_insts(ir.Assign):
                if isinstance(statement.value, ir.FreeVar) and statement.value.name in names:
                    place, captured = names.index(statement.value.name), block.scope.get(_CAPTURED)
                    statement.value = ir.Expr.static_getitem(captured, place, None, statement.loc)
        function._definitions = ir_utils.build_definitions(function.blocks)
        return bool(names)
