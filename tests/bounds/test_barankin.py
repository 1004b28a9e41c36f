"""Where an unbiased estimator of least variance is known, the bound must come close to that variance from below."""

import numpy as np
import pytest
from scipy import integrate, stats

import estilab
from estilab.laws import ratios
from estilab.laws.law import as_law, numbers_of
from estilab.laws.many import many
from helpers import bounds_of, row

BOUND = "barankin_bound"


def just_under(found, least_variance, share):
    mcse = found.get(f"{BOUND}_mcse", 0)
    assert share * least_variance <= found[BOUND] <= least_variance * (1 + 1e-9) + 4.5 * mcse, found


@pytest.mark.parametrize(("n", "theta"), [(10, 1), (1, 3e-9), (10**6, 4e7)])
@pytest.mark.parametrize("name", ["uniform", "scipy.stats:uniform"])
def test_a_uniform_has_it_though_it_has_no_crlb(name, n, theta):
    found = row(bounds_of(name, {"n": n, "theta" if name == "uniform" else "scale": theta}, BOUND))
    just_under(found, theta**2 / (n * (n + 2)), 0.9 if n == 1 else 0.97)
    assert np.isnan(found.crlb)


def test_it_is_the_crlb_where_that_is_attained():
    for name, grid, target in (
        ("gaussian", {"n": [1, 10, 10**12], "mu": [0, 1e9], "sigma": 2}, "mu"),
        ("poisson", {"n": [1, 50], "lam": [0.01, 2.5, 1e6]}, "lam"),
        ("bernoulli", {"n": [1, 50], "p": [1e-4, 0.3]}, "p"),
        ("rayleigh", {"n": [1, 50], "b": 2}, "b"),
        ("two_binomials", {"n": 20, "p1": 0.2, "p2": 0.7}, "delta"),
        ("gaussian_vector", {"n": 3, "mu": [1, 2, 3], "sigma": 1}, "mu"),
    ):
        found = bounds_of(name, grid, BOUND, targets=target)
        assert found[BOUND].tolist() == found.crlb.tolist()


def with_target(model, function):
    function.__name__ = "g"
    model.target(function)
    return model


def test_it_reaches_the_variance_of_the_best_unbiased_estimator():
    just_under(row(bounds_of("gaussian", {"n": 10, "mu": 1, "sigma": 2}, BOUND), target="variance"), 32 / 9, 0.999)
    counts = with_target(
        estilab.model(lambda n, lam: estilab.iid(stats.poisson(lam), n), unknown="lam"), lambda lam: np.exp(-lam)
    )
    just_under(row(bounds_of(counts, {"n": 3, "lam": 2}, BOUND), target="g"), np.exp(-4) * np.expm1(2 / 3), 0.999)
    square = with_target(estilab.model(lambda mu: stats.norm(mu, 1), unknown="mu"), lambda mu: mu**2)
    for mu in (0, 0.5):
        just_under(row(bounds_of(square, {"mu": mu}, BOUND), target="g"), 4 * mu**2 + 2, 0.995)
    just_under(row(bounds_of("scipy.stats:expon", {"n": 5, "loc": 1}, BOUND)), 1 / 25, 0.97)
    rate = with_target(estilab.model(lambda n, s: estilab.iid(stats.expon(scale=s), n), unknown="s"), lambda s: 1 / s)
    just_under(row(bounds_of(rate, {"n": 12, "s": 1}, BOUND), target="g"), 1 / 10, 0.99)


@pytest.mark.parametrize(
    "laws",
    [
        [stats.norm(*pair) for pair in ((0, 1), (0.4, 1.2), (-0.3, 0.7))],
        [stats.laplace(*pair) for pair in ((0, 1), (0.4, 1.2), (-0.3, 0.7))],
        [stats.t(5, *pair) for pair in ((0, 1), (0.4, 1.2), (-0.3, 0.7))],
        [stats.pareto(b, 0, scale) for b, scale in ((3, 1), (3.5, 1.2), (2.5, 1.1))],
        [stats.poisson(mu) for mu in (3, 4, 2.5)],
        [stats.nbinom(3, p) for p in (0.5, 0.6, 0.45)],
    ],
)
@np.errstate(invalid="ignore")
def test_the_means_of_products_of_likelihood_ratios(laws):
    rows = np.array([np.append(0, numbers_of([as_law(law)])) for law in laws])
    (part,), (r, p, q) = many([estilab.iid(laws[0], 3)]), laws
    if hasattr(r, "pmf"):
        expected = np.sum(np.exp(p.logpmf(k := np.arange(200)) + q.logpmf(k) - r.logpmf(k)))
    else:
        pieces = np.unique(np.clip([-1e4, -30, -0.3, 0, 0.4, 1.1, 1.2, 30, 1e4], *r.support()))
        expected = sum(
            integrate.quad(
                lambda x: np.exp(np.nan_to_num(p.logpdf(x) + q.logpdf(x) - r.logpdf(x), nan=-np.inf)), *ends
            )[0]
            for ends in zip(pieces, pieces[1:], strict=False)
        )
    with np.errstate(all="ignore"):
        assert ratios.log_products(part, rows[:1], rows[1:])[0, 1] == pytest.approx(3 * np.log(expected), rel=1e-6)


