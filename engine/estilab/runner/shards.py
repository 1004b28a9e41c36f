"""Which trials a shard owns. A formula decides, never a timing, so that all shards agree."""

import heapq
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from estilab.errors import InputError
from estilab.records import State
from estilab.study.plan import Plan

MAX_SHARDS = 100_000
SMALL_SHARE = 6400  # trials of a cell. A shard with more repeats its pilot, which then adds at most 2%
TRIAL_OVERHEAD = 16  # seeding, estimating and tallying cost about as much as drawing so many numbers


class Shard(NamedTuple):
    number: int = 1
    of: int = 1

    @staticmethod
    def read(text: str) -> "Shard":
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]) <= MAX_SHARDS:
            raise InputError(f"shard {text!r}: write I/N, such as 3/10, with 1 ≤ I ≤ N ≤ {MAX_SHARDS:,}.")
        return Shard(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"


def owned(plan: Plan, shard: Shard) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the range of trials that the shard owns."""
    trials, count = plan.study.keys.trials, plan.cell_count
    if shard.of == 1:
        return np.zeros(count, np.int64), np.full(count, trials)
    cost = plan.by_cell(lambda group: group.cells.size + TRIAL_OVERHEAD)
    chunk, key = plan.by_cell(lambda group: group.chunk), plan.by_cell(lambda group: group.cells.keys[:, 0])
    if plan.study.stop:  # whole cells, the dearest first, each to the shard that has least so far
        loads, mine = [(0, number) for number in range(1, shard.of + 1)], np.zeros(count, bool)
        for cell in np.lexsort((key, -cost)).tolist():
            load, number = loads[0]
            heapq.heapreplace(loads, (load + int(cost[cell]), number))
            mine[cell] = number == shard.number
        return np.zeros(count, np.int64), trials * mine
    if plan.groups[0].design.foreign_functions:  # its trials may take hours, so a small share is cut to the trial
        chunk[float(cost.sum()) * trials / shard.of / cost < SMALL_SHARE - 1] = 1
    # The cells lie end to end in the order of their keys, which mixes whatever the formula misjudges.
    order, before = np.argsort(key), np.zeros(count, np.int64)
    before[order] = np.cumsum(cost[order]) - cost[order]

    def cut(number: int) -> np.ndarray:
        share = np.clip((int(cost.sum()) * number / shard.of - before) / cost, 0, 1)
        chunks = np.rint(share * trials / chunk).astype(np.int64)
        return np.where(share == 1, trials, np.minimum(chunks * chunk, trials))

    return cut(shard.number - 1), cut(shard.number)


def check_held(plan: Plan, state: State, start: np.ndarray, stop: np.ndarray, path: Path | None) -> None:
    """A shard's file may hold only its own trials, or it could not be merged with the others."""
    nodes = state.nodes.with_spans([state.loose[~state.loose.spare].as_nodes()])
    nodes = nodes[nodes.row < plan.row_count]
    cell = plan.cell_of_row[nodes.row]
    if np.any((nodes.start < start[cell]) | (nodes.stop > stop[cell])):
        raise InputError(
            f"{path} holds trials that this shard no longer owns, since other trials or cells make another split. "
            "Merge the shards and extend the merged file, or start the shards again with --overwrite."
        )
