"""ONNX's reductions."""

from collections.abc import Sequence

from mslite._dtypes import DType
from mslite.converter.lowering import axes as run_time
from mslite.converter.node_errors import normal_axis
from mslite.converter.onnx.movement import without_axes
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value
from mslite.ir.operators import Reduction

Axes = Sequence[int] | Value
_KINDS = {
    "ReduceSum": Reduction.SUM,
    "ReduceMean": Reduction.MEAN,
    "ReduceMax": Reduction.MAX,
    "ReduceMin": Reduction.MIN,
    "ReduceProd": Reduction.PRODUCT,
}


def _along(build: Builder, x: Value, kind: Reduction, axes: Axes) -> Value:
    if isinstance(axes, Value):
        return run_time.reduce(build, x, kind, axes)
    return build.reduce(x, kind, axes)


def log_sum_exp(build: Builder, x: Value, axes: Axes) -> tuple[Value, Value]:
    """A shift that keeps exp from overflowing, and the result for `x` minus that shift."""
    top = _along(build, x, Reduction.MAX, axes)
    is_finite = build(ops.Equal(), build(ops.Sub(), top, top), 0)
    shift = build(ops.Where(), is_finite, top, 0)
    shifted = build(ops.Sub(), x, shift)
    # The largest term is exactly 1, and would round tiny ones away: log1p adds it instead.
    is_top = build(ops.Equal(), shifted, 0)
    lesser = build(ops.Where(), is_top, 0, build(ops.Exp(), shifted))
    ties = build(ops.Sub(), _along(build, build.cast(is_top, x.dtype), Reduction.SUM, axes), 1)
    others = build(ops.Add(), _along(build, lesser, Reduction.SUM, axes), ties)
    return shift, build(ops.Log1p(), others)


def _reduce(build: Builder, op_type: str, x: Value, axes: Axes) -> Value:
    if op_type in _KINDS:
        number = build.cast(x, DType.UINT8) if x.dtype == DType.BOOL else x
        if op_type == "ReduceMean" and x.dtype.is_integer:  # A mean of means would round twice.
            number = build.cast(x, DType.FLOAT64)
        return _along(build, number, _KINDS[op_type], axes)
    if op_type == "ReduceL1":
        return _along(build, build(ops.Abs(), x), Reduction.SUM, axes)
    if op_type == "ReduceSumSquare":
        return _along(build, build(ops.Mul(), x, x), Reduction.SUM, axes)
    real = x if x.dtype.is_float else build.cast(x, DType.FLOAT64)
    if op_type == "ReduceL2":
        return build(ops.Sqrt(), _reduce(build, "ReduceSumSquare", real, axes))
    if op_type == "ReduceLogSum":
        return build(ops.Log(), _along(build, real, Reduction.SUM, axes))
    return build(ops.Add(), *log_sum_exp(build, real, axes))


@importer(*_KINDS, "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp")
def reduce_node(build: Builder, node: OnnxNode) -> Value:
    x, keeps_all = node[0], node.attribute("noop_with_empty_axes", 0)
    listed = node.axes(1) or range(0 if keeps_all else x.rank)
    axes = listed if isinstance(listed, Value) else [normal_axis(a, x.rank) for a in listed]
    y = build.cast(_reduce(build, node.op_type, x, axes), x.dtype)
    return y if node.attribute("keepdims", 1) else without_axes(build, y, axes)


@importer("ArgMax", "ArgMin")
def arg_max(build: Builder, node: OnnxNode) -> Value:
    axis, last = node.axis(node[0].rank, 0), bool(node.attribute("select_last_index", 0))
    y = build(ops.ArgMax(axis=axis, smallest=node.op_type == "ArgMin", last_of_ties=last), node[0])
    return y if node.attribute("keepdims", 1) else without_axes(build, y, [axis])


@importer("GlobalAveragePool", "GlobalMaxPool")
def global_pool(build: Builder, node: OnnxNode) -> Value:
    kind = Reduction.MAX if node.op_type == "GlobalMaxPool" else Reduction.MEAN
    return build.reduce(node[0], kind, range(2, node[0].rank))
