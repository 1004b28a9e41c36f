import gc
import os

import pytest
from hypothesis import settings

gc.set_threshold(100_000, 50, 100)  # each full collection walks all that Numba has compiled
os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
