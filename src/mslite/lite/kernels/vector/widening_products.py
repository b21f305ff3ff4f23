"""Products that read their weights where the file has them, in 4, 8 or 16 bits.

Many rows share panels that are widened into the cache just before their use. A few rows would not
repay that, and take dot products with the stored fields.
"""

import math

from mslite.ir.operators.compressed import Widen
from mslite.ir.operators.convolution import Conv
from mslite.ir.operators.linear import MatMul
from mslite.lite.kernels.abi import Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel
from mslite.lite.kernels.language.memory import Bytes, Floats, copy_bytes, local
from mslite.lite.kernels.language.narrow import QUAD
from mslite.lite.kernels.language.simd import LANES, Vecs, fma, load, prefetch, splat, store
from mslite.lite.kernels.scalar.compressed import new_stored
from mslite.lite.kernels.scalar.planning import ceil_div, last_size, round_up
from mslite.lite.kernels.vector.activations import activate
from mslite.lite.kernels.vector.columns import transpose_strided
from mslite.lite.kernels.vector.compressed_products import (
    Layer,
    accepts_layer,
    end_vector,
    plan_layer,
    start_block,
)
from mslite.lite.kernels.vector.conv import ConvAttributes
from mslite.lite.kernels.vector.gemm import PANEL, Product, multiply, new_product
from mslite.lite.kernels.vector.lanes import load_first
from mslite.lite.kernels.vector.widen import (
    PAIR,
    WidenAttributes,
    group_size,
    is_valid,
    load_pair,
    read_factors,
    widen_panel,
    widen_row,
)

_FEW_ROWS = 3
# Widened weights of about this size stay in the first-level cache.
_SLAB_DEPTH, _WIDENED_FLOATS = 384, 6144
_PRODUCT_BYTES, _LINE_BYTES, _AHEAD_BYTES = Product.size_bytes, 64, 4096
_new_sums, _new_square = local(Vecs, QUAD), local(Floats, LANES * LANES)
_new_tail = local(Floats, PAIR)


class Widening(Layer):
    """Panels are made for `slab` weights of `width` rows at a time. Dot products have no width."""

    slab: int
    width: int
    row_groups: int


@routine
def accepts_conv(node: Node) -> bool:
    stored = new_stored()
    if not accepts_layer(stored, node, True) or not is_valid(stored):
        return False
    groups = ConvAttributes(node.attributes).groups
    return groups == 1 or stored.rows > groups  # Depthwise convolution has a better kernel.


@routine
def accepts_matmul(node: Node) -> bool:
    stored = new_stored()
    return accepts_layer(stored, node, False) and is_valid(stored)


