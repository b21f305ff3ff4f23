"""A fast Fourier transform of any length, in float64: one pass for each prime factor."""

import math

from mslite.ir.operators.fourier import Fourier
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, attributes_of
from mslite.lite.kernels.language.memory import Bytes, Doubles, Ints
from mslite.lite.kernels.scalar.numbers import is_float, narrow, widen
from mslite.lite.kernels.scalar.planning import (
    copy_shape,
    divide_work,
    keeps_type_and_rank,
    share,
)

FourierAttributes = attributes_of(Fourier)
_MAX_LENGTH = 1 << 30


@routine
def accepts(node: Node) -> bool:
    return keeps_type_and_rank(node) and node.inputs[0].rank == 4 and is_float(node.inputs[0].dtype)


@routine
def plan(node: Node) -> int:
    x = node.inputs[0]
    if x.shape[3] != 2 or x.shape[1] > _MAX_LENGTH:
        return Fault.INVALID
    copy_shape(node.outputs[0], x)
    node.scratch_bytes = 3 * 16 * x.shape[1]  # The roots of unity, and two lines.
    # A task starts by computing the roots, which costs about as much as one line.
    divide_work(node, x.shape[0] * x.shape[2] // 8 + 1, 64 * x.shape[1])
    return Fault.NONE


@inline
def smallest_factor(n: int) -> int:
    factor = 2
    while factor * factor <= n:
        if n % factor == 0:
            return factor
        factor += 1
    return n


@routine
def _merge(
    source: Doubles, target: Doubles, roots: Doubles, done: int, factor: int, rest: int
) -> None:
    """Joins transforms of length `done`, `factor` at a time, which leaves `rest` of them.

    Each is the transform of every n-th element, and n transforms are stored interleaved.
    """
    length = done * factor * rest
    for frequency in range(done * factor):
        parts, turn = source + 2 * (frequency % done) * factor * rest, frequency * rest
        for line in range(rest):
            real, imaginary, root = parts[2 * line], parts[2 * line + 1], 0
            for part in range(1, factor):
                root += turn - length if root + turn >= length else turn
                a, b = parts[2 * (part * rest + line)], parts[2 * (part * rest + line) + 1]
                real += a * roots[2 * root] - b * roots[2 * root + 1]
                imaginary += a * roots[2 * root + 1] + b * roots[2 * root]
            target[2 * (turn + line)], target[2 * (turn + line) + 1] = real, imaginary


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    x, y = node.inputs[0], node.outputs[0]
    length, inner, pair_bytes = x.shape[1], x.shape[2], 2 * x.element_bytes
    is_inverse = FourierAttributes(node.attributes).inverse != 0
    roots, scale = Doubles(scratch), 1 / length if is_inverse else 1.0
    for i in range(length):
        angle = (2 if is_inverse else -2) * math.pi * i / length
        roots[2 * i], roots[2 * i + 1] = math.cos(angle), math.sin(angle)
    first, stop = share(node, task, x.shape[0] * inner)
    for line in range(first, stop):
        start = (line // inner * length * inner + line % inner) * pair_bytes
        source, target = roots + 2 * length, roots + 4 * length
        for i in range(length):
            widen(x.data + start + i * inner * pair_bytes, x.dtype, 2, Ints(source + 2 * i))
        rest = length
        while rest > 1:
            factor = smallest_factor(rest)
            _merge(source, target, roots, length // rest, factor, rest // factor)
            source, target, rest = target, source, rest // factor
        for i in range(length):
            source[2 * i], source[2 * i + 1] = source[2 * i] * scale, source[2 * i + 1] * scale
            narrow(Ints(source + 2 * i), x.dtype, 2, y.data + start + i * inner * pair_bytes)


fourier = Kernel(Fourier, accepts, plan, run)
