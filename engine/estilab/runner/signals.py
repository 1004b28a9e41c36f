"""Ctrl-C and SIGTERM as requests to save and stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Interrupted(KeyboardInterrupt):
    """A signal came before there was anything to save."""


@dataclass
class Signals:
    received: int = 0
    deferred: bool = False  # once there is work to lose, a signal is only noted


@contextmanager
def watched() -> Iterator[Signals]:
    signals = Signals()

    def note(number: int, frame: object) -> None:
        signals.received = number
        if not signals.deferred:
            raise Interrupted

    ours = _SIGNALS if threading.current_thread() is threading.main_thread() else []
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # as under nohup
        ours = [number for number in ours if number != signal.SIGHUP]
    before = {number: signal.signal(number, note) for number in ours if signal.getsignal(number) is not None}
    try:
        yield signals
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
