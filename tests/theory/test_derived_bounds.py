from math import lgamma

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, special
from statsmodels.discrete.discrete_model import Logit

import estilab
from helpers import data_sets, near, row, table

LINE = np.linspace(-1, 1, 8)


def bounds(model, grid, *targets):
    """The bounds alone, beside an estimator that does no work."""
    targets = targets or model.unknown
    count = sum(
        np.size(grid.get(name, 0)) if model.parameters.get(name) and model.parameters[name].kind == "array" else 1
        for name in targets
    )
    nothing = estilab.estimator(*targets)(lambda x: np.zeros(count))
    return table(model, grid, 10, estimators=nothing)


def agree(found, expected):
    """Within the stated error, and within 1%."""
    mcse = found.get("crlb_mcse", 0) + 1e-4 * found.crlb
    assert np.all(np.abs(found.crlb - expected) <= 4.5 * mcse), (found.crlb, expected)
    assert found.crlb.tolist() == approx(list(expected), rel=0.01)


@estilab.model(unknown=["shape", "scale"], bounds={"shape": (0, None), "scale": (0, None)})
def gamma(rng, n, shape, scale):
    return rng.gamma(shape, scale, n)


@gamma.log_likelihood
def _(x, shape, scale):
    return (shape - 1) * np.log(x).sum() - x.sum() / scale - len(x) * (lgamma(shape) + shape * np.log(scale))


@gamma.target
def average(shape, scale):
    return shape * scale


@pytest.mark.parametrize(("n", "shape", "scale"), [(50, 2, 1), (1, 0.3, 1e-6), (1000, 500, 1e5)])
def test_gamma(n, shape, scale):
    inverse = np.linalg.inv(n * np.array([[special.polygamma(1, shape), 1], [1, shape]]))
    expected = [inverse[0, 0], inverse[1, 1] * scale**2, shape * scale**2 / n]
    agree(bounds(gamma, {"n": n, "shape": shape, "scale": scale}, "shape", "scale", "average"), expected)


def location_model(draw, log_density):
    @estilab.model(unknown=["loc"])
    def shifted(rng, n, loc):
        return loc + draw(rng, n)

    shifted.log_likelihood(lambda x, loc: log_density(x - loc))
    return shifted


def test_cauchy_and_laplace():
    cauchy = location_model(lambda rng, n: rng.standard_cauchy(n), lambda d: -np.log1p(d * d).sum())
    agree(bounds(cauchy, {"n": [1, 21], "loc": [0, 1e6]}), [2, 2, 2 / 21, 2 / 21])
    laplace = location_model(lambda rng, n: rng.laplace(0, 1, n), lambda d: -np.abs(d).sum())
    agree(bounds(laplace, {"n": [1, 5, 50], "loc": 0}), [1, 1 / 5, 1 / 50])


def test_a_tone_at_any_snr():
    @estilab.model(unknown=["amplitude", "omega", "phase"])
    def tone(rng, n, amplitude, omega, phase, sigma):
        noise = rng.standard_normal(n) + 1j * rng.standard_normal(n)
        return amplitude * np.exp(1j * (omega * np.arange(n) + phase)) + sigma * noise

    @tone.log_likelihood
    def _(x, amplitude, omega, phase, sigma):
        return -np.sum(np.abs(x - amplitude * np.exp(1j * (omega * np.arange(len(x)) + phase))) ** 2) / (2 * sigma**2)

    for n, sigma in [(16, 3), (64, 0.1), (512, 1e-5)]:  # Rife and Boorstyn (1974)
        expected = sigma**2 * np.array([1 / n, 12 / (4 * n * (n * n - 1)), 2 * (2 * n - 1) / (4 * n * (n + 1))])
        agree(bounds(tone, {"n": n, "amplitude": 2, "omega": 1.3, "phase": 0, "sigma": sigma}), expected)


def test_a_regression_with_a_steep_ridge():
    design = np.vander(np.linspace(100, 110, 20), 3)

    @estilab.model(unknown=["beta", "sigma"])
    def regression(rng, beta: np.ndarray, sigma):
        return design @ beta + sigma * rng.standard_normal(20)

    @regression.log_likelihood
    def _(y, beta, sigma):
        return -20 * np.log(sigma) - np.sum((y - design @ beta) ** 2) / (2 * sigma**2)

    found = bounds(regression, {"beta": [0.1, -2, 0], "sigma": 0.5})
    agree(found[found.target != "beta"], [*0.25 * np.sum(np.linalg.pinv(design) ** 2, axis=1), 0.25 / 40])


