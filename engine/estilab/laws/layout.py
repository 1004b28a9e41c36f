"""Where compiled code finds a law's numbers.

A data set is a flat array of floats, part after part. A censored part has its values and then its flags. The law's
parameters are another flat array, η, of **slots**. A slot holds one parameter of one part: a number for each of the
part's elements, or one for them all.
"""

from numba import types

from estilab.compiler import Floats, Ints, Pointer, Record, inline, offset, pointer_cast
from estilab.compiler.samples import Sample

MOST_PARAMETERS = 4  # of a compiled family
SLOTS = MOST_PARAMETERS + 2  # of its part
BELOW, ABOVE = -2, -1  # the last two hold the limits of censoring


class Part(Record):
    start: int  # in the data
    count: int  # of elements; 0 if it stands for as many copies as the data have
    numbers: int  # in the data for each element
    shape: Ints
    width: int  # of a row, for a vector family; or else 0
    places: Ints  # of its slots in η
    steps: Ints  # for each slot: 1, or 0 if one number serves all elements
    moving: Ints  # the slots by which its log-density is differentiated
    moving_count: int
    is_pooled: int  # whether those derivatives come summed over the elements
    draw: int  # the addresses of its kernels, or 0 where they are not needed
    condition: int
    value: int
    derivatives: int
    soft_value: int  # with kinks rounded off, and a barrier before each wall
    soft_derivatives: int


class Layout(Record):
    parts: Pointer[Part]
    part_count: int
    size: int  # of the data, or 0 for any
    eta: Floats  # the cell's own, where nothing is drawn
    eta_size: int
    index: Ints  # for each number of η: its place among those that the model gives, from 1; or 0 for a zero
    given_size: int
    code: int  # of the families and their arrangement, which the model must keep
    nodes: Floats  # in place of data, for an expectation
    weights: Floats


class Work(Record):
    """One data set under one law."""

    layout: Pointer[Layout]
    x: Floats
    size: int
    eta: Floats
    softness: float  # the width of that rounding in scales, and the weight of that barrier. With 0 they are not used
    value: float  # a part's log-likelihood
    rows: Floats  # and its derivatives, by element
    stride: int


class Drawing(Record):
    eta: Floats
    stream: int  # its address
    room: Floats
    start: Floats  # the fields of a `Sink`
    size: int
    trials: int
    first: int  # where the lanes hold one trial's elements: the first of them


layout_at, layouts_at, work_at = pointer_cast(Layout.one), pointer_cast(Layout.many), pointer_cast(Work.one)
ON_WORK, ON_DRAWING = types.int64(Part.one, Work.one), types.int64(Part.one, Drawing.one)


@inline
def elements(part: Part, work: Work) -> int:
    return part.count or work.size // part.numbers


@inline
def slot(part: Part, eta: Floats, number: int) -> Floats:
    return offset(eta, part.places[number])


@inline
def in_a_row(start: Floats, count: int) -> Sample:
    return Sample(start, 1, count, True)
