"""Imports a model, optimizes it, and checks that it still gives the same answers."""

from mslite.converter.custom import register_operator

__all__ = ["register_operator"]
