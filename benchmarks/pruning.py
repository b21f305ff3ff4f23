"""The accuracy and the speed of pruned models, judged on samples that the converter has not seen.

python benchmarks/pruning.py ZOO DATA [MODEL...] [--fractions F...] [--recovery KIND...]

DATA has imagenet-sample/ and sst2-dev.tsv. A MODEL is in ZOO, or is the path of the .mir that
examples/fashion_mnist.py writes. Recovery has 200 samples, without their labels.
"""

import argparse
import statistics
import time
from pathlib import Path

import quantization_tasks as tasks
from fashion_mnist import read_split
from quantization import measure, open_task

import mslite
from mslite.lite import Model
from mslite.replay.opening import runner_of

RECOVERIES = {"none": None, "reconstruction": {"tune": 0}, "full": {}}
TURNS, RUNS_PER_TURN = 30, 4


def speed_up(plain: Model, pruned: Model, task: tasks.Task) -> float:
    """On one thread. The two take short turns, so a change in the machine's speed hits both."""
    raw, runners = task.samples[0][0], [runner_of(x, threads=1) for x in (plain, pruned)]
    inputs = runners[0].feed(raw if isinstance(raw, dict) else {"": task.load(raw)})

    def fastest(runner) -> float:
        seconds = []
        for _ in range(RUNS_PER_TURN):
            start = time.perf_counter()
            runner.interpreter.run(inputs)
            seconds.append(time.perf_counter() - start)
        return min(seconds)

    return statistics.median(fastest(runners[0]) / fastest(runners[1]) for _ in range(TURNS))


def fashion(model: Path, data: Path) -> tasks.Task:
    first = zip(*(x[: tasks.CALIBRATION] for x in read_split(data, "train")), strict=True)
    return tasks.Task(model, [*first, *zip(*read_split(data, "t10k"), strict=True)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", default=["resnet18"])
    parser.add_argument("--fractions", type=float, nargs="+", default=[0.5])
    parser.add_argument("--recovery", nargs="+", choices=RECOVERIES, default=["none", "full"])
    parser.add_argument("--judged", type=int, help="at most this many samples")
    parser.add_argument("--tokenizer", type=Path)
    parser.add_argument("--fashion", type=Path, default="/usr/share/datasets/fashion-mnist")
    arguments = parser.parse_args()
    print("| Model | Cut | Recovery | Before | After | Smaller | Faster | Seconds (processor) |")
    print("|---|--:|---|--:|--:|--:|--:|--:|")
    for name in arguments.names:
        is_file = name.endswith(".mir")
        task = fashion(Path(name), arguments.fashion) if is_file else open_task(name, arguments)
        processing = {"preprocess": task.options.get("preprocess")}
        plain = mslite.convert(task.model, **processing)
        before = measure(plain, task, arguments.judged).score
        samples = [x for x, _ in task.samples[: tasks.CALIBRATION]]
        for fraction in arguments.fractions:
            for recovery in arguments.recovery:
                options = RECOVERIES[recovery]
                options = {} if options is None else options | {"calibration": samples}
                start, used = time.perf_counter(), time.process_time()
                model = mslite.convert(task.model, prune=fraction, **processing, **options)
                took = f"{time.perf_counter() - start:.0f} ({time.process_time() - used:.0f})"
                after = measure(model, task, arguments.judged).score
                smaller = len(plain._content) / len(model._content)
                cells = task.model.stem, fraction, recovery, f"{before:.1f}", f"{after:.1f}"
                cells += f"{smaller:.2f}", f"{speed_up(plain, model, task):.2f}", took
                print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
