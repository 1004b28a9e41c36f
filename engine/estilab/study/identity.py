"""How a results file records a study, so that a later run can tell whether its trials may be added."""

import json
from typing import Any

from estilab.columns import TARGET_CODE
from estilab.models import code
from estilab.programs.design import Variant
from estilab.study.plan import Plan
from estilab.study.study import Study
from estilab.tally import STREAM_VERSION


def settings(plan: Plan) -> dict[str, Any]:
    """What must be equal for two runs' trials to be added."""
    study, keys, model = plan.study, plan.study.keys, plan.model
    declared = (model.unknown, model.period, model.bounds, model.location)
    truths = {name: target.truth for name, target in model.targets.items() if target.truth and not model.builtin}
    own = [code.digest(function, model.jit) for function in model.functions() if function not in truths.values()]
    return {
        "stream version": STREAM_VERSION,
        "model": model.name,
        "model's code": code.digest((own, declared), model.jit)[:16] if own else "built in",
        "seed": str(keys.seed),
        "sampling": keys.sampling,
        "route": plan.route,
        "level": keys.level,
        "margin": keys.margin.get("", study.margin or None),
        "null": keys.null.get("", study.null or None),
        "reference": None if study.reference is None else study.variants[study.reference].label,
        "measures": [name for name in study.measures if name != "exact"],
        "losses": {loss.name: code.digest(loss.function, loss.jit)[:16] for loss in study.losses},
        "keep": keys.keep,
        "targets, under `covariance`": list(study.targets) if "covariance" in study.measures else None,
    } | {TARGET_CODE + name: code.digest(truth, model.jit)[:16] for name, truth in truths.items()}


def describe(study: Study, variant: Variant) -> dict[str, Any]:
    """A variant as the results file records it."""
    label, options = json.loads(variant.identity)
    digest = code.digest(variant.own.function, variant.own.jit) if variant.own else "built in"
    if variant.own:
        digest = code.digest((digest, variant.own.targets), False)[:16]
    if variant.numerical and isinstance(start := variant.options.get("start"), str) and start != "truth":
        other = next(other for other in study.variants if other.label == start)
        digest = code.digest(json.dumps(describe(study, other)), False)[:16]
    return {
        "label": label,
        "name": variant.name,
        "options": options,
        "swept": list(variant.swept),
        "code": digest,
        "summary": variant.estimator(study.model).summary,
    }
