"""Ways to make one change of the clients' changes."""

from typing import Protocol

import numpy as np

from mslite.federated.compression import Vector
from mslite.federated.protocol import norm
from mslite.privacy.noise import gaussian_noise

_TRIMMED_SHARE = 0.2


class Aggregate(Protocol):
    def add(self, change: Vector, samples: int) -> None: ...

    def result(self) -> Vector: ...


class Mean:
    """Weighted by samples. It holds one vector, however many clients there are."""

    def __init__(self, size: int) -> None:
        self._sum, self._samples = np.zeros(size), 0

    def add(self, change: Vector, samples: int) -> None:
        self._sum += change * np.float64(samples)
        self._samples += samples

    def result(self) -> Vector:
        return (self._sum / self._samples).astype(np.float32)


class TrimmedMean:
    """For each weight, the mean without its extremes. A client's claim of samples is ignored."""

    def __init__(self, is_median: bool) -> None:
        self._is_median, self._changes = is_median, list[Vector]()

    def add(self, change: Vector, samples: int) -> None:
        self._changes.append(change)

    def result(self) -> Vector:
        count = len(self._changes)
        wanted = count if self._is_median else max(1, int(_TRIMMED_SHARE * count))
        cut = min(wanted, (count - 1) // 2)
        ordered = np.stack(self._changes)
        ordered.sort(axis=0)
        return np.asarray(ordered[cut : count - cut].mean(axis=0, dtype=np.float64), np.float32)


class PrivateMean:
    """The Gaussian mechanism. It divides by the `expected` number of clients, since the true
    number would tell whether one took part."""

    def __init__(self, size: int, clip: float, noise: float, expected: float) -> None:
        self._sum = gaussian_noise(size, noise * clip).astype(np.float64)
        self._clip, self._expected = clip, expected

    def add(self, change: Vector, samples: int) -> None:
        self._sum += change * np.float64(self._clip / max(norm(change), self._clip))

    def result(self) -> Vector:
        return (self._sum / self._expected).astype(np.float32)
