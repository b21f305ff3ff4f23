"""What the kernels of compressed weights share: their checks, and a view of them as floats."""

from typing import Annotated

from mslite._dtypes import MAX_RANK, DType
from mslite.ir.operators.compressed import WORD_BITS, Compressed
from mslite.lite.kernels.abi import Node, Tensor
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import attributes_of
from mslite.lite.kernels.language.memory import Bytes, Struct, copy_bytes, local
from mslite.lite.kernels.scalar.planning import ceil_div

CompressedAttributes = attributes_of(Compressed)
# A product has four inputs, so this is where the further inputs of its absorbed weights start.
PRODUCT_INPUTS = 4
_MAX_WEIGHTS = 2.0**40


class Stored(Struct):
    """A `Compressed` node, which another may have absorbed. `second` and `third` may be null."""

    attributes: Bytes
    words: Tensor
    second: Tensor
    third: Tensor
    rows: int
    depth: int
    as_floats: Annotated[Tensor, 1]


new_stored = local(Stored)


@routine
def find_stored(stored: Stored, node: Node, skipped_bytes: int, first: int, rest: int) -> bool:
    """Its attributes follow `skipped_bytes`, and its inputs are `first`, then those from `rest`."""
    stored.attributes, stored.words = node.attributes + skipped_bytes, node.inputs[first]
    stored.second, stored.third = node.inputs[rest], node.inputs[rest + 1]
    op, weights = CompressedAttributes(stored.attributes), 1.0
    if not 2 <= op.shape_count <= MAX_RANK:
        return False
    for axis in range(op.shape_count):
        weights *= max(op.shape[axis], 0)
    if not 0 < weights <= _MAX_WEIGHTS:
        return False
    stored.rows, stored.depth = op.shape[0], int(weights) // op.shape[0]
    return True


@routine
def is_constant(stored: Stored) -> bool:
    second, third = stored.second, stored.third
    others = (not second or bool(second.data)) and (not third or bool(third.data))
    return others and bool(stored.words.data)


@inline
def _has_rows(stored: Stored, x: Tensor, count: int) -> bool:
    return x.rank == 2 and x.shape[0] == stored.rows and x.shape[1] == count


@routine
def has_words(stored: Stored, bits: int) -> bool:
    count = ceil_div(stored.depth * bits, WORD_BITS)
    return stored.words.dtype == DType.UINT32 and _has_rows(stored, stored.words, count)


@routine
def fits_factors(stored: Stored, x: Tensor, count: int) -> bool:
    """Whether `x` is omitted, or has `count` floats for each row."""
    if not x:
        return True
    return (x.dtype == DType.FLOAT16 or x.dtype == DType.FLOAT32) and _has_rows(stored, x, count)


@routine
def gives_weights(node: Node) -> bool:
    y = node.outputs[0]
    return y.dtype == DType.FLOAT32 and y.rank == CompressedAttributes(node.attributes).shape_count


@routine
def describe(stored: Stored, weights: Tensor) -> None:
    op = CompressedAttributes(stored.attributes)
    weights.dtype, weights.element_bytes, weights.rank = DType.FLOAT32, 4, op.shape_count
    weights.size = stored.rows * stored.depth
    copy_bytes(weights.shape, op.shape, 8 * op.shape_count)


@routine
def show_as_floats(node: Node, stored: Stored, operand: int, inputs: int) -> int:
    """Let the checks of the float kernel see the node. `show_as_stored` takes the result."""
    weights, count = stored.as_floats, node.input_count
    describe(stored, weights)
    weights.data = stored.words.data
    node.inputs[operand], node.input_count = weights, inputs
    return count


@inline
def show_as_stored(node: Node, stored: Stored, operand: int, count: int) -> None:
    node.inputs[operand], node.input_count = stored.words, count
