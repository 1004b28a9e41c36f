"""Stages that run a step at many values of the parameters. A point is a row of those, as real numbers."""

from numba import types

from estilab.compiler import Floats, Ints, Pointer, Record, call, floats, inline, offset, pointer_cast
from estilab.kernels import Block, Step, inner, series


class Points(Record):
    numbers: Floats
    count: int
    width: int
    places: Ints  # the words that take a point's numbers
    stride: int  # from one trial's points to the next's: 0 if all have the same
    out: Floats


class Table(Record):
    """A function of the parameters, to be evaluated at some points."""

    points: Pointer[Points]
    step: Pointer[Step]  # a `trial_stages.value`
    cells: Ints  # their records
    words: int  # in each
    owners: Ints  # each point's cell


ON_TABLE = types.int64(Block.one, Table.one)
_points_at = pointer_cast(Points.one)


@inline
def _place(block: Block, points: Points, point: Floats) -> None:
    for j in range(points.width):
        floats(block.cell)[points.places[j]] = point[j]


def tabulate(block: Block, table: Table) -> int:
    points, step, owner = table.points[0], table.step[0], -1
    for i in range(points.count):
        if table.owners[i] != owner:
            owner = table.owners[i]
            for word in range(table.words):
                block.cell[word] = table.cells[owner * table.words + word]
        _place(block, points, offset(points.numbers, i * points.width))
        call(step.stage, block, step)
        for j in range(step.outputs):
            points.out[i * step.outputs + j] = floats(block.cell)[step.word + j]
    return 0


def at_points(block: Block, step: Step) -> int:
    """A stage. It places each of the trial's `Points` in turn, and notes what its inner step, if any, then gives."""
    points, trial = _points_at(block.cell[step.slots[0]]), block.first + block.index - block.at
    for i in range(points.count):
        _place(block, points, offset(points.numbers, trial * points.stride + i * points.width))
        if step.inner_count:
            function = inner(step, 0)
            call(function.stage, block, function)
            points.out[trial * points.count + i] = series(block, function.out)[block.index]
    return 0
