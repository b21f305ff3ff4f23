"""Which files in a folder are samples, and their labels. Listing decodes no sample."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from mslite._files import PathLike, reading
from mslite._text import abridged, folded, read_table
from mslite.errors import Error
from mslite.samples.classes import as_numbers, look_up, typed_classes

Kind: TypeAlias = Literal["image", "audio", "text", "arrays"]

MAX_DEPTH = 32

_SUFFIXES: dict[Kind, str] = {
    "image": "jpg jpeg jpe jfif png bmp gif tif tiff webp avif ppm pgm pbm pnm jp2 heic heif",
    "audio": "wav wave flac ogg mp3 aif aiff",
    "text": "txt",
    "arrays": "npy npz",
}
_KINDS = {f".{suffix}": kind for kind, all in _SUFFIXES.items() for suffix in all.split()}
_SIGNATURES: dict[Kind, bytes] = {
    "image": rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|BM....\0{4}|....ftypavif",
    "audio": rb"(RIFF|RIFX|RF64)....WAVE|fLaC|OggS\0",
    "arrays": rb"\x93NUMPY|PK\x03\x04",
}
_LITTER = re.compile(
    r"\..*|~\$.*|.*~|.*:zone\.identifier|(eh)?thumbs\.db|desktop\.ini|icon\r|__macosx|__pycache__"
    r"|@eadir|\$recycle\.bin|system volume information|lost\+found",
    re.DOTALL,
)
_SIDE_FILE = re.compile(
    r"readme([-_.].*)?|.*\.(md|rst|pdf|html?|docx?|rtf|xlsx?|ods|csv|tsv|jsonl?|xml|xmp|aae|toml"
    r"|ya?ml|ini|cfg|log|bak|py|ipynb|sh|bat|lnk|url|zip|tar|t?gz|7z|md5|sha256|names|cache"
    r"|onnx|tflite|mindir|mir|msl|replay|safetensors)"
)
_TOP_SIDE_FILE = re.compile(
    r"(licen[cs]e|copying|notice|notes|makefile|(.*[-_])?(classes|labels)|class_?names|synsets?)"
    r"(\.txt)?"
)
_COLUMNS = (
    ("file", "filename", "filepath", "path", "image", "image_id", "image_name", "name", "id"),
    ("label", "labels", "class", "class_id", "class_name", "category", "target"),
)


class Listed(NamedTuple):
    path: Path
    name: str
    """The path inside the folder, with forward slashes."""
    label: str | None
    """As written: a class's name or its number."""


@dataclass(frozen=True)
class Folder:
    path: Path
    samples: Sequence[Listed]
    """Sorted by name."""
    labels: Sequence[str]
    """Each label once, sorted, with those of empty class folders. Just files have none."""
    has_table: bool

    def numbered(self, classes: Sequence[str] | None = None) -> tuple[list[int], list[str] | None]:
        """Each sample's class number, and the classes' names if they have any.

        Labels are looked up in `classes`. Without it, numbers stand for themselves, and names are
        counted in sorted order.
        """
        if unlabelled := [sample.name for sample in self.samples if sample.label is None]:
            raise Error(
                f"in '{self.path}', there is no label for {abridged(unlabelled)}",
                "give each sample a row in labels.csv (file,label), or put it in a class's folder",
            )
        labels = [str(sample.label) for sample in self.samples]
        used = {label: sample.path for label, sample in zip(labels, self.samples, strict=True)}
        numbers = as_numbers(used)
        if classes is None and len(numbers) < len(used):
            classes = typed_classes(labels, used) if self.has_table else self.labels
        if classes is not None:
            numbers = look_up(used, classes)
        return [numbers[label] for label in labels], None if classes is None else list(classes)


def list_folder(path: PathLike) -> Folder:
    """Files with a `labels.csv`, one subfolder for each class, or just files."""
    root = Path(path)
    entries = sorted(_walk(root, "", ()), key=lambda name: (folded(name), name))
    files = [name for name in entries if not name.endswith("/")]
    names = _without_side_files(files)
    labels: dict[str, str] = {}
    classes = []
    if tables := [name for name in files if folded(name) == "labels.csv"]:
        labels = _listed_labels(root / tables[0], files)
        wanted = {*names, *labels}
        names = [name for name in files if name in wanted]
    elif any("/" in name for name in names):
        labels = {name: name.partition("/")[0] for name in names if "/" in name}
        occupied = {name.partition("/")[0] for name in files}
        classes = [x[:-1] for x in entries if x.count("/") == 1 and x.endswith("/")]
        classes = [name for name in classes if name not in occupied]
    if not names:
        raise Error(f"'{root}' has no samples", "put images, WAV, .txt, .npy or .npz files in it")
    samples = [Listed(root / name, name, labels.get(name) or None) for name in names]
    return Folder(root, samples, sorted({*classes, *labels.values()} - {""}), bool(tables))


