"""Whole TFLite models: signatures, state, control flow, custom operators and damaged files."""

import struct
from unittest import mock

import numpy as np
import pytest
from flatbuffers import flexbuffers
from support.models import normal, onnx_model, run_onnxruntime
from support.tflite import (
    Subgraph,
    Tensor,
    assert_matches_litert,
    fixed,
    given,
    options,
    run_litert,
    single,
    tflite_model,
)

import mslite
from mslite.converter.missing import SUPPLIED
from mslite.lite import Interpreter


def state(*shape):
    return Tensor(shape=shape, fields={"isVariable": True})


def test_each_signature_is_a_graph_with_its_own_names():
    x = normal(3)
    graphs = single("ABS", given(x)), single("SUB", given(x), given(x))
    model = mslite.convert(tflite_model(*graphs, signatures=["size", "gap"]))
    np.testing.assert_array_equal(Interpreter(model).run({"in0": x})["out0"], abs(x))
    gap = Interpreter(model, graph="gap").run({"in0": 3 * x, "in1": x})
    np.testing.assert_array_equal(gap["out0"], 3 * x - x)


def test_dynamic_sizes_follow_the_shape_signature():
    graph = Subgraph()
    x = given(normal(1, 4, 4, 2), name="image", shapeSignature=[-1, -1, -1, 2])
    table = options("Conv2D", strideH=2, strideW=2)
    y = graph("CONV_2D", x, normal(3, 3, 3, 2), normal(3), table=table)
    shape = graph("SHAPE", x, table=options("Shape", outType=2), out=Tensor("int32"))
    size = graph("SLICE", shape, [1], [2], out=Tensor("int32"))
    graph("RESIZE_BILINEAR", y, size, table=options("ResizeBilinear"))
    content = tflite_model(graph)
    interpreter = Interpreter(mslite.convert(content))
    for image in normal(1, 4, 4, 2), normal(3, 7, 10, 2):
        (found,), (expected,) = (
            interpreter.run({"image": image}).values(),
            *run_litert(content, [image]),
        )
        np.testing.assert_allclose(found, expected, atol=1e-5)
    with pytest.raises(mslite.Error, match="does not fit"):
        mslite.convert(content, input_shape={"image": [1, 4, 4, 3]})


@pytest.mark.parametrize("time_major", [None, False, True])
@pytest.mark.parametrize("extras", ["", "coupled peephole", "projection norm peephole"])
def test_an_lstm_keeps_its_state(time_major, extras):
    seeds, width = iter(range(99)), 2 if "projection" in extras else 4

    def group(count, *shape, present=True, first_is_input_gate=True):
        arrays = [normal(*shape, seed=next(seeds)) if present else None for _ in range(count)]
        return [None, *arrays[1:]] if first_is_input_gate and "coupled" in extras else arrays

    operands = [*group(4, 4, 5), *group(4, 4, width), *group(3, 4, present="peephole" in extras)]
    operands += group(4, 4)
    for shape in (width, 4), (width,):
        operands += group(1, *shape, present="projection" in extras, first_is_input_gate=False)
    operands += [state(3, width), state(3, 4), *group(4, 4, present="norm" in extras)]
    settings = {"fusedActivationFunction": 4, "cellClip": 0.9, "projClip": 0.7}
    if time_major is None:
        graph = single("LSTM", given(normal(3, 5)), *operands, table=options("LSTM", **settings))
    else:
        table = options("UnidirectionalSequenceLSTM", timeMajor=time_major, **settings)
        x = given(normal(2, 3, 5) if time_major else normal(3, 2, 5))
        graph = single("UNIDIRECTIONAL_SEQUENCE_LSTM", x, *operands, table=table)
    assert_matches_litert(graph, calls=3)


def test_simple_recurrent_layers_keep_their_state():
    weights, relu = [normal(4, 5), normal(4, 4) / 2, normal(4)], {"fusedActivationFunction": 1}
    x, sequence = given(normal(3, 5)), given(normal(3, 2, 5))
    filters = normal(8, 5), normal(8, 3), normal(4), state(3, 24)
    table = options("SequenceRNN", **relu)
    for graph in (
        single("RNN", x, *weights, state(3, 4), table=options("RNN", **relu)),
        single("UNIDIRECTIONAL_SEQUENCE_RNN", sequence, *weights, state(3, 4), table=table),
        single("SVDF", x, *filters, table=options("SVDF", rank=2, **relu)),
    ):
        assert_matches_litert(graph, calls=4)


