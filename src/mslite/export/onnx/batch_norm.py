"""Finds batch normalization in its arithmetic, so that the file has the node that tools expect."""

import numpy as np

from mslite._dtypes import DType
from mslite.converter.passes.patterns import either, named, produced_by, scalar, scalar_of
from mslite.converter.passes.rewriter import Declined, Rewriter, rewrite
from mslite.ir import operators as ops
from mslite.ir.graph import Value
from mslite.ir.operator import Operator
from mslite.ir.terms import Term
from mslite.ir.types import Array, TensorType


class BatchNormalization(Operator):
    """By fixed statistics, along axis 1."""

    epsilon: float

    def infer(self, x: TensorType, *vectors: TensorType) -> TensorType:
        return x

    def reference(self, x: Array, scale: Array, bias: Array, mean: Array, variance: Array) -> Array:
        y = (np.moveaxis(x, 1, -1) - mean) * scale / np.sqrt(variance + self.epsilon) + bias
        return np.asarray(np.moveaxis(y, -1, 1))


_DEVIATION = produced_by(ops.Sqrt, produced_by(ops.Add, "variance", scalar("epsilon")))
_GAIN = named("gain", produced_by(ops.Div, "scale", _DEVIATION))
_SHIFT = produced_by(ops.Sub, "bias", produced_by(ops.Mul, "mean", "gain"))
_CENTRED = produced_by(ops.Sub, "x", "mean")


@rewrite(
    either(
        produced_by(ops.Add, produced_by(ops.Mul, "x", _GAIN), _SHIFT),
        produced_by(ops.Add, produced_by(ops.Mul, _CENTRED, _GAIN), "bias"),
    )
)
def recognize_batch_norm(
    build: Rewriter,
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    epsilon: Value,
    gain: Value,
) -> Value | Declined:
    """Up to rounding."""
    axis, vectors = x.rank - gain.rank, (scale, bias, mean, variance)
    if x.dtype != DType.FLOAT32 or not 0 < axis < x.rank:
        return Declined("needs float32, with a batch axis")
    per_channel = (x.shape[axis], *[1] * (gain.rank - 1))
    if variance.shape != per_channel or any(v.shape not in ((), per_channel) for v in vectors):
        return Declined("needs one number for each channel")
    flat = (Term(build, v).reshape(v.type.size).expand(x.shape[axis]) for v in vectors)
    op = BatchNormalization(epsilon=scalar_of(epsilon))
    return Term(build, x).move(axis, 1).apply(op, *flat).move(1, axis).value
