"""What happens to an operation: it runs at once, or joins a graph. Each thread has one context."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from mslite._dtypes import DType
from mslite.errors import Error
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Node, Value
from mslite.ir.operator import Operator
from mslite.ir.types import Array, TensorType
from mslite.train.core.location import UsageError

if TYPE_CHECKING:
    from mslite.train.core.tensor import Tensor


@dataclass(eq=False)
class Computed(Value):
    """A value whose elements are known. It is no constant, so gradients flow to it."""

    held: Any = field(default=None, repr=False)
    """A NumPy array, or a device's."""

    @staticmethod
    def of(array: Any) -> Computed:
        return Computed(TensorType(DType.of(array.dtype), tuple(array.shape)), held=array)

    @property
    def array(self) -> Array:
        return np.asarray(self.held)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"held": self.array}


def is_known(value: Value) -> bool:
    return isinstance(value, Computed) or value.data is not None


def array_of(value: Value) -> Any:
    """The elements, which nobody may change, or None while they are only being traced."""
    return value.array if isinstance(value, Computed) else value.data


class Context(Builder, ABC):
    """A builder that also knows what each tensor holds."""

    is_tracing = False
    is_in_custom_gradient = False

    @abstractmethod
    def read(self, tensor: Tensor) -> Value: ...

    @abstractmethod
    def write(self, tensor: Tensor, value: Value) -> None: ...

    @abstractmethod
    def call(self, graph: Graph, inputs: Sequence[Value], device: str = "cpu") -> Sequence[Value]:
        """Run a graph as one step, of which a gradient keeps nothing but the inputs."""

    def follows(self, value: Value) -> bool:
        """Whether a gradient is being recorded for a value whose elements Python can read."""
        return False

    def guard(self, key: Hashable, read: Callable[[], object]) -> None:
        """Note that what is being traced holds only while `read` gives what it gives now."""
        return

    def _infer(self, op: Operator, inputs: Sequence[Value | None]) -> Node:
        try:
            return super()._infer(op, inputs)
        except Error as error:
            raise UsageError(str(error)) from None


class _Active(threading.local):
    context: Context | None = None


_active = _Active()


def current() -> Context:
    if _active.context is None:
        from mslite.train.core.eager import Eager

        _active.context = Eager()
    return _active.context


@contextmanager
def entered(context: Context) -> Iterator[None]:
    outer, _active.context = _active.context, context
    try:
        yield
    finally:
        _active.context = outer
