"""Partial blocks of bytes, and the rounding that the integer kernels share."""

from mslite._dtypes import DType
from mslite.lite.kernels.abi import Tensor
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.memory import Bytes, Int8s, Int32s, Ints, copy_bytes, local
from mslite.lite.kernels.language.words import (
    BLOCK,
    Words,
    copy_flipped_32,
    high_half_of_product,
    load_bytes,
    store_bytes,
    words,
)

# Flipping this bit makes an int8 the uint8 that is 128 more, and back.
TOP_BIT = 128
new_bytes, new_block = local(Ints, BLOCK // 8), local(Int32s, BLOCK)


@inline
def is_byte(x: Tensor) -> bool:
    return x.dtype == DType.INT8 or x.dtype == DType.UINT8


@inline
def unsigning(x: Tensor) -> int:
    """What to flip in each element, or to add to it, to make it unsigned."""
    return TOP_BIT if x.dtype == DType.INT8 else 0


@routine
def element_or(x: Tensor, channel: int, omitted: int) -> int:
    """An integer that may be omitted, or serve every channel."""
    if not x:
        return omitted
    index = channel if x.size > 1 else 0
    if x.dtype == DType.INT32:
        return Int32s(x.data)[index]
    return Int8s(x.data)[index] if x.dtype == DType.INT8 else x.data[index]


@inline
def copy_first(target: Bytes, source: Bytes, count: int) -> None:
    """Fewer than 16 bytes."""
    if count >= 8:
        copy_bytes(target, source, 8)
        copy_bytes(target + (count - 8), source + (count - 8), 8)
    else:
        for piece in 4, 2, 1:
            if count & piece:
                copy_bytes(target, source, piece)
                target, source = target + piece, source + piece


@inline
def load_first_bytes(source: Bytes, flip: int, count: int) -> Words:
    """Lanes past `count` hold anything."""
    if count >= BLOCK:
        return load_bytes(source, flip)
    spare = Bytes(new_bytes())
    copy_first(spare, source, count)
    return load_bytes(spare, flip)


@inline
def store_first_bytes(target: Bytes, x: Words, zero: int, low: int, high: int, count: int) -> None:
    if count >= BLOCK:
        store_bytes(target, x, zero, low, high)
    else:
        spare = Bytes(new_bytes())
        store_bytes(spare, x, zero, low, high)
        copy_first(target, spare, count)


@routine
def copy_flipped(target: Bytes, source: Bytes, count: int, flip: int) -> None:
    if count < 32:
        for i in range(count):
            target[i] = source[i] ^ flip
        return
    for at in range(0, count - 32, 32):
        copy_flipped_32(target + at, source + at, flip)
    copy_flipped_32(target + (count - 32), source + (count - 32), flip)


@inline
def is_plain(multiplier: int, shift: int, bound: int) -> bool:
    """Whether `rescale_plainly` is exact for all results within +-`bound`.

    It rounds halves up. But the least half that a multiplier gives is half of its odd part.
    """
    lowest_bit = multiplier & -multiplier
    return shift > 32 and (multiplier == 0 or abs(multiplier) > (2 * bound + 2) * lowest_bit)


@inline
def rescale_plainly(x: Words, multiplier: Words, shift: Words) -> Words:
    return (high_half_of_product(x, multiplier) + (words(1) << (shift - 33))) >> (shift - 32)


@inline
def shift_to_even(x: Words, shift: Words) -> Words:
    """For shifts from 1. Just under a half is added; an odd quotient adds the rest."""
    return (x + ((words(1) << (shift - 1)) - 1) + ((x >> shift) & 1)) >> shift
