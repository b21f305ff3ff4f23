"""Imports a model, optimizes it, and checks that it still gives the same answers."""

from mslite.converter.custom import register_operator
from mslite.converter.pipeline import convert

__all__ = ["convert", "register_operator"]
