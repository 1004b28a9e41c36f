"""The bound of a model that returns a law, against closed forms, to six digits and more."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import estilab
from estilab.study.plan import Plan
from estilab.theory import lines
from estilab.theory.model_at import ModelAt


def theory(model, grid, **keys):
    """The first cell's bounds and reasons, by the name of a row. No estimator is compiled."""
    unknown = estilab.Study(model=model, grid=grid, trials=1, **keys).model.unknown
    nothing = estilab.estimator(*unknown, jit=False, name="nothing")(lambda x: None)
    (group,) = Plan(estilab.Study(model=model, grid=grid, trials=1, estimators=[nothing], **keys)).groups
    found, names = lines.work_out(ModelAt(group.for_theory, group.cells), ["crlb"]), lines.line_names(group.design)
    return dict(zip(names, found["crlb"][0], strict=True)), found["crlb_reason"][0, 0]


def holds(model, grid, expected, rel=1e-8, **keys):
    bounds, reason = theory(model, grid, **keys)
    assert {name: bounds[name] for name in expected} == pytest.approx(expected, rel=rel, abs=0), reason


def by_component(name, information):
    return {f"{name}[{i}]": x for i, x in enumerate(np.diag(np.linalg.inv(information)))}


@estilab.model(unknown=["scale"])
def ended(n, scale, end):
    return estilab.censored(estilab.iid(stats.expon(scale=scale), n), above=end)


def test_the_reference_values():
    holds("scipy.stats:weibull_min", {"n": 50, "c": 3, "scale": 2}, {"c": 0.109427, "scale": 0.00985480}, 5e-6)
    holds(ended, {"n": 40, "scale": 2, "end": 1}, {"scale": 4 / 40 / -np.expm1(-0.5)})
    holds(ended, {"n": 40, "scale": 2, "end": 1}, {"scale": 0.254149}, 5e-6)
    holds(stats.t, {"n": 30, "df": 5, "loc": 0}, {"loc": 8 / 6 / 30}, known="df")
    holds("scipy.stats:vonmises", {"n": 200, "kappa": 0.5, "loc": 3.14}, {"loc": 0.0412372}, 5e-6)


@estilab.model(unknown=["intercept", "slope"])
def line(intercept, slope, sigma, t: np.ndarray):
    return stats.norm(intercept + slope * t, sigma)


@pytest.mark.parametrize(("origin", "unit", "slope"), [(0, 1, 2), (2460000.5, 1, 3), (2460000.5, 1, 0), (5, 1e-9, 1e9)])
def test_a_line_even_against_dates(origin, unit, slope):
    t = (origin + np.linspace(-15, 15, 30)) * unit
    squares = np.sum((t - t.mean()) ** 2)
    expected = {"slope": 0.25 / squares, "intercept": 0.25 * (1 / 30 + t.mean() ** 2 / squares)}
    holds(line, {"intercept": 1 - slope * t.mean(), "slope": slope, "sigma": 0.5, "t": t}, expected, 1e-7)


def _tone(n, snr_db, freq, phase, amplitude=1.0):
    signal = amplitude * np.exp(1j * (2 * np.pi * freq * np.arange(n) + phase))
    return estilab.complex_normal(signal, 10 ** (-snr_db / 10))


@pytest.mark.parametrize(("n", "snr_db", "freq"), [(64, 10, 0.2123), (8, -30, 0), (4096, 100, 0.5), (100_000, 0, 0.25)])
def test_a_tone(n, snr_db, freq):
    """Rife and Boorstyn (1974)."""
    snr, tone = 10 ** (snr_db / 10), estilab.model(_tone, unknown=["freq", "phase", "amplitude"])
    expected = {"freq": 6 / (2 * np.pi) ** 2 / (snr * n * (n * n - 1)), "phase": (2 * n - 1) / (snr * n * (n + 1))}
    holds(tone, {"n": n, "snr_db": snr_db, "freq": freq, "phase": 0}, expected | {"amplitude": 1 / (2 * snr * n)})


@estilab.model(unknown=["p"])
def toa(p: np.ndarray, anchors: np.ndarray, sigma):
    return stats.norm(np.linalg.norm(anchors - p, axis=1), sigma)


