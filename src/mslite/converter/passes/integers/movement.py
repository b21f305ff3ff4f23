"""What only moves or picks elements works on the bytes: f(dequantize(q)) == dequantize(f(q))."""

from typing import Any

from mslite.converter.passes.integers.operands import dequantized, grid_of, quantized, stored
from mslite.converter.passes.patterns import either, named, node_of, produced_by
from mslite.converter.passes.rewriter import Declined, Rewriter, rewrite
from mslite.ir import operators as ops
from mslite.ir.graph import Value

_MOVING = ops.Reshape, ops.Transpose, ops.Slice, ops.Gather, ops.MaxPool


def _move(build: Rewriter, y: Value, q: Value) -> Value:
    node = node_of(y)
    op: Any = node.op
    build.source = node.source
    op = op.as_operator(ops.IntegerMaxPool) if isinstance(op, ops.MaxPool) else op
    return build(op, q, *node.inputs[1:])


def _convert(build: Rewriter, like: Value, x: Value) -> Value:
    """`x` through the same `Quantize` or `Dequantize` as `like`."""
    scale, zero = (build.reshape(parameter, ()) for parameter in node_of(like).inputs[1:])
    return build.amend(like, {0: x, 1: scale, 2: zero})


_ROUNDED = named("x", produced_by(ops.Dequantize, quantized("given"), where=grid_of))


@rewrite(named("y", produced_by(ops.Transpose, _ROUNDED)))
def transpose_input_first(
    build: Rewriter, given: Value, result: Value, x: Value, y: Value
) -> Value | Declined:
    """Floats have the faster kernel for it."""
    if given.producer or not (build.used_once(result) and build.used_once(x)):
        return Declined("needs a model's input that is quantized for this alone")
    return _convert(build, x, _convert(build, result, _move(build, y, given)))


@rewrite(named("y", either(*(produced_by(op, dequantized("x")) for op in _MOVING))))
def dequantize_after_moving(build: Rewriter, x: Value, y: Value) -> Value:
    return _convert(build, x, _move(build, y, node_of(x).inputs[0]))


@rewrite(
    quantized(named("y", either(produced_by(ops.Reshape, "x"), produced_by(ops.MaxPool, "x"))))
)
def quantize_before_moving(build: Rewriter, x: Value, y: Value, result: Value) -> Value | Declined:
    if not (build.used_once(y) and x.producer and isinstance(x.producer.op, ops.ScaledProduct)):
        return Declined("no product could quantize as it goes")
    return _move(build, y, _convert(build, result, x))


@rewrite(quantized(named("y", produced_by(ops.Concat))))
def join_bytes(build: Rewriter, y: Value, result: Value) -> Value | Declined:
    node = node_of(y)
    if not build.used_once(y) and not all(map(stored, node.inputs)):
        return Declined("the floats are still needed")
    return build.amend(y, dict(enumerate(_convert(build, result, x) for x in node.inputs)))


@rewrite(produced_by(ops.Shape, dequantized("x")))
def measure_bytes(build: Rewriter, x: Value) -> Value:
    return build(ops.Shape(), node_of(x).inputs[0])
