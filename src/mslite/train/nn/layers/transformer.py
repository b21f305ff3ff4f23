"""Transformer blocks, and stacks of them."""

import copy
from collections.abc import Callable
from typing import Any

from mslite.train import ops
from mslite.train.capture import captured
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor
from mslite.train.nn.cell import Cell
from mslite.train.nn.layers.attention import MultiheadAttention
from mslite.train.nn.layers.basic import Dense, Dropout
from mslite.train.nn.layers.containers import CellList
from mslite.train.nn.layers.normalization import LayerNorm
from mslite.train.nn.layers.options import Layer
from mslite.train.ops.network import arguments as check

Function = Callable[[Tensor], Tensor]


class _Block(Layer):
    _reads_memory: bool

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Function = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        has_bias: bool = True,
    ) -> None:
        check.require_divisible(
            check.whole(d_model, "d_model"), "d_model", check.whole(nhead, "nhead"), "nhead"
        )
        check.whole(dim_feedforward, "dim_feedforward")
        self.norm_first = check.flag(norm_first, "norm_first")

        def attention() -> MultiheadAttention:
            return MultiheadAttention(d_model, nhead, dropout, has_bias, batch_first=batch_first)

        def norm() -> LayerNorm:
            return LayerNorm(d_model, layer_norm_eps, has_bias=has_bias)

        self.self_attn = attention()
        if self._reads_memory:
            self.multihead_attn = attention()
        self.linear1 = Dense(d_model, dim_feedforward, has_bias)
        self.linear2 = Dense(dim_feedforward, d_model, has_bias)
        self.norm1, self.norm2 = norm(), norm()
        if self._reads_memory:
            self.norm3 = norm()
        self.dropout = Dropout(dropout)
        if not callable(activation):
            activation = getattr(ops, check.choice(activation, "activation", ["relu", "gelu"]))
        self.activation: Any = activation

    def _residual(self, x: Tensor, norm: LayerNorm, branch: Function) -> Tensor:
        y: Tensor = x + self.dropout(branch(norm(x) if self.norm_first else x))
        return y if self.norm_first else norm(y)

    def _feed_forward(self, x: Tensor) -> Any:
        activation = (
            self.activation if isinstance(self.activation, Cell) else captured(self.activation)
        )
        return self.linear2(self.dropout(activation(self.linear1(x))))


def _attending(
    attention: MultiheadAttention,
    memory: Tensor | None,
    mask: Tensor | None,
    padding: Tensor | None,
    is_causal: bool,
) -> Function:
    def branch(x: Tensor) -> Any:
        seen = x if memory is None else memory
        return attention(x, seen, seen, padding, False, mask, is_causal=is_causal)[0]

    return branch


class TransformerEncoderLayer(_Block):
    """Self-attention, then two dense layers, each with a residual and a `LayerNorm`."""

    _reads_memory = False

    def construct(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        attend = _attending(self.self_attn, None, src_mask, src_key_padding_mask, is_causal)
        x = self._residual(src, self.norm1, attend)
        return self._residual(x, self.norm2, self._feed_forward)


class TransformerDecoderLayer(_Block):
    """As `TransformerEncoderLayer`, with attention to `memory` between its two parts."""

    _reads_memory = True

    def construct(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool = False,
    ) -> Tensor:
        attend = _attending(self.self_attn, None, tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        recall = _attending(
            self.multihead_attn, memory, memory_mask, memory_key_padding_mask, False
        )
        x = self._residual(self._residual(tgt, self.norm1, attend), self.norm2, recall)
        return self._residual(x, self.norm3, self._feed_forward)


class _Stack(Layer):
    def _fill(self, layer: Cell, num_layers: int, norm: Cell | None) -> None:
        if not isinstance(layer, Cell) or not isinstance(norm, Cell | None):
            raise UsageError(f"{type(self).__name__} takes a layer to copy, and a norm or None")
        count = check.whole(num_layers, "num_layers")
        self.layers, self.norm = CellList(copy.deepcopy(layer) for _ in range(count)), norm

    def _through(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        for layer in self.layers:
            x = layer(x, *args, **kwargs)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """Copies of `encoder_layer`, which start with its weights, and then `norm`."""

    def __init__(self, encoder_layer: Cell, num_layers: int, norm: Cell | None = None) -> None:
        self._fill(encoder_layer, num_layers, norm)

    def construct(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Any:
        return self._through(src, mask, src_key_padding_mask, is_causal)


class TransformerDecoder(_Stack):
    """Copies of `decoder_layer`, which start with its weights and take its arguments."""

    def __init__(self, decoder_layer: Cell, num_layers: int, norm: Cell | None = None) -> None:
        self._fill(decoder_layer, num_layers, norm)

    def construct(self, tgt: Tensor, memory: Tensor, *masks: Any, **options: Any) -> Any:
        return self._through(tgt, memory, *masks, **options)
