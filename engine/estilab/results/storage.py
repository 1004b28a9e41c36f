"""Writing a file so that what is on the disk is always whole, and by one run at a time."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from estilab.errors import EstilabError, InputError

_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)  # as on Lustre without flock, or NFS without its daemon
_LEASE_SECONDS = 15.0  # there, a run holds a file by renewing a lease. That of a killed one runs out


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}.{suffix}")


class HeldOpen(EstilabError):
    """The file could not be replaced, but its new contents are saved beside it."""


def _stand_in(path: Path) -> Path:
    return path.with_name(f"{path.name}.newer")


def newest(path: Path) -> Path:
    """The file, or the one that stands in for it while another program holds it open."""
    real = path.resolve()
    with contextlib.suppress(OSError):
        if _stand_in(real).stat().st_mtime_ns >= real.stat().st_mtime_ns:
            return _stand_in(real)
    return path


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
        try:
            draft.replace(path)
        except PermissionError:  # Windows does not replace an open file
            draft.replace(_stand_in(path))
            raise HeldOpen(
                f"another program, such as a notebook, holds {path} open, so the results are saved in "
                f"{_stand_in(path).name} beside it. estilab reads them from there. Once that program has closed "
                "the file, run the same command to put them in place."
            ) from None
    finally:
        draft.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        _stand_in(path).unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # the rename outlasts a power cut, where folders can be synced
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextlib.contextmanager
def _system_lock(path: Path) -> Iterator[None]:
    """The system frees it when its process dies, however it dies."""
    from filelock import FileLock, Timeout

    lock = FileLock(path, timeout=0, fallback_to_soft=False)
    path.touch()
    before = path.stat()
    lock.acquire()
    if not os.path.samestat(before, path.stat()):  # a run that was ending removed it
        lock.release()
        raise Timeout(lock.lock_file)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            path.unlink()
        lock.release()


@contextlib.contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Hold the right to write a file."""
    from filelock import SoftFileLease, Timeout

    with contextlib.ExitStack() as held:
        try:
            real = path.resolve()
            if real.exists() and not real.is_file():
                raise InputError(f"cannot write {path}: it is not a file. Name a file, such as results/study.h5.")
            if real.exists() and not os.access(real, os.W_OK):
                raise InputError(f"cannot write {path}: it is read-only")
            real.parent.mkdir(parents=True, exist_ok=True)
            try:
                held.enter_context(_system_lock(_beside(real, "lock")))
            except (OSError, NotImplementedError) as error:
                if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
                    raise
                _beside(real, "lock").unlink(missing_ok=True)
                lease = SoftFileLease(_beside(real, "lease"), lease_duration=_LEASE_SECONDS)
                held.enter_context(lease.acquire(timeout=_LEASE_SECONDS + 2))
        except Timeout:
            raise InputError(f"another run is writing {path}. Wait for it, or choose another output.") from None
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}. Choose another output with -o.") from None
        _beside(real, "draft").unlink(missing_ok=True)
        yield
