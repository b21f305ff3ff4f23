"""Types, broadcasting, extreme numbers, random numbers and mistakes."""

import itertools
import operator

import numpy as np
import pytest
from support.tensors import assert_same, traced_graph

from mslite import Error
from mslite.ir.evaluate import evaluate
from mslite.train import Tensor, grad, jit, ops, set_seed

TYPES = ["bool", "uint8", "int8", "int32", "int64", "float16", "float32", "float64"]
OPERATORS = [
    getattr(operator, name) for name in ("add", "mul", "truediv", "floordiv", "mod", "lt", "eq")
]
INF = np.inf


@pytest.mark.parametrize(("first", "second"), list(itertools.product(TYPES, [*TYPES, 3, 2.5])))
def test_operands_promote_and_broadcast_as_in_numpy(first, second):
    rng = np.random.default_rng(list(f"{first}{second}".encode()))
    shape = rng.integers(1, 4, 4)

    def operand(dtype):
        own = np.where(rng.random(4) < 0.3, 1, shape)[rng.integers(5) :]
        return np.asarray(rng.choice([-7, -2, 1, 3, 100], own)).astype(dtype)

    a, b = operand(first), operand(second) if second in TYPES else second
    tensors = Tensor(a, first), Tensor(b, second) if second in TYPES else b
    for index in rng.permutation(len(OPERATORS))[:3]:
        with np.errstate(all="ignore"):
            expected = OPERATORS[index](a, b)
        result = OPERATORS[index](*tensors)
        is_narrowed = expected.dtype == np.float64 and "float64" not in (first, second)
        assert result.dtype == (np.float32 if is_narrowed else expected.dtype)
        assert result.shape == expected.shape
        tolerance = np.finfo(result.dtype).eps if result.dtype.kind == "f" else 0
        np.testing.assert_allclose(result.numpy(), expected, tolerance)


def test_data_beside_a_float64_tensor_keeps_its_precision():
    for third in 1 / 3, [1 / 3], np.array([1 / 3]), np.float64(1 / 3):
        assert (Tensor([1.0], np.float64) * third).item() == 1 / 3
        assert (third * Tensor([1.0])).dtype == np.float32


def test_integers_compare_with_numbers_that_they_cannot_hold():
    x = Tensor([0, 255], np.uint8)
    assert [(x < 256).all(), (x > -1).all(), (x == -1).any()] == [True, True, False]


def test_a_tensor_behaves_as_a_python_object():
    x = Tensor([[1, 2], [3, 4]])
    assert {x: 1}[x] == 1
    assert x not in [None, "text"]
    assert [3 in x, 5 in x, len(x), np.iterable(x[0, 0])] == [True, False, 2, False]


def test_numpy_takes_tensors():
    x = Tensor([1.0, 2.0])
    assert grad(lambda x: np.ones(2) * np.square(x))(x).tolist() == [2, 4]
    assert (np.sum(x), np.mean(x), np.concatenate([x, x]).tolist()) == (3, 1.5, [1, 2, 1, 2])
    total = np.zeros(2)
    total += x
    assert total.tolist() == [1, 2]


def test_a_list_of_tensors_keeps_its_gradient():
    def function(x):
        return Tensor([[x[0] * 2, 1.0], [x[1], x[0]]])

    for mode in grad(function), jit(grad(function)):
        assert mode(Tensor([5.0, 7.0])).tolist() == [3, 1]


def test_a_dynamic_size_works_as_a_number():
    def function(x):
        n = x.shape[0]
        return [Tensor(y) for y in (n * 0.5, 1 / n, n**-0.5, n / 2, 0.5 + n, n - 0.5, n % 3)], x[-n]

    results = evaluate(traced_graph(function, [np.ones(4)], dynamic=True), [np.ones(4)])
    assert results == [2, 0.25, 0.5, 2, 4.5, 3.5, 1, 1]


