"""What a worker is asked to do. It imports little, so that workers start quickly."""

import time
from dataclasses import replace

import numpy as np

from estilab.programs import Job, Outcome, Portable
from estilab.programs.comparison import Place, compare
from estilab.programs.program import Program
from estilab.programs.steps import IntegerOverflow, flag
from estilab.records import Trials

_RECHECK_SECONDS = 0.2  # beyond its first trial, which may have to import libraries
_SLOW_RECHECK_SECONDS = 3.0  # a first trial that takes longer is the only one


def run_job(job: Job, threads: int = 1, stop: np.ndarray | None = None) -> Outcome | None:
    program = job.design.built(Program)
    try:
        return program.run(job, threads, stop)
    except IntegerOverflow as overflow:  # the comparison can say what Python gives
        task = int(np.argmax(job.cells.keys[:, 0] == overflow.key))
        compare(program.design, [Place(job.cells[[task]], overflow.trial, 1)])
        raise


def compare_with_python(design: Portable, places: list[Place]) -> list[str]:
    return compare(design.built(Program).design, places)


def compare_model(design: Portable, places: list[Place]) -> list[str]:
    return compare(design.whole(), places)


def recheck(job: Job, afresh: bool) -> Outcome:
    """Run trials again, for as long as is cheap. The job's first task is a single trial."""
    began = time.perf_counter()
    program = Program(job.design.afresh()) if afresh else job.design.built(Program)
    outcomes = [program.answers(job.of_tasks(slice(1)), 1, flag())]
    if len(job.start) > 1 and time.perf_counter() < began + _SLOW_RECHECK_SECONDS:
        outcomes.append(program.answers(replace(job.of_tasks(slice(1, None)), seconds=_RECHECK_SECONDS), 1, flag()))
    loose, files = Trials.united([outcome.loose for outcome in outcomes]), outcomes[0].files | outcomes[-1].files
    return replace(outcomes[0], loose=loose, files=files, seconds=time.perf_counter() - began)
