"""A model's self-check, on a device. `core/checks/self_check.c` is the CPU's."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mslite._dtypes import is_discrete
from mslite.errors import CheckError, Error, NoCheckError
from mslite.ir.file import attachments, digests, records
from mslite.ir.file.records import Field, Part
from mslite.ir.file.write import stored_values
from mslite.ir.graph import Graph, Port
from mslite.ir.types import Array
from mslite.lite.devices.placement import Placement
from mslite.lite.devices.schedule import Resources, Schedule

# Float16 has 13 bits fewer. A tolerance that is wide already must still catch a wrong result.
_FLOAT16_FACTOR, _MOST_FLOAT16_SHARE = 256, 0.25


def check_graph(content: Array, index: int, graph: Graph, resources: Resources, name: str) -> None:
    """`graph` is the one at `index` in the model `content`, and `name` the device's."""
    try:
        fields = _fields(content, index)
        inputs, wanted = list(_inputs(graph, fields)), list(_digests(graph, fields))
    except (ValueError, LookupError, TypeError, OverflowError, MemoryError):
        raise Error("the model's self-check is damaged") from None
    watched = replace(graph, outputs=[port for port, _ in wanted])
    placement = Placement(watched, resources.backend)
    if (layers := list(placement.layers())) and all(reason for _, reason in layers):
        raise NoCheckError(f"the self-check of graph '{graph.name}' runs nothing on '{name}'")
    results = Schedule(placement, resources)(inputs)
    is_float16 = "float16" in resources.backend.request.options
    for (port, digest), y in zip(wanted, results, strict=True):
        if flaw := _flaw(np.asarray(y), digest, is_float16):
            raise CheckError(
                f"the self-check of graph '{graph.name}' failed on '{name}': {port.name} {flaw}",
                "leave out float16" if is_float16 else "run it on the CPU, or update the driver",
            )


def _fields(content: Array, index: int) -> list[Field]:
    stored = bytes(attachments.read_attachments(content).get(attachments.SELF_CHECK, b""))
    if not stored:
        raise NoCheckError("the model has no self-check", "check it with a replay set")
    if not stored.startswith(records.START.pack(digests.MAGIC, records.VERSION)):
        raise ValueError("its start is wrong")
    fields = records.decode(list(records.split(stored))[index])
    for reason in (x.data.tobytes().decode(errors="replace") for x in fields if x.name == "none"):
        raise NoCheckError(f"the model has no self-check: {reason}", "check it with a replay set")
    return fields


def _inputs(graph: Graph, fields: list[Field]) -> Iterator[Array]:
    (seed,) = (int(x.data) for x in fields if x.name == "seed")
    shapes = [x.data.tolist() for x in fields if x.part == Part.INPUT]
    for position, (port, shape) in enumerate(zip(graph.inputs, shapes, strict=True)):
        yield digests.seeded(seed, position, port.value.dtype.numpy, shape)


def _digests(graph: Graph, fields: list[Field]) -> Iterator[tuple[Port, Array]]:
    """Layers come first, so that a fault is blamed on the earliest that shows it."""
    values = stored_values(graph)
    listed = [(int(x.data[0]), x.data[1:]) for x in fields if x.part == Part.OUTPUT]
    for place, digest in sorted(listed, key=lambda pair: (pair[0] >= 0, abs(pair[0]))):
        if len(digest) < 2:
            raise ValueError("a digest is cut short")
        if place >= 0:
            yield Port(f"output '{graph.outputs[place].name}'", graph.outputs[place].value), digest
        elif producer := values[-1 - place].producer:
            yield Port(f"layer '{producer.source}'", values[-1 - place]), digest


def _flaw(y: Array, digest: Array, is_float16: bool) -> str | None:
    size, tolerance, sums = digest[0], digest[1], digest[2:]
    if y.size != size:
        return "has another shape"
    if is_float16 and is_discrete(y):  # A near tie may fall the other way. Its layers still count.
        return None
    if is_float16:
        most = _MOST_FLOAT16_SHARE * np.abs(sums).max() if len(sums) > 1 else np.inf
        tolerance = max(tolerance, min(_FLOAT16_FACTOR * tolerance, most))
    with np.errstate(all="ignore"):
        apart = np.abs(digests.sums_of(digests.terms_of(y), len(sums)) - sums).max(initial=0)
    if apart <= tolerance:
        return None
    if not tolerance:
        return "differs, and should be exact"
    return f"is off by {apart / tolerance:.3g} times its tolerance"
