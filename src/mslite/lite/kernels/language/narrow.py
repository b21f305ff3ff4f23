"""Instructions that widen narrow numbers to a `Vec`, and that read columns of a matrix."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from mslite.lite.kernels.language.functions import I32, I64, builder, instruction
from mslite.lite.kernels.language.isa import ISA
from mslite.lite.kernels.language.memory import BYTE, Bytes, FloatRows
from mslite.lite.kernels.language.simd import LANES, Vec

QUAD = 4
_FLOAT, _I16 = ir.FloatType(), ir.IntType(16)
_FLOATS, _INTS, _SHORTS = (ir.VectorType(kind, LANES) for kind in (_FLOAT, I32, _I16))
# Without the instruction, LLVM would call a library for each lane.
_WIDENS_HALVES = ISA.name != "portable"


def _load(address: Any, kind: Any) -> Any:
    return builder().load(builder().bitcast(address, kind.as_pointer()), align=1)


def _shuffle(a: Any, b: Any, order: list[int]) -> Any:
    return builder().shuffle_vector(a, b, ir.VectorType(I32, len(order))(order))


def _each(number: Any) -> Any:
    if isinstance(number, int):
        return _INTS([number] * LANES)
    first = builder().insert_element(_INTS(None), builder().trunc(number, I32), I32(0))
    return _shuffle(first, first, [0] * LANES)


def _from_halves(shorts: Any) -> Any:
    build = builder()
    if _WIDENS_HALVES:
        return build.fpext(build.bitcast(shorts, ir.VectorType(ir.HalfType(), LANES)), _FLOATS)
    bits = build.zext(shorts, _INTS)
    size = build.and_(bits, _each(0x7FFF))
    moved = build.shl(size, _each(13))
    subnormal = build.fmul(build.sitofp(size, _FLOATS), _FLOATS([2.0**-24] * LANES))
    is_finite = build.icmp_signed("<", size, _each(0x7C00))
    wide = build.add(moved, build.select(is_finite, _each(127 - 15 << 23), _each(255 - 31 << 23)))
    is_subnormal = build.icmp_signed("<", size, _each(0x400))
    wide = build.select(is_subnormal, build.bitcast(subnormal, _INTS), wide)
    return build.bitcast(build.or_(wide, build.shl(build.xor(bits, size), _each(16))), _FLOATS)


def _load_bytes(source: Any) -> Any:
    return builder().sext(_load(source, ir.VectorType(BYTE, LANES)), _INTS)


@instruction
def load_int8s(source: Bytes) -> Vec:
    return builder().sitofp(_load_bytes(source), _FLOATS)


@instruction
def load_int4s(source: Bytes) -> tuple[Vec, Vec]:
    """The low halves of a vector of bytes, and the high ones, each signed."""
    build, pairs = builder(), _load_bytes(source)
    low, high = build.ashr(build.shl(pairs, _each(28)), _each(28)), build.ashr(pairs, _each(4))
    return cgutils.pack_array(build, [build.sitofp(half, _FLOATS) for half in (low, high)])


@instruction
def interleave(even: Vec, odd: Vec) -> tuple[Vec, Vec]:
    order = [lane // 2 + lane % 2 * LANES for lane in range(2 * LANES)]
    halves = [_shuffle(even, odd, order[first : first + LANES]) for first in (0, LANES)]
    return cgutils.pack_array(builder(), halves)


@instruction
def load_halves(source: Bytes) -> Vec:
    return _from_halves(_load(source, _SHORTS))


@instruction
def integer_field(words: Vec, index: int, bits: int) -> Vec:
    """One signed field of each lane's representation, counted from its lowest bits."""
    build, rest = builder(), builder().sub(I64(32), bits)
    at_top = build.shl(build.bitcast(words, _INTS), _each(build.sub(rest, build.mul(index, bits))))
    return build.sitofp(build.ashr(at_top, _each(rest)), _FLOATS)


@instruction
def half_fields(words: Vec) -> tuple[Vec, Vec]:
    """The two float16s in each lane's representation."""
    shorts = builder().bitcast(words, ir.VectorType(_I16, 2 * LANES))
    halves = [_shuffle(shorts, shorts, list(range(first, 2 * LANES, 2))) for first in (0, 1)]
    return cgutils.pack_array(builder(), [_from_halves(half) for half in halves])


@instruction
def load_columns(rows: FloatRows, first: int) -> tuple[Vec, Vec, Vec, Vec]:
    """Four columns from `first` on, of as many rows as there are lanes.

    The loads put each row in its quarter of a register, so that no shuffle crosses 128 bits.
    """
    build = builder()

    def quad(row: int) -> Any:
        address = build.load(build.gep(build.bitcast(rows, I64.as_pointer()), [I64(row)]))
        start = build.gep(build.inttoptr(address, _FLOAT.as_pointer()), [first])
        return _load(start, ir.VectorType(_FLOAT, QUAD))

    def joined(parts: list[Any]) -> Any:
        if len(parts) == 1:
            return parts[0]
        half = len(parts) // 2
        return _shuffle(joined(parts[:half]), joined(parts[half:]), list(range(QUAD * len(parts))))

    def mixed(a: Any, b: Any, pattern: tuple[int, ...]) -> Any:
        order = [at + i % QUAD + i // QUAD * LANES for at in range(0, LANES, QUAD) for i in pattern]
        return _shuffle(a, b, order)

    a, b, c, d = (joined([quad(row) for row in range(i, LANES, QUAD)]) for i in range(QUAD))
    pairs = [(mixed(a, b, order), mixed(c, d, order)) for order in ((0, 4, 1, 5), (2, 6, 3, 7))]
    columns = [mixed(*pair, order) for pair in pairs for order in ((0, 1, 4, 5), (2, 3, 6, 7))]
    return cgutils.pack_array(build, columns)
