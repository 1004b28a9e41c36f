"""The exact Fisher information of a model that returns a law: Jᵀ·I(η)·J, with J = ∂η/∂θ.

J is of a smooth function with no noise in it, so differences give it to ten digits or more. The whitened J is factored,
and never squared, so closely tied parameters keep half as many again.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from estilab.errors import some
from estilab.fit.derivatives import extrapolated
from estilab.laws.information import Irregular, Whitener
from estilab.laws.law import Law
from estilab.models.of_law import LawOf
from estilab.programs import Design
from estilab.programs.randomness import seeded
from estilab.programs.sampling import with_drawn
from estilab.tally import Array
from estilab.theory.information import Derived

_EPSILON = 2.0**-52
_GOOD, _EXACT, _USABLE = 1e-11, 1e-14, 1e-5  # relative errors of a column of J
_MOST_STEPS, _STEP_DIGITS = 14, 79 / 64
_OVER_ERROR = 1e3  # times J's error: the least singular value that is taken to be there
_LEAST_DRAWS, _MOST_DRAWS, _PRECISION = (
    64,
    20_000,
    0.002,
)  # of drawn parameters, until the bound has that relative error
_PROBES = (1e-7, 1e-3, -0.1)  # relative changes of the unknowns, by which to see which slots move


class _Column(NamedTuple):
    error: float
    whitened: Array
    has_kink: bool
    step: float
    rounding: float  # of η, whitened


class _Point:
    """A law near its true parameters."""

    def __init__(self, design: Design, law_of: LawOf, values: Mapping[str, Any]) -> None:
        self._law_of, self._values, self._places = law_of, values, design.places(design.model.unknown)
        self._shapes, self._laws = design.shapes, law_of.parts(values)
        self.theta = np.concatenate([np.ravel(values[name]) for name in self._places], dtype=float)
        slots = [law.slots() for law in self._laws]
        self._eta, ends = (
            np.concatenate([slot for own in slots for slot in own]),
            np.cumsum([0, *(len(x) for own in slots for x in own)]),
        )
        every = list(map(slice, ends, ends[1:]))
        self._slots = [every[first : first + len(slots[0])] for first in range(0, len(every), len(slots[0]))]
        self._whiteners = list(map(Whitener, self._laws, self._moving()))

    def _change(self, by: Array) -> Array:
        """Of η. It is NaN where the model fails or gives a law of another form."""
        moved, shapes = self.theta + by, self._shapes
        given = {
            name: moved[own].reshape(shapes[name]) if shapes[name] else moved[own].item()
            for name, own in self._places.items()
        }
        try:
            laws = self._law_of.parts({**self._values, **given})
            if list(map(_outline, laws)) == list(map(_outline, self._laws)):
                eta = np.concatenate([slot for law in laws for slot in law.slots()])
                return np.where(eta == self._eta, 0.0, eta - self._eta)
        except (ArithmeticError, ValueError, TypeError, IndexError):
            pass
        return np.full(len(self._eta), np.nan)

    def _moving(self) -> list[tuple[int, ...]]:
        """Each part's parameters that depend on the unknowns."""
        sizes = np.where(self.theta == 0, 1.0, np.abs(self.theta)) / np.sqrt(np.arange(len(self.theta)) + 1.3)
        changes = np.abs([self._change(share * sizes) for share in _PROBES])
        moves = np.asarray((changes > 0).any(axis=0) | np.isnan(changes).all())
        return [
            tuple(i for i in range(len(law.given)) if moves[slots[i]].any())
            for law, slots in zip(self._laws, self._slots, strict=True)
        ]

    def _whitened(self, change: Array) -> Array:
        return np.concatenate(
            [
                whiten([change[slot] for slot in slots])
                for whiten, slots in zip(self._whiteners, self._slots, strict=True)
            ]
        )

    def _at_step(self, j: int, h: float) -> tuple[_Column, float] | None:
        """Richardson's rule at h and at h/2, which tell each other's error. And the factor for a better step."""
        axis, steps = np.arange(len(self.theta)) == j, h / np.array([1.0, 2.0, 4.0])[:, None]
        up, down = (np.array([self._change(sign * step * axis) for step in steps]) for sign in (1, -1))
        if not (np.isfinite(up).all() and np.isfinite(down).all()):
            return None
        slopes, bends = (up - down) / (2 * steps), (up + down) / steps
        best = extrapolated(slopes[1], slopes[2])
        self._check(best * h)
        whitened, rough = self._whitened(best), np.linalg.norm(self._whitened(np.where(best == 0, 0.0, self._eta)))
        changes = (
            slopes[0] - slopes[1],
            slopes[1] - slopes[2],
            bends[0],
            bends[2],
            best - extrapolated(slopes[0], slopes[1]),
        )
        coarse, fine, far_bend, near_bend, gap = (np.linalg.norm(self._whitened(change)) for change in changes)
        size = np.linalg.norm(whitened)
        has_kink = near_bend > 0.6 * far_bend and near_bend > 1e-3 * size and near_bend * h > 1e3 * _EPSILON * rough
        if not size:
            return _Column(np.inf, whitened, has_kink, h, 0.0), 1.0 if far_bend else 2.0**12
        rounding, error = _EPSILON * rough / (h * size), gap / size
        if 3 * fine < coarse < 5 * fine and error > rounding:  # the error is the differences' own
            factor = 1.0 if error < _GOOD else max((_GOOD / 4 / error) ** 0.25, 2.0**-8)
        elif error > 1e-6 and rounding < 1e-6 * error:
            factor = 2.0**-8
        else:
            factor = 1.0 if max(error, rounding) < _EXACT or 3 * fine < coarse < 5 * fine else 2.0**7
        return _Column(float(max(error, rounding)), whitened, has_kink, h, float(_EPSILON * rough)), factor

    def _check(self, change: Array) -> None:
        for whitener, slots in zip(self._whiteners, self._slots, strict=True):
            whitener.check([change[slot] for slot in slots])

    def _holds_closer_in(self, j: int, column: _Column) -> bool:
        """From afar a staircase looks like a slope. So try a thousandth of a standard error, if rounding allows."""
        size, axis = np.linalg.norm(column.whitened), np.arange(len(self.theta)) == j
        h = _exact_step(min(1e-3 / size, column.step / 64), self.theta[j])
        return bool(
            h * size < 1e3 * column.rounding or (self._change(h * axis).any() and self._change(-h * axis).any())
        )

    def column(self, j: int) -> _Column | None:
        """Of the whitened J, at the best of some steps."""
        h, tried = _exact_step(2e-3 * (abs(self.theta[j]) or 1.0), self.theta[j]), dict[float, _Column | None]()
        while h not in tried and len(tried) < _MOST_STEPS:
            tried[h], factor = self._at_step(j, h) or (None, 1.0 if any(tried.values()) else 2.0**-6)
            h = _exact_step(h * factor, self.theta[j])
        best = min(filter(None, tried.values()), key=lambda column: (column.error, not column.has_kink), default=None)
        if best and _GOOD < best.error < _USABLE:  # rounding inside the model: the best step lies between those tried
            between = (self._at_step(j, best.step * factor) for factor in (1 / 8, 8, 32))
            best = min([best, *(column for column, _ in filter(None, between))], key=lambda column: column.error)
        if best and best.error < _USABLE and not self._holds_closer_in(j, best):
            return best._replace(error=np.inf)
        return best


