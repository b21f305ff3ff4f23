"""ONNX's rarer sliding windows: transposed convolution, and the relatives of pooling."""

from mslite.converter.lowering.conv_transpose import conv_transpose, full_length
from mslite.converter.onnx.layers import channels_first, channels_last, window_of
from mslite.converter.onnx.node import NodeError, OnnxNode, importer
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.graph import Value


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
    y = conv_transpose(
        build,
        channels_last(build, x),
        channels_last(build, weight),
        node.optional(2),
        strides=strides,
        dilations=dilations,
        starts=starts,
        lengths=lengths,
        groups=node.attribute("group", 1),
    )
    return channels_first(build, y)
