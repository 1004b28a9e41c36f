"""Saving a run now and then, and at its end."""

import os
import tempfile
import time
from pathlib import Path

from estilab.errors import EstilabError
from estilab.records import State
from estilab.results import hdf5
from estilab.results.storage import HeldOpen, write_atomically
from estilab.results.table import Table
from estilab.results.tabulate import tabulate
from estilab.runner import loose
from estilab.runner.progress import Progress

_FIRST_SECONDS = 2.0  # and later for a large grid, which takes longer to save
_PAUSE = 50  # times as long as the last save took, which keeps saving near 2% of the run


class Checkpoints:
    def __init__(self, path: Path | None, progress: Progress, rows: int) -> None:
        self._path, self._progress = path, progress
        self._interval = float(os.environ.get("ESTILAB_CHECKPOINT_SECONDS", 10))
        self._pause = 1 if "ESTILAB_CHECKPOINT_SECONDS" in os.environ else _PAUSE
        self._counted = time.monotonic()
        self._due = self._counted + min(_FIRST_SECONDS + rows / 10_000, self._interval)
        self.seconds = 0.0  # spent on saving
        self._told = False  # that the file is held open

    def _table(self, state: State) -> Table:
        now = time.monotonic()
        state.about.seconds += now - self._counted
        state.about.saved, state.about.seconds_saving = time.strftime("%Y-%m-%dT%H:%M:%S%z"), self.seconds
        self._counted = now
        return tabulate(loose.tallied(state))

    def soon(self) -> None:
        """Bring the next save forward, as when every cell has its first answer."""
        self._due = min(self._due, self._counted + self._interval)

    def if_due(self, state: State) -> None:
        began = time.monotonic()
        if self._path is None or began < self._due:
            return
        try:
            write_atomically(self._path, hdf5.image(state, self._table(state)))
        except HeldOpen as held:
            if not self._told:
                self._progress.say(f"{held} The run goes on.", always=True)
            self._told = True
        except OSError as error:
            goes_on = "The last saved file is whole; the run goes on, and will try again at the next checkpoint."
            self._progress.say(f"could not save {self._path}: {error.strerror}. {goes_on}", always=True)
        took = time.monotonic() - began
        self.seconds += took
        self._due = time.monotonic() + max(self._interval, self._pause * took)

    def finally_(self, state: State) -> Table:
        table = self._table(state)
        if self._path is None:
            return table
        image = hdf5.image(state, table)
        try:
            write_atomically(self._path, image)
        except OSError as error:
            raise EstilabError(f"could not save {self._path}: {error.strerror}. {self._rescue(image)}") from None
        return table

    def _rescue(self, image: memoryview) -> str:
        assert self._path
        try:
            place = Path(tempfile.mkdtemp(prefix="estilab-")) / self._path.name
            write_atomically(place, image)
        except OSError:
            return "The last saved file, if any, is whole. Make room, then run the same command to resume from it."
        elsewhere = f"all the results are in {place}"
        return f"The last saved file, if any, is whole, and {elsewhere}. Make room, then move it back."
