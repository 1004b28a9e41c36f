"""The Fisher information of a log-likelihood alone, by simulation, with checks of regularity.

The expectation is over data sets from the model. Differences are taken along axes in which the
information is near the identity, so a narrow peak or a steep ridge loses no accuracy.
"""

import time
from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from estilab.errors import InputError, Irregular
from estilab.fit.derivatives import directions_for_probe, extrapolated, mixed
from estilab.programs import Cells, Design, Portable
from estilab.programs.binding import salt_of
from estilab.programs.likelihood import LikelihoodSteps
from estilab.programs.sampling import Sampling
from estilab.programs.steps import Steps
from estilab.programs.wiring import Pipeline
from estilab.tally import Array

_RUN = 128  # data sets that share their drawn parameters, and that give one replicate
_LEAST_DRAWS = 1024  # of those, since fewer could all miss a rare state, and then agree
_ROUND = 16 * _RUN
_PRECISION = 0.002  # the relative error at which simulation stops,
_MOST_ROUNDS = 128  # or so many rounds,
_MOST_EVALUATIONS = 1e9  # or log-likelihoods times observations (a hundredth of it in plain Python)
_MOST_SET_UP = 256 * _RUN  # data sets on which the axes are fitted, where a first 128 show no rare event
_BLOCKS = 8  # of a run, for the jackknife
_STEP = 2.0**-3  # in standard errors
_SCORE_STEP = 2.0**-12  # short, so that a kink in the likelihood costs no accuracy,
_LONG_SCORE_STEP = 2.0**-9  # unless a parameter is too large beside its standard error for that
_SIGMAS = 5.0
_CLIFF, _LEAST_SHRINK = 0.02, 2.0**-12  # a share of the data sets; and of the usual steps
_MOST_TURNS, _MOST_STRETCH, _LARGEST_STRETCH = 6, 1e4, 1e13  # of the axes: in one turn, and in all that float64 holds
_WRONG_BY = 0.09  # a gap between the two forms of the information that must be ruled out: 1 − 1/1.1
_SMOOTH = 0.01  # a numerical error of the curvature under which there is surely no kink
_SURE = 4.0  # standard errors by which it is
_DIRECTIONS = "the directions"
_MOVING_SUPPORT = "the support depends on the parameters, or the truth is on a boundary"
_SINGULAR = "the Fisher matrix is singular: the parameters are not identified"


class _Lopsided(Irregular):
    """The score's mean is not zero. In a small sample that may only mean that a rare event has not been seen."""


class Derived(NamedTuple):
    """Estimates of the inverse information: their mean is the answer, and their spread gives its error."""

    inverses: Array  # replicates × k × k, along the axes. In the parameters' own units a ridge would cancel in them
    axes: Array  # one to a row
    scales: Array  # of each parameter: the step over which the log-likelihood falls by ½
    reason: str = ""
    points: Array | None = None  # of each replicate, if parameters are drawn


class Differences(NamedTuple):
    """Of the log-likelihood at the truth, for some data sets."""

    value: Array
    slope: Array  # directions × data sets
    bend: Array  # likewise: minus the second derivative. Not finite if a step leaves the support


class Prober:
    """Differentiates the log-likelihood at the truth, on a design's cells."""

    def __init__(self, design: Design, plain: bool = False) -> None:
        self.design, self.k = design, design.unknown_count
        sampling = Sampling(design, design.foreign_functions if plain else (), run_bits=_RUN.bit_length() - 1)
        self._probe = LikelihoodSteps(sampling).probe(itemgetter(_DIRECTIONS), self.k * (self.k + 2))
        self._kept = {name: sampling.kept(name) for name in design.model.priors if design.has_random_function}
        self._steps = Steps(sampling, Pipeline(on_data=[self._probe]))

    def _along(self, cell: Cells, directions: Array, steps: float | Array) -> Cells:
        return replace(cell, values=cell.values | {_DIRECTIONS: directions_for_probe(directions, steps)[None]})

    def differences(self, cell: Cells, first: int, count: int, directions: Array, steps: float | Array) -> Differences:
        with self._steps.trials(self._along(cell, directions, steps), first, count) as space:
            own = space.series[self._probe.out : self._probe.out + 1 + 2 * len(directions)]
            found, own[:] = own[:, :count].copy(), np.nan  # they stay so if the model raises
        return Differences(found[0], found[1::2], found[2::2])

    def points(self, cell: Cells, runs: int) -> Array | None:
        """Those of the first runs of data sets, if a target depends on them."""
        if not self._kept:
            return None
        design, cell = self.design, self._along(cell, np.zeros((0, self.k)), 1.0)
        points, places = np.repeat(design.points(cell), runs, axis=0), design.places(design.varied)
        for run, point in enumerate(points):
            with self._steps.trials(cell, run * _RUN, 1) as space:
                for name, first in self._kept.items():
                    point[places[name]] = space.series[first : first + design.size(name), 0]
        return points

    def complaint(self, cell: Cells) -> BaseException | None:
        """What the model or its log-likelihood raises on a first data set."""
        with self._steps.trials(self._along(cell, np.zeros((0, self.k)), 1.0), 0, 1, trace=True) as space:
            return next(iter(space.tracebacks.values()), None)


