"""`--prune`, as users call it."""

import numpy as np
import pytest
from support.commands import cli  # noqa: F401
from support.models import normal, onnx_model, run_onnxruntime
from support.prunable import NETWORKS, network, samples

import mslite
from mslite.ir import operators as ops
from mslite.ir.file.read import read_model
from mslite.lite import Interpreter


def facts(model):
    return read_model(model._content)[1]["lossy"]["prune"]


def widths(model):
    nodes = read_model(model._content)[0][0].nodes
    return [node.outputs[0].shape[-1] for node in nodes if isinstance(node.op, ops.Linear)]


def error(model, source, xs):
    interpreter = Interpreter(model, 1)
    found = np.array([interpreter.run({"x": x[None]})["y"] for x in xs])
    expected = np.array([run_onnxruntime(source, {"x": x[None]})["y"] for x in xs])
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def perceptron(first, bias, second):
    text = """(float[n,10] x) => (float[n,4] y) {
        [hidden] a = Gemm(x, first, bias)  b = Relu(a)  [head] y = MatMul(b, second) }"""
    return onnx_model(text, first=first, bias=bias, second=second)


def deep():
    text = """(float[n,10] x) => (float[n,4] y) {
        [one] a = MatMul(x, w1)  b = Relu(a)  [two] c = MatMul(b, w2)  d = Relu(c)
        [three] e = MatMul(d, w3)  f = Relu(e)  [four] y = MatMul(f, w4) }"""
    shapes = (10, 100), (100, 128), (128, 256), (256, 4)
    return onnx_model(text, **{f"w{n}": normal(*x) / 8 for n, x in enumerate(shapes, 1)})


@pytest.mark.parametrize("name", NETWORKS)
def test_samples_lower_the_error_of_every_kind_of_network(name):
    source, unseen = network(name), samples(name, 8, seed=1)
    fraction = 0.05 if name in ("not understood", "shared weights") else 0.3
    blind = mslite.convert(source, prune=fraction, verify=False)
    fitted = mslite.convert(
        source, prune=fraction, calibration=samples(name, 80), tune=1, verify=False
    )
    for model in blind, fitted:
        before, after = facts(model)["multiply_adds"]
        assert after <= before * (1 - fraction) + 1
    assert error(fitted, source, unseen) < error(blind, source, unseen)


def test_dead_channels_go_first_even_without_samples():
    first, second = normal(10, 64), normal(64, 4)
    first[:, 0::4], second[1::4] = 0, 0
    source = perceptron(first, np.zeros(64, np.float32), second)
    model = mslite.convert(source, prune=0.5)
    assert widths(model) == [32, 4]
    assert error(model, source, normal(8, 10)) < 1e-6


def test_duplicated_and_constant_channels_are_merged_into_the_others():
    first, bias = normal(10, 64), normal(64)
    first[:, 32:56], bias[32:56] = 3 * first[:, :24], 3 * bias[:24]
    first[:, 56:], bias[56:] = 0, 5
    source = perceptron(first, bias, normal(64, 4))
    model = mslite.convert(source, prune=0.5, calibration=normal(2000, 10), tune=0)
    assert widths(model) == [32, 4]
    assert error(model, source, normal(8, 10)) < 1e-3


@pytest.mark.parametrize("fraction", [0.2, 0.5, 0.9])
def test_the_fraction_is_met_in_whole_tiles_and_no_layer_starves(fraction):
    model = mslite.convert(deep(), prune=fraction)
    a, b, c, _ = widths(model)
    before, after = facts(model)["multiply_adds"]
    assert (before, after) == (1000 + 12800 + 32768 + 1024, 10 * a + a * b + b * c + c * 4)
    assert fraction <= 1 - after / before < fraction + 0.04
    for kept, whole in (a, 100), (b, 128), (c, 256):
        assert kept == whole or (kept % 16 == 0 and kept >= whole / 8)


def test_a_layer_that_is_kept_whole_keeps_its_weights():
    model = mslite.convert(deep(), prune=0.3, keep_whole="tw?", calibration=normal(40, 10), tune=1)
    (graph,), _ = read_model(model._content)
    (node,) = (node for node in graph.nodes if node.source == "two")
    np.testing.assert_array_equal(node.inputs[1].data, normal(100, 128) / 8)


