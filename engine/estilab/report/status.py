"""How far a run has come, in a few lines."""

from datetime import timedelta
from pathlib import Path

from estilab.results import hdf5
from estilab.results.table import partial_note


def status(path: Path) -> str:
    about = hdf5.read_about(path)
    settings, progress = about["settings"], about["progress"]
    trials = hdf5.read_column(path, "trials")
    held = " to ".join(dict.fromkeys([f"{trials.min():,}", f"{trials.max():,}"]))
    asked = f", and the study asks for {'up to ' * bool(about['stop'])}{about['trials']:,}"
    lines = {
        "study": about["title"] or about["study_name"],
        "model": f"{settings['model']}, on the route {settings['route']}, with seed {settings['seed']}",
        "estimators": ", ".join(dict.fromkeys(variant["label"] for variant in about["estimators"])),
        "size": f"{progress['cells']:,} cells, {progress['rows']:,} rows",
        "trials": f"{held} for each cell" + asked * bool((trials != about["trials"]).any()),
        "failures": f"{progress['failures']:,.0f}, summed over the rows",
        "last saved": f"{about['saved']}, after {timedelta(seconds=round(about['seconds']))} of running",
        "state": partial_note(about) or "complete",
    }
    return "\n".join(f"{name + ':':12}{text}" for name, text in lines.items() if text)
