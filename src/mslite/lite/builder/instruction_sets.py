"""The instruction sets that kernels are compiled for."""

from mslite.lite.kernels.language.isa import Isa

_AVX2 = Isa("avx2", "haswell", "", 8, 16, "msl_cpu_has(MSL_CPU_AVX2)")
# Without this feature LLVM splits every vector in two.
_AVX512 = Isa("avx512", "skylake-avx512", "-prefer-256-bit", 16, 32, "msl_cpu_has(MSL_CPU_AVX512)")
_NEON = Isa("neon", "generic", "+neon", 4, 32)
CORTEX_M4_TRIPLE = "thumbv7em-unknown-none-eabihf"
# It shares 32-bit Arm's vector kernels, and the `micro` ones take the place of its products.
CORTEX_M4 = Isa("cortex_m4", "cortex-m4", "", 4, 16, extends="portable", relocation="static")
SUPERSEDED_ON_CORTEX_M4 = {
    "conv_depthwise": "conv_unpacked",
    "conv_indirect": "conv_unpacked",
    "conv_winograd": "conv_unpacked",
    "integer_sum": "sum_bytes",
    "matmul_batched": "matmul_unpacked",
    "matmul_packed": "matmul_unpacked",
    "quantized_add": "add_bytes",
    "quantized_conv": "smlad_conv",
    "quantized_depthwise": "smlad_depthwise",
    "quantized_matmul": "smlad_matmul",
    "quantized_mul": "multiply_bytes",
    "scaled_conv": "smlad_scaled_conv",
    "scaled_depthwise": "smlad_scaled_depthwise",
    "scaled_matmul": "smlad_scaled_matmul",
    "softmax": "softmax_plain",
}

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
        _NEON.extended("dotprod", "+dotprod,+fullfp16", "DOT_PRODUCT"),
        _NEON.extended("i8mm", "+dotprod,+i8mm", "DOT_PRODUCT", "I8MM"),
    ),
    "armv7": (Isa("portable", "cortex-a7", "+neon,+vfp4,-hwdiv,-hwdiv-arm", 4, 16),),
    "riscv64": (Isa("portable", "generic-rv64", "+m,+a,+f,+d,+c", 4, 16, abi="lp64d"),),
    "thumbv7em": (CORTEX_M4,),
    "wasm32": (Isa("portable", "generic", "+simd128", 4, 16, relocation="static"),),
}
FALLBACK = (Isa("portable", "generic", "", 4, 16),)


def instruction_sets(triple: str) -> tuple[Isa, ...]:
    return ISAS.get(triple.split("-")[0].replace("arm64", "aarch64"), FALLBACK)


def baseline(triple: str) -> Isa:
    return instruction_sets(triple)[0]


def optimized_for(triple: str) -> str:
    """The triple whose optimized kernels serve this one too."""
    machine = triple.split("-")[0].replace("arm64", "aarch64")
    if machine in ("x86_64", "aarch64"):
        return f"{machine}-unknown-linux-gnu"
    # WebAssembly has 32-bit Arm's addresses and vectors, and those kernels name no instruction.
    is_like_arm = machine in ("armv7", "thumbv7em", "wasm32")
    return "armv7-unknown-linux-gnueabihf" if is_like_arm else triple
