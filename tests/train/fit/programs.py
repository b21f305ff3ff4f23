"""Training scripts for the tests that need whole processes: programs.py NAME FOLDER [ARGUMENT]"""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np

import mslite
from mslite import train
from mslite.train import data, nn, ops, parallel


def weights_of(net):
    return {name: x.numpy().tolist() for name, x in net.parameters_dict().items()}


def everything(folder, kill_at=0):
    """Uses every kind of state. Only a fresh run is seeded: a resumed one must need no seed."""
    if not (folder / "checkpoint.safetensors").exists():
        train.set_seed(3)
    rng = np.random.default_rng(0)
    samples = data.Dataset.from_arrays(rng.integers(0, 256, (20, 6, 6, 3), "u1"), np.arange(20) % 3)
    samples = samples.map(data.RandomHorizontalFlip(), data.RandomCrop(5), data.ToTensor())
    net = nn.SequentialCell(
        nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(0.3), nn.Flatten(), nn.Dense(36, 3)
    )
    rate = nn.WarmUp(nn.CosineDecay(0.05, 5), 2, start=0.01)
    optimizer = nn.AdamW(net.trainable_params(), rate, accumulate=3, clip_norm=1)

    class Killer(train.Callback):
        def on_step_end(self, run):
            if run.step == int(kill_at):
                os.kill(os.getpid(), signal.SIGKILL)

    history = train.Model(net, nn.CrossEntropyLoss(), optimizer, "accuracy").fit(
        samples.shuffle().batch(4).prefetch(),
        epochs=3,
        callbacks=Killer(),
        checkpoint=folder,
        checkpoint_every=4,
    )
    return {"history": history, "weights": weights_of(net)}


def table(count):
    rng = np.random.default_rng(0)
    return rng.normal(size=(count, 4)).astype(np.float32), rng.integers(0, 3, count)


def classifier(shard=False, seed=5):
    train.set_seed(seed + parallel.rank())  # Only that of rank 0 may count.
    net = nn.SequentialCell(nn.Dense(4, 8), nn.Tanh(), nn.Dense(8, 3))
    optimizer = nn.Adam(net.trainable_params(), 0.02, eps=0.01, clip_norm=0.5, shard=shard)
    return train.Model(net, nn.CrossEntropyLoss(), optimizer, "accuracy")


def same_for_any_ranks(folder):
    """On two ranks, 17 samples leave one without a last batch, and 19 give them unequal ones."""
    results, size = {}, 8 // parallel.size()
    for count, shard in (17, False), (19, True):
        model = classifier(shard)
        place = folder / str(count)
        options = {
            "batch_size": size,
            "validation": table(9),
            "checkpoint": place,
            "log_dir": place,
        }
        history = model.fit(table(count), epochs=2, **options)
        results[str(count)] = history | weights_of(model.network)

    model = classifier(shard=True)
    net, optimizer, loss = model.network, model.optimizer, nn.CrossEntropyLoss()
    parallel.broadcast(net)
    gradients_of = train.jit(train.grad(lambda x, y: loss(net(x), y), None, optimizer.parameters))
    for x, y in (
        data.Dataset.from_arrays(*table(19)).batch(size).shard(parallel.size(), parallel.rank())
    ):
        optimizer(parallel.average(gradients_of(x, y), weight=len(x)))
    return results | {"own loop": weights_of(net)}


def on_two_ranks(folder):
    results = {"same": same_for_any_ranks(folder)}
    for epochs in 1, 2:
        model = classifier(shard=True, seed=4 + epochs)
        model.fit(table(19), epochs=epochs, batch_size=4, checkpoint=folder / "resumed")
    results["resumed"] = weights_of(model.network)
    results["state"] = sum(x.size for m in model.optimizer._members for x in m.state.values())

    class Noisy(nn.Cell):
        def __init__(self):
            self.norm, self.drawn = nn.BatchNorm1d(4), train.Parameter(0.0)

        def construct(self, x):
            return self.norm(x).mean() + self.drawn * ops.rand(())

    net = Noisy()
    train.set_seed(0)
    train.Model(net, optimizer=nn.SGD([net.drawn], 1)).fit(table(8)[0])
    train.set_seed(0)
    results["noisy"] = weights_of(net) | {"first draw": float(ops.rand(()))}

    class Faulty(train.Callback):
        def on_step_end(self, run):
            if parallel.rank() == 1:
                raise KeyError("a fault")

    x, y = table(8)
    spoiled = np.where(np.arange(8)[:, None] == 5, np.nan, x)
    for name, inputs, callbacks in [
        ("nan", spoiled, []),
        ("fault", x, [Faulty()]),
        ("other data", x + parallel.rank(), []),
    ]:
        try:
            model.fit((inputs, y), batch_size=4, shuffle=False, callbacks=callbacks)
        except (mslite.Error, KeyError) as error:
            results[name] = str(error)
    results["threads"] = train.core.program._share
    return results


def crash_on_rank_one(folder, when):
    if when == "late":
        parallel.barrier()
    if os.environ["PMI_RANK"] == "1":
        raise KeyError("a fault")
    parallel.barrier()


if __name__ == "__main__":
    name, folder, *arguments = sys.argv[1:]
    result = globals()[name](Path(folder), *arguments)
    assert ("mpi4py" in sys.modules) == (parallel.size() > 1)
    Path(folder, f"{parallel.rank()}.json").write_text(json.dumps(result))
