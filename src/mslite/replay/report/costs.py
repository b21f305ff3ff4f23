"""What a model costs before and after its conversion: bytes, time and memory."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from mslite.converter.passes.patterns import named, node_of, produced_by
from mslite.converter.passes.rewriter import Pass, Rewriter, rewrite, rules_of
from mslite.ir import operators as ops
from mslite.ir.file.write import write_model
from mslite.ir.graph import Graph, Value
from mslite.ir.transforms.markers import drop_barriers
from mslite.lite import Interpreter, Layer, Model
from mslite.lite._arrays import Arrays
from mslite.lite._trial import time_runs

_ROUNDS, _ROUND_SECONDS, _MOST_RUNS = 5, 0.04, 200


class Cost(NamedTuple):
    seconds: float
    memory_bytes: int
    layers: int


@rewrite(named("y", produced_by(ops.Pointwise)))
def _one_step_program(build: Rewriter, y: Value) -> Value:
    node = node_of(y)
    step = ops.Step(node.op, y.dtype, tuple(range(len(node.operands))))
    return build(ops.Elementwise.of([step]), *node.operands)


def as_imported(original: Graph) -> Model:
    """The graph with nothing fused or moved, in the only form that the runtime executes."""
    lowered = Pass("lower", rules_of(sys.modules[__name__]))(original)
    return Model._adopt(write_model([drop_barriers(lowered)], {}))


def measure(interpreters: Sequence[Interpreter], inputs: Arrays) -> list[Cost]:
    """They take turns, and the fastest run counts: other programs only ever add time."""
    counts = [_runs_per_round(interpreter, inputs) for interpreter in interpreters]
    times: list[list[float]] = [[] for _ in interpreters]
    for _ in range(_ROUNDS):
        for interpreter, count, seconds in zip(interpreters, counts, times, strict=True):
            seconds += time_runs(interpreter, inputs, count)
    return [
        Cost(min(seconds), x.memory.total_bytes, len(x.layers))
        for x, seconds in zip(interpreters, times, strict=True)
    ]


def profile(like: Interpreter, graph: str | None, inputs: Arrays) -> list[Layer]:
    """Each layer's seconds in one run, from its fastest round."""
    with Interpreter(
        like.model, like.threads, like.device, graph=graph, profile=True
    ) as interpreter:
        # Short rounds, because one interruption spoils a round's total.
        count, totals = min(_runs_per_round(interpreter, inputs), 4), [interpreter.layers]
        for _ in range(_ROUNDS * count):
            time_runs(interpreter, inputs, count)
            totals.append(interpreter.layers)
    seconds = np.diff([[layer.seconds for layer in layers] for layers in totals], axis=0) / count
    least = seconds.min(0).tolist()
    return [x._replace(seconds=t) for x, t in zip(totals[0], least, strict=True)]


def source_bytes(source: Any, format_name: str) -> int | None:
    """With the weights that an ONNX file keeps beside it. A module in memory has no size."""
    if isinstance(source, bytes):
        return len(source)
    if isinstance(source, onnx.ModelProto):
        return int(source.ByteSize())
    if isinstance(source, str | os.PathLike) and os.path.isfile(source):
        with suppress(OSError):
            beside = _external_files(Path(source)) if format_name == "onnx" else set()
            return sum(map(os.path.getsize, {Path(source), *beside}))
    return None


def _external_files(path: Path) -> set[Path]:
    graph = onnx.load_model_from_string(path.read_bytes()).graph
    entries = (entry for tensor in graph.initializer for entry in tensor.external_data)
    return {path.parent / entry.value for entry in entries if entry.key == "location"}


def _runs_per_round(interpreter: Interpreter, inputs: Arrays) -> int:
    warm = time_runs(interpreter, inputs, 2)[-1]
    return int(np.clip(_ROUND_SECONDS / max(warm, 1e-9), 1, _MOST_RUNS))
