"""MindSpore's element-wise primitives."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from mslite._dtypes import DType
from mslite.converter.mindir.primitive import PRIMITIVES, Item, primitive, tensor
from mslite.converter.node_errors import NodeError
from mslite.converter.onnx.calls import OnnxCalls
from mslite.ir.graph import Value


def promoted(op: OnnxCalls, *items: Item) -> list[Value]:
    """The operands in one type. A float beats any integer, and a number yields to a tensor."""
    dtypes = [item.dtype for item in items if isinstance(item, Value)]
    if any(isinstance(item, float) for item in items):
        dtypes.append(DType.FLOAT32)
    if set(dtypes) <= {DType.BOOL} and any(type(item) is int for item in items):
        dtypes.append(DType.INT64)
    ruling = [dtype for dtype in dtypes if dtype.is_float] or dtypes or [DType.BOOL]
    common = np.result_type(*(dtype.numpy for dtype in ruling))
    return [tensor(op, item, common) for item in items]


def _real(op: OnnxCalls, x: Value) -> Value:
    return x if x.dtype.is_float else op.build.cast(x, DType.FLOAT32)


def _flag(op: OnnxCalls, x: Item) -> Value:
    return op.build.cast(tensor(op, x), DType.BOOL)


def _floor_divide(op: OnnxCalls, a: Value, b: Value) -> Item:
    return op.Floor(op.Div(a, b)) if a.dtype.is_float else op.Div(op.Sub(a, op.Mod(a, b)), b)


def _truncate(op: OnnxCalls, x: Value) -> Item:
    return op.Where(op.Less(x, 0), op.Ceil(x), op.Floor(x)) if x.dtype.is_float else x


def _floor_remainder(op: OnnxCalls, a: Value, b: Value) -> Item:
    rest = op.Mod(a, b, fmod=1)
    moves = op.And(op.Xor(op.Less(rest, 0), op.Less(b, 0)), _flag(op, rest))
    return op.Where(moves, op.Add(rest, b), rest)


def _log_one_plus(op: OnnxCalls, x: Value) -> Item:
    # Dividing by the x that the sum really holds makes up for its rounding.
    total = op.Add(x, 1)
    held = op.Sub(total, 1)
    correction = op.Where(op.Equal(held, x), 1, op.Div(x, held))
    return op.Where(op.Equal(held, 0), x, op.Mul(op.Log(total), correction))


def _exp_minus_one(op: OnnxCalls, x: Value) -> Item:
    # The tanh of half of x keeps the digits that the subtraction loses near zero.
    small = op.Mul(op.Tanh(op.Mul(x, 0.5)), op.Add(op.Exp(x), 1))
    return op.Where(op.Less(op.Abs(x), 1), small, op.Sub(op.Exp(x), 1))


def _fast_gelu(op: OnnxCalls, x: Value) -> Item:
    return op.Mul(x, op.Sigmoid(op.Mul(x, 1.702)))


def _onnx(op_type: str) -> Callable[..., Item]:
    return lambda op, *operands: getattr(op, op_type)(*operands)


_SAME_NAME = "Sqrt Exp Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Erf Tanh Sigmoid"
_OF_FLOATS: dict[str, Callable[[OnnxCalls, Value], Item]] = {
    **{name: _onnx(name) for name in f"{_SAME_NAME} Reciprocal Softplus Softsign Mish".split()},
    "Log": _onnx("Log"),
    "Inv": _onnx("Reciprocal"),
    "SeLU": _onnx("Selu"),
    "HSwish": _onnx("HardSwish"),
    "IsNan": _onnx("IsNaN"),
    "IsInf": _onnx("IsInf"),
    "Log1p": _log_one_plus,
    "Expm1": _exp_minus_one,
    "FastGeLU": _fast_gelu,
    "GeLU": lambda op, x: op.Gelu(x, approximate="tanh"),
    "SiLU": lambda op, x: op.Mul(x, op.Sigmoid(x)),
    "HSigmoid": lambda op, x: op.HardSigmoid(x, alpha=1 / 6),
    "LogSigmoid": lambda op, x: (op.Neg(op.Softplus(op.Neg(x))),),
    "Rsqrt": lambda op, x: op.Reciprocal(op.Sqrt(x)),
    "Erfc": lambda op, x: op.Sub(1, op.Erf(x)),
    "IsFinite": lambda op, x: op.Less(op.Abs(x), math.inf),
}
_OF_NUMBERS: dict[str, Callable[..., Item]] = {
    "Abs": _onnx("Abs"),
    "Sign": _onnx("Sign"),
    "ReLU": _onnx("Relu"),
    "Neg ScalarUsub": _onnx("Neg"),
    "Floor": lambda op, x: op.Floor(x) if x.dtype.is_float else x,
    "Ceil": lambda op, x: op.Ceil(x) if x.dtype.is_float else x,
    "Trunc": _truncate,
    "Square": lambda op, x: op.Mul(x, x),
    "ReLU6": lambda op, x: op.Clip(x, 0, 6),
    "Add TensorAdd ScalarAdd": _onnx("Add"),
    "Sub ScalarSub": _onnx("Sub"),
    "Mul Muls ScalarMul": _onnx("Mul"),
    "RealDiv": _onnx("Div"),
    "Div Divs ScalarDiv": lambda op, a, b: op.Div(_real(op, a), _real(op, b)),
    "FloorDiv ScalarFloorDiv ScalarFloordiv": _floor_divide,
    "TruncateDiv": lambda op, a, b: _truncate(op, op.Div(a, b)),
    "Mod TruncateMod FmodTensor FmodScalar": lambda op, a, b: op.Mod(a, b, fmod=1),
    "FloorMod ScalarMod RemainderTensorTensor RemainderTensorScalar": _floor_remainder,
    "Pow PowTensorScalar PowScalarTensor ScalarPow": _onnx("Pow"),
    "Lerp LerpScalar": lambda op, a, b, weight: op.Add(a, op.Mul(op.Sub(b, a), weight)),
    "BitwiseAnd": _onnx("BitwiseAnd"),
    "BitwiseOr": _onnx("BitwiseOr"),
    "BitwiseXor": _onnx("BitwiseXor"),
    "Maximum ScalarMax": _onnx("Max"),
    "Minimum ScalarMin": _onnx("Min"),
    "SquaredDifference": lambda op, a, b: op.Pow(op.Sub(a, b), 2),
    "Equal EqScalar ScalarEq": _onnx("Equal"),
    "NotEqual NeScalar": lambda op, a, b: op.Not(op.Equal(a, b)),
    "Less LessScalar ScalarLt": _onnx("Less"),
    "LessEqual LessEqualScalar ScalarLe": _onnx("LessOrEqual"),
    "Greater GreaterScalar ScalarGt": _onnx("Greater"),
    "GreaterEqual GreaterEqualScalar ScalarGe": _onnx("GreaterOrEqual"),
}
_OF_FLAGS = {
    "LogicalAnd": "And",
    "LogicalOr": "Or",
    "LogicalXor": "Xor",
    "LogicalNot": "Not",
    "BoolNot": "Not",
}


def _of_floats(formula: Callable[..., Item], op: OnnxCalls, x: Value) -> Item:
    return formula(op, _real(op, x))


def _of_numbers(formula: Callable[..., Item], op: OnnxCalls, *operands: Item) -> Item:
    return formula(op, *promoted(op, *operands))


def _of_flags(op_type: str, op: OnnxCalls, *operands: Item) -> Item:
    return getattr(op, op_type)(*(_flag(op, x) for x in operands))


PRIMITIVES.update({name: partial(_of_floats, formula) for name, formula in _OF_FLOATS.items()})
PRIMITIVES.update({name: partial(_of_flags, op_type) for name, op_type in _OF_FLAGS.items()})
for _names, _formula in _OF_NUMBERS.items():
    primitive(*_names.split())(partial(_of_numbers, _formula))


@primitive("AddExt", "AddScalar")
def add_scaled(op: OnnxCalls, a: Item, b: Item, alpha: Item = 1) -> Item:
    a, b, alpha = promoted(op, a, b, alpha)
    return op.Add(a, op.Mul(b, alpha))


@primitive("SubExt", "SubScalar")
def subtract_scaled(op: OnnxCalls, a: Item, b: Item, alpha: Item = 1) -> Item:
    a, b, alpha = promoted(op, a, b, alpha)
    return op.Sub(a, op.Mul(b, alpha))


@primitive("AddN")
def add_all(op: OnnxCalls, *terms: Item) -> Item:
    return reduce(op.Add, terms[0] if isinstance(terms[0], tuple) else terms)


@primitive("Round", "Rint")
def round_to_even(op: OnnxCalls, x: Value, decimals: int = 0) -> Item:
    if decimals:
        raise NodeError("rounding to decimals is not supported")
    return op.Round(x) if x.dtype.is_float else x


@primitive("ClampScalar", "ClampTensor", "ClipByValue")
def clamp(op: OnnxCalls, x: Value, low: Item = None, high: Item = None) -> Item:
    x = x if low is None else op.Max(*promoted(op, x, low))
    return x if high is None else op.Min(*promoted(op, x, high))


@primitive("NanToNum")
def nan_to_number(
    op: OnnxCalls, x: Value, nan: Item = None, posinf: Item = None, neginf: Item = None
) -> Item:
    largest = np.finfo(x.dtype.numpy).max
    y = op.Where(op.Equal(x, math.inf), largest if posinf is None else posinf, x)
    y = op.Where(op.Equal(x, -math.inf), -largest if neginf is None else neginf, y)
    return op.Where(op.IsNaN(x), nan or 0, y)


@primitive("Select")
def select(op: OnnxCalls, condition: Value, chosen: Item, otherwise: Item) -> Item:
    return op.Where(_flag(op, condition), *promoted(op, chosen, otherwise))


@primitive("MaskedFill", "MaskedFillScalar")
def masked_fill(op: OnnxCalls, x: Value, mask: Value, fill: Item) -> Item:
    return op.Where(_flag(op, mask), tensor(op, fill, x.dtype.numpy), x)


@primitive("Elu", "EluExt")
def elu(op: OnnxCalls, x: Value, alpha: float = 1.0) -> Item:
    return op.Elu(x, alpha=alpha)


@primitive("CeLU")
def celu(op: OnnxCalls, x: Value, alpha: float = 1.0) -> Item:
    return op.Celu(x, alpha=alpha)


@primitive("HShrink")
def hard_shrink(op: OnnxCalls, x: Value, lambd: float = 0.5) -> Item:
    return op.Shrink(x, lambd=lambd, bias=0)


@primitive("SoftShrink")
def soft_shrink(op: OnnxCalls, x: Value, lambd: float = 0.5) -> Item:
    return op.Shrink(x, lambd=lambd, bias=lambd)


@primitive("LeakyReLUExt")
def leaky_relu(op: OnnxCalls, x: Value, negative_slope: float = 0.01) -> Item:
    return op.LeakyRelu(x, alpha=negative_slope)


@primitive("GeluExt")
def gelu(op: OnnxCalls, x: Value, approximate: str | int = "none") -> Item:
    named = approximate if isinstance(approximate, str) else ("none", "tanh")[approximate]
    return op.Gelu(x, approximate=named)
