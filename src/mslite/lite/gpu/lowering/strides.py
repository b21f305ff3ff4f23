"""Finds an element in several strided tensors from its flat index."""

import math
from collections.abc import Sequence
from functools import cache

from mslite.lite.gpu.source import Terms


def dense(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def broadcast(shape: Sequence[int], rank: int, steps: Sequence[int] | None = None) -> list[int]:
    """The steps of a tensor that is repeated over a shape of `rank` axes."""
    pairs = zip(shape, dense(shape) if steps is None else steps, strict=True)
    return [0] * (rank - len(shape)) + [step * (size != 1) for size, step in pairs]


def walk(shape: Sequence[int], *tensors: Sequence[int]) -> tuple[str, Terms]:
    """The function `walk(p, i, at)`, for tensors with these steps along the axes of `shape`."""
    axes: list[tuple[int, Sequence[int]]] = []
    for size, *steps in zip(shape, *tensors, strict=True):
        if axes and axes[-1][1] == [size * step for step in steps]:
            axes[-1] = axes[-1][0] * size, steps
        elif size != 1:
            axes.append((size, steps))
    axes = axes or [(1, [0] * len(tensors))]
    terms: Terms = {}
    for axis, (size, listed) in enumerate(axes):
        terms[f"AXIS_{axis}"] = size
        terms |= {f"STEP_{axis}_{n}": step for n, step in enumerate(listed)}
    return _code(len(axes), len(tensors)), terms


@cache
def _code(rank: int, count: int) -> str:
    lines = ["FUNCTION void walk(const Args *p, int i, int *at) {", "  int rest;"]
    lines += (f"  at[{n}] = 0;" for n in range(count))
    for axis in range(rank - 1, 0, -1):
        lines.append(f"  rest = OVER_AXIS_{axis}(i), i -= rest * AXIS_{axis};")
        lines += (f"  at[{n}] += i * STEP_{axis}_{n};" for n in range(count))
        lines.append("  i = rest;")
    lines += (f"  at[{n}] += i * STEP_0_{n};" for n in range(count))
    return "\n".join([*lines, "}"])
