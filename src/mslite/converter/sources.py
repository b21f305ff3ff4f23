"""Tells a model's format by its content, and hands it to that format's importer."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeAlias

import onnx
from google.protobuf.message import DecodeError

from mslite._files import PathLike, reading
from mslite.converter.input_shapes import Shapes
from mslite.converter.mindir import import_mindir, is_mindir
from mslite.converter.onnx import import_onnx
from mslite.converter.stored import import_stored
from mslite.converter.tflite import import_tflite, is_tflite
from mslite.errors import Error
from mslite.ir.file.container import is_mir, is_msl
from mslite.ir.graph import Graph
from mslite.ir.transforms.markers import lower_markers

Source: TypeAlias = PathLike | bytes | onnx.ModelProto


class _Format(NamedTuple):
    """`read` takes the content, the folder of external weights and the user's input shapes.

    It gives graphs with distinct names, the default one first.
    """

    name: str
    matches: Callable[[bytes], bool]
    read: Callable[[bytes, Path | None, Shapes], list[Graph]]


# ONNX has no mark of its own, so it is whatever none of these matches.
_FORMATS = (
    _Format("mir", is_mir, lambda content, _, shapes: import_stored(content, shapes)),
    _Format("msl", is_msl, lambda content, _, shapes: import_stored(content, shapes)),
    _Format("mindir", is_mindir, import_mindir),
    _Format("tflite", is_tflite, lambda content, _, shapes: import_tflite(content, shapes)),
)

_EXPORT = "give a model that was exported to ONNX, TFLite or MindIR"
_CONVERT_SOURCE = "convert the MindIR, ONNX or TFLite file that it was made from"
# The marks of files that people mistake for a model that can be converted.
_FOREIGN = (
    (4, b"MSL1", "a MindSpore Lite .ms model", _CONVERT_SOURCE),
    (4, b"MSL2", "a MindSpore Lite .ms model", _CONVERT_SOURCE),
    (4, b"ORTM", "an ONNX Runtime .ort model", _CONVERT_SOURCE),
    (4, b'\0\0\0\0{"', "a safetensors file, which holds weights and no graph", _EXPORT),
    (0, b"GGUF", "a GGUF file, which holds weights and no graph", _EXPORT),
    (0, b"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint", _EXPORT),
    (0, b"\x89HDF", "an HDF5 file, such as a Keras model", _EXPORT),
    (0, b"\x93NUMPY", "a NumPy array", _EXPORT),
    (0, b"version https://git-lfs", "a Git LFS pointer to the real file", "run 'git lfs pull'"),
)


def import_model(source: Source, shapes: Shapes) -> tuple[list[Graph], dict[str, str]]:
    """The unoptimized graphs, and what the manifest records of their source."""
    graphs, origin = import_for_training(source, shapes)
    return list(map(lower_markers, graphs)) if origin["format"] == "mir" else graphs, origin


def import_for_training(source: Source, shapes: Shapes) -> tuple[list[Graph], dict[str, str]]:
    """As `import_model`, with the markers that steer gradients."""
    if isinstance(source, onnx.ModelProto):
        graphs = _import_onnx(source, "the model", None, shapes)
        return graphs, _origin("onnx", source.SerializeToString(deterministic=True))
    if isinstance(source, bytes):
        return _import_content(source, "the model", None, shapes)
    if isinstance(source, str | os.PathLike):
        if os.path.isdir(source):
            raise Error(f"'{source}' is a folder, such as a SavedModel or a checkpoint", _EXPORT)
        with reading(source) as file:
            content = file.read()
        return _import_content(content, f"'{source}'", Path(source), shapes)
    raise Error(f"a model is a path, bytes or an onnx.ModelProto, not {type(source).__name__}")


def _import_content(
    content: bytes, label: str, path: Path | None, shapes: Shapes
) -> tuple[list[Graph], dict[str, str]]:
    if not content:
        raise Error(f"{label} is empty")
    for known in _FORMATS:
        if known.matches(content):
            return known.read(content, path and path.parent, shapes), _origin(known.name, content)
    for offset, mark, kind, remedy in _FOREIGN:
        if content.startswith(mark, offset):
            raise Error(f"{label} is {kind}", remedy)
    graphs = _import_onnx(_parse_onnx(content, label), label, path, shapes)
    return graphs, _origin("onnx", content)


def _origin(format_name: str, content: bytes) -> dict[str, str]:
    return {"format": format_name, "sha256": hashlib.sha256(content).hexdigest()}


def _import_onnx(
    model: onnx.ModelProto, label: str, path: Path | None, shapes: Shapes
) -> list[Graph]:
    if not model.graph.output:
        raise Error(f"{label} has no outputs")
    return [import_onnx(model, path, shapes)]


def _parse_onnx(content: bytes, label: str) -> onnx.ModelProto:
    try:
        model = onnx.load_model_from_string(content)
    except (DecodeError, UnicodeDecodeError, RecursionError):
        model = onnx.ModelProto()
    if not model.HasField("graph") or not model.opset_import:
        raise Error(f"{label} is not an ONNX, TFLite or MindIR model, or is truncated or damaged")
    return model
