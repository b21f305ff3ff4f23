"""The instruction set that kernels are being compiled for."""

import json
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
    abi: str = ""
    relocation: str = "pic"

    @property
    def base(self) -> str:
        return self.extends or self.name

    def extended(self, name: str, features: str, *needs: str) -> "Isa":
        probes = [self.probe, *(f"msl_cpu_has(MSL_CPU_{feature})" for feature in needs)]
        features = ",".join(filter(None, (self.features, features)))
        return replace(
            self, name=name, features=features, probe=" && ".join(probes), extends=self.name
        )


def _being_compiled() -> tuple[str, Isa]:
    if TARGET_VARIABLE not in os.environ:
        return "", Isa("portable", "generic", "", 4, 16)
    triple, fields = json.loads(os.environ[TARGET_VARIABLE])
    return triple, Isa(**fields)


# A compiler process serves one target, so kernels can use its figures as plain constants.
TARGET_VARIABLE = "MSLITE_KERNEL_TARGET"
TRIPLE, ISA = _being_compiled()
