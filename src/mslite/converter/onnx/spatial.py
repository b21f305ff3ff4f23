"""ONNX's operators that undo a sliding window: ConvTranspose, MaxUnpool and Col2Im."""

from mslite._dtypes import MAX_RANK, DType
from mslite.converter.lowering.conv_transpose import conv_transpose, full_length
from mslite.converter.lowering.windows import flat_offsets, window_coordinates
from mslite.converter.node_errors import NodeError
from mslite.converter.onnx.layers import channels_first, channels_last, window_of
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.graph import Value
from mslite.ir.terms import Term


@importer("ConvTranspose")
def conv_transpose_node(build: Builder, node: OnnxNode) -> Value:
    node.ignore("kernel_shape")  # The weights say the same.
    x, weight, window, rank = node[0], node[1], window_of(node), node[0].rank - 2
    strides, dilations, pads = window["strides"], window["dilations"], window["pads"]
    extras = node.attribute("output_padding", None) or [0] * rank
    wanted = node.attribute("output_shape", [])[-rank:]  # Some exporters list every axis.
    if min(*pads, *extras, *wanted) < 0:
        raise NodeError("the padding or the output shape is negative")
    starts: list[Dim] = []
    lengths: list[Dim] = []
    for axis, (size, cells) in enumerate(zip(x.shape[2:], weight.shape[2:], strict=True)):
        full = full_length(size, cells, strides[axis], dilations[axis]) + extras[axis]
        if wanted or window["padding"] != ops.Padding.EXPLICIT:
            lengths.append(wanted[axis] if wanted else size * strides[axis])
            cropped = dims.maximum(full - lengths[-1], 0)
            starts.append((cropped + int(window["padding"] != ops.Padding.SAME_UPPER)) // 2)
        else:
            lengths.append(full - pads[axis] - pads[rank + axis])
            starts.append(pads[axis])
    if any(isinstance(length, int) and length < 1 for length in lengths):
        raise NodeError("the padding leaves nothing of the result")
    bias = node.optional(2)
    y = conv_transpose(  # Convolution has only float32 kernels.
        build,
        channels_last(build, build.cast(x, DType.FLOAT32)),
        channels_last(build, build.cast(weight, DType.FLOAT32)),
        bias and build.cast(bias, DType.FLOAT32),
        strides=strides,
        dilations=dilations,
        starts=starts,
        lengths=lengths,
        groups=node.attribute("group", 1),
    )
    return build.cast(channels_first(build, y), x.dtype)


@importer("MaxUnpool")
def max_unpool(build: Builder, node: OnnxNode) -> Value:
    x, window, kernel = node[0], window_of(node), node.attribute("kernel_shape")
    starts, ends = window["pads"][: len(kernel)], window["pads"][len(kernel) :]
    axes = zip(x.shape[2:], kernel, window["strides"], starts, ends, strict=True)
    lengths = [full_length(n, cells, stride) - start - end for n, cells, stride, start, end in axes]
    shape = node.optional(2) or build.sizes([*x.shape[:2], *lengths])
    zeros = build(ops.Expand(), build.constant(0, x.dtype), shape)
    flat = (build.reshape(part, (part.type.size,)) for part in (zeros, node[1], x))
    return build.reshape(build(ops.Scatter(), *flat), zeros.shape)


@importer("Col2Im")
def columns_to_image(build: Builder, node: OnnxNode) -> Value:
    batch, depth, blocks = node[0].shape
    sizes, kernel = _listed_sizes(build, node[1]), _listed_sizes(build, node[2])
    rank, cells, area = len(sizes), dims.product(kernel), dims.product(sizes)
    window = ops.Window(
        strides=tuple(node.attribute("strides", None) or [1] * rank),
        dilations=tuple(node.attribute("dilations", None) or [1] * rank),
        pads=tuple(node.attribute("pads", None) or [0] * 2 * rank),
    )
    if min(window.strides + window.dilations) < 1 or min(window.pads) < 0:
        raise NodeError("strides and dilations must be positive, and pads not negative")
    starts, ends = window.pads[:rank], window.pads[rank:]
    axes = zip(sizes, kernel, window.strides, window.dilations, starts, ends, strict=True)
    positions = [
        (size + start + end - (n - 1) * dilation - 1 + stride) // stride
        for size, n, stride, dilation, start, end in axes
    ]
    offsets = flat_offsets(window_coordinates(build, window, sizes, kernel, positions), sizes)
    channels = depth // cells
    columns = Term(build, node[0]).reshape(batch * channels, cells, blocks).transpose(2, 1, 0)
    # One more row than the image has takes what falls in the padding.
    zeros = columns.like(0).apply(
        ops.Expand(), Term(build, build.sizes([area + 1, batch * channels]))
    )
    sums = zeros.apply(
        ops.Scatter(kind=ops.Update.ADD),
        offsets.reshape(offsets.size),
        columns.reshape(blocks * cells, batch * channels),
    )
    return sums.slice(0, 0, area).transpose(1, 0).reshape(batch, channels, *sizes).value


def _listed_sizes(build: Builder, vector: Value) -> list[Dim]:
    """Each element as a size. One that only the run can tell becomes the length of a vector."""
    (count,) = vector.shape
    if not isinstance(count, int) or not 1 <= count <= MAX_RANK:
        raise NodeError("a shape must be a short vector whose length is known at conversion")
    return [Term(build, vector).slice(0, i, i + 1).count_up().shape[0] for i in range(count)]
