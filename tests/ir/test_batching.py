"""A batched graph against a Python loop over the examples."""

import numpy as np
import pytest
from support.derivatives import backward, check_gradients, check_natively, is_float, trace
from support.operator_cases import CASES

from mslite._dtypes import DType
from mslite.errors import Error
from mslite.ir import operators as ops
from mslite.ir.evaluate import EvaluationError, evaluate
from mslite.ir.operator import OPERATORS
from mslite.ir.terms import Term
from mslite.ir.transforms.batching import batch
from mslite.ir.transforms.nesting import choose, iterate

EXAMPLES = 3


def batched(graph, arrays, flags, dynamic=False):
    def function(*terms):
        build, size = terms[0].build, terms[flags.index(True)].shape[0]
        return [Term(build, y) for y in batch(build, graph, [x.value for x in terms], flags, size)]

    return trace(function, arrays, dynamic)


def stacked(x, rng):
    if not is_float(x):
        return np.stack([rng.permuted(x) if x.ndim else x - i % 2 for i in range(EXAMPLES)])
    return (x * rng.uniform(0.5, 1, (EXAMPLES, *x.shape))).astype(x.dtype)


def check_against_loop(graph, arrays, flags, dynamic=False):
    """Gives the batched graph and its inputs."""
    rng = np.random.default_rng(0)
    inputs = [stacked(x, rng) if flag else x for x, flag in zip(arrays, flags, strict=True)]
    examples = [
        evaluate(
            graph, [np.asarray(x[i]) if flag else x for x, flag in zip(inputs, flags, strict=True)]
        )
        for i in range(EXAMPLES)
    ]
    whole = batched(graph, inputs, flags, dynamic)
    for y, rows in zip(evaluate(whole, inputs), zip(*examples, strict=True), strict=True):
        np.testing.assert_allclose(y, np.stack(rows), 1e-5, 1e-6, equal_nan=False, strict=True)
    return whole, inputs


def loops_in(graph):
    return sum(isinstance(node.op, ops.Loop) for node in graph.all_nodes())


@pytest.mark.parametrize("name", CASES)
def test_each_input_alone_and_all_together(name):
    function, arrays = CASES[name]
    graph = trace(function, arrays)
    for flags in [*np.eye(len(arrays), dtype=bool).tolist(), [True] * len(arrays)]:
        whole, _ = check_against_loop(graph, arrays, flags)
        assert loops_in(whole) == loops_in(graph) or name == "slice at run time"


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("dynamic", [False, True])
def test_gradients_for_each_example_run_natively(name, dynamic):
    function, arrays = CASES[name]
    arrays = [x.astype(np.float32) if is_float(x) else x for x in arrays]
    graph, arrays = backward(trace(function, arrays, dynamic), arrays)
    flags = [dynamic or at != 1 or len(arrays) == 2 for at in range(len(arrays))]
    whole, inputs = check_against_loop(graph, arrays, flags, dynamic)
    assert dynamic or loops_in(whole) == loops_in(graph) or name == "slice at run time"
    check_natively(whole, inputs)


@pytest.mark.parametrize("name", ["if 1", "while", "nested control", "custom gradient", "region"])
def test_gradient_of_a_batch(name):
    function, arrays = CASES[name]
    graph = trace(function, arrays)
    check_gradients(*check_against_loop(graph, arrays, [at != 1 for at in range(len(arrays))]))


def test_only_these_operators_run_one_example_at_a_time():
    assert {op.__name__ for op in OPERATORS.values() if not hasattr(op, "batched")} == {
        *("Shape", "Random", "If", "Loop"),  # The walk has their rules.
        *("Iota", "NonZero", "Suppress", "IntegerConv", "IntegerMatMul", "Requantize"),
        *("QuantizedConv", "QuantizedMatMul", "ScaledConv", "ScaledMatMul", "LookUp", "IntegerSum"),
        "ResizeImage",
        "Spectrogram",
        *("Widen", "Densify"),
    }


def on_batch(function, *arrays, flags=None):
    flags = flags or [True] * len(arrays)
    arrays = list(map(np.array, arrays))
    examples = [np.asarray(x[0]) if flag else x for x, flag in zip(arrays, flags, strict=True)]
    return batched(trace(function, examples), arrays, flags), arrays


def test_an_operator_without_a_rule_runs_in_a_loop():
    graph, arrays = on_batch(lambda x: (x > 0).apply(ops.NonZero(), x.sizes(1)), [[0, 1], [1, 0]])
    assert evaluate(graph, arrays)[0].tolist() == [[[1]], [[0]]]
    check_natively(graph, arrays)


@pytest.mark.parametrize("index", [2, -3])
def test_an_index_out_of_range_does_not_reach_another_example(index):
    graph, arrays = on_batch(Term.take, np.ones((3, 2)), [0, index, 0])
    with pytest.raises(EvaluationError, match="out of bounds"):
        evaluate(graph, arrays)


@pytest.mark.parametrize("keys", [None, [7, 0], [[7, 0]] * 3])
def test_each_example_gets_its_own_random_numbers(keys):
    def draw(x, *key):
        return x + x.sizes(4).apply(ops.Random(dtype=DType.FLOAT64), *key)

    flags = [True, np.ndim(keys) == 2] if keys else [True]
    (y,) = evaluate(*on_batch(draw, np.zeros((3, 4)), *[keys] * bool(keys), flags=flags))
    assert len(np.unique(y)) == 12


def test_the_branch_not_taken_puts_no_nan_in_the_gradient():
    def root(x):
        return choose(x > 0, lambda s: [x.inside(s).apply(ops.Sqrt()).value], lambda _: [x.value])

    for x in [4.0, -1.0, 0.25], [-1.0, -2.0], [1.0, 2.0]:
        check_gradients(*on_batch(root, x))


def test_branches_of_different_shapes_are_refused():
    def either(x):
        return choose(x.sum(0) > 0, lambda s: [x.inside(s).sum(0).value], lambda _: [x.value])

    with pytest.raises(Error, match=r"differ in shape: \[1\] and \[3\]"):
        on_batch(either, np.ones((2, 3)))


def test_rows_past_an_examples_last_trip_are_zeros():
    def count(n):
        return iterate(n, [], lambda t, state: (None, state, [t + 1]))[1]

    assert evaluate(*on_batch(count, [2, 0, 3]))[0].tolist() == [[1, 2, 0], [0, 0, 0], [1, 2, 3]]


def test_values_on_the_way_may_differ_in_shape():
    def sum_of_positive(x):
        places = (x > 0).apply(ops.NonZero(), (x > 0).cast(DType.INT64).sum(0))
        return x.take(places).sum(0, 1).reshape()

    graph, arrays = on_batch(sum_of_positive, [[1.0, -1, 2], [-1, -1, 4], [-1, -1, -1]])
    assert evaluate(graph, arrays)[0].tolist() == [3, 4, 0]
    check_natively(graph, arrays)
    check_gradients(graph, arrays)


@pytest.mark.parametrize("name", ["flatten", "gather rows", "conv", "recurrent 4", "top two"])
def test_a_batch_without_examples(name):
    function, arrays = CASES[name]
    graph = trace(function, arrays)
    empty = [np.empty((0, *x.shape), x.dtype) for x in arrays]
    results = evaluate(batched(graph, empty, [True] * len(empty)), empty)
    assert [y.shape for y in results] == [(0, *y.shape) for y in evaluate(graph, arrays)]
