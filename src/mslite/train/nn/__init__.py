"""Layers, losses and optimizers."""

from mslite.train.nn.cell import Cell
from mslite.train.nn.schedules import CosineDecay, ExponentialDecay, StepDecay, WarmUp
from mslite.train.nn.update_rules import SGD, Adam, AdamW

__all__ = ["SGD", "Adam", "AdamW", "Cell", "CosineDecay", "ExponentialDecay", "StepDecay", "WarmUp"]
