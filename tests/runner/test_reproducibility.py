import platform

import pytest

import estilab
from helpers import alike, identical, python

KEYS = {
    "model": "gaussian",
    "estimators": ["mle", "median"],
    "grid": {"n": [3, 40, 700], "mu": 1, "sigma": 2},
    "trials": 30_011,
    "margin": 0.1,
    "keep": 300,
}


@pytest.mark.parametrize("keys", [KEYS, KEYS | {"estimators": "mle", "trials": 3_000_001}])
def test_threads_change_no_bit(keys):
    one, *others = (estilab.run(estilab.Study(**keys), threads=threads) for threads in (1, 2, 5))
    for other in others:
        identical(one, other)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it holds Numba to older x86 processors")
@pytest.mark.parametrize("processor", [("haswell", "+avx2,+fma"), ("generic", "")])
def test_other_processors_agree_to_rounding(processor):
    studies = [
        KEYS | {"targets": "mu"},
        {"model": "poisson", "targets": "lam", "grid": {"n": [5, 1e5], "lam": 3}, "trials": 50_000},
        {
            "model": "two_binomials",
            "grid": {"n": 70, "p1": 0.3, "p2": 0.5},
            "trials": 50_000,
            "sampling": "observations",
        },
        {"model": "rayleigh", "targets": "b", "grid": {"n": [1, 9], "b": 3}, "trials": 50_000},
    ]
    script = f"import estilab\nfor i, keys in enumerate({studies}):"
    script += " estilab.run(estilab.Study(**keys), f'{i}.h5', threads=1)"
    python(script, NUMBA_CPU_NAME=processor[0], NUMBA_CPU_FEATURES=processor[1])
    for i, keys in enumerate(studies):
        alike(estilab.load(f"{i}.h5"), estilab.run(estilab.Study(**keys)))


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_two_python_threads_at_once_and_a_forked_child(layer):
    script = f"""
        import multiprocessing, estilab
        from concurrent.futures import ThreadPoolExecutor

        def run(_=None):
            return estilab.run(estilab.Study(**{KEYS}), threads=2)["mse"].tolist()

        with ThreadPoolExecutor(2) as pool:
            results = list(pool.map(run, range(6)))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            results.append(pool.apply_async(run).get(100))
        print(len(results), results.count(run()))
    """
    assert python(script, NUMBA_THREADING_LAYER=layer).split() == ["7", "7"]


def test_a_damaged_or_unwritable_kernel_cache_only_costs_time(tmp_path, monkeypatch):
    from estilab.compiler import cache as compiler

    def answer():
        compiler._loaded.pop(next((key for key in compiler._loaded if key not in before), None), None)
        return compiler.kernel("test", lambda: lambda x: x + 1, "int64(int64)", python=True)(1)

    before = set(compiler._loaded)
    monkeypatch.setenv("ESTILAB_CACHE", str(tmp_path / "cache"))
    assert answer() == 2
    (file,) = (tmp_path / "cache").iterdir()
    file.write_bytes(file.read_bytes()[:100])
    assert answer() == 2 and file.stat().st_size > 100
    monkeypatch.setenv("ESTILAB_CACHE", str(file / "under a file"))
    assert answer() == 2
