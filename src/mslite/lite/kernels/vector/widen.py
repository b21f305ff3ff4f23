"""Widening stored fields to floats: by rows, for `Widen` and `Gather`, or into a panel."""

from mslite._dtypes import DType
from mslite.ir.operators.compressed import GROUP_MULTIPLE, WORD_BITS, Widen
from mslite.ir.operators.indexing import Gather
from mslite.lite.kernels.abi import Fault, Node, Tensor
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, attributes_of
from mslite.lite.kernels.language.memory import (
    Bytes,
    Floats,
    Int32s,
    Ints,
    UInt16s,
    copy_bytes,
    local,
    zero_bytes,
)
from mslite.lite.kernels.language.narrow import (
    half_fields,
    integer_field,
    interleave,
    load_halves,
    load_int4s,
    load_int8s,
)
from mslite.lite.kernels.language.simd import LANES, Vec, fma, load, prefetch, splat, store
from mslite.lite.kernels.scalar.compressed import (
    Stored,
    describe,
    find_stored,
    fits_factors,
    gives_weights,
    has_words,
    is_constant,
    new_stored,
    show_as_floats,
    show_as_stored,
)
from mslite.lite.kernels.scalar.indexing import GatherAttributes, accepts_gather, plan_gather
from mslite.lite.kernels.scalar.planning import ceil_div, divide_work, last_size, share
from mslite.lite.kernels.vector.columns import transpose_strided
from mslite.lite.kernels.vector.lanes import load_first, store_first

WidenAttributes = attributes_of(Widen)
PAIR = 2 * LANES
_GATHER_BYTES, _GATHER_INPUTS = GatherAttributes.size_bytes, 2
_LINE_BYTES = 64
# A panel is made in pieces of at most this depth, whose words and factors are turned on the stack.
_PIECE, _PIECE_WORDS = 384, 96
_PIECE_GROUPS = _PIECE // GROUP_MULTIPLE + 1
_new_words = local(Floats, _PIECE_WORDS * LANES)
_new_factors = local(Floats, _PIECE_GROUPS * LANES)
_new_factor_rows = local(Floats, _PIECE_GROUPS * LANES + LANES)
_new_pair, _new_halves = local(Floats, PAIR), local(UInt16s, LANES)


@routine
def is_valid(stored: Stored) -> bool:
    op = WidenAttributes(stored.attributes)
    if op.bits not in (4, 8, 16) or op.group < 0 or op.group % GROUP_MULTIPLE:
        return False
    groups = ceil_div(stored.depth, group_size(stored))
    fits = fits_factors(stored, stored.second, groups) and fits_factors(
        stored, stored.third, groups
    )
    return fits and has_words(stored, op.bits)


@inline
def group_size(stored: Stored) -> int:
    group = WidenAttributes(stored.attributes).group
    return group if 0 < group < stored.depth else stored.depth


@inline
def load_factors(factors: Tensor, index: int, omitted: float) -> Vec:
    """The scales or zeros from `index` on, as far as the tensor goes."""
    if not factors:
        return splat(omitted)
    if factors.dtype == DType.FLOAT32:
        return load_first(Floats(factors.data) + index, factors.size - index)
    if index + LANES <= factors.size:
        return load_halves(factors.data + 2 * index)
    return _last_halves(factors, index)


@inline
def _last_halves(factors: Tensor, index: int) -> Vec:
    halves = _new_halves()
    zero_bytes(halves, 2 * LANES)
    copy_bytes(halves, factors.data + 2 * index, 2 * (factors.size - index))
    return load_halves(Bytes(halves))


@routine
def read_factors(factors: Tensor, first: int, count: int, omitted: float, target: Floats) -> None:
    """Writes whole vectors."""
    for i in range(0, count, LANES):
        store(target + i, load_factors(factors, first + i, omitted))


@inline
def load_pair(source: Bytes, bits: int) -> tuple[Vec, Vec]:
    """Two vectors of fields. With 4 bits, they are the even fields and the odd ones."""
    if bits == 4:
        return load_int4s(source)
    if bits == 8:
        return load_int8s(source), load_int8s(source + LANES)
    return load_halves(source), load_halves(source + 2 * LANES)


