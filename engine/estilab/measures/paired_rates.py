"""An estimator's coverage and rejection rate less the reference's, on the trials where both have one."""

import numpy as np

from estilab.measures import PAIRED, Column, Measured, Sums, measure

_COLUMNS = Column("coverage_difference", ideal=0), Column("rejection_difference", ideal=0, of_outputs=True)


@measure(*_COLUMNS, key="reference")
def paired_rates(s: Sums) -> Measured:
    """Where the two have never disagreed, the MCSE is what it would be after one such trial."""
    found, is_reference = {}, s.state.labels() == s.settings.reference
    for column, term in zip(_COLUMNS, PAIRED, strict=True):
        value, mcse = s.mean(term)
        found[column.name] = value, np.where(is_reference, 0.0, np.maximum(mcse, 1 / s[f"{term}.count"]))
    return found if "rejection_rate" in s.measured else {"coverage_difference": found["coverage_difference"]}
