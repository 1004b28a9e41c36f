import time
from pathlib import Path

import numpy as np
import pytest

import estilab
from estilab.records import Theory
from estilab.study.plan import Plan
from estilab.theory import model_at
from estilab.theory.lines import work_out
from estilab.theory.model_at import ModelAt
from helpers import alike, identical, write

MINE = """
import numpy as np
import estilab
from estilab.theory import model_at

@estilab.model(unknown=["mu"])
def normal(rng, n, mu):
    return mu + rng.standard_normal(n)

normal.log_likelihood(lambda x, mu: -np.sum((x - mu) ** 2) / 2)
"""


@pytest.fixture
def study():
    write("mine.py", MINE)
    return write("s.toml", 'model = "mine.py:normal"\ntrials = 500\n[grid]\nn = [1, 2, 3, 4, 5, 6]\nmu = 2')


@pytest.fixture
def derived(monkeypatch):
    """The n of each cell whose bound is derived."""
    sizes, original = [], model_at.derive

    def noting(prober, cell):
        sizes.append(int(cell.one()["n"]))
        return original(prober, cell)

    monkeypatch.setattr(model_at, "derive", noting)
    return sizes


def test_a_run_that_stops_among_its_bounds_keeps_them_and_its_first_trials(study, derived, monkeypatch):
    whole, now, late = estilab.run(study), time.monotonic, 0
    derived.clear()

    def clock():
        nonlocal late
        late = late or 1e6 * (len(derived) >= 4)
        return now() + late

    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", clock)
        stopped = estilab.run(study, "out.h5", threads=1, time_limit=1000)
    pending = np.isnan(stopped["crlb"])
    assert stopped.partial and 0 < pending.sum() < 6 and stopped["trials"].all()
    assert set(stopped["verdict"][pending]) == {"bound pending"}
    derived.clear()
    identical(estilab.run(study, "out.h5"), whole)
    assert set(derived) == set(stopped["n"][pending])


def test_shards_share_out_the_bounds(study, derived):
    for shard in (1, 2, 3):
        estilab.run(study, f"{shard}.h5", shard=f"{shard}/3")
    assert len(derived) <= 6 + 2
    identical(estilab.merge(["1.h5", "2.h5", "3.h5"], "all.h5"), estilab.run(study))


def test_a_target_may_be_added_but_not_edited(study):
    before = estilab.run(study, "out.h5")
    Path("mine.py").write_text(MINE + "@normal.target\ndef twice(mu):\n    return 2 * mu")
    after = estilab.run(study, "out.h5")
    alike(after.where(target="mu"), before)
    assert after.where(target="twice")["bias"] == pytest.approx(2 * before["bias"])
    Path("mine.py").write_text(MINE + "@normal.target\ndef twice(mu):\n    return mu * mu")
    with pytest.raises(estilab.InputError, match="code of target twice"):
        estilab.run(study, "out.h5")


def test_a_stopped_extension_takes_no_bound_from_the_other_rows(study):
    plan = estilab.Study.from_file(study)
    before = estilab.run(plan.replace(estimators="mean"), "out.h5")
    stopped = estilab.run(plan.replace(estimators=["mean", "median"]), "out.h5", time_limit=1e-9)
    assert stopped.partial and stopped.where(estimator="mean")["crlb"].tolist() == before["crlb"].tolist()
    assert not estilab.run(plan.replace(estimators="median"), "out.h5").partial


def test_exact_columns_are_awaited_once_and_then_kept():
    keys = {"model": "bernoulli", "estimators": ["wilson", "median"], "grid": {"n": [5, 9], "p": 0.3}}
    study = estilab.Study(**keys, trials=10**5, stop={"bias_mcse": 0.1})
    before, exactly = estilab.run(study, "out.h5"), study.replace(measures="exact")
    stopped = estilab.run(exactly, "out.h5", time_limit=1e-9)
    assert stopped.partial and stopped["crlb"].tolist() == before["crlb"].tolist()
    whole = estilab.run(exactly, "out.h5")
    assert whole.where(estimator="wilson")["exact_variance"] == pytest.approx([0.21 / 5, 0.21 / 9])
    identical(estilab.run(exactly, "out.h5", time_limit=1e-9), whole)


def test_a_new_estimator_takes_the_bounds_that_the_file_holds(study, derived):
    plan = estilab.Study.from_file(study)
    estilab.run(plan.replace(estimators="mean"), "out.h5")
    derived.clear()
    both = estilab.run(plan.replace(estimators=["mean", "median"]), "out.h5")
    assert not derived and both.where(estimator="median")["crlb"] == pytest.approx(1 / np.arange(1, 7))


def test_theory_needs_no_trials_or_estimators(study):
    (group,) = Plan(estilab.Study.from_file(study)).groups
    assert not group.for_theory.design.variants
    found = work_out(ModelAt(group.for_theory, group.cells), ["crlb"])
    assert found["crlb"].ravel() == pytest.approx(1 / np.arange(1, 7))


def test_a_bound_keeps_its_value_its_error_and_its_reason_together():
    theory = Theory(ids := np.array([7, 8]))
    theory.expect(["crlb"])
    for value, reason in (([1.0, np.nan], ["", "none"]), ([np.nan, 2.0], ["none", ""])):
        theory.put(
            ids, {"crlb": np.array(value), "crlb_mcse": 0 * np.array(value), "crlb_reason": np.array(reason, object)}
        )
    np.testing.assert_equal(
        [column.tolist() for column in theory.columns.values()], [[1, np.nan], [0, np.nan], ["", "none"]]
    )
