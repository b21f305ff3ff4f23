"""Traces branches and rounds, and joins them into If and Loop nodes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.dims import Symbolic
from mslite.ir.graph import Graph, Port, Value
from mslite.ir.terms import Term
from mslite.ir.types import TensorType
from mslite.train.capture import effects, states
from mslite.train.capture.effects import Region
from mslite.train.capture.merging import ABSENT, Slot
from mslite.train.capture.numbers import Number, as_number, is_number
from mslite.train.capture.rows import Rows
from mslite.train.capture.states import JUMP, RUN, State
from mslite.train.core.context import current, entered
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, term, wrap
from mslite.train.core.tracing import Trace

ENDLESS = 2**63 - 1
# Each pass over a loop's body finds more that changes. Only a fault would take this many.
_MAX_PASSES = 100


def branch(condition: Number, arms: Sequence[Callable[[], State]]) -> State:
    """The state after the first arm or the second."""
    traces, ends = [Trace(), Trace()], []
    for trace, arm in zip(traces, arms, strict=True):
        with entered(trace), effects.conditional(Region()):
            ends.append(arm())
    form = states.shared_form(ends[0], ends[1], _is_inner)
    written = _unique([x for trace in traces for x in trace.written()])
    outputs = []
    for trace, end in zip(traces, ends, strict=True):
        with entered(trace):
            outputs.append([*_values(form, end), *map(trace.read, written)])
    results: Sequence[Value] = []
    if outputs[0]:
        free = _unique([x for trace in traces for x, _ in trace.free.values()])
        first, second = (_graph(t, [], free, ys) for t, ys in zip(traces, outputs, strict=True))
        operands = [term(x).value for x in (condition, *free)]
        results = current().emit(ops.If(then_branch=first, else_branch=second), operands)
    return _delivered(form, ends, written, results)


def loop(start: State, limit: Any, step: Callable[[State, Number], State], collects: bool) -> State:
    """The state after rounds of `step`, until one jumps or there have been `limit` of them.

    If it `collects`, a list that each round appends to becomes `Rows`.
    """
    form, lists = start, set[int]()
    for _ in range(_MAX_PASSES):
        trace, region = Trace(), Region(appended={} if collects else None)
        with entered(trace), effects.conditional(region):
            counters = [trace.input("", TensorType(of, ())) for of in (DType.INT64, DType.BOOL)]
            slots = [slot for slot, _ in form.contents(start)]
            carried = [trace.input("", _type(slot)) for slot in slots]
            state = form.filled(list(map(_tensor, slots, carried)), [start])
            iteration = as_number(counters[0])
            iteration.is_natural = True
            end = step(state.only({RUN}), iteration)
        earlier, form = form, states.shared_form(form, end, _is_inner)
        appended = region.appended or {}
        # A list is unreadable from its first append on, so one more pass finds earlier reads.
        if form.is_like(earlier) and lists == appended.keys():
            break
        lists = set(appended)
    else:
        raise UsageError("the variables of this loop never settle on a shape and a type")
    written = trace.written()
    with entered(trace):
        outputs = [_is_running(end), *_values(form, end), *map(trace.read, written)]
        outputs += [Rows.row(items) for _, items in appended.values()]
    free = _unique([*written, *(x for x, _ in trace.free.values())])
    body = _graph(trace, [*counters, *carried], free, outputs)
    operands = [term(Number.of(limit)).value, _is_running(start), *_values(form, start)]
    operands += [term(x).value for x in free]
    count = len(carried) + len(written)
    results = current().emit(ops.Loop(body=body, carried=count), operands)
    final = _delivered(form, [start, end], written, results[:count])
    rounds = limit if form.jumps == {RUN} and not isinstance(limit, Tensor) else None
    for (held, _), scanned in zip(appended.values(), results[count:], strict=True):
        final = _with_rows(final, held, Rows.after(held, scanned, rounds))
    return final


def _with_rows(state: State, held: list[Any], rows: Rows) -> State:
    return replace(state, values={k: rows if x is held else x for k, x in state.values.items()})


def _is_running(state: State) -> Value:
    return term(Number.of(state.values[JUMP] == RUN)).value


def _is_inner(x: Any) -> bool:
    """Whether a tensor or a size is out of the current graph's reach."""
    context = current()
    assert isinstance(context, Trace)
    if isinstance(x, Symbolic):
        return not all(map(context.can_measure, dims.unknowns(x)))
    return isinstance(x, Tensor) and x._owner is not None and not context.is_within(x._owner)


def _unique(tensors: list[Tensor]) -> list[Tensor]:
    return list({id(x): x for x in tensors}.values())


def _graph(trace: Trace, first: list[Value], free: list[Tensor], outputs: list[Value]) -> Graph:
    for x in free:
        trace.read(x)
    inputs = [*first, *(trace.free[id(x)][1] for x in free)]
    graph = trace.finish([Port("", y) for y in outputs])
    return replace(graph, inputs=[Port("", x) for x in inputs])


def _type(slot: Slot) -> TensorType:
    shape = [dims.unknown() if n is None or _is_inner(n) else n for n in slot.shape]
    return TensorType(slot.dtype, tuple(shape))


def _tensor(slot: Slot, value: Value) -> Tensor:
    return as_number(value) if slot.is_number else wrap(value)


def _values(form: State, state: State) -> list[Value]:
    values = []
    for slot, x in form.contents(state):
        value = term(Tensor(0 if x is ABSENT else x, slot.dtype.numpy))
        if x is ABSENT or is_number(x):
            value = value.expand(*(0 if n is None or _is_inner(n) else n for n in slot.shape))
        values.append(value.value)
    return values


def _delivered(
    form: State, sources: list[State], written: list[Tensor], results: Sequence[Value]
) -> State:
    """Inference forgets dynamic sizes at a subgraph's edge, so they are put back here."""
    context = current()

    def conformed(value: Value, shape: Sequence[Any]) -> Value:
        pairs = zip(shape, value.shape, strict=True)
        sizes = [found if n is None or _is_inner(n) else n for n, found in pairs]
        return Term(context, value).conform(*sizes).value

    slots = [slot for slot, _ in form.contents(sources[0])]
    for x, value in zip(written, results[len(slots) :], strict=True):
        context.write(x, conformed(value, x.shape))
    pairs = zip(slots, results, strict=False)
    return form.filled([_tensor(slot, conformed(y, slot.shape)) for slot, y in pairs], sources)
