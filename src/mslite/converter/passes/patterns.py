"""Patterns over values. A name binds a value; a float matches a constant of one element."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from mslite.ir import operators as ops
from mslite.ir.graph import Node, Value
from mslite.ir.operator import Operator

Bindings: TypeAlias = dict[str, Value]
Operand: TypeAlias = "Pattern | str | float"


@dataclass(frozen=True)
class Pattern:
    """`match` yields every way to extend the bindings. It starts at one of `roots`."""

    match: Callable[[Value, Bindings], Iterator[Bindings]]
    roots: tuple[type[Operator], ...] = ()


def produced_by(
    op: type[Operator], *operands: Operand, where: Callable[[Node], object] = bool
) -> Pattern:
    """The result of `op` on these leading operands, in either order if it commutes."""
    patterns = [_as_pattern(operand) for operand in operands]

    def match(value: Value, bound: Bindings) -> Iterator[Bindings]:
        node = value.producer
        if node and isinstance(node.op, op) and where(node):
            yield from _match_all(patterns, node.inputs, bound)
            if patterns and getattr(node.op, "commutes", False):
                yield from _match_all(patterns, node.inputs[::-1], bound)

    return Pattern(match, (op,))


def either(*options: Operand) -> Pattern:
    patterns = [_as_pattern(option) for option in options]
    return Pattern(
        lambda value, bound: (found for p in patterns for found in p.match(value, bound)),
        tuple(root for pattern in patterns for root in pattern.roots),
    )


def named(name: str, pattern: Pattern) -> Pattern:
    both = [_as_pattern(name), pattern]
    return Pattern(lambda value, bound: _match_all(both, (value, value), bound), pattern.roots)


def constant(name: str) -> Pattern:
    return named(name, _satisfying(lambda value: value.data is not None))


def scalar(name: str) -> Pattern:
    return named(name, _satisfying(lambda value: scalar_of(value) is not None))


def scaled(operand: Operand, factor: float) -> Pattern:
    return either(produced_by(ops.Mul, operand, factor), produced_by(ops.Div, operand, 1 / factor))


def scalar_of(value: Value) -> Any:
    """The element of a constant that has just one, else None."""
    return value.data.item() if value.data is not None and value.data.size == 1 else None


def node_of(value: Value) -> Any:
    """The node behind a value that a pattern has shown to have one."""
    return value.producer


def _satisfying(test: Callable[[Value], bool]) -> Pattern:
    return Pattern(lambda value, bound: iter([bound] if test(value) else []))


def _as_pattern(operand: Operand) -> Pattern:
    if isinstance(operand, Pattern):
        return operand
    if isinstance(operand, str):
        return Pattern(
            lambda value, bound: iter(
                [bound | {operand: value}] if bound.get(operand, value) is value else []
            )
        )

    def is_close(value: Value) -> bool:
        # Exporters round constants such as sqrt(2), but a whole number is written exactly.
        found, slack = scalar_of(value), 0 if float(operand).is_integer() else 5e-6
        return found is not None and math.isclose(found, operand, rel_tol=slack)

    return _satisfying(is_close)


def _match_all(
    patterns: Sequence[Pattern], values: Sequence[Value | None], bound: Bindings
) -> Iterator[Bindings]:
    if not patterns:
        yield bound
    elif values and values[0] is not None:
        for extended in patterns[0].match(values[0], bound):
            yield from _match_all(patterns[1:], values[1:], extended)
