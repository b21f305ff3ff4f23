"""Sums of products of bytes, for two rows by one block of columns, on each instruction set.

A step multiplies `STEP_BYTES` bytes of each row by as many weights of each column. Steps add into
partial sums, a buffer that stays in registers. Sets without a dot product hold these in 16 bits,
so there `dot/weights.py` must bound the weights of a run of steps.
"""

from typing import Any

from llvmlite import ir

from mslite.lite.kernels.language.functions import I32, I64, builder, call, instruction
from mslite.lite.kernels.language.isa import ISA, TRIPLE
from mslite.lite.kernels.language.memory import BYTE, Address, Bytes
from mslite.lite.kernels.language.words import (
    BLOCK,
    I16,
    SWAPPED_QUARTERS,
    Words,
    filled,
    joined,
    picked,
    read,
    resized,
    viewed,
    write,
)

_IS_ARM, _IS_X86 = ISA.base == "neon", TRIPLE.startswith("x86_64")
_LANES, _BITS = ISA.lanes, 32 * ISA.lanes
_REGISTERS = BLOCK // _LANES
_ROW_REGISTERS = 2 * _REGISTERS if ISA.name == "neon" else _REGISTERS

TAKES_SIGNED_ROWS = _IS_ARM
HAS_NARROW_SUMS = not ISA.extends
SATURATES_PAIRS = ISA.name in ("avx2", "avx512")
STEP_WORDS = 2 if _IS_ARM and ISA.extends else 1
STEP_BYTES = 4 * STEP_WORDS
# In a step's weights, how many words apart the columns lie, and a column's own words.
COLUMN_STRIDE, WORD_STRIDE = (2, 1) if ISA.name == "i8mm" else (1, BLOCK)
PARTIAL_WORDS = 2 * _ROW_REGISTERS * _LANES
_PARTIAL = (I16, 2 * _LANES) if HAS_NARROW_SUMS else (I32, _LANES)


def _x86_multiply_halves(a: Any, b: Any) -> Any:
    name = {128: "sse2.pmadd.wd", 256: "avx2.pmadd.wd", 512: "avx512.pmaddw.d.512"}[_BITS]
    return call(f"llvm.x86.{name}", ir.VectorType(I32, _LANES), viewed(a, I16), viewed(b, I16))


def _pair_sums(halves: Any) -> Any:
    if _IS_X86:
        return _x86_multiply_halves(halves, filled(halves, 1))
    even, odd = (resized(picked(range(i, halves.type.count, 2), halves), I32) for i in (0, 1))
    return builder().add(even, odd)


def _row_word(row: Any, word: int = 0) -> Any:
    return viewed(picked([word] * _LANES, read(row, I32, STEP_WORDS)), BYTE)


def _portable_step(partial: Any, row: Any, weights: Any, index: int) -> Any:
    build, x, w = builder(), viewed(_row_word(row), I16), read(weights, *_PARTIAL, index)
    eight = filled(x, 8)
    even = build.mul(build.and_(x, filled(x, 255)), build.ashr(build.shl(w, eight), eight))
    return build.add(
        partial, build.add(even, build.mul(build.lshr(x, eight), build.ashr(w, eight)))
    )


def _x86_step(partial: Any, row: Any, weights: Any, index: int) -> Any:
    x, w = _row_word(row), read(weights, BYTE, 4 * _LANES, index)
    if ISA.extends:
        return call(f"llvm.x86.avx512.vpdpbusd.{_BITS}", partial.type, partial, x, w)
    name = "avx2.pmadd.ub.sw" if _BITS == 256 else "avx512.pmaddubs.w.512"
    return builder().add(partial, call(f"llvm.x86.{name}", partial.type, x, w))


