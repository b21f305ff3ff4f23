"""A real server over TLS: good clients, bad ones, strangers, and processes that are killed."""

import os
import runpy
import socket
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import pytest
from federated.network import PATIENCE, Server, eventually, python_client
from federated.task import accuracy, network, weights
from flwr.app import ConfigRecord, Message, RecordDict

import mslite
from mslite.federated.keys import make_keys
from mslite.federated.protocol import Task, Update

pytestmark = pytest.mark.usefixtures("task")


def keep_clients(count):
    for path in sorted(Path("clients").iterdir())[count:]:
        path.unlink()


def idle_update(message):
    task = Task.of(message.content)
    return Update(task.round, task.layout, bytes(len(task.weights)), 1, 0.5, 0.5)


@contextmanager
def process(line):
    command = sys.executable, "-m", "mslite", "federated", *line.split()
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) as child:
        try:
            yield child
        finally:
            child.kill()


def read_until(child, start):
    return next(x for x in map(bytes.decode, child.stderr) if x.startswith(start)).strip()


@pytest.mark.parametrize("secure", [False, True])
def test_a_server_and_its_clients_end_where_a_simulation_does(simulate, secure):
    keep_clients(3)
    server = Server(3, secure=secure)
    history = server.history(*server.clients("c0", "c1", "c2", secure=secure))
    assert (history[0]["counted"], history[0]["rejected"]) == (3, {})
    simulate(rounds=1)
    np.testing.assert_allclose(weights("server.msl"), weights("out.msl"), atol=1e-4)
    np.testing.assert_array_equal(weights("c1.msl"), weights("server.msl"))


def test_bad_updates_are_rejected_and_logged_and_change_nothing(simulate):
    size = weights("net.msl").size
    faults = {
        "it holds NaN or infinity": {"change": np.full(size, np.nan, "f").tobytes()},
        "it has the wrong shape (40 bytes": {"change": bytes(40)},
        f"it has the wrong shape ({4 * size} bytes": {"layout": "another model's"},
        "it is for round 1": {"round": 1},
        "it is too large: its norm": {"change": np.full(size, 1e6, "f").tobytes()},
        "it is too large: 100": {"change": bytes(100_000)},
        "it claims -5 samples": {"samples": -5},
        "it has no proper 'change'": {"change": "text"},
    }
    server = Server(3, rounds=len(faults) + 1)
    good = server.clients("c0", "c1")
    with closing(server.connect("c2")) as bad:
        for changes in faults.values():
            message = eventually(bad.receive)
            content = replace(idle_update(message), **changes).content()
            with suppress(httpx.HTTPError):  # The longest is not even read.
                bad.send(Message(content, reply_to=message))
        many = RecordDict({str(i): ConfigRecord({"i": i}) for i in range(9)})
        with pytest.raises(httpx.HTTPStatusError):
            bad.send(Message(many, reply_to=eventually(bad.receive)))
    history = server.history(*good)
    for record, reason in zip(history, [*faults, "it cannot be read"], strict=True):
        assert record["counted"] == 2
        assert record["rejected"]["c2"].startswith(reason)
        server.logged(f"Round {record['number']}: rejected the update of 'c2': {reason}")
    keep_clients(2)
    simulate(rounds=len(history))
    np.testing.assert_allclose(weights("server.msl"), weights("out.msl"), atol=1e-5)


def test_a_late_client_does_not_stall_a_round_and_counts_in_the_next():
    server = Server(2, rounds=2, deadline=4, quorum=1)
    good = server.clients("c0")
    with closing(server.connect("c1")) as late:
        first = eventually(late.receive)
        second = eventually(late.receive)
        assert not late.send(Message(idle_update(first).content(), reply_to=first))
        assert late.send(Message(idle_update(second).content(), reply_to=second))
    history = server.history(*good)
    assert [x["counted"] for x in history] == [1, 2]
    assert history[0]["rejected"] == {"c1": "it missed the deadline"}
    server.logged("it is for round 1, and no longer awaited")


def test_a_round_without_its_quorum_changes_nothing_and_the_next_waits_for_one():
    server = Server(2, rounds=2)
    clients = server.clients("c0")
    with closing(server.connect("c1")) as leaving:
        start = Task.of(eventually(leaving.receive).content).weights
    server.logged("skipped, as it missed its quorum of 2")
    with closing(server.connect("c1")) as back:
        message = eventually(back.receive)
        assert Task.of(message.content).weights == start
        clients += server.clients("c1")  # As after a restart: it gets the task again.
        assert [x["counted"] for x in server.history(*clients)] == [1, 2]


def test_a_killed_client_does_not_stall_the_rounds():
    server = Server(2, rounds=2, deadline=2, quorum=1)
    with process(
        f"client net.msl clients/c1.npz --key keys/c1.key --server {server.address}"
    ) as c1:
        read_until(c1, "Joined")
    history = server.history(*server.clients("c0"))
    assert [(x["counted"], list(x["rejected"])) for x in history] == [(1, ["c1"])] * 2


