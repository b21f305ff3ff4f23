"""Image transforms against Pillow, colorsys and plain slicing."""

import colorsys
from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from mslite.train import data

IMAGE = np.random.default_rng(0).integers(0, 256, (10, 15, 3), np.uint8)


def many(transform, image, count=200):
    dataset = data.Dataset.from_arrays(np.stack([image] * count))
    return next(iter(dataset.map(transform, seed=0).batch(count)))[0]


@pytest.mark.parametrize(("size", "width_height"), [(7, (10, 7)), ((20, 9), (9, 20))])
def test_resize(size, width_height):
    expected = np.asarray(Image.fromarray(IMAGE).resize(width_height, Image.Resampling.BILINEAR))
    resize = data.Resize(size)
    np.testing.assert_array_equal(resize(IMAGE), expected, strict=True)
    np.testing.assert_array_equal(resize(IMAGE[..., 1]), expected[..., 1], strict=True)
    floats = resize(data.ToTensor()(IMAGE))
    np.testing.assert_allclose(floats * 255, expected.transpose(2, 0, 1), atol=1)


def test_center_crop():
    np.testing.assert_array_equal(data.CenterCrop((4, 5))(IMAGE), IMAGE[3:7, 5:10])
    padded = np.pad(IMAGE, [(1, 2), (0, 0), (0, 0)])
    np.testing.assert_array_equal(data.CenterCrop(13)(IMAGE), padded[:, 1:14])


def test_random_crop_takes_every_window_about_equally_often():
    padded = np.pad(IMAGE, [(1, 1), (1, 1), (0, 0)])
    windows = {padded[y : y + 10, x : x + 15].tobytes() for y in range(3) for x in range(3)}
    crops = Counter(x.tobytes() for x in many(data.RandomCrop((10, 15), padding=1), IMAGE, 900))
    assert crops.keys() == windows
    assert all(70 < count < 130 for count in crops.values())


def test_random_resized_crop_keeps_to_its_scale_and_ratio():
    places = np.dstack(np.mgrid[:40, :60])
    crop = data.RandomResizedCrop(60, scale=(0.2, 0.4), ratio=(1, 2), interpolation="Nearest")
    heights, widths = (np.ptp(many(crop, places), axis=(1, 2)) + 1).T
    areas, ratios = heights * widths / 2400, widths / heights
    np.testing.assert_allclose([areas.min(), areas.max()], [0.2, 0.4], rtol=0.06)
    np.testing.assert_allclose([ratios.min(), ratios.max()], [1, 2], rtol=0.06)
    assert crop(places[:2]).shape == (60, 60, 2)  # No such window fits.


@pytest.mark.parametrize(
    ("flip", "axis"), [(data.RandomHorizontalFlip, 1), (data.RandomVerticalFlip, 0)]
)
def test_flips(flip, axis):
    counts = Counter(x.tobytes() for x in many(flip(0.25), IMAGE, 400))
    assert counts.keys() == {IMAGE.tobytes(), np.flip(IMAGE, axis).tobytes()}
    assert 270 < counts[IMAGE.tobytes()] < 330


def test_each_image_of_a_generators_batch_has_its_own_draw():
    dataset = data.Dataset.from_generator([np.stack([IMAGE] * 20)])
    [(batch,)] = dataset.map(data.RandomHorizontalFlip(), seed=0)
    assert {x.tobytes() for x in batch} == {IMAGE.tobytes(), IMAGE[:, ::-1].tobytes()}


def test_normalize_in_either_layout():
    mean, std = [0.4, 0.5, 0.6], [0.1, 0.2, 0.3]
    expected, normalize = (IMAGE / 255 - mean) / std, data.Normalize(mean, std)
    np.testing.assert_allclose(normalize(IMAGE), expected, atol=1e-6)
    result = normalize(data.ToTensor()(IMAGE))
    np.testing.assert_allclose(result, expected.transpose(2, 0, 1), atol=1e-6)
    assert result.dtype == np.float32
    assert data.ToTensor()(IMAGE[..., 0]).shape == (1, 10, 15)


@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("brightness", ImageEnhance.Brightness),
        ("contrast", ImageEnhance.Contrast),
        ("saturation", ImageEnhance.Color),
    ],
)
@pytest.mark.parametrize("draw", [0.1, 0.9])
def test_jitter_follows_pillow(name, peer, draw):
    result = data.ColorJitter(**{name: 0.5}).apply(IMAGE, (), np.full((1, 4), draw))
    expected = np.asarray(peer(Image.fromarray(IMAGE)).enhance(0.5 + draw), int)
    np.testing.assert_allclose(result, expected, atol=1)


@pytest.mark.parametrize("draw", [0.1, 0.7])
def test_hue_follows_colorsys(draw):
    result = data.ColorJitter(hue=0.5).apply(IMAGE / 255, (), np.full((1, 4), draw))
    colors = [colorsys.rgb_to_hsv(*pixel) for pixel in IMAGE.reshape(-1, 3) / 255]
    expected = [colorsys.hsv_to_rgb((h + draw - 0.5) % 1, s, v) for h, s, v in colors]
    np.testing.assert_allclose(result.reshape(-1, 3), expected, atol=1e-5)
