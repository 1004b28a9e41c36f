"""Unchanged code resumes, changed behaviour is never blended, and machine code is never stale."""

import os
import shutil
import subprocess
import textwrap
from pathlib import Path

import h5py
import numpy as np
import pytest
from pytest import approx

import estilab
from estilab import InputError
from estilab.compiler import cache as compiler
from estilab.compiler.usercode.digests import digest
from estilab.compiler.usercode.reach import Reach
from estilab.results.likeness import clashing_label, code_difference
from estilab.runner.identity import Identity
from helpers import COMMAND, GAUSSIAN, STUDY, near, python, row, table, write


@pytest.mark.parametrize(
    "source",
    [
        "class C:\n    @property\n    def c(self): return {}\nthing = C()",
        "from functools import cached_property\nclass C:\n    c = cached_property(lambda self: {})\nthing = C()",
        "class C:\n    __slots__ = ('c',)\nthing = C()\nthing.c = {}",
        "def thing(): pass\nthing.c = {}",
        "import types\nthing = types.ModuleType('__main__')\nthing.d = {}\ndef f(x): return getattr(thing, x)",
    ],
)
def test_an_edit_changes_the_digest_however_the_value_is_reached(source):
    def of(value):
        scope = {"__name__": "__main__"}
        exec("def f(x): return thing.c\n" + source.format(value), scope)
        return digest(Reach(scope["f"], False))

    assert of(1.0) == of(1.0) != of(3.0)


def study(code, jit=False, trials=200):
    """Its estimator is x[0] plus the value of `shift()`."""
    estimator = f'\n@estilab.estimator("mu", jit={jit})\ndef mine(x):\n    return x[0] + shift()\n'
    write("mine.py", "import estilab, numba\nimport numpy as np\n" + textwrap.dedent(code) + estimator)
    return write("s.toml", f'estimators = ["mine.py:mine"]\n{STUDY}'.replace("2000", str(trials)))


HELPERS = {  # each has a branch that no trial takes, so that only the fingerprint can see the edit
    "vectorize": "f = np.vectorize(lambda v: {} if v > 9 else v)\ndef shift(): return float(f(1.0))",
    "singledispatch": """
        from functools import singledispatch
        @singledispatch
        def f(v): return v
        @f.register
        def _(v: int): return {}
        def shift(): return f(1.0)
    """,
    "method": """
        from typing import NamedTuple
        class P(NamedTuple):
            a: float
            def f(self): return {} if self.a > 9 else 1
        def shift(): return P(1.0).f()
    """,
    "namespace": """
        import types
        box = types.SimpleNamespace(f=lambda v: {} if v > 9 else v)
        def shift(): return box.f(1)
    """,
    "pipeline": """
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import FunctionTransformer
        steps = make_pipeline(FunctionTransformer(lambda v: np.minimum(v, 9 + {})))
        def shift(): return steps[0].func(1.0)
    """,
    "dataclass": """
        import dataclasses, enum
        class Kind(enum.Enum):
            A = 1
            B = 1 + {}
        @dataclasses.dataclass(frozen=True)
        class Settings:
            kind: Kind = Kind.A
        settings = Settings()
        def shift(): return settings.kind.value
    """,
    "cached": """
        from functools import cache
        @cache
        def f(k): return {} if k > 9 else f(k - 1) if k else 1
        def shift(): return f(3)
    """,
    "frozen": "from scipy.stats import norm\nlaw = norm(1, {})\ndef shift(): return law.args[0]",
    "frame": "import pandas as pd\nframe = pd.DataFrame(dict(a=[1, {}]))\ndef shift(): return frame.a[0]",
    "categories": """
        import pandas as pd
        from os import environ
        kinds = pd.Series(pd.Categorical([1], categories=[1, {}]))
        def shift(): return kinds[0] + len(environ.get("NO SUCH", ""))
    """,
    "spline": """
        from scipy.interpolate import CubicSpline
        curve = CubicSpline([0, 1, 2], [1, 1, {}])
        def shift(): return curve(0)
    """,
    "jitclass": """
        from numba.experimental import jitclass
        @jitclass([("a", numba.float64)])
        class Box:
            def __init__(self, a): self.a = a
            def f(self): return {} if self.a > 9 else self.a
        def shift(): return Box(1.0).f()
    """,
}


