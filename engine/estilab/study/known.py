"""What is known of each row without trials: its truth, its bound and its exact measures."""

from typing import Any

import numpy as np

from estilab.columns import BOUND, EXACT
from estilab.programs.design import Values
from estilab.study.plan import Group, Plan
from estilab.tally import Array
from estilab.theory import exact
from estilab.theory.bounds import Bounds, Mapper, bounds, no_bounds, why_none
from estilab.theory.truths import over_cells


def theory_goal(plan: Plan) -> int:
    return EXACT if "exact" in plan.study.measures and "support" in plan.model.hooks else BOUND


def is_quick(plan: Plan) -> bool:
    """Whether the theory is a formula on whole columns of the grid, or else nothing."""
    return theory_goal(plan) == BOUND and bool(plan.model.vectorised or why_none(plan.model))


def known_columns(plan: Plan, group: Group, cells: Array, mapper: Mapper = map) -> dict[str, Array]:
    """For some of a group's cells: cells × rows by column."""
    design, values = group.design, _values(group, cells)
    with plan.study.blamed():
        found = bounds(group.portable, values, group.keys[cells], group.size[cells], mapper)
        columns = _columns(group, cells, found) | {"theory": np.array(theory_goal(plan), np.int8)}
        return columns | (exact.exact(design, values, group.truths[cells]) if "exact" in design.measures else {})


def blank_columns(plan: Plan, group: Group, cells: Array) -> dict[str, Array]:
    """What stands in the table until `known_columns` has run. It refuses now what that could not enumerate."""
    design = group.design
    columns = _columns(group, cells, no_bounds(design, len(cells), "it is yet to be worked out"))
    if "exact" in design.measures:
        with plan.study.blamed():
            exact.enumerable(design, _values(group, cells), len(cells))
        columns |= dict.fromkeys(exact.columns(design), np.array(np.nan))
    return columns


def _values(group: Group, cells: Array) -> Values:
    return {name: group.values[name][cells] for name in group.design.example}


def _columns(group: Group, cells: Array, found: Bounds) -> dict[str, Any]:
    design, model, rows, truths = group.design, group.design.model, group.design.rows, group.truths[cells]
    firsts = dict(zip(design.targets, np.cumsum([0, *map(design.size, design.targets)]), strict=False))
    place = np.array([firsts[row.target] + max(row.component, 0) for row in rows])
    columns = {
        "crlb": found.variance[:, place],
        "crlb_mcse": found.mcse[:, place],
        "crlb_reason": found.reason[:, place],
    }
    whole = np.array([row.component < 0 for row in rows])
    for j in np.flatnonzero(whole):
        parts = slice(j - design.size(rows[j].target), j)
        for name in ("crlb", "crlb_mcse"):  # the errors are added as if fully correlated
            columns[name][:, j] = columns[name][:, parts].sum(axis=1)
        columns["crlb_reason"][:, j] = columns["crlb_reason"][:, parts].max(axis=1)
    random = np.array([row.target in model.draws for row in rows])
    columns |= {"truth": np.where(whole | random, np.nan, truths), "truth_mcse": group.truth_errors[cells]}
    if "covariance" in design.measures:
        for row, other in zip(rows, place, strict=True):
            entries = np.nan if found.matrix is None else found.matrix[:, place, other]
            columns |= (
                {f"crlb[{row.name}]": np.where(whole, np.nan, entries + 0 * truths)} if row.component >= 0 else {}
            )
    if "biased_bound" in design.measures and found.inverse is not None and found.scales is not None:
        k = design.unknown_count
        columns |= {f"inverse{k}.{i}*{j}": found.inverse[:, i, j, None] + 0 * truths for i, j in np.ndindex(k, k)}
        columns |= {f"scale.{i}": found.scales[:, i, None] + 0 * truths for i in range(k)}
    if "kl" in design.measures and "entropy" in model.hooks:
        columns["entropy"] = (
            np.array(over_cells(model, model.hooks["entropy"], _values(group, cells), len(cells)))[:, None] + 0 * truths
        )
    return columns
