"""Transforms that change the values of pixels."""

from collections.abc import Sequence

import numpy as np

from mslite.errors import Error
from mslite.ir.types import Array
from mslite.train.core.location import UsageError
from mslite.train.data.transform import PixelTransform, Transform, channels_last, is_channels_first

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class ToTensor(Transform):
    """To float32 [channels, height, width], with uint8 and uint16 scaled to 0..1."""

    def _batch(self, images: Array, numbers: Array) -> Array:
        return _unit(np.ascontiguousarray(np.moveaxis(channels_last(images), 3, 1)))


class Normalize(Transform):
    """(x - mean) / std for each channel, first or last, with uint8 and uint16 scaled to 0..1."""

    def __init__(self, mean: float | Sequence[float], std: float | Sequence[float]) -> None:
        self._mean, self._std = (np.array(x, np.float32).ravel() for x in (mean, std))
        sizes = {self._mean.size, self._std.size}
        if len(sizes - {1}) > 1 or 0 in sizes or not (self._std > 0).all():
            raise UsageError(
                f"mean {mean} and std {std} need one value or one for each channel, "
                "and std must be above 0"
            )
        self._channels = max(sizes)

    def _batch(self, images: Array, numbers: Array) -> Array:
        if _white(images) > 1 and self._mean.max() > 1:
            raise Error(
                f"Normalize scales {images.dtype} to 0..1, but its mean is {self._mean}",
                f"divide mean and std by {_white(images)}",
            )
        if self._channels not in (1, channels_last(images).shape[3]):
            raise Error(f"Normalize has {self._channels} channels, the image {images.shape[1:]}")
        shape = [-1, 1, 1] if is_channels_first(images) else [-1]
        return np.asarray((_unit(images) - self._mean.reshape(shape)) / self._std.reshape(shape))


class ColorJitter(PixelTransform):
    """Scales brightness, contrast and saturation by 1 ± their amounts, then turns hue by ± its."""

    draws = 4

    def __init__(
        self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0
    ) -> None:
        amounts = brightness, contrast, saturation, hue
        if any(np.ndim(x) or not 0 <= x < np.inf for x in amounts) or hue > 0.5:
            raise UsageError(f"amounts are numbers from 0, and hue is at most 0.5, not {amounts}")
        self._amounts = amounts
        self._least = np.array([*(max(0, 1 - x) for x in amounts[:3]), -hue])
        self._most = np.array([*(1 + x for x in amounts[:3]), hue])

    def _pixels(self, images: Array, numbers: Array) -> Array:
        if images.shape[3] not in (1, 3):
            raise Error(f"ColorJitter takes grey or RGB, not {images.shape[3]} channels")
        x = _unit(images)
        if x.min() < 0 or x.max() > 1:
            raise Error("ColorJitter takes uint8, or floats in 0..1", "put it before Normalize")
        factors = (self._least + numbers * (self._most - self._least)).astype(np.float32)
        brightness, contrast, saturation, turns = factors.T[..., None, None, None]
        if self._amounts[0]:
            x = _blend(np.zeros(1, np.float32), x, brightness)
        if self._amounts[1]:
            x = _blend(_grey(x).mean(axis=(1, 2), keepdims=True), x, contrast)
        if self._amounts[2]:
            x = _blend(_grey(x), x, saturation)
        if self._amounts[3] and x.shape[3] == 3:
            x = _turn_hue(x, turns)
        return (np.rint(x * _white(images)) if _white(images) > 1 else x).astype(images.dtype)


def _white(images: Array) -> int:
    return int(np.iinfo(images.dtype).max) if images.dtype in (np.uint8, np.uint16) else 1


def _unit(images: Array) -> Array:
    return np.asarray(np.divide(images, _white(images), dtype=np.float32))


def _blend(base: Array, x: Array, factor: Array) -> Array:
    return np.asarray((base + factor * (x - base)).clip(0, 1))


def _grey(x: Array) -> Array:
    if x.shape[3] == 1:
        return x
    red, green, blue = np.split(x * _LUMA, 3, axis=3)
    return np.asarray(red + green + blue)


def _turn_hue(x: Array, turns: Array) -> Array:
    """Through HSV, with hue in sixths of a turn."""
    red, green, blue = np.split(x, 3, axis=3)
    value = np.maximum(np.maximum(red, green), blue)
    chroma = value - np.minimum(np.minimum(red, green), blue)
    hue = np.select(
        [value == red, value == green],
        [green - blue, blue - red + 2 * chroma],
        red - green + 4 * chroma,
    ) / np.where(chroma > 0, chroma, 1)
    sector = (hue + 6 * turns + np.array([5, 3, 1], np.float32)) % 6
    return np.asarray(value - chroma * np.minimum(sector, 4 - sector).clip(0, 1))