@pytest.mark.parametrize("name", HELPERS)
def test_unchanged_code_resumes_in_another_process_and_an_edit_is_refused(name):
    def fingerprint(value):
        study(HELPERS[name].format(value))
        return Identity(estilab.Study.from_file("s.toml")).variants

    before = fingerprint(2)
    python("import estilab; estilab.run('s.toml', 'out.h5', trials=100, threads=1)", PYTHONHASHSEED="1")
    near(row(estilab.run("s.toml", "out.h5", threads=1).to_pandas(), n=5), bias=1)
    assert clashing_label(before, fingerprint(3))[0] == "mine"


def test_comments_docstrings_annotations_and_layout_are_no_edits():
    estilab.run(study("def shift(k=1):\n    return 2 * k"), "out.h5", threads=1)
    edited = '# Twice.\n\ndef shift(k: int = 1) -> int:\n    """Twice."""\n    return (\n        2*k\n    )'
    assert estilab.run(study(edited, trials=300), "out.h5", threads=1)["trials"].tolist() == [300, 300]


MODERN = """
    import abc, collections, datetime, logging, pathlib, re, threading
    from random import gauss
    Pair = collections.namedtuple("Pair", "a b")
    class Base(abc.ABC):
        rate: float = {}
        @abc.abstractmethod
        def f(self): ...
    class Leaf(Base):
        __slots__ = ()
        def f(self): return super().rate
    OTHERS = [re.compile("a"), datetime.date(2027, 1, 1), logging.getLogger("x"), threading.Lock(),
              pathlib.Path("w"), gauss]
    def shift(*, k: int = 2):
        def inner(v: float) -> float: return v * k
        parts = [inner(v) for v in (1, 2) if v in {{1, 2}}] + [len(f"{{k!r:>3}}"), len(OTHERS), Leaf().f()]
        try:
            return Pair(*parts[:2]).a + all(p > 0 for p in parts) + (lambda: lambda: 1)()()
        except ValueError:
            return 0
"""


def test_a_fingerprint_is_the_same_in_every_version_of_python():
    """It also holds later releases to this one's fingerprints, without which files would not resume."""
    found = []
    for code in (MODERN, *(HELPERS[name] for name in HELPERS if name != "pipeline")):
        fingerprint = Identity(estilab.Study.from_file(study(code.format(2)))).variants[0].code
        found.append(fingerprint["source"][:4] + fingerprint["values"][:4])
    assert " ".join(found) == (
        "445f17ef ffe39010 687a237a 3647def8 0958c856 01418cca 33c7434b 56b9f0c7 c8a014b9 e3e86d12 d0d07d9e 9fa9bbed"
    )


def test_another_python_is_judged_by_the_source_and_the_saved_answers():
    old = {
        "values": "v",
        "insides": "i",
        "foundations": "3.11",
        "source": "s",
        "bytecode": "b",
        "python": "3.11",
        "packages": {},
    }
    new = old | {"bytecode": "c", "python": "3.13", "insides": "j", "foundations": "3.13"}
    assert not code_difference(old, new) and not code_difference(old | {"source": None}, new)
    assert "edited" in code_difference(old, new | {"source": "t"})
    assert "edited" in code_difference(old, old | {"source": None, "bytecode": "c"})


def test_a_file_that_was_edited_after_its_import_is_not_taken_for_the_code_that_runs():
    loaded = estilab.Study.from_file(study("def shift(): return 1 + 0"))
    study("def shift(): return 20 + 0")
    estilab.run(loaded, "out.h5", threads=1)
    with pytest.raises(InputError, match="edited"):
        estilab.run("s.toml", "out.h5")


