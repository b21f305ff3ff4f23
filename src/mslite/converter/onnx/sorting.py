"""ONNX's operators that order elements: TopK, Unique and NonMaxSuppression."""

from mslite._dtypes import DType
from mslite.converter.lowering import indexing, suppression
from mslite.converter.lowering.indexing import positions
from mslite.converter.lowering.loops import Capture, repeat
from mslite.converter.node_errors import NodeError, normal_axis
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value
from mslite.ir.terms import Term


@importer("TopK")
def top_k(build: Builder, node: OnnxNode) -> tuple[Value, Value]:
    node.ignore("sorted")  # Sorted is one of the orders that "unsorted" allows.
    count = node[1] if node.opset >= 10 else build.sizes([node.attribute("k")])
    axis, largest = node.axis(node[0].rank, -1), bool(node.attribute("largest", 1))
    return indexing.top_k(build, node[0], count, axis, largest)


@importer("NonMaxSuppression")
def non_max_suppression(build: Builder, node: OnnxNode) -> Value:
    boxes, scores, threshold = node[0], node[1], node.optional(4)
    if (boxes.rank, scores.rank) != (3, 3):
        raise NodeError("the boxes and the scores need three dimensions each")
    if node.attribute("center_point_box", 0):
        centres, sizes = (_take(build, boxes, build.sizes(at), 2) for at in ([0, 1], [2, 3]))
        boxes = suppression.corners_of(build, centres, sizes)
    # Exporters write "no limit" as the largest int64.
    limit = build(ops.Max(), build.reshape(node.optional(2) or build.sizes([0]), (1,)), 0)
    count = build(ops.Min(), limit, build.sizes(scores.shape[2:]))
    max_overlap = build.reshape(node.optional(3) or build.constant(0, DType.FLOAT32), ())
    candidates = threshold and build(ops.Less(), build.reshape(threshold, ()), scores)
    kept = suppression.suppress(build, boxes, scores, max_overlap, count, candidates)
    return suppression.list_kept(build, kept)


@importer("Unique")
def unique(build: Builder, node: OnnxNode) -> list[Value]:
    x, axis = node[0], node.attribute("axis", None)
    if axis is None:
        x, axis = build.reshape(x, (x.type.size,)), 0
    axis = normal_axis(axis, x.rank)
    others = [other for other in range(x.rank) if other != axis]
    length, width = x.shape[axis], dims.product(x.shape[other] for other in others)
    rows = build.reshape(build.transpose(x, [axis, *others]), (length, width))
    order = _order_rows(build, rows)
    is_first = _differs_from_previous(build, _take(build, rows, order))
    starts = indexing.true_coordinates(build, is_first)
    firsts = _take(build, order, build.reshape(starts, starts.shape[1:]))
    groups = build(ops.Cumulative(axis=0), build.cast(is_first, DType.INT64))
    inverse = _take(build, build(ops.Sub(), groups, 1), _arg_sort(build, order))
    if not node.attribute("sorted", 1):
        by_appearance = _arg_sort(build, firsts)
        firsts = _take(build, firsts, by_appearance)
        inverse = _take(build, _arg_sort(build, by_appearance), inverse)
    zeros, ones = (_filled(build, n, like) for n, like in ((0, firsts), (1, inverse)))
    counts = build(ops.Scatter(kind=ops.Update.ADD), zeros, inverse, ones)
    return [_take(build, x, firsts, axis), firsts, inverse, counts]


def _take(build: Builder, x: Value, indices: Value, axis: int = 0) -> Value:
    return build(ops.Gather(axis=axis), x, indices)


def _filled(build: Builder, number: int, like: Value) -> Value:
    return build(ops.Expand(), build.constant(number, DType.INT64), build.sizes(like.shape))


def _arg_sort(build: Builder, vector: Value) -> Value:
    return build(ops.ArgSort(), vector, build.sizes(vector.shape))


def _order_rows(build: Builder, rows: Value) -> Value:
    """The stable lexicographic order: one stable sort for each column, from the last."""
    length, width = rows.shape
    if width == 1:
        return _arg_sort(build, build.reshape(rows, (length,)))

    def by_column(turn: Term, state: list[Term], capture: Capture) -> tuple[list[Term], Term]:
        (order,) = state
        keys = capture(Term(build, rows)).take(-1 - turn, 1).take(order)
        return [order.take(Term(keys.build, _arg_sort(keys.build, keys.value)))], turn

    (order,), _ = repeat(build, width, [Term(build, positions(build, length))], by_column, ())
    return order.value


def _differs_from_previous(build: Builder, rows: Value) -> Value:
    at = positions(build, rows.shape[0])
    same = build(ops.Equal(), rows, _take(build, rows, build(ops.Sub(), at, 1)))
    all_same = build.reduce(build.cast(same, DType.UINT8), ops.Reduction.MIN, [1])
    differs = build(ops.Equal(), build.reshape(all_same, at.shape), 0)
    return build(ops.Or(), differs, build(ops.Equal(), at, 0))
