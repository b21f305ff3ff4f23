"""Tensors in a plan, and arrays on the device."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from mslite._dtypes import DType
from mslite.ir.types import Array
from mslite.lite.gpu.drivers.driver import Driver, Place

ALIGNMENT = 256


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


@dataclass(eq=False)
class Block:
    """Bytes whose place is still open, unless they are weights, which have a `buffer`."""

    size: int
    buffer: Any = None


class Tensor(NamedTuple):
    block: Block
    shape: tuple[int, ...]
    dtype: DType
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def size_bytes(self) -> int:
        return self.size * self.dtype.numpy.itemsize

    @property
    def is_constant(self) -> bool:
        return self.block.buffer is not None

    def as_bits(self) -> Tensor:
        """So that one kernel moves every type of a width."""
        return self._replace(dtype=DType[f"UINT{8 * self.dtype.numpy.itemsize}"])


@dataclass(eq=False, slots=True)
class DeviceArray:
    """Dense, and never written again."""

    driver: Driver
    place: Place
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    _on_host: Array | None = field(default=None, repr=False)

    @staticmethod
    def of(driver: Driver, array: Array) -> DeviceArray:
        dense = np.asarray(array, order="C")
        place = driver.allocate(max(dense.nbytes, 1)), 0
        if dense.size:
            driver.upload(place, dense)
        return DeviceArray(driver, place, dense.shape, dense.dtype)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if self._on_host is not None:
            return np.array(self._on_host, dtype, copy=copy)
        array = np.empty(self.shape, self.dtype)
        if array.size:
            with self.driver.active():
                self.driver.download(self.place, array)
        if not copy:
            self._on_host = array
        return np.asarray(array, dtype)