@pytest.mark.parametrize(("versions", "values"), [(("1.0", "1.1"), (2, 2)), ((None, None), (2, 3))])
def test_an_upgraded_package_is_refused(versions, values, tmp_path):
    def run(version, value, status):
        shutil.rmtree("site-packages", ignore_errors=True)
        Path("site-packages/tool").mkdir(parents=True)
        write("site-packages/tool/__init__.py", "from tool.inner import f")
        write("site-packages/tool/inner.py", f"def f(v): return {value} if v > 9 else v")
        if version:
            Path(f"site-packages/tool-{version}.dist-info").mkdir()
            write(f"site-packages/tool-{version}.dist-info/METADATA", f"Name: tool\nVersion: {version}")
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site-packages"), "PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(
            [*COMMAND, "run", "s.toml", "--threads", "1"], env=environment, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stderr

    study("def shift():\n    import tool\n    return tool.f(1)")
    run(versions[0], values[0], 0)
    assert "uses the package tool" in run(versions[1], values[1], 2)


def test_a_changed_data_file_is_refused_even_where_the_saved_answers_agree():
    Path("w.txt").write_text("1 2")
    study('def shift(): return np.loadtxt("w.txt")[0]')
    for shard in (1, 2):
        estilab.run("s.toml", f"{shard}.h5", shard=f"{shard}/2", threads=1)
        Path("w.txt").write_text("1 30")
    with pytest.raises(InputError, match="w.txt, which it reads, has changed"):
        estilab.merge(["1.h5", "2.h5"], "all.h5")
    with pytest.raises(InputError, match="w.txt, which it reads, has changed.*--redo mine"):
        estilab.run("s.toml", "1.h5", threads=1)
    assert not estilab.run("s.toml", "1.h5", redo="mine", threads=1).partial


def test_so_is_one_that_a_library_opens_by_itself():
    def run(last):
        with h5py.File("w.h5", "w") as file:
            file["w"] = [1, last]
        estilab.run("s.toml", "out.h5", threads=1)

    study('import h5py\ndef shift():\n    with h5py.File("w.h5") as file: return file["w"][0]')
    run(2)
    with pytest.raises(InputError, match="w.h5, which it reads, has changed"):
        run(3)


def test_an_edit_behind_relative_and_late_imports_is_refused():
    Path("tools").mkdir()
    write("tools/__init__.py", "def f(v):\n    from .inner import g\n    return g(v)")
    write("tools/inner.py", "def g(v):\n    import deep\n    return deep.h(v)")
    write("deep.py", "def h(v): return min(v, 9)")
    study("def shift():\n    from tools import f\n    return f(1)")
    near(row(estilab.run("s.toml", "out.h5", threads=1).to_pandas(), n=5), bias=1)
    write("deep.py", "def h(v): return min(v, 10)")
    with pytest.raises(InputError, match="was edited"):
        estilab.run("s.toml", "out.h5")


def test_what_a_global_estimator_was_last_fitted_to_is_no_edit():
    code = "from sklearn.linear_model import Ridge\nridge = Ridge({})\n"
    code += "def shift(): return ridge.fit([[0], [1]], [1, 1]).intercept_"
    loaded = estilab.Study.from_file(study(code.format(1)))
    before = Identity(loaded).variants
    loaded.estimators[0](np.zeros(1))
    assert not clashing_label(before, Identity(loaded).variants)
    assert clashing_label(before, Identity(estilab.Study.from_file(study(code.format(2)))).variants)


def test_a_vectorized_helper_that_is_defined_again_is_compiled_again():
    def bias():
        estimator = estilab.estimator("mu")(eval("lambda x: f(0 * x[0])", scope))
        return table("gaussian", GAUSSIAN["grid"], 200, estimators=estimator).bias[0]

    define, scope = "import numba\nf = numba.vectorize(['f8(f8)'])(lambda a: a + C)", {"C": 4}
    exec(define, scope)
    scope["C"] = 200
    assert bias() == 4  # as in Python
    exec(define, scope)
    assert bias() == 200


def test_a_change_that_no_fingerprint_sees_is_caught_by_the_saved_answers():
    study('import os\ndef shift(): return float(os.getenv("SHIFT"))')
    run = "import estilab; estilab.run('s.toml', '{0}.h5', shard='{0}/2', threads=1)".format
    python(run(1), SHIFT="1"), python(run(2), SHIFT="1.01")
    with pytest.raises(InputError, match="in trial .*, mine gave .* in it and .* in another"):
        estilab.merge(["1.h5", "2.h5"], "all.h5")
    before = Path("1.h5").read_bytes()
    with pytest.raises(AssertionError, match="mine gave .* there and gives .* here"):
        python(run(1), SHIFT="1.01")
    assert Path("1.h5").read_bytes() == before


def test_a_built_in_estimator_that_changed_is_caught_too():
    estilab.run(write("s.toml", STUDY), "out.h5")
    with h5py.File("out.h5", "r+") as file:  # as if another estilab had written it
        file["resume_state/samples/numbers"][1] *= 1.001
    with pytest.raises(InputError, match="mle gave .* as its se there"):
        estilab.run("s.toml", "out.h5", trials=3000)


def test_a_changed_truth_is_refused():
    def with_truth():
        model = estilab.model(lambda rng, n, mu: mu + rng.standard_normal(n), location="level_")

        @model.target
        def level_(mu):
            return mu + float(Path("t.txt").read_text())

        return estilab.Study(model=model, estimators="mean", grid={"n": 3, "mu": 0}, trials=200)

    write("t.txt", "0")
    estilab.run(with_truth(), "out.h5")
    write("t.txt", "0.5")
    with pytest.raises(InputError, match="the true level_ is 0 there and 0.5 here"):
        estilab.run(with_truth(), "out.h5")


def test_a_function_given_as_an_option_is_part_of_the_code():
    apply = estilab.estimator("mu", jit=False)(lambda x, f: f(x))

    def run(function, trials):
        keys = GAUSSIAN | {"trials": trials, "estimators": {"name": apply, "f": function}}
        return estilab.run(estilab.Study(**keys), "out.h5", threads=1)

    run(lambda x: x[0], 100)
    assert run(lambda x: x[0], 150)["trials"][0] == 150
    with pytest.raises(InputError, match="an option's code"):
        run(lambda x: x[0] if x[1] < 9 else 0, 200)
    with pytest.raises(InputError, match="two values of f have one name"):
        run([lambda x: x[0], lambda x: x[1]], 100)


def test_a_memo_that_the_run_itself_filled_is_no_edit():
    memo = {}

    @estilab.model(jit=False)
    def remembering(rng, n, mu):
        return memo.setdefault(n, np.zeros(n)) + mu + rng.standard_normal(n)

    for trials in (100, 200):
        found = estilab.run(
            estilab.Study(model=remembering, grid={"n": 3, "mu": 0}, trials=trials), "out.h5", threads=1
        )
    assert memo and found["trials"][0] == 200


@pytest.mark.parametrize(
    "code",
    [
        "@numba.stencil\ndef f(a): return a[0] + {}\ndef shift(): return f(np.zeros(3))[1]",
        "C = {}\n@numba.vectorize\ndef f(a): return a + C\ndef shift(): return f(0.0)",
        "from numba.extending import overload\nimport statistics\n"
        "overload(statistics.fmean)(lambda v: lambda v: {0}.0)\n"
        "def shift(): return statistics.fmean(np.full(1, 1.0)) if np.zeros(1)[0] else {0}.0",
    ],
)
def test_an_edit_to_what_numba_compiles_apart_gets_the_new_answer(code):
    for value in (1, 5):
        study(code.format(value), jit=True, trials=2000)
        assert float(python("import estilab; print(estilab.run('s.toml')['bias'][0])")) == approx(value, abs=0.15)


@pytest.mark.parametrize(
    "make", [lambda: np.zeros(200_000), lambda: np.zeros(10)[::2], lambda: (1, np.zeros((3, 2)).T[0])]
)
def test_a_large_or_strided_global_array_is_frozen_when_compiled(make):
    def bias():
        source = "lambda x: W[1][0]" if isinstance(scope["W"], tuple) else "lambda x: W[0]"
        return table("gaussian", GAUSSIAN["grid"], 200, estimators=estilab.estimator("mu")(eval(source, scope))).bias[0]

    scope = {"W": make()}
    found = [bias()]
    (scope["W"][1] if isinstance(scope["W"], tuple) else scope["W"])[:] += 5
    found.append(bias())
    scope["W"] = make()
    assert [*found, bias()] == [0, 5, 0]


def test_an_edit_anywhere_in_estilab_names_other_machine_code(monkeypatch, tmp_path):
    (tmp_path / "theory").mkdir()
    monkeypatch.setattr(compiler, "_PACKAGE", tmp_path)
    digests = set()
    for text in ("x = 1", "x = 2"):
        write("theory/formula.py", text)
        digests.add(compiler._engine_digest.__wrapped__())
    assert len(digests) == 2 and compiler._edited_since_import()


def test_the_cache_drops_the_kernels_that_were_used_longest_ago(monkeypatch, tmp_path):
    def use(number):
        before = set(compiler._loaded)
        compiler.kernel(("size", number), lambda: lambda x: x + number, "int64(int64)", python=True)
        (digest,) = set(compiler._loaded) - before
        del compiler._loaded[digest]
        return tmp_path / f"{digest}.kernel"

    monkeypatch.setenv("ESTILAB_CACHE", str(tmp_path))
    first, second = use(1), use(2)
    os.utime(first, (1, 1)), os.utime(second, (2, 2))
    monkeypatch.setattr(compiler, "CACHE_BYTES", 2.5 * first.stat().st_size)
    assert set(map(use, (1, 3))) == set(tmp_path.glob("*.kernel")) and not second.exists()
