"""Runs a converted model with other image settings than those that are baked into it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from mslite.converter.pipeline import optimize
from mslite.converter.processing.image import PIXELS_LAYER, image_input, normalized
from mslite.converter.processing.settings import Image, Processing
from mslite.errors import Error
from mslite.ir.builder import Builder
from mslite.ir.file.read import read_model
from mslite.ir.file.write import write_model
from mslite.ir.graph import Graph, Port
from mslite.ir.types import Array
from mslite.lite import Interpreter, Model
from mslite.replay.cases import Case
from mslite.replay.checking import judge
from mslite.replay.comparison import by_name, magnitude
from mslite.samples.decisions import is_discrete
from mslite.samples.runner import Runner
from mslite.samples.sample import Arrays

_PIXELS = "(pixels)"


class Trials:
    """The network, cut from its preprocessing."""

    def __init__(self, runner: Runner, scales: dict[str, float]) -> None:
        (graph, *_), manifest = read_model(runner.interpreter.model._content)
        self._runner, self._scales, self._layout = runner, scales, manifest["image_layout"]
        baked = Processing.read({"image": runner.processing["image"]}).image
        assert baked
        self.baked: Image = baked
        cut = [
            node
            for node in graph.nodes
            if node.source == PIXELS_LAYER and node.outputs[0].rank == 3
        ][-1]
        nodes = [node for node in graph.nodes if node is not cut]
        network = replace(graph, inputs=[Port(_PIXELS, cut.outputs[0]), *graph.inputs], nodes=nodes)
        self._network = _interpreter(network, runner.interpreter.threads)
        self._front: tuple[Image, Interpreter] | None = None

    def run(self, settings: Image, case: Case) -> Arrays:
        if self._front is None or self._front[0] != settings:
            build = Builder()
            pixels, _ = normalized(build, image_input(build, settings), settings, self._layout)
            self._front = (
                settings,
                _interpreter(optimize(build.finish([Port(_PIXELS, pixels.value)])), 1),
            )
        inputs, name = self._runner.feed(case.sample.raw), str(settings.input)
        self._network.reset()
        return self._network.run(inputs | self._front[1].run({name: inputs[name]}))

    def outcome(self, settings: Image, case: Case) -> tuple[float, bool]:
        """The error, and whether the decision differs."""
        try:
            difference = judge(
                case, self.run(settings, case), self._runner, self._scales
            ).difference
        except Error:
            return math.inf, True
        return difference.error, difference.changed

    def residuals(self, settings: Image, case: Case) -> Array:
        found = self.run(settings, case)
        parts: list[Any] = [
            (found[name].astype(np.float64).ravel() - y.ravel()) / (magnitude(y) or 1)
            for name, y in by_name(case.outputs, found).items()
            if name in found and found[name].size == y.size and not is_discrete(y)
        ]
        return np.asarray(np.nan_to_num(np.concatenate([[0.0], *parts]), posinf=0, neginf=0))


def _interpreter(graph: Graph, threads: int) -> Interpreter:
    needed, kept = {port.value for port in graph.outputs}, []
    for node in reversed(graph.nodes):
        if needed.intersection(node.outputs):
            kept.append(node)
            needed.update(node.operands)
    return Interpreter(Model._adopt(write_model([replace(graph, nodes=kept[::-1])], {})), threads)
