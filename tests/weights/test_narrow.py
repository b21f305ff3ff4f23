"""--quant w8, w4 and fp16, through conversion."""

import numpy as np
import pytest
from onnx import save
from support.models import normal, onnx_model, run_onnxruntime
from weights.networks import CNN, kernels, mlp, related, relative_error, run

import mslite
from mslite.train import Tensor, grad, load

# How much smaller the weights are, and the relative error of one layer of normal weights.
SCHEMES = {"fp16": (2, 3e-4), "w8": (3.9, 0.008), "w4": (6.3, 0.08)}
each_scheme = pytest.mark.parametrize("scheme", SCHEMES)


def dense(weights):
    depth, columns = weights.shape
    text = f"(float[n, {depth}] x) => (float[n, {columns}] y) {{ y = MatMul(x, w) }}"
    return onnx_model(text, w=weights)


def weights_in(model, depth):
    return run(model, np.eye(depth, dtype=np.float32))


@each_scheme
def test_the_command_writes_a_smaller_model_that_stays_compressed(cli, tmp_path, scheme):
    weights, (ratio, error) = normal(512, 500), SCHEMES[scheme]
    save(dense(weights), tmp_path / "net.onnx")
    result = cli("convert", f"{tmp_path}/net.onnx", f"-o{tmp_path}/net.msl", "--quant", scheme)
    assert (result.status, "times smaller" in result.out + result.err) == (0, True)
    assert (tmp_path / "net.msl").stat().st_size < weights.nbytes / ratio + 8000
    assert kernels(tmp_path / "net.msl", normal(1, 512)) == ["matmul_widening"]
    assert 0 < relative_error(weights_in(tmp_path / "net.msl", 512), weights) < error


def test_the_search_beats_plain_rounding():
    weights = normal(64, 256) ** 3
    groups = weights.reshape(-1, 32)
    low, step = groups.min(1, keepdims=True), np.ptp(groups, axis=1, keepdims=True) / 15
    plain = np.rint((groups - low) / step) * step + low
    found = weights_in(mslite.convert(dense(weights.T.copy()), quant="w4"), 256).T
    assert relative_error(found, weights) < 0.97 * relative_error(plain, groups)


@each_scheme
def test_each_channel_keeps_its_own_precision(scheme):
    sizes = np.float32([0, 1e-30, 1e-9, 1e-6, 1, 7e4, 1e12, 1e30, 1, 1, 1])
    weights = normal(101, len(sizes)) * sizes
    weights[:, -1], weights[:, -2] = 3, 100 + weights[:, -2]
    found = weights_in(mslite.convert(dense(weights), quant=scheme), 101)
    assert not found[:, 0].any()
    for column in range(1, len(sizes)):
        assert relative_error(found[:, column], weights[:, column]) < 1.3 * SCHEMES[scheme][1]


@each_scheme
def test_weights_that_are_not_finite_stay_as_they_are(scheme):
    weights = normal(64, 32)
    weights[3, 4] = np.inf
    assert kernels(mslite.convert(dense(weights), quant=scheme), normal(1, 64)) == ["matmul_packed"]


@each_scheme
def test_convolutions_of_odd_sizes(scheme):
    x, model = normal(2, 3, 13, 11), mslite.convert(CNN, quant=scheme)
    assert kernels(model, x).count("conv_widening") == 4
    expected = run_onnxruntime(CNN, {"x": x})["y"]
    assert 0 < relative_error(run(model, x), expected) < 2.5 * SCHEMES[scheme][1]


@each_scheme
@pytest.mark.parametrize("head", ["t = Transpose(table)", "t = Identity(copy)"])
def test_a_tied_table_is_stored_once(scheme, head):
    table, ids = normal(1000, 256), np.int64([3, 999, -1])
    body = f"rows = Gather(table, x) {head} y = MatMul(rows, t)"
    source = onnx_model(
        f"(int64[n] x) => (float[n, 1000] y) {{ {body} }}", table=table, copy=table.T.copy()
    )
    model, (ratio, error) = mslite.convert(source, quant=scheme), SCHEMES[scheme]
    assert len(bytes(model)) < 1.1 * table.nbytes / ratio
    assert kernels(model, ids) == ["gather_widening", "matmul_widening"]
    assert relative_error(run(model, ids), table[ids] @ table.T) < 2 * error


@each_scheme
@pytest.mark.parametrize("calibration", [None, normal(8, 5, 1, 64)])
def test_weights_inside_a_loop(scheme, calibration):
    source = onnx_model(
        "(float[n, 1, 64] x) => (float[n, 1, 1, 128] y) { y = LSTM<hidden_size=128>(x, w, r) }",
        w=normal(1, 512, 64) / 8,
        r=normal(1, 512, 128) / 11,
    )
    x, (ratio, error) = normal(5, 1, 64), SCHEMES[scheme]
    model = mslite.convert(source, quant=scheme, calibration=calibration)
    assert len(bytes(model)) < 4 * 512 * 192 / ratio + 24000
    assert relative_error(run(model, x), run_onnxruntime(source, {"x": x})["y"]) < 2 * error


@pytest.mark.parametrize("scheme", ["w4", "w8"])
def test_samples_make_the_rounding_better(scheme):
    x, source = related(700, 96), mlp(96, 128, 64)
    expected = run_onnxruntime(source, {"x": x[600:]})["y"]
    plain, fitted = (
        relative_error(run(mslite.convert(source, quant=scheme, calibration=c), x[600:]), expected)
        for c in (None, [{"x": part} for part in np.split(x[:600], 20)])
    )
    assert fitted < 0.6 * plain


def test_a_pinned_layer_stays_in_float():
    model = mslite.convert(mlp(64, 64, 64), quant="w4", keep_float="*layer1*")
    assert kernels(model, normal(1, 64)) == ["matmul_widening", "matmul_packed"]


def test_a_compressed_model_converts_again():
    x, first = normal(3, 64), mslite.convert(mlp(64, 128, 64), quant="w8")
    again, smaller = mslite.convert(bytes(first)), mslite.convert(bytes(first), quant="w4")
    np.testing.assert_array_equal(run(again, x), run(first, x))
    assert len(bytes(smaller)) < 0.9 * len(bytes(again)) < len(bytes(first))


def test_gradients_pass_through_frozen_layers():
    model = mslite.convert(dense(normal(64, 40)), quant="w4")
    cell = load(bytes(model))
    found = grad(lambda x: cell(x).sum())(Tensor(normal(2, 64))).numpy()
    assert not cell.parameters_dict()
    np.testing.assert_allclose(found, np.tile(weights_in(model, 64).sum(1), (2, 1)), atol=1e-4)
