"""What each kind of work costs on each `--target`. Tables, so that a conversion is repeatable."""

from dataclasses import dataclass, replace

from mslite._text import choose
from mslite.quant.fitting import FULL, NARROW
from mslite.quant.layers import Layer


@dataclass(frozen=True)
class Target:
    """Nanoseconds on one core; only their ratios matter. Pairs are (float32, int8)."""

    dense: tuple[float, float]
    """For each multiply-add."""
    depthwise: tuple[float, float]
    result: tuple[float, float]
    """For each element that a layer writes, as a float or as a byte."""
    weight: tuple[float, float]
    """For each weight that a layer fetches, which decides when it has few rows."""
    pointwise: tuple[float, float]
    """For each element of a pass over a tensor."""
    table: float
    """For each element: what an activation costs more as a table than in float."""
    rounding: float
    """For each element that goes from float to bytes, or back."""
    is_measured: bool = False
    prefers_narrow: bool = False
    """Its products are added in 16 bits, for as long as small weights make that safe."""

    def weight_limit(self, layer: Layer) -> int:
        return NARROW if self.prefers_narrow and not layer.is_depthwise else FULL


# From benchmarks/quantization_costs.py, on an AMD EPYC.
_AVX2 = Target(
    dense=(0.0246, 0.0155),
    depthwise=(0.087, 0.042),
    result=(0.24, 0.43),
    weight=(0.116, 0.046),
    pointwise=(0.17, 0.8),
    table=0.25,
    rounding=0.22,
    is_measured=True,
    prefers_narrow=True,
)


def _estimated(dense: float, depthwise: float) -> Target:
    """From the instructions' peak rates: int8's time for a multiply-add, over float32's."""
    return replace(
        _AVX2,
        dense=(_AVX2.dense[0], _AVX2.dense[0] * dense),
        depthwise=(_AVX2.depthwise[0], _AVX2.depthwise[0] * depthwise),
        is_measured=False,
        prefers_narrow=False,
    )


TARGETS = {
    "avx2": _AVX2,
    "avx512": replace(_estimated(0.8, 0.5), prefers_narrow=True),
    "vnni": _estimated(0.35, 0.5),
    "neon": _estimated(0.8, 0.7),
    "sdot": _estimated(0.35, 0.7),
    "i8mm": _estimated(0.25, 0.7),
    "cortex-m": _estimated(0.4, 0.5),
    "portable": _estimated(0.9, 1),
}
DEFAULT = "avx2"
# What a platform's name stands for: the least that its processors in common use have.
_PLATFORMS = {
    **dict.fromkeys(["x86", "x86-64", "amd64"], "avx2"),
    **dict.fromkeys(["arm", "arm64", "aarch64", "armv7", "android", "ios"], "neon"),
    **dict.fromkeys(["wasm", "wasm32", "riscv", "riscv64"], "portable"),
}


def target_name(given: object) -> str:
    """A target's own name, or a platform's, also as a part of one like `aarch64-linux`."""
    if given is None:
        return DEFAULT
    text = str(given).lower().replace("_", "-")
    for name in *reversed(TARGETS), *_PLATFORMS:
        if f"-{name}-" in f"-{text}-" or (name == "cortex-m" and text.startswith(name)):
            return _PLATFORMS.get(name, name)
    name = choose(given, [*TARGETS, *_PLATFORMS], "target")
    return _PLATFORMS.get(name, name)


def target_named(given: object) -> Target:
    return TARGETS[target_name(given)]