@routine
def widen_row(stored: Stored, row: int, first: int, target: Floats) -> None:
    """A row's weights from `first`, which is even, to its end."""
    bits, count, tail = WidenAttributes(stored.attributes).bits, stored.depth - first, _new_pair()
    start = stored.words.data + (4 * row * last_size(stored.words) + first * bits // 8)
    for k in range(0, count, PAIR):
        source = start + k * bits // 8
        if count - k < PAIR:
            zero_bytes(tail, 4 * PAIR)
            copy_bytes(tail, source, ceil_div((count - k) * bits, 8))
            source = Bytes(tail)
        a, b = load_pair(source, bits)
        if bits == 4:
            a, b = interleave(a, b)
        store_first(target + k, a, count - k)
        store_first(target + (k + LANES), b, max(count - k - LANES, 0))
    size = group_size(stored)
    groups, scale, zero = ceil_div(stored.depth, size), _new_pair(), _new_pair()
    for group in range(first // size, groups):
        store(scale, load_factors(stored.second, row * groups + group, 1.0))
        store(zero, load_factors(stored.third, row * groups + group, 0.0))
        stop = min((group + 1) * size - first, count)
        for k in range(max(group * size - first, 0), stop, LANES):
            weights = (load_first(target + k, stop - k) - zero[0]) * scale[0]
            store_first(target + k, weights, stop - k)


@routine
def _turn_factors(
    factors: Tensor, first: int, rows: int, count: int, omitted: float, target: Floats
) -> None:
    """A vector for each of `count` groups from the element `first` on, with a row in each lane."""
    if not factors or last_size(factors) == 1:
        store(target, load_factors(factors, first, omitted))
        for group in range(1, count):
            store(target + group * LANES, splat(omitted))
        return
    staged = _new_factor_rows()
    for lane in range(rows):
        for i in range(0, count, LANES):
            some = load_factors(factors, first + lane * last_size(factors) + i, omitted)
            store(staged + (lane * _PIECE_GROUPS + i), some)
    transpose_strided(staged, _PIECE_GROUPS, rows, max(count, 4), target)


@inline
def _widen_word(
    word: Vec, bits: int, count: int, scale: Vec, offset: Vec, target: Floats, stride: int
) -> None:
    for i in range(WORD_BITS // bits):
        if i < count:
            field = half_fields(word)[i % 2] if bits == 16 else integer_field(word, i, bits)
            store(target + i * stride, fma(field, scale, offset))


@inline
def _widen_lanes(
    stored: Stored, bits: int, row: int, rows: int, k: int, stop: int, target: Floats, stride: int
) -> None:
    words, scales, zeros = _new_words(), _new_factors(), _new_factors()
    size, fields, row_words = group_size(stored), WORD_BITS // bits, last_size(stored.words)
    groups, group = (1, 0) if size == stored.depth else (ceil_div(stored.depth, size), k // size)
    while k < stop:
        end = min(k + min(_PIECE, _PIECE_WORDS * fields), stop)
        source = Floats(stored.words.data) + (row * row_words + k // fields)
        transpose_strided(source, row_words, rows, ceil_div(end - k, fields), words)
        # A later panel's words, which arrive while this one is multiplied.
        for line in range(0, (end - k) * bits // 8, _LINE_BYTES):
            for lane in range(LANES):
                prefetch(Bytes(source + (lane + 2 * stride) * row_words) + line)
        count = 1 if groups == 1 else (end - 1) // size - group + 1
        _turn_factors(stored.second, row * groups + group, rows, count, 1.0, scales)
        _turn_factors(stored.third, row * groups + group, rows, count, 0.0, zeros)
        word = words
        for at in range(0, count * LANES, LANES):
            scale, last = load(scales + at), min((group + 1) * size, end)
            offset = load(zeros + at) * scale * -1.0
            while k + fields <= last:
                _widen_word(load(word), bits, fields, scale, offset, target, stride)
                word, target, k = word + LANES, target + fields * stride, k + fields
            if k < last:
                _widen_word(load(word), bits, last - k, scale, offset, target, stride)
                k = last
            group += int(k == (group + 1) * size)


@routine
def widen_panel(stored: Stored, row: int, rows: int, k: int, depth: int, panel: Floats) -> None:
    """The panel of `gemm.py` for some rows, from a multiple of 8, `k`, on.

    The words are transposed before they are widened, which spares most of the shuffles.
    """
    bits, width = WidenAttributes(stored.attributes).bits, ceil_div(rows, LANES) * LANES
    for lane in range(0, rows, LANES):
        first, count, target = row + lane, min(rows - lane, LANES), panel + lane
        if bits == 4:
            _widen_lanes(stored, 4, first, count, k, k + depth, target, width)
        elif bits == 8:
            _widen_lanes(stored, 8, first, count, k, k + depth, target, width)
        else:
            _widen_lanes(stored, 16, first, count, k, k + depth, target, width)


@routine
def plan_whole(node: Node) -> int:
    stored = Stored(node.state)
    if not find_stored(stored, node, 0, 0, 1) or not is_valid(stored):
        return Fault.INVALID
    describe(stored, node.outputs[0])
    divide_work(node, stored.rows, stored.depth)
    return Fault.NONE


@routine
def run_whole(node: Node, task: int, scratch: Bytes) -> None:
    stored = Stored(node.state)
    first, stop = share(node, task, stored.rows)
    for row in range(first, stop):
        widen_row(stored, row, 0, Floats(node.outputs[0].data) + row * stored.depth)


@routine
def accepts_lookup(node: Node) -> bool:
    stored = new_stored()
    if not find_stored(stored, node, _GATHER_BYTES, 0, _GATHER_INPUTS) or not is_constant(stored):
        return False
    count = show_as_floats(node, stored, 0, _GATHER_INPUTS)
    fits = accepts_gather(node) and GatherAttributes(node.attributes).axis == 0
    show_as_stored(node, stored, 0, count)
    return fits and is_valid(stored)


@routine
def plan_lookup(node: Node) -> int:
    stored = Stored(node.state)
    find_stored(stored, node, _GATHER_BYTES, 0, _GATHER_INPUTS)
    count = show_as_floats(node, stored, 0, _GATHER_INPUTS)
    fault = plan_gather(node)
    show_as_stored(node, stored, 0, count)
    return fault


@routine
def run_lookup(node: Node, task: int, scratch: Bytes) -> None:
    stored, indices = Stored(node.state), node.inputs[1]
    first, stop = share(node, task, indices.size)
    for at in range(first, stop):
        row = Ints(indices.data)[at] if indices.dtype == DType.INT64 else Int32s(indices.data)[at]
        if not -stored.rows <= row < stored.rows:
            node.fault = Fault.INDEX
            return
        target = Floats(node.outputs[0].data) + at * stored.depth
        widen_row(stored, row + stored.rows if row < 0 else row, 0, target)


widen = Kernel(Widen, gives_weights, plan_whole, run_whole, Stored)
gather_widening = Kernel(Gather, accepts_lookup, plan_lookup, run_lookup, Stored, absorbs=Widen)
