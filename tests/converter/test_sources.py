"""What `convert` takes, and what it says about everything else."""

import hashlib

import numpy as np
import onnx
import pytest
import safetensors.numpy
from converter.checks import assert_same, stored_graph
from support.models import normal, onnx_model, run_onnxruntime

import mslite
from mslite.ir.file.read import read_model
from mslite.lite import Interpreter


def dense():
    text = (
        "(float[batch, rows, 4] x) => (float[batch, rows, 3] y) { m = MatMul(x, w) y = Add(m, b) }"
    )
    return onnx_model(text, w=normal(4, 3), b=normal(3))


def assert_runs_as_dense(converted, *shapes):
    with Interpreter(converted) as interpreter:
        for shape in shapes:
            inputs = {"x": normal(*shape)}
            assert_same(interpreter.run(inputs), run_onnxruntime(dense(), inputs))


def test_every_kind_of_source_gives_the_same_file(tmp_path):
    content, path = dense().SerializeToString(), tmp_path / "any.name"
    path.write_bytes(content)
    (converted,) = {bytes(mslite.convert(source)) for source in (dense(), content, path, str(path))}
    manifest = read_model(np.frombuffer(converted, np.uint8))[1]
    assert manifest["source"] == {"format": "onnx", "sha256": hashlib.sha256(content).hexdigest()}


def test_dynamic_axes_keep_their_names_and_take_any_size():
    converted = mslite.convert(dense())
    assert stored_graph(converted).inputs[0].axis_names == ("batch", "rows", "")
    assert_runs_as_dense(converted, (1, 1, 4), (3, 70, 4), (0, 2, 4), (2, 5, 4))


def test_input_shape_fixes_the_sizes_that_it_gives():
    converted = mslite.convert(dense(), input_shape={"x": np.array([2, -1, 4])})
    assert str(stored_graph(converted).outputs[0].value.type) == "float32[2, ?, 3]"
    assert_runs_as_dense(converted, (2, 1, 4), (2, 5, 4))


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"image": [1, 2, 4]}, "no input 'image'\nTo fix: name one of 'x'"),
        ({"x": [1, 4]}, "does not fit"),
        ({"x": [1, 2, 5]}, "does not fit"),
        ({"x": [1, -2, 4]}, "are no input shapes"),
        ({"x": "1,2,4"}, "are no input shapes"),
        ({"x": 4}, "are no input shapes"),
        ([1, 2, 4], "are no input shapes"),
    ],
)
def test_a_bad_input_shape_is_refused(shapes, message):
    with pytest.raises(mslite.Error, match=message):
        mslite.convert(dense(), input_shape=shapes)


def test_one_message_lists_every_unsupported_operator():
    model = onnx_model("""(float[2] x, bool flag) => (y) {
        [first] a = Frobnicate(x)
        b = Frobnicate(a)
        [custom] c = acme.Relu(b)
        y = If(flag) <then_branch = p () => (u) { [inner] u = Twiddle(c) },
            else_branch = q () => (v) { v = Abs(c) }>
    }""")
    with pytest.raises(mslite.Error) as raised:
        mslite.convert(model)
    assert str(raised.value).splitlines()[1:4] == [
        "  Frobnicate (2x, first at 'first')",
        "  Twiddle (1x, first at 'inner')",
        "  acme.Relu (1x, first at 'custom')",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"PK\x03\x04rest", "zip archive"),
        (safetensors.numpy.save({"w": np.ones(3)}), "safetensors file"),
        (b"\x14\0\0\0ORTM", "ONNX Runtime"),
        (b"GGUF\3\0\0\0", "GGUF file"),
        (b"\x89HDF\r\n", "HDF5"),
        (b"\x93NUMPY\x01", "NumPy array"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (b"<html>Not found</html>", "not an ONNX, TFLite or MindIR model"),
    ],
)
def test_a_foreign_file_is_named_for_what_it_is(tmp_path, content, message):
    (tmp_path / "net.onnx").write_bytes(content)
    with pytest.raises(mslite.Error, match=f"net.onnx' .*{message}"):
        mslite.convert(tmp_path / "net.onnx")


def test_what_is_no_source_is_refused(tmp_path):
    for source, message in [
        (tmp_path / "missing.onnx", "missing.onnx"),
        (tmp_path, tmp_path.name),
        (7, "not int"),
        (onnx.ModelProto(), "has no outputs"),
    ]:
        with pytest.raises(mslite.Error, match=message):
            mslite.convert(source)


def test_every_truncation_is_refused():
    content = dense().SerializeToString()
    for length in range(len(content)):
        with pytest.raises(mslite.Error):
            mslite.convert(content[:length])


@pytest.fixture
def external(tmp_path):
    path = tmp_path / "model" / "net.onnx"
    path.parent.mkdir()
    onnx.save(dense(), path, save_as_external_data=True, location="net.data", size_threshold=0)
    return path


def test_external_data_is_read_from_beside_the_model(external):
    assert_runs_as_dense(mslite.convert(external), (2, 3, 4))


def test_external_data_needs_the_models_path(external):
    with pytest.raises(mslite.Error, match="by its path"):
        mslite.convert(external.read_bytes())


def test_missing_external_data_is_named(external):
    external.with_suffix(".data").unlink()
    with pytest.raises(mslite.Error, match=r"net\.data"):
        mslite.convert(external)


def test_truncated_external_data_is_named(external):
    data = external.with_suffix(".data")
    data.write_bytes(data.read_bytes()[:-1])
    with pytest.raises(mslite.Error, match=r"net\.data' is truncated: it lacks the tensor 'b'"):
        mslite.convert(external)


@pytest.mark.parametrize("location", ["../net.data", "{outside}/net.data"])
def test_external_data_outside_the_folder_is_refused(external, tmp_path, location):
    external.with_suffix(".data").rename(tmp_path / "net.data")
    model = onnx.load(external, load_external_data=False)
    for tensor in model.graph.initializer:
        (entry,) = (entry for entry in tensor.external_data if entry.key == "location")
        entry.value = location.format(outside=tmp_path)
    external.write_bytes(model.SerializeToString())
    with pytest.raises(mslite.Error, match="outside the model's folder"):
        mslite.convert(external)