def _neon_step(partial: Any, row: Any, weights: Any, index: int) -> Any:
    half = range(index % 2 * 8, index % 2 * 8 + 8)
    x, w = picked(half, _row_word(row)), picked(half, read(weights, BYTE, 16, index // 2))
    return builder().add(partial, builder().mul(resized(x, I16), resized(w, I16)))


def _dot_product_step(partial: Any, row: Any, weights: Any, index: int) -> Any:
    for word in range(STEP_WORDS):
        w = read(weights, BYTE, 16, word * _REGISTERS + index)
        partial = call(
            "llvm.aarch64.neon.sdot.v4i32.v16i8", partial.type, partial, w, _row_word(row, word)
        )
    return partial


_STEPS = {"portable": _portable_step, "neon": _neon_step, "dotprod": _dot_product_step}


@instruction
def hidden(address: Address) -> Bytes:
    """The same address, of which the optimizer then knows nothing."""
    kind = ir.FunctionType(address.type, [address.type])  # type: ignore[attr-defined]
    return builder().asm(kind, "", "=r,0", [address], side_effect=True)


@instruction
def clear_partials(partials: Address) -> None:
    for index in range(2 * _ROW_REGISTERS):
        write(partials, ir.VectorType(*_PARTIAL)(None), index)


@instruction
def start_partials(partials: Address, starts: Address) -> None:
    """Both rows start from two int16 for each column. Only for narrow sums of unsigned rows."""
    for index in range(2 * _ROW_REGISTERS):
        write(partials, read(starts, *_PARTIAL, index % _ROW_REGISTERS), index)


@instruction
def add_step(partials: Address, first_row: Address, second_row: Address, weights: Address) -> None:
    for index in range(2 * _ROW_REGISTERS):
        partial = read(partials, *_PARTIAL, index)
        if ISA.name == "i8mm":  # A register holds both rows of two columns.
            rows = viewed(joined([read(row, I64, 1) for row in (first_row, second_row)]), BYTE)
            operands = partial, rows, read(weights, BYTE, 16, index)
            partial = call("llvm.aarch64.neon.smmla.v4i32.v16i8", partial.type, *operands)
        else:
            row = first_row if index < _ROW_REGISTERS else second_row
            partial = _STEPS.get(ISA.name, _x86_step)(partial, row, weights, index % _ROW_REGISTERS)
        write(partials, partial, index)


def _row_sums(partials: Any, row: int) -> list[Any]:
    held = [read(partials, *_PARTIAL, index) for index in range(2 * _ROW_REGISTERS)]
    if ISA.name == "i8mm":
        lanes = [2 * row + lane for lane in (0, 1, 4, 5)]
        return [picked(lanes, a, b) for a, b in zip(held[::2], held[1::2], strict=True)]
    own = held[row * _ROW_REGISTERS :][:_ROW_REGISTERS]
    own = list(map(_pair_sums, own)) if HAS_NARROW_SUMS else own
    if ISA.name == "neon":
        pairs = zip(own[::2], own[1::2], strict=True)
        return [builder().add(*(picked(range(i, 8, 2), a, b) for i in (0, 1))) for a, b in pairs]
    return own


@instruction
def add_partials(partials: Address, first_sums: Address, second_sums: Address) -> None:
    """Add them to each row's block of int32."""
    for row, sums in enumerate((first_sums, second_sums)):
        for index, addend in enumerate(_row_sums(partials, row)):
            write(sums, builder().add(read(sums, I32, _LANES, index), addend), index)


# For each channel of a block, the lane in which `multiply_cells` gives it. AVX2 interleaves only
# within the halves of a register.
_CELL_LANES = SWAPPED_QUARTERS if ISA.base == "avx2" else range(BLOCK)


@instruction
def cell_weights(first: Words, second: Words) -> Words:
    """The weights of two cells, as `multiply_cells` reads them."""
    both = joined([resized(x, I16) for x in (first, second)])
    zipped = [lane + half for lane in _CELL_LANES for half in (0, BLOCK)]
    return viewed(picked(zipped, both) if _IS_X86 else both, I32)


@instruction
def multiply_cells(sums: Words, first: Address, second: Address, weights: Address) -> Words:
    """Add 16 channels of two cells, which are int16, each times its own weight."""
    cells = [read(cell, I16, BLOCK) for cell in (first, second)]
    if not _IS_X86:
        for index, cell in enumerate(cells):
            factors = resized(cell, I32), resized(read(weights, I16, BLOCK, index), I32)
            sums = builder().add(sums, builder().mul(*factors))
        return sums
    parts = []
    for index in range(_REGISTERS):
        lanes = _CELL_LANES[index * _LANES : (index + 1) * _LANES]
        zipped = picked([lane + half for lane in lanes for half in (0, BLOCK)], *cells)
        parts.append(_x86_multiply_halves(zipped, read(weights, I32, _LANES, index)))
    return builder().add(sums, joined(parts))


@instruction
def by_channel(sums: Words) -> Words:
    """The sums of `multiply_cells`, in order."""
    return picked(_CELL_LANES, sums)
