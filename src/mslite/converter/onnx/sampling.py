"""ONNX's operators that read an image at computed coordinates: GridSample and DeformConv."""

from mslite._dtypes import DType
from mslite.converter.lowering.resize import Interpolation
from mslite.converter.lowering.sampling import Outside, taps, weighed_neighbours
from mslite.converter.lowering.windows import dense_strides, window_coordinates
from mslite.converter.node_errors import NodeError
from mslite.converter.onnx.layers import channels_first, channels_last, window_of
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.converter.onnx.resize import choice
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value
from mslite.ir.terms import Term, size_term, total

# A sample's neighbours are one gather each, and every axis multiplies their number.
_MAX_NEIGHBOURS = 64


@importer("GridSample")
def grid_sample(build: Builder, node: OnnxNode) -> Value:
    x, grid = node[0], node[1]
    interpolation = choice(node, "mode", "linear", Interpolation)
    outside = choice(node, "padding_mode", "zeros", Outside)
    is_aligned = node.attribute("align_corners", 0)
    if is_aligned and outside == Outside.REFLECTION:
        outside = Outside.CORNER_REFLECTION
    batch, channels, *sizes = x.shape
    if not sizes or grid.rank != x.rank or not dims.may_equal(grid.shape[-1], len(sizes)):
        raise NodeError(f"the grid {grid.type} does not fit the input {x.type}")
    if (2 * interpolation.value) ** len(sizes) > _MAX_NEIGHBOURS:
        raise NodeError(f"this mode is not supported along {len(sizes)} axes")

    points = Term(build, grid).reshape(grid.shape[0], dims.product(grid.shape[1:-1]), len(sizes))
    axes = []
    for axis, size in enumerate(sizes):  # The grid lists the innermost axis first.
        at = points.take(Term(build, build.constant(len(sizes) - 1 - axis, DType.INT64)), 2) + 1
        length = size_term(build, size).cast(grid.dtype)
        at = at / 2 * (length - 1) if is_aligned else (at * length - 1) / 2
        axes.append(taps(at, size, interpolation, outside))

    area = dims.product(sizes)
    rows = Term(build, channels_last(build, x)).reshape(batch * area, channels)
    if not x.dtype.is_float and interpolation != Interpolation.NEAREST:
        rows = rows.cast(DType.FLOAT64)
    elif x.dtype == DType.BOOL:
        rows = rows.cast(DType.UINT8)
    first_rows = (size_term(build, batch).count_up() * size_term(build, area)).along(0, 2)
    y = total(weighed_neighbours(rows, first_rows, dense_strides(sizes), axes)).cast(x.dtype)
    return channels_first(build, y.reshape(batch, *grid.shape[1:-1], channels).value)


@importer("DeformConv")
def deform_conv(build: Builder, node: OnnxNode) -> Value:
    """Samples each position's cells, and convolves them as a line with a stride of one window."""
    node.ignore("kernel_shape")  # The weights say the same.
    x, weight = (Term(build, channels_last(build, node[index])) for index in range(2))
    window, groups = ops.Window(**window_of(node)), node.attribute("offset_group", 1)
    (batch, *sizes, channels), (filters, *kernel, depth) = x.shape, weight.shape
    cells, rank = dims.product(kernel), len(sizes)
    if not isinstance(cells, int) or groups < 1:
        raise NodeError("it needs a window of a static size, and at least one offset group")
    positions = window.positions(x.value.type, kernel)
    count, area = dims.product(positions), dims.product(sizes)

    def by_cell(given: Value, parts: int) -> list[Term]:
        """Each part of the offsets or the mask, as [batch, positions, cells, groups]."""
        expected = batch, groups * cells * parts, *positions
        if given.rank != rank + 2 or not all(map(dims.may_equal, given.shape, expected)):
            raise NodeError(f"the offsets or the mask are {given.type}, not {list(expected)}")
        y = Term(build, given).reshape(batch, groups, cells, parts, count).transpose(3, 0, 4, 2, 1)
        return [y.slice(0, i, i + 1).reshape(batch, count, cells, groups) for i in range(parts)]

    regular = window_coordinates(build, window, sizes, kernel, positions)
    axes = [
        taps(at.cast(x.dtype).along(1, 3) + shift, size, Interpolation.LINEAR, Outside.ZEROS)
        for at, shift, size in zip(regular, by_cell(node[2], rank), sizes, strict=True)
    ]
    if mask := node.optional(4):
        (factors,) = by_cell(mask, 1)
        axes[0] = [tap._replace(weight=tap.weight * factors) for tap in axes[0]]
    images = size_term(build, batch).count_up() * size_term(build, area * groups)
    first_rows = images.along(0, 4) + size_term(build, groups).count_up()
    rows = x.reshape(batch * area * groups, channels // groups)
    strides = dense_strides([*sizes, groups])[:-1]
    line = total(weighed_neighbours(rows, first_rows, strides, axes))

    bias = node.optional(3)
    y = build(  # Convolution has only float32 kernels.
        ops.Conv(strides=(cells,), dilations=(1,), pads=(0, 0), groups=node.attribute("group", 1)),
        line.reshape(batch, count * cells, channels).cast(DType.FLOAT32).value,
        weight.reshape(filters, cells, depth).cast(DType.FLOAT32).value,
        bias and build.cast(bias, DType.FLOAT32),
    )
    y = build.reshape(y, (batch, *positions, filters))
    return build.cast(channels_first(build, y), node[0].dtype)
