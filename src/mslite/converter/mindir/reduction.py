"""MindSpore's reductions, running totals and sorting."""

from functools import partial

from mslite._dtypes import DType
from mslite.converter.mindir.primitive import Item, integer, integers, primitive, tensor, vector
from mslite.converter.onnx.calls import OnnxCalls
from mslite.ir.graph import Value


def _reduce(
    op_type: str,
    op: OnnxCalls,
    x: Value,
    axis: Item = None,
    keep_dims: bool = False,
    skip_mode: bool = False,
) -> Item:
    """No axes means all of them, unless `skip_mode` is set."""
    axes = [] if axis is None or not x.rank else integers(axis)
    if skip_mode and not axes:
        return x
    return getattr(op, op_type)(x, axes or None, keepdims=int(keep_dims))


def _reduce_widened(
    op_type: str,
    op: OnnxCalls,
    x: Value,
    dim: Item = None,
    keepdim: bool = False,
    dtype: Item = None,
) -> Item:
    if dtype is None and not x.dtype.is_float:
        dtype = DType.INT64.numpy
    return _reduce(op_type, op, tensor(op, x, dtype), dim, keepdim)


def _reduce_flags(
    op_type: str, op: OnnxCalls, x: Value, axis: Item = None, keep_dims: bool = False
) -> Item:
    return _reduce(op_type, op, op.build.cast(x, DType.BOOL), axis, keep_dims)


def _index_of(
    op_type: str, op: OnnxCalls, x: Value, axis: int = -1, output_type: Item = None
) -> Item:
    return getattr(op, op_type)(x, axis=axis, keepdims=0)


def _index_of_any(
    op_type: str, op: OnnxCalls, x: Value, dim: int | None = None, keepdim: bool = False
) -> Item:
    if dim is not None:
        return getattr(op, op_type)(x, axis=dim, keepdims=int(keepdim))
    index = getattr(op, op_type)(op.Reshape(x, [-1]), keepdims=0)
    return op.build.with_rank(index, x.rank if keepdim else 0)


def _index_and_value(
    kind: str, op: OnnxCalls, x: Value, axis: int = 0, keep_dims: bool = False
) -> tuple[Value, Value]:
    index = _index_of_any(f"Arg{kind}", op, x, axis, keep_dims)
    return index, _reduce(f"Reduce{kind}", op, x, axis, keep_dims)


for _kind in "Sum", "Mean", "Prod":
    primitive(f"Reduce{_kind}")(partial(_reduce, f"Reduce{_kind}"))
    primitive(f"{_kind}Ext")(partial(_reduce_widened, f"Reduce{_kind}"))
for _kind, _of_flags in ("Max", "ReduceAny"), ("Min", "ReduceAll"):
    primitive(f"Reduce{_kind}", _kind)(partial(_reduce, f"Reduce{_kind}"))
    primitive(_of_flags)(partial(_reduce_flags, f"Reduce{_kind}"))
    primitive(f"Arg{_kind.lower()}")(partial(_index_of, f"Arg{_kind}"))
    primitive(f"Arg{_kind}Ext")(partial(_index_of_any, f"Arg{_kind}"))
    primitive(f"Arg{_kind}WithValue")(partial(_index_and_value, _kind))


@primitive("CumSum")
def running_sum(
    op: OnnxCalls, x: Value, axis: Item, exclusive: bool = False, reverse: bool = False
) -> Item:
    return op.CumSum(x, integer(axis), exclusive=int(exclusive), reverse=int(reverse))


@primitive("TopK", "TopkExt")
def top(
    op: OnnxCalls, x: Value, k: Item, dim: int = -1, largest: bool = True, ordered: bool = True
) -> Item:
    return op.TopK(x, vector(op, k), axis=dim, largest=int(largest))


@primitive("Sort", "SortExt")
def sort(op: OnnxCalls, x: Value, axis: int = -1, descending: bool = False, *stable: bool) -> Item:
    return op.TopK(x, op.build.sizes([x.shape[axis]]), axis=axis, largest=int(descending))
