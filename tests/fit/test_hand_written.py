"""The numerical `mle` on hand-written log-likelihoods, against SciPy and closed forms.

Most are plain Python, which spares compiling each of them. The search and the climber are the same.
"""

from math import lgamma

import numba
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import optimize, special, stats

import estilab
from estilab.fit import anchors

POSITIVE = (0, None)
UNITS = (1, 1e-8, 1e8)
_DRAWS = {1: lambda rng, a: rng.random(3), 2: lambda rng, a, b: rng.random(3), 3: lambda rng, a, b, c: rng.random(3)}


def model_of(log_likelihood, k, jit=False, **keys):
    """Its unknowns are the first k of a, b and c."""
    model = estilab.model(_DRAWS[k], unknown=list("abc"[:k]), jit=jit, **keys)
    model.log_likelihood(log_likelihood)
    return model


def fit(model, x, **named):
    """The estimates, which are NaN after a failure, and their standard errors."""
    found = estilab.estimate(model, "mle", x, **named).values()
    return np.array([e.value if e.converged else np.nan for e in found]), np.array([e.se for e in found])


def samples(draw, count):
    rng = np.random.default_rng(0)
    return [draw(rng) for _ in range(count)]


def normal(x, a, b):
    return -len(x) * np.log(b) - np.sum(((x - a) / b) ** 2) / 2


def gamma(x, a, b):
    return (a - 1) * np.log(x).sum() - x.sum() / b - len(x) * (lgamma(a) + a * np.log(b))


def weibull(x, a, b):
    return len(x) * np.log(a / b) + np.sum((a - 1) * np.log(x / b) - (x / b) ** a)


def gev(x, a, b, c):
    t = 1 + c * (x - a) / b
    return -len(x) * np.log(b) - np.sum((1 + 1 / c) * np.log(t) + t ** (-1 / c)) if t.min() > 0 else -np.inf


def logistic(x, a, b):
    return -len(x) * np.log(b) - np.sum((x - a) / b + 2 * np.log1p(np.exp((a - x) / b)))


def student(x, a, b, c):
    constant = lgamma((c + 1) / 2) - lgamma(c / 2) - np.log(c) / 2 - np.log(b)
    return len(x) * constant - (c + 1) / 2 * np.log1p(((x - a) / b) ** 2 / c).sum()


# For each: SciPy's law from our parameters, their true values, their powers of the unit, and those above 0.
LAWS = {
    normal: (stats.norm, (-1e4, 2), (1, 1), "b"),
    gamma: (lambda a, b: stats.gamma(a, scale=b), (2.5, 2), (0, 1), "ab"),
    weibull: (lambda a, b: stats.weibull_min(a, scale=b), (3, 2), (0, 1), "ab"),
    gev: (lambda a, b, c: stats.genextreme(-c, a, b), (4, 1, 0.1), (1, 1, 0), "b"),
    logistic: (stats.logistic, (5, 2), (1, 1), "b"),
    student: (lambda a, b, c: stats.t(c, a, b), (5, 2, 3), (1, 1, 0), "bc"),
}


@pytest.mark.parametrize("log_likelihood", LAWS)
def test_a_law_has_the_same_fit_in_any_units_with_or_without_bounds(log_likelihood):
    law, truth, powers, positive = LAWS[log_likelihood]
    models = [model_of(log_likelihood, len(truth), bounds=b) for b in (dict.fromkeys(positive, POSITIVE), {})]
    for x in samples(lambda rng: law(*truth).rvs(117, rng), 2):
        options = {"xatol": 1e-7, "fatol": 1e-11}
        best = optimize.minimize(lambda p, x=x: -law(*p).logpdf(x).sum(), truth, method="Nelder-Mead", options=options)
        errors = fit(models[0], x)[1]
        for model in models:
            for unit in UNITS:
                value, se = fit(model, x * unit) / float(unit) ** np.array(powers)
                assert (value - best.x) / errors == approx(0, abs=1e-4) and se == approx(errors, rel=1e-3)


@pytest.mark.parametrize("bounds", [{"c": POSITIVE}, {}])
@pytest.mark.parametrize("unit", UNITS)
def test_a_line_in_any_units(unit, bounds):
    t = np.linspace(1, 10, 20) / unit
    y = unit * (2 + 3 * unit * t + np.random.default_rng(0).standard_normal(20))
    value, se = fit(model_of(lambda d, a, b, c: normal(d[1] - b * d[0], a, c), 3, bounds=bounds), (t, y))
    line = stats.linregress(t, y)
    assert value == approx([line.intercept, line.slope, np.std(y - line.slope * t)], rel=1e-5, abs=0)
    assert se[:2] == approx(np.array([line.intercept_stderr, line.stderr]) * 0.9**0.5, rel=1e-4, abs=0)


