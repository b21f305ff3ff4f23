"""What a gradient costs: the memory that recomputing saves, and the work of a recurrence."""

import numpy as np
import pytest
from support.derivatives import backward, optimized, trace
from support.models import native_model, normal
from support.operator_cases import recurrent, region

from mslite.ir import operators as ops
from mslite.ir.evaluate import evaluate
from mslite.ir.operators import control
from mslite.ir.terms import Term
from mslite.ir.transforms.autodiff import pull_back
from mslite.lite import Interpreter


def with_gradients(function):
    """A training step: the loss and its gradients in one graph."""

    def step(*inputs):
        build, loss = inputs[0].build, function(*inputs)
        seeds = {loss.value: loss.like(1).expand(*loss.shape).value}
        found = pull_back(build, list(build._nodes), seeds, [x.value for x in inputs])
        return [loss, *(Term(build, dx) for dx in found)]

    return step


def layers(x, *weights):
    for w in weights:
        x = x.apply(ops.MatMul(), w).apply(ops.Tanh())
    return x


def run_deep_network(call, dynamic):
    def loss(x, *weights):
        for at in range(0, len(weights), 6):
            x = call(layers, x, *weights[at : at + 6])
        return (x * x).sum(0, 1)

    arrays = [normal(1024, 64), *(normal(64, 64, seed=seed) / 8 for seed in range(36))]
    graph = optimized(trace(with_gradients(loss), arrays, dynamic))
    interpreter = Interpreter(native_model(graph), threads=1)
    results = interpreter.run({f"x{at}": x for at, x in enumerate(arrays)})
    return interpreter.memory.arena_bytes, list(results.values())


@pytest.mark.parametrize("dynamic", [False, True])
def test_recomputing_lowers_the_arena(dynamic):
    plain, expected = run_deep_network(lambda function, *xs: function(*xs), dynamic)
    lowered, found = run_deep_network(region, dynamic)
    activation = 1024 * 64 * 4
    assert plain >= 36 * activation
    assert lowered <= 16 * activation  # Six inputs of regions, one region's six layers, and work.
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, 1e-4, 1e-5)


def looped(xs, *others):
    return recurrent(xs, *others)[1].sum(0, 1, 2)


def unrolled(xs, h, w, b):
    for t in range(xs.shape[0]):
        x = xs.take(xs.sizes(t).reshape()) if t % 2 else xs.slice(0, t, t + 1).only()
        h = (h.apply(ops.MatMul(), w) + x + b).apply(ops.Tanh())
    return h.sum(0, 1)


def recurrence(function, length, width=8):
    arrays = [normal(length, 2, width), normal(2, width), normal(width, width), normal(width)]
    return trace(with_gradients(function), arrays), arrays


def count_work(monkeypatch, graph, arrays):
    """The size of every result, in loops too."""
    sizes = []

    def observe(node, value, result):
        sizes.append(result.size)
        return result

    monkeypatch.setattr(control, "evaluate", lambda body, inputs: evaluate(body, inputs, observe))
    evaluate(graph, arrays, observe)
    return sizes


@pytest.mark.parametrize("function", [looped, unrolled])
def test_work_is_linear_in_the_length(function, monkeypatch):
    short, long = (sum(count_work(monkeypatch, *recurrence(function, n))) for n in (20, 80))
    assert long <= 4.1 * short


def test_second_derivative_is_linear_in_the_length(monkeypatch):
    graphs = (backward(*recurrence(looped, n)) for n in (20, 80))
    short, long = (sum(count_work(monkeypatch, *pair)) for pair in graphs)
    assert long <= 4.1 * short


def test_a_loop_runs_forward_once_and_its_weights_gradient_is_one_product(monkeypatch):
    graph, arrays = recurrence(looped, 5, width=9)
    graph = optimized(graph)
    loops = [node.op for node in graph.nodes if isinstance(node.op, ops.Loop)]
    products = [sum(isinstance(n.op, ops.MatMul) for n in loop.body.nodes) for loop in loops]
    assert products == [1, 1]
    assert count_work(monkeypatch, graph, arrays).count(9 * 9) == 1
