"""Sums over neighbourhoods that an average pool can do: p-norms, and LRN."""

import math
from dataclasses import replace

from mslite._dtypes import DType
from mslite.converter.node_errors import NodeError
from mslite.converter.onnx.layers import channels_first, channels_last, window_of
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value
from mslite.ir.terms import Term


def _order(node: OnnxNode) -> float:
    order = float(node.attribute("p", 2))
    if not order > 0:
        raise NodeError("p must be positive")
    return order


def _power(x: Term, exponent: float) -> Term:
    if exponent == 0.75:  # Every LRN's. Roots cost a fraction of a general power.
        return (x * x.apply(ops.Sqrt())).apply(ops.Sqrt())
    return x.apply(ops.Sqrt()) if exponent == 0.5 else x.apply(ops.Pow(), exponent)


@importer("LpPool")
def lp_pool(build: Builder, node: OnnxNode) -> Value:
    order, kernel = _order(node), tuple(node.attribute("kernel_shape"))
    op = ops.AveragePool(kernel=kernel, count_padding=True, **window_of(node))
    x = _power(abs(Term(build, channels_last(build, node[0])).cast(DType.FLOAT32)), order)
    is_explicit = node.attribute("auto_pad", "") in ("", "NOTSET")
    rounds_up = bool(node.attribute("ceil_mode", 0)) and is_explicit
    positions = op.positions(x.value.type, kernel, rounds_up)
    if rounds_up:  # More padding does the same, and keeps every window's divisor equal.
        rank = len(kernel)
        ends = (pad + stride - 1 for pad, stride in zip(op.pads[rank:], op.strides, strict=True))
        op = replace(op, pads=(*op.pads[:rank], *ends))
    means = x.apply(op)
    for axis, count in enumerate(positions, 1):
        means = means.slice(axis, 0, count)
    norms = _power(means * math.prod(kernel), 1 / order)
    return channels_first(build, norms.cast(node[0].dtype).value)


@importer("GlobalLpPool")
def global_lp_pool(build: Builder, node: OnnxNode) -> Value:
    order, x = _order(node), Term(build, node[0])
    sums = _power(abs(x), order).reduce(ops.Reduction.SUM, *range(2, node[0].rank))
    return _power(sums, 1 / order).value


@importer("LRN")
def local_response_norm(build: Builder, node: OnnxNode) -> Value:
    x, size = Term(build, node[0]), node.attribute("size")
    batch, channels, *spatial = node[0].shape
    # To the pool, the channels are a line, and the pixels are its channels.
    squares = (x * x).cast(DType.FLOAT32).reshape(batch, channels, dims.product(spatial))
    pads = (size - 1) // 2, size // 2
    op = ops.AveragePool(
        kernel=(size,), strides=(1,), dilations=(1,), pads=pads, count_padding=True
    )
    means = squares.apply(op).reshape(*node[0].shape).cast(node[0].dtype)
    scale = means * node.attribute("alpha", 1e-4) + node.attribute("bias", 1.0)
    return (x / _power(scale, node.attribute("beta", 0.75))).value
