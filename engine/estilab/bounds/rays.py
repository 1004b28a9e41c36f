"""Candidates for Barankin's test points. They lie on rays from the truth, within the model's `bounds`.

The rays follow each unknown's axis, and the direction in which the CRLB says that the target is hardest to tell. On
each, a ladder of points is spaced by how well the data tell them from the truth. A ray that ends is also scanned for
side lobes.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from estilab.tally import Array

if TYPE_CHECKING:
    from estilab.theory.at_cell import AtCell
    from estilab.theory.ratios import Ratios

_LADDER = np.append(2.0**-6, 2.0 ** np.arange(-2.5, 6.5, 0.5))  # in steps at which log E[L²] is about 1
_FARTHEST = 80.0  # log E[L²], beyond which a point adds nothing
_MOST_AXES = 8
_INSIDE = 1 - 2.0**-20  # of the way to an end


class _Ray(NamedTuple):
    """The points on it that are worth having, and their log E[L²]."""

    points: Array
    divergences: Array
    is_near: Array


class Rays:
    def __init__(self, at: "AtCell", truth: Array, rng: np.random.Generator) -> None:
        self._at, self._truth, self._k = at, truth, at.design.unknown_count
        (self._low, self._high, self._periods), self._values = at.ranges, at.targets(truth[None])[0]
        self._inverse, self._scales = at.inverse_information
        self._gradients = at.gradients(truth[None], np.diag(self._scales))[0][0]
        self._known: dict[tuple[int, bytes], _Ray] = {}
        self._offers = at.ratios(truth, rng)
        self._steps = np.full(self._k, np.inf) if self._inverse is None else self._scales.copy()

    @property
    def rounding(self) -> float:
        """How many standard errors the model's own rounding may move a law."""
        return 2.0**-49 * float(np.linalg.norm(self._truth[: self._k] / self._steps))

    def rounding_of_changes(self, component: int, changes: Array) -> Array:
        return 2.0**-51 * (np.abs(self._values[component]) + np.abs(changes))

    def _points(self, direction: Array, steps: Array) -> Array:
        return self._truth + steps[:, None] * np.pad(direction, (0, len(self._truth) - self._k))

    def _end(self, direction: Array, leads: Array) -> float:
        """A period ends the ray only for the parameters that lead it."""
        theta = self._truth[: self._k]
        room = np.where(direction > 0, self._high - theta, theta - self._low)
        room = np.where(leads, np.minimum(room, self._periods / 2), room)
        return _INSIDE * float(np.min(room / np.abs(direction), where=direction != 0, initial=np.inf))

    def _ray(self, ratios: "Ratios", direction: Array, leads: Array) -> _Ray:
        end = self._end(direction, leads)
        step = ratios.reach(np.pad(direction, (0, len(self._truth) - self._k)), end) if end > 0 else 0.0
        ladder = step * _LADDER[(step * _LADDER <= end) & (step > 0)]
        count = int(np.clip(2 * end / step, 16, ratios.most_scanned)) if step > 0 and end < np.inf else 0
        points = self._points(direction, np.append(ladder, np.linspace(0, end if count else 0, count + 1)[1:]))
        divergences = ratios.divergences(points) if len(points) else np.zeros(0)
        scan = np.pad(divergences[len(ladder) :], 1, constant_values=(-np.inf, np.inf))
        is_lobe = (scan[1:-1] < scan[:-2]) & (scan[1:-1] <= scan[2:])
        kept = (
            np.append(np.ones(len(ladder), bool), is_lobe)
            & (divergences < _FARTHEST)
            & np.any(points != self._truth, axis=1)
        )
        if self._inverse is None and np.any(kept & (divergences > 0)):
            self._steps = np.where(direction != 0, np.minimum(self._steps, step * np.abs(direction)), self._steps)
        return _Ray(points[kept], divergences[kept], (np.arange(len(kept)) == 0)[kept])

    def _directions(self, component: int) -> list[tuple[Array, Array]]:
        """Each with the parameters that lead it. Those that change the target come first."""
        gradient, unit = self._gradients[component], np.eye(self._k)
        leads = gradient != 0  # as NaN is
        hardest = np.zeros(self._k) if self._inverse is None else self._inverse @ gradient
        has_hardest = gradient @ hardest > 0
        axes = np.argsort(~leads, kind="stable")[: 1 if has_hardest and self._k > _MOST_AXES else _MOST_AXES]
        is_an_axis = np.count_nonzero(hardest) == 1
        found = [(hardest / np.sqrt(gradient @ hardest), leads)] if has_hardest and not is_an_axis else []
        return found + [(self._scales[j] * unit[j], unit[j] > 0) for j in axes]

    def candidates(self, component: int) -> tuple["Ratios", Array, Array]:
        """The best way to compare them that the model offers, the points, and the target's change at each."""
        directions = self._directions(component)
        leading = [direction for direction, leads in directions if np.any(leads & (self._gradients[component] != 0))]
        ratios = next(one for one in self._offers() if one.serves(leading or [directions[0][0]]))
        rays = []
        for direction, leads in ((sign * direction, leads) for direction, leads in directions for sign in (1, -1)):
            if (key := (id(ratios), direction.tobytes())) not in self._known:
                self._known[key] = self._ray(ratios, direction, leads)
            rays.append(self._known[key])
        points, divergences, is_near = map(np.concatenate, zip(*rays, strict=True))
        changes = self._at.targets(points)[:, component] - self._values[component]
        allowed = (
            (np.abs(changes) <= self._at.period_of(component) / 2)
            & np.isfinite(changes)
            & self._at.keeps_order(self._truth, points)
        )
        worth = np.where(is_near, np.inf, np.nan_to_num(changes**2 / np.expm1(np.maximum(divergences, 0))))
        best = np.flatnonzero(allowed)[np.argsort(-worth[allowed], kind="stable")][: ratios.most_compared]
        return ratios, points[best], changes[best]
