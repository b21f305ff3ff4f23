"""Attention. Inside, tensors are [batch, heads, tokens, features], and masks add to the scores."""

from __future__ import annotations

import math

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.terms import Term
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, TensorLike, term, wrap
from mslite.train.ops.activations import softmax
from mslite.train.ops.network import arguments as check
from mslite.train.ops.network.basic import drop


def scaled_dot_product_attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    attn_mask: TensorLike | None = None,
    *,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """`softmax(query @ key.T * scale + mask) @ value`, over (..., tokens, features).

    A boolean mask is true where a query may look. One that may look nowhere gives zeros.
    """
    who = "attention"
    q, k, v = (check.floats(x, who) for x in (query, key, value))
    if not 2 <= q.rank <= 4:
        raise check.mismatch(who, "a query", ["batch", "heads", "tokens", "features"], q)
    *outer, queries, features = q.shape
    shared = ["1" if n == 1 else size for n, size in zip(k.shape, outer, strict=False)]
    k = check.weights(
        key, q, who, "a key", *(shared if k.rank == q.rank else outer), "keys", features
    )
    v = check.weights(value, q, who, "a value", *k.shape[:-1], "features")
    mask = None if attn_mask is None else additive(attn_mask, q, "attn_mask", true_hides=False)
    scores = (*outer, queries, k.shape[-2])
    if mask and not check.broadcasts_to(mask.shape, scores):
        raise check.mismatch(who, "a mask that broadcasts to scores", scores, mask)
    if scale is None:
        if not isinstance(features, int):
            raise UsageError("the number of features is dynamic, so attention needs a scale")
        scale = 1 / math.sqrt(max(features, 1))
    scale = check.number(scale, "scale")
    dropout = check.number(dropout_p, "dropout_p", 0, 1)
    y, _ = attend(
        *map(_with_heads, (q, k, v)), mask=mask, is_causal=is_causal, scale=scale, dropout=dropout
    )
    return wrap(y.reshape(*y.shape[4 - q.rank :]))


def additive(mask: TensorLike, like: Term, role: str, true_hides: bool) -> Term:
    given = check.operand(mask, "attention")
    if given.dtype.is_float:
        return given.cast(like.dtype)
    if given.dtype != DType.BOOL:
        raise UsageError(
            f"attention expects {role} to be booleans, or floats to add, but got {given.dtype}",
            f"compare it, so that it is true where a key is {'hidden' if true_hides else 'seen'}",
        )
    hidden, seen = like.like(-math.inf), like.like(0)
    return hidden.where(given, seen) if true_hides else seen.where(given, hidden)


def attend(
    q: Term,
    k: Term,
    v: Term,
    *,
    mask: Term | None,
    is_causal: bool,
    scale: float,
    dropout: float,
    needs_weights: bool = False,
) -> tuple[Term, Term | None]:
    """The result, and the weights if they are needed. A graph drops them if nothing uses them."""
    may_hide_all = mask is not None
    if is_causal:
        causal = causal_mask(q, q.shape[2], k.shape[2])
        mask = mask + causal if mask else causal
    mask = mask and _with_heads(mask)
    weights = None
    is_spelled_out = dropout > 0 or q.dtype != DType.FLOAT32  # The one kernel does neither.
    if is_spelled_out or needs_weights:
        scores = (q * scale).apply(ops.MatMul(transpose_b=True), k)
        scores = scores + mask if mask else scores
        if mask and may_hide_all:
            is_blind = mask.reduce(ops.Reduction.MAX, 3).equals(-math.inf)
            weights = term(softmax(wrap(scores.unless(is_blind)))).unless(is_blind)
        else:
            weights = term(softmax(wrap(scores)))
        if is_spelled_out:
            weights = drop(weights, dropout, weights.shape) if dropout else weights
            return weights.apply(ops.MatMul(), v), weights
    return q.apply(ops.Attention(scale=scale, clears_nan=may_hide_all), k, v, mask), weights


def causal_mask(like: Term, queries: dims.Dim, keys: dims.Dim) -> Term:
    is_later = like.positions(keys) > like.positions(queries).along(0, 2)
    return like.like(-math.inf).where(is_later, 0)


def _with_heads(x: Term) -> Term:
    return Term(x.build, x.build.with_rank(x.value, 4))
