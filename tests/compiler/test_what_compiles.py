"""The manual's list of what compiles, and the messages about what does not."""

import re
from pathlib import Path

import numpy as np
import pytest

import estilab
from estilab.compiler.forms import FORMS, short
from estilab.compiler.library import catalogue  # noqa: F401
from helpers import python, write
from spellings import check, generated

PAGE = (Path(__file__).parents[2] / "docs/compiled.md").read_text(encoding="utf-8")
NUMBAS_WORDS = r"float64(?!\))|int64|array\(|Literal|Tuple|unicode|Dispatcher|Function\(|[Nn]umba|nopython|\$\d"


def rows_under(heading):
    lines = PAGE.partition(f"## {heading}\n")[2].partition("\n## ")[0].splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line.startswith("| `")]


def test_the_list_names_every_form_with_its_options():
    def options(form):
        taken = form.parameters.parameters.values() if hasattr(form, "parameters") else ()
        return list(dict.fromkeys(re.sub("^options_.*", "options", p.name) for p in taken if p.default is not p.empty))

    spans = [[re.findall("`(.*?)`", cell) for cell in cells] for cells in rows_under("Functions")]
    listed = {name: taken for names, taken in spans for name in names}
    assert listed == {short(name): options(form) for name, form in FORMS.items() if not name.startswith("estilab")}
    compared = "".join(path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("test_*_spellings.py"))
    assert not [name for name in listed if not re.search(rf"\.{name.rpartition('.')[2]}[(\[]", compared)]


def refusal_of(body, above=""):
    head = (
        "import numpy as np, pandas as pd, estilab\nfrom estilab import fit\nfrom scipy import optimize, special, stats"
    )
    write("mine.py", f"{head}\n{above}\n@estilab.estimator('mu')\ndef mine(x, rng):\n    {body}\n")
    with pytest.raises(estilab.InputError) as caught:
        estilab.run(
            estilab.Study(model="gaussian", estimators=["mine.py:mine"], trials=9, grid={"n": 5, "mu": 0, "sigma": 1})
        )
    assert not re.search(NUMBAS_WORDS, str(caught.value)) and "jit=False" in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(("code", "message"), rows_under("What does not compile"))
def test_the_manuals_messages(code, message):
    assert f"mine.py, line 7: cannot compile mine: {message}" in refusal_of(f"return {code.strip('`')}")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return stats.norm.fit(x)[0]", "stats.norm.fit does not compile. These do: pdf"),
        ("return stats.ttest_ind(x, x, trim=0.2).pvalue", "does not compile with `trim`"),
        ("return stats.ttest_ind(x, x).p", "has no `p`. It has statistic, df"),
        ("return optimize.minimize_scalar(lambda t: t, options={'disp': 1}).x", "does not compile with `options_disp`"),
        ("return fit.ols(x, x, robust=True)[0]", "fit.ols does not compile with `robust`"),
        ("return fit.ols(x, x[:, None])[0]", "y must be a vector with one value for each row of X"),
        ("return fit.ols(x, x).params[0]", "has no `params`. It has coef"),
        ("return estilab.bootstrap(np.sqrt, x + 1j, rng)", "the statistic must give a real number"),
        ("return estilab.bootstrap(lambda v: stats.gmean(v), x, rng)", "stats.gmean does not compile"),
        ("return pd.Series(x).mean()", "pd.Series does not compile. The nearest thing that does is a named tuple"),
        ("return np.einsum('i,i', x, x)", "The nearest thing that does is `@`"),
        ("return TABLE['a'] * x[0]", "cannot read the dict TABLE. Make it a named tuple"),
        (
            "return x.mean() if x[0] > 0 else x",
            "is a float in one place and a vector of floats in another|one kind of value",
        ),
        ("return x.values[0]", "a vector of floats has no `values`"),
        ("return x[0.5]", "indexing does not compile for a vector of floats and a float"),
        (
            "return np.linspace(0, 1, 5, endpoint=False)[1]",
            "linspace does not compile as it is called here. Try it without `endpoint`",
        ),
        ("return rng.normal(x, 'a')[0]", "rng.normal does not compile for"),
        ("a, *rest = x\n    return a", "a starred name"),
        ("try: return x[9]\n    except IndexError: return 0.0", "only `except Exception` compiles"),
        ("return undefined(x)", "the name undefined is not defined"),
        ("import math\n    return math.pi", "an import inside the function does not compile"),
    ],
)
def test_a_message_is_in_the_users_words(body, message):
    assert re.search(message, refusal_of(body, "TABLE = {'a': 1}"))


def test_a_function_that_is_handed_on_reads_the_variables_around_it():
    nested = "optimize.brentq(lambda a: optimize.brentq(lambda b: b**3 - a - len(x), -9, 9) - 1 - k[0] / 9, -200, 200)"
    check(f"{nested}, optimize.brentq(lambda t, c=1.5, d=-2: t - c * x[0] + d, -99, 99)", generated((3, 7)), rtol=1e-8)


def test_code_that_links_scipy_and_the_fits_is_cached():
    write(
        "mine.py",
        """
        import numpy as np, estilab
        from scipy import special, stats

        @estilab.estimator("mu")
        def mine(x, rng):
            return special.gammaln(stats.t.cdf(np.median(x), 3)) + estilab.fit.ols(x, x**3).coef[0]
        """,
    )
    code = """
        import estilab, numba.core.event as event
        grid = {"n": 5, "mu": 0, "sigma": 1}
        study = estilab.Study(model="gaussian", estimators=["mine.py:mine"], trials=50, grid=grid)
        with event.install_recorder("numba:compile") as compiled:
            print(estilab.run(study)["bias"][0], len(compiled.buffer))
        """
    first, second = python(code).split(), python(code).split()
    assert np.isfinite(float(first[0])) and second == [first[0], "0"]
