"""[image], against Pillow."""

import numpy as np
import pytest
from PIL import Image, ImageOps
from processing.probes import baked, echo, seen
from support.models import onnx_model
from support.photos import MEAN, STD, photo
from support.tflite import Tensor, given, single, tflite_model

import mslite
from mslite.samples.frames import in_format

PHOTO = photo(0, (83, 61))
LEVELS = {"range": [0, 255]}


def resized(size, image=PHOTO):
    return np.asarray(image.resize(size, Image.BILINEAR))


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "lanczos", "box", "nearest"])
def test_rescaled_photos_have_pillows_pixels(interpolation):
    image = {"resize": 64, "crop": 56, "interpolation": interpolation} | LEVELS
    model = baked(echo(1, 56, 56, 3), image=image)
    for size in (26, 35), (64, 85), (87, 64), (111, 149), (301, 199), (512, 683), (70, 601):
        source = photo(1, size)
        new = [int(side * 64 / min(size)) for side in size]
        left, top = (round((side - 56) / 2) for side in new)
        peer = source.resize(new, Image.Resampling[interpolation.upper()])
        found = model.run({"x": np.asarray(source)})["y"][0]
        np.testing.assert_array_equal(found, peer.crop((left, top, left + 56, top + 56)))


@pytest.mark.parametrize("size", [(83, 61), (31, 90), (10, 10), (500, 2)])
@pytest.mark.parametrize("align", ["center", "top-left"])
def test_letterbox(size, align):
    scale = min(48 / size[0], 32 / size[1])
    inner = photo(2, size).resize([max(round(n * scale), 1) for n in size], Image.BILINEAR)
    canvas = Image.new("RGB", (48, 32), (114, 0, 9))
    canvas.paste(
        inner, ((48 - inner.width) // 2, (32 - inner.height) // 2) if align == "center" else (0, 0)
    )
    image = {"letterbox": True, "fill": [114, 0, 9], "align": align} | LEVELS
    found = seen(echo(1, 32, 48, 3), np.asarray(photo(2, size)), image=image)
    np.testing.assert_array_equal(found[0], canvas)


@pytest.mark.parametrize(
    ("shape", "order"),
    [
        (("n", 3, 20, 30), (2, 0, 1)),
        ((4, 3, 20, 30), (2, 0, 1)),
        (("n", 20, 30, 3), (0, 1, 2)),
        ((3, 20, 30), (2, 0, 1)),
        ((20, 30, 3), (0, 1, 2)),
        ((2, 1800), (2, 0, 1)),
        (("n", 3, "h", "w"), (2, 0, 1)),
    ],
    ids=str,
)
def test_shapes_of_colour_inputs(shape, order):
    image = {"resize": [20, 30], "color": "bgr", "mean": MEAN, "std": STD}
    found = seen(echo(*shape), np.asarray(PHOTO), image=image)
    expected = ((resized((30, 20))[..., ::-1] / 255 - MEAN) / STD).transpose(order)
    assert all(isinstance(n, str) or n == m for n, m in zip(shape, found.shape, strict=True))
    for row in found.reshape(-1, 1800):
        np.testing.assert_allclose(row, expected.ravel(), atol=1e-6)


@pytest.mark.parametrize(
    "shape", [(1, 1, 20, 30), (1, 20, 30, 1), ("n", 20, 30), (2, 20, 30), ("n", 600)], ids=str
)
def test_shapes_of_grey_inputs(shape):
    found = seen(echo(*shape), np.asarray(PHOTO), image={"resize": [20, 30]} | LEVELS)
    assert (found.reshape(-1, 20, 30) == resized((30, 20), ImageOps.grayscale(PHOTO))).all()


@pytest.mark.parametrize(
    ("dtype", "gain", "shift"),
    [
        ("float16", 1 / 255, 0),
        ("double", 1 / 255, 0),
        ("uint8", 1, 0),
        ("int8", 1, -128),
        ("int32", 1, 0),
    ],
)
def test_types_of_inputs(dtype, gain, shift):
    found = seen(echo(1, 20, 30, 3, dtype=dtype), np.asarray(PHOTO), image={})
    np.testing.assert_allclose(found[0], resized((30, 20)) * float(gain) + shift, atol=3e-4)


@pytest.mark.parametrize(("dtype", "zero"), [("int8", -14), ("uint8", 114)])
def test_quantized_inputs_take_the_settings_of_their_float_model(dtype, zero):
    x = given(np.zeros((1, 20, 30, 3), dtype), ([0.0187], [zero]))
    network, pixels = tflite_model(single("DEQUANTIZE", x, out=Tensor())), resized((30, 20))
    found = seen(network, np.asarray(PHOTO), image={"mean": MEAN, "std": STD})
    np.testing.assert_allclose(found[0], (pixels / 255 - MEAN) / STD, atol=0.0094)
    limits = np.iinfo(dtype)
    for image in {}, {"range": [limits.min, limits.max]}:
        found = seen(network, np.asarray(PHOTO), image=image)
        np.testing.assert_allclose(found[0], (pixels - 114.0) * 0.0187, atol=1e-6)


@pytest.mark.parametrize(
    ("image", "size"),
    [
        ({}, (83, 61)),
        ({"multiple": 16}, (80, 48)),
        ({"multiple": 16, "resize_rounding": "nearest"}, (80, 64)),
        ({"resize": 32, "multiple": 8}, (40, 32)),
        ({"max_side": 50}, (50, 36)),
        ({"max_side": 500}, (83, 61)),
    ],
    ids=str,
)
def test_a_size_that_follows_the_images(image, size):
    found = seen(echo("n", 3, "h", "w"), np.asarray(PHOTO), image=image | LEVELS)
    np.testing.assert_array_equal(found[0].transpose(1, 2, 0), resized(size))


@pytest.mark.parametrize("source", ["bgr", "rgba", "bgra", "nv21", "nv21-video"])
def test_pixel_formats(source):
    smooth = photo(3, (4, 4)).resize((120, 90), Image.BILINEAR)
    x = in_format(np.asarray(smooth), source)
    found = seen(echo(1, 20, 30, 3), x, image={"source": source} | LEVELS)
    np.testing.assert_allclose(found[0], resized((30, 20), smooth), atol=2 * ("nv" in source))


def test_other_inputs_stay():
    network = onnx_model(
        "(float[1] k, float[1, 20, 30, 3] x) => (float[1, 20, 30, 3] y) { y = Mul(x, k) }"
    )
    with pytest.raises(mslite.Error, match='input = "NAME"'):
        baked(network, image={})
    found = baked(network, image={"input": "x"} | LEVELS).run(
        {"x": np.asarray(PHOTO), "k": np.float32([2])}
    )
    np.testing.assert_array_equal(found["y"][0], 2.0 * resized((30, 20)))


def test_a_mean_in_levels_needs_its_range():
    image = {"mean": [124, 116, 104], "std": 58}
    with pytest.warns(UserWarning, match=r"range = \[0, 255\]"):
        baked(echo(1, 20, 30, 3), image=image)
    found = seen(echo(1, 20, 30, 3), np.asarray(PHOTO), image=image | LEVELS)
    np.testing.assert_allclose(
        found[0], (resized((30, 20)) - np.array(image["mean"])) / 58, atol=1e-6
    )


@pytest.mark.parametrize(
    ("image", "message"),
    [
        ({"resize": 40}, "would vary"),
        ({"resize": 40, "crop": 24}, "becomes 24 by 24 pixels"),
        ({"letterbox": True, "crop": 32}, "cannot be cropped"),
        ({"letterbox": True, "multiple": 8}, "this one is fixed"),
        ({"color": "gray"}, "1 channels"),
        ({"std": 0}, "cannot be zero"),
        ({"mean": [1, 2]}, "a list of 1 or 3"),
        ({"resize": -1}, "whole number from 1"),
        ({"interpolation": "bicubik"}, "did you mean 'bicubic'"),
        ({"colour": "bgr"}, "did you mean 'color'"),
    ],
    ids=str,
)
def test_mistakes(image, message):
    with pytest.raises(mslite.Error, match=message):
        baked(echo(1, 3, 32, 32), image=image)
