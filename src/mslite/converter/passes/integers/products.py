"""Convolutions and matrix products of bytes, with all that follows them in the same kernel."""

from typing import Any

import numpy as np

from mslite._dtypes import DType
from mslite.converter.lowering.quantized import fixed_point
from mslite.converter.passes.integers.operands import quantized, stored, target
from mslite.converter.passes.patterns import named, node_of, produced_by, scalar_of
from mslite.converter.passes.rewriter import Declined, Rewriter, rewrite
from mslite.ir import operators as ops
from mslite.ir.graph import Value
from mslite.ir.operator import attribute_types
from mslite.ir.types import Array

_RESIDUAL = 3
# Beside a residual, sums are first rounded to this fraction of the result's step.
_FINE = 32
_MAX_BIAS_STEPS = 2**30
_NO_WEIGHTS = Declined("needs constant 8-bit weights, on one grid for each filter")


def _inputs(y: Value, count: int) -> list[Any]:
    return [*node_of(y).inputs, *[None] * count][:count]


def _fused(op: Any, conv: type, matmul: type, **attributes: Any) -> Any:
    """The one of two operators that does the product of `op`."""
    kind = conv if isinstance(op, ops.Window) else matmul
    window = attribute_types(ops.GroupedWindow) if kind is conv else {}
    return kind(**{name: getattr(op, name) for name in window}, **attributes)


def _by_filter(build: Rewriter, op: Any, weight: Value) -> Value | None:
    """Constant weights, with the filters first."""
    is_conv = isinstance(op, ops.Window)
    if weight.data is None or not weight.data.size or not (is_conv or weight.rank == 2):
        return None
    return weight if is_conv or op.transpose_b else build.transpose(weight, (1, 0))


def _per_filter(op: Any, weight: Value, parameter: Value) -> Array | None:
    axis = 0 if isinstance(op, ops.Window) or op.transpose_b else 1
    shape = (1,) * (weight.rank - parameter.rank) + parameter.shape
    is_along = len(shape) == weight.rank and parameter.type.size in (1, shape[axis])
    fits = is_along and shape[axis] in (1, weight.shape[axis])
    return parameter.data.ravel() if fits and parameter.data is not None else None


@rewrite(named("y", produced_by(ops.Linear, "x", named("real", produced_by(ops.Dequantize)))))
def multiply_bytes(build: Rewriter, x: Value, real: Value, y: Value) -> Value | Declined:
    """(a s)(b t) == (a b) s t."""
    op, (weight, *parameters) = node_of(y).op, node_of(real).inputs
    scale, zero = (_per_filter(op, weight, parameter) for parameter in parameters)
    filters = _by_filter(build, op, weight) if weight.dtype in ops.BYTE_DTYPES else None
    if not filters or scale is None or zero is None or y.dtype != DType.FLOAT32:
        return _NO_WEIGHTS
    if getattr(op, "transpose_a", False):
        return Declined("the rows are the operand's columns")
    if found := stored(x):
        x, scale, x_zero = found.q, scale * found.grid.scale, found.grid.zero_point(build)
    elif isinstance(op, ops.MatMul) and x.producer and isinstance(x.producer.op, ops.RoundRows):
        x, x_zero = x.producer.operands[0], None
    else:
        return Declined("the input is not quantized")
    ending = {name: getattr(op, name) for name in attribute_types(ops.Ending)}
    fused = _fused(op, ops.ScaledConv, ops.ScaledMatMul, **ending)
    weight_zero = build.constant(zero) if zero.any() else None
    build.source = node_of(y).source
    return build(fused, x, filters, *_inputs(y, 4)[2:], weight_zero, build.constant(scale), x_zero)


def _with_room_for_bias(
    weight: Array, scale: Array, bias: Array, step: float
) -> tuple[Array, Array]:
    """A dead channel's scale is so small that its bias overflows, so it gets a coarser one.

    Only where that cannot move a result, whose grid has this `step`, by more than a trifle.
    """
    gain = 2 ** np.ceil(np.log2(np.maximum(np.abs(bias / scale) / _MAX_BIAS_STEPS, 1)))
    if not np.isfinite(gain).all() or gain.max() == 1:
        return weight, scale
    rows, gains = weight.reshape(len(weight), -1), gain.reshape(-1, 1)
    coarse = np.rint(rows / gains)
    errors = 255 * np.abs(coarse * gains - rows).sum(1) * np.abs(scale)
    if errors.max() > step / _FINE:
        return weight, scale
    return coarse.astype(weight.dtype).reshape(weight.shape), scale * gain


