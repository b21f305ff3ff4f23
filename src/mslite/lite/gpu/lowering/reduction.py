"""Operators that combine the elements along an axis."""

import math

import numpy as np

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.graph import Node
from mslite.lite.gpu.lowering.expressions import function_of
from mslite.lite.gpu.lowering.rules import ARITHMETIC, FLOAT32, lowers
from mslite.lite.gpu.recording import Recording
from mslite.lite.gpu.source import C_TYPES, Terms, file
from mslite.lite.gpu.tensors import Tensor

_COMBINERS = {
    ops.Reduction.MAX: ops.Max,
    ops.Reduction.MIN: ops.Min,
    ops.Reduction.PRODUCT: ops.Mul,
}
_FUNCTIONS_OF_ROWS: Terms = {"SOFTMAX": "1", "LAYER_NORM": "2", "ROUND_ROWS": "3"}
# Past this many elements for each thread, a second pass over parts of the line is quicker.
_LONGEST_RUN = 64


def _lanes(recording: Recording, length: int, inner: int) -> int:
    """The threads that share a line."""
    most = recording.threads if inner < 8 else max(recording.threads // 8, 1)
    return min(next((n for n in (1, 8, 32) if length <= 8 * n), most), most)


def _lines(
    recording: Recording, x: Tensor, y: Tensor, start: int, stop: int, terms: Terms, parts: int = 1
) -> Tensor:
    length, inner = math.prod(x.shape[start:stop]), math.prod(x.shape[stop:])
    lanes = _lanes(recording, part_length := -(-length // parts), inner)
    terms = terms | {"x": x, "y": y, "COUNT": y.size, "LENGTH": length, "INNER": inner}
    terms |= {"PARTS": parts, "PART_LENGTH": part_length, "LANES": str(lanes), "DENSE": inner == 1}
    groups = -(-y.size * lanes // recording.threads)
    recording.launch("reduce", [file("reduce")], groups, recording.threads, terms)
    return y


def _identity(kind: ops.Reduction, dtype: DType) -> str:
    if kind not in (ops.Reduction.MAX, ops.Reduction.MIN):
        return str(int(kind == ops.Reduction.PRODUCT))
    if dtype.is_float:
        return "-INFINITY" if kind == ops.Reduction.MAX else "INFINITY"
    limits = np.iinfo(dtype.numpy)
    return f"(Total){(limits.min if kind == ops.Reduction.MAX else limits.max) % 2**64:#x}"


@lowers(ops.Reduce, ops.IntegerSum, dtypes=ARITHMETIC)
def _reduce(recording: Recording, node: Node, op: ops.Reduce | ops.IntegerSum) -> Tensor:
    x, y = recording[node.operands[0]], recording.like(node.outputs[0])
    kind, start, stop = getattr(op, "kind", ops.Reduction.SUM), op.start, op.stop
    length, inner = math.prod(x.shape[start:stop]), math.prod(x.shape[stop:])
    total = x.dtype if x.dtype.is_float or x.dtype == DType.UINT64 else DType.INT64
    is_product = kind == ops.Reduction.PRODUCT
    if is_product and total.is_float and recording.hardware.has_float64:
        total = DType.FLOAT64  # A partial product can leave float32's range, and come back.
    terms: Terms = {"Total": C_TYPES[total], "FIRST": _identity(kind, x.dtype), "AVERAGES": 0}
    terms |= {"COMBINE(a, b)": function_of(_COMBINERS.get(kind, ops.Add), total)}
    terms |= {
        "ZERO": getattr(op, "x_zero", 0),
        "DIVISOR": length if x.dtype.is_float else length or 1,
    }
    lanes = _lanes(recording, length, inner)
    # A long run also adds up rounding errors, so it is cut even where the device is full.
    if x.dtype.is_float and not is_product and length > _LONGEST_RUN * lanes:
        parts = -(-length // (_LONGEST_RUN // 4 * lanes))
        partial = recording.new([y.size // inner, parts, inner], x.dtype)
        x, start, stop = _lines(recording, x, partial, start, stop, terms, parts), 1, 2
    return _lines(
        recording, x, y, start, stop, terms | {"AVERAGES": int(kind == ops.Reduction.MEAN)}
    )


@lowers(ops.ArgMax, dtypes=ARITHMETIC)
def _arg_max(recording: Recording, node: Node, op: ops.ArgMax) -> Tensor:
    x, y = recording[node.operands[0]], recording.like(node.outputs[0])
    if not x.shape[op.axis]:
        raise recording.error("the axis is empty")
    terms: Terms = {"Total": C_TYPES[x.dtype], "FINDS_PLACE": True}
    terms |= {"SMALLEST": int(op.smallest), "LAST_OF_TIES": int(op.last_of_ties)}
    return _lines(recording, x, y, op.axis, op.axis + 1, terms)


def _rows(recording: Recording, x: Tensor, function: str, terms: Terms) -> Tensor:
    y, width = recording.new(x.shape, x.dtype), x.shape[-1]
    lanes = min(32 if width <= 128 else 128 if width <= 1024 else 256, recording.threads)
    threads, rows = max(lanes, min(recording.threads, 128)), y.size // width
    terms |= _FUNCTIONS_OF_ROWS | {"FUNCTION_OF_ROWS": function, "x": x, "y": y}
    held = 4 if width <= 4 * lanes else 8
    terms |= {"ROWS": rows, "WIDTH": width, "LANES": str(lanes), "HELD": str(held)}
    terms["IS_LONG"] = width > held * lanes
    recording.launch(function.lower(), [file("rows")], -(-rows * lanes // threads), threads, terms)
    return y


@lowers(ops.Softmax, dtypes=FLOAT32)
def _softmax(recording: Recording, node: Node, op: ops.Softmax) -> Tensor:
    return _rows(recording, recording[node.operands[0]], "SOFTMAX", {})


@lowers(ops.LayerNorm, dtypes=FLOAT32)
def _layer_norm(recording: Recording, node: Node, op: ops.LayerNorm) -> Tensor:
    terms: Terms = {"scale": recording.optional(node, 1), "bias": recording.optional(node, 2)}
    terms["EPSILON"] = float(op.epsilon)
    return _rows(recording, recording[node.operands[0]], "LAYER_NORM", terms)


def round_rows(recording: Recording, x: Tensor) -> Tensor:
    return _rows(recording, x, "ROUND_ROWS", {"LEAST_SPAN": ops.LEAST_ROW_SPAN}) if x.size else x


@lowers(ops.RoundRows, dtypes=FLOAT32)
def _round_rows(recording: Recording, node: Node, op: ops.RoundRows) -> Tensor:
    return round_rows(recording, recording[node.operands[0]])
