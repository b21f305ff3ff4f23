"""The error per layer finds each layer's counterpart: fused, moved, integer or narrower."""

import numpy as np
import pytest
from support.models import normal, onnx_model
from support.photos import classifier

from mslite.converter.pipeline import convert_source
from mslite.ir.file.read import read_model
from mslite.replay.report.layer_errors import layer_errors


def errors(network, source, x, **options):
    (converted,), _ = read_model(convert_source(network).model._content)
    (original,) = convert_source(source).originals
    layers = layer_errors(converted, original, {original.inputs[0].name: x}, **options)
    return {layer.name: layer.error for layer in layers}, {layer.dtype for layer in layers}


def test_error_starts_at_the_layer_that_differs():
    x = normal(1, 3, 32, 32)
    same, _ = errors(classifier(), classifier(), x)
    assert max(same[name] for name in ("stem", "middle", "head")) < 1e-6
    changed, _ = errors(classifier(1.1), classifier(), x)
    assert changed["stem"] < 1e-6
    assert 0.03 < changed["middle"] < 0.1001
    assert changed["head"] > 0.03


def two_convolutions(first, second):
    return onnx_model(
        """(float[1, 3, 12, 12] x) => (float[1, 4, 12, 12] y) {
            [first] a = Conv(x, w1)
            b = Relu(a)
            [second] y = Conv(b, w2)
        }""",
        w1=first,
        w2=second,
    )


def test_equalized_channels_are_no_error():
    first, second, x = normal(8, 3, 1, 1), normal(4, 8, 1, 1), normal(1, 3, 12, 12)
    gains = np.float32(2) ** np.arange(8, dtype=np.float32).reshape(8, 1, 1, 1)
    networks = (
        two_convolutions(first * gains, second / gains[:, 0]),
        two_convolutions(first, second),
    )
    assert errors(*networks, x, is_equalized=True)[0]["first"] < 1e-6
    rougher = two_convolutions(np.round(first) * gains, second / gains[:, 0]), networks[1]
    assert 0.03 < errors(*rougher, x, is_equalized=True)[0]["first"] < 0.6


def test_a_mask_in_an_equalized_model_is_no_error():
    text = "(float[40, 8] x) => (float[40, 8] y) { [masked] y = Add(x, mask) }"
    source = onnx_model(text, mask=np.float32([0] * 6 + [-np.inf] * 2))
    assert errors(source, source, normal(40, 8), is_equalized=True)[0] == {"masked": 0}


def test_a_pruned_layer_is_compared_on_its_channels():
    first, second, kept = normal(8, 3, 1, 1), normal(4, 8, 1, 1), [0, 2, 3, 7]
    x = normal(1, 3, 12, 12)
    pruned = two_convolutions(first[kept], second[:, kept])
    found, _ = errors(pruned, two_convolutions(first, second), x)
    hidden = np.maximum(first[..., 0, 0] @ x.reshape(3, -1), 0)
    whole, part = second[..., 0, 0] @ hidden, second[:, kept, 0, 0] @ hidden[kept]
    assert found["first"] < 1e-6
    assert found["second"] == pytest.approx(np.linalg.norm(part - whole) / np.linalg.norm(whole))


def test_integers_are_compared_as_the_numbers_that_they_stand_for():
    source = onnx_model("(float[1, 4000] x) => (float[1, 4000] y) { [layer] y = Tanh(x) }")
    quantized = onnx_model(
        """(float[1, 4000] x) => (uint8[1, 4000] y) {
            [layer] t = Tanh(x)
            [layer] y = QuantizeLinear(t, scale, zero)
        }""",
        scale=np.float32(0.01),
        zero=np.uint8(128),
    )
    x = normal(1, 4000)
    found, dtypes = errors(quantized, source, x)
    assert "uint8" in dtypes
    rounding = 0.01 / np.sqrt(12) / np.sqrt(np.mean(np.tanh(x) ** 2))
    assert found["layer"] == pytest.approx(rounding, rel=0.05)
