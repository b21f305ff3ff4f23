"""A histogram that takes a tensor's values as they stream by, and the grid that suits them."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mslite.ir.types import Array

STEPS = 255
# The product of two scales must be a normal float32.
LEAST_SCALE = 1e-18
_PERCENTILE = 99.99
_MAX_COUNTED = 1 << 16
_KL_BINS = 2048
_CANDIDATES = 2 ** (np.arange(9, -97, -1) / 16)
_TAIL = 10
# An exponential distribution of mean 1, as a few values and their probabilities.
_EXCESSES, _CHANCES = np.array([0.25, 1, 2.2, 4.2]), np.array([0.42, 0.36, 0.17, 0.05])

# A bin holds the floats that share their upper 16 bits, so no range is needed beforehand, and every
# value is known within 0.4%.
_BITS = np.arange(1 << 16, dtype=np.uint32) << 16
_CENTRES = np.where(_BITS << 1, _BITS | 0x8000, 0).astype(np.uint32).view(np.float32)


class Grid(NamedTuple):
    """The byte `q` stands for `(q - zero) * scale`."""

    scale: float
    zero: int

    @staticmethod
    def spanning(low: float, high: float) -> "Grid":
        """It holds 0 exactly, as padding and ReLU need."""
        low, high = min(low, 0), max(high, 0)
        scale = max(((high - low) or 1) / STEPS, LEAST_SCALE)
        return Grid(float(np.float32(scale)), min(round(-low / scale), STEPS))

    @property
    def limits(self) -> tuple[float, float]:
        return -self.zero * self.scale, (STEPS - self.zero) * self.scale


class Histogram:
    def __init__(self) -> None:
        self._counts = np.zeros(1 << 16, np.float32)
        self._low, self._high = np.inf, -np.inf

    def add(self, x: Array) -> None:
        flat = np.ascontiguousarray(x).reshape(-1)
        if not flat.size:
            return
        # Of a large tensor a part will do, if it has every channel and every column.
        strides = itertools.count(flat.size // _MAX_COUNTED + 1)
        stride = next(n for n in strides if math.gcd(n, flat.size) == 1)
        self._counts += stride * np.bincount(flat[::stride].view(np.uint32) >> 16, None, 1 << 16)
        self._low, self._high = (
            np.minimum(self._low, flat.min()),
            np.maximum(self._high, flat.max()),
        )

    @property
    def is_usable(self) -> bool:
        """Whether it has seen values, all of them finite."""
        return math.isfinite(self._low) and math.isfinite(self._high)

    def grid(self, calibrator: str, within: tuple[float, float] = (-np.inf, np.inf)) -> Grid:
        """Values beyond `within` may be clipped to it at no loss."""
        (seen,) = np.nonzero(self._counts)
        seen = seen[np.argsort(_CENTRES[seen], kind="stable")]
        low, high = np.clip([self._low, self._high], *within).tolist()
        values = np.array([low, *_CENTRES[seen].tolist(), high]).clip(low, high)
        # Zeros are exact on every grid, and those of a ReLU would outweigh everything else.
        counts = np.pad(self._counts[seen].astype(np.float64), 1, constant_values=1) * (values != 0)
        if low == high or not counts.any():
            return Grid.spanning(low, high)
        return Grid.spanning(*CALIBRATORS[calibrator](values, counts))


def _extremes(values: Array, counts: Array) -> tuple[float, float]:
    return values[0], values[-1]


def _percentile(values: Array, counts: Array) -> tuple[float, float]:
    shares = 100 * counts.cumsum() / counts.sum()
    low, high = values[np.searchsorted(shares, [100 - _PERCENTILE, _PERCENTILE])]
    return low, high


def _least_squared_error(values: Array, counts: Array) -> tuple[float, float]:
    lows, highs = min(values[0], 0) * _CANDIDATES, max(values[-1], 0) * _CANDIDATES
    below, above = _clipping(-values[::-1], counts[::-1], -lows), _clipping(values, counts, highs)
    rounding = np.square((highs - lows[:, None]) / STEPS) / 12 * counts.sum()
    low, high = np.divmod(np.argmin(below[:, None] + above + rounding), len(highs))
    return float(lows[low]), float(highs[high])


def _clipping(values: Array, counts: Array, highs: Array) -> Array:
    """The squared error at each limit. As many values again would hold one beyond the largest.

    So a range from few values is wider than they are, unless they pile up at a bound.
    """
    if values[-1] <= 0:
        return np.zeros_like(highs)
    top = np.diff(np.minimum(counts[::-1].cumsum(), _TAIL), prepend=0)
    tail = np.average(values[::-1] - values[::-1][top > 0][-1], weights=top)
    values, counts = np.append(values, values[-1] + tail * _EXCESSES), np.append(counts, _CHANCES)
    return np.asarray(np.square(np.maximum(values - highs[:, None], 0)) @ counts)


def _least_divergence(values: Array, counts: Array) -> tuple[float, float]:
    """Clips magnitudes where the rounded distribution is nearest to the clipped one."""
    largest, levels = np.abs(values).max(), 128 if values[0] < 0 < values[-1] else 256
    # The histogram's bins are narrow near zero and wide far out, so sums are interpolated.
    order = np.argsort(np.abs(values), kind="stable")
    edges = np.linspace(0, largest, _KL_BINS + 1)[1:]
    bins = np.diff(np.interp(edges, np.abs(values)[order], counts[order].cumsum(), 0), prepend=0)

    def divergence(kept: int) -> float:
        clipped, level = bins[:kept].copy(), np.arange(kept) * levels // kept
        clipped[-1] += bins[kept:].sum()
        used = clipped > 0
        rounded = (np.bincount(level, bins[:kept]) / np.bincount(level, used).clip(1))[level]
        p, q = clipped[used] / clipped.sum(), rounded[used] / bins.sum()
        return float(p @ np.log(p / np.maximum(q, 1e-12)))

    limit = min(range(_KL_BINS, levels - 1, -16), key=divergence) * largest / _KL_BINS
    return max(values[0], -limit), min(values[-1], limit)


CALIBRATORS: dict[str, Callable[[Array, Array], tuple[float, float]]] = {
    "mse": _least_squared_error,
    "minmax": _extremes,
    "percentile": _percentile,
    "kl": _least_divergence,
}