def test_those_of_rows():
    x = np.stack(np.meshgrid(*[np.linspace(-9, 9, 181)] * 2), axis=-1)
    normals = [
        stats.multivariate_normal([m, -m], [[v, c], [c, 1]])
        for m, v, c in ((0, 1, 0.3), (0.4, 1.2, 0.2), (-0.2, 0.8, 0.4))
    ]
    counts, outcomes = (
        [stats.multinomial(2, [p, 0.2, 0.8 - p]) for p in (0.3, 0.5, 0.1)],
        [(i, j, 2 - i - j) for i in range(3) for j in range(3 - i)],
    )
    for laws, (r, p, q), cell in (
        (normals, [law.pdf(x) for law in normals], 0.01),
        (counts, [law.pmf(outcomes) for law in counts], 1),
    ):
        rows = np.array([np.append(0, numbers_of([as_law(law)])) for law in laws])
        found = ratios.log_products(*many([estilab.iid(laws[0], 4)]), rows[:1], rows[1:])[0, 1]
        assert found == pytest.approx(4 * np.log(np.sum(p * q / r) * cell), rel=1e-6)


def wave(freq, phase):
    return np.exp(1j * (2 * np.pi * freq * np.arange(16) + phase))


def test_a_tone_shows_its_threshold_from_a_law_and_by_hand():
    details, grid = (
        {"unknown": ["freq", "phase"], "period": {"freq": 1, "phase": 2 * np.pi}},
        {"noise": [0.1, 8], "freq": 0.2, "phase": 1},
    )
    law = estilab.model(lambda freq, phase, noise: estilab.complex_normal(wave(freq, phase), noise), **details)

    @estilab.model(**details)
    def drawn(rng, freq, phase, noise):
        return wave(freq, phase) + np.sqrt(noise / 2) * (rng.standard_normal(16) + 1j * rng.standard_normal(16))

    drawn.log_likelihood(lambda x, freq, phase, noise: -np.sum(np.abs(x - wave(freq, phase)) ** 2) / noise)
    shifts = np.linspace(1e-3, 0.5, 5000)  # Chapman and Robbins's bound, with the phase of the middle sample kept
    distances = 32 - 2 * np.sin(16 * np.pi * shifts) / np.sin(np.pi * shifts)
    one_point = np.max(shifts**2 / np.expm1(2 * distances / 8))
    exact, by_hand = (bounds_of(model, grid, BOUND, targets="freq") for model in (law, drawn))
    assert exact[BOUND][0] == pytest.approx(exact.crlb[0], rel=1e-3)
    assert exact[BOUND][1] > max(one_point, 1.5 * exact.crlb[1])
    assert by_hand[BOUND].tolist() == pytest.approx(exact[BOUND].tolist(), rel=0.1)


def test_it_is_simulated_from_any_other_log_likelihood():
    model = estilab.model(lambda rng, n, theta: rng.uniform(0, theta, n), unknown="theta")
    model.log_likelihood(lambda x, theta: -len(x) * np.log(theta) if x.max() <= theta else -np.inf)
    found = row(bounds_of(model, {"n": 10, "theta": 1}, BOUND))
    just_under(found, 1 / 120, 0.9)
    assert 0 < found.barankin_bound_mcse < 0.01 * found[BOUND]


def test_its_points_keep_within_the_models_bounds():
    def folded(**details):
        model = estilab.model(lambda a: stats.norm(a**2, 0.2), unknown="a", **details)
        return row(bounds_of(model, {"a": 1}, BOUND))

    inside = folded(bounds={"a": (0.9, 1.1)})
    assert inside.crlb <= inside[BOUND] < 1.1 * inside.crlb and folded(bounds={"a": (-2, 2)})[BOUND] > 100 * inside.crlb


def test_where_there_is_none_it_says_why():
    tied = estilab.model(lambda a, b: stats.norm(a + b, 1), unknown=["a", "b"])
    assert all("without limit" in reason for reason in bounds_of(tied, {"a": 1, "b": 2}, BOUND).barankin_bound_reason)
    bare = estilab.model(lambda rng, a: a + rng.random(3), unknown="a")
    assert "no log-likelihood" in row(bounds_of(bare, {"a": 1}, BOUND)).barankin_bound_reason


def test_points_with_outcomes_that_the_truth_lacks_are_of_no_use():
    found = bounds_of("bernoulli", {"n": 10, "p": [0, 1e-9, 1]}, BOUND)[BOUND]
    assert found.tolist() == pytest.approx([np.nan, 1e-10, np.nan], rel=1e-6, abs=0, nan_ok=True)


def test_it_never_passes_a_blind_guess_at_a_target_that_wraps():
    model = estilab.model(
        lambda phase, noise: estilab.complex_normal(np.exp(1j * phase), noise),
        unknown="phase",
        period={"phase": 2 * np.pi},
    )
    found = bounds_of(model, {"phase": 1, "noise": [0.01, 3]}, BOUND)
    assert found[BOUND][0] == pytest.approx(0.005, rel=0.01) and "errors wrap" in found[f"{BOUND}_reason"][1]
