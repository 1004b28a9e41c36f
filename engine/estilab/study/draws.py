"""What is random in a study's cells: the kinds and shapes of its values, and the forms of the priors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from estilab.errors import InputError, blamed, shown
from estilab.functions import apply, arguments
from estilab.models import Model
from estilab.models.of_law import Form, LawOf, of_form
from estilab.models.priors import Priors, model_of_prior
from estilab.programs import Design
from estilab.programs.kinds import is_complex, kind_of_draw, smooth_kind
from estilab.programs.randomness import seeded


class Random(NamedTuple):
    """A drawn parameter, or a target that depends on one."""

    name: str
    kind: str
    shape: tuple[int, ...]
    form: Form | None = None  # of its prior, if that is a law


class Draws:
    """Cells that give the priors the same values share their draws."""

    def __init__(self, model: Model, targets: Sequence[str]) -> None:
        self._model, self._priors = model, Priors(model)
        random = (name for name in targets if name not in model.priors and model.is_random(name))
        self._truths = {name: truth for name in random if (truth := model.targets[name].truth)}
        self._taken = {name for function in model.priors.values() for name in arguments(function)}
        self._last: tuple[object, list[dict[str, Any]], tuple[Random, ...]] = None, [], ()
        for name in (name for name, truth in self._truths.items() if "rng" in arguments(truth)):
            raise InputError(
                f"target {name!r} takes both `rng` and a drawn parameter. Draw all that it needs under @model.draw."
            )

    def of_cell(self, cell: Mapping[str, Any], count: int) -> tuple[list[dict[str, Any]], tuple[Random, ...]]:
        """Its values with each of so many draws, and what those are like."""
        if not self._model.priors:
            return [dict(cell)], ()
        key = [np.asarray(x).tobytes() if np.ndim(x) else x for name, x in cell.items() if name in self._taken]
        with blamed(self._model.name, cell):
            if key != self._last[0] or len(self._last[1]) < count:
                self._last = key, *self._drawn(cell, count)
            draws = [{**cell, **drawn} for drawn in self._last[1][:count]]
            return draws, (*self._last[2], *(self._target(name, draws[0]) for name in self._truths))

    def _drawn(self, cell: Mapping[str, Any], count: int) -> tuple[list[dict[str, Any]], tuple[Random, ...]]:
        given = {**cell, "rng": np.random.default_rng(0)}
        with seeded(self._model.foreign_functions()):
            draws = [self._priors.one(given) for _ in range(count)]
            found = tuple(self._parameter(name, draws) for name in self._model.priors)
        return [{name: one[name] for name in self._model.priors} for one in draws], found

    def _parameter(self, name: str, draws: list[dict[str, Any]]) -> Random:
        outlines = dict.fromkeys((kind_of_draw(one[name]), np.shape(one[name])) for one in draws)
        if len(outlines) > 1:
            both = " and ".join(f"{kind} of shape {shape}" for kind, shape in list(outlines)[:2])
            raise InputError(f"{name} must have one type and shape in every trial, and was drawn as {both}")
        is_law = self._priors.law(name, draws[0]) is not None
        return Random(
            name, *next(iter(outlines)), LawOf(model_of_prior(self._model, name)).form(draws[0])[0] if is_law else None
        )

    def _target(self, name: str, values: Mapping[str, Any]) -> Random:
        with np.errstate(all="ignore"):
            truth = np.asarray(apply(self._truths[name], values))
        if truth.dtype.kind not in "biufc" or truth.ndim > 3:
            raise InputError(f"the target {name} must be a number or an array of them, not {shown(truth)}")
        return Random(name, smooth_kind(truth.ndim, np.iscomplexobj(truth)), truth.shape)


def with_draws(design: Design, random: Sequence[Random]) -> Design:
    """The design for cells whose random values are like those."""
    model = design.model
    (values,), _ = Draws(model, ()).of_cell(design.example, 1)
    design = replace(
        design,
        kinds=design.kinds | {one.name: one.kind for one in random if one.name in model.priors},
        shapes=design.shapes | {one.name: one.shape for one in random},
        complex_targets=design.complex_targets | {one.name for one in random if is_complex(one.kind)},
        made_up=design.made_up | {name: values[name] for name in model.priors},
    )
    laws = {one.name: (of_form(model_of_prior(model, one.name), one.form), one.form) for one in random if one.form}
    bare = replace(design, variants=(), losses=(), measures=(), reference=None)
    return replace(design, priors={name: replace(bare, model=prior, form=form) for name, (prior, form) in laws.items()})
