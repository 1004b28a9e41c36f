"""No two trials share random numbers, and none changes what another sees."""

import random
import sys
import textwrap
import warnings

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import estilab
from estilab import Estimate, InputError
from helpers import GAUSSIAN, cli, identical, near, row, table, write

GRID = GAUSSIAN["grid"]
first = estilab.estimator("mu", jit=False, name="first")(lambda x: x[0])


def own_study(setup, draw, trials=1500):
    model = f"\n@estilab.model(jit=False)\ndef m(rng, mu):\n    return np.array([{draw}])"
    estimator = '\n@estilab.estimator("mu", jit=False)\ndef first(x):\n    return x[0]'
    write("mine.py", "import estilab\nimport numpy as np\n" + textwrap.dedent(setup) + model + estimator)
    keys = f'model = "mine.py:m"\nestimators = ["mine.py:first"]\ntrials = {trials}\nkeep = {trials}\n[grid]\nmu = 0'
    return write("s.toml", keys)


HOLDERS = """
    import random, types
    from numpy.random import normal
    from random import gauss
    from scipy import stats
    from scipy.stats import norm, qmc
    frozen, seeded = norm(0, 1), norm(0, 1)
    seeded.random_state = 3
    own, legacy, python = np.random.default_rng(1), np.random.RandomState(1), random.Random(1)
    box = types.SimpleNamespace(draw=np.random.Generator(np.random.Philox(1)).normal)
    def by_default(g=np.random.default_rng(2)): return g.normal()
    WAYS = [
        lambda rng: norm.rvs(), lambda rng: normal(), lambda rng: gauss(0, 1), lambda rng: frozen.rvs(),
        lambda rng: seeded.rvs(), lambda rng: own.normal(), lambda rng: legacy.normal(), lambda rng: python.gauss(0, 1),
        lambda rng: box.draw(), lambda rng: by_default(), lambda rng: np.random.default_rng().normal(),
        lambda rng: rng.spawn(1)[0].normal(), lambda rng: own.spawn(1)[0].normal(),
        lambda rng: norm.ppf(qmc.Halton(1, seed=rng).random(1)[0, 0]),
    ]
"""


MIXTURE = """
    from sklearn.mixture import GaussianMixture
    fitted = GaussianMixture(random_state=0).fit([[0], [1], [3]])
"""


def test_every_way_to_hold_a_generator_gives_distinct_and_repeatable_trials():
    path = own_study(HOLDERS, "WAYS[int(mu)](rng)", 300)
    study = estilab.Study.from_file(path, grid={"mu": np.arange(14)})
    whole = estilab.run(study, threads=2)
    values = whole.kept["value"]
    assert len(np.unique(values)) == values.size and np.all(np.abs(values.std(axis=1) - 1) < 0.2)
    for shard in (1, 2, 3):
        estilab.run(study, f"{shard}.h5", shard=f"{shard}/3", threads=1)
    identical(estilab.merge(["1.h5", "2.h5", "3.h5"], "all.h5"), whole)
    for way, expected in enumerate(values[:, 77]):
        assert estilab.replay(study, 77, {"mu": way}).data[0] == expected


@pytest.mark.parametrize(
    ("setup", "draw", "complaint"),
    [
        (
            "from functools import cache\nmake = cache(lambda: np.random.default_rng(1))",
            "make().normal()",
            "repeat itself",
        ),
        ("import random", "random.SystemRandom().gauss(0, 1)", "repeat itself"),
        ("calls = []", "calls.append(1) or rng.normal() + len(calls) / 100", "repeat itself"),
        ("", "np.random.default_rng(42).normal()", "the same data in every trial"),
        ("from scipy.stats import norm", "norm.rvs(random_state=0)", "the same data in every trial"),
        (MIXTURE, "fitted.sample(2)[0][0, 0]", "the same data in every trial"),
        ("", "np.random.seed(0) or np.random.normal()", "the same data in every trial"),
    ],
)
def test_what_cannot_be_seeded_or_is_carried_over_is_refused(setup, draw, complaint):
    assert complaint in cli("run", own_study(setup, draw), status=2).stderr


def test_a_fixed_design_from_a_seed_of_its_own_is_allowed():
    found = estilab.run(own_study("", "np.random.default_rng(1).integers(3, 4) * rng.normal()")).to_pandas()
    near(row(found), variance=9)


