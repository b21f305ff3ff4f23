"""Transforms that move pixels: resizes, crops and flips. Sizes round as torchvision's do."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mslite._text import choose
from mslite.errors import Error
from mslite.ir.types import Array
from mslite.train.core.location import UsageError
from mslite.train.core.options import whole
from mslite.train.data.transform import PixelTransform

Size: TypeAlias = int | Sequence[int]

_CROP_ATTEMPTS = 10


class Resize(PixelTransform):
    """To (height, width), or the short side to one number. Antialiased, by Pillow."""

    def __init__(self, size: Size, *, interpolation: str = "bilinear") -> None:
        self._size, self._keeps_ratio = _pair(size, "size"), not isinstance(size, Sequence)
        self._interpolation = _interpolation(interpolation)

    def _pixels(self, images: Array, numbers: Array) -> Array:
        height, width = self._size
        if self._keeps_ratio:
            height, width = (height * side // min(images.shape[1:3]) for side in images.shape[1:3])
        return np.stack([_resize(x, height, width, self._interpolation) for x in images])


class CenterCrop(PixelTransform):
    """A smaller image is padded with zeros."""

    def __init__(self, size: Size) -> None:
        self._size = _pair(size, "size")

    def _pixels(self, images: Array, numbers: Array) -> Array:
        height, width = self._size
        lacking = max(0, height - images.shape[1]), max(0, width - images.shape[2])
        if any(lacking):
            images = np.pad(images, [(0, 0), *((n // 2, n - n // 2) for n in lacking), (0, 0)])
        top, left = round((images.shape[1] - height) / 2), round((images.shape[2] - width) / 2)
        return images[:, top : top + height, left : left + width]


class RandomCrop(PixelTransform):
    """A window anywhere in the image, after `padding` is added to each side."""

    draws = 2

    def __init__(self, size: Size, *, padding: Size = 0, padding_mode: str = "constant") -> None:
        self._size, self._padding = _pair(size, "size"), _pair(padding, "padding", least=0)
        modes = "constant", "edge", "reflect", "symmetric"
        self._mode: Any = choose(padding_mode, modes, "padding_mode")

    def _pixels(self, images: Array, numbers: Array) -> Array:
        images = np.pad(images, [(0, 0), *((n, n) for n in self._padding), (0, 0)], self._mode)
        places = np.subtract(images.shape[1:3], self._size) + 1
        if places.min() < 1:
            raise Error(
                f"cannot crop {self._size} from an image of {images.shape[1:3]}",
                "resize it first, or add padding",
            )
        tops, lefts = (numbers * places).astype(np.intp).T
        windows = sliding_window_view(images, self._size, axis=(1, 2))
        return np.asarray(np.moveaxis(windows, 3, 5)[np.arange(len(images)), tops, lefts])


class RandomResizedCrop(PixelTransform):
    """A window with a share of the area in `scale` and a width to height in `ratio`, resized."""

    draws = 2 + 2 * _CROP_ATTEMPTS

    def __init__(
        self,
        size: Size,
        *,
        scale: tuple[float, float] = (0.08, 1.0),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
        interpolation: str = "bilinear",
    ) -> None:
        for name, bounds in ("scale", scale), ("ratio", ratio):
            if np.shape(bounds) != (2,) or not 0 < bounds[0] <= bounds[1] < math.inf:
                raise UsageError(f"{name} must be (least, most), both above 0, not {bounds!r}")
        self._size, self._scale, self._ratio = _pair(size, "size"), scale, ratio
        self._interpolation = _interpolation(interpolation)

    def _pixels(self, images: Array, numbers: Array) -> Array:
        crops = map(self._crop, images, numbers)
        return np.stack([_resize(crop, *self._size, self._interpolation) for crop in crops])

    def _crop(self, image: Array, numbers: Array) -> Array:
        rows, columns = image.shape[:2]
        (smallest, largest), (narrowest, widest) = self._scale, self._ratio
        for for_area, for_ratio in numbers[2:].reshape(-1, 2).tolist():
            area = rows * columns * (smallest + for_area * (largest - smallest))
            ratio = narrowest * (widest / narrowest) ** for_ratio
            height, width = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < height <= rows and 0 < width <= columns:
                break
        else:
            height = min(rows, max(1, round(columns / narrowest)))
            width = min(columns, max(1, round(rows * widest)))
        top, left = int(numbers[0] * (rows - height + 1)), int(numbers[1] * (columns - width + 1))
        return image[top : top + height, left : left + width]


class _RandomFlip(PixelTransform):
    draws = 1
    _axis: int

    def __init__(self, probability: float = 0.5) -> None:
        if not 0 <= probability <= 1:
            raise UsageError(f"a probability is from 0 to 1, not {probability!r}")
        self._probability = probability

    def _pixels(self, images: Array, numbers: Array) -> Array:
        chosen, result = numbers[:, 0] < self._probability, images.copy()
        result[chosen] = np.flip(images[chosen], self._axis)
        return result


class RandomHorizontalFlip(_RandomFlip):
    """Swaps left and right."""

    _axis = 2


class RandomVerticalFlip(_RandomFlip):
    """Swaps top and bottom."""

    _axis = 1


def _pair(size: Size, what: str, least: int = 1) -> tuple[int, int]:
    sides = size if isinstance(size, Sequence) else (size, size)
    if len(sides) != 2:
        raise UsageError(f"{what} must be one number or (height, width), not {size!r}")
    return whole(sides[0], what, least), whole(sides[1], what, least)


def _interpolation(name: str) -> str:
    return choose(name, ("nearest", "bilinear", "bicubic", "lanczos", "box"), "interpolation")


def _resize(image: Array, height: int, width: int, interpolation: str) -> Array:
    from PIL import Image

    def resized(plane: Array) -> Array:
        method = Image.Resampling[interpolation.upper()]
        return np.asarray(Image.fromarray(plane).resize((width, height), method))

    if image.dtype == np.uint8 and image.shape[2] == 3:
        return resized(image)
    # Plane by plane, since Pillow would take a fourth channel for alpha and weigh the rest by it.
    planes = np.moveaxis(image if image.dtype == np.uint8 else image.astype(np.float32), 2, 0)
    result = np.stack([resized(plane) for plane in planes], axis=2)
    if image.dtype.kind in "iu" and image.dtype != np.uint8:
        result = np.rint(result).clip(np.iinfo(image.dtype).min, np.iinfo(image.dtype).max)
    return result.astype(image.dtype, copy=False)
