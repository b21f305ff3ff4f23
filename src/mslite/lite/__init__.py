"""Runs converted models. Importing this package loads NumPy and nothing heavier."""

from mslite.lite._facts import Layer, Memory, Port
from mslite.lite._interpreter import Interpreter
from mslite.lite._model import Model
from mslite.lite._trainer import Score, Trainer

__all__ = ["Interpreter", "Layer", "Memory", "Model", "Port", "Score", "Trainer"]
