"""The quantiles of Student's t at one level, for any degrees of freedom, at a hundredth of SciPy's cost.

The quantile is smooth in 1/df. From 2 degrees on, polynomial pieces follow it to about 14 digits.
"""

from functools import lru_cache
from math import inf

import numpy as np
from numpy.polynomial import chebyshev, polynomial
from scipy import special

from estilab.compiler import Floats, fma, inline, offset
from estilab.compiler.calls import call_scipy

_PIECES, _TERMS, _LEAST_DF = 64, 8, 2.0
_UPPER_TAIL, _NORMAL, _HEADER = range(3)


def normal_quantile(level: float) -> float:
    return float(special.ndtri((1 + level) / 2))


@lru_cache(maxsize=256)
def quantiles_at(level: float) -> np.ndarray:
    nodes, tail = chebyshev.chebpts1(_TERMS), (1 + level) / 2
    df = _LEAST_DF * _PIECES / (np.arange(_PIECES) + (nodes[:, None] + 1) / 2)
    terms = np.linalg.solve(polynomial.polyvander(nodes, _TERMS - 1), special.stdtrit(df, tail))
    return np.concatenate([[tail, normal_quantile(level)], terms.T.ravel()])


@inline
def quantile(table: Floats, stdtrit: int, df: float) -> float:
    """It is the normal's where df is infinite or NaN. `stdtrit` is the address of SciPy's function."""
    if not df < inf:
        return table[_NORMAL]
    if df <= _LEAST_DF:
        return call_scipy(stdtrit, df, table[_UPPER_TAIL])
    place = _LEAST_DF * _PIECES / df
    piece = min(int(place), _PIECES - 1)
    x, terms, found = 2 * (place - piece) - 1, offset(table, _HEADER + piece * _TERMS), 0.0
    for power in range(_TERMS - 1, -1, -1):
        found = fma(found, x, terms[power])
    return found
