"""The Fisher information of a log-likelihood alone, by simulation, with checks of regularity.

The expectation is over data sets from the model. Differences are taken along axes in which the
information is near the identity, so a narrow peak or a steep ridge loses no accuracy.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from estilab.errors import InputError
from estilab.programs.design import Design, Values
from estilab.programs.estimating import Estimating
from estilab.programs.program import Steps
from estilab.programs.sampling import Sampling, salt_of
from estilab.tally import Array

GROUP = 128  # data sets that share their drawn parameters, and that give one replicate
_ROUND = 16 * GROUP
_PRECISION = 0.002  # the relative error at which simulation stops,
_MOST_ROUNDS = 128  # or so many rounds,
_MOST_EVALUATIONS = 1e9  # or log-likelihoods times observations (a hundredth of it in plain Python)
_BLOCKS = 8  # of a group, for the jackknife
_STEP = 2.0**-3  # in standard errors
_SCORE_STEP = 2.0**-9  # short, so that a kink in the likelihood costs no accuracy
_SIGMAS = 5.0


class Irregular(Exception):
    """The bound does not apply, for the reason given."""


@dataclass
class Information:
    """Estimates of the inverse information: their mean is the answer, and their spread gives its error."""

    inverses: Array  # replicates × k × k
    scales: Array  # of each parameter: the step over which the log-likelihood falls by ½
    reason: str = ""


class Prober:
    """Evaluates the log-likelihood around the truth, on a design's cells."""

    def __init__(self, design: Design, plain: bool = False) -> None:
        self.design, self.k = design, design.unknown_count
        self._room = 1 + 2 * self.k * (self.k + 1)
        sampling = Sampling(design, plain, sharing=GROUP.bit_length() - 1)
        estimating = Estimating(sampling)
        self._probe = estimating.probe(sampling.wiring.word("table", lambda values: values["offsets"]), self._room)
        sampling.on_data.append(self._probe)
        self._steps = Steps(estimating)

    def heights(self, cell: Values, key: Array, size: int, first: int, count: int, offsets: Array) -> Array:
        """Offsets × data sets."""
        parts = []
        for part in np.array_split(offsets, -(-len(offsets) // self._room)):
            values: dict[str, Any] = {**cell, "offsets": [np.concatenate([[len(part)], part.ravel()])]}
            with self._steps.trials(values, key, size, first, count) as space:
                parts.append(space.series[self._probe.out : self._probe.out + len(part), :count].copy())
                space.series[self._probe.out : self._probe.out + len(part)] = np.nan  # stays so if the model raises
        return np.concatenate(parts)

    def complaint(self, cell: Values, key: Array, size: int) -> BaseException | None:
        """What the model or its log-likelihood raises on a first data set."""
        values: dict[str, Any] = {**cell, "offsets": [np.concatenate([[1], np.zeros(self.k)])]}
        with self._steps.trials(values, key, size, 0, 1, trace=True) as space:
            return next(iter(space.tracebacks.values()), None)


class _Cell:
    def __init__(self, prober: Prober, cell: Values, key: Array, size: int) -> None:
        self.prober, self.cell, self.size, self.k = prober, cell, size, prober.k
        self.key = key ^ np.array([salt_of("information"), 0])
        self.count = GROUP * (8 if prober.design.model.draws else 1)
        unknown = prober.design.model.unknown
        self.point = np.concatenate(
            [np.ravel(cell[name][0]) if name in cell else [0.0] for name in unknown], dtype=float
        )

    def heights(self, offsets: Array, first: int = 0, count: int = 0) -> Array:
        return self.prober.heights(self.cell, self.key, self.size, first, count or self.count, offsets)

    def scales(self) -> Array:
        """Grow each step from a tiny one, so that it never leaps a narrow peak."""
        model, k, point = self.prober.design.model, self.k, self.point
        h, ceiling = np.where(point != 0, np.abs(point) * 1e-9, 1e-12), np.full(k, np.inf)
        for _ in range(40):
            f = self.heights(np.concatenate([np.zeros((1, k)), np.diag(h), -np.diag(h)]))
            if not np.isfinite(f[0]).all():
                error = Prober(self.prober.design, plain=True).complaint(self.cell, self.key, self.size)
                if error and not isinstance(error, ArithmeticError | ValueError):
                    raise InputError(f"{model.name!r} or its log-likelihood raised {type(error).__name__}: {error}")
                raise Irregular("the log-likelihood is not finite at the true parameters")
            rises = np.stack([f[1 : k + 1], f[k + 1 :]]) - f[0]
            change = np.sqrt(np.mean(rises**2, axis=(0, 2)))  # about h standard errors, by the score's variance
            change = np.fmax(change, np.sqrt(np.abs(rises.sum(axis=0).mean(axis=1))) * (change > 1e-5))
            finite = np.isfinite(change)
            if np.all(finite & (np.abs(np.log(change / (_STEP / 4))) < 0.5)):
                return h / change
            ceiling = np.where(finite, ceiling, h / 2)
            h = np.minimum(np.where(finite, h * np.clip(_STEP / 4 / change, 0.01, 30), h / 8), ceiling)
            if np.any(finite & (h == ceiling) & (change < 1e-4)):
                break
        if np.isfinite(ceiling).any():
            if np.all(finite & (change > 1e-4)):
                return h / _STEP
            raise Irregular("the support depends on the parameters, or the truth is on a boundary")
        raise Irregular("the log-likelihood does not change smoothly with every unknown parameter")

    def forms(self, axes: Array, first: int, count: int) -> tuple[Array, Array, Array]:
        """For each data set the score, minus the Hessian, and that Hessian's numerical error."""
        from scipy.differentiate import derivative

        k, (i, j) = self.k, np.triu_indices(self.k)
        directions = np.where((i == j)[:, None], axes[i], (axes[i] + axes[j]) / 2)
        steps = _STEP * np.array([1, -1, 0.5, -0.5])
        f = self.heights(np.concatenate([np.zeros((1, k)), *(step * directions for step in steps)]), first, count)
        if not np.isfinite(f).all():
            raise Irregular("the support depends on the parameters, or the truth is on a boundary")
        rises = (f[1:] - f[0]).reshape(4, len(i), count)

        def along_axes(t: Array) -> Array:
            """SciPy first asks at the truth itself, and then at two steps along each axis."""
            if t.ndim == 2:
                return np.zeros_like(t)
            offsets = (t[:, 0, :, None] * axes[:, None]).reshape(-1, k)
            return (self.heights(offsets, first, count) - f[0]).reshape(k, -1, count).swapaxes(1, 2)

        start = np.zeros((k, count))
        score = derivative(along_axes, start, initial_step=_SCORE_STEP, order=2, maxiter=1, preserve_shape=True).df
        coarse, fine = -(rises[0] + rises[1]) / _STEP**2, -(rises[2] + rises[3]) / (_STEP / 2) ** 2

        def matrices(bends: Array) -> Array:
            diagonal, result = bends[i == j], np.empty((count, k, k))
            entries = np.where((i == j)[:, None], bends, 2 * bends - (diagonal[i] + diagonal[j]) / 2)
            result[:, i, j] = result[:, j, i] = entries.T
            return result

        return score.T, matrices((4 * fine - coarse) / 3), matrices(fine - coarse)  # Richardson

    def axes(self, scales: Array) -> Array:
        """Directions, one to a row, in which the information is near the identity."""
        unit = np.spacing(np.abs(self.point)) / _SCORE_STEP  # whole steps are then exact, even at a large offset

        def exact(axes: Array) -> Array:
            return axes - np.fmod(axes, unit)

        axes = exact(np.diag(scales))
        if not np.diag(axes).all():
            raise Irregular("a parameter is too large beside its standard error for float64 to resolve")
        for _ in range(2):
            score, _, _ = self.forms(axes, 0, max(self.count, 16 * self.k))
            _check_score(score)
            values, vectors = np.linalg.eigh(score.T @ score / len(score))
            if values[0] < 1e-11 * values[-1]:
                raise Irregular("the Fisher matrix is singular: the parameters are not identified")
            axes = exact((vectors / np.sqrt(values)).T @ axes)
            if values[0] > 0.2:
                break
        return axes


def _error(samples: Array) -> Array:
    return samples.std(axis=0) / np.sqrt(len(samples))


def _check_score(score: Array) -> None:
    if np.any(np.abs(score.mean(axis=0)) > _SIGMAS * _error(score) + 1e-3):
        raise Irregular(
            "the score's mean is not zero: the support depends on the parameters, or the log-likelihood "
            "is not that of the model"
        )


def derive(prober: Prober, cell: Values, key: Array, size: int) -> Information:
    """The information of one cell, whose values are columns of length 1."""
    work, k = _Cell(prober, cell, key, size), prober.k
    scales = np.ones(k)
    try:
        with np.errstate(all="ignore"):
            scales = work.scales()
            axes = work.axes(scales)
            return Information(axes.T @ _inverses(work, axes) @ axes, scales)
    except Irregular as reason:
        return Information(np.full((1, k, k), np.nan), scales, str(reason))


def _inverses(work: _Cell, axes: Array) -> Array:
    model, k = work.prober.design.model, work.k
    cost = _ROUND * (1 + 2 * k * (k + 1)) * max(work.size, 30) * (1 if model.jit else 100)
    scores, groups = [], []
    for turn in range(int(np.clip(_MOST_EVALUATIONS // cost, 1, _MOST_ROUNDS))):
        score, curvature, roughness = work.forms(axes, turn * _ROUND, _ROUND)
        scores.append(score)
        forms = np.stack([curvature, score[:, :, None] * score[:, None, :], roughness], axis=1)
        groups.append(forms.reshape(-1, _BLOCKS, GROUP // _BLOCKS, 3, k, k).mean(axis=2))
        blocks = np.moveaxis(np.concatenate(groups), 2, 0)
        curvatures, squares, roughnesses = blocks.mean(axis=2)
        kinked = np.abs(roughnesses.mean(axis=0)).max() > 0.02 + _SIGMAS * _error(roughnesses).max()
        best = blocks[1] if kinked or _error(squares).max() < _error(curvatures).max() else blocks[0]
        inverses = _replicates(best, bool(model.draws))
        if np.all(np.diag(_error(inverses)) < _PRECISION * np.diag(inverses.mean(axis=0))):
            break
    _check_score(np.concatenate(scores))
    gap = curvatures - squares
    allowed = (_SIGMAS + 20 / np.sqrt(len(gap))) * _error(gap) + 0.01 + 3 * np.abs(roughnesses.mean(axis=0))
    if np.any(np.abs(gap.mean(axis=0)) > allowed):
        raise Irregular(
            "the score's variance and the mean curvature disagree: the model is irregular, or the "
            "log-likelihood is not that of the model"
        )
    if not np.isfinite(inverses).all() or np.any(np.diag(_error(inverses)) > 0.1 * np.diag(inverses.mean(axis=0))):
        raise Irregular("the simulated information does not settle: it may be infinite, or zero for some draws")
    return inverses


def _replicates(blocks: Array, drawn: bool) -> Array:
    """The pooled bound, linearised about the mean. With drawn parameters, each group's own bound.

    The inverse of a group's mean is too large, by about k/GROUP, which the jackknife removes.
    """
    groups = blocks.mean(axis=1)
    parts = (_BLOCKS * groups[:, None] - blocks) / (_BLOCKS - 1) if drawn else groups.mean(axis=0)
    if np.any(np.linalg.eigvalsh(parts) <= 1e-9):
        return np.full_like(groups, np.nan)
    inverse = np.linalg.inv(parts)
    if drawn:
        return _BLOCKS * np.linalg.inv(groups) - (_BLOCKS - 1) * inverse.mean(axis=1)
    return 2 * inverse - inverse @ groups @ inverse
