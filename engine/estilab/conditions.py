"""Choosing rows by conditions such as n=10, sigma>=1 or estimator=mle,median."""

import json
import operator
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from estilab.columns import is_reserved
from estilab.errors import InputError, choose, some

Condition = tuple[str, str, object]
Where = Mapping[str, object] | Iterable[str | Condition] | str | None
_CONDITION = re.compile(r"([^<>=!]+?)\s*(<=|>=|!=|==|=|<|>)\s*(.*)", re.DOTALL)
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def parse(condition: str) -> tuple[str, str, str]:
    match = _CONDITION.fullmatch(condition.strip())
    if not match:
        raise InputError(f"{condition!r} is not a condition. Write one like n=10, 'n>=100' or estimator=mle,median.")
    return match[1], match[2], match[3]


def number(name: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} holds numbers, and {value!r} is not one") from None


def _json(text: object) -> object:
    try:
        return json.loads(text, parse_int=float) if isinstance(text, str) else np.asarray(text, float).tolist()
    except (ValueError, TypeError, RecursionError):
        return text


def listed(text: str) -> list[str]:
    """Split at the commas outside brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character == "[") - (character == "]")
        if character == "," and depth <= 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def _equal(name: str, column: np.ndarray, value: object) -> np.ndarray:
    if column.dtype == object:
        distinct = dict.fromkeys(column.tolist())
        alike = [text for text in distinct if isinstance(value, str) and text == value]
        alike = alike or [t for t in distinct if _json(t) == _json(value) or t.lower() == str(value).strip().lower()]
        return np.logical_or.reduce([np.zeros(len(column), bool), *(column == text for text in alike)])
    if column.dtype == bool:
        return column == (choose(str(value), ("false", "true"), f"value of {name}") == "true")
    wanted = number(name, value)
    if np.any(column == wanted) or column.dtype.kind == "i":
        return column == wanted
    if wanted != wanted:
        return np.isnan(column)
    near = np.unique(column[np.isclose(column, wanted, rtol=1e-11, atol=0)]).tolist()
    return np.isin(column, [x for x in near if wanted == float(f"{x:.12g}")])  # as tables show it


def _none_has(name: str, symbol: str, value: object, column: np.ndarray) -> InputError:
    there = list(dict.fromkeys(map(str, column.tolist())))
    hint = " Give each condition its own --where." if _CONDITION.fullmatch(str(value)) else ""
    return InputError(f"no row has {name}{symbol}{value}.{hint} There are: {some(there, 12)}")


def _among(name: str, column: np.ndarray, value: object, strict: bool) -> np.ndarray:
    """The rows that have the value, or one of those that it lists. On an axis, a value that none has is a slip."""
    if column.dtype == object and (found := _equal(name, column, value)).any():
        return found
    several = value if isinstance(value, list | tuple | range | np.ndarray) else [value]
    found = np.zeros(len(column), bool)
    for one in listed(value) or [value] if isinstance(value, str) else several:
        equal, axis = _equal(name, column, one), name in ("estimator", "target") or not is_reserved(name)
        if strict and not equal.any() and (axis or _CONDITION.fullmatch(str(one))):
            raise _none_has(name, "=", one, column)
        found |= equal
    return found


def conditions(where: Where) -> list[Condition]:
    if isinstance(where, Mapping):
        return [(str(name), "=", value) for name, value in where.items()]
    return [parse(one) if isinstance(one, str) else one for one in ([where] if isinstance(where, str) else where or ())]


def vectors_in(column: np.ndarray) -> np.ndarray | None:
    """Rows × components, if it is a vector parameter's column of one length."""
    if column.dtype != object:
        return None
    codes: dict[str, int] = {}
    places = [codes.setdefault(text, len(codes)) for text in column.tolist()]
    try:
        vectors = np.array(json.loads(f"[{','.join(codes)}]"), float)
    except (ValueError, TypeError, RecursionError):
        return None
    return vectors[places] if vectors.ndim == 2 and len(vectors) == len(codes) else None


def _column(columns: Mapping[str, np.ndarray], name: str) -> tuple[str, np.ndarray]:
    """A name such as p[0] is that component of a vector parameter."""
    if name not in columns and (match := re.fullmatch(r"(\w+)\[(\d{1,9})]", name)) and match[1] in columns:
        vectors = vectors_in(columns[match[1]])
        if vectors is not None and int(match[2]) < vectors.shape[1]:
            return name, vectors[:, int(match[2])]
    return (name := choose(name, columns, "column")), columns[name]


def matching(columns: Mapping[str, np.ndarray], where: Where, count: int, strict: bool = True) -> np.ndarray:
    """The rows that meet every condition. It is an error if none does."""
    chosen = np.ones(count, bool)
    for name, symbol, value in conditions(where):
        name, column = _column(columns, name)
        if symbol not in _ORDER:
            meets = _among(name, column, value, strict) ^ (symbol == "!=")
        elif column.dtype == object:
            raise InputError(f"{name} holds text, which takes = or != but not {symbol}")
        else:
            meets = _ORDER[symbol](column, number(name, value))
        if not np.any(chosen & meets):
            raise _none_has(name, symbol, value, column[chosen])
        chosen &= meets
    return np.flatnonzero(chosen)
