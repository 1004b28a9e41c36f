"""What a results file says of its study. `stored` and `read` go to and from the file's JSON."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from math import floor
from typing import Any, TypedDict, TypeVar

from estilab.tally import STREAM_VERSION

Json = dict[str, Any]
Setting = TypeVar("Setting", bound=float | str)
SIDES = {"two-sided": 0, "greater": 1, "less": -1}  # by the alternative
BUILT_IN = "built in"  # in place of a fingerprint of code
UNKNOWN_ARE = ", with the unknowns "  # follows it, where a study chooses them
TARGET_CODE = "the code of target "
STORED_AS = {"stream_version": "stream version", "model_code": "model's code"}  # where the file has other words
STORED_AS["covariance_targets"] = "targets, under `covariance`"


class Fingerprint(TypedDict):
    """Of a user's code. Each is a digest or a version."""

    values: str  # the constants and objects that it reads
    insides: str  # of the libraries' objects among those
    foundations: str  # Python and the libraries on which those insides depend
    source: str | None  # None where some function's cannot be had
    bytecode: str
    python: str
    packages: dict[str, str]


Code = Fingerprint | str  # text is a built-in estimator's revision, or the digest that release 0.1.0 kept


def _given(pairs: list[tuple[str, object]]) -> Json:
    return {name: value for name, value in pairs if value is not None}


@dataclass
class Settings:
    """What must be equal for two runs' trials to be added."""

    stream_version: int = STREAM_VERSION
    model: str = ""
    model_code: Code = BUILT_IN
    seed: str = "0"
    sampling: str = "auto"
    route: str = ""
    level: float | list[float] = 0.95
    margin: float | dict[str, float] | None = None
    null: float | str | dict[str, float | str] | None = None
    alternative: str = "two-sided"
    common_trials: list[str] | None = None  # the estimators that must all succeed in a trial
    reference: str | None = None
    measures: list[str] = field(default_factory=list)  # the optional ones
    losses: dict[str, Code] = field(default_factory=dict)
    keep: int = 0
    covariance_targets: list[str] | None = None
    target_codes: dict[str, Code] = field(default_factory=dict)  # either run may have targets that the other lacks

    def stored(self) -> Json:
        found = {STORED_AS.get(name, name): value for name, value in asdict(self).items() if name != "target_codes"}
        return found | {TARGET_CODE + name: code for name, code in self.target_codes.items()}

    @staticmethod
    def read(stored: Json) -> "Settings":
        codes = {key.removeprefix(TARGET_CODE): stored.pop(key) for key in list(stored) if key.startswith(TARGET_CODE)}
        return Settings(**{name: stored.pop(key) for name, key in STORED_AS.items()}, **stored, target_codes=codes)


def target_of(row_name: str) -> str:
    """Without the index or the part that makes it a component."""
    return row_name.partition("[")[0].partition(".")[0]


def of_target(setting: Setting | Mapping[str, Setting] | None, row_name: str) -> Setting | None:
    """The margin or the null of a row: its own, or else its target's."""
    return setting.get(row_name, setting.get(target_of(row_name))) if isinstance(setting, Mapping) else setting


@dataclass
class SavedVariant:
    """An estimator with one value for each of its options."""

    label: str
    name: str = ""
    options: Json = field(default_factory=dict)
    swept: list[str] = field(default_factory=list)
    code: Code = BUILT_IN
    summary: str = ""
    objects: Code | None = None  # of the options that are neither numbers nor text
    start: "SavedVariant | None" = None  # the estimator that it starts from
    files: dict[str, str] = field(default_factory=dict)  # the digests of those that it reads
    level: float = 0.95

    @staticmethod
    def read(stored: Json, level: Any) -> "SavedVariant":
        """Before format 3 the level was only the study's."""
        start = stored.pop("start", None)
        return SavedVariant(**{"level": level} | stored, start=SavedVariant.read(start, level) if start else None)

    @property
    def identity(self) -> str:
        return json.dumps([self.label, self.options, self.level], sort_keys=True)

    @property
    def fit(self) -> str:
        """What tells the other model that it fits from any other. It is empty if there is none."""
        is_fit = self.name == "mle" and isinstance(self.code, str) and "model" in self.options
        return json.dumps([self.label, self.options, self.objects], sort_keys=True) if is_fit else ""


@dataclass
class Completion:
    rows: int = 0
    cells: int = 0
    unfinished_rows: int = 0
    failures: float = 0.0
    done: float = 0.0  # trials, summed over the rows
    wanted: float = 0.0


@dataclass
class About:
    settings: Settings
    estimators: list[SavedVariant]
    title: str = ""
    study: str = ""  # its text
    study_name: str = ""
    study_path: str = ""  # from the results file
    model_summary: str = ""
    trials: int = 0  # and 0 for bounds alone
    own_bounds: dict[str, Code] = field(default_factory=dict)
    stop: dict[str, float] = field(default_factory=dict)
    figures: list[Json] = field(default_factory=list)
    convergence: Json = field(default_factory=dict)  # a cell, and the paths of its first trial
    versions: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # the digests of those that the model reads
    shard: str = ""  # the one that this file is
    shards: list[str] = field(default_factory=list)  # those that it holds
    seconds: float = 0.0
    seconds_saving: float = 0.0
    saved: str = ""
    progress: Completion = field(default_factory=Completion)  # it and the next three are those of a table
    parameters: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)  # the level too, where there are several
    outputs: list[str] = field(default_factory=list)
    source: str = ""  # of estimates that were made elsewhere
    missing: str | None = None  # what a merge still lacks

    def stored(self) -> Json:
        return asdict(self, dict_factory=_given) | {"settings": self.settings.stored()}

    @staticmethod
    def read(stored: Json) -> "About":
        settings = Settings.read(stored.pop("settings"))
        estimators = [SavedVariant.read(variant, settings.level) for variant in stored.pop("estimators")]
        return About(settings, estimators, progress=Completion(**stored.pop("progress")), **stored)

    @property
    def partial_note(self) -> str:
        """Empty once every row has all its trials."""
        progress = self.progress
        if not progress.unfinished_rows:
            return ""
        shard = f" This file is shard {self.shard}." if self.shard else ""
        done = floor(1000 * progress.done / progress.wanted) / 10
        rows = f"{progress.unfinished_rows:,} of {progress.rows:,}"
        work = "trials" if self.trials else "bounds"
        return f"These results are partial: {done:g}% of the {work} are done, and {rows} rows are unfinished.{shard}"
