"""The measures of estimates that were made elsewhere, through the same tally as a study's."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from estilab.analysis.imported import Lines, rows_of, tallied
from estilab.errors import InputError
from estilab.models import FRACTION, NON_NEGATIVE, POSITIVE, REAL
from estilab.records import About, SavedVariant, Settings, objects
from estilab.results.tabulate import tabulate
from estilab.study.values import checked, real_numbers


def _column(name: str, values: ArrayLike | None, count: int | None = None) -> np.ndarray:
    try:
        column = real_numbers(np.nan if values is None else values)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be real numbers") from None
    if count is None and (column.ndim != 1 or not len(column)):
        raise InputError(f"{name} must be one list of numbers, and not empty")
    if count is not None and column.shape not in ((), (count,)):
        raise InputError(f"{name} must be one number, or one for each of the {count:,} estimates")
    return column


def summarize(
    estimates: ArrayLike,
    truth: ArrayLike,
    *,
    se: ArrayLike | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    df: ArrayLike | None = None,
    level: float = 0.95,
    margin: float | None = None,
    null: float | None = None,
    crlb: float | None = None,
) -> dict[str, Any]:
    """The results table's columns for estimates that were made elsewhere. NaN is a failed trial.

    `truth`, `se`, `lower`, `upper` and `df` are each one number, or one for each estimate.
    """
    settings = Settings(level=checked("level", FRACTION, "float", level))
    optional = ("margin", NON_NEGATIVE, margin), ("null", REAL, null), ("crlb", POSITIVE, crlb)
    numbers = {name: checked(name, allowed, "float", x) for name, allowed, x in optional if x is not None}
    settings.margin, settings.null = numbers.get("margin"), numbers.get("null")
    value = _column("estimates", estimates)
    count, fixed = len(value), np.nan if np.ndim(truth) else checked("truth", REAL, "float", truth)
    if (lower is None) != (upper is None):
        raise InputError("give both lower and upper; use ±inf for a one-sided interval")
    named = {
        "se": se,
        "lower": lower,
        "upper": upper,
        "df": df,
        "truth": truth if np.ndim(truth) else None,
        "null": null,
    }
    given = {name: np.broadcast_to(_column(name, x, count), count) for name, x in named.items() if x is not None}
    if np.any(given.get("se", 0) < 0) or np.any(given.get("lower", 0) > given.get("upper", 0)):
        raise InputError("a standard error is negative, or an interval's lower end is above its upper end")
    if np.any(given.get("df", 1) <= 0):
        raise InputError("df must be above 0")
    if np.any(np.isfinite(value) & ~np.isfinite(given.get("truth", 0))):
        raise InputError("each estimate needs a finite truth")
    # The frame comes from the first trials, and these may be sorted, so let a sample of all stand first.
    order, first, counts = np.random.default_rng(0).permutation(count), np.zeros(1, np.int64), np.array([count])
    lines = Lines(given | {"value": value}, order, first, counts)
    about = About(settings, [SavedVariant("", level=level)], trials=count)
    rows = rows_of(
        about, np.array([fixed]), counts, key=first, variant=first, target=objects([""]), is_output=first > 0
    )
    rows.constant = 1 + first  # estimates that do not vary are all that there is to see
    columns = tabulate(tallied(about, rows, lines, numbers.get("crlb", np.nan))).columns
    return {name: c.tolist()[0] for name, c in columns.items() if name not in ("estimator", "target", "crlb_reason")}
