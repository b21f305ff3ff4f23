"""Joins the processing and the network into one graph."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mslite._text import choose, read_text
from mslite.converter.processing.image import (
    as_network_input,
    complete_image,
    image_input,
    normalized,
)
from mslite.converter.processing.scores import check_label_count, decide
from mslite.converter.processing.settings import Processing
from mslite.errors import Error, quoted
from mslite.ir.builder import Builder
from mslite.ir.file import attachments
from mslite.ir.graph import Graph, Port, Value
from mslite.ir.transforms.inlining import inline
from mslite.samples.tokens import TextEncoder


class Baked(NamedTuple):
    graph: Graph
    attachments: dict[str, bytes]
    layout: str | None = None
    """What the shape of the network's image input shows."""


def bake(network: Graph, processing: Processing, labels: Sequence[str]) -> Baked:
    baked = Baked(network, {})
    if processing != Processing():
        baked = _wrap(network, processing, labels)
    if labels:
        check_label_count(baked.graph.outputs, labels)
        baked.attachments[attachments.LABELS] = attachments.encode_labels(labels)
    return baked


def _wrap(network: Graph, processing: Processing, labels: Sequence[str]) -> Baked:
    build, attached, layout = Builder(), {}, None
    if processing.image:
        image_port = _chosen(network.inputs, processing.image.input, "input")
        image, layout = complete_image(processing.image, image_port)
        processing = replace(processing, image=image)

    def declare(port: Port) -> Value:
        if layout and port is image_port:
            pixels, _ = normalized(build, image_input(build, image), image, layout)
            return as_network_input(pixels, layout, port.value.type).value
        return build.input(port.name, port.value.type, port.axis_names, port.state)

    results = inline(build, network, list(map(declare, network.inputs)))
    outputs = [replace(port, value=y) for port, y in zip(network.outputs, results, strict=True)]
    if scores := processing.scores:
        port = _chosen(outputs, scores.output or outputs[0].name, "output")
        outputs = decide(build, port, scores, labels) + [x for x in outputs if x is not port]
        processing = replace(processing, scores=replace(scores, output=port.name))
    if len({port.name for port in outputs}) < len(outputs):
        raise Error("the model already has an output of a name that its processing adds")
    if text := processing.text:
        content = attached[attachments.TOKENIZER] = read_text(text.tokenizer).encode()
        inputs = {
            p.name: (p.value.dtype.numpy, p.value.shape) for p in network.inputs if not p.state
        }
        TextEncoder(content, text.max_length, inputs, f"'{text.tokenizer}'")
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        processing = replace(processing, text=replace(text, tokenizer=digest))
    attached[attachments.PROCESSING] = bytes(processing)
    return Baked(build.finish(outputs, network.name), attached, layout)


def _chosen(ports: Sequence[Port], name: str | None, kind: str) -> Port:
    by_name = {port.name: port for port in ports if not port.state}
    if name is None and len(by_name) != 1:
        raise Error(
            f"the model has the {kind}s {quoted(by_name)}",
            f'say which one the processing is for, as {kind} = "NAME"',
        )
    return by_name[next(iter(by_name)) if name is None else choose(name, by_name, kind)]
