"""Gradients of functions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Node, Port, Value
from mslite.ir.transforms.autodiff import pull_back
from mslite.train.capture import captured
from mslite.train.core.context import current, entered
from mslite.train.core.eager import Eager, Tape
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, apply, as_tensor, term, wrap
from mslite.train.core.trees import flatten, unflatten
from mslite.train.transforms.jit import named_after, require_function

Positions = int | Sequence[int] | None


def value_and_grad(
    function: Callable[..., Any],
    grad_position: Positions = 0,
    weights: Iterable[Tensor] | None = None,
    has_aux: bool = False,
) -> Callable[..., Any]:
    """A function that gives `function`'s result, and the gradient of the result's sum.

    The gradient is for the arguments at `grad_position`, or a tuple for `weights` if that is
    None, or a pair of both. With `has_aux`, only the first of several results counts.
    """
    require_function(function, "grad")
    listed = [grad_position] if isinstance(grad_position, int) else list(grad_position or ())
    tracked: list[Any] = [] if weights is None else [weights]
    if isinstance(weights, Iterable) and not isinstance(weights, Tensor):
        tracked = list(weights)
    if not all(isinstance(x, Tensor) and x.dtype.kind == "f" for x in tracked):
        raise UsageError("weights must be float parameters", "pass net.trainable_params()")
    if not listed and not tracked:
        raise UsageError("there is nothing to differentiate", "give grad_position or weights")

    @named_after(function)
    def differentiate(*args: Any, **kwargs: Any) -> Any:
        positions = [_checked_position(position, len(args)) for position in listed]
        with _recording() as recorder:
            start = len(recorder.nodes)
            chosen = {position: _marked(args[position], position) for position in positions}
            leaves, structure = flatten(tuple(chosen[position] for position in positions))
            sources = [term(x).value for x in leaves]
            with _marking(tracked) as marks:
                given = (chosen.get(position, x) for position, x in enumerate(args))
                result = captured(function)(*given, **kwargs)
                seeds = _seeds(result, has_aux)
            nodes = recorder.nodes[start:]
        gradients = list(map(wrap, _walk_back(nodes, seeds, [*sources, *marks])))
        of_arguments, of_weights = unflatten(structure, gradients), tuple(gradients[len(leaves) :])
        parts = [of_arguments[0] if isinstance(grad_position, int) else of_arguments] * bool(listed)
        parts += [of_weights[0] if isinstance(weights, Tensor) else of_weights] * bool(tracked)
        return result, parts[0] if len(parts) == 1 else tuple(parts)

    return differentiate  # type: ignore[no-any-return]


def grad(
    function: Callable[..., Any],
    grad_position: Positions = 0,
    weights: Iterable[Tensor] | None = None,
    has_aux: bool = False,
) -> Callable[..., Any]:
    """As `value_and_grad`, without the value. With `has_aux`, the other results follow."""
    both = value_and_grad(function, grad_position, weights, has_aux)

    @named_after(function)
    def differentiate(*args: Any, **kwargs: Any) -> Any:
        result, gradient = both(*args, **kwargs)
        return (gradient, *result[1:]) if has_aux else gradient

    return differentiate  # type: ignore[no-any-return]


def _checked_position(position: object, count: int) -> int:
    if not isinstance(position, int) or not -count <= position < count:
        raise UsageError(
            f"grad_position is {position!r}, but the call has {count} positional arguments"
        )
    return position % count


@contextmanager
def _recording() -> Iterator[Any]:
    """A context that lists its nodes. Nested gradients share one, so each sees the other's."""
    context = current()
    recorder = Tape(context.observer) if type(context) is Eager else context
    with entered(recorder):
        yield recorder


def _marked(argument: Any, position: int) -> Any:
    """The argument with values of its own, which other uses of the same tensors do not share."""
    leaves, structure = flatten(
        argument, lambda x: isinstance(x, Tensor | np.ndarray | np.number | float | int)
    )
    tensors = [as_tensor(float(x) if isinstance(x, int) else x) for x in leaves]
    if not tensors or any(x.dtype.kind != "f" for x in tensors):
        found = ", ".join(str(x.dtype) for x in tensors) or type(argument).__name__
        raise UsageError(
            f"only floats have gradients, and argument {position} is {found}",
            "cast it, choose another grad_position, or pass None and weights",
        )
    return unflatten(structure, (apply(ops.Identity(), x) for x in tensors))


@contextmanager
def _marking(weights: Sequence[Tensor]) -> Iterator[list[Value]]:
    context = current()
    before = {id(x): (x, context.read(x)) for x in weights}
    marks = {key: context(ops.Identity(), value) for key, (_, value) in before.items()}
    for key, (weight, _) in before.items():
        context.write(weight, marks[key])
    try:
        yield [marks[id(x)] for x in weights]
    finally:
        for key, (weight, value) in before.items():
            if context.read(weight) is marks[key]:  # Else the function has assigned to it.
                context.write(weight, value)


def _seeds(result: Any, has_aux: bool) -> dict[Value, Value]:
    if has_aux and not (isinstance(result, tuple | list) and len(result) > 1):
        raise UsageError("with has_aux, the function must return the loss and something more")
    outputs = [term(y) for y in flatten(result[0] if has_aux else result)[0]]
    if not any(y.value.dtype.is_float for y in outputs):
        raise UsageError(
            "the function returns no float tensor, so it has no gradient",
            "compute the result with ops, and not through item() or numpy()",
        )
    context, values = current(), [y.value for y in outputs if y.value.dtype.is_float]
    return {
        y: context(ops.Expand(), context.constant(values.count(y), y.dtype), context.sizes(y.shape))
        for y in values
    }


def _walk_back(nodes: list[Node], seeds: dict[Value, Value], sources: list[Value]) -> list[Value]:
    context = current()
    if context.is_tracing:
        return pull_back(context, nodes, seeds, sources)
    # Planned first and run after, so that no gradient is computed that nobody needs.
    plan = Builder()
    graph = plan.finish([Port("", dx) for dx in pull_back(plan, nodes, seeds, sources)])
    uses, results = graph.count_uses(), dict[Value, Value]()

    def take(x: Value) -> Value:
        uses[x] -= 1
        return results.get(x, x) if uses[x] else results.pop(x, x)

    for node in graph.nodes:
        context.source = node.source
        outputs = context.emit(node.op, [x and take(x) for x in node.inputs])
        results.update(zip(node.outputs, outputs, strict=True))
    return [take(port.value) for port in graph.outputs]
