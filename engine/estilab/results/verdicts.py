"""One word or two on each row, and the thresholds behind it."""

from collections.abc import Mapping

import numpy as np

from estilab.bounds import bound_named
from estilab.measures import Sums

SIGNIFICANT = 4.5  # MCSEs: among a hundred thousand rows, noise alone passes it about once
FAILURE_SHARE = 0.01
BIAS_SHARE = 0.05  # of the standard deviation
EFFICIENCY_BAND = 0.01
EFFICIENT_RANGE = (0.95, 1.1)  # within which the efficiency must be shown to lie,
SHOWN = 2.33  # by so many MCSEs: at either end, that errs in one row of a hundred


def carried_by_few(kurtosis: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Whether under 20 trials, in effect, carry the variance, and not merely because trials are few."""
    return (kurtosis + 3 > count / 20) & (kurtosis > 17)


def is_biased(bias: np.ndarray, bias_mcse: np.ndarray, empirical_se: np.ndarray, truth: np.ndarray) -> np.ndarray:
    size = np.abs(bias)
    rounding = 2.0**-50 * np.nan_to_num(np.abs(truth))
    return (size > BIAS_SHARE * empirical_se) & (size > SIGNIFICANT * bias_mcse) & (size > rounding)


def is_biased_in(table: Mapping[str, np.ndarray], column: str = "bias") -> np.ndarray:
    return is_biased(table[column], table[f"{column}_mcse"], table["empirical_se"], table["truth"])


def verdicts(sums: Sums, table: dict[str, np.ndarray]) -> np.ndarray:
    few = carried_by_few(table["kurtosis"], sums.count)
    biased = is_biased_in(table)
    by_mse, is_drawn = ~np.isnan(sums.mse_bound[0]), np.isnan(table["truth"])
    if "bias_given_draw" in table:
        biased |= is_biased_in(table, "bias_given_draw") & ~by_mse
    unknown_spread = sums.yet_to_vary & ~(table["crlb"] > 0)
    biased &= ~unknown_spread
    if len(whole := sums.whole):  # many small biases may be beyond doubt only together
        squares, noise = (sums.over_components(table[name] ** 2) for name in ("bias", "bias_mcse"))
        doubt = np.sqrt(noise) + SIGNIFICANT * sums.over_components(table["bias_mcse"], np.maximum)
        together = (np.sqrt(squares) > doubt) & (squares - noise > BIAS_SHARE**2 * table["variance"][whole])
        together &= ~sums.over_components(unknown_spread, np.logical_or)
        biased[whole] = together | sums.over_components(biased, np.logical_or)
        few[whole] = sums.over_components(few, np.logical_or)
        is_drawn[whole] = is_drawn[whole - 1]
    biased &= ~(by_mse & is_drawn)  # a Bayesian bound binds biased estimators too
    pending = np.any(
        [
            sums.state.theory.lacks(name, sums.state.lines)
            for name in sums.state.theory.bounds
            if name == "crlb" or bound_named(name).judges_mse
        ],
        axis=0,
    )
    gap, mcse = table["efficiency"] - 1, table["efficiency_mcse"]
    constant = (gap == np.inf) & (sums.rows.constant == 1)
    departs = (np.abs(gap) > EFFICIENCY_BAND) & ((np.abs(gap) > SIGNIFICANT * mcse) | constant)
    low, high = EFFICIENT_RANGE
    shown = (table["efficiency"] - SHOWN * mcse >= low) & (table["efficiency"] + SHOWN * mcse <= high)
    judged = sums.count >= 30  # under that, an MCSE is itself too uncertain to prove a departure
    rules = {
        "not started": table["trials"] == 0,
        "unreliable": (table["failures"] > FAILURE_SHARE * table["trials"]) | few,
        "biased": biased & judged,
        "bound pending": pending,
        "no bound": np.isnan(table["crlb"]) & ~by_mse,
        "inefficient": departs & (gap < 0) & judged,
        "below bound": departs & judged,
        "too few trials": ~shown | ~judged,
        "efficient": np.ones(len(gap), bool),
    }
    return np.array(list(rules), object)[np.argmax(list(rules.values()), axis=0)]
