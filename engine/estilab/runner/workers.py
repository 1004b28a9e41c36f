"""Who runs the jobs: this process's threads, other processes, or a Dask cluster."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from contextlib import ExitStack, closing, suppress
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

from estilab.errors import EstilabError, InputError
from estilab.kernels import loop
from estilab.programs import Job, Outcome, Result
from estilab.runner.remote import run_job

_ONE_THREAD = dict.fromkeys(
    (f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA")), "1"
) | {"VECLIB_MAXIMUM_THREADS": "1"}
Item = TypeVar("Item")
_LOST = "the connection to the Dask scheduler was lost"


def default_threads() -> int:
    """The cores that this process may use, under its affinity and any container's quota."""
    from loky import cpu_count

    return cpu_count()


def finished(running: Iterable[Future[Result]]) -> set[Future[Result]]:
    """It waits only briefly, so that the caller can see to signals and checkpoints."""
    return wait(running, timeout=0.1, return_when=FIRST_COMPLETED).done


class Workers:
    """`cores` work at once, on `jobs` jobs of `threads` threads each, with as many again waiting."""

    cores = jobs = threads = 1
    job_seconds = 0.25

    def submit(self, function: Callable[..., Result], *arguments: object) -> Future[Result]:
        raise NotImplementedError

    def aside(self, function: Callable[..., Result], *arguments: object) -> Future[Result]:
        """For a call that takes one core."""
        return self.submit(function, *arguments)

    def start(self, job: Job) -> Future[Outcome | None]:
        return self.submit(run_job, job)

    def attend(self, say: Callable[[str], None]) -> None:
        """Called while the run waits for them."""

    def cause_of(self, error: BaseException) -> str:
        """If it came from the workers themselves."""
        died = isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker"
        return "a worker process died, by a crash in the study's code or for lack of memory" if died else ""

    def map(self, function: Callable[[Item], Result], items: list[Item]) -> Iterable[Result]:
        futures = [self.submit(function, item) for item in items]
        return [future.result() for future in futures]

    def close(self) -> None:
        """Abandon whatever is running, without waiting for it."""


class Threads(Workers):
    """One job at a time on all threads, launched away from the main thread, which stays free for signals.

    With `apart`, each thread takes calls of its own.
    """

    def __init__(self, threads: int, apart: bool = False) -> None:
        self.cores = self.threads = threads
        self._most_servers = threads if apart else 1
        self._stop = np.zeros(1, np.int64)
        self._queue: SimpleQueue[Any] = SimpleQueue()
        self._servers: list[threading.Thread] = []
        self._crew = None if apart else Threads(threads, apart=True)

    def _serve(self) -> None:
        while (item := self._queue.get()) and not self._stop[0]:
            future, function, arguments = item
            try:
                future.set_result(function(*arguments))
            except BaseException as error:
                future.set_exception(error)

    def submit(self, function: Callable[..., Result], *arguments: object) -> Future[Result]:
        if len(self._servers) < self._most_servers:
            self._servers.append(threading.Thread(target=self._serve, name="estilab jobs", daemon=True))
            self._servers[-1].start()
        future: Future[Result] = Future()
        self._queue.put((future, function, arguments))
        return future

    def aside(self, function: Callable[..., Result], *arguments: object) -> Future[Result]:
        return (self._crew or self).submit(function, *arguments)

    def start(self, job: Job) -> Future[Outcome | None]:
        if not job.tallied:
            loop.stage_caller()
            return self.aside(run_job, job, 1, self._stop)
        threads = min(self.threads, len(job.start))
        loop.prepare(threads)
        return self.submit(run_job, job, threads, self._stop)

    def map(self, function: Callable[[Item], Result], items: list[Item]) -> Iterable[Result]:
        if len(items) == 1:
            return [function(items[0])]
        with closing(Threads(self.threads, apart=True)) as crew:
            return Workers.map(crew, function, items)

    def close(self) -> None:
        self._stop[0] = 1
        servers, self._servers = self._servers, []
        for _ in servers:
            self._queue.put(None)
        for server in servers:
            server.join(0.5 / len(servers))
        if self._crew:
            self._crew.close()


def _become_worker(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""
    import psutil

    def watch() -> None:
        with suppress(psutil.Error):
            process = psutil.Process(parent)  # on Windows `getppid` outlives it, and elsewhere a zombie still "runs"
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    loop.prepare(1)
    loop.stage_caller()


class Processes(Workers):
    """Loky needs no `__main__` guard in users' scripts, and replaces a worker whose memory keeps growing."""

    def __init__(self, count: int) -> None:
        import loky

        self.cores = self.jobs = count
        parent = (os.getpid(),)
        self._pool = loky.ProcessPoolExecutor(count, initializer=_become_worker, initargs=parent, env=_ONE_THREAD)
        self._pool.submit(int)  # they start while this process compiles

    def submit(self, function: Callable[..., Result], *arguments: object) -> Future[Result]:
        return self._pool.submit(function, *arguments)

    def close(self) -> None:
        self._pool.shutdown(wait=True, kill_workers=True)


class Cluster(Workers):
    """Dask reruns the jobs of a worker that dies; a job's result does not depend on where it ran."""

    job_seconds = 0.5

    def __init__(self, client: Any) -> None:
        self._resources = ExitStack()
        if isinstance(client, str):
            try:
                from distributed import Client
            except ImportError:
                raise InputError('a scheduler needs Dask: install the extra, as in pip install ".[cluster]"') from None
            try:
                client = self._resources.enter_context(Client(client, timeout=10, set_as_default=False))
            except (OSError, ValueError) as error:
                raise InputError(f"no Dask scheduler answers at {client}: {error}") from None
        self._client, self._counted, self._waits, self._said = client, -np.inf, False, False
        self._executor = client.get_executor(pure=False)
        self._count()

    def _count(self) -> None:
        if time.monotonic() > self._counted + 2:  # workers come and go
            threads = sum(self._client.nthreads().values())
            self.cores = self.jobs = max(threads, 1)
            self._counted, self._waits = time.monotonic(), not threads

    def attend(self, say: Callable[[str], None]) -> None:
        if self._client.status != "running":
            raise EstilabError(_LOST)
        self._count()
        if self._waits and not self._said:
            say("the Dask cluster has no workers. Waiting for some to join.")
        self._said = self._waits

    def cause_of(self, error: BaseException) -> str:
        if self._client.status == "running":
            time.sleep(1)  # its futures may fail, in any way, just before the client learns of the loss
        lost = self._client.status != "running" or isinstance(error, CancelledError | OSError)
        return super().cause_of(error) or (_LOST if lost else "")

    def submit(self, function: Callable[..., Result], *arguments: object) -> Future[Result]:
        return self._executor.submit(_Opaque(function, arguments))

    def close(self) -> None:
        with suppress(OSError):
            self._executor.shutdown(wait=False)
        self._resources.close()


class _Opaque:
    """Keeps Dask from searching a job's arguments for futures and from taking its dataclasses apart."""

    def __init__(self, function: Callable[..., object], arguments: tuple[object, ...]) -> None:
        self.function, self.arguments, self.__name__ = function, arguments, "estilab"

    def __call__(self) -> object:
        return self.function(*self.arguments)
