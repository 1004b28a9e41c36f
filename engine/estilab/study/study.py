"""A study, with every name in it resolved."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from estilab.columns import DESCRIPTIONS, MEASURES, is_reserved
from estilab.conditions import conditions, matching
from estilab.errors import InputError, choose
from estilab.models import user
from estilab.models.catalogue import builtin_model
from estilab.models.interface import Estimator, Model
from estilab.study import files, variants
from estilab.study.grid import Grid, refuse_over
from estilab.study.keys import Figure, refuse_misplaced, validate
from estilab.study.own_code import OwnCode, is_reference
from estilab.study.values import by_known_names, shown

OPTIONAL_MEASURES = ("exact", "kl", "covariance", "biased_bound", "bias_eliminated_coverage")


def find_model(given: Any, own_code: OwnCode) -> Model:
    found = own_code.find(given, "model") if is_reference(given) else given
    if isinstance(found, str):
        return builtin_model(found)
    if not isinstance(found, Model):
        name = getattr(found, "__name__", shown(found))
        raise InputError(f"model = {name}: give a name, or a function under @estilab.model")
    for name in found.parameters:
        if is_reserved(name):
            raise InputError(f"the parameter {name!r} of {found.name} is named like a results column. Rename it.")
    return found


class Study:
    """What to simulate. The keyword arguments are the keys of a study file; see docs/study-file.md.

    `model` and the entries of `estimators` and `measures` may also be decorated functions.
    """

    def __init__(self, **keys: Any) -> None:
        self._resolve(keys, None, None)

    @classmethod
    def from_file(cls, path: str | Path, **changes: Any) -> "Study":
        """Read a study file, or a shipped experiment by name. Keyword arguments replace its keys."""
        path = files.locate(path)
        text, keys = files.read(path)
        study = cls.__new__(cls)
        study._resolve(_changed(keys, changes), path, text if set(changes) <= {"trials"} else None)
        return study

    def replace(self, **changes: Any) -> "Study":
        """A copy with some keys replaced."""
        study = type(self).__new__(type(self))
        study._resolve(_changed(self._given, changes), self.path, self._text if set(changes) <= {"trials"} else None)
        return study

    def __repr__(self) -> str:
        return f"<Study of {self.model.name}: {', '.join(dict.fromkeys(v.label for v in self.variants))}>"

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Name the study's file in any complaint about it."""
        try:
            yield
        except InputError as error:
            if not self.path or str(error).startswith(str(self.path)):
                raise
            raise InputError(f"{self.path}: {error}") from error.__cause__

    def _resolve(self, given: dict[str, Any], path: Path | None, text: str | None) -> None:
        self._given, self.path, self._text = given, path, text
        with self.blamed():
            self.keys = keys = validate(given)
            own_code = OwnCode(path.parent if path else Path())
            self.model = model = find_model(keys.model, own_code)
            self.variants = variants.resolve(model, keys.estimators, own_code)
            self.estimators = [variant.estimator(model) for variant in self.variants]
            self.targets = self._targets()
            self.grid = Grid(model, keys.grid)
            rows = sum(len(set(estimator.targets) & set(self.targets)) for estimator in self.estimators)
            refuse_over(self.grid.most_cells * (rows if model.vectorised or not model.builtin else 1))
            self.margin, self.null = self._by_target(keys.margin, "margin"), self._by_target(keys.null, "null")
            self.reference = variants.single(self.variants, keys.reference, "reference") if keys.reference else None
            self._measures(own_code)
            self.stop = self._stop()
            self.figures = [self._figure(figure) for figure in keys.figure]

    def _targets(self) -> tuple[str, ...]:
        model, offered = self.model, list[str]()
        known = [*model.targets, *(name for name in model.parameters if not model.builtin)]
        for name in model.period:
            choose(name, known, "target in `period`")
        for variant, estimator in zip(self.variants, self.estimators, strict=True):
            for name in estimator.targets:
                if choose(name, known, f"target of {model.name}, in estimator {variant.label},") != name:
                    raise InputError(f"estimator {variant.label}: spell {name!r} as {model.name} does")
                offered.append(name)
        offered.sort(key=known.index)
        chosen = [choose(name, offered, "target of these estimators") for name in self.keys.targets or offered]
        for variant, estimator in zip(self.variants, self.estimators, strict=True):
            if not set(estimator.targets) & set(chosen):
                raise InputError(
                    f"estimator {variant.label} gives only {', '.join(estimator.targets)}, which `targets` leaves out"
                )
        return tuple(dict.fromkeys(chosen))

    def _by_target(self, table: dict[str, float], what: str) -> dict[str, float]:
        if "" in table:
            return dict.fromkeys(self.targets, table[""])
        return by_known_names(table, self.targets, f"target in {what}")

    def _measures(self, own_code: OwnCode) -> None:
        model, names, losses = self.model, set(), dict[str, user.Loss]()
        for entry in self.keys.measures:
            found = own_code.find(entry, "measure") if is_reference(entry) else entry
            if isinstance(found, str):
                if found.lower() in MEASURES and found.lower() not in OPTIONAL_MEASURES:
                    raise InputError(f"measures: {found} needs no asking for. Only {', '.join(OPTIONAL_MEASURES)} do.")
                names.add(choose(found, OPTIONAL_MEASURES, "measure"))
                continue
            loss = found if isinstance(found, user.Loss) else user.loss(found)
            if is_reserved(loss.name) or loss.name in (*model.parameters, *losses) or not loss.name.isidentifier():
                raise InputError(f"the loss {loss.name!r} needs a name of its own, which becomes a column")
            losses[loss.name] = loss
        hooks = set(model.hooks)
        lacks = {
            "kl": not (model.unknown and (model.kl_hooks or "log_likelihood" in hooks))
            and "a log-likelihood and `unknown` parameters",
            "biased_bound": not (
                "score" in hooks or ("log_likelihood" in hooks and "bound" not in hooks and model.unknown)
            )
            and "a model whose score is known or follows from its log-likelihood",
        }
        for name in names:
            if lacks.get(name):
                raise InputError(f"the measure {name} needs {lacks[name]}")
        self.measures, self.losses = tuple(sorted(names)), tuple(losses.values())

    def _stop(self) -> dict[str, float]:
        names = [*MEASURES, *(loss.name for loss in self.losses)]
        known = [f"{name}{kind}_mcse" for name in names for kind in ("", "_relative")]
        refuse_misplaced(self.keys.stop, "[stop]")
        rules = by_known_names(self.keys.stop, known, "key of [stop]")
        needs = {
            "miss_rate": not self.margin and "a `margin`",
            **dict.fromkeys(("relative_precision", "mse_difference"), self.reference is None and "a `reference`"),
            **{
                name: measure not in self.measures and f'"{measure}" in `measures`'
                for name, measure in (
                    ("log_loss", "kl"),
                    ("least_eigenvalue", "covariance"),
                    *zip(OPTIONAL_MEASURES, OPTIONAL_MEASURES, strict=True),
                )
            },
        }
        for key, (name, need) in product(rules, needs.items()):
            if need and key.startswith(name + "_") and key.partition("_mcse")[0].removesuffix("_relative") in MEASURES:
                raise InputError(f"[stop] {key} needs {need}")
        return rules

    def _figure(self, figure: Figure) -> dict[str, Any]:
        """Checked now, so that a slip of the pen does not wait for the end of the run."""
        chosen = figure.model_dump(exclude_none=True)
        options = [name for variant in self.variants for name in variant.swept]
        axes = [*self.grid.parameters, *options, "estimator", "target"]
        for key in ("x", "y", "by") if figure.kind != "ellipse" else ("by",):
            if key in chosen:
                chosen[key] = choose(chosen[key], [*axes, "truth"], f"axis for a figure's {key}")
        measures = [*MEASURES, *DESCRIPTIONS, "failures", *(loss.name for loss in self.losses)]
        if figure.measure:
            chosen["measure"] = choose(figure.measure, measures, "measure for a figure")
        if figure.kind == "zip" and not self.keys.keep:
            raise InputError('a figure of kind "zip" needs kept trials, as from keep = 1000')
        if isinstance(figure.where, dict):
            chosen["where"] = _plain(by_known_names(figure.where, axes, "axis in a figure's `where`"))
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

        return self._text or tomli_w.dumps(_plain(self._given))


def _changed(keys: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if key.lower() not in changes} | dict(changes)


def _plain(value: Any) -> Any:
    """As TOML can hold it. A function becomes "file.py:name"."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, Model) and value.builtin:
        return value.name
    if isinstance(value, Model | Estimator | user.Loss):
        value = value.sample if isinstance(value, Model) else value.function
    if hasattr(value, "__code__"):
        return f"{Path(value.__code__.co_filename).name}:{value.__name__}"
    return value if isinstance(value, str | int | float) else repr(value)
