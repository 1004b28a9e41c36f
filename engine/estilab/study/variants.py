"""A study's estimators, with their options checked and swept."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

from estilab.columns import is_reserved
from estilab.compiler.usercode.reach import Reach
from estilab.errors import InputError, choose, shown
from estilab.models import Estimator, Model, Parameter
from estilab.models.catalogue import estimators_of, numerical_mle
from estilab.programs import Variant
from estilab.study.axes import Range, listed
from estilab.study.models import model_to_fit
from estilab.study.own_code import OwnCode, is_reference
from estilab.study.values import by_known_names, checked, is_number, kind_from

MAX_VARIANTS = 1000


def _fits_another(name: object, options: Mapping[str, object]) -> bool:
    return isinstance(name, str) and name.strip().lower() == "mle" and "model" in map(str.lower, options)


def _find(model: Model, name: object, options: Mapping[str, object], own_code: OwnCode) -> tuple[Estimator, bool]:
    """The estimator, and whether it is the user's."""
    found = own_code.find(name, "estimator") if is_reference(name) else name
    if isinstance(found, Estimator):
        return found, True
    if not isinstance(found, str):
        raise InputError(
            f"{getattr(found, '__name__', shown(found))} is not an estimator. Give a name, or a function under "
            '@estilab.estimator("target").'
        )
    if _fits_another(found, options):
        return numerical_mle(model), False
    known = estimators_of(model)
    if model.function and found.lower() not in known:  # its decorators can bring these
        if found.lower() in ("mle", "moments") and model.law:
            raise InputError(f"{found} needs unknown parameters, and {model.name} has none")
        if found.lower() == "mle":
            raise InputError(f"mle needs `unknown` parameters and a @{model.name}.log_likelihood")
        if found.lower() in ("mean", "median", "trimmed_mean"):
            raise InputError(f'{found} needs a target: name it, as in @estilab.model(location="mu")')
    estimator = known[choose(found, known, f"estimator of {model.name}")]
    if estimator.name == "mle" and model.is_searchable and "method" in map(str.lower, options):
        estimator = numerical_mle(model)
    return estimator, False


def _start(model: Model, value: object) -> object:
    if isinstance(value, str):
        return value
    if not isinstance(value, Mapping):
        if len(model.unknown) > 1:
            raise InputError(f"start = {shown(value)}: give a table with a value for {' and '.join(model.unknown)}")
        value = {model.unknown[0]: value}
    given = by_known_names(value, model.unknown, "unknown parameter")
    if missing := [name for name in model.unknown if name not in given]:
        raise InputError(f"start needs a value for {missing[0]}")
    either = Parameter(dimensions=(0, 1, 2, 3), may_be_complex=True)
    return {name: checked(f"start.{name}", either, "array", given[name]).tolist() for name in model.unknown}


def _option(model: Model, estimator: Estimator, name: str, value: Any) -> tuple[list[Any], bool]:
    """The option's values, and whether it is swept."""
    parameter = estimator.options[name]
    if estimator.numerical and name == "start":
        values, swept = listed(parameter, value)
        return [_start(model, one) for one in values], swept
    if isinstance(value, Mapping) and {"from", "to"} & {str(key).lower() for key in value}:
        axis = Range.read(name, value)
        values, swept = (axis.values(parameter.kind == "int") if axis.length <= MAX_VARIANTS else range(10**9)), True
    else:
        values, swept = listed(parameter, value)
    if not 0 < len(values) <= MAX_VARIANTS:
        raise InputError(f"the option {name} must list from 1 to {MAX_VARIANTS:,} values")
    if parameter.kind is None and not estimator.jit and not all(is_number(x) or isinstance(x, str) for x in values):
        return list(values), swept
    kind = parameter.kind or kind_from(values)
    counts = type(parameter.default) is int or (parameter.default is None and all(type(x) is int for x in values))
    if parameter.kind is None and kind == "float" and counts and all(is_number(x) and x % 1 == 0 for x in values):
        kind = "int"
    return [x if x is None and parameter.optional else checked(name, parameter, kind, x) for x in values], swept


def names_a_truth(estimator: Estimator) -> bool:
    """Whether its code, or a helper's, has that word."""
    return estimator.function is not None and "truth" in Reach(estimator.function, estimator.jit).texts


def at_levels(variants: Sequence[Variant], levels: Sequence[float]) -> tuple[Variant, ...]:
    if len(variants) * len(levels) > MAX_VARIANTS:
        raise InputError(f"a study may have {MAX_VARIANTS:,} estimators, swept options and levels included")
    return tuple(replace(variant, level=level) for variant in variants for level in levels)


