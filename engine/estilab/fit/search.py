"""Finding a likelihood's highest peak from the data alone: a first peak, a look around it, and climbs to its rivals."""

from math import inf, sqrt

import numpy as np
from numba import types

from estilab.compiler import Floats, Record, array_start, call, keep_alive, minimum, offset
from estilab.compiler.memory import local_record
from estilab.compiler.options import unoptimised
from estilab.fit.anchors import ANCHORS
from estilab.fit.rivals import lobe_towards, radius_towards, returns_to, scan, spread_start
from estilab.fit.starts import bound_at_pole, fresh_start
from estilab.fit.surface import Surface, copy, origin_of, value_with
from estilab.kernels import FIELDS, Step, forget_steps, inner, series, steps_noted

_EQUAL, _NEARLY_EQUAL = 1e-6, 1e-3  # log-likelihoods
_APART = 100  # steps of a difference, between two peaks
_FRESH_STARTS, _FRESH_CLIMBS = 48, 6  # at most, in search of a first peak
_ROUNDS = 4  # of looking around a new highest peak
_POINTS_A_LOBE, _MOST_POINTS = 4, 16384  # of a scan, each way
_CONTENDING = 0.75  # of the way from a scan's mean to its highest value
_CLIMBS_A_SCAN = 6  # each way, beside that from its highest point
_EXCHANGED = 6  # parameters, at most
_PATIENCE, _LEAST_LIMIT = 4, 100  # a rival's climb gets so many times the first peak's iterations, and so many more
_WAVY = 4  # crests in a scan


class Search(Record):
    """The best end of any climb so far, and what has been seen from there."""

    value: float
    converged: int
    smooth: int
    point: Floats  # followed by its h and its factor, as in the climb
    radii: Floats
    lobes: Floats  # for each axis, how soon the likelihood rises again, or inf
    base: Floats  # the point through which a scan goes
    spare: Floats
    values: Floats  # of a scan
    rivals: int  # whether there is any sign of a second peak
    positions: int  # parameters of either sign, along which the likelihood is no parabola, nor like a regression's
    fresh_starts: int
    climbs: int
    spent_climbs: int  # those that ran out of iterations
    level_climbs: int  # those that ended where the likelihood levels off
    iterations: int


@unoptimised
def _is_plainer(found: Search, point: Floats, k: int) -> bool:
    """Of two equal peaks, as from a sign or an alias, the positive one is reported, or else the one nearer to zero."""
    verdict = 0
    for j in range(k):
        near, x, other = _APART * found.point[k + j], point[j], found.point[j]
        if abs(x - other) > near:
            if abs(x + other) < near:
                return x > 0
            if not verdict:
                verdict = 1 if abs(x) < abs(other) else -1
    return verdict > 0


@unoptimised
def _climb(surface: Surface, found: Search) -> None:
    """Climb from the climb's point, and keep the end if it is the best.

    A peak beats any other end, whose value may be all rounding, or lie on the way up an endless spike.
    """
    block, climb, k = surface.block[0], surface.climb[0], surface.k
    noted = steps_noted(block)
    climb.to_beat = found.value if found.converged else -inf
    call(surface.climber, block, climb)
    f, elsewhere, resolution = climb.value, False, 0.0
    found.climbs, found.iterations = found.climbs + 1, found.iterations + climb.iterations
    found.spent_climbs += climb.iterations >= climb.limit
    found.level_climbs += climb.levels_off != 0
    for j in range(k):
        if surface.period[j] < inf and not surface.first[j] <= climb.point[j] <= surface.last[j]:
            climb.point[j] -= surface.period[j] * np.floor((climb.point[j] - surface.first[j]) / surface.period[j])
        elsewhere |= abs(climb.point[j] - found.point[j]) > _APART * found.point[k + j]
        resolution += abs(climb.point[j]) / climb.h[j] + abs(found.point[j]) / found.point[k + j]
    if climb.converged and found.converged:
        found.rivals |= elsewhere
        if elsewhere:
            rounding = 1e-17 * resolution if climb.smooth == found.smooth else inf  # a far alias has much
            equal = _EQUAL + minimum(rounding, _NEARLY_EQUAL)
            better = f > found.value + equal or (f > found.value - equal and _is_plainer(found, climb.point, k))
        else:
            better = climb.smooth > found.smooth or f > found.value + _NEARLY_EQUAL
    else:
        better = not found.converged and (climb.converged != 0 or found.climbs == 1 or f > found.value)
    if better:
        found.value, found.converged, found.smooth = f, climb.converged, climb.smooth
        copy(climb.point, found.point, k * (2 + k))
    forget_steps(block, 0 if better else noted, noted if better else steps_noted(block))


