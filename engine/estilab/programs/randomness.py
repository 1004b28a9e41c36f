"""Seeding every generator that plain Python code may draw from, beside the `rng` that it is given."""

import _random
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.random import bit_generator, mtrand

from estilab.compiler.usercode import origins
from estilab.compiler.usercode.reach import GLOBAL_GENERATORS, Reach

ONE_AT_A_TIME = threading.RLock()  # global generators and warnings' filters belong to the whole process
_PYTHONS_OWN_USERS = {"random", "statistics"}  # of the foundations, only these draw from Python's global generator


class _SeedsFromStream(bit_generator.ISpawnableSeedSequence):
    """Makes `rng.spawn` follow the trial's stream. NumPy's own would count its children in each process."""

    bits: np.random.BitGenerator

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> np.ndarray:
        return np.ones(n_words, dtype)

    def spawn(self, n_children: int) -> Any:
        return np.random.SeedSequence(self.bits.random_raw(4).tolist()).spawn(n_children)


def settable_bits() -> np.random.SFC64:
    """A bit generator whose state is to be written for each trial."""
    seeds = _SeedsFromStream()
    seeds.bits = np.random.SFC64(seeds)  # type: ignore[arg-type]
    return seeds.bits


def _entropy(bits: int) -> int:
    return int.from_bytes(mtrand.bytes(bits // 8), "little")


def _bits_of(generator: Any) -> Any:
    return getattr(generator, "_bit_generator", generator)


def _state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return _bits_of(generator).state


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        _bits_of(generator).state = state


def _reseed(generator: Any, seed: int) -> None:
    if isinstance(generator, random.Random):
        generator.seed(seed)
        return
    bits = _bits_of(generator)
    fresh = type(bits)(seed)
    _set_state(generator, {**fresh.state, "has_gauss": 0, "gauss": 0.0})
    if hasattr(bits.seed_seq, "spawn"):  # its children, too, must differ from trial to trial
        bits.__setstate__((bits.state, fresh.seed_seq))


class Seeding:
    """The generators that some code can reach."""

    def __init__(self, code: Any) -> None:
        reach = Reach(code, jit=False)
        self.held = [generator for generator in reach.generators if not isinstance(generator, random.SystemRandom)]
        self.texts = reach.texts
        self._python = any(name in _PYTHONS_OWN_USERS or not origins.is_foundation(name) for name in reach.libraries)

    def start(self, bits: np.random.BitGenerator) -> None:
        """Make them all follow from a stream. Use it under `borrowed_generators`."""
        mtrand.set_bit_generator(bits)
        if self._python:
            _random.Random.seed(GLOBAL_GENERATORS["random"], bits.random_raw())
            GLOBAL_GENERATORS["random"].gauss_next = None
        for generator in self.held:
            _reseed(generator, _entropy(128))


@contextmanager
def borrowed_generators(seedings: list[Seeding]) -> Iterator[None]:
    """Afterwards each generator is as it was. Meanwhile `default_rng()` takes its entropy from the global stream."""
    with ONE_AT_A_TIME:
        bits, entropy = mtrand.get_bit_generator(), bit_generator.randbits  # type: ignore[attr-defined]
        generators = [*GLOBAL_GENERATORS.values(), *(held for seeding in seedings for held in seeding.held)]
        states = [_state(generator) for generator in generators]
        bit_generator.randbits = _entropy  # type: ignore[attr-defined]
        try:
            yield
        finally:
            bit_generator.randbits = entropy  # type: ignore[attr-defined]
            mtrand.set_bit_generator(bits)
            for generator, state in zip(generators, states, strict=True):
                _set_state(generator, state)


@contextmanager
def seeded(code: Any) -> Iterator[Callable[[int], None]]:
    """For code that runs outside the trials. It yields a function that seeds the code's generators."""
    seeding, bits = Seeding(code), np.random.SFC64(0)
    first = bits.state

    def restart(seed: int) -> None:
        bits.state = np.random.SFC64([seed, 1]).state if seed else first
        seeding.start(bits)

    with borrowed_generators([seeding]):
        restart(0)
        yield restart
