"""Moves what surrounds a convolution or a matrix product into it. Each holds up to rounding.

BatchNorm arrives as a scale and a shift, so the first two rules fold it.
"""

import math

import numpy as np

from mslite._dtypes import DType
from mslite.converter.passes.patterns import (
    constant,
    either,
    named,
    node_of,
    produced_by,
    scalar,
    scalar_of,
)
from mslite.converter.passes.rewriter import Declined, Rewriter, rewrite
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.graph import Value
from mslite.ir.types import Array

_WEIGHT, _BIAS, _RESIDUAL = 1, 2, 3
_LINEAR = named("y", produced_by(ops.Ending, where=lambda n: n.outputs[0].dtype == DType.FLOAT32))
_STILL_NEEDED = Declined("the plain product is still needed, or already ends in something later")


def _operand(y: Value, index: int) -> Value | None:
    return dict(enumerate(node_of(y).inputs)).get(index)


def _is_open(build: Rewriter, y: Value) -> bool:
    """Whether more can be added before the product's clip and activation."""
    return build.used_once(y) and node_of(y).op.is_affine


def _per_channel(y: Value, c: Value) -> Array | None:
    """A constant as one element for each of the product's channels, if that is what it is."""
    channels = y.shape[-1]
    if c.data is None or not c.data.size or not isinstance(channels, int):
        return None
    if c.data.size != 1 and not c.data.size == c.shape[-1] == channels:
        return None
    return np.broadcast_to(c.data.ravel(), channels)


@rewrite(
    named(
        "result",
        either(*(produced_by(op, _LINEAR, constant("c")) for op in (ops.Mul, ops.Div))),
    )
)
def fold_scale(build: Rewriter, y: Value, c: Value, result: Value) -> Value | Declined:
    """(x W + b) * s == x (W * s) + b * s."""
    op, weight, bias = node_of(y).op, node_of(y).inputs[_WEIGHT], _operand(y, _BIAS)
    if not _is_open(build, y) or _operand(y, _RESIDUAL):
        return _STILL_NEEDED
    scales = _per_channel(y, c) if isinstance(op, ops.Linear) else None
    if scales is None or weight.data is None or (bias and bias.data is None):
        return Declined("needs constant weights and one scale for each channel")
    axis = 0 if isinstance(op, ops.Conv) else weight.rank - 1 - op.transpose_b
    along_weight = build.constant(scales.reshape(-1, *[1] * (weight.rank - 1 - axis)))
    weight = build(node_of(result).op, weight, along_weight)
    bias = bias and build(node_of(result).op, bias, build.constant(scales))
    if not all(x.data is not None and np.isfinite(x.data).all() for x in (weight, bias) if x):
        return Declined("the scaled weights would not be finite")
    return build.amend(y, {_WEIGHT: weight, _BIAS: bias})


@rewrite(produced_by(ops.Add, _LINEAR, constant("c")))
def fold_shift(build: Rewriter, y: Value, c: Value) -> Value | Declined:
    """(x W + b) + c == x W + (b + c)."""
    if not _is_open(build, y):
        return _STILL_NEEDED
    shifts, bias = _per_channel(y, c), _operand(y, _BIAS)
    if shifts is None:
        return Declined("needs one shift for each channel")
    shift = build.constant(shifts)
    return build.amend(y, {_BIAS: build(ops.Add(), bias, shift) if bias else shift})


@rewrite(produced_by(ops.Add, _LINEAR, "other"))
def fuse_residual(build: Rewriter, y: Value, other: Value) -> Value | Declined:
    if not _is_open(build, y) or _operand(y, _RESIDUAL):
        return _STILL_NEEDED
    if other.shape == y.shape:
        return build.amend(y, {_RESIDUAL: other})
    if other.shape == y.shape[-1:] and not _operand(y, _BIAS):
        return build.amend(y, {_BIAS: other})
    return Declined("the addition may broadcast")


