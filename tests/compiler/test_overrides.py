"""estilab overrides methods that Numba does not promise to keep. If it stopped calling one, checks would vanish."""

import json

import numpy as np
import pytest

import estilab
from helpers import python

WATCH = """
import importlib, json, pkgutil, types
import numba, numpy as np
import estilab.compiler
from estilab import Estimate

called = {}

def watch(kind, name, method):
    called[key := f"{kind.__name__}.{name}"] = False
    def noting(*arguments, **named):
        called[key] = True
        return method(*arguments, **named)
    return noting

def subclasses(kind):
    return {kind}.union(*map(subclasses, type.__subclasses__(kind)))

for module in pkgutil.walk_packages(estilab.compiler.__path__, "estilab.compiler."):
    importlib.import_module(module.name)
for kind in subclasses(object):
    theirs = [base for base in kind.__mro__ if str(base.__module__).startswith("numba.")]
    if theirs and str(kind.__module__).startswith("estilab."):
        for name, member in list(vars(kind).items()):
            is_ours_alone = name.startswith("_") and not any(hasattr(base, name) for base in theirs)
            if isinstance(member, types.FunctionType) and not is_ours_alone and name not in ("__init__", "key"):
                if not called.get(f"{kind.__name__}.{name}"):
                    setattr(kind, name, watch(kind, name, member))

from estilab.compiler.lanes import reals, total
from estilab.compiler.memory import aligned_start
from estilab.compiler.references import stored
from estilab.compiler.usercode.semantics import LikePython
from estilab.kernels import Outputs

@numba.njit(pipeline_class=LikePython)
def like_python(x, k):
    x[0] = k + 1
    if k:
        return Estimate(x.sum())
    return np.nan

@numba.njit(pipeline_class=LikePython)
def first_of(x, k):
    return like_python(x, k).value

@numba.njit
def on_lanes(room):
    sums = 0.0
    for _ in range(2):
        sums += reals(1.0)
    return total(sums) + stored(Outputs(aligned_start(room), 1, 2.0), aligned_start(room)).z

first_of(np.zeros(2), 1), on_lanes(np.zeros(200))

from scipy import optimize, stats

@estilab.estimator("mu")
def with_forms(x):
    statistic, p = stats.ttest_1samp(x, 0)
    return optimize.brentq(lambda m: x.mean() - m, -9, 9) + np.r_[x, p].sum() + np.abs(statistic)

estilab.estimate("gaussian", with_forms, [0.0, 1.0])
print(json.dumps(called))
"""
OVERRIDES = [
    *("_Lower.lower_inst", "_Lower.lower_binop", "_Lower._lower_call_normal", "LikePython.define_pipelines"),
    *("CheckAssigned.run_pass", "RealPowers.run_pass", "EstimateType.unify", "LanesType.unify"),
    *("Template.generic", "_Fields.generic_resolve", "_Members.generic_resolve", "_Attributes.generic_resolve"),
    *("Substitute.run_pass", "InlineClosures.run_pass", "HandOnClosures.run_pass", "ReadCaptured.run_pass"),
    *("FormType.get_call_type", "FormType.get_impl_key", "MethodType.get_call_type", "MethodType.get_impl_key"),
    *("Element.generate", "_Library.add_ir_module", "_Library._optimize_functions", "_Library._optimize_final_module"),
    *("_Library._finalize_final_module", "_Library.get_pointer_to_function", "_Library.serialize_using_object_code"),
]
OURS_ALONE = ["InstanceType.getter", "_Library.finish"]
ONLY_FOR_ERRORS = ["MethodType.unify", "MethodType.get_call_signatures", "FormType.get_call_signatures"]


@pytest.fixture(scope="module")
def called(tmp_path_factory):
    return json.loads(python(WATCH, ESTILAB_CACHE=str(tmp_path_factory.mktemp("kernels"))))


@pytest.mark.xdist_group("overrides")
@pytest.mark.parametrize("name", OVERRIDES)
def test_numba_calls_the_override(called, name):
    assert called.get(name)


@pytest.mark.xdist_group("overrides")
def test_no_override_is_left_out(called):
    assert set(called) == {*OVERRIDES, *OURS_ALONE, *ONLY_FOR_ERRORS}


def test_numbas_own_samplers_draw_their_words_through_ours():
    """Their 64-bit, 32-bit and uniform draws each go through a stub that estilab fills."""
    study = estilab.Study(model=each_kind_of_word, estimators="mean", grid={"mu": 0}, trials=1)
    plain = estilab.model(each_kind_of_word.function, jit=False)
    assert estilab.replay(study, 0).data.tolist() == estilab.replay(study.replace(model=plain), 0).data.tolist()


@estilab.model
def each_kind_of_word(rng, mu):
    return np.array([rng.integers(0, 2**50), rng.integers(0, 9, dtype=np.int32), rng.random()])


def test_numba_still_tells_whether_its_threads_have_started():
    code = "import numba; from estilab.compiler.options import threads_have_started as started"
    assert python(f"{code}; print(started()); numba.get_num_threads(); print(started())").split() == ["False", "True"]