@unoptimised
def _look_around(surface: Surface, found: Search) -> None:
    """Measure the best peak's radii, and note each axis along which the likelihood rises again."""
    k, peak, f = surface.k, found.point, found.value
    found.positions = 0
    for j in range(k):
        bound_at_pole(surface, peak, j)
        step, widest, is_tame = 512 * peak[k + j], 0.0, False
        if found.smooth:  # the curvature tells the same more exactly
            curvature = 0.0
            for i in range(j + 1):
                curvature += peak[(2 + j) * k + i] ** 2
            step = 0.5 / sqrt(curvature)
        for side in range(2):
            sign = 1.0 - 2 * side
            radius = radius_towards(surface, peak, f, j, sign * step)
            if radius == inf:
                break
            lobe, straightens = lobe_towards(surface, peak, f, j, sign * radius)
            widest, is_tame = radius if radius > widest else widest, is_tame or straightens
            if lobe < found.lobes[j]:
                found.lobes[j], found.rivals = lobe, 1
        found.radii[j] = widest if widest else abs(peak[j]) + step
        found.positions += widest > 0 and not is_tame and surface.first[j] < 0 < surface.last[j]


@unoptimised
def _climb_crests(surface: Surface, found: Search, j: int, origin: float) -> int:
    """Scan each way from `origin`, and climb from the highest crests, nearest first.

    It returns how many crests there are, or −1 if they are few and the scan never came to the base.
    """
    point, step, crests = surface.climb[0].point, found.lobes[j] / _POINTS_A_LOBE, 0
    values, most = found.values, _MOST_POINTS
    ahead = scan(surface, found.base, j, origin, step, offset(values, most), most)
    behind = scan(surface, found.base, j, origin, -step, values, most)
    highest, total, finite = -inf, 0.0, 0
    for i in range(behind + ahead):
        value = values[i if i < behind else i - behind + most]
        if value > -inf:
            highest, total, finite = value if value > highest else highest, total + value, finite + 1
    contending = highest - (1 - _CONTENDING) * (highest - total / finite)
    for side in range(2):
        line, count, climbs = offset(values, (1 - side) * most), behind if side else ahead, 0
        for i in range(count):
            if (i and line[i - 1] >= line[i]) or (i + 1 < count and line[i + 1] > line[i]):
                continue
            crests += 1
            if line[i] == highest or (line[i] > contending and climbs < _CLIMBS_A_SCAN):
                copy(found.base, point, surface.k)
                point[j], climbs = origin + (i + 0.5) * step * (1 - 2 * side), climbs + 1
                _climb(surface, found)
    covered = origin - behind * step <= found.base[j] <= origin + ahead * step
    return crests if covered or crests >= _WAVY else -1


@unoptimised
def _scan_axes(surface: Surface, found: Search) -> None:
    """Climb from the crests along each axis that has lobes."""
    k, base = surface.k, found.base
    for j in range(k):
        if found.lobes[j] == inf:
            continue
        copy(found.point, base, k)
        origin = origin_of(surface, j)
        crests = _climb_crests(surface, found, j, origin)
        if crests < 0:
            origin = base[j]
            crests = _climb_crests(surface, found, j, origin)
        flipped = False
        for i in range(k):  # an amplitude of the wrong sign makes troughs of the crests
            if found.lobes[i] == inf and surface.first[i] < -base[i] < surface.last[i]:
                base[i], flipped = -base[i], True
        if flipped and crests >= _WAVY:
            _climb_crests(surface, found, j, origin)


@unoptimised
def _is_wary(found: Search) -> bool:
    """Whether a rival is likely enough to be worth whole climbs. A position in a plane often has a mirror image."""
    return found.rivals != 0 or found.positions > 1


