"""The information that priors hold: E[∇log π · ∇log πᵀ], by the unknown parameters."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from inspect import Parameter
from typing import Any

import numpy as np

from estilab.errors import Irregular
from estilab.functions import arguments, taking
from estilab.laws.information import about_location
from estilab.laws.law import Law
from estilab.models.of_law import LawOf
from estilab.programs import Cells, Design
from estilab.programs.kinds import flat
from estilab.programs.tabulated import law_tables
from estilab.tally import Array
from estilab.theory import of_law
from estilab.theory.draws import Drawer


def _shifted(law: Law, value: Any) -> Law:
    """The law of a draw less that value. Its information about the value is the prior's."""
    numbers = flat("complex" if law.is_complex else "float", value).reshape(law.shape)
    place = 0 if law.is_vector else len(law.family.shapes)
    location = -numbers if law.given[place] is None else law.given[place] - numbers
    return replace(law, given=(*law.given[:place], location, *law.given[place + 1 :]))


def _by_differences(design: Design, cell: Cells, drawer: Drawer, name: str) -> Callable[[Array], Array]:
    """For a prior that takes unknown or drawn parameters."""

    def law(**values: Any) -> Law:
        prior = drawer.priors.law(name, values)
        assert prior
        return _shifted(prior, values[name])

    taken = [key for key in dict.fromkeys([name, *arguments(design.model.priors[name])]) if key in design.kinds]
    unknown = [key for key in design.model.unknown if key in taken]
    priors = {key: prior for key, prior in design.model.priors.items() if key in taken}
    function = taking(law, (Parameter(key, Parameter.KEYWORD_ONLY) for key in taken), name)
    own = replace(design, model=replace(design.model, law=function, unknown=unknown, priors=priors))
    ((_, table),), places = law_tables(own, LawOf(own.model), cell, 0), design.places(design.varied)
    columns = np.concatenate([places[key] for key in own.varied])

    def at(points: Array) -> Array:
        information, reasons = of_law.information_at(table, points[:, columns])
        if reason := reasons.max():
            raise Irregular(f"in the prior of {name}, {reason}")
        found = np.zeros((len(points), design.unknown_count, design.unknown_count))
        varied = columns[: own.unknown_count]
        found[:, varied[:, None], varied] = information
        return found

    return at


def _is_all_round(law: Law, period: float) -> bool:
    """Whether it is uniform over one period, and so has no ends."""
    return law.family.name == "uniform" and bool(np.allclose(law.given[1], period, rtol=1e-9, atol=0))


def of_priors(design: Design, cell: Cells, drawer: Drawer, laws: Mapping[str, Law]) -> Callable[[Array], Array]:
    """A function that gives it at some points, for the mean to be taken."""
    model, places = design.model, design.places(design.model.unknown)
    constant, varying = np.zeros((design.unknown_count, design.unknown_count)), []
    for name, law in laws.items():
        element = law.form.element
        if _is_all_round(law, model.period.get(name, 0)):
            continue
        has_ends = element.discrete or law.is_censored or (element.period and name not in model.period)
        if has_ends or not np.isfinite(own := about_location(law)).all():
            raise Irregular(
                "it needs a prior whose density vanishes smoothly at its ends, "
                f"and the {law.family.name} prior of {name} "
                "does not. For one real number, ziv_zakai_bound takes any density"
            )
        if set(arguments(model.priors[name])) & set(design.varied):
            varying.append(_by_differences(design, cell, drawer, name))
        else:
            constant[np.ix_(places[name], places[name])] = own
    return lambda points: constant + sum(at(points) for at in varying)
