"""`mslite.convert`: the converter, with the steps that need samples around it."""

from mslite.conversion.steps import convert

__all__ = ["convert"]
