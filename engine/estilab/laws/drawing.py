"""Kernels that draw a law's data: with a trial in each lane, or with one trial's elements over the lanes."""

from collections.abc import Callable
from math import inf

import numpy as np
from numba import types

from estilab.compiler import (
    LANES,
    MAX_LANES,
    REALS,
    WORDS,
    Floats,
    Ints,
    Lanes,
    any_lane,
    call,
    inline,
    load_padded,
    local,
    pointer_cast,
    reals,
    store,
)
from estilab.compiler.memory import address_of, local_record
from estilab.compiler.tracing import Slots, traced
from estilab.functions import Function
from estilab.kernels import Sink, Source, Stream
from estilab.kernels.streams import new_stream
from estilab.laws.family import Family
from estilab.laws.jets import Value
from estilab.laws.law import EACH, PartForm
from estilab.laws.layout import ABOVE, BELOW, SLOTS, Drawing, Part, layout_at, slot
from estilab.laws.norm import normal_pair
from estilab.laws.uniform import uniform

stream_at = pointer_cast(types.CPointer(WORDS))
new_drawing = local_record(Drawing)
_for_each_slot, _value_and_flag = local(REALS, SLOTS), local(REALS, 2)


@inline
def sink_of(drawing: Drawing) -> Sink:
    return Sink(drawing.start, drawing.size, drawing.trials)


def _standard(form: PartForm, alone: bool) -> Function:
    """Draws the standard variate. A shape that is one number for a whole cell stays a float, for a table's sake."""
    family, draw = form.element, form.element.draw
    if draw is None:
        quantile = family.quantile
        assert quantile
        inverse = traced(lambda u, values: quantile(u, 1 - u, *map(values.__getitem__, range(len(family.shapes)))))
        return inline(lambda source, values: inverse((uniform(source.stream), values)))
    whole, one = inline(lambda lanes: lanes), inline(lambda lanes: lanes[0])
    a, b = (whole if alone or kind == EACH else one for kind in form.slots[:2])
    by_count = (
        lambda source, values: draw(source),
        lambda source, values: draw(source, a(values[0])),
        lambda source, values: draw(source, a(values[0]), b(values[1])),
    )
    return inline(by_count[len(family.shapes)])


def observed(family: Family, z: Value, values: list[Value], below: Value, above: Value) -> tuple[Value, Value]:
    """What is seen of a standard variate, and whether that is all of it."""
    _, loc, scale = family.split(values)
    x = loc + scale * z
    if family.period:
        x = x - family.period * np.floor(x / family.period + 0.5)
    return np.minimum(np.maximum(x, below), above), (x >= below) & (x <= above)


def _formulas(form: PartForm) -> tuple[Function, Function]:
    family = form.element

    def parameters(values: Slots) -> list[Value]:
        return [values[i] for i in range(len(family.parameters))]

    def finish(z: Value, values: Slots, out: Slots) -> None:
        below = values[SLOTS + BELOW] if form.slots[BELOW] else -inf
        above = values[SLOTS + ABOVE] if form.slots[ABOVE] else inf
        out[0], is_observed = observed(family, z, parameters(values), below, above)
        out[1] = np.where(is_observed, 1.0, 0.0)

    def is_allowed(values: Slots) -> Value:
        allowed = family.allows(*parameters(values))
        for allowance, x in zip(family.parameters.values(), parameters(values), strict=True):
            allowed = allowed & (x == np.floor(x)) if allowance.whole else allowed
        return np.where(allowed, 1.0, 0.0)

    return traced(finish), traced(is_allowed)


@inline
def _store_some(start: Floats, first: int, end: int, x: Lanes) -> None:
    if first + LANES <= end:
        store(start, first, x)
    else:
        for lane in range(end - first):
            start[first + lane] = x[lane]


def part_sampler(form: PartForm, alone: bool) -> Callable[[Part, Drawing], int]:
    """Its result is 0 if a parameter is not allowed, which only drawn ones can be.

    Alone, element i takes its numbers from stream i mod MAX_LANES, whatever the processor's width.
    """
    standard, (finish, is_allowed) = _standard(form, alone), _formulas(form)
    kinds, takes_normal, is_censored = form.slots, form.element.takes_normal, form.is_censored

    def draw(part: Part, drawing: Drawing) -> int:
        stream, values, out, data = new_stream(), _for_each_slot(), _value_and_flag(), sink_of(drawing)
        eta, start, count, room = drawing.eta, part.start, part.count, drawing.room
        for j in range(4):
            stream[j] = stream_at(drawing.stream)[j]
        for j in range(SLOTS):
            values[j] = reals(slot(part, eta, j)[0] if kinds[j] else 0.0)
        normal = spare = reals(0.0)
        for turn in range((count + MAX_LANES - 1) // MAX_LANES if alone else count):
            i = drawing.first + turn * MAX_LANES if alone else turn
            for j in range(SLOTS):
                if kinds[j] == EACH:
                    numbers = slot(part, eta, j)
                    values[j] = load_padded(numbers, i, count, numbers[0]) if alone else reals(numbers[i])
            if alone and any_lane(is_allowed((values,)) == 0.0):
                return 0
            if takes_normal:
                normal, spare = (spare, spare) if turn % 2 else normal_pair(stream)
            finish((standard(Source(stream, normal, room), values), values, out))
            for half in range(1 + is_censored):
                first = start + half * count
                if alone:
                    _store_some(data.start, first + i, first + count, out[half])
                else:
                    data[first + i] = out[half]
        for j in range(4):
            stream_at(drawing.stream)[j] = stream[j]
        return 1

    return draw


def draw_parts(stream: Stream, data: Sink, room: Floats, layout: Ints) -> None:
    """A sampler on lanes, for a law that is the same in every trial."""
    law, drawing = layout_at(layout), new_drawing()
    drawing.eta, drawing.stream, drawing.room = law.eta, address_of(stream), room
    drawing.start, drawing.size, drawing.trials = data
    for number in range(law.part_count):
        call(law.parts[number].draw, law.parts[number], drawing)
