"""Kernels that sum a part's log-density over its data, with or without derivatives."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from estilab.compiler import LANE_ARRAY, offset, pointer_cast
from estilab.compiler.options import inline
from estilab.compiler.samples import Sample, alone
from estilab.compiler.tracing import Slots, Traced, traced
from estilab.laws.family import Family, Values
from estilab.laws.jets import Jet, Value, variables
from estilab.laws.law import ONCE, PartForm
from estilab.laws.layout import ABOVE, BELOW, Part, Work, elements, in_a_row, slot

_LEAST_GAP = 1e-12  # keeps a barrier finite for an element that belongs on its wall, or is rounded onto it
_lanes_at = pointer_cast(LANE_ARRAY)


def log_under(family: Family, limit: Value, values: Values) -> Value:
    """log P(X < limit)."""
    return family.log_tails(np.ceil(limit) - 1 if family.discrete else limit, *values)[0]


def log_terms(
    form: PartForm, x: Value, observed: Value, values: Values, below: Value, above: Value, log_gap: Value = None
) -> Value:
    """Each element's log-likelihood. A limit that all share has its tail worked out once."""
    family, (has_below, has_above) = form.element, form.slots[BELOW:]
    terms, tails = family.logpdf(x, *values, log_gap=log_gap), []
    if has_below:
        tails.append(log_under(family, below if has_below == ONCE else x, values))
    if has_above:
        tails.append(family.log_tails(above if has_above == ONCE else x, *values)[1])
    if not tails:
        return terms
    return np.where(observed > 0, terms, tails[0] if len(tails) == 1 else np.where(x <= below, *tails))


def barrier(form: PartForm, x: Value, observed: Value, values: Values) -> Value:
    """The logarithms of the distances to the walls. Far from one, it levels off."""
    _, loc, scale = form.element.split(values)
    total = 0.0 * x
    for parameter, end in form.element.walls(form.written):
        gap = abs(((x - loc) / scale if parameter is None else values[parameter]) - end)
        term = np.log((gap + _LEAST_GAP) / (gap + 1))
        total = total + (np.where(observed > 0, term, 0.0) if parameter is None and form.is_censored else term)
    return total


def is_pooled(form: PartForm) -> bool:
    return all(form.slots[i] == ONCE for i in form.written)


def part_density(form: PartForm, purpose: str) -> Callable[[Part, Work], int]:
    """The purpose is a `Part`'s field, or "weighted value". Derivatives go in the rows, as `Jet.terms` has them."""
    is_soft = purpose.startswith("soft")
    weighted = purpose == "weighted value"
    has_derivatives = "derivatives" in purpose
    moving = form.written if has_derivatives else ()

    def terms_of(data: list[Traced], slots: list[Traced], softness: Traced) -> Value:
        family = form.element
        if family.softened and is_soft:
            family = replace(family, log_density=partial(family.softened, softness))
        given = [each.first if kind == ONCE else each for kind, each in zip(form.slots, slots, strict=True)]
        values = variables(given[: len(family.parameters)], moving)
        terms = log_terms(form._replace(family=family), data[0], data[1], values, given[BELOW], given[ABOVE])
        return terms + softness * barrier(form, data[0], data[1], values) if is_soft else terms

    def formula(data: list[Value], slots: list[Traced], softness: Traced, rows: Traced, sums: Slots) -> Value:
        (x, _, weights), terms = data, terms_of(data, slots, softness)
        if not has_derivatives:
            return x.totals([np.where(weights > 0, weights * terms, 0.0) if weighted else terms])[0]
        if not is_pooled(form):
            return x.write(Jet.of(terms).terms(len(moving)), rows)
        for row, total in enumerate(x.totals(Jet.of(terms).terms(len(moving)))):
            sums[row] = total
        return None

    compiled = traced(formula)

    def stage(part: Part, work: Work) -> int:
        count, x, weights = elements(part, work), offset(work.x, part.start), offset(work.layout[0].weights, part.start)

        def at(number: int) -> Sample:
            return in_a_row(slot(part, work.eta, number), count)

        data = in_a_row(x, count), in_a_row(offset(x, count), count), in_a_row(weights, count)
        slots, rows = (at(0), at(1), at(2), at(3), at(4), at(5)), Sample(work.rows, work.stride, count, True)
        work.value = compiled((data, slots, work.softness, rows, _lanes_at(work.rows)))[0]
        return 1

    return stage


def summed(family: Family) -> Callable[..., float]:
    """A kernel function of a vector of observations and the family's parameters: their log-likelihood."""
    total = traced(lambda x, *values: family.logpdf(x, *values).sum())
    return inline(lambda x, *values: total((alone(x), *values))[0])
