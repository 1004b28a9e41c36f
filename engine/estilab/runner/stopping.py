"""[stop]: a cell ends once its rows are precise enough, judged at fixed counts so that timing never enters."""

from collections.abc import Iterator

import numpy as np

from estilab.columns import column_of
from estilab.measures import Sums
from estilab.records import State
from estilab.results.tabulate import measure_columns
from estilab.study.plan import Plan
from estilab.tally import Array, run_starts

MINIMUM = 1024  # trials: a multiple of every chunk size


def marks() -> Iterator[int]:
    """1024, 2048, 3072, 4096, 5120, …: then four to each doubling, so a cell overshoots by under a quarter."""
    mark = MINIMUM
    while True:
        yield mark
        mark += max(MINIMUM, 1 << mark.bit_length() - 3)


def _precise(state: State, rules: dict[str, float]) -> Array:
    with np.errstate(all="ignore"):
        sums = Sums(state)
        table = measure_columns(sums)
        varied = (table["variance"] > 0) | (sums.count == 0)
        precise = np.ones(len(state), bool)
        for key, wanted in rules.items():
            name = key.removesuffix("_mcse").removesuffix("_relative")
            if name in table:
                value, mcse = table[name], table[f"{name}_mcse"]
                seen = (value > 0) & (value < 1) if column_of(name).is_rate else varied  # an event may be yet to come
                met = mcse <= wanted * (np.abs(value) if key.endswith("_relative_mcse") else 1)
                precise &= ~np.isfinite(value) | (met & seen)
    return precise | (state.rows.constant == 1)


def ending(plan: Plan, state: State, mark: int) -> Array:
    """The cells that end at this mark: those whose rows all stand at it, and are precise enough."""
    at_mark = (state.trials() == mark)[: plan.row_count]
    if at_mark.any():
        at_mark &= _precise(state, plan.study.stop)[: plan.row_count]
    return np.logical_and.reduceat(at_mark, run_starts(plan.cell_of_row))


def imprecise_cells(plan: Plan, state: State) -> int:
    """How many cells have all their trials, and still lack the precision."""
    short = ((state.trials() >= plan.study.keys.trials) & ~_precise(state, plan.study.stop))[: plan.row_count]
    return len(np.unique(plan.cell_of_row[short]))
