"""Write the streams' words for a test battery, with consecutive trials interleaved.

    python benchmarks/words.py | dieharder -a -g 200 -Y 1 -k 2

Sixteen trials give their first word each, then their second, up to their eighth; then the next sixteen.
"""

import contextlib
import itertools
import sys

import numba
import numpy as np

from estilab.compiler.lanes import LANES, lane_numbers
from estilab.compiler.library.generator import word
from estilab.compiler.memory import ints, store
from estilab.kernels.streams import new_streams, seed

TRIALS, WORDS = 4096, 8


@numba.njit
def fill(out, first):
    stream = new_streams()
    for trial in range(0, TRIALS, LANES):
        seed(stream, 1, 2, lane_numbers(first + trial), lane_numbers(first + trial))
        for number in range(WORDS):
            store(ints(out.ctypes.data), (trial // 16 * WORDS + number) * 16 + trial % 16, word(stream))


if __name__ == "__main__":
    buffer = np.empty(TRIALS * WORDS, np.int64)
    with contextlib.suppress(BrokenPipeError):
        for start in itertools.count(0, TRIALS):
            fill(buffer, start)
            sys.stdout.buffer.write(buffer)
