"""Brings what is read from a file of an earlier format up to the present one. Each function works in place."""

import numpy as np

from estilab.measures import REFERENCE
from estilab.records import BUILT_IN, About, State, of_target
from estilab.tally import ESTIMATED, FAILED, KEPT, TESTED, Array


def _truth_and_status(kept: dict[str, Array], is_drawn: Array, is_held: Array) -> dict[str, Array]:
    """Before format 3, the estimates of a drawn target were kept as errors, and no status was kept."""
    is_estimate = np.isfinite(kept["value"])
    is_test = np.isfinite(kept["p_value"]) & ~is_estimate.any(axis=1, keepdims=True)
    status = np.select([is_estimate, is_test, is_held], [ESTIMATED, TESTED, FAILED], np.nan)
    return {"truth": np.where(is_drawn[:, None] & is_estimate, 0.0, np.nan), "status": status}


def of_table(version: int, about: About, columns: dict[str, Array], kept: dict[str, Array]) -> None:
    if version == 1:
        items = list(columns.items())
        items.insert(list(columns).index("crlb") + 1, ("root_crlb", np.sqrt(columns["crlb"])))
        columns.clear()
        columns.update(items)
    if version < 3 and kept:
        counts = columns["trials"] * (not about.shard)  # a shard's trials need not be the first
        kept |= _truth_and_status(kept, np.isnan(columns["truth"]), np.arange(kept["value"].shape[1]) < counts[:, None])
        kept["status"][np.isnan(columns["bias"]) & np.isfinite(columns["mse"])] = np.nan  # the whole vectors


def of_rows(version: int, about: About, rows: dict[str, Array], nodes: dict[str, Array]) -> None:
    if version == 1:
        nodes["of_row"], rows["pilot"] = nodes.pop("row"), 0 * rows["chunk"]  # a run fills that in
        by_label = {variant.label: variant for variant in about.estimators}
        for variant in about.estimators:
            start = variant.options.get("start")
            if variant.summary.startswith("the numerical maximum") and isinstance(start, str) and start in by_label:
                variant.code, variant.start = BUILT_IN, by_label[start]  # its digest was only that of its start
    if version < 3:
        rows["is_output"], rows["keep"] = np.zeros(len(rows["key"]), bool), 0 * rows["goal"] + about.settings.keep


def of_state(version: int, state: State) -> None:
    if version >= 3:
        return
    is_drawn, length = np.isnan(state.rows.truth), state.kept.shape[2]
    row, trial = np.divmod(np.arange(len(state) * length), max(length, 1))
    is_held = state.nodes.holds(row, trial).reshape(len(state), length)
    for name, field in _truth_and_status(
        dict(zip(KEPT, state.kept.swapaxes(0, 1), strict=True)), is_drawn, is_held
    ).items():
        state.kept[:, KEPT.index(name)] = field
    state.kept[state.rows.components > 0] = np.nan
    state.samples = state.samples[~is_drawn[state.samples.row]]
    if len(state.loose):
        fields, nulls = state.loose.fields, [of_target(state.settings.null, name) for name in state.rows.target]
        null = np.array(nulls, float)[state.loose.row]
        rejects = (fields["lower"] > null) | (fields["upper"] < null)
        fields["rejects"] = np.where((fields["lower"] <= fields["upper"]) & (null == null), rejects, np.nan)
        fields["truth"] = np.full(len(null), np.nan)
        if f"{REFERENCE} value" in fields:
            fields[f"{REFERENCE} truth"] = fields["truth"]
