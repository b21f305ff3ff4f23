"""The steps of a conversion that `--trainable` adds or changes."""

import glob
from dataclasses import replace
from functools import partial

from mslite.conversion.config import Config
from mslite.converter.pipeline import Conversion, Options
from mslite.converter.verify import verify
from mslite.errors import Error
from mslite.ir.file import attachments
from mslite.ir.file.read import read_model
from mslite.ir.graph import Graph
from mslite.ir.transforms.markers import drop_barriers
from mslite.learning.assembly import trainable_model
from mslite.learning.choice import Choice
from mslite.learning.editing import unfused
from mslite.learning.head import read_classes, with_new_head
from mslite.learning.layers import parameters_of, weight_names
from mslite.learning.selection import as_student, layers_in_float, select
from mslite.lossy.running import simplified

_QUANTIZING_ACTIVATIONS = "int8", "dynamic", "auto"


def with_head(options: Options, config: Config) -> Options:
    if config.new_head is None:
        return options
    count, names = read_classes(config.new_head)
    if names and config.labels is not None:
        raise Error("--new-head names the classes already", "leave out --labels")
    change = partial(with_new_head, classes=count)
    return replace(options, labels=names or options.labels, change_network=change)


def sparing_learners(config: Config, conversion: Conversion, choice: Choice) -> Config:
    """The same lossy steps, but only for the layers that are frozen."""
    if choice.has_new_head and config.metric is None:  # Its accuracy is still that of chance.
        config = replace(config, metric="cosine")
    if config.quant is None and config.sparsity is None:
        return config
    original = conversion.originals[0]
    graph, scheme = _simplified(original), str(config.quant).lower()
    selection = select(graph, choice, weight_names(original))
    spared = layers_in_float(graph, selection, later_too=scheme in _QUANTIZING_ACTIVATIONS)
    if all(x.node.source in spared for x in parameters_of(graph) if x.role in ("weight", "table")):
        raise Error(
            "every layer learns or passes a gradient on, so none can be quantized or sparse",
            "train only later layers, or use --quant w8 with adapters or biases",
        )
    given = [config.keep_float] if isinstance(config.keep_float, str) else config.keep_float or ()
    return replace(config, keep_float=[*given, *map(glob.escape, spared)])


def make_trainable(conversion: Conversion, choice: Choice, is_checked: bool) -> Conversion:
    original, content = conversion.originals[0], conversion.model._content
    graph = _simplified(conversion.shrunk or original)
    student = as_student(graph, select(graph, choice, weight_names(original)), choice.rank)
    (_, *others), manifest = read_model(content)
    model = trainable_model(student, others, manifest, attachments.copy_attachments(content))
    if is_checked:
        verify(conversion.shrunk or original, model)
    return replace(conversion, model=model)


def _simplified(graph: Graph) -> Graph:
    return drop_barriers(simplified(unfused(graph)))