@routine
def _plan(node: Node, is_conv: bool) -> int:
    fault, layer = plan_layer(node, is_conv), Widening(node.state)
    if fault:
        return fault
    depth, size = layer.stored.depth, group_size(layer.stored)
    if layer.taps == 1 and layer.blocks.rows <= _FEW_ROWS and (size == depth or size % PAIR == 0):
        layer.width, layer.row_groups = 0, ceil_div(depth, size)
        floats = _FEW_ROWS * depth + 2 * LANES * layer.row_groups
    else:
        layer.slab = depth
        if layer.taps == 1:
            layer.slab = round_up(ceil_div(depth, ceil_div(depth, _SLAB_DEPTH)), 8)
        layer.width = max(_WIDENED_FLOATS // layer.slab // PANEL, 1) * PANEL
        floats = layer.slab * layer.width
    node.scratch_bytes = layer.table_bytes + 4 * floats
    return fault


@routine
def plan_conv(node: Node) -> int:
    return _plan(node, True)


@routine
def plan_matmul(node: Node) -> int:
    return _plan(node, False)


@inline
def _multiply_panels(layer: Widening, whole: Product, first: int, panels: Floats) -> None:
    part, depth = new_product(), layer.stored.depth
    copy_bytes(part, whole, _PRODUCT_BYTES)
    part.panels = panels
    for slab in range(ceil_div(depth, layer.slab)):
        k = slab * layer.slab
        count = min(layer.slab, depth - k)
        part.depth = count if layer.taps == 1 else layer.depth
        part.low, part.high, part.activation = -math.inf, math.inf, 0
        if k + count == depth:
            part.low, part.high, part.activation = whole.low, whole.high, whole.activation
        for block in range(ceil_div(whole.columns, layer.width)):
            column = block * layer.width
            part.columns, part.out = min(layer.width, whole.columns - column), whole.out + column
            part.bias = whole.bias + column if whole.bias and not k else Floats(0)
            part.residual = whole.residual + column if whole.residual else Floats(0)
            if k:
                part.residual = part.out
            for left in range(0, part.columns, PANEL):
                rows, panel = min(PANEL, part.columns - left), panels + left * count
                widen_panel(layer.stored, first + column + left, rows, k, count, panel)
            multiply(part)
        for row in range(whole.rows):
            whole.table[row] += count


@inline
def _dots(
    layer: Widening, bits: int, row: int, rows: int, x: Floats, factors: Floats, target: Floats
) -> None:
    """Four vectors, whose lanes add up to the products of `x` with four rows' whole pairs.

    A group's scale and zero are applied to its sum. The last row stands in for those past `rows`.
    """
    stored, sums, firsts, seconds = layer.stored, _new_sums(), _new_sums(), _new_sums()
    size, row_bytes, pair_bytes = group_size(stored), 4 * last_size(stored.words), PAIR * bits // 8
    groups, depth, last = layer.row_groups, stored.depth & -PAIR, rows - 1
    source = stored.words.data + row * row_bytes
    ahead, k = source + max(QUAD * row_bytes, _AHEAD_BYTES), 0
    for i in range(QUAD):
        sums[i] = splat(0.0)
    while k < depth:
        total, stop = splat(0.0), min(k + size, depth)
        for i in range(QUAD):
            firsts[i] = seconds[i] = splat(0.0)
        while k < stop:
            left, right = load(x + k), load(x + (k + LANES))
            total += left + right
            for line in range(0, QUAD * pair_bytes, _LINE_BYTES):
                prefetch(ahead + line)
            for i in range(QUAD):
                a, b = load_pair(source + min(i, last) * row_bytes, bits)
                firsts[i] = fma(a, left, firsts[i])
                if bits == 4:  # There is enough other work to hide the wait for this sum.
                    firsts[i] = fma(b, right, firsts[i])
                else:
                    seconds[i] = fma(b, right, seconds[i])
            source, ahead, k = source + pair_bytes, ahead + QUAD * pair_bytes, k + PAIR
        for i in range(QUAD):
            part, at = firsts[i] if bits == 4 else firsts[i] + seconds[i], min(i, last) * groups
            if stored.third:
                part = part - total * factors[LANES * groups + at]
            sums[i] = fma(part, factors[at], sums[i])
        factors += 1
    for i in range(QUAD):
        store(target + i * LANES, sums[i])


@routine
def _dot_lanes(layer: Widening, row: int, rows: int, x: Floats, factors: Floats, y: Floats) -> None:
    stored, groups = layer.stored, layer.row_groups
    bits, whole = WidenAttributes(stored.attributes).bits, stored.depth & -PAIR
    for i in range(0, rows, QUAD):
        own, target = factors + i * groups, y + i * LANES
        if bits == 4:
            _dots(layer, 4, row + i, rows - i, x, own, target)
        elif bits == 8:
            _dots(layer, 8, row + i, rows - i, x, own, target)
        else:
            _dots(layer, 16, row + i, rows - i, x, own, target)
    tail, rest = _new_tail(), stored.depth - whole
    for i in range(rows if rest else 0):
        widen_row(stored, row + i, whole, tail)
        for k in range(0, rest, LANES):
            products = load_first(tail + k, rest - k) * load_first(x + (whole + k), rest - k)
            store(y + i * LANES, load(y + i * LANES) + products)


@inline
def _part_even_from_odd(x: Floats, count: int, target: Floats) -> None:
    whole = count & -PAIR
    for k in range(0, whole, PAIR):
        for lane in range(LANES):
            target[k + lane], target[k + LANES + lane] = x[k + 2 * lane], x[k + 2 * lane + 1]
    copy_bytes(target + whole, x + whole, 4 * (count - whole))


@inline
def _multiply_few(layer: Widening, product: Product, first: int, scratch: Floats) -> None:
    stored, depth, groups = layer.stored, layer.stored.depth, layer.row_groups
    scales, partial, turned = scratch + _FEW_ROWS * depth, _new_square(), _new_square()
    for row in range(product.rows if WidenAttributes(stored.attributes).bits == 4 else 0):
        _part_even_from_odd(product.table[row], depth, scratch + row * depth)
        product.table[row] = scratch + row * depth
    for column in range(0, product.columns, LANES):
        count, at = min(LANES, product.columns - column), (first + column) * groups
        read_factors(stored.second, at, count * groups, 1.0, scales)
        if stored.third:
            read_factors(stored.third, at, count * groups, 0.0, scales + LANES * groups)
        for row in range(product.rows):
            _dot_lanes(layer, first + column, count, product.table[row], scales, partial)
            transpose_strided(partial, LANES, count, LANES, turned)
            y = load_first(product.bias + column, count) if product.bias else splat(0.0)
            for lane in range(LANES):
                y += load(turned + lane * LANES)
            end_vector(product, row, column, y, count)
    if product.activation:
        out = product.out
        activate(product.activation, out, out, product.rows, product.columns, product.out_stride)


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    layer, product = Widening(node.state), new_product()
    first, rest = start_block(product, node, task, scratch), Floats(scratch + layer.table_bytes)
    if layer.width:
        _multiply_panels(layer, product, first, rest)
    else:
        _multiply_few(layer, product, first, rest)


conv_widening = Kernel(Conv, accepts_conv, plan_conv, run, Widening, absorbs=Widen)
matmul_widening = Kernel(MatMul, accepts_matmul, plan_matmul, run, Widening, absorbs=Widen)
