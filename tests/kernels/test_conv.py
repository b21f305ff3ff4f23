"""Convolution, general and depthwise."""

import math

import numpy as np
import pytest
from kernels.arrays import CLOSE, WIDTHS, endings, weights
from kernels.machine import Constant, reference
from kernels.windows import random_windows, window
from support.models import normal

from mslite.ir.operators import Conv, Silu
from mslite.lite.kernels.abi import Fault

GENERAL, DEPTHWISE = "conv_indirect", "conv_depthwise"


@pytest.fixture
def convolve(machine):
    def check(kernel, x_shape, weight_shape, attributes, splits=False):
        x, weight = normal(*x_shape), weights(*weight_shape, depth=math.prod(weight_shape[1:]))
        op = Conv(**attributes)
        ending = normal(len(weight)), normal(*reference(op, x, weight).shape, seed=3)
        machine.check(kernel, op, x, Constant(weight), *ending, splits=splits, **CLOSE)

    return check


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    ("channels", "filters", "groups"), [(1, 2, 1), (3, 5, 1), (9, 3, 1), (4, 6, 2), (3, 6, 3)]
)
def test_windows(convolve, rank, channels, filters, groups):
    for sizes, cells, attributes in random_windows(rank, 12):
        weight_shape = filters, *cells, channels // groups
        convolve(GENERAL, (2, *sizes, channels), weight_shape, attributes | {"groups": groups})


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_depthwise_windows(convolve, rank):
    for sizes, cells, attributes in random_windows(rank, 24):
        kernel = DEPTHWISE if rank < 3 else GENERAL
        convolve(kernel, (2, *sizes, 5), (5, *cells, 1), attributes | {"groups": 5})


@pytest.mark.parametrize("width", WIDTHS)
def test_tails_of_channels(convolve, width):
    convolve(GENERAL, (1, 3, 3, 2), (width, 2, 2, 2), window(2, pads=1))
    convolve(GENERAL, (1, 5, 2 * width), (2 * width + 2, 1, width), window(1, groups=2))
    convolve(DEPTHWISE, (1, 2, 8, width), (width, 3, 3, 1), window(2, pads=1, groups=width))


@pytest.mark.parametrize("changes", [{}, {"strides": 2}, {"pads": (0, 0, 0, 1)}, {"dilations": 2}])
def test_windows_of_one_cell(convolve, changes):
    convolve(GENERAL, (2, 3, 5, 9), (7, 1, 1, 9), window(2, **changes))


@pytest.mark.parametrize("cells", [3, 5, 7])
@pytest.mark.parametrize("stride", [1, 2, 3])
def test_depthwise_lines_around_seven_pixels(convolve, cells, stride):
    for positions in 1, 6, 7, 8, 15, 37:
        for pad in 0, cells // 2:
            size = (positions - 1) * stride + cells - 2 * pad
            attributes = window(2, stride, pads=(1, pad, 1, pad), groups=17)
            convolve(DEPTHWISE, (1, 2, size, 17), (17, 3, cells, 1), attributes)


@pytest.mark.parametrize(
    ("x", "weight"),
    [
        ((1, 3, 3, 50), (9, 3, 3, 50)),  # Several taps in each slab.
        ((1, 4, 401), (9, 2, 401)),  # Several slabs in each tap.
        ((1, 52, 8), (3, 51, 8)),  # The same, where a tap is a row of the window.
        ((1, 3, 3, 0), (5, 3, 3, 0)),
        ((1, 401, 1, 0), (2, 401, 1, 0)),  # Many slabs, all empty.
    ],
)
def test_slabs(convolve, x, weight):
    convolve(GENERAL, x, weight, window(len(x) - 2, pads=1, low=-1.0, activation=Silu.opcode))


@pytest.mark.parametrize(
    ("kernel", "x", "weight", "groups"),
    [
        (GENERAL, (2, 13, 11, 3), (9, 3, 3, 3), 1),
        (GENERAL, (1, 2, 3, 15), (131, 3, 3, 15), 1),
        (GENERAL, (1, 11, 11, 4), (6, 3, 3, 2), 2),
        (GENERAL, (1, 265, 384), (260, 1, 384), 1),  # Weights too large for the cache.
        (DEPTHWISE, (2, 13, 19, 17), (17, 3, 3, 1), 17),
    ],
)
def test_blocks_for_threads(convolve, kernel, x, weight, groups):
    attributes = window(len(x) - 2, pads=weight[1] // 2, groups=groups)
    convolve(kernel, x, weight, attributes, splits=True)


@pytest.mark.parametrize(("kernel", "groups"), [(GENERAL, 1), (DEPTHWISE, 9)])
def test_endings_with_changing_weights(machine, kernel, groups):
    x, weight = normal(1, 3, 4, 9), weights(9, 3, 3, 9 // groups, depth=81 // groups)
    for attributes, bias, residual in endings(x.shape):
        op = Conv(**window(2, pads=1, groups=groups), **attributes)
        machine.check(kernel, op, x, weight, bias, residual, **CLOSE)


@pytest.mark.parametrize(("kernel", "groups"), [(GENERAL, 1), (DEPTHWISE, 3)])
def test_nan_reaches_only_the_windows_over_it(machine, kernel, groups):
    x = normal(1, 4, 9, 3)
    x[0, 1, 0, 1], x[0, 2, 8, 2] = np.nan, np.inf
    op = Conv(**window(2, pads=1, groups=groups, low=0.0))
    machine.check(kernel, op, x, weights(3, 3, 3, 3 // groups, depth=9), **CLOSE)


def test_empty_results(convolve):
    convolve(GENERAL, (0, 4, 3), (5, 2, 3), window(1))
    convolve(GENERAL, (1, 4, 3), (0, 2, 3), window(1))
    convolve(DEPTHWISE, (0, 4, 3), (3, 2, 1), window(1, groups=3))


def test_an_input_of_nothing_but_padding(convolve):
    convolve(GENERAL, (1, 2, 0, 3), (5, 2, 2, 3), window(2, pads=1))
    convolve(DEPTHWISE, (1, 0, 2, 3), (3, 2, 2, 1), window(2, pads=1, groups=3))


@pytest.mark.parametrize("groups", [1, 3])
def test_faults(machine, groups):
    op, weight = Conv(**window(1, groups=groups)), Constant(normal(3, 3, 3 // groups))
    machine.check_fault(Fault.CHANNELS, op, normal(1, 5, 4), weight)
    machine.check_fault(Fault.WINDOW, op, normal(1, 2, 3), weight)
    machine.check_fault(Fault.MISMATCH, op, normal(1, 5, 3), weight, normal(2))
    machine.check_fault(Fault.MISMATCH, op, normal(1, 5, 3), weight, None, normal(1, 5, 3))
