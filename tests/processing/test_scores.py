"""[scores], and labels."""

import numpy as np
import pytest
from processing.probes import baked, echo
from scipy.special import expit, softmax
from support.models import onnx_model
from support.tflite import Tensor, given, single, tflite_model

import mslite

LABELS = ["cat", "dog", "bird"]
X = np.float32([[1, 3, 2], [2, 0, 1.8], [0, 0.1, 4]])


def decided(x=X, labels=LABELS, **scores):
    return baked(echo("n", x.shape[1]), labels, scores=scores).run({"x": x})


def test_softmax_and_the_best_classes():
    found = decided(softmax=True, top_k=2)
    np.testing.assert_allclose(found["y"], softmax(X, 1), atol=1e-6)
    np.testing.assert_allclose(found["top_scores"], -np.sort(-softmax(X, 1))[:, :2], atol=1e-6)
    assert found["top_classes"].tolist() == [[1, 2], [0, 2], [2, 1]]
    assert decided(top_k=9)["top_classes"].shape == (3, 3)


@pytest.mark.parametrize(
    ("threshold", "classes"),
    [(3, [1, -1, 2]), ({"Dog": 3.5}, [-1, 0, 2]), ({"cat": 0, "*": 3.5}, [-1, 0, 2])],
)
def test_thresholds(threshold, classes):
    assert decided(threshold=threshold)["top_classes"].ravel().tolist() == classes


def test_one_score_decides_between_two_classes():
    found = decided(X[:, :1] - 1.5, ["no", "yes"], sigmoid=True, threshold={"yes": 0.5})
    np.testing.assert_allclose(found["y"], expit(X[:, :1] - 1.5), atol=1e-6)
    assert found["top_classes"].ravel().tolist() == [0, 1, 0]


def test_a_background_class_is_dropped_after_the_softmax():
    found = decided(labels=LABELS[1:], softmax=True, label_offset=1, top_k=1)
    np.testing.assert_allclose(found["y"], softmax(X, 1)[:, 1:], atol=1e-6)
    assert found["top_classes"].ravel().tolist() == [0, 1, 1]


def test_quantized_scores_become_real_ones():
    out = Tensor("int8", (1, 3), grid=([1 / 256], [-128]))
    network = tflite_model(single("QUANTIZE", given(X[:1], name="x"), out=out))
    model = baked(network, LABELS, scores={"threshold": 0.6})
    for row, best in ([0.25, 0.75, 0], 1), ([0.25, 0.5625, 0.125], -1):
        scores, _, classes = model.run({"x": np.float32([row])}).values()
        assert (scores.tolist(), classes.item()) == ([row], best)


def test_a_second_softmax_is_pointed_out():
    with pytest.warns(UserWarning, match="probabilities already"):
        baked(
            onnx_model("(float[n, 3] x) => (float[n, 3] y) { y = Softmax(x) }"),
            scores={"softmax": True},
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"softmax": True, "sigmoid": True}, "not both"),
        ({"x": X[:, :1], "labels": None, "softmax": True}, "use sigmoid"),
        ({"threshold": {"dgo": 1}}, "did you mean 'dog'"),
        ({"labels": LABELS[1:]}, "label_offset = 1"),
        ({"labels": ["background", *LABELS]}, "'background', is no class"),
        ({"label_offset": 3}, "no such scores"),
        ({"top_k": 0}, "whole number from 1"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(mslite.Error, match=message):
        decided(**options)
