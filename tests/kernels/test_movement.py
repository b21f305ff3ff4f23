"""The kernels that rearrange elements."""

import itertools

import numpy as np
import pytest
from kernels.arrays import WIDTHS, ints, noise
from support.models import normal

from mslite.ir.operators import Concat, Expand, Pad, Reshape, Shape, Slice, Transpose
from mslite.lite.kernels.abi import Fault

on_every_width = pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "int64"])
FAR = 2**63 - 1


@on_every_width
def test_every_order_of_four_axes(machine, dtype):
    rotations = {(*range(i), *range(j, 4), *range(i, j)) for j in range(4) for i in range(j)}
    for order in itertools.permutations(range(4)):
        kernel = "transpose_blocked" if dtype == "int32" and order in rotations else "transpose"
        machine.check(kernel, Transpose(order=order), noise(dtype, 2, 3, 4, 5))


def test_blocked_transposes(machine):
    # Some of these integers are signalling NaNs to the float registers that they pass through.
    op = Transpose(order=(0, 2, 1))
    for size in 0, *WIDTHS:
        machine.check("transpose_blocked", op, noise("int32", 2, size, 19))
        machine.check("transpose_blocked", op, noise("int32", 2, 16, size))
    machine.check("transpose_blocked", op, noise("int32", 5, 67, 53), splits=True)


def test_other_transposes(machine):
    for shape in (), (1, 1), (0, 2, 3), (2,) * 8:
        order = tuple(reversed(range(len(shape))))
        machine.check("transpose", Transpose(order=order), noise("int16", *shape))
    machine.check("transpose", Transpose(order=(1, 0, 2)), normal(37, 41, 17), splits=True)


@pytest.mark.parametrize("step", [1, 2, -1, -3, FAR, -FAR - 1])
def test_slice_bounds(machine, step):
    for start, stop in itertools.product([-FAR - 1, -6, -2, 0, 1, 5, FAR], repeat=2):
        bounds = ints(start), ints(stop), ints(step)
        machine.check("slice_copy", Slice(axes=(1,)), normal(2, 5), *bounds)


@on_every_width
def test_slices_of_several_axes(machine, dtype):
    op, bounds = Slice(axes=(2, 0)), (ints(-1, 1), ints(-FAR, FAR), ints(-2, 2))
    for shape in (4, 3, 7), (4, 3, 0), (2, 1, 1):
        machine.check("slice_copy", op, noise(dtype, *shape), *bounds)
    machine.check("slice_copy", op, noise(dtype, 41, 37, 53), *bounds, splits=True)


@on_every_width
def test_expand(machine, dtype):
    cases = [((), ()), ((), (2, 3)), ((3, 1), (2, 1, 5)), ((2, 1, 3), (4, 1)), ((1, 3), (0, 1))]
    for shape, target in cases:
        machine.check("expand", Expand(), noise(dtype, *shape), ints(*target))
    machine.check("expand", Expand(), noise(dtype, 37, 1), ints(29, 1, 17), splits=True)


@on_every_width
def test_concat(machine, dtype):
    for axis, sizes in itertools.product(range(3), [(3,), (1, 0, 4), (0, 0), (1,) * 11]):
        shapes = [(*(2, 3, 5)[:axis], size, *(2, 3, 5)[axis + 1 :]) for size in sizes]
        parts = [noise(dtype, 11, *shape)[i] for i, shape in enumerate(shapes)]
        machine.check("concat", Concat(axis=axis), *parts)
    parts = noise(dtype, 131, 67), noise(dtype, 131, 129)
    machine.check("concat", Concat(axis=1), *parts, splits=True)


@on_every_width
def test_pads_and_crops(machine, dtype):
    x, fill = noise(dtype, 4, 5, 6), noise(dtype)
    for pads in np.random.default_rng(0).choice([-2, -1, 0, 0, 0, 1, 3], (24, 6)):
        machine.check("pad", Pad(), x, pads, fill)
    machine.check(
        "pad", Pad(), noise(dtype, 37, 41, 17), ints(1, -1, 2, 2, 1, 0), fill, splits=True
    )


@pytest.mark.parametrize(
    ("shape", "pads"),
    [
        ((), ()),
        ((2, 3), (0, 0, 0, 0)),
        ((0, 3), (1, 1, 1, 1)),
        ((2, 0), (0, 1, 0, 2)),
        ((2, 3), (0, -5, 0, 6)),  # The crop reaches into the other side's padding.
        ((2, 3), (4, 6, -3, -5)),
    ],
)
def test_pads_that_leave_nothing_or_add_nothing(machine, shape, pads):
    machine.check("pad", Pad(), noise("float32", *shape), ints(*pads), np.float32(7))


def test_shape_and_reshape(machine):
    for shape, target in ((2, 3, 4), (4, -1)), ((), (1, 1)), ((1,), ()), ((0, 3), (-1, 2)):
        machine.check("shape", Shape(), noise("int8", *shape))
        machine.check("reshape", Reshape(), noise("int8", *shape), ints(*target))


def test_faults(machine):
    x = normal(2, 3)
    for target in (4, 2), (4, -1), (0, -1):
        machine.check_fault(Fault.RESHAPE, Reshape(), x, ints(*target))
    machine.check_fault(Fault.BROADCAST, Expand(), x, ints(2, 2))
    machine.check_fault(Fault.INVALID, Slice(axes=(0,)), x, ints(0), ints(1), ints(0))
    machine.check_fault(Fault.MISMATCH, Concat(axis=0), x, normal(2, 4))
    machine.check_fault(Fault.INVALID, Pad(), x, ints(0, FAR, 0, FAR), np.float32(0))


@pytest.mark.parametrize("target", [(2**32, 2**32, 0), (-2, -3, 0), (-1, -1)])
def test_an_impossible_shape_is_refused_even_when_empty(machine, target):
    for op in Reshape(), Expand():
        assert all(trial.fault for trial in machine.run(op, normal(0), ints(*target)))
