"""A client's line to its server: Flower's Fleet API, over TLS that trusts one certificate."""

import ssl
import threading
from contextlib import suppress
from http import HTTPStatus

import httpx
from flwr.app import Message, RecordDict
from flwr.app.message.message import make_message, remove_content_from_message
from flwr.common.constant import HEARTBEAT_MIN_INTERVAL
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fleet_pb2 as fleet
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.message_pb2 import PullObjectRequest, PushObjectRequest
from flwr.proto.node_pb2 import Node
from flwr.supercore.inflatable.inflatable_object import (
    get_all_nested_objects,
    get_object_tree,
    iterate_object_tree,
    no_object_id_recompute,
)
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from mslite.errors import Error
from mslite.federated.keys import ClientKey, split_address

_TIMEOUT_SECONDS = 30


class Connection(FleetHttpClient):
    """Its calls raise `httpx.HTTPError` for what may pass, and `Error` for what will not."""

    def __init__(self, key: ClientKey, address: str) -> None:
        split_address(address)
        public = key.private_key.public_key()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname = False  # No other certificate is trusted, under any name.
        tls.load_verify_locations(cadata=key.certificate)
        # Flower's own constructor would follow redirects, and use the environment's proxy.
        self._client = httpx.Client(verify=tls, timeout=_TIMEOUT_SECONDS, trust_env=False)
        self._base_url, self._retry_invoker = f"https://{address}", None
        self._interceptors = (NodeAuthHttpInterceptor(key.private_key, public),)
        self.address, self._public_key = address, public_key_to_bytes(public)
        self._node: Node | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._beat, daemon=True).start()

    def join(self) -> None:
        request = fleet.ActivateNodeRequest(
            public_key=self._public_key, heartbeat_interval=HEARTBEAT_MIN_INTERVAL
        )
        try:
            self._node = Node(node_id=self.ActivateNode(request).node_id)
        except httpx.HTTPError as error:
            if lasting := self._lasting(error):
                raise lasting from None
            raise

    def receive(self) -> Message | None:
        response = self.PullMessages(fleet.PullMessagesRequest(node=self._node))
        if not response.messages_list:
            return None
        metadata = message_from_proto(response.messages_list[0]).metadata
        tree, contents = response.message_object_trees[0].children[0], {}
        for name in (node.object_id for node in iterate_object_tree(tree)):
            request = PullObjectRequest(node=self._node, run_id=metadata.run_id, object_id=name)
            contents[name] = self.PullObject(request).object_content
        if not all(contents.values()):
            return None  # Its round is over.
        content = inflate_object_from_contents(tree.object_id, contents)
        assert isinstance(content, RecordDict)
        return make_message(metadata, content)

    def send(self, reply: Message) -> bool:
        """False if the server no longer wants it."""
        with no_object_id_recompute():
            reply.metadata.__dict__["_message_id"] = reply.object_id
            objects, tree = get_all_nested_objects(reply), get_object_tree(reply)
        request = fleet.PushMessagesRequest(
            node=self._node,
            messages_list=[message_to_proto(remove_content_from_message(reply))],
            message_object_trees=[tree],
        )
        try:
            response = self.PushMessages(request)
        except httpx.HTTPStatusError as error:
            if error.response.status_code == HTTPStatus.CONFLICT:
                return False
            raise
        for name in response.objects_to_push:
            self.PushObject(
                PushObjectRequest(
                    node=self._node,
                    run_id=reply.metadata.run_id,
                    object_id=name,
                    object_content=objects[name].deflate(),
                    session_id=response.session_id,
                )
            )
        return True

    def close(self) -> None:
        self._closed.set()
        if self._node is not None:
            with suppress(httpx.HTTPError):
                self.DeactivateNode(fleet.DeactivateNodeRequest(node_id=self._node.node_id))
        super().close()

    def _beat(self) -> None:
        while not self._closed.wait(HEARTBEAT_MIN_INTERVAL / 2):
            if self._node is not None:
                request = SendNodeHeartbeatRequest(
                    node=self._node, heartbeat_interval=HEARTBEAT_MIN_INTERVAL
                )
                with suppress(httpx.HTTPError, RuntimeError):  # The second, once it is closed.
                    self.SendNodeHeartbeat(request)

    def _lasting(self, error: httpx.HTTPError) -> Error | None:
        server = f"the server at {self.address}"
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return Error(f"{server} is not the one that made this key", "check its address")
        status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else None
        if status == HTTPStatus.FORBIDDEN:
            remedy = "get a key from its operator; a server reads new keys when it starts"
            return Error(f"{server} does not know this key", remedy)
        if status == HTTPStatus.UNAUTHORIZED:
            return Error(f"{server} refuses this client's signature", "set both clocks right")
        return None
