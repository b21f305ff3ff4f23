"""Size, memory, speed and closeness of compressed weights, as ratios to float32, on one thread.

python benchmarks/compression.py FOLDER [NAME:FORM,FORM...]... [--text TSV TOKENIZER]

A form is w8, w4, fp16, a sparsity such as 0.85, or two joined by +. NAME@N keeps a text model's
first N tokens, and dense@N is N rows through four layers of 2048. With --text, the embeddings of
minilm are compared on the first column of TSV, with the first 200 lines to calibrate.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from onnx import numpy_helper, parser
from peers import Arrays, find_model, sample_inputs

import mslite
from mslite.lite import Interpreter

NARROW = "fp16,w8,w4"
CASES = [f"{name}:{NARROW}" for name in ("dense@1", "minilm@8", "minilm", "resnet18")]
CASES += ["mobilenetv2:w8,0.5,0.7,0.85,0.85+w8", "resnet18:0.85", "minilm:0.85"]
WIDTH, CALIBRATION = 2048, 200
RESIDENT = """
import sys, numpy
from mslite.lite import Interpreter, Model
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * __import__("mmap").PAGESIZE
before = resident()
model = Model(sys.argv[1])
print(resident() - before)
"""


def source_and_inputs(folder: Path, name: str) -> tuple[object, Arrays]:
    name, _, count = name.partition("@")
    if name != "dense":
        path = find_model(folder, name)
        inputs = sample_inputs(path)
        return path, {key: x[:, : int(count)] for key, x in inputs.items()} if count else inputs
    layers = " ".join(f"x{i + 1} = MatMul(x{i}, w{i})" for i in range(4))
    text = f"dense (float[n, {WIDTH}] x0) => (float[n, {WIDTH}] x4) {{ {layers} }}"
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["": 17]> {text}')
    draw = np.random.default_rng(0).standard_normal
    for i in range(4):
        weights = draw((WIDTH, WIDTH), np.float32) / np.float32(WIDTH**0.5)
        model.graph.initializer.append(numpy_helper.from_array(weights, f"w{i}"))
    return model, {"x0": draw((int(count), WIDTH), np.float32)}


def options(form: str) -> dict[str, object]:
    parts = form.split("+")
    return dict(("sparsity", float(x)) if x[0].isdigit() else ("quant", x) for x in parts)


def resident_bytes(path: Path) -> int:
    """What loading adds to a new process: the mapped file, and any packed weights."""
    return int(subprocess.check_output([sys.executable, "-c", RESIDENT, path]))


def best_seconds(interpreters: list[Interpreter], inputs: Arrays, turns: int) -> np.ndarray:
    times = np.empty((turns, len(interpreters), 3))
    for turn, index, repeat in np.ndindex(times.shape):
        start = time.thread_time()
        interpreters[index].run(inputs)
        times[turn, index, repeat] = time.thread_time() - start
    return times.min((0, 2))


def compare(folder: Path, case: str, turns: int, scratch: Path) -> None:
    name, forms = case.split(":")[0], ["float32", *case.split(":")[1].split(",")]
    source, inputs = source_and_inputs(folder, name)
    paths = [scratch / f"{form}.msl" for form in forms]
    for form, path in zip(forms, paths, strict=True):
        mslite.convert(source, verify=False, **options(form) if path != paths[0] else {}).save(path)
    seconds = best_seconds([Interpreter(path, 1) for path in paths], inputs, turns)
    for form, path, taken in zip(forms, paths, seconds, strict=True):
        size, memory = path.stat().st_size, resident_bytes(path)
        cells = f"{size / 1e6:.1f} | {paths[0].stat().st_size / size:.2f} | {memory / 1e6:.1f}"
        print(f"| {name} | {form} | {cells} | {taken * 1e3:.2f} | {seconds[0] / taken:.2f} |")


def compare_embeddings(folder: Path, sentences: Path, tokenizer: Path) -> None:
    from tokenizers import Tokenizer

    settings = json.loads(tokenizer.read_text()) | {"padding": None}
    encoder = Tokenizer.from_str(json.dumps(settings))
    encoder = encoder.compile() if hasattr(encoder, "compile") else encoder
    texts = [line.split("\t")[0] for line in sentences.read_text().splitlines()[1:]]
    samples = [
        {"input_ids": [x.ids], "attention_mask": [x.attention_mask], "token_type_ids": [x.type_ids]}
        for x in map(encoder.encode, texts)
    ]

    def embeddings(**given: object) -> np.ndarray:
        model = Interpreter(mslite.convert(find_model(folder, "minilm"), verify=False, **given), 1)
        means = np.array(
            [model.run(x)["last_hidden_state"][0].mean(0) for x in samples[CALIBRATION:]]
        )
        return means / np.linalg.norm(means, axis=1, keepdims=True)

    original = embeddings()
    print("\n| Form | Samples | Mean cosine | Lowest |\n|---|--:|--:|--:|")
    for quant, count in ("w4", 0), ("w4", CALIBRATION), ("w8", 0):
        cosines = (embeddings(quant=quant, calibration=samples[:count] or None) * original).sum(1)
        print(f"| {quant} | {count} | {cosines.mean():.4f} | {cosines.min():.4f} |")


def main() -> None:
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument("folder", type=Path)
    command.add_argument("cases", nargs="*")
    command.add_argument("--text", type=Path, nargs=2)
    command.add_argument("--turns", type=int, default=15)
    arguments = command.parse_args()
    print("| Model | Form | File, MB | Smaller | Resident, MB | ms | Faster |")
    print("|---|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for case in arguments.cases or CASES:
            compare(arguments.folder, case, arguments.turns, Path(scratch))
    if arguments.text:
        compare_embeddings(arguments.folder, *arguments.text)


if __name__ == "__main__":
    main()
