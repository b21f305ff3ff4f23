"""The AVX-512 and VNNI kernels on an AVX2 machine, which qemu cannot stand in for.

They keep their lanes, tiles and layouts, and LLVM splits each vector for AVX2. The few instructions
that they name are written out below. So this tests their logic, and not their machine code.
"""

import os
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

from mslite.lite.builder import kernels, library
from mslite.lite.builder.instruction_sets import ISAS

SETS = [
    isa if isa.name == "avx2" else replace(isa, cpu="haswell", features="", probe="1")
    for isa in ISAS["x86_64"][1:]
]


@contextmanager
def emulating():
    """Runtimes that are compiled inside have these sets alone."""
    compile_batch = kernels._compile
    kernels.compile_kernels(library.Toolchain.host().triple)  # The scalar kernels are shared.

    with (
        mock.patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parents[1])),
        mock.patch.object(library, "instruction_sets", return_value=SETS),
        mock.patch.multiple(
            kernels,
            instruction_sets=lambda triple: SETS,
            _compile=lambda tool, *arguments: compile_batch(__name__, *arguments),
        ),
    ):
        yield


def _sum_of_products(name, factors, first_is_signed, group, result):
    """LLVM IR: each lane of the result sums `group` neighbouring products."""
    count = int(name[-3:]) // factors
    source, wide = f"<{count} x i{factors}>", f"<{count} x i32>"
    lanes = count // group
    sums, target = f"<{lanes} x i32>", f"<{lanes} x i{result}>"
    adds = group == 4
    lines = [
        f"define {target} @emulated.{name}({f'{sums} %s0, ' * adds}{source} %a, {source} %b) {{",
        f"%x = {'sext' if first_is_signed else 'zext'} {source} %a to {wide}",
        f"%y = sext {source} %b to {wide}",
        f"%p = mul {wide} %x, %y",
    ]
    for i in range(group):
        order = ", ".join(f"i32 {lane}" for lane in range(i, count, group))
        lines.append(f"%p{i} = shufflevector {wide} %p, {wide} poison, {sums} <{order}>")
        lines.append(
            f"%s{i + 1} = add {sums} %p{i}, {f'%s{i}' if i or adds else 'zeroinitializer'}"
        )
    total = f"%s{group}"
    if result == 16:
        for step, test, limit in ("low", "slt", -32768), ("high", "sgt", 32767):
            lines.append(f"%is{step} = icmp {test} {sums} {total}, splat (i32 {limit})")
            choices = f"{sums} splat (i32 {limit}), {sums} {total}"
            lines.append(f"%{step} = select <{lanes} x i1> %is{step}, {choices}")
            total = f"%{step}"
        lines.append(f"%narrow = trunc {sums} %high to {target}")
        total = "%narrow"
    return "\n".join([*lines, f"ret {target} {total}", "}\n"])


def main():
    from mslite.lite.builder import aot

    parse = aot._parse
    definitions = (
        _sum_of_products("pmaddw.d.512", 16, True, 2, 32)
        + _sum_of_products("pmaddubs.w.512", 8, False, 2, 16)
        + _sum_of_products("vpdpbusd.256", 8, False, 4, 32)
        + _sum_of_products("vpdpbusd.512", 8, False, 4, 32)
    )

    def parse_emulated(assembly):
        module = parse(assembly.replace("llvm.x86.avx512.", "emulated."))
        if "llvm.x86.avx512." in assembly:
            module.link_in(parse(definitions))
        return module

    aot._parse = parse_emulated
    aot.main(sys.argv[1::2], sys.argv[2::2])


if __name__ == "__main__":
    main()
