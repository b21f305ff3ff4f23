"""The Java client, against a real server."""

import shutil
import socket
from pathlib import Path

import numpy as np
import pytest
from federated.network import PATIENCE, Server
from federated.task import network, weights

from mslite.federated.keys import make_keys

pytestmark = pytest.mark.usefixtures("task")


@pytest.fixture(scope="module")
def member(java, tmp_path_factory):
    program = java.compile(
        tmp_path_factory.mktemp("member"), Path(__file__).with_name("Member.java")
    )

    def run(address, key="keys/c0.key", model="net.msl", patience=PATIENCE, cancel_at=()):
        return program.run("Member", model, key, address, patience, *cancel_at)

    return run


@pytest.fixture
def in_python(simulate):
    """The weights after the same rounds with a Python client that has the same samples."""
    shutil.rmtree("clients")
    Path("clients").mkdir()
    x = np.arange(40 * 16, dtype="f").reshape(40, 16) % 11 - 5
    np.savez("clients/c0.npz", x=x, label=np.arange(40) % 3)
    return lambda options, rounds: (simulate(options, rounds), weights("out.msl"))[1]


@pytest.mark.parametrize("lr", [0.02, None])
def test_it_trains_as_a_python_client_does(member, in_python, lr):
    in_python("", 1)  # A model that has learned a little sets a pace of its own.
    shutil.copy("out.msl", "net.msl")
    server = Server(1, rounds=3, lr=lr, proximal=0.5, epochs=2)
    assert member(server.address) == "3 rounds\n"
    assert 0 < server.history()[0]["client_accuracy"] < 1
    expected = in_python("--proximal 0.5 --epochs 2" + f" --lr {lr}" * bool(lr), 3)
    np.testing.assert_allclose(weights("server.msl"), expected, atol=1e-5)
    np.testing.assert_array_equal(weights("java.msl"), weights("server.msl"))


@pytest.mark.parametrize(("scheme", "levels"), [("int8", 127), ("int4", 7), ("int2", 1)])
def test_its_compressed_update_is_within_a_step(member, in_python, scheme, levels):
    server = Server(1, strategy="fedavg", compress=scheme)
    member(server.address)
    server.history()
    change = in_python("--strategy fedavg", 1) - weights("net.msl")
    sent = weights("server.msl") - weights("net.msl")
    assert 0 < np.abs(sent - change).max() <= 1.001 * np.abs(change).max() / levels
    assert sent @ change == pytest.approx(change @ change, rel=0.2)


def test_what_stops_it_is_named(member):
    server = Server(1, rounds=8)
    make_keys("keys", ["unknown"])
    make_keys("elsewhere", ["c0"])
    network(hidden=8).save("other.msl")
    assert "does not know this key" in member(server.address, "keys/unknown.key")
    assert "is not the one that made this key" in member(server.address, "elsewhere/c0.key")
    assert "not a client's key file" in member(server.address, "keys/server.pem")
    assert "not those of the server's" in member(server.address, model="other.msl")
    server.logged("rejected the update of 'c0': this model's trainable weights")
    assert "CancellationException" in member(server.address, cancel_at=["Joined"])
    server.history(*server.clients("c0"))
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        assert "cannot reach" in member(f"127.0.0.1:{silent.getsockname()[1]}", patience=0)


def test_a_secure_round_goes_on_without_it(member):
    server = Server(4, secure=True)
    others = server.clients("c1", "c2", "c3")
    assert "cannot join rounds with secure aggregation" in member(server.address)
    assert server.history(*others)[0]["counted"] == 3
