"""Layers, losses and optimizers."""

from mslite.train.nn.cell import Cell

__all__ = ["Cell"]
