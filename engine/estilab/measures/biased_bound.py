"""cᵀI⁻¹c, with c the covariance of the estimate and the score: the bound that binds a biased estimator."""

import numpy as np

from estilab.measures import Column, Input, Measured, Products, RowTerms, Sums, measure, propagated, score_term
from estilab.models import needs


def _sums(row: RowTerms) -> Products:
    """They go by the count k of unknown numbers, which may differ between cells."""
    counts = (k for k in range(1, len(row.named) + 1) if score_term(k, 0) in row.named)
    return {f"score{k}": [(row.error, row.named[score_term(k, j)]) for j in range(k)] for k in counts}


@measure(
    Column("biased_bound", main=True),
    optional=True,
    needs=[needs.unknowns, needs.score],
    inputs=[Input.SCORE],
    sums=_sums,
)
def biased_bound(s: Sums) -> Measured:
    (value, mcse), crlb = s.blank(), s.theory["crlb"]
    for k in (k for k in map(int, s.named("score")) if f"inverse{k}.0*0" in s.theory):
        rows = np.flatnonzero((s[f"score{k}.count"] > 1) & np.isfinite(crlb))
        _, c, covariance = s.means(f"score{k}", k, rows)
        inverse = np.stack([s.theory[f"inverse{k}.{i}*{j}"][rows] for i, j in np.ndindex(k, k)], 1).reshape(-1, k, k)
        weights = np.einsum("rij,rj->ri", inverse, c)
        value[rows] = s.scale[rows] ** 2 * np.sum(weights * c, axis=1)
        mcse[rows] = s.scale[rows] ** 2 * 2 * propagated(weights, covariance)
    return {"biased_bound": (value, np.hypot(mcse, value * s.theory["crlb_mcse"] / crlb))}
