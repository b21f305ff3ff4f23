"""Puts every pointwise function into an `Elementwise` program, with the chain that feeds it."""

from collections.abc import Sequence

from mslite._dtypes import DType
from mslite.converter.passes.patterns import named, node_of, produced_by
from mslite.converter.passes.rewriter import Rewriter, rewrite
from mslite.ir import operators as ops
from mslite.ir.graph import Node, Value

_VECTORIZED = {DType.FLOAT32, DType.BOOL}
_CHEAP = ops.Add, ops.Sub, ops.Mul
_SUMS = ops.Reduction.SUM, ops.Reduction.MEAN
_MAX_REPEATED_STEPS = 3


@rewrite(named("y", produced_by(ops.Pointwise)))
def fuse_chain(build: Rewriter, y: Value) -> Value:
    node = node_of(y)
    absorbed: list[Value] = []
    for x in dict.fromkeys(node.inputs):
        if _is_worth_absorbing(build, x, node):
            inputs, steps = _program(node, [*absorbed, x])
            if len(inputs) <= ops.MAX_PROGRAM_INPUTS and len(steps) <= ops.MAX_PROGRAM_STEPS:
                absorbed.append(x)
    inputs, steps = _program(node, absorbed)
    return build(ops.Elementwise.of(steps), *inputs)


def _is_worth_absorbing(build: Rewriter, x: Value, user: Node) -> bool:
    producer = x.producer
    if not (producer and isinstance(producer.op, ops.Elementwise)):
        return False
    # A broadcast operand would be computed again for every repeat, and one integer would take a
    # whole float program off its vector kernel.
    return (
        (build.used_once(x, times=user.inputs.count(x)) or _is_cheaper_to_repeat(build, x))
        and x.type.size == user.outputs[0].type.size
        and _is_vectorized(producer) == _is_vectorized(user)
    )


def _is_cheaper_to_repeat(build: Rewriter, x: Value) -> bool:
    """Whether each reader should compute `x` itself, from the one large tensor behind it.

    The runtime lets a sum absorb a program that nothing else reads.
    """
    node = node_of(x)
    steps, large = node.op.steps, [y for y in node.inputs if y.type.size == x.type.size]
    others = [op for op in build.readers(x) if not isinstance(op, ops.Pointwise)]
    return (
        len(steps) <= _MAX_REPEATED_STEPS
        and all(isinstance(step.op, _CHEAP) and step.dtype == DType.FLOAT32 for step in steps)
        and len(large) == 1
        and len(others) <= 1
        and all(isinstance(op, ops.Reduce) and op.kind in _SUMS for op in others)
    )


def _is_vectorized(node: Node) -> bool:
    steps = node.op.steps if isinstance(node.op, ops.Elementwise) else []
    return all(x.dtype in _VECTORIZED for x in (*node.operands, *node.outputs)) and all(
        step.dtype in _VECTORIZED for step in steps
    )


def _program(node: Node, absorbed: Sequence[Value]) -> tuple[list[Value], list[ops.Step]]:
    """The inputs and steps of `node`, run after the programs behind `absorbed`."""
    leaves = (node_of(x).inputs if x in absorbed else [x] for x in node.operands)
    inputs = list(dict.fromkeys(leaf for group in leaves for leaf in group))
    registers = {x: index for index, x in enumerate(inputs)}
    steps: dict[ops.Step, int] = {}  # Each step's register. Programs may have steps in common.
    for x in absorbed:
        inner = [inputs.index(leaf) for leaf in node_of(x).inputs]
        for step in node_of(x).op.steps:
            moved = step._replace(operands=tuple(inner[i] for i in step.operands))
            inner.append(steps.setdefault(moved, len(inputs) + len(steps)))
        registers[x] = inner[-1]
    last = ops.Step(node.op, node.outputs[0].dtype, tuple(registers[x] for x in node.operands))
    return inputs, [*steps, last]
