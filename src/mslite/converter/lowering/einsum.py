"""Einstein summation, a pair of operands at a time. Each contraction is one MatMul."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from mslite._dtypes import MAX_RANK
from mslite.converter.lowering.indexing import positions
from mslite.errors import Error
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.graph import Value

_TERM = re.compile(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*")
# The axes under an ellipsis get digits, counted from the right as broadcasting aligns them.
_ELLIPSIS_LABELS = "".join(map(str, reversed(range(MAX_RANK))))


class _EquationError(Exception):
    """`einsum` adds the layer's name and the equation."""


@dataclass(frozen=True)
class _Term:
    """A tensor with one label, a character, for each axis."""

    value: Value
    labels: str

    def sizes(self, labels: str) -> list[Dim]:
        """A label that this term lacks has size one."""
        own = dict(zip(self.labels, self.value.shape, strict=True))
        return [own.get(label, 1) for label in labels]


def einsum(build: Builder, equation: str, operands: Sequence[Value]) -> Value:
    """As `numpy.einsum`. Operands are combined from left to right."""
    try:
        terms, output = _parse(equation.replace(" ", ""), operands)
        waiting = Counter(output + "".join(term.labels for term in terms[1:]))
        result = _take_diagonals(build, terms[0])
        for term in terms[1:]:
            waiting -= Counter(term.labels)
            result = _combine(build, result, _take_diagonals(build, term), waiting)
    except _EquationError as error:
        raise Error(f"Einsum '{build.source}': in '{equation}', {error}") from None
    return _arrange(build, _sum_others(build, result, output), output)


def _parse(equation: str, operands: Sequence[Value]) -> tuple[list[_Term], str]:
    left, arrow, output = equation.partition("->")
    texts = left.split(",")
    if len(texts) != len(operands) or not all(map(_TERM.fullmatch, [*texts, output])):
        raise _EquationError(f"the terms do not describe {len(operands)} inputs and one output")
    terms, widest = [], 0
    for text, operand in zip(texts, operands, strict=True):
        hidden = operand.rank - len(text.replace("...", ""))
        if hidden < 0 or (hidden and "..." not in text):
            raise _EquationError(f"the term '{text}' does not fit {operand.type}")
        terms.append(_Term(operand, text.replace("...", _ELLIPSIS_LABELS[MAX_RANK - hidden :])))
        widest = max(widest, hidden)
    if not arrow:
        once = [label for label, n in Counter(left).items() if n == 1 and label.isalpha()]
        output = "..." + "".join(sorted(once))
    output = output.replace("...", _ELLIPSIS_LABELS[MAX_RANK - widest :])
    if len(set(output)) < len(output) or set(output).difference(*(t.labels for t in terms)):
        raise _EquationError("the output repeats a label, or has one that no input has")
    return terms, output


def _only(labels: str, wanted: Collection[str]) -> str:
    return "".join(label for label in labels if label in wanted)


def _without(labels: str, unwanted: Collection[str]) -> str:
    return "".join(label for label in labels if label not in unwanted)


def _arrange(build: Builder, term: _Term, groups: Sequence[str]) -> Value:
    """The tensor with one axis for each group of labels."""
    order = [term.labels.index(label) for label in _only("".join(groups), term.labels)]
    shape = [dims.product(term.sizes(group)) for group in groups]
    return build.reshape(build.transpose(term.value, order), shape)


def _take_diagonals(build: Builder, term: _Term) -> _Term:
    for label in [label for label, count in Counter(term.labels).items() if count > 1]:
        x, others = term.value, _without(term.labels, label)
        order = sorted(range(x.rank), key=lambda axis: term.labels[axis] == label)
        x = build.transpose(x, order)
        kept, sides = x.shape[: len(others)], x.shape[len(others) :]
        if not all(dims.may_equal(side, sides[0]) for side in sides):
            raise _EquationError(f"the axes labelled '{label}' differ in size")
        # Listing the sizes in full makes dynamic sides that differ an error at run time.
        flat = build(ops.Reshape(), x, build.sizes([*kept, dims.product([sides[0]] * len(sides))]))
        step = sum(dims.product([sides[0]] * power) for power in range(len(sides)))
        places = build(ops.Mul(), positions(build, sides[0]), build.sizes([step]))
        term = _Term(build(ops.Gather(axis=len(kept)), flat, places), others + label)
    return term


def _sum_others(build: Builder, term: _Term, needed: Collection[str]) -> _Term:
    kept = _only(term.labels, needed)
    sizes = zip(term.labels, term.value.shape, strict=True)
    axes = [axis for axis, (label, size) in enumerate(sizes) if label not in kept and size != 1]
    total = build.reduce(term.value, ops.Reduction.SUM, axes)
    return _Term(build.reshape(total, term.sizes(kept)), kept)


def _combine(build: Builder, a: _Term, b: _Term, needed: Collection[str]) -> _Term:
    # An axis of size one broadcasts, so the other term can be summed along it alone.
    summed = _without(_only(a.labels, b.labels), needed)
    summed = "".join(label for label in summed if 1 not in a.sizes(label) + b.sizes(label))
    if not all(map(dims.may_equal, a.sizes(summed), b.sizes(summed))):
        raise _EquationError(f"the inputs differ in the sizes of '{summed}'")
    a, b = (_sum_others(build, term, {*needed, *summed}) for term in (a, b))
    if not summed:
        labels = a.labels + _without(b.labels, a.labels)
        return _Term(build(ops.Mul(), *(_arrange(build, t, labels) for t in (a, b))), labels)
    if a.value.data is not None:  # Weights are packed once if they are on the right.
        a, b = b, a
    batch = _without(_only(a.labels, b.labels), summed)
    rows, columns = _without(a.labels, b.labels), _without(b.labels, a.labels)
    row_groups = [rows] if batch or not rows else list(rows)
    left = _arrange(build, a, [*batch, *row_groups, summed])
    product = build(ops.MatMul(), left, _arrange(build, b, [*batch, summed, columns]))
    shape = [*product.shape[: len(batch)], *a.sizes(rows), *b.sizes(columns)]
    return _Term(build.reshape(product, shape), batch + rows + columns)
