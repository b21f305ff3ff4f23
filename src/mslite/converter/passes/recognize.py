"""Finds activations and LayerNorm in the arithmetic that exporters spell them out in.

Each rewrite holds up to rounding.
"""

import math

from mslite._dtypes import DType
from mslite.converter.passes.patterns import (
    Operand,
    Pattern,
    constant,
    either,
    named,
    node_of,
    produced_by,
    scalar,
    scalar_of,
    scaled,
)
from mslite.converter.passes.rewriter import Declined, Rewriter, rewrite
from mslite.ir import operators as ops
from mslite.ir.graph import Node, Value


def _add(a: Operand, b: Operand) -> Pattern:
    return produced_by(ops.Add, a, b)


def _mul(a: Operand, b: Operand) -> Pattern:
    return produced_by(ops.Mul, a, b)


def _clip(x: Operand, low: float, high: float) -> Pattern:
    return produced_by(ops.Min, produced_by(ops.Max, x, low), high)


def _gated(gate: Pattern, factor: float) -> Pattern:
    """x * gate * factor, multiplied in any order."""
    return either(
        scaled(_mul("x", gate), factor),
        _mul(scaled("x", factor), gate),
        _mul("x", scaled(gate, factor)),
    )


@rewrite(_gated(_add(produced_by(ops.Erf, scaled("x", math.sqrt(0.5))), 1), 0.5))
def recognize_gelu(build: Rewriter, x: Value) -> Value:
    return build(ops.Gelu(), x)


_SQUARE = _mul("x", "x")
_CUBIC = _add(
    "x",
    either(
        _mul(_mul(_SQUARE, "x"), 0.044715),
        _mul(_SQUARE, _mul("x", 0.044715)),
        _mul("x", _mul("x", _mul("x", 0.044715))),
    ),
)


@rewrite(_gated(_add(produced_by(ops.Tanh, scaled(_CUBIC, math.sqrt(2 / math.pi))), 1), 0.5))
def recognize_tanh_gelu(build: Rewriter, x: Value) -> Value:
    return build(ops.GeluTanh(), x)


@rewrite(_mul("x", produced_by(ops.Sigmoid, "x")))
def recognize_silu(build: Rewriter, x: Value) -> Value:
    return build(ops.Silu(), x)


@rewrite(
    either(
        _gated(_clip(_add("x", 3), 0, 6), 1 / 6),
        _mul("x", _clip(_add(scaled("x", 1 / 6), 0.5), 0, 1)),
    )
)
def recognize_hard_swish(build: Rewriter, x: Value) -> Value | Declined:
    return build(ops.HardSwish(), x) if x.dtype.is_float else Declined("integers round differently")


def _is_row_mean(node: Node) -> bool:
    rank = node.outputs[0].rank
    return node.op == ops.Reduce(kind=ops.Reduction.MEAN, start=rank - 1, stop=rank)


_CENTRED = named(
    "centred", produced_by(ops.Sub, "x", produced_by(ops.Reduce, "x", where=_is_row_mean))
)
_VARIANCE = produced_by(ops.Reduce, _mul(_CENTRED, "centred"), where=_is_row_mean)
_DEVIATION = produced_by(ops.Sqrt, _add(_VARIANCE, scalar("epsilon")))


@rewrite(
    either(
        produced_by(ops.Div, "centred", _DEVIATION),
        _mul("centred", produced_by(ops.Div, 1, _DEVIATION)),
    )
)
def recognize_layer_norm(
    build: Rewriter, x: Value, centred: Value, epsilon: Value
) -> Value | Declined:
    if x.dtype != DType.FLOAT32:
        return Declined("only float32 has a kernel")
    return build(ops.LayerNorm(epsilon=scalar_of(epsilon)), x)


_NORMALIZED = named("y", produced_by(ops.LayerNorm))


def _fold_into_layer_norm(build: Rewriter, y: Value, vector: Value, slot: int) -> Value | Declined:
    if len(node_of(y).inputs) > slot or not build.used_once(y):
        return Declined("it already has this operand, or its result is still needed")
    if vector.shape != (1,) * (vector.rank - 1) + y.shape[-1:]:
        return Declined("needs one element for each along the last axis")
    return build.amend(y, {slot: build.reshape(vector, y.shape[-1:])})


@rewrite(_mul(_NORMALIZED, constant("scale")))
def fold_scale_into_layer_norm(build: Rewriter, y: Value, scale: Value) -> Value | Declined:
    return _fold_into_layer_norm(build, y, scale, 1)


@rewrite(_add(_NORMALIZED, constant("bias")))
def fold_bias_into_layer_norm(build: Rewriter, y: Value, bias: Value) -> Value | Declined:
    return _fold_into_layer_norm(build, y, bias, 2)