@settings(max_examples=25)
@given(
    st.integers(0, 2**32), st.sampled_from([1e-8, 1, 1e8]), st.sampled_from([1e-6, 0.1, 100]), st.sampled_from([2, 3])
)
def test_ranging(seed, unit, sigma, dim):
    rng = np.random.default_rng(seed)
    anchors, p = rng.normal(0, 50, (5, dim)) * unit, rng.normal(0, 20, dim).round(seed % 3 - 1) * unit
    bearings = (p - anchors) / np.linalg.norm(p - anchors, axis=1, keepdims=True)
    expected = by_component("p", bearings.T @ bearings / (sigma * unit) ** 2)
    holds(toa, {"p": p, "anchors": anchors, "sigma": sigma * unit}, expected, 1e-7)


@estilab.model(unknown=["theta"])
def spot(theta: np.ndarray, blur):
    x, y, photons, background = theta
    across, down = (np.diff(special.ndtr((np.arange(-5.5, 6) - centre) / blur)) for centre in (x, y))
    return stats.poisson(photons * np.outer(across, down) + background)


@pytest.mark.parametrize("background", [10, 0.001, 1e-9])
def test_a_spot_of_photons(background):
    edges = np.arange(-5.5, 6)
    (across, by_x), (down, by_y) = (
        (np.diff(stats.norm.cdf(edges, c, 1.2)), -np.diff(stats.norm.pdf(edges, c, 1.2))) for c in (0.3, 0)
    )
    slopes = np.array(
        [1000 * np.outer(by_x, down), 1000 * np.outer(across, by_y), np.outer(across, down), np.ones((11, 11))]
    )
    information = np.einsum("aij,bij,ij->ab", slopes, slopes, 1 / (1000 * np.outer(across, down) + background))
    holds(spot, {"theta": [0.3, 0, 1000, background], "blur": 1.2}, by_component("theta", information), 1e-7)


def steering(theta):
    return np.exp(1j * np.pi * np.outer(np.arange(8), np.sin(theta)))


def projected_slopes(theta):
    a = steering(theta)
    d = 1j * np.pi * np.outer(np.arange(8), np.cos(theta)) * a
    return d.conj().T @ (np.eye(8) - a @ np.linalg.pinv(a)) @ d


@estilab.model(unknown=["theta", "real", "imag", "noise"])
def deterministic(theta: np.ndarray, real: np.ndarray, imag: np.ndarray, noise):
    return estilab.complex_normal(steering(theta) @ (real + 1j * imag), noise)


@estilab.model(unknown=["theta", "p", "noise"])
def stochastic(n, theta: np.ndarray, p: np.ndarray, noise):
    a, sources = steering(theta), np.array([[p[0], p[2] + 1j * p[3]], [p[2] - 1j * p[3], p[1]]])
    return estilab.iid(estilab.complex_normal(0, cov=a @ sources @ a.conj().T + noise * np.eye(8)), n)


@pytest.mark.parametrize("theta", [[-0.3, 0.4], [0, 0.02]])
def test_directions_of_arrival(theta):
    """Stoica and Nehorai (1990). The deterministic model has 403 unknowns."""
    theta, (real, imag) = np.array(theta), np.random.default_rng(0).normal(size=(2, 2, 100))
    s, a = real + 1j * imag, steering(theta)
    information = 2 / 0.1 * np.real(projected_slopes(theta) * (s @ s.conj().T).T)
    holds(
        deterministic,
        {"theta": theta, "real": real, "imag": imag, "noise": 0.1},
        by_component("theta", information),
        1e-7,
    )
    p = np.array([[2, 0.3 + 0.5j], [0.3 - 0.5j, 1]])
    gain = p @ a.conj().T @ np.linalg.solve(a @ p @ a.conj().T + 0.1 * np.eye(8), a) @ p
    information = 2 * 100 / 0.1 * np.real(projected_slopes(theta) * gain.T)
    holds(
        stochastic,
        {"n": 100, "theta": theta, "p": [2, 1, 0.3, 0.5], "noise": 0.1},
        by_component("theta", information),
        1e-7,
    )


