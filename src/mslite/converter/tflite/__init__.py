"""The TFLite importer. Importing a module registers its operators."""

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
