"""Graphs from functions of terms, and their gradients checked by finite differences."""

from dataclasses import replace

import numpy as np
from support.models import native_model

from mslite._dtypes import DType
from mslite.converter.passes import PASSES
from mslite.ir import dims
from mslite.ir.builder import Builder
from mslite.ir.evaluate import evaluate
from mslite.ir.graph import Graph, Port
from mslite.ir.terms import Term
from mslite.ir.transforms.autodiff import pull_back_graph
from mslite.ir.transforms.inlining import inline
from mslite.ir.transforms.markers import drop_barriers, lower_markers
from mslite.ir.types import TensorType
from mslite.lite import Interpreter

STEP = 1e-6


def trace(function, arrays, dynamic=False):
    """With `dynamic`, each axis of each input is its own unknown."""
    build = Builder()
    shapes = [[dims.unknown() if dynamic else n for n in x.shape] for x in arrays]
    types = [TensorType(DType.of(x.dtype), tuple(s)) for x, s in zip(arrays, shapes, strict=True)]
    results = function(*(Term(build, build.input(f"x{i}", of)) for i, of in enumerate(types)))
    results = [results] if isinstance(results, Term) else results
    return build.finish([Port(f"y{i}", y.value) for i, y in enumerate(results)])


def is_float(x):
    return x.dtype.kind == "f"


def backward(graph, arrays):
    """The graph of all its float inputs' gradients, and inputs for that."""
    rng = np.random.default_rng(len(arrays))
    dys = [
        rng.standard_normal(y.shape).astype(y.dtype) for y in evaluate(graph, arrays) if is_float(y)
    ]
    return pull_back_graph(graph, list(map(is_float, arrays))), [*arrays, *dys]


def check_gradients(graph, arrays, order=2):
    """Compares each input's gradient with the slope in a random direction, up to `order`."""
    rng = np.random.default_rng(order)
    gradient, inputs = backward(graph, arrays)

    def loss(at, x):
        ys = filter(is_float, evaluate(graph, [*arrays[:at], np.asarray(x), *arrays[at + 1 :]]))
        return sum(np.sum(y * dy) for y, dy in zip(ys, inputs[len(arrays) :], strict=True))

    floats = [at for at, x in enumerate(arrays) if is_float(x)]
    for at, port, dx in zip(floats, gradient.outputs, evaluate(gradient, inputs), strict=True):
        x = arrays[at]
        assert (dx.dtype, dx.shape) == (x.dtype, x.shape)
        assert port.value.shape == graph.inputs[at].value.shape
        move = rng.standard_normal(x.shape) * STEP
        slope = (loss(at, x + move) - loss(at, x - move)) / (2 * STEP)
        np.testing.assert_allclose(np.sum(dx * move) / STEP, slope, 1e-5, 1e-6, equal_nan=False)
    if order > 1:
        check_gradients(gradient, inputs, order - 1)


def in_float64(graph):
    """The graph with float64 for every float32, which is too coarse for finite differences."""
    build = Builder()

    def wide(dtype):
        return DType.FLOAT64 if dtype == DType.FLOAT32 else dtype

    def operand(x):
        return build.constant(x.data, wide(x.dtype)) if x and x.data is not None else x

    def emit(op, inputs):
        changed = {name: in_float64(x) for name, x in vars(op).items() if isinstance(x, Graph)}
        changed |= {name: wide(x) for name, x in vars(op).items() if isinstance(x, DType)}
        return build.emit(replace(op, **changed), list(map(operand, inputs)))

    inputs = [
        build.input(p.name, replace(p.value.type, dtype=wide(p.value.dtype))) for p in graph.inputs
    ]
    return build.finish([Port("", operand(y)) for y in inline(build, graph, inputs, emit)])


def optimized(graph):
    graph = lower_markers(graph)
    for step in PASSES:
        graph = step(graph)
    return drop_barriers(graph)


def check_natively(graph, arrays):
    """The optimized graph on the runtime against the plain one's reference."""
    feeds = {port.name: x for port, x in zip(graph.inputs, arrays, strict=True)}
    results = Interpreter(native_model(optimized(graph)), threads=1).run(feeds)
    for result, expected in zip(results.values(), evaluate(graph, arrays), strict=True):
        assert result.shape == expected.shape
        np.testing.assert_allclose(result, expected, 1e-4, 1e-4 * np.abs(expected).max(initial=1))
