"""Calibrators, adaptive rounding and tuning, each against the plain way."""

import numpy as np
import pytest
from quant.small import cnn, error, images, mlp
from support.models import normal

import mslite
from mslite.quant import emission
from mslite.quant.ranges import Histogram
from mslite.quant.rounding import round_adaptively
from mslite.quant.targets import target_name


def histogram_of(x):
    histogram = Histogram()
    for part in np.array_split(x.astype(np.float32), 7):
        histogram.add(part)
    return histogram


def squared_error(x, low, high):
    step = (high - low) / 255
    return np.mean(np.square(np.rint(x.clip(low, high) / step) * step - x))


def test_the_calibrators_against_numpy():
    x = np.random.default_rng(0).laplace(size=400_000)
    seen = histogram_of(x)
    np.testing.assert_allclose(seen.grid("minmax").limits, (x.min(), x.max()), rtol=0.01)
    expected = np.percentile(x, [0.01, 99.99])
    np.testing.assert_allclose(seen.grid("percentile").limits, expected, rtol=0.02)
    least = min(squared_error(x, -limit, limit) for limit in np.linspace(6, 14, 17))
    assert squared_error(x, *seen.grid("mse").limits) < 1.05 * least


def test_kl_ignores_a_stray_value():
    x = np.append(np.abs(normal(200_000)), 25)
    assert 3 < histogram_of(x).grid("kl").limits[1] < 8


def test_a_bounded_tensor_gets_no_headroom():
    assert histogram_of((4 * normal(1000)).clip(0, 6)).grid("mse").limits == pytest.approx((0, 6))


@pytest.mark.parametrize("depth", [40, 800])
def test_adaptive_rounding_beats_the_nearest_on_unseen_inputs(depth):
    def inputs(count):
        return (normal(2, count, 8) @ normal(8, depth) + 0.3 * normal(2, count, depth)).astype("f")

    matrix = 5 * normal(2, 16, depth)
    fitted = round_adaptively(matrix, inputs(1000), lambda w, column: np.rint(w))
    found, plain = (
        np.linalg.norm(inputs(100) @ (x - matrix).swapaxes(1, 2)) for x in (fitted, np.rint(matrix))
    )
    assert (fitted == np.rint(fitted)).all()
    assert found < plain / 2


def test_tuning_beats_calibration_at_four_bits():
    source, samples, unseen = mlp(), normal(400, 32), normal(200, 32, seed=1)
    plain, tuned = (
        mslite.convert(source, quant="w4", calibration=samples, tune=epochs) for epochs in (0, 10)
    )
    assert error(tuned, source, unseen) < 0.97 * error(plain, source, unseen)


def test_tuning_mends_an_int8_model(monkeypatch):
    def wrong(layer, *_):
        return 0.05 * normal(len(layer.weight))

    monkeypatch.setattr(emission, "bias_correction", wrong)
    source, samples, unseen = cnn("HardSwish"), images(100), images(40, seed=1)
    plain, tuned = (
        mslite.convert(source, quant="int8", calibration=samples, tune=epochs) for epochs in (0, 6)
    )
    assert error(tuned, source, unseen) < 0.8 * error(plain, source, unseen)


def test_platforms_name_targets():
    names = "x86_64-linux", "android-arm64", "AVX512_VNNI", "cortex-m4", "aarch64-i8mm", None
    assert list(map(target_name, names)) == ["avx2", "neon", "vnni", "cortex-m", "i8mm", "avx2"]
