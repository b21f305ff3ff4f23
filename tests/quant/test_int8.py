"""Static and dynamic int8, against ONNX Runtime's float results on inputs that were not seen."""

import numpy as np
import pytest
from quant.small import cnn, encoder, error, facts, images, mlp, sentences, weights
from support.models import normal, onnx_model, run_onnxruntime

import mslite
from mslite.lite import Interpreter
from mslite.quant import emission, integers
from mslite.quant.equalization import Equalized


def int8(source, samples, **options):
    return mslite.convert(source, quant="int8", calibration=samples, verify=False, **options)


@pytest.mark.parametrize("activation", ["Relu", "HardSwish", "Sigmoid", "LeakyRelu"])
def test_a_cnn_stays_close(activation):
    source = cnn(activation)
    model = int8(source, images(24))
    assert facts(model)["layers"] == {"int8": 5}
    assert 1e-4 < error(model, source, images(16, seed=1)) < 0.02


@pytest.mark.parametrize("calibrator", ["minmax", "percentile", "kl"])
def test_each_calibrator_stays_close(calibrator):
    model = int8(cnn(), images(24), calibrator=calibrator)
    assert facts(model)["calibration"]["calibrator"] == calibrator
    assert error(model, cnn(), images(16, seed=1)) < 0.03


def test_the_file_is_a_quarter_and_repeatable():
    source, samples = mlp((512, 512, 256)), normal(12, 512)
    model = int8(source, samples)
    assert len(bytes(mslite.convert(source))) > 3.7 * len(bytes(model))
    assert bytes(model) == bytes(int8(source, samples))


@pytest.mark.parametrize("activation", ["Relu", "HardSwish"])
def test_the_same_bits_on_another_instruction_set(activation, monkeypatch):
    content, inputs = bytes(int8(cnn(activation), images(8))), {"x": images(16, seed=1)}
    best = Interpreter(content).run(inputs)["y"]
    monkeypatch.setenv("MSLITE_ISA", "portable")
    np.testing.assert_array_equal(Interpreter(content).run(inputs)["y"], best)


def test_pinned_layers_stay_in_float():
    model = int8(cnn(), images(8), keep_float=["stem", "he*"])
    assert facts(model)["float_layers"] == ["stem", "head"]
    assert error(int8(cnn(), images(8), keep_float="*"), cnn(), images(4)) < 1e-5
    with pytest.raises(mslite.Error, match="'tail' matches no layer"):
        int8(cnn(), images(8), keep_float="tail")


@pytest.mark.parametrize("activation", ["Relu", "HardSwish"])
def test_equalization_saves_unequal_channels(activation, monkeypatch):
    sizes = np.where(np.arange(64) % 8, 1, 100).astype(np.float32)
    text = f"""(float[n, 32] x) => (float[n, 10] y) {{
        a = MatMul(x, w1)
        b = {activation}(a)
        y = MatMul(b, w2)
    }}"""
    source = onnx_model(text, w1=weights(32, 64) * 4 * sizes, w2=weights(64, 10) / sizes[:, None])
    samples, unseen = normal(80, 32), normal(64, 32, seed=1)
    equalized = error(int8(source, samples), source, unseen)
    monkeypatch.setattr(integers, "equalize", lambda graph, modes, _: Equalized(graph, modes, {}))
    assert equalized < min(0.07, error(int8(source, samples), source, unseen) / 3)


def test_equalization_from_few_samples_does_not_clip_unseen_ones():
    """Each sample excites a few channels, so some are quiet in all of the samples."""
    text = """(float[n, 64, 16, 16] x) => (float[n, 64, 16, 16] y) {
        a = Conv(x, w1)
        b = Relu(a)
        y = Conv(b, w2)
    }"""
    first = np.eye(64, dtype=np.float32)[..., None, None]
    source = onnx_model(text, w1=first, w2=weights(64, 64, 1, 1))

    def samples(count, seed):
        gains = np.where(normal(count, 64, 1, 1, seed=seed) > 2, 1, 0.1).astype(np.float32)
        return gains * normal(count, 64, 16, 16, seed=seed)

    assert error(int8(source, samples(32, 0)), source, samples(32, 1)) < 0.08


