"""Running a function of one example on a whole batch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mslite.ir import operators as ops
from mslite.ir.graph import Graph, Value
from mslite.ir.terms import Term
from mslite.ir.transforms.batching import batch
from mslite.train.capture import captured
from mslite.train.core.context import current
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, term, wrap
from mslite.train.core.tracing import trace
from mslite.train.core.trees import flatten, unflatten
from mslite.train.transforms.jit import is_data, named_after, require_function

Axes = int | Sequence[int | None] | None


def vmap(
    function: Callable[..., Any], in_axes: Axes = 0, out_axes: int | Sequence[int] = 0
) -> Callable[..., Any]:
    """`function` mapped over an axis of its positional arguments, with batched operations.

    `in_axes` is one axis for all of them or one for each, with None for those that are shared.
    `out_axes` says where the batch goes in the result, or in each of several.
    """
    require_function(function, "vmap")

    @named_after(function)
    def mapped(*args: Any, **kwargs: Any) -> Any:
        axes = _one_for_each(in_axes, len(args), "in_axes", "positional arguments")
        batched = {i: _moved(args[i], axis, 0) for i, axis in enumerate(axes) if axis is not None}
        tensors, structure = flatten(batched)
        sizes = list(dict.fromkeys(x.shape[0] for x in tensors))
        if not sizes:
            raise UsageError("vmap has no tensor to map over")
        if sum(isinstance(size, int) for size in sizes) > 1:
            raise UsageError(f"the axes that vmap maps over differ in size: {sizes}")

        def on_example(*rows: Tensor) -> Any:
            chosen = unflatten(structure, rows)
            given = (Tensor(x) if isinstance(x, np.ndarray) else x for x in args)
            return captured(function)(*(chosen.get(i, x) for i, x in enumerate(given)), **kwargs)

        traced = trace(on_example, [x._value.type.with_shape(x.shape[1:]) for x in tensors])
        context, count = current(), traced.result_count
        assigned = [port.value for port in traced.graph.outputs[count:][: len(traced.written)]]
        if not _varying(traced.graph, len(tensors)).isdisjoint(assigned):
            raise UsageError(
                "inside vmap, each example assigns something else to one tensor or parameter",
                "return the value instead; BatchNorm needs set_train(False)",
            )
        flags = [True] * len(tensors) + [False] * len(traced.free)
        outputs = batch(context, traced.graph, traced.inputs(tensors), flags, sizes[0])
        for tensor, rows in zip(traced.written, outputs[count:], strict=False):
            context.write(tensor, Term(context, rows).take(term(0)).value)
        result = unflatten(traced.structure, map(wrap, outputs[:count]))
        if isinstance(out_axes, int):
            return _moved(result, 0, out_axes)
        parts = result if isinstance(result, tuple | list) else [result]
        places = _one_for_each(out_axes, len(parts), "out_axes", "results")
        moved = tuple(_moved(part, 0, place) for part, place in zip(parts, places, strict=True))
        return moved if parts is result else moved[0]

    return mapped  # type: ignore[no-any-return]


def _one_for_each(axes: Axes, count: int, option: str, what: str) -> Sequence[Any]:
    if not isinstance(axes, Sequence):
        return [axes] * count
    if len(axes) != count:
        raise UsageError(f"{option} has {len(axes)} entries for {count} {what}")
    return axes


def _moved(tree: Any, source: int, target: int) -> Any:
    def move(x: Term) -> Tensor:
        rank = x.value.rank
        for axis in source, target:
            if not isinstance(axis, int) or not -rank <= axis < rank:
                raise UsageError(f"vmap: a tensor of shape {x.value.shape} has no axis {axis!r}")
        return wrap(x.move(source % rank, target % rank))

    leaves, structure = flatten(tree, is_data)
    return unflatten(structure, (move(term(x)) for x in leaves))


def _varying(graph: Graph, arguments: int) -> set[Value]:
    """The values that can differ between examples."""
    varying = {port.value for port in graph.inputs[:arguments]}
    for node in graph.nodes:
        if isinstance(node.op, ops.Random) or not varying.isdisjoint(node.inputs):
            varying.update(node.outputs)
    return varying
