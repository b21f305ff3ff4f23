"""Activations as cells. Each but `PReLU` is a function of `ops`, with its options."""

from collections.abc import Callable
from functools import partial

from mslite.train import ops
from mslite.train.core.tensor import Tensor, wrap
from mslite.train.nn.layers.options import Layer, filled
from mslite.train.ops.network import arguments as check


class _Activation(Layer):
    _function: Callable[[Tensor], Tensor]

    def construct(self, x: Tensor) -> Tensor:
        return self._function(wrap(check.operand(x, type(self).__name__)))


class ReLU(_Activation):
    def __init__(self) -> None:
        self._function = ops.relu


class ReLU6(_Activation):
    def __init__(self) -> None:
        self._function = ops.relu6


class LeakyReLU(_Activation):
    def __init__(self, negative_slope: float = 0.01) -> None:
        slope = check.number(negative_slope, "negative_slope")
        self._function = partial(ops.leaky_relu, negative_slope=slope)


class ELU(_Activation):
    def __init__(self, alpha: float = 1.0) -> None:
        self._function = partial(ops.elu, alpha=check.number(alpha, "alpha"))


class GELU(_Activation):
    def __init__(self, approximate: str = "none") -> None:
        approximate = check.choice(approximate, "approximate", ["none", "tanh"])
        self._function = partial(ops.gelu, approximate=approximate)


class SiLU(_Activation):
    def __init__(self) -> None:
        self._function = ops.silu


class Mish(_Activation):
    def __init__(self) -> None:
        self._function = ops.mish


class Sigmoid(_Activation):
    def __init__(self) -> None:
        self._function = ops.sigmoid


class Tanh(_Activation):
    def __init__(self) -> None:
        self._function = ops.tanh


class Hardsigmoid(_Activation):
    def __init__(self) -> None:
        self._function = ops.hardsigmoid


class Hardswish(_Activation):
    def __init__(self) -> None:
        self._function = ops.hardswish


class Softplus(_Activation):
    def __init__(self) -> None:
        self._function = ops.softplus


class Softmax(_Activation):
    def __init__(self, axis: int = -1) -> None:
        self._function = partial(ops.softmax, axis=check.axis(axis, "axis"))


class LogSoftmax(_Activation):
    def __init__(self, axis: int = -1) -> None:
        self._function = partial(ops.log_softmax, axis=check.axis(axis, "axis"))


class PReLU(Layer):
    """`LeakyReLU` that learns its slope: one, or one for each channel of axis 1."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25) -> None:
        count = check.whole(num_parameters, "num_parameters")
        self.weight = filled(check.number(init, "init"), count)

    def construct(self, x: Tensor) -> Tensor:
        y = check.floats(x, "PReLU")
        slopes = check.weights(self.weight, y, "PReLU", "weights", "channels")
        if slopes.size != 1 and not check.fits(y.shape[1:2], slopes.shape):
            raise check.mismatch("PReLU", "an input", ["batch", *slopes.shape, "..."], y)
        slopes = slopes.reshape() if slopes.size == 1 else slopes.along(1, y.rank)
        return wrap(y.where(y > 0, y * slopes))
