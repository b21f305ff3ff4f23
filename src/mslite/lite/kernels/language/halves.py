"""Arithmetic on float16. A `Vec` here holds the bits of twice as many halves."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from mslite.lite.kernels.language.functions import I32, builder, call, instruction
from mslite.lite.kernels.language.memory import UInt16s
from mslite.lite.kernels.language.simd import LANES, Vec

HALVES = 2 * LANES
_HALF = ir.HalfType()
_FLOATS, _HALVES = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_HALF, HALVES)


def _lanes(x: Any, order: list[int]) -> Any:
    return builder().shuffle_vector(x, x, ir.VectorType(I32, len(order))(order))


def _store(target: Any, x: Any) -> None:
    builder().store(x, builder().bitcast(target, x.type.as_pointer()), align=2)


@instruction
def store_half(target: UInt16s, x: float) -> None:
    _store(target, builder().fptrunc(x, _HALF))


@instruction
def store_as_halves(target: UInt16s, x: Vec) -> None:
    _store(target, builder().fptrunc(x, ir.VectorType(_HALF, LANES)))


@instruction
def load_halves(source: UInt16s) -> Vec:
    return builder().load(builder().bitcast(source, _FLOATS.as_pointer()), align=2)


@instruction
def fma_lane(a: Vec, b: Vec, lane: int, c: Vec) -> Vec:
    """`a * b[lane] + c`"""
    build = builder()
    a, b, c = (build.bitcast(x, _HALVES) for x in (a, b, c))
    one = build.insert_element(_HALVES(None), build.extract_element(b, lane), I32(0))
    total = call(f"llvm.fma.v{HALVES}f16", _HALVES, a, _lanes(one, [0] * HALVES), c)
    return build.bitcast(total, _FLOATS)


@instruction
def widened(x: Vec) -> tuple[Vec, Vec]:
    halves = builder().bitcast(x, _HALVES)
    parts = [_lanes(halves, list(range(first, first + LANES))) for first in (0, LANES)]
    return cgutils.pack_array(builder(), [builder().fpext(part, _FLOATS) for part in parts])
