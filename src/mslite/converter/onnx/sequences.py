"""Sequences and optionals inside a graph. They are resolved to operations on their tensors."""

from collections.abc import Sequence

from mslite._dtypes import DType
from mslite.converter.node_errors import NodeError, normal_axis
from mslite.converter.onnx.held import Absent, Growing, Held, Listed, Stacked
from mslite.converter.onnx.movement import slice_axis, split_by, without_axes
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.converter.onnx.scope import Scope
from mslite.converter.onnx.subgraph import tensors
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value

# A longer axis is split into a `Stacked`, which costs no node for each part.
_MAX_LISTED_ROWS = 256
_FIX_SHAPES = "if a size decides it, fix the model's input shapes with --input-shape"


def stack(build: Builder, items: Sequence[Value], axis: int = 0) -> Value:
    parts = (build.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in items)
    return build(ops.Concat(axis=axis), *parts)


def extended(build: Builder, sequence: Held, rows: Value) -> Stacked:
    if sequence == Listed(()):
        return Stacked(rows)
    return Stacked(build(ops.Concat(axis=0), _rows(build, sequence), rows))


def _sequence(held: Held) -> Listed | Stacked:
    if isinstance(held, Growing):
        raise NodeError("a sequence that a loop carries can only be appended to")
    if not isinstance(held, Listed | Stacked):
        raise NodeError("the input is not a sequence")
    return held


def _rows(build: Builder, held: Held) -> Value:
    sequence = _sequence(held)
    if isinstance(sequence, Stacked):
        return sequence.rows
    shapes = [item.shape for item in sequence.items]
    if not shapes:
        raise NodeError("the sequence is empty")
    if not all(len(s) == len(shapes[0]) and all(map(dims.may_equal, s, shapes[0])) for s in shapes):
        raise NodeError("a sequence whose length or index is dynamic needs tensors of one shape")
    return stack(build, sequence.items)


