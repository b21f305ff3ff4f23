"""`export` as users call it."""

import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from export.networks import Cnn, assert_close, run_file
from support.models import normal

import mslite
from mslite.export import checks, export
from mslite.export.onnx import model as onnx_model
from mslite.lite import Interpreter
from mslite.train import Parameter, Tensor, grad, jit, nn, ops, recompute, set_seed, vmap

both_formats = pytest.mark.parametrize("path", ["net.mir", "net.onnx"])
IMAGE = normal(2, 3, 8, 8)
ANY_IMAGE = {"image": {0: "batch", 2: "height", 3: "width"}}


@both_formats
def test_a_cell_is_exported_in_evaluation_mode_at_any_size(path):
    net = Cnn().set_train()
    net.norm.set_train(False)
    export(net, Tensor(IMAGE), Path(path), dynamic_axes=ANY_IMAGE)
    assert (net.training, net.drop.training, net.norm.training) == (True, True, False)
    for image in IMAGE, normal(1, 3, 5, 11):
        assert_close(run_file(path, image=image)["output"], net.set_train(False)(image))
    interpreter = Interpreter(mslite.convert(path))
    assert interpreter.inputs[0].shape == ("batch", 3, "height", "width")
    assert interpreter.outputs[0].shape == ("batch", 4)


def test_onnx_has_the_ordinary_nodes_and_the_names_of_parameters():
    export(net := Cnn(), IMAGE, "net.onnx", dynamic_axes=ANY_IMAGE)
    graph = onnx.load("net.onnx").graph
    assert " ".join(node.op_type for node in graph.node) == (
        "Conv BatchNormalization Relu Conv Clip Add MaxPool GlobalAveragePool Reshape Gemm"
    )
    stored = {x.name: onnx.numpy_helper.to_array(x) for x in graph.initializer}
    for name, x in net.parameters_dict().items():
        if x.dtype.kind == "f":
            np.testing.assert_array_equal(stored[name], x.numpy(), strict=True)


LAYERS = {
    "lstm": (lambda: nn.LSTM(4, 3, batch_first=True, bidirectional=True), 1),
    "gru": (lambda: nn.GRU(4, 3, batch_first=True), 1),
    "transformer": (lambda: nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1),
    "transposed": (lambda: nn.ConvTranspose1d(6, 2, 3, stride=2, padding=1), 2),
    "group norm": (lambda: nn.GroupNorm(2, 6), 2),
    "plain batch norm": (lambda: nn.BatchNorm1d(6, affine=False), 2),
}


@both_formats
@pytest.mark.parametrize("name", LAYERS)
def test_layers_take_other_sizes(path, name):
    make, axis = LAYERS[name]
    set_seed(0)
    layer = make()
    export(layer, normal(2, 6, 4), path, input_names=["x"], dynamic_axes={"x": [0, axis]})
    x = normal(3, 9, 4) if axis == 1 else normal(3, 6, 9)
    expected = layer(x)
    first, *_ = run_file(path, x=x).values()
    assert_close(first, expected[0] if isinstance(expected, tuple) else expected)


@both_formats
def test_branches_and_loops_stay_dependent_on_the_data(path):
    def shrink(x):
        while abs(x).max() > 1:
            x = x / 2
        if x.sum() > 0:
            x = x * x
        return x

    for function in shrink, grad(shrink):
        export(function, np.float32([0.5, -0.75]), path, dynamic_axes={"x": [0]})
        for x in np.float32([9, 1, 2]), np.float32([-3]):
            assert_close(run_file(path, x=x)["output"], function(Tensor(x)))


@both_formats
@pytest.mark.parametrize("transform", [grad, jit, lambda net: grad(recompute(net))])
def test_a_transformed_cell(path, transform):
    function = transform(Cnn())
    export(function, IMAGE, path, dynamic_axes=ANY_IMAGE)
    image = normal(3, 3, 6, 7)
    assert_close(run_file(path, image=image)["output"], function(Tensor(image)))


@both_formats
def test_arguments_and_results_give_their_names(path):
    def mix(pair, named, power):
        return {"sum": pair[0] + pair[1], "more": (named["mask"] ** power, None), "same": pair[0]}

    a, b, mask = normal(2), normal(2, seed=1), np.int32([1, 2, 3])
    export(mix, (a, Tensor(b)), {"mask": mask}, 2, path)
    outputs = run_file(path, pair_0=a, pair_1=b, mask=mask)
    assert list(outputs) == ["sum", "more_0", "same"]
    for found, expected in zip(outputs.values(), (a + b, mask**2, a), strict=True):
        assert_close(found, expected)
    export(vmap(lambda x: (x, x.sum())), a, path, input_names=["é"], output_names=["p", "q"])
    assert list(run_file(path, é=a)) == ["p", "q"]


def test_a_function_names_the_parameters_of_the_cells_that_it_uses():
    first, second, gain = nn.Dense(2, 2), nn.Dense(2, 2, has_bias=False), Parameter([1.0, 2.0])

    def stored(function):
        export(function, normal(1, 2), "net.onnx")
        return {x.name for x in onnx.load("net.onnx").graph.initializer}

    assert stored(lambda x: first(x) * gain) == {"weight", "bias", "gain"}
    assert stored(lambda x: second(first(x))) == {"first.weight", "first.bias", "second.weight"}


