"""The corners of ONNX's operators, with their parameters as constants and as run-time inputs."""

import itertools

import numpy as np
import pytest
from onnx import helper, numpy_helper
from support.models import normal

import mslite
from mslite.lite import Interpreter

INT64 = np.iinfo(np.int64)


def ints(*values):
    return np.array(values, np.int64)


def convert(op, operands, constants=0, opset=21, **attributes):
    """A function that runs one node. Its last `constants` operands are stored in the model."""
    names = [f"x{index}" for index in range(len(operands))]
    count = len(operands) - constants
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in zip(names[:count], operands, strict=False)
    ]
    stored = list(map(numpy_helper.from_array, operands[count:], names[count:]))
    node, y = helper.make_node(op, names, ["y"], **attributes), helper.make_empty_tensor_value_info
    graph = helper.make_graph([node], op, inputs, [y("y")], stored)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    interpreter = Interpreter(mslite.convert(model, verify=False), threads=1)
    return lambda *given: interpreter.run(dict(zip(names[:count], given, strict=False)))["y"]


def run(op, *operands, **options):
    return convert(op, operands, **options)(*operands)


def both_ways(op, *operands, **options):
    return [run(op, *operands, constants=n, **options) for n in (0, len(operands) - 1)]


def sliced(x, start, stop, step):
    """Python's slice, but for a start before the first element: ONNX clamps that to it."""
    return x[:, max(start, -x.shape[1]) if step < 0 else start : stop : step]


def test_slices_in_every_direction():
    x, bounds = normal(2, 5), [INT64.min, -6, -5, -1, 0, 2, 5, INT64.max]
    dynamic = convert("Slice", [x, *[ints(0)] * 4])
    for index, (start, stop, step) in enumerate(itertools.product(bounds, bounds, [-3, -1, 2])):
        operands = x, ints(start), ints(stop), ints(-1), ints(step)
        np.testing.assert_array_equal(dynamic(*operands), sliced(x, start, stop, step), strict=True)
        if index % 4 == 0:
            y = run("Slice", *operands, constants=4)
            np.testing.assert_array_equal(y, sliced(x, start, stop, step), strict=True)


def test_int64_division_is_exact_and_truncates():
    a, b = ints(2**40, -(2**40), 2**62 + 1, INT64.min + 1, 7)[:, None], ints(11, -11, 3, 2**33)
    pairs = [[(int(m), int(n)) for n in b] for m in a[:, 0]]
    quotients = np.array(
        [[abs(m) // abs(n) * (1 if m * n > 0 else -1) for m, n in r] for r in pairs]
    )
    for op, fmod, expected in (
        ("Div", None, quotients),
        ("Mod", 1, a - quotients * b),
        ("Mod", 0, a % b),
    ):
        for y in both_ways(op, a, b, fmod=fmod):
            np.testing.assert_array_equal(y, expected, strict=True)


REDUCTIONS = {
    "ReduceSum": np.sum,
    "ReduceProd": np.prod,
    "ReduceMax": lambda x, **how: np.max(x, initial=-np.inf, **how),
    "ReduceMin": lambda x, **how: np.min(x, initial=np.inf, **how),
    "ReduceL2": lambda x, **how: np.sqrt(np.sum(x * x, **how)),
    "ReduceLogSumExp": lambda x, **how: np.log(np.sum(np.exp(x), **how)),
}


@pytest.mark.parametrize("op", REDUCTIONS)
@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 0, 3)])
def test_reductions_over_any_axes_empty_ones_too(op, shape):
    x = normal(*shape)
    for axes, keeps in itertools.product([(1,), (-1, 0), (0, 1, 2)], (0, 1)):
        with np.errstate(divide="ignore"):
            expected = REDUCTIONS[op](x, axis=axes, keepdims=bool(keeps))
        for y in both_ways(op, x, ints(*axes), keepdims=keeps):
            np.testing.assert_allclose(y, expected, 1e-5, 1e-6, strict=True)


@pytest.mark.parametrize(
    ("op", "operands", "expected"),
    [
        ("Squeeze", [ints(-1, 0)], lambda x: x[0, ..., 0]),
        ("Unsqueeze", [ints(4, -6)], lambda x: x[None, :, :, :, None]),
        ("Tile", [ints(2, 1, 3, 2)], lambda x: np.tile(x, (2, 1, 3, 2))),
        ("Tile", [ints(1, 0, 1, 1)], lambda x: x[:, :0]),
    ],
)
def test_shapes_from_run_time_inputs(op, operands, expected):
    x = normal(1, 2, 3, 1)
    for y in both_ways(op, x, *operands):
        np.testing.assert_array_equal(y, expected(x), strict=True)


