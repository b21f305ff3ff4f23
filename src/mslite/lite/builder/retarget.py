"""Makes objects for another system from kernels that were optimized for Linux on the same machine.

Run as `python -m mslite.lite.builder.retarget [SOURCE_STEM STEM]...`. Only code generation differs
between systems, and that is the short part.
"""

import re
import sys
from pathlib import Path

import llvmlite.binding as llvm

from mslite._files import replacing
from mslite.lite.builder.codegen import target_machine
from mslite.lite.kernels.language.isa import TRIPLE


def main(sources: list[str], stems: list[str]) -> None:
    machine = target_machine()
    for source, stem in zip(sources, stems, strict=True):
        text = str(llvm.parse_bitcode(Path(f"{source}.bc").read_bytes()))
        if "linux" not in TRIPLE:  # The names of the sections are ELF's.
            text = re.sub(r' section "\.text\.[^"]*"', "", text)
        module = llvm.parse_assembly(text)
        module.triple, module.data_layout = TRIPLE, str(machine.target_data)
        results = {".o": machine.emit_object(module), ".json": Path(f"{source}.json").read_bytes()}
        for suffix, content in results.items():
            with replacing(Path(stem + suffix)) as file:
                file.write(content)


if __name__ == "__main__":
    main(sys.argv[1::2], sys.argv[2::2])
