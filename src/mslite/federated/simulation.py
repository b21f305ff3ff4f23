"""Rounds in one process: the server's code and the clients', with no network between them."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

from flwr.app import Context, Message

from mslite._files import PathLike, check_destination
from mslite._progress import tracked
from mslite.errors import Error
from mslite.federated.learner import Learner
from mslite.federated.outcome import conclude, prepare
from mslite.federated.participant import answer, new_context
from mslite.federated.protocol import Task, Update, act_as_server
from mslite.federated.rounds import Files, Log
from mslite.federated.secure import is_secure
from mslite.federated.settings import Settings
from mslite.learning.local import add_samples, read_lessons
from mslite.lite import Interpreter, Trainer
from mslite.lite._trainer import FEATURES
from mslite.samples.folders import is_litter

# Clients' samples stay in memory up to this much. The others are read for each round.
_RESIDENT_BYTES = 16 << 20
_FIRST_NODE = 2  # Flower's server is node 1.


def simulate(
    model: PathLike,
    clients: PathLike,
    settings: Settings,
    files: Files,
    log: Log,
    threads: int | None = None,
) -> dict[str, Any]:
    paths = _client_paths(clients)
    for path in files.output, files.checkpoint, files.report:
        if path is not None:
            check_destination(path, *paths)
    rounds = prepare(model, settings, files, log)
    simulated = SimulatedClients(Learner(model, threads), paths)
    if simulated.left_out and len(simulated.names) < settings.quorum_among(len(paths)):
        name, reason = next(iter(simulated.left_out.items()))
        raise Error(f"too few clients have usable samples. Client '{name}': {reason}")
    for name, reason in simulated.left_out.items():
        log(f"Warning: rejected the client '{name}', and went on without it: {reason}")
    rounds.run(simulated)
    return conclude(rounds) | {"clients": len(simulated.names), "left_out": simulated.left_out}


class SimulatedClients:
    """Implements `protocol.Clients`. They take turns on one learner.

    As over a network, one whose samples are unusable does not join, and stops nobody else.
    """

    def __init__(self, learner: Learner, paths: list[Path]) -> None:
        self._learner, self._paths = learner, dict(enumerate(paths, _FIRST_NODE))
        self._contexts: dict[int, Context] = defaultdict(new_context)
        self._resident: dict[int, range] = {}
        self.names: dict[int, str] = {}
        self.left_out: dict[str, str] = {}
        resident_bytes = sample_bytes = 0
        for node, path in tracked(self._paths.items(), len(paths), "Reading clients"):
            name = path.name.removesuffix(".npz")
            try:
                samples = add_samples(learner.trainer, path)
            except Error as error:
                self.left_out[name] = str(error).replace("\n", ". ")
                continue
            self.names[node] = name
            sample_bytes = sample_bytes or _bytes_of_a_sample(learner.trainer, path)
            resident_bytes += len(samples) * sample_bytes
            if resident_bytes <= _RESIDENT_BYTES:
                self._resident[node] = samples
            else:
                learner.trainer.forget(samples.start)
        act_as_server(run_id=1)

    def gather(self, count: int, seconds: float = 0) -> list[int]:
        return list(self.names)

    def exchange(self, messages: Iterable[Message]) -> Iterator[Message]:
        for message in messages:
            node = message.metadata.dst_node_id
            context = self._contexts[node] if is_secure(message) else new_context()
            yield answer(_own_copy(message), context, partial(self._train, node))

    def _train(self, node: int, task: Task) -> Update:
        if node in self._resident:
            return self._learner.train(task, self._resident[node])
        samples = add_samples(self._learner.trainer, self._paths[node])
        try:
            return self._learner.train(task, samples)
        finally:
            self._learner.trainer.forget(samples.start)


def _bytes_of_a_sample(trainer: Trainer, samples: Path) -> int:
    """A trainer keeps what the frozen layers make of it, and a few hundred bytes beside that."""
    with Interpreter(trainer.model, 1, graph=FEATURES) as front:
        names, lesson = (port.name for port in front.inputs), next(read_lessons(trainer, samples))
        features = front.run(dict(zip(names, lesson.inputs, strict=True)))
    return sum(x.nbytes for x in features.values()) + 256


def _own_copy(message: Message) -> Message:
    """Flower's secure steps change the records that they get, which several messages share."""
    return deepcopy(message) if is_secure(message) else message


def _client_paths(folder: PathLike) -> list[Path]:
    remedy = "give a folder with an .npz, or a folder of samples, for each client"
    try:
        entries = [Path(folder, x) for x in sorted(os.listdir(folder)) if not is_litter(x)]
    except OSError as error:
        raise Error(f"cannot list the clients in '{folder}': {error.strerror}", remedy) from None
    paths = [x for x in entries if x.is_dir() or x.suffix.lower() in (".npz", ".csv", ".tsv")]
    if not paths:
        raise Error(f"'{folder}' holds no clients", remedy)
    return paths
