"""What is wrong with a study, but shows only once its cells are known."""

from collections.abc import Mapping, Sequence

import numpy as np

from estilab.errors import InputError, describe, shown, some
from estilab.functions import Function, apply, arguments
from estilab.measures import MEASURES, Input
from estilab.programs.design import Design
from estilab.programs.kinds import is_smooth
from estilab.records import target_of
from estilab.study.groups import Group
from estilab.theory.exact import MAX_OUTCOMES, outcome_count

MAX_OBSERVATIONS = 10**10  # in one data set, where they are drawn
MAX_HELD = 1 << 28  # and where an estimator needs them all in memory
MAX_UNORDERED = 1000  # items. Matching them takes up to the cube of that
MAX_MATRIX = 16  # targets or parameters, for the measures that keep a matrix of sums


def _refuse_captured(function: Function, first: int, options: Mapping[str, object], group: Group) -> None:
    """From its argument `first` on, a function gets parameters by name, which may be meant as options of its own."""
    model = group.design.model
    for name, argument in list(arguments(function).items())[first:]:
        if name in options or name not in model.parameters:
            continue
        if name == "level":
            raise InputError(
                f"{function.__name__} takes `level`, which is both the level of intervals and a parameter of "
                f"{model.name}. Rename the parameter."
            )
        if argument.default is argument.empty:
            continue
        if name in model.priors or not all(np.array_equal(x, argument.default) for x in group.cells.values[name]):
            raise InputError(
                f"{function.__name__} has {name}={shown(argument.default)}, but {name} is also a parameter of "
                f"{model.name}, whose true value it would get. If it is an option, rename it. If it is to get that "
                "value, remove the default."
            )


def _refuse_too_large(group: Group, enumerates: bool) -> None:
    design, largest = group.design, int(group.cells.size.max())
    limit = MAX_OBSERVATIONS if all(estimator.formulas for estimator in design.estimators) else MAX_HELD
    if design.model.sampler.on_lanes and largest > limit:
        raise InputError(
            f"a data set would have {largest:,} numbers, and the limit is {limit:,}. Lower n, or use "
            'sampling = "auto" with estimators that need only the sufficient statistic.'
        )
    counts = {Input.BOUND_MATRIX: sum(map(design.size, design.targets)), Input.SCORE: design.unknown_count}
    for name in design.measures:
        if (count := max((counts.get(needed, 0) for needed in MEASURES[name].inputs), default=0)) > MAX_MATRIX:
            raise InputError(f"the measure {name} takes at most {MAX_MATRIX} components, and here are {count}")
    if not enumerates:
        return
    for cell in map(group.cells.one, range(len(group.cells))):
        if (outcomes := outcome_count(design.model, cell)) > MAX_OUTCOMES:
            raise InputError(
                f"`exact` would enumerate {outcomes:,} outcomes at {cell}, and its limit is {MAX_OUTCOMES:,}. "
                "Lower n, or leave `exact` out."
            )


def _refuse_unmatchable(design: Design) -> None:
    for names in design.model.unordered:
        shapes = {name: design.shapes[name] for name in names if name in design.targets or name in design.kinds}
        if not all(shapes.values()) or len({shape[0] for shape in shapes.values()}) > 1:
            listed = " and ".join(f"{name} has the shape {shape}" for name, shape in shapes.items())
            raise InputError(f"`unordered` takes vectors, and those in one tuple must be of one length: {listed}")
        if any(shape[0] > MAX_UNORDERED for shape in shapes.values()):
            raise InputError(f"an unordered vector may have {MAX_UNORDERED} items, and {names[0]} has more")
    for name in {names[0] for names in design.model.unordered} & set(map(target_of, design.components)):
        if name not in design.kinds:
            raise InputError(f"targets: {name} is unordered, so choose all of it")
    for name in filter(design.is_complex, set(design.model.period) & set(design.shapes)):
        raise InputError(f"{name} is complex, so it cannot have a `period`")


def refuse_unknown_rows(designs: Sequence[Design]) -> None:
    """A component must be in some cell."""
    first = designs[0]
    for what, names in (("targets", first.components), ("margin", first.margin), ("null", first.null)):
        for name in sorted(name for name in names if target_of(name) != name):
            rows = [row for design in designs for row in design.component_names([target_of(name)])]
            if name not in rows:
                raise InputError(f"{what}: there is no {name}. Components count from 0: {some(rows, 6)}.")


def _refuse_unfit_nulls(design: Design) -> None:
    for row, null in design.null.items():
        if isinstance(null, str) and null != (target := target_of(row)):
            kind, shape = design.kinds[null], design.shapes[null]
            is_like = shape == design.shapes[target] and design.is_complex(null) == design.is_complex(target)
            if kind in ("text", "none", "bool") or not (is_like or design.size(null) == 1):
                raise InputError(f"null = {null!r}: it must be one real number, or have the shape of {target}")


def check_group(group: Group, enumerates: bool) -> None:
    design, model = group.design, group.design.model
    for name in model.unknown if model.likelihood or model.information or model.law else ():
        is_left_out = design.kinds[name] == "none" and model.rules.complete  # which has accepted that
        if (kind := design.kinds[name]) and not is_smooth(kind) and not is_left_out:
            raise InputError(
                f"the unknown parameter {name} must be a real or complex number, or an array of them, not {kind}"
            )
    _refuse_unmatchable(design)
    _refuse_unfit_nulls(design)
    if not design.rows:
        raise InputError(f"the cell {describe(design.example)} has none of the targets")
    if design.has_trials:
        _refuse_too_large(group, enumerates)
    for loss in design.losses:
        _refuse_captured(loss.function, 2, {}, group)
    for number, (variant, estimator) in enumerate(zip(design.variants, design.estimators, strict=True)):
        if variant.own and variant.own.function:
            _refuse_captured(variant.own.function, 1, variant.options, group)
        if estimator.check:
            apply(estimator.check, design.example | variant.options)
        if variant.numerical and isinstance(start := variant.options.get("start"), dict):
            for name, value in start.items():
                if np.shape(value) not in ((), design.fitted.get(number, design).shapes[name]):
                    raise InputError(f"{variant.label}: start.{name} must have the shape of {name}")
                if np.iscomplexobj(value) and not design.fitted.get(number, design).is_complex(name):
                    raise InputError(f"{variant.label}: start.{name} must be real, as {name} is")
