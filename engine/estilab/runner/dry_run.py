"""What a run would take, from a short pilot. Nothing is written."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
import psutil

from estilab.programs.program import Program
from estilab.results import hdf5
from estilab.results.tabulate import tabulate
from estilab.runner import sweep
from estilab.runner.checkpoints import Checkpoints
from estilab.runner.progress import count, duration
from estilab.runner.schedule import Demand, Order, orders
from estilab.study.study import Study
from estilab.tally import split

_PILOT_SECONDS = 1.5
_PILOT_CELLS = 256
_COPIES = 4  # of the file's bytes that saving holds at once, with the state itself


def _until(deadline: float, waiting: Iterator[Order]) -> Iterator[Order]:
    return takewhile(lambda _: time.monotonic() < deadline, waiting)


def _pilot(run: sweep.Sweep, demands: list[Demand]) -> None:
    """Time a sample of each demand's cells, on a copy of the state."""
    scratch = replace(run.state, frames=run.state.frames.copy())
    for demand in demands:
        cells = demand.cells[:_PILOT_CELLS]
        began, reach = time.monotonic(), demand.part.group.pilot[cells]
        while time.monotonic() < began + _PILOT_SECONDS / len(demands) and reach.max() < 1 << 40:
            sample = Demand(demand.part, demand.wanted, cells, 0 * reach, reach)
            for order, outcome in run.outcomes(
                _until(began + 2 * _PILOT_SECONDS, orders([sample], scratch, lambda: run.workers))
            ):
                order.learn(outcome)
                rows = order.part.group.first_row[order.cells, None] + order.part.rows
                scratch.frames[rows] = outcome.frames
            if np.all(reach >= (demand.stop - demand.start)[:_PILOT_CELLS]):
                break
            reach = reach * 4


def _theory_seconds(run: sweep.Sweep) -> float:
    """From one piece on each core, after one that pays for compiling."""
    todo = run.theory_to_do()
    run.work_out(todo[:1], 1)
    sample, began = (todo[1:] or todo)[:: len(todo) // run.workers.cores or 1][: run.workers.cores], time.monotonic()
    run.work_out(sample, len(sample))
    return (time.monotonic() - began) * len(todo) / max(len(sample), 1)


def dry_run(study: Study, options: sweep.Options) -> dict[str, Any]:
    with ExitStack() as resources:
        run = sweep.prepared(study, options, resources)
        run.checkpoints = Checkpoints(None, run.progress, 0)
        plan, state = run.plan, run.state
        theory_seconds = _theory_seconds(run)
        demands = run.schedule.demands(state, run.start, run.stop)
        _pilot(run, demands)
        for number in range(len(plan.groups)):
            state.include(run.schedule.part(number).design.built(Program).columns)
        sizes = []
        for length in (1, min(len(state), 1000)):  # the file's fixed part, and its growth with the rows
            rows = np.arange(length)
            sample = state.select(rows)
            sample.rows["components"] = 0 * rows
            sample.finished, sample._pending = sample.nodes[rows[:0]], []
            sizes.append(len(hdf5.image(sample, tabulate(sample))))
        nodes = len(
            split(run.start[plan.cell_of_row], run.stop[plan.cell_of_row], state.rows["chunk"][: plan.row_count])[0]
        )
        file_bytes = (
            sizes[0] + (sizes[1] - sizes[0]) * len(state) / max(len(rows) - 1, 1) + nodes * 8 * (len(state.columns) + 3)
        )
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return {
            "cells": plan.cell_count,
            "rows": plan.row_count,
            "route": plan.route,
            "trials_to_run": int(sum(np.sum(d.stop - d.start, dtype=float) for d in demands)),
            "cores": run.workers.cores,
            "seconds": theory_seconds + sum(demand.seconds for demand in demands) / run.workers.cores,
            "memory_bytes": sum(process.memory_info().rss for process in processes) + _COPIES * file_bytes,
            "file_bytes": file_bytes,
        }


def described(study: Study, options: sweep.Options) -> str:
    found = dry_run(study, options)
    bound = "at most" if study.stop else "about"
    lines = {
        "cells": f"{found['cells']:,}",
        "rows": f"{found['rows']:,}",
        "route": found["route"],
        "trials": f"{found['trials_to_run']:,} to run",
        "time": f"{bound} {duration(found['seconds'])} on {found['cores']} core{'s' * (found['cores'] > 1)}",
        "memory": f"about {count(found['memory_bytes'])}B",
        "file size": f"about {count(found['file_bytes'])}B, at {options.output}",
    }
    return "\n".join(f"{name + ':':11}{text}" for name, text in lines.items())
