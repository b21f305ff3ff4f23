"""MindIR files as a whole: layouts, calls, dynamic sizes, split weights and refusals."""

import os

import numpy as np
import pytest
from support.mindir import HEADER, MONAD, Writer, small_network
from support.models import normal

import mslite
from mslite.converter.mindir import import_mindir
from mslite.converter.mindir.messages import Model
from mslite.converter.pipeline import optimize
from mslite.lite import Interpreter


def run(source, **inputs):
    return list(Interpreter(mslite.convert(source)).run(inputs).values())


def kernels(content):
    (graph,) = import_mindir(content, None, {})
    return [node.op.name for node in optimize(graph).nodes]


def test_layers_end_on_the_fused_kernels():
    moves = {"Transpose", "Reshape"}
    computing = [name for name in kernels(small_network()) if name not in moves]
    assert computing == ["Conv", "MaxPool", "Reduce", "MatMul"]


def test_attention_is_recognized():
    net = Writer()
    q, k, v = (net.input(name, [1, 2, 5, 8]) for name in "qkv")
    scores = net("Muls", net("BatchMatMul", q, k, False, True), 0.25)
    y = net("BatchMatMul", net("Softmax", scores, (-1,)), v, False, False)
    assert kernels(net.returns(y)) == ["Attention"]


def test_inputs_keep_their_names_and_take_given_shapes():
    interpreter = Interpreter(mslite.convert(small_network(), input_shape={"x": [3, -1, 6, 6]}))
    assert [(port.name, port.shape) for port in interpreter.inputs] == [("x", (3, 2, 6, 6))]
    assert [(port.name, port.shape) for port in interpreter.outputs] == [("output_0", (3, 4))]


def test_version_1_keeps_primitives_in_nodes_and_tuples_flat():
    model, x = Model(), normal(2, 3)
    model.graph.input.add(name=b"net:x").tensor.add(dims=x.shape, data_type=1)
    pad = model.graph.node.add(op_type=b"Pad", input=[b"net:x"], output=[b"net:1"])
    pad.attribute.add(ref_attr_name=b"shape:shape1,").tensors.add(dims=[3, 8], data_type=1)
    form = b"scalar:Tuple[Tuple[value1,value2,],Tuple[value3,value4,],],"
    pad.attribute.add(name=b"paddings", ref_attr_name=form, ints=[1, 0, 2, 3], type=7)
    dtype = model.graph.node.add(op_type=b"Constant", output=[b"net:2"])
    dtype.attribute.add(ref_attr_name=b"type:value0").tensors.add(data_type=6)
    model.graph.node.add(op_type=b"Cast", input=[b"net:1", b"net:2"], output=[b"net:3"])
    model.graph.output.add(name=b"net:3")

    (y,) = run(HEADER + model.SerializeToString(), x=x)

    np.testing.assert_array_equal(y, np.int32(np.pad(x, [(1, 0), (2, 3)])), strict=True)


def test_sizes_are_computed_at_run_time():
    net = Writer()
    x = net.input("x", [-1, -1, 4])
    batch, length = (net("TupleGetItem", net("Shape", x), axis) for axis in (0, 1))
    rows = net("Reshape", x, net("MakeTuple", net("ScalarMul", batch, 2), -1))
    ends = net("MakeTuple", 0, net("ScalarSub", length, 1))
    shorter = net("StridedSlice", x, (0, 0), ends, (1, 1), 3, 1, 0, 0, 0)
    content = net.returns(net("MakeTuple", rows, net("Divs", shorter, length)))
    for x in normal(2, 4, 4), normal(3, 2, 4):
        rows, scaled = run(content, x=x)
        np.testing.assert_array_equal(rows, x.reshape(2 * len(x), -1))
        np.testing.assert_array_equal(scaled, x[:, :-1] / x.shape[1])


def test_float16_stays_at_the_ports():
    net, x = Writer(), np.float16([1, 2.5])
    y = net("Mul", net.input("x", [2], "float16"), net.weight(x))
    np.testing.assert_array_equal(run(net.returns(y, "float16"), x=x)[0], x * x, strict=True)


