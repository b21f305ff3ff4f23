"""TFLite's operators that only rearrange elements. Quantized ones move as they are stored."""

import itertools

import numpy as np

from mslite.converter.lowering import quantized
from mslite.converter.node_errors import NodeError, normal_axis
from mslite.converter.tflite.node import TfliteNode, importer, with_axis, without_axes
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.graph import Value
from mslite.ir.terms import Term, join, size_term

_OPEN_END = 2**31 - 1


def _moved(node: TfliteNode, index: int = 0) -> Term:
    return Term(node.build, node.stored(index))


def _element(vector: Term, index: int) -> Term:
    return vector.slice(0, index, index + 1)


def _axis_input(node: TfliteNode, index: int, rank: int) -> int:
    return normal_axis(node.integers(index)[0], rank)


@importer("SHAPE")
def shape(build: Builder, node: TfliteNode) -> Value:
    return build.cast(build(ops.Shape(), node.stored(0)), node.outputs[0].dtype)


@importer("RANK")
def rank(build: Builder, node: TfliteNode) -> Value:
    return build.constant(node.stored(0).rank, node.outputs[0].dtype)


@importer("RESHAPE")
def reshape(build: Builder, node: TfliteNode) -> Value:
    if node.has(1) and node.stored(1).rank == 1:
        return _moved(node).apply(ops.Reshape(), node.vector(1)).value
    listed = node.options["new_shape"]  # Old converters write a scalar's shape as [0].
    return build(ops.Reshape(), node.stored(0), build.sizes([] if listed == [0] else listed))


@importer("SQUEEZE")
def squeeze(build: Builder, node: TfliteNode) -> Value:
    x = node.stored(0)
    axes = [normal_axis(axis, x.rank) for axis in node.options["squeeze_dims"]]
    return without_axes(build, x, axes or [axis for axis, n in enumerate(x.shape) if n == 1])


@importer("EXPAND_DIMS")
def expand_dims(build: Builder, node: TfliteNode) -> Value:
    return with_axis(build, node.stored(0), _axis_input(node, 1, node.stored(0).rank + 1))


@importer("TRANSPOSE")
def transpose(build: Builder, node: TfliteNode) -> Value:
    x = node.stored(0)
    return build.transpose(x, [normal_axis(axis, x.rank) for axis in node.integers(1)])


@importer("BROADCAST_TO")
def broadcast_to(build: Builder, node: TfliteNode) -> Value:
    return _moved(node).apply(ops.Expand(), node.vector(1)).value


@importer("BROADCAST_ARGS")
def broadcast_args(build: Builder, node: TfliteNode) -> Value:
    vectors = [node.vector(index) for index in range(2)]
    lengths = [len(ops.listed_sizes(vector.value.type)) for vector in vectors]
    a, b = (
        join([Term(build, build.sizes([1] * (max(lengths) - length))), vector], 0)
        for vector, length in zip(vectors, lengths, strict=True)
    )
    return a.apply(ops.BroadcastSize(), b).cast(node.outputs[0].dtype).value


@importer("FILL")
def fill(build: Builder, node: TfliteNode) -> Value:
    return _moved(node, 1).apply(ops.Expand(), node.vector(0)).value


@importer("ZEROS_LIKE")
def zeros_like(build: Builder, node: TfliteNode) -> Value:
    x = node.stored(0)
    return build(ops.Expand(), build.constant(0, x.dtype), build(ops.Shape(), x))


@importer("TILE")
def tile(build: Builder, node: TfliteNode) -> Value:
    x, counts = _moved(node), node.vector(1)
    for axis, known in enumerate(ops.listed_sizes(counts.value.type)):
        if known != 1:
            before, after = x.shape[:axis], x.shape[axis + 1 :]
            size, one = x.shape[axis], size_term(build, 1)
            rows = x.reshape(dims.product(before), 1, size * dims.product(after))
            rows = rows.apply(ops.Expand(), join([one, _element(counts, axis), one], 0))
            x = rows.reshape(*before, size * rows.shape[1], *after)
    return x.value


