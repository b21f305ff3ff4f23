"""A safetensors file, with a version, a checksum and facts in its metadata."""

import json
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from mslite._files import PathLike, reading, replacing
from mslite.errors import Error
from mslite.ir.types import Array

VERSION = 1

_KEY = "mslite"
_DTYPES = {
    "BOOL": "?",
    **{f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)},
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
}


@dataclass
class Stored:
    arrays: dict[str, Array]
    facts: dict[str, Any]
    """Empty in a file from another program."""


def write(path: PathLike, stored: Stored) -> None:
    arrays = {name: np.asarray(x, order="C") for name, x in stored.arrays.items()}
    facts = json.dumps(stored.facts)
    seal = {"version": VERSION, "crc32": _checksum(arrays, facts), "facts": facts}
    content = safetensors.numpy.save(arrays, {_KEY: json.dumps(seal)})
    with replacing(path) as file:
        file.write(content)


def read(path: PathLike) -> Stored:
    with reading(path) as file:
        start = file.read(9)
        if start[8:] != b"{":
            raise Error(
                f"'{path}' is not a safetensors file",
                "save PyTorch's weights with safetensors.torch.save_file; a pickle is never read",
            )
        content = start + file.read()
    try:
        entries = safetensors.deserialize(content)  # type: ignore[no-untyped-call]
        arrays = {name: _decoded(path, name, entry) for name, entry in entries}
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        if (text := (header.get("__metadata__") or {}).get(_KEY)) is None:
            return Stored(arrays, {})
        seal = json.loads(text)
        if seal["version"] > VERSION:
            raise Error(
                f"'{path}' is a checkpoint of version {seal['version']}, and this mslite reads "
                f"up to version {VERSION}",
                "upgrade mslite",
            )
        if seal["crc32"] != _checksum(arrays, seal["facts"]):
            raise ValueError("its checksum is wrong")
        return Stored(arrays, dict(json.loads(seal["facts"])))
    except (
        safetensors.SafetensorError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise Error(f"'{path}' is damaged: {error}", "copy it again, or use an older one") from None


def _decoded(path: PathLike, name: str, entry: dict[str, Any]) -> Array:
    kind, data = entry["dtype"], entry["data"]
    if kind == "BF16":  # The upper half of a float32.
        flat = (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
    elif kind in _DTYPES:
        flat = np.frombuffer(data, _DTYPES[kind])
    else:
        raise Error(f"{name!r} in '{path}' has the type {kind}", "save it as float32")
    return flat.reshape(entry["shape"])


def _checksum(arrays: dict[str, Array], facts: str) -> int:
    crc = zlib.crc32(facts.encode())
    for name, x in sorted(arrays.items()):
        crc = zlib.crc32(json.dumps([name, x.dtype.str, x.shape]).encode(), crc)
        crc = zlib.crc32(x.reshape(-1).view(np.uint8).data, crc)
    return crc