@pytest.mark.parametrize("closed_form", [False, True])
def test_the_bound_is_averaged_over_drawn_parameters(closed_form):
    @estilab.model(unknown=["mu"])
    def fading(rng, n, mu, sigma):
        return mu + sigma * rng.standard_normal(n)

    @fading.draw
    def sigma(rng):
        return rng.uniform(1, 2)

    if closed_form:
        fading.fisher(lambda n, sigma: n / sigma**2)
    else:
        fading.log_likelihood(lambda x, mu, sigma: -np.sum((x - mu) ** 2) / (2 * sigma**2))
    found = table(fading, {"n": 4, "mu": 0}, 100_000, estimators="mean")
    near(row(found), crlb=7 / 12, efficiency=1)
    assert (
        0 < found.crlb_mcse[0] < 0.01 * 7 / 12 and found.efficiency_mcse[0] > found.variance_mcse[0] / found.variance[0]
    )


@pytest.mark.parametrize(
    "log_likelihood",
    [
        lambda x, theta: -len(x) * np.log(theta),
        lambda x, theta: -len(x) * np.log(theta) if x.max() <= theta else -np.inf,
    ],
)
def test_a_uniform_gets_no_bound(log_likelihood):
    uniform = estilab.model(lambda rng, n, theta: rng.uniform(0, theta, n), unknown=["theta"])
    uniform.log_likelihood(log_likelihood)
    found = bounds(uniform, {"n": [1, 100], "theta": 2})
    assert found.crlb.isna().all() and found.crlb_reason.str.contains("support").all()


@pytest.mark.parametrize(
    ("log_likelihood", "reason"),
    [
        (lambda x, a, b: -np.sum((x - a - b) ** 2) / 2, "singular"),
        (lambda x, a, b: -np.sum((x - a * b - 1) ** 2) / 2, "singular"),
        (lambda x, a, b: -np.sum((x - a - 1) ** 2) / 2, "every unknown"),
        (lambda x, a, b: -np.sum((x[::2] - a - 1) ** 2) - np.sum((x[1::2] - b - 1) ** 2), "disagree"),
    ],
)
def test_unidentified_or_mistaken_likelihoods_get_a_reason(log_likelihood, reason):
    model = estilab.model(lambda rng, a, b: a + b + rng.standard_normal(10), unknown=["a", "b"])
    model.log_likelihood(log_likelihood)
    found = bounds(model, {"a": 1, "b": 1})
    assert found.crlb.isna().all() and found.crlb_reason.str.contains(reason).all(), found.crlb_reason[0]


def test_the_three_optimisers_agree_with_each_other_and_with_scipy():
    estimators = [{"name": "mle", "method": ["bfgs", "newton", "gradient_descent"]}]
    study = estilab.Study(model=gamma, estimators=estimators, grid={"n": 30, "shape": 2, "scale": 40}, trials=1000)
    for trial in range(5):
        replayed = estilab.replay(study, trial)
        x = replayed.data
        shape = optimize.brentq(lambda a, x=x: np.log(a / x.mean()) - special.digamma(a) + np.log(x).mean(), 0.1, 50)
        for answer in replayed.answers:
            found = answer.estimates
            assert [e.value for e in found.values()] == approx([shape, x.mean() / shape, x.mean()], rel=1e-5)
            assert found["average"].se == approx(x.mean() / (30 * shape) ** 0.5, rel=1e-3)
            assert np.all(np.diff(answer.path[:, 0]) > 0) and answer.path[-1, 1] == approx(shape, rel=1e-5)
    found = estilab.run(study).where(target="shape")
    assert not found["failures"].any() and found["iterations"][1] < found["iterations"][0] < found["iterations"][2]