@rewrite(quantized(named("y", produced_by(ops.ScaledProduct))))
def requantize_in_product(build: Rewriter, y: Value, result: Value) -> Value | Declined:
    op, (x, weight, bias, residual, weight_zero, scale, x_zero) = node_of(y).op, _inputs(y, 7)
    addend = stored(residual)
    if op.activation or not build.used_once(y) or x.dtype.is_float or (residual and not addend):
        return Declined("the ending needs floats")
    if not scale or any(v and v.data is None for v in (bias, scale, x_zero)):
        return Declined("the grids are not fixed")
    grid, attributes = target(result, (op.low, op.high))
    with np.errstate(all="ignore"):
        filters, scales = weight.data, scale.data
        if bias and not weight_zero:
            filters, scales = _with_room_for_bias(filters, scales, bias.data, grid.scale)
        steps = (bias.data if bias else np.zeros(1)).astype(np.float64) / scales
        factors = np.divide(scales, grid.scale, dtype=np.float32)
        is_close = np.abs(steps - np.rint(steps)) * np.abs(factors) <= 1 / _FINE
    if not (is_close & (np.abs(steps) <= _MAX_BIAS_STEPS) & np.isfinite(factors)).all():
        return Declined("the bias does not fit the grid of the sums")
    if addend:
        reach = 256 * _FINE * (1 + int(addend.grid.scale / grid.scale + 1))
        shift = min(20, 28 - (reach // _FINE).bit_length())
        if shift < 14:
            return Declined("the residual is too coarse for the result")
        factors = factors * _FINE
        attributes |= {"a_low": -reach, "a_high": reach, "a_factor": 2**shift // _FINE}
        attributes |= {"b_factor": round(addend.grid.scale / grid.scale * 2**shift)}
        attributes |= {"b_zero": addend.grid.zero, "sum_shift": shift}
    attributes["x_zero"] = scalar_of(x_zero) if x_zero else 0
    fused = _fused(op, ops.QuantizedConv, ops.QuantizedMatMul, **attributes)
    whole = build.constant(np.rint(steps), DType.INT32) if bias else None
    weight = weight if filters is weight.data else build.constant(filters)
    scaling = map(build.constant, fixed_point(factors))
    build.source = node_of(y).source
    return build(fused, x, weight, whole, addend and addend.q, weight_zero, *scaling)


_SUMS = named("y", produced_by(ops.IntegerProduct))


@rewrite(named("result", produced_by(ops.Requantize, _SUMS)))
def fuse_requantization(build: Rewriter, y: Value, result: Value) -> Value | Declined:
    op, (x, weight, x_zero, weight_zero, bias) = node_of(y).op, _inputs(y, 5)
    last, (_, multiplier, shift, zero) = node_of(result).op, node_of(result).inputs
    filters, numbers = (
        _by_filter(build, op, weight),
        (x_zero, weight_zero, bias, multiplier, shift, zero),
    )
    if not filters or any(v and v.data is None for v in numbers):
        return _NO_WEIGHTS
    if not build.used_once(y) or zero.dtype not in ops.BYTE_DTYPES:
        return Declined("the sums are still needed, or the result is wider than a byte")
    attributes = {"to": zero.dtype, "zero": scalar_of(zero), "low": last.low, "high": last.high}
    attributes["x_zero"] = scalar_of(x_zero) if x_zero else 0
    fused = _fused(op, ops.QuantizedConv, ops.QuantizedMatMul, **attributes)
    build.source = node_of(y).source
    return build(fused, x, filters, bias, None, weight_zero, multiplier, shift)


@rewrite(produced_by(ops.Mul, named("real", produced_by(ops.Cast, _SUMS)), "scale"))
def fuse_scaling(build: Rewriter, y: Value, real: Value, scale: Value) -> Value | Declined:
    """This is how ONNX spells a product whose input is quantized at run time."""
    op, (x, weight, x_zero, weight_zero, bias) = node_of(y).op, _inputs(y, 5)
    filters = _by_filter(build, op, weight)
    if not filters or bias or (weight_zero and weight_zero.data is None):
        return _NO_WEIGHTS
    if not (build.used_once(y) and build.used_once(real)) or real.dtype != DType.FLOAT32:
        return Declined("the sums are still needed")
    if scale.type.size != 1 and not scale.type.size == scale.shape[-1] == y.shape[-1]:
        return Declined("needs one scale for each channel")
    fused, flat = (
        _fused(op, ops.ScaledConv, ops.ScaledMatMul),
        build.reshape(scale, [scale.type.size]),
    )
    build.source = node_of(y).source
    return build(fused, x, filters, None, None, weight_zero, flat, x_zero)


@rewrite(named("result", produced_by(ops.QuantizedAdd)))
def fuse_quantized_residual(build: Rewriter, result: Value) -> Value | Declined:
    """Exact: the product still rounds to its own grid, and only the store is gone."""
    add, (a, b) = node_of(result).op, node_of(result).inputs
    sides = [(a, add.a_zero, add.a_factor), (b, add.b_zero, add.b_factor)]
    for (y, y_zero, a_factor), (other, b_zero, b_factor) in sides, sides[::-1]:
        op = y.producer.op if y.producer else None
        if not isinstance(op, ops.QuantizedProduct) or _inputs(y, 4)[_RESIDUAL]:
            continue
        if build.used_once(y) and y.shape == other.shape and y_zero == op.zero:
            ending = {name: getattr(add, name) for name in attribute_types(ops.WeightedSum)}
            ending |= {"a_factor": a_factor, "b_factor": b_factor, "b_zero": b_zero}
            bounds = {"a_low": op.low - op.zero, "a_high": op.high - op.zero}
            return build.amend(y, {_RESIDUAL: other}, **ending | bounds)
    return Declined("neither term is a product that only this sum needs")
