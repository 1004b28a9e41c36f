"""A study that runs no trials. Its rows, one for each cell and target, stand under an estimator with no name."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from estilab.bounds import BOUNDS, bounds_of
from estilab.columns import column_of
from estilab.errors import InputError
from estilab.functions import arguments
from estilab.models import Estimator, Model
from estilab.programs import Variant
from estilab.records import target_of
from estilab.study import variants
from estilab.study.keys import Figure, Keys, validate
from estilab.study.own_code import OwnCode, is_reference
from estilab.study.study import OPTIONAL, Study
from estilab.study.targets import row_named

_OF_TRIALS: dict[str, Any] = {"trials": 0, "keep": 0, "stop": {}, "margin": {}, "null": {}, "reference": None}
_OF_TRIALS |= {"alternative": "two-sided", "common_trials": False}
_MEASURES_OF_TRIALS = {"crlb", *OPTIONAL} - set(list(BOUNDS)[1:])


def _plain_targets(model: Model) -> list[str]:
    """A simulated truth is slow to find, and has no bound."""
    return [name for name, target in model.targets.items() if not (target.truth and "rng" in arguments(target.truth))]


class BoundsAlone(Study):
    """It passes over what a study says of trials. Its estimators only choose the targets and the fitted models."""

    def _keys(self, given: dict[str, Any]) -> Keys:
        keys = validate({key: value for key, value in given.items() if key.lower() != "trials"} | {"trials": 1})
        named = (name for name in keys.measures if isinstance(name, str) and not is_reference(name))
        measures = [name for name in named if name.lower() not in _MEASURES_OF_TRIALS]
        return keys.model_copy(update=_OF_TRIALS | {"measures": measures})

    def _shows_bounds(self, figure: Figure) -> bool:
        if figure.measure:
            return figure.measure in (*self.bounds, "root_crlb", "pseudo_truth")
        return figure.kind == "heatmap" or bool(column_of(figure.kind).bounded_as)

    def _figures(self) -> list[dict[str, Any]]:
        figures = filter(self._shows_bounds, self.keys.figure)
        return [self._figure(figure.model_copy(update={"where": _of_cells(figure.where)})) for figure in figures]

    def _variants(self, own_code: OwnCode) -> tuple[Variant, ...]:
        model, keys = self.model, self.keys
        named = variants.resolve(model, keys.estimators, own_code) if keys.estimators else ()
        offered = [name for variant in named for name in variant.estimator(model).targets] or _plain_targets(model)
        known = [*model.targets, *model.parameters]
        offered = [name for name in offered if name in known]  # the others have a truth only in a trial
        outputs = [name for variant in named for name in variant.estimator(model).outputs]
        listed = [name for name in keys.targets or offered if name not in outputs]
        self.keys = keys.model_copy(update={"targets": listed if keys.targets else None})
        targets = [target_of(row_named(name, known, f"target of {model.name}")) for name in listed]
        if not targets:
            raise InputError(f"{model.name} has nothing to bound: name its `unknown` parameters")
        wants_fits = any(name.lower() in BOUNDS and BOUNDS[name.lower()].of_fit for name in keys.measures)
        fits = [variant for variant in named if variant.fits and wants_fits]
        left = tuple(
            name for name in dict.fromkeys(targets) if not any(name in fit.estimator(model).targets for fit in fits)
        )
        return (*fits, Variant("", "", own=Estimator("", left))) if left else tuple(fits)


def _of_cells(where: Any) -> Any:
    """A figure's conditions, less those on the estimator."""
    if isinstance(where, Mapping):
        return {name: value for name, value in where.items() if name.lower() != "estimator"}
    return [
        text
        for text in ([where] if isinstance(where, str) else where or [])
        if not text.lower().lstrip().startswith("estimator")
    ]


def bounds_alone(source: object, keys: Mapping[str, Any]) -> Study:
    """From a model and its keys, or from a Study, a study file or a shipped experiment with some keys replaced."""
    if "grid" not in keys and isinstance(source, Study):
        study = BoundsAlone.like(source, keys)
    elif "grid" not in keys and (isinstance(source, Path) or (isinstance(source, str) and ":" not in source[2:])):
        study = BoundsAlone.from_file(source, **keys)
    else:
        study = BoundsAlone(model=source, **keys)
    listed = keys.get("measures", ())
    known = [*map(str.lower, bounds_of(study.model)), *study.model.own_bounds.values()]
    for name in [listed] if isinstance(listed, str) else listed:
        if (name.lower() if isinstance(name, str) else name) not in known:
            raise InputError(
                f"measures: {getattr(name, '__name__', name)} needs trials. "
                f"Bounds alone may have {', '.join(list(BOUNDS)[1:])}."
            )
    return study
