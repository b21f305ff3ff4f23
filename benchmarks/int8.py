"""int8 latency beside ONNX Runtime's int8: python benchmarks/int8.py FOLDER [NAME...]

ONNX Runtime's own tools quantize each model, statically for images and dynamically for text, and
both runtimes run that file. Its weights have 7 bits unless told otherwise, because with 8 ONNX
Runtime's sums saturate on x86 without VNNI.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from latency import MODELS, take_turns
from peers import open_mslite, open_onnxruntime, relative_error, sample_inputs

# A few steps of an output's grid: where the two round a tie differently, later layers follow.
TOLERANCE = 0.05


def quantized_by_onnxruntime(model: Path, folder: Path, weight_bits: int) -> Path:
    """Per channel, with uint8 activations, which are its fastest on x86. The file is kept."""
    target = folder / f"{model.stem}-{weight_bits}-bits.onnx"
    if target.exists():
        return target
    import onnx
    from onnxruntime import quantization

    inputs = sample_inputs(model)

    class Samples(quantization.CalibrationDataReader):
        remaining = iter([inputs])

        def get_next(self):
            return next(self.remaining, None)

    settings = {"per_channel": True, "reduce_range": weight_bits == 7}
    folder.mkdir(parents=True, exist_ok=True)
    prepared = target.with_suffix(".prepared")
    quantization.quant_pre_process(onnx.load(model), prepared, skip_symbolic_shape=True)
    if any(x.dtype == np.int64 for x in inputs.values()):
        quantization.quantize_dynamic(prepared, target, **settings)
    else:
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            prepared, target, Samples(), activation_type=unsigned, **settings
        )
    prepared.unlink()
    np.savez(target.with_suffix(".npz"), **inputs)
    return target


def own_spread(model: Path) -> float:
    """How far ONNX Runtime's outputs move when its float inputs change by a ten-thousandth."""
    run, inputs = open_onnxruntime(model, 1), sample_inputs(model)
    nudged = {name: x * 1.0001 if x.dtype.kind == "f" else x for name, x in inputs.items()}
    return relative_error(run(nudged), run(inputs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=MODELS)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--turns", type=int, default=10)
    parser.add_argument("--weight-bits", type=int, choices=[7, 8], default=7)
    parser.add_argument("--keep", type=Path, help="a folder for the quantized models")
    parser.add_argument("--minimum", action="store_true", help="in place of the median")
    arguments = parser.parse_args()
    summary = min if arguments.minimum else statistics.median
    with tempfile.TemporaryDirectory() as scratch:
        folder, bits = arguments.keep or Path(scratch), arguments.weight_bits
        sources = {name: arguments.folder / f"{name}.onnx" for name in arguments.names}
        models = {name: quantized_by_onnxruntime(x, folder, bits) for name, x in sources.items()}
        print("| Model | Threads | mslite, ms | ONNX Runtime, ms | Ratio | Difference |")
        print("|---|--:|--:|--:|--:|--:|")
        wrong = set()
        for threads in arguments.threads:
            ratios = []
            for name, model in models.items():
                runtimes = [(open_mslite, model), (open_onnxruntime, model)]
                outputs, times = take_turns(runtimes, threads, arguments.turns)
                (ours, theirs), error = map(summary, times), relative_error(*outputs)
                ratios.append(theirs / ours)
                # Some quantized models blow one step up. No runtime can agree closer.
                if not error <= TOLERANCE and not error <= 2 * own_spread(model):
                    wrong.add(name)
                cells = (f"{number:.2f}" for number in (1e3 * ours, 1e3 * theirs, ratios[-1]))
                print(f"| {name} | {threads} | {' | '.join(cells)} | {error:.0e} |", flush=True)
            mean = statistics.geometric_mean(ratios)
            print(f"| **geometric mean** | {threads} | | | **{mean:.2f}** | |")
    if wrong:
        sys.exit(f"the outputs differ: {', '.join(sorted(wrong))}")


if __name__ == "__main__":
    main()
