"""Each fit against statsmodels or R, to six digits, on seeded designs."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

from designs import FITS, SEEDS, drawn
from estilab import InputError, fit

pytestmark = pytest.mark.xdist_group("fits")  # so that one process compiles them
FROM_R = json.loads(FITS.read_text())
DATA = [drawn(seed) for seed in SEEDS]
LINKS = {"logit": "Logit", "probit": "Probit", "cloglog": "CLogLog", "log": "Log", "identity": "Identity"}
LINKS |= {"sqrt": "Sqrt", "inverse": "InversePower"}


def agrees(ours, coef, se, log_likelihood=None):
    assert ours.converged
    np.testing.assert_allclose(ours.se, se, rtol=5e-7)
    assert np.all(abs(ours.coef - coef) <= 5e-7 * np.maximum(abs(np.asarray(coef)), 0.01 * ours.se)), (ours, coef)
    if log_likelihood is not None:
        assert ours.log_likelihood == pytest.approx(log_likelihood, rel=1e-8)


def agrees_with_r(ours, theirs):
    agrees(ours, theirs["coef"], theirs["se"], theirs.get("log_likelihood"))


def fails(ours):
    assert not ours.converged and not ours[0].converged
    assert np.isnan([*ours.coef, *ours.se, *ours.cov.ravel(), *ours.p_value, ours.log_likelihood]).all()


def their_glm(d, y, family, link, offset, **covariance):
    kind = getattr(sm.families, family.title())(getattr(sm.families.links, LINKS[link])())
    model = sm.GLM(y, d.X, kind, offset=offset)
    start = np.eye(d.X.shape[1])[0] * kind.link(y.mean())  # its own may lead to a mean below 0
    return model.fit(model.fit(start, method="newton", disp=0).params, tol=0, maxiter=30, **covariance)


EVERY_FIT = {
    "ols": lambda X, d: fit.ols(X, d.y, d.weights, "HC3"),
    "clustered": lambda X, d: fit.ols(X, d.y, cluster=d.group),
    "logistic": lambda X, d: fit.glm(X, d.binary, "binomial", offset=d.offset),
    "firth": lambda X, d: fit.glm(X, d.separated, "binomial", firth=True),
    "gamma": lambda X, d: fit.glm(X, d.positive, "gamma"),
    "negative_binomial": lambda X, d: fit.glm(X, d.counts, "negative_binomial", cov="HC0"),
    "mixed": lambda X, d: fit.mixed(X, d.y, d.group),
    "cox": lambda X, d: fit.cox(X[:, 1:], d.time, d.event),
    "survival": lambda X, d: fit.survival(X[:, 1:], d.time, d.event),
}


@pytest.mark.parametrize("cov", ["model", "HC0", "HC1", "HC2", "HC3"])
def test_least_squares(cov):
    for d in DATA:
        for weights in (None, d.weights):
            model = sm.WLS(d.y, d.X, 1.0 if weights is None else weights)
            theirs = model.fit(cov_type=cov.replace("model", "nonrobust"), use_t=True)
            ours = fit.ols(d.X, d.y, weights=weights, cov=cov)
            agrees(ours, theirs.params, theirs.bse, theirs.llf)
            np.testing.assert_allclose(ours.cov, theirs.cov_params(), rtol=1e-8)
            np.testing.assert_allclose(ours.p_value, theirs.pvalues, rtol=1e-8)
            assert (ours.df, ours[1].df, ours.dispersion) == pytest.approx((*[theirs.df_resid] * 2, theirs.scale))


@pytest.mark.parametrize("cov", [None, "HC0", "HC1"])
def test_clusters(cov):
    for d in DATA:
        asked = {"cov_type": "cluster", "cov_kwds": {"groups": d.group + 30, "use_correction": cov != "HC0"}}
        theirs = sm.WLS(d.y, d.X, d.weights).fit(use_t=True, **asked)
        for labels in (d.group, [f"school {g}" for g in d.group], pd.Series(d.group, dtype="category")):
            ours = fit.ols(d.X, d.y, d.weights, cov, labels)
            agrees(ours, theirs.params, theirs.bse)
            np.testing.assert_allclose(ours.p_value, theirs.pvalues, rtol=1e-8)
        for y, family, link in (
            (d.binary, "binomial", "probit"),
            (d.counts, "poisson", "log"),
            (d.positive, "gamma", "log"),
        ):
            theirs = their_glm(d, y, family, link, d.offset, **asked)
            agrees(fit.glm(d.X, y, family, link, d.offset, cov=cov, cluster=d.group), theirs.params, theirs.bse)


def test_a_row_of_no_weight_is_as_good_as_absent():
    for d, theirs in zip(DATA, FROM_R, strict=True):
        agrees_with_r(fit.ols(d.X, d.y, d.weights * (d.weights > 1)), theirs["zero_weights"])
        kept = (d.weights > 1) & (d.group != 0)
        for cov, groups in (("HC1", None), ("HC3", None), ("HC1", d.group)):
            ours = fit.ols(d.X, d.y, d.weights * kept, cov, groups)
            fewer = fit.ols(d.X[kept], d.y[kept], d.weights[kept], cov, None if groups is None else groups[kept])
            agrees(ours, fewer.coef, fewer.se)
            assert ours.df == fewer.df


@pytest.mark.filterwarnings("ignore:The .* link function does not respect")
@pytest.mark.parametrize(
    ("family", "outcome", "links"),
    [
        ("binomial", "binary", "logit probit cloglog log identity"),
        ("poisson", "counts", "log identity sqrt"),
        ("gamma", "positive", "inverse log identity"),
    ],
)
def test_generalised_linear_models(family, outcome, links):
    for link in links.split():
        can_end_on_an_edge = link == "identity" or (family, link) in (("binomial", "log"), ("poisson", "sqrt"))
        for d in [d for d in DATA if d.X.shape[1] == 2] if can_end_on_an_edge else DATA:
            y, offset = getattr(d, outcome), d.offset / (10 if can_end_on_an_edge else 1)
            for cov in ("model", "HC0"):
                theirs = their_glm(d, y, family, link, offset, cov_type=cov.replace("model", "nonrobust"))
                ours = fit.glm(d.X, y, family, None if link == links.split()[0] else link, offset, cov=cov)
                agrees(ours, theirs.params, theirs.bse, theirs.llf)
                assert ours.dispersion == pytest.approx(theirs.scale)


def test_negative_binomial():
    for d in DATA:
        for asked, own in (
            ({}, {}),
            ({"cov_type": "cluster", "cov_kwds": {"groups": d.group + 30}}, {"cluster": d.group}),
        ):
            model = sm.NegativeBinomial(d.counts, d.X, offset=d.offset)
            theirs = model.fit(model.fit(disp=0, maxiter=200).params, "newton", tol=1e-13, disp=0, **asked)
            ours = fit.glm(d.X, d.counts, "negative_binomial", offset=d.offset, **own)
            agrees(ours, theirs.params[:-1], theirs.bse[:-1], theirs.llf)
            assert ours.dispersion == pytest.approx(theirs.params[-1], rel=1e-7)
        theirs, ours = their_glm(d, d.binary, "poisson", "log", None), fit.glm(d.X, d.binary, "negative_binomial")
        agrees(ours, theirs.params, theirs.bse, theirs.llf)  # these vary less than Poisson's, so α is on its bound
        assert ours.dispersion == 0


def test_a_peak_at_no_overdispersion_does_not_hide_a_higher_one():
    X, y = sm.add_constant([0.0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 6]), [0, 0, 7, 1, 0, 12, 1, 3, 2, 25, 900]
    theirs = sm.NegativeBinomial(y, X).fit([0.5, 1, 1], "newton", tol=1e-13, disp=0)
    agrees(fit.glm(X, y, "negative_binomial"), theirs.params[:2], theirs.bse[:2], theirs.llf)


def test_firths_fit_is_the_highest_peak_on_a_grid():
    rng, grid = np.random.default_rng(3), np.stack(np.meshgrid(*[np.linspace(-5, 5, 81)] * 2), axis=-1).reshape(-1, 2)

    def penalised(beta, X, y):
        eta = beta @ X.T
        information = np.einsum("gi,ia,ib->gab", special.expit(eta) * special.expit(-eta), X, X)
        return (y * eta - np.logaddexp(0, eta)).sum(axis=1) + np.linalg.slogdet(information)[1] / 2

    for _ in range(150):
        X = sm.add_constant(rng.lognormal(0, 1.5, 20))
        y = rng.random(20) < special.expit(X @ [-1, 1])
        ours = fit.glm(X, y, "binomial", firth=True).coef
        assert penalised(ours[None], X, y) >= penalised(grid, X, y).max()


@pytest.mark.parametrize("unit", [1e-12, 1e7, 1e9, 1e12])
def test_a_poisson_fit_to_amounts_does_not_hang_on_their_unit(unit):
    for d in DATA * 5:
        y = d.positive**3 * np.random.default_rng(len(d.y)).lognormal(size=len(d.y)) * (unit := 1.01 * unit)
        theirs = sm.GLM(y / unit, d.X, sm.families.Poisson()).fit(tol=1e-13, cov_type="HC0")
        agrees(
            fit.glm(d.X, y, "poisson", cov="HC0"), theirs.params + np.log(unit) * np.eye(d.X.shape[1])[0], theirs.bse
        )


def test_cox_where_risks_span_more_than_floats_do():
    def slope_and_information(beta, x, time, event):
        slope = information = 0
        for t in set(time[event]):
            at_risk, tied = time >= t, (time == t) & event
            for share in np.arange(tied.sum()) / tied.sum():
                weights = special.softmax(beta * x[at_risk] + np.log1p(-share * tied[at_risk]))
                mean = weights @ x[at_risk]
                slope, information = slope + x[tied].mean() - mean, information + weights @ (x[at_risk] - mean) ** 2
        return slope, information

    rng = np.random.default_rng(4)
    for _ in range(10):
        x = np.r_[rng.normal(size=30), np.repeat(rng.uniform(-9000, 9000, 6), 2) + rng.normal(size=12)]
        time, event = stats.rankdata((rng.gumbel(size=42) - x / 2).round()), rng.random(42) < 0.8
        beta = optimize.brentq(lambda b: slope_and_information(b, x, time, event)[0], 0.05, 3, xtol=1e-13)  # noqa: B023
        agrees(fit.cox(x, time, event), [beta], [slope_and_information(beta, x, time, event)[1] ** -0.5])


@pytest.mark.parametrize("seed", SEEDS)
def test_against_r(seed):
    d, theirs = DATA[seed], FROM_R[seed]
    for cov in ("HC1", "HC2", "HC3"):
        agrees_with_r(fit.glm(d.X, d.binary, "binomial", offset=d.offset, cov=cov), theirs[cov])
    for name, y in (("firth", d.binary), ("separated", d.separated), ("firth_counts", d.counts)):
        family = "poisson" if y is d.counts else "binomial"
        agrees_with_r(fit.glm(d.X, y, family, offset=d.offset, firth=True), theirs[name])
    agrees_with_r(fit.cox(d.X[:, 1:], d.time, d.event), theirs["cox"])
    for baseline in ("weibull", "exponential"):
        ours = fit.survival(d.X[:, 1:], d.time, d.event, baseline)
        agrees_with_r(ours, theirs[baseline])
        assert (ours.shape, ours.scale) == pytest.approx((theirs[baseline]["shape"], theirs[baseline]["scale"]))
    ours = fit.mixed(d.X, d.y, d.group)
    agrees_with_r(ours, theirs["mixed"])
    assert [ours.group_variance, ours.residual_variance] == pytest.approx(theirs["mixed"]["variances"], rel=1e-6)
    assert (ours[0].df, ours[1].df) == (len(set(d.group)) - 1, theirs["mixed"]["within_df"])


def test_some_of_those_variances_are_on_their_bound():
    assert 0 < sum(theirs["mixed"]["variances"][0] == 0 for theirs in FROM_R) < len(FROM_R)


def test_a_balanced_cluster_trial_is_the_t_test_of_its_means():
    rng, group = np.random.default_rng(1), np.repeat(np.arange(12), 7)
    for spread in (1, 1e4):
        y = spread * rng.normal(size=12)[group] + rng.normal(size=84)
        ours, means = fit.mixed(np.column_stack([np.ones(84), group % 2]), y, group), y.reshape(12, 7).mean(axis=1)
        assert (ours.df, ours.p_value[1]) == pytest.approx((10, stats.ttest_ind(means[::2], means[1::2]).pvalue))


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_cox(ties):
    for d in DATA:
        for time in (d.time, d.time + d.weights / 100, np.ceil(d.time / 3)):
            theirs = sm.PHReg(time, d.X[:, 1:], d.event, ties=ties).fit(tol=1e-13)
            agrees(fit.cox(d.X[:, 1:], time, d.event, ties), theirs.params, theirs.bse, theirs.llf)


@pytest.mark.parametrize("name", EVERY_FIT)
@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from(SEEDS), st.lists(st.integers(-30, 30), min_size=4, max_size=4), st.sampled_from([0, 2027, 1e7]))
def test_no_mean_or_scale_of_a_column_costs_digits(name, seed, powers, mean):
    d = DATA[seed]
    k = d.X.shape[1] - 1
    X, scales = (d.X * 2**20).round() / 2**20, 10.0 ** np.array(powers[:k])
    plain, hard = EVERY_FIT[name](X, d), EVERY_FIT[name](np.column_stack([X[:, 0], (X[:, 1:] + mean) * scales]), d)
    np.testing.assert_allclose(hard.se[-k:] * scales, plain.se[-k:], rtol=5e-7)
    np.testing.assert_allclose(hard.coef[-k:] * scales / plain.se[-k:], plain.coef[-k:] / plain.se[-k:], atol=5e-7)


@pytest.mark.parametrize("name", EVERY_FIT)
def test_a_singular_design_or_nan_fails(name):
    d, fitted = drawn(3), EVERY_FIT[name]
    far = d.X[:, 2:4] + 1e6
    for extra in (d.X[:, 2] / 3 - d.X[:, 3], 1 - d.X[:, 1], 0 * d.y, np.where(d.y == d.y[5], np.nan, d.y)):
        fails(fitted(np.column_stack([d.X, extra]), d))
    fails(fitted(np.column_stack([d.X[:, :2], far, d.X[:, 2] - d.X[:, 3]]), d))
    for rows in (0, 1, 3):
        few = type(d)(**{key: x[:rows] for key, x in vars(d).items()})
        fails(fitted(few.X, few))
    failed = 0
    for key in vars(d).keys() - {"X"}:
        spoilt = type(d)(**vars(d) | {key: np.where(np.arange(len(d.y)) == 5, np.nan, getattr(d, key))})
        if not np.array_equal(fitted(d.X, spoilt).se, fitted(d.X, d).se):
            fails(fitted(d.X, spoilt))
            failed += 1
    assert failed == {"cox": 2, "survival": 2, "firth": 1, "gamma": 1, "negative_binomial": 1}.get(name, 2)


def _has_a_direction(rises, level=None):
    """Whether some β makes all these rows at least 0, and one of them more, and leaves the `level` ones at 0."""
    zeros = None if level is None else np.zeros(len(level))
    return optimize.linprog(-rises.sum(axis=0), -rises, np.zeros(len(rises)), level, zeros, (-1, 1)).fun < -1e-7


@pytest.mark.parametrize("name", ["logit", "probit", "cloglog", "poisson", "exponential", "cox"])
def test_a_fit_converges_exactly_where_a_linear_programme_finds_no_separation(name):
    rng, verdicts = np.random.default_rng(7), []
    while len(verdicts) < 300:
        n = rng.integers(5, 22)
        X = np.column_stack([np.ones(n), rng.random(n) < 0.3, rng.normal(size=n).round(rng.integers(3))])
        y, time = (
            (rng.random(n) < special.expit(X @ [-0.5, 1, 2])) * 1.0,
            np.ceil(9 * rng.exponential(np.exp(-X[:, 2]))),
        )
        if np.linalg.matrix_rank(X) < 3 or not y.any():
            continue
        if name == "cox":
            gaps = np.array([X[i, 1:] - X[j, 1:] for i in np.flatnonzero(y) for j in np.flatnonzero(time >= time[i])])
            ours, is_endless = fit.cox(X[:, 1:], time, y), _has_a_direction(gaps) or np.linalg.matrix_rank(gaps) < 2
        elif name in ("poisson", "exponential"):
            ours = fit.glm(X, 3 * y, name) if name == "poisson" else fit.survival(X[:, 1:], time, y, name)
            is_endless = not y.all() and _has_a_direction(-X[y == 0], X[y > 0])
        else:
            ours, is_endless = fit.glm(X, y, "binomial", name), _has_a_direction(X * (2 * y - 1)[:, None])
            assert fit.glm(X, y, "binomial", firth=True).converged
        if name == "probit" and not (
            ours.converged or is_endless
        ):  # its tails are so thin that a peak can be all but flat
            assert sm.Probit(y, X).fit(disp=0, maxiter=200).bse.max() > 1000
        else:
            assert ours.converged != is_endless, (X, y, time)
        verdicts.append(is_endless)
    assert 30 < sum(verdicts) < 270


def test_a_far_outlier_that_fits_is_not_separation():
    d = drawn(2)
    y = (d.X[:, 2] + d.y / 2 > 0) * 1.0
    theirs = sm.Logit(y, d.X).fit(disp=0, tol=1e-13)
    agrees(fit.glm(np.vstack([d.X, [1, 0, 1e5, 0]]), np.append(y, 1), "binomial"), theirs.params, theirs.bse)
    rng = np.random.default_rng(5)
    for _ in range(200):
        X = sm.add_constant(rng.lognormal(0, 3, (300, 2)))
        y = rng.random(300) < special.expit(X @ [-1, -9, -3])
        assert fit.glm(X, y, "binomial").converged != _has_a_direction(
            X * (2 * y - 1)[:, None] / X.max(axis=1)[:, None]
        )


def test_no_standard_error_is_made_of_rounding():
    d = drawn(1)
    exact, alone = fit.ols(d.X[:3] + np.eye(3), d.y[:3]), np.column_stack([d.X, d.y == d.y[0]])
    np.testing.assert_allclose(exact.coef, np.linalg.solve(d.X[:3] + np.eye(3), d.y[:3]))
    assert np.isnan([*exact.se, *fit.ols(alone, d.y, cov="HC3").se, *fit.ols(d.X, d.y, cluster=0 * d.y).se]).all()


def test_own_likelihood():
    def logistic(beta, X, y):
        return (y * (X @ beta) - np.logaddexp(0, X @ beta)).sum()

    for d in DATA:
        theirs, start = sm.Logit(d.binary, d.X).fit(disp=0, tol=1e-13), np.zeros(d.X.shape[1])
        agrees(fit.maximum(logistic, start, (d.X, d.binary)), theirs.params, theirs.bse, theirs.llf)
        fails(fit.maximum(logistic, start, (d.X, d.separated)))
        rate, n = 1 / (1e6 * d.positive.mean()), len(d.y)
        ours = fit.maximum(lambda r, x: len(x) * np.log(r[0]) - r[0] * x.sum(), 1.0, 1e6 * d.positive)
        agrees(ours, [rate], [rate / np.sqrt(n)])


@pytest.mark.parametrize("noise", [0.3, 1e-6])
@pytest.mark.parametrize("unit", [1.0, 1e-9, 1e9])
def test_own_residuals(noise, unit):
    def decay(t, a, k, c):
        return a * np.exp(-k * t) + c

    def slopes(t, a, k, c):
        return np.column_stack([np.exp(-k * t), -a * t * np.exp(-k * t), np.ones(len(t))])

    for d in DATA:
        t, units = d.weights, np.array([1, 1 / unit, 1])
        y = decay(t, 9, 0.7, 100) + noise * d.offset
        coef, cov = optimize.curve_fit(decay, t, y, [9, 0.7, 100], jac=slopes, xtol=1e-15, ftol=1e-15, gtol=1e-15)
        ours = fit.least_squares(lambda theta, t, y: y - decay(t, *theta), units * [5, 0.3, 95], (t * unit, y))
        agrees(ours, coef * units, np.sqrt(np.diag(cov)) * units)
        assert ours.df == len(y) - 3


def test_own_residuals_without_noise_or_without_a_minimum():
    t = np.linspace(0, 3, 20)
    np.testing.assert_allclose(
        fit.least_squares(lambda b: 2 * np.exp(-t) - b[0] * np.exp(b[1] * t), [1, 0]).coef, [2, -1]
    )
    fails(fit.least_squares(lambda b: np.sin(t) - b[0] * b[1] * t, [1, 2]))
    fails(fit.least_squares(lambda b: -1 - t - np.exp(b[0]), [0]))
    fails(fit.least_squares(lambda b: np.where(t > 1, np.nan, t) - b[0], [0]))


def test_a_mistake_in_an_objective_is_raised():
    with pytest.raises(IndexError):
        fit.maximum(lambda b: -(b[1] ** 2), [1.0])
    with pytest.raises(KeyError), warnings.catch_warnings(action="error"):
        fit.least_squares(lambda b: b - 5 if b[0] < 2 else {}[0], [1.0])


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        ("ols(X, y[1:])", "y must be a vector with one value for each row of X"),
        ("ols(X, y[:, None])", "y must be a vector"),
        ("ols(X[None], y)", "X must be a matrix"),
        ("ols(X * 1j, y)", "X must hold real numbers"),
        ("ols(X, y, weights=y[:0])", "weights must be a vector"),
        ("ols(X, y, weights=y)", "weights must not be negative"),
        ("ols(X, y, cluster=group[1:])", "cluster must be a vector"),
        ("ols(X, y, cov='HC4')", "cov must be 'model', 'HC0'"),
        ("ols(X, y, cov='HC3', cluster=group)", "with cluster, cov must be"),
        ("glm(X, y, 'normal')", "family must be 'binomial'"),
        ("glm(X, counts, 'poisson', 'logit')", "link must suit the family"),
        ("glm(X, counts, 'poisson', offset=y[1:])", "offset must be a vector"),
        ("glm(X, counts, 'binomial')", "y must lie from 0 to 1"),
        ("glm(X, counts, 'gamma')", "y must be above 0"),
        ("glm(X, y, 'poisson')", "y must not be negative"),
        ("glm(X, binary, 'binomial', 'probit', firth=True)", "firth needs"),
        ("cox(y, time[1:], event)", "time must be a vector"),
        ("cox(y, time, event + 1)", "event must be true or 1"),
        ("cox(y, time, event, 'exact')", "ties must be"),
        ("survival(y, time - 1, event)", "time must be above 0"),
        ("survival(y, time, event, 'gompertz')", "baseline must be"),
        ("mixed(X, y, group[1:])", "group must be a vector"),
        ("maximum(lambda b: b * b, [1, 2])", "f must return one number"),
    ],
)
def test_an_error_names_the_argument(call, complaint):
    with pytest.raises(InputError, match=complaint):
        eval(f"fit.{call}", {"fit": fit} | vars(DATA[2]))