def test_bias_correction_removes_the_mean_error(monkeypatch):
    source, (samples, unseen) = mlp(), (3 + 0.1 * normal(n, 32) for n in (80, 200))
    expected = run_onnxruntime(source, {"x": unseen})["y"]

    def shift():
        found = Interpreter(int8(source, samples)).run({"x": unseen})["y"]
        return np.abs((found - expected).mean(0)).mean()

    corrected = shift()
    monkeypatch.setattr(
        emission, "bias_correction", lambda layer, *_: np.float32(0) * normal(len(layer.weight))
    )
    assert corrected < shift() / 2


@pytest.mark.parametrize("size", [0, 1e-9, 1e-30])
def test_dead_channels_keep_their_bias(size):
    w1 = weights(64, 32)
    w1[::2] *= np.float32(size)
    source = mlp(w1=w1)
    assert error(int8(source, normal(40, 32)), source, normal(32, 32, seed=1)) < 0.04


def test_a_whole_layer_of_tiny_weights():
    source = mlp(w1=weights(64, 32) * 1e-9, b1=normal(64) * 1e-9, w2=weights(10, 64) * 1e9)
    assert error(int8(source, normal(40, 32)), source, normal(32, 32, seed=1)) < 0.04


@pytest.mark.parametrize("bias", [-1, 2])
def test_a_constant_tensor(bias):
    source = mlp(w1=np.zeros((64, 32), np.float32), b1=np.full(64, bias, np.float32))
    inputs = {"x": normal(4, 32, seed=1)}
    found = Interpreter(int8(source, normal(40, 32))).run(inputs)["y"]
    np.testing.assert_allclose(found, run_onnxruntime(source, inputs)["y"], atol=0.02)


def test_shared_weights_are_stored_once():
    text = """(float[n, 256] x) => (float[n, 256] y) {
        a = MatMul(x, w)
        b = Relu(a)
        c = MatMul(b, w)
        d = Mul(c, large)
        e = Relu(d)
        y = MatMul(e, w)
    }"""
    source = onnx_model(text, w=weights(256, 256), large=np.float32(1))
    model = int8(source, normal(40, 256))
    assert len(bytes(model)) < 1.4 * 256 * 256
    assert error(model, source, normal(16, 256, seed=1)) < 0.06


def test_weights_shared_by_layers_of_different_groups():
    text = """(float[n, 16, 4, 4] x) => (float[n, 8, 4, 4] y) {
        a = Conv<group = 2>(x, w)
        b = Relu(a)
        y = Conv(b, w)
    }"""
    source = onnx_model(text, w=weights(8, 8, 1, 1))
    assert error(int8(source, normal(40, 16, 4, 4)), source, normal(8, 16, 4, 4, seed=1)) < 0.04


@pytest.mark.parametrize("scheme", ["int8", "dynamic"])
@pytest.mark.parametrize("has_samples", [False, True])
def test_a_transformer_is_dynamic_and_keeps_its_mask(scheme, has_samples):
    source = encoder()
    model = mslite.convert(source, quant=scheme, calibration=sentences(16) if has_samples else None)
    assert facts(model)["layers"] == {"dynamic": 4}
    assert len(bytes(model)) < 0.6 * len(bytes(mslite.convert(source)))
    assert error(model, source, next(sentences(1, seed=1))) < 0.025


def test_smoothing_tames_an_outlier():
    source, unseen = encoder(outlier=100), next(sentences(1, seed=1))
    plain, smooth = (
        error(mslite.convert(source, quant="dynamic", calibration=x), source, unseen)
        for x in (None, sentences(16))
    )
    assert smooth < plain / 3


