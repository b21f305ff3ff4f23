"""Opening the user's files, and writing results so that a failure leaves the old file whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from mslite.errors import Error

PathLike: TypeAlias = str | os.PathLike[str]


def _checked(path: PathLike) -> PathLike:
    if not isinstance(path, str | os.PathLike):
        raise OSError("it is not a path")
    if "\0" in os.fsdecode(path):  # `open` raises ValueError for this one flaw.
        raise OSError("a path cannot hold a null character")
    return path


@contextmanager
def reading(path: PathLike) -> Iterator[BinaryIO]:
    try:
        with open(_checked(path), "rb") as file:
            yield file
    except OSError as error:
        raise Error(f"cannot read '{path}': {error.strerror or error}") from None


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    try:
        target = Path(os.path.realpath(_checked(path)))
        if target.exists() and not target.is_file():
            # A device or a pipe, such as /dev/null, must not be replaced by a regular file.
            with open(target, "wb") as file:
                yield file
            return
        draft = target.with_name(f".mslite-{os.urandom(6).hex()}.tmp")
        try:
            with open(draft, "xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"cannot write '{path}': {error.strerror or error}") from None


def check_destination(destination: PathLike, *sources: object) -> None:
    """Fail before the work is done, and never write over those of `sources` that are paths."""
    if not isinstance(destination, str | os.PathLike):
        raise Error(f"cannot write {destination!r}: it is not a path")
    if not os.path.isdir(os.path.dirname(destination) or ".") or os.path.isdir(destination):
        raise Error(f"cannot write '{destination}': it is a folder, or its folder does not exist")
    for source in sources:
        if isinstance(source, str | os.PathLike) and _is_same(source, destination):
            raise Error(f"the output would replace '{source}'", "choose another name for it")


def _is_same(a: PathLike, b: PathLike) -> bool:
    try:
        return os.path.samefile(a, b)
    except OSError:  # Two outputs may have one name before either exists.
        return os.path.realpath(a) == os.path.realpath(b)
    except ValueError:
        return False


def cache_folder(name: str) -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("MSLITE_CACHE") or user_cache / "mslite").absolute() / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot create '{folder}': {error.strerror}", "set MSLITE_CACHE") from None
    return folder
