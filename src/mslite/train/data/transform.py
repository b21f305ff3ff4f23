"""What image transforms share: each is written for a batch, and serves one image too."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from mslite.errors import Error
from mslite.train.data.draws import rng
from mslite.train.data.items import Array

MAX_CHANNELS = 16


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

    def _channels_last(self, images: Array) -> Array:
        """[images, height, width, channels], for grey images too."""
        if images.ndim == 3:
            return images[..., None]
        if images.shape[3] > (4 if images.shape[1] in (1, 3) else MAX_CHANNELS):
            raise Error(
                f"{type(self).__name__} takes [height, width, channels], not {images.shape[1:]}",
                "put ToTensor last, or just before Normalize",
            )
        return images


class PixelTransform(Transform):
    """From channels-last images to channels-last images. Grey ones stay without a channel axis."""

    def _batch(self, images: Array, numbers: Array) -> Array:
        result = self._pixels(self._channels_last(images), numbers)
        return result[..., 0] if images.ndim == 3 else result

    @abstractmethod
    def _pixels(self, images: Array, numbers: Array) -> Array: ...
