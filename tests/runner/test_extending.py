from pathlib import Path

import numpy as np
import pytest

import estilab
from estilab import InputError
from estilab.programs.program import Program
from helpers import STUDY, alike, cli, identical, write

KEYS = {
    "model": "gaussian",
    "estimators": ["mle", "median"],
    "targets": ["mu"],
    "grid": {"n": [5, 9], "mu": 0, "sigma": 1},
    "trials": 3000,
    "keep": 3500,
}


def run(output=None, options=None, **changes):
    return estilab.run(estilab.Study(**KEYS | changes), output, **options or {})


@pytest.fixture
def computed(monkeypatch):
    """The trials × rows that programs run."""
    counts, original = [], Program.run

    def counting(self, job, *rest):
        counts.append((job.stop - job.start).sum() * job.truths.shape[1])
        return original(self, job, *rest)

    monkeypatch.setattr(Program, "run", counting)
    return counts


@pytest.mark.parametrize(
    ("change", "new"),
    [
        ({}, 0),
        ({"trials": 5001}, 4 * 2001),
        ({"grid": {"n": [7, 9, 5], "mu": 0.0, "sigma": 1}}, 2 * 3000),
        ({"estimators": [{"name": "trimmed_mean", "trim": [0.1, 0.2]}, "median", "mle"]}, 4 * 3000),
        ({"targets": ["mu", "sigma"]}, 4 * 3000),
        ({"trials": 4000, "estimators": ["mle", "median", "mean"]}, 4 * 1000 + 2 * 4000),
    ],
)
def test_extending_computes_only_what_is_new(change, new, computed):
    run("out.h5")
    computed.clear()
    extended = run("out.h5", **change)
    assert sum(computed) == new
    direct = run(**change)
    alike(extended, direct)
    identical(extended, estilab.load("out.h5"))
    np.testing.assert_array_equal(extended.kept["value"], direct.kept["value"])


def test_a_new_estimator_is_paired_with_the_old_reference():
    run("out.h5", reference="median")
    more = {"reference": "median", "estimators": ["mle", "median", "trimmed_mean"]}
    alike(run("out.h5", **more), run(**more))


def test_fewer_delete_nothing():
    before = run("out.h5").to_pandas()
    after = run("out.h5", trials=10, estimators=["mle"], grid={"n": 9, "mu": 0, "sigma": 1})
    alike(after.to_pandas().sort_values(["n", "estimator"], ascending=[True, False]), before)
    assert not after.partial
    identical(run("out.h5"), before)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"seed": 1}, 'seed is "0" there and "1" here'),
        ({"level": 0.9}, "level is 0.95 there and 0.9 here"),
        ({"margin": 0.1}, "margin is null there and 0.1 here"),
        (
            {"model": "bernoulli", "targets": None, "estimators": "mle", "grid": {"n": 5, "p": 0.5}},
            'model is "gaussian" there',
        ),
        ({"sampling": "observations"}, 'sampling is "auto" there'),
        ({"estimators": ["mle", "median"]}, "a new estimator needs the observations"),
        ({"estimators": [{"name": "constant", "value": 2}]}, "value is 0.0 there and 2.0 here.*--redo constant"),
    ],
)
def test_unlike_results_are_never_mixed(change, complaint):
    run("out.h5", estimators=["mle", "constant"])
    before = Path("out.h5").read_bytes()
    with pytest.raises(InputError, match=complaint) as refusal:
        run("out.h5", **{"estimators": ["mle", "constant"]} | change)
    assert Path("out.h5").read_bytes() == before and ("--overwrite" in str(refusal.value) or "--redo" in complaint)


def test_another_stream_version_is_refused(monkeypatch):
    run("out.h5")
    monkeypatch.setattr("estilab.runner.identity.STREAM_VERSION", 2)
    with pytest.raises(InputError, match="stream version is 1 there and 2 here"):
        run("out.h5")


def test_redo_recomputes_one_edited_estimator(computed):
    def estimators(place):
        return ["mle", estilab.estimator("mu", name="mine")(lambda x: x[place])]

    run("out.h5", estimators=estimators(0))
    with pytest.raises(InputError, match="its code.*--redo mine"):
        run("out.h5", estimators=estimators(1))
    computed.clear()
    redone = run("out.h5", {"redo": "mine"}, estimators=estimators(1))
    assert sum(computed) == 2 * 3000
    identical(redone, run(estimators=estimators(1)))


def test_exact_values_can_be_added_later():
    counts = {"model": "bernoulli", "targets": None, "estimators": "mle", "grid": {"n": 9, "p": 0.5}}
    run("out.h5", **counts)
    identical(run("out.h5", **counts, measures="exact"), run(**counts, measures="exact"))


STOP = {
    "stop": {"bias_mcse": 0.002, "coverage_mcse": 0.01},
    "trials": 1e6,
    "grid": {"n": [1, 5, 90, 1e4], "mu": 0, "sigma": 1},
}


def test_each_cell_stops_at_its_precision_whatever_the_threads_or_restarts():
    keys = STOP | {"estimators": ["known_sigma", "constant"]}
    found = run(**keys)
    needed = 1 / found["n"] / 0.002**2
    assert np.all(found["bias_mcse"] <= 0.002) and not found.partial
    assert np.all((found["trials"] >= 0.97 * needed) & (found["trials"] <= np.maximum(1.3 * needed, needed + 1100)))
    run("out.h5", {"threads": 1}, **keys | {"trials": 4096})
    identical(run("out.h5", **keys), found)
    identical(run("out.h5", **keys), found)


