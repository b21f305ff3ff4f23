"""--sparsity, and models that are sparse already."""

import numpy as np
import pytest
from onnx import save
from support.models import normal, run_onnxruntime
from weights.networks import CNN, kernels, mlp, related, relative_error, run

import mslite
from mslite.train import load


def largest(share):
    return lambda w: np.where(abs(w) > np.quantile(abs(w), 1 - share), w, 0)


@pytest.mark.parametrize(
    ("fraction", "kernel"), [(0.125, "matmul_densified"), (0.875, "matmul_sparse")]
)
def test_the_command_keeps_the_largest_weights(cli, tmp_path, fraction, kernel):
    x, output = normal(56, 256), tmp_path / "net.msl"
    save(mlp(256, 512, 256, rows=56), tmp_path / "net.onnx")
    assert (
        cli("convert", f"{tmp_path}/net.onnx", f"-o{output}", f"--sparsity={fraction}").status == 0
    )
    expected = run_onnxruntime(mlp(256, 512, 256, change=largest(1 - fraction)), {"x": x})["y"]
    np.testing.assert_allclose(run(output, x), expected, atol=1e-5)
    assert kernels(output, x) == [kernel] * 2
    assert output.stat().st_size < 2**20 * (1 - fraction + 0.05)


def test_a_sparse_source_gets_the_same_without_a_flag():
    x, source = normal(56, 256), mlp(256, 512, 256, rows=56, change=largest(0.1))
    model = mslite.convert(source)
    np.testing.assert_allclose(run(model, x), run_onnxruntime(source, {"x": x})["y"], atol=1e-5)
    assert (kernels(model, x), len(bytes(model)) < 0.15 * 2**20) == (["matmul_sparse"] * 2, True)
    assert len(bytes(mslite.convert(bytes(model)))) < 0.15 * 2**20
    assert len(load(bytes(model)).trainable_params()) == 2


def test_the_first_depthwise_and_grouped_convolutions_stay_dense():
    found = kernels(mslite.convert(CNN, sparsity=0.4), normal(1, 3, 13, 11))
    dense = ["conv_indirect", "conv_depthwise", "conv_indirect"]
    assert [name for name in found if "conv" in name] == dense + ["conv_densified"] * 2


@pytest.mark.parametrize("tune", [None, 2])
def test_samples_win_accuracy_back(tune):
    x, source = related(700, 96), mlp(96, 128, 64)
    expected = run_onnxruntime(source, {"x": x[600:]})["y"]
    samples = [{"x": part} for part in np.split(x[:600], 20)]
    plain = mslite.convert(source, sparsity=0.7)
    fitted = mslite.convert(source, sparsity=0.7, calibration=samples, tune=tune)
    errors = [relative_error(run(model, x[600:]), expected) for model in (plain, fitted)]
    assert errors[1] < 0.4 * errors[0]
    for weights in load(bytes(fitted)).trainable_params():
        assert (weights.numpy() == 0).mean() == pytest.approx(0.7, abs=0.001)


@pytest.mark.parametrize(("scheme", "bits"), [("fp16", 16), ("w8", 8), ("w4", 8)])
def test_the_weights_that_are_left_can_be_narrow(scheme, bits):
    x, source = normal(56, 256), mlp(256, 512, 256, rows=56)
    model = mslite.convert(source, sparsity=0.875, quant=scheme)
    assert kernels(model, x) == ["matmul_sparse"] * 2
    assert len(bytes(model)) < 2**18 * (1 + bits / 8) / 8 + 16000
    assert 0 < relative_error(run(model, x), run(mslite.convert(source, sparsity=0.875), x)) < 0.01


@pytest.mark.parametrize("fraction", [1, 85, -0.1, float("nan"), "half", True])
def test_a_wrong_fraction_is_refused(fraction):
    with pytest.raises(mslite.Error, match="a fraction from 0 to below 1"):
        mslite.convert(CNN, sparsity=fraction)


def test_integer_arithmetic_is_refused():
    with pytest.raises(mslite.Error, match="integer kernels are dense"):
        mslite.convert(CNN, sparsity=0.5, quant="int8")
