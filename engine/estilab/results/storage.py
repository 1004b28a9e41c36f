"""Writing a file so that what is on the disk is always whole, and by one run at a time."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from estilab.errors import InputError


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}.{suffix}")


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    path = path.resolve()
    draft = _beside(path, "draft")
    try:
        with draft.open("wb") as stream:
            with contextlib.suppress(OSError):
                shutil.copymode(path, draft)
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # the rename outlasts a power cut, where folders can be synced
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextlib.contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Hold the right to write a file. The system frees the lock when its process dies, however it dies."""
    from filelock import FileLock, Timeout

    try:
        real = path.resolve()
        if real.exists() and not real.is_file():
            raise InputError(f"cannot write {path}: it is not a file. Name a file, such as results/study.h5.")
        if real.exists() and not os.access(real, os.W_OK):
            raise InputError(f"cannot write {path}: it is read-only")
        real.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(_beside(real, "lock"), timeout=0)
        Path(lock.lock_file).touch()
        before = Path(lock.lock_file).stat()
        lock.acquire()
        if not os.path.samestat(before, Path(lock.lock_file).stat()):  # a run that was ending removed it
            lock.release()
            raise Timeout(lock.lock_file)
    except Timeout:
        raise InputError(f"another run is writing {path}. Wait for it, or choose another output.") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another output with -o.") from None
    try:
        _beside(real, "draft").unlink(missing_ok=True)
        yield
    finally:
        with contextlib.suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()
