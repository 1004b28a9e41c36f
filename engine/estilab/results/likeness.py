"""Whether two runs are of the same thing, so that their trials may be added. Each function says how they differ."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from estilab.measures import loss_term
from estilab.records import (
    BUILT_IN,
    STORED_AS,
    TARGET_CODE,
    UNKNOWN_ARE,
    Code,
    SavedVariant,
    Settings,
    State,
    Trials,
    target_of,
)
from estilab.tally import ESTIMATE, differences, run_starts, where_succeeded

_CODE = ("model_code", "target_codes")
FREE = ("sampling", "keep")  # the first matters only through the route
_UNSTEADY_SHARE = 0.1  # of an iterative fit's trials, which other libraries or processors may send to another peak


def short_digest(code: Code) -> str:
    """For people to compare. It is empty for built-in code."""
    if isinstance(code, dict):
        return (code["source"] or code["bytecode"])[:8] + code["values"][:8]
    return "" if code.startswith(BUILT_IN) else code


def code_difference(old: Code | None, new: Code | None) -> str:
    if old == new:
        return ""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        built_in = [str(code).startswith(BUILT_IN) for code in (old, new)]
        if all(built_in) and UNKNOWN_ARE in f"{old}{new}":
            return "has other parameters unknown"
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


def _settings(settings: Settings) -> dict[str, object]:
    """Those that are not code, in the file's words."""
    found = vars(settings) | {"losses": sorted(settings.losses)}
    return {STORED_AS.get(name, name): value for name, value in found.items() if name not in _CODE}


def difference(old: Settings, new: Settings, ignore: Sequence[str] = FREE) -> str:
    there, here = _settings(old), _settings(new)
    if isinstance(old.level, list) or isinstance(new.level, list):  # each has rows of its own
        ignore = [*ignore, "level"]
    unlike = (name for name in here if there[name] != here[name] and name not in ignore)
    texts = [f"{name} is {json.dumps(there[name])} there and {json.dumps(here[name])} here" for name in unlike]
    if old.common_trials and new.common_trials:
        tied = "common_trials ties it to its estimators and levels, and they are not the same here"
        texts = [tied if text.startswith("common_trials ") else text for text in texts]
    codes = {"the model's code": (old.model_code, new.model_code)}
    for words, ours, theirs in (
        ("the code of the loss ", old.losses, new.losses),
        (TARGET_CODE, old.target_codes, new.target_codes),
    ):
        codes |= {words + name: (ours[name], theirs[name]) for name in ours if name in theirs}
    return "; ".join(texts + [f"{words} {text}" for words, pair in codes.items() if (text := code_difference(*pair))])


def united(old: Settings, new: Settings) -> Settings:
    """Of two that do not differ."""
    level = old.level
    if isinstance(old.level, list) or isinstance(new.level, list):
        level = list(dict.fromkeys(np.append(new.level, old.level).tolist()))
    return replace(old, level=level, keep=max(old.keep, new.keep), target_codes=new.target_codes | old.target_codes)


def rows_difference(old: State, new: State) -> str:
    """What their rows' names hide."""
    for parameter in old.arrays.keys() & new.arrays.keys():
        for name in old.arrays[parameter].keys() & new.arrays[parameter].keys():
            if not np.array_equal(old.arrays[parameter][name], new.arrays[parameter][name]):
                return f"the {parameter} called {name} is another array there"
    for one, other in ((old, new), (new, old)):
        wholes, names = set(one.rows.target[one.rows.components > 0]), set(other.rows.target)
        for name in sorted(wholes & set(map(target_of, names)) - names):
            return f"one has all of {name} among its targets, and the other only some components"
    return ""


def united_arrays(old: State, new: State) -> dict[str, dict[str, np.ndarray]]:
    return {name: old.arrays.get(name, {}) | new.arrays.get(name, {}) for name in old.arrays | new.arrays}


def files_difference(old: dict[str, str], new: dict[str, str]) -> str:
    changed = sorted(path for path in old.keys() & new.keys() if old[path] != new[path])
    return f"the file {changed[0]}, which it reads, has changed" if changed else ""


def _estimator_difference(old: SavedVariant, new: SavedVariant) -> str:
    if old.name != new.name:
        return f"it is {old.name} there and {new.name} here"
    if text := code_difference(old.code, new.code):
        return f"its code {text}"
    if old.options == new.options and (text := code_difference(old.objects, new.objects)):
        return f"an option's code {text}"
    if old.start and new.start and old.start.label == new.start.label:
        text = _estimator_difference(old.start, new.start)
        if text or old.start.options != new.start.options:
            return f"the estimator that it starts from is not the same: {text or 'its options differ'}"
    return files_difference(old.files, new.files)


def clashing_label(
    old: Sequence[SavedVariant], new: Sequence[SavedVariant], reference: str | None = None
) -> tuple[str, str] | None:
    """A label under which unlike estimators would be mixed, and how they differ."""
    for variant in new:
        if namesakes := [other for other in old if other.label == variant.label]:
            other = next((other for other in namesakes if other.options == variant.options), namesakes[-1])
            if text := _estimator_difference(other, variant):
                return variant.label, text
            swept = {*variant.swept, *(name for other in namesakes for name in other.swept)}
            for name in dict.fromkeys([*other.options, *variant.options]):
                there, here = (json.dumps(one.options.get(name)) for one in (other, variant))
                if there != here and (name not in swept or variant.label == reference):
                    return variant.label, f"{name} is {there} there and {here} here"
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


def disagreement(first: Trials, second: Trials, settings: Settings, same_machine: bool = True) -> Disagreement | None:
    """A trial that both hold, and whose answers differ by more than rounding."""
    places = first.places_of(second)
    second, places = second[places >= 0], places[places >= 0]
    if not len(second):
        return None
    names = [*ESTIMATE, "truth", "kl", "log_loss", *map(loss_term, settings.losses)]
    names = [name for name in names if name in first.fields and name in second.fields]
    numbers = [np.stack([trials.fields[name] for name in names], axis=1) for trials in (first, second)]
    saved, fresh = map(where_succeeded, (first.fields["status"], second.fields["status"]), numbers)
    for own in np.split(np.arange(len(second)), run_starts(second.row)[1:]):
        whole = np.flatnonzero(first.row == second.row[own[0]])  # all its trials, for their spread
        other = saved[whole]
        other[np.searchsorted(whole, places[own])] = fresh[own]
        gaps = differences(saved[whole], other)
        if gaps.any(axis=1).sum() > (0 if same_machine else _UNSTEADY_SHARE * len(own)):
            at, field = np.argwhere(gaps)[0]
            row, trial = int(first.row[whole[at]]), int(first.trial[whole[at]])
            return Disagreement(row, trial, names[field], saved[whole[at], field], other[at, field])
    return None
