"""Looks over a whole model before any of it is imported: what it lacks, and how large it is."""

from collections.abc import Mapping, Sequence

import onnx

from mslite.converter.missing import refuse_missing
from mslite.converter.onnx import functions
from mslite.converter.onnx.functions import FunctionKey
from mslite.converter.onnx.node import IMPORTERS, operator_name
from mslite.converter.onnx.structure import all_nodes, source_name
from mslite.errors import Error

OLDEST_OPSET = 7
MAX_CALL_DEPTH = 32
# Functions and unrolled loops may add this many nodes to those that the file spells out.
MAX_ADDED_NODES = 200_000


def survey(model: onnx.ModelProto) -> int:
    """Refuse a model that cannot be imported, or count its nodes with every call expanded."""
    walk = _Survey(model)
    count = walk.count(model.graph.node, functions.versions_of(model.opset_import))
    refuse_missing(walk.missing)
    if count > walk.written + MAX_ADDED_NODES:
        raise Error(f"the model's functions expand to more than {MAX_ADDED_NODES:,} nodes")
    return count


class _Survey:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.missing: list[tuple[str, str]] = []
        self.written = 0
        self._functions = functions.local_functions(model)
        self._counts: dict[FunctionKey, int] = {}
        self._calling: list[FunctionKey] = []

    def count(self, nodes: Sequence[onnx.NodeProto], opsets: Mapping[str, int]) -> int:
        return sum(1 + self._added_by(node, opsets) for node in all_nodes(nodes))

    def _added_by(self, node: onnx.NodeProto, opsets: Mapping[str, int]) -> int:
        self.written += 1
        name, key = operator_name(node), functions.called_by(node)
        if name in IMPORTERS:
            _check_age(node, opsets)
        elif key in self._functions:
            return self._count_function(key, opsets)
        elif not functions.composite_schema(node, opsets):
            self.missing.append((name, source_name(node)))
        return 0

    def _count_function(self, key: FunctionKey, opsets: Mapping[str, int]) -> int:
        function = self._functions[key]
        if key in self._calling:
            raise Error(f"the function '{function.name}' calls itself, which ONNX does not allow")
        if len(self._calling) >= MAX_CALL_DEPTH:
            raise Error(f"the model nests functions more than {MAX_CALL_DEPTH} deep")
        if key not in self._counts:
            self._calling.append(key)
            own = functions.versions_of(function.opset_import)
            self._counts[key] = self.count(function.node, {**opsets, **own})
            self._calling.pop()
        return self._counts[key]


def _check_age(node: onnx.NodeProto, opsets: Mapping[str, int]) -> None:
    """An older opset is fine for the operators that mean the same in the oldest supported one."""
    opset = opsets.get("", 0)
    if opset >= OLDEST_OPSET or functions.called_by(node)[0]:
        return
    then, later = (functions.schema_of(node, {"": version}) for version in (opset, OLDEST_OPSET))
    if not (then and later and then.since_version == later.since_version):
        raise Error(
            f"the model uses {node.op_type} of ONNX opset {opset}, "
            f"and the oldest supported opset is {OLDEST_OPSET}",
            "export it again, or upgrade it with onnx.version_converter",
        )
