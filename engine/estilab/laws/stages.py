"""Stages on a data set's whole law: its parameters from the model, its data, and its log-likelihood."""

from collections.abc import Callable
from math import inf

import numpy as np
from numba import carray, types

from estilab.compiler import (
    LANES,
    MAX_LANES,
    Ints,
    array_start,
    call,
    fetch,
    inline,
    ints,
    keep_alive,
    lean,
    offset,
)
from estilab.compiler.calls import attempt, tuple_from
from estilab.compiler.lanes import lane_numbers
from estilab.compiler.lending import borrower
from estilab.compiler.memory import address_of, floats, local_record
from estilab.functions import Function
from estilab.kernels import Block, Step, inner, readers, run_inner, series
from estilab.kernels.flattening import count_numbers, flatten
from estilab.kernels.streams import new_streams, seed
from estilab.kernels.trial_stages import attemptable, note_ending, value
from estilab.laws.drawing import new_drawing
from estilab.laws.law import Censored, PartForm
from estilab.laws.layout import Work, layout_at, layouts_at, slot, work_at
from estilab.laws.stand_ins import whole

_new_work = local_record(Work)
_read_layout, _read_direct = fetch(readers(("places",))), fetch(readers(("places", "places", "int")))


def parameter_writer(function: Function, kinds: tuple[str, ...], data_type: types.Type) -> Function:
    """Build the stage that writes the model's η into the `Work` at its word. It returns whether it could."""
    read = fetch(readers(kinds))

    @attemptable
    def write(block: Block, step: Step) -> None:
        law, work = whole(function(*read(block, step.slots, block.index, 0))), work_at(block.cell[step.word])
        layout, numbers, eta = work.layout[0], law.numbers, work.eta
        work.value = law.code == layout.code and len(numbers) == layout.given_size
        if work.value:
            for i in range(layout.eta_size):
                eta[i] = numbers[layout.index[i] - 1] if layout.index[i] else 0.0

    def stage(block: Block, step: Step) -> int:
        has_raised = note_ending(block, step, attempt(write, (block, step), block.exception))
        return int(not has_raised and work_at(block.cell[step.word]).value != 0)

    return stage


def parameters(function: Function, kinds: tuple[str, ...], data_type: types.Type) -> Function:
    """Build the stage that writes the code of the model's law, and then its numbers, as a `value`."""
    return value(function, kinds, data_type, whole)


def write_directly(block: Block, step: Step) -> int:
    """A stage that writes η from words, where the unknowns are a law's own parameters. It needs no model."""
    words, slots, count = _read_direct(block, step.slots, 0, 0)
    work = work_at(block.cell[step.word])
    layout = work.layout[0]
    for i in range(layout.eta_size):
        work.eta[i] = layout.eta[i]
    for j in range(count):
        slot(layout.parts[0], work.eta, slots[j])[0] = floats(block.cell)[words[j]]
    return 1


def draw_one(block: Block, step: Step) -> int:
    """A stage that draws for one trial, from the cell's law or from that which an inner step writes.

    It draws the data set, or else so many `outputs` into the words of its last argument. Its series says whether the
    law's parameters were allowed.
    """
    (law,) = _read_layout(block, step.slots, 0, 0)
    layout, work, drawing, streams = layout_at(law), _new_work(), new_drawing(), new_streams()
    eta, at, is_allowed = np.empty(layout.eta_size * step.inner_count), block.index, 1
    work.layout, work.eta = layouts_at(law), array_start(eta) if step.inner_count else layout.eta
    if step.inner_count:
        block.cell[step.word] = address_of(work)
        is_allowed = call(inner(step, 0).stage, block, inner(step, 0))
    drawing.eta, drawing.stream, drawing.room = work.eta, address_of(streams), block.room
    drawing.start, drawing.size, drawing.trials = offset(block.data, (at - block.at) * block.size), block.size, 1
    if step.outputs:
        drawing.start, drawing.size = offset(floats(block.cell), step.slots[2]), step.outputs
    key, tweak = ints(series(block, step.slots[1]))[at], ints(series(block, step.slots[1] + 1))[at]
    for first in range(0, MAX_LANES, LANES):
        seed(streams, key, tweak, lane_numbers(first), lane_numbers(first))
        drawing.first = first
        for number in range(layout.part_count):
            part = layout.parts[number]
            if is_allowed and part.width == 0:
                is_allowed = call(part.draw, part, drawing)
    seed(streams, key, tweak, lane_numbers(MAX_LANES), lane_numbers(MAX_LANES))
    for number in range(layout.part_count):  # rows, of which the first lane is kept
        part = layout.parts[number]
        if is_allowed and part.width:
            is_allowed = call(part.draw, part, drawing)
    series(block, step.out)[at] = is_allowed
    if not is_allowed:
        for i in range(step.outputs):
            drawing.start[i] = np.nan
    keep_alive(eta)
    return 0