def test_regret_and_the_biased_bound_from_a_log_likelihood_alone():
    @estilab.model(unknown=["mu", "v"], bounds={"v": (0, None)})
    def normal(rng, n, mu, v):
        return mu + np.sqrt(v) * rng.standard_normal(n)

    normal.log_likelihood(lambda x, mu, v: -len(x) * np.log(2 * np.pi * v) / 2 - np.sum((x - mu) ** 2) / (2 * v))
    moments = estilab.estimator("mu", "v", name="moments")(lambda x: (x.mean(), x.var() * 2))
    estimators = [{"name": "mle", "start": "moments"}, moments]
    found = table(normal, {"n": 10, "mu": 0, "v": 1}, 100_000, estimators=estimators, measures=["kl", "biased_bound"])
    near(
        row(found, estimator="mle", target="v"),
        bias=-0.1,
        kl=0.175431,
        biased_bound=0.162,
        log_loss=0.175431 + 1.418939,
    )


def test_a_maximum_on_a_bound_is_found():
    model = estilab.model(lambda rng, n, mu: mu + rng.standard_normal(n), unknown=["mu"], bounds={"mu": (0, 1)})
    model.log_likelihood(lambda x, mu: -np.sum((x - mu) ** 2) / 2)
    estimators = ["mean", {"name": "mle", "method": ["bfgs", "newton", "gradient_descent"]}]
    kept = estilab.run(
        estilab.Study(model=model, estimators=estimators, grid={"n": 2, "mu": 0.3}, trials=500, keep=500)
    ).kept["value"]
    np.testing.assert_allclose(kept[1:], [kept[0].clip(0, 1)] * 3, atol=1e-5)


@pytest.mark.parametrize("method", ["newton", "bfgs"])
def test_exactly_the_separated_samples_fail(method):
    study = estilab.Study.from_file("logistic", grid={"n": 10, "intercept": 0, "slope": 1.5})

    @estilab.estimator("slope")
    def overlapping(data):
        zeros, ones = data.x[~data.y], data.x[data.y]
        return 1.0 if len(zeros) and len(ones) and zeros.max() > ones.min() and ones.max() > zeros.min() else np.nan

    kept = estilab.run(
        study.replace(estimators=[{"name": "mle", "method": method}, overlapping], trials=3000, keep=3000)
    ).kept["value"]
    assert np.isnan(kept[1]).sum() > 300 and np.array_equal(np.isnan(kept[0]), np.isnan(kept[1]))


def test_a_kink_or_a_flat_top_is_a_maximum_without_a_standard_error():
    @estilab.model(unknown=["loc", "scale"], bounds={"scale": (0, None)})
    def laplace(rng, n, loc, scale):
        return rng.laplace(loc, scale, n)

    laplace.log_likelihood(lambda x, loc, scale: -np.abs(x - loc).sum() / scale - len(x) * np.log(scale))
    best = estilab.estimator("scale")(lambda x: np.abs(x - np.median(x)).mean())
    grid = {"n": [20, 21, 101], "loc": 3, "scale": 2}
    found = estilab.run(
        estilab.Study(model=laplace, estimators=["mle", best], targets="scale", grid=grid, trials=500, keep=500)
    )
    np.testing.assert_allclose(found.kept["value"][::2], found.kept["value"][1::2], rtol=1e-5)
    assert np.isnan(found["coverage"]).all()


def test_a_maximum_where_the_likelihood_is_not_finite_is_approached():
    coin = estilab.model(lambda rng, n, p: 1.0 * (rng.random(n) < p), unknown=["p"], bounds={"p": (0, 1)})
    coin.log_likelihood(lambda x, p: np.sum(x * np.log(p) + (1 - x) * np.log(1 - p)))
    study = estilab.Study(
        model=coin, estimators=["mle", "mean"], grid={"n": 10, "p": [0.05, 0.95]}, trials=300, keep=300
    )
    kept = estilab.run(study).kept["value"]
    np.testing.assert_allclose(kept[::2], kept[1::2], atol=1e-6)


def test_bounds_that_span_a_period_do_not_cut_it():
    @estilab.model(unknown=["phase"], bounds={"phase": (-np.pi, np.pi)}, period={"phase": 2 * np.pi})
    def phasor(rng, phase):
        return np.array([np.cos(phase), np.sin(phase)]) + 0.1 * rng.standard_normal(2)

    phasor.log_likelihood(lambda x, phase: (x[0] * np.cos(phase) + x[1] * np.sin(phase)) / 0.01)
    near(row(table(phasor, {"phase": 3.1}, 3000)), bias=0, efficiency=1)


