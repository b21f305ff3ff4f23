"""ONNX's convolution, pools and products. Windows run channels-last, between two transposes."""

from typing import Any

from mslite._dtypes import DType
from mslite.converter.lowering.max_pool import max_pool_with_places
from mslite.converter.node_errors import NodeError
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value


def channels_last(build: Builder, x: Value) -> Value:
    return build.transpose(x, [0, *range(2, x.rank), 1])


def channels_first(build: Builder, x: Value) -> Value:
    return build.transpose(x, [0, x.rank - 1, *range(1, x.rank - 1)])


def window_of(node: OnnxNode) -> dict[str, Any]:
    rank, mode = node[0].rank - 2, node.attribute("auto_pad", "NOTSET") or "NOTSET"
    pads = node.attribute("pads", None)
    return {
        "strides": tuple(node.attribute("strides", None) or [1] * rank),
        "dilations": tuple(node.attribute("dilations", None) or [1] * rank),
        "pads": tuple(pads if pads and mode == "NOTSET" else [0] * 2 * rank),
        "padding": ops.Padding.EXPLICIT if mode in ("NOTSET", "VALID") else ops.Padding[mode],
    }


def _in_float32(build: Builder, op: ops.Window, x: Value, *others: Value | None) -> Value:
    """Windows have only float32 kernels, so float64 loses its extra precision here."""
    operands = (v and build.cast(v, DType.FLOAT32) for v in (channels_last(build, x), *others))
    return build.cast(channels_first(build, build(op, *operands)), x.dtype)


@importer("Conv")
def conv(build: Builder, node: OnnxNode) -> Value:
    node.ignore("kernel_shape")  # The weights say the same.
    if not node[0].dtype.is_float:
        raise NodeError(f"it takes floats, not {node[0].dtype}")
    op = ops.Conv(groups=node.attribute("group", 1), **window_of(node))
    return _in_float32(build, op, node[0], channels_last(build, node[1]), node.optional(2))


def _pooling_of(node: OnnxNode) -> dict[str, Any]:
    # With auto_pad, the specification's two formulas for the size agree: neither rounds up.
    rounds_up = node.attribute("ceil_mode", 0) and node.attribute("auto_pad", "") != "VALID"
    kernel = tuple(node.attribute("kernel_shape"))
    return window_of(node) | {"kernel": kernel, "ceil_mode": bool(rounds_up)}


@importer("AveragePool")
def average_pool(build: Builder, node: OnnxNode) -> Value:
    count_padding = bool(node.attribute("count_include_pad", 0))
    op = ops.AveragePool(count_padding=count_padding, **_pooling_of(node))
    return _in_float32(build, op, node[0])


@importer("MaxPool")
def max_pool(build: Builder, node: OnnxNode) -> list[Value]:
    x, op = node[0], ops.MaxPool(**_pooling_of(node))
    column_major = node.attribute("storage_order", 0)
    if x.dtype in ops.BYTE_DTYPES:
        y = channels_first(
            build, build(op.as_operator(ops.IntegerMaxPool), channels_last(build, x))
        )
    else:
        y = _in_float32(build, op, x)
    is_exact = x.dtype == DType.FLOAT32 or x.dtype.numpy.itemsize <= 2
    if is_exact and not any(node.output_names[1:]):
        return [y]
    maxima, places = max_pool_with_places(build, x, op, y.shape[2:])
    planes = build(ops.Iota(), build.sizes([x.shape[0] * x.shape[1]]))
    index = build.reshape(planes, x.shape[:2] + (1,) * len(places))
    for size, place in list(zip(x.shape[2:], places, strict=True))[:: -1 if column_major else 1]:
        index = build(ops.Add(), build(ops.Mul(), index, build.sizes([size])), place)
    return [y if is_exact else maxima, index]


def _product(build: Builder, a: Value, b: Value, transpose_b: bool = False) -> Value:
    """As NumPy's matmul, where a vector's added axis is dropped again."""
    matrix = build.reshape(b, (*b.shape, 1)) if b.rank == 1 else b
    y = build(ops.MatMul(transpose_b=transpose_b), build.with_rank(a, 2), matrix)
    rows, columns = y.shape[-2:-1] if a.rank > 1 else (), y.shape[-1:] if b.rank > 1 else ()
    return build.reshape(y, y.shape[:-2] + rows + columns)


@importer("MatMul")
def matmul(build: Builder, node: OnnxNode) -> Value:
    if not (node[0].rank and node[1].rank):
        raise NodeError("it does not take scalars")
    return _product(build, node[0], node[1])


@importer("Gemm")
def gemm(build: Builder, node: OnnxNode) -> Value:
    a, b, addend = node[0], node[1], node.optional(2)
    alpha, beta = node.attribute("alpha", 1.0), node.attribute("beta", 1.0)
    if not a.rank or b.rank != 2:
        raise NodeError(f"it cannot multiply {a.type} by {b.type}")
    if node.attribute("transA", 0) and a.rank > 1:
        a = build.transpose(a, [*range(a.rank - 2), a.rank - 1, a.rank - 2])
    y = _product(build, a, b, bool(node.attribute("transB", 0)))
    is_exact = a.dtype.is_float or all(f >= 0 and float(f).is_integer() for f in (alpha, beta))
    dtype = a.dtype if is_exact else DType.FLOAT64
    y = build(ops.Mul(), build.cast(y, dtype), alpha)
    if addend and beta:
        y = build(ops.Add(), y, build(ops.Mul(), build.cast(addend, dtype), beta))
    return build.cast(y, a.dtype)
