"""What a function's own text says: the names that it uses, and its form without comments or layout."""

import ast
import dis
import linecache
import warnings
from collections.abc import Iterator
from functools import lru_cache
from importlib.util import resolve_name
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any

_FITTING = ("fit", "fit_predict", "fit_transform")
_NO_BEHAVIOUR = {"annotation", "returns", "type_comment", "kind", "ctx"}


def with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for part in code.co_consts:
        if isinstance(part, CodeType):
            yield from with_nested(part)


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for part in with_nested(code):
        yield from dis.get_instructions(part)


@lru_cache(maxsize=4096)
def _named_by(code: CodeType, *operations: str) -> frozenset[str]:
    return frozenset(step.argval for step in instructions(code) if step.opname in operations)


def globals_read(code: CodeType) -> list[str]:
    return sorted(_named_by(code, "LOAD_GLOBAL", "LOAD_NAME"))


def attributes_read(code: CodeType) -> frozenset[str]:
    return _named_by(code, "LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")


@lru_cache(maxsize=4096)
def imported_by(code: CodeType, package: str | None) -> list[str]:
    """The modules that import statements name, in functions too, with `a.b` as well for `from a import b`."""
    steps, found = [step for step in instructions(code) if step.opname != "EXTENDED_ARG"], set()
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME" and (package or not level.argval):
            name = resolve_name("." * level.argval + step.argval, package)
            found |= {name, *(f"{name}.{member}" for member in members.argval or ())}
    return sorted(found)


@lru_cache(maxsize=4096)
def refitted(code: CodeType) -> set[str]:
    """The globals on which it calls `fit`, or the like."""
    steps = [step for step in instructions(code) if step.opname != "EXTENDED_ARG"]
    pairs = ((first, second) for first, second in pairwise(steps) if second.opname in ("LOAD_ATTR", "LOAD_METHOD"))
    return {first.argval for first, second in pairs if first.opname == "LOAD_GLOBAL" and second.argval in _FITTING}


def bytecode(function: FunctionType) -> str:
    """It holds for one minor version of Python."""

    def comparable(value: Any) -> Any:
        if isinstance(value, CodeType):
            shape = value.co_argcount, value.co_kwonlyargcount, value.co_names, value.co_varnames, value.co_freevars
            return value.co_code, value.co_exceptiontable, shape, [comparable(item) for item in value.co_consts]
        return sorted(map(repr, value)) if isinstance(value, frozenset) else value

    code = function.__code__
    if function.__doc__ and isinstance(code.co_consts[0], str) and code.co_consts[0] == function.__doc__:
        code = code.replace(co_consts=(None, *code.co_consts[1:]))
    return repr(comparable(code))


def _form(node: Any) -> Any:
    """Unlike `ast.dump`, it leaves out the empty fields that each version of Python adds, and docstrings."""
    if isinstance(node, list):
        return [_form(item) for item in node if not _is_idle(item)]
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if not isinstance(node, ast.AST):
        return node
    fields = {name: _form(value) for name, value in ast.iter_fields(node) if name not in _NO_BEHAVIOUR}
    return type(node).__name__, sorted((name, form) for name, form in fields.items() if form not in (None, []))


def _is_idle(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


@lru_cache(maxsize=32)
def _parsed(text: str, filename: str) -> tuple[list[Any], set[CodeType]]:
    """A file's definitions of functions, and the code that they compile to: at once, or in turn as in a notebook."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            units = [tree, *(ast.Module([statement], []) for statement in tree.body)]
            compiled = [compile(unit, filename, "exec", dont_inherit=True) for unit in units]
    except (SyntaxError, ValueError):
        return [], set()
    definitions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)]
    return definitions, {code.replace(co_flags=_flags(code)) for unit in compiled for code in with_nested(unit)}


def _flags(code: CodeType) -> int:
    """Less those of `from __future__`, which a notebook carries from cell to cell."""
    return code.co_flags & 0xFFFF


def _defines(node: Any, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first_line = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
        return (node.name, first_line) == (code.co_name, code.co_firstlineno)
    if code.co_name != "<lambda>" or node.lineno != code.co_firstlineno:
        return False
    body = node.body
    spans = [span for span in code.co_positions() if span[3]]  # the others are of no part of the text
    first, last = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return all(first <= (span[0], span[2]) and (span[1], span[3]) <= last for span in spans)


def source(function: FunctionType) -> str | None:
    """The same in every version of Python. None if its file is gone, or no longer holds the code that runs."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    definitions, compiled = _parsed("".join(linecache.getlines(code.co_filename)), code.co_filename)
    found = [node for node in definitions if _defines(node, code)]
    if not found or code.replace(co_flags=_flags(code)) not in compiled:
        return None
    node = found[-1]  # of nested lambdas, the innermost
    return repr([_form(node.args), _form(node.body)])
