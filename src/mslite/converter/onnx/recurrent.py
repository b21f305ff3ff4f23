"""ONNX's operators on batches of sequences: LSTM, GRU, RNN and ReverseSequence."""

from collections.abc import Callable, Sequence
from functools import partial

from mslite._dtypes import DType
from mslite.converter.lowering.recurrent import (
    Activation,
    Cell,
    GruCell,
    LstmCell,
    PlainCell,
    dense,
    recur,
    sigmoid,
    split_gates,
    tanh,
)
from mslite.converter.node_errors import NodeError
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value
from mslite.ir.terms import Term, join, size_term, total

_WEIGHT, _RECURRENCE, _BIAS, _LENGTHS, _STATE, _PEEPHOLES = 1, 2, 3, 4, 5, 7
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_BACKWARD = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_DEFAULT_ACTIVATIONS = {
    "RNN": [b"Tanh"],
    "GRU": [b"Sigmoid", b"Tanh"],
    "LSTM": [b"Sigmoid", b"Tanh", b"Tanh"],
}


def _softplus(x: Term) -> Term:
    return x.at_least(0) + ((-abs(x)).apply(ops.Exp()) + 1).apply(ops.Log())


# Each function, then the defaults of its alpha and its beta, as far as it has them.
_ACTIVATIONS: dict[str, tuple[Callable[..., Term], tuple[float, ...]]] = {
    "relu": (lambda x: x.at_least(0), ()),
    "tanh": (tanh, ()),
    "sigmoid": (sigmoid, ()),
    "softsign": (lambda x: x / (abs(x) + 1), ()),
    "softplus": (_softplus, ()),
    "affine": (lambda alpha, beta, x: alpha * x + beta, (1, 0)),
    "leakyrelu": (lambda alpha, x: (alpha * x).where(x < 0, x), (0.01,)),
    "thresholdedrelu": (lambda alpha, x: x.where(x >= alpha, 0), (1,)),
    "scaledtanh": (lambda alpha, beta, x: alpha * tanh(beta * x), (1, 1)),
    "hardsigmoid": (lambda alpha, beta, x: (alpha * x + beta).clip(0, 1), (0.2, 0.5)),
    "elu": (lambda alpha, x: (alpha * (x.apply(ops.Exp()) - 1)).where(x < 0, x), (1,)),
}


@importer(*_GATES)
def recurrent(build: Builder, node: OnnxNode) -> list[Value]:
    direction, is_batch_first = node.attribute("direction", "forward"), node.attribute("layout", 0)
    if direction not in _BACKWARD:
        raise NodeError(f"the direction '{direction}' is not supported")
    backwards = _BACKWARD[direction]
    hidden = _checked_hidden_size(node, len(backwards))

    def time_major(x: Term) -> Term:
        return x.transpose(1, 0, 2) if is_batch_first else x

    x, lengths = time_major(Term(build, node[0])), node.optional(_LENGTHS)
    steps, batch, _ = x.shape
    zeros = x.like(0).apply(ops.Expand(), Term(build, build.sizes([len(backwards), batch, hidden])))
    given = [node.optional(_STATE + i) for i in range(2 if node.op_type == "LSTM" else 1)]
    initial = [time_major(Term(build, state)) if state else zeros for state in given]
    limits = Term(build, lengths) if lengths else None

    outputs, finals = [], []
    for index, functions in enumerate(_activations(node, len(backwards))):
        cell, projected = _direction(node, index, x, hidden, functions)
        state = [_row(part, index).reshape(batch, hidden) for part in initial]
        final, y = recur(cell, projected, state, limits, backwards[index])
        outputs.append(y.reshape(steps, 1, batch, hidden))
        finals.append([part.reshape(1, batch, hidden) for part in final])
    y = join(outputs, 1).transpose(2, 0, 1, 3) if is_batch_first else join(outputs, 1)
    return [y.value, *(time_major(join(parts, 0)).value for parts in zip(*finals, strict=True))]


