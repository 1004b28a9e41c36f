"""Compiled forms of Python's functions. In users' code a form takes the original's place.

A form has the original's parameters, or some of them, and refuses any other. Those that follow one which it lacks are
keyword-only, so that no argument is taken for another.
"""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from inspect import CO_VARARGS, Parameter, Signature, signature
from types import FunctionType
from typing import Any

import numba
from numba import types
from numba.core.errors import TypingError
from numba.core.imputils import lower_builtin, lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import models, register_model

from estilab.compiler.options import INLINED, Compilable, call_type, refresh
from estilab.compiler.wording import CLOSES, OPENS, Unsupported, described

Chooser = Callable[..., Callable[..., Any] | None]
FORMS: dict[str, Any] = {}  # by the original's full name
FINDERS: list[Callable[[object], object | None]] = []  # of the forms of whole kinds of objects
ARRAY_METHODS: dict[str, "Form"] = {}
_OWN: dict[int, "Form"] = {}  # by the identity of one of estilab's functions


@cache
def dispatcher(function: Any) -> Any:
    """Every argument is passed to it, and by position."""
    code = function.__code__
    code = code.replace(co_argcount=code.co_argcount + code.co_kwonlyargcount, co_kwonlyargcount=0)
    copy = FunctionType(code, function.__globals__, function.__name__, None, function.__closure__)
    return numba.njit(no_cpython_wrapper=True, **INLINED)(copy)


@dataclass(eq=False)
class Form:
    name: str  # as users write it
    parameters: Signature
    choose: Chooser  # from the types of all the arguments, the function to compile, or None
    members: Mapping[str, "Form"] = field(default_factory=dict)
    literal: tuple[str, ...] = ()  # the parameters for which a text stays a constant
    _chosen: dict[tuple[Any, ...], Any] = field(default_factory=dict)

    @property
    def _numba_type_(self) -> "FormType":
        return FormType(self)

    def bind(self, arguments: Any, keywords: Mapping[str, Any]) -> tuple[Any, ...]:
        """The types of all its parameters. A truth value stays a constant, since a result's shape may hang on it."""
        taken = self.parameters.parameters
        listed = ", ".join(taken) or "nothing"
        for name in keywords.keys() - taken.keys():
            raise Unsupported(f"{self.name} does not compile with `{name}`. Compiled, it takes {listed}")
        try:
            given = self.parameters.bind(*arguments, **keywords).arguments
        except TypeError as error:
            raise Unsupported(f"{self.name}: {error}. Compiled, it takes {listed}, the options by name") from None
        kinds = {name: given[name] if name in given else _type_of_default(p.default) for name, p in taken.items()}
        kept = {name for name, kind in kinds.items() if isinstance(kind, types.BooleanLiteral)} | set(self.literal)
        return tuple(kind if name in kept else types.unliteral(kind) for name, kind in kinds.items())

    def chosen(self, kinds: tuple[Any, ...]) -> tuple[Any, Any]:
        """A dispatcher for those types, and its signature."""
        if kinds not in self._chosen:
            by_name = Parameter.KEYWORD_ONLY
            pairs = list(zip(self.parameters.parameters.values(), kinds, strict=True))
            named = {p.name: kind for p, kind in pairs if p.kind == by_name}
            function = self.choose(*(kind for p, kind in pairs if p.kind != by_name), **named)
            if function is None:
                raise TypingError("no form")
            self._chosen[kinds] = dispatcher(function), call_type(dispatcher(function), *kinds)
        return self._chosen[kinds]


def _type_of_default(value: Any) -> Any:
    return types.literal(value) if isinstance(value, bool) else numba.typeof(value)


