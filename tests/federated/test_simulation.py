"""`mslite federated simulate`, and with it the rounds that a server runs."""

import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
from federated.task import accuracy, network, weights, write_samples
from safetensors.numpy import load_file
from support.models import normal, onnx_model

import mslite
from mslite.federated import simulation
from mslite.federated.rounds import Rounds
from mslite.learning import add_samples
from mslite.lite import Trainer
from mslite.replay import record


def distance(a, b="net.msl"):
    return np.linalg.norm(weights(a) - weights(b))


@pytest.mark.parametrize("strategy", ["fedadam", "fedavg", "fedprox"])
def test_clients_learn_the_class_that_they_lack(simulate, cli, strategy):
    facts = simulate(f"--strategy {strategy} --validation test.npz --json", rounds=6).json
    assert accuracy("net.msl") < 0.6
    assert accuracy("out.msl") == pytest.approx(facts["accuracy"])
    assert facts["accuracy"] > 0.95
    assert cli("replay", "check", "out.msl").status == 0


def test_fedavg_is_the_mean_of_local_training_by_samples(simulate):
    shutil.rmtree("clients")
    Path("clients").mkdir()
    local, counts = [], (4, 12)  # One batch each, so the order of samples does not matter.
    for count in counts:
        write_samples(f"clients/{count}.npz", count, seed=count)
        with np.load(f"clients/{count}.npz") as own, Trainer("net.msl", 1) as trainer:
            trainer.add({"x": own["x"]}, own["label"])
            trainer.fit(3, 0.01)
            local.append(weights(trainer))
    assert simulate("--strategy fedavg --epochs 3 --lr 0.01", rounds=1).status == 0
    np.testing.assert_allclose(weights("out.msl"), np.average(local, 0, counts), atol=1e-4)


def test_clients_that_fit_their_samples_leave_the_model_nearly_as_it_is(simulate):
    simulate("--strategy fedavg", rounds=10, output="fitted.msl")
    simulate("--strategy fedavg", rounds=1, output="first.msl")
    simulate("--strategy fedavg", rounds=1, model="fitted.msl")
    assert distance("out.msl", "fitted.msl") < distance("first.msl") / 4


def test_a_trained_model_goes_no_faster_than_on_one_device(simulate):
    shutil.rmtree("clients")
    Path("clients").mkdir()
    write_samples("clients/only.npz", 12, seed=0)  # One batch, so its order does not matter.
    with Trainer("net.msl", 1) as trainer:
        samples = add_samples(trainer, "clients/only.npz")
        while trainer.evaluate().loss > 0.2:
            trainer.fit(1, 0.003)
        trainer.save("trained.msl")
        trainer.reset()
        trainer.fit(5, samples=samples)
        assert simulate("--strategy fedavg", rounds=1, model="trained.msl").status == 0
        np.testing.assert_allclose(weights("out.msl"), weights(trainer), atol=1e-4)


def test_fedprox_keeps_clients_near_the_server(simulate):
    simulate("--strategy fedavg", rounds=1, output="free.msl")
    simulate("--strategy fedprox --proximal 10", rounds=1)
    assert distance("out.msl") < distance("free.msl") / 2


@pytest.mark.parametrize(("scheme", "gain"), [("int8", 3.9), ("int4", 7.5), ("int2", 14)])
def test_compression_cuts_the_upload(simulate, scheme, gain):
    plain, small = simulate("--json").json, simulate(f"--compress {scheme} --json").json
    assert plain["upload_bytes"] == 4 * 5 * weights("net.msl").nbytes
    assert plain["upload_bytes"] > gain * small["upload_bytes"]
    assert accuracy("out.msl") > 0.95


@pytest.mark.parametrize("robust", ["trimmed", "median"])
def test_a_robust_aggregate_survives_the_client_that_ruins_the_mean(simulate, robust):
    write_samples("clients/poison.npz", 900, seed=7, shift=1)
    simulate(rounds=6, output="mean.msl")
    simulate(f"--aggregate {robust}", rounds=6)
    assert accuracy("mean.msl") < 0.1
    assert accuracy("out.msl") > 0.9


def test_a_fraction_draws_by_the_seed(simulate):
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        facts = simulate(f"--fraction 0.6 --seed {seed} --json", output=f"{name}.msl").json
        assert [x["asked"] for x in facts["history"][1:]] == [3] * 4
    assert distance("a.msl", "b.msl") == 0 < distance("a.msl", "c.msl")


@pytest.mark.parametrize("strategy", ["fedadam", "fedavg"])
def test_interrupted_rounds_resume_to_the_same_model(simulate, monkeypatch, strategy):
    options, play = f"--strategy {strategy} --fraction 0.6 --compress int4", Rounds._play

    def interrupted(self, *arguments):
        if self.done == 2:
            raise KeyboardInterrupt
        return play(self, *arguments)

    simulate(options, output="whole.msl")
    with monkeypatch.context() as patch:
        patch.setattr(Rounds, "_play", interrupted)
        assert simulate(f"{options} --checkpoint rounds").status == 130
    assert "Resuming after round 2" in simulate(f"{options} --checkpoint rounds").err
    assert Path("out.msl").read_bytes() == Path("whole.msl").read_bytes()


def test_a_checkpoint_of_other_rounds_is_refused_and_kept(simulate):
    simulate("--checkpoint rounds", rounds=1)
    stored = Path("rounds").read_bytes()
    network(hidden=8).save("other.msl")
    simulate("--checkpoint rounds", model="other.msl").assert_error("had another model")
    simulate("--checkpoint rounds --privacy 5").assert_error("had another choice of privacy")
    assert Path("rounds").read_bytes() == stored
    Path("rounds").write_bytes(stored[:-9])
    simulate("--checkpoint rounds").assert_error("is no checkpoint")


