"""`Words`, a block of 16 int32 lanes, in as many registers as that takes. Arithmetic wraps.

An integer stands for copies of itself wherever a block fits.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.imputils import lower_builtin, lower_cast
from numba.core.typeconv import Conversion
from numba.extending import models, register_model

from mslite.lite.kernels.language.functions import (
    I32,
    I64,
    MACHINE_TYPES,
    builder,
    call,
    instruction,
)
from mslite.lite.kernels.language.isa import ISA
from mslite.lite.kernels.language.memory import BYTE, Address, Int32s, Pointer, overload_operator
from mslite.lite.kernels.language.simd import LANES, Vec

BLOCK, BLOCK_BYTES = 16, 64
I16 = ir.IntType(16)
SWAPPED_QUARTERS = [*range(4), *range(8, 12), *range(4, 8), *range(12, 16)]
_WORDS = ir.VectorType(I32, BLOCK)
# Adding this to a float below 2**22 rounds it to a whole number, which lands in the lowest bits.
_ROUNDER, _ROUNDER_BITS = 1.5 * 2**23, 0x4B400000


class Words:
    __add__: Callable[["Words", "Words | int"], "Words"]
    __sub__: Callable[["Words", "Words | int"], "Words"]
    __rsub__: Callable[["Words", int], "Words"]
    __mul__: Callable[["Words", "Words | int"], "Words"]
    __and__: Callable[["Words", "Words | int"], "Words"]
    __or__: Callable[["Words", "Words | int"], "Words"]
    __xor__: Callable[["Words", "Words | int"], "Words"]
    __lshift__: Callable[["Words", "Words | int"], "Words"]
    __rshift__: Callable[["Words", "Words | int"], "Words"]


class _WordsType(types.Type):
    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Integer) else None


register_model(_WordsType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _WORDS))
_TYPE = MACHINE_TYPES[Words] = _WordsType("words")


class Blocks(Pointer[Words]):
    """Locals of this type stay in registers when every loop over them has constant bounds."""


def _repeated(build: Any, scalar: Any, count: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, count), ir.Undefined)
    first = build.insert_element(empty, scalar, I32(0))
    return build.shuffle_vector(first, empty, ir.VectorType(I32, count)(None))


lower_cast(types.Integer, _WordsType)(
    lambda context, build, source, target, value: _repeated(
        build, context.cast(build, value, source, types.int32), BLOCK
    )
)


def _overload(function: Any, emit: Callable[..., Any]) -> None:
    overload_operator(function, lambda a, b: _TYPE(_TYPE, _TYPE) if _TYPE in (a, b) else None)
    lower_builtin(function, _TYPE, _TYPE)(lambda context, build, _, values: emit(build, *values))


_OPCODES = {"and": "and_", "or": "or_", "lshift": "shl", "rshift": "ashr"}
for _name in "add", "sub", "mul", "xor", *_OPCODES:
    for _prefix in "", "i":
        _emit = getattr(ir.IRBuilder, _OPCODES.get(_name, _name))
        _overload(getattr(operator, f"__{_prefix}{_name}__"), _emit)


# These work on LLVM values, inside instructions.


def read(address: Any, element: Any, count: int, index: int = 0) -> Any:
    """The vector at an index of an array of such vectors."""
    pointer = builder().bitcast(address, ir.VectorType(element, count).as_pointer())
    return builder().load(builder().gep(pointer, [I32(index)]), align=1)


def write(address: Any, vector: Any, index: int = 0) -> None:
    pointer = builder().bitcast(address, vector.type.as_pointer())
    builder().store(vector, builder().gep(pointer, [I32(index)]), align=1)


def viewed(vector: Any, element: Any) -> Any:
    count = vector.type.count * vector.type.element.width // element.width
    return builder().bitcast(vector, ir.VectorType(element, count))


def resized(vector: Any, element: Any, signed: bool = True) -> Any:
    widen = builder().sext if signed else builder().zext
    resize = widen if element.width > vector.type.element.width else builder().trunc
    return resize(vector, ir.VectorType(element, vector.type.count))


def picked(lanes: Sequence[int], a: Any, b: Any = None) -> Any:
    return builder().shuffle_vector(a, b or a, ir.VectorType(I32, len(lanes))(list(lanes)))


def joined(parts: Sequence[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    a, b = joined(parts[: len(parts) // 2]), joined(parts[len(parts) // 2 :])
    return picked(range(2 * a.type.count), a, b)


def halved(x: Any) -> list[Any]:
    half = x.type.count // 2
    return [picked(range(start, start + half), x) for start in (0, half)]


def filled(like: Any, number: int) -> Any:
    return like.type([number] * like.type.count)


def _intrinsic(name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    return call(f"llvm.{name}.v{kind.count}i{kind.element.width}", kind, *vectors)


def _emitted(value: Any) -> Any:
    return value


@instruction
def words(x: Words | int) -> Words:
    return _emitted(x)


@instruction
def load_words(source: Address) -> Words:
    return read(source, I32, BLOCK)


@instruction
def store_words(target: Address, x: Words) -> None:
    write(target, x)


@instruction
def load_bytes(source: Address, flip: int) -> Words:
    """16 bytes, each with the bits of `flip` flipped, as numbers from 0 to 255."""
    flips = _repeated(builder(), builder().trunc(flip, BYTE), BLOCK)
    return resized(builder().xor(read(source, BYTE, BLOCK), flips), I32, signed=False)


@instruction
def store_bytes(target: Address, x: Words, zero: int, low: int, high: int) -> None:
    """The lowest bytes of `clip(x + zero, low, high)`. The three numbers lie from -128 to 255."""
    if ISA.base == "avx2":  # This packs each half of the registers. One shuffle undoes that, last.
        halves = call("llvm.x86.avx2.packssdw", ir.VectorType(I16, BLOCK), *halved(x))
    else:
        within = _intrinsic("smin", _intrinsic("smax", x, filled(x, -32768)), filled(x, 32767))
        halves = resized(within, I16)
    offset, least, most = (
        _repeated(builder(), builder().trunc(number, I16), BLOCK) for number in (zero, low, high)
    )
    moved = _intrinsic("sadd.sat", halves, offset)
    clipped = _intrinsic("smin", _intrinsic("smax", moved, least), most)
    if ISA.base == "avx2":
        write(target, picked([2 * lane for lane in SWAPPED_QUARTERS], viewed(clipped, BYTE)))
    else:
        write(target, resized(clipped, BYTE))


@instruction
def copy_flipped_32(target: Address, source: Address, flip: int) -> None:
    flips = _repeated(builder(), builder().trunc(flip, BYTE), 32)
    write(target, builder().xor(read(source, BYTE, 32), flips))


@instruction
def widen_flipped_16(target: Address, source: Address, flip: int) -> None:
    flips = _repeated(builder(), builder().trunc(flip, BYTE), BLOCK)
    write(target, resized(builder().xor(read(source, BYTE, BLOCK), flips), I16, signed=False))


@instruction
def keep_larger_bytes(target: Address, source: Address) -> None:
    """16 unsigned bytes."""
    write(target, _intrinsic("umax", read(target, BYTE, BLOCK), read(source, BYTE, BLOCK)))


@instruction
def smaller(a: Words, b: Words | int) -> Words:
    return _intrinsic("smin", a, b)


@instruction
def larger(a: Words, b: Words | int) -> Words:
    return _intrinsic("smax", a, b)


@instruction
def is_any_set(x: Words) -> bool:
    either = call(f"llvm.vector.reduce.or.v{BLOCK}i32", I32, x)
    return builder().icmp_unsigned("!=", either, I32(0))


@instruction
def high_half_of_product(a: Words, b: Words) -> Words:
    if ISA.base in ("avx2", "avx512"):  # Even lanes, then odd ones, so that none has to travel.
        build, bits = builder(), filled(viewed(a, I64), 32)
        even = (build.ashr(build.shl(viewed(x, I64), bits), bits) for x in (a, b))
        odd = (build.ashr(viewed(x, I64), bits) for x in (a, b))
        order = [lane + (BLOCK if lane % 2 else 1) for lane in range(BLOCK)]
        return picked(order, viewed(build.mul(*even), I32), viewed(build.mul(*odd), I32))
    product = builder().mul(resized(a, I64), resized(b, I64))
    return resized(builder().lshr(product, filled(product, 32)), I32)


@instruction
def rescale_exactly(x: Words, multiplier: Words, shift: Words, bound: int) -> Words:
    """`x * multiplier / 2**shift` with halves to even, within +-`bound`. Shifts are 0 to 62."""
    build, bits = builder(), resized(shift, I64)
    product, one = build.mul(resized(x, I64), resized(multiplier, I64)), filled(bits, 1)
    # Half of the divisor's mask is just under a half; an odd quotient adds the rest.
    mask = build.sub(build.shl(one, bits), one)
    is_odd = build.and_(build.and_(build.lshr(product, bits), one), mask)
    rounded = build.ashr(build.add(build.add(product, build.lshr(mask, one)), is_odd), bits)
    most = _repeated(build, bound, BLOCK)
    return resized(_intrinsic("smin", _intrinsic("smax", rounded, build.neg(most)), most), I32)


@instruction
def load_as_floats(source: Int32s) -> Vec:
    return builder().sitofp(read(source, I32, LANES), ir.VectorType(ir.FloatType(), LANES))


@instruction
def store_rounded(target: Int32s, x: Vec) -> None:
    """Halves round to even. Right for magnitudes below 2**22."""
    moved = builder().fadd(x, _emitted(x).type([_ROUNDER] * LANES))
    bits = builder().bitcast(moved, ir.VectorType(I32, LANES))
    write(target, builder().sub(bits, filled(bits, _ROUNDER_BITS)))
