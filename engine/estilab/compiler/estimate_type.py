"""`Estimate` in compiled code. Its numbers are floats, arrays or lanes."""

from math import inf, nan
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed, lower_cast
from numba.extending import intrinsic, make_attribute_wrapper, models, register_model

from estilab.compiler import REALS, by_type, compiled_form, inline, where
from estilab.compiler.wording import Unsupported, described
from estilab.estimates import Estimate

_NAMES = (*Estimate.__dataclass_fields__, "valued")
_REAL = (types.Integer, types.Float, types.Boolean)


class EstimateType(types.Type):
    description = "an Estimate"

    def __init__(self, members: tuple[Any, ...]) -> None:
        self.members = dict(zip(_NAMES, members, strict=True))
        super().__init__(f"Estimate({', '.join(map(str, members))})")

    def unify(self, context: Any, other: Any) -> Any:
        """Let a function return an Estimate in one branch and a bare number, such as NaN, in another."""
        return self if self == SCALAR and isinstance(other, _REAL) else None


SCALAR = EstimateType((types.float64,) * len(_NAMES))


@register_model(EstimateType)
class _Model(models.StructModel):
    def __init__(self, manager: Any, kind: EstimateType) -> None:
        super().__init__(manager, kind, list(kind.members.items()))


for _name in _NAMES:
    make_attribute_wrapper(EstimateType, _name, _name)


@intrinsic
def _assemble(typer: Any, fields: Any) -> Any:
    for name, field in zip(_NAMES, fields, strict=True):
        if not (isinstance(field, (*_REAL, types.Complex, types.NoneType, types.Array)) or field == REALS):
            raise Unsupported(f"an Estimate's {name} must be a number or an array, not {described(field)}")
    kept = (types.Array, types.Complex)
    kind = EstimateType(tuple(f if isinstance(f, kept) or f == REALS else types.float64 for f in fields))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        estimate = cgutils.create_struct_proxy(kind)(context, builder)
        for name, field, value in zip(_NAMES, fields, cgutils.unpack_tuple(builder, values[0]), strict=True):
            if field == types.none:
                field, value = types.float64, context.get_constant(types.float64, nan)
            setattr(estimate, name, context.cast(builder, value, field, kind.members[name]))
        return impl_ret_borrowed(context, builder, kind, estimate._getvalue())

    return kind(fields), emit


@by_type
def _given(truth: Any) -> Any:
    """NaN stands for no truth, so one that is given as NaN becomes infinite, which fails the trial."""
    return (lambda truth: truth * 1.0 if truth == truth else inf) if isinstance(truth, _REAL) else lambda truth: truth


@compiled_form(Estimate)
def _construct(*_: Any, **__: Any) -> Any:
    def construct(
        value: Any = None,
        se: Any = nan,
        lower: Any = nan,
        upper: Any = nan,
        df: Any = nan,
        p_value: Any = nan,
        converged: Any = True,
        iterations: Any = nan,
        truth: Any = None,
    ) -> Any:
        own = _given(truth)
        return _assemble((value, se, lower, upper, df, p_value, converged, iterations, own, value is not None))

    return construct


@lower_cast(types.Number, EstimateType)
@lower_cast(types.IntegerLiteral, EstimateType)
@lower_cast(types.Boolean, EstimateType)
def _from_number(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return context.compile_internal(builder, lambda x: Estimate(x), target(source), [value])


@inline
def interval(value: Any, se: Any, lower: Any, upper: Any, quantile: float) -> tuple[Any, Any]:
    """The ends that were given, or else those that the standard error implies."""
    absent = (lower != lower) & (upper != upper)
    return where(absent, value - quantile * se, lower), where(absent, value + quantile * se, upper)
