"""A study, with every name in it resolved."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from estilab.bounds import BOUNDS
from estilab.columns import DESCRIPTIONS, MEASURED, is_reserved
from estilab.conditions import conditions, matching
from estilab.errors import InputError, choose
from estilab.functions import Decorated
from estilab.laws.family import family_of
from estilab.measures import MEASURES
from estilab.models import user
from estilab.models.named import PREFIX
from estilab.models.needs import unmet
from estilab.programs import Variant
from estilab.records import SIDES, target_of
from estilab.records.rows import complex_text
from estilab.study import files, scenarios, targets, variants
from estilab.study.grid import Grid, refuse_over
from estilab.study.keys import Figure, Keys, refuse_misplaced, validate
from estilab.study.models import find_model
from estilab.study.own_code import OwnCode, is_reference
from estilab.study.values import by_known_names

OPTIONAL = ("exact", *(name for name, measure in MEASURES.items() if measure.optional), *list(BOUNDS)[1:])


class _Blamed(InputError):
    """Its message names the study's file already."""


class Study:
    """What to simulate. The keyword arguments are the keys of a study file; see docs/study-file.md.

    `model` and the entries of `estimators` and `measures` may also be decorated functions.
    """

    def __init__(self, **keys: object) -> None:
        self._resolve(keys, None, None)

    @classmethod
    def from_file(cls, path: str | Path, **changes: object) -> "Study":
        """Read a study file, or a shipped experiment by name. Keyword arguments replace its keys."""
        path = files.locate(path)
        text, keys = files.read(path)
        study = cls.__new__(cls)
        study._resolve(_changed(keys, changes), path, text if set(changes) <= {"trials"} else None)
        return study

    def replace(self, **changes: object) -> "Study":
        """A copy with some keys replaced."""
        return self.like(self, changes)

    @classmethod
    def like(cls, other: "Study", changes: Mapping[str, object]) -> "Study":
        study = cls.__new__(cls)
        study._resolve(_changed(other._given, changes), other.path, other._text if set(changes) <= {"trials"} else None)
        return study

    def __repr__(self) -> str:
        return f"<Study of {self.model.name}: {', '.join(dict.fromkeys(v.label for v in self.variants))}>"

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Name the study's file in any complaint about it."""
        try:
            yield
        except InputError as error:
            if not self.path or isinstance(error, _Blamed):
                raise
            raise _Blamed(f"{self.path}: {error}") from error.__cause__

    def _resolve(self, given: dict[str, Any], path: Path | None, text: str | None) -> None:
        self._given, self.path, self._text = given, path, text
        with self.blamed():
            self.keys = keys = self._keys(given)
            own_code = OwnCode(path.parent if path else Path())
            self.blocks = [scenarios.block_of(block, path.parent if path else Path()) for block in keys.grid]
            self.blocks = [self._completed(block) for block in self.blocks]
            self.model = model = find_model(keys.model, own_code, [key for b in self.blocks for key in b], keys.known)
            single = self._variants(own_code)
            self.reference = (
                single[variants.single(single, keys.reference, "reference")].label if keys.reference else None
            )
            self._levels(given)
            self.variants = variants.at_levels(single, self.levels) if self.sweeps_level else single
            self.estimators = [variant.estimator(model) for variant in self.variants]
            self.targets, self.own_targets, self.outputs, self.components = targets.chosen(model, single, keys.targets)
            self.grid, estimated = Grid(model, self.blocks), (*self.targets, *self.own_targets)
            rows = sum(len(set(estimator.gives) & {*estimated, *self.outputs}) for estimator in self.estimators)
            refuse_over(self.grid.most_cells * rows)
            self.margin = targets.by_row(keys.margin, estimated, "margin")
            self.null = targets.nulls(model, keys.null, estimated)
            self._measures(own_code)
            self.stop = self._stop()
            self.figures = self._figures()

    def _keys(self, given: dict[str, Any]) -> Keys:
        return validate(given)

    def _variants(self, own_code: OwnCode) -> tuple[Variant, ...]:
        return variants.resolve(self.model, self.keys.estimators, own_code)

    def _completed(self, block: Mapping[str, Any]) -> Mapping[str, Any]:
        return block

    def _levels(self, given: Mapping[str, Any]) -> None:
        self.levels, self.side = list(dict.fromkeys(self.keys.level)), SIDES[self.keys.alternative]
        is_listed = any(key.lower() == "level" and np.ndim(value) for key, value in given.items())
        self.sweeps_level = is_listed and self.keys.trials > 0
        if self.sweeps_level and "level" in self.model.parameters:
            raise InputError(
                f"several levels need the column `level`, which is a parameter of {self.model.name}. Rename it."
            )
        if self.side and not self.keys.null:
            raise InputError("`alternative` needs a `null`. An estimator's own p_value is taken as it is.")
        if self.side and min(self.levels) <= 0.5:
            raise InputError("a one-sided test needs a level above 0.5. Its size is 1 − level.")

    @property
    def null_as_given(self) -> float | str | dict[str, float | str] | None:
        return next(iter(self.null.values()), self.keys.null[""]) if "" in self.keys.null else self.null or None

    def _measures(self, own_code: OwnCode) -> None:
        model, names, losses = self.model, set(), dict[str, user.Loss]()
        for entry in self.keys.measures:
            found = own_code.find(entry, "measure") if is_reference(entry) else entry
            if found in (*model.own_bounds, *model.own_bounds.values()):  # which needs no asking for
                continue
            if isinstance(found, str):
                if found.lower() in (*MEASURED, *BOUNDS) and found.lower() not in OPTIONAL:
                    raise InputError(f"measures: {found} needs no asking for. Only {', '.join(OPTIONAL)} do.")
                names.add(choose(found, OPTIONAL, "measure"))
                continue
            loss = found if isinstance(found, user.Loss) else user.loss(found)
            if (
                is_reserved(loss.name)
                or loss.name in (*model.parameters, *model.own_bounds, *losses)
                or not loss.name.isidentifier()
            ):
                raise InputError(f"the loss {loss.name!r} needs a name of its own, which becomes a column")
            losses[loss.name] = loss
        self.measures, self.losses = tuple(sorted(names & set(MEASURES))), tuple(losses.values())
        self.exact, self.bounds = "exact" in names, [name for name in BOUNDS if name in names or name not in OPTIONAL]
        self.bounds += model.own_bounds
        for name in self.measures:
            if reason := unmet(MEASURES[name].needs, model):
                raise InputError(f"the measure {name} needs more of {model.name}: {reason}")

    def _stop(self) -> dict[str, float]:
        names = [*MEASURED, *(loss.name for loss in self.losses)]
        known = {f"{name}{kind}_mcse": name for name in names for kind in ("", "_relative")}
        refuse_misplaced(self.keys.stop, "[stop]")
        rules = by_known_names(self.keys.stop, known, "key of [stop]")
        for key, name in ((key, MEASURED[known[key]]) for key in rules if known[key] in MEASURED):
            if (needed := MEASURES[name].key) and not getattr(self.keys, needed):
                raise InputError(f"[stop] {key} needs a `{needed}`")
            if MEASURES[name].optional and name not in self.measures:
                raise InputError(f'[stop] {key} needs "{name}" in `measures`')
        return rules

    def _figures(self) -> list[dict[str, Any]]:
        return list(map(self._figure, self.keys.figure))

    def _figure(self, figure: Figure) -> dict[str, Any]:
        """Checked now, so that a slip of the pen does not wait for the end of the run."""
        chosen = figure.model_dump(exclude_none=True)
        options = [name for variant in self.variants for name in variant.swept]
        options += ["level"] if self.sweeps_level else []
        axes = [*self.grid.parameters, *self.grid.named_columns, *options, "estimator", "target"]
        axes += [
            name
            for name in (figure.x, figure.y)
            if name and re.fullmatch(r"\w+\[\d+]", name) and target_of(name) in self.grid.parameters
        ]
        for key in ("x", "y", "by") if figure.kind != "ellipse" else ("by",):
            if key in chosen:
                chosen[key] = choose(chosen[key], [*axes, "truth"], f"axis for a figure's {key}")
        measures = [*MEASURED, *DESCRIPTIONS, "failures", *self.model.own_bounds, *(loss.name for loss in self.losses)]
        if figure.measure:
            chosen["measure"] = choose(figure.measure, measures, "measure for a figure")
        if figure.kind == "zip" and not self.keys.keep:
            raise InputError('a figure of kind "zip" needs kept trials, as from keep = 1000')
        if isinstance(figure.where, dict):
            chosen["where"] = _as_toml(by_known_names(figure.where, axes, "axis in a figure's `where`"))
        labels = {"estimator": np.array([variant.label for variant in self.variants], object)}
        for name, symbol, value in conditions(chosen.get("where")):
            known = is_reserved(name) and name.lower() != "estimator"
            if not known and choose(name, [*axes, *measures], "column in a figure's `where`") == "estimator":
                matching(labels, [(name, symbol, value)], len(self.variants))
        return chosen

    @property
    def text(self) -> str:
        """The file as it was written, or else the keys as TOML."""
        import tomli_w

        return self._text or tomli_w.dumps(_as_toml(self._given))


