"""Keeps the models that a lossy conversion passes through, for its report."""

from mslite.converter.pipeline import finish, optimize
from mslite.ir.file import attachments
from mslite.ir.file.read import read_model
from mslite.ir.graph import Graph
from mslite.ir.transforms.markers import drop_barriers
from mslite.lite import Model
from mslite.lossy.judge import Judge
from mslite.replay.report.subject import Trail, Variant


class Variants:
    """Without a judge it keeps nothing, and costs nothing."""

    def __init__(self, trail: Trail, float_model: Model, judge: Judge | None) -> None:
        self._kept, self._float_model, self._judge = trail.variants, float_model, judge
        if judge and (example := judge.examples[0]).name:  # A made-up input has no name.
            fed = zip(judge.inputs, example.inputs, strict=True)
            trail.sample = example.name, {port.name: x for port, x in fed if not port.state}

    def add(self, name: str, graph: Graph, model: Model | None = None) -> None:
        """`model` is the file of `graph`, if that is made already."""
        if not self._judge:
            return
        found = self._judge.assess(graph)
        if not self._kept:
            scores = [found.before] * 3
            self._kept.append(Variant("float32", self._float_model, found.metric, *scores))
        least, most = found.interval if found.samples > 1 else (found.drop, found.drop)
        low, high = max(found.before - most, 0), min(found.before - least, 100)
        model = model or self._model_of(graph)
        self._kept.append(Variant(name, model, found.metric, found.after, low, high))

    def _model_of(self, graph: Graph) -> Model:
        content = self._float_model._content
        (_, *others), manifest = read_model(content)
        attached = attachments.copy_attachments(content)
        return finish([drop_barriers(optimize(graph)), *others], manifest, attached)
