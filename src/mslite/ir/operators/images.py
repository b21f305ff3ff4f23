"""Resizing a photo or a camera frame. In floats, a 12-megapixel one would take 150 MB."""

from enum import IntEnum

import numpy as np

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir.operator import NO_FLOATS, Operator
from mslite.ir.types import Array, TensorType, require

WEIGHT_BITS = 22
MAX_IMAGE_SIDE = 1 << 26
GRAY_WEIGHTS = (19595, 38470, 7471)
"""ITU-R BT.601, in 16 fractional bits as the next are."""
FULL_RANGE = (0, 65536, 91881, 22554, 46802, 116130)
VIDEO_RANGE = (16, 76309, 104597, 25675, 53279, 132201)
"""Black, the gain of Y, red from V, green from U and from V, blue from U."""


class Filter(IntEnum):
    NEAREST = 0
    BILINEAR = 1
    BICUBIC = 2
    LANCZOS = 3
    BOX = 4


class Pixels(IntEnum):
    """NV21 is [height * 3 / 2, width]: the Y plane, then V and U for each square of four."""

    RGB = 0
    BGR = 1
    GRAY = 2
    RGBA = 3
    BGRA = 4
    NV21 = 5
    NV21_VIDEO = 6


class ResizeImage(Operator, opcode=56):
    """A window of the uint8 image as it is once `resized`: `size` pixels, starting at `corner`.

    All three are (row, column). Pixels outside the image are `fill`. The width is resized first,
    unless the height shrinks, and by more than twice as many pixels. Each pass has weights of
    `WEIGHT_BITS` fractional bits, and rounds to uint8. That gives the pixels of Pillow 13 with
    `antialias`, and those of PyTorch's plain interpolation within rounding without.
    """

    filter: Filter
    antialias: bool
    source: Pixels
    color: Pixels
    shape_operands = (1, 2, 3)
    no_gradient = NO_FLOATS

    def infer(
        self,
        image: TensorType,
        resized: TensorType,
        corner: TensorType,
        size: TensorType,
        fill: TensorType,
    ) -> TensorType:
        channels = 1 if self.color == Pixels.GRAY else 3
        require(self.color <= Pixels.GRAY != self.source, "it lacks these pixel formats")
        require(image.dtype == fill.dtype == DType.UINT8, "it takes uint8 pixels")
        require(image.rank == (2 if self.source >= Pixels.NV21 else 3), "that is no such image")
        require(resized.shape == corner.shape == size.shape == (2,), "it takes pairs of sizes")
        require(fill.shape == (channels,), "the fill is not one pixel")
        sides = (dims.unknown() if n is None else n for n in size.contents or (None, None))
        return TensorType(DType.UINT8, (*sides, channels))

    def reference(
        self, image: Array, resized: Array, corner: Array, size: Array, fill: Array
    ) -> Array:
        pixels = self._in_color(self._as_rgb(image))
        if not pixels.size or resized.min() < 1 or size.min() < 0:
            raise ValueError("the image is empty")
        places = [start + np.arange(count) for start, count in zip(corner, size, strict=True)]
        inside = [(at >= 0) & (at < side) for at, side in zip(places, resized, strict=True)]
        lost = pixels.shape[:2] - resized
        for axis in (0, 1) if lost[0] > max(2 * lost[1], 0) else (1, 0):
            lines = np.moveaxis(pixels, axis, 0)
            pixels = np.empty((inside[axis].sum(), *lines.shape[1:]), np.uint8)
            for index, place in enumerate(places[axis][inside[axis]]):
                taps, weights = self._taps(len(lines), resized[axis], place)
                sums = np.tensordot(weights, lines[taps], 1) + 2 ** (WEIGHT_BITS - 1)
                pixels[index] = (sums // 2**WEIGHT_BITS).clip(0, 255)
            pixels = np.moveaxis(pixels, 0, axis)
        window = np.full((*size, len(fill)), fill)
        window[np.ix_(*inside)] = pixels
        return window

    def _as_rgb(self, image: Array) -> Array:
        if self.source < Pixels.NV21:
            if image.shape[2] != (4 if self.source >= Pixels.RGBA else 3):
                raise ValueError(f"the image has {image.shape[2]} channels")
            return image[..., 2::-1] if self.source in (Pixels.BGR, Pixels.BGRA) else image[..., :3]
        if image.shape[0] % 3 or image.shape[1] % 2:
            raise ValueError("a frame's height and width must be even")
        luma, chroma = np.split(image.astype(np.int64), [len(image) // 3 * 2])
        v, u = (chroma[:, i::2].repeat(2, 0).repeat(2, 1) - 128 for i in (0, 1))
        black, gain, rv, gu, gv, bu = FULL_RANGE if self.source == Pixels.NV21 else VIDEO_RANGE
        y = (luma - black) * gain + 2**15
        rgb = np.stack([y + rv * v, y - gu * u - gv * v, y + bu * u], 2) >> 16
        return np.asarray(rgb.clip(0, 255))

    def _in_color(self, rgb: Array) -> Array:
        if self.color == Pixels.GRAY:
            return np.asarray((rgb @ np.array(GRAY_WEIGHTS) + 2**15) >> 16)[..., None]
        return rgb[..., ::-1] if self.color == Pixels.BGR else rgb

    def _taps(self, old: int, new: int, place: int) -> tuple[Array, Array]:
        """The pixels along one axis that the one at `place` is a sum of, and their weights."""
        scale = old / new
        if self.filter == Filter.NEAREST:
            # Pillow steps along, and its rounding errors decide the ties.
            stepped = np.cumsum([scale / 2] + [scale] * place)[-1]
            nearest = min(int(stepped if self.antialias else place * scale), old - 1)
            return np.array([nearest]), np.array([2.0**WEIGHT_BITS])
        width, centre = max(scale, 1) if self.antialias else 1, (place + 0.5) * scale
        reach = (0.5 if self.filter == Filter.BOX else int(self.filter)) * width
        taps = np.arange(np.floor(centre - reach + 0.5), np.floor(centre + reach + 0.5), dtype=int)
        if self.antialias:
            taps = taps[(taps >= 0) & (taps < old)]
        shares = self._curve((taps - centre + 0.5) * (1 / width))
        weights = shares / (shares.sum() or 1) * 2**WEIGHT_BITS
        return taps.clip(0, old - 1), np.trunc(weights + np.copysign(0.5, weights))

    def _curve(self, offset: Array) -> Array:
        x, a = np.abs(offset), -0.5 if self.antialias else -0.75
        near, far = ((a + 2) * x - (a + 3)) * x * x + 1, (((x - 5) * x + 8) * x - 4) * a
        curves = {
            Filter.BILINEAR: (1 - x).clip(0),
            Filter.BICUBIC: np.where(x < 1, near, far * (x < 2)),
            Filter.LANCZOS: np.sinc(x) * np.sinc(x / 3) * (x < 3),
            Filter.BOX: 1.0 * ((offset > -0.5) & (offset <= 0.5)),
        }
        return np.asarray(curves[self.filter])
