"""What the bounds that average over a prior share."""

from collections.abc import Mapping

import numpy as np

from estilab.tally import Array

NO_DENSITY = "the prior of {0} is only drawn from, so its density is not known: under @model.draw, return it as a law"
_EDGE = 2.0**-40  # keeps a share off 0 and 1, whose quantiles may be infinite


def scrambled(rng: np.random.Generator, replicates: int, nodes: int, dimensions: int) -> Array:
    """Independent copies of Sobol's points, a power of 2 of them: replicates × nodes × dimensions."""
    from scipy.stats import qmc

    bits = (qmc.Sobol(dimensions, seed=rng, bits=30).random(nodes) * 2**30).astype(np.int64)
    shifted = bits ^ rng.integers(0, 2**30, (replicates, 1, dimensions))
    return np.clip((shifted + rng.random(shifted.shape)) / 2**30, _EDGE, 1 - _EDGE)


def towards_the_ends(shares: Array) -> tuple[Array, Array]:
    """Sidi's sine map, and its slope. It flattens an integrand's ends, and reaches far into a law's tails."""
    turns = 2 * np.pi * shares
    return np.clip((turns - np.sin(turns)) / (2 * np.pi), _EDGE, 1 - _EDGE), 1 - np.cos(turns)


def evenly(
    rng: np.random.Generator, replicates: int, nodes: int, counts: Mapping[str, int]
) -> tuple[dict[str, Array], Array]:
    """Shares at which to invert priors of so many numbers, by name; and the weights, as replicates × nodes.

    One number takes the trapezoid rule at a random shift.
    """
    if sum(counts.values()) == 1 and nodes >= 8:
        shares, weights = towards_the_ends((np.arange(nodes) + rng.random((replicates, 1))) / nodes)
    else:
        shares, weights = scrambled(rng, replicates, nodes, sum(counts.values())), np.ones((replicates, nodes))
    by_name = np.split(shares.reshape(weights.size, -1), np.cumsum(list(counts.values()))[:-1], axis=1)
    return dict(zip(counts, by_name, strict=True)), weights / nodes