@pytest.mark.parametrize(
    ("function", "x", "y", "dx"),
    [
        (ops.sigmoid, [-200, 0, 200], [0, 0.5, 1], [0, 0.25, 0]),
        (ops.softplus, [-200, -20, 0, 200], [0, 2.061e-9, 0.6931, 200], [0, 2.061e-9, 0.5, 1]),
        (ops.logsigmoid, [-200, 0, 200], [-200, -0.6931, 0], [1, 0.5, 0]),
        (ops.mish, [-200, 0, 200], [0, 0, 200], [0, 0.6, 1]),
        (ops.elu, [-200, 0, 200], [-1, 0, 200], [0, 1, 1]),
        (ops.relu, [-1, 0, 1], [0, 0, 1], [0, 0, 1]),
        (ops.arcsinh, [-1e30, 0, 1e-20], [-69.77, 0, 1e-20], [1e-30, 1, 1]),
        (lambda x: ops.log_softmax(x)[0], [0, 1e4, -INF], -1e4, [1, -1, 0]),
        (ops.logsumexp, [1e3, 1e3, -INF], 1000.69, [0.5, 0.5, 0]),
        (ops.logsumexp, [-INF, -INF], -INF, [0, 0]),
        (lambda x: ops.logaddexp(x[0], x[1]), [1e3, 1e3], 1000.69, [0.5, 0.5]),
        (lambda x: ops.arctan2(x[0], x[1]), [2, 0], np.pi / 2, [0, -0.5]),
        (ops.norm, [0, 0], 0, [0, 0]),
        (ops.std, [3, 3], 0, [0, 0]),
        (ops.max, [3, 1, 3], 3, [0.5, 0, 0.5]),
        (ops.prod, [2, 0, 3], 0, [0, 6, 0]),
    ],
)
def test_values_and_gradients_at_hard_points(function, x, y, dx):
    def both(x):
        return function(x), grad(function)(x)

    for mode in both, jit(both):
        for result, expected in zip(mode(Tensor(x, np.float32)), (y, dx), strict=True):
            np.testing.assert_allclose(result.numpy(), expected, 2e-4, 1e-35, equal_nan=False)


def test_infinities_and_nan():
    x = np.array([INF, -INF, np.nan, 0, 1, -1], np.float32)
    for name in "isnan", "isinf", "isfinite", "nan_to_num", "sign", "arcsinh", "sort", "max":
        assert_same([getattr(ops, name)(x)], [getattr(np, name)(x)])
    for name in "logaddexp", "isclose", "maximum", "floor_divide", "remainder", "not_equal":
        with np.errstate(all="ignore"):
            assert_same([getattr(ops, name)(x, x[:, None])], [getattr(np, name)(x, x[:, None])])


def test_empty_tensors():
    x = np.zeros((0, 3))
    for use in (
        lambda f, x: (x.sum(0), x.prod(0), x.max(1), x.any(), x.all(0), x.cumsum(0), x.T @ x),
        lambda f, x: (f.sort(x, 0), f.roll(x, 1, 0), f.pad(x, 1), x[[]], x.reshape(-1, 1)),
    ):
        for mode in use, jit(use):
            assert_same(mode(ops, Tensor(x)), use(np, x))


def test_random_numbers_follow_the_seed_alone():
    def draw():
        like = ops.zeros(4000)
        return ops.rand_like(like), ops.randn(40, 100), ops.randint(-2, 3, 4000), ops.randperm(50)

    runs = []
    for mode in draw, jit(draw):
        set_seed(3)
        runs.append([x.numpy() for _ in range(2) for x in mode()])
    assert all(map(np.array_equal, *runs))
    assert not any(map(np.array_equal, runs[0][:4], runs[0][4:]))
    uniform, normal, integers, order = runs[0][:4]
    np.testing.assert_allclose([uniform.mean(), normal.mean(), normal.std()], [0.5, 0, 1], 0, 0.05)
    np.testing.assert_allclose(np.bincount(integers + 2), [800] * 5, 0.15)
    assert sorted(order) == list(range(50))


