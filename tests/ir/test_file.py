"""The file format: round trips, reproducible bytes, and its layout as others would read it."""

import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from converter.random_models import random_model
from support.derivatives import trace
from support.models import normal, onnx_model
from support.tools import require_tool

import mslite
from mslite.ir import operators as ops
from mslite.ir.evaluate import evaluate
from mslite.ir.file import container, versions
from mslite.ir.file.attachments import read_attachments
from mslite.ir.file.read import read_model
from mslite.ir.file.schema_generated import Model
from mslite.ir.file.write import write_model
from mslite.ir.graph import Node, Value
from mslite.ir.operator import OPERATORS, attribute_types, input_counts

WEIGHTS = {"w": normal(3, 3), "shared": normal(40, 3, 30), "picks": np.int64([2, 0, 1])}
BRANCHING = onnx_model(
    """(float[n, 3] x, bool flag) => (y, z) {
        [dense] m = MatMul(x, w) r = Relu(m) z = MatMul(r, shared)
        y = If(flag) <then_branch = a () => (u) { u = MatMul(x, shared) },
            else_branch = b () => (v) { g = Gather<axis = 1>(r, picks) v = MatMul(g, shared) }>
    }""",
    **WEIGHTS,
)


def converted(model):
    return np.frombuffer(bytes(mslite.convert(model, verify=False)), np.uint8)


@pytest.mark.parametrize("seed", [None, *range(10)])
def test_reading_and_writing_again_changes_nothing(seed):
    content = converted(BRANCHING if seed is None else random_model(seed)[0])
    attached = {name: bytes(x) for name, x in read_attachments(content).items()}
    assert write_model(*read_model(content), attached).tobytes() == content.tobytes()


def test_a_graph_that_was_read_computes_the_same():
    (graph,), _ = read_model(converted(BRANCHING))
    x = normal(2, 3)
    y, _ = evaluate(graph, [x, np.array(False)])
    expected = np.maximum(x @ WEIGHTS["w"], 0)[:, WEIGHTS["picks"]] @ WEIGHTS["shared"]
    np.testing.assert_allclose(y, expected, rtol=1e-5, atol=1e-6)


def test_the_bytes_do_not_depend_on_the_process(tmp_path):
    models = [BRANCHING, *(random_model(seed)[0] for seed in range(10))]
    paths = [tmp_path / f"{index}.onnx" for index in range(len(models))]
    for model, path in zip(models, paths, strict=True):
        onnx.save(model, path)
    script = (
        "import sys, mslite\n"
        "for path in sys.argv[1:]: print(bytes(mslite.convert(path, verify=False)).hex())"
    )
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        printed = subprocess.check_output([sys.executable, "-c", script, *paths], env=environment)
        assert printed.decode().split() == [converted(path).tobytes().hex() for path in paths]


def test_flatc_finds_the_graphs_and_the_aligned_weights(tmp_path):
    content = converted(BRANCHING).tobytes()
    (tmp_path / "net.msl").write_bytes(content)
    schema = Path(container.__file__).with_name("schema.fbs")
    options = ["--json", "--strict-json", "--defaults-json", "--size-prefixed", "--raw-binary"]
    subprocess.run(
        [require_tool("flatc"), *options, schema, "--", "net.msl"], cwd=tmp_path, check=True
    )
    # flatc spells infinity as JSON does not.
    model = json.loads((tmp_path / "net.json").read_text().replace("inf", "Infinity"))

    main = model["graphs"][0]
    assert [graph.get("name") for graph in model["graphs"]] == ["main", None, None]
    assert [node["opcode"] for node in main["nodes"]] == [ops.MatMul.opcode] * 2 + [ops.If.opcode]
    assert (main["nodes"][0]["source"], main["nodes"][2]["subgraphs"]) == ("dense", [1, 2])
    assert main["values"][main["inputs"][0]["value"]]["shape"] == [-1, 3]

    start = len(content) - 16 - model["weights_bytes"]
    assert 0 <= start - 4 - struct.unpack_from("<I", content)[0] < 64
    values = [value for graph in model["graphs"] for value in graph["values"]]
    for array in WEIGHTS.values():
        stored = [v for v in values if v["data_offset"] >= 0 and v["shape"] == list(array.shape)]
        (offset,) = {start + value["data_offset"] for value in stored}  # Graphs share a weight.
        assert offset % 64 == 0
        assert content[offset : offset + array.nbytes] == array.tobytes()


@pytest.mark.parametrize("words", [0, 1, 2**16, 3 * 2**16 + 5])  # The last wraps around 2**64.
def test_the_checksum_matches_a_plain_loop(words):
    content = np.random.default_rng(0).integers(200, 256, 4 * words, np.uint8)
    total = total_of_totals = 0
    for (word,) in struct.iter_unpack("<I", content.tobytes()):
        total = (total + word) % 2**64
        total_of_totals = (total_of_totals + total) % 2**64
    assert container.checksum(content) == struct.pack("<QQ", total, total_of_totals)


def test_damage_anywhere_is_refused():
    content = converted(BRANCHING)
    for at in [*range(0, len(content), 61), len(content) - 1]:
        flipped = content.copy()
        flipped[at] ^= 1
        for damaged in (flipped, content[:at]):
            with pytest.raises(mslite.Error, match=r"damaged|not an mslite model"):
                read_model(damaged)


def test_a_newer_file_names_the_version_that_it_needs(monkeypatch):
    graphs, manifest = read_model(converted(BRANCHING))
    with monkeypatch.context() as patch:
        patch.setattr(versions, "version_of", lambda node: 99)
        content = write_model(graphs, manifest)
    with pytest.raises(mslite.Error, match="needs format version 99"):
        read_model(content)


def test_a_file_states_the_oldest_version_that_can_hold_it():
    def version(op):
        graph = trace(lambda a, b: a.apply(op, b), [normal(2, 2)] * 2)
        content = write_model([graph], {}).tobytes()
        assert read_model(np.frombuffer(content, np.uint8))[0][0].nodes[0].op == op
        return Model.GetRootAs(content, 4).Version(), b"transpose_a" in content

    assert version(ops.MatMul(transpose_b=True)) == (1, False)
    assert version(ops.MatMul(transpose_a=True)) == (2, True)


@pytest.mark.parametrize("opcode", OPERATORS)
def test_whatever_version_1_lacks_raises_the_version(opcode):
    """The list gives each opcode's most inputs and its attributes, as they were released."""
    released = json.loads(
        (Path(__file__).parents[1] / "lite/formats/v1-operators.json").read_text()
    )
    kind = OPERATORS[opcode]

    def node(inputs=0, **attributes):
        op = kind(**dict.fromkeys(attribute_types(kind), ()) | attributes)
        return Node(op, (Value(None),) * inputs, ())

    if str(opcode) not in released:
        assert versions.version_of(node()) > 1
        return
    most, *names = released[str(opcode)]
    assert versions.version_of(node(most or 0)) == 1
    if input_counts(kind)[1] != most:
        assert versions.version_of(node(most + 1)) > 1
    for name in attribute_types(kind).keys() - names:
        assert versions.version_of(node(**{name: 1})) > 1
        assert not versions.is_stored(node().op, name)
