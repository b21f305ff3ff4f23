"""TFLite's recurrent layers. Their variable tensors are states, held as real numbers."""

from collections.abc import Callable, Sequence

from mslite._dtypes import DType
from mslite.converter.lowering.loops import repeat
from mslite.converter.lowering.recurrent import dense
from mslite.converter.node_errors import NodeError
from mslite.converter.tflite.node import TfliteNode, importer
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value
from mslite.ir.terms import Term, join
from mslite.ir.types import TensorType

Cell = Callable[[Term, Sequence[Term], dict[int, Term]], list[Term]]
"""One step's input, the states and the parameters by input, to the new states: the output first."""

# Where the LSTM's inputs for each gate begin. The gates are input, forget, cell and output.
_WEIGHTS, _RECURRENT_WEIGHTS, _BIASES, _NORM_SCALES = 1, 5, 12, 20
_PEEPHOLES = {0: 9, 1: 10, 3: 11}
_PROJECTION, _PROJECTION_BIAS, _LSTM_STATES = 16, 17, (18, 19)
_NORM_EPSILON = 1e-8


def _read_state(node: TfliteNode, index: int) -> Term:
    tensor = node.tensor(index)
    if not tensor.is_variable:
        return node.term(index)
    declared = TensorType(DType.FLOAT32, tuple(map(abs, tensor.shape)))
    return Term(node.build, node.scope.variables.read(tensor, tensor.name, declared))


def _write_state(node: TfliteNode, index: int, state: Term) -> None:
    if node.tensor(index).is_variable:
        node.scope.variables.write(node.tensor(index), state.value)


def _run_cell(node: TfliteNode, cell: Cell, state_indices: Sequence[int]) -> Value:
    x, states = node.term(0), [_read_state(node, index) for index in state_indices]
    given = [i for i in range(1, node.input_count) if node.has(i) and i not in state_indices]
    parameters = {index: node.term(index) for index in given}
    is_sequence = "time_major" in node.options
    order = (0, 1, 2) if node.options.get("time_major") else (1, 0, 2)
    rows = x.transpose(*order) if is_sequence else x.reshape(1, *x.shape)

    def step(at: Term, old: list[Term], capture: Callable[[Term], Term]) -> tuple[list[Term], Term]:
        # Constants belong to no graph, and stay constants so that they are packed only once.
        inner = {
            index: capture(term) if term.value.data is None else Term(at.build, term.value)
            for index, term in parameters.items()
        }
        new = cell(capture(rows).take(at), old, inner)
        return new, new[0]

    finals, y = repeat(node.build, rows.shape[0], states, step, states[0].shape)
    y = y.transpose(*order) if is_sequence else finals[0]
    for index, state in zip(state_indices, finals, strict=True):
        _write_state(node, index, state)
    return y.value


@importer("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN")
def rnn(build: Builder, node: TfliteNode) -> Value:
    def cell(x: Term, states: Sequence[Term], given: dict[int, Term]) -> list[Term]:
        return [node.activate(dense(x, given[1]) + dense(states[0], given[2]) + given[3])]

    return _run_cell(node, cell, [4])


def _within(x: Term, limit: float) -> Term:
    return x.clip(-limit, limit) if limit > 0 else x


@importer("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(build: Builder, node: TfliteNode) -> Value:
    if node.options.get("kernel_type") or node.options.get("diagonal"):
        raise NodeError("only the full LSTM, with whole recurrent matrices, is supported")

    def cell(x: Term, states: Sequence[Term], given: dict[int, Term]) -> list[Term]:
        h, c = states

        def gate(index: int, seen: Term) -> Term:
            y = dense(x, given[_WEIGHTS + index]) + dense(h, given[_RECURRENT_WEIGHTS + index])
            if _PEEPHOLES.get(index) in given:
                y += seen * given[_PEEPHOLES[index]]
            if _NORM_SCALES + index in given:
                y = y.apply(ops.LayerNorm(epsilon=_NORM_EPSILON), given[_NORM_SCALES + index])
            y += given[_BIASES + index]
            return node.activate(y) if index == 2 else y.apply(ops.Sigmoid())

        kept = gate(1, c)
        admitted = gate(0, c) if _WEIGHTS in given else 1 - kept
        new_c = _within(kept * c + admitted * gate(2, c), node.options["cell_clip"])
        new_h = gate(3, new_c) * node.activate(new_c)
        if _PROJECTION in given:
            projected = dense(new_h, given[_PROJECTION]) + given.get(_PROJECTION_BIAS, 0)
            new_h = _within(projected, node.options["proj_clip"])
        return [new_h, new_c]

    return _run_cell(node, cell, _LSTM_STATES)


@importer("SVDF")
def svdf(build: Builder, node: TfliteNode) -> Value:
    """Each filter remembers its last results, and weighs them. `rank` filters make one output."""
    batch, (filters, memory), rank = node[0].shape[0], node[2].shape, node.options["rank"]
    state = _read_state(node, 4)
    newest = dense(node.term(0), node.term(1)).reshape(batch, filters, 1)
    history = join([state.reshape(batch, filters, memory).slice(2, 1, memory), newest], 2)
    _write_state(node, 4, history.reshape(*state.shape))
    terms = (history * node.term(2)).reshape(batch, filters // rank, rank * memory)
    y = terms.reduce(ops.Reduction.SUM, 2).reshape(batch, filters // rank)
    return node.activate(y + node.term(3) if node.has(3) else y).value