@pytest.mark.parametrize(
    ("function", "nodes"),
    [
        (lambda x: x * 2 + 1, ["Mul", "Add"]),
        (lambda x: x**2, ["Mul"]),
        (lambda x: x @ x.T, ["Transpose", "MatMul"]),
        (lambda x: x[1:, ::2], ["Slice"]),
        (lambda x: x[:, 0], ["Gather"]),
        (lambda x: x[..., None], ["Reshape"]),
        (lambda x: x[:].reshape(2, 3).astype(np.float32), []),
        (ops.softmax, ["Softmax"]),
    ],
)
def test_graphs_have_no_needless_nodes(function, nodes):
    graph = traced_graph(function, [np.zeros((2, 3), np.float32)])
    assert [node.op.name for node in graph.nodes] == nodes


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: x + x.T, r"\[2, 3\].*\[3, 2\]"),
        (lambda x: x @ x, r"\(2, 3\) and \(2, 3\)"),
        (lambda x: x + None, "not object|NoneType"),
        (lambda x: x * "a", "not"),
        (lambda x: x & x, "float32"),
        (lambda x: (x > 0) - (x > 0), "booleans"),
        (lambda x: x.astype("uint8") + 300, "300 does not fit uint8"),
        (lambda x: x.astype("floaty"), "floaty"),
        (lambda x: x.long() ** -1, "negative powers"),
        (lambda x: x.reshape(4, -1), r"\(2, 3\) to \(4, -1\)"),
        (lambda x: x.reshape(3.0, 2), "whole number"),
        (lambda x: x.sum(2), r"axis 2 .* \(2, 3\)"),
        (lambda x: x.sum((0, -2)), "twice"),
        (lambda x: x[:0].max(), "empty"),
        (lambda x: x.squeeze(0), "not 1"),
        (lambda x: x[None].transpose(1, 2), "swapaxes"),
        (lambda x: x.broadcast_to(1, 3), r"\(2, 3\) to \(1, 3\)"),
        (lambda x: ops.concatenate([x, x.T]), r"\(2, 3\) and \(3, 2\)"),
        (lambda x: ops.stack([]), "one or more"),
        (lambda x: ops.split(x, 2, 1), "equal parts"),
        (lambda x: ops.einsum("ij,ij->k", x, x), "label"),
        (lambda x: ops.einsum("ij,jk", x, x), r"\(2, 3\), \(2, 3\)"),
        (lambda x: ops.dot(x, x), r"\(2, 3\)"),
        (lambda x: ops.pad(x, (1, 1, 1, 1)), "pair"),
        (lambda x: ops.pad(x, 1, "mirror"), "'reflect'"),
        (lambda x: ops.topk(x, 4), "k is 4"),
        (lambda x: ops.zeros(2, 3), "tuple"),
        (lambda x: ops.zeros(-1), "cannot be -1"),
        (lambda x: ops.arange(0, 3, 0), "step"),
        (lambda x: ops.randint(3, 3), "between 3 and 3"),
        (lambda x: ops.one_hot(x, 3), "integers"),
        (lambda x: x[0, 0, 0], "too many"),
        (lambda x: x[:, 3], r"index 3 .* axis 1 .* \(2, 3\)"),
        (lambda x: x[0.5], "not an index"),
        (lambda x: x[x], "must be integers"),
        (lambda x: x[:1.5], "whole number"),
        (lambda x: x[::0], "step"),
        (lambda x: x[..., ...], "ellipsis"),
        (lambda x: x[x.T > 0], r"\(3, 2\) .* \(2, 3\)"),
        (lambda x: x[[0, 1], [0, 1, 2]], r"\(2,\) and \(3,\)"),
        (lambda x: operator.setitem(x, 0, [1, 2]), r"\(2,\) to \(3,\)"),
        (lambda x: len(x[0, 0]), "no length"),
    ],
)
def test_a_mistake_is_explained_at_the_users_line(mistake, message):
    for mode in mistake, jit(mistake):
        with pytest.raises(Error, match=message) as caught:
            mode(ops.ones((2, 3)))
        assert f"{__file__}:{mistake.__code__.co_firstlineno}" in str(caught.value)
