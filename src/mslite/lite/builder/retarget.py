"""Makes objects for another system from kernels that were optimized for Linux on a like machine.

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

_SECTION = ' section "[.]text[.][^"]*"'
_IS_BARE_METAL = "-none-" in TRIPLE


def _for_this_format(assembly: str) -> str:
    """ELF's linkers drop a function by its section, COFF's by its comdat, and others unaided."""
    if "linux" in TRIPLE or _IS_BARE_METAL:
        return assembly
    if "windows" not in TRIPLE:
        return re.sub(_SECTION, "", assembly)
    start = f"^(define [^@]*@([^(]+).*){_SECTION}"
    return re.sub(start, r"$\2 = comdat nodeduplicate\n\1 comdat", assembly, flags=re.MULTILINE)


def main(sources: list[str], stems: list[str]) -> None:
    machine = target_machine()
    for source, stem in zip(sources, stems, strict=True):
        text = str(llvm.parse_bitcode(Path(f"{source}.bc").read_bytes()))
        module = llvm.parse_assembly(_for_this_format(text))
        module.triple, module.data_layout = TRIPLE, str(machine.target_data)
        for function in module.functions if _IS_BARE_METAL else ():
            if not function.is_declaration:
                function.add_function_attribute("minsize")
        results = {".o": machine.emit_object(module), ".json": Path(f"{source}.json").read_bytes()}
        for suffix, content in results.items():
            with replacing(Path(stem + suffix)) as file:
                file.write(content)


if __name__ == "__main__":
    main(sys.argv[1::2], sys.argv[2::2])
