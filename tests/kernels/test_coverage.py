"""No kernel joins the runtime's table without a case."""

from functools import partial

import numpy as np
from kernels.arrays import CLOSE, ints, narrow, sparse
from kernels.machine import Chain, Constant
from kernels.windows import window
from support.models import normal

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.lite.builder.kernels import compile_kernels
from mslite.lite.builder.toolchain import Toolchain

X = normal(2, 3, 5)
BYTES = (X * 30).astype(np.int8)
SUM = ops.Reduce(kind=ops.Reduction.SUM, start=1, stop=2)
RESIZE = ops.ResizeImage(filter=ops.Filter.BOX, antialias=True, source=0, color=0)
SPECTROGRAM = ops.Spectrogram(size=4, hop=2)
TO_BYTES = {"to": DType.INT8, "zero": 1, "low": -99, "high": 99}
REQUANTIZED = partial(ops.QuantizedConv, x_zero=1, **TO_BYTES)
MULTIPLY = ops.QuantizedMul(a_zero=1, b_zero=2, shift=7, **TO_BYTES)
GRID = np.float32(0.5), np.int8(1)


def absolute(dtype):
    return ops.Elementwise.of([ops.Step(ops.Abs(), dtype, (0,))]), X.astype(dtype.numpy)


FILTERS, MATRIX = narrow(3, 2, 5, bits=4), narrow(3, 5, bits=8)
SQUARES = normal(16, 3, 3, 16) / 12
DENSE = ops.MatMul(transpose_b=True)

