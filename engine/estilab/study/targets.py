"""Which of the numbers that a study's estimators give have rows, and what each is tested against."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from estilab.errors import InputError, choose
from estilab.models import Model
from estilab.programs import Variant
from estilab.records import target_of
from estilab.study.variants import names_a_truth

Value = TypeVar("Value")


class Chosen(NamedTuple):
    targets: tuple[str, ...]  # the model's
    own_targets: tuple[str, ...]  # whose truths only the estimators know
    outputs: tuple[str, ...]
    components: frozenset[str]  # of the targets that are not chosen whole


def row_named(text: str, targets: Sequence[str], what: str) -> str:
    """A target, or a component of one, as rows spell it."""
    name = re.sub(r"\s", "", text)
    return text if text in targets else choose(target_of(name), targets, what) + name[len(target_of(name)) :].lower()


def by_row(table: Mapping[str, Value], targets: Sequence[str], what: str) -> dict[str, Value]:
    """From a table by target or component, or from one value for all under an empty key."""
    if "" in table:
        return dict.fromkeys(targets, table[""])
    found = {row_named(key, targets, f"target in {what}"): value for key, value in table.items()}
    if len(found) < len(table):
        raise InputError(f"a target in {what} is given twice, in different letter case")
    return found


def _check_model(model: Model, known: Sequence[str]) -> None:
    for name in model.period:
        choose(name, known, "target in `period`")
    for name in (name for names in model.unordered for name in names):
        if choose(name, known, "target in `unordered`") != name:
            raise InputError(f"unordered: spell {name!r} as {model.name} does")


def _offered(model: Model, variants: Sequence[Variant]) -> Chosen:
    known = [*model.targets, *(name for name in model.parameters if name not in model.rules.aliases)]
    _check_model(model, known)
    targets, own, outputs = list[str](), list[str](), list[str]()
    for variant, estimator in ((variant, variant.estimator(model)) for variant in variants):
        for name in estimator.targets:
            if name not in known and variant.own and names_a_truth(estimator):
                own.append(name)
            elif choose(name, known, f"target of {model.name}, in estimator {variant.label},") != name:
                raise InputError(f"estimator {variant.label}: spell {name!r} as {model.name} does")
            else:
                targets.append(name)
        outputs += estimator.outputs
    for name in (*own, *outputs):
        if not name.strip() or not name.isprintable() or target_of(name) != name:
            raise InputError(f"{name!r} cannot name an output or a target: it must be a line of text, without . or [")
        if name in outputs and name in (*model.targets, *model.parameters, *own):
            raise InputError(f"the output {name!r} is named like a parameter or a target. Rename it.")
    targets.sort(key=known.index)
    return Chosen(*(tuple(dict.fromkeys(names)) for names in (targets, own, outputs)), frozenset())  # type: ignore[call-arg, arg-type]


def chosen(model: Model, variants: Sequence[Variant], listed: Sequence[str] | None) -> Chosen:
    """Every output has a row, unless some are listed."""
    offered = _offered(model, variants)
    if not listed:
        return offered
    every = (*offered.targets, *offered.own_targets, *offered.outputs)
    rows = [row_named(name, every, "target of these estimators") for name in listed]
    names = list(dict.fromkeys(map(target_of, rows)))
    outputs = tuple(name for name in names if name in offered.outputs) or offered.outputs
    for variant in variants:
        if not set(gives := variant.estimator(model).gives) & {*names, *outputs}:
            raise InputError(f"estimator {variant.label} gives only {', '.join(gives)}, which `targets` leaves out")
    return Chosen(
        tuple(name for name in names if name in offered.targets),
        tuple(name for name in names if name in offered.own_targets),
        outputs,
        frozenset(row for row in rows if target_of(row) not in rows),
    )


def nulls(model: Model, table: Mapping[str, float | str], targets: Sequence[str]) -> dict[str, float | str]:
    """A text names a parameter, or the target itself."""
    found = by_row(table, targets, "null")
    for row, null in found.items():
        if isinstance(null, str):
            parameters = [name for name in model.parameters if name not in model.rules.aliases]
            found[row] = choose(null, [*parameters, target_of(row)], f"parameter of {model.name} in `null`")
    return found
