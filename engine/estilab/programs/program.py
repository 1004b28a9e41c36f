"""A design's steps, ready to run jobs."""

import time
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from estilab import tally
from estilab.compiler import address, aligned
from estilab.kernels import FIELD, loop
from estilab.kernels.loop import JobView, Task
from estilab.kernels.tallying import EXTRA_BINS
from estilab.measures import REFERENCE, Input
from estilab.programs import Design, Job, Outcome
from estilab.programs.estimating import Estimating
from estilab.programs.judge import TRUTHS
from estilab.programs.measuring import SCALES, Measuring
from estilab.programs.recipe import Recipe, Source
from estilab.programs.sampling import Sampling
from estilab.programs.steps import Steps, block_size, flag
from estilab.programs.workspace import Workspace
from estilab.records import Trials
from estilab.records.messages import Messages
from estilab.tally import ANSWER, KEPT, NO_TRIAL, Array, Nodes, Tallies, run_starts, split
from estilab.timers import after

_SAMPLE_TRIALS, _SAMPLE_ANSWERS = 64, 512  # an outcome's sample has at most so many trials, and rows × trials
_NOWHERE = -1
_MODEL = 0  # the output of the steps that draw


def counters(design: Design) -> int:
    """The length of a row's histogram."""
    return design.bins + EXTRA_BINS + (tally.COVER_COUNTERS if Input.COVER_COUNTS in design.inputs else 0)


def _fields(source: Source) -> dict[str, int]:
    """The series that make a row's answer. With them its trial can be tallied later."""
    fields = {name: source.out + FIELD[name] for name in ANSWER} | source.terms
    if source.components:  # the tally uses these for itself
        fields |= dict.fromkeys(("value", "se", "lower"), _NOWHERE)
    if REFERENCE in fields:
        out = fields.pop(REFERENCE) - FIELD["d"]
        fields |= {f"{REFERENCE} {name}": out + FIELD[name] for name in ("value", "truth", "status")}
    return fields


class _Answers(NamedTuple):
    """Of consecutive trials of one task."""

    task: int
    trials: Array
    numbers: Array  # trials × rows × fields


def _flat(job: Job, array: Array) -> Array:
    """From one line for each task or node and each of the program's rows, to one for each that is wanted."""
    return (array if len(job.wanted) == array.shape[1] else array[:, job.wanted]).reshape(-1, *array.shape[2:])


