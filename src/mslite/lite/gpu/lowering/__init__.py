"""From nodes to launches, a family of operators a file."""

from mslite.lite.gpu.lowering import attention, layers, movement, programs, reduction, windows
from mslite.lite.gpu.lowering.rules import declines, lower

__all__ = ["declines", "lower"]
