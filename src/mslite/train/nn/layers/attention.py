"""Attention with several heads."""

import math

from mslite.converter.lowering.heads import merge_heads, split_heads
from mslite.ir.dims import Dim
from mslite.ir.terms import Term, total
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, term, wrap
from mslite.train.nn.layers.basic import Dense
from mslite.train.nn.layers.options import Layer, filled, uniform
from mslite.train.ops.network import arguments as check
from mslite.train.ops.network.attention import additive, attend
from mslite.train.ops.network.basic import dense

_WHO = "MultiheadAttention"


class MultiheadAttention(Layer):
    """Maps a query, a key and a value, (tokens, batch, features), to the output and the weights.

    A boolean mask is true where a key is hidden, and a float one is added to the scores.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        has_bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
    ) -> None:
        self.embed_dim = width = check.whole(embed_dim, "embed_dim")
        self.num_heads = check.whole(num_heads, "num_heads")
        check.require_divisible(width, "embed_dim", num_heads, "num_heads")
        self.dropout = check.number(dropout, "dropout", 0, 1)
        self.batch_first = check.flag(batch_first, "batch_first")
        self.kdim = width if kdim is None else check.whole(kdim, "kdim")
        self.vdim = width if vdim is None else check.whole(vdim, "vdim")
        shapes = {"in": (3 * width, width)}
        if not self.kdim == self.vdim == width:
            shapes = {"q": (width, width), "k": (width, self.kdim), "v": (width, self.vdim)}
        for name, shape in shapes.items():
            setattr(self, f"{name}_proj_weight", uniform(math.sqrt(6 / sum(shape)), *shape))
        self.in_proj_bias = filled(0, 3 * width) if check.flag(has_bias, "has_bias") else None
        self.out_proj = Dense(width, width, has_bias)
        self.out_proj.bias = filled(0, width) if has_bias else None

    def construct(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        has_batch = check.floats(query, _WHO).rank != 2
        q = self._batch_first(query, "a query", has_batch, "batch", "tokens", self.embed_dim)
        k = self._batch_first(key, "a key", has_batch, q.shape[0], "tokens", self.kdim)
        v = self._batch_first(value, "a value", has_batch, k.shape[0], k.shape[1], self.vdim)
        masks = []
        if attn_mask is not None:
            masks.append(self._pair_mask(attn_mask, q, k.shape[1]))
        if key_padding_mask is not None:
            padding = additive(key_padding_mask, q, "key_padding_mask", true_hides=True)
            padding = check.shaped(padding, _WHO, "key_padding_mask", *k.shape[1 - has_batch : 2])
            masks.append(padding.reshape(k.shape[0], 1, 1, k.shape[1]))
        y, weights = attend(
            *(split_heads(self._project(x, i), self.num_heads) for i, x in enumerate((q, k, v))),
            mask=total(masks) if masks else None,
            is_causal=is_causal,
            scale=(self.embed_dim // self.num_heads) ** -0.5,
            dropout=self.dropout if self.training else 0,
            needs_weights=need_weights,
        )
        y = merge_heads(y)
        if weights and average_attn_weights:
            weights = weights.mean(1).reshape(weights.shape[0], *weights.shape[2:])
        if not has_batch:
            y, weights = y.reshape(*y.shape[1:]), weights and weights.reshape(*weights.shape[1:])
        elif not self.batch_first:
            y = y.transpose(1, 0, 2)
        return self.out_proj(wrap(y)), wrap(weights) if weights and need_weights else None

    def _batch_first(
        self, x: Tensor, role: str, has_batch: bool, batch: Dim | str, tokens: Dim | str, width: int
    ) -> Term:
        axes = [batch, tokens] if self.batch_first else [tokens, batch]
        y = check.shaped(
            check.floats(x, _WHO), _WHO, role, *(axes if has_batch else [tokens]), width
        )
        if not has_batch:
            return y.reshape(1, *y.shape)
        return y if self.batch_first else y.transpose(1, 0, 2)

    def _project(self, x: Term, index: int) -> Term:
        """Slicing the weights, and not one product, spares a copy of the activations each way."""
        rows = 0, index * self.embed_dim, (index + 1) * self.embed_dim
        weight = getattr(self, f"{'qkv'[index]}_proj_weight", None)
        if weight is None:
            weight = wrap(term(getattr(self, "in_proj_weight")).slice(*rows))  # noqa: B009
        bias = None if self.in_proj_bias is None else wrap(term(self.in_proj_bias).slice(*rows))
        return term(dense(wrap(x), weight, bias))

    def _pair_mask(self, attn_mask: Tensor, q: Term, keys: Dim) -> Term:
        (batch, queries, _), heads = q.shape, self.num_heads
        mask = additive(attn_mask, q, "attn_mask", true_hides=True)
        if check.fits(mask.shape, [queries, keys]):
            return mask.conform(queries, keys)
        if check.fits(mask.shape, [batch * heads, queries, keys]):
            return mask.conform(batch, heads, queries, keys)
        raise UsageError(
            f"{_WHO} expects attn_mask of shape {queries, keys} or "
            f"{batch * heads, queries, keys}, but got {mask.shape}",
            None if self.batch_first else "if the batch is the first axis, pass batch_first=True",
        )
