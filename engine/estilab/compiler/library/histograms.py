"""np.histogram. Numba's own loses every observation where they are all equal."""

from math import inf
from typing import Any

import numpy as np
from numba import types

from estilab.compiler.forms import chooses_form
from estilab.compiler.library.arguments import as_floats, is_none, raveled
from estilab.compiler.linking import NEW_VECTOR, VECTOR, linked
from estilab.compiler.options import by_type


@linked(NEW_VECTOR(VECTOR, types.int64))
def _even_edges(x: np.ndarray, count: int) -> np.ndarray:
    """Over the range of x."""
    low, high = (x[0], x[0]) if len(x) else (0.0, 1.0)
    for value in x:
        if not abs(value) < inf:
            raise ValueError("the range of a histogram must be finite")
        low, high = min(low, value), max(high, value)
    if count < 1:
        raise ValueError("bins must be at least 1")
    low, high = (low - 0.5, high + 0.5) if low == high else (low, high)
    edges = np.empty(count + 1)
    for i in range(count):
        edges[i] = i * ((high - low) / count) + low
    edges[count] = high
    return edges


@linked(types.int64[::1](VECTOR, VECTOR))
def _counts(x: np.ndarray, edges: np.ndarray) -> np.ndarray:
    counts = np.zeros(max(len(edges) - 1, 0), np.int64)
    for i in range(len(counts)):
        if edges[i] > edges[i + 1]:
            raise ValueError("bins must increase")
    for value in x:
        if len(counts) and edges[0] <= value <= edges[-1]:
            first, size = 0, len(counts)
            while size > 1:
                half = size // 2
                first, size = first + half * (edges[first + half] <= value), size - half
            counts[first] += 1
    return counts


@by_type
def _edges(x: Any, bins: Any, span: Any) -> Any:
    def over_span(x: np.ndarray, bins: int, span: tuple[float, float]) -> np.ndarray:
        if span[0] > span[1]:
            raise ValueError("the range of a histogram must be in order")
        return _even_edges(as_floats(span), bins)

    if not isinstance(bins, types.Integer):
        return lambda x, bins, span: as_floats(bins)
    return (lambda x, bins, span: _even_edges(x, bins)) if is_none(span) else over_span


@chooses_form("numpy.histogram")
def _histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = False) -> Any:
    def counts(a: Any, bins: Any, span: Any, _: bool) -> tuple[np.ndarray, np.ndarray]:
        x = raveled(as_floats(a))
        edges = _edges(x, bins, span)
        return _counts(x, edges), edges

    def densities(a: Any, bins: Any, span: Any, _: bool) -> tuple[np.ndarray, np.ndarray]:
        x = raveled(as_floats(a))
        edges = _edges(x, bins, span)
        found = _counts(x, edges)
        return found / (edges[1:] - edges[:-1]) / found.sum(), edges

    return (densities if density.literal_value else counts) if isinstance(density, types.BooleanLiteral) else None
