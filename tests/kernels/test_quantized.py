"""Integer products and requantization, which must be exact."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from kernels.arrays import WIDTHS, extremes, noise
from kernels.machine import Constant
from kernels.windows import random_windows, window

from mslite.ir.operators import IntegerConv, IntegerMatMul, Requantize

TYPE_PAIRS = list(itertools.product(["int8", "uint8"], repeat=2))


def offsets(x_type, weight_type, channels):
    """Zero points and biases: none, single ones, and one for each channel."""
    yield ()
    yield noise(x_type, 1), noise(weight_type, 1), noise("int32", 1)
    yield noise(x_type, 1), noise(weight_type, channels), noise("int32", channels)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    ("channels", "filters", "groups"), [(1, 2, 1), (9, 3, 1), (4, 6, 2), (3, 6, 3), (5, 5, 5)]
)
def test_convolution_windows(machine, rank, channels, filters, groups):
    cases = zip(random_windows(rank, 8), TYPE_PAIRS * 2, strict=True)
    for (sizes, cells, attributes), (x_type, weight_type) in cases:
        x = noise(x_type, 2, *sizes, channels)
        weight = Constant(noise(weight_type, filters, *cells, channels // groups))
        for rest in offsets(x_type, weight_type, filters):
            op = IntegerConv(groups=groups, **attributes)
            machine.check("integer_conv", op, x, weight, *rest)


@pytest.mark.parametrize("transpose_b", [False, True])
@pytest.mark.parametrize(("a_type", "b_type"), TYPE_PAIRS)
def test_products(machine, a_type, b_type, transpose_b):
    shapes = [((2, width), (width, width + 1)) for width in WIDTHS]
    shapes += [((2, 1, 3, 4), (5, 4, 6)), ((3, 0), (0, 2)), ((0, 3), (3, 2)), ((2, 3), (3, 0))]
    for a_shape, b_shape in shapes:
        a, b = noise(a_type, *a_shape), noise(b_type, *b_shape)
        b = b.swapaxes(-1, -2).copy() if transpose_b else b
        for rest in offsets(a_type, b_type, b_shape[-1]):
            machine.check("integer_matmul", IntegerMatMul(transpose_b=transpose_b), a, b, *rest)


@pytest.mark.parametrize("depth", [64, 40_000])  # Beyond int16, and beyond int32.
@pytest.mark.parametrize("transpose_b", [False, True])
def test_sums_wrap_and_never_saturate(machine, depth, transpose_b):
    a = np.full((1, depth), 255, np.uint8)
    b = np.full((1, depth) if transpose_b else (depth, 1), -128, np.int8)
    expected = np.array([[255 * -255 * depth]]).astype(np.int32)
    op = IntegerMatMul(transpose_b=transpose_b)
    machine.check("integer_matmul", op, a, b, None, np.int8([127]), expected=expected)


def test_work_is_divided_among_threads(machine):
    x, weight = noise("int8", 2, 13, 11, 8), noise("int8", 9, 3, 3, 8)
    machine.check("integer_conv", IntegerConv(**window(2, pads=1)), x, weight, splits=True)
    a, b = noise("uint8", 3, 17, 40), noise("int8", 3, 40, 33)
    machine.check("integer_matmul", IntegerMatMul(), a, b, splits=True)
    scaling = noise("int32", 7), np.arange(52, 59, dtype=np.int32), np.int8(3)
    op = Requantize(low=-100, high=100)
    machine.check("requantize", op, noise("int32", 3001, 7), *scaling, splits=True)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16"])
def test_requantization_rounds_once_and_halves_to_even(machine, dtype):
    low, high = np.iinfo(dtype).min + 1, np.iinfo(dtype).max - 1
    zero = (low + high) // 2
    sums = np.concatenate([extremes("int32"), np.arange(-9, 10)], dtype=np.int32)
    factors = [(1, -5), (3, 0), (1, 1), (2**30, 32), (-(2**31), 62), (2**31 - 1, 99), (12345, 13)]

    def exact(x, multiplier, shift):
        rounded = round(Fraction(x * multiplier, 2 ** min(max(shift, 0), 62)))
        return min(max(rounded + zero, low), high)

    expected = np.array([[exact(x, *factor) for factor in factors] for x in sums.tolist()], dtype)
    operands = np.tile(sums[:, None], len(factors)), *np.int32(factors).T, np.array(zero, dtype)
    op = Requantize(low=low, high=high)
    np.testing.assert_array_equal(op.reference(*operands), expected)
    machine.check("requantize", op, *operands, expected=expected)


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 0), (2, 5)])
def test_requantization_by_one_factor(machine, shape):
    operands = np.asarray(noise("int32", *shape)), np.int32(77), np.int32(31), np.uint8(128)
    machine.check("requantize", Requantize(low=0, high=255), *operands)
