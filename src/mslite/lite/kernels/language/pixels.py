"""`Levels`, one register of int32 lanes, and moving bytes in and out of it."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from mslite.lite.kernels.language.functions import (
    I32,
    I64,
    MACHINE_TYPES,
    builder,
    call,
    instruction,
)
from mslite.lite.kernels.language.memory import BYTE, Bytes, Int32s
from mslite.lite.kernels.language.simd import LANES, _broadcast, _RegisterType

_INTS, _BYTES = ir.VectorType(I32, LANES), ir.VectorType(BYTE, LANES)


class Levels: ...


MACHINE_TYPES[Levels] = _RegisterType("levels", _INTS)


def _load(address: Any, kind: Any) -> Any:
    return builder().load(builder().bitcast(address, kind.as_pointer()), align=1)


def _store(address: Any, x: Any) -> None:
    builder().store(x, builder().bitcast(address, x.type.as_pointer()), align=1)


def _copies(number: Any) -> Any:
    return _broadcast(builder(), builder().trunc(number, I32))


def _shuffled(x: Any, order: Sequence[int]) -> Any:
    return builder().shuffle_vector(x, x, ir.VectorType(I32, len(order))(list(order)))


@instruction
def copies(number: int) -> Levels:
    return _copies(number)


@instruction
def load_levels(source: Int32s) -> Levels:
    return _load(source, _INTS)


@instruction
def store_levels(target: Int32s, x: Levels) -> None:
    _store(target, x)


@instruction
def load_bytes(source: Bytes) -> Levels:
    return builder().zext(_load(source, _BYTES), _INTS)


@instruction
def store_bytes(target: Bytes, x: Levels) -> None:
    _store(target, builder().trunc(x, _BYTES))


@instruction
def load_pairs(source: Bytes) -> Levels:
    """Half a vector of byte pairs, each in two neighbouring lanes."""
    pairs = _load(source, ir.VectorType(ir.IntType(16), LANES // 2))
    return builder().zext(_shuffled(pairs, [lane // 2 for lane in range(LANES)]), _INTS)


@instruction
def load_triples(source: Bytes) -> Levels:
    """Three bytes for each lane. It reads as many as `load_levels` does."""
    order = [at // 4 * 3 + at % 4 for at in range(4 * LANES)]
    return builder().bitcast(_shuffled(_load(source, ir.VectorType(BYTE, 4 * LANES)), order), _INTS)


@instruction
def store_triples(target: Bytes, first: Levels, second: Levels, third: Levels) -> None:
    """Three bytes from each lane. It writes as many as `store_levels` does."""
    build = builder()
    upper = build.or_(build.shl(second, _copies(I64(8))), build.shl(third, _copies(I64(16))))
    packed = build.bitcast(build.or_(first, upper), ir.VectorType(BYTE, 4 * LANES))
    order = [at if at < 4 * LANES else 0 for at in range(6 * LANES) if at % 4 < 3]
    _store(target, _shuffled(packed, order[: 4 * LANES]))


@instruction
def load_scattered(source: Bytes, offsets: Int32s) -> Levels:
    """Four bytes at each lane's offset. On most processors a gather instruction is slower."""
    build, result = builder(), _INTS(ir.Undefined)
    for lane in range(LANES):
        offset = build.zext(_load(build.gep(offsets, [I64(4 * lane)]), I32), I64)
        result = build.insert_element(result, _load(build.gep(source, [offset]), I32), I32(lane))
    return result


@instruction
def byte_of(x: Levels, index: int) -> Levels:
    return builder().and_(
        builder().lshr(x, _copies(builder().mul(index, I64(8)))), _copies(I64(255))
    )


@instruction
def multiply_add(a: Levels, b: Levels, c: Levels) -> Levels:
    return builder().add(builder().mul(a, b), c)


@instruction
def as_level(x: Levels, fraction_bits: int) -> Levels:
    """The whole part, clamped to 0..255."""
    whole = builder().ashr(x, _copies(fraction_bits))
    positive = call(f"llvm.smax.v{LANES}i32", _INTS, whole, _INTS(None))
    return call(f"llvm.smin.v{LANES}i32", _INTS, positive, _copies(I64(255)))
