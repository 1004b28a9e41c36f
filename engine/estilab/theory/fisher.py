"""A model's own closed form for its Fisher matrix."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from estilab.errors import InputError, blamed
from estilab.functions import apply
from estilab.programs import Design


def of_unknowns(design: Design, matrices: Sequence[Any], count: int) -> np.ndarray:
    """So many of them, less the rows and columns of parameters that the study takes as known."""
    model = design.model
    every = design.places(model.with_known or model.unknown)
    k, unknown = sum(map(len, every.values())), np.concatenate([every[name] for name in model.unknown])
    found = np.asarray(matrices)
    if found.size != count * k * k or np.iscomplexobj(found):
        names = ", ".join(design.component_names(list(every)) if any(map(design.is_complex, every)) else every)
        raise InputError(f"the Fisher matrix of {model.name!r} must be {k} × {k}, for {names}")
    return found.astype(float).reshape(count, k, k)[:, unknown[:, None], unknown]


def fisher_at(design: Design, cell: Mapping[str, object], points: np.ndarray) -> np.ndarray:
    model = design.model
    assert model.information and model.information.fisher
    with blamed(model.name, cell):
        found = [apply(model.information.fisher, {**cell, **design.shaped(design.varied, point)}) for point in points]
    return of_unknowns(design, found, len(points))
