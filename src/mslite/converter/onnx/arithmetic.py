"""ONNX's element-wise operators."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from mslite._dtypes import DType
from mslite.converter.lowering import elementary
from mslite.converter.lowering.elementary import if_negative, negate, softplus
from mslite.converter.lowering.guards import unless
from mslite.converter.node_errors import NodeError
from mslite.converter.onnx.held import Held
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.converter.onnx.tensors import computed_dtype, declared_dtype
from mslite.ir import operators as ops
from mslite.ir.builder import Builder, Operand
from mslite.ir.graph import Value


def invert(build: Builder, x: Value) -> Value:
    return build(ops.Xor(), x, build.constant(np.invert(np.zeros((), x.dtype.numpy))))


def clip(build: Builder, x: Value, low: Operand, high: Operand) -> Value:
    x = x if low is None else build(ops.Max(), x, low)
    return x if high is None else build(ops.Min(), x, high)


def ceil(build: Builder, x: Value) -> Value:
    return negate(build, build(ops.Floor(), negate(build, x)))


def _sign(build: Builder, x: Value) -> Value:
    above, below = build(ops.Less(), 0, x), build(ops.Less(), x, 0)
    sign = build(ops.Sub(), build.cast(above, x.dtype), build.cast(below, x.dtype))
    return build(ops.Where(), build(ops.Equal(), x, x), sign, x) if x.dtype.is_float else sign


def _exp_minus_one(build: Builder, x: Value, alpha: float) -> Value:
    if x.dtype == DType.FLOAT64:
        return build(ops.Mul(), build(ops.Expm1(), x), alpha)
    # 2 t / (1 - t) with t = tanh(x / 2) is as accurate for x <= 0, and runs on vectors.
    tangent = build(ops.Tanh(), build(ops.Mul(), x, 0.5))
    return build(ops.Div(), build(ops.Mul(), tangent, 2 * alpha), build(ops.Sub(), 1, tangent))


_SAME_NAME = "Add Sub Mul Div Equal Less And Or Xor Where Abs Floor Round Sqrt Exp Log Sin Cos Erf"
_SAME_NAME += " Log1p Expm1 Asin Acos Atan Tanh Sigmoid HardSwish"
_DIRECT = {name: name for name in _SAME_NAME.split()} | {
    "LessOrEqual": "LessEqual",
    "BitwiseAnd": "And",
    "BitwiseOr": "Or",
    "BitwiseXor": "Xor",
}
_FORMULAS: dict[str, Callable[..., Value]] = {
    "Neg": negate,
    "Not": invert,
    "BitwiseNot": invert,
    "Ceil": ceil,
    "Sign": _sign,
    "Softplus": softplus,
    "Sinh": elementary.sinh,
    "Cosh": elementary.cosh,
    "Asinh": elementary.asinh,
    "Acosh": elementary.acosh,
    "Atanh": elementary.atanh,
    "Relu": lambda build, x: build(ops.Max(), x, 0),
    "Reciprocal": lambda build, x: build(ops.Div(), 1, x),
    "Greater": lambda build, a, b: build(ops.Less(), b, a),
    "GreaterOrEqual": lambda build, a, b: build(ops.LessEqual(), b, a),
    "IsNaN": lambda build, x: invert(build, build(ops.Equal(), x, x)),
    "Tan": lambda build, x: build(ops.Div(), build(ops.Sin(), x), build(ops.Cos(), x)),
    "Softsign": lambda build, x: build(ops.Div(), x, build(ops.Add(), build(ops.Abs(), x), 1)),
    "Mish": lambda build, x: build(ops.Mul(), x, build(ops.Tanh(), softplus(build, x))),
    "PRelu": lambda build, x, slope: if_negative(build, x, build(ops.Mul(), x, slope), x),
}


@importer("Identity")
def identity(build: Builder, node: OnnxNode) -> list[Held]:
    if not any(node.proto.input):
        raise NodeError("its input is missing")
    return [node.held(0)]


@importer(*_DIRECT)
def direct(build: Builder, node: OnnxNode) -> Value:
    return build(getattr(ops, _DIRECT[node.op_type])(), *node.operands)


@importer(*_FORMULAS)
def formula(build: Builder, node: OnnxNode) -> Value:
    return _FORMULAS[node.op_type](build, *node.operands)


@importer("Sum", "Mean", "Min", "Max")
def variadic(build: Builder, node: OnnxNode) -> Value:
    op = {"Min": ops.Min(), "Max": ops.Max()}.get(node.op_type, ops.Add())
    total = reduce(partial(build, op), node.operands)
    return build(ops.Div(), total, len(node.inputs)) if node.op_type == "Mean" else total


@importer("Pow")
def power(build: Builder, node: OnnxNode) -> Value:
    x, exponent = node[0], node[1]
    dtype = x.dtype
    if exponent.dtype != dtype and not dtype.is_float:  # The base's type may not hold the exponent.
        dtype = DType.FLOAT64 if exponent.dtype.is_float else DType.INT64
    return build.cast(build(ops.Pow(), build.cast(x, dtype), build.cast(exponent, dtype)), x.dtype)


@importer("Mod")
def modulo(build: Builder, node: OnnxNode) -> Value:
    remainder = build(ops.Rem(), node[0], node[1])
    if node.attribute("fmod", 0):
        return remainder
    y = floored(build, remainder, node[1])
    if not y.dtype.is_float:
        return y
    size = build(ops.Abs(), y)  # Even a zero takes the divisor's sign.
    return if_negative(build, node[1], negate(build, size), size)


def floored(build: Builder, remainder: Value, divisor: Value) -> Value:
    """A truncated division's remainder, moved to the divisor's side of zero."""
    signs = build(ops.Xor(), build(ops.Less(), remainder, 0), build(ops.Less(), divisor, 0))
    moves = build(ops.And(), signs, build.cast(remainder, DType.BOOL))
    return build(ops.Where(), moves, build(ops.Add(), remainder, divisor), remainder)


@importer("Cast", "CastLike")
def cast(build: Builder, node: OnnxNode) -> Value:
    node.ignore("saturate", "round_mode")  # They concern only the 8-bit floats.
    dtype = node[1].dtype if node.op_type == "CastLike" else declared_dtype(node.attribute("to"))
    return build.cast(build.cast(node[0], dtype), computed_dtype(dtype))


@importer("BitCast")
def bit_cast(build: Builder, node: OnnxNode) -> Value:
    x, dtype = node[0], declared_dtype(node.attribute("to"))
    if x.dtype == DType.FLOAT32 and dtype.numpy.itemsize == 2:  # It stands for a float16.
        x = build.cast(x, DType.FLOAT16)
    if dtype == DType.BOOL:
        return build.cast(build(ops.BitCast(to=DType.UINT8), x), dtype)
    return build.cast(build(ops.BitCast(to=dtype), x), computed_dtype(dtype))


@importer("BitShift")
def bit_shift(build: Builder, node: OnnxNode) -> Value:
    op = {"LEFT": ops.ShiftLeft(), "RIGHT": ops.ShiftRight()}[node.attribute("direction")]
    return build(op, node[0], node[1])


@importer("Clip")
def clip_node(build: Builder, node: OnnxNode) -> Value:
    low, high = node.attribute("min", node.optional(1)), node.attribute("max", node.optional(2))
    return clip(build, node[0], low, high)


@importer("IsInf")
def is_inf(build: Builder, node: OnnxNode) -> Value:
    # Nothing equals NaN, which turns a side off.
    above = math.inf if node.attribute("detect_positive", 1) else math.nan
    below = -math.inf if node.attribute("detect_negative", 1) else math.nan
    return build(ops.Or(), build(ops.Equal(), node[0], above), build(ops.Equal(), node[0], below))


@importer("Gelu")
def gelu(build: Builder, node: OnnxNode) -> Value:
    op = {"none": ops.Gelu(), "tanh": ops.GeluTanh()}[node.attribute("approximate", "none")]
    return build(op, node[0])


@importer("HardSigmoid")
def hard_sigmoid(build: Builder, node: OnnxNode) -> Value:
    sloped = build(ops.Mul(), node[0], node.attribute("alpha", 0.2))
    return clip(build, build(ops.Add(), sloped, node.attribute("beta", 0.5)), 0, 1)


@importer("LeakyRelu")
def leaky_relu(build: Builder, node: OnnxNode) -> Value:
    x = node[0]
    return if_negative(build, x, build(ops.Mul(), x, node.attribute("alpha", 0.01)), x)


@importer("Elu")
def elu(build: Builder, node: OnnxNode) -> Value:
    x = node[0]
    return if_negative(build, x, _exp_minus_one(build, x, node.attribute("alpha", 1.0)), x)


@importer("Celu")
def celu(build: Builder, node: OnnxNode) -> Value:
    x, alpha = node[0], node.attribute("alpha", 1.0)
    curve = build(ops.Mul(), build(ops.Expm1(), build(ops.Div(), x, alpha)), alpha)
    return if_negative(build, x, curve, x)


@importer("Selu")
def selu(build: Builder, node: OnnxNode) -> Value:
    x, alpha = node[0], node.attribute("alpha", 1.6732632423543772)
    gamma = node.attribute("gamma", 1.0507009873554805)
    return build(ops.Mul(), if_negative(build, x, _exp_minus_one(build, x, alpha), x), gamma)


@importer("Dropout")
def dropout(build: Builder, node: OnnxNode) -> list[Value]:
    node.ignore("ratio", "seed")
    y, training = node[0], node.optional(2)
    if training and training.type.known_integers() != [0]:
        ratio = node.optional(1) or build.constant(0.5, DType.FLOAT32)
        if training.type.known_integers() and ratio.data is not None and ratio.data.any():
            raise NodeError("training mode is not supported", "export the model in evaluation mode")
        drops = build(ops.And(), training, build.cast(ratio, DType.BOOL))
        y = unless(build, y, drops, "dropping at random is not supported")
    return [y, build(ops.Expand(), build.constant(True), build.sizes(y.shape))]
