"""The constants of an audio front end: its window, its bands and its cosine transform."""

from typing import Any

import numpy as np

from mslite.ir.types import Array

_COSINE_TERMS = {
    "hann": (0.5, -0.5),
    "povey": (0.5, -0.5),
    "hamming": (0.54, -0.46),
    "blackman": (0.42, -0.5, 0.08),
    "rectangular": (1.0,),
}
# Slaney's scale is linear up to 1 kHz, which is 15 mels, and then takes 27 mels to grow 6.4 times.
_KNEE_HERTZ, _KNEE_MELS, _GROWTH = 1000, 15, np.log(6.4) / 27


def frame_window(settings: Any) -> Array:
    length = settings.win_length
    angles = 2 * np.pi * np.arange(length) / (length - (not settings.periodic))
    terms = [a * np.cos(k * angles) for k, a in enumerate(_COSINE_TERMS[settings.window])]
    curve = np.sum(terms, 0) ** (0.85 if settings.window == "povey" else 1)
    room = (settings.n_fft - length) * settings.pad_window
    return np.pad(curve, (room // 2, room - room // 2))


def band_weights(settings: Any) -> tuple[Array, Array]:
    """[bands, width] weights of neighbouring bins, and the bin at which each row starts."""
    bins = np.arange(settings.n_fft // 2 + 1)
    if not settings.n_mels:
        return np.ones((len(bins), 1)), bins
    dense = _triangles(settings, bins * settings.rate / settings.n_fft)
    width = max(np.count_nonzero(dense, axis=1).max(), 1)
    starts = (dense > 0).argmax(1).clip(0, len(bins) - width)
    return np.take_along_axis(dense, starts[:, None] + np.arange(width), 1), starts


def cosine_transform(settings: Any) -> Array:
    """[n_mels, n_mfcc], with the lifter."""
    count, orders = settings.n_mels, np.arange(settings.n_mfcc)
    matrix = np.cos(np.pi / count * np.outer(np.arange(count) + 0.5, orders)) * np.sqrt(2 / count)
    if settings.dct == "ortho":
        matrix[:, 0] /= np.sqrt(2)
    if settings.lifter:
        matrix *= 1 + settings.lifter / 2 * np.sin(np.pi * orders / settings.lifter)
    return np.asarray(matrix)


def _triangles(settings: Any, hertz: Array) -> Array:
    scale = settings.mel_scale
    low, high = _to_mels(np.array([settings.fmin, settings.fmax]), scale)
    mels = np.linspace(low, high, settings.n_mels + 2)
    corners = _to_hertz(mels, scale)
    places, edges = (_to_mels(hertz, scale), mels) if scale == "kaldi" else (hertz, corners)
    triangles = [np.interp(places, edges[i : i + 3], [0, 1, 0]) for i in range(settings.n_mels)]
    heights = 2 / (corners[2:] - corners[:-2]) if settings.mel_norm else np.ones(1)
    return np.asarray(triangles * heights[:, None])


def _to_mels(hertz: Array, scale: str) -> Array:
    if scale != "slaney":  # The constant factor cancels.
        return np.asarray(np.log1p(hertz / 700))
    ratio = hertz / _KNEE_HERTZ
    return np.asarray(ratio.clip(0, 1) * _KNEE_MELS + np.log(ratio.clip(1)) / _GROWTH)


def _to_hertz(mels: Array, scale: str) -> Array:
    if scale != "slaney":
        return np.asarray(700 * np.expm1(mels))
    growth = np.exp((mels - _KNEE_MELS).clip(0) * _GROWTH)
    return np.asarray(_KNEE_HERTZ * (mels / _KNEE_MELS).clip(0, 1) * growth)
