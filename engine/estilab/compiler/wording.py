"""Numba's types in users' words, and the complaints that use them."""

from typing import Any

from numba import types
from numba.core.errors import TypingError

OPENS, CLOSES = "«", "»"  # Numba passes a complaint up as text, within pages of its own
_NUMBERS = {
    types.Boolean: "truth value",
    types.Integer: "whole number",
    types.Float: "float",
    types.Complex: "complex number",
}
_OTHERS = {
    types.NoneType | types.Omitted: "None",
    types.UnicodeType | types.StringLiteral: "text",
    types.NumPyRandomGeneratorType: "rng",
    types.DictType | types.LiteralStrKeyDict: "a dictionary",
    types.Set: "a set",
    types.SliceType: "a slice",
    types.RangeType: "a range",
    types.Module: "a module",
    types.NumberClass | types.DType: "a dtype",
    types.Generator | types.IteratorType: "an iterator",
    types.Callable | types.MakeFunctionLiteral: "a function",
}


class Unsupported(TypingError):
    """What does not compile, in a sentence that is shown as it is."""

    def __init__(self, sentence: str, loc: Any = None) -> None:
        super().__init__(sentence if OPENS in sentence else f"{OPENS}{sentence}{CLOSES}", loc)


def _number(kind: Any) -> str | None:
    return next((name for group, name in _NUMBERS.items() if isinstance(kind, group)), None)


def described(kind: Any) -> str:
    if hasattr(kind, "description"):  # as ours have
        return kind.description
    if isinstance(kind, types.Array):
        shape = {1: "a vector", 2: "a matrix"}.get(kind.ndim, f"an array with {kind.ndim} axes")
        return f"{shape} of {_number(kind.dtype) or 'object'}s"
    if isinstance(kind, types.BaseNamedTuple):
        return f"a {kind.instance_class.__name__}"
    if isinstance(kind, types.BaseTuple):
        return f"a tuple of {len(kind)}"
    if isinstance(kind, types.List | types.LiteralList | types.ListType):
        return "a list"
    if isinstance(kind, types.Optional):
        return f"{described(kind.type)} that may be None"
    if name := _number(kind):
        return f"a {name}"
    return next((name for group, name in _OTHERS.items() if isinstance(kind, group)), "an object")