def test_vectors_and_tuples():
    pair = estilab.model(
        lambda n, rho: estilab.iid(stats.multivariate_normal(cov=[[1, rho], [rho, 1]]), n), unknown="rho"
    )
    holds(pair, {"n": 50, "rho": 0.9}, {"rho": (1 - 0.81) ** 2 / (1 + 0.81) / 50})
    genes = estilab.model(lambda n, p: stats.multinomial(n, [p * p, 2 * p * (1 - p), (1 - p) ** 2]), unknown="p")
    holds(genes, {"n": 50, "p": 0.3}, {"p": 0.21 / 100})
    arms = estilab.model(
        lambda rate, ratio: (estilab.iid(stats.poisson(rate), 5), stats.poisson(rate * ratio)),
        unknown=["rate", "ratio"],
    )
    holds(arms, {"rate": 3, "ratio": 2}, {"rate": 3 / 5, "ratio": 4 * (1 / 15 + 1 / 6)})


def test_censoring_on_both_sides_with_a_limit_for_each_element():
    tobit = estilab.model(
        lambda mu: estilab.censored(stats.norm(mu, 2), below=np.array([-1, 0, 3]), above=4), unknown="mu"
    )
    a, b, norm = (np.array([-1, 0, 3]) - 1) / 2, 1.5, stats.norm
    each = (
        norm.cdf(b)
        - norm.cdf(a)
        + a * norm.pdf(a)
        - b * norm.pdf(b)
        + norm.pdf(a) ** 2 / norm.cdf(a)
        + norm.pdf(b) ** 2 / norm.sf(b)
    )
    holds(tobit, {"mu": 1}, {"mu": 4 / each.sum()}, 1e-7)
    capped, k = (
        estilab.model(lambda mu: estilab.censored(stats.poisson(mu), below=2, above=5), unknown="mu"),
        np.arange(2, 6),
    )
    law = stats.poisson(3)
    information = np.sum(law.pmf(k) * (k / 3 - 1) ** 2) + law.pmf(1) ** 2 / law.cdf(1) + law.pmf(5) ** 2 / law.sf(5)
    holds(capped, {"mu": 3}, {"mu": 1 / information}, 1e-7)


def test_censoring_can_hide_an_end_that_moves():
    hidden = estilab.model(lambda theta: estilab.censored(stats.uniform(0, theta), above=1), unknown="theta")
    holds(hidden, {"theta": 2}, {"theta": 4}, 1e-7)  # only whether it is under 1, which has the chance 1/theta


@pytest.mark.parametrize(
    ("name", "grid", "expected"),
    [
        ("fisk", {"c": 3, "scale": 2}, {"c": 81 / (3 + np.pi**2), "scale": 4 / 3}),
        ("halfnorm", {"scale": 1e-8}, {"scale": 5e-17}),
        ("hypsecant", {"loc": 1e8, "scale": 3}, {"loc": 18}),
        ("invgamma", {"a": 4}, {"a": 1 / special.polygamma(1, 4)}),
        ("logser", {"p": 0.6}, {"p": 0.36 / stats.logser.var(0.6)}),
        ("laplace_asymmetric", {"kappa": 2}, {"kappa": 1 / (1 / 4 + 4 / 25)}),
    ],
)
def test_a_law_with_no_compiled_form(name, grid, expected):
    holds(f"scipy.stats:{name}", {"n": 1} | grid, expected, 1e-6)


