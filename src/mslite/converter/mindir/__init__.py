"""The importer of MindIR, the format that MindSpore exports."""

from mslite.converter.mindir import (
    arithmetic,
    indexing,
    layers,
    movement,
    reduction,
    structure,
    windows,
)
from mslite.converter.mindir.importer import import_mindir, is_mindir

__all__ = ["import_mindir", "is_mindir"]
_REGISTERED = (arithmetic, indexing, layers, movement, reduction, structure, windows)
