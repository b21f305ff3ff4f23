"""Models of every format as cells."""

import copy

import numpy as np
import onnx
import pytest
from converter.checks import assert_same
from converter.random_models import random_model
from export.networks import Cnn, assert_close, run_file
from support import mindir, tflite
from support.models import normal, onnx_model, run_onnxruntime

import mslite
from mslite.export import export
from mslite.lite import Interpreter
from mslite.train import (
    Tensor,
    custom_gradient,
    grad,
    jit,
    load,
    nn,
    stop_gradient,
    value_and_grad,
    vmap,
)

IMAGE = normal(4, 2, 6, 6)
WEIGHTS = {
    "conv.weight": normal(3, 2, 3, 3) / 3,
    "norm.weight": 1 + normal(3) / 9,
    "norm.bias": normal(3, seed=1),
    "head.weight": normal(1, 12) / 3,
    "head.bias": normal(1),
}
STATISTICS = {"norm.mean": normal(3, seed=2), "norm.var": np.float32([1, 2, 3])}


def imported_cnn(weights=WEIGHTS):
    return onnx_model(
        """(float[n, 2, 6, 6] image) => (float[n, 1] score) {
            a = Conv(image, "conv.weight")
            b = BatchNormalization(a, "norm.weight", "norm.bias", "norm.mean", "norm.var")
            c = Tanh(b)
            d = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(c)
            e = Reshape(d, rows)
            f = Mul(e, half)
            score = Gemm<transB = 1>(f, "head.weight", "head.bias")
        }""",
        **weights,
        **STATISTICS,
        rows=np.int64([-1, 12]),
        half=np.float32([0.5]),
    )


def trainable(net):
    return {name: x for name, x in net.parameters_dict().items() if x.requires_grad}


def test_weights_become_parameters_and_statistics_stay_fixed():
    net = load(imported_cnn())
    assert trainable(net).keys() == WEIGHTS.keys()
    assert net.parameters_dict().keys() == (WEIGHTS | STATISTICS).keys()
    expected = run_onnxruntime(imported_cnn(), {"image": IMAGE})["score"]
    for found in net(IMAGE), net(image=IMAGE), jit(net)(IMAGE), vmap(net)(IMAGE[:, None])[:, 0]:
        assert_close(found, expected)


@pytest.mark.parametrize("mode", [lambda function: function, jit])
def test_gradients_are_the_slopes_that_onnx_runtime_shows(mode):
    net = load(imported_cnn())
    gradients = mode(grad(net, None, net.trainable_params()))(IMAGE)
    for name, gradient in zip(trainable(net), gradients, strict=True):
        move = normal(*gradient.shape, seed=5) * np.float32(1e-2)
        up, down = (
            run_onnxruntime(imported_cnn(WEIGHTS | {name: WEIGHTS[name] + step}), {"image": IMAGE})
            for step in (move, -move)
        )
        slope = (up["score"] - down["score"]).sum() / 2
        np.testing.assert_allclose((gradient.numpy() * move).sum(), slope, 5e-3, 1e-5)


@pytest.mark.parametrize("path", ["tuned.mir", "tuned.onnx"])
def test_an_imported_model_is_tuned_and_exported_again(path):
    net, target = load(imported_cnn()), np.float32([[1], [0], [-1], [2]])
    untouched = copy.deepcopy(net)
    optimizer = nn.Adam(net.trainable_params(), 0.05)
    both = value_and_grad(lambda x: ((net(x) - target) ** 2).mean(), None, net.trainable_params())

    @jit
    def step(x):
        loss, gradients = both(x)
        optimizer(gradients)
        return loss

    losses = [step(IMAGE).item() for _ in range(80)]
    assert losses[-1] < losses[0] / 100
    assert_close(untouched(IMAGE), load(imported_cnn())(IMAGE))
    export(net, IMAGE[:1], path)
    assert_close(run_file(path, image=IMAGE)["score"], net(IMAGE))
    assert trainable(load(path)).keys() == WEIGHTS.keys()


@pytest.mark.parametrize("path", ["net.mir", "net.onnx", "net.msl"])
def test_an_export_loads_back(path):
    net, image = Cnn(), normal(2, 3, 8, 8)
    export(net, image, source := path.replace("msl", "mir"), dynamic_axes={"image": [0]})
    mslite.convert(source).save("net.msl")
    loaded = load(path)
    assert_close(loaded(image[:1]), net(image[:1]))
    assert_close(grad(loaded)(image), grad(net)(image))
    if path == "net.msl":  # The normalization has gone into the convolution.
        layers = "stem", "depthwise", "head"
        assert set(trainable(loaded)) == {f"{x}.{y}" for x in layers for y in ("weight", "bias")}
    else:
        assert trainable(loaded).keys() == trainable(net).keys()
    export(loaded, image, "again.onnx")
    assert_close(run_file("again.onnx", image=image[:1])["output"], net(image[:1]))


