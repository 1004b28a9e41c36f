"""Another model's log-likelihood over the true model's outcomes: at the nodes of a quadrature, or on simulated data."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from estilab.errors import Irregular
from estilab.laws.expectations import Inexact, Rule, rule
from estilab.laws.many import Many
from estilab.models.of_law import LawOf
from estilab.programs import Cells, Design
from estilab.programs.binding import salt_of
from estilab.programs.estimating import Estimating
from estilab.programs.sampling import Sampling
from estilab.programs.simulator import Simulator
from estilab.programs.steps import Steps
from estilab.programs.tabulated import LawTable, law_tables
from estilab.tally import Array
from estilab.theory.gradients import of_targets
from estilab.theory.simulated import refuse_too_large
from estilab.theory.truths import at_points

_FITS = 64  # from which the search for the pseudo-truth starts
_LARGEST_FITTED = 1 << 26
_DATA_SETS, _PLAIN_DATA_SETS = 4096, 512  # in a replicate
_NODES, _NODES_FOR_A_KINK = 641, 40_001
_MOST_NUMBERS = 1 << 21  # nodes × elements


class _Independent(NamedTuple):
    """Some independent pieces of a data set, each of which is there so many times."""

    log_terms: Callable[[Array], Array]  # of some points: points × outcomes × pieces
    weights: Array
    is_remote: Array
    copies: int


class Outcomes:
    def __init__(self, parts: list[_Independent], fitted: Design) -> None:
        self._parts, (self._low, self._high, _) = parts, fitted.ranges

    def _differences(self, part: _Independent, first: Array, others: Array) -> Iterator[Array]:
        """Each of the others' terms less those of the first, a few points at a time."""
        base, at_once = part.log_terms(first[None]), max(_MOST_NUMBERS // part.weights.size, 1)
        for start in range(0, len(others), at_once):
            yield np.where(part.weights > 0, part.log_terms(others[start : start + at_once]) - base, 0.0)

    def rises(self, first: Array, others: Array) -> Array:
        """Of the mean log-likelihood, from the first point to each of the others. It is NaN outside the model."""
        total = np.zeros(len(others))
        for part in self._parts:
            total += part.copies * np.concatenate(
                [np.sum(x * part.weights, axis=(1, 2)) for x in self._differences(part, first, others)]
            )
        return np.where(
            np.isfinite(total) & np.all((others >= self._low) & (others <= self._high), axis=1), total, np.nan
        )

    def score_variances(self, point: Array, steps: Array) -> Array:
        """Of the slopes along each step; and the parts of them that are owed to remote outcomes."""
        found = np.zeros((2, len(steps)))
        for part, (i, step) in product(self._parts, enumerate(steps)):
            (score,) = next(self._differences(part, point - step, (point + step)[None])) / 2
            squares = part.copies * part.weights * (score - np.sum(score * part.weights, axis=0)) ** 2
            found[:, i] += squares.sum(), squares[part.is_remote].sum()
        return found


def _spread(part: Many, values: list[Array], shape: tuple[int, ...]) -> list[Array]:
    """Over the elements of that shape."""
    return [
        x
        if x.shape[1] == 1
        else np.broadcast_to(
            x.reshape(len(x), *[1] * (len(shape) - len(part.shape)), *part.shape), (len(x), *shape)
        ).reshape(len(x), -1)
        for x in values
    ]


class WrongFit:
    """`number` is that of the variant, in a design that has it."""

    def __init__(self, design: Design, number: int, cell: Cells, simulator: Callable[[], Simulator]) -> None:
        self._design, self._number, self._cell, self._simulator = design, number, cell, simulator
        estimated = design.estimators[number].targets
        other = design.fitted[number]
        self._other = other = replace(
            other,
            model=replace(other.model, priors={}),
            targets=tuple(name for name in design.targets if name in estimated),
        )
        self.components = np.concatenate([design.places(design.targets)[name] for name in other.targets])
        self._parts: list[_Independent] = []
        if not design.model.priors and all(model.law or model.same_law for model in (design.model, other.model)):
            with suppress(Inexact):
                self._parts = self._by_quadrature()
        self.is_exact = bool(self._parts)

    def _by_quadrature(self) -> list[_Independent]:
        design, other, first = self._design, self._other, np.zeros(1, np.int64)
        ((_, true),), law_of = law_tables(design, LawOf(design.model), self._cell, 0), LawOf(other.model)
        fitted = LawTable(other, law_of, self._cell, law_of.parts(self._cell.one() | other.made_up), 0)
        row, found = true(first, design.points(self._cell)), []
        if len(true.parts) != len(fitted.parts):
            raise Inexact
        for own, theirs in zip(true.parts, fitted.parts, strict=True):
            is_alike = other.model.of_one_draw or own.law.shape == theirs.law.shape
            if (
                own.law.is_vector
                or theirs.law.is_vector
                or not is_alike
                or own.law.is_censored != theirs.law.is_censored
            ):
                raise Inexact
            shape = own.shape if other.model.of_one_draw else np.broadcast_shapes(own.shape, theirs.shape)
            count = _NODES_FOR_A_KINK if theirs.law.family.softened else _NODES
            if count * prod(shape) > _MOST_NUMBERS:
                raise Inexact
            values, limits = (
                [np.broadcast_to(x[0], prod(shape)) for x in _spread(own, each, shape)]
                for each in (own.values(row), own.limits(row))
            )
            nodes = rule(
                own.law.family,
                values,
                limits,
                count,
                [own.law.family.split(values)[1]] if own.law.family.softened else [],
            )
            terms = partial(_at_nodes, fitted, theirs, shape, nodes)
            found.append(_Independent(terms, nodes.weights, nodes.is_remote, own.law.count // prod(shape)))
        return found

    def outcomes(self, replicate: int) -> Outcomes:
        if self.is_exact:
            return Outcomes(self._parts, self._other)
        refuse_too_large(self._cell)
        simulator, salt = self._simulator(), salt_of(f"misspecified {replicate}")
        count = _DATA_SETS if simulator.is_compiled else _PLAIN_DATA_SETS

        def log_terms(points: Array) -> Array:
            return simulator(self._cell, salt, np.zeros((count, 0)), points).T[..., None]

        return Outcomes(
            [_Independent(log_terms, np.full((count, 1), 1 / count), np.zeros((count, 1), bool), 1)], self._other
        )

    def start(self) -> tuple[Array, Array]:
        """The best of some fits and their median, and steps as long as their spread."""
        variants = [
            replace(v, options=v.options | {"start": None}) if isinstance(v.options.get("start"), str) else v
            for v in self._design.variants
        ]
        estimating = Estimating(Sampling(replace(self._design, variants=tuple(variants))))
        series = [i for name in self._other.model.unknown for i in estimating.estimates(self._number, name)]
        if self._cell.size[0] > _LARGEST_FITTED:
            raise Irregular(f"it starts from fits, which take data sets of up to {_LARGEST_FITTED:,} numbers")
        with Steps(estimating.sampling, estimating.pipeline).trials(self._cell, 0, _FITS) as space:
            fits = space.series[series, :_FITS].T.copy()
        if not len(fits := fits[np.isfinite(fits).all(axis=1)]):
            raise Irregular("the fit fails on every data set that was tried")
        low, middle, high = np.quantile(fits, [0.25, 0.5, 0.75], axis=0)
        outcomes, best = self.outcomes(0), middle
        for fit in fits[:16]:
            rise, own = outcomes.rises(best, np.array([fit, best]))
            best = fit if rise > 0 or np.isnan(own) else best
        return best, np.diag(np.where(high > low, high - low, np.where(best == 0, 1.0, np.abs(best) / 10)))

    def targets(self, point: Array, axes: Array) -> tuple[Array, Array]:
        """Their values at a point of the fitted model, and their gradients."""
        given = self._other, self._cell, np.zeros(1, np.int64), point[None]
        return at_points(*given)[0], of_targets(*given, lambda: axes)[0][0]


def _at_nodes(table: LawTable, part: Many, shape: tuple[int, ...], nodes: Rule, points: Array) -> Array:
    rows = table(np.zeros(len(points), np.int64), points)
    return nodes.log_terms(part.law.family, _spread(part, part.values(rows), shape))
