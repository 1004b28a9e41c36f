"""Every compiled univariate law, held to SciPy and to quadrature. A new law adds a row to SHAPES."""

import numba
import numpy as np
import pytest
from scipy import differentiate, integrate, stats

import estilab
from estilab.compiler import LANES, array_start, load, store
from estilab.compiler.tracing import traced
from estilab.laws import information
from estilab.laws.family import COMPILED, compiled_family
from estilab.laws.jets import Jet
from estilab.laws.law import as_law, numbers_of
from estilab.laws.many import many

# Ordinary shapes, and after the bar extreme ones.
SHAPES = {
    "norm": [()],
    "expon": [()],
    "gamma": [(3.5,), (0.7,), "|", (0.02,), (1.0,), (1e6,)],
    "beta": [(3.5, 4.5), (0.6, 1.5), "|", (0.05, 2.0), (1e5, 3e5), (2.0, 1e6)],
    "lognorm": [(0.5,), "|", (1e-4,), (8.0,)],
    "weibull_min": [(3.0,), (0.8,), "|", (0.1,), (500.0,)],
    "t": [(5.0,), (1.5,), "|", (0.2,), (300.0,), (1e6,)],
    "chi2": [(7.0,), (1.0,), "|", (0.05,), (1e6,)],
    "f": [(7.0, 12.0), (1.0, 3.0), "|", (0.2, 0.5), (1e4, 1e5)],
    "laplace": [()],
    "logistic": [()],
    "cauchy": [()],
    "uniform": [()],
    "rayleigh": [()],
    "rice": [(2.0,), (0.4,), "|", (0.0,), (300.0,)],
    "pareto": [(4.5,), "|", (0.1,), (1e3,)],
    "genpareto": [(0.2,), (-0.2,), (0.0,), "|", (1e-9,), (-3.0,), (4.0,)],
    "genextreme": [(0.2,), (-0.2,), (0.0,), (0.03,), "|", (-1e-9,), (2.0,), (-3.0,)],
    "gumbel_r": [()],
    "vonmises": [(2.0,), (30.0,), "|", (0.0,), (1e-6,), (2e3,), (1e8,)],
    "invgauss": [(0.5,), "|", (1e-4,), (1e4,)],
    "bernoulli": [(0.3,), "|", (1e-4,), (1 - 1e-4,)],
    "binom": [(40, 0.3), (12, 0.9), "|", (1, 0.5), (21, 0.5), (10**9, 3e-9), (10**9, 0.7)],
    "poisson": [(4.0,), (30.0,), "|", (1e-4,), (9.99,), (10.0,), (1e8,)],
    "nbinom": [(3.5, 0.3), (0.4, 0.1), "|", (0.01, 1e-3), (1e6, 0.999)],
    "geom": [(0.3,), "|", (1e-7,), (0.9999,)],
}
EVERY = [(name, shapes) for name, rows in SHAPES.items() for shapes in rows if shapes != "|"]
ORDINARY = [(name, shapes) for name, shapes in EVERY if "|" not in SHAPES[name][: SHAPES[name].index(shapes)]]
TAILS = np.array([1e-10, 1e-6, 1e-3])
SHARES = np.concatenate([TAILS, np.linspace(0.02, 0.98, 13), 1 - TAILS[::-1]])

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def placed(name, shapes):
    """All its parameters, with a location and a scale where it has them and float64 can show them."""
    family = compiled_family(name)
    if family.discrete:
        return np.array([*shapes, 2], float)
    return np.array([*shapes, *((0, 1) if name == "vonmises" else (0.5 * ((name, shapes) in ORDINARY), 2))], float)


def scipy_log_density(name, x, values):
    law = getattr(stats, name)
    return law.logpmf(x, *values) if hasattr(law, "logpmf") else law.logpdf(x, *values)


def places(name, values, shares=SHARES):
    """Strictly inside the support, unless it is discrete."""
    family, law = compiled_family(name), getattr(stats, name)(*values)
    x = family.ppf(shares, 1 - shares, *values)
    low, high = law.support()
    return (
        x
        if family.discrete
        else x[
            (x > low + 1e-6 * abs(low) + 1e-300) & (np.isinf(high) | (x < high - 1e-6))
            | np.isinf([low, high]).all()
            | (np.isinf(low) & (x < high - 1e-6))
        ]
    )


