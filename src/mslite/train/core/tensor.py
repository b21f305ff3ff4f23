"""Tensors and parameters, and the way from them to graph values and back."""

from __future__ import annotations

from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from mslite._dtypes import MAX_RANK, DType
from mslite.ir.dims import Symbolic
from mslite.ir.graph import Value
from mslite.ir.operator import Operator
from mslite.ir.terms import Term
from mslite.ir.types import Array, TensorType
from mslite.train.core.context import Computed, Context, array_of, current
from mslite.train.core.location import UsageError, source_name, warn
from mslite.train.core.methods import TensorMethods

TensorLike: TypeAlias = "Tensor | ArrayLike | Symbolic"


class Tensor(TensorMethods):
    """An array that gradients, `jit` and `vmap` can follow. It copies its data.

    Floats of 64 bits become float32, unless `dtype` asks for them.
    """

    _value: Value
    _owner: Context | None
    """The trace that made it."""
    _adapts = False
    """Whether it stands for a Python number, and so takes the type of a tensor beside it."""

    def __init__(self, data: TensorLike, dtype: DTypeLike | None = None) -> None:
        context = current()
        self._owner = context if context.is_tracing else None
        if isinstance(data, Symbolic):
            data = wrap(context.reshape(context.sizes([data]), ()))
        elif holds_tensors(data):
            from mslite.train.ops import stack  # It needs this class.

            data = stack(data)  # type: ignore[arg-type]
        if isinstance(data, Tensor):
            x = term(data)
            if dtype is None and data._adapts and x.dtype.is_float:
                dtype = np.float32
            self._value = (x if dtype is None else x.cast(element_type(dtype))).value
        else:
            array = as_array(data, dtype)
            self._value = context.constant(array) if self._owner else Computed.of(array)

    @property
    def shape(self) -> tuple[Any, ...]:
        """While a model is exported, a dynamic size is a symbol that arithmetic works on."""
        return self._value.shape

    @property
    def ndim(self) -> int:
        return self._value.rank

    @property
    def size(self) -> Any:
        return self._value.type.size

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._value.dtype.numpy

    def numpy(self) -> Array:
        """A copy of the elements."""
        return self._known().copy()

    asnumpy = numpy

    def item(self) -> Any:
        if (array := self._known()).size != 1:
            raise UsageError(
                f"a tensor of shape {self.shape} is not one number",
                "reduce it first, with sum(), any() or all()",
            )
        return array.item()

    def tolist(self) -> Any:
        return self._known().tolist()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if current().follows(self._value):
            raise UsageError(
                "NumPy reads a tensor inside grad, and no gradient would follow its result",
                "use ops, or numpy() where no gradient is wanted",
            )
        return np.array(self._known(), dtype)

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        if current().follows(self._value):
            warn(
                "no gradient follows a tensor through float() or math; "
                "use ops, or item() where no gradient is wanted"
            )
        return float(self.item())

    def __index__(self) -> int:
        # NumPy tries this first, so with an axis, `array[tensor]` would lose that axis.
        if self.ndim or not self._value.dtype.is_integer:
            raise TypeError("only an integer tensor without axes can stand for an index")
        return int(self)

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else str(self)

    def __repr__(self) -> str:
        name, array = type(self).__name__, array_of(self._value)
        if array is None or (current().is_tracing and self._owner is not current()):
            return f"{name}(traced {self._value.type})"
        return f"{name}({np.array2string(array, separator=', ', prefix=name + '(')}, {self.dtype})"

    def _known(self) -> Array:
        array: Array | None = array_of(current().read(self))
        if array is None:
            raise UsageError(
                "a tensor's elements are not known inside jit, vmap or export, so Python cannot "
                "use it as a number, a truth value or a NumPy array",
                "compute with ops instead, or return the tensor and read it outside",
            )
        return array


class Parameter(Tensor):
    """A tensor that a cell owns. It is trained if it `requires_grad`, and is saved either way."""

    def __init__(self, data: TensorLike, name: str = "", requires_grad: bool = True) -> None:
        if current().is_tracing:
            raise UsageError(
                "a Parameter is made inside jit, so each call would start it again",
                "make parameters and layers in the cell's __init__",
            )
        self._owner = None
        self._value = Computed.of(data._known() if isinstance(data, Tensor) else as_array(data))
        self.name = name
        self.requires_grad = requires_grad and self._value.dtype.is_float

    def assign(self, data: TensorLike) -> Self:
        """Replace the elements. Inside `jit`, this happens on every call."""
        x = term(Tensor(data, self.dtype))
        if x.value.shape != self.shape:
            raise UsageError(f"cannot assign shape {x.value.shape} to a parameter of {self.shape}")
        current().write(self, x.value)
        return self

    def __iadd__(self, other: TensorLike) -> Self:  # type: ignore[misc]
        return self.assign(self + other)

    def __isub__(self, other: TensorLike) -> Self:  # type: ignore[misc]
        return self.assign(self - other)

    def __imul__(self, other: TensorLike) -> Self:  # type: ignore[misc]
        return self.assign(self * other)

    def __itruediv__(self, other: TensorLike) -> Self:  # type: ignore[misc]
        return self.assign(self / other)


def as_tensor(x: TensorLike) -> Tensor:
    return x if isinstance(x, Tensor) else Tensor(x)


def type_of(x: Tensor) -> TensorType:
    return TensorType(x._value.dtype, x._value.shape)


def term(x: TensorLike) -> Term:
    """`x` in the current context, for operations that are named after the running layer or line."""
    context = current()
    context.source = source_name()
    return Term(context, context.read(as_tensor(x)))


def wrap(x: Term | Value, context: Context | None = None) -> Tensor:
    tensor, context = Tensor.__new__(Tensor), context or current()
    tensor._value = x.value if isinstance(x, Term) else x
    tensor._owner = context if context.is_tracing else None
    return tensor


def apply(op: Operator, *operands: TensorLike | None) -> Tensor:
    (result,) = current().emit(op, [None if x is None else term(x).value for x in operands])
    return wrap(result)


def element_type(dtype: DTypeLike) -> DType:
    try:
        return DType.of(np.dtype(np.float32 if dtype is float else dtype))
    except (KeyError, TypeError):
        raise UsageError(f"a tensor holds booleans, integers or floats, not {dtype}") from None


def holds_tensors(x: object) -> bool:
    return isinstance(x, list | tuple) and any(
        isinstance(part, Tensor | Symbolic) or holds_tensors(part) for part in x
    )


def as_array(data: Any, dtype: DTypeLike | None = None) -> Array:
    try:
        array = np.asarray(data)
    except (TypeError, ValueError) as error:
        raise UsageError(f"cannot make a tensor of this {type(data).__name__}: {error}") from None
    if array.ndim > MAX_RANK:
        raise UsageError(f"a tensor can have at most {MAX_RANK} dimensions")
    found = element_type(array.dtype)
    default = DType.FLOAT32 if found == DType.FLOAT64 else found
    return np.array(array, (default if dtype is None else element_type(dtype)).numpy, order="C")
