"""Gradients that are zero outside a part of a tensor. Many of them add up without the zeros."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mslite.ir.terms import Term


@dataclass(frozen=True)
class Taken:
    """The gradient of the slices at `indices` along `axis`."""

    dy: Term
    axis: int
    indices: Term


@dataclass(frozen=True)
class Span:
    """The gradient of the slices from `start` up to `stop` along `axis`."""

    dy: Term
    axis: int
    start: int
    stop: int