@importer("CONCATENATION")
def concatenation(build: Builder, node: TfliteNode) -> Value:
    parts, to = [], node.outputs[0].grid
    for index in range(node.input_count):
        part, grid = node.stored(index), node.tensor(index).grid
        parts.append(quantized.regrid(build, part, grid, to, node.clip) if grid and to else part)
    y = build(ops.Concat(axis=normal_axis(node.options["axis"], parts[0].rank)), *parts)
    return y if to else node.activate(Term(build, y)).value


@importer("PACK")
def pack(build: Builder, node: TfliteNode) -> Value:
    axis = normal_axis(node.options["axis"], node.stored(0).rank + 1)
    parts = [with_axis(build, node.stored(index), axis) for index in range(node.input_count)]
    return build(ops.Concat(axis=axis), *parts)


@importer("UNPACK")
def unpack(build: Builder, node: TfliteNode) -> list[Value]:
    x = node.stored(0)
    op = ops.Gather(axis=normal_axis(node.options["axis"], x.rank))
    return [build(op, x, build.constant(np.int64(index))) for index in range(len(node.outputs))]


@importer("SPLIT")
def split(build: Builder, node: TfliteNode) -> list[Value]:
    x, count = _moved(node, 1), len(node.outputs)
    axis = _axis_input(node, 0, x.rank)
    part = x.shape[axis] // count
    return [x.slice(axis, part * index, part * (index + 1)).value for index in range(count)]


@importer("SPLIT_V")
def split_v(build: Builder, node: TfliteNode) -> list[Value]:
    x, lengths = _moved(node), node.vector(1)
    axis = _axis_input(node, 2, x.rank)
    # The one length of -1 takes what the others leave.
    rest = size_term(build, x.shape[axis]) - 1
    for index in range(len(node.outputs)):
        rest -= _element(lengths, index)
    parts, start, one = [], size_term(build, 0), size_term(build, 1)
    for index in range(len(node.outputs)):
        length = _element(lengths, index)
        stop = start + rest.where(length < 0, length)
        parts.append(x.apply(ops.Slice(axes=(axis,)), start, stop, one).value)
        start = stop
    return parts


@importer("SLICE")
def slice_node(build: Builder, node: TfliteNode) -> Value:
    x, starts, lengths = _moved(node), node.vector(1), node.vector(2)
    stops = (starts + lengths).where(lengths >= 0, _OPEN_END)
    steps = Term(build, build.sizes([1] * x.rank))
    return x.apply(ops.Slice(axes=tuple(range(x.rank))), starts, stops, steps).value


@importer("STRIDED_SLICE")
def strided_slice(build: Builder, node: TfliteNode) -> Value:
    x, (starts, stops, steps) = _moved(node), map(node.vector, range(1, 4))
    count, options = len(ops.listed_sizes(starts.value.type)), node.options
    stops = starts + stops if options["offset"] else stops

    def is_set(mask: str, entry: int) -> bool:
        return bool(options[f"{mask}_mask"] >> entry & 1)

    axis, cuts, picks = 0, {}, {}
    for entry in range(count):
        start, stop, step = (_element(vector, entry) for vector in (starts, stops, steps))
        if is_set("ellipsis", entry):
            later = sum(not is_set("new_axis", other) for other in range(entry + 1, count))
            axis = x.rank - later
            continue
        if is_set("new_axis", entry):
            x = Term(build, with_axis(build, x.value, axis))
        elif is_set("shrink_axis", entry):
            picks[axis] = size_term(build, 0) if is_set("begin", entry) else start
        else:
            start = step.like(0).where(step > 0, -1) if is_set("begin", entry) else start
            if is_set("end", entry):
                stop = step.like(_OPEN_END).where(step > 0, -_OPEN_END)
            cuts[axis] = start, stop, step
        axis += 1
    if cuts:
        bounds = (join(column, 0) for column in zip(*cuts.values(), strict=True))
        x = x.apply(ops.Slice(axes=tuple(cuts)), *bounds)
    for axis, index in reversed(picks.items()):
        x = x.take(index.reshape(), axis)
    return x.value


