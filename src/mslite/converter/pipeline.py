"""The whole conversion: import, optimize, write, check."""

import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, cast

import mslite
from mslite.converter.passes import PASSES
from mslite.converter.pytorch import ExampleCall, is_module
from mslite.converter.sources import Source, import_model
from mslite.converter.state import bind_state
from mslite.converter.verify import Verdict
from mslite.converter.verify import verify as check
from mslite.errors import Error
from mslite.ir.file.write import write_model
from mslite.ir.graph import Graph
from mslite.lite import Model


def convert(
    model: Source | Callable[..., Any],
    *,
    example_inputs: Any = None,
    input_shape: Mapping[str, Sequence[int]] | None = None,
    state: Mapping[str, str] | None = None,
    verify: bool = True,
) -> Model:
    """Convert an ONNX, TFLite, MindIR, .mir or .msl model: a path, bytes or `onnx.ModelProto`.

    A `torch.nn.Module` is traced on `example_inputs`: a tensor, a tuple of arguments or a dict of
    keyword arguments. Its shapes are the example's, except where `input_shape` has -1.

    `input_shape` fixes dynamic sizes by input name; a size of -1 stays as it is. `state` maps
    an input to the output that feeds it on the next call. With `verify`, a result that does not
    answer as its source does raises `mslite.CheckError`.
    """
    shapes = {} if input_shape is None else input_shape
    if is_module(model):
        call = ExampleCall(model, example_inputs, _checked_shapes(shapes))
        converted, verdict = _convert_module(call, verify, state)
    elif example_inputs is not None:
        raise Error("example_inputs is only for a torch.nn.Module")
    else:
        converted, verdict = convert_and_report(cast(Source, model), shapes, verify, state)
    if verify and verdict.skipped:
        warnings.warn(f"the conversion was not checked: {verdict.skipped}", stacklevel=2)
    return converted


def convert_and_report(
    source: Source,
    shapes: Mapping[str, Sequence[int]],
    verify: bool,
    state: Mapping[str, str] | None = None,
) -> tuple[Model, Verdict]:
    shapes = _checked_shapes(shapes)
    originals, origin = import_model(source, shapes)
    originals = bind_state(originals, state or {})
    options = {"input_shape": shapes, "state": dict(state or {})}
    manifest = {"mslite": mslite.__version__, "source": origin, "options": options}
    model = Model._adopt(write_model(list(map(optimize, originals)), manifest))
    if not verify:
        return model, Verdict(skipped="it was turned off")
    verdicts = [check(original, model) for original in originals]
    # The least assuring verdict stands for the file.
    return model, max(verdicts, key=lambda verdict: (bool(verdict.skipped), verdict.error))


def _convert_module(
    call: ExampleCall,
    verify: bool,
    state: Mapping[str, str] | None,
) -> tuple[Model, Verdict]:
    with tempfile.TemporaryDirectory(prefix="mslite-") as folder:
        path = call.export(Path(folder))
        model, verdict = convert_and_report(path, {}, verify, state)
    if verify:
        call.check(model)
    # Where no made-up input fits the model, the example has still checked it.
    return model, Verdict(verdict.error)


def optimize(graph: Graph) -> Graph:
    for run_pass in PASSES:
        graph = run_pass(graph)
    return graph


def _checked_shapes(shapes: Mapping[str, Sequence[int]]) -> dict[str, list[int]]:
    try:
        if all(isinstance(n, Integral) and -1 <= n < 2**40 for s in shapes.values() for n in s):
            return {name: [int(size) for size in shape] for name, shape in shapes.items()}
    except (AttributeError, TypeError):
        pass
    raise Error(
        f"{shapes!r} are no input shapes", "map each name to sizes, as in {'x': [1, 3, 8, 8]}"
    )
