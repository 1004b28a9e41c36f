"""From the state to the table."""

from dataclasses import replace

import numpy as np

from estilab.bounds import bound_named
from estilab.columns import column_of
from estilab.measures import LEFT_OUT, Sums, chosen_measures
from estilab.records import Completion, State, as_column, as_text
from estilab.results.table import Table
from estilab.results.verdicts import verdicts
from estilab.tally import KEPT, NO_TRIAL, Array

_COUNTED = {"not_converged": "unconverged", "left_out": LEFT_OUT, "warnings": "warnings", "malformed": "malformed"}
_ROWS_AT_ONCE = 2048  # the histograms' arithmetic stays in the cache


def _option_column(values: list[object]) -> Array:
    return as_text(values) if bool in map(type, values) else as_column(values)


def _quantile(below: Array, share: float, low: Array, width: Array, atoms: Array) -> Array:
    """From the share of trials below each edge. `atoms` says where a bin holds one value, at its middle."""
    after = np.argmax(below >= share, axis=1)
    rows = np.arange(len(below))
    inside = np.where(atoms, 0.5, (share - below[rows, after - 1]) / (below[rows, after] - below[rows, after - 1]))
    return np.where(after > 0, low + width * (after - 1 + inside), np.nan)


def _shapes(state: State, bias: Array, sd: Array, crlb: Array) -> dict[str, Array]:
    """What the histograms say."""
    from scipy.special import ndtr

    found = {name: np.empty(len(state)) for name in ("normal_distance", "bound_distance", "median_error", "iqr")}
    for first in range(0, len(state), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        frames = state.frames[rows]
        counts = np.cumsum(state.histograms[rows, : state.bins + 2], axis=1)
        below = counts[:, :-1] / counts[:, -1:]
        edges = frames["low"][:, None] + frames["bin"][:, None] * np.arange(state.bins + 1)
        for name, centre, unit in (
            ("normal_distance", bias[rows], sd[rows]),
            ("bound_distance", 0.0, np.sqrt(crlb[rows])),
        ):
            normal = ndtr((edges - np.reshape(centre, (-1, 1))) / np.where(unit > 0, unit, np.nan)[:, None])
            found[name][rows] = np.abs(below - normal).max(axis=1)
        atoms = (frames["spread"] == 0) | (frames["bin"] == frames["lattice"])
        quartiles = [_quantile(below, q, frames["low"], frames["bin"], atoms) for q in (0.25, 0.5, 0.75)]
        found["median_error"][rows] = np.where(sd[rows] == 0, bias[rows], quartiles[1])
        found["iqr"][rows] = quartiles[2] - quartiles[0]
    return found


def _counted_apart(sums: Sums) -> dict[str, Array]:
    given = {"missing_se": sums["ses"], "missing_interval": sums["intervals"]}
    counts = {name: np.where(some > 0, sums.count - some, np.nan) for name, some in given.items()}
    if (p_values := sums["p_values.count"]).any():
        counts["missing_p_value"] = np.where(p_values > 0, sums.count - p_values, np.nan)
    for name, source in _COUNTED.items():
        if sums.has(source):
            counts[name] = np.where(sums[f"{source}.count"] > 0, sums[f"{source}.0"], np.nan)
    return counts


def measure_columns(sums: Sums) -> dict[str, Array]:
    for measure in chosen_measures(sums.settings.measures):
        if measure.key is None or getattr(sums.settings, measure.key) is not None:
            sums.measured |= measure.values(sums)
    columns = {}
    for name, (value, mcse) in sums.measured.items():
        value = value if column_of(name).of_outputs else np.where(sums.rows.is_output, np.nan, value)
        columns[name], columns[f"{name}_mcse"] = value, np.where(np.isfinite(value), mcse, np.nan)
    return columns


def _bounds(state: State, theory: dict[str, Array], tests: Array) -> tuple[dict[str, Array], dict[str, Array]]:
    """Their values, with what stands beside them; and their errors and texts, which come last."""
    values, errors, texts = {}, {"truth_mcse": state.rows.truth_mcse}, {}
    for name in state.theory.bounds:
        values[name], errors[f"{name}_mcse"] = np.where(tests, np.nan, theory[name]), theory[f"{name}_mcse"]
        if name == "crlb":
            values["root_crlb"] = np.sqrt(values[name])
        for key in bound_named(name).beside:
            (errors if key.endswith("_mcse") else values)[key] = theory.get(key, np.full(len(state), np.nan))
        if f"{name}_given" in theory:
            texts[f"{name}_given"] = np.where(np.isnan(values[name]) & (name != "crlb"), "", theory[f"{name}_given"])
        reasons = np.where(
            state.theory.lacks(name, state.lines), "it is yet to be worked out", theory[f"{name}_reason"]
        )
        texts[f"{name}_reason"] = np.where(tests, "a test gives no estimate", reasons)
    matrix = (f"crlb[{target}]" for target in dict.fromkeys(state.rows.target.tolist()))
    last = {name: column for name, column in errors.items() if np.any(column > 0)}
    return values, last | {name: theory[name] for name in matrix if name in theory} | state.rows.exact | texts


@np.errstate(all="ignore")
def _of_trials(state: State, trials: Array) -> dict[str, Array]:
    sums = Sums(state)
    bounds, last = _bounds(state, sums.theory, (sums.count == 0) & (sums["tests"] > 0))
    table = {"truth": sums.truth, "trials": trials, "failures": sums["failures"].astype(np.int64)}
    table |= measure_columns(sums) | bounds
    table |= {name: table.pop(name) for name in ("mean", "mean_mcse")}  # among the descriptions
    table["skewness"], table["kurtosis"] = sums.m3 / sums.m2**1.5, sums.m4 / sums.m2**2 - 3
    shapes = _shapes(state, sums.bias, table["empirical_se"], table["crlb"])
    table |= {name: shapes.pop(name) for name in ("normal_distance", "bound_distance")}
    table["verdict"] = np.where(state.rows.is_output, "", verdicts(sums, table))
    shapes["median_error"][state.rows.is_output] = np.nan
    return table | shapes | _counted_apart(sums) | last


def tabulate(state: State) -> Table:
    rows, variants, trials = state.rows, state.about.estimators, state.trials()
    swept = dict.fromkeys(name for variant in variants for name in variant.swept)
    options = {name: _option_column([v.options.get(name) for v in variants])[rows.variant] for name in swept}
    if isinstance(state.settings.level, list):
        options["level"] = state.levels()
    table = rows.parameters | {"estimator": state.labels()} | options | {"target": rows.target}
    if state.about.trials:
        table |= _of_trials(state, trials)
        done, wanted = (float(counts.sum(dtype=float)) for counts in (np.minimum(trials, rows.goal), rows.goal))
    else:
        bounds, last = _bounds(state, state.theory_of_rows(), np.zeros(len(state), bool))
        table |= {"truth": rows.truth, "trials": trials, "failures": 0 * trials} | bounds | last
        done, wanted = float(np.sum(~state.unfinished())), float(len(state))
    cells, failures = 1 + int(np.count_nonzero(np.diff(np.sort(rows.key)))), float(table["failures"].sum())
    progress = Completion(len(state), cells, int(state.unfinished().sum()), failures, done, wanted)
    about = replace(state.about, progress=progress, parameters=list(rows.parameters), options=list(options))
    about.outputs = list(dict.fromkeys(rows.target[rows.is_output].tolist()))
    histograms = {"counts": state.histograms[:, : state.bins + 2]}
    histograms |= {name: np.ascontiguousarray(state.frames[name]) for name in ("low", "bin", "lattice")}
    kept = {name: state.kept[:, i] for i, name in enumerate(KEPT) if state.kept.size}
    if kept and np.any(mixed := np.isnan(table["truth"]) & ~np.isnan(rows.truth)):  # some trials may have the model's
        kept["truth"] = np.where(np.isnan(kept["truth"]) & mixed[:, None], rows.truth[:, None], kept["truth"])
    first_failures = np.where(state.first_failures == NO_TRIAL, np.nan, state.first_failures)
    return Table(table, about, histograms, kept, first_failures, state.messages.copy(), state.arrays)
