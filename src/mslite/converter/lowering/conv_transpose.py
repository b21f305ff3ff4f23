"""Transposed convolution, as one ordinary convolution and a depth-to-space.

Input `i` and cell `k` of the window meet at `i * stride + k * dilation`. The results with one
remainder by the stride, a phase, are an ordinary convolution by some of the cells, so each phase
gets filters of its own and no zeros go between the input's elements.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mslite.errors import Error
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.graph import Node, Precomputed, Value
from mslite.ir.types import Array

# Strides and dilations cost a file nothing, yet they multiply the weights.
_MAX_ADDED_WEIGHTS = 1 << 26


@dataclass(frozen=True)
class _Axis:
    cells: int
    stride: int
    dilation: int

    @property
    def reach(self) -> int:
        """How many inputs before its own a result depends on."""
        return (self.cells - 1) * self.dilation // self.stride

    @property
    def spacing(self) -> int:
        """The dilation of the ordinary convolution."""
        return self.dilation // self.stride if self.dilation % self.stride == 0 else 1

    @property
    def taps(self) -> int:
        return self.reach // self.spacing + 1

    def sources(self) -> Array:
        """For each phase and tap, the cell of the window that it holds, or -1."""
        table, cells = np.full((self.stride, self.taps), -1), np.arange(self.cells)
        back, phase = np.divmod(cells * self.dilation, self.stride)
        table[phase, (self.reach - back) // self.spacing] = cells
        return table


def full_length(size: Dim, cells: Dim, stride: int, dilation: int = 1) -> Dim:
    """The length of a transposed convolution of which nothing is cropped."""
    return (size - 1) * stride + (cells - 1) * dilation + 1


def conv_transpose(
    build: Builder,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    strides: Sequence[int],
    starts: Sequence[Dim],
    lengths: Sequence[Dim],
    dilations: Sequence[int] | None = None,
    groups: int = 1,
) -> Value:
    """Spreads [batch, *spatial, channels] by weights [channels, *window, filters / groups].

    Along each axis the result is `lengths` elements of the full one, from `starts` (0 or more) on.
    Any that lie past its end hold the bias alone.
    """
    axes = _checked_axes(build, x, weight, strides, dilations or [1] * len(strides), groups)
    before, after, offsets = [], [], []
    for axis, size, start, length in zip(axes, x.shape[1:-1], starts, lengths, strict=True):
        # Positions that are cropped whole need not be computed.
        skipped = min(start // axis.stride, axis.reach) if isinstance(start, int) else 0
        excess = start + length - size * axis.stride
        before.append(axis.reach - skipped)
        after.append((dims.maximum(excess, 0) + axis.stride - 1) // axis.stride)
        offsets.append(start - skipped * axis.stride)
    if not all(isinstance(amount, int) for amount in after):
        x = build(
            ops.Pad(), x, build.sizes([0] * x.rank + [0, *after, 0]), build.constant(0, x.dtype)
        )
        after = [0] * len(axes)
    # Depthwise, it stays so if each phase gets a copy of the channels, which is far faster than
    # groups of one input and a few filters.
    is_depthwise = weight.shape[0] == groups > 1 and weight.shape[-1] == 1
    if is_depthwise:
        x = _repeated(build, x, 1, math.prod(strides))
    op = ops.Conv(
        strides=(1,) * len(axes),
        dilations=tuple(axis.spacing for axis in axes),
        pads=(*before, *(amount for amount in after if isinstance(amount, int))),
        groups=groups * math.prod(strides) if is_depthwise else groups,
    )
    blocks = 1 if is_depthwise else groups  # Each block of filters holds every phase.
    bias = bias and _repeated(build, bias, blocks, math.prod(strides))
    phases = build(op, x, _phase_weights(build, weight, axes, groups, is_depthwise), bias)
    y = _interleave(build, phases, strides, blocks)
    if tuple(lengths) == y.shape[1:-1]:
        return y
    stops = [offset + length for offset, length in zip(offsets, lengths, strict=True)]
    bounds = build.sizes(offsets), build.sizes(stops), build.sizes([1] * len(axes))
    return build(ops.Slice(axes=tuple(range(1, y.rank - 1))), y, *bounds)


def _checked_axes(
    build: Builder,
    x: Value,
    weight: Value,
    strides: Sequence[int],
    dilations: Sequence[int],
    groups: int,
) -> list[_Axis]:
    def require(condition: bool, cause: str) -> None:
        if not condition:
            raise Error(
                f"ConvTranspose '{build.source}': {cause} (inputs: {x.type}, {weight.type})"
            )

    sizes = [size for size in weight.shape if isinstance(size, int) and size > 0]
    require(len(sizes) == weight.rank, "the weights need a static shape that is not empty")
    require(
        3 <= x.rank == weight.rank == len(strides) + 2 == len(dilations) + 2 <= 5,
        "it takes one to three spatial axes, with a stride and a dilation for each",
    )
    require(min(*strides, *dilations) > 0, "strides and dilations must be positive")
    require(groups > 0 and sizes[0] % groups == 0, f"the channels do not make {groups} groups")
    axes = list(map(_Axis, sizes[1:-1], strides, dilations))
    count = sizes[0] * sizes[-1] * math.prod(axis.stride * axis.taps for axis in axes)
    require(count <= 8 * math.prod(sizes) + _MAX_ADDED_WEIGHTS, "the strides are too long")
    return axes


def _repeated(build: Builder, x: Value, blocks: int, times: int) -> Value:
    """`x` with each of some equal blocks of its last axis repeated."""
    *outer, width = x.shape
    y = build.reshape(x, (*outer, blocks, 1, width // blocks))
    y = build(ops.Expand(), y, build.sizes([times, 1]))
    return build.reshape(y, (*outer, width * times))


def _phase_weights(
    build: Builder, weight: Value, axes: list[_Axis], groups: int, is_phase_first: bool
) -> Value:
    """Weights [group * phase * filter, *taps, channels / groups], or with the phase first."""
    window, taps = [axis.cells for axis in axes], [axis.taps for axis in axes]
    cells, rank = math.prod(window), len(axes)
    # Index -1 of each axis finds the padding, which names the zero that follows the real cells.
    numbers = np.pad(np.arange(cells).reshape(window), (0, 1), constant_values=cells)
    table = numbers[np.ix_(*(axis.sources().ravel() for axis in axes))]
    table = table.reshape([n for axis in axes for n in (axis.stride, axis.taps)])
    table = table.transpose(*range(0, 2 * rank, 2), *range(1, 2 * rank, 2))
    table = table.reshape(-1, math.prod(taps)).astype(np.int64)

    depth, filters = weight.shape[0] // groups, weight.shape[-1]
    y = build.reshape(weight, (groups, depth, cells, filters))
    y = build(ops.Pad(), y, build.sizes([0] * 6 + [1, 0]), build.constant(0, weight.dtype))
    y = build(ops.Gather(axis=2), y, build.constant(table))
    y = build.transpose(y, (2, 0, 4, 3, 1) if is_phase_first else (0, 2, 4, 3, 1))
    y = build.reshape(y, (groups * len(table) * filters, *taps, depth))
    # The passes would not fold this: it makes a large constant larger.
    return (
        Precomputed(y.type, data=_evaluated(y), steps=_steps(y))
        if _is_rearranged_constant(y)
        else y
    )


def _is_rearranged_constant(x: Value) -> bool:
    moves = (ops.Reshape, ops.Transpose, ops.Pad, ops.Gather, ops.Cast)
    for _ in range(8):  # The steps above, and an importer's own few.
        node = x.producer
        if node is None or not isinstance(node.op, moves):
            break
        if any(other.data is None for other in node.operands[1:]):
            break
        x = node.operands[0]
    return x.data is not None


def _steps(x: Value) -> tuple[Node, ...]:
    return (*_steps(x.producer.operands[0]), x.producer) if x.producer else ()


def _evaluated(x: Value) -> Array:
    if x.producer is None:
        return np.asarray(x.data)
    return np.asarray(x.producer.op.reference(*map(_evaluated, x.producer.operands)))


def _interleave(build: Builder, phases: Value, strides: Sequence[int], groups: int) -> Value:
    """[batch, *positions, group * phase * filter] to [batch, *(position * phase), channels]."""
    if math.prod(strides) == 1:
        return phases
    batch, *positions, width = phases.shape
    rank, filters = len(strides), width // (groups * math.prod(strides))
    # The batch shares an axis with the first positions, which keeps the rank within its limit.
    split = build.reshape(phases, (batch * positions[0], *positions[1:], groups, *strides, filters))
    pairs = [axis for i in range(rank) for axis in (i, rank + 1 + i)]
    y = build.transpose(split, [*pairs, rank, split.rank - 1])
    lengths = [n * stride for n, stride in zip(positions, strides, strict=True)]
    return build.reshape(y, (batch, *lengths, groups * filters))
