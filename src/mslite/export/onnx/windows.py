"""Lowers convolution, pooling and their gradients to ONNX's, whose channels come first.

Each is wrapped in transposes, which cancel those of the layer that it came from.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mslite._dtypes import DType
from mslite.converter.lowering.max_pool import max_pool_with_places
from mslite.export.onnx.lowering import lowers
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.dims import Dim
from mslite.ir.operator import Operator
from mslite.ir.terms import Term
from mslite.ir.types import Array, Shape, TensorType

_EXPLICIT = ops.Padding.EXPLICIT


class ChannelsFirst(Operator):
    """`op`, with explicit padding, on [batch, channels, *spatial] and weights in that order."""

    op: ops.Window

    def infer(self, *inputs: TensorType | None) -> TensorType:
        moved = (x and x.with_shape(_last(x.shape)) if x and x.rank > 2 else x for x in inputs)
        y: TensorType = self.op.infer(*moved)
        return y.with_shape([y.shape[0], y.shape[-1], *y.shape[1:-1]])

    def reference(self, *inputs: Any) -> Array:
        moved = (
            x.transpose(_last(range(x.ndim))) if getattr(x, "ndim", 0) > 2 else x for x in inputs
        )
        y: Array = self.op.reference(*moved)
        return y.transpose(0, -1, *range(1, y.ndim - 1))


def _last(items: Sequence[Any]) -> list[Any]:
    return [items[0], *items[2:], items[1]]


def _channels_first(op: ops.Window, *inputs: Term | None) -> Term:
    first: Any
    first, *others = (x.move(x.rank - 1, 1) if x and x.rank > 2 else x for x in inputs)
    y: Term = first.apply(ChannelsFirst(op=op), *others)
    return y.move(1, y.rank - 1)


def _spans(op: ops.Window, kernel: Shape) -> list[Dim]:
    return [(cells - 1) * gap + 1 for cells, gap in zip(kernel, op.dilations, strict=True)]


def _padding(op: ops.Window, sizes: Shape, kernel: Shape, ceil: bool = False) -> list[Dim]:
    """The explicit padding that gives the same positions, with no rounding up."""
    rank, pads = len(kernel), list[Dim](op.pads)
    for axis, (size, span, stride) in enumerate(
        zip(sizes, _spans(op, kernel), op.strides, strict=True)
    ):
        if op.padding != _EXPLICIT:
            total = dims.maximum(((size + stride - 1) // stride - 1) * stride + span - size, 0)
            pads[axis] = (total + (op.padding == ops.Padding.SAME_LOWER)) // 2
            pads[rank + axis] = total - pads[axis]
        elif ceil:
            pads[rank + axis] = dims.minimum(pads[rank + axis] + stride - 1, span - 1)
    return pads


def _padded(x: Term, pads: Sequence[Dim], fill: Term | float) -> Term:
    rank = len(pads) // 2
    if all(n == 0 for n in pads):
        return x
    return x.apply(ops.Pad(), x.sizes(0, *pads[:rank], 0, 0, *pads[rank:], 0), fill)


def _with_pads(op: Any, pads: Sequence[Dim]) -> Any:
    rounding = {"ceil_mode": False} if isinstance(op, ops.Pool) else {}
    return replace(op, pads=tuple(pads), padding=_EXPLICIT, **rounding)


def _is_static(sizes: Sequence[Dim]) -> bool:
    return all(isinstance(size, int) for size in sizes)


def _fits_window(pads: Sequence[Any], kernel: Sequence[int]) -> bool:
    """ONNX Runtime pools only with less padding than the window has cells."""
    return _is_static(pads) and all(n < cells for n, cells in zip(pads, [*kernel] * 2, strict=True))


@lowers(ops.Conv)
def convolve(op: ops.Window, x: Term, weight: Term, *others: Term | None) -> Term:
    pads = _padding(op, x.shape[1:-1], weight.shape[1:-1])
    if not _is_static(pads):
        zero = others[0] if isinstance(op, ops.IntegerConv) else None
        x, pads = _padded(x, pads, zero or 0), [0] * len(pads)
    return _channels_first(_with_pads(op, pads), x, weight, *others)


@lowers(ops.MaxPool)
def max_pool(op: ops.MaxPool, x: Term) -> Term:
    pads = _padding(op, x.shape[1:-1], op.kernel, op.ceil_mode)
    if not _fits_window(pads, op.kernel):
        x, pads = _padded(x, pads, -math.inf), [0] * len(pads)
    return _channels_first(_with_pads(op, pads), x)


@lowers(ops.AveragePool)
def average_pool(op: ops.AveragePool, x: Term) -> Term:
    declared, pads = (_padding(op, x.shape[1:-1], op.kernel, up) for up in (False, op.ceil_mode))
    counts_padding = op.count_padding and any(n != 0 for n in declared)
    counts_alike = declared == pads or not counts_padding
    if counts_alike and _fits_window(pads, op.kernel) and max(op.dilations) == 1:
        return _channels_first(replace(_with_pads(op, pads), count_padding=counts_padding), x)
    sums = _padded(_planes(x), pads, 0).apply(_summing(op), _ones(x, op.kernel))
    return _from_planes(sums / _cell_counts(op, x, x.shape[1:-1]), x.shape)


@lowers(ops.AveragePoolGradient)
def average_pool_gradient(op: ops.AveragePoolGradient, dy: Term, shape: Term) -> Term:
    sizes = _listed(shape)[1:-1]
    pads, rank = _padding(op, sizes, op.kernel, op.ceil_mode), len(sizes)
    shares = _planes(dy) / _cell_counts(op, dy, sizes)
    padded = [size + pads[axis] + pads[rank + axis] for axis, size in enumerate(sizes)]
    spreading = _summing(op).as_operator(ops.ConvInputGradient)
    dx = shares.apply(spreading, _ones(dy, op.kernel), dy.sizes(shares.shape[0], *padded, 1))
    return _from_planes(_padded(dx, [0 - n for n in pads], 0), dy.shape)


def _summing(op: ops.Window) -> ops.Conv:
    return ops.Conv(strides=op.strides, dilations=op.dilations, pads=(0,) * len(op.pads))


def _ones(like: Term, sizes: Shape) -> Term:
    return like.like(1).expand(1, *sizes, 1)


def _planes(x: Term) -> Term:
    """Each channel as an image of its own."""
    return x.move(x.rank - 1, 1).conform(x.shape[0] * x.shape[-1], *x.shape[1:-1], 1)


def _from_planes(planes: Term, like: Shape) -> Term:
    return planes.conform(like[0], like[-1], *planes.shape[1:-1]).move(1, planes.rank - 1)


def _cell_counts(op: ops.AveragePool | ops.AveragePoolGradient, like: Term, sizes: Shape) -> Term:
    declared, pads = (_padding(op, sizes, op.kernel, up) for up in (False, op.ceil_mode))
    cells = _padded(_ones(like, sizes), declared, int(op.count_padding))
    cells = _padded(cells, [a - b for a, b in zip(pads, declared, strict=True)], 0)
    return cells.apply(_summing(op), _ones(like, op.kernel))


def _listed(shape: Term) -> Shape:
    """The sizes in a shape operand. Those that only the run can tell come with a tensor."""
    return shape.like(0).apply(ops.Expand(), shape).shape


@lowers(ops.ConvInputGradient)
def transposed_convolution(op: ops.ConvInputGradient, dy: Term, weight: Term, shape: Term) -> Term:
    if dy.dtype == DType.FLOAT64:
        return dy.cast(DType.FLOAT32).apply(op, weight.cast(DType.FLOAT32), shape).cast(dy.dtype)
    batch, *sizes, channels = _listed(shape)
    kernel, rank = weight.shape[1:-1], len(sizes)
    reached = [
        (count - 1) * stride + span
        for count, stride, span in zip(dy.shape[1:-1], op.strides, _spans(op, kernel), strict=True)
    ]
    before = _padding(op, tuple(sizes), kernel)[:rank]
    crops = [*before, *(reached[axis] - before[axis] - sizes[axis] for axis in range(rank))]
    if _is_static(crops):
        return _channels_first(_with_pads(ConvTranspose(**vars(op)), crops), dy, weight)
    whole = _channels_first(_with_pads(ConvTranspose(**vars(op)), [0] * 2 * rank), dy, weight)
    return _padded(whole, [0 - n for n in crops], 0).conform(batch, *sizes, channels)


class ConvTranspose(ops.ConvGradient):
    """`ConvInputGradient` whose `pads` crop all that the windows reach. A negative one extends."""

    def infer(self, dy: TensorType, weight: TensorType) -> TensorType:
        rank, spans = dy.rank - 2, _spans(self, weight.shape[1:-1])
        sizes = [
            (count - 1) * self.strides[axis] + spans[axis] - sum(self.pads[axis::rank])
            for axis, count in enumerate(dy.shape[1:-1])
        ]
        return dy.with_shape([dy.shape[0], *sizes, weight.shape[-1] * self.groups])

    def reference(self, dy: Array, weight: Array) -> Array:
        shape = self.infer(TensorType.of(dy), TensorType.of(weight)).shape
        op = replace(
            self.as_operator(ops.ConvInputGradient), pads=tuple(max(n, 0) for n in self.pads)
        )
        return np.asarray(op.reference(dy, weight, np.array(shape)))


@lowers(ops.ConvWeightGradient)
def weight_gradient(op: ops.ConvWeightGradient, x: Term, dy: Term, shape: Term) -> Term:
    """A convolution of `x` by `dy` that sums over the batch, as it otherwise does over channels."""
    wanted = _listed(shape)
    batch, *sizes, _ = (x := _padded(x, _padding(op, x.shape[1:-1], wanted[1:-1]), 0)).shape
    depth, last = wanted[-1], x.rank - 1
    by_group = x.conform(batch, dims.product(sizes), op.groups, depth).transpose(3, 1, 2, 0)
    swapped = replace(_summing(op), strides=op.dilations, dilations=op.strides, groups=op.groups)
    exchange = (last, *range(1, last), 0)
    dw = by_group.conform(depth, *sizes, op.groups * batch).apply(swapped, dy.transpose(*exchange))
    for axis in range(1, last):
        dw = dw.slice(axis, 0, wanted[axis])
    return dw.transpose(*exchange).conform(*wanted)


def _winners(op: ops.Pool, x: Term) -> Term:
    """For each result of the pooling, where its maximum lies among all the elements of `x`."""
    counts = tuple(op.positions(x.value.type, op.kernel, op.ceil_mode))
    _, places = max_pool_with_places(x.build, x.move(x.rank - 1, 1).value, op, counts)
    offsets = x.positions(x.shape[0]).along(0, x.rank)
    for size, place in zip(x.shape[1:-1], places, strict=True):
        offsets = offsets * x.sizes(size) + Term(x.build, place).move(1, x.rank - 1)
    return offsets * x.sizes(x.shape[-1]) + x.positions(x.shape[-1])


@lowers(ops.MaxPoolGradient)
def max_pool_gradient(op: ops.Pool, x: Term, dy: Term) -> Term:
    return dy.put(_winners(op, x), 0, x.size).conform(*x.shape)


@lowers(ops.MaxPoolTangent)
def max_pool_tangent(op: ops.Pool, x: Term, dx: Term) -> Term:
    return dx.reshape(x.size).take(_winners(op, x))
