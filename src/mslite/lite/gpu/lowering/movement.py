"""Operators that rearrange elements."""

import math
from collections.abc import Sequence
from typing import Any

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.graph import Node, Value
from mslite.ir.operators.movement import slice_range
from mslite.lite.devices.backend import sizes
from mslite.lite.gpu.lowering.compressed import compressed
from mslite.lite.gpu.lowering.expressions import function_of
from mslite.lite.gpu.lowering.rules import ARITHMETIC, lowers
from mslite.lite.gpu.lowering.strides import broadcast, dense, walk
from mslite.lite.gpu.recording import Recording
from mslite.lite.gpu.source import Terms, file
from mslite.lite.gpu.tensors import Tensor

_COMBINERS = {
    ops.Update.ADD: ops.Add,
    ops.Update.MULTIPLY: ops.Mul,
    ops.Update.MIN: ops.Min,
    ops.Update.MAX: ops.Max,
}
_SCATTER_THREADS = 1 << 16


def copy(
    recording: Recording,
    x: Tensor,
    y: Tensor,
    shape: Sequence[int],
    steps: Sequence[int],
    start: int = 0,
    y_start: int = 0,
) -> Tensor:
    """A box of `shape`, which has `steps` in `x`, to its place in `y`."""
    code, terms = walk(shape, steps, dense(y.shape))
    terms |= {"x": x.as_bits(), "y": y.as_bits(), "X_START": start, "Y_START": y_start}
    recording.each("copy", [code, file("copy")], math.prod(shape), terms)
    return y


def duplicate(recording: Recording, x: Tensor) -> Tensor:
    return copy(recording, x, recording.new(x.shape, x.dtype), x.shape, dense(x.shape))


def strided(
    recording: Recording, x: Tensor, shape: Sequence[int], steps: Sequence[int], start: int = 0
) -> Tensor:
    """A view, if the elements lie in order already."""
    is_dense = all(n == 1 or a == b for n, a, b in zip(shape, steps, dense(shape), strict=True))
    offset = x.offset + start * x.dtype.numpy.itemsize
    if is_dense and offset % 16 == 0:
        return x._replace(shape=tuple(shape), offset=offset)
    return copy(recording, x, recording.new(shape, x.dtype), shape, steps, start)


def _listed(value: Value) -> Any:
    assert value.data is not None
    return value.data.tolist()


@lowers(ops.Reshape, ops.BitCast)
def _view(recording: Recording, node: Node, op: ops.Reshape) -> Tensor:
    (y,) = node.outputs
    return recording[node.operands[0]]._replace(shape=sizes(y), dtype=y.dtype)


@lowers(ops.Transpose)
def _transpose(recording: Recording, node: Node, op: ops.Transpose) -> Tensor:
    x = recording[node.operands[0]]
    return strided(recording, x, sizes(node.outputs[0]), [dense(x.shape)[i] for i in op.order])


@lowers(ops.Expand)
def _expand(recording: Recording, node: Node, op: ops.Expand) -> Tensor:
    x, shape = recording[node.operands[0]], sizes(node.outputs[0])
    return strided(recording, x, shape, broadcast(x.shape, len(shape)))


@lowers(ops.Slice)
def _slice(recording: Recording, node: Node, op: ops.Slice) -> Tensor:
    x, start = recording[node.operands[0]], 0
    steps = dense(x.shape)
    for axis, *bounds in zip(op.axes, *map(_listed, node.operands[1:]), strict=True):
        taken = slice_range(x.shape[axis], *bounds)
        start += taken.start * steps[axis]
        steps[axis] *= taken.step if len(taken) > 1 else 1
    return strided(recording, x, sizes(node.outputs[0]), steps, start)


@lowers(ops.Concat)
def _concat(recording: Recording, node: Node, op: ops.Concat) -> Tensor:
    y, start = recording.like(node.outputs[0]), 0
    for x in map(recording.__getitem__, node.operands):
        copy(recording, x, y, x.shape, dense(x.shape), 0, start)
        start += x.shape[op.axis] * dense(y.shape)[op.axis]
    return y


@lowers(ops.Pad)
def _pad(recording: Recording, node: Node, op: ops.Pad) -> Tensor:
    x, fill, y = recording[node.operands[0]], node.operands[2], recording.like(node.outputs[0])
    copy(recording, recording[fill], y, y.shape, [0] * len(y.shape))
    shape, start, y_start = [], 0, 0
    axes = x.shape, y.shape, _listed(node.operands[1]), dense(x.shape), dense(y.shape)
    for size, padded, before, step, y_step in zip(*axes, strict=False):
        shape.append(max(min(size + before, padded) - max(before, 0), 0))
        start, y_start = start + max(-before, 0) * step, y_start + max(before, 0) * y_step
    return copy(recording, x, y, shape, dense(x.shape), start, y_start)


@lowers(ops.Gather)
def _gather(recording: Recording, node: Node, op: ops.Gather) -> Tensor:
    (x, indices), y = node.operands, recording.like(node.outputs[0])
    terms: Terms = {"SIZE": sizes(x)[op.axis], "INNER": math.prod(sizes(x)[op.axis + 1 :])}
    terms |= {"indices": recording[indices], "INDICES": recording[indices].size}
    texts = [file("gather")]
    if op.axis == 0 and (table := compressed(recording, x)):
        texts, terms = [file("widen"), *texts], terms | table | {"y": y}
    else:
        terms |= {"x": recording[x].as_bits(), "y": y.as_bits()}
    recording.each("gather", texts, y.size, terms | recording.fault_terms())
    return y


@lowers(ops.Scatter, dtypes=ARITHMETIC - {DType.BOOL})
def _scatter(recording: Recording, node: Node, op: ops.Scatter) -> Tensor:
    x, indices, updates = map(recording.__getitem__, node.operands)
    y, width = duplicate(recording, x), math.prod(x.shape[1:])
    shares = 1 << max(min(x.shape[0], _SCATTER_THREADS // max(width, 1)).bit_length() - 1, 0)
    combined = function_of(_COMBINERS[op.kind], x.dtype) if op.kind else "(b)"
    terms: Terms = {"y": y, "indices": indices, "updates": updates, "COMBINE(a, b)": combined}
    terms |= {"ROWS": x.shape[0], "WIDTH": width, "UPDATES": indices.size, "SHARES": shares}
    recording.each("scatter", [file("scatter")], shares * width, terms | recording.fault_terms())
    return y
