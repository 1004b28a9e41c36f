import numba
import numpy as np
import pytest
from scipy import stats

from estilab.compiler.lanes import LANES, lane_numbers, words
from estilab.compiler.library.generator import word
from estilab.compiler.memory import ints, store
from estilab.kernels.streams import new_streams, philox, seed
from helpers import table


@numba.njit
def philox_block(low, high, key):
    counter = words(low), words(high)
    out = philox(counter, counter, counter, counter, key)
    return [word[0] for word in out]


@numba.njit
def streams(key, tweak, trials, length):
    """By trial: the four words of the state, then the first outputs."""
    out, stream = np.empty((4 + length, trials), np.int64), new_streams()
    for first in range(0, trials, LANES):
        seed(stream, key, tweak, lane_numbers(first), lane_numbers(first))
        for i in range(4 + length):
            store(ints(out.ctypes.data), i * trials + first, stream[i] if i < 4 else word(stream))
    return out.T


def signed(*halves):
    return np.array(halves, "<u4").view("<i8").tolist()


@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [  # Random123's kat_vectors for philox4x32, 10 rounds
        ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xA4093822, 0x299F31D0],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_philox_matches_random123(counter, key, expected):
    assert np.array(philox_block(*signed(*counter), *signed(*key)), "<u8").view("<u4").tolist() == expected * 4


def test_each_trial_is_numpys_sfc64():
    for found in streams(12345, -678, 32, 1000).view(np.uint64):
        bits = np.random.SFC64()
        bits.state = bits.state | {"state": {"state": found[:4]}}
        assert np.array_equal(bits.random_raw(1000), found[4:])


def test_neighbouring_trials_are_uncorrelated():
    u = (streams(1, 2, 1 << 18, 6)[:, 4:].view(np.uint64) >> 11) * 2.0**-53
    correlations = np.corrcoef(np.hstack([u[:-2], u[1:-1], u[2:]]).T)
    assert np.abs(correlations - np.eye(18)).max() < 4.5 / np.sqrt(len(u))
    pairs = np.histogram2d(u[::2, 0], u[1::2, 0], 32)[0]
    assert stats.chisquare(pairs.ravel()).pvalue > 1e-4


def test_neighbouring_cells_and_seeds_are_uncorrelated():
    import estilab

    grid = {"n": [1, 2], "mu": [0, 5e-324, 1], "sigma": 1}
    keys = {"model": "gaussian", "targets": ["mu"], "grid": grid, "trials": 50_000, "keep": 50_000}
    values = np.vstack([estilab.run(estilab.Study(seed=seed, **keys)).kept["value"] for seed in (0, 1, 2)])
    assert np.abs(np.corrcoef(values) - np.eye(18)).max() < 4.5 / np.sqrt(50_000)


def test_a_cell_does_not_depend_on_the_rest_of_the_grid():
    alone = table("poisson", {"n": 7, "lam": 2.0}, 3000, sampling="observations")
    among = table("poisson", [{"lam": [9, 2], "N": [50, 7.0]}], 3000, sampling="observations")
    assert alone.mse.tolist() == among[(among.n == 7) & (among.lam == 2)].mse.tolist()
