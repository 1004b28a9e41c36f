"""A model's law, or a target, at many values of the parameters: compiled where that pays, and otherwise in Python."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from estilab.compiler import address
from estilab.errors import InputError
from estilab.functions import Function, apply, is_foreign
from estilab.kernels import Block, loop, points, trial_stages
from estilab.kernels.block import fixed_stage
from estilab.laws import stages, stand_ins
from estilab.laws.law import Law, code_of, numbers_of
from estilab.laws.many import many
from estilab.models.of_law import LawOf
from estilab.programs import Cells, Design, alike
from estilab.programs.binding import Binding
from estilab.programs.layouts import integers, records
from estilab.programs.stages import Compiled
from estilab.programs.wiring import Call, elements

WORTH_COMPILING = 40_000  # calls. In Python they take about as long as compiling does
FAILURES = (ArithmeticError, ValueError, TypeError, IndexError)  # of a function that is taken outside its range
_AGREEMENT = 1e-9  # of compiled code with Python, as a share of a result's largest number


class Tabulated:
    """A point holds the real numbers of `Design.varied`, and its owner is the cell that gives the other parameters.

    `calls` is about how often the study will call the function. No timing enters, so that it repeats to the bit.
    """

    def __init__(self, design: Design, function: Function, cells: Cells, size: int, calls: float) -> None:
        self.design, self._function, self.cells, self.size = design, function, cells, size
        self._compiles = calls >= WORTH_COMPILING and design.model.jit and is_foreign(function)

    def _plain(self, values: dict[str, Any]) -> np.ndarray:
        raise NotImplementedError

    def _stage(self, compiled: Callable[..., Compiled]) -> int:
        return compiled().stage(trial_stages.value)

    def __call__(self, owners: np.ndarray, at: np.ndarray) -> np.ndarray:
        """A row for each point, which is NaN where the function fails."""
        if self._compiles and len(at) and self._kernel:
            found = self._kernel(owners, at)
            tried = np.unique([0, len(at) // 2, len(at) - 1, np.argmax(np.isnan(found[:, 0]))])
            if _agree(self._in_python(owners[tried], at[tried]), found[tried]):
                return found
        return self._in_python(owners, at)

    def _in_python(self, owners: np.ndarray, at: np.ndarray) -> np.ndarray:
        found, cells = np.full((len(at), self.size), np.nan), {i: self.cells.one(i) for i in np.unique(owners).tolist()}
        with np.errstate(all="ignore"):
            for i, owner in enumerate(owners.tolist()):
                try:
                    numbers = self._plain(cells[owner] | self.design.shaped(self.design.varied, at[i]))
                except FAILURES:
                    continue
                if len(numbers) == self.size:
                    found[i] = numbers
        return found

    @property
    def is_compiled(self) -> bool:
        return bool(self._compiles and self._kernel)

    @cached_property
    def _kernel(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray] | None:
        design, binding, refusal = self.design, Binding(self.design), ("not compiled", self._function)
        taken, wiring = binding.bind(self._function), binding.wiring
        places = integers([word for name in design.varied for word in elements(binding.named(name))])
        if refusal in design.learnt:
            return None
        try:
            stage = self._stage(lambda **more: Compiled(self._function, taken, design.learnt, **more))
        except InputError:
            design.learnt[refusal] = True
            return None
        step = wiring.pack([Call(stage, list(taken.values()), outputs=self.size, word=wiring.word_count)])
        words, _ = wiring.fill(self.cells.values, self.cells.keys)

        def run(owners: np.ndarray, at: np.ndarray) -> np.ndarray:
            found, block, cell = np.empty((len(at), self.size)), Block.new(), np.zeros(wiring.word_count + self.size)
            given = {"numbers": np.ascontiguousarray(at), "count": len(at), "width": len(places), "places": places}
            table = {"points": records(points.Points, given | {"out": found}), "step": step, "cells": words}
            record = records(points.Table, table | {"words": words.shape[1], "owners": integers(owners)})
            block["cell"] = address(cell)
            loop.stage_caller()(fixed_stage(points.tabulate, points.ON_TABLE), address(block), address(record))
            return found

        return run


def _agree(plain: np.ndarray, compiled: np.ndarray) -> bool:
    sizes = np.abs(np.nan_to_num(plain, posinf=0, neginf=0)).max(axis=1, keepdims=True)
    return bool(np.isclose(compiled, plain, rtol=0, atol=_AGREEMENT * sizes, equal_nan=True).all())


class TargetTable(Tabulated):
    def __init__(self, design: Design, name: str, cells: Cells, calls: float) -> None:
        truth = design.model.targets[name].truth
        assert truth
        super().__init__(design, truth, cells, design.size(name), calls)
        self._element = complex if design.is_complex(name) else float

    def _plain(self, values: dict[str, Any]) -> np.ndarray:
        return np.ravel(apply(self._function, values)).astype(self._element, casting="same_kind").view(float)


def _outline(laws: Sequence[Law]) -> list[object]:
    return [(law.code, law.shape, *map(np.shape, law.given)) for law in laws]


class LawTable(Tabulated):
    """For laws with the families and shapes of `laws`. A row is a zero and then their numbers, which `parts` read."""

    def __init__(self, design: Design, law_of: LawOf, cells: Cells, laws: list[Law], calls: float) -> None:
        super().__init__(design, law_of.function, cells, 1 + len(numbers_of(laws)), calls)
        self._law_of, self._code, self._outline = law_of, code_of(laws), _outline(laws)
        self.laws, self.parts = laws, many(laws)

    def _plain(self, values: dict[str, Any]) -> np.ndarray:
        laws = self._law_of.parts(values)
        return np.concatenate([[self._code], numbers_of(laws)]) if _outline(laws) == self._outline else np.zeros(0)

    def _stage(self, compiled: Callable[..., Compiled]) -> int:
        return compiled(stand_in=stand_ins.compiled).stage(stages.parameters)

    def __call__(self, owners: np.ndarray, at: np.ndarray) -> np.ndarray:
        found = super().__call__(owners, at)
        found[found[:, 0] != self._code] = np.nan
        found[:, 0] -= self._code
        return found

    def allows(self, rows: np.ndarray) -> np.ndarray:
        return np.logical_and.reduce([rows[:, 0] == 0, *(part.allows(rows) for part in self.parts)])


def of_one_size(cells: Cells) -> list[np.ndarray]:
    """The numbers of the cells that differ only in real or complex values, and so seldom in their laws' shapes."""
    columns = list(cells.values.values())
    texts = [column.astype(str) for column in columns if column.dtype == object and isinstance(column[0], str)]
    return alike([cells.size, *texts, *(column for column in columns if column.dtype.kind in "ib")], columns)


def law_tables(design: Design, law_of: LawOf, cells: Cells, calls: float) -> Iterator[tuple[np.ndarray, LawTable]]:
    """The numbers of some cells whose laws have the same shapes, and a table for those."""
    for numbers in of_one_size(cells):
        own = cells[numbers]
        table = LawTable(design, law_of, own, law_of.parts(own.one() | design.made_up), calls)
        fits = np.ones(1, bool) if len(own) == 1 else table(np.arange(len(own)), design.points(own))[:, 0] == 0
        if fits.all():
            yield numbers, table
            continue
        for i in range(len(own)):
            yield numbers[[i]], LawTable(design, law_of, own[[i]], law_of.parts(own.one(i) | design.made_up), calls)
