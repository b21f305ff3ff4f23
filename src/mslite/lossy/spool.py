"""Keeps arrays in a temporary file, so that memory does not grow with the number of samples."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mslite.errors import Error
from mslite.ir.types import Array


class Spool:
    """A list whose items are lists of arrays."""

    def __init__(self, items: Iterable[Iterable[Array]] = ()) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._places: list[tuple[int, list[tuple[np.dtype[Any], tuple[int, ...]]]]] = []
        for arrays in items:
            self.append(arrays)

    def append(self, arrays: Iterable[Array]) -> None:
        listed, start = list(arrays), self._file.seek(0, os.SEEK_END)
        try:
            for array in listed:
                np.ascontiguousarray(array).tofile(self._file)
        except OSError as error:
            cause = f"cannot keep the samples in a temporary file: {error.strerror or error}"
            raise Error(cause, "set TMPDIR to a folder with more room") from None
        self._places.append((start, [(array.dtype, array.shape) for array in listed]))

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: int) -> list[Array]:
        start, types = self._places[index]
        self._file.seek(start)
        arrays = [np.empty(shape, dtype) for dtype, shape in types]
        for array in arrays:
            self._file.readinto(array.reshape(-1).view(np.uint8).data)
        return arrays

    def __iter__(self) -> Iterator[list[Array]]:
        return map(self.__getitem__, range(len(self)))
