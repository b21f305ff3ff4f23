"""TFLite's reductions."""

from mslite._dtypes import DType
from mslite.converter.lowering import quantized
from mslite.converter.node_errors import normal_axis
from mslite.converter.tflite.node import TfliteNode, importer, without_axes
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value
from mslite.ir.operators import Reduction

_KINDS = {
    "SUM": Reduction.SUM,
    "MEAN": Reduction.MEAN,
    "REDUCE_PROD": Reduction.PRODUCT,
    "REDUCE_MAX": Reduction.MAX,
    "REDUCE_MIN": Reduction.MIN,
    "REDUCE_ANY": Reduction.MAX,
    "REDUCE_ALL": Reduction.MIN,
}


def _reduce(build: Builder, node: TfliteNode, kind: Reduction, axes: list[int]) -> Value:
    q, grids = node.stored(0), node.byte_grids(0)
    if kind in (Reduction.MAX, Reduction.MIN):
        number = build.cast(q, DType.UINT8) if q.dtype == DType.BOOL else q
        return build.cast(build.reduce(number, kind, axes), q.dtype)
    count = dims.product(q.shape[axis] for axis in axes)
    is_sum = kind != Reduction.PRODUCT
    if grids and is_sum and isinstance(count, int) and 0 < count <= quantized.MAX_SUMMED_BYTES:
        if axes and axes[-1] - axes[0] < len(axes):
            sums = build(ops.IntegerSum(start=axes[0], stop=axes[-1] + 1, x_zero=grids[0].zero), q)
        else:
            sums = build.reduce(grids[0].centred(build, q), Reduction.SUM, axes)
        scale = grids[0].scale / (count if kind == Reduction.MEAN else 1)
        return quantized.requantize(build, sums, scale, grids[1])
    x = node[0]
    if kind == Reduction.MEAN and x.dtype.is_integer:  # A mean of means would round twice.
        return build.cast(build.reduce(build.cast(x, DType.FLOAT64), kind, axes), x.dtype)
    return build.reduce(x, kind, axes)


@importer(*_KINDS)
def reduce_node(build: Builder, node: TfliteNode) -> Value:
    rank = node.stored(0).rank
    axes = sorted({normal_axis(axis, rank) for axis in node.integers(1)}) if rank else []
    y = _reduce(build, node, _KINDS[node.name], axes)
    return y if node.options["keep_dims"] else without_axes(build, y, axes)


@importer("ARG_MAX", "ARG_MIN")
def arg_max(build: Builder, node: TfliteNode) -> Value:
    x = node.stored(0)
    axis = normal_axis(node.integers(1)[0], x.rank)
    x = build.cast(x, DType.UINT8) if x.dtype == DType.BOOL else x
    y = build(ops.ArgMax(axis=axis, smallest=node.name == "ARG_MIN"), x)
    return build.cast(without_axes(build, y, [axis]), node.outputs[0].dtype)


@importer("CUMSUM")
def cumulative_sum(build: Builder, node: TfliteNode) -> Value:
    x, flags = node[0], {name: bool(flag) for name, flag in node.options.items()}
    return build(ops.Cumulative(axis=normal_axis(node.integers(1)[0], x.rank), **flags), x)
