"""Every tile of the product, whichever the costs would choose, and cuBLAS."""

from dataclasses import replace

import numpy as np
import pytest
from gpu.devices import require_device
from gpu.machine import GpuMachine
from kernels.arrays import CLOSE, narrow, noise, weights
from kernels.machine import Constant
from kernels.windows import window
from support.models import normal

from mslite.ir import operators as ops
from mslite.lite.gpu.lowering import tiling

TILES = [(cores, tile) for cores, (tiles, _) in tiling.CORES.items() for tile in tiles]
CASES = [
    pytest.param(device, cores, tile, id=f"{device}-{cores}-{'x'.join(map(str, tile))}")
    for cores, tile in TILES
    for device in ["cuda", *["opencl:0"] * (cores == "scalar")]
]


def as_float16(x):
    return x.astype(np.float16).astype(np.float32)


@pytest.mark.parametrize(("name", "cores", "tile"), CASES)
def test_tile(name, cores, tile, monkeypatch):
    machine = GpuMachine(require_device(name) + ",float16" * (cores == "float16"))
    if cores != "scalar" and cores not in machine.backend._target.hardware.tensor_formats:
        pytest.skip(f"this GPU's tensor cores are not used for {cores}")
    rows, columns, depth = tile.rows + 3, 2 * tile.columns - 4, 2 * tile.slab + 20
    rounded = as_float16 if cores == "float16" else np.asarray
    a, b = rounded(normal(rows, depth)), rounded(weights(columns, depth, depth=depth))
    ending = normal(columns), normal(rows, columns, seed=3)
    for parts in 1, 3:
        monkeypatch.setattr(tiling, "choose", lambda *_, parts=parts: (tile, parts))
        op = ops.MatMul(transpose_b=True, low=-1.0)
        machine.check("", op, a, Constant(b), *ending, **CLOSE)
        assert machine.plan.layers[0].kernel == tile.name
    monkeypatch.setattr(tiling, "choose", lambda *_: (tile, 1))
    if cores != "float16":
        masks = np.full((rows, 4), np.finfo("f").min, "f")
        machine.check("", ops.MatMul(), masks, np.zeros((4, columns), "f"))
    image, filters = rounded(normal(2, 9, 8, 5)), rounded(weights(columns, 3, 3, 5, depth=45))
    machine.check("", ops.Conv(**window(2, pads=1)), image, filters, **CLOSE)
    if cores != "tf32":
        x, y = noise("uint8", rows, depth), noise("int8", depth, columns)
        machine.check("", ops.IntegerMatMul(), x, y, np.uint8(255), np.int8(-128))
    if cores != "float16":
        machine.check("", ops.MatMul(transpose_b=True), a, narrow(columns, depth, bits=4), **CLOSE)


@pytest.mark.parametrize("shape", [(1, 7, 3, 1), (2, 49, 512, 4608), (1, 5000, 9, 100_000)])
def test_no_part_of_the_depth_is_empty(shape):
    shape = tiling.Shape(*shape)
    for _, tile in TILES:
        for parts in tiling.splits(shape, tile):
            each = -(-shape.depth // (parts * tile.slab)) * tile.slab
            assert (parts - 1) * each < shape.depth <= parts * each


@pytest.mark.parametrize("flips_a", [False, True])
@pytest.mark.parametrize("flips_b", [False, True])
def test_cuda_hands_large_products_to_cublas(flips_a, flips_b):
    machine = GpuMachine(require_device("cuda"))
    target = machine.backend._target
    target.hardware = replace(target.hardware, units=1, tensor_formats=frozenset())
    op = ops.MatMul(transpose_a=flips_a, transpose_b=flips_b)
    for batch_a, batch_b, bias in ((), (), ()), ((3,), (1,), (normal(150),)), ((2,), (2,), ()):
        a, b = normal(*batch_a, 130, 140), weights(*batch_b, 140, 150, depth=140)
        operands = a.mT if flips_a else a, b.mT if flips_b else b, *bias
        machine.check("", op, *operands, **CLOSE)
        assert machine.plan.layers[0].kernel == "cublas"
        first, *again = (np.array(machine.plan(operands)[0]) for _ in range(2))
        np.testing.assert_array_equal(again, [first])
    for rows, depth, columns in (20_000, 140, 1), (2000, 1, 1500):
        a, b = normal(rows, depth), weights(depth, columns, depth=depth)
        machine.check("", op, a.T if flips_a else a, b.T if flips_b else b, **CLOSE)
        assert machine.plan.layers[0].kernel == "cublas"
