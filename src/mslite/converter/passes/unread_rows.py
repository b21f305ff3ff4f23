"""Computes only the first or the last row of tensors whose other rows nothing reads.

A classifier reads one token of its last layer, so the products there need one row. This is no
rule, because a residual has several readers, and all of them must agree.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np

from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Node, Value
from mslite.ir.transforms.inlining import same_inputs


class Row(NamedTuple):
    """One index of `axis`: 0 or -1, which also suit an operand that turns out to be broadcast."""

    axis: int
    end: int


Needs = Sequence[Row | None]
"""For a node's leading inputs, the row that it needs, or None for all. It needs all of the rest."""


def skip_unread_rows(graph: Graph) -> Graph:
    wanted: dict[Value, Row | None] = {port.value: None for port in graph.outputs}
    narrowed: dict[Node, Needs] = {}
    for node in reversed(graph.nodes):
        row = wanted.get(node.outputs[0]) if len(node.outputs) == 1 else None
        needs = _needs(node, row) if row else None
        if needs:
            narrowed[node] = needs
        for x, need in _with_inputs(node, needs or [_picked(node)]):
            if x:  # Readers that disagree need all of it.
                wanted[x] = need if wanted.get(x, need) == need else None
    for node in graph.nodes:
        # A layer runs in integers only if nothing stands between it and its rounding.
        if isinstance(node.op, ops.Quantize) and _follows_whole_layer(node, narrowed):
            narrowed.pop(node, None)
    if not any(isinstance(node.op, ops.MatMul) for node in narrowed):
        return graph
    return _rebuilt(graph, narrowed, wanted)


def _with_inputs(node: Node, needs: Needs) -> Iterator[tuple[Value | None, Row | None]]:
    return zip(node.inputs, chain(needs, repeat(None)), strict=False)


def _follows_whole_layer(node: Node, narrowed: dict[Node, Needs]) -> bool:
    producers = [x.producer for x in node.operands]
    return producers[0] is not None and narrowed.keys().isdisjoint(producers)


def _picked(node: Node) -> Row | None:
    """The row of its first input that a Gather or a Slice takes."""
    op, numbers = node.op, [x.data for x in node.operands[1:]]
    if not isinstance(op, ops.Gather | ops.Slice) or any(x is None or x.size != 1 for x in numbers):
        return None
    axis = op.axis if isinstance(op, ops.Gather) else op.axes[0]
    index, size = np.asarray(numbers[0]).item(), node.operands[0].shape[axis]
    if size == 1 or (isinstance(op, ops.Slice) and node.outputs[0].shape[axis] != 1):
        return None
    return Row(axis, 0) if index == 0 else Row(axis, -1) if index in (-1, size - 1) else None


def _needs(node: Node, row: Row) -> Needs | None:
    """None if one row of the result cannot be computed alone."""
    y = node.outputs[0]
    is_last_axis = row.axis == y.rank - 1
    match node.op:
        case ops.Broadcasting():
            return [_before_broadcast(x, y, row) for x in node.operands]
        case ops.LayerNorm() | ops.Softmax() | ops.RoundRows() if not is_last_axis:
            return [row]
        case ops.MatMul(transpose_a=False) if not is_last_axis and node.operands[1].rank == 2:
            return [row, None, None, row]  # The input and the residual.
        case ops.Attention(head_axes=heads) if row.axis == 3 - heads[3]:
            # The queries and the mask. Of axes 1 and 2, tokens have the one that heads do not.
            return [Row(3 - heads[0], row.end), None, None, Row(2, row.end)]
        case ops.Transpose(order=order):
            return [Row(order[row.axis], row.end)]
        case ops.Reshape():
            return _before_reshape(node.operands[0], y, row)
    return None


def _before_broadcast(x: Value, y: Value, row: Row) -> Row | None:
    axis = row.axis - y.rank + x.rank
    return Row(axis, row.end) if axis >= 0 and x.shape[axis] != 1 else None


def _before_reshape(x: Value, y: Value, row: Row) -> Needs | None:
    """The axis must come through whole."""
    others = [*y.shape[: row.axis], *y.shape[row.axis + 1 :]]
    if 0 in others or sum(not isinstance(size, int) for size in others) > 1:
        return None  # A -1 could not stand for the sizes of the row.
    before, size = dims.product(y.shape[: row.axis]), y.shape[row.axis]
    for axis in range(x.rank):
        if dims.product(x.shape[:axis]) == before and x.shape[axis] == size:
            return [Row(axis, row.end)]
    return None


def _rebuilt(graph: Graph, narrowed: dict[Node, Needs], wanted: dict[Value, Row | None]) -> Graph:
    """A narrowed result keeps its rank. It loses its name, by which checks compare whole ones."""
    build = Builder()
    new = dict(zip((port.value for port in graph.inputs), same_inputs(build, graph), strict=True))

    def compute(node: Node, needs: Needs) -> Sequence[Value]:
        return build.emit(node.op, [x and take(x, need) for x, need in _with_inputs(node, needs)])

    @cache
    def take(x: Value, row: Row | None) -> Value:
        if row is None or x.producer in narrowed:
            return new.get(x, x)
        # An integer layer is found by the rounding just before it.
        rounds = x.producer and isinstance(x.producer.op, ops.Dequantize | ops.RoundRows)
        if x.producer and rounds and (needs := _needs(x.producer, row)):
            return compute(x.producer, needs)[0]
        return build(ops.Gather(axis=row.axis), new.get(x, x), build.sizes([row.end]))

    for node in graph.nodes:
        build.source, y = node.source, node.outputs[0]
        if node in narrowed and isinstance(node.op, ops.Reshape) and (row := wanted[y]):
            shape = [1 if axis == row.axis else size for axis, size in enumerate(y.shape)]
            sizes = build.sizes([size if isinstance(size, int) else -1 for size in shape])
            new[y] = build(node.op, take(node.operands[0], narrowed[node][0]), sizes)
        elif node in narrowed:
            (new[y],) = compute(node, narrowed[node])
        elif _picked(node) and node.operands[0].producer in narrowed:
            new[y] = new[node.operands[0]]
            if isinstance(node.op, ops.Gather):  # The shape of its index decides the result's rank.
                first = build.constant(np.zeros_like(node.operands[1].data))
                new[y] = build(node.op, new[y], first)
        else:
            for old, value in zip(node.outputs, compute(node, []), strict=True):
                new[old], value.name = value, old.name
    outputs = [replace(port, value=new.get(port.value, port.value)) for port in graph.outputs]
    return build.finish(outputs, graph.name)
