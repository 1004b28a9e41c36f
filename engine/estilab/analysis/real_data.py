"""An estimator applied to one data set of the user's."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from estilab.errors import InputError
from estilab.estimates import Estimate
from estilab.functions import apply, arguments, like
from estilab.laws import plain
from estilab.models import FRACTION, Model
from estilab.models import named as named_models
from estilab.models.of_law import LawOf
from estilab.programs import Cells, Design, Variant
from estilab.programs.comparison import Place, compare
from estilab.programs.kinds import kind_of
from estilab.programs.sampling import example_data
from estilab.runner.one_trial import Answer, answers
from estilab.study import variants
from estilab.study.laws import Forms, with_laws
from estilab.study.models import chosen_unknowns, find_model, found_model
from estilab.study.own_code import OwnCode
from estilab.study.values import checked, kind_from, real_numbers
from estilab.theory.exact import on_statistic


def _array(x: object) -> np.ndarray:
    try:
        return np.asanyarray(x)
    except ValueError:
        raise InputError("the data's lists must have equal lengths. Give unlike arrays in a tuple.") from None


def _for_compiled_code(x: object) -> object:
    if isinstance(x, tuple):
        return like(x, map(_for_compiled_code, x))
    if not isinstance(x, np.ndarray | list):
        return x
    if np.ma.is_masked(array := _array(x)):
        raise InputError(
            "the data have masked values, and a compiled estimator would not see the mask. Pass x.compressed(), "
            "or x.filled(np.nan) if the estimator allows for NaN."
        )
    return np.asarray(array, array.dtype.newbyteorder("="))


def _kind(x: object) -> str:
    return getattr(getattr(x, "dtype", None), "kind", "O")


def _has_whole_numbers(x: object) -> bool:
    return any(map(_has_whole_numbers, x)) if isinstance(x, tuple) else _kind(x) in "iub"


def _example(model: Model, known: Mapping[str, object]) -> object:
    """A data set of the model's, at made-up parameters, or None."""
    made_up = {name: 4 if p.kind == "int" else 0.5 for name, p in model.parameters.items() if p.default is None}
    with suppress(InputError):
        return example_data(model, {**made_up, **known})
    return None


def _as_the_model_draws(x: Any, example: object) -> object:
    """Whole numbers become floats where the model draws those. Without an example, they are taken as measurements."""
    if isinstance(x, tuple):
        examples = example if isinstance(example, tuple) and len(example) == len(x) else [None] * len(x)
        return like(x, map(_as_the_model_draws, x, examples))
    is_measured = _kind(example) in "fc" if example is not None else _kind(x) != "b"
    return x.astype(float) if is_measured and _kind(x) in "iub" and np.all(np.abs(x) <= 2**53) else x


def _answer(design: Design, x: object) -> Answer:
    values = {name: np.array([value]) for name, value in design.example.items()}
    cell = Cells(values, np.zeros((1, 2), np.int64), np.ones(1, np.int64))
    compare(design, [Place(cell, 0, 1)], x)
    (answer,) = answers(design, cell, 0, given=x).answers
    if answer.is_fault:
        (again,) = answers(design, cell, 0, plain=True, given=x).answers
        raise InputError(f"{answer.label} failed: {answer.failure}\n{again.traceback}".rstrip())
    return answer


def _prepared(model: Model, x: Any) -> tuple[Any, dict[str, Any]]:
    """The data as estimators take them, and what they say of the parameters and the statistic."""
    if model.law and "n" in model.parameters and isinstance(x, tuple) and all(map(np.isscalar, x)):
        x = list(x)
    if model.law and isinstance(x, tuple) and "n" in model.parameters:
        first = x
        while isinstance(first, tuple) and first:
            first = first[0]
        return x, {"n": len(first)} if np.ndim(first) else {}
    if not model.sampler.summarise:
        x = _array(x) if isinstance(x, list) or (model.jit and not isinstance(x, tuple)) else x
        return x, {"n": len(x)} if "n" in model.parameters and not isinstance(x, tuple) and np.ndim(x) else {}
    if not model.sampler.ragged:
        try:
            x = np.array(real_numbers(x), order="C")
        except (TypeError, ValueError):
            raise InputError("the data must be an array of numbers") from None
        if not x.size or not np.isfinite(x).all():
            raise InputError("the data must be finite numbers, and at least one")
        if not model.sampler.view and x.ndim != 1:
            raise InputError(f"the data of {model.name} must be one list of numbers, not of shape {x.shape}")
    return x, model.sampler.summarise(x)


def _from_statistic(model: Model, variant: Variant, given: dict[str, object], level: float) -> dict[str, Estimate]:
    found = {}
    for target, formula in variant.estimator(model).formulas.items():
        for name in arguments(formula.function):
            if name in model.parameters and name not in given:
                raise InputError(f"{variant.label} needs the known value of {name}: add {name}=…")
        fields: list[Any] = [x if x.ndim else float(x) for x in on_statistic(model, formula, given, level)]
        found[target] = Estimate(*fields)
    return found


def _refuse_ignored(model: Model, variant: Variant, known: dict[str, Any]) -> None:
    """Where the data do not tell a target's shape, a vector may be given all the same."""
    estimator = variant.estimator(model)
    readers = [variant.own.function] if variant.own else [formula.function for formula in estimator.formulas.values()]
    taken = {name for function in readers if function for name in arguments(function)}
    for name, value in known.items():
        if name in model.unknown and name not in taken and (model.sampler.summarise or not np.ndim(value)):
            raise InputError(f"{variant.label} treats {name} as unknown, and would ignore {name}={value}. Omit it.")


