"""Joins the processing and the network into one graph."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mslite._text import read_text
from mslite.converter.processing.audio import audio_features
from mslite.converter.processing.audio_shapes import complete_audio
from mslite.converter.processing.boxes import detect
from mslite.converter.processing.heads import complete_boxes
from mslite.converter.processing.image import (
    as_network_input,
    complete_image,
    image_input,
    normalized,
)
from mslite.converter.processing.ports import chosen
from mslite.converter.processing.scores import check_label_count, decide
from mslite.converter.processing.settings import Processing
from mslite.errors import Error
from mslite.ir.builder import Builder
from mslite.ir.file import attachments
from mslite.ir.graph import Graph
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
    build, attached, layout, placement = Builder(), {}, None, None
    image, audio, inputs = processing.image, processing.audio, []
    if image:
        image, layout = complete_image(image, chosen(network.inputs, image.input, "input"))
    if audio:
        audio = complete_audio(audio, chosen(network.inputs, audio.input, "input"))
        attached[attachments.SAMPLE_RATE] = str(audio.rate).encode()
    if image and audio and image.input == audio.input:
        raise Error(f"[image] and [audio] are both for input '{image.input}'", "remove one of them")
    processing = replace(processing, image=image, audio=audio)
    for port in network.inputs:
        if image and layout and port.name == image.input:
            pixels, placement = normalized(build, image_input(build, image), image, layout)
            inputs.append(as_network_input(pixels, layout, port).value)
        elif audio and port.name == audio.input:
            inputs.append(audio_features(build, audio, port).value)
        else:
            inputs.append(build.input(port.name, port.value.type, port.axis_names, port.state))

    results = inline(build, network, inputs)
    outputs = [replace(port, value=y) for port, y in zip(network.outputs, results, strict=True)]
    if processing.boxes:
        boxes = complete_boxes(processing.boxes, outputs)
        outputs = detect(build, outputs, boxes, labels, placement)
        processing = replace(processing, boxes=boxes)
    if scores := processing.scores:
        port = chosen(outputs, scores.output or outputs[0].name, "output")
        outputs = decide(build, port, scores, labels) + [x for x in outputs if x is not port]
        processing = replace(processing, scores=replace(scores, output=port.name))
    if len({port.name for port in outputs}) < len(outputs):
        raise Error("the model already has an output of a name that its processing adds")
    if text := processing.text:
        content = attached[attachments.TOKENIZER] = read_text(text.tokenizer).encode()
        types = {
            p.name: (p.value.dtype.numpy, p.value.shape) for p in network.inputs if not p.state
        }
        TextEncoder(content, text.max_length, types, f"'{text.tokenizer}'")
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        processing = replace(processing, text=replace(text, tokenizer=digest))
    attached[attachments.PROCESSING] = bytes(processing)
    return Baked(build.finish(outputs, network.name), attached, layout)
