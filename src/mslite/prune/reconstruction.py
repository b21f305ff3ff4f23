"""Refits each layer in turn, so that it makes the original's output from the input it now has."""

import itertools
from collections.abc import Iterator

import numpy as np

from mslite._progress import tracked
from mslite.ir.graph import Graph, Node, Value
from mslite.ir.types import Array
from mslite.lossy.answers import answers
from mslite.lossy.examples import Examples
from mslite.lossy.walk import Walk
from mslite.prune.costs import Costs
from mslite.prune.coupling import Coupling
from mslite.prune.cutting import Cut
from mslite.prune.layers import bias_of, loses_whole_groups
from mslite.prune.refit import Refit
from mslite.tuning.distill import split
from mslite.tuning.trunk import Prepared, giving, image_entry, starting_at
from mslite.tuning.views import varied

# Of one tensor, over all the samples. A few such are on disk at a time.
_MAX_SPOOLED_ELEMENTS, _FEWEST_SAMPLES = 1 << 27, 32


def reconstruct(
    original: Graph, coupling: Coupling, costs: Costs, cut: Cut, examples: Examples, views: int
) -> dict[Value, Array]:
    """New data for constants of the cut graph. Each image is seen in this many `views`."""
    teacher = giving(original, answers(original))
    student = giving(cut.graph, [cut.counterparts[y] for y in answers(original)])
    if entry := image_entry(original):
        teacher = starting_at(teacher, entry.value)
        student = starting_at(student, cut.counterparts[entry.value])
    refits = [Refit(node, coupling, cut) for node in _disturbed(teacher, coupling, cut)]
    fitted: dict[Value, Array] = {}
    seen = 0
    sizes = [costs.elements(x.old.operands[0]) for x in refits]
    examples = examples[: max(int(_MAX_SPOOLED_ELEMENTS / max([1, *sizes])), _FEWEST_SAMPLES)]
    for at, refit in tracked(enumerate(refits), len(refits), "Reconstructing layers"):
        # Large maps come first. They have rows enough without more views, which would fill a disk.
        has_room = views * len(examples) * max(sizes[at:]) <= _MAX_SPOOLED_ELEMENTS
        is_short = refit.is_short_of_rows(len(examples) * costs.elements(refit.old.outputs[0]))
        wanted = views if entry and has_room and is_short else 1
        if wanted > seen:
            seen, (first, second) = wanted, itertools.tee(_views(original, examples, wanted))
            before = Walk(teacher, first, {x.old: [x.pixels] for x in refits}, {})
            after = Walk(
                student, second, {x.new: [cut.counterparts[x.pixels]] for x in refits}, fitted
            )
        pairs = zip(before.until(refit.old), after.until(refit.new), strict=True)
        fitted |= refit.solve(pairs, seen * len(examples), seen * len(split(len(examples))[0]))
    return fitted


def _views(graph: Graph, examples: Examples, views: int) -> Iterator[list[Array]]:
    """The samples to learn from, and then the held-out ones."""
    entry, random = image_entry(graph), np.random.default_rng(0)
    samples = Prepared(graph, examples, entry)
    for part in split(len(examples)):
        for index in part:
            yield (sample := samples[index])
            for _ in range(views - 1):
                assert entry
                other = samples[random.choice(part)]
                yield [varied(sample[0], other[0], entry.height_axis, random)]


def _disturbed(graph: Graph, coupling: Coupling, cut: Cut) -> list[Node]:
    """The layers that read fewer channels, or come after one that does."""
    mixing = {node for node in coupling.layers if not loses_whole_groups(node)}
    found, changed = [], set[Value]()
    for node in graph.nodes:
        if not changed.isdisjoint(node.inputs) or (node in mixing and node.inputs[0] in cut.kept):
            changed.update(node.outputs)
            found += [node] * (node in mixing and node.operands[0].data is None)
    return [node for node in found if not (bias := bias_of(node)) or bias.data is not None]