def test_the_bytes_repeat():
    options = {"prune": 0.4, "calibration": samples("residual", 30), "tune": 2}
    first, second = (bytes(mslite.convert(network("residual"), **options)) for _ in range(2))
    assert first == second


@pytest.mark.parametrize("count", [1, 2, 5])
def test_very_few_samples_do(count):
    model = mslite.convert(network("flatten"), prune=0.3, calibration=samples("flatten", count))
    assert error(model, network("flatten"), samples("flatten", 4)) < 1


def test_it_works_between_baked_processing():
    pictures = np.random.default_rng(0).integers(0, 256, (24, 9, 11, 3), np.uint8)
    processing = {"image": {"resize": [6, 6]}, "scores": {"top_k": 2}}
    plain = Interpreter(mslite.convert(network("residual"), preprocess=processing))
    for calibration in None, pictures:
        model = mslite.convert(
            network("residual"), preprocess=processing, prune=0.4, calibration=calibration
        )
        pruned = Interpreter(model)
        assert (pruned.inputs, pruned.outputs) == (plain.inputs, plain.outputs)
    found, expected = (next(iter(x.run({"x": pictures[0]}).values())) for x in (pruned, plain))
    np.testing.assert_allclose(found, expected, atol=0.02)


@pytest.mark.parametrize("scheme", ["int8", "dynamic"])
def test_the_pruned_model_can_be_quantized(scheme):
    source, unseen = deep(), normal(20, 10, seed=1)
    options = {"prune": 0.5, "calibration": normal(400, 10), "tune": 0}
    pruned, both = (mslite.convert(source, quant=x, **options) for x in (None, scheme))
    assert read_model(both._content)[1]["lossy"]["steps"] == ["prune", scheme]
    assert facts(both) == facts(pruned)
    assert error(both, source, unseen) < error(pruned, source, unseen) + 0.03


def test_the_most_that_an_error_offers_can_be_had():
    with pytest.raises(mslite.Error, match=r"ask for (0\.\d+) at most") as caught:
        mslite.convert(deep(), prune=0.99)
    mslite.convert(deep(), prune=float(str(caught.value).split()[-3]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prune": 50}, "a fraction from 0 up to 1, not 50"),
        ({"prune": float("nan")}, "a fraction"),
        ({"prune": "half"}, "a fraction"),
        ({"keep_whole": "one"}, "--keep-whole has no effect"),
        ({"prune": 0.5, "keep_whole": "five"}, "--keep-whole 'five' matches no layer"),
        ({"prune": 0.5, "keep_whole": "*"}, "no float layers whose channels can be removed"),
        ({"prune": 0.9, "keep_whole": "three"}, "name fewer layers in --keep-whole, or ask for"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(mslite.Error, match=message):
        mslite.convert(deep(), **options)


def test_float64_layers_stay_whole():
    text = """(float[n,10] x) => (double[n,4] y) {
        a = MatMul(x, w1)  b = Relu(a)  c = MatMul(b, w2)  d = Cast<to = 11>(c)
        e = MatMul(d, w3)  f = Relu(e)  y = MatMul(f, w4) }"""
    wide = {"w3": normal(8, 32).astype(np.float64), "w4": normal(32, 4).astype(np.float64)}
    source = onnx_model(text, w1=normal(10, 64), w2=normal(64, 8), **wide)
    model = mslite.convert(source, prune=0.3, calibration=normal(40, 10), tune=1)
    assert widths(model) == [36, 8, 32, 4]  # 26 of 64 channels must go, in steps of 4.


def test_a_fraction_of_zero_changes_nothing():
    assert bytes(mslite.convert(deep(), prune=0)) == bytes(mslite.convert(deep()))


def test_the_command_reports_and_keeps_to_the_budget(cli, tmp_path):  # noqa: F811
    source, output = tmp_path / "net.onnx", tmp_path / "net.msl"
    source.write_bytes(deep().SerializeToString())
    np.savez(tmp_path / "samples.npz", x=normal(60, 10))
    command = "convert", str(source), "-o", str(output), "--prune", "0.9", "--tune", "1"
    command += "--calibration", str(tmp_path / "samples.npz"), "--metric", "closeness"
    assert cli(*command, "--max-drop", "0.1").status == 1
    assert not output.exists()
    assert "fewer multiply-adds (47,592 to" in cli(*command).out
    assert cli(*command, "--json").json["lossy"]["prune"]["multiply_adds"][0] == 47592