@rewrite(
    named("result", either(*(produced_by(op, _LINEAR, scalar("c")) for op in (ops.Max, ops.Min))))
)
def fuse_clip(build: Rewriter, y: Value, c: Value, result: Value) -> Value | Declined:
    """max(clip(y, low, high), c) == clip(y, max(low, c), max(high, c)), and so for min."""
    op, bound = node_of(y).op, scalar_of(c)
    if not build.used_once(y) or op.activation:
        return _STILL_NEEDED
    if math.isnan(bound):
        return Declined("a clip ignores a bound that is NaN")
    pick = max if isinstance(node_of(result).op, ops.Max) else min
    return build.amend(y, {}, low=pick(op.low, bound), high=pick(op.high, bound))


@rewrite(named("result", produced_by(ops.Activation, _LINEAR)))
def fuse_activation(build: Rewriter, y: Value, result: Value) -> Value | Declined:
    if not build.used_once(y) or node_of(y).op.activation:
        return _STILL_NEEDED
    return build.amend(y, {}, activation=node_of(result).op.opcode)


_PADDED = produced_by(ops.Pad, "x", constant("pads"), 0)
# Padding of the model's own input comes before the transpose to channels-last.
_PADDED_AND_MOVED = named("moved", produced_by(ops.Transpose, _PADDED))


@rewrite(named("y", produced_by(ops.Conv, either(_PADDED, _PADDED_AND_MOVED))))
def fuse_zero_padding(
    build: Rewriter, x: Value, pads: Value, y: Value, moved: Value | None = None
) -> Value | Declined:
    order = list(node_of(moved).op.order if moved else range(x.rank))
    op, amounts = node_of(y).op, pads.type.elements().reshape(2, -1)[:, order]
    if op.padding != ops.Padding.EXPLICIT or amounts.min() < 0 or amounts[:, [0, -1]].any():
        return Declined("a convolution only adds explicit padding, along its spatial axes")
    total = amounts[:, 1:-1].ravel() + op.pads
    return build.amend(y, {0: build.transpose(x, order)}, pads=tuple(total.tolist()))


_OTHER_AXES = Declined("it does not just swap the matrix's axes")


def _swaps_matrix_axes(moved: Value) -> bool:
    rank = moved.rank
    return bool(node_of(moved).op.order == (*range(rank - 2), rank - 1, rank - 2))


@rewrite(named("y", produced_by(ops.MatMul, "a", named("moved", produced_by(ops.Transpose, "b")))))
def read_transposed(
    build: Rewriter, a: Value, b: Value, moved: Value, y: Value
) -> Value | Declined:
    if not _swaps_matrix_axes(moved):
        return _OTHER_AXES
    return build.amend(y, {1: b}, transpose_b=not node_of(y).op.transpose_b)


@rewrite(named("moved", produced_by(ops.Transpose, named("y", produced_by(ops.MatMul, "a", "b")))))
def multiply_in_other_order(
    build: Rewriter, a: Value, b: Value, moved: Value, y: Value
) -> Value | Declined:
    """(a.T b).T == b.T a, which is the gradient of weights that are used transposed."""
    op = node_of(y).op
    if not _swaps_matrix_axes(moved):
        return _OTHER_AXES
    if not op.transpose_a or len(node_of(y).inputs) > 2 or not build.used_once(y):
        return Declined("needs a plain product of a transposed matrix, used only here")
    return build.amend(y, {0: b, 1: a}, transpose_a=not op.transpose_b, transpose_b=False)


_DENSE = named("y", produced_by(ops.MatMul, "a", constant("weight")))


@rewrite(named("result", produced_by(ops.Reshape, _DENSE)))
def split_rows_before_product(
    build: Rewriter, a: Value, weight: Value, y: Value, result: Value
) -> Value | Declined:
    """split(a W) == split(a) W, so what follows a layer that flattened its rows can be fused."""
    if not build.used_once(y) or _operand(y, _RESIDUAL):
        return _STILL_NEEDED
    rows = result.shape[:-1]
    if y.rank != 2 or len(rows) < 2 or y.shape != (dims.product(rows), result.shape[-1]):
        return Declined("it does more than split the rows of a matrix")
    if node_of(y).op.transpose_a:
        return Declined("the rows are the operand's columns")
    if y.shape[0] == 0:
        return Declined("an empty result does not tell its sizes")
    return build.amend(y, {0: build.reshape(a, (*rows, a.shape[1]))})
