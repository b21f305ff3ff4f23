"""Serves Flower's Fleet API over TLS, in a thread. Its Control API is never even created."""

import asyncio
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import uvicorn
from fastapi import FastAPI
from flwr.supercore.error import http_error_translator
from flwr.supercore.protobuf.translation import ProtobufTranslationMiddleware
from flwr.superlink.routers.fleet.node_auth import NodeAuthMiddleware
from flwr.superlink.routers.fleet.router import router
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware

from mslite.errors import Error
from mslite.federated.guard import Guard
from mslite.federated.keys import split_address
from mslite.federated.mailbox import Mailbox

_SMALL_REQUEST_BYTES = 1 << 16


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """TLS would wait for each idle client to say goodbye, and so leave its socket open."""
        await super().shutdown(sockets)
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await asyncio.sleep(0.05)


@contextmanager
def serving(mailbox: Mailbox, identity: Path, address: str, update_bytes: int) -> Iterator[str]:
    """Gives the address that it listens on. No request can be much longer than `update_bytes`."""
    config = uvicorn.Config(
        _application(mailbox, update_bytes + _SMALL_REQUEST_BYTES),
        ssl_certfile=identity,
        log_config=None,
        log_level="critical",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    try:
        config.load()
    except OSError:
        raise Error(f"'{identity}' does not hold the server's key and certificate") from None
    with _listen(address) as listener:
        port, server = listener.getsockname()[1], _Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"{address.rpartition(':')[0]}:{port}"
        finally:
            server.should_exit = True
            thread.join()


def _listen(address: str) -> socket.socket:
    host, port = split_address(address)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = f"cannot listen on {address}: {error.strerror}"
        raise Error(cause, "choose another address with --listen") from None
    # Connections inherit this. Without it, every answer waits 40 ms between its head and its body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _application(mailbox: Mailbox, most_bytes: int) -> FastAPI:
    guard = Guard(mailbox, most_bytes)
    application = FastAPI(
        openapi_url=None,
        middleware=[
            Middleware(BaseHTTPMiddleware, dispatch=guard.before_reading),
            Middleware(BaseHTTPMiddleware, dispatch=http_error_translator),
            Middleware(ProtobufTranslationMiddleware),
            Middleware(NodeAuthMiddleware),
            Middleware(BaseHTTPMiddleware, dispatch=guard.after_parsing),
        ],
    )
    application.state.linkstate_factory = SimpleNamespace(state=lambda: mailbox)
    application.include_router(router)
    return application
