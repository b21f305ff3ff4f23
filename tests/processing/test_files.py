"""Processing, label and tokenizer files, as people save them."""

import json
from pathlib import Path

import onnx
import pytest
from processing.probes import echo
from support.models import onnx_model
from support.photos import LABELS, classifier

import mslite

CLEAN = (
    "[image]\nresize = 36\ncrop = 32\nstd = [0.5, 0.25, 1]\n[scores]\nsoftmax = true\ntop_k = 3\n"
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(classifier(), "net.onnx")
    Path("settings").mkdir()


def converted(cli, content, *flags):
    Path("settings/a.toml").write_bytes(content)
    result = cli("convert", "net.onnx", "-o", "net.msl", *flags, "settings/a.toml")
    assert result.status == 0, result.err
    return Path("net.msl").read_bytes()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("image", "Image").replace("crop", "CROP").replace("_", "-").encode(),
        CLEAN.replace("36", "'36'").replace("0.5", "'0.5'").replace("true", "'True'").encode(),
    ],
    ids=["BOM and CRLF", "UTF-16", "other case", "quoted"],
)
def test_an_ordinary_file_gives_the_same_model(cli, content):
    assert converted(cli, content, "--preprocess") == converted(cli, CLEAN.encode(), "--preprocess")


def test_a_config_holds_the_flags_with_paths_from_its_folder(cli):
    Path("settings/labels.txt").write_bytes("\r\n\r\n".join(LABELS).encode("utf-8-sig"))
    Path("labels.txt").write_text("\n".join(LABELS))
    Path("settings/b.toml").write_text(CLEAN)
    expected = converted(cli, CLEAN.encode(), "--labels", "labels.txt", "--preprocess")
    for rest in CLEAN, "preprocess = 'b.toml'":
        assert converted(cli, f"labels = 'labels.txt'\n{rest}".encode(), "--config") == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[imgae]", "did you mean 'image'"),
        ("[image]\nrezise = 3", "did you mean 'resize'"),
        ("resize = 36", "put it under [image]"),
        ("[image]\ncrop = 32\nCROP = 32", "twice"),
        ("[image]\ncrop = 'nan'", "must be a whole number"),
        ("[scores]\n[boxes]", "both [scores] and [boxes]"),
        ("[image]\nmean = 0,5", "not valid TOML"),
    ],
)
def test_mistakes(cli, content, message):
    Path("a.toml").write_text(content)
    cli("convert", "net.onnx", "-o", "net.msl", "--preprocess", "a.toml").assert_error(message)
    assert not Path("net.msl").exists()


@pytest.mark.parametrize(
    ("length", "option", "expected"),
    [
        ("t", "", [[1, 4, 5, 3, 2], [1] * 5]),
        ("t", "max_length = 4", [[1, 4, 5, 2], [1] * 4]),
        (7, "", [[1, 4, 5, 3, 2, 0, 0], [1] * 5 + [0] * 2]),
        (3, "", [[1, 4, 2], [1] * 3]),
    ],
)
def test_a_tokenizer_travels_in_the_model(cli, length, option, expected):
    words = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "good", "café"]
    vocabulary = {word: number for number, word in enumerate(words)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 2], "cls": ["[CLS]", 1]},
        "model": {
            "type": "WordPiece",
            "vocab": vocabulary,
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
    }
    Path("settings/tokenizer.json").write_text(json.dumps(tokenizer), "utf-8-sig")
    network = f"""(int64[1, {length}] attention_mask, int64[1, {length}] input_ids)
        => (int64[2, {length}] y) {{ y = Concat<axis = 0>(input_ids, attention_mask) }}"""
    onnx.save(onnx_model(network), "net.onnx")
    converted(cli, f"[text]\n{option}".encode(), "--preprocess")
    Path("settings/tokenizer.json").unlink()
    result = cli("run", "net.msl", "--text", "good café indeed", "--json")
    assert result.json["outputs"][0]["values"] == expected
    if (length, option) == ("t", ""):
        pair = cli("run", "net.msl", "--text", "good", "--text", "café", "--json")
        assert pair.json["outputs"][0]["values"][0] == [1, 4, 2, 5, 2]
        cli("run", "net.msl", *["--text", "good"] * 3).assert_error("one text or a pair")


def test_what_is_no_tokenizer_is_named():
    Path("vocab.json").write_text('{"a": 0}')
    with pytest.raises(mslite.Error, match=r"'vocab\.json' is no tokenizer\.json"):
        mslite.convert(
            echo(1, "t", dtype="int64"), preprocess={"text": {"tokenizer": "vocab.json"}}
        )