def test_the_mle_on_a_bent_ridge_is_that_of_the_special_form():
    estimators = ["mle", {"name": "mle", "method": ["newton", "bfgs"], "label": "general"}]
    grid = {"n": 200, "shape": 1000, "scale": 1}
    kept = estilab.run(
        estilab.Study(model="gamma", estimators=estimators, targets="shape", grid=grid, trials=200, keep=200)
    ).kept
    np.testing.assert_allclose(kept["value"][1:], [kept["value"][0]] * 2, rtol=1e-4)
    np.testing.assert_allclose(kept["se"][1:], [kept["se"][0]] * 2, rtol=0.005)


def test_a_logistic_regression_on_the_calendar_year():
    years = np.linspace(2000, 2020, 100)

    @estilab.model(unknown=["a", "b"])
    def trend(rng, a, b):
        return 1.0 * (rng.random(100) < 1 / (1 + np.exp(-a - b * years)))

    trend.log_likelihood(lambda y, a, b: np.sum(y * (a + b * years) - np.logaddexp(0.0, a + b * years)))
    study = estilab.Study(model=trend, grid={"a": -402, "b": 0.2}, trials=200, keep=3)
    found = estilab.run(study)
    assert not found["failures"].any() and not found["missing_se"].any()
    for trial, y in enumerate(data_sets(study, 3)):
        fit = Logit(y, np.vander(years, 2, increasing=True)).fit(disp=False)
        assert found.kept["value"][:, trial] == approx(fit.params, rel=1e-5)
        assert found.kept["se"][:, trial] == approx(fit.bse, rel=1e-3)


def test_terms_that_cancel_in_a_log_likelihood_cost_no_standard_error():
    counts = estilab.model(lambda rng, n, lam: rng.poisson(lam, n), unknown=["lam"], bounds={"lam": (0, None)})
    counts.log_likelihood(lambda x, lam: sum([k * np.log(lam) - lam - lgamma(k + 1) for k in x]))
    kept = estilab.run(estilab.Study(model=counts, grid={"n": 200, "lam": 1e6}, trials=100, keep=100)).kept
    assert kept["se"][0] == approx(np.sqrt(kept["value"][0] / 200), rel=0.01)


def test_a_negative_binomial_has_a_maximum_only_for_overdispersed_data():
    @estilab.model(unknown=["mu", "k"], bounds={"mu": (0, None), "k": (0, None)})
    def clumped(rng, n, mu, k):
        return rng.poisson(rng.gamma(k, mu / k, n))

    @clumped.log_likelihood
    def _(x, mu, k):
        return sum([lgamma(y + k) - lgamma(k) + k * np.log(k / (k + mu)) + y * np.log(mu / (k + mu)) for y in x])

    excess = estilab.estimator("k")(lambda x: x.var() - x.mean())  # Levin and Reeds (1977)
    grid = {"n": 20, "mu": 0.5, "k": 10}
    study = estilab.Study(model=clumped, estimators=["mle", excess], targets="k", grid=grid, trials=3000, keep=3000)
    k, over = estilab.run(study).kept["value"]
    assert np.isnan(k[over < -1e-9]).all() and np.isfinite(k[over > 0.02]).all()


def test_a_large_offset_keeps_the_bound():
    model = location_model(lambda rng, n: 1e-3 * rng.standard_normal(n), lambda d: -np.sum(d * d) / 2e-6)
    agree(bounds(model, {"n": 10, "loc": 1e9}), [1e-7])


def test_drawn_parameters_do_not_inflate_the_bound():
    @estilab.model(unknown=["beta"])
    def offset(rng, beta: np.ndarray, u):
        return beta + u + rng.laplace(0, 1, (10, 5))

    offset.log_likelihood(lambda x, beta, u: -np.abs(x - beta - u).sum())

    @offset.draw
    def u(rng):
        return rng.standard_normal()

    agree(bounds(offset, {"beta": [1, 2, 3, 4, 5]}), [0.1] * 5 + [0.5])


