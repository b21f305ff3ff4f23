"""What image transforms share: each is written for a batch, and serves one image too."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from mslite.errors import Error
from mslite.ir.types import Array
from mslite.train.data.draws import rng


class Transform(ABC):
    draws = 0
    """How many random numbers it needs for an image."""

    def __call__(self, image: ArrayLike) -> Array:
        numbers = rng().random((1, self.draws)) if self.draws else np.empty((1, 0))
        return self.apply(np.array(image), (), numbers)

    def apply(self, images: Array, batch_shape: tuple[int, ...], numbers: Array) -> Array:
        shape = images.shape[len(batch_shape) :]
        if len(shape) not in (2, 3) or 0 in shape or images.dtype.kind not in "buif":
            raise Error(f"{type(self).__name__} takes an image, not {images.dtype} {shape}")
        result = self._batch(images.reshape(len(numbers), *shape), numbers)
        return np.ascontiguousarray(result).reshape(*batch_shape, *result.shape[1:])

    @abstractmethod
    def _batch(self, images: Array, numbers: Array) -> Array:
        """`numbers` is [images, draws], in 0..1."""


class PixelTransform(Transform):
    """Written for channels-last images, and gives back the layout that it was given."""

    def _batch(self, images: Array, numbers: Array) -> Array:
        result = self._pixels(channels_last(images), numbers)
        if images.ndim == 3:
            return result[..., 0]
        return np.moveaxis(result, 3, 1) if is_channels_first(images) else result

    @abstractmethod
    def _pixels(self, images: Array, numbers: Array) -> Array: ...


def is_channels_first(images: Array) -> bool:
    """Where either end could be the channels, floats are taken to have come from `ToTensor`."""
    could_be = images.ndim == 4 and images.shape[1] in (1, 3)
    return could_be and (images.shape[3] > 4 or images.dtype.kind == "f")


def channels_last(images: Array) -> Array:
    if images.ndim == 3:
        return images[..., None]
    return np.moveaxis(images, 1, 3) if is_channels_first(images) else images
