"""Counts a graph's multiply-adds, as it is and with fewer units in each group."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mslite.errors import Error
from mslite.ir import operators as ops
from mslite.ir.graph import Graph, Node, Port, Value
from mslite.ir.types import Array
from mslite.lossy.running import Program
from mslite.prune.coupling import Coupling
from mslite.prune.layers import filters_of, loses_whole_groups

_COUNTED = ops.Linear | ops.Attention
_PER_LAYER, _PER_WEIGHT = 3e7, 30
_FEWEST_SAMPLES, _MOST_SAMPLES = 64, 2048
# Without samples: a batch of one, and these for the other dynamic sizes, in turn.
_GUESSES_FOR_IMAGES, _GUESSES = (224, 64, 32, 1), (128, 32, 16000, 1)


class Costs:
    """For the mean of some samples. The layers of a branch or a loop count once."""

    def __init__(self, graph: Graph, coupling: Coupling, samples: Sequence[list[Array]]) -> None:
        nodes = [node for node in graph.all_nodes() if isinstance(node.op, _COUNTED)]
        runs = self._runs = _shapes(graph, samples)
        self._whole = np.array([np.mean([_count(node, x) for x in runs]) for node in nodes])
        self.total = float(self._whole.sum())
        weights = sum(filters_of(node).size for node in coupling.layers)
        self.effort = self.total + _PER_LAYER * len(nodes) + _PER_WEIGHT * weights
        """What recovery spends on a sample, with its overheads as multiply-adds too."""
        # The share of each node's input and output channels that one unit of a group is.
        self._shares = np.zeros((2, len(coupling.groups), len(nodes)))
        layers = set(coupling.layers)
        for column, node in enumerate(nodes):
            mixes = node in layers and not loses_whole_groups(node)
            for side, x in enumerate([node.outputs[0], node.operands[0]][: 1 + mixes]):
                if x in coupling.channels:
                    widths = [group.widths.get(x, 0) for group in coupling.groups]
                    self._shares[side, :, column] = np.divide(
                        widths, len(coupling.channels[x].units)
                    )

    def affordable_samples(self, work: float) -> int:
        return int(np.clip(work / self.effort, _FEWEST_SAMPLES, _MOST_SAMPLES))

    def elements(self, x: Value) -> float:
        """The size of a layer's input or output."""
        return float(np.mean([math.prod(_shape(x, run)) for run in self._runs]))

    def after(self, removed: Array) -> Array:
        """What is left when each group has lost so many units. `removed` may have several rows."""
        outputs, inputs = 1 - removed @ self._shares
        return np.asarray((outputs * inputs) @ self._whole)


def _shape(x: Value, measured: Mapping[Value, Sequence[int]]) -> Sequence[int]:
    return measured.get(x) or [n if isinstance(n, int) else 1 for n in x.shape]


def _count(node: Node, measured: Mapping[Value, Sequence[int]]) -> int:
    a, b, y = (_shape(x, measured) for x in (*node.operands[:2], node.outputs[0]))
    op: Any = node.op
    if isinstance(op, ops.Attention):
        return math.prod(y[:3]) * b[3 - op.head_axes[1]] * (a[3] + y[3])
    return math.prod(y) * (math.prod(b[1:]) if isinstance(op, ops.Conv) else a[-1 - op.transpose_a])


def _shapes(graph: Graph, samples: Sequence[list[Array]]) -> list[dict[Value, list[int]]]:
    """The shapes of the dynamic tensors that are counted, in each run."""
    counted = [node for node in graph.nodes if isinstance(node.op, _COUNTED)]
    values = dict.fromkeys(x for node in counted for x in (*node.operands[:2], node.outputs[0]))
    dynamic = [x for x in values if not isinstance(x.type.size, int)]
    if not dynamic:
        return [{}]
    sizes = [Value(ops.Shape().infer(x.type)) for x in dynamic]
    asking = [Node(ops.Shape(), (x,), (y,)) for x, y in zip(dynamic, sizes, strict=True)]
    # With the outputs too, sizes that the model cannot run at are refused.
    outputs = [*(Port("", y) for y in sizes), *graph.outputs]
    program = Program(Graph(graph.inputs, graph.nodes + asking, outputs))

    def measure(inputs: list[Array]) -> dict[Value, list[int]]:
        return {x: shape.tolist() for x, shape in zip(dynamic, program(inputs), strict=False)}

    if samples:
        return list(map(measure, samples))
    has_image = any(port.value.rank > 2 for port in graph.inputs)
    for guess in _GUESSES_FOR_IMAGES if has_image else _GUESSES:
        try:
            return [measure([_zeros(port.value, guess) for port in graph.inputs])]
        except Error:
            continue
    raise Error(
        "--prune cannot count the multiply-adds, which depend on the inputs' sizes",
        "give --calibration or --input-shape",
    )


def _zeros(x: Value, guess: int) -> Array:
    is_picture = x.rank == 3 and x.dtype.numpy == np.uint8
    sizes = [guess if is_picture else 1, *[guess] * x.rank]
    shape = [n if isinstance(n, int) else size for n, size in zip(x.shape, sizes, strict=False)]
    return np.zeros(shape, x.dtype.numpy)
