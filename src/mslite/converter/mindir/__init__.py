"""The importer of MindSpore's MindIR. Importing a module registers its operators."""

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
