import pytest
from federated.task import network, write_task

import mslite.federated  # noqa: F401 (It turns Flower's telemetry off, before a test imports Flower.)


@pytest.fixture(scope="session")
def untrained():
    return network()


@pytest.fixture
def task(untrained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_task(untrained)


@pytest.fixture
def simulate(task, cli):
    def run(options="", rounds=4, model="net.msl", output="out.msl"):
        files = f"{model} --clients clients -o {output}"
        return cli(*f"federated simulate {files} --rounds {rounds} --threads 1 {options}".split())

    return run