def test_a_ridge_that_misses_the_origin_and_levels_off_is_a_failure():
    @estilab.model(unknown=["a", "b"])
    def last_only(rng, a, b, count):
        return count * (np.arange(8) == 7)

    last_only.log_likelihood(lambda y, a, b: np.sum(y * (a + b * LINE) - np.exp(a + b * LINE)))
    with pytest.raises(estilab.InputError, match="failed all its first trials in every cell"):
        table(last_only, {"a": -1, "b": 1, "count": [1, 2, 3]}, 10)


def test_a_likelihood_whose_information_is_off_by_a_tenth_never_gets_a_bound():
    model = estilab.model(lambda rng, n, mu, v: mu + np.sqrt(v) * rng.standard_normal(n), unknown=["mu"])
    model.log_likelihood(lambda x, mu: -np.sum((x - mu) ** 2) / 2)
    found = bounds(model, {"n": 5, "mu": np.arange(40), "v": [0.8, 0.9, 1 / 1.1, 1, 1.1, 1.3]})
    assert found.crlb[found.v == 1].tolist() == approx([0.2] * 40)
    assert found.crlb[found.v != 1].isna().all() and found.crlb_reason[found.v != 1].str.contains("disagree").all()


def test_so_too_in_one_parameter_of_six_or_at_a_kink():
    @estilab.model(unknown=["beta"])
    def tied(rng, beta: np.ndarray, v):
        return np.cumsum(beta) + rng.standard_normal(6) * np.sqrt(np.array([1, 1, v, 1, 1, 1]))

    tied.log_likelihood(lambda x, beta: -np.sum((x - np.cumsum(beta)) ** 2) / 2)
    found = bounds(tied, {"beta": [1, 2, 3, 4, 5, 6], "v": [0.9, 1, 1.1]}).query("target == 'beta'")
    assert found.crlb.tolist() == approx([np.nan, 11, np.nan], nan_ok=True)
    laplace = estilab.model(lambda rng, n, loc, scale: rng.laplace(loc, scale, n), unknown=["loc"])
    laplace.log_likelihood(lambda x, loc: -np.abs(x - loc).sum())
    found = bounds(laplace, {"n": [5, 50], "loc": [0, 1, 2], "scale": [0.9, 1, 1.11]})
    assert found.crlb.isna().tolist() == (found.scale != 1).tolist()


@pytest.mark.parametrize(("origin", "unit"), [(2460000.5, 1), (1.7e9, 1), (2027, 1 / 365), (1e-3, 1e-9)])
def test_a_line_against_dates_is_identified(origin, unit):
    def times(origin, unit):
        return origin + unit * np.linspace(-15, 15, 30)

    @estilab.model(unknown=["a", "b"])
    def line(rng, a, b, origin, unit):
        return a + b * times(origin, unit) + rng.standard_normal(30)

    line.log_likelihood(lambda y, a, b, origin, unit: -np.sum((y - a - b * times(origin, unit)) ** 2) / 2)
    found, squares = bounds(line, {"a": 1, "b": 0.5, "origin": origin, "unit": unit}), 30 * times(0, unit).var()
    assert found.crlb.tolist() == approx([1 / 30 + origin**2 / squares, 1 / squares], rel=0.01)
    assert (30 * times(0, 1).var()) ** -0.5 == approx(0.02039, abs=1e-5)


@pytest.mark.parametrize("background", [0.001, 0.03])
def test_a_spot_of_photons_on_a_faint_background(background):
    u, v = (axis.ravel() for axis in np.meshgrid(np.arange(-5.0, 6), np.arange(-5.0, 6)))

    def rates(x, photons, background):
        return photons * np.exp(-((u - x) ** 2 + v**2) / 2) / (2 * np.pi) + background

    @estilab.model(unknown=["x", "photons", "background"])
    def spot(rng, x, photons, background):
        return rng.poisson(rates(x, photons, background))

    @spot.log_likelihood
    def _(counts, x, photons, background):
        return np.sum(counts * np.log(rates(x, photons, background)) - rates(x, photons, background))

    signal = rates(0.2, 1000, 0)
    slopes = np.array([signal * (u - 0.2), signal / 1000, np.ones(121)])
    expected = np.diag(np.linalg.inv(slopes / (signal + background) @ slopes.T))
    found = bounds(spot, {"x": 0.2, "photons": 1000, "background": background})
    assert np.all(np.abs(found.crlb - expected) < 4.5 * found.crlb_mcse + 0.002 * expected), (
        found.crlb_reason,
        expected,
    )