def _refuse_fault(design: Design, cell: Cells) -> None:
    """Arithmetic that fails only makes a model irregular. Any other exception is a fault in its code."""
    error = Prober(design, plain=True).complaint(cell)
    if error and not isinstance(error, ArithmeticError | ValueError):
        raise InputError(f"{design.model.name!r} or its log-likelihood raised {type(error).__name__}: {error}")


def seconds_a_data_set(design: Portable, cell: Cells) -> float:
    """What one costs with its log-likelihood. It also shows a fault in that before any trial is added."""
    prober, times = design.built(Prober), list[float]()
    while len(times) < 2 and sum(times) < 1:  # the first may import a library
        began = time.perf_counter()
        found = prober.differences(cell, 0, 1, np.zeros((0, prober.k)), 1.0)
        times.append(time.perf_counter() - began)
        if not np.isfinite(found.value).all():
            _refuse_fault(prober.design, cell)
    return min(times)


class _Cell:
    def __init__(self, prober: Prober, cell: Cells) -> None:
        self.prober, self.k, model = prober, prober.k, prober.design.model
        self.cell = replace(cell, keys=cell.keys ^ np.array([salt_of("information"), 0]))
        self.count = _RUN * (8 if model.priors else 1)
        self.cost = (1 + 2 * self.k * (self.k + 1)) * max(cell.size[0], 30) * (1 if model.jit else 100)
        self.shrink = 1.0  # of the steps
        self.score_step = _SCORE_STEP
        self.point = prober.design.points(cell)[0, : self.k]
        for name in set(model.unknown) & set(model.priors):  # no one value stands for a drawn parameter
            self.point[prober.design.places(model.unknown)[name]] = 0.0

    def _inside(self, first: int, count: int, directions: Array, steps: float | Array) -> Differences:
        found = self.prober.differences(self.cell, first, count, directions, self.shrink * steps)
        if not np.isfinite(found.bend).all():
            raise Irregular(_MOVING_SUPPORT)
        return found

    def scales(self) -> Array:
        """Grow each step from a tiny one, so that it never leaps a narrow peak."""
        k, point = self.k, self.point
        h, ceiling = np.where(point != 0, np.abs(point) * 1e-9, 1e-12), np.full(k, np.inf)
        for _ in range(100):
            value, rise, fall = self.prober.differences(self.cell, 0, self.count, np.diag(h), 1.0)
            if not np.isfinite(value).all():
                _refuse_fault(self.prober.design, self.cell)
                raise Irregular("the log-likelihood is not finite at the true parameters")
            change = np.sqrt(np.mean(rise**2 + fall**2 / 4, axis=1))  # about h standard errors, by the score's variance
            change = np.where(change > 1e-5, np.fmax(change, np.sqrt(np.abs(fall.mean(axis=1)))), change)
            finite = np.isfinite(change)
            if np.all(finite & (np.abs(np.log(change / (_STEP / 4))) < 0.5)):
                return h / change
            ceiling = np.where(finite, ceiling, h / 2)
            fastest = np.where(h > 1e150, 1, np.where(change < 1e-9, 1e4, 30))
            h = np.minimum(np.where(finite, h * np.clip(_STEP / 4 / change, 0.01, fastest), h / 8), ceiling)
            if np.any(finite & (h == ceiling) & (change < 1e-4)):
                break
        if np.isfinite(ceiling).any():
            if np.all(finite & (change > 1e-4)):
                return h / _STEP
            raise Irregular(_MOVING_SUPPORT)
        raise Irregular("the log-likelihood does not change smoothly with every unknown parameter")

    def forms(self, axes: Array, first: int, count: int) -> tuple[Array, Array, Array]:
        """For each data set the score, minus the Hessian, and that Hessian's numerical error."""
        k, (i, j) = self.k, np.triu_indices(self.k)
        directions = (axes[i] + axes[j]) / 2
        steps = np.repeat([_STEP, _STEP / 2, self.score_step], [len(i), len(i), k])
        found = self._inside(first, count, np.concatenate([directions, directions, axes]), steps)
        coarse, fine = found.bend[:-k].reshape(2, len(i), count)

        def matrices(bends: Array) -> Array:
            diagonal, result = bends[i == j], np.empty((count, k, k))
            result[:, i, j] = result[:, j, i] = mixed(bends, diagonal[i], diagonal[j], 0.5, 0.5).T
            return result

        return found.slope[-k:].T, matrices(extrapolated(coarse, fine)), matrices(fine - coarse)

    def keep_inside(self, axes: Array) -> None:
        """Shorten the steps if a parameter lies near the end of its range, as a faint background does near 0.

        Such an end is a cliff: many data sets fall off it, and none at half the step. Where the support moves,
        they thin out gradually.
        """

        def share_outside(shrink: float, count: int) -> float:
            bend = self.prober.differences(self.cell, 0, count, axes, 4 * shrink * _STEP).bend
            return float(np.mean(~np.isfinite(bend).all(axis=0)))

        shrink = self.shrink
        while share_outside(shrink, self.count) > _CLIFF and shrink > _LEAST_SHRINK:
            shrink /= 2
        if shrink < self.shrink and not share_outside(shrink, _ROUND):
            self.shrink = shrink

    def axes(self, scales: Array) -> Array:
        """Directions, one to a row, in which the information is near the identity.

        Each turn stretches the weak directions by a bounded factor, since rounding hides how weak they are.
        """

        def exact(axes: Array) -> Array:
            """Whole steps are then exact, even at a large offset."""
            return axes - np.fmod(axes, np.spacing(np.abs(self.point)) / self.score_step / self.shrink)

        if np.any(np.abs(self.point) > 1e6 * scales):
            self.score_step = _LONG_SCORE_STEP
        self.keep_inside(np.diag(scales))
        axes, stretched = exact(np.diag(scales)), 1.0
        if not np.diag(axes).all():
            raise Irregular("a parameter is too large beside its standard error for float64 to resolve")
        for _ in range(_MOST_TURNS):
            try:
                score = self._inside(0, max(self.count, 16 * self.k), axes, self.score_step).slope.T
                _check_score(score)
            except Irregular:
                if stretched > _MOST_STRETCH / 2:  # the long steps have left the neighbourhood of a flat ridge
                    break
                raise
            _, values, vectors = np.linalg.svd(score / np.sqrt(len(score)), full_matrices=False)
            weakest, values = values[-1] / values[0], np.maximum(values, values[0] / _MOST_STRETCH)
            axes, stretched = exact(vectors / values[:, None] @ axes), stretched * values[0] / values[-1]
            if weakest > 0.3:
                self.keep_inside(axes)
                return exact(axes)
            if stretched > _LARGEST_STRETCH:
                break
        raise Irregular(_SINGULAR)


