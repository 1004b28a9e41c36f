"""The laws of a study's cells: refusing those that are not defined, and finding the forms that group the cells."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from estilab.compiler.usercode.complaints import NotCompiled
from estilab.errors import InputError, blamed, counted
from estilab.functions import apply
from estilab.laws.law import SIDES, Censored, Law
from estilab.laws.layout import BELOW
from estilab.models import Model
from estilab.models.of_law import Form, LawOf, censored_like_data, of_form
from estilab.programs import Cells, Design, Variant
from estilab.programs.kinds import kind_of, smooth_kind
from estilab.programs.law_steps import LawSteps
from estilab.programs.sampling import Sampling, example_data
from estilab.programs.tabulated import LawTable, of_one_size
from estilab.study.draws import Draws, Random, with_draws
from estilab.theory.slopes import CALLS

_DRAWS, _CELLS_WITH_DRAWS = 32, 16  # of the drawn parameters, with which a law is checked before any trial
_DRAWS_WITHOUT_LAW = 4  # which show only their shapes


class Forms(NamedTuple):
    own: Form | None
    others: tuple[Form | None, ...]  # by variant
    random: tuple[Random, ...] = ()


def _other(variant: Variant, model: Model, own: Form | None) -> Model:
    """The model that a variant fits, as it must be for these data."""
    assert variant.fits
    other = replace(variant.fits, priors=model.priors) if variant.fits.function else variant.fits
    if other.of_one_draw and own and own.parts[0].is_censored:
        sides = [side for side, kind in zip(SIDES, own.parts[0].slots[BELOW:], strict=True) if kind]
        if len(sides) > 1:
            raise InputError(
                f"{variant.label} cannot tell on which side a value is censored. Write the model that it is to fit."
            )
        return censored_like_data(other, sides[0])
    return other


def _made_up(other: Model, variant: Variant, values: Mapping[str, Any]) -> dict[str, object]:
    """For its unknowns that the cell lacks."""
    start, found = variant.options.get("start"), dict[str, Any]()
    for name in (name for name in other.unknown if name not in values):
        shaped: Any = start[name] if isinstance(start, dict) else other.parameters[name].default
        if other.parameters[name].kind == "array" and not np.ndim(shaped):
            raise InputError(f"{variant.label} needs a `start` with the shape of {name}")
        half = complex(0.5) if other.parameters[name].kind == "complex" or np.iscomplexobj(shaped) else 0.5
        found[name] = np.full(np.shape(shaped), half) if np.ndim(shaped) else half
    return found


class _Outline(NamedTuple):
    """Of one part of a data set."""

    numbers: int
    kind: str

    def __str__(self) -> str:
        return counted(self.numbers, f"{self.kind} number")


def _outline(law: Law) -> _Outline:
    return _Outline(prod(law.data_shape), "censored" if law.is_censored else "complex" if law.is_complex else "real")


def _outlines_of_data(data: Any) -> list[_Outline]:
    if getattr(data, "_fields", None) == Censored._fields:
        return [_Outline(np.size(data.value), "censored")]
    if isinstance(data, tuple):
        return [outline for part in data for outline in _outlines_of_data(part)]
    return [_Outline(np.size(data), "complex" if np.iscomplexobj(data) else "real")]


def _numbers(laws: list[Law]) -> np.ndarray:
    return np.concatenate([slot for law in laws for slot in law.slots()])


class Examiner:
    def __init__(self, model: Model, variants: tuple[Variant, ...], targets: Sequence[str]) -> None:
        self._draws = Draws(model, targets)
        self._model, self._variants, self._law_of = model, variants, LawOf(model) if model.law else None
        self._others: dict[tuple[int, Form | None], LawOf] = {}
        self._examined = 0

    def _refuse_chosen_family(self, law_of: LawOf, values: dict[str, Any], laws: list[Law]) -> None:
        for name, (factor, shift) in product(self._model.unknown, ((-1, -1), (0.01, 0), (10, 10))):
            others = laws
            with suppress(Exception):  # those values may well make no law
                moved = np.clip(values[name] * factor + shift, *self._model.limits.get(name, (None, None)))
                others = law_of.parts(values | {name: moved})
            if [(law.code, law.shape) for law in others] != [(law.code, law.shape) for law in laws]:
                raise InputError(
                    f"model {self._model.name}: the law's families and shapes may not depend on the unknown {name}"
                )

    def _own(self, law_of: LawOf, draws: list[dict[str, Any]]) -> tuple[Form, list[Law]]:
        with blamed(self._model.name, draws[0]):
            form, laws = law_of.form(draws[0])
            if not self._examined and not np.array_equal(
                _numbers(laws), _numbers(law_of.parts(draws[0])), equal_nan=True
            ):
                raise InputError("its law differs from one call to the next. Draw what is random under @model.draw.")
        for values in draws:
            with blamed(self._model.name, values):
                others = laws if values is draws[0] else law_of.parts(values)
                if [(law.form, law.shape) for law in others] != [(law.form, law.shape) for law in laws]:
                    raise InputError("the law's families and shapes may not depend on a drawn parameter")
                for law in others:
                    law.check()
        if self._examined < _CELLS_WITH_DRAWS:
            self._refuse_chosen_family(law_of, draws[0], laws)
        return form, laws

    def _of_other(self, number: int, own: Form | None, values: Mapping[str, Any], drawn: list[_Outline]) -> Form | None:
        """`drawn` describes the data, if that is known."""
        variant = self._variants[number]
        if not (variant.fits and variant.fits.law):
            return None
        if (number, own) not in self._others:
            self._others[number, own] = LawOf(_other(variant, self._model, own))
        with blamed(variant.fits.name, values):
            form, laws = self._others[number, own].form({**values, **_made_up(variant.fits, variant, values)})
            if drawn and not variant.fits.of_one_draw and list(map(_outline, laws)) != drawn:
                ours, theirs = (" and ".join(map(str, each)) for each in (map(_outline, laws), drawn))
                raise InputError(f"{variant.label} cannot fit it: its law is of {ours}, and the data are {theirs}")
        return form

    def forms(self, cell: Mapping[str, object], size: int) -> tuple[Forms, int]:
        """And the count of numbers in a data set, which is `size` unless a law tells."""
        is_early = self._examined < _CELLS_WITH_DRAWS
        draws, random = self._draws.of_cell(cell, (_DRAWS if self._law_of else _DRAWS_WITHOUT_LAW) if is_early else 1)
        own, laws = self._own(self._law_of, draws) if self._law_of else (None, [])
        drawn, sampler = list(map(_outline, laws)), self._model.sampler
        if sampler.on_lanes and not sampler.ragged:
            drawn = [_Outline(size, "real")]
        elif not (laws or sampler.on_lanes) and is_early and any(variant.fits for variant in self._variants):
            drawn = _outlines_of_data(example_data(self._model, cell))
        self._examined += 1
        others = tuple(self._of_other(i, own, draws[0], drawn) for i in range(len(self._variants)))
        return Forms(own, others, random), sum(law.size for law in laws) or size


def _like_the_first(model: Model, cells: Cells, count: int) -> np.ndarray:
    """Which of the cells have laws that are defined, and have the first one's families and shapes."""
    example, law_of = cells.one(), LawOf(model)
    kinds = {name: kind_of(x) for name, x in example.items()}
    shapes = {name: np.shape(x) for name, x in example.items()}
    design = Design(replace(model, unknown=[]), (), (), kinds, shapes, example)
    table = LawTable(design, law_of, cells, law_of.parts(example), count * len(model.unknown) * CALLS)
    parts = np.array_split(np.arange(len(cells)), min(len(cells) * table.size // (1 << 22) + 1, len(cells)))
    return np.concatenate([table.allows(table(some, np.zeros((len(some), 0)))) for some in parts])


def examined(
    model: Model, variants: tuple[Variant, ...], targets: Sequence[str], cells: Cells, has_trials: bool
) -> tuple[Cells, list[Forms]]:
    """The cells with the sizes of their data sets, and each one's forms. Without a law or a draw there are none.

    Bounds need less of a form than a fit does, so for them alone a large grid is looked at all at once.
    """
    has_fits = any(variant.fits for variant in variants)
    if not (model.law or model.priors or has_fits):
        return cells, []
    examiner, stands_for = Examiner(model, variants, targets), np.arange(len(cells))
    found: dict[int, tuple[Forms, int]] = {}
    with warnings.catch_warnings(action="ignore"):
        for numbers in () if has_trials or model.priors or has_fits else of_one_size(cells):
            if len(numbers) > _CELLS_WITH_DRAWS:
                found[numbers[0]] = examiner.forms(cells.one(numbers[0]), int(cells.size[numbers[0]]))
                stands_for[numbers[_like_the_first(model, cells[numbers], len(cells))]] = numbers[0]
        for i in np.unique(stands_for).tolist():
            found[i] = found.get(i) or examiner.forms(cells.one(i), int(cells.size[i]))
    forms, sizes = zip(*map(found.__getitem__, stands_for.tolist()), strict=True)
    return replace(cells, size=np.array(sizes).clip(1, 2**62)), list(forms)


def _is_one_real_array(design: Design) -> bool:
    if design.form:
        return not (design.form.container or design.form.parts[0].is_complex)
    if design.model.sampler.on_lanes:
        return not design.model.sampler.ragged
    data = example_data(design.model, design.example)
    return isinstance(data, np.ndarray) and not np.iscomplexobj(data)


def _to_fit(design: Design, variant: Variant, form: Form | None, values: Mapping[str, Any]) -> Design:
    other = _other(variant, design.model, design.form)
    if other.of_one_draw and not _is_one_real_array(design):
        raise InputError(
            f"{variant.label} fits {other.name} to one array of real numbers, which {design.model.name} does not give"
        )
    made_up = _made_up(other, variant, values)
    values = {**values, **made_up}
    shapes = design.shapes | {name: np.shape(values[name]) for name in other.unknown}
    for name, target in other.targets.items():
        with suppress(Exception), np.errstate(all="ignore"):  # it may need a value that this cell does not have
            shapes[name] = np.shape(apply(target.truth, values)) if target.truth else shapes[name]
    for name in variant.estimator(design.model).targets:
        if (shape := shapes.setdefault(name, ())) != design.shapes.get(name, shape):
            raise InputError(
                f"{variant.label}: {name} has the shape {design.shapes[name]}, but {shape} in {other.name}"
            )
    kinds = design.kinds | {
        name: smooth_kind(np.ndim(values[name]), np.iscomplexobj(values[name])) for name in other.unknown
    }
    design = replace(design, kinds=kinds, shapes=shapes, variants=(), made_up=design.made_up | made_up)
    return replace(design, model=of_form(other, form) if form else other, form=form)


def _compiled_if_it_can_be(drawn: Design, design: Design) -> Design:
    """A law is right in plain Python too, and its function may well use what Numba lacks."""
    if not (design.form and design.model.jit) or design.form.direct:
        return design
    sampling = Sampling(drawn)
    point = {name: sampling.wiring.word(design.kinds[name], None, design.shapes[name]) for name in design.model.unknown}
    try:
        LawSteps(sampling, design).writer(point, 0)
    except InputError as refusal:
        cause = refusal.cause if isinstance(refusal, NotCompiled) else str(refusal)
        note = f"the model {design.model.name} runs as plain Python, more slowly. {cause}"
        return replace(design, model=replace(design.model, jit=False), notes=(note,))
    return design


def _refuse_moments(design: Design) -> None:
    assert design.form
    part, name = design.form.parts[0], design.model.name
    if not design.form.direct or part.is_censored:
        raise InputError(
            f"moments needs independent, uncensored draws from a law whose own parameters are the unknowns of {name}"
        )
    if not part.element.moments:
        raise InputError(f"{part.family.name} has no mean or variance for `moments` to match")
    if len(design.form.direct) > 4:
        raise InputError(f"moments can match four moments, and {name} has {len(design.form.direct)} unknowns")


def with_laws(design: Design, forms: Forms) -> Design:
    """The design for cells whose laws have those forms."""
    design = with_draws(design, forms.random)
    values = design.example | {name: design.made_up[name] for name in design.model.priors}
    if forms.own:
        wants_moments = any(estimator.matches_moments for estimator in design.estimators)
        design = replace(design, model=of_form(design.model, forms.own), form=forms.own)
        design = replace(design, by_trial=design.by_trial or bool(design.model.priors))
        if wants_moments:
            _refuse_moments(design)
        if design.runs_its_law:
            design = _compiled_if_it_can_be(design, design)
    fitted = {}
    for number, variant in enumerate(design.variants):
        if variant.fits:
            fitted[number] = _compiled_if_it_can_be(design, _to_fit(design, variant, forms.others[number], values))
    notes = [*design.notes, *(note for other in fitted.values() for note in other.notes)]
    every_form = filter(None, (forms.own, *forms.others, *(one.form for one in forms.random)))
    for name in (name for form in every_form for name in form.through_scipy):
        notes.append(f"{name} has no compiled form, so it runs through SciPy, more slowly")
    return replace(design, fitted=fitted, notes=tuple(dict.fromkeys(notes)))