def _checked_hidden_size(node: OnnxNode, directions: int) -> int:
    if node[0].rank != 3 or node[_RECURRENCE].rank != 3:
        raise NodeError("the input and the weights need three dimensions")
    hidden = node.attribute("hidden_size", node[_RECURRENCE].shape[2])
    if not isinstance(hidden, int) or hidden < 1:
        raise NodeError("the hidden size must be positive, and known at conversion")
    rows = _GATES[node.op_type] * hidden
    expected: dict[int, list[dims.Dim]] = {
        _WEIGHT: [directions, rows, node[0].shape[2]],
        _RECURRENCE: [directions, rows, hidden],
        _BIAS: [directions, 2 * rows],
        _PEEPHOLES: [directions, 3 * hidden],
    }
    for index, shape in expected.items():
        x = node.optional(index)
        if x and not (x.rank == len(shape) and all(map(dims.may_equal, x.shape, shape))):
            raise NodeError(f"input {index} is {x.type}, but it needs the shape {shape}")
    return hidden


def _activations(node: OnnxNode, directions: int) -> list[list[Activation]]:
    """The functions of each direction."""
    defaults = _DEFAULT_ACTIVATIONS[node.op_type]
    names, each = node.attribute("activations", None) or defaults * directions, len(defaults)
    if len(names) < each * directions:
        raise NodeError(f"it needs {each * directions} activations")
    # A function takes the next alpha, and the next beta, only if it has a use for one.
    queues = [iter(node.attribute(f"activation_{name}", [])) for name in ("alpha", "beta")]
    functions: list[Activation] = []
    for name in (name.decode(errors="replace") for name in names):
        if name.lower() not in _ACTIVATIONS:
            raise NodeError(f"the activation '{name}' is not supported")
        function, parameters = _ACTIVATIONS[name.lower()]
        functions.append(partial(function, *map(next, queues, parameters)))
    return [functions[each * i : each * (i + 1)] for i in range(directions)]


def _row(x: Term, index: int) -> Term:
    return x.slice(0, index, index + 1)


def _direction(
    node: OnnxNode, index: int, x: Term, hidden: int, functions: Sequence[Activation]
) -> tuple[Cell, Term]:
    """One direction's cell, and its projected input."""
    limit = node.attribute("clip", None)
    rows = _GATES[node.op_type] * hidden

    def own(position: int, *shape: dims.Dim) -> Term:
        return _row(Term(x.build, node[position]), index).reshape(*shape)

    def clipped(function: Activation) -> Activation:
        return function if limit is None else lambda x: function(x.clip(-limit, limit))

    projected = dense(x, own(_WEIGHT, rows, node[_WEIGHT].shape[2]))
    weight = own(_RECURRENCE, rows, hidden)
    biases = split_gates(own(_BIAS, 2 * rows), 2, axis=0) if node.optional(_BIAS) else []
    first, *others = map(clipped, functions)
    if node.op_type == "GRU":
        resets_first = not node.attribute("linear_before_reset", 0)
        cell: Cell = GruCell(
            weight, biases.pop() if biases else None, first, others[0], resets_first
        )
    elif node.op_type == "LSTM":
        peepholes = node.optional(_PEEPHOLES) and split_gates(own(_PEEPHOLES, 3 * hidden), 3, 0)
        is_coupled = bool(node.attribute("input_forget", 0))
        # As in ONNX Runtime, the clip bounds the gates' sums and leaves the memory alone.
        cell = LstmCell(weight, first, others[0], functions[2], peepholes or (), is_coupled)
    else:
        cell = PlainCell(weight, first)
    return cell, projected + total(biases) if biases else projected


@importer("ReverseSequence")
def reverse_sequence(build: Builder, node: OnnxNode) -> Value:
    time_axis, batch_axis = node.attribute("time_axis", 0), node.attribute("batch_axis", 1)
    if {time_axis, batch_axis} != {0, 1}:
        raise NodeError("the time and the batch must be the first two axes")
    outer, inner, *rest = node[0].shape
    time, member = (
        size_term(build, node[0].shape[axis]).count_up().along(axis, 2)
        for axis in (time_axis, batch_axis)
    )
    lengths = Term(build, node[1]).cast(DType.INT64).along(batch_axis, 2)
    # Looking the step up in a table refuses a length that exceeds the input.
    steps = time.reshape(node[0].shape[time_axis])
    source = steps.take((lengths - 1 - time).where(time < lengths, time))
    major, minor = (member, source) if time_axis else (source, member)
    rows = Term(build, node[0]).reshape(outer * inner, *rest)
    return rows.take(major * size_term(build, inner) + minor).value
