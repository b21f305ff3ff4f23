"""A part's graph for one set of input shapes: every size is a number, and none is computed."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from mslite.errors import Error
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.evaluate import apply_reference
from mslite.ir.graph import Graph, Node, Value
from mslite.ir.types import TensorType
from mslite.lite.devices.backend import require_memory, sizes


class Specializer:
    def __init__(
        self, graph: Graph, folded: Collection[Node], memory_limit: int | None = None
    ) -> None:
        self._graph, self._folded, self._memory_limit = graph, folded, memory_limit
        self._constants: dict[Value, Value] = {}
        """What no shape changes is folded once, so that a back end sees the same weights again."""

    def __call__(self, shapes: Sequence[tuple[int, ...]]) -> Graph:
        build, new, held = Builder(), dict(self._constants), 0
        for port, shape in zip(self._graph.inputs, shapes, strict=True):
            new[port.value] = build.input(port.name, TensorType(port.value.dtype, shape))
        for node in self._graph.nodes:
            if node.outputs[0] in new:
                continue
            build.source = node.source
            inputs = [x and new.get(x, x) for x in node.inputs]
            if node not in self._folded:
                new.update(zip(node.outputs, build.emit(node.op, inputs), strict=True))
                continue
            is_constant = all(x.data is not None or x in self._constants for x in node.operands)
            if self._memory_limit and not is_constant:
                (y,) = build.emit(node.op, inputs)
                held += math.prod(sizes(y)) * y.dtype.numpy.itemsize
                require_memory(held, self._memory_limit)
            results = dict(zip(node.outputs, _fold(build, node, inputs), strict=True))
            new |= results
            if is_constant:
                self._constants |= results
        return build.finish([replace(port, value=new[port.value]) for port in self._graph.outputs])


def _fold(build: Builder, node: Node, inputs: Sequence[Value | None]) -> list[Value]:
    if isinstance(node.op, ops.Shape) and inputs[0]:
        return [build.constant(np.array(inputs[0].shape, np.int64))]
    try:
        results = apply_reference(node.op, [x.data if x else None for x in inputs])
    except (ValueError, IndexError, MemoryError) as error:
        raise Error(f"{node.op.name} '{node.source}': {error}") from None
    return [build.constant(y, of.dtype) for y, of in zip(results, node.outputs, strict=True)]
