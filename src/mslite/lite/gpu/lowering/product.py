"""Launches the one matrix product that serves MatMul, convolution and their gradients."""

import math
from dataclasses import dataclass, field
from functools import cache

from mslite._dtypes import DType
from mslite.lite.gpu.drivers.driver import Gemm
from mslite.lite.gpu.lowering import tiling
from mslite.lite.gpu.lowering.endings import NO_ENDING, per_channel
from mslite.lite.gpu.lowering.strides import walk
from mslite.lite.gpu.recording import Launch, Recording
from mslite.lite.gpu.source import C_TYPES, Terms, file
from mslite.lite.gpu.tensors import Tensor

_FORMS: Terms = {"MATRIX": "1", "PATCHES": "2", "PATCH_COLUMNS": "3", "COMPRESSED": "4"}
_CACHE_LINE_BYTES = 128


@dataclass
class Side:
    """An operand as lines along the depth. Steps count elements, or rows if it is compressed."""

    tensor: Tensor | None
    matrix_steps: list[int]
    line_step: int = 1
    depth_step: int = 1
    form: str = "MATRIX"
    zero: Tensor | None = None
    terms: Terms = field(default_factory=dict)


@dataclass
class Product:
    """`matrices` products of [rows, depth] by [columns, depth].

    With `is_grouped` they lie side by side in the result, and otherwise one after the other. With
    that or `is_stacked`, each has channels of its own in the ending.
    """

    left: Side
    right: Side
    y: Tensor
    matrices: tuple[int, ...]
    rows: int
    columns: int
    depth: int
    ending: Terms
    is_grouped: bool = False
    is_stacked: bool = False

    @property
    def count(self) -> int:
        return math.prod(self.matrices)

    @property
    def flops(self) -> int:
        return 2 * self.y.size * self.depth

    @property
    def is_integer(self) -> bool:
        return bool(self.left.tensor and self.left.tensor.dtype.is_integer)

    @property
    def row_step(self) -> int:
        return self.columns * (self.count if self.is_grouped else 1)


def multiply(recording: Recording, product: Product) -> Tensor:
    in_halves = recording.in_float16 or product.is_integer  # float16 holds bytes exactly.
    shape = tiling.Shape(product.count, product.rows, product.columns, product.depth)
    is_dense = product.left.depth_step == product.right.depth_step == 1
    if tiling.prefers_library(shape, recording.hardware, in_halves, is_dense) and (
        gemm := _for_library(product, recording.in_float16)
    ):
        return _by_library(recording, product, gemm)
    choice = tiling.choose(shape, recording.hardware, in_halves)
    return by_tiles(recording, product, *choice)