def handle(graph):
    table = options("VarHandle", container="", sharedName="total")
    return graph("VAR_HANDLE", table=table, out=Tensor("resource"))


def accumulator(start):
    main, initializer = Subgraph(), Subgraph()
    initializer("ASSIGN_VARIABLE", handle(initializer), np.float32(start), out=[])
    main("CALL_ONCE", table=options("CallOnce", initSubgraphIndex=1), out=[])
    variable = handle(main)
    total = main("ADD", main("READ_VARIABLE", variable, out=Tensor(shape=(2,))), given(normal(2)))
    main("ASSIGN_VARIABLE", variable, total, out=[])
    main.outputs = [total]
    return main, initializer


@pytest.mark.parametrize("start", [[0, 0], [5, -1]])
def test_a_resource_variable_starts_at_its_initial_value(start):
    assert_matches_litert(*accumulator(start), calls=3)


def test_signatures_cannot_share_a_changing_variable():
    reader = Subgraph()
    reader("READ_VARIABLE", handle(reader), out=Tensor(shape=(2,)))
    main, initializer = accumulator([0, 0])
    main.operations[0][3].initSubgraphIndex = 2
    with pytest.raises(mslite.Error, match="share the variable 'total'"):
        mslite.convert(tflite_model(main, reader, initializer, signatures=["add", "read"]))


@pytest.mark.parametrize("condition", [False, True])
def test_a_branch(condition):
    branches = [single(name, given(normal(3))) for name in ("ABS", "NEG")]
    table = options("If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    assert_matches_litert(
        single("IF", given([condition]), given(normal(3)), table=table), *branches
    )


def loop(trips):
    def ports():
        return [Tensor("int32", (1,)), Tensor(shape=(1, 3)), Tensor(shape=(3, 3))]

    condition, body = Subgraph(ports()), Subgraph(ports())
    condition("LESS", [0], condition.inputs[0], out=Tensor("bool"))
    left, rows, weight = body.inputs
    product = body("FULLY_CONNECTED", rows, weight, None, table=options("FullyConnected"))
    longer = body("CONCATENATION", rows, product, table=options("Concatenation"))
    body.outputs = [body("SUB", left, [1], out=Tensor("int32", (1,))), longer, weight]
    table = options("While", condSubgraphIndex=1, bodySubgraphIndex=2)
    operands = given(np.int32([trips])), given(normal(1, 3)), normal(3, 3)
    return single("WHILE", *operands, table=table, out=ports()), condition, body


@pytest.mark.parametrize("trips", [0, 3])
def test_a_loop_whose_value_grows(trips):
    assert_matches_litert(*loop(trips))


def test_a_subgraph_that_calls_itself_is_refused():
    x = given([True])
    graph = single("IF", x, x, table=options("If"), out=Tensor("bool"))
    with pytest.raises(mslite.Error, match="nests subgraphs"):
        mslite.convert(tflite_model(graph))


def detector(**changes):
    settings = {"max_detections": 12, "max_classes_per_detection": 1, "num_classes": 3}
    settings |= {"nms_score_threshold": 0.6, "nms_iou_threshold": 0.3, "detections_per_class": 3}
    settings |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0} | changes
    random = np.random.default_rng(0)
    anchors = random.uniform([0, 0, 0.3, 0.3], [1, 1, 0.6, 0.6], (20, 4)).astype(np.float32)
    inputs = given(normal(1, 20, 4)), given(random.random((1, 20, 4), np.float32)), anchors
    table, out = flexbuffers.Dumps(settings), [Tensor() for _ in range(4)]
    return single("TFLite_Detection_PostProcess", *inputs, table=table, out=out)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"max_detections": 2},
        {"max_classes_per_detection": 2},
        {"nms_score_threshold": 2.0},
        {"use_regular_nms": True},
        {"use_regular_nms": True, "max_detections": 4, "num_classes": 4},
    ],
)
def test_detection_post_processing(changes):
    graph = detector(**changes)
    content, samples = tflite_model(graph), [x.sample for x in graph.fed]
    inputs = dict(zip(["t0", "t1"], samples, strict=True))
    *found, count = Interpreter(mslite.convert(content)).run(inputs).values()
    *expected, expected_count = next(run_litert(content, samples))
    np.testing.assert_array_equal(count, expected_count)
    valid = int(count[0]) * changes.get("max_classes_per_detection", 1)
    for y, exact in zip(found, expected, strict=True):  # LiteRT leaves the rest unwritten.
        assert y.shape == exact.shape
        np.testing.assert_allclose(y[:, :valid], exact[:, :valid], atol=1e-6)
        assert not y[:, valid:].any()