@importer("REVERSE_V2")
def reverse(build: Builder, node: TfliteNode) -> Value:
    x = node.stored(0)
    axes = tuple(normal_axis(axis, x.rank) for axis in node.integers(1))
    bounds = (build.sizes([bound] * len(axes)) for bound in (-1, -_OPEN_END, -1))
    return build(ops.Slice(axes=axes), x, *bounds)


def _amounts(node: TfliteNode, index: int) -> Term:
    """A list of (before, after) pairs as every before, then every after."""
    pairs = node.vector(index)
    size = pairs.size
    return pairs.reshape(size // 2, 2).transpose(1, 0).reshape(size)


def _real_zero(node: TfliteNode) -> Term:
    grid = node.outputs[0].grid
    return _moved(node).like(grid.zero if grid else 0)


@importer("PAD", "PADV2")
def pad(build: Builder, node: TfliteNode) -> Value:
    filler = _moved(node, 2) if node.has(2) else _real_zero(node)
    return _moved(node).apply(ops.Pad(), _amounts(node, 1), filler).value


@importer("MIRROR_PAD")
def mirror_pad(build: Builder, node: TfliteNode) -> Value:
    x, amounts, repeated = _moved(node), node.vector(1), int(bool(node.options["symmetric"]))
    for axis, size in enumerate(x.shape):
        before, after = (_element(amounts, 2 * axis + side) for side in range(2))
        if (before + after).value.type.known_integers() != [0]:
            last = size_term(build, size - 1)
            at = (before + last + after + 1).count_up() - before
            at = (-at - repeated).where(at < 0, (last * 2 + repeated - at).where(at > last, at))
            x = x.take(at, axis)
    return x.value


@importer("SPACE_TO_DEPTH")
def space_to_depth(build: Builder, node: TfliteNode) -> Value:
    x, block = _moved(node), node.options["block_size"]
    batch, height, width, channels = x.shape
    rows, columns = height // block, width // block
    blocks = x.reshape(batch, rows, block, columns, block * channels).transpose(0, 1, 3, 2, 4)
    return blocks.reshape(batch, rows, columns, block * block * channels).value


@importer("DEPTH_TO_SPACE")
def depth_to_space(build: Builder, node: TfliteNode) -> Value:
    x, block = _moved(node), node.options["block_size"]
    batch, height, width, depth = x.shape
    blocks = x.reshape(batch, height, width, block, depth // block).transpose(0, 1, 3, 2, 4)
    return blocks.reshape(batch, height * block, width * block, depth // block // block).value


def _blocks(node: TfliteNode) -> tuple[list[int], Term, list[int]]:
    """The block's sizes, the amounts for every axis, and the order that puts blocks first."""
    blocks, amounts = node.integers(1), _amounts(node, 2)
    count, zero = len(blocks), size_term(node.build, 0)
    if node.stored(0).rank != count + 2 or min(blocks) < 1:
        raise NodeError("the block does not match the input's spatial axes")
    before, after = amounts.slice(0, 0, count), amounts.slice(0, count, 2 * count)
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2)]
    return blocks, join([zero, before, zero, zero, after, zero], 0), order


@importer("SPACE_TO_BATCH_ND")
def space_to_batch(build: Builder, node: TfliteNode) -> Value:
    blocks, amounts, order = _blocks(node)
    x = _moved(node).apply(ops.Pad(), amounts, _real_zero(node))
    batch, *sizes, channels = x.shape
    counts: list[Dim] = [size // block for size, block in zip(sizes, blocks, strict=True)]
    x = x.reshape(batch, *itertools.chain(*zip(counts, blocks, strict=True)), channels)
    return x.transpose(*order).reshape(batch * dims.product(blocks), *counts, channels).value


@importer("BATCH_TO_SPACE_ND")
def batch_to_space(build: Builder, node: TfliteNode) -> Value:
    x, (blocks, amounts, order) = _moved(node), _blocks(node)
    stacked, *counts, channels = x.shape
    batch = stacked // dims.product(blocks)
    x = x.reshape(*blocks, batch, *counts, channels).transpose(*np.argsort(order))
    x = x.reshape(batch, *(n * block for n, block in zip(counts, blocks, strict=True)), channels)
    return x.apply(ops.Pad(), -amounts, 0).value
