"""TFLite's element-wise operators."""

from collections.abc import Callable

from mslite._dtypes import DType
from mslite.converter.lowering import quantized
from mslite.converter.tflite.node import CLIPS, TfliteNode, clip, importer
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value
from mslite.ir.operator import Operator
from mslite.ir.terms import Term, total


def _applying(op: Operator) -> Callable[..., Term]:
    return lambda first, *others: first.apply(op, *others)


def _floor_mod(a: Term, b: Term) -> Term:
    remainder = a % b
    moves = (remainder < 0).apply(ops.Xor(), b < 0) & remainder.cast(DType.BOOL)
    return (remainder + b).where(moves, remainder)


def _floor_div(a: Term, b: Term) -> Term:
    return (a / b).floor() if a.dtype.is_float else (a - _floor_mod(a, b)) / b


def _shift_right(a: Term, b: Term) -> Term:
    bits = 8 * a.dtype.numpy.itemsize
    count = b.clip(0, bits - 1).cast(DType.INT64)
    divisor = count.like(2).apply(ops.Pow(), count)
    return _floor_div(a.cast(DType.INT64), divisor).cast(a.dtype)


def _squared(x: Term) -> Term:
    return x * x


_UNARY: dict[str, Callable[[Term], Term]] = {
    "ABS": abs,
    "CEIL": Term.ceil,
    "COS": _applying(ops.Cos()),
    "ELU": lambda x: (x.apply(ops.Exp()) - 1).where(x < 0, x),
    "EXP": _applying(ops.Exp()),
    "FLOOR": Term.floor,
    "HARD_SWISH": _applying(ops.HardSwish()),
    "LOG": _applying(ops.Log()),
    "LOGICAL_NOT": lambda x: x.apply(ops.Xor(), True),
    "LOGISTIC": _applying(ops.Sigmoid()),
    "NEG": lambda x: -x,
    "RELU": lambda x: clip(x, CLIPS[1]),
    "RELU_0_TO_1": lambda x: x.clip(0, 1),
    "RELU_N1_TO_1": lambda x: x.clip(-1, 1),
    "RELU6": lambda x: x.clip(0, 6),
    "ROUND": _applying(ops.Round()),
    "RSQRT": lambda x: x.like(1) / x.apply(ops.Sqrt()),
    "SIGN": lambda x: (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype),
    "SIN": _applying(ops.Sin()),
    "SQRT": _applying(ops.Sqrt()),
    "SQUARE": _squared,
    "TANH": _applying(ops.Tanh()),
}
_BINARY: dict[str, Callable[[Term, Term], Term]] = {
    "BITWISE_XOR": _applying(ops.Xor()),
    "EQUAL": _applying(ops.Equal()),
    "FLOOR_DIV": _floor_div,
    "FLOOR_MOD": _floor_mod,
    "GREATER": lambda a, b: a > b,
    "GREATER_EQUAL": lambda a, b: a >= b,
    "LESS": lambda a, b: a < b,
    "LESS_EQUAL": lambda a, b: a <= b,
    "LOGICAL_AND": lambda a, b: a & b,
    "LOGICAL_OR": _applying(ops.Or()),
    "NOT_EQUAL": lambda a, b: a.apply(ops.Equal(), b).apply(ops.Xor(), True),
    "POW": _applying(ops.Pow()),
    "PRELU": lambda x, slope: (x * slope).where(x < 0, x),
    "RIGHT_SHIFT": _shift_right,
    "SQUARED_DIFFERENCE": lambda a, b: _squared(a - b),
}


def _map_elements(build: Builder, node: TfliteNode, function: Callable[[Term], Term]) -> Value:
    grids = node.byte_grids(0)
    if not grids:
        return function(node.term(0)).value

    def on_bytes(q: Value) -> Value:
        y = function(Term(build, grids[0].dequantize(build, q)))
        # Entries outside the function's domain are NaN, which no integer stands for.
        return grids[1].quantize(build, y.where(y.apply(ops.Equal(), y), 0).value)

    return quantized.look_up(build, node.stored(0), on_bytes)


@importer(*_UNARY)
def unary(build: Builder, node: TfliteNode) -> Value:
    return _map_elements(build, node, _UNARY[node.name])


@importer("LEAKY_RELU")
def leaky_relu(build: Builder, node: TfliteNode) -> Value:
    return _map_elements(build, node, lambda x: (x * node.options["alpha"]).where(x < 0, x))


@importer("GELU")
def gelu(build: Builder, node: TfliteNode) -> Value:
    op = ops.GeluTanh() if node.options["approximate"] else ops.Gelu()
    return _map_elements(build, node, _applying(op))


@importer(*_BINARY)
def binary(build: Builder, node: TfliteNode) -> Value:
    return _BINARY[node.name](node.term(0), node.term(1)).value


@importer("ADD", "SUB", "MUL", "DIV")
def arithmetic(build: Builder, node: TfliteNode) -> Value:
    op = {"ADD": ops.Add(), "SUB": ops.Sub(), "MUL": ops.Mul(), "DIV": ops.Div()}[node.name]
    grids = node.byte_grids(0, 1)
    if not grids or isinstance(op, ops.Div):
        return node.activate(node.term(0).apply(op, node.term(1))).value
    operands = [(node.stored(index), grids[index]) for index in range(2)]
    if isinstance(op, ops.Add | ops.Sub):
        return quantized.add(build, op, operands, grids[2], node.clip)
    return quantized.multiply(build, operands, grids[2], node.clip)


@importer("MAXIMUM", "MINIMUM")
def extreme(build: Builder, node: TfliteNode) -> Value:
    return build(ops.Max() if node.name == "MAXIMUM" else ops.Min(), node.stored(0), node.stored(1))


@importer("ADD_N")
def add_n(build: Builder, node: TfliteNode) -> Value:
    return total(node.term(index) for index in range(node.input_count)).value


@importer("SELECT", "SELECT_V2")
def select(build: Builder, node: TfliteNode) -> Value:
    condition, a = node.term(0), node.stored(1)
    if node.name == "SELECT" and condition.rank == 1:  # It picks whole rows.
        condition = condition.along(0, a.rank)
    return build(ops.Where(), condition.value, a, node.stored(2))


@importer("CAST")
def cast(build: Builder, node: TfliteNode) -> Value:
    y = node.outputs[0]
    return build.cast(build.cast(node.stored(0), y.dtype), y.computed_dtype)


@importer("QUANTIZE")
def quantize(build: Builder, node: TfliteNode) -> Value:
    grid, to = node.tensor(0).grid, node.outputs[0].grid
    return quantized.regrid(build, node.stored(0), grid, to) if grid and to else node[0]


@importer("DEQUANTIZE")
def dequantize(build: Builder, node: TfliteNode) -> Value:
    return node[0]


@importer("DENSIFY")
def densify(build: Builder, node: TfliteNode) -> Value:
    return node.stored(0)
