"""DequantizePacked, for the GGUF formats whose blocks hold 32 elements."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from mslite._dtypes import DType
from mslite.converter.node_errors import NodeError
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.converter.onnx.tensors import computed_dtype, declared_dtype
from mslite.ir import dims
from mslite.ir.builder import Builder
from mslite.ir.graph import Value
from mslite.ir.terms import Term, join

_BLOCK_ELEMENTS = 32
_BYTES = np.arange(256)
_NON_LINEAR_LEVELS = -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113
_FP4_LEVELS = 0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6


def _decode(table: ArrayLike, codes: Term) -> Term:
    return Term(codes.build, codes.build.constant(table, DType.FLOAT32)).take(codes)


def _half(blocks: Term, at: int) -> Term:
    """A float16 field. Its high byte gives a base and the step that its low byte counts."""
    bases, successors = ((_BYTES * 256 + low).astype(np.uint16).view(np.float16) for low in (0, 1))
    with np.errstate(invalid="ignore"):
        steps = np.nan_to_num(successors - bases, nan=0)
    low, high = blocks.slice(1, at, at + 1), blocks.slice(1, at + 1, at + 2)
    return _decode(bases, high) + _decode(steps, high) * low.cast(DType.FLOAT32)


def _nibbles(blocks: Term, at: int) -> Term:
    packed = blocks.slice(1, at, at + _BLOCK_ELEMENTS // 2)
    return join([packed % 16, packed / 16], 1)


def _linear(blocks: Term, bits: int, has_offset: bool) -> Term:
    at = 4 if has_offset else 2
    steps = _nibbles(blocks, at + 4 if bits == 5 else at).cast(DType.FLOAT32)
    if bits == 5:
        fifth_bits = (_BYTES[:, None] >> np.arange(8)) % 2 * 16
        steps += _decode(fifth_bits, blocks.slice(1, at, at + 4)).reshape(*steps.shape)
    if has_offset:
        return _half(blocks, 0) * steps + _half(blocks, 2)
    return _half(blocks, 0) * (steps - (1 << (bits - 1)))


def _eight_bits(blocks: Term, at: int) -> Term:
    steps = blocks.slice(1, at, at + _BLOCK_ELEMENTS).cast(DType.INT8)
    return _half(blocks, 0) * steps.cast(DType.FLOAT32)


def _non_linear(blocks: Term) -> Term:
    return _half(blocks, 0) * _decode(_NON_LINEAR_LEVELS, _nibbles(blocks, 2))


def _microscaled(blocks: Term) -> Term:
    # Half the scale and twice the level: the largest scale itself is beyond float32.
    scale = _decode(np.ldexp(1.0, _BYTES - 128), blocks.slice(1, 0, 1))
    return scale * _decode(np.multiply(_FP4_LEVELS, 2), _nibbles(blocks, 1))


# The bytes of a block, and how to decode [blocks, bytes].
_FORMATS: dict[str, tuple[int, Callable[[Term], Term]]] = {
    "gguf:q4_0": (18, partial(_linear, bits=4, has_offset=False)),
    "gguf:q4_1": (20, partial(_linear, bits=4, has_offset=True)),
    "gguf:q5_0": (22, partial(_linear, bits=5, has_offset=False)),
    "gguf:q5_1": (24, partial(_linear, bits=5, has_offset=True)),
    "gguf:q8_0": (34, partial(_eight_bits, at=2)),
    "gguf:q8_1": (36, partial(_eight_bits, at=4)),
    "gguf:iq4_nl": (18, _non_linear),
    "gguf:mxfp4": (17, _microscaled),
}


@importer("DequantizePacked")
def dequantize_packed(build: Builder, node: OnnxNode) -> Value:
    name, shape = node.attribute("format"), node.attribute("shape")
    if name not in _FORMATS:
        raise NodeError(
            f"the format '{name}' is not supported", f"use one of {', '.join(_FORMATS)}"
        )
    if min(shape) < 0 or shape[-1] % _BLOCK_ELEMENTS or node[0].dtype != DType.UINT8:
        raise NodeError(f"it takes bytes, and a shape whose rows are blocks of {_BLOCK_ELEMENTS}")
    block_bytes, decode = _FORMATS[name]
    blocks = Term(build, node[0]).reshape(dims.product(shape) // _BLOCK_ELEMENTS, block_bytes)
    dtype = declared_dtype(node.attribute("output_dtype", 1))
    y = decode(blocks.cast(DType.INT32)).reshape(*shape)
    return y.cast(dtype).cast(computed_dtype(dtype)).value
