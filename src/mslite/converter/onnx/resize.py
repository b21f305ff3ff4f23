"""Resize and Upsample."""

import math
from enum import Enum
from functools import reduce
from typing import TypeVar

import numpy as np

from mslite._dtypes import DType
from mslite.converter.lowering.resize import (
    Coordinates,
    Interpolation,
    Resampling,
    Rounding,
    Stretch,
    resize,
)
from mslite.converter.node_errors import NodeError, normal_axis
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.graph import Value
from mslite.ir.terms import Term, size_term

E = TypeVar("E", bound=Enum)
Region = tuple[Term, Term] | None
# A scale with a small power of two below it multiplies exactly, so a dynamic size stays a formula.
_MAX_EXACT_DENOMINATOR = 64


def choice(node: OnnxNode, name: str, default: str, options: type[E]) -> E:
    """An attribute that names a member of `options`."""
    given = node.attribute(name, default)
    # Older opsets count the axes in the name of an interpolation.
    key = given.upper().removeprefix("BI").removeprefix("TRI")
    if key not in options.__members__:
        raise NodeError(f"the {name} '{given}' is not supported")
    return options[key]


@importer("Resize", "Upsample")
def resize_node(build: Builder, node: OnnxNode) -> Value:
    x, interpolation = node[0], choice(node, "mode", "nearest", Interpolation)
    if node.op_type == "Upsample" or node.opset < 11:
        listed = node.attribute("scales", None)
        factors = node[1] if listed is None else build.constant(listed, DType.FLOAT32)
        # These opsets state no rounding. This is what their tests and their runtimes do.
        how = Resampling(interpolation, Coordinates.ASYMMETRIC, Rounding.CEIL_WHEN_SHRINKING)
        stretches = _by_scales(build, x.shape, factors, [None] * x.rank)
        return resize(build, x, dict(enumerate(stretches)), how)

    how = Resampling(
        interpolation,
        choice(node, "coordinate_transformation_mode", "half_pixel", Coordinates),
        choice(node, "nearest_mode", "round_prefer_floor", Rounding),
        node.attribute("cubic_coeff_a", -0.75),
        bool(node.attribute("exclude_outside", 0)),
        bool(node.attribute("antialias", 0)),
        node.attribute("extrapolation_value", 0.0),
    )
    axes = [normal_axis(axis, x.rank) for axis in node.attribute("axes", None) or range(x.rank)]
    old, policy = tuple(x.shape[a] for a in axes), node.attribute("keep_aspect_ratio_policy", "")
    roi, scales, sizes = (_unless_empty(node.optional(index)) for index in (1, 2, 3))
    is_cropped = how.coordinates == Coordinates.TF_CROP_AND_RESIZE
    regions = _regions(build, roi if is_cropped else None, len(axes))
    if sizes:
        stretches = _by_sizes(build, old, sizes, regions, policy or "stretch")
    elif scales:
        stretches = _by_scales(build, old, scales, regions)
    else:
        raise NodeError("it has neither scales nor sizes")
    return resize(build, x, dict(zip(axes, stretches, strict=True)), how)


def _unless_empty(vector: Value | None) -> Value | None:
    return None if vector is None or vector.type.size == 0 else vector


def _elements(build: Builder, vector: Value, count: int) -> list[Term]:
    """Exporters join constants for the batch and the channels to what they compute for the rest."""
    node = vector.producer
    first = node.operands[0] if node and isinstance(node.op, ops.Concat) else vector
    known = np.empty(0) if first.data is None else first.data.ravel()
    whole = Term(build, vector).reshape(count)
    return [
        Term(build, build.constant(known[i : i + 1]))
        if i < len(known)
        else whole.slice(0, i, i + 1)
        for i in range(count)
    ]


def _known(term: Term) -> float | None:
    return None if term.value.data is None else float(term.value.data.item())


def _regions(build: Builder, roi: Value | None, count: int) -> list[Region]:
    if roi is None:
        return [None] * count
    ends = _elements(build, roi, 2 * count)
    return [
        None
        if (_known(start), _known(end)) == (0, 1)
        else (start.cast(DType.FLOAT64), end.cast(DType.FLOAT64))
        for start, end in zip(ends[:count], ends[count:], strict=True)
    ]


def _by_scales(
    build: Builder, old: tuple[Dim, ...], scales: Value, regions: list[Region]
) -> list[Stretch]:
    stretches = []
    for size, scale, region in zip(old, _elements(build, scales, len(old)), regions, strict=True):
        known, wide = _known(scale), scale.cast(DType.FLOAT64)
        if known is not None and not 0 < known < 2**31:
            raise NodeError(f"the scale {known} is out of range")
        length = None if region or known is None else _scaled_size(size, known)
        if length is not None:
            stretches.append(Stretch(length, None if known == 1 else (wide, wide.like(1))))
            continue
        extent = size_term(build, size).cast(DType.FLOAT32) * scale
        if region:
            extent *= (region[1] - region[0]).cast(DType.FLOAT32)
        stretches.append(Stretch(extent.floor().value, (wide, wide.like(1)), region))
    return stretches


def _scaled_size(size: Dim, scale: float) -> Dim | None:
    numerator, denominator = scale.as_integer_ratio()
    if denominator <= _MAX_EXACT_DENOMINATOR:
        return size * numerator // denominator
    # In float32, as shape inference has it: 10 * 0.7 is 7, though the stored 0.7 is a little less.
    return math.floor(np.float32(size) * np.float32(scale)) if isinstance(size, int) else None


def _by_sizes(
    build: Builder, old: tuple[Dim, ...], sizes: Value, regions: list[Region], policy: str
) -> list[Stretch]:
    terms = _elements(build, sizes, len(old))
    if policy == "stretch":
        listed = sizes.type.contents or [None] * len(old)
        return [
            Stretch(term.value if size is None else size, region=region)
            for size, term, region in zip(listed, terms, regions, strict=True)
        ]
    if policy not in ("not_larger", "not_smaller"):
        raise NodeError(f"the keep_aspect_ratio_policy '{policy}' is not supported")

    def pick(a: tuple[Term, Term], b: tuple[Term, Term]) -> tuple[Term, Term]:
        left, right = a[0] * b[1], b[0] * a[1]
        is_first = left < right if policy == "not_larger" else right < left
        return a[0].where(is_first, b[0]), a[1].where(is_first, b[1])

    before = [size_term(build, size) for size in old]
    top, bottom = reduce(pick, zip(terms, before, strict=True))
    scale = top.cast(DType.FLOAT64), bottom.cast(DType.FLOAT64)
    return [
        Stretch(((2 * top * size + bottom) / (2 * bottom)).value, scale, region)  # Halves go up.
        for size, region in zip(before, regions, strict=True)
    ]