def test_a_rare_success_has_a_bound_and_a_moving_support_none():
    coin = estilab.model(lambda rng, n, p: 1.0 * (rng.random(n) < p), unknown=["p"])
    coin.log_likelihood(lambda x, p: np.sum(x * np.log(p) + (1 - x) * np.log(1 - p)))
    near(row(bounds(coin, {"n": 20, "p": 0.002})), crlb=0.002 * 0.998 / 20)
    shifted = estilab.model(lambda rng, n, loc, k: loc + rng.weibull(k, n), unknown=["loc"])
    shifted.log_likelihood(lambda x, loc, k: np.sum((k - 1) * np.log(x - loc) - (x - loc) ** k))
    assert bounds(shifted, {"n": [5, 50], "loc": [0, 1, 2], "k": [1, 1.5, 2]}).crlb.isna().all()


def test_heavy_tails_do_not_blur_the_check():
    @estilab.model(unknown=["b"])
    def skewed(rng, n, b, v):
        x = np.exp(1.5 * rng.standard_normal(n))
        return x, b * x + np.sqrt(v) * rng.standard_normal(n)

    skewed.log_likelihood(lambda d, b: -np.sum((d[1] - b * d[0]) ** 2) / 2)
    found = bounds(skewed, {"n": 10, "b": np.arange(8), "v": [1, 1.12]})
    assert found.crlb_reason.str.contains("disagree").tolist() == (found.v != 1).tolist()


def test_very_rare_events_and_extreme_units_get_their_bounds():
    counts = estilab.model(lambda rng, n, lam: rng.poisson(lam, n), unknown=["lam"])
    counts.log_likelihood(lambda x, lam: x.sum() * np.log(lam) - len(x) * lam)
    for _, found in bounds(counts, {"n": 10, "lam": [1e-4, 2e-4, 3e-4, 1e-3]}).iterrows():
        near(found, crlb=found.lam / 10)
    normal = estilab.model(lambda rng, mu, sd: mu + sd * rng.standard_normal(4), unknown=["mu"])
    normal.log_likelihood(lambda x, mu, sd: -np.sum(((x - mu) / sd) ** 2) / 2)
    agree(bounds(normal, {"mu": [0, 1e-200], "sd": [1, 1e60]}), [0.25, 0.25e120] * 2)


def test_the_search_finds_a_rival_peak_that_lies_off_the_axes():
    @estilab.model(unknown=["a", "b"])
    def lopsided(rng, n, a, b):
        return np.where(rng.random(n) < 0.3, a, b) + rng.standard_normal(n)

    lopsided.log_likelihood(
        lambda x, a, b: np.log(0.3 * np.exp(-((x - a) ** 2) / 2) + 0.7 * np.exp(-((x - b) ** 2) / 2)).sum()
    )
    found = table(lopsided, {"n": 100, "a": [-2, 3], "b": [2, -1]}, 300).query("abs(a - b) == 4")
    assert not found.failures.any() and np.all(found.rmse < 0.25)


def test_the_mle_of_a_trial_is_that_of_its_data_whatever_the_truth():
    anchors = np.array([[0.0, 0], [35, 1], [70, -1], [100, 0]])

    def ranges(p):
        return np.sqrt(((anchors - p) ** 2).sum(axis=1))

    @estilab.model(unknown=["p"])
    def position(rng, p: np.ndarray):
        return ranges(p) + rng.standard_normal(4)

    position.log_likelihood(lambda d, p: -np.sum((d - ranges(p)) ** 2) / 2)
    study = estilab.Study(model=position, grid={"p": [[50, 30], [50, -30]]}, trials=2000, keep=12)
    found = estilab.run(study)
    for side, y in enumerate((30, -30)):
        alone = [
            estilab.estimate(position, "mle", d, p=[0, 0])["p"].value for d in data_sets(study, 12, p=f"[50, {y}]")
        ]
        np.testing.assert_array_equal(found.kept["value"][3 * side : 3 * side + 2].T, alone)
    assert found.where(target="p")["rmse"] == approx([23.5, 23.5], abs=2.5)

    position.start(lambda d, p: p)
    with pytest.raises(estilab.InputError, match="would read the truth"):
        estilab.run(study)
