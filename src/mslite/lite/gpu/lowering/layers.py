"""MatMul, convolution and their gradients, in floats and in integers, as products."""

import math
from functools import cache

import numpy as np

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.graph import Node, Value
from mslite.ir.types import Array
from mslite.lite.devices.backend import sizes
from mslite.lite.gpu.lowering.compressed import as_halves, compressed, halves
from mslite.lite.gpu.lowering.endings import NO_ENDING, ending_of, float_ending
from mslite.lite.gpu.lowering.movement import strided
from mslite.lite.gpu.lowering.product import Product, Side, multiply
from mslite.lite.gpu.lowering.reduction import round_rows
from mslite.lite.gpu.lowering.rules import FLOAT32, lowers
from mslite.lite.gpu.lowering.strides import broadcast
from mslite.lite.gpu.lowering.windows import axes_of, window_terms
from mslite.lite.gpu.recording import Recording
from mslite.lite.gpu.source import Terms, file
from mslite.lite.gpu.tensors import Tensor

_WIDE_DEPTHWISE = 1024


def _joined(*parts: Array) -> Array:
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


def _joined_columns(*parts: Array) -> Array:
    return _joined(*(x.T for x in parts))


def _joined_halves(*parts: Array) -> Array:
    return as_halves(_joined(*parts))


def _joined_column_halves(*parts: Array) -> Array:
    return as_halves(_joined_columns(*parts))


def _taps_first(weights: Array) -> Array:
    return weights.reshape(len(weights), -1).T


@cache
def _byte(number: int, dtype: DType) -> Array:
    return np.array(number, dtype.numpy)


def _zeros(recording: Recording, node: Node) -> tuple[Tensor | None, Tensor | None]:
    """The zero points of the input and of the weights."""
    if isinstance(op := node.op, ops.IntegerProduct):
        return recording.optional(node, 2), recording.optional(node, 3)
    if isinstance(op, ops.QuantizedProduct):
        x_zero = recording.weights(_byte(op.x_zero, node.operands[0].dtype))
        return x_zero, recording.optional(node, 4)
    return recording.optional(node, 6), recording.optional(node, 4)


def _weights(
    recording: Recording, values: list[Value], by_columns: bool, lines: int, depth: int
) -> Side:
    """Matrices of `lines` lines, from one tensor or from several constants."""
    first, arrays = values[0], [x.data for x in values if x.data is not None]
    if not by_columns and (terms := compressed(recording, first)):
        return Side(None, [lines], form="COMPRESSED", terms=terms)
    if not arrays:
        steps = (1, lines) if by_columns else (depth, 1)
        return Side(recording[first], [lines * depth], *steps)
    if recording.in_float16 and first.dtype.is_float and depth:
        layout = _joined_column_halves if by_columns else _joined_halves
        terms = halves(recording.weights(*arrays, layout=layout))
        return Side(None, [lines], form="COMPRESSED", terms=terms)
    layout = _joined_columns if by_columns else _joined
    is_plain = len(arrays) == 1 and not by_columns
    return Side(
        recording.weights(*arrays, layout=None if is_plain else layout), [lines * depth], depth
    )


def _siblings(recording: Recording, node: Node) -> list[Node]:
    """Products of one input by weights of one shape, as queries, keys and values are."""

    def is_alike(other: Node) -> bool:
        return (
            other.op == node.op
            and other.inputs[0] is node.inputs[0]
            and len(other.inputs) == len(node.inputs) <= 3
            and all(x and x.data is not None for x in other.inputs[1:])
            and other.operands[1].shape == node.operands[1].shape
        )

    if not isinstance(node.op, ops.MatMul) or not is_alike(node) or sizes(node.outputs[0])[-1] % 4:
        return [node]
    return list(filter(is_alike, recording.readers[node.operands[0]]))


@lowers(ops.IntegerMatMul, ops.QuantizedMatMul, ops.ScaledMatMul)
@lowers(ops.MatMul, dtypes=FLOAT32)
def _matmul(recording: Recording, node: Node, op: ops.MatMul) -> Tensor:
    a, b, shape = recording[node.operands[0]], node.operands[1], sizes(node.outputs[0])
    if isinstance(op, ops.ScaledMatMul) and a.dtype.is_float:
        a = round_rows(recording, a)
    flips_a, by_columns = getattr(op, "transpose_a", False), not getattr(op, "transpose_b", True)
    (*matrices, rows, columns), depth = shape, a.shape[-2 if flips_a else -1]
    if b.rank == 2 and not flips_a:  # All the rows meet the same weights.
        nodes, rows = _siblings(recording, node), math.prod(shape[:-1])
        left, matrices = Side(a, [0], depth), [len(nodes)]
        right = _weights(recording, [x.operands[1] for x in nodes], by_columns, columns, depth)
    else:
        nodes = [node]
        left = Side(a, broadcast(a.shape, len(shape))[:-2], *((1, rows) if flips_a else (depth, 1)))
        steps = (1, columns) if by_columns else (depth, 1)
        right = Side(recording[b], broadcast(sizes(b), len(shape))[:-2], *steps)
    left.zero, right.zero = _zeros(recording, node)
    y = recording.new([len(nodes), *shape], node.outputs[0].dtype)
    if len(nodes) == 1:
        ending = ending_of(recording, node)
    else:
        biases = [bias.data for x in nodes for bias in x.operands[2:] if bias.data is not None]
        ending = float_ending(
            op, recording.weights(*biases, layout=_joined) if biases else None, None
        )
    product = Product(left, right, y, tuple(matrices), rows, columns, depth, ending)
    product.is_stacked = len(nodes) > 1
    multiply(recording, product)
    for index, each in enumerate(nodes):
        offset = index * y.size_bytes // len(nodes)
        recording.tensors[each.outputs[0]] = y._replace(shape=shape, offset=offset)
    return recording[node.outputs[0]]


