"""A replay set. Its cases stay in a file, and are read one at a time."""

import io
import json
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

import numpy as np

from mslite._files import PathLike, reading, replacing
from mslite.errors import Error
from mslite.ir.file import records
from mslite.ir.file.container import CHECKSUM_BYTES
from mslite.ir.file.records import Field, Part, text_field
from mslite.replay.cases import Case, case_fields, case_of
from mslite.replay.tags import ADVERSARIAL, STORED_TAGS, stored_tag


class _Place(NamedTuple):
    file: IO[bytes]
    start: int
    size: int


@dataclass
class Head:
    """What holds for the whole set. Labels and processing are the recorded model's attachments.

    `scales` has each output's usual size, below which an error is not measured against a sample's.
    """

    tags: list[str] = field(default_factory=list)
    errors: dict[str, float] = field(default_factory=dict)
    changed: dict[str, float] = field(default_factory=dict)
    scales: dict[str, float] = field(default_factory=dict)
    labels: bytes | None = None
    processing: bytes | None = None
    about: dict[str, Any] = field(default_factory=dict)


class ReplaySet:
    """Raw inputs with their golden answers, from `record` or from a `.replay` file's path."""

    _spool: IO[bytes] | None = None

    def __init__(self, path: PathLike) -> None:
        self._start(f"'{path}'")
        with reading(path) as file:
            self._index(self._keep(os.fdopen(os.dup(file.fileno()), "rb")))

    @classmethod
    def _of(cls, content: bytes | None = None) -> "ReplaySet":
        """An empty set, or the one that a model holds."""
        made = cls.__new__(cls)
        made._start("the replay set")
        if content is not None:
            made._index(io.BytesIO(content))
        return made

    def __len__(self) -> int:
        return len(self._places)

    def save(self, path: PathLike) -> None:
        """Write the set. If that fails, a file that was at `path` stays whole."""
        with replacing(path) as file:
            self._write(file)

    def _write(self, file: IO[bytes]) -> None:
        file.write(records.START.pack(records.MAGIC, records.VERSION))
        file.write(records.encode(_head_fields(self._head)))
        for place in self._places:
            file.write(self._read(place))

    def _cases(self) -> Iterator[Case]:
        return map(self._case, range(len(self)))

    def _case(self, index: int) -> Case:
        try:
            return case_of(records.decode(self._read(self._places[index])), self._head.tags[index])
        except (KeyError, TypeError, ValueError) as error:
            raise self._damaged(f"in sample {index}, {error}") from None

    def _put(self, case: Case, index: int | None = None) -> None:
        """Adds a case, or replaces the one at `index`."""
        record = records.encode(case_fields(case))
        try:
            self._spool = self._spool or self._keep(tempfile.TemporaryFile())  # noqa: SIM115
            place = _Place(self._spool, self._spool.seek(0, os.SEEK_END), len(record))
            self._spool.write(record)
            self._spool.flush()
        except OSError as error:
            cause = f"cannot keep the samples in a temporary file: {error.strerror}"
            raise Error(cause, "set TMPDIR to a folder with more room") from None
        at = slice(len(self), None) if index is None else slice(index, index + 1)
        self._places[at], self._head.tags[at] = [place], [case.tag]

    def _start(self, name: str) -> None:
        self._name, self._head, self._lock = name, Head(), threading.Lock()
        self._places: list[_Place] = []

    def _keep(self, file: IO[bytes]) -> IO[bytes]:
        weakref.finalize(self, file.close)
        return file

    def _index(self, file: IO[bytes]) -> None:
        start = file.read(records.START.size)
        if len(start) < records.START.size or not start.startswith(records.MAGIC):
            raise Error(f"{self._name} is not a replay set", "make one with 'mslite replay record'")
        if (version := records.START.unpack(start)[1]) > records.VERSION:
            raise Error(f"{self._name} needs replay format version {version}", "upgrade mslite")
        at, end, places = len(start), file.seek(0, os.SEEK_END), []
        while at + records.LENGTH.size <= end:
            (size,) = records.LENGTH.unpack(self._read(_Place(file, at, records.LENGTH.size)))
            places.append(_Place(file, at, records.LENGTH.size + size + CHECKSUM_BYTES))
            at += places[-1].size
            if not size:
                break
        if at != end or not places:
            raise self._damaged("it ends in the middle of a sample")
        try:
            self._head = _head_of(records.decode(self._read(places[0])))
        except (LookupError, TypeError, ValueError, RecursionError) as error:
            raise self._damaged(str(error)) from None
        self._places = places[1:]
        if len(self) != len(self._head.tags) or not self._places:
            raise self._damaged(f"it has {len(self)} of its {len(self._head.tags)} samples")

    def _read(self, place: _Place) -> bytes:
        with self._lock:
            place.file.seek(place.start)
            return place.file.read(place.size)

    def _damaged(self, cause: str) -> Error:
        return Error(f"{self._name} is truncated or damaged: {cause}", "copy or record it again")


def is_replay_set(path: object) -> bool:
    if not (isinstance(path, str | os.PathLike) and os.path.isfile(path)):
        return False
    with reading(path) as file:
        return file.read(len(records.MAGIC)) == records.MAGIC


def _head_fields(head: Head) -> list[Field]:
    limits = [
        [table.get(tag, -1.0) for table in (head.errors, head.changed)] for tag in STORED_TAGS
    ]
    texts = {"labels": head.labels, "processing": head.processing}
    model = head.about.get("model", {})  # Repeated for the C library, which skips `about`.
    texts |= {"graph": model.get("graph"), "model": bytes.fromhex(model.get("checksum", ""))}
    numbers = [STORED_TAGS.index(stored_tag(tag)) for tag in head.tags]
    marks = np.array([tag == ADVERSARIAL for tag in head.tags], np.uint8)
    return [
        Field(Part.NOTE, "tags", np.array(numbers, np.uint8)),
        *[Field(Part.NOTE, ADVERSARIAL, marks)] * bool(marks.any()),
        Field(Part.NOTE, "tolerances", np.array(limits, np.float64)),
        text_field("about", json.dumps(head.about, sort_keys=True)),
        *(text_field(name, text) for name, text in texts.items() if text is not None),
        *(Field(Part.SCALE, name, np.array(size)) for name, size in head.scales.items()),
    ]


def _head_of(fields: list[Field]) -> Head:
    notes = {x.name: x.data for x in fields if x.part == Part.NOTE}
    errors, changed = (
        {tag: limit for tag, limit in zip(STORED_TAGS, column, strict=True) if limit >= 0}
        for column in notes["tolerances"].T.tolist()
    )
    tags = [STORED_TAGS[number] for number in notes["tags"].tolist()]
    marks = notes[ADVERSARIAL].tolist() if ADVERSARIAL in notes else [0] * len(tags)
    return Head(
        [ADVERSARIAL if mark else tag for tag, mark in zip(tags, marks, strict=True)],
        errors,
        changed,
        {x.name: float(x.data) for x in fields if x.part == Part.SCALE},
        notes["labels"].tobytes() if "labels" in notes else None,
        notes["processing"].tobytes() if "processing" in notes else None,
        dict(json.loads(notes["about"].tobytes())),
    )