def _extent(axis: int) -> Callable[[Ints], int]:
    return inline(lambda shape: shape[axis])


def _part_view(form: PartForm, number: int) -> Callable[..., object]:
    dimensions, is_counts = form.dimensions, form.element.discrete and not form.is_censored
    extents = tuple_from(list(map(_extent, range(dimensions))), None)
    shaped = inline((lambda x, shape: x.reshape(extents(shape))) if dimensions else lambda x, shape: x[0])

    @inline
    def numbers(found: tuple[np.ndarray, Ints], half: int) -> tuple[np.ndarray, Ints]:
        part = layout_at(found[1]).parts[number]
        return carray(offset(array_start(found[0]), part.start + half * part.count), part.count), part.shape

    def censored(found: tuple[np.ndarray, Ints]) -> Censored:
        (value, shape), flags = numbers(found, 0), numbers(found, 1)[0]
        observed = np.empty(len(flags), np.bool_)
        for i in range(len(flags)):
            observed[i] = flags[i] != 0
        return Censored(shaped(value, shape), shaped(observed, shape))

    def counts(found: tuple[np.ndarray, Ints]) -> np.ndarray:
        value, shape = numbers(found, 0)
        whole = np.empty(len(value), np.int64)
        for i in range(len(value)):
            whole[i] = value[i]
        return shaped(whole, shape)

    def complex_numbers(found: tuple[np.ndarray, Ints]) -> np.ndarray:
        value, shape = numbers(found, 0)
        return shaped(value.view(np.complex128), shape)

    if form.is_censored or is_counts:
        return inline(censored if form.is_censored else counts)
    return inline(complex_numbers if form.is_complex else lambda found: shaped(*numbers(found, 0)))


def viewer(parts: tuple[PartForm, ...], container: type | None) -> Function:
    """Build the function that gives the drawn numbers to estimators as a data set."""
    views = [_part_view(form, number) for number, form in enumerate(parts)]
    gathered = tuple_from(views, None if container is tuple else container) if container else views[0]

    def view(values: np.ndarray, layout: Ints, is_allowed: float) -> object:
        if not is_allowed:
            raise ValueError("the drawn parameters make no law")
        return gathered((values, layout))

    return view


def holder(data_type: types.Type) -> Function:
    """Build the stage that runs its inner steps with a `Work` on the trial's data at its word, unless one is there."""
    borrow = borrower(data_type)

    def stage(block: Block, step: Step) -> int:
        if block.cell[step.word]:
            run_inner(block, step, 0, step.inner_count)
            return 0
        (law,), data, work = _read_layout(block, step.slots, 0, 0), borrow(block.datum), _new_work()
        work.layout, work.size, work.softness = layouts_at(law), count_numbers(data), 0.0
        room = np.empty(work.size + work.layout[0].eta_size)
        work.x = array_start(room)
        work.eta = offset(array_start(room), work.size)
        block.cell[step.word] = address_of(work)
        flatten(data, work.x)
        run_inner(block, step, 0, step.inner_count)
        block.cell[step.word] = 0
        keep_alive(room)
        return 0

    return stage


@lean
def fill_parameters(block: Block, writer: Step, work: Work) -> bool:
    """From the model, at the point that the writer reads. Then every part has independent elements."""
    layout = work.layout[0]
    if (layout.size and layout.size != work.size) or not call(writer.stage, block, writer):
        return False
    for number in range(layout.part_count):
        part = layout.parts[number]
        if part.condition and not call(part.condition, part, work):
            return False
    return True


@lean
def log_likelihood(block: Block, writer: Step, work: Work) -> float:
    if not fill_parameters(block, writer, work):
        return -inf
    layout, total = work.layout[0], 0.0
    for number in range(layout.part_count):
        part = layout.parts[number]
        call(part.soft_value if work.softness else part.value, part, work)
        total += work.value
    return total


def of_data(block: Block, step: Step) -> int:
    """A stage: the log-likelihood of the `Work` at its word. Its inner step writes η."""
    series(block, step.out)[block.index] = log_likelihood(block, inner(step, 0), work_at(block.cell[step.word]))
    return 0


def expected(block: Block, step: Step) -> int:
    """A stage: as `of_data`, but the mean over the cell's true law, up to a constant, from its layout's nodes."""
    (law,) = _read_layout(block, step.slots, 0, 0)
    layout, work = layout_at(law), _new_work()
    eta = np.empty(layout.eta_size)
    work.layout, work.x, work.size, work.eta = layouts_at(law), layout.nodes, layout.size, array_start(eta)
    work.softness, block.cell[step.word] = 0.0, address_of(work)
    series(block, step.out)[block.index] = log_likelihood(block, inner(step, 0), work)
    keep_alive(eta)
    return 0
