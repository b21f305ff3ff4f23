"""Tells a model's format by its content, and hands it to that format's importer."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import onnx
from google.protobuf.message import DecodeError

from mslite._files import PathLike, reading
from mslite.converter.onnx import import_onnx
from mslite.errors import Error
from mslite.ir.file.container import is_msl
from mslite.ir.graph import Graph

Source: TypeAlias = PathLike | bytes | onnx.ModelProto

# The first bytes of files that people mistake for a model that can be converted.
_FOREIGN = (
    (4, b"TFL3", "a TFLite model"),
    (0, b"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint"),
    (0, b"\x89HDF", "an HDF5 file, such as a Keras model"),
    (0, b"\x93NUMPY", "a NumPy array"),
    (0, b"version https://git-lfs", "a Git LFS pointer to the real file"),
)


def import_model(
    source: Source, shapes: Mapping[str, Sequence[int]]
) -> tuple[Graph, dict[str, str]]:
    """The unoptimized graph, and what the manifest records of its source."""
    label, folder = "the model", None
    if isinstance(source, onnx.ModelProto):
        model, content = source, source.SerializeToString(deterministic=True)
    else:
        if isinstance(source, str | os.PathLike):
            label, folder = f"'{source}'", Path(source).parent
            with reading(source) as file:
                content = file.read()
        elif isinstance(source, bytes):
            content = source
        else:
            raise Error(
                f"a model is a path, bytes or an onnx.ModelProto, not {type(source).__name__}"
            )
        model = _parse_onnx(content, label)
    if not model.graph.output:
        raise Error(f"{label} has no outputs")
    origin = {"format": "onnx", "sha256": hashlib.sha256(content).hexdigest()}
    return import_onnx(model, folder, shapes), origin


def _parse_onnx(content: bytes, label: str) -> onnx.ModelProto:
    if not content:
        raise Error(f"{label} is empty")
    if is_msl(content):
        raise Error(f"{label} is already converted", "run it as it is, or convert its source")
    for offset, magic, kind in _FOREIGN:
        if content.startswith(magic, offset):
            raise Error(f"{label} is {kind}", "give a model that was exported to ONNX")
    try:
        model = onnx.load_model_from_string(content)
    except (DecodeError, UnicodeDecodeError, RecursionError):
        model = onnx.ModelProto()
    if not model.HasField("graph") or not model.opset_import:
        raise Error(f"{label} is not an ONNX model, or is truncated or damaged")
    return model
