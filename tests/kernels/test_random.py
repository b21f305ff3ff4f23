"""Random with a key."""

import pytest
from kernels.arrays import ints

from mslite._dtypes import DType
from mslite.ir import operators as ops


@pytest.mark.parametrize("dtype", [DType.FLOAT32, DType.FLOAT64])
@pytest.mark.parametrize("is_normal", [False, True])
def test_random_numbers_follow_from_the_key(machine, dtype, is_normal):
    op = ops.Random(dtype=dtype, normal=is_normal)
    slack = 1e-6 if is_normal else 0
    machine.check("random", op, ints(3, 5001), ints(-7, 2**40), atol=slack, splits=True)
    machine.check("random", op, ints(0, 2), ints(1, 2))
