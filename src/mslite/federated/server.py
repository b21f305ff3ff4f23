"""A server: the rounds, and Flower's Fleet API beside them, all in this one process."""

from typing import Any

from flwr.app import Message

from mslite._files import PathLike
from mslite.errors import Error
from mslite.federated.compression import encoded_bytes
from mslite.federated.endpoint import serving
from mslite.federated.keys import read_server_keys
from mslite.federated.mailbox import Mailbox
from mslite.federated.outcome import conclude, prepare
from mslite.federated.protocol import FINISH, Result
from mslite.federated.rounds import Files, Log, Rounds
from mslite.federated.secure import BYTES_PER_WEIGHT
from mslite.federated.settings import Settings

_MOST_WEIGHTS = 200_000_000  # A protocol buffer ends at 2 GiB.
_LONGEST_SECONDS = 7 * 24 * 3600


def serve(
    model: PathLike,
    keys: PathLike,
    settings: Settings,
    files: Files,
    log: Log,
    *,
    listen: str,
    deadline: float,
    wait: float,
) -> dict[str, Any]:
    if not (0 < deadline <= _LONGEST_SECONDS and 0 <= wait <= _LONGEST_SECONDS):
        raise Error("--deadline and --wait are seconds, up to a week, and a deadline is above 0")
    known = read_server_keys(keys)
    quorum = settings.quorum_among(len(known.clients))
    rounds = prepare(model, settings, files, log)
    if (size := rounds.weights.size) > _MOST_WEIGHTS:
        raise Error(f"a round can carry {_MOST_WEIGHTS:,} weights, not {size:,}", "train fewer")
    update_bytes = (
        BYTES_PER_WEIGHT * size if settings.secure else encoded_bytes(size, settings.bits)
    )
    mailbox = Mailbox(known.clients, deadline, log)
    with serving(mailbox, known.identity, listen, update_bytes) as address:
        log(f"Listening on {address}")
        if not rounds.is_over:
            mailbox.gather(quorum)
        mailbox.gather(len(known.clients), wait)
        rounds.run(mailbox)
        try:
            return conclude(rounds)
        finally:
            _hand_out_result(rounds, mailbox)


def _hand_out_result(rounds: Rounds, mailbox: Mailbox) -> None:
    result = Result(rounds.judge.layout, rounds.state.published.astype("<f4").tobytes()).content()
    for reply in mailbox.exchange(Message(result, node, FINISH) for node in mailbox.gather(0)):
        if reply.has_error():
            mailbox.log(f"'{mailbox.names[reply.metadata.src_node_id]}' did not take the result")