def _expand(model: Model, entry: object, own_code: OwnCode) -> list[Variant]:
    table = dict(entry) if isinstance(entry, Mapping) else {"name": entry}
    special = {key.lower(): table.pop(key) for key in list(table) if key.lower() in ("name", "label")}
    if "name" not in special:
        raise InputError(f'the estimator {shown(entry)} needs a name, as in {{ name = "median" }}')
    estimator, own = _find(model, special["name"], table, own_code)
    label = special.get("label", estimator.name)
    if not isinstance(label, str) or not label.strip() or not label.isprintable():
        raise InputError(f"label = {shown(label)}: it must be one line of text")
    fits, described = None, dict[str, object]()
    try:
        if _fits_another(special["name"], table):
            fits, described = model_to_fit(model, table, own_code)
        given = by_known_names(table, estimator.options, "option")
        axes = {name: _option(fits or model, estimator, name, value) for name, value in given.items()}
    except InputError as error:
        raise InputError(f"estimator {label}: {error}") from None
    swept = tuple(name for name, (_, sweeps) in axes.items() if sweeps)
    for name in swept:
        if is_reserved(name) or name in model.parameters:
            raise InputError(f"estimator {label}: {name} is already a column, so it cannot be swept. Rename it.")
    if prod(len(values) for values, _ in axes.values()) > MAX_VARIANTS:
        raise InputError(f"estimator {label}: its options have over {MAX_VARIANTS:,} combinations")
    defaults = {} if own else {name: p.default for name, p in estimator.options.items() if p.default is not None}
    choices = (
        defaults | described | dict(zip(axes, each, strict=True)) for each in product(*(x for x, _ in axes.values()))
    )
    fixed = swept, estimator if own else None, estimator.numerical, fits
    gives_truths = own and (not estimator.jit or names_a_truth(estimator))  # plain code may call what is not followed
    distinct: dict[str, Variant] = {}
    for variant in (Variant(estimator.name, label, options, *fixed, gives_truths=gives_truths) for options in choices):
        twin = distinct.setdefault(variant.identity, variant)
        for name in (name for name in swept if callable(variant.options[name])):
            if variant.options[name] is not twin.options[name]:
                raise InputError(f"estimator {label}: two values of {name} have one name. Rename a function.")
    return list(distinct.values())


def single(variants: Sequence[Variant], label: str, what: str) -> int:
    """The place of the one variant with a label."""
    label = choose(label, (variant.label for variant in variants), what)
    places = [i for i, variant in enumerate(variants) if variant.label == label]
    if len(places) > 1:
        raise InputError(f"{what} {label!r} sweeps an option. List it once more, with one value and its own label.")
    return places[0]


def resolve(model: Model, entries: Sequence[object] | None, own_code: OwnCode) -> tuple[Variant, ...]:
    if entries is None:
        entries = list(estimators_of(model))[:1]
    if not entries and model.law and not model.unknown:
        raise InputError(
            f"{model.name} has no unknown parameter that varies smoothly, and so no mle. Name an estimator."
        )
    if not entries:
        raise InputError(f"estimators: name at least one for {model.name}")
    variants: list[Variant] = []
    for entry in entries:
        more = _expand(model, entry, own_code)
        if any(variant.label == more[0].label for variant in variants):
            raise InputError(f"two estimators have the label {more[0].label!r}. Give one its own `label`.")
        variants += more
        if len(variants) > MAX_VARIANTS:
            raise InputError(f"a study may have {MAX_VARIANTS:,} estimators, swept options included")
    for variant in variants:
        start = variant.options.get("start")
        unknown = (variant.fits or model).unknown
        if variant.numerical and start == "truth" and not set(unknown) <= set(model.parameters):
            lacking = " or ".join(name for name in unknown if name not in model.parameters)
            raise InputError(f"{variant.label} cannot start from the truth, which has no {lacking}")
        if variant.numerical and isinstance(start, str) and start != "truth":
            other = variants[single(variants, start, "starting estimator")]
            if other.numerical and isinstance(other.options.get("start"), str) and other.options["start"] != "truth":
                raise InputError(f"{variant.label} starts from {other.label}, which itself starts from an estimator")
            if not set(unknown) <= set(other.estimator(model).targets):
                raise InputError(f"{variant.label} starts from {other.label}, which must give {', '.join(unknown)}")
            variant.options["start"] = other.label
    return tuple(variants)
