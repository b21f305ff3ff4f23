"""ONNX's network layers. Windows run channels-last, between two transposes."""

from typing import Any

import numpy as np

from mslite.converter.onnx.node import NodeError, OnnxNode, importer
from mslite.converter.onnx.reduction import log_sum_exp
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value


def channels_last(build: Builder, x: Value) -> Value:
    return build.transpose(x, [0, *range(2, x.rank), 1])


def channels_first(build: Builder, x: Value) -> Value:
    return build.transpose(x, [0, x.rank - 1, *range(1, x.rank - 1)])


def window_of(node: OnnxNode) -> dict[str, Any]:
    rank, mode = node[0].rank - 2, node.attribute("auto_pad", "NOTSET") or "NOTSET"
    pads = node.attribute("pads", None)
    return {
        "strides": tuple(node.attribute("strides", None) or [1] * rank),
        "dilations": tuple(node.attribute("dilations", None) or [1] * rank),
        "pads": tuple(pads if pads and mode == "NOTSET" else [0] * 2 * rank),
        "padding": ops.Padding.EXPLICIT if mode in ("NOTSET", "VALID") else ops.Padding[mode],
    }


@importer("Conv")
def conv(build: Builder, node: OnnxNode) -> Value:
    node.ignore("kernel_shape")  # The weights say the same.
    op = ops.Conv(groups=node.attribute("group", 1), **window_of(node))
    x, weight = channels_last(build, node[0]), channels_last(build, node[1])
    return channels_first(build, build(op, x, weight, node.optional(2)))


@importer("MaxPool", "AveragePool")
def pool(build: Builder, node: OnnxNode) -> Value:
    node.ignore("storage_order")  # It concerns only the indices.
    window = window_of(node) | {"kernel": tuple(node.attribute("kernel_shape"))}
    window["ceil_mode"] = bool(node.attribute("ceil_mode", 0))
    op: ops.Pool = ops.MaxPool(**window)
    if node.op_type == "AveragePool":
        op = ops.AveragePool(count_padding=bool(node.attribute("count_include_pad", 0)), **window)
    return channels_first(build, build(op, channels_last(build, node[0])))


@importer("MatMul")
def matmul(build: Builder, node: OnnxNode) -> Value:
    a, b = node[0], node[1]
    y = build(
        ops.MatMul(), build.with_rank(a, 2), build.reshape(b, (*b.shape, 1)) if b.rank == 1 else b
    )
    rows, columns = y.shape[-2:-1] if a.rank > 1 else (), y.shape[-1:] if b.rank > 1 else ()
    return build.reshape(y, y.shape[:-2] + rows + columns)


@importer("Gemm")
def gemm(build: Builder, node: OnnxNode) -> Value:
    a = build.transpose(node[0], (1, 0)) if node.attribute("transA", 0) else node[0]
    y = build(ops.MatMul(transpose_b=bool(node.attribute("transB", 0))), a, node[1])
    y = build(ops.Mul(), y, node.attribute("alpha", 1.0))
    addend, beta = node.optional(2), node.attribute("beta", 1.0)
    return build(ops.Add(), y, build(ops.Mul(), addend, beta)) if addend and beta else y


def _per_channel(build: Builder, vector: Value, x: Value) -> Value:
    """A vector, or a whole feature map, lined up with the axes of `x` from its channels on."""
    return build.reshape(
        build.cast(vector, x.dtype), vector.shape + (1,) * (x.rank - 1 - vector.rank)
    )


@importer("BatchNormalization")
def batch_norm(build: Builder, node: OnnxNode) -> Value:
    node.ignore("momentum", "spatial")
    if node.attribute("training_mode", 0):
        raise NodeError("training mode is not supported", "export the model in evaluation mode")
    x = node[0]
    scale, bias, mean, variance = (_per_channel(build, node[index], x) for index in range(1, 5))
    deviation = build(ops.Sqrt(), build(ops.Add(), variance, node.attribute("epsilon", 1e-5)))
    gain = build(ops.Div(), scale, deviation)
    return build(ops.Add(), build(ops.Mul(), build(ops.Sub(), x, mean), gain), bias)


def _normalize_from(build: Builder, node: OnnxNode, x: Value, axis: int) -> Value:
    """Normalize over `axis` and all later ones together."""
    node.ignore("stash_type")  # Statistics are always kept in float32 or better.
    rows = build.reshape(x, (*x.shape[:axis], dims.product(x.shape[axis:])))
    return build.reshape(
        build(ops.LayerNorm(epsilon=node.attribute("epsilon", 1e-5)), rows), x.shape
    )


@importer("LayerNormalization")
def layer_norm(build: Builder, node: OnnxNode) -> Value:
    x, bias = node[0], node.optional(2)
    y = build(ops.Mul(), _normalize_from(build, node, x, node.axis(x.rank, -1)), node[1])
    return build(ops.Add(), y, bias) if bias else y


@importer("InstanceNormalization")
def instance_norm(build: Builder, node: OnnxNode) -> Value:
    x = node[0]
    y = build(ops.Mul(), _normalize_from(build, node, x, 2), _per_channel(build, node[1], x))
    return build(ops.Add(), y, _per_channel(build, node[2], x))


@importer("Softmax", "LogSoftmax")
def softmax(build: Builder, node: OnnxNode) -> Value:
    x = node[0]
    axis = node.axis(x.rank, -1 if node.opset >= 13 else 1)
    # Before opset 13, the axis and all later ones count as one.
    rows = (
        x if node.opset >= 13 else build.reshape(x, (*x.shape[:axis], dims.product(x.shape[axis:])))
    )
    if node.op_type == "LogSoftmax":
        shift, rest = log_sum_exp(build, rows, [axis])
        return build.reshape(build(ops.Sub(), build(ops.Sub(), rows, shift), rest), x.shape)
    order = [*range(axis), *range(axis + 1, rows.rank), axis]
    y = build(ops.Softmax(), build.transpose(rows, order))
    return build.reshape(build.transpose(y, np.argsort(order).tolist()), x.shape)
