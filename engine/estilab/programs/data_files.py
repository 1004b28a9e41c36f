"""Noting the files that plain Python code reads while the trials run, so that an edit to one is not missed."""

import contextlib
import hashlib
import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from estilab.compiler.usercode.origins import is_installed
from estilab.programs.wiring import Call

# A digest, by the label of the estimator that read the file ("" for others) and its path.
Files = dict[tuple[str, str], str]
_CODE = {".py", ".pyc", ".so", ".pyd", ".nbi", ".nbc", ".kernel"}
_OPENED_UNSEEN = re.compile(r"\.(h5|hdf5?|nc|mat|parquet|feather|arrow|wav|flac|tiff?)$", re.IGNORECASE)
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/", "/usr/lib/")
_watched = threading.local()


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and (watch := getattr(_watched, "watch", None)) and not isinstance(arguments[0], int):
        watch.note(os.fsdecode(arguments[0]), writes=bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))


@cache
def _listen() -> None:
    sys.addaudithook(_hook)


@lru_cache(maxsize=1024)
def _digest(path: Path, modified: int, size: int) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:32]


class Watch:
    def __init__(self) -> None:
        self.reader = ""
        self._named: list[tuple[Call, str]] = []
        self._read: set[tuple[str, str]] = set()
        self._written: set[str] = set()  # logs, drafts and caches are no data

    def suspect(self, call: Call, texts: Iterable[str]) -> None:
        """Libraries open some formats out of Python's sight. A file of those that the code names counts as read."""
        self._named += [(call, text) for text in texts if _OPENED_UNSEEN.search(text)]

    def note(self, path: str, writes: bool) -> None:
        if writes:
            self._written.add(path)
        else:
            self._read.add((self.reader, path))

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        _listen()
        outer, _watched.watch = getattr(_watched, "watch", None), self
        try:
            yield
        finally:
            _watched.watch = outer

    def take(self) -> Files:
        """The data files that were read since the last call."""
        read, self._read, found = self._read, set(), {}
        read |= {(call.label, name) for call, name in self._named}
        for reader, name in read:
            path = Path(name).absolute()
            is_data = path.suffix not in _CODE and not is_installed(str(path)) and not str(path).startswith(_SYSTEM)
            with contextlib.suppress(OSError, ValueError):  # it is gone, or lies on another drive
                if is_data and name not in self._written and path.is_file():
                    status, way = path.stat(), Path(os.path.relpath(path)).as_posix()
                    found[reader, way] = _digest(path, status.st_mtime_ns, status.st_size)
        self._written = {name for name in self._written if os.path.exists(name)}  # noqa: PTH110
        return found
