"""What a model's file holds beside its graphs, read without decoding those."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from mslite.errors import Error
from mslite.ir.file import container
from mslite.ir.file import schema_generated as schema
from mslite.ir.graph import Role
from mslite.ir.types import Array

LABELS = "labels"
"""UTF-8, each label followed by a null character."""
PROCESSING = "processing"
"""JSON: the settings of the baked processing."""
SAMPLE_RATE = "sample-rate"
"""Decimal digits: the rate of the audio that the model takes."""
TOKENIZER = "tokenizer"
"""A tokenizer.json."""
TOLERANCES = "tolerances"
"""A lossy model's defaults for a replay set that was not recorded from this very model.

Little-endian float64: the allowed error and the share of changed decisions, for each tag in turn.
"""
SELF_CHECK = "self-check"
"""Seeds, and digests of what each graph gave for them."""
REPLAY = "replay"
"""A replay set that the user asked to embed."""
TRAINING = "training"
"""The sizes and the default rates of a trainable model."""


def encode_labels(labels: Iterable[str]) -> bytes:
    return "".join(f"{label}\0" for label in labels).encode()


def decode_labels(content: bytes) -> tuple[str, ...]:
    return tuple(content.decode(errors="replace").split("\0")[:-1])


def read_attachments(content: Array) -> dict[str, Array]:
    """Views of `content`, by name."""
    with _root(content) as model:
        weights = content[container.aligned(4 + int(content[:4].view("<u4")[0])) :]
        entries = map(model.Attachments, range(model.AttachmentsLength()))
        return {x.Name().decode(): weights[x.Offset() :][: x.Size()] for x in entries}


def read_roles(content: Array, graph: str | None) -> dict[str, Role]:
    """By the output's name."""
    with _root(content) as model:
        table = _graph(model, graph)
        ports = map(table.Outputs, range(table.OutputsLength()))
        return {x.Name().decode(errors="replace"): Role(x.Role()) for x in ports if x.Role()}


def read_growing_axes(content: Array, graph: str | None) -> list[int]:
    """For each input, the axis along which it grows as a state, or -1."""
    with _root(content) as model:
        table = _graph(model, graph)
        return [table.Inputs(index).GrowingAxis() for index in range(table.InputsLength())]


def _graph(model: Any, name: str | None) -> Any:
    graphs = map(model.Graphs, range(model.GraphsLength()))
    return next(x for x in graphs if name is None or x.Name() == name.encode())


@contextmanager
def _root(content: Array) -> Iterator[Any]:
    tables: Any = schema  # Generated without annotations.
    try:
        yield tables.Model.GetRootAs(content.data, 4)
    except (struct.error, AttributeError, LookupError, TypeError, ValueError, StopIteration):
        raise Error("the model is damaged") from None


def copy_attachments(content: Array) -> dict[str, bytes]:
    """For writing into another file: these do not keep `content` alive."""
    return {name: bytes(x) for name, x in read_attachments(content).items()}
