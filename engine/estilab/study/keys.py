"""The keys of a study and their types."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, ValidationError

from estilab.columns import FIGURE_KINDS
from estilab.errors import InputError, choose, shown
from estilab.records import SIDES
from estilab.study.values import by_known_names, is_number

MAX_TRIALS = 10**15
_SAMPLINGS = ("auto", "observations")


def _whole(value: Any) -> object:
    return int(value) if is_number(value) and abs(value) < 1e300 and value % 1 == 0 else value


def _real(value: Any) -> object:
    return float(value) if is_number(value) and abs(value) < 1e300 else value


def _null(value: Any) -> float | str:
    if not (isinstance(value, str) or (is_number(value) and abs(value) < 1e300)):
        raise InputError(f"null = {shown(value)}: it must be a finite number, or the name of a parameter")
    return value if isinstance(value, str) else float(value)


def alternative_named(text: object) -> str:
    """R writes the first with a dot."""
    return choose(re.sub(r"[._ ]", "-", str(text).strip()), SIDES, "alternative")


def _block(block: object) -> object:
    if not (isinstance(block, Mapping | str | Path) or hasattr(block, "iloc")):
        raise InputError(f"grid = {shown(block)}: it must be a table, the path of a CSV file, or a DataFrame")
    return block


Whole = Annotated[int, BeforeValidator(_whole)]
Number = Annotated[float, BeforeValidator(_real), Field(allow_inf_nan=False)]
Listed = BeforeValidator(lambda value: list(value) if isinstance(value, list | tuple | np.ndarray) else [value])
ByTarget = BeforeValidator(lambda value: dict(value) if isinstance(value, Mapping) else {"": value})


class Figure(BaseModel):
    model_config = ConfigDict(strict=True)
    kind: Annotated[str, BeforeValidator(lambda kind: choose(str(kind), FIGURE_KINDS, "kind of figure"))]
    x: str | None = None
    y: str | None = None
    by: str | None = None
    measure: str | None = None
    where: dict[str, Any] | str | list[str] | None = None
    title: str | None = None


def _figure(table: object) -> object:
    if not isinstance(table, Mapping):
        return table
    refuse_misplaced(table, "[[figure]]", Figure.model_fields)
    return by_known_names(table, Figure.model_fields, "key of a figure")


class Keys(BaseModel):
    model_config = ConfigDict(strict=True)
    title: Annotated[str, Field(pattern=r"^[^\x00]*$")] = ""
    model: object
    estimators: Annotated[list[object], Listed] | None = None
    targets: Annotated[list[str], Listed, Field(min_length=1)] | None = None
    known: Annotated[list[str], Listed] = []
    trials: Annotated[Whole, Field(ge=1, le=MAX_TRIALS)]
    seed: Whole = 0
    level: Annotated[list[Annotated[Number, Field(gt=0, lt=1)]], Listed, Field(min_length=1, max_length=100)] = [0.95]
    margin: Annotated[dict[str, Annotated[Number, Field(ge=0)]], ByTarget] = {}
    null: Annotated[dict[str, Annotated[float | str, PlainValidator(_null)]], ByTarget] = {}
    alternative: Annotated[str, BeforeValidator(alternative_named)] = "two-sided"
    common_trials: bool = False
    reference: str | None = None
    measures: Annotated[list[Any], Listed] = []
    sampling: Annotated[str, BeforeValidator(lambda text: choose(str(text), _SAMPLINGS, "sampling"))] = "auto"
    keep: Annotated[Whole, Field(ge=0)] = 0
    grid: Annotated[list[Annotated[Any, PlainValidator(_block)]], Listed, Field(min_length=1)] = [{}]
    stop: dict[str, Annotated[Number, Field(gt=0)]] = {}
    figure: Annotated[list[Annotated[Figure, BeforeValidator(_figure)]], Listed] = []


def refuse_misplaced(table: Mapping[str, object], name: str, own: Iterable[str] = ()) -> None:
    """In TOML a key belongs to the last [table] above it, which is easily missed."""
    for key in table:
        if str(key).lower() in Keys.model_fields and str(key).lower() not in map(str.lower, own):
            raise InputError(f"{key} is not a key of {name}. Move its line above the first [table].")


def _complaint(error: Any) -> InputError:
    key = ".".join(part for part in error["loc"] if isinstance(part, str) and part and "[" not in part)
    if isinstance(cause := error.get("ctx", {}).get("error"), InputError):
        return cause
    if error["type"] == "missing":
        if key == "figure.kind":
            return InputError('each [[figure]] needs a kind, as in kind = "mse"')
        return InputError(f"the key {key} is missing. It goes above any [table], as `{key} = …`.")
    wanted = error["msg"].replace("Input should", "it must").replace("a valid integer", "a whole number")
    wanted = wanted.replace("valid dictionary", "table").replace("valid ", "")
    if error["type"] == "too_short":
        wanted = "it must list at least one"
    elif error["type"] in ("int_type", "float_type") and isinstance(error["input"], str):
        wanted += ", without quotes"
    return InputError(f"{key} = {shown(error['input'])}: {wanted}")


def validate(given: Mapping[str, Any]) -> Keys:
    try:
        named = by_known_names({k: v for k, v in given.items() if v is not None}, Keys.model_fields, "key")
    except InputError as error:
        raise InputError(f"{error} A model's parameters go under [grid].") from None
    try:
        return Keys(**named)
    except ValidationError as failure:
        raise _complaint(failure.errors()[0]) from None
