import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import estilab
from estilab import Estimate, InputError
from helpers import GAUSSIAN, cli, identical, near, python, row, table, write

GRID = GAUSSIAN["grid"]


def normal_data(rng, n, mu, sigma):
    return mu + sigma * rng.standard_normal(n)


normal = estilab.model(normal_data, unknown=["mu"])


@estilab.estimator("mu")
def midrange(x):
    return (x.min() + x.max()) / 2


@estilab.estimator("mu", jit=False)
def fit(x, sigma):
    return Estimate(x.mean(), se=sigma / len(x) ** 0.5)


@estilab.estimator("mu")
def vandal(x):
    x.sort()
    x[:] = x[0]
    return x[0]


@estilab.estimator("mu")
def first(x):
    return x[0]


def test_the_first_example():
    @estilab.model(unknown=["freq"])
    def tone(rng, n, freq, sigma):
        return np.cos(2 * np.pi * freq * np.arange(n)) + sigma * rng.standard_normal(n)

    @tone.log_likelihood
    def _(x, freq, sigma):
        return -0.5 * np.sum((x - np.cos(2 * np.pi * freq * np.arange(len(x)))) ** 2) / sigma**2

    @tone.target
    def period(freq):
        return 1 / freq

    found, t = table(tone, {"n": 32, "freq": 0.2, "sigma": 0.3}, 3000), np.arange(32)
    bound = 0.09 / np.sum((2 * np.pi * t * np.sin(2 * np.pi * 0.2 * t)) ** 2)
    assert found.crlb.tolist() == approx([bound, bound / 0.2**4], rel=0.01) and found.truth.tolist() == [0.2, 5]
    for _, one in found.iterrows():
        near(one, efficiency=1, coverage=0.95)
    trial = estilab.replay(estilab.Study(model=tone, grid={"n": 32, "freq": 0.2, "sigma": 0.3}, trials=1), 0)
    on_its_data = estilab.estimate(tone, "mle", trial.data, sigma=0.3)["freq"]
    assert on_its_data.converged and on_its_data.value == approx(trial.answers[0].estimates["freq"].value, abs=1e-8)


@pytest.mark.parametrize("model", ["gaussian", normal])
def test_own_and_built_in_parts_mix_and_cannot_disturb_each_other(model):
    found = table(
        model, GRID | {"n": 2}, 20_000, estimators=[vandal, first, "median", midrange, fit, "mean"], targets="mu"
    )
    near(row(found, estimator="vandal"), bias=-(np.pi**-0.5))
    near(row(found, estimator="first"), bias=0, variance=1)
    near(row(found, estimator="fit"), coverage=0.95, variance=0.5)
    near(row(found, estimator="mean"), coverage=0.95)
    assert found.mse[2:].tolist() == approx([found.mse[2]] * 4, rel=1e-12)


def test_plain_python_gets_the_same_data_as_compiled_code():
    def sample(rng, n, mu):
        draws = rng.integers(0, 7, n) + rng.gamma(0.5, 2, n) + rng.poisson(40, n) + rng.random(n, dtype=np.float32)
        return mu + rng.permutation(draws) + rng.standard_t(3, n) + rng.binomial(200, 0.4, n) + rng.beta(2, 3, n)

    def jittered(x, rng):
        return x[0] + x[-1] + rng.random()

    kept = [
        estilab.run(
            estilab.Study(
                model=estilab.model(sample, jit=a),
                estimators=estilab.estimator("mu", jit=b)(jittered),
                grid={"n": 9, "mu": 0},
                trials=300,
                keep=300,
            )
        ).kept["value"]
        for a, b in [(True, True), (False, True), (True, False), (False, False)]
    ]
    np.testing.assert_allclose(kept[1:], [kept[0]] * 3, rtol=1e-13)


def test_an_estimators_stream_is_keyed_by_its_label():
    @estilab.estimator("mu")
    def noise(x, rng):
        return x[0] + rng.standard_normal()

    def kept(*labels):
        estimators = [{"name": noise, "label": label} for label in labels]
        return estilab.run(estilab.Study(**GAUSSIAN, estimators=estimators, keep=2000)).kept["value"]

    a, b = kept("a", "b")
    assert (
        np.array_equal(kept("b")[0], b)
        and np.corrcoef(a, b)[0, 1] == approx(0.5, abs=0.07)
        and a.var() == approx(2, rel=0.15)
    )


