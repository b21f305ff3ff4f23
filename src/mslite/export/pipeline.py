"""The whole export: name, trace, check, write."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import mslite
from mslite._files import PathLike, replacing
from mslite.errors import Error
from mslite.export.checks import check_dynamic_axes, check_file
from mslite.export.members import evaluating, members_of
from mslite.export.onnx import to_onnx
from mslite.export.signature import DynamicAxes, Signature
from mslite.export.tracing import graph_of
from mslite.ir.file.write import write_mir
from mslite.train.core.context import current
from mslite.train.core.location import UsageError
from mslite.train.transforms.jit import require_function

_USAGE = "call export(net, example, ..., 'net.mir'), or with 'net.onnx'"


def export(
    network: Callable[..., Any],
    /,
    *examples_and_path: Any,
    dynamic_axes: DynamicAxes | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    verify: bool = True,
) -> None:
    """Write what `network` computes from such examples to a path that ends in .mir or .onnx.

    Tensors and arrays are inputs, and any other argument is part of the graph. Sizes are those of
    the examples, except for `dynamic_axes`, such as `{"image": {0: "batch"}}`. With `verify`, a
    file that answers the examples differently raises `mslite.CheckError`, and is not written.
    """
    require_function(network, "export")
    if current().is_tracing:
        raise UsageError("a model cannot be exported from inside jit or vmap")
    examples, path = _split(examples_and_path)
    signature = Signature(network, examples, input_names, output_names, dynamic_axes)
    members = members_of(network)
    with evaluating(members):
        graph = graph_of(network, signature, members)
        check_dynamic_axes(graph, signature)
        if Path(path).suffix.lower() == ".onnx":
            model = to_onnx(graph)
            if verify:
                check_file(model.whole, graph, network, signature)
            model.save(path)
        else:
            content = write_mir(graph, {"mslite": mslite.__version__})
            if verify:
                check_file(content.tobytes, graph, network, signature)
            with replacing(path) as file:
                file.write(content.data)


def _split(arguments: Sequence[Any]) -> tuple[Sequence[Any], PathLike]:
    if not arguments or not isinstance(path := arguments[-1], str | os.PathLike):
        raise Error("the last positional argument of export is not a path", _USAGE)
    if Path(path).suffix.lower() not in (".mir", ".onnx"):
        raise Error(
            f"'{path}' ends in neither .mir nor .onnx",
            f"{_USAGE}; mslite.convert makes a .msl of either",
        )
    return arguments[:-1], path
