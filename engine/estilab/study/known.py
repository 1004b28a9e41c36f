"""What is known of each row without trials: its truth, its bound and its exact measures."""

import numpy as np

from estilab.columns import PENDING
from estilab.study.plan import Group, Plan
from estilab.tally import Array
from estilab.theory import exact
from estilab.theory.bounds import Mapper, bounds, no_bounds
from estilab.theory.truths import over_cells


def is_quick(plan: Plan) -> bool:
    """Whether the theory is a formula on whole columns of the grid, or else nothing."""
    model = plan.model
    if "exact" in plan.study.measures and "support" in model.hooks:
        return False
    return model.vectorised or not (model.unknown and {"fisher", "log_likelihood", "bound"} & set(model.hooks))


def known_columns(plan: Plan, group: Group, cells: Array, mapper: Mapper | None = map) -> dict[str, Array]:
    """For some of a group's cells: cells × rows by column. With no mapper, what takes long is left pending."""
    design, model, rows, truths = group.design, plan.model, group.design.rows, group.truths[cells]
    values, columns = {name: group.values[name][cells] for name in design.example}, {}
    with plan.study.blamed():
        if mapper:
            found = bounds(group.portable, values, group.keys[cells], group.size[cells], mapper)
        else:
            found = no_bounds(design, len(cells), PENDING)
        if "exact" in design.measures:
            columns = {f"exact_{k}": v for k, v in exact.exact(design, values, truths, only_check=not mapper).items()}
    firsts = dict(zip(design.targets, np.cumsum([0, *map(design.size, design.targets)]), strict=False))
    place = np.array([firsts[row.target] + max(row.component, 0) for row in rows])
    columns |= {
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
            np.array(over_cells(model, model.hooks["entropy"], values, len(cells)))[:, None] + 0 * truths
        )
    return columns
