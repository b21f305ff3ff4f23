"""Compiling a function into one graph."""

import functools
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from types import MethodType
from typing import Any

import numpy as np

from mslite.train.capture import captured
from mslite.train.core.context import Computed, current
from mslite.train.core.eager import Tape
from mslite.train.core.location import UsageError, source_name, warn
from mslite.train.core.tensor import Parameter, Tensor, as_tensor, type_of
from mslite.train.core.tracing import Traced, trace
from mslite.train.core.trees import Structure, flatten, unflatten

# Each graph holds an arena and threads.
_MAX_GRAPHS = 32
_outer_device = ContextVar("outer_device", default="cpu")


def jit(function: Callable[..., Any], device: str = "cpu") -> Callable[..., Any]:
    """`function` or a cell as one native call, compiled for each kind of arguments that it meets.

    Tensors and arrays are inputs. Any other argument is part of the graph. `device` is as
    `Interpreter` takes it.
    """
    return _Compiled(function, False, device)


def recompute(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` or a cell, whose gradient runs it again and keeps none of its inner tensors."""
    return _Compiled(function, stays_whole=True)


def require_function(function: object, transform: str) -> None:
    if not callable(function):
        raise UsageError(f"{transform} takes a function or a cell, not {type(function).__name__}")


def named_after(function: Callable[..., Any]) -> Callable[[Any], Any]:
    """As `functools.wraps`, but a cell's attributes stay with the cell."""
    return functools.wraps(function, updated=())


def is_input(x: object) -> bool:
    # A parameter stays itself, so that `grad` and optimizers still know it.
    return is_data(x) and not isinstance(x, Parameter)


def is_data(x: object) -> bool:
    return isinstance(x, Tensor | np.ndarray)


class _Compiled:
    def __init__(
        self, function: Callable[..., Any], stays_whole: bool, device: str = "cpu"
    ) -> None:
        require_function(function, "recompute" if stays_whole else "jit")
        named_after(function)(self)
        self.__wrapped__, self._stays_whole = function, stays_whole
        self._device = device
        self._graphs: list[tuple[object, Traced]] = []
        self._has_warned = False

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        # A copied cell compiles anew.
        return _Compiled, (self.__wrapped__, self._stays_whole, self._device)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        context = current()
        leaves, structure = flatten((args, kwargs), is_input)
        tensors = list(map(as_tensor, leaves))
        is_inside = context.is_tracing or isinstance(context, Tape)
        if is_inside and self._device not in ("cpu", outer := _outer_device.get()):
            warn(
                f"a function for '{self._device}' is called inside grad, vmap or jit, whose work "
                f"stays on '{outer}'; give the device to a jit around them all"
            )
        if not context.is_tracing:
            traced = self._find(structure, tensors)
        elif self._stays_whole:
            traced = self._trace(structure, tensors)
        else:
            args, kwargs = unflatten(structure, tensors)
            return captured(self.__wrapped__)(*args, **kwargs)
        context.source = source_name()
        inputs = traced.inputs(tensors) if traced.graph.outputs else []
        outputs = context.call(traced.graph, inputs, self._device) if traced.graph.outputs else []
        if self._device != "cpu" and len(outputs) > traced.result_count:
            for result in outputs[: traced.result_count]:
                # A loss that stayed on the device would keep that step's weights there with it.
                if isinstance(result, Computed):
                    result.held = result.array
        return traced.deliver(tensors, outputs)

    def _find(self, structure: Structure, tensors: list[Tensor]) -> Traced:
        key = structure, [*map(type_of, tensors)]
        found = next((g for g in self._graphs if g[0] == key and g[1].still_holds()), None)
        if found is None:
            found = key, self._trace(structure, tensors)
            if len(self._graphs) == _MAX_GRAPHS and not self._has_warned:
                self._has_warned = True
                warnings.warn(
                    f"jit has compiled a function more than {_MAX_GRAPHS} times, for new shapes or "
                    "Python values; pass numbers that change as tensors, and pad to a few shapes",
                    stacklevel=3,
                )
        self._graphs = [found, *(g for g in self._graphs if g is not found)][:_MAX_GRAPHS]
        return found[1]

    def _trace(self, structure: Structure, tensors: list[Tensor]) -> Traced:
        def call(*inputs: Tensor) -> Any:
            args, kwargs = unflatten(structure, inputs)
            return captured(self.__wrapped__)(*args, **kwargs)

        token = _outer_device.set(_outer_device.get() if self._stays_whole else self._device)
        try:
            return trace(call, list(map(type_of, tensors)))
        finally:
            _outer_device.reset(token)
