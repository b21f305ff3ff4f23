"""What a command's SAMPLES can be: a folder, an .npz, a table of texts, or one file."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mslite._files import PathLike
from mslite._text import read_table, read_text
from mslite.errors import Error
from mslite.lite._arrays import load_arrays
from mslite.samples.audio import read_sound
from mslite.samples.folders import Folder, Listed, kind_of, list_folder
from mslite.samples.images import read_image
from mslite.samples.rows import LABEL, Rows
from mslite.samples.sample import Picture, Raw, Sample

_TEXT_COLUMNS = ("text", "sentence", "review", "question", "input"), ("label", "class", "target")


@dataclass(frozen=True)
class Samples:
    """Decoded one at a time. Each comes with what a user's pipeline gets: its path, or itself."""

    count: int
    read: Callable[[], Iterator[tuple[Sample, Any]]]

    def __iter__(self) -> Iterator[Sample]:
        return (sample for sample, _ in self.read())


def open_samples(
    path: PathLike, names: Collection[str] = (), labels: Sequence[str] = ()
) -> Samples:
    """`names` and `labels` are the model's, if there is one."""
    if not isinstance(path, str | os.PathLike):
        raise Error(f"samples are the path of a folder or a file, not {type(path).__name__}")
    if os.path.isdir(path):
        samples = _from_folder(list_folder(path), names, labels)
    elif os.fspath(path).lower().endswith((".csv", ".tsv")):
        samples = _from_table(Path(path), labels)
    elif kind_of(path) == "arrays":
        samples = _from_rows(Rows(path, names))
    else:
        samples = open_paths([path], names, labels)
    if not samples.count:
        raise Error(f"'{path}' has no samples")
    return samples


def open_paths(paths: Sequence[PathLike], names: Collection[str], labels: Sequence[str]) -> Samples:
    """Folders and files, where each file is one sample, even an .npz."""

    def folder(path: PathLike) -> Folder:
        alone = [Listed(Path(path), os.path.basename(path), None)]
        return list_folder(path) if os.path.isdir(path) else Folder(Path(), alone, [], False)

    parts = [_from_folder(folder(path), names, labels) for path in paths]
    return Samples(sum(x.count for x in parts), lambda: (y for x in parts for y in x.read()))


def read_raw(path: PathLike) -> Raw:
    match kind_of(path):
        case "image":
            return Picture(read_image(path))
        case "audio":
            return read_sound(path)
        case "text":
            return read_text(path).strip()
    return load_arrays(path)


def _from_folder(folder: Folder, names: Collection[str], labels: Sequence[str]) -> Samples:
    classes = _classes(folder, labels)

    def read() -> Iterator[tuple[Sample, Any]]:
        for path, name, _ in folder.samples:
            raw, known = read_raw(path), classes.get(name, (None, ""))
            label = raw.pop(LABEL, None) if isinstance(raw, dict) and LABEL not in names else None
            if label is not None:
                known = classes.get(name, read_label(label))
            yield Sample(name, raw, *known, _numbers(label)), str(path)

    return Samples(len(folder.samples), read)


def _from_table(path: Path, labels: Sequence[str]) -> Samples:
    rows = {f"line {line}": cells for line, cells in read_table(path, _TEXT_COLUMNS)}
    listed = [Listed(path, name, label or None) for name, (_, label) in rows.items()]
    classes = _classes(
        Folder(path, listed, sorted({x.label for x in listed if x.label}), True), labels
    )

    def read() -> Iterator[tuple[Sample, Any]]:
        for name, (text, _) in rows.items():
            yield Sample(name, text, *classes.get(name, (None, ""))), text

    return Samples(len(rows), read)


def _from_rows(rows: Rows) -> Samples:
    def read() -> Iterator[tuple[Sample, Any]]:
        for index, (arrays, label) in enumerate(rows):
            name, (first, *others) = f"row {index}", arrays.values()
            is_text = not others and first.dtype.kind == "U" and first.size == 1
            known = (None, "") if label is None else read_label(label)
            given = {key: array.copy() for key, array in arrays.items()}
            yield Sample(name, first.item() if is_text else arrays, *known, _numbers(label)), given

    return Samples(rows.count, read)


def _classes(folder: Folder, labels: Sequence[str]) -> dict[str, tuple[int | None, str]]:
    """The number and the name of each labelled sample's class."""
    labelled = replace(folder, samples=[x for x in folder.samples if x.label is not None])
    try:
        numbers, known = labelled.numbered(labels or None)
    except Error:  # They are no classes of this model, which matters only to an accuracy.
        numbers, known = labelled.numbered()
    by_name = known is not None and (
        known != list(labels) or not all(map(str.isdigit, folder.labels))
    )
    pairs = zip(labelled.samples, numbers, strict=True)
    return {x.name: (number, str(x.label) if by_name else "") for x, number in pairs}


def _numbers(label: Any) -> Any:
    return label if label is not None and label.dtype.kind in "biuf" else None


def read_label(label: Any) -> tuple[int | None, str]:
    """A class's name, its number, or a one-hot row."""
    if label.size == 1 and label.dtype.kind in "US":
        return None, str(label.astype(str).item())
    if label.dtype.kind in "biuf" and label.size == 1 and label.item() % 1 == 0:
        return int(label.item()), ""
    if label.dtype.kind in "biuf" and label.size > 1 and label.sum() == label.max() == 1:
        return int(label.argmax()), ""
    return None, ""
