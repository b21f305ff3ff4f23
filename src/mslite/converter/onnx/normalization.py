"""ONNX's normalizations, and Softmax with its relatives."""

import numpy as np

from mslite._dtypes import DType
from mslite.converter.node_errors import NodeError, normal_axis
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.converter.onnx.reduction import log_sum_exp
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value
from mslite.ir.operators import Reduction


def _per_channel(build: Builder, vector: Value, x: Value) -> Value:
    """A vector, or a whole feature map, lined up with the axes of `x` from its channels on."""
    return build.reshape(
        build.cast(vector, x.dtype), vector.shape + (1,) * (x.rank - 1 - vector.rank)
    )


def _rows_from(build: Builder, x: Value, axis: int) -> Value:
    return build.reshape(x, (*x.shape[:axis], dims.product(x.shape[axis:])))


def _moments(build: Builder, x: Value, axes: list[int]) -> tuple[Value, Value]:
    """The mean and the variance. Centring before squaring avoids cancellation."""
    mean = build.reduce(x, Reduction.MEAN, axes)
    centred = build(ops.Sub(), x, mean)
    return mean, build.reduce(build(ops.Mul(), centred, centred), Reduction.MEAN, axes)


def _deviation(build: Builder, node: OnnxNode, variance: Value) -> Value:
    return build(ops.Sqrt(), build(ops.Add(), variance, node.attribute("epsilon", 1e-5)))


@importer("BatchNormalization")
def batch_norm(build: Builder, node: OnnxNode) -> list[Value]:
    node.ignore("spatial")
    x, momentum, running = node[0], node.attribute("momentum", 0.9), []
    scale, bias, mean, variance = (_per_channel(build, node[index], x) for index in range(1, 5))
    if node.attribute("training_mode", 0):
        mean, variance = _moments(build, x, [axis for axis in range(x.rank) if axis != 1])
        for old, new in (node[3], mean), (node[4], variance):
            fresh = build(ops.Mul(), build.reshape(new, old.shape), 1 - momentum)
            running.append(
                build(ops.Add(), build(ops.Mul(), old, momentum), build.cast(fresh, old.dtype))
            )
    gain = build(ops.Div(), scale, _deviation(build, node, variance))
    return [build(ops.Add(), build(ops.Mul(), build(ops.Sub(), x, mean), gain), bias), *running]


def _normalize_from(build: Builder, node: OnnxNode, x: Value, axis: int) -> Value:
    """Normalize over `axis` and all later ones together."""
    node.ignore("stash_type")  # Statistics are always kept in float32 or better.
    if x.dtype == DType.FLOAT64:
        mean, variance = _moments(build, x, list(range(axis, x.rank)))
        return build(ops.Div(), build(ops.Sub(), x, mean), _deviation(build, node, variance))
    op = ops.LayerNorm(epsilon=node.attribute("epsilon", 1e-5))
    return build.reshape(build(op, _rows_from(build, x, axis)), x.shape)


@importer("LayerNormalization")
def layer_norm(build: Builder, node: OnnxNode) -> list[Value]:
    x, bias, axis = node[0], node.optional(2), node.axis(node[0].rank, -1)
    y = build(ops.Mul(), _normalize_from(build, node, x, axis), node[1])
    results = [build(ops.Add(), y, bias) if bias else y]
    if any(node.output_names[1:]):
        mean, variance = _moments(build, x, list(range(axis, x.rank)))
        inverse = build(ops.Div(), 1, _deviation(build, node, variance))
        results += [build.cast(mean, DType.FLOAT32), build.cast(inverse, DType.FLOAT32)]
    return results


def _scale_and_shift(build: Builder, node: OnnxNode, y: Value) -> Value:
    scale, bias = _per_channel(build, node[1], y), _per_channel(build, node[2], y)
    return build(ops.Add(), build(ops.Mul(), y, scale), bias)


@importer("InstanceNormalization")
def instance_norm(build: Builder, node: OnnxNode) -> Value:
    return _scale_and_shift(build, node, _normalize_from(build, node, node[0], 2))


@importer("GroupNormalization")
def group_norm(build: Builder, node: OnnxNode) -> Value:
    x, groups = node[0], node.attribute("num_groups")
    if groups < 1 or not dims.may_equal(x.shape[1] // groups * groups, x.shape[1]):
        raise NodeError(f"{x.shape[1]} channels do not make {groups} groups")
    length = x.shape[1] // groups * dims.product(x.shape[2:])
    y = _normalize_from(build, node, build.reshape(x, (x.shape[0], groups, length)), 2)
    if node.opset < 21 and node[1].shape == (groups,):  # It was one scale for each group.
        return build.reshape(_scale_and_shift(build, node, y), x.shape)
    return _scale_and_shift(build, node, build.reshape(y, x.shape))


@importer("MeanVarianceNormalization")
def mean_variance_norm(build: Builder, node: OnnxNode) -> Value:
    x = node[0]
    axes = [normal_axis(axis, x.rank) for axis in node.attribute("axes", [0, 2, 3])]
    mean, variance = _moments(build, x, axes or list(range(x.rank)))
    deviation = build(ops.Add(), build(ops.Sqrt(), variance), node.attribute("epsilon", 1e-9))
    return build(ops.Div(), build(ops.Sub(), x, mean), deviation)


@importer("LpNormalization")
def lp_norm(build: Builder, node: OnnxNode) -> Value:
    x, order = node[0], node.attribute("p", 2)
    if order not in (1, 2):
        raise NodeError(f"p is {order}, but must be 1 or 2")
    terms = build(ops.Abs(), x) if order == 1 else build(ops.Mul(), x, x)
    total = build.reduce(terms, Reduction.SUM, [node.axis(x.rank, -1)])
    norm = total if order == 1 else build(ops.Sqrt(), total)
    return build(ops.Div(), x, build(ops.Where(), build(ops.Equal(), norm, 0), 1, norm))


def _softmax(build: Builder, x: Value, axis: int) -> Value:
    if x.dtype == DType.FLOAT64:
        weights = build(ops.Exp(), build(ops.Sub(), x, build.reduce(x, Reduction.MAX, [axis])))
        return build(ops.Div(), weights, build.reduce(weights, Reduction.SUM, [axis]))
    order = [*range(axis), *range(axis + 1, x.rank), axis]
    y = build(ops.Softmax(), build.transpose(x, order))
    return build.transpose(y, np.argsort(order).tolist())


def _log_softmax(build: Builder, x: Value, axis: int) -> Value:
    shift, rest = log_sum_exp(build, x, [axis])
    return build(ops.Sub(), build(ops.Sub(), x, shift), rest)


def _hardmax(build: Builder, x: Value, axis: int) -> Value:
    places = build(ops.Iota(), build.sizes([x.shape[axis]]))
    places = build.reshape(places, places.shape + (1,) * (x.rank - 1 - axis))
    return build.cast(build(ops.Equal(), build(ops.ArgMax(axis=axis), x), places), x.dtype)


_ALONG_AXIS = {"Softmax": _softmax, "LogSoftmax": _log_softmax, "Hardmax": _hardmax}


@importer(*_ALONG_AXIS)
def softmax(build: Builder, node: OnnxNode) -> Value:
    x = node[0]
    axis = node.axis(x.rank, -1 if node.opset >= 13 else 1)
    # Before opset 13, the axis and all later ones count as one.
    rows = x if node.opset >= 13 else _rows_from(build, x, axis)
    return build.reshape(_ALONG_AXIS[node.op_type](build, rows, axis), x.shape)
