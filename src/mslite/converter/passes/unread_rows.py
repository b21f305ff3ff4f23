"""Computes only the first or the last row of tensors whose other rows nothing reads.

A classifier reads one token of its last layer, so the products there need one row. This is no
rule, because a residual has several readers, and all of them must agree.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Node, Value


class Row(NamedTuple):
    """`end` is 0 or -1, which also suit an operand that turns out to be broadcast."""

    axis: int
    end: int


Needs = Sequence[Row | None]
"""For each input of a node, the row that it needs, or None for all of it."""


def skip_unread_rows(graph: Graph) -> Graph:
    wanted: dict[Value, Row | None] = {port.value: None for port in graph.outputs}
    narrowed: dict[Node, Needs] = {}
    for node in reversed(graph.nodes):
        row = wanted.get(node.outputs[0]) if len(node.outputs) == 1 else None
        needs = _needs(node, row) if row else None
        if needs:
            narrowed[node] = needs
        for x, need in zip(node.inputs, _padded(needs or [_picked(node)], node), strict=True):
            if x:
                wanted[x] = need if wanted.get(x, need) == need else None
    if not any(isinstance(node.op, ops.MatMul) for node in narrowed):
        return graph
    return _rebuilt(graph, narrowed, wanted)


def _padded(needs: Needs, node: Node) -> Needs:
    return [*needs, *[None] * len(node.inputs)][: len(node.inputs)]


def _picked(node: Node) -> Row | None:
    """The row of its first input that a Gather or a Slice takes."""
    op, numbers = node.op, [x.data for x in node.operands[1:]]
    if not isinstance(op, ops.Gather | ops.Slice) or any(x is None or x.size != 1 for x in numbers):
        return None
    axis, index = (
        op.axis if isinstance(op, ops.Gather) else op.axes[0],
        np.asarray(numbers[0]).item(),
    )
    size = node.operands[0].shape[axis]
    if size == 1 or (isinstance(op, ops.Slice) and node.outputs[0].shape[axis] != 1):
        return None
    return Row(axis, 0) if index == 0 else Row(axis, -1) if index in (-1, size - 1) else None


def _needs(node: Node, row: Row) -> Needs | None:
    """None if one row of the result cannot be computed alone."""
    op, x, y = node.op, node.inputs[0] if node.inputs else None, node.outputs[0]

    def broadcast(operand: Value | None) -> Row | None:
        axis = row.axis - y.rank + operand.rank if operand else -1
        return Row(axis, row.end) if operand and axis >= 0 and operand.shape[axis] != 1 else None

    is_inner = row.axis == y.rank - 1
    if isinstance(op, ops.Broadcasting):
        return list(map(broadcast, node.inputs))
    if isinstance(op, ops.LayerNorm | ops.Softmax | ops.RoundRows) and not is_inner:
        return [row]
    if isinstance(op, ops.MatMul) and not (is_inner or op.transpose_a):
        return [row, None, None, row] if node.operands[1].rank == 2 else None
    if isinstance(op, ops.Attention) and row.axis == 3 - op.head_axes[3]:
        return [Row(3 - op.head_axes[0], row.end), None, None, Row(2, row.end)]
    if isinstance(op, ops.Transpose):
        return [Row(op.order[row.axis], row.end)]
    if isinstance(op, ops.Reshape) and x:
        others = [*y.shape[: row.axis], *y.shape[row.axis + 1 :]]
        if 0 in others or sum(not isinstance(size, int) for size in others) > 1:
            return None
        for axis in range(x.rank):
            if all(
                dims.product(x.shape[: axis + more]) == dims.product(y.shape[: row.axis + more])
                for more in (0, 1)
            ):
                return [Row(axis, row.end)]
    return None


def _rebuilt(graph: Graph, narrowed: dict[Node, Needs], wanted: dict[Value, Row | None]) -> Graph:
    build = Builder()
    new = {p.value: build.input(p.name, p.value.type, p.axis_names, p.state) for p in graph.inputs}

    def compute(node: Node, needs: Needs) -> Sequence[Value]:
        pairs = zip(node.inputs, _padded(needs, node), strict=True)
        return build.emit(node.op, [x and take(x, need) for x, need in pairs])

    @cache
    def take(x: Value, row: Row | None) -> Value:
        if row is None or x.producer in narrowed:
            return new.get(x, x)
        # An integer layer is found by the rounding just before it.
        rounds = x.producer and isinstance(x.producer.op, ops.Dequantize | ops.RoundRows)
        if x.producer and rounds and (needs := _needs(x.producer, row)):
            return compute(x.producer, needs)[0]
        return build(ops.Gather(axis=row.axis), new.get(x, x), build.constant([row.end]))

    for node in graph.nodes:
        build.source, y = node.source, node.outputs[0]
        if node in narrowed and isinstance(node.op, ops.Reshape) and (row := wanted[y]):
            shape = [1 if axis == row.axis else size for axis, size in enumerate(y.shape)]
            sizes = build.constant([size if isinstance(size, int) else -1 for size in shape])
            new[y] = build(node.op, take(node.operands[0], narrowed[node][0]), sizes)
        elif node in narrowed:
            (new[y],) = compute(node, narrowed[node])
        elif node.inputs and node.inputs[0] and node.inputs[0].producer in narrowed:
            x = new[node.inputs[0]]
            is_gather = isinstance(node.op, ops.Gather)
            new[y] = (
                build(node.op, x, build.constant(np.zeros_like(node.operands[1].data)))
                if is_gather
                else x
            )
        else:
            for old, value in zip(node.outputs, compute(node, []), strict=True):
                new[old], value.name = value, old.name
    outputs = [replace(port, value=new.get(port.value, port.value)) for port in graph.outputs]
    return build.finish(outputs, graph.name)
