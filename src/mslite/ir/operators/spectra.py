"""The spectrum of a sound. In one operator, its frames stay in the cache and out of the arena."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir.operator import Operator
from mslite.ir.types import Array, TensorType, require

MAX_FFT_SIZE = 1 << 16


class Spectrogram(Operator, opcode=57):
    """[frames, bands] from a signal. A frame is as long as `window`, and one starts every `hop`.

    A frame loses its mean if `remove_mean`, then from each sample `emphasis` times the one before
    (the first stands before itself). It is windowed, padded to `size` and transformed. A band sums
    neighbouring magnitudes, or powers if `squared`, by its row of `weights`. It starts at the bin
    that `starts` has for it, or at the nearest one where the row fits.
    """

    size: int
    hop: int
    squared: bool = True
    remove_mean: bool = False
    emphasis: float = 0.0
    no_gradient = "it prepares a model's input"

    def infer(
        self, signal: TensorType, window: TensorType, weights: TensorType, starts: TensorType
    ) -> TensorType:
        require({signal.dtype, window.dtype, weights.dtype} == {DType.FLOAT32}, "it takes float32")
        require(signal.rank == window.rank == 1, "the signal and the window are not vectors")
        require(
            (weights.rank, starts.rank, starts.dtype) == (2, 1, DType.INT64)
            and dims.may_equal(weights.shape[0], starts.size),
            "each band needs a row of weights and an int64 start",
        )
        require(self.hop > 0 and 0 < self.size <= MAX_FFT_SIZE, "the size or the hop is invalid")
        frames = (signal.size - window.size + self.hop) // self.hop
        require(not isinstance(frames, int) or frames > 0, "the signal is shorter than a frame")
        return signal.with_shape([frames, weights.shape[0]])

    def reference(self, signal: Array, window: Array, weights: Array, starts: Array) -> Array:
        room = self.size // 2 + 1 - weights.shape[1]
        if not 0 < window.size <= min(self.size, signal.size) or room < 0:
            raise ValueError("the window or the bands do not fit")
        frames = sliding_window_view(signal, window.size)[:: self.hop].astype(np.float64)
        if self.remove_mean:
            frames -= frames.mean(1, keepdims=True)
        frames -= np.float32(self.emphasis) * np.hstack([frames[:, :1], frames[:, :-1]])
        spectra = np.abs(np.fft.rfft(frames * window, self.size)) ** (1 + self.squared)
        bands = np.empty((len(frames), len(weights)), signal.dtype)
        for band, (row, start) in enumerate(zip(weights, starts.clip(0, room), strict=True)):
            bands[:, band] = spectra[:, start : start + len(row)] @ row
        return bands