def by_tiles(recording: Recording, product: Product, tile: tiling.Tile, parts: int) -> Tensor:
    part_depth = -(-product.depth // (parts * tile.slab)) * tile.slab
    is_split, y = parts > 1, product.y
    sums = _sums(recording, product, parts) if is_split else y
    code, terms = walk(product.matrices, product.left.matrix_steps, product.right.matrix_steps)
    terms |= _FORMS | _side_terms("left", product.left, product)
    terms |= _side_terms("right", product.right, product) | _ending(product, is_split)
    row_tiles, column_tiles = -(-product.rows // tile.rows), -(-product.columns // tile.columns)
    has_channels = product.is_grouped or product.is_stacked
    terms |= {
        "ROWS": product.rows,
        "COLUMNS": product.columns,
        "DEPTH": product.depth,
        "ROW_TILES": row_tiles,
        "COLUMN_TILES": column_tiles,
        "MATRICES": product.count,
        "y": sums,
        "Result": C_TYPES[sums.dtype],
        "SPLIT": is_split,
        "PART_DEPTH": part_depth,
        "PART_SIZE": y.size,
        "ROW_STEP": product.row_step,
        "MATRIX_STEP": product.columns * (1 if product.is_grouped else product.rows),
        "MATRIX_CHANNELS": product.columns * has_channels,
        "PREFETCH_STEP": str(_prefetch_step(product.right)),
        "HALVES": recording.in_float16 or product.is_integer,
        **tile.terms(),
    }
    forms = product.left.form, product.right.form
    texts = [code, *[file("window")] * ("PATCHES" in forms or "PATCH_COLUMNS" in forms)]
    texts += [file("widen")] * ("COMPRESSED" in forms)
    texts += file("rounding"), file("ending"), _operand("left"), _operand("right"), file("product")
    groups = row_tiles * column_tiles * product.count * parts
    texts += map(file, tile.files)
    recording.launch(tile.name, texts, groups, tile.threads, terms, product.flops)
    return _finish(recording, product, sums, parts) if is_split else y


@cache
def _operand(side: str) -> str:
    return file("operand").replace("side", side).replace("SIDE", side.upper())


def _side_terms(name: str, side: Side, product: Product) -> Terms:
    steps = [product.depth]
    if side.form == "MATRIX":
        steps += side.line_step, *side.matrix_steps
    elif side.form == "PATCHES":
        steps.append(side.terms["GROUP_CHANNELS"])  # type: ignore[arg-type]
    is_dense = side.depth_step == 1 and side.form != "PATCH_COLUMNS"
    terms: Terms = {
        "FORM": side.form,
        "ALIGNED": is_dense and all(step % 4 == 0 for step in steps),
        "LINE_STEP": side.line_step,
        "DEPTH_STEP": side.depth_step,
        "FOUR": f"FOUR_{C_TYPES[side.tensor.dtype]}" if side.tensor else "",
    }
    named = {f"{name.upper()}_{key}": term for key, term in terms.items()}
    return named | {name: side.tensor} | per_channel(f"{name}_zero", side.zero) | side.terms


def _prefetch_step(right: Side) -> int:
    """The elements in a cache line of weights, or 0 if they are not weights."""
    if right.form == "COMPRESSED":
        return 8 * _CACHE_LINE_BYTES // int(str(right.terms["BITS"]))
    if right.tensor and right.tensor.is_constant and right.depth_step == 1 and not right.zero:
        return _CACHE_LINE_BYTES // right.tensor.dtype.numpy.itemsize * (right.form == "MATRIX")
    return 0


def _ending(product: Product, is_postponed: bool = False) -> Terms:
    # Without the ending's terms, many products share the kernel that computes their parts.
    bare: Terms = {"residual": None} if product.is_integer else NO_ENDING
    return (bare if is_postponed else product.ending) | {"INTEGER": product.is_integer}


def _sums(recording: Recording, product: Product, parts: int) -> Tensor:
    dtype = DType.UINT32 if product.is_integer else DType.FLOAT32
    return recording.new([parts, product.y.size], dtype)


def _finish(recording: Recording, product: Product, sums: Tensor, parts: int) -> Tensor:
    stack_step = product.rows * product.columns if product.is_stacked else product.y.size
    terms = _ending(product)
    terms |= {"parts": sums, "y": product.y, "PARTS": parts}
    terms |= {"ROW_STEP": product.row_step, "STACK_STEP": stack_step}
    recording.each("sums", [file("rounding"), file("ending"), file("sums")], product.y.size, terms)
    return product.y


def _for_library(product: Product, in_float16: bool) -> Gemm | None:
    sides = product.left, product.right
    is_plain = all(x.form == "MATRIX" and x.tensor and x.tensor.dtype.is_float for x in sides)
    axes = [axis for axis, size in enumerate(product.matrices) if size > 1]
    if not is_plain or len(axes) > 1 or (product.is_grouped and axes):
        return None
    left, right = (
        (x.matrix_steps[axes[0]] if axes else 0, x.line_step, x.depth_step) for x in sides
    )
    return Gemm(
        product.count, product.rows, product.columns, product.depth, left, right, in_float16
    )


def _by_library(recording: Recording, product: Product, gemm: Gemm) -> Tensor:
    is_bare = all(NO_ENDING.get(key) == term or not term for key, term in product.ending.items())
    is_bare &= all(product.ending[key] == NO_ENDING[key] for key in ("LOW", "HIGH"))
    sums = product.y if is_bare else _sums(recording, product, 1)
    tensors = [x for x in (product.left.tensor, product.right.tensor, sums) if x]
    recording.launches.append(Launch(gemm, 0, tensors, b"", recording.node, product.flops))
    return sums if is_bare else _finish(recording, product, sums, 1)