@both_formats
def test_the_same_model_gives_the_same_bytes(path):
    net, contents = Cnn(), set()
    for seed in 1, 2:
        set_seed(seed)
        export(
            lambda x: net(x + ops.randn(*x.shape)),
            IMAGE,
            path,
            dynamic_axes={"x": [0]},
            verify=False,
        )
        contents.add(Path(path).read_bytes())
    assert len(contents) == 1


@both_formats
def test_each_run_draws_new_numbers(path):
    with pytest.warns(UserWarning, match="not checked, as the model draws random numbers"):
        export(lambda x: x + ops.rand(*x.shape), np.zeros(50, np.float32), path)
    interpreter = Interpreter(mslite.convert(path, verify=False))
    first, second = (interpreter.run({"x": np.zeros(50, np.float32)})["output"] for _ in "12")
    assert len({*first, *second}) > 95


def test_a_model_too_large_to_check_says_so(monkeypatch):
    monkeypatch.setattr(checks, "MAX_CHECKED_BYTES", 10)
    with pytest.warns(UserWarning, match="not checked, as the model has 0 MiB"):
        export(nn.Dense(2, 2), normal(1, 2), "net.mir")


def test_weights_past_the_limit_go_beside_the_model(monkeypatch):
    monkeypatch.setattr(onnx_model, "MAX_INLINE_BYTES", 2000)
    net, x = nn.SequentialCell(nn.Dense(30, 20), nn.Dense(20, 40)), normal(2, 30)
    export(net, x, "big.onnx", input_names=["x"])
    assert sorted(os.listdir()) == ["big.onnx", "big.onnx.data"]
    assert os.path.getsize("big.onnx") < 2000
    assert_close(run_file("big.onnx", x=x)["output"], net(x))
    assert_close(onnxruntime.InferenceSession("big.onnx").run(None, {"x": x})[0], net(x))


def counting(x):
    COUNT.assign(COUNT + 1)
    return x


COUNT = Parameter(0.0)
BATCH = {"dynamic_axes": {"x": {0: "batch"}}}


@both_formats
@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda x: x.reshape(2, 2, 3), BATCH, r"'batch'.*fixes it at 4.*test_export\.py:\d+"),
        (lambda x: x + normal(4, 3), BATCH, "'batch'.*fixes it at 4"),
        (lambda x: x * [1, 2, 3, 4, 5][x.shape[0]], BATCH, r"dynamic.*\nAt .*test_export\.py"),
        (lambda x: x * {4: 2}.get(x.shape[0], 3), BATCH, "answers the examples differently"),
        (lambda x: x, {"dynamic_axes": {"y": [0]}}, "'y', which is no input or output"),
        (lambda x: x, {"dynamic_axes": {"x": [2]}}, "has no axis 2"),
        (lambda x: x, {"dynamic_axes": {"x": {0: "n", 1: "n"}}}, "sizes 4 and 3"),
        (lambda x: x, {"dynamic_axes": {"output": [0]}}, "is always 4"),
        (lambda x: x, {"dynamic_axes": ["x"]}, "no dynamic axes"),
        (lambda x: x, {"input_names": ["a", "b"]}, "there are 1"),
        (lambda x: (x, x), {"output_names": ["a", "a"]}, "a name of its own"),
        (lambda x, y: x, {}, "examples do not fit"),
        (lambda x: None, {}, "returns no tensor"),
        (counting, {}, "assigns to 'COUNT'"),
    ],
)
def test_a_mistake_is_explained_and_leaves_the_old_file(path, function, options, message):
    Path(path).write_text("old")
    with pytest.raises(mslite.Error, match=message):
        export(function, normal(4, 3), path, **options)
    assert (os.listdir(), Path(path).read_text(), COUNT.item()) == ([path], "old", 0)


def test_in_onnx_an_output_has_an_inputs_name_only_if_it_is_that_input():
    export(lambda x: {"x": x, "y": -x}, x := normal(2), "net.onnx")
    assert_close(run_file("net.onnx", x=x)["x"], x)
    with pytest.raises(mslite.Error, match="'x' names an input and another tensor"):
        export(lambda x: {"x": -x}, x, "net.onnx")


@both_formats
def test_python_can_branch_and_loop_on_a_dynamic_size(path):
    def total(x):
        y = x[0] * 0
        for row in range(x.shape[0]):
            y = y + x[row] * row
        return y if x.shape[0] == 4 else -y

    export(total, normal(4, 3), path, **BATCH)
    assert_close(run_file(path, x=normal(6, 3))["output"], total(Tensor(normal(6, 3))))


def test_the_destination_must_be_a_mir_or_an_onnx_file():
    for arguments, message in [
        ((IMAGE,), "not a path"),
        ((IMAGE, "net.msl"), "neither"),
        ((IMAGE, "absent/net.mir"), "cannot write"),
    ]:
        with pytest.raises(mslite.Error, match=message):
            export(ops.relu, *arguments)


def test_a_tie_is_no_alarm():
    net = nn.Dense(64, 1)
    export(lambda x: net(x) > net(x * 3) / 3 + net.bias * (2 / 3), normal(50, 64), "net.mir")
    assert os.listdir() == ["net.mir"]