def test_draws_options_and_truths_are_seeded_too_and_the_users_generators_are_left_alone():
    held = np.random.default_rng(5)
    model = estilab.model(lambda rng, mu, u: np.array([u]), jit=False, location="average")

    @model.draw
    def u(rng):
        return stats.norm.rvs()

    @model.target
    def average(rng):
        return np.random.normal() + random.random() - 0.5 + held.normal()

    jitter = estilab.estimator("average", jit=False)(lambda x, source: x[0] + source.normal())
    study = estilab.Study(
        model=model, estimators={"name": jitter, "source": held}, grid={"mu": 0}, trials=500, keep=500
    )
    random.seed(1)
    found = estilab.run(study, threads=2)
    identical(estilab.run(study, threads=1), found)
    near(row(found.to_pandas()), variance=2, bias=0)
    assert estilab.replay(study, 3).answers[0].estimates["average"].value == found.kept["value"][0, 3]
    assert held.random() == np.random.default_rng(5).random() and random.random() == random.Random(1).random()


@pytest.mark.parametrize("jit", [True, False])
def test_an_estimator_cannot_change_a_design_that_the_model_keeps(jit):
    design = np.linspace(1, 3, 5)
    model = estilab.model(lambda rng, mu: (design, mu + rng.standard_normal(5)), jit=False)

    @estilab.estimator("mu", jit=jit)
    def intercept(data):
        t, y = data
        centre = t.mean()
        t -= centre
        return y.mean() - centre * np.sum(t * y) / np.sum(t * t)

    near(row(table(model, {"mu": 0}, 4000, estimators=intercept)), variance=1 / 5 + 4 / 2.5)


def test_no_function_can_change_a_parameter_or_an_option():
    @estilab.model(jit=False, unknown=["mu"])
    def squaring(rng, mu, sd: np.ndarray):
        sd **= 2
        return mu + rng.standard_normal(1) * sd / 4

    @squaring.fisher
    def _(sd):
        sd /= 2
        return sd[0] ** -2

    popping = estilab.estimator("mu", jit=False)(lambda x, settings: x[0] + settings.pop("shift", 9))
    estimators = ["mean", {"name": popping, "settings": {"shift": 0}}]
    for _, found in table(squaring, {"mu": [0, 1], "sd": [2.0]}, 3000, estimators=estimators).iterrows():
        near(found, bias=0, variance=1)
        assert found.crlb == approx(1)


def test_an_estimators_settings_for_errors_and_warnings_end_with_its_call():
    @estilab.estimator("mu", jit=False)
    def strict(x):
        np.seterr(all="raise")
        warnings.simplefilter("error")
        return x[0]

    lenient = estilab.estimator("mu", jit=False)(lambda x: x[0] + np.exp(np.log(0 * x[1])))
    found = table("gaussian", GRID, 300, estimators=[strict, lenient])
    assert found.failures.tolist() == [0, 0] and found.warnings.tolist() == [0, 300]


def test_a_memo_that_leaks_from_one_cell_to_the_next_is_refused():
    memo = {}
    weighted = estilab.estimator("mu", jit=False)(lambda x: x.sum() * memo.setdefault("weight", 1 / len(x)))
    with pytest.raises(InputError, match="does not repeat itself"):
        estilab.run(estilab.Study(**GAUSSIAN | {"grid": GRID | {"n": [2, 3, 4]}}, estimators=weighted), threads=1)


def test_a_name_that_a_parameter_would_capture_is_refused_with_both_remedies():
    model = estilab.model(lambda rng, alpha, mu: alpha + mu + rng.standard_normal(3))

    def ols(d, alpha=0.05):
        return d[0] - alpha

    def pinball(estimate, truth, alpha=0.9):
        return alpha * (estimate - truth)

    grid, estimator = {"alpha": 0.5, "mu": 0}, estilab.estimator("mu")(ols)
    for keys in ({"estimators": estimator}, {"estimators": "mean", "measures": pinball}):
        with pytest.raises(InputError, match="has alpha=0.*also a parameter.*rename it.*remove the default"):
            table(model, grid, 10, **keys)
    near(row(table(model, grid, 2000, estimators={"name": estimator, "alpha": 0.1})), bias=0.4)
    noisy = estilab.model(lambda rng, mu, level: mu + level * rng.standard_normal(3))
    with pytest.raises(InputError, match="both the level of intervals and a parameter"):
        table(noisy, {"mu": 0, "level": 2}, 10, estimators=estilab.estimator("mu")(lambda x, level: x[0] * level))


