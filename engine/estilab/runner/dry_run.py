"""What a run would take, from a short pilot. Nothing is written."""

import time
from contextlib import ExitStack, suppress

import numpy as np
import psutil

from estilab.errors import counted
from estilab.records import State, Trials
from estilab.results import hdf5
from estilab.results.tabulate import tabulate
from estilab.runner import sweep
from estilab.runner.checkpoints import Checkpoints
from estilab.runner.progress import count, duration
from estilab.study.study import Study
from estilab.tally import run_starts, split

_PATIENCE_SECONDS = 6.0  # for a first trial, and for the first bounds
_PILOT_SECONDS = 1.5
_PILOT_CELLS = 256
_DATA_SETS = 30_000  # about so many are drawn for a cell's derived bound
_COPIES = 4  # of the file's bytes that saving holds at once, with the state itself


def _pilot(run: sweep.Sweep, sampled: np.ndarray) -> None:
    """Run ever more trials of some cells, until the time is up."""
    schedule, attend = run.schedule, run.dispatch.attend
    start = np.minimum(schedule.start + run.state.trials()[run_starts(run.plan.cell_of_row)], schedule.stop)

    def attend_briefly() -> None:
        if schedule.seconds_a_trial().any():
            run.deadline = min(run.deadline, time.monotonic() + _PILOT_SECONDS)
        attend()

    run.deadline, run.dispatch.attend, reach = time.monotonic() + _PATIENCE_SECONDS, attend_briefly, schedule.opening
    with suppress(sweep.Stop):
        while True:
            run.dispatch.reach(np.where(sampled, start + reach, 0))
            if np.all((start + reach >= schedule.stop)[sampled]):
                break
            reach = reach * 4
        run.dispatch.wait_for_checks()
    run.dispatch.attend = attend


def _theory_seconds(run: sweep.Sweep) -> float:
    """From one part of it on each core, after one that pays for compiling."""
    todo, cores = run.theory_to_do(), run.dispatch.workers.cores
    if run.theory_is_slow:
        return len(todo) * _DATA_SETS * run.dispatch.checks.data_set_seconds / cores
    sample = (todo[1:] or todo)[:: len(todo) // cores or 1][:cores]
    began = time.monotonic()
    run.deadline = began + _PATIENCE_SECONDS
    with suppress(sweep.Stop):
        run.work_out(todo[:1])
        began = time.monotonic()
        run.work_out(sample)
    return (time.monotonic() - began) * len(todo) / max(len(sample), 1)


def _file_bytes(run: sweep.Sweep, state: State) -> float:
    plan, schedule, sizes = run.plan, run.schedule, []
    for length in (1, min(len(state), 1000)):  # the file's fixed part, and its growth with the rows
        rows = np.arange(length)
        sample = state.select(rows)
        sample.rows.components = 0 * rows
        sample.finished, sample.loose, sample.samples = sample.nodes[rows[:0]], Trials.none(), Trials.none()
        sizes.append(len(hdf5.image(sample, tabulate(sample))))
    spans = schedule.start[plan.cell_of_row], schedule.stop[plan.cell_of_row]
    nodes = len(split(*spans, state.rows.chunk[: plan.row_count])[0])
    return sizes[0] + (sizes[1] - sizes[0]) * len(state) / max(len(rows) - 1, 1) + nodes * 8 * (len(state.columns) + 3)


def described(study: Study, options: sweep.Options) -> str:
    with ExitStack() as resources:
        run = sweep.prepared(study, options, resources)
        run.checkpoints = Checkpoints(None, run.progress, 0)
        plan, state, schedule = run.plan, run.state, run.schedule
        file_bytes, backlogs = _file_bytes(run, state), schedule.backlogs(state, schedule.stop)
        sampled = np.zeros(plan.cell_count, bool)
        for backlog in backlogs:
            sampled[backlog.program.group.numbers[backlog.cells[:_PILOT_CELLS]]] = True
        run.begin()
        _pilot(run, sampled)
        cores, timed = run.dispatch.workers.cores, all(backlog.program.measured for backlog in backlogs)
        trials = int(sum(np.sum(backlog.stop - backlog.start, dtype=float) for backlog in backlogs))
        if timed:
            seconds = sum(backlog.seconds for backlog in backlogs) / cores + _theory_seconds(run)
        else:  # allowing the workers half the wait to start
            seconds = trials * _PATIENCE_SECONDS / 2 / cores
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        memory = sum(process.memory_info().rss for process in processes) + _COPIES * file_bytes
    time_taken = f"{duration(seconds)} on {counted(cores, 'core')}"
    if timed:
        time_taken = f"{'at most' if study.stop else 'about'} {time_taken}"
    else:
        time_taken = f"over {time_taken}, and perhaps far more: no trial ended within {_PATIENCE_SECONDS:g} s"
    lines = {
        "cells": f"{plan.cell_count:,}",
        "rows": f"{plan.row_count:,}",
        "route": plan.route,
        "trials": f"{trials:,} to run",
        "time": time_taken,
        "memory": f"about {count(memory)}B",
        "file size": f"about {count(file_bytes)}B, at {options.output}",
    }
    return "\n".join(f"{name + ':':11}{text}" for name, text in lines.items())