@pytest.mark.parametrize(
    ("name", "grid", "reason"),
    [
        ("uniform", {"scale": 1}, "an end of uniform moves with its scale"),
        ("pareto", {"b": 3, "scale": 1}, "an end of pareto moves with its scale"),
        ("expon", {"loc": 0}, "an end of expon moves with its loc"),
        ("weibull_min", {"c": 2, "loc": 0}, "an end of weibull_min moves with its loc"),
        ("genextreme", {"c": 0.5, "loc": 0, "scale": 1}, "the support depends"),
        ("genpareto", {"c": -0.6, "scale": 1}, "the support depends"),
        ("halfnorm", {"loc": 0}, "an end of halfnorm moves with its loc"),
        ("powerlaw", {"a": 2, "scale": 1}, "an end of powerlaw moves with its scale"),
        ("maxwell", {"loc": 0}, ""),
        ("weibull_min", {"c": 2.01, "loc": 0}, ""),
        ("genextreme", {"c": 0.49, "loc": 0, "scale": 1}, ""),
        ("dweibull", {"c": 0.7, "loc": 0}, "finite"),
        ("poisson", {"mu": 0}, "on a boundary"),
        ("binom", {"size": 5, "p": 1}, "on a boundary"),
        ("vonmises", {"kappa": 0, "loc": 1}, "singular"),
    ],
)
def test_the_true_reason_for_no_bound(name, grid, reason):
    bounds, given = theory(f"scipy.stats:{name}", {"n": 20} | grid)
    assert reason in given and np.isnan(list(bounds.values())).all() == bool(reason), given


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda a, b: stats.norm((a + b) * np.ones(5)), "not identified (a, b)"),
        (lambda a, b: stats.norm(np.exp(a) * np.sin(b + 0.3)), "not identified (a, b)"),
        (lambda a, b: stats.norm(a * np.ones(5)), "does not change with b"),
        (lambda a, b: stats.norm([a, b * b]), "does not change with b"),
        (lambda a, b: stats.norm([a, abs(b)]), "smoothly with b"),
        (lambda a, b: stats.norm([a, b + max(b, 0)]), "smoothly with b"),
        (lambda a, b: stats.norm([a, np.sqrt(b)]), "on a boundary"),
        (lambda a, b: stats.norm([a, float(b >= 0)]), "b"),
    ],
)
def test_the_true_reason_where_the_model_is_at_fault(function, reason):
    bounds, given = theory(estilab.model(function, unknown=["a", "b"]), {"a": 1, "b": 0})
    assert np.isnan(bounds["a"]) and reason in given, given


def test_the_bound_is_averaged_over_a_drawn_parameter():
    model = estilab.model(lambda n, mu, sigma: estilab.iid(stats.norm(mu, sigma), n), unknown="mu")

    @model.draw
    def sigma(rng):
        return rng.uniform(1, 1.2)

    holds(model, {"n": 10, "mu": 0}, {"mu": integrate.quad(lambda s: s * s / 10 / 0.2, 1, 1.2)[0]}, 0.008)


def test_ends_that_move_together_give_no_bound_though_the_score_has_no_mean():
    found = estilab.bound("scipy.stats:truncnorm", {"n": 5, "a": -1, "b": 1, "loc": 0}, known=["a", "b"])
    assert "the support depends on the parameters" in found["crlb_reason"][0]


def test_a_tiny_value_may_stand_for_zero():
    model = estilab.model(lambda a: stats.norm(np.exp(a), 2), unknown="a")
    assert estilab.bound(model, {"a": [0, 0.1 + 0.2 - 0.3, 1e-200]})["crlb"] == pytest.approx([4, 4, 4])


def test_known_takes_a_parameter_out_of_any_models_unknowns():
    holds("gamma", {"n": 10, "shape": 3, "scale": 2}, {"scale": 4 / 30}, known=["shape"])
    holds("scipy.stats:gamma", {"n": 10, "a": 3, "scale": 2}, {"a": 0.1 / special.polygamma(1, 3)}, known=["Scale"])
    holds(line, {"intercept": 0, "slope": 1, "sigma": 1, "t": [1, 2]}, {"slope": 0.2}, known="intercept")


def test_a_censored_laplace_with_its_kink_anywhere():
    model = estilab.model(lambda n, m: estilab.censored(stats.laplace(m + np.linspace(-1, 1, n)), below=0), unknown="m")
    over = np.exp(np.minimum(np.linspace(-1, 1, 40), 0)) / 2  # under the kink the score is ±1, as it is if observed
    holds(model, {"n": 40, "m": 0}, {"m": 1 / np.sum(over / (1 - over))})


@pytest.mark.parametrize("m", [3, 100, 1000.2, 1e9 + 0.2])
def test_a_staircase_has_no_bound_and_a_far_period_has_one(m):
    bounds, reason = theory(estilab.model(lambda m: stats.norm(round(m) * np.ones(10)), unknown="m"), {"m": m})
    assert np.isnan(bounds["m"]), reason
    wave = estilab.model(lambda m: estilab.complex_normal(np.exp(2j * np.pi * m), 1), unknown="m")
    if m < 1e6:
        holds(wave, {"m": m}, {"m": 1 / (8 * np.pi**2)}, 1e-7)
