"""Gather, Iota and NonZero."""

import numpy as np
import pytest
from kernels.arrays import ints, noise
from support.models import normal

from mslite.ir.operators import Gather, Iota, NonZero
from mslite.lite.kernels.abi import Fault


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "int64"])
@pytest.mark.parametrize("index_type", ["int32", "int64"])
def test_gather(machine, dtype, index_type):
    for axis, size in enumerate([3, 5, 2]):
        for indices in -1, [], [[0, size - 1, -size], [1, 1, -2]]:
            indices = np.array(indices, index_type)
            machine.check("gather", Gather(axis=axis), noise(dtype, 3, 5, 2), indices)


def test_a_gather_task_can_start_in_the_middle_of_the_indices(machine):
    indices = np.random.default_rng(0).integers(-9, 9, 211)
    machine.check("gather", Gather(axis=1), normal(7, 9, 19), indices, splits=True)


@pytest.mark.parametrize("index", [3, -4, 2**32, -(2**63)])
def test_an_index_out_of_range_is_a_fault(machine, index):
    machine.check_fault(Fault.INDEX, Gather(axis=1), normal(2, 3), ints(0, index, 1))


def test_no_index_fits_an_empty_axis(machine):
    machine.check_fault(Fault.INDEX, Gather(axis=0), normal(0, 3), ints(0))


@pytest.mark.parametrize("count", [0, 1, 67])
def test_iota(machine, count):
    machine.check("iota", Iota(), ints(count))


@pytest.mark.parametrize("shape", [(), (0, 3), (17,), (2, 1, 3, 5)], ids=str)
def test_non_zero_with_room_for_fewer_or_more(machine, shape):
    x = noise(bool, *shape)
    for count in 0, x.sum() // 2, x.sum(), x.sum() + 3:
        machine.check("non_zero", NonZero(), x, ints(count))
