"""What a round's messages hold. Each is one ConfigRecord, which is all that Java must read."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any, Protocol, Self

import numpy as np
from flwr.app import ConfigRecord, Message, RecordDict
from flwr.app import Error as Failure
from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.supercore.task_identity import TaskIdentity
from numpy.typing import NDArray

from mslite.federated.compression import Vector, decode, encoded_bytes

RECORD = "mslite"
TRAIN, FINISH = "train", "query"


class RejectedError(Exception):
    """A message that cannot be used. The text says why, as in "it holds NaN"."""


class Clients(Protocol):
    """The clients of a server or of a simulation, by Flower's node ids."""

    names: dict[int, str]

    def gather(self, count: int, seconds: float = math.inf) -> list[int]:
        """Those that are online, once there are `count` or the time is up."""

    def exchange(self, messages: Iterable[Message]) -> Iterator[Message]:
        """One reply or error for each message, as they come."""


@dataclass(frozen=True)
class _Record:
    def values(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def content(self) -> RecordDict:
        return RecordDict({RECORD: ConfigRecord(self.values())})

    @classmethod
    def of(cls, content: RecordDict) -> Self:
        return cls.of_values(content.config_records.get(RECORD) or {})

    @classmethod
    def of_values(cls, values: Mapping[str, Any]) -> Self:
        for field in fields(cls):
            if type(values.get(field.name)) is not field.type:
                raise RejectedError(f"it has no proper '{field.name}'")
        return cls(**{field.name: values[field.name] for field in fields(cls)})


@dataclass(frozen=True)
class Task(_Record):
    """Train from `weights`, and send the change in so many `bits` a weight.

    A `learning_rate` of 0 is the model's own, and `pace` is a factor on it.
    """

    round: int
    layout: str
    weights: bytes
    epochs: int
    learning_rate: float
    pace: float
    proximal: float
    bits: int
    seed: int


@dataclass(frozen=True)
class Update(_Record):
    """`loss` and `accuracy` are those of the weights that the client was sent; NaN is unknown."""

    round: int
    layout: str
    change: bytes
    samples: int
    loss: float
    accuracy: float

    @classmethod
    def taken_from(cls, content: RecordDict) -> Self:
        """Empties it. Flower's records are cyclic, so updates would pile up as garbage."""
        try:
            return cls.of(content)
        finally:
            for record in content.config_records.values():
                record.clear()

    def checked_change(self, task: Task, max_norm: float) -> Vector:
        count = len(task.weights) // 4
        expected = encoded_bytes(count, task.bits)
        if self.round != task.round:
            raise RejectedError(f"it is for round {self.round}")
        if self.layout != task.layout or len(self.change) != expected:
            raise RejectedError(
                f"it has the wrong shape ({len(self.change)} bytes; the model's take {expected})"
            )
        if not 0 < self.samples < 2**31:
            raise RejectedError(f"it claims {self.samples} samples")
        change = decode(self.change, count, task.bits)
        if not np.isfinite(change).all():
            raise RejectedError("it holds NaN or infinity")
        if (length := norm(change)) > max_norm:
            raise RejectedError(f"it is too large: its norm is {length:.3g}, over {max_norm:.3g}")
        return change


@dataclass(frozen=True)
class Result(_Record):
    """The weights that the rounds ended with."""

    layout: str
    weights: bytes


def layout_of(weights: Mapping[str, NDArray[Any]], labels: Iterable[str]) -> str:
    """Tells one model's trainable weights and classes from another's."""
    lines = "".join(f"{name}:{array.size}\n" for name, array in weights.items())
    lines += "".join(f"{label}\n" for label in labels)
    return hashlib.sha256(lines.encode()).hexdigest()


def norm(vector: Vector) -> float:
    return math.sqrt(np.square(vector, dtype=np.float64).sum())


def failure(reason: str, reply_to: Message) -> Message:
    return Message(Failure(0, reason), reply_to=reply_to)


def act_as_server(run_id: int) -> None:
    """Flower's messages take their sender from here, which its own launchers would set."""
    TaskIdentity.run_id, TaskIdentity.task_id, TaskIdentity.node_id = run_id, 1, SUPERLINK_NODE_ID
