"""What the models of counts share."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from estilab.compiler import Lanes, inline, maximum, minimum, popcount, sqrt, to_reals, words, x_log_ratio
from estilab.compiler.lanes import reals
from estilab.errors import InputError
from estilab.kernels import Sink, Stream
from estilab.laws.bernoulli import bernoulli, bernoulli_bits

Outcomes = tuple[range, Callable[[np.ndarray], np.ndarray]]
_FEW = 8  # draws, up to which a word for each is quicker than comparing them digit by digit


@inline
def observe_successes(stream: Stream, data: Sink, start: int, n: int, p: float) -> Lanes:
    """Draw n Bernoulli observations into the data from place `start` on, and count the ones."""
    if n <= _FEW:
        hits = reals(0.0)
        for i in range(n):
            data[start + i] = hit = bernoulli(stream, p)
            hits += hit
        return hits
    successes = words(0)
    for i in range(0, n, 64):
        size = min(n - i, 64)
        bits = bernoulli_bits(stream, p, -1 if size == 64 else (1 << size) - 1)
        successes += popcount(bits)
        if data.size:
            for j in range(size):
                data[start + i + j] = to_reals((bits >> j) & 1)
    return to_reals(successes)


@inline
def wilson(successes: Lanes, n: int, z: float) -> tuple[Lanes, Lanes]:
    centre = successes + z * z / 2
    half, scale = z * sqrt(successes * (n - successes) * (1 / n) + z * z / 4), 1 / (n + z * z)
    return maximum((centre - half) * scale, 0.0), minimum((centre + half) * scale, 1.0)


@inline
def bernoulli_kl(p: float, fitted: Lanes) -> Lanes:
    return x_log_ratio(p, fitted) + x_log_ratio(1 - p, 1 - fitted)


def likely_counts(mean: float, variance: float, most: float, deviations: float = 14) -> tuple[int, int]:
    """The least and greatest count worth a thought: outside them lies a chance under e^(−deviations²/2)."""
    reach = deviations * np.sqrt(variance) + deviations**2 / 3  # Bernstein's inequality
    return int(max(mean - reach, 0)), int(min(mean + reach + 1, most))


def binomial_support(n: int, p: float) -> Outcomes:
    """The counts that matter to float64, and a function that gives their probabilities."""
    from scipy.stats import binom

    low, high = likely_counts(n * p, n * p * (1 - p), n, deviations=9)
    return range(low, high + 1), lambda k: binom.pmf(k, n, p)


def count_ones(x: ArrayLike) -> tuple[int, float]:
    x = np.asarray(x, float)
    if x.ndim != 1 or not x.size or not np.isin(x, (0, 1)).all():
        raise InputError("the data must be a list of zeros and ones")
    return len(x), x.sum()
