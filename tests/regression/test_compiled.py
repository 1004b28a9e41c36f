"""The fits and the resampling, compiled into users' code and in studies."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

import estilab
from designs import drawn
from estilab import fit
from helpers import near, row, table
from spellings import both, check

pytestmark = pytest.mark.xdist_group("fits")
FIELDS = "f.coef, f.se, f.cov, f.df, f.p_value, f.converged, f.iterations, f.log_likelihood, f[-1].df, f[:1].se"
ESTIMATE = "(lambda e: (e.value, e.se, e.lower, e.upper, e.converged))"


class Sample(NamedTuple):
    X: np.ndarray
    y: np.ndarray


def cases(**options):
    singular, empty = (
        vars(drawn(2)) | {"X": drawn(2).X[:, [0, 1, 1]]},
        {key: x[:0] for key, x in vars(drawn(2)).items()},
    )
    found = [vars(drawn(0)), vars(drawn(3)), singular, empty, vars(drawn(1)) | {"X": drawn(1).X[1:]}]
    return [
        case | dict(zip(options, values, strict=True))
        for values in zip(*options.values(), strict=True)
        for case in found
    ] or found


def test_fits():
    check(f"(lambda f: ({FIELDS}))(fit.ols(X, y, weights, how))", cases(how=["model", "HC3", "HC9"]), rtol=0, atol=0)
    calls = [
        "fit.ols(X[:, 1], counts > 2, cluster=group).se",
        "fit.glm(X, event, 'binomial', firth=True).se",
        "fit.cox(X[:, 1:], time, event, ties='breslow')[0].se",
        "fit.survival(X[:, 1:], time, event).scale",
        "fit.mixed(X, y, group).group_variance",
        "fit.ols(X, y)[3].value",
    ]
    check(", ".join(calls[:-1]), cases(), rtol=0, atol=0)
    with pytest.raises(IndexError):
        both(calls[-1], "X, y")[1](drawn(0).X, drawn(0).y)
    chosen = cases(family=["poisson", "negative_binomial", "poisson"], how=["log", "log", "logit"])
    check("fit.glm(X, counts, family, how, offset=offset).se", chosen, rtol=0, atol=0)


def test_own_objectives():
    calls = [
        "fit.maximum(lambda b: -np.sum((y - b[0]) ** 2) / 2 / b[1] ** 2 - len(y) * np.log(b[1]), [0, 1]).se",
        "fit.least_squares(lambda b, X, y: y - np.exp(X @ b), np.zeros(X.shape[1]), args=(X, positive)).se",
    ]
    check(", ".join(calls), cases()[:3], rtol=1e-6)


@pytest.mark.parametrize(
    "call",
    [
        f"{ESTIMATE}(estilab.bootstrap(np.mean, d.y, rng, 99, method))",
        f"{ESTIMATE}(estilab.bootstrap(lambda s: fit.ols(s.X, s.y), d, rng, method=method, resamples=99, level=0.8))",
        "estilab.permutation_test(lambda a, b: np.median(a[:, 2]) - b[:, 2].mean(), d.X[:9], d.X[9:], rng).p_value",
    ],
)
def test_resampling(call):
    for method in ("percentile", "basic", "bca", "studentized"):
        d = Sample(drawn(3).X, drawn(3).y)
        expected, found = (function(d, np.random.default_rng(1), method) for function in both(call, "d, rng, method"))
        np.testing.assert_allclose(np.r_[found], np.r_[expected], rtol=1e-10)


@estilab.model(unknown=["beta"])
def line(rng, n, beta: np.ndarray, missing):
    X = np.column_stack([np.ones(n), np.arange(n)])
    return Sample(X, X @ beta + rng.normal(size=n) + (np.nan if rng.random() < missing else 0))


@pytest.mark.parametrize("jit", [True, False])
def test_a_study_has_the_exact_t_interval_and_counts_its_failures(jit):
    whole = estilab.estimator("beta", jit=jit)(lambda d: fit.ols(d.X, d.y))
    trials = 100_000 if jit else 3000
    found = table(line, {"n": 4, "beta": [1, 0.8], "missing": 0.1}, trials, estimators=[whole], null=0)
    slope, critical = row(found, target="beta[1]"), stats.t.ppf(0.975, 2)
    power = stats.nct.sf(critical, 2, 0.8 * 5**0.5) + stats.nct.cdf(-critical, 2, 0.8 * 5**0.5)
    near(slope, bias=0, variance=0.2, coverage=0.95, rejection_rate=power)
    assert slope["failures"] == pytest.approx(0.1 * trials, abs=4.5 * np.sqrt(0.09 * trials))


def test_a_permutation_test_has_its_exact_size():
    @estilab.estimator("mu")
    def permuted(x, rng):
        return estilab.permutation_test(lambda a, b: a.mean() - b.mean(), x[:12], x[12:], rng, resamples=39)

    near(row(table("gaussian", {"n": 30, "mu": 0, "sigma": 1}, 100_000, estimators=[permuted])), rejection_rate=0.05)
