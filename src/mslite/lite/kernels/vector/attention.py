"""Attention, a block of queries at a time, so that the scores never leave the cache."""

import math
from typing import Annotated

from mslite._dtypes import MAX_RANK
from mslite.ir.operators.attention import Attention
from mslite.lite.kernels.abi import Fault, Node, Tensor
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, attributes_of
from mslite.lite.kernels.language.memory import (
    Bytes,
    FloatRows,
    Floats,
    Ints,
    Struct,
    local,
    zero_bytes,
)
from mslite.lite.kernels.language.simd import LANES
from mslite.lite.kernels.scalar.planning import (
    all_float32,
    ceil_div,
    divide_work,
    last_size,
    round_up,
    share,
)
from mslite.lite.kernels.scalar.walk import Walk, broadcast_into, dense_strides, start_walk
from mslite.lite.kernels.vector.gemm import (
    list_rows,
    multiply,
    new_product,
    pack_panels,
    packed_floats,
    start_product,
)
from mslite.lite.kernels.vector.normalization import softmax_rows

AttentionAttributes = attributes_of(Attention)
_Q, _K, _V, _MASK, _Y = range(5)
_QUERIES = 24
_new_sizes = local(Ints, MAX_RANK)


class Heads(Struct):
    """`walk` is [batch, heads, queries]. Each operand has three strides, for the same axes."""

    walk: Annotated[Walk, 1]
    strides: Annotated[Ints, 15]
    keys: int
    query_blocks: int
    pieces: int


@routine
def accepts(node: Node) -> bool:
    op = AttentionAttributes(node.attributes)
    if not all_float32(node) or op.head_axes_count != 4 or node.outputs[0].rank != 4:
        return False
    for index in range(4):
        if (node.inputs[index] and node.inputs[index].rank != 4) or not 1 <= op.head_axes[
            index
        ] <= 2:
            return False
    return True


@inline
def _describe(x: Tensor, head_axis: int, strides: Ints) -> None:
    dense = _new_sizes()
    dense_strides(x, dense)
    for slot, axis in enumerate((0, head_axis, 3 - head_axis)):
        strides[slot] = dense[axis] if x.shape[axis] != 1 else 0


@routine
def plan(node: Node) -> int:
    heads, axes = Heads(node.state), AttentionAttributes(node.attributes).head_axes
    q, k, v, mask = node.inputs[_Q], node.inputs[_K], node.inputs[_V], node.inputs[_MASK]
    walk, y, sizes, unused = heads.walk, node.outputs[0], _new_sizes(), _new_sizes()
    keys = heads.keys = k.shape[3 - axes[_K]]
    if last_size(q) != last_size(k) or v.shape[3 - axes[_V]] != keys:
        return Fault.FEATURES
    if mask and last_size(mask) != keys and last_size(mask) != 1:
        return Fault.BROADCAST
    start_walk(walk, 3)
    for index in range(4 if mask else 3):
        x, axis = node.inputs[index], 1 if index == _MASK else axes[index]
        sizes[0], sizes[1] = x.shape[0], x.shape[axis]
        sizes[2] = 1 if index in (_K, _V) else x.shape[3 - axis]
        if not broadcast_into(walk, sizes, 3, unused):
            return Fault.BROADCAST
        _describe(x, axis, heads.strides + 3 * index)
    y.shape[0], y.shape[3] = walk.shape[0], last_size(v)
    y.shape[axes[3]], y.shape[3 - axes[3]] = walk.shape[1], walk.shape[2]
    _describe(y, axes[3], heads.strides + 3 * _Y)

    heads.query_blocks = ceil_div(walk.shape[2], _QUERIES)
    heads.pieces = walk.shape[0] * walk.shape[1] * heads.query_blocks
    divide_work(node, heads.pieces, keys * last_size(q))
    floats = packed_floats(last_size(q), keys) + packed_floats(keys, last_size(v))
    node.scratch_bytes = 8 * _QUERIES + 4 * (floats + _QUERIES * round_up(keys, LANES))
    rows = float(walk.shape[0]) * walk.shape[1] * walk.shape[2]
    node.flops = 2 * rows * keys * (last_size(q) + last_size(v))
    return Fault.NONE


@inline
def _row(node: Node, operand: int, head: int, query: int) -> Floats:
    heads = Heads(node.state)
    x = node.outputs[0] if operand == _Y else node.inputs[operand]
    strides, count = heads.strides + 3 * operand, heads.walk.shape[1]
    return Floats(x.data) + (
        head // count * strides[0] + head % count * strides[1] + query * strides[2]
    )


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    heads, product, mask = Heads(node.state), new_product(), node.inputs[_MASK]
    keys, strides, scale = heads.keys, heads.strides + 2, AttentionAttributes(node.attributes).scale
    features, values = last_size(node.inputs[_Q]), last_size(node.inputs[_V])
    table, packed_keys = FloatRows(scratch), Floats(scratch + 8 * _QUERIES)
    packed_values = packed_keys + packed_floats(features, keys)
    scores, score_stride = packed_values + packed_floats(keys, values), round_up(keys, LANES)
    first, stop = share(node, task, heads.pieces)
    for piece in range(first, stop):
        head, query = piece // heads.query_blocks, piece % heads.query_blocks * _QUERIES
        rows = min(_QUERIES, heads.walk.shape[2] - query)
        if piece == first or query == 0:
            pack_panels(_row(node, _K, head, 0), strides[3 * _K], True, features, keys, packed_keys)
            pack_panels(
                _row(node, _V, head, 0), strides[3 * _V], False, keys, values, packed_values
            )

        start_product(product, table, features, keys)
        list_rows(product, _row(node, _Q, head, query), strides[3 * _Q], rows)
        product.panels, product.out, product.out_stride = packed_keys, scores, score_stride
        multiply(product)

        masks = _row(node, _MASK, head, query) if mask else Floats(0)
        step = strides[3 * _MASK] if mask else 0
        if mask and last_size(mask) != keys:
            for row in range(rows):
                line = scores + row * score_stride
                for key in range(keys):
                    line[key] = line[key] * scale + masks[row * step]
            softmax_rows(scores, scores, rows, keys, score_stride, 1.0, Floats(0), 0)
        else:
            softmax_rows(scores, scores, rows, keys, score_stride, scale, masks, step)
        for row in range(rows):
            line = scores + row * score_stride
            # One NaN spoils the sum, and so the whole row.
            if AttentionAttributes(node.attributes).clears_nan and keys and math.isnan(line[0]):
                zero_bytes(line, 4 * keys)

        start_product(product, table, keys, values)
        list_rows(product, scores, score_stride, rows)
        product.panels, product.out = packed_values, _row(node, _Y, head, query)
        product.out_stride = strides[3 * _Y]
        multiply(product)


attention = Kernel(Attention, accepts, plan, run, Heads)
