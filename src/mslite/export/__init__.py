"""Writes a cell or a function to a .mir or an ONNX file."""

from mslite.export.pipeline import export

__all__ = ["export"]