def _error(samples: Array) -> Array:
    return samples.std(axis=0) / np.sqrt(len(samples))


def _check_score(score: Array) -> None:
    if np.any(np.abs(score.mean(axis=0)) > _SIGMAS * _error(score) + 1e-3):
        raise _Lopsided(
            "the score's mean is not zero: the support depends on the parameters, or the log-likelihood "
            "is not that of the model"
        )


def derive(prober: Prober, cell: Cells) -> Derived:
    work, k = _Cell(prober, cell), prober.k
    scales = np.ones(k)
    try:
        with np.errstate(all="ignore"):
            while True:
                try:
                    scales = work.scales()
                    axes = work.axes(scales)
                    break
                except _Lopsided:
                    work.count *= 16
                    if work.count > _MOST_SET_UP or work.count * work.cost > _MOST_EVALUATIONS:
                        raise
            inverses = _inverses(work, axes)
    except Irregular as reason:
        return Derived(np.full((1, k, k), np.nan), np.eye(k), scales, str(reason))
    return Derived(inverses, axes, scales, points=prober.points(work.cell, len(inverses)))


class _Gap(NamedTuple):
    """Between the score's variance and the mean curvature, as a share of the latter, in the worst direction."""

    size: float
    error: float
    roughness: float  # how far the curvature may be off, for its finite steps

    @staticmethod
    def of(blocks: Array) -> "_Gap":
        curvatures, squares, roughnesses = blocks.reshape(3, -1, *blocks.shape[-2:])
        values, vectors = np.linalg.eigh(curvatures.mean(axis=0))
        whiten = vectors / np.sqrt(np.maximum(values, max(np.linalg.eigvalsh(squares.mean(axis=0))[0] / 2, 1e-9)))
        gaps = whiten.T @ (squares - curvatures) @ whiten
        sizes, directions = np.linalg.eigh(gaps.mean(axis=0))
        errors = _error(np.einsum("ia,rij,ja->ra", directions, gaps, directions))
        roughness = float(np.linalg.norm(whiten.T @ roughnesses.mean(axis=0) @ whiten, 2))
        return _Gap(np.abs(sizes).max(), max(errors.max(), _error(gaps).max()), roughness)

    @property
    def is_small(self) -> bool:
        return self.size + _SURE * self.error < _WRONG_BY

    def is_real(self, k: int) -> bool:
        """Noise alone gives a size of up to 2√k errors."""
        return self.size > (_SIGMAS + 2 * np.sqrt(k - 1)) * self.error + 0.01 + self.roughness


