"""FGSM and PGD: their samples, their replay tag, and training against them."""

import numpy as np
import pytest
from learning.networks import accuracy, dense, patterns, saved, trainable, transformer, weights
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


@pytest.mark.parametrize("quant", [None])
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
