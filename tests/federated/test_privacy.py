"""Differentially private rounds, and secure aggregation."""

import dp_accounting
import numpy as np
import pytest
from federated.task import accuracy, weights

from mslite.federated import simulation
from mslite.federated.aggregation import PrivateMean
from mslite.federated.protocol import failure


def test_the_epsilon_is_dp_accountings(simulate):
    spent = simulate("--privacy 3 --fraction 0.5 --json").json["privacy"]
    accountant = dp_accounting.rdp.RdpAccountant(range(2, 64))
    step = dp_accounting.PoissonSampledDpEvent(0.5, dp_accounting.GaussianDpEvent(spent["noise"]))
    assert spent["epsilon"] == pytest.approx(accountant.compose(step, 4).get_epsilon(1e-5))
    assert 2.9 < spent["epsilon"] <= 3


def test_rounds_stop_when_the_budget_is_spent_and_a_restart_does_not_renew_it(simulate):
    for _ in range(2):
        result = simulate("--privacy 4 --noise 2 --checkpoint rounds --json", rounds=50)
        assert result.json["rounds"] == 2
        assert "budget is spent after round 2" in result.err
        assert result.json["history"][1]["client_loss"] is None
    simulate("--privacy 0.1 --noise 1").assert_error("does not cover one round")


def test_the_weights_get_fresh_noise_of_the_stated_size(simulate):
    options, changes = "--strategy fedavg --privacy 1 --noise 50 --clip 0.2", []
    for _ in range(2):
        simulate(options, rounds=1)
        changes.append(weights("out.msl") - weights("net.msl"))
    assert np.std(changes) == pytest.approx(50 * 0.2 / 5, rel=0.12)  # Six standard errors.
    assert abs(np.corrcoef(changes)[0, 1]) < 0.25


def test_no_client_moves_a_private_mean_by_more_than_the_clip():
    mean = PrivateMean(2, clip=1, noise=1e-9, expected=4)
    mean.add(np.float32([300, 400]), samples=10**6)
    mean.add(np.float32([0.1, 0]), samples=1)
    np.testing.assert_allclose(mean.result(), [0.7 / 4, 0.8 / 4], rtol=1e-5)


def test_private_rounds_learn_with_a_wide_budget(simulate):
    assert simulate("--privacy 2000", rounds=8).status == 0
    assert accuracy("out.msl") > 0.9


def test_a_secure_round_gives_the_plain_mean_though_each_update_is_masked(simulate, monkeypatch):
    answer, uploads = simulation.answer, []

    def watched(*arguments):
        reply = answer(*arguments)
        for record in reply.content.config_records.values():
            uploads.extend(record.get("masked_params", []))
        assert not any(map(len, reply.content.array_records.values()))
        return reply

    simulate(rounds=1, output="plain.msl")
    monkeypatch.setattr(simulation, "answer", watched)
    assert simulate("--secure", rounds=1).status == 0
    np.testing.assert_allclose(weights("out.msl"), weights("plain.msl"), atol=1e-4)
    vectors = [x for x in uploads if len(x) > 1000]
    assert len(vectors) == 5
    for vector in vectors:  # Unmasked, they would all lie near 2^29.
        assert np.frombuffer(vector[-800:], np.int64).std() > 2**40


@pytest.mark.parametrize("steps", [0, 1, 2])
def test_a_secure_round_survives_a_client_that_leaves(simulate, monkeypatch, tmp_path, steps):
    answer, asked = simulation.answer, []

    def leaving(message, *arguments):
        asked.append(node := message.metadata.dst_node_id)
        has_left = node == 6 and asked.count(node) > steps
        return failure("it left", message) if has_left else answer(message, *arguments)

    monkeypatch.setattr(simulation, "answer", leaving)
    assert simulate("--secure --json", rounds=1).json["history"][1]["rejected"] == {"c4": "it left"}
    (tmp_path / "clients/c4.npz").unlink()
    simulate(rounds=1, output="plain.msl")
    np.testing.assert_allclose(weights("out.msl"), weights("plain.msl"), atol=1e-4)


@pytest.mark.parametrize(
    "option", ["--aggregate median", "--compress int8", "--max-norm 1", "--privacy 8"]
)
def test_secure_rounds_refuse_what_needs_single_updates(simulate, option):
    simulate(f"--secure {option}").assert_error("needs single updates")
