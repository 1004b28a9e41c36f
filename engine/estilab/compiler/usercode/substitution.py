"""A pass that puts compiled forms in the place of NumPy's, SciPy's and estilab's functions, and of arrays' methods."""

from collections import defaultdict
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import ir, ir_utils
from numba.core.compiler_machinery import register_pass
from numba.core.errors import UnsupportedError
from numba.core.imputils import impl_ret_borrowed
from numba.core.registry import cpu_target

from estilab.compiler import emitted
from estilab.compiler.forms import ARRAY_METHODS, Form, FormType, MethodType, stand_in
from estilab.compiler.options import refresh
from estilab.compiler.usercode.complaints import no_form
from estilab.compiler.usercode.rewrites import Pass, call_of
from estilab.compiler.wording import CLOSES, OPENS, Unsupported, described

_TAKE_LISTS_AS_ARRAYS = (np.array, np.asarray)


class _Known(NamedTuple):
    """A value that is fixed when the function is compiled."""

    value: Any
    written: str


class _Refused:
    """Stands for what cannot be compiled. It complains only when it is typed, so not from a branch that is pruned."""

    def __init__(self, known: _Known, place: Any) -> None:
        self._known, self._place = known, place

    @property
    def _numba_type_(self) -> Any:
        raise UnsupportedError(f"{OPENS}{no_form(*self._known)}{CLOSES}", self._place)  # Numba rewords a TypingError


def definition_of(function: Any, variable: ir.Var) -> Any:
    """None if it has several."""
    return ir_utils.guard(ir_utils.get_definition, function, variable)


def _known(function: Any, source: Any) -> _Known | None:
    if isinstance(source, ir.Global | ir.FreeVar):
        return _Known(source.value, source.name)
    if not (isinstance(source, ir.Expr) and source.op == "getattr"):
        return None
    owner = _known(function, definition_of(function, source.value))
    if owner and isinstance(owner.value, ModuleType) and hasattr(owner.value, source.attr):
        return _Known(getattr(owner.value, source.attr), f"{owner.written}.{source.attr}")
    return None


def _can_be_typed(typing: Any, value: Any) -> bool:
    try:
        typing.resolve_value_type(value)
    except ValueError:
        return isinstance(value, type) and issubclass(value, BaseException) or value is super
    return True


@cache
def _method_getter(name: str) -> Any:
    """A kernel function that gives an array's method as our form, and any other value's attribute as it is."""

    def typed(owner: Any) -> Any:
        if isinstance(owner, types.Array):
            return MethodType(FormType(ARRAY_METHODS[name]), owner)(owner)
        if isinstance(owner, types.Optional):
            return typed(owner.type)
        found = cpu_target.typing_context.resolve_getattr(owner, name)
        if found is None:
            raise Unsupported(f"compiled, {described(owner)} has no method `{name}`. Try np.{name}")
        return found(owner)

    @emitted(typed)
    def method(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (owner,), result = signature.args, signature.return_type
        if isinstance(result, types.BoundFunction):
            return impl_ret_borrowed(context, builder, owner, values[0])
        return context.get_getattr(owner, name)(context, builder, owner, values[0], name)

    return method


def expressions(function: Any, operation: str) -> list[Any]:
    return [expression for block in function.blocks.values() for expression in block.find_exprs(operation)]


class _Literals:
    """A list that is written out only to be given to a form becomes a tuple, whose items may differ in type."""

    def __init__(self, function: Any) -> None:
        self._function, self._uses = function, defaultdict[str, list[Any]](list)
        for statement in (statement for block in function.blocks.values() for statement in block.body):
            for variable in statement.list_vars():
                if not (isinstance(statement, ir.Assign) and variable is statement.target):
                    self._uses[variable.name].append(statement)

    def _takes_arrays(self, call: Any) -> bool:
        callee = definition_of(self._function, call.func)
        known = _known(self._function, callee)
        if known:
            return isinstance(known.value, Form) or any(known.value is x for x in _TAKE_LISTS_AS_ARRAYS)
        if getattr(callee, "op", None) != "getattr":
            return False
        owner = _known(self._function, definition_of(self._function, callee.value))
        return isinstance(owner.value, Form) if owner else hasattr(np.random.Generator, callee.attr)

    def is_only_given(self, variable: ir.Var) -> bool:
        def gives(statement: Any) -> bool:
            source = statement.value if isinstance(statement, ir.Assign) else None
            if isinstance(source, ir.Var) or getattr(source, "op", None) in ("build_list", "build_tuple"):
                return self.is_only_given(statement.target)
            if source is None or getattr(source, "op", None) != "call":
                return False
            return self._takes_arrays(source) and variable is not dict(source.kws).get("args")

        uses = self._uses[variable.name]
        return len(self._function._definitions[variable.name]) == 1 and bool(uses) and all(map(gives, uses))


def _spell_out_options(function: Any, call: Any) -> None:
    """SciPy's `options={"xatol": 1e-8}` becomes the keyword `options_xatol`."""
    table = definition_of(function, dict(call.kws)["options"])
    if getattr(table, "op", None) == "build_map":
        keys = [getattr(definition_of(function, key), "value", None) for key, _ in table.items]
        call.kws = [pair for pair in call.kws if pair[0] != "options"]
        call.kws += [(f"options_{key}", value) for key, (_, value) in zip(keys, table.items, strict=True)]
        table.op, table._kws = "build_tuple", {"items": []}


@register_pass(mutates_CFG=False, analysis_only=False)
class Substitute(Pass):
    _name = "estilab_substitute"

    def run_pass(self, state: Any) -> bool:
        function = state.func_ir
        assignments = [statement for block in function.blocks.values() for statement in block.find_insts(ir.Assign)]
        known = [(statement, found) for statement in assignments if (found := _known(function, statement.value))]
        forms = [stand_in(found.value) for _, found in known]
        refresh()
        for (statement, found), form in zip(known, forms, strict=True):
            if form is None and not _can_be_typed(state.typingctx, found.value):
                form = _Refused(found, statement.loc)
            if form is not None:
                statement.value = ir.Global(found.written, form, statement.loc)
        function._definitions = ir_utils.build_definitions(function.blocks)
        literals = _Literals(function)
        for statement in assignments:
            source = statement.value
            if (
                getattr(source, "op", None) == "build_list"
                and source.items
                and literals.is_only_given(statement.target)
            ):
                statement.value = ir.Expr.build_tuple(source.items, source.loc)
        for call in expressions(function, "call"):
            if "options" in dict(call.kws) and isinstance(
                getattr(definition_of(function, call.func), "value", None), Form
            ):
                _spell_out_options(function, call)
        self._replace_methods(function)
        refresh()
        function._definitions = ir_utils.build_definitions(function.blocks)
        return True

    def _replace_methods(self, function: Any) -> None:
        called = {call.func.name for call in expressions(function, "call")}
        for block in function.blocks.values():
            body = []
            for statement in block.body:
                source = statement.value if isinstance(statement, ir.Assign) else None
                is_method = getattr(source, "op", None) == "getattr" and statement.target.name in called
                if source and is_method and source.attr in ARRAY_METHODS and not _known(function, source):
                    *before, last = call_of(_method_getter(source.attr), [source.value], block.scope, statement.loc)
                    body += before
                    statement.value = last.value
                body.append(statement)
            block.body = body
