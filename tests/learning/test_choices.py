"""What `--trainable` lets learn, and what it leaves frozen."""

from functools import partial

import numpy as np
import onnx
import pytest
from learning.networks import accuracy, cnn, dense, patterns, saved, scores, trainable, weights
from support.models import normal, onnx_model, run_onnxruntime

import mslite
from mslite.lite import Interpreter, Trainer

IMAGES = patterns(64, 3, 8, 8)


def fitted(model, samples):
    trainer = Trainer(model, 1)
    trainer.add({"x": samples[0]}, samples[1])
    trainer.fit()
    return trainer.to_model()


@pytest.mark.parametrize(
    ("choice", "names"),
    [
        ("head", "last.weight last.bias"),
        ("mid*", "middle.weight middle.bias"),
        ("fc.*", "last.weight last.bias"),
        ("biases", "stem.bias middle.bias last.bias"),
        (("biases:mid*", "head"), "middle.bias last.weight last.bias"),
        ("adapters:middle", "middle.adapter_down middle.adapter_up"),
    ],
)
def test_the_chosen_weights_learn_and_the_answers_start_unchanged(choice, names):
    model, x = trainable(cnn, choice), IMAGES[0]
    np.testing.assert_allclose(scores(model, x), run_onnxruntime(cnn(), {"x": x})["y"], atol=1e-5)
    before, after = (Trainer(x).get_weights() for x in (model, fitted(model, IMAGES)))
    assert list(before) == names.split()
    assert all((before[name] != after[name]).any() for name in before)


def test_adapters_learn_with_few_weights():
    wide = onnx_model(
        """(float[n, 128] x) => (float[n, 4] y) {
            [hidden1] a = MatMul(x, w1)
            b = Relu(a)
            [hidden2] c = MatMul(b, w2)
            d = Relu(c)
            y = Gemm<transB = 1>(d, w3)
        }""",
        w1=weights(128, 128),
        w2=weights(128, 128, seed=1),
        w3=weights(4, 128),
    )
    model = mslite.convert(wide, trainable="adapters:hidden*", adapter_rank=2, quant="w8")
    assert sum(x.size for x in Trainer(model).get_weights().values()) == 1024  # Of 33,280.
    others = patterns(200, 128, seed=1)
    assert accuracy(model, others) < 0.5
    assert accuracy(fitted(model, patterns(100, 128)), others) > 0.95


def test_a_new_head_learns_from_the_kept_features_of_int8_layers(cli):
    onnx.save(cnn(last="Softmax"), "net.onnx")
    x, labels = IMAGES[0], IMAGES[1] % 3
    quantizing = "--quant", "int8", "--calibration", saved("x.npz", (x, labels))
    assert cli("convert", "net.onnx", "-o", "net.msl", "--new-head", "3", *quantizing).status == 0
    facts = cli("inspect", "net.msl", "--json").json
    assert facts["training"]["tensors"] == {"last.weight": [3, 64], "last.bias": [3]}
    assert facts["training"]["sample_bytes"] < x[0].nbytes

    def operators(graph):
        return [x.op for x in Interpreter("net.msl", graph=graph).layers if "Conv" in x.op]

    assert operators("train.features") == ["QuantizedConv", "ScaledConv"]
    assert not operators("train.gradient")
    others, wanted = patterns(100, 3, 8, 8, seed=1)
    assert accuracy(fitted("net.msl", (x, labels)), (others, wanted % 3)) > 0.9


def test_layers_with_equal_weights_learn_apart():
    text = "(float[n, 4] x) => (float[n, 4] y) { a = Gemm(x, v, p) b = Tanh(a) y = Gemm(b, w, q) }"
    zeros = np.zeros(4, "f")
    model = onnx_model(text, v=normal(4, 4), w=normal(4, 4), p=zeros, q=zeros)
    assert len(Trainer(mslite.convert(model, trainable="all")).get_weights()) == 4


def test_the_same_options_give_the_same_bytes():
    assert bytes(mslite.convert(dense(), trainable="all")) == bytes(trainable())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--trainable tail*", "'tail*' matches no layer with weights"),
        ("--trainable all --adapter-rank 2", "--adapter-rank has no effect"),
        ("--trainable adapters --adapter-rank 0", "takes a number from 1 to 256"),
        ("--trainable adapters --adapter-rank 64", "larger than rank 64"),
        ("--new-head 1", "from 2 to"),
        ("--trainable all --quant w8", "none can be quantized"),
    ],
)
def test_a_bad_choice_is_explained(cli, options, message):
    onnx.save(dense(), "net.onnx")
    cli("convert", "net.onnx", "-o", "net.msl", *options.split()).assert_error(message)


def test_a_model_without_weights_or_floats_is_explained():
    convert = partial(mslite.convert, trainable="all")
    with pytest.raises(mslite.Error, match="no float32 weights"):
        convert(onnx_model("(float[n] x) => (float[n] y) { y = Abs(x) }"))
    with pytest.raises(mslite.Error, match="no output of floats"):
        convert(onnx_model("(int32[n] x) => (int32[n] y) { y = Abs(x) }"))
