"""Runs a graph on many samples a stretch at a time, with the tensors between stretches on disk."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from mslite.converter.passes import PASSES
from mslite.ir.file.write import write_model
from mslite.ir.graph import Graph, Node, Port, Value
from mslite.ir.types import Array
from mslite.lite import Interpreter, Model
from mslite.lossy.spool import Spool


class Walk:
    """`stops` lists the nodes that it will stop before, each with other values to have there.

    `changed` has new data for constants, and may grow while their nodes lie ahead.
    """

    def __init__(
        self,
        graph: Graph,
        inputs: Iterable[list[Array]],
        stops: Mapping[Node, Sequence[Value]],
        changed: Mapping[Value, Array],
    ) -> None:
        self._changed = changed
        self._ahead, self._stops = graph.nodes, stops
        self._held, self._samples = [port.value for port in graph.inputs], inputs

    def until(self, stop: Node) -> Iterator[dict[Value, Array]]:
        """Each sample's tensors, just before `stop` runs."""
        at = self._ahead.index(stop)
        nodes, self._ahead = self._ahead[:at], self._ahead[at:]
        needed = {x for node in self._ahead for x in (*node.operands, *self._stops.get(node, ()))}
        read = {x for node in nodes for x in node.operands}
        inputs = [x for x in self._held if x in read]
        outputs = [y for node in nodes for y in node.outputs if y in needed]
        taken, given = ([Port(str(n), x) for n, x in enumerate(xs)] for xs in (inputs, outputs))
        # The other passes would look for the origins of sizes, which lie before the stretch.
        stretch = PASSES[-1](Graph(taken, list(map(self._current, nodes)), given))
        runner = Interpreter(Model._adopt(write_model([stretch], {}))) if outputs else None
        before, samples, spool = self._held, self._samples, Spool()
        self._held, self._samples = [x for x in before if x in needed] + outputs, spool
        for arrays in samples:
            tensors = dict(zip(before, arrays, strict=True))
            if runner:
                results = runner.run({port.name: tensors[port.value] for port in taken})
                tensors.update(zip(outputs, results.values(), strict=True))
            spool.append(tensors[x] for x in self._held)
            yield tensors

    def _current(self, node: Node) -> Node:
        new = {x: replace(x, data=self._changed[x]) for x in node.operands if x in self._changed}
        return replace(node, inputs=tuple(x and new.get(x, x) for x in node.inputs))
