"""The theory's lines for some cells: every bound of every target, and what measures need beside them."""

from collections.abc import Iterable, Iterator

import numpy as np

from estilab.bounds import BOUNDS
from estilab.bounds.bound import UNDEFINED, Bound, Limits
from estilab.measures import Input
from estilab.models.needs import unmet
from estilab.programs import Design
from estilab.theory.model_at import ModelAt


def _limits(at: ModelAt, bound: Bound) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]:
    """With the MCSE blank where there is no value, and the reason where there is."""
    shape = len(at.cells), sum(map(at.design.size, at.design.targets))
    why_none = unmet(bound.needs, at.model)
    value, mcse, reason, matrix = Limits(np.full(shape, np.nan), reason=why_none) if why_none else bound.values(at)
    value, reason = np.broadcast_to(value, shape), np.asarray(reason, object)
    reason = np.where(reason == "", np.array(UNDEFINED, object), reason)
    return value, np.where(np.isnan(value), np.nan, mcse), np.where(np.isnan(value), reason, ""), matrix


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


def _of_cells(at: ModelAt) -> Iterator[tuple[str, np.ndarray]]:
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


@np.errstate(all="ignore")
def work_out(at: ModelAt, bounds: Iterable[str]) -> dict[str, np.ndarray]:
    """Cells × lines, by column."""
    design, columns = at.design, {}
    for name in bounds:
        value, mcse, reason, matrix = _limits(at, BOUNDS[name])
        columns[name] = _by_line(design, value, np.add)
        columns[f"{name}_mcse"] = _by_line(design, mcse, np.add)  # as if the errors were fully correlated
        columns[f"{name}_reason"] = _by_line(design, reason, np.maximum)
        if name == "crlb":
            if Input.BOUND_MATRIX in design.inputs:
                columns |= _matrix_columns(design, value, matrix)
            columns |= {key: np.broadcast_to(column[:, None], columns[name].shape) for key, column in _of_cells(at)}
    return columns
