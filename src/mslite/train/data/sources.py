"""Where samples come from: arrays, a folder of files, or the user's generator."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import islice

import numpy as np

from mslite._files import PathLike, reading
from mslite._text import read_text
from mslite.errors import Error
from mslite.ir.types import Array
from mslite.lite._arrays import load_arrays
from mslite.samples.audio import at_rate, read_sound
from mslite.samples.folders import kind_of, list_folder
from mslite.samples.images import read_image
from mslite.train.core.location import UsageError
from mslite.train.data.items import Columns, Item, Stream, Table, as_columns

_HASHED_BYTES = 1 << 22


class Source(ABC):
    length: int | None
    classes: list[str] | None = None

    @abstractmethod
    def open(self) -> Table | Stream: ...

    @cached_property
    def checksum(self) -> str | None:
        return None

    def describe(self, origin: int) -> str:
        return f"sample {origin}"


class Arrays(Source):
    length: int

    def __init__(self, columns: Columns) -> None:
        if len({x.shape[:1] for x in columns}) != 1 or not columns[0].ndim or not len(columns[0]):
            raise UsageError(
                f"arrays of shapes {[x.shape for x in columns]} do not make a dataset",
                "give arrays with one row for each sample, and at least one sample",
            )
        self.columns, self.length = columns, len(columns[0])

    def open(self) -> Table:
        return Table(self.length, self._take, self._take)

    def _take(self, rows: int | Array) -> Item:
        # An array as the index makes a copy, so a function that works in place harms no source.
        origins = np.asarray(rows)
        return Item(tuple(np.asarray(x[origins]) for x in self.columns), origins)

    @cached_property
    def checksum(self) -> str:
        digest = hashlib.sha256()
        for column in self.columns:
            digest.update(f"{column.dtype.str}{column.shape}".encode())
            rows = max(1, _HASHED_BYTES // max(1, column[:1].nbytes))
            for start in range(0, self.length, rows):
                digest.update(column[start : start + rows].tobytes())
        return digest.hexdigest()


class Files(Source):
    length: int

    def __init__(self, path: PathLike, classes: Sequence[str] | None, rate: int | None) -> None:
        folder = list_folder(path)
        self.samples, self.length, self.rate = folder.samples, len(folder.samples), rate
        self.labels: list[int] | None = None
        if folder.labels:
            self.labels, self.classes = folder.numbered(classes)

    def open(self) -> Table:
        return Table(self.length, self._read)

    def _read(self, origin: int) -> Item:
        path = self.samples[origin].path
        columns: dict[str, Array]
        match kind_of(path):
            case "image":
                columns = {"": read_image(path)}
            case "audio":
                sound = read_sound(path)
                columns = {"": at_rate(sound, self.rate or sound.rate)}
            case "text":
                columns = {"": np.asarray(read_text(path).removesuffix("\n"))}
            case "arrays":
                columns = load_arrays(path)
        label = columns.pop("label", None)
        if self.labels is not None:
            label = np.asarray(self.labels[origin], np.int64)
        # Files may store their keys in different orders.
        inputs = tuple(columns[key] for key in sorted(columns))
        return Item(inputs if label is None else (*inputs, label), np.asarray(origin))

    @cached_property
    def checksum(self) -> str:
        digest = hashlib.sha256(repr(self.labels).encode())
        for sample in self.samples:
            with reading(sample.path) as file:
                while block := file.read(_HASHED_BYTES):
                    digest.update(block)
                digest.update(file.tell().to_bytes(8))
        return digest.hexdigest()

    def describe(self, origin: int) -> str:
        return f"'{self.samples[origin].path}'"


class Generated(Source):
    def __init__(self, generate: Callable[[], Iterable[object]], length: int | None) -> None:
        self.generate, self.length = generate, length

    def open(self) -> Stream:
        origin = 0
        try:
            for sample in islice(self.generate(), self.length):
                # Copies, because a generator may fill the same buffer again.
                columns = tuple(column.copy() for column in as_columns(sample))
                yield partial(Item, columns, np.asarray(origin))
                origin += 1
        except Exception as error:
            raise failure(self.describe(origin), error) from error
        if self.length is not None and origin < self.length:
            raise Error(f"the generator ended after {origin} of its {self.length} samples")


def failure(what: str, error: Exception) -> Error:
    kind = "" if isinstance(error, Error) else f"{type(error).__name__}: "
    return Error(f"at {what}: {kind}{error}")
