"""MatMul of the types that have no vector kernel, and BitCast."""

import numpy as np
import pytest
from kernels.arrays import noise

from mslite._dtypes import DType
from mslite.ir.operators import BitCast, MatMul
from mslite.lite.kernels.abi import Fault

SHAPES = [
    ((3, 5), (5, 2)),
    ((2, 1, 3, 4), (3, 4, 2)),
    ((2, 0), (0, 3)),
    ((0, 2), (2, 3)),
    ((2, 2), (2, 0)),
    ((40, 33), (33, 35)),
]


@pytest.mark.parametrize("dtype", [np.float64, np.int8, np.int32, np.uint32, np.int64, np.uint64])
def test_products_broadcast_and_wrap(machine, dtype):
    for left, right in SHAPES:
        a, b = noise(dtype, *left), noise(dtype, *right)
        machine.check("matmul_any_type", MatMul(), a, b, atol=1e-13)
        machine.check("matmul_any_type", MatMul(transpose_b=True), a, b.mT.copy(), atol=1e-13)


def test_sizes_that_do_not_fit_are_refused(machine):
    machine.check_fault(Fault.FEATURES, MatMul(), np.ones((2, 3)), np.ones((4, 2)))
    machine.check_fault(Fault.BROADCAST, MatMul(), np.ones((2, 1, 3)), np.ones((3, 3, 1)))


@pytest.mark.parametrize("to", [DType.INT8, DType.UINT16, DType.INT32, DType.UINT64], ids=str)
def test_bit_cast_keeps_every_byte(machine, to):
    source = {1: np.uint8, 2: np.float16, 4: np.float32, 8: np.float64}[to.numpy.itemsize]
    x = noise(source, 3, 5)
    machine.check("bit_cast", BitCast(to=to), x, expected=x.view(to.numpy))
