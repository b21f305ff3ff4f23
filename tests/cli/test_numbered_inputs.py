import numpy as np
from support.models import onnx_model

from mslite.cli import main


def test_an_npz_may_number_its_inputs(tmp_path):
    model, inputs, outputs = (str(tmp_path / name) for name in ("m.onnx", "in.npz", "out.npz"))
    with open(model, "wb") as file:
        text = "(float[1] b, float[1] a) => (float[1] y) { y = Sub(b, a) }"
        file.write(onnx_model(text).SerializeToString())
    np.savez(inputs, input_1=[2.0], input_0=[7.0], output_0=[0.0])
    main(["run", model, inputs, "-o", outputs])
    with np.load(outputs) as results:
        assert results["y"].tolist() == [5.0]
