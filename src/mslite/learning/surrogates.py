"""Gives the baked processing a gradient, so that an attack reaches the raw input."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mslite._dtypes import DType
from mslite.errors import Error
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Port, Value
from mslite.ir.terms import Term
from mslite.ir.transforms.inlining import inline
from mslite.ir.transforms.rounding import straight_through
from mslite.ir.types import Array, TensorType

_LUMA = 0.299, 0.587, 0.114


def takes_pixels(port: Port) -> bool:
    return port.value.dtype == DType.UINT8 and port.value.rank >= 3


def differentiable(graph: Graph) -> Graph:
    """The same results, but with pixels as floats, and gradients where they can be had."""
    build = Builder()

    def declare(port: Port) -> Value:
        dtype = DType.FLOAT32 if takes_pixels(port) else port.value.dtype
        return build.input(port.name, TensorType(dtype, port.value.shape))

    def emit(op: Any, inputs: Sequence[Any]) -> Sequence[Value]:
        if isinstance(op, ops.ResizeImage):
            return [_resized(op, *(Term(build, x) for x in inputs)).value]
        if isinstance(op, ops.Spectrogram):
            return [_spectrogram(op, Term(build, inputs[0]), *(x.data for x in inputs[1:])).value]
        if isinstance(op, ops.Cast):
            return [build.cast(inputs[0], op.to)]
        return build.emit(op, inputs)

    results = inline(build, graph, list(map(declare, graph.inputs)), emit)
    ports = [Port(port.name, y) for port, y in zip(graph.outputs, results, strict=True)]
    return straight_through(build.finish(ports))


def _resized(
    op: ops.ResizeImage, image: Term, resized: Term, corner: Term, size: Term, fill: Term
) -> Term:
    """The exact pixels. Each pixel of the image gets the gradient of the one that it falls into."""
    if image.dtype != DType.FLOAT32:
        raise Error("an attack cannot change a camera's NV21 frame", "use a model that takes RGB")
    exact = image.cast(DType.UINT8).apply(op, resized, corner, size, fill).cast(DType.FLOAT32)
    source, color = op.source.name.ljust(image.shape[2], "A"), op.color.name  # type: ignore[arg-type]
    if op.color == ops.Pixels.GRAY:
        mixing = [[dict(zip("RGB", _LUMA, strict=True)).get(x, 0)] for x in source]
    else:
        mixing = [[float(x == y) for y in color] for x in source]
    sums = image.apply(ops.MatMul(), _constant(image, np.array(mixing)))
    for axis in 0, 1:
        side, start, count = (x.slice(0, axis, axis + 1) for x in (resized, corner, size))
        length = image.sizes(image.shape[axis])
        places = (image.positions(image.shape[axis]) * 2 + 1) * side / (length * 2) - start
        is_seen = places.within(0, count - 1).along(0, 3 - axis)
        sums = sums.where(is_seen, 0).put(places.clip(0, count - 1), axis, exact.shape[axis])
    return exact + (sums - sums.apply(ops.StopGradient()))


def _spectrogram(
    op: ops.Spectrogram, signal: Term, window: Array, weights: Array, starts: Array
) -> Term:
    """As two matrix products: up to the transform, all that happens to a frame is linear."""
    length, bins = len(window), op.size // 2 + 1
    steps = np.eye(length) - op.remove_mean / length
    steps -= op.emphasis * np.hstack([steps[:, :1], steps[:, :-1]])
    waves = np.fft.rfft(steps * window, op.size)
    bands = np.zeros((len(weights), bins))
    for band, row, start in zip(
        bands, weights, starts.clip(0, bins - weights.shape[1]), strict=True
    ):
        band[start : start + len(row)] = row
    count = (signal.size - length + op.hop) // op.hop
    frames = signal.take((signal.positions(count) * op.hop).along(0, 2) + signal.positions(length))
    real, imaginary = (
        frames.apply(ops.MatMul(), _constant(signal, x)) for x in (waves.real, waves.imag)
    )
    powers = real * real + imaginary * imaginary
    powers = powers if op.squared else (powers + 1e-30).apply(ops.Sqrt())
    return powers.apply(ops.MatMul(), _constant(signal, bands.T))


def _constant(beside: Term, data: Array) -> Term:
    return Term(beside.build, beside.build.constant(np.ascontiguousarray(data), DType.FLOAT32))
