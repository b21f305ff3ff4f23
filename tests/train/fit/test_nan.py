"""A NaN stops training, is traced to its origin, and leaves no mark."""

import numpy as np
import pytest

import mslite
from mslite import train
from mslite.train import Model, nn, ops


class Apply(nn.Cell):
    def __init__(self, function):
        self.function = function

    def construct(self, x):
        return self.function(x)


class Net(nn.Cell):
    """Gives what `first` and `second` make of its input, at least until it has learned."""

    def __init__(self, first=lambda x: x, second=lambda x: x):
        self.scale = train.Parameter(np.ones(2))
        self.first, self.second = Apply(first), Apply(second)
        self.tail = nn.SequentialCell(nn.BatchNorm1d(2), nn.Dropout(0.25), nn.Dense(2, 1))

    def construct(self, x):
        return self.tail(self.second(self.first(x * self.scale)))


def failure(net, spoiled=1.0, rate=1e-3, **options):
    """The message, once it is clear that the state is that from before the bad step."""
    train.set_seed(0)
    x = np.random.default_rng(0).uniform(1, 2, (16, 2)).astype(np.float32)
    x[9, 1] = spoiled
    optimizer = nn.SGD(net.trainable_params(), rate, 0.9, **options)
    states = []

    def state():
        held = *net.parameters_dict().values(), *optimizer._local_state()
        return [x.numpy().tobytes() for x in (*held, train.core.randomness.state)]

    class Keeper(train.Callback):
        def on_step_end(self, run):
            states.append(state())

        on_train_begin = on_step_end

    with pytest.raises(mslite.Error) as caught:
        Model(net, nn.MSELoss(), optimizer).fit(
            (x, x[::-1, :1]), epochs=9, batch_size=4, shuffle=False, callbacks=Keeper()
        )
    assert state() == states[-1]
    assert f"stopped at step {len(states)} " in str(caught.value)
    assert not net.training
    return str(caught.value)


def test_the_layer_is_named():
    message = failure(Net(second=ops.log), -1)
    assert (
        "step 3 (epoch 1, batch 3): the loss is NaN: it began as NaN in 'second' (Log)" in message
    )


def test_the_overflow_is_blamed_and_not_the_nan_that_follows():
    assert "began as infinity in 'first' (Exp)" in failure(Net(first=ops.exp), 200)


def test_masks_are_not_blamed():
    def masked(x):
        hidden = ops.where(x > 1000, ops.log(-train.stop_gradient(x)), x)
        return ops.exp(ops.where(x > 1000, x, -np.inf)) + hidden

    assert "in 'second' (Sqrt)" in failure(Net(masked, ops.sqrt), -1)


def test_bad_data_is_named():
    assert "the data holds NaN, in row 1 of the batch's array 0" in failure(Net(), np.nan)


@pytest.mark.parametrize("options", [{}, {"accumulate": 2}, {"clip_norm": 1}])
def test_a_bad_gradient_is_caught_in_its_own_step(options):
    message = failure(Net(second=ops.sqrt), 0, **options)
    assert "step 3 (epoch 1, batch 3): a gradient is" in message
    assert "in 'second'" in message


def test_weights_that_were_bad_from_the_start_are_named():
    net = Net()
    net.scale.assign([1, np.nan])
    assert "the weight 'scale' held NaN" in failure(net)


def test_weights_that_an_earlier_update_blew_up_are_named():
    message = failure(Net(), rate=1e30)
    assert "step 2 " in message
    assert "had grown to" in message


def test_a_bad_update_is_named():
    message = failure(Net(), rate=lambda step: 1e-3 / (2 - step))
    assert "step 3 " in message
    assert "the update would ruin the weight 'scale'" in message