def test_a_checkpoint_of_the_first_version_resumes(simulate):
    stored = Path(__file__).with_name("v1")
    shutil.copy(stored.with_suffix(".rounds"), "rounds")
    model = shutil.copy(f"{stored}.msl", "v1.msl")
    assert simulate("--checkpoint rounds", rounds=2, model=model).status == 0
    np.testing.assert_array_equal(weights("out.msl"), load_file("rounds")["published"])
    result = simulate("--checkpoint rounds", rounds=3, model=model)
    assert (result.status, "Resuming after round 2" in result.err) == (0, True)


@pytest.mark.parametrize(
    ("options", "model", "reason"),
    [
        ("--validation test.npz", "good.msl", "worse on the 90 held-out samples"),
        ("--replay risky.replay", "good.msl", "high-risk samples"),
        ("", "guarded.msl", "high-risk samples"),
    ],
)
def test_rounds_that_spoil_the_model_write_none(simulate, cli, options, model, reason):
    simulate(output="good.msl")
    record("good.msl", "test.npz", tag="high-risk").save("risky.replay")
    embed = "--replay risky.replay --embed-replay --trainable all"
    assert cli(*f"convert good.msl -o guarded.msl {embed}".split()).status == 0
    assert simulate(f"{options} --lr 1e-6", rounds=1, model=model, output="same.msl").status == 0
    for i in range(5):
        write_samples(f"clients/c{i}.npz", 90, seed=i, shift=1)
    result = simulate(f"{options} --lr 0.2 --report report.html", rounds=2, model=model)
    result.assert_error(reason, status=1)
    assert not Path("out.msl").exists()
    assert reason in Path("report.html").read_text()


def test_the_gate_resamples_sounds_and_warns_of_a_set_that_guards_nothing(simulate, cli):
    graph = "(float[1, 1, 8, 9] x) => (float[1, 3] y) { a = Flatten(x) y = MatMul(a, w) }"
    audio = {"rate": 8000, "n_fft": 128, "hop_length": 64, "n_mels": 8, "length": 512}
    source = onnx_model(graph, w=normal(72, 3) / 9)
    mslite.convert(source, preprocess={"audio": audio}, trainable="all").save("net.msl")
    for i in range(5):
        np.savez(f"clients/c{i}.npz", x=normal(3, 512, seed=i) / 10, label=[0, 1, 2])
    Path("sounds").mkdir()
    soundfile.write("sounds/a.wav", normal(1024) / 10, 16000)
    cli("run", "net.msl", "sounds/a.wav", "-o", "y.npz")
    with np.load("y.npz") as answer:
        decision = int(answer["y"].argmax())
    for tag in "high-risk", "typical":
        record(lambda path: decision, "sounds", tag=tag).save("set.replay")
        result = simulate("--replay set.replay --lr 1e-6", rounds=1)
        assert (result.status, "guards nothing" in result.err) == (0, tag == "typical"), result.err


def test_the_report_has_curves_and_keeps_names_as_text(simulate):
    Path("clients/c0.npz").rename("clients/<script>.npz")
    simulate("--validation test.npz --max-norm 1e-9 --report report.html", rounds=2)
    page = Path("report.html").read_text()
    assert page.count("<svg") == 3
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "it missed its quorum of 2" in page


def test_a_client_with_unusable_samples_stops_nobody_else(simulate):
    Path("clients/broken.npz").write_bytes(b"PK")
    np.savez("clients/nan.npz", x=np.full((4, 16), np.nan, "f"), label=[0] * 4)
    Path("clients/__MACOSX").mkdir()
    for litter in ".DS_Store", "._c0.npz", "README.md":
        Path("clients", litter).touch()
    facts = simulate("--json").json
    assert (facts["clients"], sorted(facts["left_out"])) == (5, ["broken", "nan"])
    assert accuracy("out.msl") > 0.95
    simulate("--quorum 6").assert_error("Client 'broken'")


def test_clients_that_are_read_for_each_round_give_the_same_model(simulate, monkeypatch):
    simulate(output="resident.msl")
    monkeypatch.setattr(simulation, "_RESIDENT_BYTES", 10_000)
    simulate()
    assert distance("out.msl", "resident.msl") == 0


def test_memory_does_not_grow_with_the_clients_updates(simulate):
    network(hidden=2048).save("net.msl")
    peaks = []
    for count in 0, 10, 110:  # The first loads the modules.
        for i in range(count):
            write_samples(f"clients/more{i}.npz", 2, seed=i)
        tracemalloc.start()
        assert simulate("--epochs 1", rounds=1).status == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 5 * weights("net.msl").nbytes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--rounds 0", "--rounds must be above 0"),
        ("--lr nan", "--lr must be above 0"),
        ("--fraction 1.5", "at most 1,"),
        ("--quorum 6", "need 6 clients, but there are only 5"),
        ("--aggregate median --quorum 2", "--quorum of at least 3"),
        ("--noise 1", "give a budget with --privacy"),
        ("--privacy 1 --aggregate median", "counted for a mean"),
        ("--clients nowhere", "cannot list the clients in 'nowhere'"),
        ("-o net.msl", "would replace 'net.msl'"),
        ("-o clients/c1.npz", "would replace"),
        ("--checkpoint out.msl", "would replace 'out.msl'"),
        ("--replay test.npz", "replay set"),
    ],
)
def test_bad_options_are_named(simulate, options, message):
    simulate(options).assert_error(message)
    assert not Path("out.msl").exists()
