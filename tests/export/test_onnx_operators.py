"""Each operator as ONNX: valid, and equal to its reference in ONNX Runtime and our importer."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from support.derivatives import backward, trace
from support.models import normal, run_onnxruntime
from support.operator_cases import CASES

import mslite
from mslite._dtypes import DType
from mslite.converter.sources import import_model
from mslite.converter.sparse import without_zeros
from mslite.export.onnx import to_onnx
from mslite.ir import operators as ops
from mslite.ir.evaluate import evaluate
from mslite.ir.graph import Port
from mslite.ir.operator import OPERATORS
from mslite.ir.terms import Term
from mslite.ir.transforms.inlining import Subgraph, close_together
from mslite.quant.weights.grids import grid_for

rng = np.random.default_rng(0)
DIFFERENTIABLE = {
    name: (function, [x.astype(np.float32) if x.dtype.kind == "f" else x for x in arrays])
    for name, (function, arrays) in CASES.items()
}
OTHERS = {}


def case(name, function, *arrays, table=OTHERS):
    call = function if callable(function) else lambda x, *others: x.apply(function, *others)
    table[name] = call, list(map(np.asarray, arrays))


def whole(dtype, *shape):
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


for dtype in np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64:
    divisors = np.array([0, 1, 3, 7, -5, 64]).astype(dtype)
    for op in (
        *(ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Rem, ops.And, ops.Or, ops.Xor, ops.Equal),
        *(ops.Less, ops.LessEqual, ops.ShiftLeft, ops.ShiftRight, ops.Min, ops.Max),
    ):
        case(f"{op.__name__} {dtype.__name__}", op(), whole(dtype, 4, 6), divisors)
for op in ops.And, ops.Or, ops.Xor, ops.Equal, ops.Less:
    case(f"{op.__name__} bool", op(), [[True], [False]], [True, False])
case("choose booleans", ops.Where(), [[True], [False]], [True, False], False)
case("integer power", ops.Pow(), [2, -3, 5], [[0], [3]])
case("broadcast size", ops.BroadcastSize(), [1, 3], [4, 1])
case("bit cast", ops.BitCast(to=DType.UINT8), whole(np.int8, 5))
case("tiny log1p", lambda x: x.apply(ops.Log1p()) / x, np.float32([1e-12, -1e-6, 0.4, 3]))
case("tiny expm1", lambda x: x.apply(ops.Expm1()) / x, np.float32([1e-12, -1e-6, 0.4, -30]))
case("float64", lambda x: x.apply(ops.Gelu()).apply(ops.Atan()), np.float64([0.5, -2]))
case("integer mean", ops.Reduce(kind=ops.Reduction.MEAN, start=1, stop=2), whole(np.int8, 3, 7))
case("integer product", ops.MatMul(transpose_b=True), *rng.integers(-9, 9, (2, 3, 4)))
for first, second in np.ndindex(2, 2):
    ties = rng.integers(0, 3, (4, 9)).astype(np.float32)
    flags = {"smallest": bool(first), "last_of_ties": bool(second)}
    case(f"argmax {first}{second}", ops.ArgMax(axis=1, **flags), ties)
    case(f"sort {first}{second}", ops.ArgSort(descending=bool(first)), ties, 9 - 4 * second)
    case(
        f"keyed random {first}{second}",
        ops.Random(dtype=(DType.FLOAT32, DType.FLOAT64)[first], normal=bool(second)),
        [3, 5],
        [-(2**62) - 1, 9],
    )
case("iota", ops.Iota(), 5)
for count in 2, 6:
    case(f"nonzero {count}", ops.NonZero(), np.eye(4, dtype=bool), count)
corners = rng.uniform(0, 1, (2, 9, 2))
boxes = np.concatenate([corners, corners + 0.7], 2).astype(np.float32)
case("suppress", ops.Suppress(), boxes, normal(2, 3, 9), np.float32(0.3), 5)
case("shape", ops.Shape(), normal(2, 3))

WINDOW = {"strides": (2, 3), "dilations": (1, 1), "pads": (1, 0, 1, 1)}
for dtype in np.int8, np.uint8:
    for zeros in (), (4,):
        x, rest = whole(dtype, 2, 5, 7, 4), [whole(dtype), whole(np.int8, *zeros), np.int32([9])]
        name = f"{dtype.__name__} {zeros}"
        same = ops.IntegerConv(**WINDOW, groups=2, padding=ops.Padding.SAME_UPPER)
        case(f"integer conv {name}", same, x, whole(np.int8, 4, 3, 2, 2), *rest)
        product = ops.IntegerMatMul(transpose_b=bool(zeros))
        case(f"integer matmul {name}", product, x, whole(np.int8, 4, 4), *rest)
case(
    "requantize",
    ops.Requantize(low=-100, high=127),
    rng.integers(-900, 900, (50, 3), np.int32),
    np.int32([1, 2**30 + 77, 3]),
    np.int32([1, 33, 0]),
    np.int8(3),
)
NARROW = grid_for(normal(3, 40), 4).store(normal(3, 40))
SPARSE = without_zeros((3, 40), normal(3, 40).clip(0))
case("quantize", ops.Quantize(low=-7, high=7), normal(4, 3), np.float32([0.1, 0.2, 1]), np.int8(1))
case("widen", lambda x: x + Term(x.build, NARROW.emit(x.build)), normal(3, 40))
case("densify", lambda x: x + Term(x.build, SPARSE.emit(x.build)), normal(3, 40))
BYTES, FLOATS = whole(np.int8, 2, 5, 7, 4), normal(2, 5, 7, 4)
TO_BYTES = {"to": DType.UINT8, "zero": 100, "low": 3, "high": 250}
SUMMED = TO_BYTES | {"a_factor": 70, "b_factor": -45, "b_zero": 5, "sum_shift": 7}
SCALING = np.int32([7, 9, 11, 13]), np.int32(12)
POINT = {"strides": (1, 1), "dilations": (1, 1), "pads": (0, 0, 0, 0)}
case("quantized add", ops.QuantizedAdd(a_zero=-3, **SUMMED), BYTES, BYTES[0, 0, 0])
product = ops.QuantizedMul(a_zero=-3, b_zero=5, shift=9, **TO_BYTES)
case("quantized mul", product, BYTES, BYTES[::-1], np.int32(5))
case("look up", lambda x, table: x.apply(ops.LookUp(), table.reshape(256)), BYTES, whole("u1", 256))
case("integer max pool", ops.IntegerMaxPool(**WINDOW, kernel=(3, 2)), BYTES)
case("integer sum", ops.IntegerSum(start=1, stop=3, x_zero=9), BYTES)
product = ops.QuantizedConv(x_zero=2, a_low=-90, a_high=80, **SUMMED, **POINT)
operands = whole(np.int8, 4, 1, 1, 4), np.int32(77), BYTES[::-1], np.int8(3), *SCALING
case("quantized conv", product, BYTES, *operands)
case("quantized matmul", ops.QuantizedMatMul(x_zero=2, **TO_BYTES), BYTES // 9, BYTES[0, 0] // 9)
operands = normal(4), FLOATS, np.int8(3), np.float32(1e-4)
case("scaled conv", ops.ScaledConv(low=0, **POINT), BYTES, BYTES[0, :4, :1, None], *operands)
case("scaled matmul", ops.ScaledMatMul(), FLOATS, BYTES[0, 0, :4], *operands)
case("round rows", ops.RoundRows(), normal(4, 9))

WINDOWS = {}
for label, window in {
    "explicit": WINDOW,
    "unpadded": WINDOW | {"pads": (0, 0, 0, 0)},
    "dilated": WINDOW | {"dilations": (2, 2), "pads": (1, 2, 0, 2)},
    "same": WINDOW | {"padding": ops.Padding.SAME_UPPER},
    "same lower": WINDOW | {"padding": ops.Padding.SAME_LOWER, "dilations": (2, 1)},
}.items():
    x = normal(2, 8, 7, 4)
    case(f"{label} conv", ops.Conv(**window, groups=2), x, normal(6, 3, 2, 2), table=WINDOWS)
    for up in False, True:
        pool = window | {"kernel": (3, 2), "ceil_mode": up}
        case(f"{label} max pool {up}", ops.MaxPool(**pool), x, table=WINDOWS)
        for counts in False, True:
            average = ops.AveragePool(**pool, count_padding=counts)
            case(f"{label} average pool {up} {counts}", average, x, table=WINDOWS)


def branch(flag, x):
    sides = [Subgraph(x.build), Subgraph(x.build)]
    results = [[(Term(sides[0], x.value) * 2).value], [x.value]]
    (first, second), captured = close_together(sides, results)
    op = ops.If(then_branch=first, else_branch=second)
    return [Term(x.build, y) for y in x.build.emit(op, [flag.value, *captured])]


def loop(limit, x):
    body = Subgraph(x.build)
    going = x.build.constant(True)
    types = limit.value.type, going.type.detached(), x.value.type.detached()
    turn, _, old = (Term(body, body.input("", of)) for of in types)
    new = old * Term(body, x.value) + turn.cast(x.dtype)
    graph = body.close([(turn < 2).value, new.value, old.value])
    inputs = [limit.value, going, x.value, *body.captured]
    return [Term(x.build, y) for y in x.build.emit(ops.Loop(body=graph, carried=1), inputs)]


for flag in True, False:
    case(f"if {flag}", branch, flag, normal(2, 3))
for limit in 1, 9:
    case(f"loop {limit}", loop, limit, normal(2, 3))

EVERY = DIFFERENTIABLE | WINDOWS | OTHERS


def check(graph, arrays):
    graph = replace(graph, inputs=[Port(f"x{at}", p.value) for at, p in enumerate(graph.inputs)])
    model = to_onnx(graph).whole()
    onnx.checker.check_model(model, full_check=True)
    feeds = {port.name: x for port, x in zip(graph.inputs, arrays, strict=True)}
    (imported,), _ = import_model(model, {})
    for results in run_onnxruntime(model, feeds).values(), evaluate(imported, arrays):
        for found, expected in zip(results, evaluate(graph, arrays), strict=True):
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(found, expected, 2e-5, 2e-5, strict=True)
            else:
                np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", EVERY)
def test_an_operator_computes_the_same(name, dynamic):
    function, arrays = EVERY[name]
    takes_sizes = name.startswith("keyed random")
    check(trace(function, arrays, dynamic and not takes_sizes), arrays)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", DIFFERENTIABLE | WINDOWS)
def test_a_gradient_computes_the_same(name, dynamic):
    function, arrays = EVERY[name]

    def with_static_filters(x, *others):
        pairs = zip(others, arrays[1:], strict=True)
        return function(x, *(weight.reshape(*array.shape) for weight, array in pairs))

    graph = trace(with_static_filters if "conv" in name else function, arrays, dynamic)
    check(*backward(graph, arrays))


def second_derivative(name):
    function, arrays = EVERY[name]
    return backward(*backward(trace(function, arrays), arrays))


@pytest.mark.parametrize("name", ["conv", "max pool"])
def test_a_second_derivative_computes_the_same(name):
    check(*second_derivative(name))


def test_every_operator_has_a_case():
    graphs = [trace(*pair) for pair in EVERY.values()]
    graphs += [backward(trace(*pair), pair[1])[0] for pair in WINDOWS.values()]
    graphs += [second_derivative("max pool")[0]]
    reached = {type(node.op) for graph in graphs for node in graph.all_nodes()}
    baked = {ops.ResizeImage, ops.Spectrogram}  # Only a conversion adds these.
    assert set(OPERATORS.values()) - reached == baked


@pytest.mark.parametrize(("is_normal", "moments"), [(False, (0.5, 12**-0.5)), (True, (0, 1))])
def test_random_numbers_without_a_key_have_their_distribution(is_normal, moments):
    sizes = np.int64([100, 100])
    op = ops.Random(dtype=DType.FLOAT32, normal=is_normal, seed=3)
    model = to_onnx(trace(lambda shape: shape.apply(op), [sizes])).whole()
    (y,) = run_onnxruntime(model, {"x0": sizes}).values()
    np.testing.assert_allclose([y.mean(), y.std()], moments, atol=0.05)


def test_what_onnx_lacks_is_named_with_its_layer():
    def bits(x):
        x.build.source = "head.bits"
        return x.apply(ops.BitCast(to=DType.INT32))

    with pytest.raises(mslite.Error, match=r"BitCast 'head\.bits': ONNX has no"):
        to_onnx(trace(bits, [normal(2)]))
