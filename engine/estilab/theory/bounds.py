"""The Cramér–Rao bound of each target: ∇gᵀ I⁻¹ ∇g, with I over all the unknown parameters."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from estilab.errors import InputError
from estilab.models.interface import Model, apply, arguments
from estilab.programs.design import Design, Values
from estilab.programs.portable import Portable
from estilab.programs.randomness import seeded
from estilab.tally import Array
from estilab.theory.information import Information, Prober, derive
from estilab.theory.truths import over_cells

Mapper = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]
_FISHER_DRAWS = 20_000
_LEAST_EIGENVALUE = 2e-14  # of a Fisher matrix with ones on its diagonal. Rounding then costs the bound about 1%


@dataclass
class Bounds:
    """By cell, and by component of the design's targets in order."""

    variance: Array
    mcse: Array
    reason: Array  # empty where there is a bound
    matrix: Array | None = None  # across the components
    inverse: Array | None = None  # of the information
    scales: Array | None = None


def _derive(design: Portable, task: tuple[Values, Array, int]) -> Information:
    return derive(design.built(Prober), *task)


def _invert(matrices: Array) -> tuple[Array, Array]:
    """The inverses, and for each a reason if it has none."""
    k = matrices.shape[-1]
    root = np.sqrt(np.einsum("...ii->...i", matrices))
    scale = root[..., :, None] * root[..., None, :]
    finite = np.isfinite(matrices).all(axis=(-1, -2))
    usable = finite & (root > 0).all(axis=-1)
    # With exact ones on the diagonal, no cell's inverse depends on the cells that are inverted with it.
    unit = np.where(usable[..., None, None] & ~np.eye(k, dtype=bool), matrices / scale, np.eye(k))
    if np.any(unit * (1 - np.eye(k))):
        usable &= np.linalg.eigvalsh(unit)[..., 0] > _LEAST_EIGENVALUE
        unit = np.linalg.inv(np.where(usable[..., None, None], unit, np.eye(k)))
    reason = np.full(usable.shape, "", object)
    reason[~usable] = "the Fisher matrix is singular: the parameters are not identified"
    reason[~finite] = "the information is not finite: the truth is on a boundary, or the model is irregular there"
    return np.where(usable[..., None, None], unit / scale, np.nan), reason


def _closed_form(design: Design, values: Values, count: int) -> tuple[list[Array] | Array, Array]:
    """Replicates of each cell's inverse information, from the model's Fisher matrix."""
    model, k = design.model, design.unknown_count
    function = model.hooks["fisher"]
    drawn = any(name in model.draws for name in arguments(function))

    def averaged(**cell: Any) -> list[Any]:
        given, matrices = {**cell, "rng": np.random.default_rng(0)}, []
        with seeded(model.functions()):
            for _ in range(_FISHER_DRAWS):
                given |= {name: apply(draw, given) for name, draw in model.draws.items()}
                matrices.append(apply(function, given))
        return matrices

    if drawn:
        cells = [{name: column[i] for name, column in values.items()} for i in range(count)]
        matrices = np.array([averaged(**cell) for cell in cells], float)
    else:
        matrices = np.array(over_cells(model, function, values, count), float)
    replicates = _FISHER_DRAWS if drawn else 1
    if matrices.size != count * replicates * k * k:
        raise InputError(f"the Fisher matrix of {model.name!r} must be {k} × {k}, for {', '.join(model.unknown)}")
    inverses, reasons = _invert(matrices.reshape(count, replicates, k, k))
    return inverses, reasons.max(axis=1)


def _numerical_gradient(model: Model, function: Callable[..., Any], cell: dict[str, Any], scales: Array) -> Array:
    """Components × parameters, NaN where the target jumps or has a kink."""
    from scipy.differentiate import derivative

    shapes = [np.shape(cell.get(name, 0.0)) for name in model.unknown]
    point = np.concatenate([np.ravel(cell.get(name, 0.0)) for name in model.unknown]).astype(float)
    cuts = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])[:-1]

    def moved(j: int, component: int, t: float) -> float:
        parts = np.split(point + t * scales * (np.arange(len(point)) == j), cuts)
        given = {n: p.reshape(s) if s else p.item() for n, p, s in zip(model.unknown, parts, shapes, strict=True)}
        try:
            return np.ravel(apply(function, cell | given))[component]
        except (ArithmeticError, ValueError):
            return np.nan

    size = np.size(apply(function, cell))
    gradient = np.zeros((size, len(point)))
    for component, j in np.ndindex(gradient.shape):
        along = np.vectorize(partial(moved, j, component), otypes=[float])
        found = derivative(along, np.zeros(3), initial_step=0.01, step_direction=[0, -1, 1], order=4, maxiter=3).df
        noise = 1e-10 * abs(moved(j, component, 0.0)) + 1e-6 * abs(moved(j, component, 0.01) - moved(j, component, 0.0))
        gradient[component, j] = found[0] if abs(found[1] - found[2]) <= 1e-3 * abs(found[0]) + noise else np.nan
    return gradient / scales


