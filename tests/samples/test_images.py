"""Images as people save them give the pixels that a viewer shows."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

import mslite
from mslite.samples.images import read_image

RGB = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
GREY = RGB[..., 0]


def saved(path, image, **options):
    image.save(path, **options)
    return path


def test_an_ordinary_jpeg_is_what_pillow_gives_whatever_its_name(tmp_path):
    path = saved(tmp_path / "photo.PNG", Image.fromarray(RGB), format="JPEG")
    with Image.open(path) as image:
        np.testing.assert_array_equal(read_image(path), image.convert("RGB"), strict=True)


@pytest.mark.parametrize("suffix", ["JPG", "png", "webp", "tiff"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation_is_applied_once(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = saved(tmp_path / f"a.{suffix}", Image.fromarray(RGB), exif=exif)
    with Image.open(path) as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
    assert expected.shape[0] == (30 if 5 <= orientation <= 8 else 20)
    np.testing.assert_array_equal(read_image(path), expected)


@pytest.mark.parametrize(
    ("suffix", "pixels"),
    [
        ("png", GREY),
        ("png", RGB[..., :2]),
        ("png", GREY.astype(np.uint16) * 257),
        ("pgm", GREY.astype(np.uint16) * 257),
        ("tif", (GREY.astype(np.uint16) * 257).astype(">u2")),
        ("tif", GREY.astype(np.int32) * 257),
        ("tif", GREY / np.float32(255)),
    ],
)
def test_grey_of_any_depth_is_scaled(tmp_path, suffix, pixels):
    path = saved(tmp_path / f"a.{suffix}", Image.fromarray(pixels))
    np.testing.assert_array_equal(read_image(path), np.dstack([GREY] * 3), strict=True)


def test_alpha_palettes_cmyk_and_single_bits(tmp_path):
    palette = Image.fromarray(GREY % 30)
    palette.putpalette(RGB[0].tobytes())
    cases = {
        "rgba.png": (Image.fromarray(np.dstack([RGB, GREY])), {}, RGB),
        "palette.png": (palette, {"transparency": bytes(range(30))}, RGB[0][GREY % 30]),
        "palette.gif": (palette, {"transparency": 3}, RGB[0][GREY % 30]),
        "cmyk.tif": (Image.fromarray(RGB).convert("CMYK"), {}, RGB),
        "bits.png": (Image.fromarray(GREY > 99), {}, np.dstack([(GREY > 99) * 255] * 3)),
    }
    for name, (image, options, expected) in cases.items():
        path = saved(tmp_path / name, image, **options)
        np.testing.assert_array_equal(read_image(path), expected, err_msg=name)
    cmyk = Image.fromarray(RGB).convert("CMYK")
    path = saved(tmp_path / "cmyk.jpg", cmyk, quality=100, subsampling=0)
    np.testing.assert_allclose(read_image(path), RGB.astype(int), atol=3)


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "webp"])
@pytest.mark.parametrize("share", [0, 0.01, 0.6])
def test_a_cut_file_is_named(tmp_path, suffix, share):
    path = saved(tmp_path / f"cut.{suffix}", Image.fromarray(RGB))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(mslite.Error, match=rf"cut\.{suffix}' is (empty|damaged|truncated)"):
        read_image(path)


@pytest.mark.parametrize("side", [17_000, 100_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    path = saved(tmp_path / "huge.png", Image.fromarray(RGB))
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(mslite.Error, match=r"huge\.png' has more pixels"):
        read_image(path)