def test_calls_and_branches():
    net = Writer()
    scale = net.weight(np.float32([2, 3]))
    scaled, negated = Writer(net.model, "scaled"), Writer(net.model, "negated")
    scaled.returns(scaled("Mul", scaled.input("a"), scaled.input("b")))
    negated.returns(negated("Neg", negated.input("a")))
    x = net(scaled.name, net.input("x", [2]), scale)
    branches = net("Partial", scaled.name, x, scale), net("Partial", negated.name, x)
    positive = net("Greater", net("ReduceSum", x, ()), 0)
    content = net.returns(net(net("Switch", positive, *branches)))
    assert run(content, x=np.float32([1, 1]))[0].tolist() == [4, 9]
    assert run(content, x=np.float32([1, -1]))[0].tolist() == [-2, 3]


def split_model(folder, location, length=8):
    net = Writer()
    net.returns(net("Add", net.input("x", [2]), net.weight(np.zeros(2, np.float32))))
    (stored,) = net.graph.parameter
    stored.ClearField("raw_data")
    where = stored.external_data
    where.location, where.offset, where.length = location.encode(), 64, length
    (folder / "net_variables").mkdir()
    (folder / "net_variables/data_0").write_bytes(bytes(64) + np.float32([1, 2]).tobytes())
    (folder / "net_graph.mindir").write_bytes(net.content())
    return folder / "net_graph.mindir"


def test_split_weights_are_read_beside_the_model(tmp_path):
    path = split_model(tmp_path, "net_variables/data_0")
    assert run(path, x=np.float32([1, 1]))[0].tolist() == [2, 3]
    with pytest.raises(mslite.Error, match="pass the model by its path"):
        mslite.convert(path.read_bytes())


@pytest.mark.parametrize(
    ("location", "length", "message"),
    [
        ("../data_0", 8, "outside the model's folder"),
        ("{folder}/net_variables/data_0", 8, "outside the model's folder"),
        ("net_variables/data_0", 2**60, "is truncated"),
        ("net_variables/data_1", 8, "cannot read"),
    ],
)
def test_bad_split_weights_are_refused(tmp_path, location, length, message):
    with pytest.raises(mslite.Error, match=message):
        mslite.convert(split_model(tmp_path, location.format(folder=tmp_path), length))


def test_split_weights_in_a_pipe_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(mslite.Error, match="not in a regular file"):
        mslite.convert(split_model(tmp_path, "pipe"))


def repeated_tuples(net, x):
    for _ in range(60):
        x = net("MakeTuple", x, x)
    return x


def endless_call(net, x):
    return net(net.name, x)


def doubling_calls(net, x):
    callee = "Identity"
    for level in range(25):
        inner = Writer(net.model, f"level{level}")
        inner.returns(inner(callee, inner(callee, inner.input("x"))))
        callee = inner.name
    return net(callee, x)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            lambda net, x: net("Assign", net("Svd", net("Svd", x)), x, MONAD),
            r"Assign \(1x, first at 'Default/Assign:2'\)\n  Svd \(2x, first at 'Default/Svd:0'\)",
        ),
        (lambda net, x: net("BatchNorm", x, x, x, x, x, True), "training mode"),
        (lambda net, x: net("BiasAdd", x, x, 1), "data format"),
        (lambda net, x: net("MaxPool", x, format="NHWC"), "data format NHWC"),
        (lambda net, x: net("ReLU", x, declared=normal(3)), r"declares the shape \[3\]"),
        (lambda net, x: net("ReLU", x, x), "ReLU 'Default/ReLU:0'"),
        (lambda net, x: net("Split", x, 0, 2**40), "number of parts"),
        (lambda net, x: net.input("y", [1], "bfloat16"), "bfloat16 is not supported"),
        (repeated_tuples, "a tuple is too large"),
        (endless_call, "has a loop"),
        (doubling_calls, "expand to more than"),
    ],
)
def test_refusals(body, message, monkeypatch):
    monkeypatch.setattr("mslite.converter.mindir.importer.MAX_ADDED_NODES", 5000)  # Quicker.
    net = Writer()
    content = net.returns(body(net, net.input("x", [2])))
    with pytest.raises(mslite.Error, match=message):
        mslite.convert(content)


@pytest.mark.parametrize("identifier", [b"MSL1", b"MSL2"])
def test_mindspore_lite_files_are_recognized(identifier):
    with pytest.raises(mslite.Error, match=r"(?s)MindSpore Lite \.ms.*convert the MindIR"):
        mslite.convert(b"\x20\0\0\0" + identifier + bytes(32))