def _model_for_data(given: object, own_code: OwnCode, options: dict[str, object]) -> Model:
    """One of SciPy's distributions has its usual unknowns, or those in the option `unknown`, less any given."""
    if isinstance(found := found_model(given, own_code), Model):
        return find_model(found, own_code)
    names = named_models.parameter_names(found)
    unknown = chosen_unknowns(options.pop("unknown", None), names) or named_models.usual_unknowns(found)
    known = [name for name in names if name in options or name not in (*unknown, "loc", "scale")]
    return find_model(found, own_code, [*unknown, *known], known)


def _for_law(design: Design, x: Any, n_is_guessed: bool) -> tuple[Design, object]:
    """The design for a model that returns a law, and the data as it draws them."""
    model = design.model
    for name, parameter in model.parameters.items():
        if name not in design.example and not parameter.optional:
            raise InputError(f"{model.name} needs the known value of {name}: add {name}=…")
    made_up = design.shaped(model.unknown, np.full(design.unknown_count, 0.5))
    law_of, values = LawOf(model), design.example | made_up
    if n_is_guessed and not values["n"]:
        raise InputError("the data are empty")
    try:
        form, laws = law_of.form(values)
        lengths = [law.data_shape[:1] for law in law_of.parts(values | {"n": values["n"] + 1})] if n_is_guessed else []
    except Exception as error:
        vectors = " Give an unknown vector some value, for its shape, as in beta=np.zeros(3)."
        raise InputError(f"{model.name} gives no law for these data: {error}.{vectors}") from error
    if n_is_guessed and lengths[0] != (values["n"] + 1,):
        raise InputError(f"the n of {model.name} is not the data's length, so it needs a value: add n=…")
    data = [
        plain.as_drawn(law, part) for law, part in zip(laws, plain.parts_like(laws, form.container, x), strict=True)
    ]
    own_limits = [part.with_own_limits() for part in form.parts]
    design = with_laws(replace(design, made_up=made_up), Forms(form._replace(parts=tuple(own_limits)), (None,)))
    return design, getattr(form.container, "_make", tuple)(data) if form.container else data[0]


def estimate(
    model: object, estimator: object, x: object, *, level: float = 0.95, **named: object
) -> dict[str, Estimate]:
    """Apply an estimator to real data. `named` are its options, and any parameters that it takes as known."""
    own_code = OwnCode(Path())
    model = _model_for_data(model, own_code, named)
    level = checked("level", FRACTION, "float", level)
    given = {name: p for name, p in model.parameters.items() if name in named}
    known = {name: checked(name, p, p.kind or kind_from([named[name]]), named[name]) for name, p in given.items()}
    options = {name: value for name, value in named.items() if name not in known}
    variant, *others = variants.resolve(model, [{"name": estimator, **options}], own_code)
    if others:
        raise InputError("give each option one value")
    compiled = variant.own.jit if variant.own else model.jit or bool(model.law) or not variant.numerical
    summarises = model.sampler.summarise is not None  # and so reads the data itself
    x, seen = _prepared(model, _for_compiled_code(x) if compiled and not summarises else x)
    for name in (name for name in known if summarises and name in seen and known[name] != seen[name]):
        raise InputError(f"{name} = {known[name]}, but the data have {name} = {seen[name]}. Give every observation.")
    chosen = variant.estimator(model)
    _refuse_ignored(model, variant, known)
    if chosen.formulas:
        return _from_statistic(model, variant, known | seen | variant.options, level)
    defaults = {name: p.default for name, p in model.parameters.items() if p.optional or p.default is not None}
    # Where the data give the parameters, a grid's default is no known value.
    cell: dict[str, Any] = {name: value for name, value in defaults.items() if value is None or not summarises}
    cell |= {name: value for name, value in (seen | known).items() if name in model.parameters}
    if model.rules.stand_ins:
        cell |= apply(model.rules.stand_ins, {"x": x, "components": 0} | variant.options)
    cell = {
        name: complex(np.nan) if model.parameters[name].kind == "complex" else np.nan for name in model.unknown
    } | cell
    kinds = {name: kind_of(value) for name, value in cell.items()}
    shapes = dict.fromkeys(chosen.gives, ()) | {k: (0,) if v is None else np.shape(v) for k, v in cell.items()}
    for name in model.unknown:
        if not shapes[name] and isinstance(start := variant.options.get("start"), dict) and np.ndim(start[name]):
            cell[name] = np.nan * np.asarray(start[name])
            kinds[name], shapes[name] = kind_of(cell[name]), cell[name].shape
    truths: dict[str, np.ndarray] = {}
    for name, target in model.targets.items():
        with suppress(Exception), np.errstate(all="ignore"):  # it may need a value that real data do not give
            truths |= {name: np.asarray(apply(target.truth, cell))} if target.truth else {}
    shapes |= {name: truth.shape for name, truth in truths.items()}
    design = Design(
        replace(model, priors={}), (variant,), chosen.targets, kinds, shapes, cell, level=level, outputs=chosen.outputs
    )
    design = replace(design, complex_targets=frozenset(name for name, x in truths.items() if np.iscomplexobj(x)))
    if model.law:
        return _answer(*_for_law(design, x, "n" in seen and "n" not in known)).estimates
    if model.function and _has_whole_numbers(x):
        with suppress(InputError):  # they may be indexes after all
            return _answer(design, _as_the_model_draws(x, _example(model, seen | known))).estimates
    return _answer(design, x).estimates
