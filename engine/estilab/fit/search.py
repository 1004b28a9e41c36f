"""Finding a likelihood's highest peak from the data alone: a climb, and wider scans if there are signs of a rival."""

from math import inf, sinh

from estilab.compiler import Floats, call, inline, lean, offset
from estilab.fit.surface import Surface, copy, log_likelihood
from estilab.kernels import forget_steps, steps_noted

# Each attempt of a search scans so far from zero, at up to so many points; one tries a ladder of magnitudes.
_REACHES, _POINTS, _LADDER = (0.0, 0.5, -0.5, 4.0, 0.0, -4.0, 100.0), (0, 512, 512, 2048, 0, 2048, 4096), 4
_LEAST_POINTS, _POINTS_A_LOBE = 48, 16
_GLANCE_POINTS, _PATH_POINTS = 6, 5
SEARCH_ROOM = 5  # floats for each parameter, beside k more
_EQUAL = 1e-6
_NOTICEABLE = 0.1  # a fall or a rise of the log-likelihood
_STRIDE, _STRIDES = 1.6, 14  # a look along an axis goes in growing steps, to some hundreds of standard errors


@lean
def _scan(surface: Surface, point: Floats, attempt: int, lobes: Floats, backwards: bool) -> None:
    """Choose a start, one coordinate at a time, more widely at each attempt. `lobes` are widths, or 0 if unknown.

    Going backwards it sets out from ones, since a parameter at 0, such as an amplitude, can hide all the others.
    """
    best, choice = -inf, 1.0
    for turn in range(3):
        guess = 1.0 if backwards else (0.0, 1.0, choice)[turn]  # the last turn returns to the better of the two
        for j in range(surface.k):
            low, high = surface.low[j], surface.high[j]
            inside = low < guess < high
            within = (low + high) / 2 if high - low < inf else low + 1 if low > -inf else high - 1
            point[j] = guess if inside else within
        value = log_likelihood(surface, point)
        if value > best:
            best, choice = value, guess
    glance = True  # where no axis shows a rival
    for j in range(surface.k):
        glance &= lobes[j] == inf
    for turn in range(surface.k * (1 if glance or attempt == 0 or surface.k == 1 else 2)):
        j = (-1 - turn if backwards else turn) % surface.k
        low, high, chosen = surface.low[j], surface.high[j], point[j]
        bounded, ladder = high - low < inf, attempt == _LADDER or (attempt == 0 and best == -inf)
        count = min(16 << 2 * attempt, 16384) if bounded else 96 if ladder else _POINTS[attempt]
        if glance:
            count = _GLANCE_POINTS + attempt % 2
        elif lobes[j] and (bounded or not ladder):
            span = high - low if bounded else abs(_REACHES[attempt])
            count = int(min(count, _LEAST_POINTS + attempt + _POINTS_A_LOBE * span / lobes[j]))
        for i in range(count):
            share = (i + 0.5) / count
            if bounded:
                point[j] = low + (share + attempt * j * 0.382 / count) % 1 * (high - low)
            else:  # outward from zero or from the one bound, so that of equal peaks the nearest is found
                reach = sinh(60 * (share - 0.5)) / 1e3 if ladder else _REACHES[attempt] * share
                point[j] = low + abs(reach) if low > -inf else high - abs(reach) if high < inf else reach
            value = log_likelihood(surface, point)
            if value > best:
                best, chosen = value, point[j]
        point[j] = chosen


