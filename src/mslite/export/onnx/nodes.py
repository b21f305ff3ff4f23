"""The ONNX nodes for each operator that lowering leaves."""

from collections.abc import Callable
from functools import singledispatch
from typing import Any

import numpy as np

from mslite._dtypes import DType
from mslite.converter.passes.patterns import scalar_of
from mslite.errors import Error
from mslite.export.onnx.axes import ScatterRows
from mslite.export.onnx.batch_norm import BatchNormalization
from mslite.export.onnx.integers import BitShift
from mslite.export.onnx.windows import ChannelsFirst, ConvTranspose
from mslite.export.onnx.writer import Writer, element_type
from mslite.ir import operators as ops
from mslite.ir.graph import Value
from mslite.ir.operator import Operator

_SAME_NAME = (
    *(ops.Where, ops.Add, ops.Sub, ops.Mul, ops.Pow, ops.Equal, ops.Less, ops.Abs),
    *(ops.Floor, ops.Round, ops.Sqrt, ops.Exp, ops.Log, ops.Sin, ops.Cos, ops.Erf, ops.Tanh),
    *(ops.Sigmoid, ops.HardSwish, ops.Asin, ops.Acos, ops.Atan, ops.Shape, ops.Expand, ops.Softmax),
)
# The operators that ONNX has with the same inputs: its name for each, and its attributes.
_DIRECT: dict[type[Operator], Callable[[Any], tuple[str, dict[str, Any]]]] = {
    **dict.fromkeys(_SAME_NAME, lambda op: (op.name, {})),
    BatchNormalization: lambda op: (op.name, {"epsilon": float(op.epsilon)}),
    BitShift: lambda op: ("BitShift", {"direction": "LEFT" if op.left else "RIGHT"}),
    ops.LessEqual: lambda op: ("LessOrEqual", {}),
    ops.Rem: lambda op: ("Mod", {"fmod": 1}),
    ops.Cast: lambda op: ("Cast", {"to": element_type(op.to)}),
    ops.Transpose: lambda op: ("Transpose", {"perm": op.order}),
    ops.Concat: lambda op: ("Concat", {"axis": op.axis}),
    ops.Gather: lambda op: ("Gather", {"axis": op.axis}),
    ops.LayerNorm: lambda op: ("LayerNormalization", {"epsilon": float(op.epsilon)}),
    ops.Fourier: lambda op: ("DFT", {"axis": 1, "inverse": int(op.inverse)}),
    ops.IntegerMatMul: lambda op: ("MatMulInteger", {}),
    ops.ArgMax: lambda op: (
        "ArgMin" if op.smallest else "ArgMax",
        {"axis": op.axis, "select_last_index": int(op.last_of_ties)},
    ),
}
_REDUCTIONS = ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd")
_UPDATES = ("none", "add", "mul", "min", "max")


def _ints(*numbers: int) -> Any:
    return np.array(numbers, np.int64)


@singledispatch
def write_node(op: Operator, write: Writer, *inputs: Any) -> str:
    """The name of the result."""
    if type(op) not in _DIRECT:
        given = ", ".join(str(x.type) for x in inputs if x)
        raise Error(
            f"{op.name} '{write.source}': ONNX has no such operator (inputs: {given})",
            "export to .mir, or compute this in another way",
        )
    op_type, attributes = _DIRECT[type(op)](op)
    return write(op_type, *inputs, **attributes)


@write_node.register
def _logic(op: ops.And | ops.Or | ops.Xor, write: Writer, a: Value, b: Value) -> str:
    return write(op.name if a.dtype == DType.BOOL else f"Bitwise{op.name}", a, b)


@write_node.register
def _broadcast_size(op: ops.BroadcastSize, write: Writer, a: Value, b: Value) -> str:
    return write("Where", write("Equal", a, np.int64(1)), b, a)


@write_node.register
def _quotient(op: ops.Div, write: Writer, a: Value, b: Value) -> str:
    """An integer divisor of zero gives 0 here, but would stop a runtime."""
    if a.dtype.is_float or (b.data is not None and b.data.all()):
        return write("Div", a, b)
    is_zero, to = write("Equal", b, np.zeros((), b.dtype.numpy)), element_type(b.dtype)
    quotient = write("Div", a, write("Add", b, write("Cast", is_zero, to=to)))
    return write("Mul", quotient, write("Cast", write("Not", is_zero), to=to))


def _is_bound(bound: Value, x: Value) -> bool:
    number = scalar_of(bound)
    return (
        x.dtype == DType.FLOAT32
        and number is not None
        and number == number
        and bound.rank <= x.rank
    )


@write_node.register
def _maximum(op: ops.Max, write: Writer, x: Value, low: Value) -> str:
    """Runtimes fuse Relu and Clip into a convolution, but not Max and Min."""
    if not _is_bound(low, x):
        return write("Max", x, low)
    return write("Clip", x, write.shaped(low)) if scalar_of(low) else write("Relu", x)


@write_node.register
def _minimum(op: ops.Min, write: Writer, x: Value, high: Value) -> str:
    if _is_bound(high, x) and x.producer and isinstance(x.producer.op, ops.Max):
        inner, low = x.producer.operands
        if _is_bound(low, inner) and scalar_of(low) <= scalar_of(high):
            return write("Clip", inner, write.shaped(low), write.shaped(high))
    return write("Min", x, high)


@write_node.register
def _reshape(op: ops.Reshape, write: Writer, x: Value, shape: Value) -> str:
    sizes = shape.type.known_integers()
    return write("Reshape", x, shape, allowzero=int(sizes is None or 0 in sizes))


