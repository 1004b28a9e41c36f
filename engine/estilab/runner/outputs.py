"""The command line's default output, which two study files of one name must not share."""

import os
from contextlib import suppress
from pathlib import Path

from estilab.errors import InputError
from estilab.results import hdf5
from estilab.runner.shards import Shard
from estilab.study import files
from estilab.study.study import Study


def seen_from(output: Path | None, study: Study) -> str:
    """The way from a results file to its study file. A shipped experiment has none, so that its copy may follow it."""
    if output is None or study.path is None or study.path in files.experiments().values():
        return ""
    try:
        return Path(os.path.relpath(study.path, output.parent)).as_posix()
    except ValueError:  # on another drive
        return ""


def _study_of(output: Path) -> Path | None:
    with suppress(InputError):  # the run itself says what is wrong with the file
        if way := hdf5.read_about(output).study_path:
            return Path(os.path.normpath(output.parent / way))
    return None


def default(study: Study, shard: Shard, overwrite: bool) -> Path:
    assert study.path
    part = f".shard-{shard.number}-of-{shard.of}" if shard.of > 1 else ""
    part += "" if study.keys.trials else ".bounds"
    output = Path("results", f"{study.path.stem}{part}.h5")
    other = None if overwrite else _study_of(output)
    if other and other.is_file() and other.read_bytes() != study.path.read_bytes():
        raise InputError(
            f"{output} holds the results of {other}, not of {study.path}. Choose another output with -o, "
            f"or add to that one with -o {output}."
        )
    return output
