"""The kept trials as a long table, with a line for each row and trial."""

from collections.abc import Iterator

import numpy as np

from estilab.errors import InputError
from estilab.results.table import Table
from estilab.tally import ESTIMATE, TESTED, Array

_LINES_AT_ONCE = 1 << 16


def long_table(table: Table, at_once: int = _LINES_AT_ONCE) -> Iterator[dict[str, Array]]:
    """In parts. A failed trial has no numbers, and a whole vector no lines."""
    places = np.flatnonzero(~np.isnan(table.kept["status"])) if table.kept else np.zeros(0, int)
    if not len(places):
        raise InputError(
            "no trials of these rows were kept. Add `keep = 1000`, or as many as you need, to the study and run it "
            "again, which replays only those."
        )
    axes = [*table.about.parameters, "estimator", *table.about.options, "target"]
    for first in range(0, len(places), at_once):
        row, trial = np.divmod(places[first : first + at_once], table.kept["status"].shape[1])
        fields = {name: column[row, trial] for name, column in table.kept.items()}
        has_failed = np.isnan(fields["value"]) & (fields["status"] != TESTED)
        numbers = {"trial": trial} | {name: np.where(has_failed, np.nan, fields[name]) for name in ESTIMATE}
        own = np.where(np.isfinite(fields["truth"]) & ~has_failed, fields["truth"], np.nan)
        numbers["truth"] = np.where(np.isnan(own), table["truth"][row], own)
        yield {f"{name}_" if name in numbers else name: table[name][row] for name in axes} | numbers
