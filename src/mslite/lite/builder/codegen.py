"""LLVM's code generator for the target of this process."""

from typing import Any

import llvmlite.binding as llvm

from mslite.lite.kernels.language.isa import ISA, TRIPLE


def target_machine() -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(TRIPLE).create_target_machine(
        cpu=ISA.cpu,
        features=ISA.features,
        opt=3,
        reloc=ISA.relocation,
        codemodel="default",
        abiname=ISA.abi,
    )
