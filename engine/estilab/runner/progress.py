"""Progress on stderr: a bar on a terminal, and otherwise an occasional line with the time."""

import sys
import time
from collections import deque
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import Any

from estilab.timers import after

_LINE_SECONDS = (10, 60)  # before the first line, and between later ones
_RATE_SECONDS = 30
_PATIENCE_SECONDS = 3


def count(number: float) -> str:
    for size, unit in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{unit}"
    return f"{number:.3g}"


def duration(seconds: float) -> str:
    if seconds > 3e7:
        return f"{seconds / 3.156e7:.2g} years"
    return f"{seconds:.2g} s" if seconds < 59.5 else str(timedelta(seconds=round(seconds)))


class Progress:
    """Work is counted by its cost, so that the time left holds where cells differ in size."""

    def __init__(self, shown: bool) -> None:
        self._shown = shown
        self._bar: Any = None
        self.work_left = self._work_done = self._trials = 0.0
        self.at_most = False
        self._cells_done = self._cells = 0  # whose theory is being worked out, in place of trials
        self._theory_began = 0.0
        self._began = time.monotonic()
        self._next_line = self._began + _LINE_SECONDS[0]
        self._recent = deque([(self._began, 0.0, 0.0)])

    def advance(self, work: float, trials: float) -> None:
        self.work_left -= work
        self._work_done += work
        self._trials += trials
        now = time.monotonic()
        self._recent.append((now, self._work_done, self._trials))
        while len(self._recent) > 2 and self._recent[1][0] < now - _RATE_SECONDS:
            self._recent.popleft()

    def of_theory(self, done: int, cells: int) -> None:
        if not self._cells:
            self._theory_began = time.monotonic()
        self._cells_done, self._cells = done, cells

    def _status(self) -> tuple[float, str]:
        if self._cells:
            done, text = self._cells_done, f"the bounds of {self._cells_done:,} of {self._cells:,} cells"
            left = (time.monotonic() - self._theory_began) * (self._cells - done) / max(done, 1)
            return done / self._cells, text + (f", {duration(left)} left" if done else "")
        (then, work, trials), now = self._recent[0], self._recent[-1][0]
        share = self._work_done / max(self._work_done + max(self.work_left, 0), 1)
        if self._work_done == work:
            return share, "starting"
        left = max(self.work_left, 0) * (now - then) / (self._work_done - work)
        rate = count((self._trials - trials) / (now - then))
        return share, f"{rate} trials/s, {'at most ' if self.at_most else ''}{duration(left)} left"

    def refresh(self) -> None:
        now = time.monotonic()
        if self._shown and sys.stderr.isatty():
            if now > self._began + 0.2:
                self._draw_bar()
        elif self._shown and now > self._next_line:
            self._next_line = now + _LINE_SECONDS[1]
            share, text = self._status()
            self.say(f"{share:.1%} done, {text}")

    def _draw_bar(self) -> None:
        if self._bar is None:
            from rich import progress
            from rich.console import Console

            columns = progress.BarColumn(), progress.TaskProgressColumn(), progress.TextColumn("{task.description}")
            self._bar = progress.Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True)
            self._bar.add_task("", total=1)
            self._bar.start()
        share, text = self._status()
        self._bar.update(self._bar.task_ids[0], completed=share, description=text, refresh=True)

    def say(self, text: str, always: bool = False) -> None:
        if self._shown or always:
            stamp = "" if sys.stderr.isatty() else f"{datetime.now().astimezone():%Y-%m-%d %H:%M:%S} "
            try:
                print(stamp + text, file=sys.stderr, flush=True)
            except OSError:  # a full disk or a closed terminal must not end the run
                self._shown = False

    def if_slow(self, text: str) -> AbstractContextManager[None]:
        """Say why nothing seems to happen."""
        return after(_PATIENCE_SECONDS, lambda: self.say(text))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
