"""The server's side of Flower's link: its nodes, and the messages that are on their way."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping

from flwr.app import Message, RecordDict
from flwr.app.message.message import make_message, remove_content_from_message
from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID
from flwr.server.superlink.linkstate.in_memory_linkstate import InMemoryLinkState
from flwr.supercore.constant import NOOP_FEDERATION_ID, TaskType
from flwr.supercore.inflatable.inflatable_object import (
    get_all_nested_objects,
    get_object_tree,
    iterate_object_tree,
    no_object_id_recompute,
)
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents
from flwr.supercore.object_store import NoObjectInStoreError
from flwr.supercore.object_store.in_memory_object_store import InMemoryObjectStore
from flwr.superlink.federation import NoOpFederationManager

from mslite.federated.protocol import act_as_server, failure

_POLL_SECONDS = 0.02


class Mailbox(InMemoryLinkState):
    """Implements `protocol.Clients`. Flower's Fleet API works on it from other threads."""

    def __init__(
        self, clients: Mapping[bytes, str], deadline: float, log: Callable[[str], None]
    ) -> None:
        super().__init__(NoOpFederationManager(), InMemoryObjectStore())
        self.deadline, self.log = deadline, log
        self.names = {
            self.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, key, 0): name
            for key, name in clients.items()
        }
        self._run_id = self._start_run()
        self._awaited: dict[str, Message] = {}
        self._dismissed: dict[int, str] = {}

    def activate_node(self, node_id: int, heartbeat_interval: float) -> bool:
        """A restarted client gets its task again. Flower would wait for its old self to expire."""
        with self.lock:
            self.deactivate_node(node_id)
            for message in self._awaited.values():
                if message.metadata.dst_node_id == node_id:
                    self._delete_reply(message)
                    message.metadata.delivered_at = ""
            self.log(f"'{self.names[node_id]}' has joined")
            return super().activate_node(node_id, heartbeat_interval)

    def gather(self, count: int, seconds: float = math.inf) -> list[int]:
        end = time.monotonic() + seconds
        if seconds and len(online := self._online()) < count:
            self.log(f"Waiting for clients: {len(online)} of {count} are online")
        while len(online := self._online()) < count and time.monotonic() < end:
            time.sleep(_POLL_SECONDS)
        return online

    def exchange(self, messages: Iterable[Message]) -> Iterator[Message]:
        self._dismissed.clear()
        try:
            for message in messages:
                self._post(message)
            end = time.monotonic() + self.deadline
            while self._awaited:
                time.sleep(_POLL_SECONDS)
                online, is_over = self.get_nodes(self._run_id), time.monotonic() > end
                for message in list(self._awaited.values()):
                    if reply := self._outcome(message, online, is_over):
                        self._withdraw(message)
                        yield reply
        finally:
            for message in list(self._awaited.values()):
                self._withdraw(message)
            self.delete_sessions_in_run(self._run_id)

    def awaits(self, node: int, message_id: str) -> bool:
        message = self._awaited.get(message_id)
        is_answered = message_id in self.message_ins_id_to_message_res_id
        return message is not None and message.metadata.dst_node_id == node and not is_answered

    def dismiss(self, node: int, reason: str) -> None:
        """Stops waiting for this node's reply."""
        self._dismissed[node] = reason

    def _online(self) -> list[int]:
        online = self.get_nodes(self._run_id)
        return [node for node in self.names if node in online]

    def _outcome(self, message: Message, online: set[int], is_over: bool) -> Message | None:
        node = message.metadata.dst_node_id
        if node in self._dismissed:
            return failure(self._dismissed[node], message)
        if reply := self._reply_to(message):
            return reply
        if node not in online:
            return failure("the client has gone offline", message)
        return failure("it missed the deadline", message) if is_over else None

    def _start_run(self) -> int:
        run_id = self.create_run(
            None, None, None, {}, NOOP_FEDERATION_ID, None, NOOP_FLWR_AID, TaskType.SERVER_APP
        )
        (task_id,) = self.task_store
        self.claim_task(task_id)
        self.activate_task(task_id)
        self.task_token_store.clear()  # The rounds run in this process, and need no heartbeat.
        act_as_server(run_id)
        return run_id

    def _post(self, message: Message) -> None:
        # Flower would drop the message at its time to live, which is the deadline's job.
        message.metadata.ttl += self.deadline
        with no_object_id_recompute(), self.lock:
            message.metadata.__dict__["_message_id"] = message.object_id
            objects = get_all_nested_objects(message)
            # Objects are named by their content, so the weights are held once for all clients.
            for name in self.object_store.preregister(self._run_id, get_object_tree(message)):
                self.object_store.put(name, objects[name].deflate())
            bare = remove_content_from_message(message)
            self._awaited[message.metadata.message_id] = bare
            self.store_message_ins(bare)

    def _reply_to(self, message: Message) -> Message | None:
        """None until all of it has arrived."""
        with self.lock:
            if not (name := self.message_ins_id_to_message_res_id.get(message.metadata.message_id)):
                return None
            reply = self.message_res_store[name]
            if reply.has_error():
                return reply
            try:
                tree = self.object_store.get_object_tree(name)
            except NoObjectInStoreError:
                return failure("it is incomplete", message)
            names = [node.object_id for node in iterate_object_tree(tree)]
            contents = {name: self.object_store.get(name) or b"" for name in names}
        if not all(contents.values()):
            return None
        try:
            content = inflate_object_from_contents(tree.children[0].object_id, contents)
        except Exception:  # Flower's parsers raise many kinds.
            content = None
        if not isinstance(content, RecordDict):
            return failure("it cannot be read", message)
        return make_message(reply.metadata, content)

    def _withdraw(self, message: Message) -> None:
        name = message.metadata.message_id
        with self.lock:
            self._delete_reply(message)
            del self._awaited[name]
            self.object_store.delete(name)
            self.delete_messages({name})

    def _delete_reply(self, message: Message) -> None:
        if name := self.message_ins_id_to_message_res_id.pop(message.metadata.message_id, None):
            self.message_res_store.pop(name, None)
            self.object_store.delete(name)