@unoptimised
def _try_images(surface: Surface, found: Search) -> None:
    """Climb from the peak with two parameters exchanged (as in a mixture), or with a sign changed at no loss."""
    point = surface.climb[0].point
    for j in range(surface.k):
        for i in range(j if _is_wary(found) and surface.k <= _EXCHANGED else 0):
            copy(found.point, point, surface.k)
            point[i], point[j] = point[j], point[i]
            if surface.first[i] < point[i] < surface.last[i] and value_with(surface, point, j, point[j]) > -inf:
                _climb(surface, found)
    for j in range(surface.k):
        x = found.point[j]
        if value_with(surface, found.point, j, -x) > found.value + (_EQUAL if x >= 0 else -_EQUAL):
            copy(found.point, point, surface.k)
            point[j] = -x
            _climb(surface, found)


@unoptimised
def _climb_afresh(surface: Surface, found: Search) -> None:
    found.fresh_starts += 1
    if fresh_start(surface, surface.climb[0].point, found.fresh_starts - 1, found.spare) > -inf:
        _climb(surface, found)


@unoptimised
def _seek_rivals(surface: Surface, found: Search, starts: int) -> None:
    """Look around each new highest peak, and try starts that are spread about it."""
    climb, looked_at, was_smooth, rounds, number = surface.climb[0], -inf, 0, 0, 0
    if _LEAST_LIMIT + _PATIENCE * found.iterations < climb.limit:
        climb.limit = _LEAST_LIMIT + _PATIENCE * found.iterations
    while True:
        if (found.value > looked_at + _EQUAL or found.smooth > was_smooth) and rounds < _ROUNDS:
            looked_at, was_smooth, rounds = found.value, found.smooth, rounds + 1
            _look_around(surface, found)
            _scan_axes(surface, found)
            continue
        wanted = 2 * (surface.k if surface.k < 3 else 3) * (2 if found.rivals else 1)
        if number >= wanted and (found.climbs >= starts or number >= 4 * starts):
            break
        f = spread_start(surface, found.point, found.radii, number, climb.point)
        due = _is_wary(found) or found.climbs < starts
        if f > -inf and (due or not returns_to(surface, climb.point, f, found.point, found.radii, found.spare)):
            _climb(surface, found)
        if due and number % 4 == 3:  # this peak may be a poor guide to the others
            _climb_afresh(surface, found)
        number += 1
    _try_images(surface, found)


@unoptimised
def _find_anchors(surface: Surface, step: Step) -> None:
    block = surface.block[0]
    call(step.stage, block, step)
    for i in range(ANCHORS):
        anchor = series(block, step.out + i * FIELDS)[block.index]
        surface.anchors[i] = anchor if abs(anchor) < inf else 0.0


_new_search = local_record(Search)
SEARCHER = types.int64(Surface.one, Step.one)


def search(surface: Surface, step: Step) -> int:
    """A stage of the signature SEARCHER, which leaves the highest peak in the climb. Its inner step gives anchors."""
    climb, found, k, starts = surface.climb[0], _new_search(), surface.k, surface.starts
    used = k * (6 + k)
    memory = np.empty(ANCHORS + used + 2 * _MOST_POINTS)
    surface.anchors, room = array_start(memory), offset(array_start(memory), ANCHORS)
    _find_anchors(surface, inner(step, 0))
    found.radii, found.lobes, found.base, found.spare = room, offset(room, k), offset(room, 2 * k), offset(room, 3 * k)
    found.point, found.values, found.value = offset(room, 4 * k), offset(room, used), -inf
    found.converged = found.smooth = found.rivals = 0
    found.fresh_starts = found.climbs = found.spent_climbs = found.level_climbs = found.iterations = 0
    for i in range(used):
        room[i] = inf
    if surface.given:
        _climb(surface, found)
    while not found.converged and found.fresh_starts < _FRESH_STARTS + starts:
        is_hopeless = found.climbs >= _FRESH_CLIMBS or found.spent_climbs >= 2 or found.level_climbs >= 3
        if (starts == 1 or is_hopeless) and found.climbs >= starts:
            break
        _climb_afresh(surface, found)
    if found.converged and starts != 1:
        _seek_rivals(surface, found, starts)
    if found.climbs:
        copy(found.point, climb.point, k * (2 + k))
    climb.value, climb.iterations = found.value, found.iterations
    climb.converged, climb.smooth = found.converged, found.smooth
    keep_alive(memory)
    return 0
