"""FGSM and PGD: their samples, their replay tag, and training against them."""

import numpy as np
import pytest
from learning.networks import accuracy, dense, patterns, saved, trainable, transformer, weights
from support import tflite
from support.models import normal, onnx_model
from support.photos import SETTINGS, classifier, photo, save_photos

import mslite
from mslite.learning import Attack, finetune
from mslite.lite import Interpreter
from mslite.replay import ReplaySet, record


def test_fgsm_follows_the_sign_of_the_gradient():
    w, x = weights(4, 16), normal(16)
    model = onnx_model("(float[n, 16] x) => (float[n, 4] y) { y = Gemm<transB = 1>(x, w) }", w=w)
    powers = np.exp(w @ x)
    wanted = x + 0.25 * np.sign((powers / powers.sum() - np.eye(4)[2]) @ w)
    found = Attack(mslite.convert(model), 0.25, "fgsm")({"x": x}, 2)["x"]
    np.testing.assert_allclose(found[0], wanted, atol=1e-6)


@pytest.mark.parametrize("quant", [None, "int8"])
def test_pgd_changes_a_photo_through_its_processing_more_than_noise_does(tmp_path, quant):
    lossy = {"quant": quant, "calibration": save_photos(tmp_path / "photos", 8)} if quant else {}
    model = mslite.convert(classifier(), preprocess={"image": SETTINGS}, **lossy)
    attack, interpreter, changed = Attack(model, 12), Interpreter(model), np.zeros(2)
    for seed in range(8):
        image = np.asarray(photo(seed))
        attacked = attack({"input": image})["input"]
        assert (attacked.dtype, np.abs(attacked - image.astype(int)).max()) == (np.uint8, 12)
        noisy = (image + 12 * np.sign(normal(*image.shape))).clip(0, 255).astype(np.uint8)
        best = [interpreter.run({"input": x})["logits"].argmax() for x in (image, attacked, noisy)]
        changed += np.not_equal(best[1:], best[0])
    assert changed[0] >= 7
    assert changed[1] <= 2


def test_pgd_changes_a_sound_through_its_spectrogram():
    text = "(float[1, 1, 8, 9] x) => (float[1, 4] y) { a = Flatten(x) y = Gemm<transB = 1>(a, w) }"
    audio = {"rate": 8000, "n_fft": 128, "hop_length": 64, "n_mels": 8, "length": 512}
    model = mslite.convert(onnx_model(text, w=weights(4, 72)), preprocess={"audio": audio})
    wave, interpreter = normal(512) / 10, Interpreter(model)
    attacked = Attack(model, 0.05)({"x": wave})["x"]
    assert np.abs(attacked - wave).max() <= 0.05001
    assert len({interpreter.run({"x": x})["y"].argmax() for x in (wave, attacked)}) == 2


def test_a_replay_set_keeps_attacks_under_their_tag(cli):
    mslite.convert(dense()).save("net.msl")
    arguments = saved("own.npz", patterns(6, 16)), "--attack", "pgd", "--epsilon", "0.3"
    assert cli("replay", "record", "net.msl", *arguments, "-o", "set.replay").status == 0
    assert ReplaySet("set.replay")._head.tags[6:] == ["adversarial"] * 6
    assert record("net.msl", "set.replay")._head.tags[6:] == ["adversarial"] * 6
    result = cli("replay", "check", "net.msl", "set.replay", "--json", "--report", "page.html")
    assert (result.status, "adversarial" in result.out) == (0, True)


def test_adversarial_training_raises_accuracy_under_pgd(cli):
    def samples(seed):
        """Four inputs tell the class roughly. The others tell it well, by less than the attack."""
        labels, noise = np.arange(300) % 4, normal(300, 16, seed=seed)
        faint = np.tile(np.eye(4, dtype="f")[labels], 3) * 0.3 + noise[:, 4:] / 50
        return np.hstack([np.eye(4, dtype="f")[labels] * 2 + noise[:, :4] * 0.6, faint]), labels

    def under_attack(model):
        attack, (x, labels) = Attack(model, 0.3, steps=20), samples(1)
        changed = [attack({"x": row}, label)["x"][0] for row, label in zip(x, labels, strict=True)]
        return accuracy(model, (changed, labels))

    finetune(trainable(), saved("own.npz", samples(0))).model.save("plain.msl")
    arguments = "--attack", "pgd", "--epsilon", "0.3", "--attack-steps", "4", "--epochs", "10"
    assert cli("finetune", "plain.msl", "own.npz", "-o", "hard.msl", *arguments).status == 0
    assert under_attack("hard.msl") > under_attack("plain.msl") + 0.2


def test_a_model_of_tokens_cannot_be_attacked():
    with pytest.raises(mslite.Error, match="no gradient leads from its scores to a float input"):
        Attack(trainable(transformer), 0.1)


@pytest.mark.parametrize("quant", ["int8", "dynamic", "w8"])
def test_a_quantized_model_is_attacked_as_its_float_model_is(quant):
    model = onnx_model(
        """(float[n, 8, 6, 6] x) => (float[n, 4] y) {
            a = Conv<pads = [1, 1, 1, 1]>(x, w1)
            b = MaxPool<kernel_shape = [2, 2]>(a)
            c = Conv(b, w2)
            d = Add(b, c)
            e = Conv(d, w3)
            f = Tanh(e)
            g = Mul(f, d)
            h = Add(g, b)
            i = Conv(h, w2)
            j = GlobalAveragePool(i)
            k = Flatten(j)
            logits = Gemm<transB = 1>(k, w4)
            y = Softmax(logits)
        }""",
        w1=weights(16, 8, 3, 3),
        w2=weights(16, 16, 1, 1),
        w3=weights(16, 16, 1, 1, seed=1) / 2,
        w4=weights(4, 16),
    )
    x = normal(40, 8, 6, 6)
    calibration = saved("x.npz", (x, np.zeros(40, int))) if quant == "int8" else None
    models = mslite.convert(model), mslite.convert(model, quant=quant, calibration=calibration)
    exact, found = (Attack(each, 0.1, "fgsm")({"x": x[0]}, 1)["x"] for each in models)
    assert (exact == found).mean() > 0.9


def test_a_model_that_takes_and_gives_integers_is_attacked():
    w, grid = weights(2, 16), (1 / 32, 0)
    graph, x = tflite.Subgraph(), tflite.given(np.int8(normal(1, 16) * 32), grid, "x")
    steps, table = tflite.fixed(np.int8(w * 127), (1 / 127, 0)), tflite.options("FullyConnected")
    y = graph("FULLY_CONNECTED", x, steps, None, table=table, out=tflite.Tensor("int8", grid=grid))
    shares = tflite.Tensor("int8", grid=(1 / 256, -128))
    graph("SOFTMAX", y, table=tflite.options("Softmax", beta=1.0), out=shares)
    wanted = x.sample + 3 * np.sign(w[0] - w[1])
    found = Attack(mslite.convert(tflite.tflite_model(graph)), 3, "fgsm")({"x": x.sample}, 1)["x"]
    assert found.dtype == np.int8
    np.testing.assert_array_equal(found, wanted)
