"""Runs samples through a graph while it is being built, so that each part runs only once."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from mslite.ir import dims
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.graph import Graph, Node, Port, Value
from mslite.ir.transforms.inlining import inline
from mslite.ir.types import Array, TensorType
from mslite.lossy.examples import Examples
from mslite.lossy.running import Program
from mslite.lossy.spool import Spool


class Sweep(Builder):
    """A builder that knows every sample's values up to where it was last asked, on disk."""

    def __init__(self) -> None:
        super().__init__()
        self._pending: list[Node] = []
        self._known: dict[Value, Spool] = {}
        self._count = 0

    def start(self, inputs: Sequence[Value], examples: Examples) -> None:
        self._store(inputs, (example.inputs for example in examples))
        self._count = len(examples)

    def values(self, x: Value, is_needed: Callable[[Value], bool]) -> Iterator[Array]:
        """`x` for each sample. What `is_needed` must cover all that later nodes will read."""
        if x not in self._known:
            self._advance(lambda y: y is x or is_needed(y))
        return (arrays[0] for arrays in self._known[x])

    def _append(self, node: Node) -> None:
        super()._append(node)
        self._pending.append(node)

    def _advance(self, is_needed: Callable[[Value], bool]) -> None:
        nodes, self._pending = self._pending, []
        read = list(dict.fromkeys(x for node in nodes for x in node.operands if x in self._known))
        made = [y for node in nodes for y in node.outputs if is_needed(y)]
        part = Graph([Port("", x) for x in read], nodes, [Port("", y) for y in made])
        program = Program(_standing_alone(part), is_part=True)
        samples = ([self._known[x][n][0] for x in read] for n in range(self._count))
        self._store(made, map(program, samples))
        self._known = {x: spool for x, spool in self._known.items() if is_needed(x)}

    def _store(self, values: Sequence[Value], samples: Iterator[list[Array]]) -> None:
        spools = [Spool() for _ in values]
        for arrays in samples:
            for spool, array in zip(spools, arrays, strict=True):
                spool.append([array])
        self._known.update(zip(values, spools, strict=True))


def _standing_alone(part: Graph) -> Graph:
    """With every dynamic size an unknown of its inputs, where a pass that needs one can read it."""
    build, own = Builder(), defaultdict[Dim, Dim](dims.unknown)
    types = [port.value.type for port in part.inputs]
    shapes = [tuple(n if isinstance(n, int) else own[n] for n in x.shape) for x in types]

    def known(n: Dim | None) -> Dim | None:
        return n if n is None or isinstance(n, int) else own.get(n)

    inputs = [
        build.input("", TensorType(x.dtype, shape, x.contents and tuple(map(known, x.contents))))
        for x, shape in zip(types, shapes, strict=True)
    ]
    return build.finish([Port("", y) for y in inline(build, part, inputs)])
