"""Naming a device, dividing a graph, and laying out the arena. None of it needs a GPU."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from gpu.devices import assert_close, require_device
from gpu.networks import INPUTS, converted

import mslite
from mslite.ir.file.read import read_model
from mslite.lite import Interpreter
from mslite.lite.devices import Backend, Request
from mslite.lite.devices.cut import smallest_side
from mslite.lite.devices.placement import Placement
from mslite.lite.devices.schedule import Resources, Schedule
from mslite.lite.gpu.arena import lay_out
from mslite.lite.gpu.source import _reciprocal
from mslite.lite.gpu.tensors import Block


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("npu", "there is no device 'npu'\nTo fix: name one of 'cpu', 'cuda', 'opencl'"),
        ("cuda:x", "'cuda:x' is no device"),
        ("", "'' is no device"),
        (None, "None is no device"),
        ("cpu:1", "takes no index, and no option but float16"),
        ("opencl,fp16", "has no option 'fp16'; its options: 'float16'"),
    ],
)
def test_names_that_are_refused(name, message):
    with pytest.raises(mslite.Error, match=message):
        Interpreter(converted("image"), device=name)


@pytest.mark.parametrize(
    ("name", "setup", "message"),
    [
        ("cuda", "sys.modules['cupy'] = None", 'pip install ".[cuda]"'),
        ("opencl", "sys.modules['pyopencl'] = None", 'pip install ".[opencl]"'),
        ("cuda", "os.environ['CUDA_VISIBLE_DEVICES'] = ''", "no NVIDIA GPU can be used"),
        ("opencl", "os.environ['OCL_ICD_VENDORS'] = sys.argv[1]", "no OpenCL driver or device"),
        ("opencl:99", "pass", "there is no device 'opencl:99' (opencl:0 is "),
    ],
    ids=["no cupy", "no pyopencl", "no nvidia", "no icd", "no such index"],
)
def test_what_is_missing_is_named(tmp_path, name, setup, message):
    if "modules" not in setup:
        pytest.importorskip("cupy") if name == "cuda" else require_device("opencl:0")
    converted("image").save(model := tmp_path / "net.msl")
    script = f"import os, sys; {setup}; from mslite.cli import main; main(sys.argv[2:])"
    command = sys.executable, "-c", script, tmp_path, "bench", model, "--device", name
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


class Picky(Backend):
    """It takes a random share of the nodes, as whole subgraphs."""

    def __init__(self, seed):
        super().__init__(Request())
        self.random, self.taken = np.random.default_rng(seed), set()

    def declines(self, node):
        if self.random.random() < 0.3:
            return "not today"
        self.taken.add((node.op, node.source))
        return None

    def compile(self, graph):
        assert {(node.op, node.source) for node in graph.nodes} <= self.taken
        values = (x for node in graph.nodes for x in (*node.operands, *node.outputs))
        assert all(isinstance(size, int) for x in values for size in x.shape)
        return super().compile(graph)

    def run(self, node, *inputs):
        return np.asarray(node.op.reference(*inputs), node.outputs[0].dtype.numpy)


@pytest.mark.parametrize("name", INPUTS)
def test_any_division_gives_the_same_answers(name):
    cpu = Interpreter(converted(name))
    (graph,), _ = read_model(cpu.model._content)
    for backend in map(Picky, range(30)):
        schedule = Schedule(Placement(graph, backend), Resources(backend, 1))
        for inputs in INPUTS[name]:
            expected = cpu.run(inputs)
            found = schedule([np.asarray(inputs[port.name]) for port in cpu.inputs])
            assert_close(dict(zip(expected, found, strict=True)), expected)


def test_the_cut_is_the_smallest():
    random = np.random.default_rng(0)
    for _ in range(100):
        groups = [set(random.integers(8, size=random.integers(2, 4)).tolist()) for _ in range(9)]
        sides = [{0, *free} for n in range(7) for free in itertools.combinations(range(2, 8), n)]
        best = min(sides, key=lambda side: sum(0 < len(x & side) < len(x) for x in groups))
        assert smallest_side(groups, [0], {1}) & set(range(8)) == best


def test_blocks_that_are_live_together_do_not_overlap():
    random = np.random.default_rng(0)
    blocks = [Block(int(size)) for size in random.integers(0, 5000, 60)]
    uses = [
        [blocks[max(n - back, 0)] for back in (0, *random.integers(6, size=2))] for n in range(60)
    ]
    offsets, size = lay_out(uses)
    times = {x: [n for n, used in enumerate(uses) if x in used] for x in blocks}
    for a, b in itertools.combinations(blocks, 2):
        if times[a][0] <= times[b][-1] and times[b][0] <= times[a][-1]:
            assert offsets[a] + a.size <= offsets[b] or offsets[b] + b.size <= offsets[a]
    assert max(offsets[x] + x.size for x in blocks) == size < sum(x.size for x in blocks) / 4


def test_division_by_multiplying():
    random = np.random.default_rng(0)
    for divisor in 1, 2, 3, 7, 2**16 + 1, 2**31 - 1, *random.integers(1, 2**31, 200).tolist():
        factor, shift = _reciprocal(divisor)
        assert factor < 2**32
        for x in 0, divisor - 1, divisor, (2**31 - 1) // divisor * divisor - 1, 2**31 - 1:
            assert ((x * factor >> 32) + x) % 2**32 >> shift == x // divisor