class Pairs(NamedTuple):
    x: np.ndarray
    y: np.ndarray


def test_named_tuples_text_booleans_vectors_and_swept_options():
    @estilab.model(unknown=["beta"])
    def line(rng, n, beta: np.ndarray, law, flip=False, repeats: int = 1):
        x = np.linspace(-1, 1, n)
        noise = rng.standard_normal(n) if law == "normal" else rng.uniform(-3, 3, n) if law == "größer" else np.zeros(n)
        return Pairs(x, (beta[0] + beta[1] * x + noise) * (-1 if flip else 1) * len(range(repeats)))

    @estilab.estimator("beta")
    def least_squares(data, shift=0.0):
        return Estimate(np.array([data.y.mean(), np.sum(data.x * data.y) / np.sum(data.x**2)]) + shift, se=1.0)

    grid = {"n": 3, "beta": [1, 2], "law": ["normal", "größer", "none"], "flip": [False, True]}
    found = table(line, grid, 50_000, estimators=[{"name": least_squares, "shift": [0, 1]}])
    near(row(found, law="normal", flip=False, shift=0, target="beta"), mse=1 / 3 + 1 / 2)
    near(row(found, law="größer", flip=False, shift=1, target="beta[1]"), bias=1, variance=3 / 2)
    assert row(found, law="none", flip=True, shift=0, target="beta[1]").bias == -4


def test_a_plain_model_may_return_anything_and_warnings_are_counted(capfd):
    @estilab.model(jit=False)
    def frame(rng, n, mu):
        return pd.DataFrame({"y": mu + rng.standard_normal(n)})

    @estilab.estimator("mu", jit=False)
    def t_test(data):
        if data.y[0] > 0:
            warnings.warn("positive", stacklevel=1)
        return Estimate(p_value=stats.ttest_1samp(data.y, 0).pvalue)

    found = row(table(frame, {"n": 5, "mu": 0}, 1500, estimators=t_test))
    near(found, rejection_rate=0.05)
    assert found.failures == 0 and np.isnan(found.bias) and abs(found.warnings - 750) < 90
    assert "positive" not in capfd.readouterr().err
    with pytest.raises(InputError, match="DataFrame"):
        table(frame, {"n": 5, "mu": 0}, 10, estimators=first)


def test_drawn_parameters_wrapped_errors_and_simulated_truths():
    @estilab.model(unknown=["angle"], period={"angle": 1})
    def circle(rng, angle, sigma):
        return np.array([(angle + sigma * rng.standard_normal()) % 1])

    @circle.draw
    def angle(rng):
        return rng.random()

    @circle.target
    def squared(rng, sigma):
        return (sigma * rng.standard_normal()) ** 2

    @estilab.estimator("angle", "squared")
    def read(x, sigma):
        return Estimate(x[0], se=sigma), sigma**2

    def absolute(estimate, truth):
        return abs(estimate - truth)

    found = table(circle, {"sigma": 0.1}, 100_000, estimators=read, measures=absolute)
    near(row(found, target="angle"), bias=0, variance=0.01, coverage=0.95, absolute=0.1 * (2 / np.pi) ** 0.5)
    simulated = row(found, target="squared")
    near(simulated, bias=0, truth=0.01)
    assert simulated.bias_mcse == simulated.truth_mcse == approx(0.01 * (2 / 100_000) ** 0.5, rel=0.1)


