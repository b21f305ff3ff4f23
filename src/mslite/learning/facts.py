"""The attachment that tells a trainer a model's sizes and default rates."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from mslite.errors import Error
from mslite.ir.file import attachments
from mslite.lite import Model

VERSION = 1


class Facts(NamedTuple):
    """What comes before the rates. lite/core/training/trainer.h explains each."""

    version: int
    stack: int
    visits: int
    classes: int
    targets: int

    def encode(self, rates: Sequence[float]) -> bytes:
        # Rounded, so that the last bits of this machine's arithmetic stay out of the file.
        return struct.pack(f"<5q{len(rates)}d", *self, *(float(f"{x:.2e}") for x in rates))

    @staticmethod
    def of(model: Model) -> "Facts":
        try:
            stored = attachments.read_attachments(model._content)[attachments.TRAINING]
            return Facts(*struct.unpack_from("<5q", stored.data))
        except (KeyError, struct.error):
            raise Error("the model is not trainable", "convert it with --trainable") from None
