"""Operands that the kernel tests share."""

import numpy as np
from support.models import normal

from mslite.ir.operator import OPERATORS
from mslite.ir.operators import Activation, Densify, Widen, pack_fields
from mslite.ir.transforms.compressed import Stored

# Around vectors of 4, 8 and 16 lanes, and panels of 8, 16 and 64 columns.
WIDTHS = [1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 48, 63, 64, 65]
# Sums of float32 terms whose total is about 1.
CLOSE = {"rtol": 3e-6, "atol": 3e-6}

ACTIVATIONS = [op for op in OPERATORS.values() if issubclass(op, Activation)]


def endings(shape):
    """Attributes, bias and residual for a product of this shape: each alone, then together."""
    bias, residual = normal(shape[-1], seed=2), normal(*shape, seed=3)
    yield from [({}, bias, None), ({}, None, residual), ({"low": 0.0}, None, None)]
    yield {"low": -0.5, "high": 0.25}, bias, residual
    for op in ACTIVATIONS:
        yield {"high": 1.5, "activation": op.opcode}, bias, residual


def weights(*shape, depth):
    return normal(*shape, seed=1) / np.float32(max(depth, 1) ** 0.5)


def narrow(*shape, bits, group=0, factors=(np.float16, np.float16)):
    """Weights for sums of about 1, with scales and zeros of the types in `factors`."""
    op, random = Widen(shape=shape, bits=bits, group=group), np.random.default_rng(shape)
    size = 2 if bits == 16 else 1 << bits - 1
    fields = random.uniform(-size, size, (shape[0], op.depth))
    fields = fields.astype(np.float16) if bits == 16 else np.floor(fields).astype(np.int8)
    scales, zeros = random.uniform(-1, 1, (2, shape[0], op.groups))
    pairs = zip([scales / size / op.depth**0.5, zeros * size / 2], factors, strict=True)
    return Stored(op, (pack_fields(fields, bits), *(to and x.astype(to) for x, to in pairs)))


def sparse(*shape, kept, dtype=np.float32):
    op, random = Densify(shape=shape), np.random.default_rng(shape)
    mask = random.random((shape[0], op.depth)) < kept
    values = random.standard_normal(mask.sum()) / max(op.depth * kept, 1) ** 0.5
    if dtype != np.int8:
        return Stored(op, (pack_fields(mask, 1), values.astype(dtype)))
    scales = random.uniform(0.5, 1, (shape[0], 1)).astype(np.float32) / 500
    return Stored(op, (pack_fields(mask, 1), noise(np.int8, values.size), scales))


def ints(*values):
    return np.array(values, np.int64)


def noise(dtype, *shape):
    """Finite elements; integers come from the type's whole range."""
    dtype, random = np.dtype(dtype), np.random.default_rng(shape)
    if dtype.kind in "iu":
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
    x = np.asarray(random.standard_normal(shape))
    return np.asarray(x > 0) if dtype.kind == "b" else x.astype(dtype)


def extremes(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, info.smallest_subnormal, info.tiny, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7.3, 100]
        sizes = np.array([*sizes, info.max, np.inf], dtype)
        return np.concatenate([sizes, -sizes, [np.nan]], dtype=dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = {low, low + 1, -7, -2, -1, 0, 1, 2, 3, 7, 64, high // 2, high // 2 + 1, high - 1, high}
    return np.array(sorted(value for value in values if value >= low), dtype)
