"""Which sums each row keeps, from the series that hold its terms."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from math import isnan
from typing import NamedTuple

import numpy as np

from estilab.compiler import address
from estilab.kernels import FIELD
from estilab.kernels.tallying import WHOLE_TERMS, Moments, Row, Span
from estilab.measures import LEFT_OUT, PAIRED, RowTerms, chosen_measures
from estilab.programs.wiring import ONES
from estilab.tally import CORE_COLUMNS, Array, moment_columns, rejecting_from

_OF_ALL_TRIALS = ("iterations", "unconverged", "warnings", "seconds", LEFT_OUT, *PAIRED)  # failed ones too


class Source(NamedTuple):
    """Where one row's numbers lie. `kernels.tallying.Row` tells what the last three are."""

    out: int
    variant: int
    terms: dict[str, int]
    components: int  # for a whole vector
    margin: float
    level: float
    is_output: bool
    formula: bool = False
    has_tests: bool = True
    twin: int = -1


class Recipe:
    def __init__(self, sources: Sequence[Source], measures: Collection[str]) -> None:
        """`measures` are the optional ones."""
        self.sources, self.columns, self.most_terms = sources, list(CORE_COLUMNS), 0
        self._own_sums = [measure.sums for measure in chosen_measures(measures) if measure.sums]
        self._places = {name: place for place, name in enumerate(self.columns)}
        self._sums: list[tuple[int, int, int, int, bool]] = []
        self._factors: list[Array] = []
        errors = defaultdict(list)
        for source in sources:
            if not (source.components or source.is_output):
                errors[source.variant].append(source.out + FIELD["d"])
        for number, source in enumerate(sources):
            self._of_row(number, source, RowTerms(source.out + FIELD["d"], source.terms, errors[source.variant]))
        rows = [
            (s.out, s.components, s.formula, s.has_tests, s.twin, s.margin, rejecting_from(s.level)) for s in sources
        ]
        self._rows = np.array(rows, Row.dtype)
        self._moments = np.array(self._sums, Moments.dtype)

    def _of_row(self, number: int, source: Source, terms: RowTerms) -> None:
        """A term that no measure sums in a way of its own gets its count, its sum and its sum of squares."""
        if source.components:
            for name, place in WHOLE_TERMS.items():
                if name != "hits" or not isnan(source.margin):
                    self._sum(number, name, [(source.out + place,)])
        own = {name: products for sums in self._own_sums for name, products in sums(terms).items()}
        for name, products in own.items():
            self._sum(number, name, products)
        used = {series for products in own.values() for product in products for series in product}
        for name, series in source.terms.items():
            if series not in used:
                self._sum(number, name, [(series,)], successes=name not in _OF_ALL_TRIALS)

    def _sum(self, row: int, name: str, terms: Sequence[tuple[int, ...]], successes: bool = True) -> None:
        if f"{name}.count" not in self._places:
            self._places[f"{name}.count"] = len(self.columns)
            self.columns += moment_columns(name, len(terms))
        self._factors.append(np.array([(*term, ONES)[:2] for term in terms], np.int64))
        self._sums.append((row, self._places[f"{name}.count"], len(terms), address(self._factors[-1]), successes))
        self.most_terms = max(self.most_terms, len(terms))

    def span(self, bins: int, counters: int) -> Array:
        """A `Span` record, less the places of its trials and results."""
        span = Span.new()
        span["rows"], span["row_count"], span["width"] = address(self._rows), len(self._rows), len(self.columns)
        span["moments"], span["moments_count"] = address(self._moments), len(self._moments)
        span["bins"], span["counters"] = bins, counters
        return span