def _gradients(design: Design, name: str, values: Values, scales: Array) -> tuple[Array, str]:
    """Cells × components × parameters, and why it is NaN if it is."""
    model, k, size, count = design.model, design.unknown_count, design.size(name), len(scales)
    target, nothing = model.targets.get(name), np.full((count, size, k), np.nan)
    if name in model.unknown:
        first = sum(map(design.size, model.unknown[: list(model.unknown).index(name)]))
        return np.broadcast_to(np.eye(k)[first : first + size], nothing.shape), ""
    if target is None or target.truth is None or not set(arguments(target.truth)) & set(model.unknown):
        return nothing, "the target does not depend on the unknown parameters"
    if "rng" in arguments(target.truth):
        return nothing, "a simulated truth has no derivative"
    if target.gradient:
        found = np.array(over_cells(model, target.gradient, values, count), float).reshape(nothing.shape)
    else:
        cells = [{key: column[i : i + 1].tolist()[0] for key, column in values.items()} for i in range(count)]
        found = np.array([_numerical_gradient(model, target.truth, *pair) for pair in zip(cells, scales, strict=True)])
    return found, "the target has no derivative here"


def why_none(model: Model) -> str:
    return model.irregular or (
        "the model names no unknown parameters" * (not model.unknown)
        or "the model has no log-likelihood" * (not {"fisher", "log_likelihood", "bound"} & set(model.hooks))
    )


def is_derived(model: Model) -> bool:
    """Whether the bound comes from the log-likelihood alone."""
    return not (why_none(model) or {"fisher", "bound"} & set(model.hooks))


def no_bounds(design: Design, count: int, reason: str) -> Bounds:
    shape = (count, sum(map(design.size, design.targets)))
    return Bounds(np.full(shape, np.nan), np.full(shape, np.nan), np.full(shape, reason, object))


def bounds(portable: Portable, values: Values, keys: Array, sizes: Array, mapper: Mapper = map) -> Bounds:
    design = portable.design
    assert design
    model, count = design.model, len(keys)
    matrices = {"covariance", "biased_bound"} & set(design.measures)
    if missing := why_none(model):
        return no_bounds(design, count, missing)
    with np.errstate(all="ignore"):
        if "bound" in model.hooks and not (matrices and "fisher" in model.hooks):
            return _own_bounds(design, values, count)
        if "fisher" in model.hooks:
            replicates, reasons = _closed_form(design, values, count)
            inverse, axes = np.mean(replicates, axis=1), None
            scales = 1 / np.sqrt(np.einsum("cii->ci", _invert(inverse)[0]))
        else:
            tasks = [({name: c[i : i + 1] for name, c in values.items()}, keys[i], sizes[i]) for i in range(count)]
            found = list(mapper(partial(_derive, portable), tasks))
            replicates, reasons = [one.inverses for one in found], np.array([one.reason for one in found], object)
            inverse, scales = np.array([r.mean(axis=0) for r in replicates]), np.array([one.scales for one in found])
            axes = np.array([one.axes for one in found])
        scales = np.where(scales > 0, scales, 1.0)
        parts = [_gradients(design, name, values, scales) for name in design.targets]
        gradient = np.concatenate([part for part, _ in parts], axis=1)
        if axes is not None:
            gradient = gradient @ axes.swapaxes(1, 2)
        variance, mcse = np.sum(gradient @ inverse * gradient, axis=2), np.zeros(gradient.shape[:2])
        for i in range(count if "fisher" not in model.hooks or model.draws else 0):
            each = np.sum(gradient[i] @ replicates[i] * gradient[i], axis=2)
            mcse[i] = each.std(axis=0) / np.sqrt(max(len(each) - 1, 1))
        own = np.array([why for part, why in parts for _ in range(part.shape[1])], object)
        reason = np.where(reasons[:, None] != "", reasons[:, None], np.where(np.isnan(variance), own, ""))
        reason[variance == 0] = "the target's derivative is zero here"
        variance[variance == 0] = np.nan
        matrix = gradient @ inverse @ gradient.swapaxes(1, 2) if matrices else None
        inverse = inverse if axes is None else axes.swapaxes(1, 2) @ inverse @ axes
        return Bounds(variance, np.where(np.isnan(variance), np.nan, mcse), reason, matrix, inverse, scales)


def _own_bounds(design: Design, values: Values, count: int) -> Bounds:
    """From a model's hook, which gives replicates of the bound over its unknowns: diagonals, or matrices."""
    model = design.model
    firsts = dict(zip(model.unknown, np.cumsum([0, *map(design.size, model.unknown)]), strict=False))
    chosen = np.concatenate([firsts[name] + np.arange(design.size(name)) for name in design.targets])
    found = over_cells(model, model.hooks["bound"], values, count)
    square = found[0].ndim == 3
    diagonals = np.array([np.einsum("rii->ri", one) if square else one for one in found])[:, :, chosen]
    variance = np.where(diagonals.mean(axis=1) > 0, diagonals.mean(axis=1), np.nan)
    mcse = diagonals.std(axis=1) / np.sqrt(max(diagonals.shape[1] - 1, 1)) + 0 * variance
    reason = np.where(np.isnan(variance), "the Fisher matrix is singular, or not finite", "").astype(object)
    matrix = np.array([one.mean(axis=0)[np.ix_(chosen, chosen)] for one in found]) if square else None
    return Bounds(variance, mcse, reason, matrix)
