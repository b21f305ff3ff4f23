"""Sparse weights with their zeros put back: as a tensor, or at load, into a product's panels."""

from mslite._dtypes import DType
from mslite.ir.operators.compressed import WORD_BITS, Densify
from mslite.ir.operators.convolution import Conv
from mslite.ir.operators.linear import MatMul
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, Packing
from mslite.lite.kernels.language.memory import Bytes, Floats, Int8s, UInt32s, local, zero_bytes
from mslite.lite.kernels.language.simd import LANES, splat, store
from mslite.lite.kernels.scalar.compressed import (
    Stored,
    describe,
    find_stored,
    fits_factors,
    gives_weights,
    has_words,
    new_stored,
)
from mslite.lite.kernels.scalar.planning import last_size, round_up
from mslite.lite.kernels.vector.compressed_products import (
    Layer,
    accepts_layer,
    find_weights,
    plan_layer,
    start_block,
)
from mslite.lite.kernels.vector.conv import ConvAttributes
from mslite.lite.kernels.vector.gemm import PANEL, multiply, new_product, packed_floats
from mslite.lite.kernels.vector.widen import load_factors

_new_vector = local(Floats, LANES)


@inline
def mask_word(stored: Stored, row: int, k: int) -> int:
    """The bits of the word that starts at `k`, without those past the row's end."""
    word = UInt32s(stored.words.data)[row * last_size(stored.words) + k // WORD_BITS]
    return word & (1 << min(stored.depth - k, WORD_BITS)) - 1


@inline
def count_bits(word: int) -> int:
    word -= word >> 1 & 0x55555555
    word = (word & 0x33333333) + (word >> 2 & 0x33333333)
    return (word + (word >> 4) & 0x0F0F0F0F) * 0x01010101 >> 24 & 0xFF


@inline
def lowest_bit(word: int) -> int:
    return count_bits((word & -word) - 1)


@routine
def count_kept(stored: Stored, row: int, first: int, stop: int) -> int:
    count = 0
    for k in range(first, stop, WORD_BITS):
        count += count_bits(mask_word(stored, row, k))
    return count


@routine
def weight_at(stored: Stored, row: int, index: int) -> float:
    values, result = stored.second, _new_vector()
    if values.dtype == DType.INT8:
        value = splat(float(Int8s(values.data)[index]))
    else:
        value = load_factors(values, index, 0.0)
    store(result, value * load_factors(stored.third, row, 1.0))
    return result[0]


@routine
def _has_valid_types(stored: Stored) -> bool:
    values = stored.second
    is_float = values.dtype == DType.FLOAT32 or values.dtype == DType.FLOAT16
    fits = (is_float or values.dtype == DType.INT8) and values.rank == 1
    return fits and has_words(stored, 1) and fits_factors(stored, stored.third, 1)


@routine
def _has_bit_for_each_value(stored: Stored) -> bool:
    count = 0
    for row in range(stored.rows):
        count += count_kept(stored, row, 0, stored.depth)
    return count == stored.second.size


@routine
def _scatter_row(stored: Stored, row: int, index: int, target: Floats, stride: int) -> int:
    """The row's values start at `index`. Gives where the next row's do."""
    for k in range(0, stored.depth, WORD_BITS):
        word = mask_word(stored, row, k)
        while word:
            target[(k + lowest_bit(word)) * stride] = weight_at(stored, row, index)
            word, index = word & word - 1, index + 1
    return index


@routine
def plan_whole(node: Node) -> int:
    stored = Stored(node.state)
    if not find_stored(stored, node, 0, 0, 1) or not _has_valid_types(stored):
        return Fault.INVALID
    describe(stored, node.outputs[0])
    node.tasks = 1
    return Fault.NONE


@routine
def run_whole(node: Node, task: int, scratch: Bytes) -> None:
    stored, y, index = Stored(node.state), node.outputs[0], 0
    if not _has_bit_for_each_value(stored):
        node.fault = Fault.MISMATCH
        return
    zero_bytes(y.data, 4 * y.size)
    for row in range(stored.rows):
        index = _scatter_row(stored, row, index, Floats(y.data) + row * stored.depth, 1)


@routine
def accepts_sparse_layer(stored: Stored, node: Node, is_conv: bool) -> bool:
    if not accepts_layer(stored, node, is_conv):
        return False
    is_plain = not is_conv or ConvAttributes(node.attributes).groups == 1
    return is_plain and _has_valid_types(stored) and _has_bit_for_each_value(stored)


@routine
def _packed_bytes(node: Node, is_conv: bool) -> int:
    stored = new_stored()
    find_weights(stored, node, is_conv)
    return 4 * packed_floats(stored.depth, stored.rows)


@routine
def _pack(node: Node, is_conv: bool) -> None:
    stored, index = new_stored(), 0
    find_weights(stored, node, is_conv)
    zero_bytes(node.packed, _packed_bytes(node, is_conv))
    for row in range(stored.rows):
        left = row - row % PANEL
        target = Floats(node.packed) + (left * stored.depth + row - left)
        width = min(PANEL, round_up(stored.rows - left, LANES))
        index = _scatter_row(stored, row, index, target, width)


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    product = new_product()
    column = start_block(product, node, task, scratch)
    product.panels = Floats(node.packed) + column * Layer(node.state).stored.depth
    multiply(product)


@routine
def accepts_conv(node: Node) -> bool:
    return accepts_sparse_layer(new_stored(), node, True)


@routine
def accepts_matmul(node: Node) -> bool:
    return accepts_sparse_layer(new_stored(), node, False)


@routine
def plan_conv(node: Node) -> int:
    return plan_layer(node, True)


@routine
def plan_matmul(node: Node) -> int:
    return plan_layer(node, False)


@routine
def conv_bytes(node: Node) -> int:
    return _packed_bytes(node, True)


@routine
def matmul_bytes(node: Node) -> int:
    return _packed_bytes(node, False)


@routine
def pack_conv(node: Node) -> None:
    _pack(node, True)


@routine
def pack_matmul(node: Node) -> None:
    _pack(node, False)


_CONV, _MATMUL = Packing(1, conv_bytes, pack_conv), Packing(1, matmul_bytes, pack_matmul)
densify = Kernel(Densify, gives_weights, plan_whole, run_whole, Stored)
conv_densified = Kernel(Conv, accepts_conv, plan_conv, run, Layer, _CONV, absorbs=Densify)
matmul_densified = Kernel(MatMul, accepts_matmul, plan_matmul, run, Layer, _MATMUL, absorbs=Densify)
