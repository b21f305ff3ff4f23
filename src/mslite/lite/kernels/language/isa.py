"""The instruction sets that kernels are compiled for."""

import os
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Isa:
    """`probe` is a C expression that is true on a machine that can run the set.

    A set that `extends` another adds only dot products of bytes, and shares its other kernels.
    """

    name: str
    cpu: str
    features: str
    lanes: int
    registers: int
    probe: str = "1"
    extends: str = ""

    @property
    def base(self) -> str:
        return self.extends or self.name

    def extended(self, name: str, features: str, *needs: str) -> "Isa":
        probes = [self.probe, *(f"msl_cpu_has(MSL_CPU_{feature})" for feature in needs)]
        features = ",".join(filter(None, (self.features, features)))
        return replace(
            self, name=name, features=features, probe=" && ".join(probes), extends=self.name
        )


_AVX2 = Isa("avx2", "haswell", "", 8, 16, "msl_cpu_has(MSL_CPU_AVX2)")
# Without this feature LLVM splits every vector in two.
_AVX512 = Isa("avx512", "skylake-avx512", "-prefer-256-bit", 16, 32, "msl_cpu_has(MSL_CPU_AVX512)")
_NEON = Isa("neon", "generic", "+neon", 4, 32)

# For each architecture, from the baseline to the best.
ISAS = {
    "x86_64": (
        Isa("portable", "x86-64", "", 4, 16),
        _AVX2,
        _AVX2.extended("avxvnni", "+avxvnni", "AVX_VNNI"),
        _AVX512,
        _AVX512.extended("avx512vnni", "+avx512vnni", "AVX512_VNNI"),
    ),
    "aarch64": (
        _NEON,
        _NEON.extended("dotprod", "+dotprod", "DOT_PRODUCT"),
        _NEON.extended("i8mm", "+dotprod,+i8mm", "DOT_PRODUCT", "I8MM"),
    ),
    "armv7": (Isa("portable", "cortex-a7", "+neon,+vfp4,-hwdiv,-hwdiv-arm", 4, 16),),
    "riscv64": (Isa("portable", "generic-rv64", "+m,+a,+f,+d,+c", 4, 16),),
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
