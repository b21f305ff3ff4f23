"""The ONNX importer."""

from mslite.converter.onnx import (
    arithmetic,
    control,
    indexing,
    layers,
    loops,
    movement,
    normalization,
    padding,
    pooling,
    recurrent,
    reduction,
    regions,
    resize,
    sampling,
    scatter,
    sequences,
    signal,
    sorting,
    spatial,
)
from mslite.converter.onnx.importer import import_onnx

__all__ = ["import_onnx"]
_REGISTERED = (
    arithmetic,
    control,
    indexing,
    layers,
    loops,
    movement,
    normalization,
    padding,
    pooling,
    recurrent,
    reduction,
    regions,
    resize,
    sampling,
    scatter,
    sequences,
    signal,
    sorting,
    spatial,
)