def test_every_law_has_a_row():
    assert set(SHAPES) | {"multinomial", "multivariate_normal"} == set(COMPILED)


@pytest.mark.parametrize(("name", "shapes"), EVERY)
def test_density(name, shapes):
    values = placed(name, shapes)
    x, family, law = places(name, values), compiled_family(name), getattr(stats, name)
    # At large counts SciPy's pmf keeps the digits that its logpmf loses. Its logpdf loses about shape × 1e-15.
    expected = np.log(law.pmf(x, *values)) if name in ("binom", "nbinom") else scipy_log_density(name, x, values)
    np.testing.assert_allclose(
        family.logpdf(x, *values), expected, rtol=1e-11, atol=1e-12 + 2e-14 * max(shapes, default=0)
    )


@pytest.mark.parametrize("name", SHAPES)
def test_nothing_lies_outside_the_support_or_the_parameters_range(name):
    values, family = placed(name, SHAPES[name][0]), compiled_family(name)
    low, high = getattr(stats, name).support(*values)
    for x, expected in ((low - 1, (-np.inf, 0)), (high + 1, (0, -np.inf))):
        if np.isfinite(x):
            assert family.logpdf(np.float64(x), *values) == -np.inf
            assert family.log_tails(np.float64(x), *values) == expected
    for i, allowed in enumerate(family.parameters.values()):
        wrong = np.array([*values[:i], allowed.low - 1, *values[i + 1 :]])
        assert family.logpdf(np.float64(3), *wrong) == -np.inf


@pytest.mark.parametrize(("name", "shapes"), EVERY)
def test_distribution_function(name, shapes):
    values = placed(name, shapes)
    x, law = places(name, values), getattr(stats, name)(*values)
    lower, upper = np.exp(compiled_family(name).log_tails(x, *values))
    if name == "vonmises":  # SciPy's is a normal approximation from kappa = 50, and has no relative accuracy
        reach = 12 / np.sqrt(shapes[0] + 1e-9)
        outer = [integrate.quad(law.pdf, abs(z), min(abs(z) + reach, np.pi), epsabs=0, epsrel=1e-10)[0] for z in x]
        np.testing.assert_allclose(np.minimum(lower, upper), outer, rtol=1e-6)
    else:
        is_rare = name == "binom" and shapes[1] < 1e-6  # SciPy's cdf then rounds 1 − p
        np.testing.assert_allclose(
            lower, [law.pmf(np.arange(k + 1)).sum() for k in x] if is_rare else law.cdf(x), rtol=1e-9
        )
        np.testing.assert_allclose(upper, law.sf(x), rtol=1e-8, atol=1e-15 * (name in ("rice", "uniform")))


@pytest.mark.parametrize(("name", "shapes"), EVERY)
def test_quantiles(name, shapes):
    """By SciPy's distribution function, which is the more precise of its two."""
    family, values = compiled_family(name), np.array([*shapes, 0, 1], float)[: len(placed(name, shapes))]
    shares = SHARES[2:-2] if name == "vonmises" else SHARES + 1e-13
    x, law = family.ppf(shares, 1 - shares, *values), getattr(stats, name)(*values)
    if family.discrete:
        below, above = (
            (law.cdf(x) >= shares) & (law.cdf(x - 1) < shares),
            (law.sf(x) <= 1 - shares) & (law.sf(x - 1) > 1 - shares),
        )
        assert np.all(np.where(shares < 0.5, below, above))
        return
    slack, nudge = (
        1e-5 if name == "vonmises" else 1e-7 * np.minimum(shares, 1 - shares) + 3e-16,
        1e-13 * np.abs(x) + 1e-300,
    )
    assert np.all((law.cdf(x - nudge) <= shares + slack) & (law.cdf(x + nudge) >= shares - slack))


def smooth_parameters(name):
    family = compiled_family(name)
    return [
        i for i, allowed in enumerate(family.parameters.values()) if not allowed.whole and allowed.low < allowed.high
    ]