def _tamed_forms(score: Array, curvature: Array) -> Array:
    """The two sides of Stein's identity E[g(s)·sᵀ] = E[g′(s)·H], for g = tanh. Heavy tails hardly trouble them."""
    g = np.tanh(score)
    return np.array([g.T @ score, np.einsum("ri,rij->ij", 1 - g * g, curvature)])


def _is_symmetric(score: Array) -> bool:
    return bool(np.all(np.abs(np.tanh(score).mean(axis=0)) < _SURE * _error(np.tanh(score))))


def _tamed_forms_disagree(rounds: list[Array]) -> bool:
    """It decides where the plain forms are too noisy to. It holds for a smooth, symmetric score."""
    squares, curvature = np.sum(rounds, axis=0)
    return bool(np.abs(np.linalg.eigvals(np.linalg.pinv(curvature) @ (squares - curvature))).max() > _WRONG_BY / 2)


def _inverses(work: _Cell, axes: Array) -> Array:
    """It simulates until the bound is precise or costs too much, and in any case until the gap is decided."""
    model, k = work.prober.design.model, work.k
    scores, runs, tamed = [], [], []
    for turn in range(_MOST_ROUNDS):
        score, curvature, roughness = work.forms(axes, turn * _ROUND, _ROUND)
        scores.append(score)
        tamed.append(_tamed_forms(score, curvature))
        forms = np.stack([curvature, score[:, :, None] * score[:, None, :], roughness], axis=1)
        runs.append(forms.reshape(-1, _BLOCKS, _RUN // _BLOCKS, 3, k, k).mean(axis=2))
        blocks = np.moveaxis(np.concatenate(runs), 2, 0)
        curvatures, squares, roughnesses = blocks.mean(axis=2)
        kinked = np.abs(roughnesses.mean(axis=0)).max() > 0.02 + _SIGMAS * _error(roughnesses).max()
        best = blocks[1] if kinked or _error(squares).max() < _error(curvatures).max() else blocks[0]
        inverses, gap = _replicates(best, bool(model.priors)), _Gap.of(blocks)
        precise = np.all(np.diag(_error(inverses)) < _PRECISION * np.diag(inverses.mean(axis=0)))
        precise &= not work.prober.design.has_random_function  # whose slope may vary where the information does not
        precise &= not model.priors or len(inverses) >= _LEAST_DRAWS
        too_dear = (turn + 2) * _ROUND * work.cost > _MOST_EVALUATIONS
        if (turn + 1) * _ROUND >= 2 * work.count and (gap.is_real(k) or (gap.is_small and (precise or too_dear))):
            break
    _check_score(np.concatenate(scores))
    if gap.is_small or gap.is_real(k):
        is_wrong = not gap.is_small
    elif np.abs(roughnesses).mean(axis=0).max() < _SMOOTH and _is_symmetric(np.concatenate(scores)):
        is_wrong = _tamed_forms_disagree(tamed)
    else:
        is_wrong = gap.size > _WRONG_BY / 2 + gap.roughness
    if is_wrong:
        raise Irregular(
            "the score's variance and the mean curvature disagree: the model is irregular, or the "
            "log-likelihood is not that of the model"
        )
    if not np.isfinite(inverses).all() or np.any(np.diag(_error(inverses)) > 0.1 * np.diag(inverses.mean(axis=0))):
        raise Irregular("the simulated information does not settle: it may be infinite, or zero for some draws")
    return inverses


def _replicates(blocks: Array, drawn: bool) -> Array:
    """The pooled bound, linearised about the mean. With drawn parameters, each run's own bound.

    The inverse of a run's mean is too large, by about k/_RUN, which the jackknife removes.
    """
    runs = blocks.mean(axis=1)
    parts = (_BLOCKS * runs[:, None] - blocks) / (_BLOCKS - 1) if drawn else runs.mean(axis=0)
    if np.any(np.linalg.eigvalsh(parts) <= 1e-9):
        return np.full_like(runs, np.nan)
    inverse = np.linalg.inv(parts)
    if drawn:
        return _BLOCKS * np.linalg.inv(runs) - (_BLOCKS - 1) * inverse.mean(axis=1)
    return 2 * inverse - inverse @ runs @ inverse
