"""Which tensors are bytes, once it is decided which layers run in integers."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import Enum

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.graph import Graph, Node, Value
from mslite.quant.layers import Layer

MOVING = ops.MaxPool, ops.Reshape, ops.Transpose, ops.Slice, ops.Gather
_IN_TABLES = [DType.FLOAT32, DType.BOOL]
_SUMS = ops.Reduction.SUM, ops.Reduction.MEAN


class Mode(Enum):
    STATIC = "int8"
    """The input has one grid, from calibration."""
    DYNAMIC = "dynamic"
    """Each row of the input gets its own grid when the model runs."""


Modes = Mapping[Layer, Mode]
"""The layers that are missing stay in float."""


@dataclass(frozen=True)
class Placement:
    made: set[Value]
    """Tensors that their node makes as bytes, on a grid of their own."""
    moved: set[Value]
    """Bytes that a node only moves about, and that keep their grid."""
    entering: set[Value]
    """Floats that are rounded for the layers that read them."""


def place(graph: Graph, modes: Modes, barred: Collection[Value] = ()) -> Placement:
    """A tensor is bytes if it lies between two static layers, with only integer operators between.

    The `barred` tensors cannot be bytes.
    """
    static = {layer.node: layer for layer, mode in modes.items() if mode is Mode.STATIC}
    possible: set[Value] = set()
    # A chain of pointwise functions of one tensor is one table, with no rounding inside it.
    table_of: dict[Value, Value] = {}
    for node in graph.nodes:
        dtypes = _IN_TABLES if isinstance(node.op, ops.Pointwise) else [DType.FLOAT32]
        if len(node.outputs) != 1 or (y := node.outputs[0]) in barred or y.dtype not in dtypes:
            continue
        if node in static or (_has_integer_form(node) and possible.issuperset(_read_by(node))):
            possible.add(y)
            roots = {table_of.get(x, x) for x in _read_by(node)}
            if isinstance(node.op, ops.Pointwise) and len(roots) == 1:
                table_of[y] = roots.pop()
            elif isinstance(node.op, ops.Pointwise) and not _is_arithmetic(node):
                possible.remove(y)

    wanted = {x for layer in static.values() for x in (layer.x, layer.residual) if x} & possible
    for node in reversed(graph.nodes):
        if node not in static and not wanted.isdisjoint(node.outputs):
            y = node.outputs[0]
            if total := _clipped_arithmetic(node):
                wanted.update(_read_by(total))
            else:
                wanted.update([table_of[y]] if y in table_of else _read_by(node))
    moved = {y for y in wanted if y.producer and isinstance(y.producer.op, MOVING)}
    return Placement(wanted - moved, moved, {layer.x for layer in static.values()} - wanted)


def readers_of(graph: Graph) -> defaultdict[Value, list[Node | None]]:
    """None stands for the graph's caller. What reads only the shape is left out."""
    readers: defaultdict[Value, list[Node | None]] = defaultdict(list)
    for node in graph.nodes:
        for x in () if isinstance(node.op, ops.Shape) else node.operands:
            readers[x].append(node)
    for port in graph.outputs:
        readers[port.value].append(None)
    return readers


def _read_by(node: Node) -> list[Value]:
    """The operands that would have to be bytes."""
    if isinstance(node.op, MOVING):
        return node.operands[:1]
    if isinstance(node.op, ops.Pointwise):
        return [x for x in node.operands if x.data is None or x.data.size != 1]
    return node.operands


def _has_integer_form(node: Node) -> bool:
    if isinstance(node.op, ops.Reduce):
        return node.op.kind in _SUMS
    kinds = *MOVING, ops.Pointwise, ops.AveragePool, ops.Concat
    return isinstance(node.op, kinds) and bool(_read_by(node))


def _is_arithmetic(node: Node) -> bool:
    return isinstance(node.op, ops.Add | ops.Sub | ops.Mul)


def _clipped_arithmetic(node: Node) -> Node | None:
    """The sum or product of two tensors that `node` only clips, which one kernel does at once."""
    inner = node
    while isinstance(inner.op, ops.Max | ops.Min) and len(read := _read_by(inner)) == 1:
        assert read[0].producer
        inner = read[0].producer
    is_of_two = _is_arithmetic(inner) and len(set(_read_by(inner))) == 2
    return inner if inner is not node and is_of_two else None
