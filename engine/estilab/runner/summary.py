"""The measures of estimates that were made elsewhere, through the same tally as a study's."""

from typing import Any

import numpy as np

from estilab.columns import BOUND
from estilab.errors import InputError
from estilab.estimates import Estimate
from estilab.kernels.block import Block
from estilab.kernels.lanes import MAX_LANES, Lanes
from estilab.kernels.memory import Floats, load
from estilab.models.interface import Model, Parameter
from estilab.programs.design import STATISTIC, Design, Job, Variant
from estilab.programs.program import Program, counters
from estilab.results.state import State
from estilab.results.tabulate import tabulate
from estilab.study.values import checked, real_numbers
from estilab.tally import FRAME, Nodes

_FIELDS = ("value", "se", "lower", "upper")
_CHUNK, _PILOT, _BINS = 1024, 128, 256
_model = Model("given", "", {}, statistic=_FIELDS, sufficient=_FIELDS)
_model.estimator("given", "")


@_model.hook
def draw_statistic(block: Block, at: int, given: Floats, length: int) -> tuple[Lanes, ...]:
    i = block.first + at - block.at
    return load(given, i), load(given, length + i), load(given, 2 * length + i), load(given, 3 * length + i)


@_model.formula("given", "target")
def _(value: Lanes, se: Lanes, lower: Lanes, upper: Lanes) -> Estimate:
    return Estimate(value, se, lower, upper)


def _column(name: str, values: Any, count: int | None = None) -> np.ndarray:
    try:
        column = real_numbers(np.nan if values is None else values)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be real numbers") from None
    if count is None and (column.ndim != 1 or not len(column)):
        raise InputError(f"{name} must be one list of numbers, and not empty")
    if count is not None and column.shape not in ((), (count,)):
        raise InputError(f"{name} must be one number, or one for each of the {count:,} estimates")
    return column


def summarize(estimates: Any, truth: float, se: Any, lower: Any, upper: Any, **numbers: float | None) -> dict[str, Any]:
    limits = {
        "level": Parameter(low=0, high=1, open=True),
        "margin": Parameter(low=0),
        "crlb": Parameter(low=0, open=True),
    }
    given = {
        name: checked(name, limits.get(name, Parameter()), "float", value)
        for name, value in (numbers | {"truth": truth}).items()
        if value is not None or name in ("truth", "level")
    }
    count = len(_column("estimates", estimates))
    if (lower is None) != (upper is None):
        raise InputError("give both lower and upper; use ±inf for a one-sided interval")
    table = np.full((len(_FIELDS), count + MAX_LANES), np.nan)
    for row, name, values in zip(table, ("estimates", *_FIELDS[1:]), (estimates, se, lower, upper), strict=True):
        row[:count] = _column(name, values, count)
    if np.any(table[1] < 0) or np.any(table[2] > table[3]):
        raise InputError("a standard error is negative, or an interval's lower end is above its upper end")
    by_target: dict[str, Any] = {name: {"target": given[name]} if name in given else {} for name in ("margin", "null")}
    kinds = {"given": "table", "length": "int"}
    design = Design(
        _model,
        (Variant("given", ""),),
        ("target",),
        kinds,
        {"target": ()},
        {},
        STATISTIC,
        level=given["level"],
        bins=_BINS,
        **by_target,
    )
    # The frame comes from the first trials, and these may be sorted, so let a sample of all stand first.
    order = np.random.default_rng(0).permutation(count)
    table[:, :count] = table[:, order]
    one = np.ones(1, np.int64)
    cell: dict[str, Any] = {"given": [table], "length": [table.shape[1]]}
    job = Job(
        cell,
        np.zeros((1, 2), np.int64),
        np.full((1, 1), given["truth"]),
        np.zeros((1, 1), FRAME),
        0 * one,
        count * one,
        _CHUNK * one,
        min(_PILOT, count) * one,
        one,
    )
    outcome = Program(design).run(job)
    assert outcome and outcome.tallies
    tallies = outcome.tallies
    rows = dict.fromkeys(("key", "variant", "components"), 0 * one) | {"chunk": job.chunk, "goal": job.stop}
    rows |= {name: np.array([given.get(name, np.nan)]) for name in ("truth", "margin", "crlb")}
    rows |= dict.fromkeys(("theory", "theory goal"), BOUND * one)
    rows |= dict.fromkeys(("truth_mcse", "crlb_mcse"), np.zeros(1))
    rows |= dict.fromkeys(("target", "crlb_reason"), np.array([""], object))
    settings: dict[str, Any] = {
        "margin": given.get("margin"),
        "null": given.get("null"),
        "reference": None,
        "measures": [],
    }
    state = State.fresh(settings, [{"label": "", "swept": []}], rows, _BINS, counters(design))
    state.add_nodes(Nodes(tallies.task, tallies.start, tallies.stop, tallies.sums[:, 0]), tallies.columns)
    state.add_counts(0 * one, tallies.frames[0], tallies.histograms[0], tallies.first_failures[0])
    columns = tabulate(state).columns
    return {
        name: column.tolist()[0]
        for name, column in columns.items()
        if name not in ("estimator", "target", "crlb_reason")
    }
