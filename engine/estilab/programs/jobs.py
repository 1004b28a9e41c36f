"""What a worker is given, and what it hands back."""

from dataclasses import dataclass, field, replace
from math import inf

import numpy as np

from estilab.programs.cells import Cells
from estilab.programs.portable import Portable
from estilab.records import Trials
from estilab.records.messages import Messages
from estilab.tally import Array, Nodes, Tallies


@dataclass
class Job:
    """Tasks for one program. A task is a range of one cell's trials, and each array here has a line for each."""

    design: Portable
    wanted: list[int]  # of the program's rows: the others have these trials already
    cells: Cells
    numbers: Array  # of those cells in their group
    rows: Array  # the wanted rows' numbers in the results
    truths: Array  # for all the program's rows
    frames: Array  # likewise; those of scale 0 are yet to be fixed
    scales: Array  # of the unknown parameters, where a score is taken by differences
    start: Array
    stop: Array
    chunk: Array
    pilot: Array
    tallied: bool = True  # or else its trials come back loose
    seconds: float = inf  # after which it returns what it has finished
    only_kept: bool = False  # whether its trials have been tallied already

    def of_tasks(self, which: slice) -> "Job":
        by_task = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray | Cells)}
        return replace(self, **{name: value[which] for name, value in by_task.items()})  # type: ignore[arg-type]

    def spans(self) -> Nodes:
        start, stop = (np.repeat(ends, len(self.wanted)) for ends in (self.start, self.stop))
        return Nodes.spans(self.rows.ravel(), start, stop)


@dataclass
class Outcome:
    """What a job has done. If it ran late, that is less than it was asked."""

    done: Array  # trials, by task
    loose: Trials
    sample: Trials  # some of its last trials, all of one cell, by which later ones can be checked
    raised: int  # exceptions in compiled code, each of which may have leaked memory
    messages: list[tuple[int, Messages]]  # by row
    tallies: Tallies | None = None
    interrupted: list[int] = field(default_factory=list)  # the tallied tasks that were under way when it ran late
    task_seconds: Array | None = None  # for loose ones
    seconds: float = 0.0  # summed over the threads
    trials_run: int = 0  # by its program in that process, these included
    files: dict[tuple[str, str], str] = field(default_factory=dict)  # see `data_files`