class Program(Steps):
    """Draws, estimates and tallies."""

    def __init__(self, design: Design) -> None:
        estimating = Estimating(Sampling(design))
        measuring = Measuring(estimating)
        self._recipe = Recipe(measuring.sources, design.measures)
        self.columns = self._recipe.columns
        by_row = [_fields(source) for source in self._recipe.sources]
        self._names = list(dict.fromkeys(name for fields in by_row for name in fields))
        self._series = np.array([[fields.get(name, _NOWHERE) for name in self._names] for fields in by_row])
        self._sample_size = int(np.clip(_SAMPLE_ANSWERS // len(by_row), 1, _SAMPLE_TRIALS))
        self._trials_run, self._rows_of_step = 0, defaultdict[int, list[int]](list)
        for number, row in enumerate(design.rows):
            for call in estimating.calls_of(row.variant):
                self._rows_of_step[call.out].append(number)
        super().__init__(estimating.sampling, estimating.pipeline + measuring.pipeline, self._recipe.most_terms)

    def run(self, job: Job, threads: int = 1, stop: Array | None = None) -> Outcome | None:
        """Returns None if `stop` was set meanwhile."""
        stop = flag() if stop is None else stop
        outcome = self.answers(job, threads, stop)
        self._trials_run += int(outcome.done.sum())
        outcome.trials_run = self._trials_run
        return None if stop[0] else outcome

    def answers(self, job: Job, threads: int, stop: Array) -> Outcome:
        """By itself it serves checks, which add nothing to the results."""
        began, values = time.perf_counter(), job.cells.values | {TRUTHS: job.truths, SCALES: job.scales}
        late = flag()
        with after(job.seconds, lambda: late.fill(1)):
            words, _held = self.sampling.wiring.fill(values, job.cells.keys)
            if job.tallied:
                outcome = self._tallied(job, words, threads, stop, late)
            else:
                outcome = self._loose(job, words, stop, late)
        outcome.seconds = (time.perf_counter() - began) * min(threads, len(job.start))
        outcome.files = self.sampling.python.files.take()
        return outcome

    def _messages(self, job: Job, spaces: list[Workspace]) -> list[tuple[int, Messages]]:
        """By the rows of the results. What the model raised fails every row of its cell."""
        found, said = [], [item for space in spaces for item in space.take_messages().items()]
        tasks = dict(zip(job.cells.keys[:, 0].tolist(), job.rows.tolist(), strict=True)) if said else {}
        places = {number: place for place, number in enumerate(job.wanted)}
        for (key, out), messages in said:
            if out == _MODEL:
                messages = tuple((trial, f"in the model, {text}") for trial, text in messages)
            numbers = job.wanted if out == _MODEL else self._rows_of_step.get(out, ())
            found += [(tasks[key][places[number]], messages) for number in numbers if number in places]
        return found

    def _read(self, space: Workspace, task: int, first: int, start: int, stop: int) -> _Answers:
        """Trials `start` to `stop`, from series that begin with trial `first`."""
        numbers = space.series[self._series, start - first : stop - first]
        numbers[self._series == _NOWHERE] = np.nan
        return _Answers(task, np.arange(start, stop), numbers.transpose(2, 0, 1))

    def _sample(self, space: Workspace, task: int, first: int, stop: int) -> _Answers:
        return self._read(space, task, first, max(stop - self._sample_size, first), stop)

    def _as_trials(self, job: Job, found: list[_Answers]) -> Trials:
        if not any(len(answers.trials) for answers in found):
            return Trials.none()
        tasks, trials, numbers = zip(*found, strict=True)
        rows, fields = job.rows[np.repeat(tasks, list(map(len, trials)))].ravel(), _flat(job, np.concatenate(numbers)).T
        trial = np.repeat(np.concatenate(trials), len(job.wanted))
        return Trials(rows, trial, np.zeros(len(rows), bool), dict(zip(self._names, fields, strict=True)))

    def _loose(self, job: Job, words: Array, stop: Array, late: Array) -> Outcome:
        held, counts = self.held(job.cells.size), job.stop - job.start
        blocks, done, seconds, found = block_size(held, counts), 0 * counts, np.zeros(len(counts)), []
        with self.workspaces(1, int(counts.max()), held, blocks, stop, late) as (space,):
            for task, first in enumerate(job.start.tolist()):
                began, space.cell[:] = time.perf_counter(), words[task]
                done[task] = self.fill(space, held[task], blocks[task], first, counts[task])
                seconds[task] = time.perf_counter() - began
                found.append(self._read(space, task, first, first, first + done[task]))
                if space.is_interrupted:
                    break
            sample, raised = self._sample(space, task, first, first + done[task]), int(space.block["raised"])
            messages = self._messages(job, [space])
        loose = self._as_trials(job, found)
        return Outcome(done, loose, self._as_trials(job, [sample]), raised, messages, task_seconds=seconds)

    def _tasks(self, job: Job, words: Array, owner: Array) -> tuple[Array, dict[int, Array]]:
        """The `Task` records, and room for their kept trials."""
        count, keep = len(job.start), self.design.keep
        tasks = np.zeros(count, Task.dtype)
        tasks["cell"] = address(words) + np.arange(count) * words.strides[0]
        tasks["chunk"], tasks["size"] = job.chunk, self.held(job.cells.size)
        tasks["block"] = block_size(tasks["size"], job.chunk)
        tasks["pilot"] = np.where((job.frames["scale"] == 0).any(axis=1), job.pilot, 0)
        tasks["first_node"] = run_starts(owner)
        tasks["last_node"] = np.append(tasks["first_node"][1:], len(owner))
        tasks["keep_from"], tasks["keep_until"], tasks["reached"] = job.start, np.minimum(job.stop, keep), job.start
        kept = {}
        for number in np.flatnonzero(job.start < keep).tolist():
            kept[number] = np.empty((len(self._series), len(KEPT), tasks["keep_until"][number] - job.start[number]))
            tasks["kept"][number] = address(kept[number])
        return tasks, kept

    def _tallied(self, job: Job, words: Array, threads: int, stop: Array, late: Array) -> Outcome:
        rows, width, count = len(self._series), len(self.columns), len(job.start)
        owner, starts, stops = split(job.start, job.stop, job.chunk)
        nodes = Nodes(owner, starts, stops, np.empty((len(owner), rows, width)))  # by task, with all its rows
        tasks, kept = self._tasks(job, words, owner)
        counts = {
            "frames": job.frames.copy(),
            "histograms": np.zeros((count, rows, counters(self.design)), np.int64),
            "first_failures": np.full((count, rows, tally.FIRST_FAILURES), NO_TRIAL),
        }
        common = counts | {"tasks": tasks, "ticket": aligned(1), "starts": starts, "stops": stops, "steps": self.steps}
        common |= {"sums": nodes.sums, "truths": np.ascontiguousarray(job.truths)}
        depth = int(np.max((stops - starts) // job.chunk[owner])).bit_length() + 1  # sums that wait for their siblings
        trials = int(max(job.chunk.max(), job.pilot.max()))
        with self.workspaces(min(threads, count), trials, tasks["size"], tasks["block"], stop, late) as spaces:
            views = [self._view(common, words.shape[1], depth) for _ in spaces]
            loop.run_tasks([space.record for space in spaces], [view[0] for view in views])
            raised, reached = sum(int(space.block["raised"]) for space in spaces), tasks["reached"]
            sample, loose, waiting, messages = [], [], [], self._messages(job, spaces)
            for space, (view, _, stack) in zip(spaces, views, strict=True):
                task, first, last = (int(view[name][0]) for name in ("task", "held_from", "held_until"))
                if last > first:
                    sample = [self._sample(space, task, first, last)]
                if last > first and reached[task] < job.stop[task]:
                    since = min(max(first, reached[task]), last)
                    loose.append(self._read(space, task, first, since, max(min(last, job.stop[task]), since)))
                    sums = stack.reshape(depth, rows, width)
                    waiting.append(_cut(nodes, task, reached[task], job.chunk[[task]], sums))
        if np.any(reached < job.stop):
            nodes = Nodes.joined([nodes[stops <= reached[owner]], *waiting])
        starts, stops = (np.repeat(ends, len(job.wanted)) for ends in (nodes.start, nodes.stop))
        nodes = Nodes(job.rows[nodes.row].ravel(), starts, stops, _flat(job, nodes.sums))
        first_trials = [(job.rows[i], job.start[i], kept[i][job.wanted, :, : reached[i] - job.start[i]]) for i in kept]
        by_row = {name: _flat(job, array) for name, array in counts.items()}
        tallies = Tallies(nodes, self.columns, first_trials, job.rows.ravel(), **by_row)
        done, interrupted = reached - job.start, [answers.task for answers in loose]
        done[interrupted] += np.array([len(answers.trials) for answers in loose], np.int64)
        return Outcome(
            done, self._as_trials(job, loose), self._as_trials(job, sample), raised, messages, tallies, interrupted
        )

    def _view(self, common: dict[str, Array], cell_words: int, depth: int) -> tuple[Array, ...]:
        """One thread's `JobView`, and the arrays that it points to."""
        span = self._recipe.span(self.design.bins, counters(self.design))
        view, stack = JobView.new(), aligned(depth * len(self._series) * len(self.columns))
        for name, array in (common | {"span": span, "stack": stack}).items():
            view[name] = address(array)
        view["task_count"], view["step_count"], view["cell_words"] = len(common["tasks"]), len(self.steps), cell_words
        view["fix_frames"], view["tally_chunk"] = loop.tallying_stages()
        return view, span, stack


def _cut(nodes: Nodes, task: int, reached: int, chunk: Array, stack: Array) -> Nodes:
    """A task ended inside a node. The sums that were waiting for their siblings are nodes too."""
    inside = nodes.start[(nodes.row == task) & (nodes.start < reached) & (reached < nodes.stop)]
    _, starts, stops = split(inside, np.full(len(inside), reached), chunk)
    return Nodes(np.full(len(starts), task), starts, stops, stack[: len(starts)])
