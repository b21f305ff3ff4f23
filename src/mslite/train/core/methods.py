"""A tensor's operators and methods. Each is a function of `ops`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mslite.train.core.tensor import Tensor, TensorLike


def _ops() -> Any:
    from mslite.train import ops  # Every function there needs the Tensor class.

    return ops


class TensorMethods:
    # NumPy then leaves `array + tensor` to the tensor.
    __array_ufunc__ = None

    def __add__(self, other: TensorLike) -> Tensor:
        return _ops().add(self, other)

    def __sub__(self, other: TensorLike) -> Tensor:
        return _ops().subtract(self, other)

    def __mul__(self, other: TensorLike) -> Tensor:
        return _ops().multiply(self, other)

    def __truediv__(self, other: TensorLike) -> Tensor:
        return _ops().divide(self, other)
