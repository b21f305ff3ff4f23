"""Stores embedding tables as bytes, with a scale for each row. Only the rows in use are widened."""

import numpy as np

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Node, Value
from mslite.ir.types import Array
from mslite.quant.ranges import LEAST_SCALE

_LEAST_ELEMENTS, _LEAST_WIDTH = 4096, 16


def is_lookup(node: Node) -> bool:
    if not (isinstance(node.op, ops.Gather) and node.op.axis == 0):
        return False
    table = node.operands[0].data
    if table is None or table.dtype != np.float32 or table.ndim != 2:
        return False
    is_large = table.size >= _LEAST_ELEMENTS and table.shape[1] >= _LEAST_WIDTH
    return is_large and bool(np.isfinite(table).all())


def rounded_table(build: Builder, table: Array) -> tuple[Value, Value]:
    scales = np.maximum(np.abs(table).max(1, keepdims=True) / 127, np.float32(LEAST_SCALE))
    return build.constant(np.rint(table / scales), DType.INT8), build.constant(scales)


def look_up(build: Builder, integers: Value, scales: Value, indices: Value) -> Value:
    rows, factors = (build(ops.Gather(axis=0), x, indices) for x in (integers, scales))
    return build(ops.Mul(), build.cast(rows, DType.FLOAT32), factors)
