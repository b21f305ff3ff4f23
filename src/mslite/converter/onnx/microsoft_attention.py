"""ONNX Runtime's attention operators and its RotaryEmbedding, in the domain com.microsoft."""

import math

import numpy as np

from mslite._dtypes import DType
from mslite.converter.lowering.heads import (
    attend,
    attend_capped,
    merge_heads,
    pick,
    places_of,
    rotate,
    split_heads,
    split_last,
    stack_groups,
    write_cache,
)
from mslite.converter.node_errors import NodeError
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.graph import Value
from mslite.ir.terms import Term, join, size_term

# Finite, so that a row with nothing to see is no NaN.
_HIDDEN = float(np.finfo(np.float32).min)


def _input(node: OnnxNode, index: int) -> Term:
    return Term(node.scope.build, node[index])


def _optional(node: OnnxNode, index: int) -> Term | None:
    return _input(node, index) if node.optional(index) else None


def _refuse(node: OnnxNode, *inputs: int, **neutral: object) -> None:
    """Inputs that must be absent, and attributes that must have their neutral value."""
    for index in inputs:
        if node.optional(index):
            raise NodeError(f"input {index} is not supported")
    for name, value in neutral.items():
        if node.attribute(name, value) != value:
            raise NodeError(f"the attribute '{name}' is supported only as {value!r}")


def _known(size: Dim) -> int:
    if not isinstance(size, int):
        raise NodeError("the size of a head must be known at conversion")
    return size


def _scale(node: OnnxNode, q: Term) -> float:
    return node.attribute("scale", 0.0) or 1 / math.sqrt(_known(q.shape[3]))


def _token_places(given: Term, tokens: Dim) -> Term:
    """One number is the place of the first token."""
    given = given.cast(DType.INT64)
    return given if given.rank == 2 else given.reshape(1, 1) + places_of(given, tokens)


