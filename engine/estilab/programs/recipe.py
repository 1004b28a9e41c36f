"""Which sums each row keeps, from the series that hold its terms. `results.measures` reads them by these names."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from estilab.kernels.block import FIELD
from estilab.kernels.memory import address
from estilab.kernels.tallying import Moments, Row, Tallying
from estilab.programs.design import CORE_COLUMNS
from estilab.programs.wiring import ONES
from estilab.tally import Array, moment_columns

Term = int | tuple[int, int]  # a series, or the product of two
REFERENCE, SCORE = "reference", "score"  # terms that are not simply averaged; a score's is "score{count} {place}"
_OF_ALL_TRIALS = ("iterations", "unconverged", "warnings")  # failed ones too


class Source(NamedTuple):
    """Where one row's numbers lie."""

    out: int
    variant: int
    components: int  # for a whole vector
    plain: bool
    margin: float
    null: float
    terms: dict[str, int]


class Recipe:
    def __init__(self, sources: Sequence[Source], covariance: bool) -> None:
        self.sources, self.columns, self.most_terms = sources, list(CORE_COLUMNS), 0
        self._places = {name: place for place, name in enumerate(self.columns)}
        self._sums: list[tuple[int, int, int, int, bool]] = []
        self._factors: list[Array] = []
        scalars = defaultdict(list)
        for number, source in enumerate(sources):
            self._of_row(number, source)
            if covariance and not source.components:
                scalars[source.variant].append(number)
        for rows in scalars.values():
            errors = [sources[number].out + FIELD["d"] for number in rows]
            self._sum(rows[0], f"covariance{len(rows)}", [*errors, *combinations_with_replacement(errors, 2)])
        self._rows = np.array([(s.out, s.components, s.plain, s.margin, s.null) for s in sources], Row.dtype)
        self._moments = np.array(self._sums, Moments.dtype)

    def _of_row(self, number: int, source: Source) -> None:
        d, scores = source.out + FIELD["d"], defaultdict(list)
        if source.components:
            for place, name in enumerate(("squares", "sizes", "deviations")):
                self._sum(number, name, [source.out + place])
        for name, series in source.terms.items():
            if name == REFERENCE:
                self._sum(number, name, [d, (d, d), series, (series, series)])
            elif name.startswith(SCORE):
                scores[name.partition(" ")[0]].append((d, series))
            else:
                self._sum(number, name, [series], successes=name not in _OF_ALL_TRIALS)
        for name, products in scores.items():
            self._sum(number, name, products)

    def _sum(self, row: int, name: str, terms: Sequence[Term], successes: bool = True) -> None:
        if f"{name}.count" not in self._places:
            self._places[f"{name}.count"] = len(self.columns)
            self.columns += moment_columns(name, len(terms))
        self._factors.append(np.array([term if isinstance(term, tuple) else (term, ONES) for term in terms], np.int64))
        self._sums.append((row, self._places[f"{name}.count"], len(terms), address(self._factors[-1]), successes))
        self.most_terms = max(self.most_terms, len(terms))

    def tallying(self, bins: int, counters: int) -> Array:
        """A `Tallying` record, less the places of its trials and results."""
        job = Tallying.new()
        job["rows"], job["row_count"], job["width"] = address(self._rows), len(self._rows), len(self.columns)
        job["moments"], job["moments_count"] = address(self._moments), len(self._moments)
        job["bins"], job["counters"] = bins, counters
        return job
