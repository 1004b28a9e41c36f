"""The mean Kullback–Leibler divergence of the fitted model from the truth."""

import numpy as np

from estilab.measures import Column, Input, Measured, Sums, measure, rate
from estilab.models import needs


@measure(
    Column("kl", "regret (KL)", "Regret", __doc__, main=True, scale="log"),
    *map(Column, ("kl_finite", "kl_infinite_rate", "log_loss")),
    optional=True,
    needs=[needs.unknowns, needs.divergence],
    inputs=[Input.DIVERGENCE],
)
def kl(s: Sums) -> Measured:
    if not s.has("kl"):
        return {}
    finite, mcse = s.mean("kl")
    applies = np.where(s.rows.has_kl, s.count, np.nan)
    infinite = applies - s["kl.count"]
    loss, loss_mcse = finite + s.theory.get("entropy", np.nan), mcse
    if s.has("log_loss"):
        loss, loss_mcse = np.where(s["log_loss.count"] > 0, s.mean("log_loss"), (loss, loss_mcse))
    return {
        "kl": (np.where(infinite > 0, np.inf, finite), mcse),
        "kl_finite": (finite, mcse),
        "kl_infinite_rate": rate(infinite, applies),
        "log_loss": (np.where(infinite > 0, np.inf, loss), loss_mcse),
    }
