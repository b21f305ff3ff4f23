"""Turns away the requests that Flower's Fleet API would accept, but a server must not."""

import binascii
from base64 import b64decode
from http import HTTPStatus

from fastapi import HTTPException, Request
from fastapi.responses import JSONResponse, Response
from flwr.proto.fleet_pb2 import ActivateNodeRequest, PushMessagesRequest
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER
from flwr.supercore.inflatable.inflatable_object import iterate_object_tree
from flwr.superlink.routers.fleet.node_auth import authenticate_node
from starlette.middleware.base import RequestResponseEndpoint

from mslite._display import shortened
from mslite.federated.mailbox import Mailbox

_CALLS = {
    f"/v1/fleet/{name}"
    for name in (
        *("activate-node", "deactivate-node", "send-node-heartbeat"),
        *("pull-messages", "pull-object", "push-messages", "push-object"),
    )
}
# A secure round's reply has the most: a message, its dictionary, and five records.
_MOST_OBJECTS = 7


class Guard:
    def __init__(self, mailbox: Mailbox, most_bytes: int) -> None:
        self._mailbox, self._most_bytes = mailbox, most_bytes

    async def before_reading(self, request: Request, proceed: RequestResponseEndpoint) -> Response:
        """Only a known client's request of a fitting length is ever held in memory."""
        if request.method != "POST" or request.scope["path"] not in _CALLS:
            return _refusal(HTTPStatus.NOT_FOUND)
        key = _public_key(request)
        if (node := self._mailbox.get_node_id_by_public_key(key)) is None:
            sender = request.client.host if request.client else "nowhere"
            self._mailbox.log(f"Refused an unknown key from {sender}")
            return _refusal(HTTPStatus.FORBIDDEN)
        request.state.protobuf_request = ActivateNodeRequest(public_key=key)
        try:
            authenticate_node(request)
        except HTTPException:
            name = self._mailbox.names[node]
            self._mailbox.log(f"Refused a wrong or outdated signature for '{name}'")
            return _refusal(HTTPStatus.UNAUTHORIZED)
        length = request.headers.get("content-length", "")
        if not length.isdigit() or "transfer-encoding" in request.headers:
            return _refusal(HTTPStatus.LENGTH_REQUIRED)
        if int(length) > self._most_bytes:
            self._mailbox.dismiss(node, f"it is too large: {length} bytes")
            return _refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        return await proceed(request)

    async def after_parsing(self, request: Request, proceed: RequestResponseEndpoint) -> Response:
        """A client can only answer, once and in its own name, what it is being asked."""
        push = request.state.protobuf_request
        if not isinstance(push, PushMessagesRequest):
            return await proceed(request)
        node = push.node.node_id
        if not _is_one_reply(push):
            self._mailbox.dismiss(node, "it cannot be read")
            return _refusal(HTTPStatus.BAD_REQUEST)
        metadata = push.messages_list[0].metadata
        if not self._mailbox.awaits(node, metadata.reply_to_message_id):
            self._mailbox.log(
                f"Rejected the update of '{self._mailbox.names[node]}': "
                f"it is for round {shortened(metadata.group_id, 20)}, and no longer awaited"
            )
            return _refusal(HTTPStatus.CONFLICT)
        return await proceed(request)


def _public_key(request: Request) -> bytes:
    try:
        return b64decode(request.headers.get(FLEET_HTTP_PUBLIC_KEY_HEADER, ""))
    except (binascii.Error, ValueError):
        return b""


def _is_one_reply(push: PushMessagesRequest) -> bool:
    if len(push.messages_list) != 1 or len(push.message_object_trees) != 1:
        return False
    metadata, tree = push.messages_list[0].metadata, push.message_object_trees[0]
    return (
        metadata.src_node_id == push.node.node_id
        and metadata.message_id == tree.object_id
        and len(list(iterate_object_tree(tree))) <= _MOST_OBJECTS
    )


def _refusal(status: HTTPStatus) -> Response:
    return JSONResponse({"detail": status.phrase}, status, {"connection": "close"})