# A new kernel gets a line here, and its awkward shapes in its family's file.
CASES = {
    "arg_max": (ops.ArgMax(axis=1), X),
    "arg_sort": (ops.ArgSort(), X, ints(2)),
    "attention": (ops.Attention(scale=0.5), X[None], X[None], X[None]),
    "average_pool": (ops.AveragePool(kernel=(2,), **window(1)), X),
    "average_pool_gradient": (ops.AveragePoolGradient(kernel=(2,), **window(1)), X, ints(2, 4, 5)),
    "bit_cast": (ops.BitCast(to=DType.UINT8), BYTES),
    "conv_densified": (ops.Conv(**window(1)), X, sparse(3, 2, 5, kept=0.9)),
    "conv_sparse": (ops.Conv(**window(1)), normal(1, 64, 90), sparse(90, 1, 90, kept=0.05)),
    "conv_widening": (ops.Conv(**window(1)), X, FILTERS),
    "densify": (sparse(3, 5, kept=0.5).op, *sparse(3, 5, kept=0.5).inputs),
    "gather_widening": (ops.Gather(axis=0), MATRIX, ints(2, 0)),
    "matmul_densified": (DENSE, X, sparse(3, 5, kept=0.9)),
    "matmul_sparse": (DENSE, normal(64, 90), sparse(90, 90, kept=0.05)),
    "matmul_widening": (DENSE, X, MATRIX),
    "widen": (MATRIX.op, *MATRIX.inputs),
    "concat": (ops.Concat(axis=1), X, X),
    "conv_depthwise": (ops.Conv(groups=5, **window(1)), X, Constant(normal(5, 2, 1))),
    "conv_indirect": (ops.Conv(**window(1)), X, Constant(normal(3, 2, 5))),
    "conv_winograd": (ops.Conv(**window(2)), normal(1, 3, 3, 16), Constant(SQUARES)),
    "conv_input_gradient": (ops.ConvInputGradient(**window(1)), X, normal(5, 2, 3), ints(2, 4, 3)),
    "conv_weight_gradient": (ops.ConvWeightGradient(**window(1)), X, X, ints(5, 1, 5)),
    "cumulative": (ops.Cumulative(axis=1), X),
    "dequantize": (ops.Dequantize(), BYTES, *GRID),
    "elementwise_any_type": absolute(DType.FLOAT64),
    "elementwise_float32": absolute(DType.FLOAT32),
    "expand": (ops.Expand(), X, ints(2, 1, 1, 1)),
    "extreme_float32": (ops.Reduce(kind=ops.Reduction.MAX, start=1, stop=2), X),
    "fourier": (ops.Fourier(), normal(2, 6, 3, 2)),
    "gather": (ops.Gather(axis=1), X, ints(2, 0)),
    "integer_conv": (ops.IntegerConv(**window(1)), BYTES, BYTES),
    "integer_matmul": (ops.IntegerMatMul(transpose_b=True), BYTES, BYTES),
    "integer_max_pool": (ops.IntegerMaxPool(kernel=(2,), **window(1)), BYTES),
    "integer_sum": (ops.IntegerSum(start=1, stop=2, x_zero=3), BYTES),
    "iota": (ops.Iota(), ints(3)),
    "layer_norm": (ops.LayerNorm(epsilon=1e-5), X),
    "look_up": (ops.LookUp(), BYTES, np.arange(256, dtype=np.uint8)[::-1]),
    "matmul_any_type": (ops.MatMul(), ints(1, 2)[None], ints(3, 4)[:, None]),
    "matmul_batched": (ops.MatMul(), X, normal(5, 3)),
    "matmul_packed": (ops.MatMul(), X, Constant(normal(5, 3))),
    "max_pool": (ops.MaxPool(kernel=(2,), **window(1)), X),
    "max_pool_gradient": (ops.MaxPoolGradient(kernel=(2,), **window(1)), X, X[:, :2]),
    "max_pool_tangent": (ops.MaxPoolTangent(kernel=(2,), **window(1)), X, -X),
    "non_zero": (ops.NonZero(), X > 0, ints(4)),
    "pad": (ops.Pad(), X, ints(0, 1, 0, 0, 0, 1), np.float32(0)),
    "quantize": (ops.Quantize(low=-3, high=3), X, *GRID),
    "quantized_add": (ops.QuantizedAdd(a_zero=1, sum_shift=1, **TO_BYTES), BYTES, BYTES),
    "quantized_conv": (REQUANTIZED(**window(1)), BYTES, Constant(BYTES // 30)),
    "quantized_depthwise": (REQUANTIZED(groups=5, **window(1)), BYTES, Constant(BYTES.T[:, :, :1])),
    "quantized_matmul": (ops.QuantizedMatMul(x_zero=1, **TO_BYTES), BYTES, Constant(BYTES[0])),
    "quantized_mul": (MULTIPLY, BYTES, BYTES, Constant(np.int32(3))),
    "random": (ops.Random(dtype=DType.FLOAT32, seed=1), ints(2, 3)),
    "reduce_any_type": (SUM, X.astype(np.float64)),
    "requantize": (ops.Requantize(low=-9, high=9), *map(np.int32, (7, 3, 2)), np.int8(1)),
    "reshape": (ops.Reshape(), X, ints(-1)),
    "resize_image": (RESIZE, BYTES[..., :3].astype(np.uint8), *[ints(2, 4)] * 3, np.ones(3, "u1")),
    "spectrogram": (SPECTROGRAM, normal(9), normal(4), normal(2, 2), ints(0, 1)),
    "scaled_conv": (ops.ScaledConv(**window(1)), BYTES, Constant(BYTES)),
    "scaled_depthwise": (ops.ScaledConv(groups=5, **window(1)), BYTES, Constant(BYTES.T[:, :, :1])),
    "scaled_matmul": (ops.ScaledMatMul(), BYTES, Constant(BYTES[0])),
    "scatter": (ops.Scatter(), X, ints(1), X[:1]),
    "shape": (ops.Shape(), X),
    "slice_copy": (ops.Slice(axes=(2,)), X, ints(1), ints(5), ints(2)),
    "softmax": (ops.Softmax(), X),
    "sum_float32": (SUM, X),
    "sum_of_program": (Chain(absolute(DType.FLOAT32)[0], SUM), X),
    "suppress": (ops.Suppress(), normal(2, 5, 4), X, np.float32(0.1), ints(3)),
    "transpose": (ops.Transpose(order=(2, 1, 0)), X),
    "transpose_blocked": (ops.Transpose(order=(0, 2, 1)), X),
}


def test_every_kernel_is_reached(machine):
    objects = compile_kernels(Toolchain.host().triple)
    names = {kernel["name"] for item in objects for kernel in item.kernels}
    assert {name.removesuffix("_float16") for name in names} == set(CASES)
    for kernel, case in CASES.items():
        machine.check(kernel, *case, **CLOSE)