@pytest.mark.parametrize("jit", [True, False])
def test_each_kind_of_failure_is_counted_for_that_estimator_alone(jit):
    @estilab.estimator("mu", jit=jit)
    def fragile(x):
        if x[0] > 1.5:
            raise ValueError("too large")
        if x[0] < -1.5:
            return np.nan
        if abs(x[0]) < 0.1:
            return x[99]
        return Estimate(x[0], converged=x[0] < 1)

    study = estilab.Study(**GAUSSIAN, estimators=[fragile, first], keep=2000)
    results = estilab.run(study)
    x = results.kept["value"][1]
    failed = (x >= 1) | (x < -1.5) | (np.abs(x) < 0.1)
    assert results["failures"].tolist() == [failed.sum(), 0] and results["bias"][0] == approx(x[~failed].mean())
    assert results["not_converged"][0] == np.sum((x >= 1) & (x <= 1.5))
    assert results.first_failures == [np.flatnonzero(failed)[:5].tolist(), []]
    assert np.array_equal(np.isnan(results.kept["value"][0]), failed)
    assert 'raise ValueError("too large")' in estilab.replay(study, np.argmax(x > 1.5)).answers[0].traceback
    assert "IndexError" in estilab.replay(study, np.argmin(np.abs(x))).answers[0].traceback


def test_an_estimator_that_always_fails_stops_the_run_but_one_hard_cell_does_not():
    @estilab.estimator("mu")
    def tenth(x):
        return x[9]

    with pytest.raises(InputError, match=r"(?s)tenth failed all its first trials.*return x\[9\].*IndexError"):
        table("gaussian", GRID | {"n": [2, 3]}, 1e12, estimators=tenth)
    study = estilab.Study(**GAUSSIAN | {"grid": GRID | {"n": [2, 10]}}, estimators=tenth)
    assert estilab.run(study)["failures"].tolist() == [2000, 0]
    assert sum(estilab.run(study, shard=f"{i}/4")["failures"][0] for i in range(1, 5)) == 2000
    with pytest.raises(InputError, match="must return 1 number"):
        table("gaussian", GRID, estimators=estilab.estimator("mu")(lambda x: x[:2]))


def test_leaks_from_exceptions_do_not_fill_memory():
    growth = python("""
        import resource, numpy as np, estilab

        @estilab.estimator("mu")
        def leaky(x):
            spare = np.ones(2000)
            if x[0] > -2:
                raise ValueError("no")
            return spare[5]

        def run(trials):
            study = estilab.Study(model="gaussian", estimators=leaky, grid={"n": 5, "mu": 0, "sigma": 1}, trials=trials)
            assert estilab.run(study)["failures"][0] > 0.95 * trials
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

        print(-run(1000) + run(300_000))
    """)
    assert float(growth) < 1000  # megabytes, of the 4,700 that leak


MINE = """
    import estilab
    import helper
    OFFSET = {offset}

    def nearby(x):
        return helper.shifted(x) + {nearby}

    @estilab.estimator("mu")
    def mine(x):
        # {comment}
        return nearby(0 * x[0]) + OFFSET + {own}
"""


def test_no_edit_gets_the_old_answer_from_the_cache():
    write(
        "study.toml", 'model = "gaussian"\nestimators = ["mine.py:mine"]\ntrials = 10\n[grid]\nn = 1\nmu = 0\nsigma = 1'
    )
    parts = {"offset": 1, "nearby": 10, "own": 100, "far": 1000}
    for edited in (None, *parts):
        parts |= {edited: 2 * parts[edited]} if edited else {}
        write("mine.py", MINE.format(**parts, comment=""))
        write("helper.py", f"def shifted(x):\n    return x + {parts['far']}")
        assert estilab.run("study.toml", "out.h5", overwrite=True)["bias"][0] == sum(parts.values())
    assert python("import estilab; print(estilab.run('study.toml')['bias'][0])").strip() == "2222.0"
    before = estilab.load("out.h5")
    write("mine.py", "\n\n" + MINE.format(**parts, comment="a comment is no edit"))
    identical(estilab.run("study.toml", "out.h5"), before)


def test_what_does_not_compile_gets_its_line_and_the_remedy():
    write(
        "mine.py",
        'import estilab\nfrom scipy import stats\n@estilab.estimator("mu")\ndef mine(x):\n    return stats.gmean(x)',
    )
    write(
        "study.toml", 'model = "gaussian"\nestimators = ["mine.py:mine"]\ntrials = 10\n[grid]\nn = 5\nmu = 0\nsigma = 1'
    )
    message = cli("run", "study.toml", status=2).stderr
    assert "mine.py, line 5" in message and "jit=False" in message and "gmean" in message and message.count("\n") == 1