def slope_by(function, values, i):
    def along(value, *_):
        return function([*values[:i], value, *values[i + 1 :]], *_) + 0 * value

    return lambda x: differentiate.derivative(along, float(values[i]), args=(x,), initial_step=2e-3, maxiter=3).df


@pytest.mark.parametrize(("name", "shapes"), ORDINARY)
def test_derivatives(name, shapes):
    family, values, moving = compiled_family(name), placed(name, shapes), smooth_parameters(name)
    x, law = places(name, values, np.array([0.3, 0.45, 0.7, 0.9])), getattr(stats, name)

    def jets(values):
        return [Jet.variable(value, i) if i in moving else value for i, value in enumerate(values)]

    pairs = [(family.logpdf, lambda values, x: scipy_log_density(name, x, values), x)]
    pairs += [
        (
            lambda x, *values: family.log_tails(x, *values)[1],
            lambda values, x: law.logsf(x, *values),
            x[law.sf(x, *values) > 0],
        )
    ]
    for ours, theirs, x in pairs:
        jet = ours(x, *jets(values))
        for i in moving:
            np.testing.assert_allclose(
                jet.slopes.get(i, 0) + 0 * x, slope_by(theirs, values, i)(x), rtol=1e-6, atol=1e-8
            )
            for j in (j for j in moving if j >= i):
                bend = slope_by(
                    lambda values, x, i=i, ours=ours: ours(x, *jets(values)).slopes.get(i, 0) + 0 * x, values, j
                )
                np.testing.assert_allclose(jet.bends.get((i, j), 0) + 0 * x, bend(x), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", SHAPES)
def test_lanes_give_what_numpy_gives(name):
    family = compiled_family(name)

    def formula(x, values):
        jets = [Jet.variable(values[i], i) for i in range(len(family.parameters))]
        density = family.logpdf(x, *jets)
        return (
            density.value
            + sum(density.slopes[i] for i in smooth_parameters(name))
            + np.exp(family.log_tails(x, *[jet.value for jet in jets])[1])
        )

    compiled = traced(formula)

    @numba.njit(error_model="numpy")
    def on_lanes(x, values):
        out = np.empty(LANES)
        store(array_start(out), 0, compiled((load(array_start(x), 0), array_start(values))))
        return out

    for shapes in (shapes for law, shapes in ORDINARY if law == name):
        values = np.array(placed(name, shapes), float)
        x = np.resize(places(name, values)[::2], LANES)
        np.testing.assert_allclose(on_lanes(x, values), formula(x, values), rtol=1e-10, atol=1e-12)


def irregular(name, shapes):
    """By the textbooks: the parameters that move an end at which the density does not vanish fast enough."""
    exponent = {"gamma": 1, "weibull_min": 1, "beta": 1, "chi2": 0.5, "f": 0.5}
    found = {"loc"} if name in ("expon", "rayleigh", "rice", "genpareto") else set()
    found |= {"loc"} if name in exponent and shapes[0] * exponent[name] <= 2 else set()
    return found | ({"loc", "scale"} if name in ("uniform", "pareto") or (name == "beta" and shapes[1] <= 2) else set())


def of_element(law, moving):
    return information.of_elements(*many([law]), np.append(0, numbers_of([law]))[None], moving)[0][0]


@pytest.mark.parametrize(("name", "shapes"), ORDINARY)
def test_information(name, shapes):
    family, values = (
        compiled_family(name),
        (*shapes, 0.0, 1.0 if name == "vonmises" else 2.0)[: len(placed(name, shapes))],
    )
    law, names = getattr(stats, name)(*values), list(family.parameters)
    regular = [i for i in smooth_parameters(name) if names[i] not in irregular(name, shapes)]
    for i in set(smooth_parameters(name)) - set(regular):
        assert of_element(as_law(law), (i,))[0, 0, 0] == np.inf
    if not regular:
        return

    def products(x):
        slopes = family.logpdf(
            np.float64(x), *(Jet.variable(np.float64(value), i) for i, value in enumerate(values))
        ).slopes
        scores = np.array([slopes[i] for i in regular], float)
        return np.nan_to_num(np.outer(scores, scores) * np.exp(scipy_log_density(name, x, values)), posinf=0, neginf=0)

    if family.discrete:
        expected = sum(map(products, np.arange(law.support()[0], law.isf(1e-15) + 1)))
    else:
        low, high = (-np.pi, np.pi) if name == "vonmises" else law.support()
        halves = ((low, law.median()), (law.median(), high))
        expected = sum(integrate.quad_vec(products, *half, epsrel=1e-9, limit=400)[0] for half in halves)
    found, sizes = of_element(as_law(law), tuple(regular))[0], np.sqrt(np.diag(expected))
    np.testing.assert_allclose(found / np.outer(sizes, sizes), expected / np.outer(sizes, sizes), atol=2e-7)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [("t", (300.0,)), ("vonmises", (2e3,)), ("gamma", (1e6,)), ("weibull_min", (500.0,)), ("genextreme", (-1e-9,))],
)
def test_closed_forms_agree_with_our_own_quadrature_at_extreme_shapes(name, shapes, monkeypatch):
    law, moving = as_law(getattr(stats, name)(*shapes)), tuple(smooth_parameters(name))
    closed = of_element(law, moving)[0]
    monkeypatch.setattr(information, "_closed_form", lambda *given: np.full((1, 1, len(moving), len(moving)), np.nan))
    integrated = of_element(law, moving)[0]
    sizes = np.outer(*[np.sqrt(np.diag(closed))] * 2)
    np.testing.assert_allclose(integrated / sizes, closed / sizes, atol=1e-6)


