"""Finds the bytes behind real numbers, and the grid that a result is bound for."""

import math
from typing import Any, NamedTuple

from mslite._dtypes import DType
from mslite.converter.lowering.quantized import UNBOUNDED, Grid, Range
from mslite.converter.passes.patterns import Pattern, named, node_of, produced_by, scalar_of
from mslite.converter.passes.rewriter import Rewriter
from mslite.ir import operators as ops
from mslite.ir.graph import Node, Value


class Stored(NamedTuple):
    q: Value
    grid: Grid


def grid_of(node: Node) -> Grid | None:
    """The grid of a `Quantize` or a `Dequantize`, if it is one fixed grid of bytes."""
    x, scale, zero = node.operands
    step, point = scalar_of(scale), scalar_of(zero)
    if step is None or point is None or max(scale.rank, zero.rank) > x.rank:
        return None
    is_usual = scale.dtype == DType.FLOAT32 and zero.dtype in ops.BYTE_DTYPES
    return Grid(zero.dtype, step, point) if is_usual and 0 < step < math.inf else None


def stored(x: Value | None) -> Stored | None:
    node = x.producer if x else None
    grid = grid_of(node) if node and isinstance(node.op, ops.Dequantize) else None
    return Stored(node.operands[0], grid) if node and grid else None


def dequantized(name: str) -> Pattern:
    return named(name, produced_by(ops.Dequantize, where=grid_of))


def quantized(operand: Pattern | str) -> Pattern:
    """Binds `result`."""
    return named("result", produced_by(ops.Quantize, operand, where=grid_of))


def target(result: Value, clip: Range = UNBOUNDED) -> tuple[Grid, dict[str, Any]]:
    """The grid of a `Quantize`, and the attributes of a `ToBytes` that clips first."""
    node = node_of(result)
    grid = grid_of(node)
    assert grid
    ending = grid.ending(clip)
    for end in "low", "high":
        ending[end] = min(max(ending[end], node.op.low), node.op.high)
    return grid, ending


def before_clip(build: Rewriter, y: Value) -> tuple[Value, Range]:
    """What `y` is a clip of, and the bounds."""
    node = y.producer
    if node and isinstance(node.op, ops.Max | ops.Min) and build.used_once(y):
        x, bound = node.operands[0], scalar_of(node.operands[1])
        if bound is not None and not math.isnan(bound) and x.rank == y.rank:
            x, (low, high) = before_clip(build, x)
            pick = max if isinstance(node.op, ops.Max) else min
            return x, (pick(low, bound), pick(high, bound))
    return y, UNBOUNDED
