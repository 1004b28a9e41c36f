"""A grid's distinct cells, as the model's code gets them and as the table shows them."""

import numpy as np

from estilab.errors import InputError
from estilab.functions import Function, apply
from estilab.models import Model
from estilab.programs import STATISTIC, Cells, Values, values_at
from estilab.records import as_column, objects
from estilab.study import grid
from estilab.study.study import Study


def _completed(study: Study, complete: Function, values: Values, count: int) -> Values:
    cells, rows = [], 0
    for cell in (values_at(values, i) for i in range(count)):
        cells.append(cell | apply(complete, cell))
        rows += sum(np.size(cells[-1][name]) for name in study.targets if cells[-1][name] is not None)
        grid.refuse_over(rows)
    return {name: objects([cell[name] for cell in cells]) for name in values}


def _sizes(model: Model, route: str, values: Values, count: int) -> np.ndarray:
    """How many numbers a trial draws."""
    if route == STATISTIC:
        vectors = [values[name] for name in model.statistic.vectors.values()]
        sizes = [list(map(np.size, column)) for column in vectors]
        return np.sum(sizes, axis=0) if vectors else np.ones(count, np.int64)
    if model.sampler.size and not model.vectorised:
        sizes = [apply(model.sampler.size, values_at(values, i)) for i in range(count)]
        return np.array(sizes, float).clip(0, 2**62).astype(np.int64)
    n = apply(model.sampler.size, values) if model.sampler.size else values.get("n")
    return n if n is not None and n.dtype == np.int64 else np.ones(count, np.int64)


def _one_for_each(names: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """A cell that repeats counts once, so it can have only one name. `firsts` say where each first stands."""
    named, found = np.flatnonzero(names != ""), names.copy()
    found[firsts[named]] = names[named]
    for place in named[found[firsts[named]] != names[named]][:1]:
        raise InputError(f"grid: {names[place]} and {found[firsts[place]]} have the same values. Leave one out.")
    return found


def distinct_cells(study: Study, route: str) -> tuple[Cells, Values]:
    """And their columns in the table."""
    model, rules, given = study.model, study.model.rules, study.grid.cells()
    count = len(next(iter(given.values()), [0]))
    values = {name: column for name, column in given.items() if name not in rules.aliases}
    if rules.check:
        apply(rules.check, values)
    if rules.complete:
        values = _completed(study, rules.complete, values, count)
        given |= {name: values[name] for name in values if model.parameters[name].kind != "array"}
    keys = grid.keys(f"{study.keys.seed};{model.name};{route};", values, count)
    _, firsts, repeats = np.unique(keys[:, 0], return_index=True, return_inverse=True)
    distinct = np.sort(firsts)
    given = {name: c for name, c in given.items() if c.dtype != object or any(x is not None for x in c)}
    cells = Cells(values, keys, _sizes(model, route, values, count))[distinct]
    names = {name: _one_for_each(column, firsts[repeats])[distinct] for name, column in study.grid.names().items()}
    shown = {name: column for name, column in names.items() if name not in given}
    for name, column in given.items():
        is_named = names[name] != "" if name in names else None
        shown[name] = as_column(
            column[distinct] if is_named is None else np.where(is_named, names[name], column[distinct])
        )
    return cells, shown
