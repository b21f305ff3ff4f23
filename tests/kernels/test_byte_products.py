"""The fused products of bytes: exact on every instruction set, whatever the weights."""

import itertools

import numpy as np
import pytest
from kernels.arrays import CLOSE, WIDTHS, endings, noise
from kernels.machine import Constant
from kernels.windows import random_windows, window
from support.models import normal

from mslite._dtypes import DType
from mslite.converter.lowering.quantized import fixed_point
from mslite.ir import operators as ops
from mslite.lite.kernels.abi import Fault

TYPE_PAIRS = list(itertools.product(["int8", "uint8"], repeat=2))


def constants(*arrays):
    return [x if x is None else Constant(np.asarray(x)) for x in arrays]


def to_bytes(dtype, x):
    limits, x_zero = np.iinfo(dtype), int(noise(x.dtype, 1)[0]) // 2
    bounds = {"zero": (limits.min + limits.max) // 2, "low": limits.min + 2, "high": limits.max - 1}
    return {"to": DType.of(np.dtype(dtype)), "x_zero": x_zero} | bounds


def check(machine, kernel, op, x, weight, weight_zero=None, residual=None, **options):
    """With a bias and factors that spread the results over the range of a byte."""
    sums = op.sums().reference(x, weight, np.array(op.x_zero), weight_zero)
    spread, filters = sums.std() + 50 if sums.size else 1, len(weight)
    factors = np.linspace(20, 60, filters, dtype=np.float32) / np.float32(spread)
    bias = (normal(filters) * spread).astype(np.int32)
    operands = *constants(weight, bias), residual, *constants(weight_zero, *fixed_point(factors))
    machine.check(kernel, op, x, *operands, **options)


def bell(spread, *shape):
    return np.rint(normal(*shape) * spread).clip(-128, 127).astype(np.int8)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    ("channels", "filters", "groups"), [(3, 17, 1), (40, 3, 1), (4, 6, 2), (3, 6, 3), (21, 21, 21)]
)
def test_convolution_windows(dot_machine, rank, channels, filters, groups):
    kernel = "quantized_depthwise" if filters == groups else "quantized_conv"
    cases = zip(random_windows(rank, 4), TYPE_PAIRS, strict=True)
    for (sizes, cells, attributes), (x_type, weight_type) in cases:
        x = noise(x_type, 2, *sizes, channels)
        weight = noise(weight_type, filters, *cells, channels // groups)
        op = ops.QuantizedConv(groups=groups, **attributes, **to_bytes(weight_type, x))
        check(dot_machine, kernel, op, x, weight, noise(weight_type, filters))


@pytest.mark.parametrize("x_type", ["int8", "uint8"])
def test_every_size_of_tile(dot_machine, x_type):
    for rows, columns in enumerate([*WIDTHS, 130]):
        x = noise(x_type, rows, WIDTHS[-rows])
        op = ops.QuantizedMatMul(**to_bytes(x_type, x))
        check(dot_machine, "quantized_matmul", op, x, bell(30, columns, x.shape[1]))


@pytest.mark.parametrize("spread", [1, 4, 12, 25, 60, 1000])
def test_no_run_of_steps_saturates(dot_machine, spread):
    """Each row drives one column's sum as far up, or as far down, as it can go."""
    weight = bell(spread, 20, 300)
    weight[3, 100:108], weight[4, 7], weight[5, 200:202] = -128, 127, (64, 65)
    x = np.where(np.concatenate([weight > 0, weight < 0]), 255, 0).astype(np.uint8)
    for rows in x, (x ^ 128).view(np.int8):  # float32 holds these sums exactly.
        dot_machine.check("scaled_matmul", ops.ScaledMatMul(), rows, Constant(weight))


@pytest.mark.parametrize(("x_type", "weight_type"), TYPE_PAIRS)
def test_extreme_values(dot_machine, x_type, weight_type):
    ends = [np.array([np.iinfo(t).min, np.iinfo(t).max], t) for t in (x_type, weight_type)]
    x, weight = (np.repeat(pair[:, None], 100, 1) for pair in ends)
    for x_zero, weight_zero in itertools.product(*ends):
        rest = None, None, Constant(weight_zero), None, x_zero
        dot_machine.check("scaled_matmul", ops.ScaledMatMul(), x, Constant(weight), *rest)
        op = ops.ScaledConv(groups=2, **window(1, pads=1))
        dot_machine.check("scaled_depthwise", op, x.T[None], Constant(weight[..., None]), *rest)


def test_sums_wrap(dot_machine):
    x, weight = np.full((1, 70_000), 255, np.uint8), np.full((1, 70_000), -128, np.int8)
    expected = np.array([[255 * -128 * 70_000]]).astype(np.int32).astype(np.float32)
    dot_machine.check("scaled_matmul", ops.ScaledMatMul(), x, Constant(weight), expected=expected)


@pytest.mark.parametrize(
    ("multiplier", "shift"),
    [(1, 0), (1, 1), (-3, 2), (2**30, 34), (2**30 + 2**22, 33), (2**31 - 1, 99), (-(2**31), 36)],
)
def test_halves_round_to_even(machine, multiplier, shift):
    x = np.arange(256, dtype=np.uint8)[:, None]
    weight, bias = np.int8([[1], [-2], [4], [127]]), np.int32([0, 1, 1024, 2**31 - 9])
    op = ops.QuantizedMatMul(to=DType.INT8, zero=1, low=-128, high=127, x_zero=128)
    scaling = np.int32(multiplier), np.int32(shift)
    machine.check("quantized_matmul", op, x, *constants(weight, bias, None, None, *scaling))


@pytest.mark.parametrize(("dtype", "residual_type"), TYPE_PAIRS)
def test_residuals(machine, dtype, residual_type):
    x, residual = noise("uint8", 1, 5, 11, 8), noise(residual_type, 1, 5, 11, 24)
    for a_factor, b_factor, shift in (1, -1, 1), (2**20 + 7, 1_234_567, 21):
        summed = {"a_factor": a_factor, "b_factor": b_factor, "b_zero": 9, "sum_shift": shift}
        ending = to_bytes(dtype, x) | summed | {"a_low": -70, "a_high": 90}
        op = ops.QuantizedConv(**window(2), **ending)
        check(machine, "quantized_conv", op, x, bell(20, 24, 1, 1, 8), residual=residual)


def test_float_endings(machine):
    x, weight, scale = noise("int8", 7, 9), bell(40, 21, 9), abs(normal(21)) / 9000
    for attributes, bias, residual in endings((7, 21)):
        operands = x, Constant(weight), bias, residual, None, scale, np.int8(5)
        machine.check("scaled_matmul", ops.ScaledMatMul(**attributes), *operands, **CLOSE)


@pytest.mark.parametrize("depth", [1, 7, 16, 50])
def test_rows_are_quantized_on_the_fly(dot_machine, depth):
    x = normal(60, depth)
    x[0], x[1], x[2], x[3, -1], x[4, 0] = 0, abs(x[1]), -abs(x[2]) * 1e-35, np.nan, np.inf
    operands = x, Constant(bell(40, 19, depth)), normal(19), None, None, np.float32(0.003)
    dot_machine.check("scaled_matmul", ops.ScaledMatMul(), *operands, **CLOSE)


@pytest.mark.parametrize(
    ("shape", "filters", "cells", "groups"),
    [((2, 19, 23, 8), 20, 3, 1), ((1, 3, 3, 300), 130, 3, 1), ((1, 9, 70, 40), 40, 3, 40)],
)
def test_work_is_divided_among_threads(dot_machine, shape, filters, cells, groups):
    x, weight = noise("int8", *shape), bell(20, filters, cells, cells, shape[-1] // groups)
    op = ops.QuantizedConv(groups=groups, **window(2, pads=1), **to_bytes("int8", x))
    kernel = "quantized_depthwise" if groups > 1 else "quantized_conv"
    check(dot_machine, kernel, op, x, weight, splits=True)


def test_shapes_that_do_not_fit_are_refused(machine):
    x, weight, op = normal(3, 4), Constant(bell(9, 5, 4)), ops.ScaledMatMul()
    machine.check_fault(Fault.FEATURES, op, normal(3, 5), weight)
    for rest in [normal(4)], [None, normal(3, 4)], [None, None, None, normal(4)]:
        machine.check_fault(Fault.MISMATCH, op, x, weight, *rest)
