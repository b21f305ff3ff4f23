"""A graph as an ONNX model: lowered to what ONNX has, simplified, then written node by node."""

from mslite.export.onnx import arithmetic, axes, byte_layers, integers, windows
from mslite.export.onnx.model import OnnxModel, to_onnx

__all__ = ["OnnxModel", "to_onnx"]