def kind_of(path: PathLike) -> Kind:
    """Which reader a file needs: told by its content, or failing that by its suffix."""
    with reading(path) as file:
        start = file.read(16)
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            return kind
    if by_suffix := _suffix_kind(os.fspath(path)):
        return by_suffix
    raise Error(
        f"'{path}' is not an image, a WAV, .txt, .npy or .npz file", "convert it or remove it"
    )


def _suffix_kind(name: str) -> Kind | None:
    return _KINDS.get(os.path.splitext(name)[1].lower())


def is_litter(name: str) -> bool:
    """Whether a file or a folder is hidden, or left by a system."""
    return bool(_LITTER.fullmatch(name.lower()))


def _walk(folder: Path, prefix: str, above: tuple[str, ...]) -> Iterator[str]:
    """Files, broken links among them, and folders, whose names end in a slash."""
    if len(above) > MAX_DEPTH:
        raise Error(f"'{folder}' is nested deeper than the limit, {MAX_DEPTH} folders")
    try:
        if (real := os.path.realpath(folder)) in above:
            return  # A link back to a folder that is being listed.
        with os.scandir(folder) as scan:
            entries = [entry for entry in scan if not is_litter(entry.name)]
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise Error(f"cannot list the folder '{folder}': {reason}") from None
    if prefix:
        yield prefix
    for entry in entries:
        if os.path.isdir(entry):
            yield from _walk(Path(entry), f"{prefix}{entry.name}/", (*above, real))
        elif os.path.isfile(entry) or not os.path.exists(entry):
            yield prefix + entry.name


def _without_side_files(files: Sequence[str]) -> list[str]:
    """A file of an unknown type stays, so that reading it says what is wrong with it."""
    names = [
        name
        for name in files
        if _suffix_kind(name) not in (None, "text")
        or not (
            _SIDE_FILE.fullmatch(posixpath.basename(name).lower())
            or ("/" not in name and _TOP_SIDE_FILE.fullmatch(name.lower()))
        )
    ]
    # Text is notes and annotations, unless it is what the folder mostly holds.
    texts = [posixpath.splitext(x)[0] for x in names if _suffix_kind(x) == "text"]
    others = {posixpath.splitext(x)[0] for x in names if _suffix_kind(x) not in ("text", None)}
    if sum(stem not in others for stem in texts) > len(others):
        return names
    return [name for name in names if _suffix_kind(name) != "text"]


def _listed_labels(table: Path, files: Sequence[str]) -> dict[str, str]:
    exact = set(files)
    # From the strictest: another case, then no suffix, then no folder, then neither.
    loose: list[dict[str, list[str]]] = [defaultdict(list) for _ in range(4)]
    for name in files:
        whole, base = folded(name), folded(posixpath.basename(name))
        forms = whole, posixpath.splitext(whole)[0], base, posixpath.splitext(base)[0]
        for index, form in zip(loose, forms, strict=True):
            index[form].append(name)
    own_name = f"/{folded(os.path.basename(os.path.abspath(table.parent)))}/"

    def find(written: str) -> list[str]:
        if written in exact:
            return [written]
        name = posixpath.normpath(written.replace("\\", "/"))
        if name in exact:
            return [name]
        # A path may start above the folder, on the machine where the table was made.
        keys = folded(name), f"/{folded(name)}".rpartition(own_name)[2]
        found = next((index[key] for key in keys for index in loose if key in index), [])
        return _without_side_files(found) if len(found) > 1 else found

    labels: dict[str, str] = {}
    missing = []
    for line, (written, label) in read_table(table, _COLUMNS):
        where = f"'{table}', line {line}"
        match find(written):
            case []:
                missing.append((line, written))
            case [name] if labels.setdefault(name, label) != label:
                raise Error(f"{where}: '{name}' is labelled both '{labels[name]}' and '{label}'")
            case [_, _, *_] as several:
                raise Error(f"{where}: '{written}' could be {abridged(several)}", "give its path")
    if missing:
        raise Error(
            f"'{table}', line {missing[0][0]}: "
            f"the folder has no {abridged([written for _, written in missing])}",
            "add the file or remove its row. The header, if there is one, is file,label",
        )
    return labels
