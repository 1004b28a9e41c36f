"""A law in plain Python: its draws and its log-likelihood through SciPy, and its entropy and nodes."""

from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from estilab.errors import InputError
from estilab.functions import like
from estilab.laws.densities import log_terms
from estilab.laws.drawing import observed
from estilab.laws.expectations import Inexact, Observed, atoms, expectation
from estilab.laws.law import Censored, Law, PartForm, parts_of
from estilab.laws.layout import ABOVE, BELOW


def _rows(law: Law) -> list[tuple[slice, Any]]:
    rows = (slice(first, first + law.width) for first in range(0, law.count, law.width))
    slots = law.slots()[:3]
    return [(row, law.family.scipy(law.width, row, *slots)) for row in rows]


def _limits(slots: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return slots[BELOW] if slots[BELOW].size else np.array([-inf]), slots[ABOVE] if slots[ABOVE].size else np.array(
        [inf]
    )


def _drawn(law: Law, rng: np.random.Generator) -> object:
    from scipy import stats

    law.check()
    family, slots = law.family, law.slots()
    if law.is_vector:
        x = np.concatenate([np.ravel(row.rvs(random_state=rng)) for _, row in _rows(law)])
    else:
        shapes = [
            one.astype(int) if allowed.whole else one
            for one, allowed in zip(slots, family.shapes.values(), strict=False)
        ]
        distribution = family.scipy or getattr(stats, family.name)
        z = distribution.rvs(
            *(one.item() if one.size == 1 else one for one in shapes), size=law.count, random_state=rng
        )
        x, is_observed = observed(family, z, slots[: len(family.parameters)], *_limits(slots))
        if law.is_censored:
            return Censored(x.reshape(law.shape)[()], is_observed.reshape(law.shape)[()])
    x = x.view(complex) if law.is_complex else x.astype(int) if law.form.element.discrete else x
    return x.reshape(law.data_shape)[()]


def draw(law: object, rng: np.random.Generator) -> object:
    found = [_drawn(part, rng) for part in parts_of(law)]
    return like(law, found) if isinstance(law, tuple) else found[0]


@np.errstate(all="ignore")
def from_shares(law: Law, shares: np.ndarray) -> np.ndarray:
    """A draw for each row of uniform numbers, as a smooth function of them."""
    family, slots = law.family, law.slots()
    if not law.is_vector:
        values = slots[: len(family.parameters)]
        z = family.ppf(shares, 1 - shares, *family.split(values)[0], 0.0, 1.0)
        x = observed(family, z, values, -inf, inf)[0]
    else:
        x = family.from_shares(law.width, shares, *slots[:3])
    return (x.view(complex) if law.is_complex else x).reshape(len(shares), *law.data_shape)


def _of_part(law: Law, form: PartForm, data: Any) -> float:
    x, is_observed = data if form.is_censored else (data, True)
    x, slots = np.ravel(x).astype(complex).view(float) if law.is_complex else np.ravel(x), law.slots()
    if law.is_vector:
        law.check()
        return sum((one.logpmf if form.element.discrete else one.logpdf)(x[row]) for row, one in _rows(law))
    return np.sum(log_terms(form, x, np.ravel(is_observed), slots[: len(law.family.parameters)], *_limits(slots)))


@np.errstate(all="ignore")
def log_likelihood(law: object, forms: tuple[PartForm, ...], data: Any) -> float:
    each = data if isinstance(law, tuple) else [data]
    return sum(_of_part(*part) for part in zip(parts_of(law), forms, each, strict=True))


def entropy(law: Law) -> float:
    """Of the whole data set. It is NaN where quadrature fails."""
    if law.is_vector:
        return sum(row.entropy() for _, row in _rows(law))
    family, slots = law.family, law.slots()
    *values, below, above = np.broadcast_arrays(*slots[: len(family.parameters)], *_limits(slots))
    try:
        each = expectation(family, values, below, above, lambda density, x: -density(*values)[..., None])
    except Inexact:
        return np.nan
    return each.mean() * law.count


def has_nodes(form: PartForm) -> bool:
    """Whether a few weighted data sets give the mean of a log-likelihood ratio."""
    family = form.element
    return not family.scipy and (not family.discrete or (bool(family.nodes) and not form.is_censored))


@np.errstate(all="ignore")
def nodes(law: Law) -> tuple[Law, np.ndarray, np.ndarray]:
    """A law with a further first axis, data for it, and their weights. Elements that are alike are taken once."""
    family, slots = law.family, law.slots()
    if law.is_vector:
        x, weights = family.nodes(law.width, *slots[:3])
        return replace(law, shape=(len(weights), *law.shape)), x.ravel(), np.repeat(weights, law.count)
    *values, below, above = np.broadcast_arrays(*slots[: len(family.parameters)], *_limits(slots))
    shapes, loc, scale = family.split(values)
    if family.nodes and not law.is_censored:
        z, weights = (np.array(np.broadcast_arrays(*part, loc)[:-1]) for part in family.nodes(*shapes))
        x = loc + scale * z
    else:
        x, weights = Observed(family, values, below, above).fixed_rule()
    flags = np.ones_like(x)
    for density, limit in atoms(family, below, above):
        x, flags, weights = (
            np.vstack([x, limit]),
            np.vstack([flags, 0 * loc]),
            np.vstack([weights, np.exp(density(*values))]),
        )
    is_alike = all(np.ndim(given) == 0 for given in (*law.given, *law.limits))
    weights = weights / weights.sum(axis=0) * (law.count if is_alike else 1)
    spread = replace(law, shape=(len(x),) if is_alike else (len(x), *law.shape))
    if law.is_censored:
        return spread, np.append(x, flags), np.append(weights, weights)
    return spread, x.ravel(), weights.ravel()


def parts_like(laws: list[Law], container: type | None, data: Any) -> list[Any]:
    if container and not (isinstance(data, tuple) and len(data) == len(laws)):
        raise InputError(f"the data must be a tuple of {len(laws)} parts, as the model's law is")
    return list(data) if container else [data]


def as_drawn(law: Law, data: Any) -> object:
    """Real data in the types that the law draws. It refuses those that no parameters could give."""
    if law.is_censored:
        if not (isinstance(data, tuple) and len(data) == 2 and np.isin(data[1], (0, 1)).all()):
            raise InputError("censored data must be a pair (value, observed), whose second part is true or false")
        if np.shape(data[1]) != np.shape(data[0]):
            raise InputError(f"`observed` has the shape {np.shape(data[1])}, and `value` {np.shape(data[0])}")
        as_drawn(
            replace(law, limits=(None, None)), np.where(data[1], data[0], np.floor(data[0]))
        )  # a limit may be any number
        value = np.array(data[0], float)
        is_observed, (below, above) = np.array(data[1], bool), law.arrays()[-2:]
        if below is not None and above is not None and not np.all(is_observed | (value == below) | (value == above)):
            raise InputError("with censoring on both sides, a value that is not observed must be at one of the limits")
        return Censored(value[()], is_observed[()])
    try:
        x = np.asarray(data).astype(complex if law.is_complex else float, order="C", casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(f"the data must be an array of {'numbers' if law.is_complex else 'real numbers'}") from None
    if x.shape != law.data_shape:
        raise InputError(f"the data have the shape {x.shape}, and the model's law has {law.data_shape}")
    if not np.isfinite(x).all():
        raise InputError("the data must be finite numbers")
    if law.form.element.discrete and np.any(x % 1):
        raise InputError(f"the data of {law.family.name} must be whole numbers")
    return (x.astype(int) if law.form.element.discrete else x)[()]
