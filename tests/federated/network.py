"""A server on a free port of the loopback interface, and its clients, in threads of the test."""

import time
from concurrent.futures import Future
from threading import Thread

from mslite.federated.client import join
from mslite.federated.connection import Connection
from mslite.federated.keys import make_keys, read_client_key
from mslite.federated.rounds import Files
from mslite.federated.server import serve
from mslite.federated.settings import Settings

PATIENCE = 60


def in_thread(function, *arguments, **options):
    """A test that fails does not have to wait for it."""
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments, **options))
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


def eventually(find):
    end = time.monotonic() + PATIENCE
    while not (found := find()):
        assert time.monotonic() < end
        time.sleep(0.02)
    return found


def python_client(name, address, model="net.msl", secure=False):
    """Gives the future of what `mslite federated client` prints."""
    files = model, f"clients/{name}.npz", f"keys/{name}.key"
    options = {"output": f"{name}.msl", "server": address, "secure": secure, "threads": 1}
    return in_thread(join, *files, lambda line: None, patience=PATIENCE, **options)


class Server:
    """Its first round waits for all of its clients, who are called c0, c1 and so on."""

    def __init__(self, clients, rounds=1, deadline=PATIENCE, **settings):
        make_keys("keys", [f"c{i}" for i in range(clients)])
        self.lines = []
        arguments = "net.msl", "keys", Settings(rounds, **settings), Files("server.msl")
        options = {"listen": "127.0.0.1:0", "deadline": deadline, "wait": PATIENCE}
        self._done = in_thread(serve, *arguments, self.lines.append, **options)
        self.address = self.logged("Listening on ").split()[-1]

    def logged(self, text):
        return eventually(lambda: next((line for line in self.lines if text in line), None))

    def clients(self, *names, **options):
        return [python_client(name, self.address, **options) for name in names]

    def connect(self, name):
        """A client that does only what the test does for it."""
        connection = Connection(read_client_key(f"keys/{name}.key"), self.address)
        connection.join()
        return connection

    def history(self, *clients):
        """Once it and these have ended."""
        for client in clients:
            client.result(PATIENCE)
        return self._done.result(PATIENCE)["history"][1:]
