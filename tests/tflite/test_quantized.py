"""Quantized, hybrid and compressed TFLite models, against LiteRT."""

import numpy as np
import pytest
from support.models import normal
from support.tflite import (
    Subgraph,
    Tensor,
    assert_matches_litert,
    fixed,
    given,
    options,
    schema,
    single,
    tflite_model,
)

import mslite
from mslite.converter.pipeline import optimize
from mslite.converter.tflite import import_tflite

SAME = {"padding": 0, "strideH": 2, "strideW": 1}
POOL = options("Pool2D", filterHeight=3, filterWidth=2, fusedActivationFunction=1, **SAME)


def steps(dtype, *shape, seed=0):
    low = -127 if dtype == "int8" else 0
    return np.random.default_rng([seed, *shape]).integers(low, low + 255, shape).astype(dtype)


def layers(dtype):
    """One graph for each operator. Only int8 weights have a scale for each channel."""
    middle = 0 if dtype == "int8" else 128
    grid, wide = (0.05, middle - 9), (0.3, middle + 5)
    x, other = given(steps(dtype, 2, 5, 6, 4), grid), given(steps(dtype, 6, 4), (0.02, middle))

    def weights(*shape, axis=0):
        count = shape[axis] if dtype == "int8" else 1
        scales = np.linspace(0.004, 0.01, count)
        bias = fixed(steps("int8", shape[axis]).astype(np.int32) * 20, (scales * grid[0], 0))
        return fixed(steps(dtype, *shape), (scales, middle and 131, axis)), bias

    def layer(name, *operands, table=None, to=wide):
        return single(name, x, *operands, table=table, out=Tensor(dtype, grid=to))

    relu6 = {"fusedActivationFunction": 3}
    depthwise = options("DepthwiseConv2D", depthMultiplier=2, **SAME)
    everything = options("Pool2D", filterHeight=5, filterWidth=6, padding=1, strideH=1, strideW=1)
    probability = (1 / 256, middle - 128)
    yield layer("CONV_2D", *weights(5, 3, 2, 4), table=options("Conv2D", **SAME, **relu6))
    yield layer("DEPTHWISE_CONV_2D", *weights(1, 3, 3, 8, axis=3), table=depthwise)
    yield layer("FULLY_CONNECTED", *weights(7, 24), table=options("FullyConnected"))
    yield layer("ADD", other, table=options("Add", **relu6))
    yield layer("SUB", other, table=options("Sub"))
    yield layer("MUL", other, table=options("Mul"))
    yield layer("AVERAGE_POOL_2D", table=POOL, to=grid)
    yield layer("AVERAGE_POOL_2D", table=everything, to=grid)
    yield layer("MAX_POOL_2D", table=POOL, to=grid)
    yield layer("MEAN", [1, 2], table=options("Reducer"), to=(0.01, middle))
    yield layer("SOFTMAX", table=options("Softmax", beta=0.7), to=probability)
    yield layer("LOGISTIC", to=probability)
    yield layer("TANH", to=(1 / 128, middle))
    yield layer("RELU6")
    yield layer("QUANTIZE")
    yield layer("PAD", [[0, 0], [1, 2], [0, 1], [0, 0]], to=grid)


def name_of(graph):
    return f"{graph.operations[0][0]}-{graph.outputs[0].dtype}"


INTEGER_LAYERS = [*layers("int8"), *layers("uint8")]


@pytest.mark.parametrize("graph", INTEGER_LAYERS, ids=name_of)
def test_an_integer_layer_is_within_a_step(graph):
    assert_matches_litert(graph, steps=1)


def test_integer_layers_compute_nothing_in_floats():
    for graph in layers("int8"):
        if graph.operations[0][0] != "MAX_POOL_2D":
            content = tflite_model(graph)
            optimized = optimize(*import_tflite(content, {}))
            values = [
                value for node in optimized.nodes for value in (*node.operands, *node.outputs)
            ]
            assert not any(value.dtype.is_float for value in values), name_of(graph)


