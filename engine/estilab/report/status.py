"""How far a run has come, in a few lines."""

from datetime import timedelta
from pathlib import Path

import numpy as np

from estilab.report.tables import notes_on_trials
from estilab.results import hdf5


def status(path: Path) -> str:
    about = hdf5.read_about(path)
    settings, progress = about.settings, about.progress
    trials = hdf5.read_column(path, "trials")
    held = " to ".join(dict.fromkeys([f"{trials.min():,}", f"{trials.max():,}"]))
    asked = f", and the study asks for {'up to ' if about.stop else ''}{about.trials:,}"
    lines = {
        "study": about.title or about.study_name,
        "model": f"{settings.model}, on the route {settings.route}, with seed {settings.seed}",
        "estimators": ", ".join(dict.fromkeys(variant.label for variant in about.estimators)),
        "size": f"{progress.cells:,} cells, {progress.rows:,} rows",
        "trials": f"{held} for each cell" + (asked if np.any(trials != about.trials) else ""),
        "failures": f"{progress.failures:,.0f}, summed over the rows",
        "last saved": f"{about.saved}, after {timedelta(seconds=round(about.seconds))} of running",
        "state": about.partial_note or "complete",
    }
    if not about.trials:
        lines |= {"model": settings.model, "trials": "none: the file holds bounds alone", "failures": ""}
    if about.source:
        lines |= {"model": "", "source": about.source, "trials": f"{held} for each row", "last saved": about.saved}
    if hdf5.has_messages(path):
        lines["messages"] = f"\n{'':12}".join(notes_on_trials(hdf5.read_table(path)))
    return "\n".join(f"{name + ':':12}{text}" for name, text in lines.items() if text)