@pytest.mark.parametrize(("name", "shapes"), [row for row in ORDINARY if compiled_family(row[0]).moments])
def test_moments(name, shapes):
    found = np.array(compiled_family(name).moments(*np.array(shapes, float)), float)
    expected = np.array(getattr(stats, name).stats(*shapes, moments="mvsk"))[: len(found)]
    np.testing.assert_allclose(found, np.where(np.isfinite(expected), expected, np.nan), rtol=1e-8, atol=1e-12)


def fits(name, x, values):
    """Pearson's test on a hundred bins, with narrow ones in the tails."""
    family, law, tails = compiled_family(name), getattr(stats, name)(*values), np.array([5e-5, 3e-4, 2e-3])
    shares = np.concatenate([tails, np.linspace(0.01, 0.99, 99), 1 - tails[::-1]])
    edges = np.unique(np.append(family.ppf(shares, 1 - shares, *values), law.support()[0] if family.discrete else []))
    edges = edges[(law.sf(edges) * len(x) > 5) & (law.cdf(edges) * len(x) > 5)]
    if not family.discrete:  # where floats can tell them from the ends
        edges = edges[np.abs(edges[:, None] - law.support()).min(axis=1) > 1e-12 * np.abs(edges) + 1e-300]
    expected = np.diff([0, *law.cdf(edges), 1]) * len(x)
    observed = np.bincount(np.searchsorted(edges, x), minlength=len(expected))
    assert stats.chisquare(observed, expected).pvalue > 1e-5, values


@estilab.model(jit=False)
def any_law(name: str, values: np.ndarray, each: bool, n):
    law = getattr(stats, name)
    return law(*np.resize(values, (n, values.shape[-1])).T) if each else estilab.iid(law(*values), n)


@estilab.model(jit=False)
def with_a_drawn_parameter(name: str, values: np.ndarray, each: bool, n, unused):
    return any_law(name, values, each, n)


@with_a_drawn_parameter.draw
def unused(rng):
    return rng.random()


@estilab.estimator("n", jit=False)
def count(x):
    return len(x)


def drawn(model, name, values, each, n):
    grid = {"name": name, "values": np.array(values, float), "each": each, "n": n}
    return estilab.replay(estilab.Study(model=model, estimators=[count], grid=grid, trials=1, seed=2027), 0).data


@pytest.mark.parametrize("name", SHAPES)
def test_sampler(name):
    """With a trial in each lane; and with one trial over the lanes, whose neighbouring elements have unlike laws."""
    rows = [placed(name, shapes) for law, shapes in EVERY if law == name]
    mixed = drawn(with_a_drawn_parameter, name, rows, True, len(rows) * 400_001)
    for i, values in enumerate(rows):
        fits(name, drawn(any_law, name, values, False, 400_000), values)
        fits(name, mixed[i :: len(rows)], values)