def test_a_study_of_a_compiled_gev_in_small_units_has_no_failures():
    @estilab.model(unknown=["a", "b", "c"])
    def maxima(rng, a, b, c):
        return a + b * (rng.standard_exponential(117) ** -c - 1) / c

    maxima.log_likelihood(gev)
    study = estilab.Study(model=maxima, grid={"a": 4e-5, "b": 1e-5, "c": 0.1}, trials=200, keep=1)
    found = estilab.run(study, threads=1)
    assert not found["failures"].any() and not found["missing_se"].any()
    shape, location, scale = stats.genextreme.fit(estilab.replay(study, 0).data * 1e5, -0.1, loc=4, scale=1)
    assert found.kept["value"][:, 0] * [1e5, 1e5, 1] == approx([location, scale, -shape], abs=1e-3)


def ranging(stations, sd):
    return model_of(lambda d, a, b: -np.sum((d - abs(stations - complex(a, b))) ** 2) / (2 * sd**2), 2)


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize(
    ("place", "turn", "offset", "sd"),
    [(50 + 30j, 0, 0, 1), (50 - 30j, 0.8, 0, 1), (20 + 60j, 2, 5e5 + 4e6j, 0.01), (70 + 8j, 0.5, -30, 0.1)],
)
def test_the_higher_of_two_mirror_peaks_is_found(place, turn, offset, sd, unit):
    stations = np.array([0, 35 + 1j, 70 - 1j, 100])
    model = ranging((stations * np.exp(1j * turn) + offset) * unit, sd * unit)
    for d in samples(lambda rng: abs(stations - place) + sd * rng.standard_normal(4), 3):
        peaks = [
            optimize.least_squares(lambda p, d=d: d - abs(stations - complex(*p)), [place.real, side * place.imag])
            for side in (1, -1)
        ]
        found = (complex(*fit(model, d * unit)[0]) / unit - offset) * np.exp(-1j * turn)
        assert found == approx(complex(*min(peaks, key=lambda peak: peak.cost).x), abs=0.01 * sd)


def negative_binomial(x, a, b):
    k = 1 / np.float64(b)
    terms = special.gammaln(x + k) - special.gammaln(k) - special.gammaln(x + 1)
    return np.sum(terms + k * np.log(k / (k + a)) + x * np.log(a / (k + a)))


def dispersion_of(x):
    """The score's root, from a form with no gamma functions to cancel. It is 0 unless the data are overdispersed."""
    j, mean = np.arange(x.max()), x.mean()
    above = (x[:, None] > j).sum(axis=0)

    def score(b):
        return np.sum(above * j / (1 + b * j)) + len(x) * (np.log1p(b * mean) / b - mean) / b

    return optimize.brentq(score, 1e-7, 10) if x.var() > mean else 0.0


@pytest.mark.parametrize("options", [{}, {"start": {"a": 5, "b": 0}}, {"method": "bfgs"}])
def test_a_peak_on_a_bound_that_has_no_likelihood_is_reported_there(options):
    model = model_of(negative_binomial, 2, bounds={"a": POSITIVE, "b": POSITIVE})
    data = samples(lambda rng: rng.negative_binomial(50, 50 / 55, 100), 30)
    value, se = np.transpose([fit(model, x, **options) for x in data], (1, 2, 0))
    expected = np.array([dispersion_of(x) for x in data])
    assert 0 < np.sum(expected == 0) < 30 and np.array_equal(value[1] == 0, expected == 0)
    assert value[1] == approx(expected, abs=1e-5) and value[0] == approx(np.mean(data, axis=1), abs=1e-3)
    assert np.isnan(se[1, expected == 0]).all() and np.isfinite(se[1, expected > 0.002]).all()


@pytest.mark.parametrize("options", [{}, {"start": {"a": 0, "b": 1}}])
@pytest.mark.parametrize("bounds", [{}, {"a": (-np.pi, np.pi)}])
def test_a_von_mises_does_not_stick_where_its_direction_has_no_effect(bounds, options):
    model = model_of(
        lambda x, a, b: b * np.cos(x - a).sum() - len(x) * np.log(special.i0(b)),
        2,
        bounds={"b": POSITIVE} | bounds,
        period={"a": 2 * np.pi},
    )
    for x in samples(lambda rng: rng.vonmises(3.14, 0.5, 200), 5):
        (direction, kappa), _ = fit(model, x, **options)
        resultant = np.exp(1j * direction) * special.i1(kappa) / special.i0(kappa)
        assert resultant == approx(np.exp(1j * x).mean(), abs=1e-6)


@pytest.mark.parametrize("shape", [1e5, 1e6])
def test_a_gamma_of_huge_shape(shape):
    model = model_of(gamma, 2, bounds={"a": POSITIVE, "b": POSITIVE})
    for x in samples(lambda rng: rng.gamma(shape, 1, 200), 4):
        gap = -np.log(x / x.mean()).mean()
        expected = (3 + np.sqrt(9 + 12 * gap)) / (12 * gap)  # log a − ψ(a) is 1/2a + 1/12a² to 1 part in a³
        value, se = fit(model, x)
        assert value == approx([expected, x.mean() / expected], rel=1e-3) and se == approx(value / 10, rel=0.01)


