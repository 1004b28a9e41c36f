"""How a results file records a study, so that a later run can tell whether its trials may be added."""

import json
from typing import Any

from estilab.columns import BUILT_IN, TARGET_CODE
from estilab.programs.design import Variant
from estilab.programs.wiring import kind_of
from estilab.study.study import Study
from estilab.tally import STREAM_VERSION
from estilab.usercode.digests import fingerprint

_SEARCH_REVISION = 2  # of `mle` without a start. Raise it when a change gives any trial another answer
Objects = tuple[str, str]
_as_before_a_run: dict[Objects, Objects] = {}  # the digests of objects that a run's own calls filled, such as a memo


def _objects(found: dict[str, Any]) -> Objects:
    return found["values"], found["insides"]


class Identity:
    """Taken before any of the study's code runs."""

    def __init__(self, study: Study) -> None:
        self._study, model = study, study.model
        self._taken: list[tuple[Any, bool, Objects]] = []
        truths = {name: target.truth for name, target in model.targets.items() if target.truth and not model.builtin}
        own = [model.sample, *sorted(model.hooks.items()), *sorted(model.draws.items())]
        declared = (model.unknown, model.period, model.bounds, model.location)
        self._model = BUILT_IN if model.builtin else self._fingerprint((own, declared), model.jit)
        self._losses = {loss.name: self._fingerprint(loss.function, loss.jit) for loss in study.losses}
        self._targets = {TARGET_CODE + name: self._fingerprint(truth, False) for name, truth in truths.items()}
        estimators = dict.fromkeys(variant.own for variant in study.variants if variant.own)
        self._codes = {own: self._fingerprint((own.function, own.targets), own.jit) for own in estimators}
        self.variants = [self._describe(variant) for variant in study.variants]

    def _fingerprint(self, code: Any, jit: bool) -> dict[str, Any]:
        found = fingerprint(code, jit)
        found["values"], found["insides"] = before = _as_before_a_run.get(_objects(found), _objects(found))
        self._taken.append((code, jit, before))
        return found

    def overlook_own_calls(self) -> None:
        """What estilab's calls since then left in the user's objects is no edit, if this process runs the study."""
        for code, jit, before in self._taken:
            if not jit and (after := _objects(fingerprint(code, jit))) != before:
                _as_before_a_run[after] = before

    def settings(self, route: str) -> dict[str, Any]:
        """What must be equal for two runs' trials to be added."""
        study, keys = self._study, self._study.keys
        return {
            "stream version": STREAM_VERSION,
            "model": study.model.name,
            "model's code": self._model,
            "seed": str(keys.seed),
            "sampling": keys.sampling,
            "route": route,
            "level": keys.level,
            "margin": keys.margin.get("", study.margin or None),
            "null": keys.null.get("", study.null or None),
            "reference": None if study.reference is None else study.variants[study.reference].label,
            "measures": [name for name in study.measures if name != "exact"],
            "losses": self._losses,
            "keep": keys.keep,
            "targets, under `covariance`": list(study.targets) if "covariance" in study.measures else None,
        } | self._targets

    def _describe(self, variant: Variant) -> dict[str, Any]:
        study, (label, options), start = self._study, json.loads(variant.identity), variant.options.get("start")
        searches = variant.numerical and start is None
        record = {
            "label": label,
            "name": variant.name,
            "options": options,
            "swept": list(variant.swept),
            "code": f"{BUILT_IN}, revision {_SEARCH_REVISION}" if searches else BUILT_IN,
            "summary": variant.estimator(study.model).summary,
        }
        if variant.own:
            record["code"] = self._codes[variant.own]
            if objects := {name: x for name, x in sorted(variant.options.items()) if kind_of(x) == "object"}:
                record["objects"] = self._fingerprint(objects, False)
        if variant.numerical and isinstance(start, str) and start != "truth":
            record["start"] = self._describe(next(other for other in study.variants if other.label == start))
        return record
