"""An update as bytes: float32, or a scale for each block and then a few bits for each weight."""

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]
FLOAT_BITS = 32
BITS = {"int8": 8, "int4": 4, "int2": 2}
_BLOCK = 256


def encoded_bytes(count: int, bits: int) -> int:
    if bits == FLOAT_BITS:
        return 4 * count
    return 4 * _blocks(count) + -(-count * bits // 8)


def encode(update: Vector, bits: int, random: np.random.Generator) -> bytes:
    if bits == FLOAT_BITS:
        return update.astype("<f4").tobytes()
    top = _top_level(bits)
    blocks = np.pad(update, (0, -update.size % _BLOCK)).reshape(-1, _BLOCK)
    scales = np.abs(blocks).max(axis=1, keepdims=True) / np.float32(top)
    with np.errstate(invalid="ignore"):  # An empty block; or NaN, which its scale passes on.
        levels = np.nan_to_num(blocks / scales)
    # Rounding at random is unbiased, so its errors cancel between clients and between rounds.
    codes = np.floor(levels + random.random(levels.shape)).clip(-top, top) + top
    packed = np.bitwise_or.reduce(codes.astype(np.uint8).reshape(-1, 8 // bits) << _shifts(bits), 1)
    data: bytes = scales.astype("<f4").tobytes() + packed.tobytes()
    return data[: encoded_bytes(update.size, bits)]


def decode(data: bytes, count: int, bits: int) -> Vector:
    """`data` has the length that `encoded_bytes` gives."""
    if bits == FLOAT_BITS:
        return np.frombuffer(data, "<f4").astype(np.float32)
    scales = np.frombuffer(data, "<f4", _blocks(count))
    packed = np.frombuffer(data, np.uint8, offset=scales.nbytes)
    codes = (packed[:, None] >> _shifts(bits)).ravel()[:count] & (2**bits - 1)
    with np.errstate(invalid="ignore", over="ignore"):  # The caller rejects what is not finite.
        levels = codes.astype(np.float32) - _top_level(bits)
        return np.asarray(levels * scales.repeat(_BLOCK)[:count], np.float32)


def _blocks(count: int) -> int:
    return -(-count // _BLOCK)


def _top_level(bits: int) -> int:
    return (1 << bits - 1) - 1


def _shifts(bits: int) -> NDArray[np.uint8]:
    return np.arange(0, 8, bits, dtype=np.uint8)
