"""The rounds, the same for a server and for a simulation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from flwr.app import Message

from mslite._display import shortened
from mslite._files import PathLike
from mslite.federated.aggregation import Aggregate, Mean, TrimmedMean
from mslite.federated.checkpoint import Checkpoint, resumed
from mslite.federated.compression import Vector
from mslite.federated.history import ClientScores, Round
from mslite.federated.judge import Judge
from mslite.federated.private import Privacy
from mslite.federated.protocol import TRAIN, Clients, RejectedError, Task, Update, norm
from mslite.federated.secure import BYTES_PER_WEIGHT, SecureRound
from mslite.federated.settings import Settings
from mslite.federated.strategies import local_epochs, local_pace, local_pull, server_step

Log = Callable[[str], None]
# By default, an update may be this many times as long as the weights, or as _LEAST_NORM.
_MOST_GROWTH, _LEAST_NORM = 100, 10
_LONGEST_REASON = 300


@dataclass(frozen=True)
class Files:
    output: PathLike
    validation: PathLike | None = None
    replay: PathLike | None = None
    checkpoint: PathLike | None = None
    report: PathLike | None = None


class Rounds:
    def __init__(self, judge: Judge, settings: Settings, files: Files, log: Log) -> None:
        self.judge, self.settings, self.files, self._log = judge, settings, files, log
        origin = {
            "model": judge.checksum,
            "strategy": settings.strategy,
            "choice of privacy": settings.privacy is not None,
        }
        self.state = Checkpoint(origin, judge.first_weights, judge.first_weights)
        if files.checkpoint is not None:
            self.state = resumed(self.state, files.checkpoint)
        if self.state.history:
            log(f"Resuming after round {self.done}")
        else:
            self.state.history.append(Round(0, 0, 0, {}, 0, None, None, *judge.score(self.weights)))
        self.privacy = None
        if settings.privacy is not None:
            self.privacy = Privacy(settings, self.state.budget, settings.rounds - self.done)

    @property
    def done(self) -> int:
        return self.state.history[-1].number

    @property
    def weights(self) -> Vector:
        return self.state.weights

    @property
    def is_over(self) -> bool:
        return self.done >= self.settings.rounds or bool(self.privacy and self.privacy.is_spent)

    def run(self, clients: Clients) -> None:
        quorum = self.settings.quorum_among(len(clients.names))
        while not self.is_over:
            record = self._play(clients, clients.gather(quorum), quorum)
            record.loss, record.accuracy = self.judge.score(self.weights)
            record.gate = "" if record.skipped else self.judge.objection(self.weights)
            self._keep(record)
            self._log(str(record))
        if self.done < self.settings.rounds:
            self._log(f"The privacy budget is spent after round {self.done}")

    def _keep(self, record: Round) -> None:
        """The checkpoint goes first: no weights leave before their cost in privacy is stored."""
        self.state.history.append(record)
        if record.is_published:
            self.state.published = self.weights
        if self.privacy:
            self.state.budget, record.epsilon = (
                self.privacy.budget.state(),
                self.privacy.budget.spent,
            )
        if self.files.checkpoint is not None:
            self.state.save(self.files.checkpoint)
            if record.is_published:
                self.judge.save(self.weights, self.files.output)

    def _play(self, clients: Clients, online: list[int], quorum: int) -> Round:
        record, task = Round(self.done + 1), self._task(self.done + 1)
        nodes, aggregate = self._draw(clients, online, quorum)
        record.asked = len(nodes)
        try:
            if self.settings.secure:
                change = self._collect_securely(clients, nodes, task, record)
            else:
                self._collect(clients, nodes, task, aggregate, record)
            # To skip a private round would tell how many clients were drawn.
            if record.counted < quorum and not self.privacy:
                raise RejectedError(f"it missed its quorum of {quorum}")
            change = change if self.settings.secure else aggregate.result()
            self.state.weights, self.state.moments = server_step(
                self.settings,
                task.round,
                self.weights,
                change,
                self.state.moments,
                self.judge.sizes,
            )
        except RejectedError as reason:
            record.skipped = shortened(str(reason), _LONGEST_REASON)
        return record

    def _task(self, number: int) -> Task:
        settings = self.settings
        return Task(
            round=number,
            layout=self.judge.layout,
            weights=self.weights.astype("<f4").tobytes(),
            epochs=local_epochs(settings),
            learning_rate=float(settings.lr or 0),
            pace=local_pace(settings, number),
            proximal=local_pull(settings),
            bits=settings.bits,
            seed=int(self._random(number).integers(2**31)),
        )

    def _random(self, number: int) -> np.random.Generator:
        """By round, so that resumed rounds go as they would have."""
        return np.random.default_rng([self.settings.seed, number])

    def _draw(
        self, clients: Clients, online: list[int], quorum: int
    ) -> tuple[list[int], Aggregate]:
        size, kind = self.weights.size, self.settings.aggregate
        if self.privacy:
            drawn, private = self.privacy.start_round(list(clients.names), size)
            return sorted(set(drawn).intersection(online)), private
        count = self.settings.drawn_among(len(online), quorum)
        places = sorted(self._random(self.done + 1).permutation(len(online))[:count])
        aggregate = Mean(size) if kind == "mean" else TrimmedMean(is_median=kind == "median")
        return [online[i] for i in places], aggregate

    def _collect(
        self, clients: Clients, nodes: Sequence[int], task: Task, into: Aggregate, record: Round
    ) -> None:
        content, scores = task.content(), ClientScores()
        max_norm = self.settings.max_norm or _MOST_GROWTH * max(norm(self.weights), _LEAST_NORM)
        messages = (Message(content, node, TRAIN, group_id=str(task.round)) for node in nodes)
        for reply in clients.exchange(messages):
            try:
                if reply.has_error():
                    raise RejectedError(reply.error.reason)
                update = Update.taken_from(reply.content)
                into.add(update.checked_change(task, max_norm), update.samples)
            except RejectedError as reason:
                self._reject(record, clients.names[reply.metadata.src_node_id], str(reason))
                continue
            scores.add(update)
            record.counted += 1
            record.upload_bytes += len(update.change)
        if not self.privacy:  # No noise protects these.
            record.client_loss, record.client_accuracy = (
                scores.mean("loss"),
                scores.mean("accuracy"),
            )

    def _collect_securely(
        self, clients: Clients, nodes: Sequence[int], task: Task, record: Round
    ) -> Vector:
        secure = SecureRound(clients, nodes, task)
        try:
            return secure.run()
        finally:
            for node, reason in secure.reasons.items():
                self._reject(record, clients.names[node], reason)
            record.counted = len(secure.samples)
            record.upload_bytes = record.counted * self.weights.size * BYTES_PER_WEIGHT

    def _reject(self, record: Round, name: str, reason: str) -> None:
        record.rejected[name] = reason = shortened(reason, _LONGEST_REASON)
        self._log(f"Round {record.number}: rejected the update of '{name}': {reason}")