def _patches(x: Tensor, groups: int, window: Terms, form: str = "PATCHES") -> Side:
    channels = x.shape[-1] // groups
    terms = window | {"CHANNELS": x.shape[-1], "GROUP_CHANNELS": channels}
    return Side(x, [channels], form=form, terms=terms)


def _depthwise(recording: Recording, x: Tensor, weight: Value, y: Tensor, terms: Terms) -> Tensor:
    channels, taps = y.shape[-1], math.prod(sizes(weight)[1:])
    if weight.data is not None:
        weights = recording.weights(weight.data, layout=_taps_first)
    else:
        weights = strided(recording, recording[weight], (taps, channels), (1, taps))
    # Four channels a thread need fewer instructions, but leave a small layer too few threads.
    width = 1 if channels % 4 or y.size < _WIDE_DEPTHWISE * recording.hardware.units else 4
    terms |= {"x": x, "weights": weights, "y": y, "CHANNELS": channels, "WIDTH": str(width)}
    texts = [file("window"), file("ending"), file("depthwise")]
    terms["INTEGER"] = False
    recording.each("depthwise", texts, y.size // width, terms, 2 * y.size * taps)
    return y


@lowers(ops.IntegerConv, ops.QuantizedConv, ops.ScaledConv)
@lowers(ops.Conv, dtypes=FLOAT32)
def _conv(recording: Recording, node: Node, op: ops.Conv) -> Tensor:
    x, weight, y = recording[node.operands[0]], node.operands[1], recording.like(node.outputs[0])
    filters, *cells, channels = sizes(weight)
    axes, ending = axes_of(op, x.shape, y.shape, cells), ending_of(recording, node)
    if isinstance(op, ops.Conv) and 1 < op.groups == filters and channels == 1:
        return _depthwise(recording, x, weight, y, window_terms(axes, False, True) | ending)
    if all((axis.cells, axis.stride, axis.before, axis.after) == (1, 1, 0, 0) for axis in axes):
        left = Side(x, [channels], x.shape[-1])
    else:
        left = _patches(x, op.groups, window_terms(axes, False))
    columns, depth = filters // op.groups, math.prod(cells) * channels
    right = _weights(recording, [weight], False, columns, depth)
    left.zero, right.zero = _zeros(recording, node)
    sized = (op.groups,), y.size // filters, columns, depth
    return multiply(recording, Product(left, right, y, *sized, ending, is_grouped=True))


@lowers(ops.ConvInputGradient, dtypes=FLOAT32)
def _input_gradient(recording: Recording, node: Node, op: ops.ConvInputGradient) -> Tensor:
    dy, weight, dx = recording[node.operands[0]], node.operands[1], recording.like(node.outputs[0])
    filters, *cells, channels = sizes(weight)
    axes, taps, own = axes_of(op, dx.shape, dy.shape, cells), math.prod(cells), filters // op.groups
    if op.groups == filters and channels == 1:
        return _depthwise(recording, dy, weight, dx, window_terms(axes, True, True) | NO_ENDING)
    shape, steps = (
        (op.groups, channels, taps, own),
        (own * taps * channels, 1, channels, taps * channels),
    )
    flipped = strided(recording, recording[weight], shape, steps)
    left = _patches(dy, op.groups, window_terms(axes, True))
    right = Side(flipped, [channels * taps * own], taps * own)
    sized = (op.groups,), dx.size // dx.shape[-1], channels, taps * own
    return multiply(recording, Product(left, right, dx, *sized, NO_ENDING, is_grouped=True))


@lowers(ops.ConvWeightGradient, dtypes=FLOAT32)
def _weight_gradient(recording: Recording, node: Node, op: ops.ConvWeightGradient) -> Tensor:
    x, dy = map(recording.__getitem__, node.operands[:2])
    dw = recording.like(node.outputs[0])
    filters, *cells, _ = dw.shape
    window = window_terms(axes_of(op, x.shape, dy.shape, cells), False)
    left = Side(dy, [filters // op.groups], 1, filters)
    right = _patches(x, op.groups, window, "PATCH_COLUMNS")
    sized = (op.groups,), filters // op.groups, dw.size // filters, dy.size // filters
    return multiply(recording, Product(left, right, dw, *sized, NO_ENDING))
