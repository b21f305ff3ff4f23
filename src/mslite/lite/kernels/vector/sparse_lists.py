"""The sparse product's form of its weights, and whether it is faster than the dense one.

The rows of the weights go in chunks, and their depth in slabs. After each chunk's start, the lists
follow by chunk, then by slab. A list is a row's place in its chunk and a count, then for each
weight its value and where its inputs lie in the slab: 32 bits each.
"""

from mslite.ir.operators.compressed import WORD_BITS
from mslite.lite.kernels.abi import Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.isa import ISA
from mslite.lite.kernels.language.memory import Floats, Int32s, Ints, local
from mslite.lite.kernels.language.simd import LANES
from mslite.lite.kernels.scalar.compressed import Stored, new_stored
from mslite.lite.kernels.scalar.planning import ceil_div
from mslite.lite.kernels.vector.compressed_products import find_weights
from mslite.lite.kernels.vector.densify import count_kept, lowest_bit, mask_word, weight_at

# A tile's pixels. 56 suits images of 7, 14, 28 and 56 squared.
TILE_VECTORS = {4: 8, 8: 7, 16: 4}[ISA.lanes]
TILE = TILE_VECTORS * LANES
# A slab of a tile's inputs, and a chunk of its sums, share the first-level cache.
SLAB, CHUNK = 96, 32
# Cycles: for a vector of multiply-adds, a weight, a list, and transposing a vector.
_DENSE, _SPARSE, _WEIGHT, _LIST, _TURN = 0.55, 0.62, 1.2, 4.0, 2.5
_DENSE_CYCLES_PER_WEIGHT = 0.2  # With few rows, the dense kernel waits for memory.
_LIKELY_SIZE = 32
_new_counts = local(Ints, CHUNK)


@routine
def is_faster(stored: Stored, node: Node) -> bool:
    """A dynamic batch is taken to be 1, and another dynamic axis to have a likely size."""
    y, pixels = node.outputs[0], 1.0
    for axis in range(y.rank - 1):
        pixels *= y.shape[axis] if y.shape[axis] >= 0 else _LIKELY_SIZE if axis else 1
    count = int(min(pixels, 1e6))
    vectors, tiles = ceil_div(count, LANES), ceil_div(count, TILE)
    kept, lists = stored.second.size, stored.rows * ceil_div(stored.depth, SLAB)
    dense = stored.rows * stored.depth * max(count * _DENSE / LANES, _DENSE_CYCLES_PER_WEIGHT)
    for_vector = kept * _SPARSE + lists + (stored.rows + stored.depth) * _TURN
    return vectors * for_vector + tiles * (kept * _WEIGHT + lists * _LIST) < dense


@routine
def packed_bytes(node: Node, is_conv: bool) -> int:
    stored = new_stored()
    find_weights(stored, node, is_conv)
    lists = stored.rows * ceil_div(stored.depth, SLAB)
    return 8 * (ceil_div(stored.rows, CHUNK) + lists + stored.second.size)


@inline
def _list_row(stored: Stored, row: int, first: int, stop: int, index: int, target: Int32s) -> None:
    for k in range(first, stop, WORD_BITS):
        word = mask_word(stored, row, k)
        while word:
            Floats(target)[0] = weight_at(stored, row, index)
            target[1] = (k - first + lowest_bit(word)) * TILE
            word, index, target = word & word - 1, index + 1, target + 2


@routine
def pack(node: Node, is_conv: bool) -> None:
    """A slab's lists go by falling length, so that the processor foresees where each ends."""
    stored, counts, indices, index = new_stored(), _new_counts(), _new_counts(), 0
    find_weights(stored, node, is_conv)
    at = 2 * ceil_div(stored.rows, CHUNK)
    for top in range(0, stored.rows, CHUNK):
        Ints(node.packed)[top // CHUNK], rows = at, min(CHUNK, stored.rows - top)
        for i in range(rows):
            indices[i] = index
            index += count_kept(stored, top + i, 0, stored.depth)
        for first in range(0, stored.depth, SLAB):
            stop = min(first + SLAB, stored.depth)
            for i in range(rows):
                counts[i] = count_kept(stored, top + i, first, stop)
            for _ in range(rows):
                longest, target = 0, Int32s(node.packed) + at
                for i in range(rows):
                    longest = i if counts[i] > counts[longest] else longest
                target[0], target[1] = longest * TILE, counts[longest]
                _list_row(stored, top + longest, first, stop, indices[longest], target + 2)
                at += 2 + 2 * counts[longest]
                indices[longest] += counts[longest]
                counts[longest] = -1
