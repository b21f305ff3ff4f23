"""A tensor's operators and methods. Each is a function of `ops`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from mslite.ir.dims import Symbolic
from mslite.train.core.location import Instruction, UsageError, UsageTypeError

if TYPE_CHECKING:
    from mslite.train.core.tensor import Tensor, TensorLike


@cache
def _ops() -> Any:
    from mslite.train import ops  # Every function there needs the Tensor class.

    return ops


def _method(name: str) -> Callable[..., Tensor]:
    def method(*args: Any, **kwargs: Any) -> Any:
        return getattr(_ops(), name)(*args, **kwargs)

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"`ops.{name}` of this tensor."
    return method


def _reflected(name: str) -> Callable[..., Tensor]:
    return lambda self, other: getattr(_ops(), name)(other, self)


def _starred(name: str) -> Callable[..., Tensor]:
    """A method that takes its sizes or axes one by one, or as a tuple."""

    def method(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        return getattr(_ops(), name)(self, *([args] if len(args) > 1 else args), **kwargs)

    return method


def _cast(dtype: type) -> Callable[..., Tensor]:
    return lambda self: _ops().cast(self, dtype)


def _is_operand(x: object) -> bool:
    return isinstance(
        x, TensorMethods | Symbolic | int | float | np.generic | np.ndarray | list | tuple
    )


def _as_arrays(x: Any) -> Any:
    if type(x) in (list, tuple):
        return type(x)(map(_as_arrays, x))
    if isinstance(x, dict):
        return {key: _as_arrays(item) for key, item in x.items()}
    return np.asarray(x) if isinstance(x, TensorMethods) else x


def _noted(copy: Tensor) -> Tensor:
    """Remembers the expression that made a copy, where NumPy would have made a view."""
    copy._made_by = Instruction.running()
    return copy


class TensorMethods:
    _made_by: Instruction | None = None

    if TYPE_CHECKING:

        @property
        def shape(self) -> tuple[Any, ...]: ...

    __add__, __radd__ = _method("add"), _reflected("add")
    __sub__, __rsub__ = _method("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _method("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _method("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _method("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _method("remainder"), _reflected("remainder")
    __pow__, __rpow__ = _method("power"), _reflected("power")
    __matmul__, __rmatmul__ = _method("matmul"), _reflected("matmul")
    __and__, __rand__ = _method("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _method("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = _method("bitwise_xor"), _reflected("bitwise_xor")
    __lshift__, __rlshift__ = _method("left_shift"), _reflected("left_shift")
    __rshift__, __rrshift__ = _method("right_shift"), _reflected("right_shift")
    __lt__, __le__ = _method("less"), _method("less_equal")
    __gt__, __ge__ = _method("greater"), _method("greater_equal")
    __neg__, __abs__, __invert__ = _method("negative"), _method("abs"), _method("invert")
    __round__ = _method("round")
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> Any:
        return _ops().equal(self, other) if _is_operand(other) else NotImplemented

    def __ne__(self, other: object) -> Any:
        return _ops().not_equal(self, other) if _is_operand(other) else NotImplemented

    def __pos__(self) -> Tensor:
        return self.copy()

    def __divmod__(self, other: TensorLike) -> tuple[Tensor, Tensor]:
        return self // other, self % other

    def __rdivmod__(self, other: TensorLike) -> tuple[Tensor, Tensor]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def __getitem__(self, key: Any) -> Tensor:
        return _noted(_ops().indexing.get_item(self, key))

    def __setitem__(self, key: Any, value: TensorLike) -> None:
        if self._made_by and self._made_by.begins(Instruction.running()):
            raise UsageError(
                "this assigns to a copy, and would change nothing: tensors have no views",
                "index the tensor itself, as in x[0, 1] = v, or give the copy a name first",
            )
        _ops().indexing.set_item(self, key, value)

    def __len__(self) -> int:
        if not self.shape:
            raise UsageTypeError("a tensor without axes has no length, and no rows to iterate over")
        if not isinstance(length := self.shape[0], int):
            raise UsageTypeError(
                "Python cannot count or iterate over a dynamic axis", "use shape[0]"
            )
        return length

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: object) -> bool:
        return _is_operand(value) and bool((self == value).any())

    def __array_ufunc__(self, ufunc: np.ufunc, how: str, *args: Any, **kwargs: Any) -> Any:
        """`array + tensor` and `np.exp(tensor)` stay tensors, so that gradients follow them."""
        if how == "__call__" and not kwargs and hasattr(_ops(), ufunc.__name__):
            return getattr(_ops(), ufunc.__name__)(*args)
        if any(isinstance(x, TensorMethods) for x in kwargs.get("out", args[:1] * (how == "at"))):
            raise UsageError("NumPy cannot write into a tensor", "assign the result to tensor[...]")
        return getattr(ufunc, how)(*_as_arrays(args), **_as_arrays(kwargs))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """NumPy's other functions get arrays, and not methods whose arguments they do not know."""
        return function._implementation(*_as_arrays(args), **_as_arrays(kwargs))

    @property
    def T(self) -> Tensor:  # noqa: N802
        return _noted(self.transpose())

    @property
    def mT(self) -> Tensor:  # noqa: N802
        return self.swapaxes(-1, -2)

    def copy(self) -> Tensor:
        """Assigning to the elements of one leaves the other as it is. Gradients pass."""
        result: Tensor = _ops().cast(self, None)
        return result

    def reshape(self, *shape: Any) -> Tensor:
        return _noted(_ops().reshape(self, shape))

    clone, view = copy, reshape
    astype, detach = _method("cast"), _method("stop_gradient")
    transpose, permute = _starred("transpose"), _starred("transpose")
    broadcast_to, expand, tile = (
        _starred("broadcast_to"),
        _starred("broadcast_to"),
        _starred("tile"),
    )
    add, sub, mul, div = _method("add"), _method("sub"), _method("mul"), _method("div")
    pow, neg, abs, sign = _method("pow"), _method("neg"), _method("abs"), _method("sign")
    square, reciprocal, floor = _method("square"), _method("reciprocal"), _method("floor")
    ceil, round, clip, clamp = _method("ceil"), _method("round"), _method("clip"), _method("clamp")
    maximum, minimum = _method("maximum"), _method("minimum")
    sqrt, rsqrt, exp, expm1 = _method("sqrt"), _method("rsqrt"), _method("exp"), _method("expm1")
    log, log1p, erf, sin = _method("log"), _method("log1p"), _method("erf"), _method("sin")
    cos, tan, tanh, sigmoid = _method("cos"), _method("tan"), _method("tanh"), _method("sigmoid")
    relu, softmax, log_softmax = _method("relu"), _method("softmax"), _method("log_softmax")
    isnan, isinf, isfinite = _method("isnan"), _method("isinf"), _method("isfinite")
    masked_fill = _method("masked_fill")
    sum, prod, mean, max = _method("sum"), _method("prod"), _method("mean"), _method("max")
    min, all, any, argmax = _method("min"), _method("all"), _method("any"), _method("argmax")
    argmin, var, std, norm = _method("argmin"), _method("var"), _method("std"), _method("norm")
    logsumexp, cumsum, cumprod = _method("logsumexp"), _method("cumsum"), _method("cumprod")
    matmul, dot, flatten = _method("matmul"), _method("dot"), _method("flatten")
    ravel, squeeze, unsqueeze = _method("ravel"), _method("squeeze"), _method("unsqueeze")
    expand_dims, swapaxes = _method("expand_dims"), _method("swapaxes")
    moveaxis = _method("moveaxis")
    repeat, repeat_interleave = _method("repeat"), _method("repeat_interleave")
    flip, roll, tril, triu = _method("flip"), _method("roll"), _method("tril"), _method("triu")
    diagonal, trace = _method("diagonal"), _method("trace")
    take, gather, take_along_axis = _method("take"), _method("gather"), _method("take_along_axis")
    scatter, scatter_add, argsort = _method("scatter"), _method("scatter_add"), _method("argsort")
    # These give several tensors.
    split: Callable[..., Any] = _method("split")
    chunk: Callable[..., Any] = _method("chunk")
    unbind: Callable[..., Any] = _method("unbind")
    nonzero: Callable[..., Any] = _method("nonzero")
    topk: Callable[..., Any] = _method("topk")

    # Names that hide Python's own come last, so that the annotations above keep their meaning.
    float, double, half = _cast(np.float32), _cast(np.float64), _cast(np.float16)
    long, int, bool = _cast(np.int64), _cast(np.int32), _cast(np.bool_)
