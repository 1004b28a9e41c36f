"""Wires a model and its estimators into compiled steps, and runs them on batches of tasks."""

from estilab.programs.cells import Cells, Result, Values, alike, for_each, values_at
from estilab.programs.design import Design, OBSERVATIONS, RowKind, STATISTIC, Variant
from estilab.programs.jobs import Job, Outcome
from estilab.programs.portable import Portable
