"""Resize and Upsample: ties against exact fractions, filters against ONNX Runtime."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from converter.checks import assert_same, check_against_onnxruntime, summary
from support.models import normal, onnx_model

import mslite
from mslite.lite import Interpreter

HALF = Fraction(1, 2)
COORDINATES = {
    "half_pixel": lambda i, old, new: (i + HALF) * old / new - HALF,
    "half_pixel_symmetric": lambda i, old, new: (i + HALF) * old / new - HALF,
    "pytorch_half_pixel": lambda i, old, new: (i + HALF) * old / new - HALF if new > 1 else 0,
    "tf_half_pixel_for_nn": lambda i, old, new: (i + HALF) * old / new,
    "asymmetric": lambda i, old, new: Fraction(i * old, new),
    "align_corners": lambda i, old, new: Fraction(i * (old - 1), max(new - 1, 1)),
}
ROUNDINGS = {
    "round_prefer_floor": lambda at: math.ceil(at - HALF),
    "round_prefer_ceil": lambda at: math.floor(at + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}
IMAGES = [{"x": normal(2, 3, 7, 10)}, {"x": normal(1, 3, 12, 5)}]


def resize(attributes, operands, opset=19, **constants):
    text = f"(float[n, 3, h, w] x) => (y) {{ y = Resize<{attributes}>(x, {operands}) }}"
    return onnx_model(text, opset, **constants)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("coordinates", COORDINATES)
def test_nearest_breaks_every_tie_exactly(coordinates, rounding):
    model = onnx_model(
        f"""(int64[n] x, int64[1] size) => (y) {{ y = Resize<nearest_mode = "{rounding}",
            coordinate_transformation_mode = "{coordinates}">(x, , , size) }}""",
        opset=11 if coordinates == "tf_half_pixel_for_nn" else 19,
    )
    interpreter = Interpreter(mslite.convert(model), threads=1)
    for old, new in itertools.product(range(1, 23), repeat=2):
        nearest = (ROUNDINGS[rounding](COORDINATES[coordinates](i, old, new)) for i in range(new))
        found = interpreter.run({"x": np.arange(old), "size": np.int64([new])})["y"]
        assert found.tolist() == [min(max(i, 0), old - 1) for i in nearest], (old, new)


@pytest.mark.parametrize("mode", ['"linear"', '"cubic"', '"cubic", exclude_outside = 1'])
@pytest.mark.parametrize("coordinates", sorted(COORDINATES.keys() - {"tf_half_pixel_for_nn"}))
def test_filters(mode, coordinates):
    attributes = f'mode = {mode}, coordinate_transformation_mode = "{coordinates}"'
    model = resize(attributes, ", scales", scales=np.float32([1, 1, 0.6, 2.5]))
    check_against_onnxruntime(model, *IMAGES)


@pytest.mark.parametrize("mode", ['"linear"', '"cubic", cubic_coeff_a = -0.5'])
@pytest.mark.parametrize("exclude_outside", [0, 1])
def test_antialiasing(mode, exclude_outside):
    attributes = f"mode = {mode}, antialias = 1, exclude_outside = {exclude_outside}"
    check_against_onnxruntime(resize(attributes, ", , to", to=np.int64([1, 3, 3, 7])), IMAGES[1])


@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
def test_keeping_the_aspect_ratio(policy):
    attributes = f'mode = "linear", axes = [3, 2], keep_aspect_ratio_policy = "{policy}"'
    check_against_onnxruntime(resize(attributes, ", , to", to=np.int64([15, 9])), *IMAGES)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_region_that_leaves_the_image(mode):
    model = resize(
        f"""mode = "{mode}", coordinate_transformation_mode = "tf_crop_and_resize",
            extrapolation_value = 9.0, axes = [2, 3]""",
        "roi, , to",
        roi=np.float32([0.21, -0.3, 1.4, 0.83]),
        to=np.int64([4, 6]),
    )
    check_against_onnxruntime(model, *IMAGES)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("opset", "node", "scales"),
    [
        (7, "Upsample<scales = [1.0, 1.0, 2.0, 1.5], mode = MODE>(x)", []),
        (9, "Upsample<mode = MODE>(x, scales)", [1, 1, 3, 1.7]),
        (10, "Resize<mode = MODE>(x, scales)", [1, 1, 0.6, 2]),
    ],
)
def test_old_opsets(opset, node, scales, mode):
    text = f"(float[n, 3, h, w] x) => (y) {{ y = {node} }}".replace("MODE", f'"{mode}"')
    check_against_onnxruntime(onnx_model(text, opset, scales=np.float32(scales)), *IMAGES)


def test_integers_are_rounded_and_saturate():
    text = '(uint8[4] x) => (y) { y = Resize<mode = "cubic">(x, , scales) }'
    x, scales = np.uint8([0, 0, 255, 255]), np.float32([3])
    exact = Interpreter(mslite.convert(onnx_model(text.replace("uint8", "float"), scales=scales)))
    wide = exact.run({"x": x.astype(np.float32)})["y"]
    assert wide.min() < -1 < 256 < wide.max()
    found = Interpreter(mslite.convert(onnx_model(text, scales=scales))).run({"x": x})
    assert_same(found, {"y": wide.round().clip(0, 255).astype(np.uint8)})


@pytest.mark.parametrize(
    ("mode", "operators"),
    [("nearest", "Gather Gather"), ("linear", " ".join(["Gather Gather [Mul Mul Add]"] * 2))],
)
def test_between_convolutions_it_stays_channels_last(mode, operators):
    model = onnx_model(
        f"""(float[2, 3, 7, 10] x) => (y) {{
            a = Conv(x, w) b = Resize<mode = "{mode}">(a, , scales) y = Conv(b, w) }}""",
        w=normal(3, 3, 1, 1),
        scales=np.float32([1, 1, 2, 2]),
    )
    graph = check_against_onnxruntime(model, IMAGES[0])
    assert summary(graph) == f"Transpose Conv {operators} Conv Transpose"


@pytest.mark.parametrize(
    ("attributes", "scales", "message"),
    [
        ('mode = "area"', [1, 1, 2, 2], "the mode 'area' is not supported"),
        ('mode = "linear"', [1, 1, 0, 2], "the scale 0.0 is out of range"),
        ('mode = "linear"', [1, 1, np.nan, 2], "the scale nan is out of range"),
        ('mode = "linear"', [2, 2], "do not fill"),
        ('mode = "linear"', [], "neither scales nor sizes"),
    ],
)
def test_refusals(attributes, scales, message):
    with pytest.raises(mslite.Error, match=message):
        mslite.convert(resize(attributes, ", scales", scales=np.float32(scales)))


@pytest.mark.parametrize("scale", ["1/10", "1/3", "2/5", "2/3", "4/5", "11/10", "8/5", "17/10"])
def test_nearest_reads_a_float32_scale_as_the_fraction_that_it_stands_for(scale):
    scale, x = Fraction(scale), np.arange(60, dtype=np.float32)
    text = """(float[60] x) => (float[n] y) {
        y = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(x, "", s)
    }"""
    y = Interpreter(mslite.convert(onnx_model(text, s=np.float32([scale])))).run({"x": x})["y"]
    assert y.tolist() == [math.floor(i / scale) for i in range(int(60 * scale))]
