"""Runs a converted model with other image settings than those that are baked into it."""

from dataclasses import replace

import numpy as np

from mslite.converter.pipeline import optimize
from mslite.converter.processing.image import PIXELS_LAYER, image_input, normalized
from mslite.converter.processing.settings import Image, Processing
from mslite.ir.builder import Builder
from mslite.ir.file.read import read_model
from mslite.ir.file.write import write_model
from mslite.ir.graph import Graph, Port
from mslite.ir.types import Array
from mslite.lite import Interpreter, Model
from mslite.replay.cases import Case
from mslite.samples.runner import Runner
from mslite.samples.sample import Arrays

_PIXELS = "(pixels)"


class Trials:
    """The network, cut from its preprocessing."""

    def __init__(self, runner: Runner) -> None:
        (graph, *_), manifest = read_model(runner.interpreter.model._content)
        self._runner, self._layout = runner, manifest["image_layout"]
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

    def run(self, settings: Image, case: Case, *, is_dithered: bool = False) -> Arrays:
        """Dithering moves each pixel by up to half a level, as rounding does."""
        inputs, name = self._runner.feed(case.sample.raw), str(settings.input)
        (low, high), count = settings.range or (0, 1), len(settings.mean)
        level = (high - low) / 255 / np.array(settings.std)
        if settings.layout == self._layout:  # Normalizing here saves a conversion for each try.
            plain = replace(settings, range=(0, 255), mean=(0,) * count, std=(1,) * count)
            black = (low - np.array(settings.mean)) / settings.std
            pixels = self._pixels(plain, {name: inputs[name]}) * level + black
        else:
            pixels = self._pixels(settings, {name: inputs[name]})
        if is_dithered:
            pixels += np.random.default_rng(0).uniform(-0.5, 0.5, pixels.shape) * level
        self._network.reset()
        return self._network.run(inputs | {_PIXELS: pixels.astype(np.float32)})

    def _pixels(self, settings: Image, image: Arrays) -> Array:
        if self._front is None or self._front[0] != settings:
            build = Builder()
            pixels, _ = normalized(build, image_input(build, settings), settings, self._layout)
            graph = optimize(build.finish([Port(_PIXELS, pixels.value)]))
            self._front = settings, _interpreter(graph, 1)
        return self._front[1].run(image)[_PIXELS]


def _interpreter(graph: Graph, threads: int) -> Interpreter:
    needed, kept = {port.value for port in graph.outputs}, []
    for node in reversed(graph.nodes):
        if needed.intersection(node.outputs):
            kept.append(node)
            needed.update(node.operands)
    return Interpreter(Model._adopt(write_model([replace(graph, nodes=kept[::-1])], {})), threads)