def _items(node: OnnxNode, held: Held) -> list[Value]:
    sequence, build = _sequence(held), node.scope.build
    if isinstance(sequence, Listed):
        node.scope.model.budget.spend(len(sequence.items) // _MAX_LISTED_ROWS)
        return list(sequence.items)
    count = sequence.rows.shape[0]
    if not isinstance(count, int):
        raise NodeError("the sequence's length is not known at conversion", _FIX_SHAPES)
    node.scope.model.budget.spend(count)
    indices = (build.constant(index, DType.INT64) for index in range(count))
    return [build(ops.Gather(axis=0), sequence.rows, index) for index in indices]


def _position(node: OnnxNode, index: int, default: int, length: int, last: int) -> int:
    (position,) = node.integers("position", index) or [default]
    if not -length <= position <= last:
        raise NodeError(f"position {position} does not exist in a sequence of {length}")
    return position


@importer("SequenceConstruct", "SequenceEmpty")
def construct(build: Builder, node: OnnxNode) -> list[Held]:
    node.ignore("dtype")
    return [Listed(tuple(node.operands))]


@importer("SequenceLength")
def length(build: Builder, node: OnnxNode) -> Value:
    sequence = _sequence(node.held(0))
    count = len(sequence.items) if isinstance(sequence, Listed) else sequence.rows.shape[0]
    return build.reshape(build.sizes([count]), ())


@importer("SequenceAt")
def at(build: Builder, node: OnnxNode) -> Value:
    sequence = _sequence(node.held(0))
    if isinstance(sequence, Listed) and node[1].type.known_integers():
        count = len(sequence.items)
        return sequence.items[_position(node, 1, 0, count, count - 1)]
    return build(ops.Gather(axis=0), _rows(build, sequence), build.reshape(node[1], ()))


@importer("SequenceInsert")
def insert(build: Builder, node: OnnxNode) -> list[Held]:
    sequence, x = node.held(0), node[1]
    if isinstance(sequence, Growing) and not node.optional(2):
        return [Growing(sequence.carried_index, (*sequence.appended, x))]
    if isinstance(sequence, Stacked) and not node.optional(2):
        return [extended(build, sequence, stack(build, [x]))]
    items = _items(node, sequence)
    items.insert(_position(node, 2, len(items), len(items), len(items)), x)
    return [Listed(tuple(items))]


@importer("SequenceErase")
def erase(build: Builder, node: OnnxNode) -> list[Held]:
    items = _items(node, node.held(0))
    del items[_position(node, 1, -1, len(items), len(items) - 1)]
    return [Listed(tuple(items))]


@importer("SplitToSequence")
def split(build: Builder, node: OnnxNode) -> list[Held]:
    x, lengths, keeps_axis = node[0], node.optional(1), node.attribute("keepdims", 1)
    axis = node.axis(x.rank, 0)
    size = x.shape[axis]
    if lengths and lengths.rank:
        if not isinstance(lengths.type.size, int):
            raise NodeError("the number of parts is not known at conversion", _FIX_SHAPES)
        node.scope.model.budget.spend(lengths.type.size)
        return [Listed(tuple(split_by(build, x, axis, lengths, lengths.type.size)))]
    (part,) = node.integers("split", 1) or [1]
    if part < 1:
        raise NodeError(f"a part cannot have the length {part}")
    if part == 1 and not (isinstance(size, int) and size <= _MAX_LISTED_ROWS):
        rows = build.transpose(x, [axis, *(other for other in range(x.rank) if other != axis)])
        kept = (size, *x.shape[:axis], 1, *x.shape[axis + 1 :])
        return [Stacked(build.reshape(rows, kept) if keeps_axis or lengths else rows)]
    if not isinstance(size, int):
        raise NodeError("the number of parts is not known at conversion", _FIX_SHAPES)
    node.scope.model.budget.spend(size // part)
    parts = [slice_axis(build, x, axis, start, start + part) for start in range(0, size, part)]
    if not (keeps_axis or lengths):
        parts = [without_axes(build, y, [axis]) for y in parts]
    return [Listed(tuple(parts))]


@importer("ConcatFromSequence")
def concat(build: Builder, node: OnnxNode) -> Value:
    sequence, adds_axis = _sequence(node.held(0)), bool(node.attribute("new_axis", 0))
    if isinstance(sequence, Listed) and sequence.items:
        axis = normal_axis(node.attribute("axis"), sequence.items[0].rank + adds_axis)
        if adds_axis:
            return stack(build, sequence.items, axis)
        return build(ops.Concat(axis=axis), *sequence.items)
    rows = _rows(build, sequence)
    axis, order = node.axis(rows.rank - 1 + adds_axis), list(range(1, rows.rank))
    y = build.transpose(rows, [*order[:axis], 0, *order[axis:]])
    if adds_axis:
        return y
    joined = y.shape[axis] * y.shape[axis + 1]
    return build.reshape(y, (*y.shape[:axis], joined, *y.shape[axis + 2 :]))


@importer("SequenceMap")
def map_node(build: Builder, node: OnnxNode) -> list[Held]:
    body, count = node.attribute("body"), len(_items(node, node.held(0)))
    given = (node.held(index) for index in range(len(node.inputs)))
    columns = [[x] * count if isinstance(x, Value) else _items(node, x) for x in given]
    rows = []
    for arguments in zip(*columns, strict=True):
        scope = Scope(node.scope.model, build, node.scope.lookup)
        scope.values.update(zip((info.name for info in body.input), arguments, strict=True))
        rows.append(tensors(scope.run(body)))
    return [Listed(tuple(row[index] for row in rows)) for index in range(len(body.output))]


@importer("Optional")
def optional(build: Builder, node: OnnxNode) -> list[Held]:
    node.ignore("type")
    return [node.held(0)]


@importer("OptionalHasElement")
def has_element(build: Builder, node: OnnxNode) -> Value:
    return build.constant(node.held(0) != Absent())


@importer("OptionalGetElement")
def get_element(build: Builder, node: OnnxNode) -> list[Held]:
    if node.held(0) == Absent():
        raise NodeError("the optional is empty")
    return [node.held(0)]
