"""The condition that a sample size is to meet."""

import operator
from dataclasses import dataclass
from math import inf, nan

from scipy.special import ndtri

from estilab.conditions import number, parse
from estilab.errors import InputError, choose
from estilab.programs import Design, RowKind
from estilab.study.study import Study

_RATES, _SIZES = ("miss_rate", "coverage", "rejection_rate"), ("bias", "mse", "width", "seconds")
PAIRED = ("coverage_difference", "rejection_difference", "mean_difference")
_MEASURES = (*_RATES, *_SIZES, *PAIRED, "mean")
_COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Requirement:
    measure: str
    symbol: str
    threshold: float
    outputs: tuple[str, ...] = ()  # those that it is about, or none if it is about the targets

    @staticmethod
    def read(text: str, study: Study) -> "Requirement":
        name, symbol, value = parse(text)
        name = choose(name, (*_MEASURES, *study.outputs), "measure or output in the condition")
        outputs = tuple[str, ...]()
        if name in study.outputs:
            name, outputs = "mean", (name,)
        elif name in ("mean", "mean_difference") or (name == "seconds" and not study.targets + study.own_targets):
            outputs = study.outputs
        low, high = 0 if name in (*_RATES, *_SIZES) else -inf, 1 if name in _RATES else inf
        if symbol not in _COMPARE or not low < number(name, value) < high:
            wanted = " above 0 (under 1 for a rate)" if low == 0 else ""
            raise InputError(f"{text!r}: use <= or >= and a number{wanted}, as in '{name}<=0.05'")
        if name in PAIRED and study.reference is None:
            raise InputError(f"a condition on {name} needs `reference` in the study")
        if name == "miss_rate" and not study.margin:
            raise InputError("a condition on miss_rate needs `margin` in the study")
        if name == "rejection_rate" and not study.null and not any(v.own for v in study.variants):  # with p-values
            raise InputError("a condition on rejection_rate needs `null` in the study")
        return Requirement(name, symbol, float(value), outputs)

    def holds(self, value: float, slack: float = 0.0) -> bool:
        """`slack` moves the value towards meeting the condition. A bias counts by its size, whatever its sign."""
        value = abs(value) if self.measure == "bias" else value
        return bool(_COMPARE[self.symbol](value + (slack if ">" in self.symbol else -slack), self.threshold))

    def is_about(self, design: Design, row: RowKind) -> bool:
        if self.measure in PAIRED and design.variants[row.variant].label == design.reference:
            return False
        if self.outputs or row.target in design.outputs:
            return row.target in self.outputs
        return row.component >= 0 or self.measure == "mse"

    def variance_needed(self, design: Design, row: RowKind, truth: float) -> float:
        """For a normal, unbiased estimator with a known variance."""
        level = design.level_of(row.variant)
        if self.measure == "rejection_rate" and ">" in self.symbol:
            gap = truth - design.fixed_null(row, design.example, truth)
            z = ndtri(level if design.side else (1 + level) / 2)
            is_fixed = row.target in design.targets and not design.model.is_random(row.target)
            return (gap / (z + ndtri(self.threshold))) ** 2 if is_fixed and gap * design.side >= 0 else nan
        needed = {
            "miss_rate": (design.margin_of(row) / ndtri(1 - self.threshold / 2)) ** 2,
            "mse": self.threshold,
            "width": (self.threshold / (2 * ndtri((1 + level) / 2))) ** 2,
        }
        return needed.get(self.measure, nan) if "<" in self.symbol else nan
