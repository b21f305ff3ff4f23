"""TFLite's convolutions and matrix products: in floats, in integers, or hybrid."""

from typing import Any

import numpy as np

from mslite._dtypes import DType
from mslite.converter.lowering import quantized
from mslite.converter.node_errors import NodeError
from mslite.converter.tflite.compressed import as_stored
from mslite.converter.tflite.node import TfliteNode, importer
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value
from mslite.ir.terms import Term

# How each convolution's weights become [filters, *window, channels].
_WEIGHT_ORDERS = {
    "CONV_2D": (0, 1, 2, 3),
    "DEPTHWISE_CONV_2D": (3, 1, 2, 0),
    "CONV_3D": (4, 0, 1, 2, 3),
}


def window_of(options: dict[str, Any]) -> dict[str, Any]:
    axes = "dhw" if "stride_d" in options else "hw"
    return {
        "strides": tuple(options[f"stride_{axis}"] for axis in axes),
        "dilations": tuple(options.get(f"dilation_{axis}", 1) for axis in axes),
        "pads": (0,) * 2 * len(axes),
        "padding": {0: ops.Padding.SAME_UPPER, 1: ops.Padding.EXPLICIT}[options["padding"]],
    }


def as_hybrid_sees(node: TfliteNode, x: Value, first_axis: int) -> Value:
    """Beside quantized weights, TFLite rounds a float input to 8 bits, and so changes the result.

    The axes from `first_axis` on share one range. The product itself is faster in floats.
    """
    if node.outputs[0].is_quantized or not node.tensor(1).is_quantized:
        return x
    build = node.build
    scale, zero = quantized.covering_grid(build, x, range(first_axis, x.rank))
    step, low = Term(build, scale), -Term(build, zero)
    return ((Term(build, x) / step).apply(ops.Round()).clip(low, low + 255) * step).value


def _is_integer(node: TfliteNode) -> bool:
    weight = node.tensor(1)
    return bool(node.byte_grids(0)) and weight.is_quantized and weight.dtype in ops.BYTE_DTYPES


def _integer_product(
    build: Builder, node: TfliteNode, op: ops.IntegerProduct, x: Value, weight: Value
) -> Value:
    (grid, to), tensor = node.byte_grids(0), node.tensor(1)
    weight_zero = build.constant(tensor.zeros, weight.dtype) if tensor.zeros.any() else None
    bias = node.stored(2) if node.has(2) else None
    bias = bias and build.reshape(bias, (bias.type.size,))
    sums = build(op, x, weight, grid.zero_point(build), weight_zero, bias)
    clip = node.clip if "activation" in node.options else quantized.UNBOUNDED
    return quantized.requantize(
        build, sums, grid.scale * tensor.scales.astype(np.float64), to, clip
    )


def _float_product(build: Builder, node: TfliteNode, op: ops.Linear, x: Value, w: Value) -> Value:
    bias = node.optional(2)
    w = as_stored(node, w)
    y = build(op, x, w, bias and build.reshape(bias, (bias.type.size,)))
    return node.activate(Term(build, y)).value if "activation" in node.options else y


@importer(*_WEIGHT_ORDERS)
def conv(build: Builder, node: TfliteNode) -> Value:
    is_integer = _is_integer(node)
    x, weight = (node.stored(index) if is_integer else node[index] for index in range(2))
    weight = build.transpose(weight, _WEIGHT_ORDERS[node.name])
    groups = x.shape[-1] // weight.shape[-1]
    if not isinstance(groups, int):
        if node.name == "DEPTHWISE_CONV_2D" and isinstance(weight.shape[0], int):
            groups = weight.shape[0] // node.options["depth_multiplier"]
        else:
            groups = 1
    window = window_of(node.options)
    window["groups"] = groups
    if is_integer:
        return _integer_product(build, node, ops.IntegerConv(**window), x, weight)
    # LiteRT runs a pointwise convolution as a matrix product, in which each pixel has its range.
    is_pointwise = groups == 1 and {*weight.shape[1:-1], *window["strides"]} == {1}
    x = as_hybrid_sees(node, x, x.rank - 1 if is_pointwise else 1)
    return _float_product(build, node, ops.Conv(**window), x, weight)


@importer("FULLY_CONNECTED")
def fully_connected(build: Builder, node: TfliteNode) -> Value:
    if node.options["weights_format"]:
        raise NodeError("shuffled weights are not supported")
    is_integer = _is_integer(node)
    x, weight = (node.stored(index) if is_integer else node[index] for index in range(2))
    filters, depth = weight.shape
    leading = x.shape[:-1] if node.options["keep_num_dims"] else (x.type.size // depth,)
    x = build.with_rank(build.reshape(x, (*leading, depth)), 2)
    if is_integer:
        y = _integer_product(build, node, ops.IntegerMatMul(transpose_b=True), x, weight)
    else:
        x = as_hybrid_sees(node, x, x.rank - 1)
        y = _float_product(build, node, ops.MatMul(transpose_b=True), x, weight)
    return build.reshape(y, (*leading, filters))


@importer("BATCH_MATMUL")
def batch_matmul(build: Builder, node: TfliteNode) -> Value:
    is_integer, transpose_b = _is_integer(node), bool(node.options["adj_y"])
    a, b = (node.stored(index) if is_integer else node[index] for index in range(2))
    if node.options["adj_x"]:
        a = build.transpose(a, [*range(a.rank - 2), a.rank - 1, a.rank - 2])
    if is_integer:
        return _integer_product(build, node, ops.IntegerMatMul(transpose_b=transpose_b), a, b)
    b = as_stored(node, b) if transpose_b and b.rank == 2 else b
    return build(ops.MatMul(transpose_b=transpose_b), as_hybrid_sees(node, a, a.rank - 1), b)


@importer("SOFTMAX")
def softmax(build: Builder, node: TfliteNode) -> Value:
    grids, beta = node.byte_grids(0), node.options["beta"]
    if grids and beta > 0:
        return quantized.softmax(build, node.stored(0), grids[0].scale * beta, grids[1])
    return build(ops.Softmax(), (node.term(0) * beta).value)


@importer("LOG_SOFTMAX")
def log_softmax(build: Builder, node: TfliteNode) -> Value:
    x, last = node.term(0), node[0].rank - 1
    x -= x.reduce(ops.Reduction.MAX, last)
    return (x - x.apply(ops.Exp()).reduce(ops.Reduction.SUM, last).apply(ops.Log())).value


@importer("L2_NORMALIZATION")
def l2_normalization(build: Builder, node: TfliteNode) -> Value:
    x = node.term(0)
    length = (x * x).reduce(ops.Reduction.SUM, x.rank - 1).apply(ops.Sqrt())
    return node.activate(x / length.at_least(1e-6)).value


@importer("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(build: Builder, node: TfliteNode) -> Value:
    x, options = node.term(0).cast(DType.FLOAT32), node.options
    *pixels, channels = x.shape
    radius = min(options["radius"], channels) if isinstance(channels, int) else options["radius"]
    cells = 2 * radius + 1
    mean = ops.AveragePool(
        kernel=(cells,), strides=(1,), dilations=(1,), pads=(radius, radius), count_padding=True
    )
    squares = (x * x).reshape(x.size // channels, channels, 1)
    base = squares.apply(mean).reshape(*pixels, channels) * (cells * options["alpha"])
    gain: Term = (base + options["bias"]).apply(ops.Pow(), -options["beta"])
    return (x * gain).value
