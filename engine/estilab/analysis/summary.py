"""The measures of estimates that were made elsewhere, through the same tally as a study's."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from estilab.compiler.estimate_type import interval
from estilab.errors import InputError
from estilab.kernels.tallying import EXTRA_BINS
from estilab.models import FRACTION, NON_NEGATIVE, POSITIVE, REAL
from estilab.records import About, Rows, SavedVariant, Settings, State, Trials
from estilab.results.tabulate import tabulate
from estilab.runner.loose import tallied
from estilab.study.values import checked, real_numbers
from estilab.tally import ANSWER, ESTIMATED

_CHUNK, _PILOT, _BINS = 1 << 14, 128, 256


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


def _one_row(given: dict[str, float], count: int) -> State:
    fields = dict.fromkeys(("key", "variant", "components", "truth_mcse", "has_kl", "theory_goal"), 0)
    fields |= {"constant": 1, "chunk": _CHUNK, "pilot": min(_PILOT, count), "goal": count, "has_exact": False}
    arrays = {name: np.array([value]) for name, value in fields.items()} | {"target": np.array([""], object)}
    arrays |= {name: np.array([given.get(name, np.nan)]) for name in ("truth", "margin")}
    settings = Settings(level=given["level"], margin=given.get("margin"), null=given.get("null"))
    about, rows = About(settings, [SavedVariant("")], trials=count), Rows(**arrays, parameters={}, exact={})
    state = State.fresh(about, rows, _BINS, _BINS + EXTRA_BINS)
    bound = {"crlb": np.array([given.get("crlb", np.nan)]), "crlb_mcse": np.zeros(1)}
    state.theory.put(state.theory.ids, bound | {"crlb_reason": np.array(["none was given"], object)})
    return state


def summarize(
    estimates: ArrayLike,
    truth: float,
    *,
    se: ArrayLike | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    level: float = 0.95,
    margin: float | None = None,
    null: float | None = None,
    crlb: float | None = None,
) -> dict[str, Any]:
    """The results table's columns for estimates that were made elsewhere. NaN is a failed trial."""
    given = {"truth": checked("truth", REAL, "float", truth), "level": checked("level", FRACTION, "float", level)}
    optional = ("margin", NON_NEGATIVE, margin), ("null", REAL, null), ("crlb", POSITIVE, crlb)
    given |= {name: checked(name, allowed, "float", x) for name, allowed, x in optional if x is not None}
    count = len(_column("estimates", estimates))
    if (lower is None) != (upper is None):
        raise InputError("give both lower and upper; use ±inf for a one-sided interval")
    # The frame comes from the first trials, and these may be sorted, so let a sample of all stand first.
    order = np.random.default_rng(0).permutation(count)
    named = {"estimates": estimates, "se": se, "lower": lower, "upper": upper}
    value, se, lower, upper = (np.broadcast_to(_column(name, x, count), count)[order] for name, x in named.items())
    if np.any(se < 0) or np.any(lower > upper):
        raise InputError("a standard error is negative, or an interval's lower end is above its upper end")
    with np.errstate(all="ignore"):
        lower, upper = interval(value, se, lower, upper, special.ndtri((1 + given["level"]) / 2))
    answer = value, se, lower, upper, np.full(count, np.nan), np.full(count, ESTIMATED)
    state = _one_row(given, count)
    fields = dict(zip(ANSWER, answer, strict=True))
    state.loose = Trials(np.zeros(count, np.int64), np.arange(count), np.zeros(count, bool), fields)
    columns = tabulate(tallied(state)).columns
    return {name: c.tolist()[0] for name, c in columns.items() if name not in ("estimator", "target", "crlb_reason")}
