import numpy as np
import pytest

import estilab
from estilab.study import files


@pytest.mark.parametrize("name", files.experiments())
def test_a_shipped_experiment_runs(name):
    results = estilab.run(name, trials=6)
    assert not results.partial and set(results["trials"]) == {6}
    for label in set(results["estimator"]):
        assert np.isfinite(results.where(estimator=label)["variance"]).any()
