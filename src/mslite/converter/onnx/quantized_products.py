"""ONNX's and ONNX Runtime's convolutions and matrix products of 8-bit integers."""

import numpy as np

from mslite._dtypes import DType
from mslite.converter.lowering import quantized
from mslite.converter.lowering.elementary import plus
from mslite.converter.onnx.layers import channels_first, channels_last, window_of
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.converter.onnx.quantized import fixed_grid
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value


def _flat(build: Builder, x: Value | None) -> Value | None:
    return x and build.reshape(x, (x.type.size,))


def _conv(build: Builder, node: OnnxNode, x: Value, weight: Value, *vectors: Value | None) -> Value:
    """`x` and the result have their channels last."""
    node.ignore("kernel_shape")  # The weights say the same.
    op = ops.IntegerConv(groups=node.attribute("group", 1), **window_of(node))
    return build(op, x, channels_last(build, weight), *(_flat(build, v) for v in vectors))


def _by_rows(build: Builder, parameter: Value) -> Value:
    """A scale or a zero point of a left factor, whose vector has one element for each row."""
    if parameter.type.size == 1:
        return build.reshape(parameter, ())
    return build.reshape(parameter, (*parameter.shape, 1)) if parameter.rank == 1 else parameter


def _matmul(
    build: Builder,
    a: Value,
    b: Value,
    a_zero: Value | None,
    b_zero: Value | None,
) -> Value:
    """As NumPy's. A zero point that the operator cannot take is subtracted from the result."""
    left, right = build.with_rank(a, 2), build.reshape(b, (*b.shape, 1)) if b.rank == 1 else b
    depth, one = left.shape[-1], build.constant(1, DType.INT8)
    if a_zero and a_zero.type.size != 1:
        ones = build(ops.Expand(), one, build.sizes([1, depth]))
        offsets = build.cast(_by_rows(build, a_zero), DType.INT32)
        excess = build(ops.Mul(), _matmul(build, ones, right, None, b_zero), offsets)
        y = build(ops.Sub(), _matmul(build, left, right, None, b_zero), excess)
    elif b_zero and b_zero.rank > 1 and b_zero.type.size not in (1, b_zero.shape[-1]):
        ones = build(ops.Expand(), one, build.sizes([depth, 1]))
        offsets = build.cast(b_zero, DType.INT32)
        excess = build(ops.Mul(), _matmul(build, left, ones, a_zero, None), offsets)
        y = build(ops.Sub(), _matmul(build, left, right, a_zero, None), excess)
    else:
        is_fixed = right.data is not None  # Rows of weights are the faster to multiply by.
        if is_fixed:
            right = build.transpose(right, [*range(right.rank - 2), right.rank - 1, right.rank - 2])
        zeros = _flat(build, a_zero), _flat(build, b_zero)
        y = build(ops.IntegerMatMul(transpose_b=is_fixed), left, right, *zeros)
    rows, columns = y.shape[-2:-1] if a.rank > 1 else (), y.shape[-1:] if b.rank > 1 else ()
    return build.reshape(y, y.shape[:-2] + rows + columns)


def _scaled(build: Builder, sums: Value, a_scale: Value, b_scale: Value) -> Value:
    b_scale = build.reshape(b_scale, ()) if b_scale.type.size == 1 else b_scale
    scale = build(ops.Mul(), _by_rows(build, a_scale), b_scale)
    return build(ops.Mul(), build.cast(sums, scale.dtype), scale)


def _requantized(
    build: Builder, node: OnnxNode, sums: Value, scale_index: int, gain: float = 1
) -> Value:
    """The factors' scales are inputs 1 and 4. Only fixed ones give an integer multiplier."""
    zero = node.optional(scale_index + 1) or build.constant(0, node[0].dtype)
    a_scale, b_scale, to = node[1].data, node[4].data, fixed_grid(node, scale_index, zero.dtype)
    is_per_channel = node[1].type.size == 1 and node[4].rank <= 1
    if to and is_per_channel and a_scale is not None and b_scale is not None:
        scales = gain * a_scale.item() * b_scale.astype(np.float64)
        return quantized.requantize(build, sums, scales, to)
    wide = [build.cast(node[index], DType.FLOAT64) for index in (1, 4, scale_index)]
    real = build(ops.Mul(), _scaled(build, sums, wide[0], wide[1]), gain)
    return quantized.quantize(build, real, _by_rows(build, wide[2]), _by_rows(build, zero))


@importer("ConvInteger")
def conv_integer(build: Builder, node: OnnxNode) -> Value:
    x = channels_last(build, node[0])
    return channels_first(build, _conv(build, node, x, node[1], node.optional(2), node.optional(3)))


@importer("QLinearConv", "com.microsoft.QLinearConv")
def q_linear_conv(build: Builder, node: OnnxNode) -> Value:
    is_last = node.attribute("channels_last", 0)
    x = node[0] if is_last else channels_last(build, node[0])
    y = _requantized(build, node, _conv(build, node, x, node[3], *map(node.optional, (2, 5, 8))), 6)
    return y if is_last else channels_first(build, y)


@importer("MatMulInteger")
def matmul_integer(build: Builder, node: OnnxNode) -> Value:
    return _matmul(build, node[0], node[1], node.optional(2), node.optional(3))


@importer("QLinearMatMul")
def q_linear_matmul(build: Builder, node: OnnxNode) -> Value:
    return _requantized(build, node, _matmul(build, node[0], node[3], node[2], node[5]), 6)


@importer("com.microsoft.QGemm")
def q_gemm(build: Builder, node: OnnxNode) -> Value:
    a, b, bias, alpha = node[0], node[3], node.optional(6), node.attribute("alpha", 1.0)
    a = build.transpose(a, (1, 0)) if node.attribute("transA", 0) else a
    op = ops.IntegerMatMul(transpose_b=bool(node.attribute("transB", 0)))
    zeros = [_flat(build, node.optional(index)) for index in (2, 5)]
    if bias and bias.rank > 1:
        sums = build(ops.Add(), build(op, a, b, *zeros), bias)
    else:
        sums = build(op, a, b, *zeros, bias)
    if node.optional(7):
        return _requantized(build, node, sums, 7, alpha)
    return build(ops.Mul(), _scaled(build, sums, node[1], node[4]), alpha)


@importer("com.microsoft.MatMulIntegerToFloat")
def matmul_integer_to_float(build: Builder, node: OnnxNode) -> Value:
    sums = _matmul(build, node[0], node[1], node.optional(4), node.optional(5))
    return plus(build, _scaled(build, sums, node[2], node[3]), node.optional(6))


@importer("com.microsoft.DynamicQuantizeMatMul")
def dynamic_quantize_matmul(build: Builder, node: OnnxNode) -> Value:
    scale, zero = quantized.covering_grid(build, node[0], range(node[0].rank))
    zero = build.cast(zero, DType.UINT8)
    a = quantized.quantize(build, node[0], scale, zero)
    sums = _matmul(build, a, node[1], zero, node.optional(3))
    return plus(build, _scaled(build, sums, scale, node[2]), node.optional(4))
