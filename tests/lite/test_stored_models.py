"""Models of format version 2, as users have stored them. Never write these files again."""

from pathlib import Path

import numpy as np
from support.models import run_onnxruntime
from support.photos import LABELS, classifier, photo, prepare

from mslite.lite import Interpreter
from mslite.replay import check

FORMATS = Path(__file__).with_name("formats")


def test_an_int8_classifier_with_its_processing_labels_and_checks():
    interpreter, image = Interpreter(FORMATS / "v2-photo-int8.msl"), photo(7)
    interpreter.self_check()
    assert check(interpreter.model).to_dict()["passed"]
    assert list(interpreter.model.labels) == LABELS
    x = prepare(image).transpose(2, 0, 1)[None]
    weights = np.exp(run_onnxruntime(classifier(), {"input": x})["logits"])
    outputs = interpreter.run({"input": np.asarray(image)})
    np.testing.assert_allclose(outputs["logits"], weights / weights.sum(), atol=0.01)
    assert outputs["top_classes"][0, 0] == weights.argmax()


def test_a_spectrogram_puts_higher_tones_in_higher_bands():
    interpreter = Interpreter(FORMATS / "v2-sound.msl")
    interpreter.self_check()
    tones = np.sin(2 * np.pi * np.outer([250, 1200, 3200], np.arange(4000) / 8000))
    low, middle, high = (interpreter.run({"x": tone})["y"].argmax() for tone in tones)
    assert 0 == low < middle < high == 7
