"""How much each layer's rounding disturbs the model's answers.

To first order, an error `e` in a layer's result moves a random projection of the answers by
`g . e`, where `g` is that projection's gradient. So one backward pass serves all the layers.
"""

import numpy as np

from mslite._dtypes import DType
from mslite._progress import tracked
from mslite.errors import Error
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Port, Value
from mslite.ir.terms import Term
from mslite.ir.transforms.autodiff import pull_back
from mslite.ir.transforms.inlining import inline, same_inputs
from mslite.ir.transforms.markers import lower_markers
from mslite.lossy.answers import answers
from mslite.lossy.running import Program
from mslite.quant.emission import Calibrated, on_grid, stored
from mslite.quant.fitting import round_weights
from mslite.quant.layers import Layer
from mslite.quant.placement import Mode, Modes, place

_SAMPLES = 16


def sensitivities(calibrated: Calibrated, modes: Modes) -> dict[Layer, float]:
    """Each layer's share of the squared error in the answers, up to a common factor."""
    try:
        found = _measure(calibrated, modes, by_gradient=True)
        if np.isfinite(found).all() and found.any():
            return dict(zip(modes, found.tolist(), strict=True))
    except Error:  # Some operator has no gradient.
        pass
    found = np.nan_to_num(_measure(calibrated, modes, by_gradient=False), nan=1, posinf=1)
    return dict(zip(modes, found.tolist(), strict=True))


def _measure(calibrated: Calibrated, modes: Modes, by_gradient: bool) -> np.ndarray:
    """Without gradients, each error counts relative to its own layer's result."""
    assert calibrated.examples
    graph, build = calibrated.equalized.graph, Builder()
    outputs = answers(graph) or [p.value for p in graph.outputs if p.value.dtype.is_float]
    wanted = [*(layer.y for layer in modes), *outputs]
    inputs = same_inputs(build, graph)
    results = inline(build, Graph(graph.inputs, graph.nodes, [Port("", y) for y in wanted]), inputs)
    ys, outputs = results[: len(modes)], results[len(modes) :]
    forward = build.finish([Port("", y) for y in outputs]).nodes
    # Where a layer reads a result, rounding that is the reader's doing.
    in_bytes = place(graph, modes, calibrated.barred).made - {layer.x for layer in modes}
    errors = [
        _rounded(build, calibrated, layer, mode, y, layer.y in in_bytes) - Term(build, y)
        for (layer, mode), y in zip(modes.items(), ys, strict=True)
    ]
    shapes = Program(build.finish([Port("", build(ops.Shape(), y)) for y in outputs]))
    if by_gradient:
        seeds = {y: build.input("", y.type) for y in outputs}
        gradients = pull_back(build, forward, seeds, ys)
        # Positions count as independent, which makes a few samples enough.
        moves = [
            (e * Term(build, g)).sum(e.rank - 1) for e, g in zip(errors, gradients, strict=True)
        ]
        scores = list(map(_power, moves))
    else:
        scores = [_power(e) / _power(Term(build, y)) for e, y in zip(errors, ys, strict=True)]
    program = Program(lower_markers(build.finish([Port("", x.value) for x in scores])))

    random, total, examples = np.random.default_rng(0), np.zeros(len(modes)), calibrated.examples
    for example in tracked(examples[:_SAMPLES], len(examples[:_SAMPLES]), "Weighing the layers"):
        sizes = zip(shapes(example.inputs), outputs, strict=True) if by_gradient else ()
        probes = [random.choice([-1, 1], shape).astype(y.dtype.numpy) for shape, y in sizes]
        total += [x.item() for x in program([*example.inputs, *probes])]
    return total


def _power(x: Term) -> Term:
    return (x * x).sum(*range(x.rank)).cast(DType.FLOAT32)


def _rounded(
    build: Builder, calibrated: Calibrated, layer: Layer, mode: Mode, y: Value, gives_bytes: bool
) -> Term:
    """The layer's result `y` again, with this layer alone quantized."""
    assert y.producer
    x, _, *ending = y.producer.inputs
    assert x
    is_static = mode is Mode.STATIC
    x = on_grid(build, x, calibrated.grid(layer.x)) if is_static else build(ops.RoundRows(), x)
    rounded = round_weights(layer, calibrated.weight_limit(layer))
    y = build(layer.node.op, x, build(ops.Dequantize(), *stored(build, layer, rounded)), *ending)
    return Term(build, on_grid(build, y, calibrated.grid(layer.y)) if gives_bytes else y)