def test_layers_that_pass_through_floats():
    graph, grid = Subgraph(), (0.05, -9)
    q = graph("QUANTIZE", given(normal(1, 3, 3, 2) * 3), out=Tensor("int8", grid=grid))
    weight = fixed(steps("int8", 4, 3, 3, 2), ([0.01, 0.02, 0.005, 0.01], 0))
    table = options("TransposeConv", padding=0, strideH=2, strideW=2)
    out = Tensor("int8", grid=(0.3, 4))
    graph("TRANSPOSE_CONV", [1, 6, 6, 4], weight, q, table=table, out=out)
    assert_matches_litert(graph, steps=1)
    assert_matches_litert(single("DEQUANTIZE", given(steps("int16", 9), (0.5, 0))))
    a, b = given(steps("uint8", 3), (0.05, 100)), given(steps("uint8", 5), (0.1, 128))
    out = Tensor("uint8", grid=(0.1, 128))
    table = options("Concatenation")
    assert_matches_litert(single("CONCATENATION", a, b, table=table, out=out), steps=1)


@pytest.mark.parametrize(
    ("name", "shape", "table"),
    [
        ("CONV_2D", (8, 3, 3, 8), options("Conv2D", strideH=1, strideW=1)),
        ("CONV_2D", (8, 1, 1, 8), options("Conv2D", strideH=1, strideW=1)),
        ("FULLY_CONNECTED", (8, 8), options("FullyConnected", keepNumDims=True)),
    ],
)
def test_a_hybrid_layer_rounds_its_input_as_litert_does(name, shape, table):
    weight = fixed(steps("int8", *shape), (np.linspace(0.001, 0.002, 8), 0))
    x = given(normal(2, 3, 4, 8) + 0.5)
    graph = single(name, x, weight, normal(8), table=table, out=Tensor(shape=x.shape))
    assert_matches_litert(graph, delegate=True)


def multiplied_by(name, weight):
    graph = Subgraph()
    dense = graph(name, weight, out=Tensor(shape=weight.shape))
    graph(
        "FULLY_CONNECTED",
        given(normal(2, weight.shape[1])),
        dense,
        None,
        table=options("FullyConnected"),
    )
    return graph


def test_float16_weights():
    assert_matches_litert(multiplied_by("DEQUANTIZE", fixed(normal(4, 6).astype(np.float16))))


@pytest.mark.parametrize(
    ("weight", "bits"),
    [
        (fixed(normal(64, 70).astype(np.float16) / 8), 16),
        (fixed(steps("int8", 64, 70), (np.linspace(0.001, 0.002, 64), 0)), 8),
        (fixed(steps("uint8", 64, 70), (0.002, 101)), 8),
    ],
)
def test_large_weights_stay_narrow(weight, bits):
    graph = multiplied_by("DEQUANTIZE", weight)
    assert_matches_litert(graph)
    assert len(bytes(mslite.convert(tflite_model(graph)))) < 64 * 70 * bits / 8 + 3500


def test_int4_weights():
    packed = fixed(steps("uint8", 12), (0.1, 0), type=schema.TensorType.INT4)
    packed.shape = (4, 6)
    assert_matches_litert(multiplied_by("DEQUANTIZE", packed))


def test_sparse_weights_in_blocks():
    def level(size=0, segments=None, indices=None):
        table = schema.DimensionMetadataT(format=int(bool(segments)), denseSize=size)
        if segments:
            table.arraySegmentsType = table.arrayIndicesType = schema.SparseIndexVector.Int32Vector
            table.arraySegments = schema.Int32VectorT(segments)
            table.arrayIndices = schema.Int32VectorT(indices)
        return table

    levels = [level(2), level(segments=[0, 2, 3], indices=[0, 2, 1]), level(2), level(2)]
    weight = fixed(normal(12), sparsity=schema.SparsityParametersT([0, 1, 2, 3], [0, 1], levels))
    weight.shape = (4, 6)
    assert_matches_litert(multiplied_by("DENSIFY", weight))
