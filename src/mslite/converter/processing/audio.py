"""From mono samples of any length to the tensor that a network takes."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mslite._dtypes import DType
from mslite.converter.processing.audio_filters import band_weights, cosine_transform, frame_window
from mslite.converter.processing.audio_shapes import signal_axes
from mslite.converter.processing.ports import as_stored, filling
from mslite.converter.processing.settings import Audio
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.graph import Port
from mslite.ir.terms import Term, join
from mslite.ir.types import TensorType

_VARIANCE_FLOOR, _QUIETEST_PEAK = 1e-7, 1e-9


def audio_features(build: Builder, settings: Audio, port: Port) -> Term:
    """Declares the model's input, and gives the network's. The settings are complete."""
    raw = build.input(port.name, TensorType(DType.FLOAT32, (dims.unknown(),)), ("samples",))
    build.source = "(audio)"
    x = _wave(Term(build, raw), settings)
    if settings.features != "waveform":
        x = _features(_spectra(x, settings), settings)
    if (settings.mean, settings.std) != ((0,), (1,)):
        x = (x - _constant(x, settings.mean or 0)) / _constant(x, settings.std or 1)
    x = as_stored(x.transpose(1, 0) if settings.layout == "bands-time" else x, port)
    shape: list[Dim] = [1] * port.value.rank
    axes = signal_axes(port, x.rank)
    if len(axes) < x.rank or port.value.shape[axes[-1]] == x.size:
        shape[axes[-1]] = x.size
    else:
        for axis, size in zip(axes, x.shape, strict=True):
            shape[axis] = size
    return filling(x.reshape(*shape), port)


def _wave(x: Term, settings: Audio) -> Term:
    """It is normalized before it is padded, so that the padding stays silent."""
    if settings.length:
        x = _resized(x, dims.minimum(x.size, settings.length))
    if settings.normalize == "standard":
        x = _standardized(x)
    elif settings.normalize != "none":
        top = (abs(x) if settings.normalize == "peak" else x).reduce(ops.Reduction.MAX, 0)
        x /= top.where(top > _QUIETEST_PEAK, 1)
    if settings.gain != 1:
        x *= settings.gain or 0
    return _resized(x, settings.length) if settings.length else x


def _spectra(x: Term, settings: Any) -> Term:
    """[frames, bands]. Too short a sound is padded with silence until it gives the frames."""
    window, hop = frame_window(settings), settings.hop_length
    edge = 0 if settings.center == "none" else len(window) // 2
    needed = (max(settings.frames, 1) - 1) * hop + len(window)
    least = max(needed - 2 * edge, edge + 1 if settings.center == "reflect" else 1)
    size = dims.maximum(x.size, least)
    x = _resized(x, dims.minimum(size, needed + 1) if settings.frames else size)
    if settings.center == "reflect":
        steps = np.arange(edge)
        ends = (
            Term(x.build, x.build.constant(at, DType.INT64)) for at in (edge - steps, -2 - steps)
        )
        x = join([x.take(next(ends)), x, x.take(next(ends))], 0)
    else:
        x = x.pad(0, edge, edge)
    op = ops.Spectrogram(
        size=settings.n_fft,
        hop=hop,
        squared=settings.power == 2,
        remove_mean=settings.remove_dc,
        emphasis=settings.preemphasis,
    )
    weights, starts = band_weights(settings)
    firsts = Term(x.build, x.build.constant(starts, DType.INT64))
    x = _resized(x, needed) if settings.frames else x
    return x.apply(op, _constant(x, window), _constant(x, weights), firsts)


def _features(x: Term, settings: Any) -> Term:
    if settings.log:
        decibels = 20 / settings.power / math.log(10)  # For each unit of the natural logarithm.
        unit = {"ln": 1, "log10": 1 / math.log(10), "db": decibels}[settings.log]
        x = (x + settings.log_offset).at_least(settings.log_floor).apply(ops.Log()) * unit
        loudest = x.reduce(ops.Reduction.MAX, 0, 1)
        if settings.top_db:
            x = x.at_least(loudest - settings.top_db / decibels * unit)
        if settings.relative:
            x -= loudest
    if settings.n_mfcc:
        x = x.apply(ops.MatMul(), _constant(x, cosine_transform(settings)))
    if settings.cmvn != "none":
        x = x - x.mean(0) if settings.cmvn == "mean" else _standardized(x)
    return x


def _standardized(x: Term) -> Term:
    x -= x.mean(0)
    return x / ((x * x).mean(0) + _VARIANCE_FLOOR).apply(ops.Sqrt())


def _resized(x: Term, size: Dim) -> Term:
    """Cut, or padded with zeros, at its end."""
    return x.pad(0, 0, size - x.size)


def _constant(x: Term, numbers: ArrayLike) -> Term:
    return Term(x.build, x.build.constant(numbers, DType.FLOAT32))
