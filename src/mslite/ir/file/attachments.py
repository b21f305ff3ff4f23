"""What a model's file holds beside its graphs, read without decoding those."""

import struct
from typing import Any

from mslite.errors import Error
from mslite.ir.file import container
from mslite.ir.file import schema_generated as schema
from mslite.ir.types import Array

LABELS = "labels"
"""UTF-8, each label followed by a null character."""
PROCESSING = "processing"
"""JSON: the settings of the baked processing."""
SAMPLE_RATE = "sample-rate"
"""Decimal digits: the rate of the audio that the model takes."""
TOKENIZER = "tokenizer"
"""A tokenizer.json."""
SELF_CHECK = "self-check"
REPLAY = "replay"
"""A replay set that the user asked to embed."""


def read_attachments(content: Array) -> dict[str, Array]:
    """Views of `content`, by name."""
    tables: Any = schema  # Generated without annotations.
    try:
        model = tables.Model.GetRootAs(content.data, 4)
        weights = content[container.aligned(4 + int(content[:4].view("<u4")[0])) :]
        entries = map(model.Attachments, range(model.AttachmentsLength()))
        return {x.Name().decode(): weights[x.Offset() :][: x.Size()] for x in entries}
    except (struct.error, AttributeError, LookupError, TypeError, ValueError):
        raise Error("the model is damaged") from None