@pytest.mark.parametrize("jit", [True, False])
def test_no_part_of_an_answer_vanishes(jit):
    @estilab.estimator("mu", jit=jit)
    def patchy(x):
        p = 0.01 if x[0] > 0 else np.nan
        upper = np.nan if x[1] > 1 else -9.0 if x[1] < -1 else 9.0
        return Estimate(x[0], lower=-8.0, upper=upper, p_value=p)

    @estilab.estimator("mu", "sigma", jit=jit)
    def pair(x):
        return Estimate(x[0]), Estimate(x[1], converged=x[0] > 0)

    second = estilab.estimator("mu", name="second")(lambda x: x[1])
    results = estilab.run(estilab.Study(**GAUSSIAN, estimators=[patchy, second, pair], keep=2000))
    x0, x1 = results.kept["value"][:2]
    assert results["missing_p_value"][0] == np.sum(x0 <= 0) and results["malformed"][0] == np.sum(np.abs(x1) > 1)
    assert results["failures"][2:].tolist() == results["not_converged"][2:].tolist() == [np.sum(x0 <= 0)] * 2
    assert "missing_p_value" in results.table() and "malformed" in results.table()
    for function in (
        lambda x: Estimate(x[0], lower=x[0] - 1),
        lambda x: Estimate(x[0], lower=x[0] + 1, upper=x[0] - 1),
        lambda x: Estimate(x[0], se=-1.0, p_value=5.0),
    ):
        with pytest.raises(InputError, match="malformed Estimate in all its first trials"):
            table("gaussian", GRID, 200, estimators=estilab.estimator("mu", jit=jit)(function))


def test_a_masked_answer_is_a_failure():
    masked = estilab.estimator("mu", jit=False)(lambda x: np.ma.masked_less(x[:1], 0).mean())
    found = row(table("gaussian", GRID, 2000, estimators=masked))
    near(found, bias=(2 / np.pi) ** 0.5)
    assert found.failures == approx(1000, abs=100)


@pytest.mark.parametrize("estimators", [first, "mean"])
def test_an_exit_in_a_model_is_a_message(estimators):
    with pytest.raises(InputError, match="SystemExit"):
        table(estilab.model(lambda rng, mu: sys.exit(), jit=False), {"mu": 0}, 10, estimators=estimators)


def halved(x):
    x[:] = x / 2
    return x.mean()


def test_real_data_of_whole_numbers_or_with_a_mask():
    model = estilab.model(lambda rng, n, mu: mu + rng.standard_normal(n))

    def winsorised(x):
        x[-1] = 3.5
        return x.mean()

    mine, masked = np.array([1, 2, 3, 11]), np.ma.array([1.0, 2, 3, 99], mask=[0, 0, 0, 1])
    for jit in (True, False):
        estimator = estilab.estimator("mu", jit=jit)(winsorised)
        assert [estilab.estimate(model, estimator, x)["mu"].value for x in ([1, 2, 3, 11], mine)] == [2.375] * 2
    assert mine[-1] == 11
    halving = estilab.estimator("mu")(halved)
    counts = estilab.model(lambda rng, n, mu: rng.poisson(mu, n))
    trial = estilab.replay(estilab.Study(model=counts, estimators=halving, grid={"n": 9, "mu": 3}, trials=1), 0)
    assert estilab.estimate(counts, halving, trial.data)["mu"].value == trial.answers[0].estimates["mu"].value
    assert estilab.estimate(model, halving, [True, False])["mu"].value == 0.25
    assert estilab.estimate(model, "mean", np.array([1, 2], ">f8"))["mu"].value == 1.5
    with pytest.raises(InputError, match="equal lengths"):
        estilab.estimate(model, "mean", [[1], [2, 3]])
    assert (
        estilab.estimate(model, estilab.estimator("mu")(lambda x: np.bincount(x).argmax()), [1, 2, 2])["mu"].value == 2
    )
    assert estilab.estimate(model, estilab.estimator("mu", jit=False)(lambda x: x.mean()), masked)["mu"].value == 2
    for estimator, x in (("mean", masked), (estilab.estimator("mu")(lambda d: d[1].mean()), (mine, masked))):
        with pytest.raises(InputError, match="masked values"):
            estilab.estimate(model, estimator, x)
