"""Doing something if a block of code takes long."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf


@contextmanager
def after(seconds: float, action: Callable[[], object]) -> Iterator[None]:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    if seconds < inf:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()
        if timer.is_alive():
            timer.join()
