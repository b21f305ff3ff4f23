"""The sliding window as window.cl takes it, and pooling."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mslite.ir import operators as ops
from mslite.ir.graph import Node
from mslite.lite.gpu.lowering.rules import FLOAT32, lowers
from mslite.lite.gpu.recording import Recording
from mslite.lite.gpu.source import Terms, file
from mslite.lite.gpu.tensors import Tensor

_UNROLLED_WINDOWS = (3, 3), (5, 5)


class Axis(NamedTuple):
    size: int = 1
    positions: int = 1
    cells: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0


def axes_of(op: ops.Window, x: Sequence[int], y: Sequence[int], cells: Sequence[int]) -> list[Axis]:
    """`x` and `y` are the shapes of the window's input and result."""
    axes = []
    for at, sizes in enumerate(zip(x[1:-1], y[1:-1], cells, op.strides, op.dilations, strict=True)):
        size, count, length, stride, dilation = sizes
        before, after = op.pads[at], op.pads[at + len(cells)]
        if op.padding != ops.Padding.EXPLICIT:
            total = max((count - 1) * stride + (length - 1) * dilation + 1 - size, 0)
            before = (total + (op.padding == ops.Padding.SAME_LOWER)) // 2
            after = total - before
        axes.append(Axis(*sizes, before, after))
    return axes


def window_terms(axes: Sequence[Axis], is_transposed: bool, unrolls: bool = False) -> Terms:
    terms: Terms = {"TRANSPOSED": is_transposed}
    unrolls &= tuple(axis.cells for axis in axes) in _UNROLLED_WINDOWS
    for name, axis in _named(axes):
        size, positions = axis[1::-1] if is_transposed else axis[:2]
        numbers = {"SIZE": size, "POSITIONS": positions, "CELLS": axis.cells, "PAD": axis.before}
        numbers |= {"STRIDE": axis.stride, "DILATION": axis.dilation}
        for key, number in numbers.items():
            is_fixed = (name == "Z" and len(axes) < 3) or (unrolls and key == "CELLS")
            terms[f"{key}_{name}"] = str(number) if is_fixed else number
    return terms | {
        "UNROLL_TAPS": "UNROLL" if unrolls else "",
        "TAPS_AT_ONCE": "TAPS" if unrolls else "1",
    }


def _named(axes: Sequence[Axis]) -> list[tuple[str, Axis]]:
    return list(zip("ZYX", [Axis(), Axis(), *axes][-3:], strict=True))


def _pool(recording: Recording, op: ops.Pool, x: Tensor, y: Tensor, terms: Terms) -> Tensor:
    is_gradient = isinstance(op, ops.MaxPoolGradient | ops.AveragePoolGradient)
    axes = axes_of(op, *((y.shape, x.shape) if is_gradient else (x.shape, y.shape)), op.kernel)
    counts_padding = getattr(op, "count_padding", False)
    for name, axis in _named(axes):
        terms[f"FIRST_{name}"] = -axis.before * counts_padding
        terms[f"STOP_{name}"] = axis.size + axis.after * counts_padding
    least = "-INFINITY" if x.dtype.is_float else f"{np.iinfo(x.dtype.numpy).min}.0f"
    terms |= window_terms(axes, is_gradient, unrolls=not is_gradient) | {"LEAST": least}
    terms |= {"x": x, "y": y, "CHANNELS": x.shape[-1], "MAXIMUM": not hasattr(op, "count_padding")}
    recording.each("pool", [file("window"), file("pool")], y.size, terms)
    return y


@lowers(ops.IntegerMaxPool)
@lowers(ops.MaxPool, ops.AveragePool, ops.AveragePoolGradient, dtypes=FLOAT32)
def _of_one_tensor(recording: Recording, node: Node, op: ops.Pool) -> Tensor:
    return _pool(recording, op, recording[node.operands[0]], recording.like(node.outputs[0]), {})


@lowers(ops.MaxPoolGradient, ops.MaxPoolTangent, dtypes=FLOAT32)
def _max_pool_derivative(recording: Recording, node: Node, op: ops.Pool) -> Tensor:
    x, dy = map(recording.__getitem__, node.operands)
    return _pool(recording, op, dy, recording.like(node.outputs[0]), {"pooled": x})
