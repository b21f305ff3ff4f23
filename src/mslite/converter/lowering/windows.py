"""Where the cells of a sliding window lie, as tables [positions, cells] that gathers can follow."""

from collections.abc import Sequence
from functools import reduce

from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.terms import Term, size_term, total


def dense_strides(shape: Sequence[Dim]) -> list[Dim]:
    return [dims.product(shape[axis + 1 :]) for axis in range(len(shape))]


def padding_before(window: ops.Window, axis: int, size: Dim, cells: Dim, positions: Dim) -> Dim:
    if window.padding == ops.Padding.EXPLICIT:
        return window.pads[axis]
    reach = (positions - 1) * window.strides[axis] + (cells - 1) * window.dilations[axis] + 1
    return (dims.maximum(reach - size, 0) + int(window.padding == ops.Padding.SAME_LOWER)) // 2


def window_coordinates(
    build: Builder,
    window: ops.Window,
    sizes: Sequence[Dim],
    kernel: Sequence[Dim],
    positions: Sequence[Dim],
) -> list[Term]:
    """For each axis, the int64 coordinate of every cell. Those in the padding lie outside."""
    coordinates = []
    for axis, (at, cell) in enumerate(
        zip(_grid(build, positions), _grid(build, kernel), strict=True)
    ):
        stride, dilation = window.strides[axis], window.dilations[axis]
        before = padding_before(window, axis, sizes[axis], kernel[axis], positions[axis])
        coordinates.append((at * stride - size_term(build, before)).along(0, 2) + cell * dilation)
    return coordinates


def flat_offsets(coordinates: Sequence[Term], sizes: Sequence[Dim]) -> Term:
    """Row-major offsets, or the number of elements for a cell that lies outside."""
    build, pairs = coordinates[0].build, zip(coordinates, sizes, strict=True)
    is_inside = reduce(Term.__and__, (at.within(0, size_term(build, n - 1)) for at, n in pairs))
    strides = (size_term(build, stride) for stride in dense_strides(sizes))
    offsets = total(map(Term.__mul__, coordinates, strides))
    return offsets.where(is_inside, size_term(build, dims.product(sizes)))


def _grid(build: Builder, shape: Sequence[Dim]) -> list[Term]:
    """For each axis, the coordinate of every element in row-major order."""
    counter = size_term(build, dims.product(shape)).count_up()
    return [
        counter / size_term(build, stride) % size_term(build, size)
        for stride, size in zip(dense_strides(shape), shape, strict=True)
    ]
