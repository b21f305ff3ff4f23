"""Recorded samples with their golden answers, and checking a model against them."""

from mslite.replay.checking import Result, check
from mslite.replay.recording import record
from mslite.replay.sets import ReplaySet

__all__ = ["ReplaySet", "Result", "check", "record"]
