"""`mle` and `moments` on a law, against SciPy, statsmodels and closed forms."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import estilab
from helpers import near, row, table

TRUTHS = {
    "norm": {"loc": 1, "scale": 2},
    "expon": {"loc": 1, "scale": 2},
    "gamma": {"a": 2.5, "scale": 2},
    "beta": {"a": 2, "b": 5},
    "lognorm": {"s": 0.8, "scale": 2},
    "weibull_min": {"c": 1.5, "scale": 2},
    "t": {"df": 3, "loc": 1, "scale": 2},
    "chi2": {"df": 3, "scale": 2},
    "f": {"dfn": 5, "dfd": 8, "scale": 2},
    "laplace": {"loc": 1, "scale": 2},
    "logistic": {"loc": 1, "scale": 2},
    "cauchy": {"loc": 1, "scale": 2},
    "uniform": {"loc": 1, "scale": 2},
    "rayleigh": {"loc": 1, "scale": 2},
    "rice": {"b": 1.5, "scale": 2},
    "pareto": {"b": 2.5, "scale": 2},
    "genpareto": {"c": 0.2, "scale": 2},
    "genextreme": {"c": -0.1, "loc": 4, "scale": 1},
    "gumbel_r": {"loc": 1, "scale": 2},
    "vonmises": {"kappa": 0.5, "loc": 3.14},
    "invgauss": {"mu": 0.7, "scale": 2},
}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def values(estimates):
    assert all(estimate.converged for estimate in estimates.values())
    return {name: estimate.value for name, estimate in estimates.items()}


@pytest.mark.parametrize("name", TRUTHS)
def test_mle_reaches_scipys_likelihood_in_any_units(name):
    law, truth = getattr(stats, name), TRUTHS[name]
    for x in law.rvs(**truth, size=(3, 117), random_state=2027):
        peak = law.logpdf(
            x, *law.fit(x, **{f"f{key}": i for i, key in enumerate(("loc", "scale")) if key not in truth})
        ).sum()
        for unit in (1e-8, 1, 1e8) if "scale" in truth else [1]:
            found = values(estilab.estimate(law, "mle", x * unit, unknown=list(truth)))
            assert law.logpdf(x * unit, **found).sum() + len(x) * np.log(unit) > peak - 1e-8


def test_counts():
    x = stats.nbinom.rvs(3, 0.4, size=200, random_state=1)
    found = estilab.estimate(stats.nbinom, "mle", x)
    fit = sm.NegativeBinomial(x, np.ones(200)).fit(method="newton", disp=0)
    assert (1 / found["size"].value, found["size"].se / found["size"].value ** 2) == pytest.approx(
        (fit.params[1], fit.bse[1]), rel=1e-5
    )
    assert not estilab.estimate(stats.nbinom, "mle", [3, 4, 3, 4, 3])["size"].converged
    assert values(estilab.estimate(stats.geom, "mle", x + 1)) == pytest.approx({"p": 1 / (x.mean() + 1)})


@pytest.mark.parametrize(
    ("law", "x", "expected"), [(stats.poisson, [0, 0], 0), (stats.bernoulli, [1, 1], 1), (stats.geom, [1], 1)]
)
def test_a_peak_on_a_bound_is_an_answer_without_a_standard_error(law, x, expected):
    (estimate,) = estilab.estimate(law, "mle", x).values()
    assert estimate.converged and estimate.value == expected and np.isnan(estimate.se)


def test_infinite_degrees_of_freedom_leave_the_normals_fit():
    x = np.linspace(-1, 3, 21)
    found = values(estilab.estimate(stats.t, "mle", x))
    assert found == pytest.approx({"df": np.inf, "loc": 1, "scale": x.std()}, rel=1e-5)
    study = table(stats.t, {"n": 20, "df": 10, "loc": 0, "scale": 1}, 2000)
    assert row(study, target="df").failures > 500 and row(study, target="loc").failures == 0


def test_the_faults_of_large_parameters_and_of_kinks():
    for shape in (1e4, 1e9):
        found = row(table(stats.gamma, {"n": 400, "a": shape, "scale": 1e-3}, 4000), target="a")
        near(found, bias=shape * 3 / 397)
        assert found.failures == 0 and found.model_se == pytest.approx(shape * np.sqrt(2 / 400), rel=0.02)
    found = table(stats.poisson, {"n": 10, "mu": 1e8}, 20_000).iloc[0]
    near(found, bias=0, variance=1e7, coverage=0.95)
    found = estilab.estimate(stats.laplace, "mle", stats.laplace.rvs(size=1000, random_state=0))
    assert np.isnan(found["loc"].se) and found["scale"].se == pytest.approx(found["scale"].value / np.sqrt(1000))
    found = table(stats.vonmises, {"n": 200, "kappa": 0.5, "loc": 3.14}, 20_000)
    assert not found.failures.any() and row(found, target="loc").mse == pytest.approx(0.0412372, rel=0.1)


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.integers(2, 12))
def test_the_highest_of_a_cauchys_peaks(seed, n):
    x = stats.cauchy.rvs(scale=5, size=n, random_state=seed)
    found = estilab.estimate(stats.cauchy, "mle", x, unknown="loc")["loc"].value
    grid = (x + np.linspace(-1, 1, 201)[:, None]).ravel()
    assert stats.cauchy.logpdf(x, found).sum() > stats.cauchy.logpdf(x, grid[:, None]).sum(axis=1).max() - 1e-9


def test_one_start_takes_the_nearest_peak():
    x = np.array([-30, -29.9, -29.8, 0, 10, 20, 30])
    found = (
        estilab.estimate(stats.cauchy, "mle", x, unknown="loc", **options)["loc"].value
        for options in ({"starts": 1}, {})
    )
    assert list(found) == pytest.approx([0, -29.9], abs=0.1)


@pytest.mark.parametrize("name", ["gamma", "beta", "weibull_min", "genextreme", "lognorm", "rice", "t"])
def test_moments_match_the_samples(name):
    law, truth = getattr(stats, name), TRUTHS[name] | ({"df": 7} if name == "t" else {})
    x = law.rvs(**truth, size=3000, random_state=5) * (1e8 if "scale" in truth else 1)
    found = values(estilab.estimate(law, "moments", x, unknown=list(truth)))
    orders = "mvk" if name == "t" else "mvs"[: len(truth)]
    seen = {"m": x.mean(), "v": x.var(), "s": stats.skew(x), "k": stats.kurtosis(x)}
    assert list(law.stats(**found, moments=orders)) == pytest.approx([seen[order] for order in orders], rel=1e-5)


def test_the_moments_standard_error_is_the_delta_methods():
    found = row(table(stats.gamma, {"n": 20_000, "a": 3, "scale": 2}, 200, estimators="moments"), target="a")
    assert found.model_se == pytest.approx(np.sqrt(2 * 3 * 4 / 20_000), rel=0.02)


@estilab.model(unknown=["beta"])
def regression(beta: np.ndarray, design: np.ndarray, family):
    linear = design @ beta
    if family == "logistic":
        return stats.bernoulli(1 / (1 + np.exp(-linear)))
    if family == "poisson":
        return stats.poisson(np.exp(linear))
    return stats.norm(linear, 2.0)


@estilab.model(unknown=["beta", "b"])
def robust(beta: np.ndarray, b, design: np.ndarray):
    return stats.laplace(design @ beta, b)


def fitted(y, design, family):
    return estilab.estimate(regression, "mle", y, design=design, family=family, beta=np.zeros(design.shape[1]))["beta"]


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.sampled_from(["logistic", "poisson", "normal"]), st.sampled_from([1e-8, 1, 1e8]))
def test_regressions_in_any_units(seed, family, unit):
    rng = np.random.default_rng(seed)
    design = np.column_stack([np.ones(80), rng.normal(3, 1, (80, 3))])
    y = regression(np.array([-1, 0.5, -0.3, 0.2]), design, family).rvs(random_state=rng)
    links = {"logistic": sm.families.Binomial(), "poisson": sm.families.Poisson(), "normal": sm.families.Gaussian()}
    fit, units = (
        sm.GLM(y, design, links[family]).fit(tol=1e-13, scale=4.0 if family == "normal" else 1.0),
        np.array([1, unit, 1, 1]),
    )
    found = fitted(y, design * units, family)
    np.testing.assert_allclose(found.value * units / fit.bse, fit.params / fit.bse, atol=1e-5)
    np.testing.assert_allclose(found.se * units, fit.bse, rtol=1e-5)


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.sampled_from([1e-8, 1, 1e8]))
def test_laplace_noise_gives_the_least_absolute_deviations(seed, unit):
    rng = np.random.default_rng(seed)
    design, y = np.column_stack([np.ones(40), rng.normal(size=40), np.arange(40) % 2]), rng.laplace(3, 1, 40)
    sides = np.hstack([design, np.eye(40), -np.eye(40)])
    least = optimize.linprog([0] * 3 + [1] * 80, A_eq=sides, b_eq=y, bounds=[(None, None)] * 3 + [(0, None)] * 80).fun
    found = estilab.estimate(robust, "mle", y * unit, design=design, beta=np.zeros(3))
    assert found["beta"].converged and np.isnan(found["beta"].se).all()
    assert (np.abs(y - design @ found["beta"].value / unit).sum(), found["b"].value / unit * 40) == pytest.approx(
        (least, least), rel=1e-6
    )


def test_a_line_against_dates():
    days, y = np.linspace(-15, 15, 30), np.random.default_rng(0).normal(size=30)
    found = fitted(y + 3 * days, np.column_stack([np.ones(30), days + 2460000.5]), "normal")
    assert (found.value[1], found.se[1]) == pytest.approx(
        (3 + days @ y / (days @ days), 2 / np.sqrt(days @ days)), rel=1e-4
    )


def test_exactly_the_separated_samples_fail():
    rng, x = np.random.default_rng(3), np.linspace(-2, 2, 8)
    for y in (rng.random((60, 8)) < 1 / (1 + np.exp(-1.5 * x))).astype(int):
        is_separated = np.all(np.diff(y) >= 0) or np.all(np.diff(y) <= 0)
        assert fitted(y, np.column_stack([np.ones(8), x]), "logistic").converged != is_separated, y


@estilab.model(unknown=["p"])
def toa(p: np.ndarray, anchors: np.ndarray, sigma):
    return stats.norm(np.linalg.norm(anchors - p, axis=1), sigma)


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_ranging_takes_the_higher_of_two_mirrored_peaks(unit):
    anchors, rng = np.array([[0, 0], [35, 1], [70, -1], [100, 0.0]]), np.random.default_rng(1)
    for x in toa(np.array([50, 30]), anchors, 1).rvs((40, 4), random_state=rng):

        def residuals(p, x=x):
            return np.linalg.norm(anchors - p, axis=1) - x

        best = min(
            (optimize.least_squares(residuals, [50, y], xtol=1e-14) for y in (30, -30)), key=lambda fit: fit.cost
        )
        found = estilab.estimate(toa, "mle", x * unit, anchors=anchors * unit, sigma=unit, p=np.zeros(2))["p"]
        assert found.value / unit == pytest.approx(best.x, abs=1e-4)


def test_a_dispersion_of_zero_is_an_answer():
    model = estilab.model(
        lambda n, mu, d: estilab.iid(stats.nbinom(1 / d, 1 / (1 + d * mu)), n),
        unknown=["mu", "d"],
        bounds={"d": (0, None)},
    )
    found = row(table(model, {"n": 100, "mu": 5, "d": 0.02}, 1500), target="d")
    assert found.failures == 0 and found["mean"] == pytest.approx(0.0234, abs=4 * found.bias_mcse)
    assert found.missing_se / 1500 == pytest.approx(0.3, abs=0.05)


def test_two_edges_at_once():
    ends = estilab.model(lambda n, a, b: estilab.iid(stats.uniform(a, b - a), n), unknown=["a", "b"])
    x = np.random.default_rng(0).uniform(3, 8, 30)
    for model in (ends, stats.loguniform):
        found = values(estilab.estimate(model, "mle", x, **({} if model is ends else {"scale": 1})))
        assert found == pytest.approx({"a": x.min(), "b": x.max()}, rel=1e-5)


def test_rows_are_fitted_too():
    pair = estilab.model(
        lambda n, mu, a, b, c: estilab.iid(stats.multivariate_normal(mu * np.ones(2), [[a, c], [c, b]]), n),
        unknown=["mu", "a", "b", "c"],
    )
    x = stats.multivariate_normal([0, 0], [[2, 1.3], [1.3, 1]]).rvs(40, random_state=0)
    x, cov = x - x.mean(axis=0) + 5, np.cov(x.T, ddof=0)
    for unit in (1e-8, 1, 1e8):
        expected = {"mu": 5 * unit, "a": cov[0, 0] * unit**2, "b": cov[1, 1] * unit**2, "c": cov[0, 1] * unit**2}
        assert values(estilab.estimate(pair, "mle", x * unit)) == pytest.approx(expected, rel=1e-5, abs=0)
    genes = estilab.model(
        lambda total, p: stats.multinomial(total, [p * p, 2 * p * (1 - p), (1 - p) ** 2]), unknown="p"
    )
    found = estilab.estimate(genes, "mle", [10, 25, 15], total=50)["p"]
    assert (found.value, found.se) == pytest.approx((0.45, np.sqrt(0.45 * 0.55 / 100)), rel=1e-5)


@estilab.model(unknown=["p"])
def shares(p: np.ndarray, n):
    return stats.multinomial(n, np.append(p, 1 - p.sum()))


@pytest.mark.parametrize("counts", [[40, 60, 0], [4, 1, 0], [0, 0, 7], [0, 5, 0], [3, 0, 2], [1, 2, 3]])
def test_a_multinomials_peak_on_any_face_of_the_simplex(counts):
    found = estilab.estimate(shares, "mle", counts, n=sum(counts), p=np.zeros(2))["p"]
    assert found.converged and found.value == pytest.approx(np.array(counts[:2]) / sum(counts), abs=1e-7)


def test_a_fit_on_a_wall_has_an_infinite_divergence():
    found = table(shares, {"n": 5, "p": [0.2, 0.3]}, 1500, measures=["kl"]).iloc[0]
    outcomes = np.array([(a, b, 5 - a - b) for a in range(1, 4) for b in range(1, 5 - a)])
    chances, divergences = (
        stats.multinomial.pmf(outcomes, 5, [0.2, 0.3, 0.5]),
        stats.entropy([0.2, 0.3, 0.5], outcomes, axis=1),
    )
    assert found.failures == 0
    near(found, kl_infinite_rate=1 - chances.sum(), kl_finite=chances @ divergences / chances.sum())


def test_a_peak_on_a_slanted_wall():
    t, rng = np.arange(1.0, 11), np.random.default_rng(0)
    rising = estilab.model(lambda a, b: stats.poisson(a + b * np.arange(1.0, 11)), unknown=["a", "b"])
    for x in rng.poisson(t - 0.7, (30, 10)):
        # By the means at the two ends, the wall is a bound.
        best = optimize.minimize(
            lambda ends, x=x: -stats.poisson.logpmf(x, np.linspace(*ends, 10)).sum(), [1, 9], bounds=[(1e-13, None)] * 2
        )
        found = values(estilab.estimate(rising, "mle", x))
        assert stats.poisson.logpmf(x, found["a"] + found["b"] * t).sum() > -best.fun - 1e-7
    frontier = estilab.model(lambda a, b, s: stats.expon(a + b * np.arange(1.0, 11), s), unknown=["a", "b", "s"])
    for x in t + rng.exponential(size=(10, 10)):
        line = optimize.linprog([-10, -t.sum()], np.column_stack([t**0, t]), x, bounds=(None, None)).x
        expected = {"a": line[0], "b": line[1], "s": np.mean(x - line[0] - line[1] * t)}
        assert values(estilab.estimate(frontier, "mle", x)) == pytest.approx(expected, abs=1e-6)


def test_infinite_degrees_of_freedom_in_a_regression():
    line = estilab.model(lambda n, df, a, b, s: stats.t(df, a + b * np.arange(n), s), unknown=["df", "a", "b", "s"])
    found = table(line, {"n": 100, "df": 30, "a": 0, "b": 1, "s": 2}, 300)
    slope = row(found, target="b")
    assert slope.failures == slope.missing_se == 0 and row(found, target="df").failures > 100


def test_moments_heed_no_bounds():
    positive = estilab.model(lambda n, mu: estilab.iid(stats.norm(mu), n), unknown="mu", bounds={"mu": (0, None)})
    assert [estilab.estimate(positive, name, [-1, -2])["mu"].value for name in ("mle", "moments")] == pytest.approx(
        [0, -1.5]
    )


def test_a_censored_law_through_scipy():
    skewed = estilab.model(
        lambda n, a, s: estilab.censored(estilab.iid(stats.skewnorm(a, scale=s), n), 0.73, 2.88), unknown=["a", "s"]
    )
    x = stats.skewnorm.rvs(3, scale=2, size=200, random_state=3)
    data = stats.CensoredData(
        x[(x >= 0.73) & (x <= 2.88)], left=[0.73] * np.sum(x < 0.73), right=[2.88] * np.sum(x > 2.88)
    )
    a, _, s = stats.skewnorm.fit(data, 3, floc=0, scale=2)
    found = values(estilab.estimate(skewed, "mle", (x.clip(0.73, 2.88), (x >= 0.73) & (x <= 2.88))))
    assert found == pytest.approx({"a": a, "s": s}, rel=1e-3)