def test_a_poisson_of_huge_mean():
    model = model_of(lambda x, a: np.sum(x * np.log(a) - a - special.gammaln(x + 1)), 1, bounds={"a": POSITIVE})
    for x in samples(lambda rng: rng.poisson(1e8, 200), 20):
        (value,), (se,) = fit(model, x)
        assert value == approx(x.mean(), abs=0.01 * se) and se == approx(np.sqrt(x.mean() / 200), rel=0.01)


@pytest.mark.parametrize("n", [1000, 1001])
def test_many_kinks_are_not_taken_for_a_curve(n):
    model = model_of(lambda x, a, b: -np.abs(x - a).sum() / b - len(x) * np.log(b), 2, bounds={"b": POSITIVE})
    for x in samples(lambda rng: rng.laplace(3, 2, n), 15):
        (location, scale), se = fit(model, x)
        least = np.abs(x - np.median(x)).mean()
        assert [np.abs(x - location).mean(), scale] == approx([least, least], rel=1e-5) and np.isnan(se).all()


@pytest.mark.parametrize("unit", UNITS)
def test_a_peak_on_the_edge_of_the_support(unit):
    model = model_of(lambda x, a, b: -len(x) * np.log(b) - np.sum(x - a) / b if a <= x.min() else -np.inf, 2)
    for x in samples(lambda rng: 5 + rng.exponential(2, 20), 3):
        assert fit(model, x * unit)[0] / unit == approx([x.min(), x.mean() - x.min()], rel=1e-5)


def test_of_equal_peaks_the_positive_one_nearest_zero_is_reported():
    t = np.arange(32)
    x = np.cos(2 * np.pi * 0.43 * t) + 0.3 * np.random.default_rng(0).standard_normal(32)

    def squares(frequency):
        return np.sum((x - np.cos(2 * np.pi * frequency * t)) ** 2)

    expected = optimize.minimize_scalar(squares, bounds=(0.42, 0.44), options={"xatol": 1e-9}).x
    for unit in (1, 1e-8, 1e3):
        assert fit(model_of(lambda x, a, unit=unit: -squares(a * unit), 1), x)[0] * unit == approx([expected], abs=1e-6)


def test_the_option_starts():
    """The peak at 40 is too narrow to be seen from that at 0, and only a climb from beyond 25 leads to it."""
    seen = []

    def two_hills(x, a):
        seen.append(a)
        return max(-(a**2) / 2, 1 - 15 * np.log1p((a - 40) ** 2 * 1e7))

    model, x = model_of(two_hills, 1, bounds={"a": (-50, 50)}), np.zeros(1)

    def calls_and_answer(**options):
        seen.clear()
        answer = fit(model, x, start={"a": 1}, **options)[0][0]
        assert seen[0] == 1
        return len(seen), answer

    alone, few, many = calls_and_answer(), calls_and_answer(starts=8), calls_and_answer(starts=80)
    assert alone == calls_and_answer(starts=1) and alone[1] == approx(0, abs=1e-5)
    assert few[1] == approx(40) and many[1] == approx(40) and many[0] > max(few[0], 80 * alone[0] / 2)


def test_one_start_looks_for_no_rival():
    calls = []
    model = model_of(lambda x, a, b: calls.append(1) or weibull(x, a, b), 2, bounds={"a": POSITIVE, "b": POSITIVE})
    x = 2 * np.random.default_rng(0).weibull(3, 50)
    single, count = fit(model, x, starts=1)[0], len(calls)
    assert fit(model, x)[0] == approx(single) and count < 100 and 1.5 * count < len(calls) - count < 200


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: x,
        lambda x: np.append(x, [np.nan, np.inf]).reshape(3, 5),
        lambda x: (x + 3j, "text"),
        lambda x: (np.zeros(0), x.astype(np.int16)),
        lambda x: {"x": list(x)},
        lambda x: pd.DataFrame({"name": "a", "x": x}),
        pd.Series,
    ],
)
def test_anchors_of_any_data(wrap):
    found = anchors.of_any_data(wrap(np.arange(13.0) * 2))
    assert found[1:].tolist() == [12, 12, -3, 27] + [0] * 8


def test_anchors_of_compiled_data_are_those_of_plain_data():
    rng = np.random.default_rng(0)
    data = (np.array([[1 + 2j, np.nan], [5, -3]]), (rng.integers(0, 9, 100), 2.5), rng.random(40) < 0.5)
    assert numba.njit(anchors.of_compiled_data)(data).tolist() == anchors.of_any_data(data).tolist()


def test_data_that_give_no_anchors():
    class Sealed:
        values = 1e8 * np.array([1.0, 2, 6])

    value, _ = fit(model_of(lambda x, a, b: normal(x.values, a, b), 2), Sealed())
    assert value == approx([3e8, Sealed.values.std()], rel=1e-5)
