"""The instruction sets that kernels are compiled for."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Isa:
    """`probe` is a C expression that is true on a machine that can run the set."""

    name: str
    cpu: str
    features: str
    lanes: int
    registers: int
    probe: str = "1"


def _x86_has(*features: str) -> str:
    return " && ".join(f'__builtin_cpu_supports("{feature}")' for feature in features)


# For each architecture, from the baseline to the best.
ISAS = {
    "x86_64": (
        Isa("portable", "x86-64", "", 4, 16),
        Isa("avx2", "haswell", "", 8, 16, _x86_has("avx2", "fma", "bmi2")),
        # Without this feature LLVM splits every vector in two.
        Isa(
            "avx512",
            "skylake-avx512",
            "-prefer-256-bit",
            16,
            32,
            _x86_has("avx512f", "avx512bw", "avx512dq", "avx512vl"),
        ),
    ),
    "aarch64": (Isa("neon", "generic", "+neon", 4, 32),),
}
FALLBACK = (Isa("portable", "generic", "", 4, 16),)


def instruction_sets(triple: str) -> tuple[Isa, ...]:
    return ISAS.get(triple.split("-")[0].replace("arm64", "aarch64"), FALLBACK)


def _being_compiled() -> tuple[str, Isa]:
    triple, _, name = os.environ.get(TARGET_VARIABLE, "").partition(":")
    sets = instruction_sets(triple)
    return triple, next((isa for isa in sets if isa.name == name), sets[0])


# A compiler process serves one target, so kernels can use its figures as plain constants.
TARGET_VARIABLE = "MSLITE_KERNEL_TARGET"
TRIPLE, ISA = _being_compiled()
