"""Whether a climb ended on a maximum: not on a ridge, a saddle, or a slope that only levels off."""

from math import inf, nan

from estilab.compiler import jitable, lean, maximum, minimum
from estilab.fit.climbing import ARRIVED, STALLED
from estilab.fit.derivatives import Local, Problem, differentiate, value_at, value_beside, wanted_fall

ROUND, FLAT, ROUGH = range(3)  # the curvature is that of a peak, is not, or is not defined
_NEARLY_FLAT = 0.1  # a fall of the log-likelihood
_NO_EDGE, _SQUARE, _SLANTED = range(3)
_FAR = 16.0  # steps of a difference


@lean
def _fall_on_ray(problem: Problem, at: Local, f: float, ray: int, factor: float) -> float:
    """With one parameter multiplied by a factor, or all of them. NaN beyond the bounds."""
    for j in range(len(at.point)):
        at.trial[j] = at.point[j] * (factor if ray in (j, len(at.point)) else 1.0)
        if not problem.low[j] <= at.trial[j] <= problem.high[j]:
            return nan
    return f - value_at(problem, at.trial)


@lean
def _is_true_slope(problem: Problem, at: Local, f: float, ray: int, fall: float) -> bool:
    """Whether a fall keeps in proportion to the distance. Rounding grows so too, but agrees only now and then."""
    for distance in (100.0, 71.0, 43.0, 19.0):
        if not 0.8 < _fall_on_ray(problem, at, f, ray, 1 + distance) / (distance * fall) < 1.25:
            return False
    return True


@lean
def levels_off(problem: Problem, at: Local, f: float) -> bool:
    """Whether the likelihood falls towards zero but not away from it, in one parameter or all together.

    Far out on such a plateau, rounding makes false peaks. But there it is nearly flat a thousandfold back too.
    A true slope, as just inside a bound at zero, is no plateau however slight it is.
    """
    k, rounding = len(at.point), minimum(30 * at.noise[0], _NEARLY_FLAT)
    for ray in range(k + (k > 1)):
        away = _fall_on_ray(problem, at, f, ray, 1.1)
        if away < _NEARLY_FLAT:
            away = maximum(away, _fall_on_ray(problem, at, f, ray, 2.0))
        if away < _NEARLY_FLAT and not _is_true_slope(problem, at, f, ray, away):
            for power in range(1, 6):
                factor = 1e-3**power
                back = _fall_on_ray(problem, at, f, ray, factor)
                wobble = abs(_fall_on_ray(problem, at, f, ray, factor * (1 + 1e-7)) - back)
                if wobble > 1e-5 * (abs(back) + 1) + rounding:  # the rounding lies that way, as just inside a bound
                    break
                if power == 1 and away <= 1e-9 + rounding and back > 1e-4 + rounding:
                    return True
                if power == 1 and not back < _NEARLY_FLAT:
                    break
                if back > 10 * _NEARLY_FLAT:
                    return True
    return False


@lean
def fall_ratio(problem: Problem, at: Local, f: float, j: int, steps: float) -> float:
    """The fall over so many of a difference's steps, over what the curvature foretells."""
    far = steps * at.h[j]
    return (f - value_beside(problem, at.point, j, far, j, 0.0)) / (at.curvature[j, j] * far * far / 2)


@lean
def _has_room(problem: Problem, at: Local, j: int) -> bool:
    return problem.low[j] < at.point[j] - _FAR * at.h[j] < at.point[j] + _FAR * at.h[j] < problem.high[j]


@lean
def is_smooth(problem: Problem, at: Local, f: float, j: int) -> bool:
    """Whether the curvature well beyond h is that within it. The point need not be a peak."""
    if not _has_room(problem, at, j):
        return False
    for steps in (_FAR, _FAR / 3):  # beside a kink, one distance may agree by chance
        if not abs(fall_ratio(problem, at, f, j, steps) + fall_ratio(problem, at, f, j, -steps) - 2) < 0.06:
            return False
    return True


@lean
def _is_parabola(problem: Problem, at: Local, f: float, j: int, strictly: bool) -> bool:
    """Whether the fall well beyond h is what the curvature foretells for a peak."""
    if not _has_room(problem, at, j) or at.curvature[j, j] * at.h[j] ** 2 > 32 * wanted_fall(at, f):
        return False  # no step gave the fall that was wanted, so this one spans many kinks
    off = abs(fall_ratio(problem, at, f, j, _FAR) - 1)
    if off < 0.03 and not strictly and abs(fall_ratio(problem, at, f, j, -_FAR / 3) - 1) < 0.03:
        return True
    return off < 0.25 and is_smooth(problem, at, f, j)


