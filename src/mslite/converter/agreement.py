"""Whether two runs of a graph give the same results."""

from collections.abc import Sequence

import numpy as np

from mslite.ir.graph import Graph
from mslite.ir.types import Array
from mslite.lite import Interpreter, Model

# Of the tensor's largest magnitude. float16 outputs may round to the neighbouring number.
TOLERANCE, FLOAT16_TOLERANCE = 1e-4, 2e-3


def relative_error(found: Array, expected: Array) -> float:
    if found.shape != expected.shape:
        return np.inf
    return float(distance(found, expected).max(initial=0) / (_magnitude(expected) or 1))


def run_natively(model: Model, graph: Graph, inputs: Sequence[Array]) -> list[Array]:
    given = dict(zip(graph.inputs, inputs, strict=True))
    with Interpreter(model, graph=graph.name) as interpreter:
        interpreter.reset({port.name: x for port, x in given.items() if port.state})
        outputs = interpreter.run({port.name: x for port, x in given.items() if not port.state})
        states = interpreter.state
    outputs |= {port.state: states[port.name] for port in graph.inputs if port.state}
    return [outputs[port.name] for port in graph.outputs]


def _magnitude(x: Array) -> float:
    return float(np.abs(x[np.isfinite(x)].astype(np.float64)).max(initial=0))


def distance(found: Array, expected: Array) -> Array:
    """Where made-up inputs leave a function's domain, the reference's NaN proves nothing."""
    with np.errstate(all="ignore"):
        apart = np.abs(found.astype(np.float64) - expected.astype(np.float64))
        apart = np.where(np.isnan(apart), np.inf, apart)
        if expected.dtype.kind != "f":
            apart = np.maximum(apart, found != expected)
        return np.where((found == expected) | np.isnan(expected), 0, apart)


def agrees(found: Array, expected: Array, slack: float = 0) -> bool:
    if (found.shape, found.dtype) != (expected.shape, expected.dtype):
        return slack == np.inf
    ratio = FLOAT16_TOLERANCE if expected.dtype == np.float16 else TOLERANCE
    allowed = ratio * _magnitude(expected) if expected.dtype.kind == "f" else 0
    return bool((distance(found, expected) <= allowed + slack).all())
