"""The multinomial law. Its slots are a binomial's: each count is drawn from the trials that the others have left."""

from collections.abc import Callable
from inspect import Parameter
from math import inf
from typing import Any

import numpy as np

from estilab.compiler import Floats, array_start, inline, reals
from estilab.kernels import Source
from estilab.laws import binom
from estilab.laws.drawing import sink_of, stream_at
from estilab.laws.family import COUNT, PROBABILITY, Values, VectorFamily
from estilab.laws.layout import Drawing, Part, Work, slot

_UNEVEN = 1e-9  # how far the probabilities' sum may be from 1


def arrange(n: np.ndarray, p: np.ndarray) -> tuple[tuple[int, ...], int]:
    if not p.ndim:
        raise ValueError("its p must be a vector")
    return np.broadcast_shapes((*n.shape, 1), p.shape), p.shape[-1]


def spread(shape: tuple[int, ...], width: int, n: np.ndarray, p: np.ndarray) -> list[np.ndarray]:
    return [np.broadcast_to(n[..., None], shape), np.broadcast_to(p, shape), np.zeros((), p.dtype)]


def complaint(width: int, n: np.ndarray, p: np.ndarray) -> str:
    if text := COUNT.complaint("n", n) or PROBABILITY.complaint("p", p):
        return text
    sums = np.ravel(p.sum(axis=-1))
    worst = sums[np.argmax(np.abs(sums - 1))]
    return f"its p adds up to {worst:.12g}, and not to 1" if abs(worst - 1) > _UNEVEN else ""


@inline
def _make_conditional(p: Floats, first: int, width: int) -> bool:
    """Turn each probability into its share of those from it on. If any is negative, some share is out of range."""
    rest = 0.0
    for i in range(first + width - 1, first - 1, -1):
        rest += p[i]
        p[i] = p[i] / rest if rest != 0 else 0.0
    p[first + width - 1] = 1.0
    return rest > 0


def draw(part: Part, drawing: Drawing) -> int:
    n, p, data, shares = slot(part, drawing.eta, 0), slot(part, drawing.eta, 1), sink_of(drawing), np.empty(part.width)
    source = Source(stream_at(drawing.stream), reals(0.0), drawing.room)
    for row in range(0, part.count, part.width):
        for i in range(part.width):
            shares[i] = p[row + i]
            if not 0 <= shares[i] < inf:
                return 0
        if not (_make_conditional(array_start(shares), 0, part.width) and n[row] >= 0 and n[row] % 1 == 0):
            return 0
        left = reals(n[row])
        for i in range(part.width):
            data[part.start + row + i] = count = binom.draw(source, left, shares[i])
            left -= count
    return 1


def condition(part: Part, work: Work) -> int:
    n, p = slot(part, work.eta, 0), slot(part, work.eta, 1)
    for row in range(0, part.count, part.width):
        if not _make_conditional(p, row, part.width):
            return 0
        left = 0.0
        for i in range(row + part.width - 1, row - 1, -1):
            left += work.x[part.start + i]
            if i == row and abs(left - n[i]) > _UNEVEN * n[i]:
                return 0
            n[i] = left
    return 1


def _rows(width: int, x: np.ndarray) -> np.ndarray:
    return x.reshape(*x.shape[:-1], -1, width)


def allows(width: int, n: np.ndarray, p: np.ndarray, _: np.ndarray) -> np.ndarray:
    adds_up = np.all(np.abs(_rows(width, p).sum(axis=-1) - 1) <= _UNEVEN, axis=1)
    return adds_up & np.all(COUNT.holds(n) & (n % 1 == 0) & PROBABILITY.holds(p), axis=1)


def whitener(width: int, n: np.ndarray, p: np.ndarray, _: np.ndarray) -> Callable[..., np.ndarray]:
    shares, roots = _rows(width, p), np.sqrt(n / p)

    def whitened(which: np.ndarray, n: np.ndarray, p: np.ndarray, _: np.ndarray) -> np.ndarray:
        change = (_rows(width, p) - shares[which] * _rows(width, p).sum(axis=-1, keepdims=True)).reshape(p.shape)
        return np.where(n != 0, inf, np.where(np.abs(change) > 0, roots[which] * change, 0.0))

    return whitened


def log_products(width: int, true: Values, one: Values, other: Values) -> np.ndarray:
    r, p, q = (_rows(width, law[1]) / _rows(width, law[1]).sum(axis=-1, keepdims=True) for law in (true, one, other))
    products = np.where((p == r) | (q == r), 0.0, (p - r) * (q - r) / r).sum(axis=-1)
    has_same_trials = ((one[0] == true[0]) & (other[0] == true[0]))[..., ::width]
    return np.where(has_same_trials, true[0][..., ::width] * np.log1p(products), inf)


def nodes(width: int, n: np.ndarray, p: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return n * p, np.ones(1)


def scipy(width: int, row: slice, n: np.ndarray, p: np.ndarray, _: np.ndarray) -> Any:
    from scipy import stats

    return stats.multinomial(int(n[row][0]), p[row] / p[row].sum())


family = VectorFamily(
    "multinomial",
    {"n": Parameter.empty, "p": Parameter.empty, "seed": None},
    binom.family,
    arrange,
    spread,
    complaint,
    draw,
    condition,
    allows,
    whitener,
    log_products,
    nodes,
    scipy,
)
