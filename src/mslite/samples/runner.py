"""Runs a converted model on raw samples, and says what it decides."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mslite.errors import Error, quoted
from mslite.ir.file import attachments
from mslite.ir.graph import Role
from mslite.lite import Interpreter, Port
from mslite.lite._inputs import as_input
from mslite.samples.audio import at_rate
from mslite.samples.frames import in_format
from mslite.samples.sample import FIRST, Arrays, Picture, Raw, Sample, Sound
from mslite.samples.tokens import TextEncoder


class Runner:
    def __init__(self, interpreter: Interpreter, graph: str | None = None) -> None:
        self.interpreter, self.graph, content = interpreter, graph, interpreter.model._content
        self._attached = attachments.read_attachments(content)
        self.roles: dict[str, Role] = attachments.read_roles(content, graph)
        self.labels = attachments.decode_labels(self.attachment(attachments.LABELS))
        self.processing = read_processing(self.attachment(attachments.PROCESSING))
        self.input_names = [port.name for port in interpreter.inputs]
        self._encoder: TextEncoder | None = None

    def attachment(self, name: str) -> bytes:
        return bytes(self._attached.get(name, b""))

    def run(self, sample: Sample) -> tuple[Arrays, Arrays]:
        """The model's inputs and outputs, from a fresh streaming state."""
        try:
            inputs = self.feed(sample.raw)
            self.interpreter.reset()
            return inputs, self.interpreter.run(inputs)
        except Error as error:
            raise Error(f"sample '{sample.name}': {error}") from None

    def feed(self, raw: Raw) -> dict[str, NDArray[Any]]:
        given = self.as_arrays(raw)
        ports = self.interpreter.inputs
        if len(ports) == len(given) == 1:
            given = {ports[0].name: next(iter(given.values()))}
        if missing := [port.name for port in ports if port.name not in given]:
            found = f" (it holds {quoted(given)})" if FIRST not in given else ""
            raise Error(f"input {quoted(missing)} is missing{found}", "give an .npz keyed by name")
        return {port.name: _fitted(given[port.name], port) for port in ports}

    def as_arrays(self, raw: Raw) -> Arrays:
        if isinstance(raw, Picture):
            if image := self.processing.get("image"):
                return {image["input"]: in_format(raw.pixels, image["source"])}
            return {self._plain_input("an image", "image", np.uint8): raw.pixels}
        if isinstance(raw, Sound):
            if audio := self.processing.get("audio"):
                return {audio["input"]: at_rate(raw, audio["rate"])}
            raise _unprepared("a sound", "audio")
        if isinstance(raw, str):
            return self.encode(raw)
        return raw

    def _plain_input(self, what: str, section: str, dtype: type) -> str:
        if [port.dtype for port in self.interpreter.inputs] != [dtype]:
            raise _unprepared(what, section)
        return self.input_names[0]

    def encode(self, *texts: str) -> Arrays:
        if "text" not in self.processing:
            raise _unprepared("text", "text")
        if self._encoder is None:
            inputs = {port.name: (port.dtype, port.shape) for port in self.interpreter.inputs}
            tokenizer = self.attachment(attachments.TOKENIZER)
            self._encoder = TextEncoder(tokenizer, self.processing["text"]["max_length"], inputs)
        return self._encoder(*texts)


def read_processing(stored: bytes) -> dict[str, dict[str, Any]]:
    try:
        return {name: dict(table) for name, table in json.loads(stored or "{}").items()}
    except (AttributeError, TypeError, ValueError):
        raise Error("the settings of the processing are damaged") from None


def _unprepared(what: str, section: str) -> Error:
    return Error(
        f"it is {what}, but the model takes arrays",
        f"convert the model with --preprocess, and a file with an [{section}] section",
    )


def _fitted(x: NDArray[Any], port: Port) -> NDArray[Any]:
    """One sample, with the batch axis that the model wants. A fixed batch is filled with it."""
    if x.ndim == len(port.shape) - 1:
        x = x[None]
    if x.ndim == len(port.shape) > 1 and len(x) == 1 and isinstance(port.shape[0], int):
        x = x.repeat(port.shape[0], 0)
    return as_input(port.name, x, port.dtype)
