"""From a source to a checked model: import, bake, optimize, write, check."""

import json
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

import mslite
from mslite._files import PathLike, reading
from mslite._text import read_labels
from mslite.converter.passes import PASSES
from mslite.converter.processing.bake import bake
from mslite.converter.processing.settings import Processing
from mslite.converter.pytorch import ExampleCall
from mslite.converter.self_check.making import make_self_check
from mslite.converter.sources import Source, import_model
from mslite.converter.sparse import store_sparse
from mslite.converter.state import bind_state
from mslite.converter.verify import Verdict, verify
from mslite.errors import Error
from mslite.ir.file import attachments
from mslite.ir.file.read import read_model
from mslite.ir.file.write import write_model
from mslite.ir.graph import Graph
from mslite.ir.transforms.markers import drop_barriers
from mslite.lite import Model
from mslite.lite._trainer import TRAINING_GRAPHS


@dataclass(frozen=True)
class Options:
    input_shape: Mapping[str, Sequence[int]] = field(default_factory=dict)
    state: Mapping[str, str] = field(default_factory=dict)
    processing: Processing = field(default_factory=Processing)
    labels: PathLike | Sequence[str] = ()
    verify: bool = True
    change_network: Callable[[Graph], Graph] | None = None
    """Gets the first graph before its processing is baked in."""


@dataclass(frozen=True)
class Conversion:
    """`originals` are the graphs with their processing, before any pass."""

    model: Model
    originals: list[Graph]
    verdict: Verdict
    loss: Any = None
    """What the lossy steps did and cost, if there were any."""
    shrunk: Graph | None = None
    """What they made of the first graph, before the last passes."""


def convert_source(source: Source, options: Options | None = None) -> Conversion:
    options = options or Options()
    originals, manifest, attached = _import(source, options)
    graphs = [drop_barriers(optimize(graph)) for graph in originals]
    model = finish(graphs, manifest, attached)
    if not options.verify:
        return Conversion(model, originals, Verdict(skipped="it was turned off"))
    verdicts = [verify(original, model) for original in originals]
    if options.processing.boxes:  # Made-up inputs may give no boxes, which checks no network.
        raw = replace(options, processing=replace(options.processing, boxes=None), labels=())
        verdicts.append(convert_source(source, raw).verdict)
    # The least assuring verdict stands for the file.
    return Conversion(model, originals, max(verdicts, key=lambda x: (bool(x.skipped), x.error)))


def finish(
    graphs: Sequence[Graph], manifest: Mapping[str, Any], attached: Mapping[str, bytes]
) -> Model:
    """The model that ships, from graphs that are ready to run. Every step that changes them ends
    here, because a self-check holds only for the graphs that it was made of.
    """
    graphs = list(map(store_sparse, graphs))
    self_check = make_self_check(graphs, write_model(graphs, manifest))
    return Model._adopt(
        write_model(graphs, manifest, {**attached, attachments.SELF_CHECK: self_check})
    )


def convert_module(module: Any, example_inputs: Any, options: Options) -> Conversion:
    call = ExampleCall(module, example_inputs, checked_shapes(options.input_shape))
    with tempfile.TemporaryDirectory(prefix="mslite-") as folder:
        path = call.export(Path(folder))
        conversion = convert_source(path, replace(options, input_shape={}))
        if options.verify:
            is_bare = options.processing == Processing() and not options.change_network
            bare = conversion if is_bare else convert_source(path, Options(state=options.state))
            call.check(bare.model)
    # Where no made-up input fits the model, the example has still checked it.
    return replace(conversion, verdict=Verdict(conversion.verdict.error))


def optimize(graph: Graph) -> Graph:
    for run_pass in PASSES:
        graph = run_pass(graph)
    return graph


def originals_of(model: Model, source: Source) -> list[Graph]:
    """The graphs that `source` gives, before any pass, with the options that made `model`."""
    given = read_model(model._content)[1].get("options", {})
    attached = attachments.copy_attachments(model._content)
    sections = json.loads(attached.get(attachments.PROCESSING, b"{}"))
    sections.pop("text", None)
    labels = attachments.decode_labels(attached.get(attachments.LABELS, b""))
    options = Options(
        given.get("input_shape", {}), given.get("state", {}), Processing.read(sections), labels
    )
    return _import(source, options)[0]


def with_attachment(model: Model, name: str, content: bytes) -> Model:
    graphs, manifest = read_model(model._content)
    attached = attachments.copy_attachments(model._content)
    return Model._adopt(write_model(graphs, manifest, attached | {name: content}))


def _import(
    source: Source, options: Options
) -> tuple[list[Graph], dict[str, Any], dict[str, bytes]]:
    shapes = checked_shapes(options.input_shape)
    graphs, origin = import_model(source, shapes)
    first, *others = bind_state(graphs, options.state)
    kept, layout = _kept_from(source) if origin["format"] == "msl" else ({}, None)
    if attachments.PROCESSING in kept and options.processing != Processing():
        raise Error("the model has its processing baked in already", "convert its source instead")
    if options.change_network:
        if attachments.PROCESSING in kept:
            raise Error("the model has its processing baked in", "give its source a new head")
        first = options.change_network(first)
        kept = {name: x for name, x in kept.items() if name == attachments.TOLERANCES}
    if kept.pop(attachments.TRAINING, None):
        others = [graph for graph in others if graph.name not in TRAINING_GRAPHS]
    baked = bake(first, options.processing, _labels(options, first))
    given = {"input_shape": shapes, "state": dict(options.state)}
    manifest = {"mslite": mslite.__version__, "source": origin, "options": given}
    if layout := baked.layout or layout:
        manifest["image_layout"] = layout
    return [baked.graph, *others], manifest, kept | baked.attachments


def _kept_from(source: Any) -> tuple[dict[str, bytes], str | None]:
    """What a converted model takes along when it is converted again."""
    if not isinstance(source, bytes):
        with reading(source) as file:
            source = file.read()
    content = np.frombuffer(source, np.uint8)
    attached = attachments.copy_attachments(content)
    attached.pop(attachments.SELF_CHECK, None)
    return attached, read_model(content)[1].get("image_layout")


def _labels(options: Options, graph: Graph) -> list[str]:
    if isinstance(options.labels, str | os.PathLike):
        sizes = [n for n in graph.outputs[0].value.shape[-1:] if isinstance(n, int)]
        offset = options.processing.scores.label_offset if options.processing.scores else 0
        return read_labels(options.labels, sizes[0] - offset if sizes else None)
    try:
        labels = list(options.labels)
        if all(isinstance(x, str) and "\0" not in x and x.encode() is not None for x in labels):
            return labels
    except (TypeError, UnicodeError):
        pass
    raise Error("labels must be a file's path, or a list of texts")


def checked_shapes(shapes: Mapping[str, Sequence[int]]) -> dict[str, list[int]]:
    try:
        if all(isinstance(n, Integral) and -1 <= n < 2**40 for s in shapes.values() for n in s):
            return {name: [int(size) for size in shape] for name, shape in shapes.items()}
    except (AttributeError, TypeError):
        pass
    raise Error(
        f"{shapes!r} are no input shapes", "map each name to sizes, as in {'x': [1, 3, 8, 8]}"
    )
