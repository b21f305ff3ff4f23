"""Sounds, texts and large images as the report shows them."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

from mslite.replay.report.pictures import sample_view
from mslite.samples.sample import Picture, Sound


def decoded(view):
    return Image.open(io.BytesIO(base64.b64decode(view.image.partition(",")[2])))


def test_a_tone_is_a_line_at_its_frequency():
    tone = np.sin(2 * np.pi * 2000 * np.arange(16000) / 16000).astype(np.float32)
    brightness = np.asarray(decoded(sample_view(Sound(tone, 16000))).convert("L"))
    assert brightness.argmax(0) / len(brightness) == pytest.approx(1 - 2000 / 8000, abs=0.02)


def test_one_silent_value_is_a_dark_picture():
    assert np.asarray(decoded(sample_view(Sound(np.zeros(1, np.float32), 8000)))).max() < 16


def test_a_large_photo_is_a_small_thumbnail():
    pixels = np.random.default_rng(0).integers(0, 256, (1500, 2000, 3), np.uint8)
    view = sample_view(Picture(pixels))
    assert (decoded(view).size, view.width, view.height) == ((320, 240), 2000, 1500)
    assert len(view.image) < 60_000


def test_a_long_text_keeps_its_ends():
    view = sample_view("First\nline. " + "word " * 100_000 + "<b>Last.")
    assert view.text.startswith("First line.")
    assert view.text.endswith("<b>Last.")
    assert len(view.text) == 600
    assert not hasattr(view.text, "__html__")  # So the template escapes it.
