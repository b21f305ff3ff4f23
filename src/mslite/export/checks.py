"""What an export must meet before it is written."""

from collections.abc import Callable, Mapping
from typing import Any

from mslite.converter.pipeline import Options, convert_source
from mslite.converter.sources import Source
from mslite.converter.verify import first_difference
from mslite.errors import CheckError, Error
from mslite.export.signature import Signature
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph
from mslite.ir.transforms.inlining import inline
from mslite.ir.transforms.weights import constants_of
from mslite.lite import Interpreter
from mslite.train.core.location import warn
from mslite.train.core.trees import flatten

# The check holds the weights a few times over.
MAX_CHECKED_BYTES = 1 << 28


def check_dynamic_axes(graph: Graph, signature: Signature) -> None:
    """Each dynamic axis must fit some size besides the example's. 1 would merely broadcast."""
    given = signature.sizes
    if not given:
        return
    if misfit := _misfit(graph, signature, given):
        raise Error(f"the examples do not fit: {misfit}")
    doubled = {label: 2 * size for label, size in given.items()}
    for label, size in given.items():
        others = [n for n in (size + 1, 2 * size, size // 2, size - 1, 3 * size, 4 * size) if n > 1]
        misfits = (_misfit(graph, signature, given | {label: n}) for n in others)
        # Axes of different names may still have to change together.
        if (
            others
            and (first := next(misfits))
            and all(misfits)
            and _misfit(graph, signature, doubled)
        ):
            raise Error(
                f"the axis '{label}' is to be dynamic, but the code fixes it at {size}. "
                f"At {others[0]}, {first}",
                "take the size from a tensor's shape there, or leave the axis out of dynamic_axes",
            )


def _misfit(graph: Graph, signature: Signature, sizes: Mapping[str, int]) -> str:
    build = Builder()
    try:
        inline(build, graph, [build.input("", of) for of in signature.types(sizes)])
    except Error as error:
        return str(error)
    return ""


def check_file(
    content: Callable[[], Source], graph: Graph, network: Callable[..., Any], signature: Signature
) -> None:
    """The file, converted and run, against the network run line by line."""
    stored = sum(x.data.nbytes for x in constants_of(graph) if x.data is not None)
    is_random = any(isinstance(node.op, ops.Random) for node in graph.all_nodes())
    if is_random or stored > MAX_CHECKED_BYTES:
        reason = "draws random numbers" if is_random else f"has {stored >> 20} MiB of weights"
        warn(f"the export is not checked, as the model {reason}; verify=False accepts that")
        return
    inputs = [x.numpy() for x in signature.examples]
    expected = [y.numpy() for y in flatten(signature.call(network, signature.examples))[0]]
    remedy = "verify=False skips this check"
    try:
        with Interpreter(convert_source(content(), Options(verify=False)).model) as interpreter:
            found = interpreter.run(dict(zip(signature.input_names, inputs, strict=True)))
    except Error as error:
        raise CheckError(f"the exported model fails on the examples: {error}", remedy) from None
    if len(found) != len(expected):
        difference = "the number of outputs changed"
    else:
        difference = first_difference(graph, inputs, list(found.values()), expected)
    if difference:
        raise CheckError(
            f"the exported model answers the examples differently: {difference}",
            "look for Python that gives another result on each call, or that looks up a dynamic "
            f"size; {remedy}",
        )