@importer("com.microsoft.RotaryEmbedding")
def rotary_embedding(build: Builder, node: OnnxNode) -> Value:
    _refuse(node, scale=1.0)
    node.ignore("is_packed_batching")  # It only lifts a check of the sizes.
    x, cos, sin = _input(node, 0), _input(node, 2), _input(node, 3)
    heads, turned = node.attribute("num_heads", 0), node.attribute("rotary_embedding_dim", 0)
    if turned:
        cos, sin = (table.slice(1, 0, turned // 2) for table in (cos, sin))
    if node[0].rank == 3:
        x = split_heads(x, heads or _known(node[0].shape[2] // (2 * cos.shape[1])))
    places = _token_places(_input(node, 1), x.shape[2])
    y = rotate(x, cos, sin, places, node.attribute("interleaved", 0))
    return (merge_heads(y) if node[0].rank == 3 else y).value


def _visible_keys(padding: Term, batch: Dim, keys: Dim) -> Term:
    """[batch, 1, queries or 1, keys], from flags, or from each sequence's end and start."""
    shape = padding.shape
    if len(shape) in (2, 3):
        return (padding > 0).reshape(shape[0], 1, *[1] * (3 - len(shape)), *shape[1:])
    if len(shape) != 1:
        raise NodeError(f"a mask of {len(shape)} dimensions is not supported")
    bounds, rows = padding.cast(DType.INT64), places_of(padding, batch, 3)
    visible = places_of(padding, keys) < bounds.take(rows)
    if shape[0] == batch:
        return visible
    count, size = size_term(padding.build, batch), size_term(padding.build, shape[0])
    has_starts = size.apply(ops.Equal(), count * 2)
    starts = bounds.take((rows + count).where(has_starts, rows)).where(has_starts, 0)
    return visible & (places_of(padding, keys) >= starts)


def _attend_masked(
    node: OnnxNode, qkv: list[Term], padding: Term | None, bias: Term | None, past: Dim
) -> Value:
    q, k, v = qkv
    (batch, _, queries, _), keys = q.shape, k.shape[2]
    fill, mask = node.attribute("mask_filter_value", -10000.0), bias
    if padding:
        added = q.like(0).where(_visible_keys(padding, batch, keys), fill)
        mask = added + mask if mask else added
    if node.attribute("unidirectional", 0):
        earlier = places_of(q, keys) <= places_of(q, queries, 1) + size_term(q.build, past)
        mask = (mask or q.like(0)).where(earlier, _HIDDEN)
    return merge_heads(attend(q, k, v, mask, _scale(node, q))).value


@importer("com.microsoft.Attention")
def attention(build: Builder, node: OnnxNode) -> list[Value]:
    _refuse(node, 6, do_rotary=0, past_present_share_buffer=0)
    node.ignore("rotary_embedding_dim")
    heads, bias, past = node.attribute("num_heads"), _optional(node, 2), _optional(node, 4)
    widths = node.attribute("qkv_hidden_sizes", None) or [node[1].shape[1] // 3] * 3
    # Three products leave each result dense, where one would need slicing on every run.
    qkv = [_input(node, 0).apply(ops.MatMul(), w) for w in split_last(_input(node, 1), widths)]
    if bias:
        qkv = [x + part for x, part in zip(qkv, split_last(bias, widths), strict=True)]
    qkv = [split_heads(x, heads) for x in qkv]
    if past:
        qkv[1:] = (join([pick(past, 0, index), x], 2) for index, x in enumerate(qkv[1:]))
    cached = past.shape[3] if past else 0
    y = _attend_masked(node, qkv, _optional(node, 3), _optional(node, 5), cached)
    if not any(node.output_names[1:]):
        return [y]
    return [y, join([x.reshape(1, *x.shape) for x in qkv[1:]], 0).value]


def _unpacked_heads(node: OnnxNode, heads: int) -> list[Term]:
    """Queries, keys and values, from any of MultiHeadAttention's layouts."""
    parts: list[Term] = []
    for x in filter(None, (_optional(node, index) for index in range(3))):
        if x.rank == 5:  # [batch, tokens, heads, parts, features]
            count = 2 if parts else 3
            parts += [pick(x, 3, part).transpose(0, 2, 1, 3) for part in range(count)]
        else:
            parts.append(x if x.rank == 4 else split_heads(x, heads))
    if len(parts) != 3:
        raise NodeError("the keys or the values are missing")
    return parts


@importer("com.microsoft.MultiHeadAttention")
def multi_head_attention(build: Builder, node: OnnxNode) -> list[Value]:
    _refuse(node, 8, 9)
    heads, bias, past = node.attribute("num_heads"), _optional(node, 3), node.optional(6)
    qkv = _unpacked_heads(node, heads)
    if bias:
        features = [x.shape[3] for x in qkv]
        # Keys and values that come as heads come from a cache, and already have their bias.
        key = node.optional(1)
        biased = features[:1] if key and key.rank == 4 else features
        for index, part in enumerate(split_last(bias, [heads * n for n in biased])):
            by_token = qkv[index].transpose(0, 2, 1, 3) + part.reshape(heads, features[index])
            qkv[index] = by_token.transpose(0, 2, 1, 3)
    if past:
        qkv[1:] = (join([_input(node, index), x], 2) for index, x in enumerate(qkv[1:], 6))
    cached = past.shape[2] if past else 0
    y = _attend_masked(node, qkv, _optional(node, 4), _optional(node, 5), cached)
    return [y, qkv[1].value, qkv[2].value]


def _grouped_heads(node: OnnxNode, heads: int, shared: int) -> list[Term]:
    counts = [heads, shared, shared]
    if node.optional(1):
        parts = [_input(node, index) for index in range(3)]
    else:
        features = node[0].shape[2] // sum(counts)
        parts = split_last(_input(node, 0), [features * count for count in counts])
    return list(map(split_heads, parts, counts))


@importer("com.microsoft.GroupQueryAttention")
def group_query_attention(build: Builder, node: OnnxNode) -> list[Value]:
    # Quantized and windowed caches, normalized queries and keys, and padded chunks.
    _refuse(node, *range(12, len(node.inputs)), k_quant_type="NONE", v_quant_type="NONE")
    _refuse(node, qk_output=0, sliding_window_cache=0, kv_cache_bit_width=0)
    heads, shared = node.attribute("num_heads"), node.attribute("kv_num_heads")
    if shared < 1 or heads % shared:
        raise NodeError(f"{heads} heads do not make {shared} groups")
    q, k, v = _grouped_heads(node, heads, shared)
    batch, _, queries, _ = q.shape
    totals = _input(node, 5).cast(DType.INT64).reshape(batch, 1) + 1
    # A first prompt may be padded, and is then longer than its total.
    places = (totals - size_term(build, queries)).at_least(0) + places_of(q, queries)
    interleaved = node.attribute("rotary_interleaved", 0)
    if node.attribute("do_rotary", 0):
        turns = _token_places(_optional(node, 9) or places, queries)
        q, k = (rotate(x, _input(node, 7), _input(node, 8), turns, interleaved) for x in (q, k))
    length = size_term(build, node[6])
    caches = [write_cache(_optional(node, i), x, places, length) for i, x in ((3, k), (4, v))]
    used = size_term(build, 0), length, size_term(build, 1)
    k, v = (cache.apply(ops.Slice(axes=(2,)), *used) for cache in caches)

    keys, own = places_of(q, k.shape[2]), places.reshape(batch, 1, queries, 1)
    visible, window = keys < totals.reshape(batch, 1, 1, 1), node.attribute("local_window_size", -1)
    if node.attribute("causal", 1):
        visible &= keys <= own
    if window >= 0:
        visible &= keys > own - window
    mask = (_optional(node, 10) or q.like(0)).where(visible, _HIDDEN)

    group, scale, cap = heads // shared, _scale(node, q), node.attribute("softcap", 0.0)
    q, mask = (stack_groups(x, group, queries) for x in (q, mask))
    sink = q.like(0) if node.attribute("smooth_softmax", 0) == 1 else None
    if node.optional(11):
        sink = stack_groups(_input(node, 11).reshape(1, heads, 1, 1), group, queries)
    y = (
        attend_capped(q, k, v, mask, scale, cap, sink)
        if cap or sink
        else attend(q, k, v, mask, scale)
    )
    y = merge_heads(y.reshape(batch, heads, queries, v.shape[3]))
    return [y.value, *(cache.value for cache in caches)]