def _changed(keys: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if key.lower() not in changes} | dict(changes)


def _as_toml(value: Any) -> Any:
    """As TOML can hold it. A function becomes "file.py:name"."""
    if hasattr(value, "iloc"):
        return _as_toml(scenarios.as_tables(value))
    if isinstance(value, Path):
        return value.as_posix()
    if isinstance(value, Mapping):
        return {str(key): _as_toml(item) for key, item in value.items() if item is not None}
    if isinstance(value, np.ndarray | np.generic):
        return _as_toml(value.tolist())
    if isinstance(value, list | tuple | range):
        return [part for item in value for part in (_as_toml(item) if hasattr(item, "iloc") else [_as_toml(item)])]
    if isinstance(value, Decorated | user.Loss):
        value = value.function or value.name
    if family := family_of(value):
        return PREFIX + family.name
    if hasattr(value, "__code__"):
        return f"{Path(value.__code__.co_filename).name}:{value.__name__}"
    if isinstance(value, complex):
        return complex_text(value)
    return value if isinstance(value, str | int | float) else repr(value)


def as_study(study: Study | str | Path, trials: float | None = None) -> Study:
    changes = {} if trials is None else {"trials": trials}
    if isinstance(study, Study):
        return study.replace(**changes) if changes else study
    if not isinstance(study, str | Path):
        raise InputError(f"expected a Study or a study file's path, not a {type(study).__name__}")
    return Study.from_file(study, **changes)
