"""Models that return the law of their data, from the study to the table."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import special, stats

import estilab
from estilab.study.plan import Plan
from helpers import cli, identical, near, row, table, write

WEIBULL = {"model": "scipy.stats:weibull_min", "grid": {"n": 20, "c": 3, "scale": 2}}


def _lifetimes(n, shape, scale, end):
    return estilab.censored(estilab.iid(stats.weibull_min(shape, scale=scale), n), above=end)


lifetimes = estilab.model(_lifetimes, unknown=["shape", "scale"])
LIFETIMES = {"model": lifetimes, "grid": {"n": 30, "shape": 1.5, "scale": 2, "end": 2.5}}


def _line(a, b, t: np.ndarray, noise="normal"):
    if noise == "normal":
        return stats.norm(a + b * t, 0.5)
    return stats.logistic(a + b * t, scale=0.3)


line = estilab.model(_line, unknown=["a", "b"], name="line")
LINE = {"model": line, "grid": {"a": 1, "b": 2, "t": np.arange(8.0), "noise": ["normal", "logistic"]}}


@estilab.model(unknown=["phase"], period={"phase": 2 * np.pi})
def carrier(n, phase, gain):
    return estilab.complex_normal(gain * np.exp(1j * phase) * np.ones(n), 0.5)


@carrier.draw
def phase(rng):
    return rng.uniform(-np.pi, np.pi)


@estilab.estimator("phase")
def angle(x):
    return np.angle(x.sum())


CARRIER = {"model": carrier, "grid": {"n": 19, "gain": 1}, "estimators": [angle, "mle"]}


def ignoring(target):
    return estilab.estimator(target, jit=False, name="ignoring")(lambda x: 0.0)


def data_of(function, **grid):
    study = estilab.Study(model=estilab.model(function, name="m"), estimators=[ignoring("n")], grid=grid, trials=1)
    return estilab.replay(study, 0).data


class Visit(NamedTuple):
    counts: np.ndarray
    times: np.ndarray
    signal: np.ndarray
    reading: np.ndarray


def test_the_data_have_the_laws_shapes_and_types():
    def visit(n):
        times = estilab.censored(stats.expon(scale=np.ones(n)), below=0.5, above=1.5)
        signal = estilab.complex_normal(np.zeros((n, 1)), [1.0, 4.0])
        return Visit(estilab.iid(stats.poisson([[1, 2, 30]]), n), times, signal, stats.norm(5, 1e-9))

    counts, (value, observed), signal, reading = data = data_of(visit, n=40_000)
    assert type(data).__name__ == "Visit" and data.times._fields == ("value", "observed")
    assert (counts.shape, counts.dtype, observed.dtype, signal.shape) == ((40_000, 1, 3), np.int64, bool, (40_000, 2))
    assert reading == pytest.approx(5) and np.array_equal(observed, (value > 0.5) & (value < 1.5))
    assert counts.mean(axis=0)[0] == pytest.approx([1, 2, 30], rel=0.02)
    assert [np.mean(value == 0.5), np.mean(value == 1.5)] == pytest.approx([1 - np.exp(-0.5), np.exp(-1.5)], abs=0.01)
    assert np.mean(abs(signal) ** 2, axis=0) == pytest.approx([1, 4], rel=0.02)
    assert np.abs(np.mean(signal**2, axis=0)).max() < 0.12


def test_rows_follow_their_laws():
    cov, hermitian, n = (
        np.array([[2, -0.9, 0], [-0.9, 1, 0.3], [0, 0.3, 1]]),
        np.array([[2, 0.5 + 1j], [0.5 - 1j, 1]]),
        200_000,
    )

    def rows(n):
        laws = stats.multivariate_normal([1, 2, 3], cov), estilab.complex_normal([1j, 2], cov=hermitian)
        return estilab.iid((*laws, stats.multinomial([4, 900], [0.2, 0, 0.3, 0.5])), n)

    real, circular, counts = data_of(rows, n=n)
    gaps = real - [1, 2, 3]
    assert stats.kstest(np.sum(gaps @ np.linalg.inv(cov) * gaps, axis=1), stats.chi2(3).cdf).pvalue > 1e-4
    np.testing.assert_allclose(np.cov(real.T), cov, atol=0.025)
    gaps = circular - [1j, 2]
    np.testing.assert_allclose(gaps.T @ gaps.conj() / n, hermitian, atol=0.02)
    np.testing.assert_allclose(gaps.T @ gaps / n, 0, atol=0.03)
    outcomes, seen = np.unique(counts[:, 0], axis=0, return_counts=True)
    assert stats.chisquare(seen, n * stats.multinomial.pmf(outcomes, 4, [0.2, 0, 0.3, 0.5])).pvalue > 1e-4
    assert np.all(counts[:, 1].sum(axis=1) == 900) and counts[:, 1].var(axis=0) == pytest.approx(
        [144, 0, 189, 225], rel=0.015
    )


def test_a_named_law_is_the_model_that_one_would_write():
    found = table("scipy.stats:expon", {"n": 10, "scale": 2}, estimators=["mle", "moments"], measures=["kl"])
    kl = special.digamma(10) - np.log(10) + 10 / 9 - 1
    for name in ("mle", "moments"):
        near(row(found, estimator=name), bias=0, variance=0.4, kl=kl, log_loss=kl + 1 + np.log(2))
    assert list(found.crlb) == pytest.approx([0.4, 0.4], rel=1e-10)
    identical(
        estilab.run(estilab.Study(**WEIBULL, trials=500)),
        estilab.run(estilab.Study(**WEIBULL | {"model": stats.weibull_min}, trials=500)),
    )
    near(row(table("SciPy.Stats:BINOM", {"n": 5, "size": 4, "p": 0.3}), target="p"), bias=0, variance=0.21 / 20)


def test_a_text_axis_may_choose_the_family():
    found, t = table(**LINE, trials=20_000, measures=["kl", "biased_bound"]), np.arange(8.0)
    slope = row(found, noise="normal", target="b")
    near(slope, bias=0, variance=0.25 / 42, coverage=0.95, kl=1, biased_bound=0.25 / 42)
    assert row(found, noise="logistic", target="b").crlb == pytest.approx(3 * 0.09 / t.var() / 8, rel=1e-9)
    assert not found.failures.any()


@pytest.mark.parametrize("study", [LIFETIMES, LINE], ids=["direct", "mapped"])
def test_plain_python_gives_the_same_table(study):
    function = study["model"].law
    plain = estilab.model(function, unknown=study["model"].unknown, name=study["model"].name, jit=False)
    compiled, python = (
        estilab.run(estilab.Study(**study | {"model": m}, trials=32)).to_pandas() for m in (study["model"], plain)
    )
    np.testing.assert_allclose(python[["bias", "mse", "model_se"]], compiled[["bias", "mse", "model_se"]], rtol=1e-5)


def test_what_numba_lacks_runs_as_python_and_says_so(capsys):
    probit = estilab.model(
        lambda n, a: estilab.iid(stats.bernoulli(stats.norm(0, 2).cdf(a)), n), unknown="a", name="probit"
    )
    study = estilab.Study(model=probit, grid={"n": 50, "a": 0.5}, trials=4)
    estilab.run(study)
    assert "probit runs as plain Python" in capsys.readouterr().err
    seen = estilab.replay(study, 3)
    assert seen.answers[0].estimates["a"].value == pytest.approx(2 * stats.norm.ppf(seen.data.mean()), abs=1e-6)


def test_a_drawn_parameter():
    found = table(**CARRIER, trials=20_000, measures=["kl"])
    assert list(found.crlb) == pytest.approx([0.5 / 38] * 2, rel=1e-9)
    assert found.mse.iloc[1] == pytest.approx(found.mse.iloc[0], rel=1e-5) == pytest.approx(0.5 / 38, rel=0.05)
    assert found.kl.iloc[0] == pytest.approx(0.5 / 19, abs=4.5 * found.kl_mcse.iloc[0])


@pytest.mark.parametrize("study", [WEIBULL, LIFETIMES, CARRIER], ids=["named", "censored", "drawn"])
def test_replay_estimate_and_the_run_agree(study):
    made = estilab.Study(**study, trials=1, keep=1)
    seen, found = estilab.replay(made, 0), estilab.run(made).to_pandas()
    known = {name: study["grid"][name] for name in ("end", "gain") if name in study["grid"]}
    for name, estimate in estilab.estimate(study["model"], "mle", seen.data, **known).items():
        replayed = seen.answers[-1].estimates[name]
        assert (estimate.value, estimate.se) == pytest.approx((replayed.value, replayed.se), rel=1e-6)
        assert row(found, estimator="mle", target=name).bias == pytest.approx(
            estimate.value - seen.truth[name], rel=1e-5
        )
    assert np.all(np.diff(seen.paths["mle"]) > -1e-7) and len(seen.paths["mle"]) > 1


@pytest.mark.parametrize("study", [WEIBULL, CARRIER], ids=["named", "drawn"])
def test_threads_shards_and_extending_give_the_same_bits(study):
    made = estilab.Study(**study, trials=700)
    whole = estilab.run(made, threads=1)
    estilab.run(made.replace(trials=256), "more.h5")
    identical(estilab.run(made, "more.h5", threads=2), whole)
    for shard in (1, 2):
        estilab.run(made, f"{shard}.h5", shard=f"{shard}/2")
    identical(estilab.merge(["1.h5", "2.h5"], "both.h5"), whole)


def test_a_file_does_not_blend_other_unknowns_or_an_edited_law():
    estilab.run(estilab.Study(**WEIBULL, trials=100), "named.h5")
    with pytest.raises(estilab.InputError, match="other parameters unknown"):
        estilab.run(estilab.Study(**WEIBULL, trials=200, known="c"), "named.h5")
    code = "import estilab\nfrom scipy.stats import {} as law\n"
    code += "m = estilab.model(lambda n, mu: estilab.iid(law(mu), n), unknown='mu', name='m')"
    write("s.toml", 'model = "m.py:m"\ntrials = 100\n[grid]\nn = 5\nmu = 0')
    write("m.py", code.format("norm"))
    cli("run", "s.toml")
    write("m.py", code.format("logistic"))
    assert "not the same" in cli("run", "s.toml", "--trials", 200, status=2).output


def test_mle_fits_another_model():
    """An exponential fitted to gamma data is their mean."""
    exponential = {"name": "mle", "model": "scipy.stats:expon", "label": "exponential"}
    for model, shape in (("scipy.stats:gamma", "a"), ("gamma", "shape")):
        found = table(model, {"n": 25, shape: 2, "scale": 1}, 100_000, estimators=[exponential], measures=["kl"])
        near(row(found, target="scale"), bias=1, variance=2 / 25)
    student = {"name": "mle", "model": stats.t, "unknown": ["loc", "scale"], "df": 4}
    study = estilab.Study(model=stats.laplace, grid={"n": 30, "loc": 7}, estimators=[student], trials=1)
    seen = estilab.replay(study, 0)
    assert seen.answers[0].estimates["loc"].value == pytest.approx(stats.t.fit(seen.data, fdf=4)[1], abs=1e-3)


def test_another_model_keeps_the_censoring_and_may_be_the_users_own():
    rate = estilab.model(
        lambda n, rate, end: estilab.censored(estilab.iid(stats.expon(scale=1 / rate), n), above=end),
        unknown="rate",
        name="by_rate",
    )

    @rate.target
    def scale(rate):
        return 1 / rate

    fits = [{"name": "mle", "model": other, "label": label} for label, other in (("named", stats.expon), ("own", rate))]
    seen = estilab.replay(estilab.Study(**LIFETIMES, estimators=fits, trials=1), 0)
    events = seen.data.observed.sum()
    for answer in seen.answers:
        estimate, expected = answer.estimates["scale"], seen.data.value.sum() / events
        assert (estimate.value, estimate.se) == pytest.approx((expected, expected / np.sqrt(events)), rel=1e-5)


def test_known_changes_the_mle_but_not_the_data():
    for model, shape in (("gamma", "shape"), ("scipy.stats:gamma", "a")):
        study = estilab.Study(model=model, grid={"n": 9, shape: 3, "scale": 2}, trials=1, known=[shape])
        seen = estilab.replay(study, 0)
        assert list(seen.answers[0].estimates) == ["scale"]
        assert seen.answers[0].estimates["scale"].value == pytest.approx(seen.data.mean() / 3, rel=1e-6)
        assert np.array_equal(seen.data, estilab.replay(study.replace(known=[]), 0).data)


@pytest.mark.parametrize(
    ("name", "truth", "fit"),
    [
        ("gamma", {"a": 2.5, "scale": 2}, {"a": 4.0, "scale": 1.0}),
        ("t", {"df": 2, "loc": 0, "scale": 1}, {"df": 9.0, "loc": 0.3, "scale": 1.5}),
        ("laplace", {"loc": 0, "scale": 1}, {"loc": 0.4, "scale": 2.0}),
        ("poisson", {"mu": 3}, {"mu": 4.0}),
        ("uniform", {"scale": 1}, {"scale": 0.999}),
    ],
)
def test_kl_is_exact(name, truth, fit):
    constant = estilab.estimator(*fit, name="constant", jit=False)(lambda x: tuple(fit.values()))
    found = table(f"scipy.stats:{name}", {"n": 7} | truth, 3, estimators=[constant], measures=["kl"]).iloc[0]
    true, fitted = (getattr(stats, name)(**values) for values in (truth, fit))
    ends = {"lb": -50, "ub": 50} if name == "laplace" else {}
    density = "logpmf" if name == "poisson" else "logpdf"
    loss = np.inf if name == "uniform" else -true.expect(getattr(fitted, density), **ends)
    assert (found.kl, found.log_loss) == pytest.approx(
        (loss - true.entropy(), loss), rel=2e-5 if name == "laplace" else 1e-7
    )


def test_a_law_with_no_compiled_form_runs_through_scipy(capsys):
    study = estilab.Study(
        model="scipy.stats:halfnorm", grid={"n": 8, "scale": 1e-8}, estimators=["mle", "moments"], trials=400
    )
    found = estilab.run(study).to_pandas()
    assert "halfnorm has no compiled form" in capsys.readouterr().err
    near(row(found, estimator="mle"), bias=1e-8 * (stats.chi.mean(8) / np.sqrt(8) - 1))
    near(row(found, estimator="moments"), bias=0, variance=1e-16 * (np.pi / 2 - 1) / 8)
    assert list(found.crlb) == pytest.approx([1e-16 / 16] * 2, rel=1e-6)


def _positive_definite(n, rho):
    return estilab.iid(stats.multivariate_normal([0, 0], [[1, rho], [rho, 1]]), n)


@pytest.mark.parametrize(
    ("function", "grid", "message"),
    [
        (
            lambda n, a: stats.gamma(a - 2),
            {"n": 1, "a": [3, 1]},
            r"at n = 1, a = 1.0: .*gamma.* its a is -1, and it must be above 0",
        ),
        (lambda n, a: stats.poisson(a - np.arange(n)), {"n": 4, "a": 2.5}, "its mu is -0.5"),
        (lambda n, a: stats.binom(a, 0.5), {"n": 1, "a": 2.5}, "its n is 2.5, and it must be a whole number"),
        (
            lambda n, a: stats.norm(np.zeros(n), np.ones(3)),
            {"n": 4, "a": 0},
            r"n = 4.*do not broadcast: loc \(4,\) and scale \(3,\)",
        ),
        (_positive_definite, {"n": 5, "rho": 1.5}, "rho = 1.5.*not positive definite: it has the eigenvalue -0.5"),
        (lambda n: stats.multivariate_normal([0, 0], [[1, 0.5], [0, 1]]), {"n": 1}, "not symmetric"),
        (lambda n: stats.multinomial(n, [0.5, 0.6]), {"n": 3}, "adds up to 1.1"),
        (lambda n: estilab.complex_normal(0, -2), {"n": 1}, "its variance is -2"),
        (lambda n: estilab.censored(stats.norm(), 2, 1), {"n": 1}, "leaves nothing to observe"),
        (lambda n: estilab.censored(stats.vonmises(1), 0), {"n": 1}, "gives angles"),
        (lambda n: stats.norm(1j), {"n": 1}, "takes real numbers"),
        (lambda n: stats.truncnorm(2, 1), {"n": 1}, "SciPy refuses a = 2.0, b = 1.0"),
        (lambda n: stats.gamma(shape=2), {"n": 1}, "takes a, loc, scale"),
        (lambda n: np.zeros(n), {"n": 1}, "not a law.*take `rng`"),
        (lambda n: stats.norm, {"n": 1}, "Call it with its parameters"),
        (lambda n: stats.dirichlet([1, 2]), {"n": 1}, "dirichlet_frozen is not a law that estilab knows"),
        (lambda n: stats.norm(np.random.default_rng().random()), {"n": 1}, "differs from one call to the next"),
        (lambda n: estilab.iid(stats.norm(), n), {"n": 10**12}, "the limit is"),
    ],
)
def test_a_law_that_is_not_defined_is_refused_with_the_cell_and_the_value(function, grid, message):
    with pytest.raises(estilab.InputError, match=message):
        table(estilab.model(function, name="m"), grid, 1, estimators=[ignoring("n")])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "scipy.stats:weibul_min"}, "Did you mean 'weibull_min'"),
        ({"model": "scipy.stats:norm", "grid": {"n": 5}}, "must name loc or scale"),
        ({"model": "scipy.stats:dirichlet"}, "not univariate"),
        ({"model": "scipy.stats:multivariate_normal"}, "must say which are free"),
        ({"model": stats.weibull_min(3)}, "give stats.weibull_min itself"),
        ({"grid": {"n": 5, "c": -1}}, "c = -1: it must be above 0"),
        ({"known": ["shape"]}, "in `known` 'shape'"),
        ({"known": ["c", "scale"], "estimators": "mle"}, "needs unknown parameters"),
        ({"model": "scipy.stats:cauchy", "grid": {"n": 5, "loc": 0}, "estimators": "moments"}, "no mean or variance"),
        (LINE | {"estimators": "moments"}, "moments needs independent"),
        ({"estimators": [{"name": "mle", "model": "scipy.stats:poisson"}]}, "no parameter or target of such a name"),
        ({"estimators": [{"name": "mle", "model": "scipy.stats:t", "unknown": "scale"}]}, "needs a value for df"),
    ],
)
def test_a_study_that_cannot_run_says_why(keys, message):
    with pytest.raises(estilab.InputError, match=message):
        estilab.run(estilab.Study(**WEIBULL | keys, trials=1))


def test_real_data_are_checked_and_each_censored_value_is_its_own_limit():
    value, observed = np.array([3, 5, 2, 8, 4, 9, 1]), np.array([1, 0, 1, 1, 0, 1, 1])
    found = estilab.estimate(lifetimes, "mle", (value, observed), end=10)
    shape, _, scale = stats.weibull_min.fit(stats.CensoredData.right_censored(value, observed == 0), floc=0)
    assert (found["shape"].value, found["scale"].value) == pytest.approx((shape, scale), rel=1e-4)
    assert estilab.estimate(stats.gamma, "mle", value, a=2)["scale"].value == pytest.approx(value.mean() / 2)
    for model, x, message in [
        ("scipy.stats:poisson", [1.5], "whole numbers"),
        (stats.norm, [1, np.nan], "finite"),
        (lifetimes, value, "end"),
    ]:
        with pytest.raises(estilab.InputError, match=message):
            estilab.estimate(model, "mle", x)


def test_models_lists_the_laws():
    assert "weibull_min" in cli("models").output
    described = cli("models", "scipy.stats:nbinom").output
    assert "size (number, above 0)" in described and "moments → size, p" in described


def test_the_other_commands_take_a_law():
    study = estilab.Study(**WEIBULL | {"model": stats.weibull_min}, trials=2000, targets="c", margin=1)
    write("s.toml", study.text)
    assert 'model = "scipy.stats:weibull_min"' in study.text
    cli("run", "s.toml", "--dry-run")
    cli("run", "s.toml", "--report")
    assert "x = [" in cli("replay", "s.toml", "--trial", 0, "--trace").output


def test_a_law_with_many_shapes_keeps_them_apart_from_its_limits():
    x = data_of(lambda n: estilab.iid(stats.ncf(27, 27, 0.4, scale=2), n), n=5000)
    assert stats.kstest(x, stats.ncf(27, 27, 0.4, scale=2).cdf).pvalue > 1e-4


def test_kl_is_the_same_in_plain_python():
    plain = estilab.model(_line, unknown=["a", "b"], name="line", jit=False)
    compiled, python = (table(model, LINE["grid"], 8, measures=["kl"]) for model in (line, plain))
    assert np.isfinite(python.kl).all() and list(python.kl) == pytest.approx(list(compiled.kl), rel=1e-5)


@pytest.mark.parametrize(
    ("truth", "other", "message"),
    [
        (
            LIFETIMES,
            lambda n, scale: estilab.iid(stats.expon(0, scale), n),
            "of 30 real numbers, and the data are 30 censored",
        ),
        (
            WEIBULL,
            lambda n, scale: estilab.censored(estilab.iid(stats.expon(0, scale), n // 2), above=1),
            "10 censored",
        ),
        (
            WEIBULL | {"model": "gamma", "grid": {"n": 5, "shape": 1, "scale": 1}},
            lambda scale: stats.expon(0, scale),
            "5 real",
        ),
    ],
)
def test_another_law_must_be_of_such_data(truth, other, message):
    fit = {"name": "mle", "model": estilab.model(other, unknown="scale", name="other")}
    with pytest.raises(estilab.InputError, match=message):
        estilab.run(estilab.Study(**truth, estimators=[fit], trials=1))


def test_n_is_the_datas_length_only_where_the_law_says_so():
    groups = estilab.model(lambda n, p: estilab.iid(stats.binom(n, p), 6), unknown="p", name="groups")
    assert estilab.estimate(groups, "mle", [1, 2, 0, 3, 1, 2], n=20)["p"].value == pytest.approx(0.075)
    with pytest.raises(estilab.InputError, match="add n="):
        estilab.estimate(groups, "mle", [1, 2, 0, 3, 1, 2])
    assert estilab.estimate(stats.norm, "mle", (1, 2, 6))["loc"].value == pytest.approx(3)


def test_only_an_angle_has_a_period_and_no_unknown_chooses_the_family():
    def period(function):
        study = estilab.Study(
            model=estilab.model(function, unknown="a"), grid={"a": 1}, trials=1, estimators=[ignoring("a")]
        )
        return Plan(study).groups[0].design.model.period

    assert period(lambda a: stats.vonmises(2 + np.cos(a), a)) == {"a": 2 * np.pi}
    assert period(lambda a: (stats.vonmises(2, a), stats.norm(a))) == {}
    with pytest.raises(estilab.InputError, match="may not depend on the unknown a"):
        period(lambda a: stats.norm(a) if a > 0 else stats.laplace(a))
