"""Random draws from the operating system's secure source. They take no seed, by design."""

import math
import os

import numpy as np
from numpy.typing import NDArray


def gaussian_noise(shape: int | tuple[int, ...], deviation: float) -> NDArray[np.float32]:
    count = int(np.prod(shape))
    pairs = (count + 1) // 2
    # Box-Muller in float64. Rounding to float32 hides the gaps between its possible results,
    # which would otherwise tell noise from signal.
    radius = deviation * np.sqrt(-2 * np.log1p(-_uniform(pairs)))
    angle = 2 * math.pi * _uniform(pairs)
    noise = np.concatenate([radius * np.cos(angle), radius * np.sin(angle)])
    return noise[:count].astype(np.float32).reshape(shape)


def poisson_sample(population: int, rate: float) -> NDArray[np.intp]:
    """The indices of those drawn, each on its own with the chance `rate`, as `Budget` assumes."""
    return np.flatnonzero(_uniform(population) < rate)


def _uniform(count: int) -> NDArray[np.float64]:
    """In [0, 1), with 53 random bits each."""
    bits = np.frombuffer(os.urandom(8 * count), np.uint64) >> np.uint64(11)
    return bits.astype(np.float64) * 2.0**-53