def test_a_mir_keeps_what_is_frozen_and_what_steers_gradients():
    dense = nn.Dense(3, 3)
    dense.bias.requires_grad = False
    reversed_gradient = custom_gradient(lambda x: (x, lambda dy: -dy))

    def function(x):
        return reversed_gradient(dense(x)) * stop_gradient(x)

    export(function, x := normal(2, 3), "net.mir", dynamic_axes={"x": [0]})
    assert list(trainable(load("net.mir"))) == ["weight"]
    assert_close(grad(load("net.mir"))(x), grad(function)(Tensor(x)))
    assert_close(run_file("net.mir", x=x)["output"], function(Tensor(x)))


def test_a_weight_inside_a_branch_is_trained():
    model = onnx_model(
        """(float[2] x, bool flag) => (float[2] y, float[2] z) {
            y = If(flag) <then_branch = a () => (u) { u = Mul(x, w) },
                else_branch = b () => (v) { v = Identity(x) }>
            z = Add(x, mask)
        }""",
        w=np.float32([2, 3]),
        mask=np.float32([0, -np.inf]),
    )
    net, x = load(model), np.float32([5, 7])
    assert list(net.parameters_dict()) == ["w"]
    for flag in True, False:
        (dw,) = grad(lambda on: net(x, flag=on)[0], None, net.trainable_params())(np.array(flag))
        assert_close(dw, x * flag)


def test_the_weight_of_a_transposed_convolution_is_trained():
    model = onnx_model(
        "(float[1, 2, 5] x) => (y) { y = ConvTranspose<strides = [2]>(x, w) }", w=normal(2, 3, 4)
    )
    net, x = load(model), normal(1, 2, 5)
    assert_close(net(x), run_onnxruntime(model, {"x": x})["y"])
    (dw,) = grad(net, None, net.trainable_params())(x)
    assert_close(dw, np.broadcast_to(x.sum((0, 2))[:, None, None], (2, 3, 4)))


def test_quantized_weights_stay_as_they_are():
    model = onnx_model(
        """(float[2, 3] x) => (y) {
            w = DequantizeLinear<axis = 1>(steps, scales, zeros) p = MatMul(x, w) y = Add(p, bias)
        }""",
        steps=np.arange(12, dtype=np.int8).reshape(3, 4),
        scales=abs(normal(4)),
        zeros=np.int8([0, 1, 0, 1]),
        bias=normal(4),
    )
    assert list(load(model).parameters_dict()) == ["bias"]


@pytest.mark.parametrize("seed", range(15))
def test_a_random_model_survives_loading_and_exporting(seed):
    model, (example, other) = random_model(seed)
    export(load(model), *example.values(), "again.onnx")
    original = Interpreter(mslite.convert(model, verify=False))
    for inputs in example, other:
        assert_same(run_onnxruntime(onnx.load("again.onnx"), inputs), original.run(inputs))


def dense_tflite():
    weight, bias = tflite.fixed(normal(3, 4)), tflite.fixed(normal(3))
    weight.name, bias.name = "dense/kernel", "dense/bias"
    table = tflite.options("FullyConnected")
    x = tflite.given(normal(1, 4))
    return tflite.tflite_model(tflite.single("FULLY_CONNECTED", x, weight, bias, table=table))


@pytest.mark.parametrize(
    ("content", "x", "count"),
    [(dense_tflite, normal(1, 4), 2), (mindir.small_network, normal(2, 2, 6, 6), 5)],
)
def test_tflite_and_mindir(content, x, count):
    net = load(bytes(content()))
    (expected,) = (
        Interpreter(mslite.convert(bytes(content()))).run({net.input_names[0]: x}).values()
    )
    assert_close(net(x), expected)
    gradients = grad(lambda: net(x) ** 2, None, net.trainable_params())()
    assert [bool(dw.numpy().any()) for dw in gradients] == [True] * count


def test_a_wrong_call_is_explained():
    net = load(dense_tflite())
    assert list(trainable(net)) == ["dense/kernel", "dense/bias"]
    for call, message in [
        (lambda: net(), "takes 't0', not 0"),
        (lambda: net(y=normal(1, 4)), "and 'y'"),
        (lambda: net(normal(5, 4)), r"(?s)float32\[1, 4\], not float32\[5, 4\].*vmap"),
        (lambda: net(np.ones((1, 4), int)), "not int64"),
        (lambda: load(dense_tflite(), graph="other"), "no graph 'other'"),
        (lambda: load("absent.mir"), "cannot read"),
    ]:
        with pytest.raises(mslite.Error, match=message):
            call()


def test_constants_do_not_come_back_from_onnx_as_parameters(tmp_path):
    dense, mask = nn.Dense(3, 3), np.tril(np.ones((3, 3), np.float32))

    def masked(x):
        return dense(x) * mask + mask[1], 3 if x.sum() > 0 else 4

    x = normal(3, 3)
    export(masked, x, tmp_path / "net.onnx")
    net = load(tmp_path / "net.onnx")
    assert list(net.parameters_dict()) == ["weight", "bias"]
    assert_close(net(x)[0], masked(x)[0])
