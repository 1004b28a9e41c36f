import time
from pathlib import Path

import numpy as np
import pytest

import estilab
from estilab.theory import bounds
from helpers import alike, identical, write

MINE = """
import numpy as np
import estilab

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
    sizes, original = [], bounds.derive

    def noting(prober, cell, *rest):
        sizes.append(int(cell["n"][0]))
        return original(prober, cell, *rest)

    monkeypatch.setattr(bounds, "derive", noting)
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
    assert "yet to be" in stopped["crlb_reason"][pending][0]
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
