"""Choosing a gradient by hand."""

from collections.abc import Callable, Sequence
from typing import Any

from mslite.ir import operators as ops
from mslite.ir.transforms.autodiff import influenced
from mslite.train.capture import captured
from mslite.train.core.context import current
from mslite.train.core.eager import Eager
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, apply, as_tensor, term, type_of, wrap
from mslite.train.core.tracing import trace
from mslite.train.core.trees import flatten, unflatten
from mslite.train.transforms.jit import is_data, is_input, named_after, require_function


def stop_gradient(x: Any) -> Any:
    """`x`, or the tensors in it, as constants to every gradient."""
    leaves, structure = flatten(x, is_data)
    return unflatten(structure, (apply(ops.StopGradient(), leaf) for leaf in leaves))


def custom_gradient(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a function that returns its result and `backward`.

    `backward` takes the result's gradient, and gives one for each tensor among the positional
    arguments, or None. Any other tensor that is being differentiated must pass `stop_gradient`.
    """
    require_function(function, "custom_gradient")

    @named_after(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        args = tuple(as_tensor(x) if is_input(x) else x for x in args)
        xs = [Tensor(x) for x in args if isinstance(x, Tensor)]
        context = current()
        nodes = getattr(context, "nodes", [])
        start = len(nodes)
        outer, context.is_in_custom_gradient = context.is_in_custom_gradient, True
        try:
            returned = captured(function)(*args, **kwargs)
        finally:
            context.is_in_custom_gradient = outer
        if not (isinstance(returned, tuple) and len(returned) == 2 and callable(returned[1])):
            raise UsageError("a custom_gradient must return its result and a backward function")
        result, backward = returned
        if type(context) is Eager:
            return result
        ys, structure = flatten(result)
        marked = {node.outputs[0] for node in nodes[:start] if isinstance(node.op, ops.Identity)}
        others = marked - {context.read(x) for x in xs}
        if not influenced(nodes[start:], others).isdisjoint(map(context.read, ys)):
            raise UsageError(
                "a custom_gradient reads a tensor that is being differentiated, but gives it none",
                "pass it as an argument, or through stop_gradient",
            )
        traced = trace(
            lambda *dys: _fitted(captured(backward)(unflatten(structure, dys)), xs),
            list(map(type_of, ys)),
        )
        if traced.written or traced.written_arguments:
            raise UsageError("a backward function cannot assign to tensors or draw random numbers")
        op = ops.CustomGradient(backward=traced.graph, results=len(ys), arguments=len(xs))
        outputs = context.emit(op, [term(x).value for x in (*ys, *xs, *traced.free)])
        return unflatten(structure, map(wrap, outputs))

    return call  # type: ignore[no-any-return]


def _fitted(returned: Any, xs: Sequence[Tensor]) -> list[Tensor]:
    given = returned if isinstance(returned, tuple | list) else [returned]
    if len(given) != len(xs):
        raise UsageError(f"backward gives {len(given)} gradients for {len(xs)} tensor arguments")
    gradients = []
    for index, (dx, x) in enumerate(zip(given, xs, strict=True)):
        if dx is None:
            dx = apply(ops.Expand(), Tensor(0, x.dtype), wrap(current().sizes(x.shape)))
        gradients.append(Tensor(dx, x.dtype))
        if gradients[-1].shape != x.shape:
            found = gradients[-1].shape
            raise UsageError(f"backward gives shape {found} for tensor {index}, which is {x.shape}")
    return gradients
