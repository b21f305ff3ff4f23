"""Products of vectors, matrices and tensors."""

from collections.abc import Sequence

from mslite._dtypes import DType
from mslite.converter.lowering.einsum import einsum as lower_einsum
from mslite.errors import Error
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.terms import Term
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, TensorLike, wrap
from mslite.train.ops._arguments import Axes, axes_of, listed, size_of, whole
from mslite.train.ops._promotion import promoted
from mslite.train.ops.arithmetic import multiply

__all__ = ["bmm", "dot", "einsum", "matmul", "outer", "tensordot"]


def matmul(a: TensorLike, b: TensorLike) -> Tensor:
    """`a @ b`. Leading axes broadcast, and a vector counts as a row of `a` or a column of `b`."""
    x, y = promoted(a, b)
    if not (x.rank and y.rank and dims.may_equal(x.shape[-1], y.shape[-min(y.rank, 2)])):
        raise UsageError(
            f"matmul cannot multiply shapes {x.shape} and {y.shape}",
            "make the last size of the first equal to the number of rows of the second",
        )
    rows = x.reshape(1, x.size) if x.rank == 1 else x
    product = _product(rows, y.reshape(y.size, 1) if y.rank == 1 else y)
    *batch, height, width = product.shape
    return wrap(product.reshape(*batch, *[height] * (x.rank > 1), *[width] * (y.rank > 1)))


def dot(a: TensorLike, b: TensorLike) -> Tensor:
    """Sums over the last axis of `a` and the second to last, or only, axis of `b`."""
    x, y = promoted(a, b)
    if not (x.rank and y.rank):
        return multiply(a, b)
    return wrap(_contracted(x, y, [x.rank - 1], [max(y.rank - 2, 0)]))


def outer(a: TensorLike, b: TensorLike) -> Tensor:
    x, y = promoted(a, b)
    return multiply(wrap(x.reshape(x.size, 1)), wrap(y.reshape(y.size)))


def tensordot(a: TensorLike, b: TensorLike, axes: int | Sequence[Axes] = 2) -> Tensor:
    """Sums over the last `axes` of `a` and the first of `b`, or over a pair of lists of axes."""
    x, y = promoted(a, b)
    pair = listed(axes)
    if len(pair) != 2:
        count = whole(size_of(axes, "axes"), "axes")
        pair = [range(-count, 0), range(count)]
    return wrap(_contracted(x, y, axes_of(x, pair[0]), axes_of(y, pair[1])))


def einsum(equation: str, *operands: TensorLike) -> Tensor:
    """Operands are combined from left to right, with one matrix product for each."""
    if not isinstance(equation, str) or not operands:
        raise UsageError("einsum takes an equation, such as 'ij,jk->ik', and then its tensors")
    xs = promoted(*operands)
    build = xs[0].build
    try:
        result = lower_einsum(build, equation, [_countable(x).value for x in xs])
    except Error as error:
        cause, shapes = str(error).partition("\n")[0], ", ".join(str(x.shape) for x in xs)
        raise UsageError(f"{cause}; the shapes are {shapes}") from None
    return wrap(build.cast(result, xs[0].dtype))


def _countable(x: Term) -> Term:
    return x.cast(DType.INT32) if x.dtype == DType.BOOL else x


def _product(x: Term, y: Term) -> Term:
    return _countable(x).apply(ops.MatMul(), _countable(y)).cast(x.dtype)


def _contracted(x: Term, y: Term, x_axes: list[int], y_axes: list[int]) -> Term:
    x_sizes, y_sizes = [x.shape[a] for a in x_axes], [y.shape[a] for a in y_axes]
    if len(x_axes) != len(y_axes) or not all(map(dims.may_equal, x_sizes, y_sizes)):
        raise UsageError(
            f"cannot sum over axes {x_axes} of shape {x.shape} and {y_axes} of shape {y.shape}"
        )
    x_kept = {a: n for a, n in enumerate(x.shape) if a not in x_axes}
    y_kept = {a: n for a, n in enumerate(y.shape) if a not in y_axes}
    height, width = dims.product(x_kept.values()), dims.product(y_kept.values())
    rows = x.transpose(*x_kept, *x_axes).reshape(height, dims.product(x_sizes))
    columns = y.transpose(*y_axes, *y_kept).reshape(dims.product(y_sizes), width)
    return _product(rows, columns).reshape(*x_kept.values(), *y_kept.values())


bmm = matmul
