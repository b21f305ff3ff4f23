"""Runs a graph with the operators' NumPy references: the yardstick for passes and kernels."""

from collections.abc import Callable, Sequence

import numpy as np

from mslite.errors import Error
from mslite.ir.graph import Graph, Node, Value
from mslite.ir.operator import Operator, as_tuple
from mslite.ir.types import Array, OperandError, TensorType

# The reference only serves checks, where made-up inputs may ask for anything.
MAX_REFERENCE_ELEMENTS = 1 << 28
Observer = Callable[[Node, Value, Array], Array]


class EvaluationError(Error):
    """The inputs do not fit the graph."""


def apply_reference(op: Operator, inputs: Sequence[Array | None]) -> list[Array]:
    with np.errstate(all="ignore"):
        results = op.reference(*inputs)
    return [np.asarray(r) for r in as_tuple(results)]


def _result_size(node: Node, operands: Sequence[Array | None]) -> int:
    size = node.outputs[0].type.size if node.outputs and not node.subgraphs else 0
    if not isinstance(size, int):
        inferred = node.op.infer(*(x if x is None else TensorType.of(x) for x in operands))
        size = as_tuple(inferred)[0].size
    return size if isinstance(size, int) else 0


def evaluate(graph: Graph, inputs: Sequence[Array], observe: Observer | None = None) -> list[Array]:
    """The graph's outputs. `observe` sees each node's results, and may replace them."""
    arrays = {port.value: x for port, x in zip(graph.inputs, inputs, strict=True)}
    remaining = graph.count_uses()

    def take(value: Value) -> Array:
        if value.data is not None:
            return value.data
        remaining[value] -= 1
        return arrays[value] if remaining[value] else arrays.pop(value)

    for node in graph.nodes:
        operands = [take(value) if value else None for value in node.inputs]
        try:
            if _result_size(node, operands) > MAX_REFERENCE_ELEMENTS:
                raise ValueError("the result is too large to check")
            results = apply_reference(node.op, operands)
        except (OperandError, ValueError, IndexError, MemoryError) as error:
            raise EvaluationError(f"{node.op.name} '{node.source}': {error}") from None
        for value, result in zip(node.outputs, results, strict=True):
            arrays[value] = observe(node, value, result) if observe else result
    return [take(port.value) for port in graph.outputs]
