import pytest

from estilab.models.code import digest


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
        return digest(scope["f"], False)

    assert of(1.0) == of(1.0) != of(3.0)
