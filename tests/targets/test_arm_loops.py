"""The products' inner loops in llvm-mca, which counts cycles on a model of each core."""

import re
import subprocess

import pytest
from support.tools import require_tool

from mslite.lite.builder.kernels import compile_kernels

# Vector multiply-adds a cycle, from Arm's optimization guides. N1 is the Cortex-A76's twin.
PEAKS = {"neoverse-n1": 2, "neoverse-n2": 2, "neoverse-v1": 4, "neoverse-v2": 4}
BRANCH = re.compile(r"(b|bl|b\.\w+|cbn?z|tbn?z)\s.*0x([0-9a-f]+) <.*")


def inner_loops(path):
    """Each run of instructions that ends in a branch to its start, and has no other."""
    options = "--disassemble", "--no-show-raw-insn", "--mattr=+dotprod,+fullfp16"
    listing = subprocess.check_output([require_tool("llvm-objdump-19"), *options, path], text=True)
    run = {}
    for address, text in re.findall(r"^ +([0-9a-f]+):\s+(.*)$", listing, re.MULTILINE):
        run[address] = text
        if branch := BRANCH.fullmatch(text):
            if branch[2] in run:
                body = list(run.values())[list(run).index(branch[2]) : -1]
                yield [*body, "b.ne ."]
            run = {}


@pytest.mark.parametrize(
    ("module", "isa", "product"),
    [
        ("vector.gemm", "neon", "fmla"),
        ("dot.tiles", "dotprod", "sdot"),
        ("half.gemm", "dotprod", "fmla"),
    ],
)
def test_the_full_tile_has_no_spills_and_reaches_85_percent_of_peak(module, isa, product):
    objects = compile_kernels("aarch64-unknown-linux-gnu")
    (path,) = (x.path for x in objects if x.module.endswith(module) and x.isa.name == isa)
    counted = [(sum(x.startswith(product) for x in loop), loop) for loop in inner_loops(path)]
    for products, loop in counted:
        assert not (products and [x for x in loop if re.search(r"\[sp\b|^st", x)])
    products, loop = max(counted)
    assert products >= 24
    for core, peak in PEAKS.items():
        command = (
            require_tool("llvm-mca-19"),
            "-mtriple=aarch64",
            f"-mcpu={core}",
            "-iterations=500",
        )
        report = subprocess.check_output(command, input="\n".join(loop), text=True)
        cycles = int(re.search(r"Total Cycles: +(\d+)", report)[1]) / 500
        assert 0.85 <= products / cycles / peak <= 1, core