def test_a_new_estimator_needs_no_compiling_of_the_model():
    code = """
        import typing, numpy as np, estilab, numba.core.event as event
        Pair = typing.NamedTuple("Pair", [("x", np.ndarray), ("k", int)])

        @estilab.model(unknown=["mu"])
        def paired(rng, mu):
            return Pair(np.full(2, mu), 3)

        own = estilab.estimator("mu")(lambda d: (d if d.k else Pair(d.x, 0)).x[0] + {})
        with event.install_recorder("numba:compile") as compiled:
            results = estilab.run(estilab.Study(model=paired, estimators=[own], trials=9, grid=dict(mu=1)))
        print(results["bias"][0], any("paired" in str(e.data["dispatcher"]) for _, e in compiled.buffer))
        """
    python(code.format(0))
    assert python(code.format(2)).split() == ["2.0", "False"]


def test_a_new_mix_of_estimators_compiles_nothing():
    from estilab.compiler import cache as compiler

    table("gaussian", GRID, 5000, estimators=[first, "median", "mle"])
    table("gaussian", GRID, 5000, estimators=[midrange])
    before = set(compiler._loaded)
    table("gaussian", GRID | {"n": [3, 50], "mu": [1, 2]}, 5000, estimators=["mle", midrange, "median", first])
    assert set(compiler._loaded) == before


def test_array_parameters_and_choice_draw_what_numpy_does():
    def sample(rng, mu):
        means = np.arange(1.0, 5.0)
        counts = rng.poisson(means) + rng.binomial(3, p=means / 5) + rng.choice(7, 4) + rng.choice(4, p=means / 10)
        return counts + rng.normal(means, scale=2) + rng.choice(means, size=4) + rng.normal(size=4) + rng.normal(mu, 2)

    studies = [
        estilab.Study(model=estilab.model(sample, jit=jit), grid={"mu": 0}, trials=3000, keep=3000)
        for jit in (True, False)
    ]
    np.testing.assert_allclose(*(estilab.run(study).kept["value"] for study in studies), rtol=1e-14)


def test_the_compiled_rng_refuses_what_numpy_does():
    with pytest.raises(InputError, match="ValueError: scale < 0"):
        table(estilab.model(lambda rng, mu: rng.normal(mu, -1.0, 3)), {"mu": 0})


def test_global_randomness_is_refused_when_compiled_and_repeatable_when_not():
    def legacy(x):
        return np.random.randn()

    with pytest.raises(InputError, match="randn draws from a global generator"):
        table("gaussian", GRID, estimators=estilab.estimator("mu")(legacy))
    study = estilab.Study(**GAUSSIAN, estimators=estilab.estimator("mu", jit=False)(legacy), keep=9)
    np.random.seed(1)
    found = estilab.run(study, threads=1)
    near(row(found.to_pandas()), bias=0, variance=1)
    assert estilab.replay(study, 8).answers[0].estimates["mu"].value == found.kept["value"][0, 8]
    assert np.random.random() == np.random.RandomState(1).random()


def test_a_function_may_import_its_neighbour_and_helpers_keep_their_defaults():
    write("near.py", "def shift(x, a=1.0, *, b=20.0, c):\n    return a + b + c")
    write(
        "mine.py",
        'import estilab\n@estilab.estimator("mu", jit=False)\ndef f(x):\n'
        "    from near import shift\n    return shift(x, c=3)",
    )
    assert table("gaussian", GRID, 10, estimators="mine.py:f").bias[0] == 24
    write("mine.py", 'import estilab, near\n@estilab.estimator("mu")\ndef f(x):\n    return near.shift(x, 5.0, c=3.0)')
    assert table("gaussian", GRID, 10, estimators="mine.py:f").bias[0] == 28


def test_a_model_that_raises_fails_that_trial_for_every_estimator():
    def sample(rng, n, mu):
        x = mu + rng.standard_normal(n)
        if x[0] > 1:
            raise ValueError("too large")
        return x

    found = table(estilab.model(sample), {"n": 1, "mu": 0}, 20_000, estimators=["mean", first])
    assert found.failures[0] == found.failures[1] == approx(20_000 * stats.norm.sf(1), rel=0.07)
    near(row(found, estimator="first"), bias=-stats.norm.pdf(1) / stats.norm.cdf(1))