def test_a_rate_still_at_zero_does_not_end_a_cell():
    found = run(
        estimators="mle",
        margin=3,
        stop={"miss_rate_mcse": 0.01},
        trials=50_000,
        grid={"n": [1, 100], "mu": 0, "sigma": 1},
    )
    assert found["trials"][0] < 5000 and found["trials"][1] == 50_000


def test_a_run_says_how_many_cells_reached_the_cap():
    rule = 'targets = "mu"\n[stop]\nbias_mcse = 0.008\n[grid]'  # needs 15,625/n trials
    write("s.toml", STUDY.replace("[grid]", rule))
    assert "1 of 2 cells did not meet [stop]" in cli("run", "s.toml").stderr
    assert "did not meet" not in cli("run", "s.toml", "--trials", 5000).stderr


@pytest.mark.parametrize(
    ("changes", "shards"),
    [
        ({}, 3),
        ({"grid": {"n": 50, "mu": 0, "sigma": 1}}, 7),
        ({"trials": 100}, 5),
        (STOP | {"estimators": "known_sigma"}, 3),
    ],
)
def test_merged_shards_change_no_bit(changes, shards):
    files = [f"{i}.h5" for i in range(1, shards + 1)]
    for i, file in enumerate(files, 1):
        run(file, {"shard": f"{i}/{shards}"}, **changes)
    merged, whole = estilab.merge([*files[::-1], files[0]], "all.h5"), run(**changes)
    identical(merged, whole)
    np.testing.assert_array_equal(merged.kept["value"], whole.kept["value"])
    assert not merged.partial


def test_shards_balance_cost():
    keys = {
        "grid": {"n": [10, 100, 1000], "mu": 0, "sigma": 1},
        "trials": 20_000,
        "estimators": "mle",
        "sampling": "observations",
    }
    parts = [run(options={"shard": f"{i}/5"}, **keys) for i in range(1, 6)]
    costs = [part["trials"] @ (part["n"] + 16) for part in parts]
    assert max(costs) < 1.03 * min(costs)


def test_merge_names_what_is_missing_and_refuses_what_does_not_fit():
    write("s.toml", 'model = "gaussian"\ntrials = 1e5\n[grid]\nn = 5\nmu = 0\nsigma = 1')
    for shard in ("1/3", "3/3", "1/2", "2/2"):
        cli("run", "s.toml", "--shard", shard)
    name = "results/s.shard-{}-of-{}.h5".format
    message = cli("merge", name(1, 3), name(3, 3), "-o", "part.h5").stderr
    assert "Missing shards: 2/3" in message and "n=5" in message
    cli("merge", name(1, 3), name(1, 2), name(2, 2), "-o", "all.h5")  # the second holds the first
    identical(estilab.load("all.h5"), estilab.run("s.toml"))
    assert "same trials" in cli("merge", "part.h5", name(1, 2), "-o", "bad.h5", status=2).stderr
    assert "exists" in cli("merge", name(1, 2), "-o", "all.h5", status=2).stderr
    estilab.run(estilab.Study.from_file("s.toml", seed=5), "other.h5")
    assert "seed" in cli("merge", "all.h5", "other.h5", "-o", "bad.h5", status=2).stderr
    assert not Path("bad.h5").exists()
    identical(estilab.run("s.toml", "part.h5"), estilab.run("s.toml"))


def test_pairs_with_another_reference_are_never_kept():
    def paired(trim, *others):
        return {"reference": "ref", "estimators": [{"name": "trimmed_mean", "trim": [trim], "label": "ref"}, *others]}

    run("out.h5", **paired(0, "mle", "median"))
    with pytest.raises(InputError, match="--redo ref"):
        run("out.h5", **paired(0.4, "mle"))
    run("out.h5", {"redo": "ref"}, **paired(0.4, "mle"))
    alike(run("out.h5", trials=5000, **paired(0.4, "mle", "median")), run(trials=5000, **paired(0.4, "mle", "median")))


def test_a_shard_refuses_a_change_of_split_but_takes_a_new_estimator():
    one_cell = {"grid": {"n": 5, "mu": 0, "sigma": 1}}
    run("2.h5", {"shard": "2/2"}, **one_cell)
    with pytest.raises(InputError, match="another split"):
        run("2.h5", {"shard": "2/2"}, trials=9000, **one_cell)
    more = one_cell | {"estimators": ["mle", "median", "mean"]}
    for i in (1, 2):
        run(f"{i}.h5", {"shard": f"{i}/2"}, **more)
    run("early.h5", trials=2000, **one_cell)
    identical(estilab.merge(["early.h5", "1.h5", "2.h5"], "all.h5"), run(**more))


def test_a_smaller_run_does_not_stand_in_for_a_missing_shard():
    counts = {"model": "bernoulli", "targets": None, "estimators": "mle", "grid": {"n": 9, "p": [0.3, 0.5]}}
    run("1.h5", {"shard": "1/2"}, **counts)
    run("small.h5", trials=100, measures="exact", **counts)
    merged = estilab.merge(["1.h5", "small.h5"], "all.h5")
    assert (
        merged.partial
        and "2/2" in merged.about["missing"]
        and merged["exact_mse"] == pytest.approx([0.21 / 9, 0.25 / 9])
    )


def test_a_stopped_study_stays_complete_and_a_resumed_one_starts_with_short_tasks(computed):
    keys = STOP | {"estimators": "known_sigma"}
    run("out.h5", **keys)
    assert not run("out.h5", {"time_limit": 1e-9}, **keys).partial
    run("more.h5")
    computed.clear()
    run("more.h5", {"threads": 1}, trials=1e6)
    assert computed[0] <= 2 * 2 * 256  # two tasks of one chunk, for the cost of a trial is not yet known
