"""Looking out from a peak for others.

Distances go by a peak's radius: how far along an axis the log-likelihood stays a parabola. Unlike a standard error,
that depends on the model's form and not on the data's precision, and so does the distance to a rival.
"""

from math import inf

from estilab.compiler import Floats
from estilab.compiler.options import unoptimised
from estilab.fit.anchors import ABOVE, BELOW
from estilab.fit.starts import share
from estilab.fit.surface import Surface, exceeds, log_likelihood, value_with

_LEAP, _LEAPS = 4.0, 12  # steps over the parabola
_STRIDE, _LEAST_STRIDES, _STRIDES = 1.6, 6, 14  # steps beyond it
_EXACT, _BENT = 0.01, 0.35  # departures from a parabola's fall, as shares of it
_STRAIGHT = _STRIDE**1.25  # the growth of a fall over one of them, when it is nearly linear
_REACH = 6.0  # radii, of the nearest starts
_PATH_POINTS = 5
_STEADY = 48  # points of a scan with no turn, after which no more is expected
_LEAST_TURNS, _TURNS_A_NUMBER = 64, 3  # of an endless scan: n numbers tell about n frequencies apart


@unoptimised
def radius_towards(surface: Surface, peak: Floats, f: float, j: int, step: float) -> float:
    """`step` is about half a standard error, with the sign of the way to look. It is inf for an endless parabola."""
    fall, drift, most, radius = 0.0, 0.0, _EXACT, inf
    for _ in range(_LEAPS):
        before, fall = fall, f - value_with(surface, peak, j, peak[j] + step)
        if fall == inf or fall < before / 2:
            return abs(step) / _LEAP
        if before > 0.1:
            change = fall / (before * _LEAP**2) - 1
            drift += change
            if abs(drift) > _BENT:
                return abs(step) / _LEAP
            if abs(change) > most:  # where it bends most will do, if it never bends much
                most, radius = abs(change), abs(step) / _LEAP
        step *= _LEAP
    return radius


@unoptimised
def lobe_towards(surface: Surface, peak: Floats, f: float, j: int, step: float) -> tuple[float, bool]:
    """The distance after which the likelihood rises again, or inf, looking from `step` on.

    It also says whether the fall is concave and tends to a straight line, as in a generalised linear model.
    """
    fall, concave = 0.0, True
    for stride in range(_STRIDES):
        value = value_with(surface, peak, j, peak[j] + step * _STRIDE)
        if exceeds(value, f - fall):
            return abs(step), False
        if value == -inf:
            break
        concave &= f - value > _STRIDE * fall
        if concave and stride >= _LEAST_STRIDES:  # otherwise the strides may have stepped over some lobes
            return inf, f - value < _STRAIGHT * fall
        fall, step = f - value if f - value > fall else fall, step * _STRIDE
    return inf, False


@unoptimised
def scan(surface: Surface, point: Floats, j: int, origin: float, step: float, values: Floats, count: int) -> int:
    """Fill `values` at even steps along an axis, and return how many there are before a bound or the last turn."""
    turns, turned_at, endless = 0, 0, surface.last[j] - surface.first[j] > count * abs(step)
    most_turns = _LEAST_TURNS + _TURNS_A_NUMBER * surface.anchors[0]
    for i in range(count):
        x = origin + (i + 0.5) * step
        has_seen_all = endless and (i > _STEADY + 2 * turned_at or turns > most_turns)
        if has_seen_all or not surface.first[j] <= x <= surface.last[j]:
            return i
        values[i] = value_with(surface, point, j, x)
        if i > 1 and (values[i] > values[i - 1]) != (values[i - 1] > values[i - 2]):
            turns, turned_at = turns + 1, i
    return count


@unoptimised
def spread_start(surface: Surface, peak: Floats, radii: Floats, number: int, point: Floats) -> float:
    """Put a start in `point`, and return its log-likelihood. They come in opposite pairs, ever further from the peak.

    A rival is often the peak's image in some plane, and one of each pair lies towards that.
    """
    pair = number // 2
    below, above = surface.anchors[1 + BELOW], surface.anchors[1 + ABOVE]
    for j in range(surface.k):
        u = share(pair, j)
        u, sign = 1 - u if number % 2 else u, 1 - 2 * ((number + (pair >> j % 3)) % 2)
        first, last, reach = surface.first[j], surface.last[j], _REACH * radii[j] * (1 + pair % 4)
        x = peak[j] + sign * reach * (1 + share(pair, j)) / 2
        if last - first < 16 * reach:
            x = first + u * (last - first)
        elif pair >= 2 and pair % 2 == 0 and below < peak[j] < above:  # perhaps it is a location
            x = below + u * (above - below)
        if not first < x < last:
            wall = first if x <= first else last
            x = wall + (peak[j] - wall + (peak[j] - x) / _REACH * (peak[j] == wall)) * (0.1 + u / 2)
        point[j] = x
    for _ in range(8):
        value = log_likelihood(surface, point)
        if value > -inf:
            return value
        for j in range(surface.k):
            point[j] = (point[j] + peak[j]) / 2
    return -inf


@unoptimised
def _leads_to(surface: Surface, point: Floats, f: float, peak: Floats, spare: Floats) -> bool:
    """Whether the likelihood rises all along the line from a point to a peak."""
    for i in range(1, _PATH_POINTS + 1):
        for j in range(surface.k):
            spare[j] = point[j] + (peak[j] - point[j]) * i / (_PATH_POINTS + 1)
        before, f = f, log_likelihood(surface, spare)
        if f < before:
            return False
    return True


@unoptimised
def returns_to(surface: Surface, point: Floats, f: float, peak: Floats, radii: Floats, spare: Floats) -> bool:
    """Whether a climb from a point may be spared, since steps of one radius lead uphill from it to the peak."""
    for _ in range(4):
        before, home = f, True
        for j in range(surface.k):
            step = radii[j] if peak[j] > point[j] else -radii[j]
            for steps in range(32):
                value = value_with(surface, point, j, point[j] + step)
                if value > f:
                    f, point[j] = value, point[j] + step
                elif steps:
                    break
                else:
                    step = -step
            home &= abs(point[j] - peak[j]) < radii[j]
        if home:
            return True
        if f == before:
            break
    return _leads_to(surface, point, f, peak, spare)
