import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from estilab.tally import Nodes, split

CHUNK = np.array([4])


def leaf_sum(values, start, stop):
    """A node's sum by the definition of the tree."""
    half = (stop - start) // 2
    return (
        values[start:stop].sum()
        if stop - start <= 4
        else leaf_sum(values, start, start + half) + leaf_sum(values, start + half, stop)
    )


def nodes_of(values, ranges):
    start, stop = np.array(ranges, np.int64).reshape(-1, 2).T
    _, starts, stops = split(start, stop, np.repeat(CHUNK, len(start)))
    return Nodes(
        0 * starts,
        starts,
        stops,
        np.array([leaf_sum(values, *pair) for pair in zip(starts, stops, strict=True)]).reshape(-1, 1),
    )


@given(st.integers(1, 999), st.sets(st.integers(1, 250)), st.randoms())
def test_any_cut_at_chunks_in_any_order_gives_the_same_bits(total, cuts, random):
    values = np.random.default_rng(total).standard_normal(total)
    edges = sorted({0, total, *(4 * cut for cut in cuts if 4 * cut < total)})
    ranges = list(zip(edges, edges[1:], strict=False))
    random.shuffle(ranges)
    early = Nodes.compact([nodes_of(values, ranges[::2])], CHUNK)
    found, whole = Nodes.compact([nodes_of(values, ranges[1::2]), early], CHUNK), nodes_of(values, [(0, total)])
    assert (found.start.tolist(), found.sums.tolist()) == (whole.start.tolist(), whole.sums.tolist())
    assert len(found.row) <= total.bit_length()


@given(st.sets(st.integers(0, 200), min_size=2), st.integers(0, 200), st.integers(0, 200))
def test_gaps_are_what_is_missing(edges, start, stop):
    edges, values = sorted(edges), np.ones(200)
    ranges = list(zip(edges[::2], edges[1::2], strict=False))
    nodes = Nodes.compact([nodes_of(values, ranges)], CHUNK)
    held = {i for a, b in ranges for i in range(a, b)}
    _, since, until = nodes.gaps(np.array([start]), np.array([stop]))
    assert [i for a, b in zip(since, until, strict=True) for i in range(a, b)] == sorted(set(range(start, stop)) - held)
    assert nodes.totals(1)[0, 0] == nodes.trials(1)[0] == len(held)


def test_many_rows_in_shuffled_parts_add_as_each_row_does_alone():
    rng, rows = np.random.default_rng(0), 30_000
    leaves = rng.standard_normal((rows, 5, 8))
    row, leaf = np.divmod(np.arange(5 * rows), 5)
    every = Nodes(row, 4 * leaf, 4 * leaf + 4, leaves.reshape(-1, 8))
    parts = [every[some] for some in np.array_split(rng.permutation(5 * rows), 7)]
    found = Nodes.compact(parts, np.full(rows, 4))
    four = (leaves[:, 0] + leaves[:, 1]) + (leaves[:, 2] + leaves[:, 3])
    assert np.array_equal(found.row, np.repeat(np.arange(rows), 2))
    assert np.array_equal(found.stop, np.tile([16, 20], rows))
    assert np.array_equal(found.totals(rows), four + leaves[:, 4])
