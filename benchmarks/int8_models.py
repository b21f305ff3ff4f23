"""Quantizes the zoo with ONNX Runtime's own tools: static QDQ for images, dynamic for text."""

from pathlib import Path

import numpy as np
from peers import sample_inputs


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
