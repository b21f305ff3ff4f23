"""A `torch.nn.Module` given to `mslite.convert`."""

import numpy as np
import pytest
from support.models import normal, onnx_model
from support.tools import require_module

import mslite
from mslite.lite import Interpreter


@pytest.fixture(scope="module")
def torch():
    return require_module("torch")


def module_of(torch, forward):
    return type("Net", (torch.nn.Module,), {"forward": forward})()


def test_a_network_converts_in_evaluation_mode_and_is_left_as_it_was(torch):
    nn, image = torch.nn, torch.tensor(normal(2, 3, 8, 8))
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.ReLU())
    net[3].eval()

    model = mslite.convert(net, example_inputs=image, input_shape={"input": [-1, 3, -1, 8]})

    assert [part.training for part in net.modules()] == [True, True, True, True, False]
    assert not net[1].running_mean.any()
    x = normal(3, 3, 5, 8)
    expected = net.eval()(torch.tensor(x)).detach().numpy()
    np.testing.assert_allclose(
        Interpreter(model).run({"input": x})["output_0"], expected, atol=1e-5
    )


def test_a_transformer_layer_converts_without_gradients(torch):
    torch.manual_seed(0)
    layer, x = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), normal(2, 5, 8)
    with torch.no_grad():
        model = mslite.convert(layer.requires_grad_(False), example_inputs=x)
        expected = layer.eval()(torch.tensor(x)).numpy()
    np.testing.assert_allclose(Interpreter(model).run({"src": x})["output_0"], expected, atol=1e-5)


def test_names_follow_the_arguments_and_the_result(torch):
    def forward(self, x, pair, unused=None, negate=False):
        return {"total": x.add_(pair[0]), "x": [-pair[1] if negate else pair[1], None]}

    x, net = torch.ones(2), module_of(torch, forward)
    for example in (x, (x, x), x, True), {"x": x, "negate": True, "pair": [x, x]}:
        interpreter = Interpreter(mslite.convert(net, example_inputs=example))
        one, two, three = np.float32([[1, 1], [2, 2], [3, 3]])
        found = interpreter.run({"x": one, "pair_0": two, "pair_1": three})
        assert {name: y.tolist() for name, y in found.items()} == {"total": [3, 3], "x_0": [-3, -3]}
    assert x.tolist() == [1, 1]


def test_an_output_can_feed_an_input(torch):
    net, x = module_of(torch, lambda self, x, total: (total * 2, total + x)), torch.ones(1)
    interpreter = Interpreter(
        mslite.convert(net, example_inputs=(x, x), state={"total": "output_1"})
    )
    assert [interpreter.run({"x": np.float32([1])})["output_0"][0] for _ in range(3)] == [0, 2, 4]


def test_a_wrong_export_fails_the_check(torch):
    net = module_of(torch, lambda self, x: x * (3 if torch.onnx.is_in_onnx_export() else 2))
    with pytest.raises(mslite.CheckError, match=r"differs from the module's by 0\.5"):
        mslite.convert(net, example_inputs=torch.ones(2))


@pytest.mark.filterwarnings("ignore:Converting a tensor to a Python")
def test_a_size_that_the_tracer_fixed_fails_the_check(torch, monkeypatch):
    monkeypatch.setattr("mslite.converter.pytorch._has_newer_exporter", lambda: False)
    net = module_of(torch, lambda self, x: x / int(x.shape[0]))
    with pytest.raises(mslite.CheckError, match="when the dynamic sizes are doubled"):
        mslite.convert(net, example_inputs=torch.ones(2), input_shape={"x": [-1]})


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript_converts(torch):
    net = torch.jit.script(torch.nn.ReLU())
    interpreter = Interpreter(mslite.convert(net, example_inputs=torch.ones(2)))
    assert interpreter.run({"input": np.float32([-1, 2])})["output_0"].tolist() == [0, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "pass example_inputs"),
        ({"example_inputs": normal(3)}, "fails on the example inputs"),
        ({"example_inputs": normal(2, 2)}, "torch cannot export the module"),
        ({"example_inputs": normal(2, 2), "input_shape": {"y": [2, 2]}}, "has no input 'y'"),
        ({"example_inputs": normal(2, 2), "input_shape": {"x": [-1, 3]}}, "does not fit"),
    ],
)
def test_failures_are_errors(torch, options, message):
    net = module_of(torch, lambda self, x: torch.linalg.qr(x)[0])
    with pytest.raises(mslite.Error, match=message):
        mslite.convert(net, **options)


def test_example_inputs_need_a_module():
    model = onnx_model("(float[2] x) => (float[2] y) { y = Abs(x) }")
    with pytest.raises(mslite.Error, match=r"only for a torch\.nn\.Module"):
        mslite.convert(model, example_inputs=normal(2))
