"""Random numbers that depend on the seed, the epoch and the sample, and on nothing else."""

from collections.abc import Callable
from contextvars import ContextVar

import numpy as np

from mslite.ir.types import Array
from mslite.train.core.randomness import next_generator

current: ContextVar[Callable[[], np.random.Generator]] = ContextVar("rng", default=next_generator)


def rng() -> np.random.Generator:
    """Inside a mapped function, the generator of its item in this epoch. Elsewhere, a new one."""
    return current.get()()


def uniform(key: Array, origins: Array, count: int) -> Array:
    """`count` numbers in 0..1 for each origin, the same whichever batch it is in.

    They are hashes (SplitMix64) of a counter, since a generator for each sample would cost more
    than most transforms do.
    """
    counters = origins.astype(np.uint64).reshape(-1, 1) * count + np.arange(count, dtype=np.uint64)
    bits: Array = key + counters * 0x9E3779B97F4A7C15
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    return np.asarray(((bits ^ bits >> 31) >> 11) * 2.0**-53)
