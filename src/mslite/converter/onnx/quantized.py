"""ONNX's conversions to and from quantized tensors, and ONNX Runtime's layers between them."""

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from mslite._dtypes import DType
from mslite.converter.lowering import quantized
from mslite.converter.lowering.quantized import Grid
from mslite.converter.node_errors import NodeError, normal_axis
from mslite.converter.onnx.layers import channels_first, channels_last
from mslite.converter.onnx.node import IMPORTERS, OnnxNode, importer
from mslite.converter.onnx.tensors import NARROW_DTYPES, computed_dtype, declared_dtype
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value
from mslite.ir.terms import Term, size_term


def _lined_up(build: Builder, node: OnnxNode, parameter: Value) -> Value:
    """A scale or a zero point, in a shape that broadcasts against the input."""
    x, block, axis = node[0], node.attribute("block_size", 0), node.attribute("axis", 1)
    if parameter.type.size == 1:
        return build.reshape(parameter, ())
    axis = 0 if x.rank == 1 else normal_axis(axis, x.rank)
    if block > 0 and parameter.rank == x.rank:
        if parameter.data is not None and x.data is not None:  # Folding would not repeat so much.
            repeats = np.arange(x.data.shape[axis]) // block
            return build.constant(parameter.data.take(repeats, axis))
        blocks = size_term(build, x.shape[axis]).count_up() / block
        return Term(build, parameter).take(blocks, axis).value
    if parameter.rank != 1 or block:
        raise NodeError("the scale is neither for the tensor, nor for an axis, nor for blocks")
    return Term(build, parameter).along(axis, x.rank).value