def test_an_infinite_tensor_between_layers_stays_in_float():
    text = """(float[n, 32] x, float[n, 64] mask) => (float[n, 10] y) {
        a = MatMul(x, w1)
        b = Add(a, mask)
        c = Exp(b)
        y = MatMul(c, w2)
    }"""
    source = onnx_model(text, w1=0.3 * weights(32, 64), w2=weights(64, 10))
    mask = np.where(normal(40, 64) > 1, -np.inf, 0).astype(np.float32)
    model = int8(source, {"x": normal(40, 32), "mask": mask})
    assert error(model, source, {"x": normal(40, 32, seed=1), "mask": mask}) < 0.04


def test_branches():
    text = """(float[n, 32] x) => (float[n, 10] y) {
        a = MatMul(x, w1)
        total = ReduceSum<keepdims = 0>(x)
        positive = Greater(total, zero)
        b = If(positive) <
            then_branch = yes () => (float[n, 32] r) { r = MatMul(a, w2) },
            else_branch = no () => (float[n, 32] s) { s = Relu(a) }>
        y = MatMul(b, w3)
    }"""
    arrays = {"w1": weights(32, 32), "w2": weights(32, 32, seed=1), "w3": weights(32, 10)}
    source = onnx_model(text, zero=np.float32(0), **arrays)
    model = int8(source, normal(60, 32))
    assert facts(model)["layers"] == {"int8": 2, "dynamic": 1}
    for sign in 1, -1:
        assert error(model, source, sign * normal(4, 32, seed=1)) < 0.05


def test_a_streaming_state_is_calibrated_as_it_builds_up():
    text = """(float[n, 8] x, float[1, n, 16] h) => (float[1, n, 4] y, float[1, n, 16] next) {
        a = MatMul(x, w1)
        b = MatMul(h, w2)
        next = Add(a, b)
        y = MatMul(next, w3)
    }"""
    decay = 0.8 * np.eye(16, dtype=np.float32)
    source = onnx_model(text, w1=weights(8, 16), w2=decay, w3=weights(16, 4))
    models = (
        int8(source, 1 + 0.3 * normal(80, 8), state={"h": "next"}),
        mslite.convert(source, state={"h": "next"}),
    )
    found, expected = (
        np.array([interpreter.run({"x": x})["y"] for x in 1 + 0.3 * normal(20, 1, 8)])
        for interpreter in map(Interpreter, models)
    )
    assert np.linalg.norm(found - expected) < 0.05 * np.linalg.norm(expected)


def test_a_cache_starts_empty():
    text = """(float[1, t, 8] x, float[1, p, 16] past) => (float[1, 16] y, float[1, s, 16] all) {
        a = MatMul(x, w)
        all = Concat<axis = 1>(past, a)
        y = ReduceMean<axes = [1], keepdims = 0>(all)
    }"""
    model = int8(onnx_model(text, w=weights(8, 16)), normal(12, 3, 8), state={"past": "all"})
    assert 97 < facts(model)["assessment"]["closeness"] < 100


def test_baked_processing():
    options = {
        "preprocess": {"image": {"resize": [12, 12], "mean": [0.5]}, "scores": {"softmax": True}}
    }
    random = np.random.default_rng(0)
    photos = [random.integers(0, 256, (10 + n, 14, 3), np.uint8) for n in range(13)]
    models = int8(cnn(), photos[1:], **options), mslite.convert(cnn(), **options)
    found, expected = (next(iter(Interpreter(x).run({"x": photos[0]}).values())) for x in models)
    assert facts(models[0])["layers"] == {"int8": 5}
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_a_quantized_model_is_left_as_it_is():
    once, inputs = int8(cnn(), images(8)), {"x": images(2, seed=1)}
    twice = int8(bytes(once), images(8))
    np.testing.assert_array_equal(*(Interpreter(x).run(inputs)["y"] for x in (once, twice)))
