"""Pooling regions of interest. A Loop takes one region at a time, which keeps the samples few."""

from collections.abc import Callable
from functools import reduce

from mslite._dtypes import DType
from mslite.converter.lowering.loops import Capture, repeat
from mslite.converter.lowering.resize import Interpolation
from mslite.converter.lowering.sampling import Outside, Tap, taps, weighed_neighbours
from mslite.converter.node_errors import NodeError
from mslite.converter.onnx.layers import channels_first, channels_last
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.graph import Value
from mslite.ir.terms import Term, size_term, total

# For the height, then the width: a region's start and end, the image's size, and the bin count.
Extents = list[tuple[Term, Term, Dim, int]]
# The images as rows [positions, channels] and the first row of the region's image, to its bins.
Pooling = Callable[[Term, Term, Extents], Term]


def _pool_each(x: Value, boxes: Term, images: Term, bins: list[int], pool: Pooling) -> Value:
    build = boxes.build
    if x.rank != 4 or boxes.rank != 2 or not dims.may_equal(boxes.shape[1], 4):
        raise NodeError("it takes images of four dimensions, and a matrix with a box in each row")
    if len(bins) != 2 or min(bins) < 1:
        raise NodeError("the result needs a positive height and width")
    pixels = Term(build, channels_last(build, x))
    # Looking the image up in a table checks its number.
    area = size_term(build, x.shape[2] * x.shape[3])
    first_rows = (size_term(build, x.shape[0]).count_up() * area).take(images.cast(DType.INT64))

    def step(index: Term, state: list[Term], capture: Capture) -> tuple[list[Term], Term]:
        box, inner = capture(boxes).take(index), capture(pixels)
        batch, height, width, channels = inner.shape
        left, top, right, bottom = (box.slice(0, i, i + 1) for i in range(4))
        extents = [(top, bottom, height, bins[0]), (left, right, width, bins[1])]
        rows = inner.reshape(batch * height * width, channels)
        y = pool(rows, capture(first_rows).take(index), extents)
        return state, y.reshape(*bins, channels)

    _, pooled = repeat(build, boxes.shape[0], [], step, [*bins, x.shape[1]])
    return channels_first(build, pooled.value)


def _crosswise(table: Term, axis: int) -> Term:
    """One axis's [bins, samples] in [bins down, bins across, samples down, samples across]."""
    bins, samples = table.shape
    return table.reshape(*((1, bins, 1, samples) if axis else (bins, 1, samples, 1)))


@importer("RoiAlign")
def roi_align(build: Builder, node: OnnxNode) -> Value:
    default = "half_pixel" if node.opset >= 16 else "output_half_pixel"
    shift = {"half_pixel": 0.5, "output_half_pixel": 0}[
        node.attribute("coordinate_transformation_mode", default)
    ]
    is_mean = {"avg": True, "max": False}[node.attribute("mode", "avg")]
    ratio = node.attribute("sampling_ratio", 0)

    def axis_taps(axis: int, start: Term, end: Term, size: Dim, bins: int) -> list[Tap]:
        dtype, build = start.dtype, start.build
        span = (end - start if shift else (end - start).at_least(1)) / bins
        count = size_term(build, ratio) if ratio > 0 else span.ceil()
        # An empty region gets one sample, which weighs nothing.
        is_filled, samples = count > 0, count.where(count > 0, 1)
        steps = (samples.count_up().cast(dtype) + 0.5) * span / samples.cast(dtype)
        at = (start + size_term(build, bins).count_up().cast(dtype) * span).along(0, 2) + steps
        length = size_term(build, size).cast(dtype)
        counts = at.within(-1, length) & is_filled
        return [
            Tap(_crosswise(cell, axis), _crosswise(weight.where(counts, 0), axis))
            for cell, weight in taps(
                at.clip(0, length - 1), size, Interpolation.LINEAR, Outside.BORDER
            )
        ]

    def pool(rows: Term, first_row: Term, extents: Extents) -> Term:
        axes = [axis_taps(axis, *extent) for axis, extent in enumerate(extents)]
        parts = weighed_neighbours(rows, first_row, [extents[1][2], 1], axes)
        if is_mean:
            return total(parts).reduce(ops.Reduction.MEAN, 2, 3)
        # ONNX's tests take the largest of the weighted neighbours, not of their sums.
        return reduce(Term.at_least, parts).reduce(ops.Reduction.MAX, 2, 3)

    boxes = Term(build, node[1]) * node.attribute("spatial_scale", 1.0) - shift
    bins = [node.attribute("output_height", 1), node.attribute("output_width", 1)]
    return _pool_each(node[0], boxes, Term(build, node[2]), bins, pool)


@importer("MaxRoiPool")
def max_roi_pool(build: Builder, node: OnnxNode) -> Value:
    def axis_cells(axis: int, start: Term, end: Term, size: Dim, bins: int) -> tuple[Term, Term]:
        """The cells of each bin, and whether it has any. A short bin repeats its last."""
        dtype, build = start.dtype, start.build
        span, length = (end - start + 1).at_least(1) / bins, size_term(build, size).cast(dtype)
        number = size_term(build, bins).count_up().cast(dtype).along(0, 2)
        first = ((number * span).floor() + start).clip(0, length)
        stop = (((number + 1) * span).ceil() + start).clip(0, length)
        widest = (stop - first).reduce(ops.Reduction.MAX, 0).at_least(1).reshape(1)
        cells = (first + widest.count_up().cast(dtype)).at_most(stop - 1).at_least(0)
        return _crosswise(cells.cast(DType.INT64), axis), _crosswise(first < stop, axis)

    def pool(rows: Term, first_row: Term, extents: Extents) -> Term:
        (down, is_tall), (across, is_wide) = (axis_cells(i, *e) for i, e in enumerate(extents))
        cells = rows.take(first_row + down * size_term(rows.build, extents[1][2]) + across)
        return cells.reduce(ops.Reduction.MAX, 2, 3).where((is_tall & is_wide).along(3, 5), 0)

    listed = Term(build, node[1])
    scaled = listed.slice(1, 1, 5) * node.attribute("spatial_scale", 1.0)
    boxes = (scaled + 0.5).floor().where(scaled >= 0, (scaled - 0.5).ceil())  # Halves go outward.
    images = listed.slice(1, 0, 1).reshape(node[1].shape[0])
    return _pool_each(node[0], boxes, images, node.attribute("pooled_shape"), pool)