def _exact_step(h: float, theta: float) -> float:
    """About h, in so few digits that θ moves by exactly its quarter. It is no power of 2, as a period may be."""
    return _STEP_DIGITS * 2.0 ** np.floor(np.log2(max(h, 2.0**12 * abs(np.spacing(theta)))))


def _outline(law: Law) -> tuple[object, ...]:
    return law.code, law.shape, *map(np.shape, law.given)


def _factored(design: Design, law_of: LawOf, values: Mapping[str, Any]) -> tuple[Array, Array]:
    """Axes, one to a row, along which the information is the identity; and each parameter's scale."""
    point, columns = _Point(design, law_of, values), []
    names = [row for name in design.model.unknown for i, row in design.row_names(name).items() if i >= 0]
    for j, name in enumerate(names):
        if (column := point.column(j)) is None:
            raise Irregular(f"the truth is on a boundary: the model has no law on one side of {name}")
        if column.has_kink:
            raise Irregular(f"the law does not change smoothly with {name}")
        if not column.whitened.any():
            raise Irregular(f"the Fisher matrix is singular: to first order the law does not change with {name}")
        if not column.error < _USABLE:
            raise Irregular(
                f"the law has no slope in {name} that rounding does not hide: it is flat there, or it jumps"
            )
        columns.append(column)
    whitened = np.column_stack([column.whitened for column in columns])
    sizes = np.linalg.norm(whitened, axis=0)
    padded = np.vstack([whitened / sizes, np.zeros((max(len(names) - len(whitened), 0), len(names)))])
    _, strengths, directions = np.linalg.svd(np.linalg.qr(padded, mode="r"))
    errors = np.linalg.norm(directions * [max(column.error, _EPSILON) for column in columns], axis=1)
    if np.any(is_weak := strengths < _OVER_ERROR * errors):
        shares = np.linalg.norm(directions[is_weak], axis=0)
        tied = some([name for name, share in zip(names, shares, strict=True) if share > 1e-3], 6)
        raise Irregular(f"the Fisher matrix is singular: the parameters are not identified ({tied})")
    return directions / strengths[:, None] / sizes, 1 / sizes


def _over_draws(design: Design, law_of: LawOf, cell: Mapping[str, object]) -> Derived:
    """Each draw's inverse information is given along the first one's axes."""
    given, inverses, first = {**cell, "rng": np.random.default_rng(0)}, list[Array](), list[Array]()
    while True:
        with seeded(design.model.foreign_functions()) as restart:
            restart(len(inverses))
            draws = [with_drawn(design.model, given) for _ in range(max(len(inverses) // 2, _LEAST_DRAWS))]
        for values in draws:
            own = _factored(design, law_of, values)
            axes, scales = first = first or list(own)
            turned = np.linalg.solve(axes.T, own[0].T)
            inverses.append(turned @ turned.T)
        diagonals = np.einsum("rii->ri", np.array(inverses))
        error = (diagonals.std(axis=0) / diagonals.mean(axis=0)).max() / np.sqrt(len(inverses))
        if error < _PRECISION or len(inverses) * len(scales) >= _MOST_DRAWS:
            if error > 0.1:
                raise Irregular("the mean of the bound over the drawn parameters does not settle: it may be infinite")
            return Derived(np.array(inverses), axes, scales)


@np.errstate(all="ignore")
def derive_from_law(design: Design, law_of: LawOf, cell: Mapping[str, object]) -> Derived:
    k = design.unknown_count
    try:
        if set(design.model.priors) & set(law_of.given(design.made_up)):
            return _over_draws(design, law_of, cell)
        return Derived(np.eye(k)[None], *_factored(design, law_of, cell))
    except Irregular as reason:
        return Derived(np.full((1, k, k), np.nan), np.eye(k), np.ones(k), str(reason))