@pytest.mark.parametrize("op", ["ReduceSum", "Squeeze", "Unsqueeze"])
def test_a_run_time_axis_that_does_not_exist_stops_the_run(op):
    with pytest.raises(mslite.Error, match="out of range"):
        run(op, normal(1, 2), ints(3))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_negative_pads_crop_before_the_rest_is_added(mode):
    x = normal(2, 5)
    for before, after in (2, 7), (-1, 3), (2, -2), (-1, -1):
        kept = x[:, max(-before, 0) : 5 + min(after, 0)]
        expected = np.pad(kept, [(0, 0), (max(before, 0), max(after, 0))], mode)
        for y in both_ways("Pad", x, ints(before, after), np.zeros((), "f4"), ints(-1), mode=mode):
            np.testing.assert_array_equal(y, expected, strict=True)


@pytest.mark.parametrize(("dtype", "error"), [("f4", 1e-4), ("f8", 1e-10)])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_layer_norm_survives_a_large_mean(dtype, error, axis):
    x = (40000 + np.arange(24).reshape(2, 3, 4)).astype(dtype)
    axes = tuple(range(axis % 3, 3))
    centred = x - x.mean(axes, np.float64, keepdims=True)
    expected = centred / np.sqrt((centred**2).mean(axes, keepdims=True) + np.float32(1e-5))
    y = run("LayerNormalization", x, np.ones(x.shape[axis:], dtype), axis=axis, epsilon=1e-5)
    np.testing.assert_allclose(y, expected, atol=error)


@pytest.mark.parametrize(("dtype", "error"), [("f4", 1e-6), ("f8", 1e-14)])
@pytest.mark.parametrize("opset", [7, 11, 13])
def test_softmax_flattens_before_opset_13(dtype, error, opset):
    x = normal(2, 3, 4).astype(dtype)
    for axis in None, 0, 1, -1:
        first = ((-1 if opset >= 13 else 1) if axis is None else axis) % 3
        axes = (first,) if opset >= 13 else tuple(range(first, 3))
        shares = np.exp(x, dtype="f8") / np.exp(x, dtype="f8").sum(axes, keepdims=True)
        hard = x == x.max(axes, keepdims=True)
        for op, expected in ("Softmax", shares), ("LogSoftmax", np.log(shares)), ("Hardmax", hard):
            np.testing.assert_allclose(run(op, x, opset=opset, axis=axis), expected, atol=error)


FUNCTIONS = {
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Celu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Sign": np.sign,
}


@pytest.mark.parametrize("op", FUNCTIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_decomposed_functions_are_accurate_from_tiny_to_huge(op, dtype):
    info = np.finfo(dtype)
    sizes = dtype([0, 1e-30, 1e-6, 0.3, 1, 1 + 1e-6, 5, 60, 89, 1e25, info.max, np.inf, np.nan])
    x = np.concatenate([sizes, -sizes])
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[op](x.astype(np.float64)).astype(dtype)
    np.testing.assert_allclose(run(op, x), expected, 8 * info.eps, info.tiny, strict=True)


@pytest.mark.parametrize("dtype", ["i4", "i8", "u8", "f8"])
def test_products_of_other_types_are_exact(dtype):
    a, b, c = (np.arange(np.prod(s)).reshape(s).astype(dtype) for s in ((2, 3), (4, 3), (4,)))
    a[0, 0] = 2**24 + 1 if dtype == "i4" else 2**44 + 1
    for y in both_ways("Gemm", a, b, c, transB=1, alpha=2.0, beta=3.0):
        np.testing.assert_array_equal(y, 2 * a @ b.T + 3 * c, strict=True)
    np.testing.assert_array_equal(run("MatMul", a, b[1]), a @ b[1], strict=True)


@pytest.mark.parametrize(("aligned", "edge"), [(0, 2 / 3), (1, 1)])
def test_affine_grid_keeps_a_batch_of_one(aligned, edge):
    theta = normal(1, 2, 3)
    xs, ys = np.meshgrid([-edge, 0, edge], [-1, 1] if aligned else [-0.5, 0.5])
    expected = np.stack([xs, ys, np.ones_like(xs)], -1) @ theta[0].T
    for y in both_ways("AffineGrid", theta, ints(1, 5, 2, 3), align_corners=aligned):
        np.testing.assert_allclose(y, expected[None].astype("f4"), atol=1e-6, strict=True)


def test_dropout_runs_unless_it_would_drop():
    x, half, zero = normal(4), np.array(0.5, "f4"), np.array(0, "f4")
    dropout = convert("Dropout", [x, half, np.array(True)])
    np.testing.assert_array_equal(dropout(x, half, np.array(False)), x)
    np.testing.assert_array_equal(dropout(x, zero, np.array(True)), x)
    with pytest.raises(mslite.Error, match="dropping at random"):
        dropout(x, half, np.array(True))
