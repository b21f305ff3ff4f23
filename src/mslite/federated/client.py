"""A client: trains on its own samples whenever its server asks, until the rounds are over."""

import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

import httpx
from flwr.app import Message, RecordDict

from mslite._files import PathLike, check_destination
from mslite.errors import Error
from mslite.federated.connection import Connection
from mslite.federated.keys import read_client_key
from mslite.federated.learner import Learner
from mslite.federated.participant import answer, new_context
from mslite.federated.protocol import FINISH, RejectedError, Result, Task, Update, failure
from mslite.federated.secure import is_secure
from mslite.learning.local import add_samples

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0


def join(
    model: PathLike,
    samples: PathLike,
    key: PathLike,
    log: Callable[[str], None],
    *,
    output: PathLike | None,
    server: str | None,
    secure: bool,
    patience: float,
    threads: int | None,
) -> dict[str, Any]:
    """`patience` is how many seconds the server may stay out of reach."""
    if not patience >= 0:
        raise Error(f"--patience is a number of seconds, not {patience}")
    if output is not None:
        check_destination(output, samples, key)
    own, learner = read_client_key(key), Learner(model, threads)
    client = Client(learner, add_samples(learner.trainer, samples), output, secure, log)
    with closing(Connection(own, server or own.address)) as connection:
        client.run(connection, patience)
    return {"rounds": client.rounds, "output": output and str(output)}


class Client:
    def __init__(
        self,
        learner: Learner,
        samples: range,
        output: PathLike | None,
        insists_on_secure: bool,
        log: Callable[[str], None],
    ) -> None:
        self._learner, self._samples, self._output = learner, samples, output
        self._insists_on_secure, self._log = insists_on_secure, log
        self._context, self._is_done = new_context(), False
        self.rounds = 0

    def run(self, connection: Connection, patience: float) -> None:
        is_joined, lost_at, pause = False, None, _SHORTEST_PAUSE
        while not self._is_done:
            try:
                if not is_joined:
                    connection.join()
                    self._log(f"Joined {connection.address} with {len(self._samples)} samples")
                is_joined, message, lost_at = True, connection.receive(), None
                if message:
                    self._handle(message, connection)
                    pause = _SHORTEST_PAUSE
            except httpx.HTTPError as error:  # After a restart, the server has to be joined again.
                if self._is_done:
                    return
                if lost_at is None:
                    self._log(f"Cannot reach {connection.address}; trying for {patience:g} s")
                is_joined, lost_at = False, lost_at or time.monotonic()
                if time.monotonic() - lost_at >= patience:
                    cause = f"cannot reach {connection.address}: {type(error).__name__}"
                    raise Error(cause, "start the server, or name it with --server") from None
            time.sleep(pause)
            pause = min(1.2 * pause, _LONGEST_PAUSE)

    def _handle(self, message: Message, connection: Connection) -> None:
        try:
            reply = self._reply_to(message)
        except Error as error:
            connection.send(failure(str(error).partition("\n")[0], message))
            raise
        if reply.has_error():
            self._log(f"No update for round {message.metadata.group_id}: {reply.error.reason}")
        if not connection.send(reply) and not self._is_done:
            self._log(f"Too late for round {message.metadata.group_id}")

    def _reply_to(self, message: Message) -> Message:
        """Raises what no later round would mend."""
        is_finish = message.metadata.message_type == FINISH
        if not is_finish and is_secure(message):
            return answer(message, self._context, self._train)
        if not is_finish and self._insists_on_secure:
            raise Error("the server asks for an update without secure aggregation")
        try:
            asked = (Result if is_finish else Task).of(message.content)
        except RejectedError as reason:
            raise Error(f"cannot read the server's message: {reason}", "update mslite") from None
        self._learner.take(asked)
        if not is_finish:
            return answer(message, self._context, self._train)
        if self._output is not None:
            self._learner.trainer.save(self._output)
        self._is_done = True
        return Message(RecordDict(), reply_to=message)

    def _train(self, task: Task) -> Update:
        update = self._learner.train(task, self._samples)
        self.rounds += 1
        self._log(f"Round {task.round}: loss {update.loss:.4g} before training")
        return update
