"""A model's inputs from `.npy` and `.npz` files, and its outputs to one. Nothing is unpickled."""

import os
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mslite._files import PathLike, reading, replacing
from mslite.errors import Error, quoted, unknown_input

Arrays = dict[str, NDArray[Any]]


def split_argument(argument: str, names: Sequence[str]) -> tuple[str, str]:
    """`NAME=FILE` as its two parts, either of which may hold a "=". A plain file has no name."""
    if os.path.exists(argument):
        return "", argument
    for name in sorted(names, key=len, reverse=True):
        if argument.startswith(f"{name}="):
            return name, argument[len(name) + 1 :]
    name, _, path = argument.partition("=")
    return (name, path) if os.path.exists(path) else ("", argument)


def load_inputs(arguments: Sequence[str], names: Sequence[str]) -> Arrays:
    """An argument is an `.npz` keyed by input name, `NAME=FILE.npy`, or the next input's `.npy`."""
    named: Arrays = {}
    unnamed, other_keys = [], []
    for argument in arguments:
        name, path = split_argument(argument, names)
        loaded, keys = _load(path, [name] if name else names)
        other_keys += keys
        if name and name not in names:
            raise unknown_input(name, names)
        if isinstance(loaded, np.ndarray) and not name:
            unnamed.append(loaded)
            continue
        arrays = {name: loaded} if isinstance(loaded, np.ndarray) else loaded
        if repeated := [key for key in arrays if key in named]:
            raise Error(f"input {quoted(repeated)} is given twice")
        named |= arrays
    missing = [name for name in names if name not in named]
    if len(unnamed) > len(missing):
        raise Error(f"there are more arrays than the model has inputs ({quoted(names)})")
    if absent := missing[len(unnamed) :]:
        found = f" (the files hold {quoted(other_keys)})" if other_keys else ""
        raise Error(
            f"input {quoted(absent)} is missing{found}",
            f"give an .npz keyed by input name, or an .npy for each of {quoted(names)}",
        )
    return named | dict(zip(missing, unnamed, strict=True))


def load_arrays(path: PathLike) -> Arrays:
    """Every array of an `.npz`, or that of an `.npy` under the name ""."""
    loaded, _ = _load(path, None)
    return {"": loaded} if isinstance(loaded, np.ndarray) else loaded


def _load(path: PathLike, names: Sequence[str] | None) -> tuple[NDArray[Any] | Arrays, list[str]]:
    """The file's array, or those of its arrays that have these names, and its other keys."""
    with reading(path) as file:
        if not file.read(6).startswith((b"\x93NUMPY", b"PK")):
            raise Error(f"'{path}' is not an .npy or .npz file", "save the array with numpy.save")
        file.seek(0)
        try:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded, []
            if names is None:
                return dict(loaded), []
            wanted = {key: loaded[key] for key in loaded if key in names}
            numbered = {name: f"input_{index}" for index, name in enumerate(names)}
            if not wanted and all(key in loaded for key in numbered.values()):
                return {name: loaded[key] for name, key in numbered.items()}, []
            return wanted, [key for key in loaded if key not in wanted]
        except Exception as error:  # NumPy, zipfile and each decompressor have their own kinds.
            raise Error(f"'{path}' is truncated, damaged, or not plain numbers: {error}") from None


def save_outputs(path: PathLike, outputs: Mapping[str, NDArray[Any]]) -> None:
    # numpy.savez takes names as keywords, so it would trip over an output that is called "file".
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in outputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)
