"""Every operator's gradient against finite differences, and the conventions at kinks."""

import numpy as np
import pytest
from support.derivatives import backward, check_gradients, check_natively, is_float, trace
from support.operator_cases import CASES

from mslite.ir import operators as ops
from mslite.ir.evaluate import evaluate
from mslite.ir.operator import OPERATORS
from mslite.ir.terms import Term
from mslite.ir.transforms.autodiff import input_gradients, pull_back_graph
from mslite.ir.transforms.rounding import straight_through

each_case = pytest.mark.parametrize("name", CASES)
static_and_dynamic = pytest.mark.parametrize("dynamic", [False, True])


@each_case
@static_and_dynamic
def test_two_orders_match_finite_differences(name, dynamic):
    function, arrays = CASES[name]
    check_gradients(trace(function, arrays, dynamic), arrays)


@each_case
@static_and_dynamic
def test_optimized_gradient_runs_natively(name, dynamic):
    function, arrays = CASES[name]
    arrays = [x.astype(np.float32) if is_float(x) else x for x in arrays]
    check_natively(*backward(trace(function, arrays, dynamic), arrays))


def test_every_operator_has_a_tested_rule_or_a_reason():
    graphs = [(trace(function, arrays), arrays) for function, arrays in CASES.values()]
    first = [backward(*pair) for pair in graphs]
    met = {type(node.op) for graph, _ in graphs + first for node in graph.all_nodes()}
    met.add(ops.MaxPoolTangent)  # A second derivative, which the next test differentiates.
    met.add(ops.RoundRows)  # Straight through, which no finite difference gives.
    for op in *OPERATORS.values(), ops.Region, ops.CustomGradient, ops.Extremum, ops.StopGradient:
        has_rule = hasattr(op, "gradient") or op in input_gradients.registry
        assert has_rule != bool(op.no_gradient), op
        assert op in met or not has_rule, f"{op.__name__} needs an entry in operator_cases.py"


@pytest.mark.parametrize("name", ["max pool", "two convs", "recurrent 4", "if 0", "growing state"])
def test_third_order(name):
    function, arrays = CASES[name]
    check_gradients(trace(function, arrays), arrays, order=3)


def gradients(function, *inputs):
    arrays = [np.array(x, float) for x in inputs]
    graph = trace(function, arrays)
    ones = map(np.ones_like, evaluate(graph, arrays))
    found = evaluate(pull_back_graph(graph, [True] * len(arrays)), [*arrays, *ones])
    return [dx.tolist() for dx in found]


@pytest.mark.parametrize(
    ("function", "inputs", "expected"),
    [
        (lambda x: x.at_least(0), [[-1, 0, 1]], [[0, 0, 1]]),
        (lambda x: x.like(0).at_least(x), [[-1, 0, 1]], [[0, 0, 1]]),
        (lambda x: x.clip(0, 6), [[0, 3, 6]], [[0, 1, 0]]),
        (lambda a, b: a.at_most(b), [[1, 2], [1, 3]], [[0.5, 1], [0.5, 0]]),
        (lambda a, b: a.at_least(b), [1, 1], [0.5, 0.5]),
        (lambda x: x.where(x > 0, np.nan), [[-1, 1]], [[0, 1]]),
        (lambda x: x.apply(ops.Extremum(largest=True, of_tie=1), 0), [[-1, 0, 1]], [[0, 1, 1]]),
        (lambda x: x.apply(ops.Extremum(largest=False, of_tie=0.5), 0), [[-1, 0]], [[1, 0.5]]),
        (abs, [[-2, 0, 2]], [[-1, 0, 1]]),
        (lambda x: x.reduce(ops.Reduction.MAX, 0), [[3, 1, 3]], [[0.5, 0, 0.5]]),
        (lambda x: x.apply(ops.Pow(), 2), [[-3, 0]], [[-6, 0]]),
        (lambda x: x.apply(ops.Pow(), 0), [[-3, 0]], [[0, 0]]),
        (lambda a, b: a.apply(ops.Pow(), b), [0, 2], [0, 0]),
        (lambda x: x.apply(ops.Cumulative(axis=0, product=True)), [[2, 0, 3, 0]], [[1, 8, 0, 0]]),
        (lambda x: x * x.apply(ops.StopGradient()), [3], [3]),
    ],
)
def test_kinks_and_zeros(function, inputs, expected):
    assert gradients(function, *inputs) == expected


def test_rounding_passes_gradients_straight_through():
    def pair(x, scale):
        zero = Term(x.build, x.build.constant(np.int8(1)))
        return x.apply(ops.Quantize(low=-2, high=3), scale, zero).apply(
            ops.Dequantize(), scale, zero
        )

    arrays = [np.array([-9, 0.2, 0.8, 9]), np.array(0.5)]
    graph = straight_through(trace(pair, arrays))
    assert evaluate(graph, arrays)[0].tolist() == [-1.5, 0, 1, 1]
    dx, dscale = evaluate(pull_back_graph(graph, [True, True]), [*arrays, np.ones(4)])
    assert dx.tolist() == [0, 1, 1, 0]
    assert dscale == pytest.approx(-3 + (0 - 0.4) + (2 - 1.6) + 2)
    assert gradients(lambda x: x.apply(ops.RoundRows()), [0.3, -2]) == [[1, 1]]
