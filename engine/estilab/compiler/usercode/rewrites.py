"""Changes to users' functions before their types are inferred."""

import dis
import operator
from typing import Any

from numba import types
from numba.core import ir, ir_utils
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.compiler_machinery import FunctionPass, register_pass

from estilab.compiler import by_type, inline

_POWERS = (operator.pow, operator.ipow)


@inline
def _require(assigned: bool) -> None:
    if not assigned:
        raise UnboundLocalError("a variable is read before it is given a value")


@by_type
def _as_real(exponent: Any, base: Any) -> Any:
    """The exponent, as a float if both it and the base are whole numbers."""

    def as_float(exponent: int, base: int) -> float:
        if base == 0 and exponent < 0:
            raise ZeroDivisionError("0 cannot be raised to a negative power")
        return float(exponent)

    whole = isinstance(exponent, types.Integer) and isinstance(base, types.Integer)
    return as_float if whole else lambda exponent, base: exponent


def call_of(function: Any, arguments: list[ir.Var], scope: Any, place: Any) -> list[ir.Assign]:
    """Statements, of which the last one's target is the result."""
    callee, result = (scope.redefine(name, place) for name in ("$callee", "$result"))
    named, called = ir.Global(function.__name__, function, place), ir.Expr.call(callee, arguments, (), place)
    return [ir.Assign(named, callee, place), ir.Assign(called, result, place)]


def _read(statement: Any) -> set[str]:
    variables = statement.list_vars()
    if isinstance(statement, ir.Assign):
        variables = [variable for variable in variables if variable is not statement.target]
        variables += [statement.value] if isinstance(statement.value, ir.Var) else []
    return {variable.unversioned_name for variable in variables}


def _written(statement: Any) -> set[str]:
    return {statement.target.unversioned_name} if isinstance(statement, ir.Assign) else set()


def _surely_assigned(blocks: dict[int, Any]) -> dict[int, set[str]]:
    """For each block, the variables that have a value on every path to it."""
    graph = compute_cfg_from_blocks(blocks)
    written = {label: set().union(*map(_written, block.body)) for label, block in blocks.items()}
    everything = set().union(*written.values())
    sure = {label: set() if label == graph.entry_point() else everything for label in blocks}
    changed = True
    while changed:
        changed = False
        for label in graph.topo_order()[1:]:
            paths = (sure[source] | written[source] for source, _ in graph.predecessors(label))
            found = everything.intersection(*paths)
            changed, sure[label] = changed or found != sure[label], found
    return sure


class Pass(FunctionPass):
    def __init__(self) -> None:  # Numba's is abstract
        super().__init__()


@register_pass(mutates_CFG=False, analysis_only=False)
class CheckAssigned(Pass):
    """Numba reads a variable that was never assigned as 0. Each doubtful one gets a flag, and reading checks it."""

    _name = "estilab_check_assigned"

    def run_pass(self, state: Any) -> bool:
        blocks, code = state.func_ir.blocks, state.func_id.code
        # From Python 3.12 a comprehension sets its variables aside, whether or not they have values.
        set_aside = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_FAST_AND_CLEAR"}
        names, doubtful = set(code.co_varnames) - set_aside, dict[int, set[str]]()
        for label, sure in _surely_assigned(blocks).items():
            for statement in blocks[label].body:
                doubtful[id(statement)] = (_read(statement) & names) - sure
                sure = sure | _written(statement)
        entry = blocks[min(blocks)]
        flagged = sorted(set().union(*doubtful.values()))
        flags = {name: entry.scope.redefine(f"{name} is assigned", entry.loc) for name in flagged}
        for block in blocks.values():
            body = [ir.Assign(ir.Const(False, entry.loc), flag, entry.loc) for flag in flags.values() if block is entry]
            for statement in block.body:
                place = statement.loc
                for name in sorted(doubtful[id(statement)]):
                    body += call_of(_require, [flags[name]], block.scope, place)
                body.append(statement)
                for name in _written(statement) & set(flags):
                    body.append(ir.Assign(ir.Const(True, place), flags[name], place))
            block.body = body
        state.func_ir._definitions = ir_utils.build_definitions(blocks)
        return bool(flags)


def _has_minus_sign(function: Any, variable: ir.Var) -> bool:
    definition = ir_utils.guard(ir_utils.get_definition, function, variable)
    if isinstance(definition, ir.Const | ir.Global | ir.FreeVar):
        return isinstance(definition.value, int) and definition.value < 0
    return isinstance(definition, ir.Expr) and definition.op == "unary" and definition.fn is operator.neg


@register_pass(mutates_CFG=False, analysis_only=False)
class RealPowers(Pass):
    """`n**-1` and `2**-k` are floats in Python, and Numba would round them to 0."""

    _name = "estilab_real_powers"

    def run_pass(self, state: Any) -> bool:
        function = state.func_ir
        for block in function.blocks.values():
            body = []
            for statement in block.body:
                power = getattr(statement, "value", None)
                is_power = isinstance(power, ir.Expr) and "binop" in power.op and power.fn in _POWERS
                if power is not None and is_power and _has_minus_sign(function, power.rhs):
                    body += call_of(_as_real, [power.rhs, power.lhs], block.scope, statement.loc)
                    power.rhs = body[-1].target
                body.append(statement)
            block.body = body
        function._definitions = ir_utils.build_definitions(function.blocks)
        return True
