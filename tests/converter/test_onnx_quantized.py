"""Quantized ONNX models, against ONNX Runtime and plain integer arithmetic."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from support.models import normal, onnx_model, run_onnxruntime

import mslite
from mslite.lite import Interpreter

NETWORK = """(float[n, 3, 8, 8] x) => (float[n, 5] y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
    b = LeakyRelu<alpha = 0.2>(a)
    c = Conv<group = 4, pads = [1, 1, 1, 1]>(b, w2)
    gate = Sigmoid(c)
    d = Mul(b, gate)
    e = Add(d, a)
    f = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(e)
    g = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(b)
    h = Concat<axis = 1>(f, g)
    i = GlobalAveragePool(h)
    j = Flatten(i)
    k = Gemm<transB = 1>(j, w3, b3)
    l = MatMul(k, w4)
    y = Softmax(l)
}"""
WEIGHTS = {
    "w1": (4, 3, 3, 3),
    "b1": (4,),
    "w2": (4, 1, 3, 3),
    "w3": (6, 8),
    "b3": (6,),
    "w4": (6, 5),
}


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self._seeds = iter(range(4))

    def get_next(self):
        return next(({"x": normal(2, 3, 8, 8, seed=seed)} for seed in self._seeds), None)


def static(**settings):
    return lambda *paths: quantization.quantize_static(*paths, Samples(), **settings)


UNSIGNED = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8}
QUANTIZERS = {
    "qdq": static(),
    "qdq per channel": static(per_channel=True),
    "qdq 16 bits": static(activation_type=QuantType.QInt16, weight_type=QuantType.QInt16),
    "qdq 4 bits": static(weight_type=QuantType.QInt4),
    "operators": static(quant_format=QuantFormat.QOperator, **UNSIGNED),
    "operators per channel": static(
        quant_format=QuantFormat.QOperator, per_channel=True, reduce_range=True
    ),
    "dynamic": lambda *paths: quantization.quantize_dynamic(*paths, weight_type=QuantType.QUInt8),
}


@pytest.mark.parametrize("quantize", QUANTIZERS.values(), ids=QUANTIZERS)
def test_what_onnx_runtimes_quantizer_writes(quantize, tmp_path):
    weights = {name: normal(*shape) / 3 for name, shape in WEIGHTS.items()}
    onnx.save(onnx_model(NETWORK, opset=21, **weights), tmp_path / "float.onnx")
    quantize(tmp_path / "float.onnx", tmp_path / "quantized.onnx")
    model, inputs = onnx.load(tmp_path / "quantized.onnx"), {"x": normal(3, 3, 8, 8)}
    found = Interpreter(mslite.convert(model)).run(inputs)["y"]
    # One step of a probability: a tie may round either way.
    np.testing.assert_allclose(found, run_onnxruntime(model, inputs)["y"], atol=1.01 / 255)


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, True)


def one_node(op_type, result, *operands, domain="", fed=1, **attributes):
    """A model whose first `fed` operands are inputs, and those inputs."""
    names = [f"x{index}" for index in range(len(operands))]
    inputs = dict(zip(names[:fed], operands, strict=False))
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    stored = [
        numpy_helper.from_array(np.asarray(x), name)
        for name, x in zip(names[fed:], operands[fed:], strict=True)
    ]
    node = helper.make_node(op_type, names, ["y"], domain=domain, **attributes)
    output = helper.make_tensor_value_info("y", result, None)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([node], "test", declared, [output], stored)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), inputs


def run(model, inputs):
    return Interpreter(mslite.convert(model)).run(inputs)["y"]


@pytest.mark.parametrize("fed", [1, 4])
@pytest.mark.parametrize(
    ("a_zero_shape", "b_zero_shape"), [((), ()), ((3,), (5,)), ((2, 3, 1), (2, 1, 5))]
)
def test_zero_points_of_rows_and_columns(a_zero_shape, b_zero_shape, fed):
    a, b = integers(np.uint8, 2, 3, 40), integers(np.int8, 2, 40, 5)
    a_zero, b_zero = integers(np.uint8, *a_zero_shape), integers(np.int8, *b_zero_shape)
    by_rows = a_zero[:, None] if a_zero.ndim == 1 else a_zero
    expected = (a.astype(np.int32) - by_rows) @ (b.astype(np.int32) - b_zero)
    found = run(*one_node("MatMulInteger", TensorProto.INT32, a, b, a_zero, b_zero, fed=fed))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("fed", [1, 8])
def test_halves_round_to_even_whether_scales_are_fixed_or_not(fed):
    a, one, zero = np.arange(-8, 8, dtype=np.int8)[:, None], np.float32(1), np.int8(0)
    operands = a, one, zero, np.int8([[1]]), one, zero, np.float32(2), np.int8(1)
    found = run(*one_node("QLinearMatMul", TensorProto.INT8, *operands, fed=fed))
    np.testing.assert_array_equal(found, np.rint(a / 2) + 1)


A, B, HALF = integers(np.uint8, 2, 3, 8), integers(np.uint8, 8, 4), np.float32(0.5)
SCALES, ZEROS, ZERO = abs(normal(4)) / 99, integers(np.uint8, 4), np.uint8(100)
MICROSOFT = [
    (
        "DynamicQuantizeMatMul",
        TensorProto.FLOAT,
        [normal(2, 3, 8), B, SCALES, ZEROS, normal(4)],
        {},
    ),
    ("MatMulIntegerToFloat", TensorProto.FLOAT, [A, B, HALF, SCALES, ZERO, ZEROS, normal(4)], {}),
    (
        "QGemm",
        TensorProto.FLOAT,
        [A[0].T, HALF, ZERO, B, SCALES, ZEROS, np.int32([[1], [200], [-30]])],
        {"transA": 1, "alpha": 0.3},
    ),
    (
        "QLinearWhere",
        TensorProto.UINT8,
        [A > 128, A, HALF, ZERO, A[::-1], np.float32(0.21), ZERO, np.float32(0.77), ZERO],
        {},
    ),
    (
        "QLinearGlobalAveragePool",
        TensorProto.UINT8,
        [A[None], HALF, ZERO, np.float32(0.31), ZERO],
        {"channels_last": 1},
    ),
]


@pytest.mark.parametrize(("op_type", "result", "operands", "attributes"), MICROSOFT)
def test_onnx_runtimes_own_operators(op_type, result, operands, attributes):
    model, inputs = one_node(op_type, result, *operands, domain="com.microsoft", **attributes)
    np.testing.assert_allclose(run(model, inputs), run_onnxruntime(model, inputs)["y"], rtol=1e-5)


def test_four_bit_blocks_saturate_at_their_own_range():
    x, scales = normal(2, 5) * 9, np.float32([[1, 0.5], [2, 0.25]])
    model = onnx_model(
        """(float[2, 5] x) => (float[2, 5] y) {
            q = QuantizeLinear<block_size = 3>(x, scales, zeros)
            y = DequantizeLinear<block_size = 3>(q, scales, zeros)
        }""",
        opset=21,
        scales=scales,
    )
    zeros = np.array([[-3, 0], [2, 1]])
    model.graph.initializer.append(helper.make_tensor("zeros", TensorProto.INT4, (2, 2), zeros))
    scale, zero = (np.repeat(parameter, 3, 1)[:, :5] for parameter in (scales, zeros))
    expected = (np.clip(np.rint(x / scale) + zero, -8, 7) - zero) * scale
    np.testing.assert_array_equal(run(model, {"x": x}), expected)


BLOCK_BYTES = {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36}
BLOCK_BYTES |= {"iq4_nl": 18, "mxfp4": 17}


@pytest.mark.parametrize(("name", "block_bytes"), BLOCK_BYTES.items())
def test_packed_blocks(name, block_bytes):
    if not onnx.defs.has("DequantizePacked"):
        pytest.skip("this version of ONNX has no DequantizePacked")
    blocks = integers(np.uint8, 40, block_bytes)
    blocks[:, :4] &= 0xBF  # Finite scales.
    attributes = {"format": f"gguf:{name}", "shape": [20, 64], "output_dtype": TensorProto.FLOAT}
    model, inputs = one_node("DequantizePacked", TensorProto.FLOAT, blocks.ravel(), **attributes)
    model.opset_import[0].version = onnx.defs.onnx_opset_version()
    (expected,) = ReferenceEvaluator(model).run(None, inputs)
    np.testing.assert_allclose(run(model, inputs), expected, rtol=1e-6)
