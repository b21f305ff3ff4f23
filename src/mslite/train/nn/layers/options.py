"""What the constructors of layers share: spellings of options, and initial weights."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mslite.ir.builder import MAX_ELEMENTS
from mslite.train.core.location import UsageError
from mslite.train.core.randomness import next_generator
from mslite.train.core.tensor import Parameter
from mslite.train.nn.cell import Cell
from mslite.train.ops.network import arguments as check

# PyTorch's and MindSpore's names for the same option.
_SPELLINGS = {
    "bias": "has_bias",
    "dim": "axis",
    "epsilon": "eps",
    "group": "groups",
    "in_channels": "in_features",
    "out_channels": "out_features",
    "vocab_size": "num_embeddings",
    "embedding_size": "embedding_dim",
}


class Layer(Cell):
    """A cell of this package. Its constructor takes other spellings, and explains a wrong call."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith(__package__) and "__init__" in vars(cls):
            cls.__init__ = _respelled(cls.__init__)  # type: ignore[method-assign]


def _respelled(constructor: Callable[..., None]) -> Callable[..., None]:
    signature = inspect.signature(constructor)
    _, *names = signature.parameters

    @functools.wraps(constructor)
    def construct(self: Cell, *args: Any, **options: Any) -> None:
        for spelling, name in _SPELLINGS.items():
            if spelling in options and spelling not in names and name in {*names} - {*options}:
                options[name] = options.pop(spelling)
        if "pad_mode" in options and "padding" in names:
            mode = check.choice(options.pop("pad_mode"), "pad_mode", ["same", "valid", "pad"])
            if mode != "pad":
                if options.get("padding", 0) != 0:
                    raise UsageError(f"pad_mode {mode!r} takes no padding", "use pad_mode='pad'")
                options["padding"] = mode
        try:
            signature.bind(self, *args, **options)
        except TypeError as error:
            own = [p.replace(annotation=p.empty) for p in signature.parameters.values()][1:]
            call = f"{type(self).__name__}{inspect.Signature(own)}"
            raise UsageError(f"{type(self).__name__}: {error}", f"call it as {call}") from None
        constructor(self, *args, **options)

    return construct


def uniform(bound: float, *shape: int) -> Parameter:
    return Parameter((2 * next_generator().random(_allowed(shape), np.float32) - 1) * bound)


def normal(*shape: int) -> Parameter:
    return Parameter(next_generator().standard_normal(_allowed(shape), np.float32))


def filled(value: float, *shape: int, requires_grad: bool = True) -> Parameter:
    return Parameter(np.full(_allowed(shape), value, np.float32), requires_grad=requires_grad)


def weight_and_bias(
    shape: tuple[int, ...], outputs: int, has_bias: bool
) -> tuple[Parameter, Parameter | None]:
    """Both uniform within `1 / sqrt(fan_in)`."""
    bound, has_bias = math.prod(shape[1:]) ** -0.5, check.flag(has_bias, "has_bias")
    return uniform(bound, *shape), uniform(bound, outputs) if has_bias else None


def _allowed(shape: tuple[int, ...]) -> tuple[int, ...]:
    if math.prod(shape) > MAX_ELEMENTS:
        raise UsageError(f"weights of shape {shape} are past the limit of {MAX_ELEMENTS} elements")
    return shape
