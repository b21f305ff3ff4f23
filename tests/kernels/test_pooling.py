"""MaxPool and AveragePool."""

from functools import partial

import numpy as np
import pytest
from kernels.arrays import CLOSE, WIDTHS
from kernels.windows import random_windows, window
from support.models import normal

from mslite.ir.operators import AveragePool, MaxPool
from mslite.lite.kernels.abi import Fault

POOLS = {
    "max": ("max_pool", MaxPool, {}),
    "average": ("average_pool", AveragePool, CLOSE),
    "padded_average": ("average_pool", partial(AveragePool, count_padding=True), CLOSE),
}


@pytest.fixture(params=POOLS)
def pool(request, machine):
    kernel, op, tolerance = POOLS[request.param]

    def check(x, cells, attributes, splits=False):
        machine.check(kernel, op(kernel=cells, **attributes), x, splits=splits, **tolerance)

    return check


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("ceil_mode", [False, True])
def test_windows(pool, rank, ceil_mode):
    for sizes, cells, attributes in random_windows(rank, 16):
        pool(normal(2, *sizes, 3), cells, attributes | {"ceil_mode": ceil_mode})


def test_tails_of_channels(pool):
    for channels in 0, *WIDTHS:
        pool(normal(1, 3, 4, channels), (2, 3), window(2, pads=1))


def test_nan_and_infinity(pool):
    x = normal(1, 12, 5)
    x[0, 1, 0], x[0, 5, 4], x[0, 7:, 2] = np.nan, np.inf, -np.inf
    pool(x, (3,), window(1, pads=1))


def test_lines_for_threads(pool):
    pool(normal(2, 13, 19, 17), (3, 3), window(2, pads=1), splits=True)


def test_an_empty_batch(pool):
    pool(normal(0, 4, 3), (2,), window(1))


def test_a_window_larger_than_the_input_is_a_fault(machine):
    machine.check_fault(Fault.WINDOW, MaxPool(kernel=(3, 3), **window(2)), normal(1, 3, 2, 1))
