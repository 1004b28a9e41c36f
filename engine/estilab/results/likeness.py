"""Whether two runs are of the same thing, so that their trials may be added. Each function says how they differ."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from estilab.columns import BUILT_IN, TARGET_CODE
from estilab.results.trials import Trials
from estilab.tally import ESTIMATED, KEPT, TESTED, Array, differences, run_starts

_FREE = ("sampling",)  # it matters only through the route
_UNSTEADY_SHARE = 0.1  # of an iterative fit's trials, which other libraries or processors may send to another peak


def short_digest(code: Any) -> str:
    """For people to compare. It is empty for built-in code."""
    if isinstance(code, dict):
        return (code["source"] or code["bytecode"])[:8] + code["values"][:8]
    return "" if code.startswith(BUILT_IN) else code


def code_difference(old: Any, new: Any) -> str:
    """Each is a fingerprint, or text: a built-in estimator's revision, or the digest that release 0.1.0 kept."""
    if old == new:
        return ""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        built_in = [str(code).startswith(BUILT_IN) for code in (old, new)]
        if all(built_in):
            return "has changed in estilab since then, as the changelog tells"
        if any(built_in) or None in (old, new):
            return "is not the same"
        return "was run by estilab 0.1.0, which did not record enough to tell whether it has changed"
    if old["source"] and new["source"]:
        same_text = old["source"] == new["source"]
    else:  # without a source, and across versions of Python, only the saved answers can tell
        same_text = old["python"] != new["python"] or old["bytecode"] == new["bytecode"]
    if not same_text:
        return "is not the same: it, or a helper that it calls, was edited"
    for name in sorted(old["packages"].keys() & new["packages"].keys()):
        if old["packages"][name] != new["packages"][name]:
            return f"uses the package {name}, which is {old['packages'][name]} there and {new['packages'][name]} here"
    same_insides = old["foundations"] != new["foundations"] or old["insides"] == new["insides"]
    if old["values"] != new["values"] or not same_insides:
        return "is not the same: a constant or an object that it uses has changed, by an edit or by a call of yours"
    return ""


def _setting_difference(name: str, old: Any, new: Any) -> str:
    if name == "model's code" or name.startswith(TARGET_CODE):
        text = code_difference(old, new)
        return text and f"the {name.removeprefix('the ')} {text}"
    if name == "losses" and old.keys() == new.keys():
        texts = {loss: code_difference(old[loss], new[loss]) for loss in old}
        return "; ".join(f"the code of the loss {loss} {text}" for loss, text in texts.items() if text)
    if name == "losses":
        old, new = list(old), list(new)
    return "" if old == new else f"{name} is {json.dumps(old)} there and {json.dumps(new)} here"


def difference(old: dict[str, Any], new: dict[str, Any], ignore: Sequence[str] = _FREE) -> str:
    """Of settings."""
    new = json.loads(json.dumps(new))
    comparable = (name for name in new if name not in ignore and (name in old or not name.startswith(TARGET_CODE)))
    return "; ".join(filter(None, (_setting_difference(name, old.get(name), new[name]) for name in comparable)))


def files_difference(old: dict[str, str], new: dict[str, str]) -> str:
    changed = sorted(path for path in old.keys() & new.keys() if old[path] != new[path])
    return f"the file {changed[0]}, which it reads, has changed" if changed else ""


def _estimator_difference(old: dict[str, Any], new: dict[str, Any]) -> str:
    if old["name"] != new["name"]:
        return f"it is {old['name']} there and {new['name']} here"
    if text := code_difference(old["code"], new["code"]):
        return f"its code {text}"
    if old["options"] == new["options"] and (text := code_difference(old.get("objects"), new.get("objects"))):
        return f"an option's code {text}"
    if old.get("start") and new.get("start") and old["start"]["label"] == new["start"]["label"]:
        text = _estimator_difference(old["start"], new["start"])
        if text or old["start"]["options"] != new["start"]["options"]:
            return f"the estimator that it starts from is not the same: {text or 'its options differ'}"
    return files_difference(old.get("files", {}), new.get("files", {}))


def clashing_label(
    old: Sequence[dict[str, Any]], new: Sequence[dict[str, Any]], reference: str | None = None
) -> tuple[str, str] | None:
    """A label under which unlike estimators would be mixed, and how they differ."""
    for variant in new:
        if namesakes := [other for other in old if other["label"] == variant["label"]]:
            other = next((other for other in namesakes if other["options"] == variant["options"]), namesakes[-1])
            if text := _estimator_difference(other, variant):
                return variant["label"], text
            swept = {*variant["swept"], *(name for other in namesakes for name in other["swept"])}
            for name in dict.fromkeys([*other["options"], *variant["options"]]):
                there, here = (json.dumps(one["options"].get(name)) for one in (other, variant))
                if there != here and (name not in swept or variant["label"] == reference):
                    return variant["label"], f"{name} is {there} there and {here} here"
    return None


class Disagreement(NamedTuple):
    row: int
    trial: int
    field: str
    first: float
    second: float

    def values(self) -> tuple[str, str]:
        what = "" if self.field == "value" else f" as its {self.field}"
        first, second = (f"{x:.12g}{what}" if x == x else f"no {self.field}" for x in (self.first, self.second))
        return first, second


def _answers(trials: Trials, names: list[str]) -> Array:
    succeeded = np.isin(trials.fields["status"], (ESTIMATED, TESTED))
    return np.where(succeeded[:, None], np.stack([trials.fields[name] for name in names], axis=1), np.nan)


def disagreement(first: Trials, second: Trials, same_machine: bool = True) -> Disagreement | None:
    """A trial that both hold, and whose answers differ by more than rounding."""
    places = first.places_of(second)
    second, places = second[places >= 0], places[places >= 0]
    if not len(second):
        return None
    names = [n for n in first.fields if n in second.fields and (n in KEPT or n.startswith(("loss ", "kl", "log_loss")))]
    saved, fresh, starts = _answers(first, names), _answers(second, names), run_starts(second.row)
    for own in np.split(np.arange(len(second)), starts[1:]):
        whole = np.flatnonzero(first.row == second.row[own[0]])  # all its trials, for their spread
        other = saved[whole]
        other[np.searchsorted(whole, places[own])] = fresh[own]
        gaps = differences(saved[whole], other)
        if gaps.any(axis=1).sum() > (0 if same_machine else _UNSTEADY_SHARE * len(own)):
            at, field = np.argwhere(gaps)[0]
            row, trial = int(first.row[whole[at]]), int(first.trial[whole[at]])
            return Disagreement(row, trial, names[field], saved[whole[at], field], other[at, field])
    return None
