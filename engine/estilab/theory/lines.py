"""The theory's lines for some cells: every bound of every target, and what measures need beside them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

import numpy as np

from estilab.bounds import bound_named
from estilab.bounds.bound import Limits
from estilab.measures import Input
from estilab.programs import Design
from estilab.programs.cells import Cells
from estilab.programs.portable import Portable
from estilab.theory.model_at import ModelAt


def _by_line(design: Design, components: np.ndarray, whole: np.ufunc | None) -> np.ndarray:
    """From cells × components. A whole vector's line reduces its components, or else is NaN."""
    lines = []
    for target, own in design.places(design.targets).items():
        lines.append(components[:, own])
        if -1 in design.row_names(target):
            lines.append(whole.reduce(lines[-1], axis=1, keepdims=True) if whole else np.nan * lines[-1][:, :1])
    return np.concatenate(lines, axis=1)


def _matrix_columns(design: Design, crlb: np.ndarray, matrix: np.ndarray | None) -> dict[str, np.ndarray]:
    matrix = np.full((*crlb.shape, crlb.shape[1]), np.nan) if matrix is None else matrix
    components = (row for target in design.targets for i, row in design.row_names(target).items() if i >= 0)
    return {f"crlb[{row}]": _by_line(design, matrix[:, :, j], None) for j, row in enumerate(components)}


def _for_measures(at: ModelAt) -> Iterator[tuple[str, np.ndarray]]:
    """What has one value for a whole cell."""
    k, inputs = at.design.unknown_count, at.design.inputs
    if Input.SCORE in inputs:
        inverse = at.information().by_parameters
        yield from ((f"inverse{k}.{i}*{j}", inverse[:, i, j]) for i, j in np.ndindex(k, k))
        yield from ((f"scale.{i}", at.information().scales[:, i]) for i in range(k))
    if Input.DIVERGENCE in inputs and at.model.entropy:
        yield "entropy", np.array(at.evaluate(at.model.entropy), float)


def line_names(design: Design) -> np.ndarray:
    return np.array([name for target in design.targets for name in design.row_names(target).values()], object)


def _columns(design: Design, name: str, found: Limits) -> dict[str, np.ndarray]:
    value = _by_line(design, found.value, np.add)
    mcse = _by_line(design, np.asarray(found.mcse), np.add)  # as if fully correlated
    reason, names = _by_line(design, np.asarray(found.reason), np.maximum), list(line_names(design))
    for target, (own, error) in (found.wholes or {}).items():
        given, line = ~np.isnan(own), names.index(target)
        value[given, line], mcse[given, line], reason[given, line] = own[given], error[given], ""
    beside = {key: _by_line(design, column, None) for key, column in (found.beside or {}).items()}
    return {name: value, f"{name}_mcse": mcse, f"{name}_reason": reason} | beside


@np.errstate(all="ignore")
def work_out(at: ModelAt, bounds: Iterable[str]) -> dict[str, np.ndarray]:
    """Cells × lines, by column."""
    design, columns = at.design, dict[str, np.ndarray]()
    for name in bounds:
        found = at.crlb() if name == "crlb" else at.limits(bound_named(name))
        columns |= _columns(design, name, found)
        if name == "crlb":
            if Input.BOUND_MATRIX in design.inputs:
                columns |= _matrix_columns(design, found.value, found.matrix)
            columns |= {key: np.broadcast_to(column[:, None], columns[name].shape) for key, column in _for_measures(at)}
    return columns


@np.errstate(all="ignore")
def of_cells(design: Portable, bounds: Sequence[str], cells: Cells) -> dict[str, dict[str, np.ndarray]]:
    """What a worker is asked for. A variant that fits another model has its own columns, under its identity."""
    at = ModelAt(design, cells)
    found = {"": work_out(at, bounds)}
    for number, name in product(at.design.fitted, (name for name in bounds if bound_named(name).of_fit)):
        own = found.setdefault(at.design.variants[number].identity, dict(found[""]))
        own |= _columns(at.design, name, at.limits(bound_named(name), number))
    return found
