"""A model's own bound, from `@model.bound`. One that takes drawn parameters is averaged over them."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from estilab.bounds.bound import Bound, Limits, error_of_mean
from estilab.errors import InputError, blamed, choose, shown
from estilab.functions import apply, arguments
from estilab.models import Model
from estilab.tally import Array

if TYPE_CHECKING:
    from estilab.programs import Design
    from estilab.theory.model_at import ModelAt

_DRAWS = 10_000


def _as_row(design: "Design", name: str, given: Any) -> Array:
    """The targets' components, and then each target as a whole. What the function leaves out is NaN."""
    if not isinstance(given, Mapping):
        raise InputError(
            f'the bound {name} must return a table such as {{"{design.targets[0]}": value}}, not {shown(given)}'
        )
    components, places = design.component_names(design.targets), design.places(design.targets)
    row = np.full(len(components) + len(design.targets), np.nan)
    known = [*design.model.targets, *design.model.parameters]
    for key, value in given.items():
        target = (
            key
            if key in components or key in known
            else choose(str(key), [*known, *components], f"target in the bound {name}")
        )
        numbers = np.asarray(value)
        if numbers.dtype.kind not in "iuf" or np.any(numbers < 0):
            raise InputError(f"the bound {name} must give {key} a real number from 0 up, not {shown(value)}")
        if target in places and numbers.size == len(places[target]):
            row[places[target]] = numbers.ravel()
        elif target in (*places, *components) and numbers.size != 1:
            raise InputError(
                f"the bound {name} must give {key} one number, or one for each of its rows, not {numbers.size}"
            )
        elif target in (*places, *components):
            row[
                components.index(target) if target in components else len(components) + design.targets.index(target)
            ] = numbers.item()
    return row


def _values(name: str, at: "ModelAt") -> Limits:
    design, function = at.design, at.model.own_bounds[name]
    if _takes_draws(name, at.model):
        found = []
        for cell in map(at.cell, range(len(at.cells))):
            drawer = cell.drawer(name)
            points = (
                cell.values | design.shaped(design.varied, point) for point in drawer.points(min(_DRAWS, drawer.most))
            )
            with blamed(at.model.name, cell.values):
                found.append([_as_row(design, name, apply(function, point)) for point in points])
    else:
        found = [[_as_row(design, name, given)] for given in at.evaluate(function)]
    value, mcse, count = np.mean(found, axis=1), error_of_mean(np.array(found), 1), -len(design.targets)
    wholes = {target: (value[:, count + i], mcse[:, count + i]) for i, target in enumerate(design.targets)}
    return Limits(value[:, :count], mcse[:, :count], "it gives no value for this target", wholes=wholes)


def _takes_draws(name: str, model: Model) -> bool:
    return any(argument in model.priors for argument in arguments(model.own_bounds[name]))


def own_bound(name: str) -> Bound:
    return Bound(partial(_values, name), name, simulates=partial(_takes_draws, name), given=lambda model, target: [])
