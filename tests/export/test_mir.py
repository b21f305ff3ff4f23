"""The .mir file: an old one, a damaged one, and the commands that take one."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from converter.random_models import random_model
from export.networks import assert_close
from support.models import normal

import mslite
from mslite.cli import main
from mslite.ir.file import container
from mslite.lite import Interpreter
from mslite.train import load

# Never write this file again: it stands for the models that users have already exported. It is
# `y = dense(x); y if x.sum() > 0 else -stop_gradient(y)`, for any batch, with the bias frozen.
VERSION_2 = Path(__file__).with_name("v2.mir")
WEIGHT, BIAS = np.float32([[1, 2, 3], [-4, 5, 6]]), np.float32([0.5, -1])
X = abs(normal(4, 3))


def test_a_released_file_still_opens():
    net = load(VERSION_2)
    found = {name: (x.tolist(), x.requires_grad) for name, x in net.parameters_dict().items()}
    assert found == {"weight": (WEIGHT.tolist(), True), "bias": (BIAS.tolist(), False)}
    assert_close(net(X), X @ WEIGHT.T + BIAS)
    assert_close(net(-X), X @ WEIGHT.T - BIAS)


def test_every_command_takes_it_by_its_content(capsys):
    def command(*arguments):
        main([*arguments, "--json"])
        return json.loads(capsys.readouterr().out)

    Path("model").write_bytes(VERSION_2.read_bytes())
    np.save("x.npy", X)
    assert command("convert", "model", "-o", "net.msl")["verified"]
    assert command("convert", "net.msl", "-o", "fixed.msl", "--input-shape", "x=4,3")["verified"]
    for model in "model", "fixed.msl":
        (output,) = command("run", model, "x.npy")["outputs"]
        assert_close(np.float32(output["values"]), X @ WEIGHT.T + BIAS)
    assert command("inspect", "model")["inputs"][0]["shape"] == ["batch", 3]
    assert command("inspect", "fixed.msl")["inputs"][0]["shape"] == [4, 3]
    assert command("bench", "model", "--runs", "2")["runs"] == 2


@pytest.mark.parametrize("seed", range(15))
def test_a_converted_model_converts_again(seed):
    model, (inputs, _) = random_model(seed)
    once = mslite.convert(model, verify=False)
    twice = Interpreter(mslite.convert(bytes(once))).run(inputs)
    for name, expected in Interpreter(once).run(inputs).items():
        assert_close(twice[name], expected)


def test_a_name_ends_where_the_runtime_ends_it():
    content = bytearray(VERSION_2.read_bytes().replace(b"output", b"out\0ut"))
    content[-16:] = container.checksum(np.frombuffer(content[:-16], np.uint8))
    assert Interpreter(mslite.convert(bytes(content))).outputs[0].name == "out"


def test_the_runtime_says_to_convert_it():
    with pytest.raises(mslite.Error, match=r"(?s)\.mir.*mslite convert"):
        Interpreter(VERSION_2)


@pytest.mark.filterwarnings("ignore:the conversion was not checked")
@pytest.mark.parametrize("path", [VERSION_2, Path(__file__).parents[1] / "lite/formats/v1.msl"])
def test_mutated_structure_gives_an_error_or_a_model(path):
    original, outcomes = np.fromfile(path, np.uint8), Counter()
    head, end = 4 + int(original[:4].view("<u4")[0]), -container.CHECKSUM_BYTES
    rng = np.random.default_rng(0)
    for _ in range(300):
        content = original.copy()
        content[rng.integers(12, head)] = rng.choice([0, 1, 2, 3, 7, 127, 255])
        content[end:] = list(container.checksum(content[:end]))
        try:
            mslite.convert(content.tobytes(), verify=False)
            outcomes["converted"] += 1
        except mslite.Error:
            outcomes["refused"] += 1
    assert outcomes.keys() == {"converted", "refused"}