@pytest.mark.parametrize("version", [4, 5])
def test_box_suppression(version):
    corners = np.random.default_rng(0).random((9, 2), np.float32)
    inputs = given(np.hstack([corners, corners + 0.5])), given(normal(9))
    limits = [8, *np.float32([0.2, -0.5, 0])][: version - 1]
    out = [Tensor("int32"), *[Tensor()] * (version - 4), Tensor("int32")]
    assert_matches_litert(single(f"NON_MAX_SUPPRESSION_V{version}", *inputs, *limits, out=out))


def test_mediapipes_transposed_convolution():
    x, weight, bias = normal(1, 3, 4, 2), normal(5, 4, 4, 2), normal(5)
    table = struct.pack("<3i", 1, 2, 2)
    graph = single("Convolution2DTransposeBias", given(x), weight, bias, table=table)
    (found,) = Interpreter(mslite.convert(tflite_model(graph))).run({"t0": x}).values()
    peer = onnx_model(
        """(float[1, 2, 3, 4] x) => (float[1, 5, 6, 8] y) {
            y = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w, b)
        }""",
        w=weight.transpose(3, 0, 1, 2),
        b=bias,
    )
    expected = run_onnxruntime(peer, {"x": x.transpose(0, 3, 1, 2)})["y"]
    np.testing.assert_allclose(found, expected.transpose(0, 2, 3, 1), atol=1e-5)


def test_one_message_lists_every_missing_operator():
    graph, x = Subgraph(), given(normal(2))
    for index, name in enumerate(["FlexErf", "SKIP_GRAM", "ABS", "FlexErf"]):
        x = graph(name, x, out=Tensor(name=f"layer{index}"))
    with pytest.raises(mslite.Error) as caught:
        mslite.convert(tflite_model(graph))
    assert "FlexErf (2x, first at 'layer0')\n  SKIP_GRAM (1x, first at 'layer1')" in str(
        caught.value
    )


def test_a_users_operator_gets_the_entries_of_its_options():
    def affine(op, x, gain, shifts, mode):
        assert mode == "plain"
        return op.Add(op.Mul(x, np.float32(gain)), np.float32(shifts))

    x, table = normal(2), flexbuffers.Dumps({"gain": 2.5, "shifts": [1, -3], "mode": "plain"})
    with mock.patch.dict(SUPPLIED):
        mslite.register_operator("Affine", affine)
        model = mslite.convert(tflite_model(single("Affine", given(x), table=table)))
    np.testing.assert_allclose(Interpreter(model).run({"t0": x})["t1"], x * 2.5 + [1, -3], 1e-6)


def test_sizes_of_unknown_length_are_refused():
    sizes = given(np.int32([4, 4]), shapeSignature=[-1])
    graph = single("RESIZE_BILINEAR", given(normal(1, 2, 2, 1)), sizes, out=Tensor(name="up"))
    with pytest.raises(mslite.Error, match="RESIZE_BILINEAR 'up': a list of sizes"):
        mslite.convert(tflite_model(graph))


def integer_network():
    graph, grid = Subgraph(), (0.1, 3)
    q = graph("QUANTIZE", given(normal(1, 4, 4, 2)), out=Tensor("int8", grid=grid))
    weight = fixed((normal(2, 2, 2, 2) * 40).astype(np.int8), ([0.01, 0.02], 0))
    table = options("Conv2D", strideH=1, strideW=1)
    q = graph("CONV_2D", q, weight, [1, 2], table=table, out=Tensor("int8", grid=grid))
    q = graph("RESHAPE", q, [-1, 8], out=Tensor("int8", grid=grid))
    graph("SOFTMAX", q, table=options("Softmax", beta=1.0), out=Tensor("int8", grid=grid))
    return [graph]


@pytest.mark.parametrize("graphs", [integer_network(), loop(1), accumulator([1, 2]), [detector()]])
def test_a_damaged_file_gives_an_error_or_a_model(graphs):
    content, random = tflite_model(*graphs, signatures=["main"]), np.random.default_rng(0)
    damaged = [content[:length] for length in range(8, len(content), 97)]
    for bit in random.integers(64, 8 * len(content), 40):
        flipped = bytearray(content)
        flipped[bit // 8] ^= 1 << bit % 8
        damaged.append(bytes(flipped))
    refused = 0
    for variant in damaged:
        try:
            mslite.convert(variant, verify=False)
        except mslite.Error:
            refused += 1
    assert 0 < refused < len(damaged)