@importer("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize_linear(build: Builder, node: OnnxNode) -> Value:
    node.ignore("saturate")  # It concerns only the 8-bit floats.
    scale, zero, code = node[1], node.optional(2), node.attribute("output_dtype", 0)
    if zero is None:
        code = code or TensorProto.UINT8
        held = NARROW_DTYPES[code] if code in NARROW_DTYPES else declared_dtype(code).numpy
        zero = build.constant(np.zeros((), held))
    precision = node.attribute("precision", 0)
    real = computed_dtype(declared_dtype(precision)) if precision else scale.dtype
    scale = build.cast(scale, real if real.is_float else DType.FLOAT64)
    if not zero.dtype.is_integer:
        raise NodeError(f"it cannot quantize to {zero.dtype}")
    metadata = None if zero.data is None else zero.data.dtype.metadata
    limits = metadata["limits"] if metadata else None
    scale, zero = _lined_up(build, node, scale), _lined_up(build, node, zero)
    return quantized.quantize(build, node[0], scale, zero, limits)


@importer("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize_linear(build: Builder, node: OnnxNode) -> Value:
    code, zero = node.attribute("output_dtype", 0), node.optional(2)
    real = computed_dtype(declared_dtype(code)) if code else node[1].dtype
    scale = _lined_up(build, node, build.cast(node[1], real))
    q, zero = node[0], zero and _lined_up(build, node, zero)
    if q.dtype.is_float:  # The narrow floats are held as wider ones.
        steps = Term(build, q).cast(real) - (Term(build, zero).cast(real) if zero else 0)
        return (steps * Term(build, scale)).value
    return quantized.dequantize(build, q, scale, zero)


@importer("DynamicQuantizeLinear")
def dynamic_quantize_linear(build: Builder, node: OnnxNode) -> list[Value]:
    x = node[0]
    scale, zero = (build.reshape(p, ()) for p in quantized.covering_grid(build, x, range(x.rank)))
    zero = build.cast(zero, DType.UINT8)
    return [quantized.quantize(build, x, scale, zero), scale, zero]


def fixed_grid(node: OnnxNode, scale_index: int, dtype: DType) -> Grid | None:
    """The grid of a scale and the zero point after it, if both are single constants."""
    scale, zero = node[scale_index], node.optional(scale_index + 1)
    arrays = [np.zeros(1) if x is None else x.data for x in (scale, zero)]
    numbers = [array.item() for array in arrays if array is not None and array.size == 1]
    if len(numbers) < 2 or not 0 < numbers[0] < np.inf or dtype not in ops.BYTE_DTYPES:
        return None
    return Grid(dtype, numbers[0], int(numbers[1]))


def _real(build: Builder, node: OnnxNode, index: int, q: Value | None = None) -> Value:
    """An input that its scale and zero point follow, or `q` in its place, dequantized."""
    zero = node.optional(index + 2)
    scale, zero = build.reshape(node[index + 1], ()), zero and build.reshape(zero, ())
    return quantized.dequantize(build, q or node[index], scale, zero)


def _stored(build: Builder, node: OnnxNode, y: Value, scale_index: int, dtype: DType) -> Value:
    zero = node.optional(scale_index + 1) or build.constant(0, dtype)
    scale = build.reshape(node[scale_index], ())
    return quantized.quantize(build, y, scale, build.reshape(zero, ()))


def _as_float_node(build: Builder, node: OnnxNode, x: Value) -> Value:
    """What the operator without "QLinear" in its name gives for `x`."""
    name = node.op_type.removeprefix("QLinear")
    y = IMPORTERS[name](build, node.recast(name, x))
    first = y[0] if isinstance(y, Sequence) else y
    assert isinstance(first, Value)
    return first


@importer("com.microsoft.QLinearSigmoid", "com.microsoft.QLinearLeakyRelu")
def q_linear_function(build: Builder, node: OnnxNode) -> Value:
    def on_bytes(q: Value) -> Value:
        y = _as_float_node(build, node, _real(build, node, 0, q))
        return _stored(build, node, y, 3, q.dtype)

    return quantized.look_up(build, node[0], on_bytes)


@importer(
    "com.microsoft.QLinearAveragePool",
    "com.microsoft.QLinearGlobalAveragePool",
    "com.microsoft.QLinearReduceMean",
    "com.microsoft.QLinearSoftmax",
)
def q_linear_layer(build: Builder, node: OnnxNode) -> Value:
    node.opset = node.attribute("opset", node.opset)
    x, is_last = _real(build, node, 0), node.attribute("channels_last", 0)
    y = _as_float_node(build, node, channels_first(build, x) if is_last else x)
    return _stored(build, node, channels_last(build, y) if is_last else y, 3, node[0].dtype)


@importer("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul")
def q_linear_arithmetic(build: Builder, node: OnnxNode) -> Value:
    dtype, is_sum = node[0].dtype, node.op_type == "QLinearAdd"
    a, b, to = (fixed_grid(node, index, dtype) for index in (1, 4, 6))
    if a and b and to:
        operands = [(node[0], a), (node[3], b)]
        if is_sum:
            return quantized.add(build, ops.Add(), operands, to)
        return quantized.multiply(build, operands, to)
    y = build(ops.Add() if is_sum else ops.Mul(), _real(build, node, 0), _real(build, node, 3))
    return _stored(build, node, y, 6, dtype)


def _regridded(build: Builder, node: OnnxNode, index: int, scale_index: int) -> Value:
    q = node[index]
    grid, to = fixed_grid(node, index + 1, q.dtype), fixed_grid(node, scale_index, q.dtype)
    if grid and to:
        return quantized.regrid(build, q, grid, to)
    return _stored(build, node, _real(build, node, index), scale_index, q.dtype)


@importer("com.microsoft.QLinearConcat")
def q_linear_concat(build: Builder, node: OnnxNode) -> Value:
    parts = [_regridded(build, node, index, 0) for index in range(2, len(node.inputs), 3)]
    return build(ops.Concat(axis=node.axis(parts[0].rank)), *parts)


@importer("com.microsoft.QLinearWhere")
def q_linear_where(build: Builder, node: OnnxNode) -> Value:
    return build(ops.Where(), node[0], *(_regridded(build, node, index, 7) for index in (1, 4)))
