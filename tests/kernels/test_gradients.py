"""The gradients of convolution and pooling."""

import math

import numpy as np
import pytest
from kernels.arrays import CLOSE, WIDTHS, ints, weights
from kernels.machine import Constant, reference
from kernels.windows import random_windows, window
from support.models import normal

from mslite.ir import operators as ops
from mslite.lite.kernels.abi import Fault


@pytest.fixture
def convolve_back(machine):
    def check(x_shape, weight_shape, attributes, splits=False):
        x = normal(*x_shape)
        weight = weights(*weight_shape, depth=math.prod(weight_shape[:-1]))
        dy = normal(*reference(ops.Conv(**attributes), x, weight).shape, seed=3)
        small = dy / np.float32(max(math.prod(dy.shape[:-1]), 1) ** 0.5)
        to_input = ops.ConvInputGradient(**attributes), dy, weight, ints(*x_shape)
        to_weight = ops.ConvWeightGradient(**attributes), x, small, ints(*weight_shape)
        for kernel, case in ("conv_input_gradient", to_input), ("conv_weight_gradient", to_weight):
            machine.check(kernel, *case, **CLOSE)
            if splits:
                machine.check_repeatable(*case)

    return check


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    ("channels", "filters", "groups"), [(1, 2, 1), (9, 3, 1), (4, 6, 2), (3, 6, 3), (5, 5, 5)]
)
def test_windows_of_convolution(convolve_back, rank, channels, filters, groups):
    for sizes, cells, attributes in random_windows(rank, 10):
        weight_shape = filters, *cells, channels // groups
        convolve_back((2, *sizes, channels), weight_shape, attributes | {"groups": groups})


@pytest.mark.parametrize("width", [*WIDTHS, 131])
def test_tails_of_channels(convolve_back, width):
    convolve_back((1, 3, 3, 2), (width, 2, 2, 2), window(2, pads=1))
    convolve_back((1, 5, width), (3, 1, width), window(1))
    convolve_back((1, 2, 8, width), (width, 3, 3, 1), window(2, 2, pads=1, groups=width))


@pytest.mark.parametrize(("depth", "groups"), [(6, 1), (3, 2), (1, 6)])
def test_threads_change_no_bit(convolve_back, depth, groups):
    attributes = window(2, pads=1, groups=groups)
    convolve_back((5, 23, 19, 6), (6, 3, 3, depth), attributes, splits=True)


def test_empty_convolutions(convolve_back):
    convolve_back((0, 4, 3), (5, 2, 3), window(1))
    convolve_back((0, 4, 3), (3, 2, 1), window(1, groups=3))
    convolve_back((1, 4, 3), (0, 2, 3), window(1))
    convolve_back((1, 4, 0), (3, 2, 0), window(1))
    convolve_back((1, 2, 0, 3), (5, 2, 2, 3), window(2, pads=1))
    convolve_back((1, 0, 2, 3), (3, 2, 2, 1), window(2, pads=1, groups=3))


def test_constant_weights(machine):
    op, weight = ops.ConvInputGradient(**window(1, 2)), Constant(normal(4, 3, 5))
    machine.check("conv_input_gradient", op, normal(1, 3, 4), weight, ints(1, 8, 5), **CLOSE)


def test_faults_of_convolution(machine):
    to_input, to_weight = ops.ConvInputGradient(**window(1)), ops.ConvWeightGradient(**window(1))
    x, weight, dy = normal(2, 5, 3), normal(4, 2, 3), normal(2, 4, 4)
    for wrong in dy[:1], dy[:, :3], dy[..., :3]:
        machine.check_fault(Fault.MISMATCH, to_input, wrong, weight, ints(*x.shape))
        machine.check_fault(Fault.MISMATCH, to_weight, x, wrong, ints(*weight.shape))
    machine.check_fault(Fault.CHANNELS, to_input, dy, weight, ints(2, 5, 4))
    machine.check_fault(Fault.WINDOW, to_input, dy, weight, ints(2, 1, 3))
    machine.check_fault(Fault.INVALID, to_input, dy, weight, ints(2, -5, 3))
    machine.check_fault(Fault.INVALID, to_input, dy, weight, ints(2**40, 2**40, 3))
    machine.check_fault(Fault.CHANNELS, to_weight, x, dy, ints(4, 2, 2))
    machine.check_fault(Fault.INVALID, to_weight, x, dy, ints(4, 0, 3))


@pytest.fixture
def pool_back(machine):
    def check(x, cells, attributes, splits=False):
        attributes = attributes | {"kernel": cells}
        dy = normal(*reference(ops.MaxPool(**attributes), x).shape, seed=3)
        op = ops.MaxPoolGradient(**attributes)
        machine.check("max_pool_gradient", op, x, dy, splits=splits, **CLOSE)
        op = ops.MaxPoolTangent(**attributes)
        machine.check("max_pool_tangent", op, x, normal(*x.shape, seed=2), splits=splits)
        for count_padding in False, True:
            op = ops.AveragePoolGradient(count_padding=count_padding, **attributes)
            machine.check("average_pool_gradient", op, dy, ints(*x.shape), splits=splits, **CLOSE)

    return check


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("ceil_mode", [False, True])
def test_windows_of_pooling_with_ties(pool_back, rank, ceil_mode):
    for sizes, cells, attributes in random_windows(rank, 10):
        pool_back(normal(2, *sizes, 3).round(), cells, attributes | {"ceil_mode": ceil_mode})


def test_tails_of_pooled_channels(pool_back):
    for channels in 0, *WIDTHS:
        pool_back(normal(1, 3, 4, channels), (2, 3), window(2, pads=1))


@pytest.mark.parametrize("size", [(4, 6), (5, 7)])
def test_windows_that_do_not_overlap(pool_back, size):
    x = normal(2, *size, 19).round()
    x[0, 1, 1], x[1, 0, :2], x[1, 2:4, 2:4] = np.nan, np.nan, -np.inf
    pool_back(x, (2, 2), window(2, 2))


def test_the_first_nan_wins(pool_back):
    x = normal(1, 12, 5)
    x[0, 1:3, 0], x[0, 5, 4], x[0, 7:, 2] = np.nan, np.inf, -np.inf
    pool_back(x, (3,), window(1, pads=1))


def test_images_for_threads(pool_back):
    pool_back(normal(3, 13, 19, 17), (3, 3), window(2, pads=1), splits=True)


def test_an_empty_batch(pool_back):
    pool_back(normal(0, 4, 3), (2,), window(1))


def test_faults_of_pooling(machine):
    x, attributes = normal(2, 5, 3), window(1, kernel=(2,))
    for dy in x, x[:1, :4], x[:, :4, :2]:
        machine.check_fault(Fault.MISMATCH, ops.MaxPoolGradient(**attributes), x, dy)
        average = ops.AveragePoolGradient(**attributes)
        machine.check_fault(Fault.MISMATCH, average, dy, ints(*x.shape))
    machine.check_fault(Fault.MISMATCH, ops.MaxPoolTangent(**attributes), x, x[:, :4])
    machine.check_fault(Fault.INVALID, average, x, ints(2, -1, 3))
