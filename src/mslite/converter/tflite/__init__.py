"""The TFLite importer."""

from mslite.converter.tflite import (
    arithmetic,
    control,
    detection,
    indexing,
    layers,
    movement,
    recurrent,
    reduction,
    spatial,
)
from mslite.converter.tflite.importer import import_tflite, is_tflite

__all__ = ["import_tflite", "is_tflite"]
_REGISTERED = (
    arithmetic,
    control,
    detection,
    indexing,
    layers,
    movement,
    recurrent,
    reduction,
    spatial,
)
