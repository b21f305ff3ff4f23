"""The rows of an .npz or .npy file, one at a time, so that memory does not grow with the file."""

import math
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from mslite._files import PathLike, reading
from mslite.errors import Error, quoted
from mslite.samples.sample import FIRST

LABEL = "label"


class _Column:
    """An array in a stream, read up to its first row."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        is_first_version = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        self.shape, self._is_fortran, self.dtype = read_header(stream)

    def __iter__(self) -> Iterator[NDArray[Any]]:
        if self.dtype.hasobject:
            raise ValueError("it holds Python objects, and nothing is unpickled")
        if self._is_fortran:
            return map(np.array, self._read(self.shape[::-1]).T)
        return (self._read(self.shape[1:]) for _ in range(self.shape[0]))

    def _read(self, shape: tuple[int, ...]) -> NDArray[Any]:
        content = self._stream.read(math.prod(shape) * self.dtype.itemsize)
        return (
            np.frombuffer(content, self.dtype).reshape(shape).astype(self.dtype.newbyteorder("="))
        )


class Rows:
    """`names` are the model's inputs. Other keys are ignored, unless none of these is there."""

    def __init__(self, path: PathLike, names: Collection[str]) -> None:
        self._path = path
        with self._columns() as columns:
            lengths = {key: column.shape[0] for key, column in columns.items() if column.shape}
        self._label = next((key for key in lengths if key.lower() in (LABEL, "labels")), None)
        self._label = None if self._label in names else self._label
        others = {key: count for key, count in lengths.items() if key != self._label}
        self._keys = [key for key in others if key in names]
        if not others:
            raise Error(f"'{path}' has no samples", "save arrays with one sample in each row")
        if not self._keys:
            usual = Counter(others.values()).most_common(1)[0][0]
            self._keys = [key for key, count in others.items() if count == usual]
        counts = {key: lengths[key] for key in (*self._keys, self._label) if key is not None}
        if len(set(counts.values())) > 1:
            sizes = ", ".join(f"{quoted([key])} has {count}" for key, count in counts.items())
            raise Error(f"the arrays in '{path}' differ in their rows: {sizes}")
        self.count = counts[self._keys[0]]

    def __iter__(self) -> Iterator[tuple[dict[str, NDArray[Any]], NDArray[Any] | None]]:
        """Each row's arrays, and its label."""
        with self._columns() as columns:
            labels = iter(columns[self._label]) if self._label else None
            for row in zip(*(columns[key] for key in self._keys), strict=True):
                yield dict(zip(self._keys, row, strict=True)), next(labels) if labels else None

    @contextmanager
    def _columns(self) -> Iterator[dict[str, _Column]]:
        with reading(self._path) as file, ExitStack() as streams:
            try:
                if file.read(2) != b"PK":
                    file.seek(0)
                    yield {FIRST: _Column(file)}
                    return
                archive = streams.enter_context(zipfile.ZipFile(file))
                yield {
                    name.removesuffix(".npy"): _Column(streams.enter_context(archive.open(name)))
                    for name in archive.namelist()
                    if name.endswith(".npy")
                }
            except Exception as error:  # NumPy, zipfile and each decompressor have their own kinds.
                cause = f"'{self._path}' is truncated, damaged, or not plain numbers: {error}"
                raise Error(cause) from None