@lean
def _shifted(problem: Problem, at: Local, j: int, by: float) -> float:
    inside = problem.low[j] <= at.point[j] + by <= problem.high[j]
    return value_beside(problem, at.point, j, by, j, 0.0) if inside else -inf


@lean
def _polish(problem: Problem, at: Local, f: float) -> float:
    """Compass search, which needs no derivative, to finish at a kink."""
    for _ in range(50):
        before = f
        for j in range(len(at.point)):
            step = 1024 * at.h[j]
            for _ in range(200):
                up, down = _shifted(problem, at, j, step), _shifted(problem, at, j, -step)
                if maximum(up, down) > f + 1e-15 * abs(f):
                    at.point[j], f = at.point[j] + (step if up > down else -step), maximum(up, down)
                elif step < at.h[j] / 1024:
                    break
                else:
                    step /= 2
        if f < before + 1e-11:
            return f
    return nan


@lean
def _falls(problem: Problem, at: Local, f: float, j: int, sign: int) -> bool:
    """Whether the likelihood ever falls that way, or meets a bound. A fall that is only rounding does not grow."""
    for power in range(12):
        fall = f - _shifted(problem, at, j, sign * at.h[j] * 16.0**power)
        if fall > 1e-7:
            return fall > 0.1 or f - _shifted(problem, at, j, sign * at.h[j] * 16.0 ** (power + 2)) > 8 * fall
    return False


@lean
def is_all_rounding(problem: Problem, at: Local, f: float) -> bool:
    """Whether a parameter's last digits move the log-likelihood on both sides, which a jump does not.

    Differences cannot measure so much noise, so this raises `at.noise`.
    """
    for j in range(len(at.point)):
        up = down = 0.0
        for nudge in range(1, 7):
            by = nudge * nudge * 1e-14 * at.point[j]
            above, below = _shifted(problem, at, j, by), _shifted(problem, at, j, -by)
            if above > -inf and below > -inf:
                up, down = maximum(up, abs(above - f)), maximum(down, abs(below - f))
        at.noise[0] = maximum(at.noise[0], minimum(up, down))
    return at.noise[0] > _NEARLY_FLAT / 10


@lean
def _edge(problem: Problem, at: Local, j: int) -> int:
    """Whether the support ends just beside the point. If it does so wherever the others lie, that is like a bound."""
    for by in (at.h[j] + 1e-12 * abs(at.point[j]), -at.h[j] - 1e-12 * abs(at.point[j])):
        if value_beside(problem, at.point, j, by, j, 0.0) == -inf:
            for i in range(len(at.point)):
                aside = 0.0 if i == j else 1e3 * at.h[i] + 1e-3 * abs(at.point[i])
                can_move = i == j
                for shift in (aside, -aside):
                    can_move |= value_beside(problem, at.point, i, shift, i, 0.0) > -inf
                    if value_beside(problem, at.point, j, by, i, shift) > -inf:
                        return _SLANTED
                if not can_move:  # as in the tip of a wedge
                    return _SLANTED
            return _SQUARE
    return _NO_EDGE


@jitable
def is_peak(problem: Problem, at: Local, f: float, ending: int, shape: int) -> tuple[bool, bool]:
    """Whether the point is a maximum, and whether it is smooth enough for standard errors.

    It may move the point onto a kink. With several kinks, or on a slanted edge, no such search proves a maximum.
    """
    k, smooth, near_zero = len(at.point), ending != STALLED and shape != ROUGH, False
    for j in range(k):
        smooth = smooth and _is_parabola(problem, at, f, j, ending != ARRIVED)
        near_zero |= abs(at.point[j]) < 160 * at.h[j]
    if (near_zero or not smooth) and levels_off(problem, at, f):
        return False, False
    if smooth:
        return shape == ROUND, shape == ROUND
    f, kinks, walls, enclosed = _polish(problem, at, f), 0, 0, True
    if is_all_rounding(problem, at, f):
        return False, False
    differentiate(problem, at, f)
    for j in range(k):
        if _has_room(problem, at, j) and not _is_parabola(problem, at, f, j, True):
            edge = _edge(problem, at, j)
            kinks, walls, enclosed = kinks + 1, walls + (edge == _SQUARE), enclosed and edge != _SLANTED
        enclosed &= _falls(problem, at, f, j, 1) and _falls(problem, at, f, j, -1)
    enclosed &= kinks > 0 or shape != FLAT  # a smooth ridge falls along every parameter, and yet has no top
    return kinks - walls <= 1 and enclosed and not levels_off(problem, at, f), False