@write_node.register
def _slice(
    op: ops.Slice, write: Writer, x: Value, starts: Value, stops: Value, steps: Value
) -> str:
    return write("Slice", x, starts, stops, _ints(*op.axes), steps) if op.axes else write.name_of(x)


@write_node.register
def _pad(op: ops.Pad, write: Writer, x: Value, pads: Value, fill: Value) -> str:
    return write("Pad", x, pads, write.shaped(fill)) if x.rank else write.name_of(x)


@write_node.register
def _iota(op: ops.Iota, write: Writer, count: Value) -> str:
    return write("Range", np.int64(0), write.shaped(count), np.int64(1))


@write_node.register
def _nonzero(op: ops.NonZero, write: Writer, x: Value, count: Value) -> str:
    found = write("NonZero", x)
    missing = write("Sub", write.shaped(count, 1), write("Shape", found, start=1))
    return write("Pad", found, write("Concat", _ints(0, 0, 0), missing, axis=0))


@write_node.register
def _reduce(op: ops.Reduce, write: Writer, x: Value) -> str:
    is_image = x.rank == 4 and x.dtype == DType.FLOAT32
    if is_image and op == ops.Reduce(kind=ops.Reduction.MEAN, start=2, stop=4):
        return write("GlobalAveragePool", x)
    return write(_REDUCTIONS[op.kind], x, _ints(*range(op.start, op.stop)))


@write_node.register
def _running_sum(op: ops.Cumulative, write: Writer, x: Value) -> str:
    flags = {"exclusive": int(op.exclusive), "reverse": int(op.reverse)}
    return write("CumSum", x, np.int64(op.axis), **flags)


@write_node.register
def _scatter(op: ScatterRows, write: Writer, x: Value, indices: Value, updates: Value) -> str:
    """ScatterND would be shorter, but ONNX Runtime's threads race on its repeated rows."""
    places = write.name_of(indices)
    if x.rank > 1:
        column = write("Unsqueeze", places, _ints(*range(1, x.rank)))
        places = write("Expand", column, write("Shape", updates))
    return write("ScatterElements", x, places, updates, reduction=_UPDATES[op.kind])


@write_node.register
def _sort(op: ops.ArgSort, write: Writer, x: Value, count: Value) -> str:
    return write.several("TopK", 2, x, write.shaped(count, 1), largest=int(op.descending))[1]


@write_node.register
def _suppress(
    op: ops.Suppress, write: Writer, boxes: Value, scores: Value, overlap: Value, count: Value
) -> str:
    """ONNX lists (image, class, box) for what it keeps. Each goes to the next place in its line."""
    limit = write.shaped(count, 1)
    kept = write("NonMaxSuppression", boxes, scores, limit, write.shaped(overlap, 1))
    lines, boxes_kept = (
        write("Slice", kept, _ints(0), _ints(2), _ints(1)),
        write("Gather", kept, np.int64(2), axis=1),
    )
    image, label = (write("Gather", kept, np.int64(at), axis=1) for at in (0, 1))
    line = write("Add", write("Mul", image, write("Shape", scores, start=1, end=2)), label)
    ones = write("Expand", np.int64(1), write("Shape", line))
    turn = write("CumSum", ones, np.int64(0), exclusive=1)
    sizes = write("Shape", scores, end=2)
    zeros = write("Expand", np.int64(0), write("ReduceProd", sizes))
    counts = write("ScatterElements", zeros, line, ones, reduction="add")
    first = write("Gather", write("CumSum", counts, np.int64(0), exclusive=1), line)
    place = write("Unsqueeze", write("Sub", turn, first), _ints(1))
    blank = write("Expand", np.int64(-1), write("Concat", sizes, limit, axis=0))
    return write("ScatterND", blank, write("Concat", lines, place, axis=1), boxes_kept)


@write_node.register
def _random(op: ops.Random, write: Writer, shape: Value) -> str:
    like = write("Expand", np.zeros((), op.dtype.numpy), shape)
    seed = {"seed": float(op.seed)} if op.seed else {}
    return write("RandomNormalLike" if op.normal else "RandomUniformLike", like, **seed)


@write_node.register
def _product(op: ops.MatMul, write: Writer, a: Value, b: Value, bias: Value | None = None) -> str:
    if op == ops.MatMul() and not bias:
        return write("MatMul", a, b)
    return write(
        "Gemm", a, b, *filter(None, [bias]), transA=int(op.transpose_a), transB=int(op.transpose_b)
    )


@write_node.register
def _window(wrapper: ChannelsFirst, write: Writer, *inputs: Any) -> str:
    op: Any = wrapper.op
    attributes = {"strides": op.strides, "pads": [max(n, 0) for n in op.pads]}
    if isinstance(op, ops.AveragePool):
        attributes["count_include_pad"] = int(op.count_padding)
    else:
        attributes["dilations"] = op.dilations
    kernel = op.kernel if isinstance(op, ops.Pool) else inputs[1].shape[2:]
    if all(isinstance(cells, int) for cells in kernel):
        attributes["kernel_shape"] = kernel
    if not isinstance(op, ops.Pool):
        attributes["group"] = op.groups
    if isinstance(op, ConvTranspose):
        attributes["output_padding"] = [max(-n, 0) for n in op.pads[len(kernel) :]]
    return write(
        "ConvInteger" if isinstance(op, ops.IntegerConv) else op.name, *inputs, **attributes
    )
