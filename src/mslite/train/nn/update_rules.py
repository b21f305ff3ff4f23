"""SGD, Adam and AdamW, with PyTorch's arithmetic and defaults."""

import math

from mslite.ir import operators as ops
from mslite.ir.terms import Term
from mslite.train.core.location import UsageError
from mslite.train.core.options import require_number
from mslite.train.nn.optimizer import Optimizer, Options, Params, Rate


class SGD(Optimizer):
    """Gradient descent, with optional momentum."""

    def __init__(
        self,
        params: Params,
        learning_rate: Rate = 1e-3,
        momentum: float = 0.0,
        *,
        nesterov: bool = False,
        weight_decay: float = 0.0,
        clip_norm: float | None = None,
        clip_value: float | None = None,
        accumulate: int = 1,
        shard: bool = False,
    ) -> None:
        options = {"momentum": momentum, "nesterov": nesterov, "weight_decay": weight_decay}
        super().__init__(params, learning_rate, options, clip_norm, clip_value, accumulate, shard)

    def _check(self, options: Options) -> None:
        require_number("momentum", options["momentum"])
        require_number("weight_decay", options["weight_decay"])
        if options["nesterov"] and not options["momentum"]:
            raise UsageError("nesterov needs a momentum above 0")

    def _state_names(self, options: Options) -> tuple[str, ...]:
        return ("velocity",) if options["momentum"] else ()

    def _update(
        self, w: Term, g: Term, state: dict[str, Term], rate: Term, step: Term, options: Options
    ) -> Term:
        if decay := options["weight_decay"]:
            g = g + w * decay
        if momentum := options["momentum"]:
            velocity = state["velocity"] = state["velocity"] * momentum + g
            g = g + velocity * momentum if options["nesterov"] else velocity
        return w - g * rate


class Adam(Optimizer):
    """Steps scaled by the gradient's running moments. Weight decay is added to the gradient."""

    _decouples_decay = False

    def __init__(
        self,
        params: Params,
        learning_rate: Rate = 1e-3,
        *,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        weight_decay: float | None = None,
        clip_norm: float | None = None,
        clip_value: float | None = None,
        accumulate: int = 1,
        shard: bool = False,
    ) -> None:
        if weight_decay is None:
            weight_decay = 0.01 if self._decouples_decay else 0.0
        options = {"beta1": beta1, "beta2": beta2, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, learning_rate, options, clip_norm, clip_value, accumulate, shard)

    def _check(self, options: Options) -> None:
        for name, value in options.items():
            require_number(name, value, below=1 if name.startswith("beta") else math.inf)

    def _state_names(self, options: Options) -> tuple[str, ...]:
        return "mean", "mean_square"

    def _update(
        self, w: Term, g: Term, state: dict[str, Term], rate: Term, step: Term, options: Options
    ) -> Term:
        beta1, beta2, decay = options["beta1"], options["beta2"], options["weight_decay"]
        if decay and self._decouples_decay:
            w = w * (1 - rate * decay)
        elif decay:
            g = g + w * decay
        state["mean"] = state["mean"] + (g - state["mean"]) * (1 - beta1)
        state["mean_square"] = state["mean_square"] * beta2 + g * (1 - beta2) * g
        # Both corrections go into the scalars, which leaves one division for each element.
        root = _bias_correction(beta2, step).apply(ops.Sqrt())
        size = rate * root / _bias_correction(beta1, step)
        return w - state["mean"] * size / (
            state["mean_square"].apply(ops.Sqrt()) + root * float(options["eps"])
        )


class AdamW(Adam):
    """Adam whose weight decay, 0.01 by default, shrinks the weights directly."""

    _decouples_decay = True


def _bias_correction(beta: float, step: Term) -> Term:
    """1 - beta ** step, without the cancellation."""
    return -(step * math.log(beta)).apply(ops.Expm1()) if beta else step.like(1)
