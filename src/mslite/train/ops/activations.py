"""The non-linear functions between layers."""

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.terms import Term
from mslite.train.core.tensor import Tensor, TensorLike, wrap
from mslite.train.ops._arguments import axis_of, choice, real
from mslite.train.ops._promotion import floating, numeric, widened
from mslite.train.ops.elementary import function_of

__all__ = [
    "elu", "gelu", "hardsigmoid", "hardswish", "leaky_relu", "log_softmax", "logsigmoid", "mish",
    "relu", "relu6", "selu", "sigmoid", "silu", "softmax", "softplus",
]  # fmt: skip

# From Klambauer and others, "Self-Normalizing Neural Networks", 2017.
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805

sigmoid = function_of(ops.Sigmoid())
silu = function_of(ops.Silu())
hardswish = function_of(ops.HardSwish())


def relu(x: TensorLike) -> Tensor:
    return wrap(numeric(x)[0].at_least(0))


def relu6(x: TensorLike) -> Tensor:
    return wrap(numeric(x)[0].clip(0, 6))


def leaky_relu(x: TensorLike, negative_slope: float = 0.01) -> Tensor:
    y = floating(x)
    return wrap(y.where(y > 0, y * real(negative_slope, "negative_slope")))


def elu(x: TensorLike, alpha: float = 1.0) -> Tensor:
    return wrap(_elu(floating(x), real(alpha, "alpha")))


def selu(x: TensorLike) -> Tensor:
    return wrap(_elu(floating(x), _SELU_ALPHA) * _SELU_SCALE)


def gelu(x: TensorLike, approximate: str = "none") -> Tensor:
    """Exact, or with `approximate="tanh"` as GPT-2 has it."""
    choice(approximate, ("none", "tanh"), "approximate")
    return wrap(floating(x).apply(ops.Gelu() if approximate == "none" else ops.GeluTanh()))


def hardsigmoid(x: TensorLike) -> Tensor:
    return wrap((floating(x) * (1 / 6) + 0.5).clip(0, 1))


def softplus(x: TensorLike) -> Tensor:
    """`log(1 + exp(x))`, without overflow."""
    return wrap(_softplus(floating(x)))


def logsigmoid(x: TensorLike) -> Tensor:
    return wrap(-_softplus(-floating(x)))


def mish(x: TensorLike) -> Tensor:
    y = floating(x)
    return wrap(y * _softplus(y).apply(ops.Tanh()))


def softmax(x: TensorLike, axis: int = -1) -> Tensor:
    y = floating(x)
    axis, last = axis_of(y, axis), y.rank - 1
    if y.dtype == DType.FLOAT64:  # The kernel is for narrower floats.
        weights = _shifted(y, axis).apply(ops.Exp())
        return wrap(weights / weights.sum(axis))
    return wrap(widened(y).move(axis, last).apply(ops.Softmax()).move(last, axis).cast(y.dtype))


def log_softmax(x: TensorLike, axis: int = -1) -> Tensor:
    y = floating(x)
    axis = axis_of(y, axis)
    shifted = _shifted(y, axis)
    return wrap(shifted - shifted.apply(ops.Exp()).sum(axis).apply(ops.Log()))


def _shifted(x: Term, axis: int) -> Term:
    """So that no exponential overflows. The shift cancels, and needs no gradient."""
    return x - x.apply(ops.StopGradient()).reduce(ops.Reduction.MAX, axis)


def _elu(x: Term, alpha: float) -> Term:
    is_positive = x > 0
    tail = x.unless(is_positive).apply(ops.Expm1())
    return x.where(is_positive, tail if alpha == 1 else tail * alpha)


def _softplus(x: Term) -> Term:
    # With Max and Abs in place of one choice, the gradient at 0 would be 0 and not 1/2.
    is_negative = x < 0
    return x.unless(is_negative) + x.where(is_negative, -x).apply(ops.Exp()).apply(ops.Log1p())
