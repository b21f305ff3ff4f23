"""MindSpore's products, normalizations and recurrent cell."""

import math

from mslite.converter.mindir.primitive import (
    Item,
    integer,
    integers,
    primitive,
    require_channels_first,
)
from mslite.converter.node_errors import NodeError, normal_axis
from mslite.converter.onnx.calls import OnnxCalls
from mslite.ir import dims
from mslite.ir.graph import Value


def _per_channel(op: OnnxCalls, vector: Value, x: Value) -> Value:
    return op.build.reshape(op.build.cast(vector, x.dtype), vector.shape + (1,) * (x.rank - 2))


def _swapped(op: OnnxCalls, x: Value) -> Value:
    return op.build.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])


@primitive("MatMul", "BatchMatMul", "MatMulExt", "BatchMatMulExt", "Mm")
def matmul(
    op: OnnxCalls, a: Value, b: Value, transpose_a: bool = False, transpose_b: bool = False
) -> Item:
    return op.MatMul(_swapped(op, a) if transpose_a else a, _swapped(op, b) if transpose_b else b)


@primitive("Dense")
def dense(op: OnnxCalls, x: Value, weight: Value, bias: Value | None = None) -> Item:
    y = matmul(op, x, weight, transpose_b=weight.rank > 1)
    return op.Add(y, bias) if bias else y


@primitive("BiasAdd")
def bias_add(op: OnnxCalls, x: Value, bias: Value, data_format: Item = "NCHW") -> Item:
    require_channels_first(data_format)
    return op.Add(x, _per_channel(op, bias, x))


@primitive("PReLU")
def prelu(op: OnnxCalls, x: Value, slope: Value) -> Item:
    return op.PRelu(x, _per_channel(op, slope, x) if x.rank else op.build.reshape(slope, ()))


@primitive("BatchNorm")
def batch_norm(
    op: OnnxCalls,
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    is_training: bool = False,
    epsilon: float = 1e-5,
    momentum: float = 0.1,
    data_format: Item = "NCHW",
) -> tuple[Value]:
    require_channels_first(data_format)
    if is_training:
        raise NodeError("training mode is not supported; export after set_train(False)")
    return (op.BatchNormalization(x, scale, bias, mean, variance, epsilon=epsilon),)


@primitive("Dropout")
def dropout(op: OnnxCalls, x: Value, keep_prob: float = 0.5, *seeds: Item) -> tuple[Value]:
    if keep_prob != 1:
        raise NodeError("training mode is not supported; export after set_train(False)")
    return (x,)


@primitive("LayerNorm")
def layer_norm(
    op: OnnxCalls,
    x: Value,
    scale: Value,
    bias: Value,
    begin_norm_axis: int = 1,
    begin_params_axis: int = 1,
    epsilon: float = 1e-7,
) -> tuple[Value]:
    """The scale and the bias end at the last axis, so they broadcast wherever they begin."""
    return (op.LayerNormalization(x, scale, bias, axis=begin_norm_axis, epsilon=epsilon),)


@primitive("LayerNormExt")
def layer_norm_by_shape(
    op: OnnxCalls, x: Value, shape: Item, scale: Item = None, bias: Item = None, eps: float = 1e-5
) -> tuple[Value]:
    return (op.LayerNormalization(x, scale or 1, bias, axis=-len(integers(shape)), epsilon=eps),)


@primitive("GroupNorm")
def group_norm(
    op: OnnxCalls, x: Value, groups: int, scale: Item = None, bias: Item = None, eps: float = 1e-5
) -> tuple[Value]:
    rows = op.build.reshape(x, (x.shape[0], groups, dims.product(x.shape[1:]) // groups))
    y = op.build.reshape(op.LayerNormalization(rows, 1, epsilon=eps), x.shape)
    y = op.Mul(y, _per_channel(op, scale, x)) if scale else y
    return (op.Add(y, _per_channel(op, bias, x)) if bias else y,)


@primitive("RmsNorm")
def rms_norm(op: OnnxCalls, x: Value, scale: Value, epsilon: float = 1e-6) -> tuple[Value]:
    mean = op.ReduceMean(op.Mul(x, x), list(range(x.rank - scale.rank, x.rank)))
    return (op.Mul(op.Div(x, op.Sqrt(op.Add(mean, epsilon))), op.build.cast(scale, x.dtype)),)


@primitive("L2Normalize")
def l2_normalize(op: OnnxCalls, x: Value, axis: Item = 0, epsilon: float = 1e-4) -> Item:
    return op.Div(x, op.Sqrt(op.Max(op.ReduceSumSquare(x, integers(axis)), epsilon)))


@primitive("LRN")
def local_response_norm(
    op: OnnxCalls,
    x: Value,
    depth_radius: int = 5,
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
) -> Item:
    """MindSpore's alpha scales the sum of the squares, and ONNX's their mean."""
    size = 2 * depth_radius + 1
    return op.LRN(x, size=size, alpha=alpha * size, beta=beta, bias=bias)


@primitive("Softmax")
def softmax(op: OnnxCalls, x: Value, axis: Item = -1) -> Item:
    return op.Softmax(x, axis=integer(axis))


@primitive("LogSoftmax")
def log_softmax(op: OnnxCalls, x: Value, axis: Item = -1) -> Item:
    return op.LogSoftmax(x, axis=integer(axis))


@primitive("GLU")
def gated_linear_unit(op: OnnxCalls, x: Value, axis: int = -1) -> Item:
    passed, gate = op.Split(x, axis=normal_axis(axis, x.rank), num_outputs=2)
    return op.Mul(passed, op.Sigmoid(gate))


@primitive("LSTM")
def lstm(
    op: OnnxCalls,
    x: Value,
    hidden: Value,
    cell: Value,
    packed: Value,
    *,
    input_size: int,
    hidden_size: int,
    has_bias: bool,
    num_layers: int = 1,
    bidirectional: bool = False,
    proj_size: int = 0,
) -> tuple[Value, ...]:
    """`nn.LSTM` exports one such node for each layer and direction."""
    if num_layers != 1 or bidirectional or proj_size:
        raise NodeError("only one layer in one direction, without a projection, is supported")
    shapes = [(hidden_size, input_size), (hidden_size, hidden_size), (hidden_size,)]
    flat, start, parts = op.Reshape(packed, [-1]), 0, []
    for shape in shapes[: 2 + bool(has_bias)]:
        stop = start + 4 * math.prod(shape)
        gates = op.Reshape(op.Slice(flat, [start], [stop]), [4, -1])
        # MindSpore's gates are input, forget, cell, output; ONNX's input, output, forget, cell.
        parts.append(op.Reshape(op.Gather(gates, [0, 3, 1, 2]), [1, 4 * hidden_size, *shape[1:]]))
        start = stop
    bias = op.Pad(parts[2], [0, 0, 0, 4 * hidden_size]) if has_bias else None
    y, *state = op.LSTM(x, *parts[:2], bias, None, hidden, cell, hidden_size=hidden_size, outputs=3)
    return (op.Squeeze(y, [1]), *state)