class FormType(types.Callable, types.Dummy):
    def __init__(self, form: Form) -> None:
        self.form = form
        super().__init__(f"Form({form.name})")

    @property
    def key(self) -> Form:
        return self.form

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        form, kinds = self.form, self.form.bind(arguments, dict(keywords))
        try:
            result = form.chosen(kinds)[1].return_type
        except TypingError as error:
            given = [
                *map(described, arguments),
                *(f"{described(kind)} as {name}" for name, kind in dict(keywords).items()),
            ]
            if OPENS in str(error):
                raise
            raise TypingError(
                f"{error}\n{CLOSES}{form.name} does not compile for {' and '.join(given)}{CLOSES}"
            ) from None
        by_position = [p.replace(kind=Parameter.POSITIONAL_OR_KEYWORD) for p in form.parameters.parameters.values()]
        return result(*kinds).replace(pysig=Signature(by_position))

    def get_call_signatures(self) -> tuple[tuple[()], bool]:
        return (), True

    def get_impl_key(self, signature: Any) -> Any:
        return _lowered(self.form)


@cache
def _lowered(form: Form) -> Form:
    @lower_builtin(form, types.VarArg(types.Any))
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee, inner = form.chosen(signature.args)
        if callee.py_func.__code__.co_flags & CO_VARARGS:  # then that is its only parameter
            values = [context.make_tuple(builder, inner.args[0], values)]
        return context.get_function(numba.typeof(callee), inner)(builder, values)

    refresh()
    return form


register_model(FormType)(models.OpaqueModel)


@infer_getattr
class _Members(AttributeTemplate):
    key = FormType

    def generic_resolve(self, kind: FormType, name: str) -> Any:
        members = kind.form.members
        if name.startswith("__"):  # Numba asks
            return None
        if name not in members:
            raise Unsupported(f"{kind.form.name}.{name} does not compile. These do: {', '.join(members) or 'none'}")
        return FormType(members[name])


lower_getattr_generic(FormType)(lambda context, *_: context.get_dummy_value())


class MethodType(types.BoundFunction):
    """A function that has been given its first argument, which is all that it holds."""

    def __init__(self, callee: Any, this: Any) -> None:
        self.callee, self.this, self.typing_key = callee, this, callee
        types.Type.__init__(self, f"Method({callee} of {this})")

    @property
    def key(self) -> tuple[Any, Any]:
        return self.callee, self.this

    def unify(self, context: Any, other: Any) -> None:
        return None

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        return self.callee.get_call_type(context, (self.this, *arguments), dict(keywords)).as_method()

    def get_call_signatures(self) -> tuple[tuple[()], bool]:
        return (), True

    def get_impl_key(self, signature: Any) -> Any:
        return self.callee.get_impl_key(signature)


register_model(MethodType)(lambda manager, kind: manager.lookup(kind.this))


def plain_form(name: str, function: Callable[..., Any]) -> Form:
    return Form(name, signature(function), lambda *_, **__: function)


def short(original: str) -> str:
    """A full name as users write it."""
    return (
        original.replace("numpy.", "np.").removeprefix("scipy.").removeprefix("builtins.").replace("estilab.fit", "fit")
    )


def register(original: str, chooser: Chooser, method: bool = False, parameters: Signature | None = None) -> Form:
    """`chooser` has the form's parameters, and picks its body from their types. Arrays may have it as a `method`."""
    FORMS[original] = form = Form(short(original), parameters or signature(chooser), chooser)
    if method:
        ARRAY_METHODS[original.rpartition(".")[2]] = form
    return form


def chooses_form(original: str) -> Callable[[Chooser], Any]:
    """Decorates a chooser. What it returns is the form, which library code may call."""
    return lambda chooser: register(original, chooser)


def form_of(original: str) -> Callable[[Callable[..., Any]], Any]:
    """Decorates the one body of a form."""
    return lambda function: register(original, lambda *_, **__: function, parameters=signature(function))


def public(name: str, literal: tuple[str, ...] = ()) -> Callable[[Compilable], Compilable]:
    """Decorates a function of estilab's own, which is the same in plain Python and compiled."""

    def decorate(function: Compilable) -> Compilable:
        _OWN[id(function)] = form_of(name)(function)
        _OWN[id(function)].literal = literal
        return function

    return decorate


def stand_in(value: object) -> object | None:
    """What takes a value's place in compiled code, if anything."""
    if id(value) in _OWN:
        return _OWN[id(value)]
    for original, form in list(FORMS.items()):
        module, _, name = original.rpartition(".")
        if module in sys.modules and vars(sys.modules[module]).get(name, form) is value:
            return form
    return next((found for find in FINDERS if (found := find(value)) is not None), None)
