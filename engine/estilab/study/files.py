"""Where study files are: a path, or the name of a shipped experiment. Imports no Numba."""

import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from estilab.errors import InputError, choose

_PACKAGE = Path(__file__).parent.parent
_MAX_BYTES = 50_000_000


def experiments() -> dict[str, Path]:
    """The wheel carries them inside the package; a checkout has them at its root."""
    folders = (_PACKAGE / "experiments", _PACKAGE.parent.parent / "experiments")
    return {path.stem: path for path in sorted(next(f for f in folders if f.is_dir()).glob("*.toml"))}


def locate(study: str | Path) -> Path:
    path = Path(study).expanduser()
    if path.is_file():
        return path
    if path.suffix or len(path.parts) != 1:
        raise InputError(f"there is no study file {study}")
    if path.with_suffix(".toml").is_file():
        return path.with_suffix(".toml")
    shipped = experiments()
    return shipped[choose(str(study), shipped, "study file or shipped experiment")]


def _quoted(text: str, error: Exception) -> str:
    """The line at fault, and the character if it only looks like one of TOML's, as a curly quote does."""
    if not (place := re.search(r"line (\d+), column (\d+)", str(error))):
        return ""
    line, column = text.split("\n")[int(place[1]) - 1], int(place[2]) - 1
    odd = line[column : column + 1]
    hint = "" if odd.isascii() else f". Retype the {unicodedata.name(odd, 'odd character').lower()} there."
    return f": {line[max(column - 40, 0) : column + 40].strip()!r}{hint}"


def read(path: Path) -> tuple[str, dict[str, Any]]:
    """A study file's text and keys."""
    text = ""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path}: it has over {_MAX_BYTES:,} bytes, the limit for a study file")
        text = path.read_text(encoding="utf-8-sig")
        return text, tomllib.loads(text)
    except UnicodeDecodeError:
        raise InputError(f"{path}: it is not UTF-8 text. A study is a TOML file, saved as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{path}: it is not valid TOML: {error}{_quoted(text, error)}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def copy_here(name: str) -> list[str]:
    """Copy a shipped experiment, with its Python file if it has one. No file of the user's is replaced."""
    shipped = experiments()
    study = shipped[choose(name.removesuffix(".toml"), shipped, "experiment")]
    sources = [path for path in (study, study.with_suffix(".py")) if path.exists()]
    for source in sources:
        if Path(source.name).exists() and Path(source.name).read_bytes() != source.read_bytes():
            raise InputError(f"{source.name} is already here, with other contents. Move or rename it first.")
    for source in sources:
        Path(source.name).write_bytes(source.read_bytes())
    return [source.name for source in sources]
