"""Gives baked processing and quantized layers a gradient, so that an attack reaches the input."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mslite._dtypes import DType
from mslite.errors import Error
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Port, Value
from mslite.ir.terms import Term
from mslite.ir.transforms.inlining import inline
from mslite.ir.types import Array, TensorType
from mslite.learning.editing import unfused
from mslite.learning.relaxing import Relaxer

_LEVELS_PER_LOGIT = 32  # As logits, whole bytes would saturate the loss.
_LUMA = 0.299, 0.587, 0.114


def takes_levels(port: Port) -> bool:
    """Pixels, or the quantized input of an integer model."""
    return port.value.dtype == DType.INT8 or (
        port.value.dtype == DType.UINT8 and port.value.rank > 1
    )


def differentiable(graph: Graph) -> Graph:
    """Nearly the same results, but with levels as floats, and gradients where they can be had."""
    build = Builder()
    relaxer = Relaxer(build)

    def declare(port: Port) -> Value:
        dtype = DType.FLOAT32 if takes_levels(port) else port.value.dtype
        x = build.input(port.name, TensorType(dtype, port.value.shape), port.axis_names, port.state)
        if takes_levels(port):
            relaxer.stand_ins[x] = port.value.dtype
        return x

    def emit(op: Any, inputs: Sequence[Any]) -> Sequence[Value]:
        if isinstance(op, ops.ResizeImage):
            pixels = _resized(op, *(Term(build, x) for x in inputs)).value
            relaxer.stand_ins[pixels] = DType.UINT8
            return [pixels]
        if isinstance(op, ops.Spectrogram):
            return [_spectrogram(op, Term(build, inputs[0]), *(x.data for x in inputs[1:])).value]
        return relaxer.emit(op, inputs)

    graph = unfused(replace(graph, outputs=list(map(_unrounded, graph.outputs))))
    results = inline(build, graph, list(map(declare, graph.inputs)), emit)
    results = [
        (Term(build, y) / _LEVELS_PER_LOGIT).value if y in relaxer.stand_ins else y for y in results
    ]
    ports = [replace(port, value=y) for port, y in zip(graph.outputs, results, strict=True)]
    return build.finish(ports)


def _unrounded(port: Port) -> Port:
    """The loss wants the scores before their grid, and before any softmax in front of that."""
    node = port.value.producer
    if node and isinstance(node.op, ops.Dequantize):
        node = node.operands[0].producer
    is_rounded = node and isinstance(node.op, ops.Quantize)
    return replace(port, value=node.operands[0]) if node and is_rounded else port


def _resized(
    op: ops.ResizeImage, image: Term, resized: Term, corner: Term, size: Term, fill: Term
) -> Term:
    """The exact pixels. Each pixel of the image gets the gradient of the one that it falls into."""
    if image.rank != 3:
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
