"""What quantization costs and gains, judged on samples that the converter has not seen.

python benchmarks/quantization.py ZOO DATA [MODEL:SCHEME...] [--judged N] [--tokenizer FILE]

DATA has imagenet-sample/ and sst2-dev.tsv. A scheme is one of --quant, with +EPOCHS to tune; auto
has --max-drop 1. `memory` converts resnet18 from more and more samples, each in a new process.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import quantization_tasks as tasks
from peers import find_model

import mslite
from mslite.replay.opening import runner_of

CASES = ["resnet18:int8", "resnet50:int8", "vit_base:auto", "distilbert_sst2:auto", "fashion:int8"]
CASES += ["ppocr_rec:auto", "fashion:w4", "fashion:w4+20", "memory"]


def open_task(name: str, arguments: argparse.Namespace) -> tasks.Task:
    if name == "fashion":
        return tasks.fashion(arguments.zoo, arguments.fashion)
    model = find_model(arguments.zoo, name)
    if name == "distilbert_sst2":
        return tasks.sentiment(model, arguments.data, arguments.tokenizer or bert_tokenizer())
    return (tasks.lines if name == "ppocr_rec" else tasks.imagenet)(model, arguments.data)


def bert_tokenizer() -> Path:
    from huggingface_hub import hf_hub_download

    # DistilBERT's repository has only the vocabulary, which this one shares.
    return Path(hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "tokenizer.json"))


class Figures(NamedTuple):
    """Points, the median seconds on one thread, the file's bytes, and some outputs."""

    score: float
    seconds: float
    size: int
    outputs: np.ndarray


def measure(model: mslite.lite.Model, task: tasks.Task, count: int | None) -> Figures:
    runner, scores, seconds, outputs = runner_of(model, threads=1), [], [], []
    for raw, label in task.samples[tasks.CALIBRATION :][:count]:
        inputs = runner.feed(raw if isinstance(raw, str) else {"": task.load(raw)})
        start = time.process_time()
        y = next(iter(runner.interpreter.run(inputs).values()))
        seconds.append(time.process_time() - start)
        scores.append(task.score(y, label))
        outputs += [y.ravel()] * (len(outputs) * y.size < 1 << 24)
    right, total = np.sum(scores, 0)
    size = len(model._content)
    return Figures(100 * right / total, np.median(seconds), size, np.concatenate(outputs))


def compared(old: Figures, new: Figures) -> str:
    error = np.linalg.norm(new.outputs - old.outputs) / np.linalg.norm(old.outputs)
    ratios = f"{old.size / new.size:.2f} | {old.seconds / new.seconds:.2f}"
    return f"{old.score:.2f} | {old.score - new.score:.2f} | {error:.1%} | {ratios}"


def peak_megabytes(arguments: argparse.Namespace, count: int) -> float:
    task = open_task("resnet18", arguments)
    mslite.convert(task.model, quant="int8", calibration=task.samples[:count], **task.options)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--judged", type=int, help="at most this many samples")
    parser.add_argument("--target")
    parser.add_argument("--tokenizer", type=Path)
    parser.add_argument("--fashion", type=Path, default="/usr/share/datasets/fashion-mnist")
    arguments, floats = parser.parse_args(), {}
    print("| Case | Float | Drop | Error | Smaller | Faster | Conversion, s (processor) |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for case in (x for x in arguments.cases if x != "memory"):
        name, _, scheme = case.partition(":")
        (scheme, _, epochs), task = scheme.partition("+"), open_task(name, arguments)
        if name not in floats:
            plain = mslite.convert(task.model, preprocess=task.options.get("preprocess"))
            floats[name] = measure(plain, task, arguments.judged)
        options = {"quant": scheme, "calibration": task.calibration, "target": arguments.target}
        options |= {"max_drop": 1 if scheme == "auto" else None, "tune": int(epochs or 0)}
        start, used = time.perf_counter(), time.process_time()
        model = mslite.convert(task.model, **options, **task.options)
        took = f"{time.perf_counter() - start:.0f} ({time.process_time() - used:.0f})"
        figures = compared(floats[name], measure(model, task, arguments.judged))
        print(f"| {case} | {figures} | {took} |", flush=True)
    for count in (50, 200, 1000) if "memory" in arguments.cases else ():
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            peak = pool.submit(peak_megabytes, arguments, count).result()
        print(f"resnet18 to int8 from {count} samples: {peak:.0f} MB at most")


if __name__ == "__main__":
    main()