def test_a_killed_server_resumes_and_its_clients_come_back(simulate):
    make_keys("keys", ["c0", "c1"])
    line = "server net.msl --keys keys --rounds 20 -o server.msl --listen "
    with process(line + "127.0.0.1:0") as first:
        address = read_until(first, "Listening on").split()[-1]
        clients = [python_client(name, address) for name in ("c0", "c1")]
        read_until(first, "Round 3:")
    assert accuracy("server.msl") > 0.6
    with process(line + address) as second:
        assert 3 <= int(read_until(second, "Resuming after round").split()[-1]) < 20
        assert second.wait(PATIENCE) == 0
    assert all(20 <= client.result(PATIENCE)["rounds"] <= 21 for client in clients)
    keep_clients(2)
    simulate(rounds=20)
    np.testing.assert_allclose(weights("c0.msl"), weights("out.msl"), atol=1e-5)


@pytest.mark.parametrize("change", [{"hidden": 8}, {"labels": ["ant", "bee", "cat"]}])
def test_strangers_and_other_models_are_refused(cli, change):
    server = Server(2, quorum=1)
    make_keys("keys", ["unknown"])
    make_keys("elsewhere", ["c0"])
    client = f"federated client net.msl test.npz --server {server.address} --key".split()
    cli(*client, "keys/unknown.key").assert_error("does not know this key")
    server.logged("Refused an unknown key from 127.0.0.1")
    cli(*client, "elsewhere/c0.key").assert_error("is not the one that made this key")
    network(**change).save("other.msl")
    (other,), good = server.clients("c1", model="other.msl"), server.clients("c0")
    with pytest.raises(mslite.Error, match="not those of the server's"):
        other.result(PATIENCE)
    assert server.history(*good)[0]["counted"] == 1


def test_a_public_key_without_its_private_one_is_refused():
    server = Server(1)
    key = Path("keys/c0.key").read_text().partition("-----BEGIN PRIVATE")[0]
    (stranger,) = make_keys("elsewhere", ["c0"])
    with closing(server.connect("c0")) as connection:
        (signer,) = connection._interceptors
        Path("mixed.key").write_text(key + stranger.read_text().partition("END PUBLIC KEY-----")[2])
        signer._private_key = mslite.federated.keys.read_client_key("mixed.key").private_key
        with pytest.raises(mslite.Error, match="refuses this client's signature"):
            connection.join()
        assert (
            connection._client.post(f"https://{server.address}/v1/control/login").status_code == 404
        )
        server.history(*server.clients("c0"))


def test_a_client_can_insist_on_secure_aggregation():
    server = Server(2, quorum=1)
    (wary,), good = server.clients("c1", secure=True), server.clients("c0")
    with pytest.raises(mslite.Error, match="without secure aggregation"):
        wary.result(PATIENCE)
    assert server.history(*good)[0]["counted"] == 1


def test_a_taken_port_and_an_absent_server_are_named(cli):
    make_keys("keys", ["c0"])
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        client = f"federated client net.msl test.npz --key keys/c0.key --server {address}"
        cli(*client.split(), "--patience", "0").assert_error(f"cannot reach {address}")
        taken.listen()
        server = f"federated server net.msl --keys keys --rounds 1 -o out.msl --listen {address}"
        cli(*server.split()).assert_error(f"cannot listen on {address}")


def test_keys_are_secret_and_never_replaced(cli):
    assert cli("federated", "keys", "keys", "a", "--json").json == {"keys": ["keys/a.key"]}
    assert {os.stat(f"keys/{x}").st_mode & 0o777 for x in ("a.key", "server.pem")} == {0o600}
    assert Path("keys/a.key").read_text().startswith("server: 127.0.0.1:9092\n")
    cli("federated", "keys", "keys", "a").assert_error("already a client 'a'")
    cli("federated", "keys", "keys", "../b").assert_error("cannot name a client")
    client = "federated", "client", "net.msl", "test.npz", "--key"
    cli(*client, "keys/server.pem").assert_error("is not a client's key file")


def test_flowers_telemetry_is_off_whatever_the_environment_says():
    code = "import mslite.federated.rounds, flwr.supercore.telemetry as t"
    code += "; print(t.FLWR_TELEMETRY_ENABLED)"
    environment = os.environ | {"FLWR_TELEMETRY_ENABLED": "yes"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == b"0\n"


@pytest.mark.parametrize(
    ("name", "answer"), [("util.find_spec", None), ("metadata.version", "1.20.0")]
)
def test_a_missing_flower_or_another_release_is_named(monkeypatch, name, answer):
    monkeypatch.setattr(f"importlib.{name}", lambda package: answer)
    with pytest.raises(mslite.Error, match=r"needs Flower 1\.42"):
        runpy.run_path(mslite.federated.__file__)
