"""ResizeImage, against Pillow, PyTorch and the definition of NV21."""

import numpy as np
import pytest
from kernels.arrays import ints
from PIL import Image
from support.tools import require_module

from mslite.ir.operators import Filter, Pixels, ResizeImage
from mslite.lite.kernels.abi import Fault

FILL = np.array([1, 2, 3], np.uint8)


def noise(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def resize(filter=Filter.BILINEAR, antialias=True, source=Pixels.RGB, color=Pixels.RGB):
    return ResizeImage(filter=filter, antialias=antialias, source=source, color=color)


def whole(height, width, fill=FILL):
    return ints(height, width), ints(0, 0), ints(height, width), fill


@pytest.mark.parametrize("filter", Filter)
def test_kernel_and_reference_give_pillows_pixels(machine, filter):
    random = np.random.default_rng(filter)
    for _ in range(12):
        old, (height, width) = random.integers(1, 90, (2, 2)).tolist()
        image, op = noise(*old, 3), resize(filter)
        peer = np.asarray(
            Image.fromarray(image).resize((width, height), Image.Resampling[filter.name])
        )
        machine.check("resize_image", op, image, *whole(height, width), expected=peer)
        np.testing.assert_array_equal(op.reference(image, *whole(height, width)), peer)


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("filter", Filter)
def test_windows_inside_across_and_outside(machine, filter, antialias):
    random = np.random.default_rng([filter, antialias])
    for _ in range(12):
        old, new, size = random.integers(1, 70, (3, 2))
        corner = random.integers(-20, 40, 2)
        machine.check(
            "resize_image", resize(filter, antialias), noise(*old, 3), new, corner, size, FILL
        )


def test_bands_are_divided_among_threads(machine):
    window = ints(90, 50), ints(-9, 3), ints(120, 40), FILL
    machine.check("resize_image", resize(), noise(300, 77, 3), *window, splits=True)


@pytest.mark.parametrize("filter", [Filter.NEAREST, Filter.BILINEAR, Filter.BICUBIC])
def test_without_antialiasing_it_interpolates_as_pytorch_does(filter):
    torch = require_module("torch")
    image = noise(61, 23, 3) // 2 + 64  # Nothing overshoots, which uint8 would clip between passes.
    x = torch.from_numpy(image).permute(2, 0, 1)[None].double()
    peer = torch.nn.functional.interpolate(x, (17, 40), mode=filter.name.lower())
    found = resize(filter, antialias=False).reference(image, *whole(17, 40))
    np.testing.assert_allclose(found, peer[0].permute(1, 2, 0), atol=1.2)


@pytest.mark.parametrize("source", [Pixels.RGB, Pixels.BGR, Pixels.RGBA, Pixels.BGRA])
@pytest.mark.parametrize("color", [Pixels.RGB, Pixels.BGR, Pixels.GRAY])
def test_colour_orders(machine, source, color):
    rgba = noise(20, 31, 4)
    image = np.ascontiguousarray(rgba[..., ["RGBA".index(c) for c in source.name]])
    peer = Image.fromarray(rgba[..., :3]).convert("L" if color == Pixels.GRAY else "RGB")
    peer = np.atleast_3d(peer.resize((13, 9), Image.BILINEAR))[..., :: -1 if color else 1]
    op, window = resize(source=source, color=color), whole(9, 13, FILL[: peer.shape[2]])
    machine.check("resize_image", op, image, *window, expected=peer)
    np.testing.assert_array_equal(op.reference(image, *window), peer)


@pytest.mark.parametrize(
    ("source", "black", "luma_span", "chroma_span"),
    [(Pixels.NV21, 0, 255, 255), (Pixels.NV21_VIDEO, 16, 219, 224)],
)
def test_camera_frames_follow_bt601(machine, source, black, luma_span, chroma_span):
    frame = noise(18, 10)
    y = (frame[:12] - float(black)) / luma_span
    v, u = (np.kron(frame[12:, i::2] - 128.0, np.ones((2, 2))) / chroma_span for i in (0, 1))
    red, blue = y + 2 * (1 - 0.299) * v, y + 2 * (1 - 0.114) * u
    rgb = np.stack([red, (y - 0.299 * red - 0.114 * blue) / 0.587, blue], 2).clip(0, 1)
    op = resize(source=source)
    np.testing.assert_allclose(op.reference(frame, *whole(12, 10)), 255 * rgb, atol=0.51)
    machine.check("resize_image", op, frame, ints(7, 15), ints(1, 3), ints(5, 9), FILL)


def test_what_is_no_image_is_refused(machine):
    machine.check_fault(Fault.MISMATCH, resize(), noise(4, 4, 4), *whole(2, 2))
    machine.check_fault(Fault.MISMATCH, resize(source=Pixels.NV21), noise(6, 3), *whole(2, 2))
    machine.check_fault(Fault.EMPTY, resize(), noise(0, 4, 3), *whole(2, 2))
    machine.check_fault(Fault.INVALID, resize(), noise(4, 4, 3), *whole(0, 2))


@pytest.mark.parametrize("source", [x for x in Pixels if x != Pixels.GRAY])
@pytest.mark.parametrize("color", [Pixels.RGB, Pixels.BGR, Pixels.GRAY])
def test_every_format_in_both_orders_of_passes_and_unscaled(machine, source, color):
    op = resize(Filter.BICUBIC, source=source, color=color)
    fill = FILL[: 1 if color == Pixels.GRAY else 3]
    for width, new in (70, (30, 19)), (38, (5, 35)), (38, (40, 38)), (2, (50, 21)):
        is_frame = source >= Pixels.NV21
        image = noise(60, width) if is_frame else noise(40, width, len(source.name))
        machine.check("resize_image", op, image, ints(*new), ints(-1, 5), ints(*new), fill)
