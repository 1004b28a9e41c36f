import json

import numpy as np
import pytest

import estilab
from estilab import Estimate
from helpers import alike, cli, identical, near, row, table, write


@estilab.model(unknown="h")
def channel(n, h: complex, noise=2.0):
    return estilab.complex_normal(h * np.ones(n), noise)


@estilab.model(unknown="taps")
def filtered(taps: np.ndarray):
    return estilab.complex_normal(taps, 0.5)


def average(x, noise):
    return Estimate(x.mean(), se=np.sqrt(noise / 2 / len(x)))


@estilab.loss(whole=True)
def distance(estimate, truth):
    return abs(estimate - truth)


def test_a_complex_parameter_has_its_parts_and_its_whole():
    keys = {"grid": {"n": 8, "h": 1 + 2j}, "measures": distance, "margin": {"h": 0.5}}
    found = table(channel, trials=100_000, estimators=[estilab.estimator("h")(average)], **keys)
    assert (
        found.target.tolist() == ["h.real", "h.imag", "h"]
        and found.truth.tolist()[:2] == [1, 2]
        and found.h[0] == "1+2j"
    )
    assert found.crlb.tolist() == pytest.approx([1 / 8, 1 / 8, 1 / 4])
    near(row(found, target="h.imag"), bias=0, mse=1 / 8, coverage=0.95)
    near(row(found, target="h"), mse=1 / 4, distance=np.sqrt(np.pi) / 4, hit_rate=0.842701**2)
    compiled, plain = (
        table(channel, trials=200, estimators=[estilab.estimator("h", jit=jit)(average)], **keys)
        for jit in (True, False)
    )
    alike(compiled, plain[compiled.columns])


def test_mle_fits_one_and_real_data_give_one_back():
    found = table(
        channel,
        {"n": 8, "h": "1-2j"},
        2000,
        estimators=[{"name": "mle", "start": {"h": "1j"}}, estilab.estimator("h")(average)],
    )
    assert found.mse[:3].tolist() == pytest.approx(found.mse[3:].tolist(), rel=1e-5)
    x = np.array([1 + 1j, 2 - 3j, 0.5j])
    fit = estilab.estimate(channel, "mle", x, start={"h": 0})["h"]
    assert fit.value == pytest.approx(x.mean()) and fit.se == pytest.approx((1 + 1j) / np.sqrt(3), rel=1e-4)


def test_complex_vectors_and_targets():
    @filtered.target
    def gain(taps):
        return taps.sum()

    both = estilab.estimator("taps", "gain")(lambda x: (x, x.sum()))
    found = table(filtered, {"taps": [["1+2j", 3], [0, 1]]}, 20_000, estimators=both)
    parts = ["taps[0].real", "taps[0].imag", "taps[1].real", "taps[1].imag", "taps", "gain.real", "gain.imag", "gain"]
    assert found.target.tolist() == 2 * parts and json.loads(found.taps[0]) == ["1+2j", "3+0j"]
    assert found.crlb.tolist() == pytest.approx(2 * [0.25, 0.25, 0.25, 0.25, 1, 0.5, 0.5, 1])
    near(found.iloc[6], bias=0, mse=0.5)
    assert found.truth[6] == 2


def test_values_as_people_type_them():
    expected = estilab.bound(channel, {"n": 2, "h": [1 - 2j, 3]})
    for typed in (["1-2j", 3], ["1 - 2i", "3"], ["(1-2J)", 3.0], ["1−2j", 3 + 0j]):
        identical(estilab.bound(channel, {"n": 2, "h": typed}), expected)
    for wrong in ("1+2k", True, "nan"):
        with pytest.raises(estilab.InputError, match='a finite complex number, as in "1\\+2j"'):
            estilab.bound(channel, {"n": 2, "h": wrong})
    with pytest.raises(estilab.InputError, match="finite numbers"):
        estilab.bound("gaussian_vector", {"n": 2, "sigma": 1, "mu": [1j, 0]})


def test_from_a_study_file():
    code = """
    import numpy as np, estilab
    gain = estilab.model(lambda h: estilab.complex_normal(h, 1), unknown="h", name="gain")
    seen = estilab.estimator("h", name="seen")(lambda x: x)
    """
    write("m.py", code)
    study = write("s.toml", 'model = "m.py:gain"\nestimators = "m.py:seen"\ntrials = 100\n[grid]\nh = ["1+2j", "-1j"]')
    cli("run", study, "--report")
    assert cli("table", "results/s.h5", "--where", "h=1+2j", "--columns", "target", "--format", "csv").stdout.split()[
        1:
    ] == ["h.real", "h.imag", "h"]
    shown = json.loads(cli("replay", study, "--trial", 0, "--where", "h=1+2j", "--format", "json").stdout)
    assert (
        shown["cell"]["h"] == {"real": 1, "imag": 2} and shown["answers"][0]["estimates"]["h"]["value"] == shown["data"]
    )


def test_a_real_estimate_of_a_complex_target_is_refused():
    with pytest.raises(estilab.InputError, match="must return 2 numbers"):
        table(channel, {"n": 2, "h": 1}, 100, estimators=estilab.estimator("h", jit=False)(lambda x: 1.0))


def test_a_trial_may_give_a_complex_truth():
    @estilab.model
    def noisy(rng, h: complex):
        return h + rng.standard_normal() + 2j * rng.standard_normal()

    @estilab.estimator("h")
    def mirrored(x, h):
        return estilab.Estimate(np.conj(x), truth=np.conj(h))

    near(row(table(noisy, {"h": 1 + 3j}, estimators=mirrored), target="h"), mse=5)