@lean
def _look_around(surface: Surface, f: float, lobes: Floats, rival: Floats) -> bool:
    """Whether the likelihood rises again along some axis. It notes how soon, and the highest point past a dip."""
    highest, at = -inf, surface.climb[0]
    for j in range(surface.k):
        lobe = inf
        for sign in (-1.0, 1.0):
            distance, lowest, strides = 512 * at.h[j], f, 0
            for _ in range(_STRIDES + 12):  # much further along a plateau, only rounding would rise
                if strides == _STRIDES or not surface.low[j] <= at.point[j] + sign * distance <= surface.high[j]:
                    break
                middle = at.point[j]
                at.point[j] += sign * distance
                value, at.point[j] = log_likelihood(surface, at.point), middle
                if value > lowest + _NOTICEABLE + 1e-9 * abs(lowest):
                    lobe = min(lobe, distance / _STRIDE)
                    if value > highest:
                        highest = value
                        for i in range(surface.k):
                            rival[i] = at.point[i] + (sign * distance if i == j else 0.0)
                if value == -inf:
                    break
                lowest = min(lowest, value)
                strides += lowest < f - _NOTICEABLE
                distance *= _STRIDE if strides else 4.0
        lobes[j] = min(lobes[j], lobe) if lobes[j] else lobe
    return highest > -inf


@lean
def _leads_to(surface: Surface, peak: Floats, trial: Floats) -> bool:
    """Whether the likelihood rises all along the line from the point to a peak, so that a climb can be spared."""
    before, at = -inf, surface.climb[0]
    for i in range(_PATH_POINTS + 1):
        for j in range(surface.k):
            trial[j] = at.point[j] + (peak[j] - at.point[j]) * i / _PATH_POINTS
        value = log_likelihood(surface, trial)
        if not value >= before:
            return False
        before = value
    return True


@inline
def _is_better(f: float, converged: bool, spent: bool, top: float, top_converged: bool, top_spent: bool) -> bool:
    """A peak beats a dead end, whose value may be all rounding. A climb that ran out of steps goes by its value."""
    if converged and not top_converged:
        return f > top - _EQUAL or not top_spent
    return f > top + _EQUAL and (converged or spent or not top_converged)


@lean
def search(surface: Surface, room: Floats) -> None:
    """Leave in the climb the highest peak of some attempts, which scan coarsely unless there are signs of a rival."""
    block, climb, k = surface.block[0], surface.climb[0], surface.k
    iterations, exhausted, rivals = 0, 0, False
    top, top_converged, top_smooth, top_exhausted = -inf, False, False, False
    rival, lobes, trial, best = room, offset(room, k), offset(room, 2 * k), offset(room, 3 * k)
    for i in range(k * (SEARCH_ROOM + k)):
        room[i] = 0.0
    attempt, scans = -1, len(_REACHES)
    while attempt < (2 * scans if k > 1 else scans):
        attempt += 1
        settled = top_converged and not rivals
        if attempt == scans:  # between the scans forwards and those backwards, the rival itself
            if not rivals:
                break
            copy(rival, climb.point, k)
        elif settled and 0 < abs(_REACHES[attempt]) < 1:  # it would only find that peak again
            continue
        else:
            _scan(surface, climb.point, attempt % (scans + 1), lobes, attempt > scans)
        if settled and _leads_to(surface, best, trial):
            continue
        noted = steps_noted(block)
        call(surface.climber, block, climb)
        f, converged, spent = climb.value, climb.converged != 0, climb.iterations >= climb.limit
        iterations, exhausted = iterations + climb.iterations, exhausted + spent
        earlier_peak = top_converged
        if _is_better(f, converged, spent, top, top_converged, top_exhausted):
            top, top_converged, top_smooth, top_exhausted = f, converged, climb.smooth != 0, spent
            copy(climb.point, best, k * (2 + k))  # h and the factor follow the point
            forget_steps(block, 0, noted)
            if converged:
                copy(climb.point, rival, k)
                if (_look_around(surface, f, lobes, rival) or earlier_peak) and not rivals:
                    rivals, attempt = True, 0  # the scans so far were too coarse
            elif not rivals and climb.levels_off:  # as under separation: coarse scans will do
                for j in range(k):
                    lobes[j] = inf
        else:
            forget_steps(block, noted, steps_noted(block))
        if not rivals and (k == 1 if top_converged else exhausted == 2):  # one axis has been seen whole
            break
    copy(best, climb.point, k * (2 + k))
    climb.value, climb.iterations, climb.converged, climb.smooth = top, iterations, top_converged, top_smooth
