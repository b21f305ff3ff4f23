"""A model file as a cell."""

from mslite.train.loading.cell import LoadedCell, load

__all__ = ["LoadedCell", "load"]
