"""Small cases of each kernel, for test_oclgrind.py. An argument is code to take out of them."""

import sys
from unittest import mock

import numpy as np
from gpu.machine import GpuMachine
from kernels.arrays import CLOSE, ints, narrow, noise, weights
from kernels.machine import Constant
from kernels.windows import window

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.lite.gpu import source
from mslite.lite.gpu.lowering import tiling


def normal(*shape):
    return noise("float32", *shape)


def cases():
    dense, conv, image = ops.MatMul(transpose_b=True), window(2, 2, pads=1), normal(1, 5, 4, 4)
    yield ops.LayerNorm(epsilon=1e-5), normal(3, 37), normal(37), normal(37)
    yield ops.Transpose(order=(1, 0)), normal(3, 7)
    yield ops.Softmax(), normal(1, 2100)
    yield ops.RoundRows(), normal(2, 5)
    yield dense, normal(3, 70), weights(5, 70, depth=70), normal(5), normal(3, 5)
    for bits, depth in (4, 35), (8, 36), (16, 5), (16, 8):
        yield dense, normal(5, depth), narrow(3, depth, bits=bits, group=16)
    yield ops.MatMul(transpose_a=True), normal(2, 7, 5), weights(7, 3, depth=7)
    yield ops.Conv(**conv), image, Constant(weights(3, 3, 3, 4, depth=36))
    yield ops.Conv(**conv, groups=2), image, weights(2, 2, 3, 2, depth=12)
    for channels in 3, 4:
        each = weights(channels, 3, 3, 1, depth=9)
        yield ops.Conv(**conv, groups=channels), normal(1, 5, 4, channels), each, normal(channels)
    dy, filters = normal(1, 3, 2, 4), weights(4, 3, 3, 4, depth=36)
    yield ops.ConvInputGradient(**conv), dy, filters, ints(*image.shape)
    yield ops.ConvWeightGradient(**conv), image, dy, ints(*filters.shape)
    bytes_out = {"to": DType.INT8, "zero": 0, "low": -100, "high": 100, "x_zero": 3}
    yield (
        ops.QuantizedConv(**conv, **bytes_out),
        noise("int8", 1, 5, 4, 4),
        noise("int8", 3, 1, 1, 4),
    )
    yield ops.AveragePool(kernel=(3, 3), **conv), image
    yield ops.MaxPoolGradient(kernel=(3, 3), **conv), image, dy
    for features in 5, 36:
        q, k = normal(1, 1, 18, features), normal(1, 1, 67, features)
        yield ops.Attention(scale=0.2), q, k, k, normal(1, 1, 1, 67)
    yield ops.Reduce(kind=ops.Reduction.MEAN, start=0, stop=1), normal(2100, 9)
    yield ops.ArgMax(axis=1), normal(3, 70)
    yield ops.Gather(axis=1), normal(2, 5, 3), ints(4, -5)
    yield ops.Gather(axis=0), narrow(3, 9, bits=4), ints(2, 0)
    yield ops.Scatter(kind=ops.Update.ADD), normal(5, 3), ints(4, 1, 4), normal(3, 3)
    yield ops.Pad(), normal(3, 4), ints(1, -1, 0, 2), np.float32(0)
    yield ops.Cumulative(axis=0, reverse=True), normal(4, 3)
    yield ops.Random(dtype=DType.FLOAT32), ints(7), ints(1, 2)
    yield ops.Elementwise.of([ops.Step(ops.Add(), DType.FLOAT32, (0, 1))]), normal(3, 1), normal(5)


def main(flaw=None):
    read, used = source.Path.read_text, set()

    def read_kernel(path, **options):
        if path.suffix != ".cl":
            return read(path, **options)
        used.add(path.name)
        return read(path).replace(flaw, "") if flaw and path.name != "dialect.cl" else read(path)

    # Buffers have their exact sizes, so that the simulator sees every stray access.
    machine = GpuMachine("opencl:0", is_guarded=False)
    print(machine.backend.description)
    with mock.patch.object(source.Path, "read_text", read_kernel):
        for index, (op, *operands) in enumerate(cases()):
            if not flaw:
                machine.check("", op, *operands, **CLOSE)
            elif index < 2:
                machine.run(op, *operands)
        for tile in [] if flaw else tiling.tiles_for(machine.backend._target.hardware, False):
            a, b = normal(5, 3 * tile.slab + 4), weights(3 * tile.slab + 4, 7, depth=200)
            with mock.patch.object(tiling, "choose", return_value=(tile, 2)):
                machine.check("", ops.MatMul(), a, b, normal(7), **CLOSE)
    print(*used)


if __name__ == "__main__":
    main(*sys.argv[1:])
