"""Lowers fused operators, and float functions that ONNX lacks."""

import math
from dataclasses import replace
from typing import Any

from mslite._dtypes import DType
from mslite.export.onnx.lowering import lowers
from mslite.ir import operators as ops
from mslite.ir.operator import OPERATORS, Operator
from mslite.ir.terms import Term


@lowers(ops.Elementwise)
def unroll_program(op: ops.Elementwise, *inputs: Term) -> Term:
    registers = list(inputs)
    for step in op.steps:
        first, *others = (registers[at] for at in step.operands)
        registers.append(first.apply(step.op, *others))
    return registers[-1]


@lowers(ops.Linear)
def split_ending(
    op: ops.Linear, x: Term, weight: Term, bias: Term | None = None, residual: Term | None = None
) -> Term | None:
    if op.is_affine and not residual:
        return None
    y = x.apply(replace(op, low=-math.inf, high=math.inf, activation=0), weight, bias)
    y = y + residual if residual else y
    y = y.at_least(op.low) if op.low > -math.inf else y
    y = y.at_most(op.high) if op.high < math.inf else y
    return y.apply(OPERATORS[op.activation]()) if op.activation else y


@lowers(ops.MatMul)
def spell_out_batched_product(
    op: ops.MatMul, a: Term, b: Term, bias: Term | None = None, residual: None = None
) -> Term | None:
    """Only Gemm, which takes matrices of floats, has transposes and a bias."""
    if (op == ops.MatMul() and not bias) or (a.rank == b.rank == 2 and a.dtype.is_float):
        return None
    a = a.move(a.rank - 1, a.rank - 2) if op.transpose_a else a
    b = b.move(b.rank - 1, b.rank - 2) if op.transpose_b else b
    y = a.apply(ops.MatMul(), b)
    return y + bias if bias else y


@lowers(ops.Attention)
def attention(op: ops.Attention, q: Term, k: Term, v: Term, mask: Term | None = None) -> Term:
    q, k, v = (x.move(axis, 1) for x, axis in zip((q, k, v), op.head_axes, strict=False))
    scores = q.apply(ops.MatMul(transpose_b=True), k) * op.scale
    scores = scores + mask if mask else scores
    weights = scores.apply(ops.Softmax())
    if op.clears_nan:
        # Runtimes differ in what a row of -inf gives, so the scores decide as well.
        sees_any = scores.reduce(ops.Reduction.MAX, 3) > -math.inf
        weights = weights.where(sees_any & weights.equals(weights), 0)
    return weights.apply(ops.MatMul(), v).move(1, op.head_axes[3])


@lowers(ops.LayerNorm)
def give_layer_norm_a_scale(
    op: ops.LayerNorm, x: Term, scale: Term | None = None, bias: Term | None = None
) -> Term | None:
    return None if scale else x.apply(op, x.like(1).expand(x.shape[-1]), bias)


@lowers(ops.Silu)
def silu(op: Operator, x: Term) -> Term:
    return x * x.apply(ops.Sigmoid())


@lowers(ops.Gelu)
def gelu(op: Operator, x: Term) -> Term:
    """In the order that runtimes recognize."""
    return x * ((x / math.sqrt(2)).apply(ops.Erf()) + 1) * 0.5


@lowers(ops.GeluTanh)
def tanh_gelu(op: Operator, x: Term) -> Term:
    inner = (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)
    return x * (inner.apply(ops.Tanh()) + 1) * 0.5


@lowers(ops.Log1p)
def log1p(op: Operator, x: Term) -> Term:
    """The ratio makes up for what rounding takes from `1 + x`."""
    whole = x + 1
    logarithm = whole.apply(ops.Log())
    near_zero = x.where(whole.equals(1), logarithm * (x / (whole - 1)))
    return near_zero.where(abs(x) < 0.5, logarithm)


@lowers(ops.Expm1)
def expm1(op: Operator, x: Term) -> Term:
    half = (x * 0.5).apply(ops.Tanh())
    return (half * 2 / (1 - half)).where(abs(x) < 0.5, x.apply(ops.Exp()) - 1)


@lowers(ops.Erf, ops.Asin, ops.Acos, ops.Atan, ops.HardSwish, ops.Conv, ops.AveragePool)
def narrow_float64(op: Operator, x: Term, *others: Any) -> Term | None:
    """ONNX Runtime has these for float32 alone."""
    if x.dtype != DType.FLOAT64:
        return None
    narrowed = (other and other.cast(DType.FLOAT32) for other in others)
    return x.cast(DType.FLOAT32).apply(op, *narrowed).cast(x.dtype)
