"""What a worker is asked to do. It imports little, so that workers start quickly."""

import time
from dataclasses import replace

import numpy as np

from estilab.programs.comparison import Place, compare
from estilab.programs.design import Answers, Job, Outcome
from estilab.programs.portable import Portable
from estilab.programs.program import Program
from estilab.programs.steps import IntegerOverflow
from estilab.tally import Array

_RECHECK_SECONDS = 0.2  # beyond its first trial, which may have to import libraries
_SLOW_RECHECK_SECONDS = 3.0  # a first trial that takes longer is the only one


def run_job(design: Portable, job: Job, threads: int = 1, stop: Array | None = None) -> Outcome | None:
    program = design.built(Program)
    try:
        return program.run(job, threads, stop)
    except IntegerOverflow as overflow:  # the comparison can say what Python gives
        from estilab.study.grid import describe

        task = int(np.argmax(job.keys[:, 0] == overflow.key))
        values = job.of_tasks(slice(task, task + 1)).values
        cell = describe({name: values[name].tolist()[0] for name in program.design.example})
        compare(program.design, [Place(values, job.keys[task], job.size[task], overflow.trial, 1, cell)])
        raise


def compare_with_python(design: Portable, places: list[Place]) -> list[str]:
    return compare(design.built(Program).design, places)


def recheck(design: Portable, job: Job, afresh: bool) -> Outcome:
    """Run trials again, for as long as is cheap. The job's first task is a single trial."""
    began = time.perf_counter()
    program = Program(design.afresh()) if afresh else design.built(Program)
    outcome = program.answers(job.of_tasks(slice(1)))
    if len(job.start) > 1 and time.perf_counter() < began + _SLOW_RECHECK_SECONDS:
        rest = program.answers(replace(job.of_tasks(slice(1, None)), seconds=_RECHECK_SECONDS))
        outcome.loose = Answers.joined([outcome.loose, replace(rest.loose, task=rest.loose.task + 1)])
        outcome.files |= rest.files
    outcome.seconds = time.perf_counter() - began
    return outcome
