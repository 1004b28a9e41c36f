"""The bias where a drawn value lies in one fifth of its range: in that fifth where it is clearest."""

import numpy as np

from estilab.measures import Column, Measured, Products, RowTerms, Sums, measure

GIVEN = "given "  # starts the name of a term that is 1 in a fifth's trials, and NaN in the others
_LEAST_TRIALS = 30  # in a fifth


def _sums(row: RowTerms) -> Products:
    return {name: [(row.error, series)] for name, series in row.named.items() if name.startswith(GIVEN)}


@measure(Column("bias_given_draw", "bias given the draw", ideal=0), sums=_sums)
def bias_given_draw(s: Sums) -> Measured:
    names = [GIVEN + name for name in s.named(GIVEN)]
    if not names:
        return {}
    means, errors = np.array(
        [np.where(s[f"{name}.count"] >= _LEAST_TRIALS, s.mean(name), np.nan) for name in names]
    ).swapaxes(0, 1)
    bias, mcse = s.frames["centre"] + s.scale * means, np.hypot(s.scale * errors, s.rows.truth_mcse)
    varies = errors > 1e-6 * np.sqrt(s.m2 / s.count)  # or else a rare event may be yet to come
    clearest = np.argmax(np.where(varies, np.abs(bias) / mcse, -1), axis=0)[None]
    value, error = (np.take_along_axis(np.where(varies, x, np.nan), clearest, 0)[0] for x in (bias, mcse))
    return {"bias_given_draw": (value, error)}
