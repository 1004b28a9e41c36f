"""Putting the estimates of an unordered vector in the order that is nearest its truth."""

from math import floor, inf

import numpy as np

from estilab.compiler import Floats, Ints, fetch, floats, jitable, offset
from estilab.kernels import FIELDS, Block, Step, output, readers, series
from estilab.tally import ESTIMATE

_MOVED = len(ESTIMATE)  # an output's first fields


@jitable
def assignment(cost: np.ndarray) -> np.ndarray:
    """For each column, the row that gives the least total cost: Kuhn's Hungarian method, by shortest paths."""
    count = len(cost)
    row_of, before = np.full(count + 1, -1), np.empty(count + 1, np.int64)  # the last column is a new row's start
    row_price, column_price = np.zeros(count), np.zeros(count + 1)
    for new_row in range(count):
        column, row_of[count] = count, new_row
        distance, reached = np.full(count + 1, inf), np.zeros(count + 1, np.bool_)
        while row_of[column] >= 0:
            reached[column], row, least, nearest = True, row_of[column], inf, 0
            for j in range(count):
                if not reached[j]:
                    reduced = cost[row, j] - row_price[row] - column_price[j]
                    if reduced < distance[j]:
                        distance[j], before[j] = reduced, column
                    if distance[j] < least:
                        least, nearest = distance[j], j
            for j in range(count + 1):
                if reached[j]:
                    row_price[row_of[j]] += least
                    column_price[j] -= least
                else:
                    distance[j] -= least
            column = nearest
        while column != count:
            row_of[column], column = row_of[before[column]], before[column]
    return row_of[:count]


@jitable
def _truths(block: Block, out: int, of_model: Floats, size: int, may_give: int) -> np.ndarray:
    """The trial's own, if the estimator gave them."""
    truths = np.empty(size)
    for i in range(size):
        own = output(block, out + i * FIELDS).truth[block.index]
        truths[i] = own if may_give and own == own else of_model[i]
    return truths


@jitable
def _costs(block: Block, out: int, truth: np.ndarray, count: int, width: int, period: float) -> np.ndarray:
    cost = np.zeros((count, count))
    for item in range(count):
        for part in range(width):
            estimate = series(block, out + (item * width + part) * FIELDS)[block.index]
            for other in range(count):
                error = estimate - truth[other * width + part]
                if period and abs(error) < 1e15 * period:
                    error -= period * floor(error / period + 0.5)
                cost[item, other] += error * error
    return cost


@jitable
def _reorder(block: Block, out: int, width: int, order: np.ndarray) -> None:
    held = np.empty(len(order))
    for part in range(width):
        for field in range(_MOVED):
            for item in range(len(order)):
                held[item] = series(block, out + (item * width + part) * FIELDS + field)[block.index]
            for item in range(len(order)):
                series(block, out + (item * width + part) * FIELDS + field)[block.index] = held[order[item]]


_read = fetch(readers(("places", "int", "int", "float", "int")))


def match(block: Block, step: Step) -> int:
    """A stage. A vector is a first series and the numbers in an item. The first's truth starts at the step's word."""
    vectors: Ints
    vectors, vector_count, count, period, may_give = _read(block, step.slots, 0, 0)
    truths = _truths(block, vectors[0], offset(floats(block.cell), step.word), count * vectors[1], may_give)
    cost = _costs(block, vectors[0], truths, count, vectors[1], period)
    if cost.sum() < inf:
        order = assignment(cost)
        for number in range(vector_count):
            _reorder(block, vectors[2 * number], vectors[2 * number + 1], order)
    return 0
