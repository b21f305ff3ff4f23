"""Element types, as the file format, the kernels and `mslite.h` number them."""

from enum import IntEnum
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_RANK = 8


class DType(IntEnum):
    FLOAT32 = 1
    FLOAT16 = 2
    FLOAT64 = 3
    BOOL = 4
    INT8 = 5
    INT16 = 6
    INT32 = 7
    INT64 = 8
    UINT8 = 9
    UINT16 = 10
    UINT32 = 11
    UINT64 = 12

    @staticmethod
    @cache
    def of(dtype: np.dtype[Any]) -> "DType":
        return DType[dtype.name.upper()]

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        return np.dtype(self.name.lower())

    @property
    def is_float(self) -> bool:
        return self <= DType.FLOAT64

    @property
    def is_integer(self) -> bool:
        return self >= DType.INT8

    def __str__(self) -> str:
        return self.name.lower()


def is_discrete(y: NDArray[Any]) -> bool:
    """Narrower integers are quantized scores, or pixels."""
    return y.dtype.kind == "b" or (y.dtype.kind in "iu" and y.dtype.itemsize >= 4)
