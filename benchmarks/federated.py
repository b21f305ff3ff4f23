"""Federated rounds, with default settings: python benchmarks/federated.py DATA [NAME...]

DATA holds har-by-subject.npz. The names are strategies, poisoning, privacy and scaling.
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from finetuning import accuracy, activities, command

import mslite
from mslite.export import export
from mslite.federated import simulation
from mslite.federated.protocol import Task, Update
from mslite.federated.rounds import Files
from mslite.federated.settings import Settings
from mslite.learning import add_samples
from mslite.lite import Trainer
from mslite.train import nn, set_seed

ROUNDS = 50


def prepare(data: Path, folder: Path) -> None:
    """Two untrained models, and a client for each of the authors' training people."""
    activities(data, folder).save(folder / "perceptron.msl")
    windows = np.load(data / "har-by-subject.npz")
    people = windows["subject"][~np.isin(windows["subject"], windows["test_subjects"])]
    x = write_clients(folder, "people", [np.flatnonzero(people == x) for x in np.unique(people)])
    set_seed(0)
    export(nn.Dense(x.shape[1], 6), x[:1], folder / "linear.mir")
    mslite.convert(folder / "linear.mir", trainable="all").save(folder / "linear.msl")


def write_clients(folder: Path, name: str, shares: list[np.ndarray]) -> np.ndarray:
    (folder / name).mkdir()
    x, labels = map(np.load(folder / "train.npz").get, ("x", "label"))
    for number, rows in enumerate(shares):
        np.savez(folder / name / f"{number:04}.npz", x=x[rows], label=labels[rows])
    return x


def federate(folder: Path, model: str = "perceptron", clients: str = "people", **options) -> str:
    """The score on the test people, of whom the rounds know nothing."""
    settings, files = Settings(**{"rounds": ROUNDS} | options), Files(folder / "out.msl")
    paths = folder / f"{model}.msl", folder / clients
    facts = simulation.simulate(*paths, settings, files, lambda line: None, threads=1)
    score = accuracy(files.output, folder / "test.npz")
    return f"{score:.1%}, {facts['upload_bytes'] / 1e6:.1f} MB uploaded"


def strategies(folder: Path) -> None:
    for epochs in None, 15, 50:
        with Trainer(folder / "perceptron.msl", 1) as trainer:
            trainer.fit(epochs, samples=add_samples(trainer, folder / "train.npz"))
            score = accuracy(trainer.to_model(), folder / "test.npz")
        print(f"central, {epochs or 'default'} epochs: {score:.1%}")
    choices = [{}, {"rounds": 10}, {"rounds": 150}, {"strategy": "fedavg"}, {"strategy": "fedprox"}]
    for options in *choices, *({"compress": x} for x in ("int8", "int4", "int2")):
        print(options, federate(folder, **options), flush=True)


def poisoning(folder: Path) -> None:
    """The first client sends its update reversed, and thirty times as long."""
    honest = simulation.SimulatedClients._train

    def train(self: simulation.SimulatedClients, node: int, task: Task) -> Update:
        update = honest(self, node, task)
        if node != min(self.names):
            return update
        return replace(update, change=(-30 * np.frombuffer(update.change, "<f4")).tobytes())

    simulation.SimulatedClients._train = train
    for aggregate in "mean", "trimmed", "median":
        print(
            f"poisoned, {aggregate}:", federate(folder, rounds=20, aggregate=aggregate), flush=True
        )
    simulation.SimulatedClients._train = honest


def privacy(folder: Path, runs: int = 3) -> None:
    """With the people as clients, and with their samples dealt out to a thousand."""
    order = np.random.default_rng(0).permutation(len(np.load(folder / "train.npz")["label"]))
    write_clients(folder, "many", np.array_split(order, 1000))
    for clients, fraction in ("people", 1), ("many", 0.2):
        for epsilon in None, 30, 8, 3, 1:
            options = {"rounds": 10, "fraction": fraction, "privacy": epsilon}
            lines = (federate(folder, "linear", clients, **options) for _ in range(runs))
            print(f"{clients}, epsilon {epsilon}:", *(x.split()[0] for x in lines), flush=True)


def scaling(folder: Path) -> None:
    """The whole command, in a process of its own. Each client has eight samples."""
    rows = np.random.default_rng(0).integers(len(np.load(folder / "train.npz")["label"]), size=8000)
    for count in 10, 100, 500, 1000:
        write_clients(folder, f"{count}", np.split(rows[: 8 * count], count))
        words = "simulate", folder / "perceptron.msl", "--clients", folder / str(count)
        options = "--rounds", 3, "--strategy", "fedavg", "--threads", 1, "-o", folder / "out.msl"
        timed = "/usr/bin/time", "-f", "%e %U %M", sys.executable, "-m", "mslite", "federated"
        seconds, busy, kilobytes = command(*timed, *words, *options).split()[-3:]
        print(f"{count} clients: {seconds} s ({busy} s busy), {int(kilobytes) / 1024:.0f} MiB")


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (scaling, strategies, poisoning, privacy)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        prepare(arguments.data, Path(scratch))
        for name in arguments.names or tasks:
            tasks[name](Path(scratch))
