"""Likelihood ratios L of some laws against a true one: the logarithms of the means of their products.

Each function takes one part, the true law's row of numbers, and the others' rows. A mean is infinite where a law has
outcomes that the true one lacks, or where it cannot be found.
"""

from contextlib import suppress

import numpy as np

from estilab.laws.expectations import Inexact, rule
from estilab.laws.family import Values
from estilab.laws.many import Many

NODES = 321
_NUMBERS_AT_ONCE = 1 << 20
_CUT_AT_ONCE = 8  # laws whose own means are wanted, where each cuts the line anew
_MASS = 1e-6  # of a ratio's standard deviation: by how much its mean may miss 1


def closed_form(part: Many, true: Values, one: Values, other: Values) -> np.ndarray | None:
    """The values broadcast, with a last axis of elements. That is summed over."""
    law = part.law
    if law.is_censored or not law.family.log_products:
        return None
    if law.is_vector:
        return part.copies * law.family.log_products(law.width, true, one, other).sum(axis=-1)
    each = law.family.log_products(true, one, other)
    return None if each is None else each.sum(axis=-1) * (law.count // each.shape[-1])


def has_closed_form(part: Many) -> bool:
    return bool(part.law.family.log_products) and not part.law.is_censored


def _ends(part: Many, values: Values) -> list[np.ndarray]:
    shapes, loc, scale = part.law.family.split(values)
    return [loc + scale * end for end in part.law.family.ends(shapes)]


def _centred(part: Many, true: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """L − 1 times the root of each node's weight, as elements × laws × nodes; and which laws that serves."""
    family, own, others = part.law.family, part.values(true), part.values(rows)
    (low, high), (lows, highs) = _ends(part, own), _ends(part, others)
    fits = np.all((lows >= low) & (highs <= high), axis=1)
    for limit, theirs in zip(part.limits(true), part.limits(rows), strict=True):
        fits &= np.all(theirs == limit, axis=1)
    cuts = [*lows[fits & np.any(lows != low, axis=1)], *highs[fits & np.any(highs != high, axis=1)]]
    if family.softened:
        cuts += list(np.unique(np.vstack([family.split(own)[1], family.split(others)[1][fits]]), axis=0))
    whole = [np.broadcast_to(x[0], part.elements) for x in own]
    nodes = rule(family, whole, [x[0] for x in part.limits(true)], NODES, cuts)
    roots = np.sqrt(nodes.weights)
    found = np.where(roots > 0, roots * np.expm1(nodes.log_terms(family, others) - nodes.log_terms(family, own)), 0.0)
    squares, means = np.sum(found**2, axis=1), np.sum(found * roots, axis=1)
    is_whole = np.abs(means) <= _MASS * np.sqrt(squares) + np.minimum(1e-14, 1e-3 * np.sqrt(squares.max(1))[:, None])
    fits &= np.all(is_whole & (np.sum(found**2 * nodes.is_remote, axis=1) <= _MASS * squares), axis=1)
    return np.where(fits[:, None, None], found, 0.0).transpose(2, 0, 1), fits


def log_squares(part: Many, true: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """log E[L²] for each row."""
    found = closed_form(part, part.values(true), part.values(rows), part.values(rows))
    if found is not None:
        return found
    at_once = _CUT_AT_ONCE if part.law.family.rough else max(_NUMBERS_AT_ONCE // (NODES * part.elements), 1)
    found = np.full(len(rows), np.inf)
    for first in range(0, len(rows), at_once):
        with suppress(Inexact):
            centred, fits = _centred(part, true, rows[first : first + at_once])
            found[first : first + at_once] = np.where(
                fits, part.copies * np.log1p(np.sum(centred**2, axis=2)).sum(axis=0), np.inf
            )
    return found


def log_products(part: Many, true: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """log E[LᵢLⱼ] for each pair of rows."""
    own, others, blocks = part.values(true), part.values(rows), []
    at_once = max(_NUMBERS_AT_ONCE // rows.size, 1)
    for first in range(0, len(rows), at_once):
        blocks.append(closed_form(part, own, [x[first : first + at_once, None] for x in others], others))
    if all(block is not None for block in blocks):
        return np.vstack(blocks)  # type: ignore[arg-type]
    try:
        centred, fits = _centred(part, true, rows)
    except Inexact:
        return np.full((len(rows), len(rows)), np.inf)
    return np.where(fits & fits[:, None], part.copies * np.log1p(centred @ centred.mT).sum(axis=0), np.inf)


def separations(part: Many, ones: np.ndarray, others: np.ndarray) -> np.ndarray | None:
    """For pairs of normal laws that differ only in their means: the squared Mahalanobis distance. Otherwise None."""
    one, other = part.values(ones), part.values(others)
    if part.law.form.element.name != "norm" or np.any(one[-1] != other[-1]):
        return None
    return closed_form(part, one, other, other)
