"""Conversions, arithmetic and pooling on bytes, which must be exact."""

import itertools

import numpy as np
import pytest
from kernels.arrays import extremes, noise
from kernels.machine import Constant
from kernels.windows import random_windows
from support.models import normal

from mslite._dtypes import DType
from mslite.ir import operators as ops

each_type = pytest.mark.parametrize("dtype", ["int8", "uint8"])
SHAPES = [((), ()), ((0, 3), (3,)), ((5, 1), (1, 7)), ((2, 9, 40, 24), (2, 1, 1, 24))]
SHAPES += [((9, 4099), (9, 4099))]


def to_bytes(dtype):
    limits = np.iinfo(dtype)
    return {"to": DType.of(np.dtype(dtype)), "zero": 20, "low": limits.min + 1, "high": limits.max}


@each_type
@pytest.mark.parametrize("scale", [0.5, 0.0371, -1e-30])
def test_quantize_and_back(machine, dtype, scale):
    x = np.concatenate([extremes("float32"), np.arange(-70, 70, 0.25), normal(20_001)], dtype="f4")
    grid, limits = (np.float32(scale), np.array(7, dtype)), np.iinfo(dtype)
    op = ops.Quantize(low=limits.min + 1, high=limits.max)
    with np.errstate(all="ignore"):
        q = op.reference(x, *grid)
    machine.check("quantize", op, x, *grid, expected=q, splits=True)
    machine.check("dequantize", ops.Dequantize(), q, *grid, splits=True)


@pytest.mark.parametrize(("a_type", "b_type"), list(itertools.product(["int8", "uint8"], repeat=2)))
def test_sums_and_products(machine, a_type, b_type):
    every = np.arange(256, dtype=np.uint8)
    pairs = [(np.asarray(noise(a_type, *a)), np.asarray(noise(b_type, *b))) for a, b in SHAPES]
    for a, b in [*pairs, (every.view(a_type)[:, None], every.view(b_type))]:
        zeros = {"a_zero": 3, "b_zero": 127} | to_bytes(b_type)
        for a_factor, b_factor, shift in (1, 3, 2), (2**21, -1_234_567, 21):
            op = ops.QuantizedAdd(a_factor=a_factor, b_factor=b_factor, sum_shift=shift, **zeros)
            machine.check("quantized_add", op, a, b)
        for multiplier, shift in (2**30, 36), (1_234_567_891, 37):
            op = ops.QuantizedMul(shift=shift, **zeros)
            machine.check("quantized_mul", op, a, b, Constant(np.int32(multiplier)))


@each_type
def test_tables(machine, dtype):
    machine.check("look_up", ops.LookUp(), noise(dtype, 7, 3001), noise("int8", 256), splits=True)


@each_type
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_max_pool(machine, dtype, rank):
    for index, (sizes, cells, attributes) in enumerate(random_windows(rank, 8)):
        op = ops.IntegerMaxPool(kernel=cells, ceil_mode=bool(index % 2), **attributes)
        machine.check("integer_max_pool", op, noise(dtype, 2, *sizes, 1 + 5 * index))


@each_type
@pytest.mark.parametrize("shape", [(2, 7, 7, 35), (3, 4, 5, 1), (2, 0, 3, 16)])
def test_sums(machine, dtype, shape):
    machine.check("integer_sum", ops.IntegerSum(start=1, stop=3, x_zero=5), noise(dtype, *shape))
