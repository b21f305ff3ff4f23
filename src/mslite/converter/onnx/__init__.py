"""The ONNX importer."""

from mslite.converter.onnx import (
    arithmetic,
    control,
    indexing,
    layers,
    movement,
    recurrent,
    reduction,
    resize,
    scatter,
    sorting,
    spatial,
)
from mslite.converter.onnx.importer import import_onnx

__all__ = ["import_onnx"]
_REGISTERED = (
    recurrent,
    arithmetic,
    control,
    indexing,
    layers,
    movement,
    reduction,
    resize,
    scatter,
    sorting,
    spatial,
)
