"""How a results file records a study, so that a later run can tell whether its trials may be added."""

import json

from estilab.compiler.usercode.digests import fingerprint
from estilab.functions import is_foreign
from estilab.measures import MEASURES, Input
from estilab.models.interface import Model
from estilab.programs import Variant
from estilab.programs.kinds import kind_of
from estilab.records import BUILT_IN, UNKNOWN_ARE, Code, Fingerprint, SavedVariant, Settings
from estilab.study.study import Study
from estilab.tally import STREAM_VERSION

_SEARCH_REVISION = 3  # of the numerical `mle`. Raise it when a change gives any trial another answer
Objects = tuple[str, str]
_as_before_a_run: dict[Objects, Objects] = {}  # the digests of objects that a run's own calls filled, such as a memo


def _objects(found: Fingerprint) -> Objects:
    return found["values"], found["insides"]


class Identity:
    """Taken before any of the study's code runs."""

    def __init__(self, study: Study) -> None:
        self._study, model = study, study.model
        self._taken: list[tuple[object, bool, Objects]] = []
        truths = {name: t.truth for name, t in model.targets.items() if t.truth and is_foreign(t.truth)}
        self._model = self._code_of(model)
        self._losses: dict[str, Code] = {
            loss.name: self._fingerprint((loss.function, "whole") if loss.whole else loss.function, loss.jit)
            for loss in study.losses
        }
        self._targets: dict[str, Code] = {name: self._fingerprint(truth, False) for name, truth in truths.items()}
        self.own_bounds: dict[str, Code] = {
            name: self._fingerprint(own, False) for name, own in model.own_bounds.items()
        }
        estimators = dict.fromkeys(variant.own for variant in study.variants if variant.own)
        self._codes = {own: self._fingerprint((own.function, own.gives), own.jit) for own in estimators}
        self.variants = [self._describe(variant) for variant in study.variants]

    def _code_of(self, model: Model, with_targets: bool = False) -> Code:
        if not model.foreign_functions():
            return f"{BUILT_IN}{UNKNOWN_ARE}{', '.join(model.unknown)}" if model.law or model.with_known else BUILT_IN
        own: list[object] = [model.sampler.draw, *sorted(model.decorated.items()), *sorted(model.priors.items())]
        own += [(name, target.truth) for name, target in model.targets.items() if with_targets]
        own += [model.unordered] if model.unordered else []
        return self._fingerprint((own, (model.unknown, model.period, model.limits, model.location)), model.jit)

    def _fingerprint(self, code: object, jit: bool) -> Fingerprint:
        found = fingerprint(code, jit)
        found["values"], found["insides"] = before = _as_before_a_run.get(_objects(found), _objects(found))
        self._taken.append((code, jit, before))
        return found

    def overlook_own_calls(self) -> None:
        """What estilab's calls since then left in the user's objects is no edit, if this process runs the study."""
        for code, jit, before in self._taken:
            if not jit and (after := _objects(fingerprint(code, jit))) != before:
                _as_before_a_run[after] = before

    def settings(self, route: str) -> Settings:
        study, keys = self._study, self._study.keys
        keeps_a_matrix = any(Input.BOUND_MATRIX in MEASURES[name].inputs for name in study.measures)
        return Settings(
            stream_version=STREAM_VERSION,
            model=study.model.name,
            model_code=self._model,
            seed=str(keys.seed),
            sampling=keys.sampling,
            route=route,
            level=study.levels if study.sweeps_level else study.levels[0],
            margin=keys.margin.get("", study.margin or None),
            null=study.null_as_given,
            alternative=keys.alternative,
            common_trials=sorted(f"{v.identity} {v.level or ''}".strip() for v in study.variants)
            if keys.common_trials
            else None,
            reference=study.reference,
            measures=list(study.measures),
            losses=self._losses,
            keep=keys.keep,
            covariance_targets=[*study.targets, *study.own_targets, *sorted(study.components)]
            if keeps_a_matrix
            else None,
            target_codes=self._targets,
        )

    def _describe(self, variant: Variant) -> SavedVariant:
        study, (label, options), start = self._study, json.loads(variant.identity), variant.options.get("start")
        summary = variant.estimator(study.model).summary
        saved = SavedVariant(label, variant.name, options, list(variant.swept), summary=summary)
        saved.level = variant.level or study.levels[0]
        if variant.own:
            saved.code = self._codes[variant.own]
            if objects := {name: x for name, x in sorted(variant.options.items()) if kind_of(x) == "object"}:
                saved.objects = self._fingerprint(objects, False)
        if variant.fits and variant.fits.foreign_functions():
            saved.objects = self._code_of(variant.fits, with_targets=True)
        if variant.numerical:
            saved.code = f"{BUILT_IN}, revision {_SEARCH_REVISION}"
        if variant.numerical and isinstance(start, str) and start != "truth":
            saved.start = self._describe(next(other for other in study.variants if other.label == start))
        return saved
