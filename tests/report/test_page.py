import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot
from pytest import approx

import estilab
from estilab.columns import FIGURE_KINDS
from estilab.report.figures import KINDS
from helpers import GAUSSIAN, cli

HOSTILE = ["<b>", "$x_1$", "a&b", "=1+1", "_$\\frac{$</script>"]


def run(**changes):
    return estilab.run(estilab.Study(**GAUSSIAN | changes))


@pytest.fixture(scope="module")
def rich():
    grid = {"n": [5, 20, 80, 320], "mu": [0, 1], "sigma": [1, 2, 3, 4]}
    keys = {"margin": 0.5, "null": 0, "keep": 50, "measures": ["kl", "covariance", "seconds"]}
    return run(grid=grid, estimators=["mle", "unbiased"], targets=["mu", "sigma"], trials=20_000, **keys)


@pytest.mark.parametrize("kind", [kind for kind in FIGURE_KINDS if kind not in ("convergence", "iterations")])
def test_every_kind_draws_on_the_axes_that_it_is_given(rich, kind):
    _, axes = pyplot.subplots()
    assert rich.plot(kind, ax=axes, **{"measure": "se_ratio"} if kind == "measure" else {}) is axes and axes.has_data()
    axes.figure.canvas.draw()
    pyplot.close("all")


def test_the_kinds_are_those_that_studies_and_docs_name():
    docs = (Path(__file__).parents[2] / "docs" / "report.md").read_text("utf-8")
    assert {*KINDS, "convergence"} == set(FIGURE_KINDS) and all(f"`{kind}`" in docs for kind in FIGURE_KINDS)


def test_a_curve_shows_the_tables_numbers_beside_the_bound(rich):
    where = {"mu": 1, "sigma": 2, "target": "mu", "estimator": "unbiased"}
    axes = rich.plot("rmse", x="n", where=where)
    drawn = [line.get_ydata().tolist() for line in axes.lines]
    assert rich.where(**where)["rmse"].tolist() in drawn and approx((4 / np.array([5, 20, 80, 320])) ** 0.5) in drawn
    assert (
        axes.get_xscale() == axes.get_yscale() == "log" and axes.lines[0].get_color() == "#D55E00"
    )  # its colour in the whole file
    assert "mu = " in rich.plot("bias").get_title("left")  # it names what it holds fixed


def test_a_histogram_is_a_density_without_aliasing():
    results = run(model="two_binomials", grid={"n": 193, "p1": 0.75, "p2": 0.25}, trials=2e6, margin=0.1)
    axes = results.plot("histogram")
    density, edges, _ = axes.patches[0].get_data()
    tails = axes.patches[-1].get_data().values
    assert density @ np.diff(edges) == approx(1, abs=3e-4) and np.sum(np.diff(np.sign(np.diff(density))) != 0) == 1
    assert tails @ np.diff(edges) == approx(results["miss_rate"][0], abs=3e-4)


def test_users_text_stays_text_in_the_page_and_its_figures():
    estimators = [{"name": "mle", "label": label} for label in HOSTILE]
    figure = {"kind": "bias", "title": "<i>$x$"}
    run(title=" ".join(HOSTILE), estimators=estimators, targets="mu", figure=figure).report(
        "out.html", figures="figures"
    )
    page, svg = Path("out.html").read_text("utf-8"), Path("figures/01-bias.svg").read_text("utf-8")
    assert "<b>" not in page and "<i>" not in page and page.count("</script>") == 1
    assert all(f">{text}<" in svg for text in ("&lt;b&gt;", "$x_1$", "a&amp;b", "=1+1"))
    assert {path.suffix for path in Path("figures").glob("01-*")} == {".pdf", ".svg", ".png"}
    assert not re.search(r"""(src|href)=["']?(http|//)""", page)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "results",
    [
        lambda: run(trials=1),
        lambda: run(
            grid={"n": [1, 2], "mu": 0, "sigma": [0, 1]}, estimators=["unbiased", "constant"], targets="mu", keep=5
        ),
        lambda: run(model="bernoulli", grid={"n": [1, 5], "p": [0, 0.5]}, measures="kl", figure={"kind": "kl"}),
        lambda: estilab.run(
            estilab.Study(**GAUSSIAN | {"grid": {"n": [2, 4, 8], "mu": 0, "sigma": 1}, "targets": "mu"}), shard="1/3"
        ),
        lambda: estilab.run(estilab.Study(**GAUSSIAN), time_limit=1e-9),
    ],
)
def test_awkward_tables_still_make_a_page(results):
    page = results().report("out.html").read_text("utf-8")
    assert "Methods" in page and not re.search(r"\bnan\b", page) and ("<svg" in page or "nothing to draw" in page)


def test_a_large_grid_is_summarised_and_says_so():
    grid = {"n": np.arange(2, 52), "mu": np.arange(40), "sigma": np.arange(1, 11)}
    estilab.run(estilab.Study(**GAUSSIAN | {"grid": grid, "targets": "mu", "trials": 200}), "out.h5")
    cli("report", "out.h5")
    page = Path("out.html").read_text("utf-8")
    assert len(page) < 3e6 and "2,000 of 20,000" in page and "For another, use --where" in page
    cli("report", "out.h5", "--where", "mu=3", "sigma=2")
    assert "leaves rows out" not in Path("out.html").read_text("utf-8")
    assert "will not replace" in cli("report", "out.h5", "-o", "out.h5", status=2).stderr


def test_the_page_in_a_browser(rich):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("Chromium is not on PATH")
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    address, complaints, requests = rich.report("out.html").resolve().as_uri(), [], []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=browser).new_page(viewport={"width": 375, "height": 800})
        page.on("pageerror", complaints.append)
        page.on("console", complaints.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)

        def column(number):
            return [
                float(text.split()[0])
                for text in page.locator(f"tbody tr:visible td:nth-child({number})").all_inner_texts()
            ]

        page.fill("#filter", "target=sigma n>=80 estimator=mle")
        assert sorted(column(1)) == [80] * 8 + [320] * 8
        place = page.locator("th").all_inner_texts().index("bias") + 1
        for descending in (False, True):
            page.click(f"th:nth-child({place})")
            assert column(place) == sorted(column(place), reverse=descending)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert not complaints and requests == [address]
