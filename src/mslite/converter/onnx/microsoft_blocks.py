"""ONNX Runtime's block-quantized weights, which stay compressed wherever `Widen` fits them."""

import numpy as np

from mslite._dtypes import DType
from mslite.converter.lowering.elementary import plus
from mslite.converter.node_errors import NodeError
from mslite.converter.onnx.microsoft import apply_plain
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value
from mslite.ir.transforms.compressed import Stored
from mslite.ir.types import Array


@importer("com.microsoft.MatMulNBits")
def matmul_n_bits(build: Builder, node: OnnxNode) -> Value:
    node.ignore("accuracy_level")  # It permits less precision, and demands none.
    if node.attribute("weight_prepacked", 0):
        raise NodeError("weights in a GPU's own layout are not supported")
    depth, columns = node.attribute("K"), node.attribute("N")
    levels = _levels(node, 1, columns)
    if not 0 <= depth <= levels.shape[1]:
        raise NodeError(f"the weights do not hold {depth} rows")
    groups = _stored(node, 4) if node.optional(4) else None
    if groups is None:
        weight = _weights(build, node, levels[:, :depth], node[0].dtype)
    else:
        weight = build.constant(_dequantize(node, levels[:, :depth], groups[:depth]), node[0].dtype)
    weight = build.transpose(weight, (1, 0))
    return plus(build, apply_plain(node, "MatMul", [node[0], weight]), node.optional(5))


@importer("com.microsoft.GatherBlockQuantized")
def gather_block_quantized(build: Builder, node: OnnxNode) -> Value:
    """An index out of range gives zeros."""
    axes = node.attribute("gather_axis", 0), node.attribute("quantize_axis", 1)
    if node[0].rank != 2 or axes not in ((0, 1), (0, -1)):
        raise NodeError("only a matrix whose rows are quantized is supported")
    rows = len(_stored(node, 0))
    levels, indices = _levels(node, 0, rows), node[1]
    table = _weights(build, node, levels, node[2].dtype)
    nearest = build(ops.Min(), build(ops.Max(), indices, -rows), rows - 1)
    inside = build.reshape(build(ops.Equal(), indices, nearest), (*indices.shape, 1))
    return build(ops.Where(), inside, build(ops.Gather(axis=0), table, nearest), 0)


def _stored(node: OnnxNode, index: int) -> Array:
    data = node[index].data
    if data is None:
        raise NodeError(f"input {index} is computed at run time, which is not supported")
    return data


def _levels(node: OnnxNode, index: int, rows: int) -> Array:
    """[rows, any]: the fields of an input's bytes, each from its lowest bits up."""
    packed, bits = _stored(node, index), node.attribute("bits", 4)
    if bits not in (2, 4, 8) or packed.dtype != np.uint8 or not packed.size:
        raise NodeError("only fields of 2, 4 or 8 bits in a uint8 tensor are supported")
    fields = packed.reshape(-1, 1) >> np.arange(0, 8, bits, dtype=np.uint8) & (1 << bits) - 1
    return np.reshape(fields, (rows, -1))


def _weights(build: Builder, node: OnnxNode, levels: Array, dtype: DType) -> Value:
    """`levels` are in blocks of equal size along each row."""
    size, bits = node.attribute("block_size", 128), node.attribute("bits", 4)
    if size < 1:
        raise NodeError("the block size is not positive")
    if size % ops.GROUP_MULTIPLE or dtype != DType.FLOAT32 or not levels.size:
        return build.constant(_dequantize(node, levels, np.arange(levels.shape[1]) // size), dtype)
    op, middle = ops.Widen(shape=levels.shape, bits=max(bits, 4), group=size), 1 << bits - 1
    scales, zeros = _factors(node, len(levels), np.arange(op.groups))
    words = ops.pack_fields((levels - np.uint8(middle)).view(np.int8), op.bits)
    zeros = zeros - np.float32(middle)
    factors = _narrowest(scales), _narrowest(zeros) if zeros.any() else None
    return Stored(op, (words, *factors)).emit(build)


def _narrowest(x: Array) -> Array:
    with np.errstate(over="ignore"):
        halves = np.ascontiguousarray(x, np.float16)
    return halves if np.array_equal(halves, x) else np.ascontiguousarray(x, np.float32)


def _factors(node: OnnxNode, rows: int, blocks: Array) -> tuple[Array, Array]:
    """The scales and zero points of these blocks of each row."""
    scales, given = _stored(node, 2).reshape(rows, -1)[:, blocks], node.optional(3)
    if given is None:
        return scales, np.asarray(1 << node.attribute("bits", 4) - 1, np.float32)
    zeros = _stored(node, 3).reshape(rows, -1) if given.dtype.is_float else _levels(node, 3, rows)
    return scales, zeros[:, blocks]


def _dequantize(node: OnnxNode, levels: Array, blocks: Array) -> Array:
    """`blocks` says which scale and zero point belong to each column."""
    scales, zeros = _factors(node, len(levels), blocks)
    return np.asarray((levels.astype(np.float32) - zeros) * scales)
