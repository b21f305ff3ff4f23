"""Losses as cells of a prediction and a target. Each is a function of `ops`, with its options."""

from __future__ import annotations

import numpy as np

from mslite.train.core.tensor import Tensor, TensorLike
from mslite.train.nn.layers.options import Layer
from mslite.train.ops.network import arguments as check
from mslite.train.ops.network import losses


class _Loss(Layer):
    def __init__(self, reduction: str = "mean") -> None:
        self.reduction = check.choice(reduction, "reduction", losses.REDUCTIONS)


class CrossEntropyLoss(_Loss):
    """For logits (batch, classes, ...), and class indices or probabilities."""

    def __init__(
        self,
        weight: TensorLike | None = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(reduction)
        self.weight = _factors(weight)
        self.ignore_index = check.whole(ignore_index, "ignore_index", -(2**63))
        self.label_smoothing = check.number(label_smoothing, "label_smoothing", 0, 1)

    def construct(self, logits: Tensor, target: Tensor) -> Tensor:
        return losses.cross_entropy(
            logits,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )


class NLLLoss(_Loss):
    """For log-probabilities (batch, classes, ...), and class indices."""

    def __init__(
        self, weight: TensorLike | None = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction)
        self.weight = _factors(weight)
        self.ignore_index = check.whole(ignore_index, "ignore_index", -(2**63))

    def construct(self, log_probabilities: Tensor, target: Tensor) -> Tensor:
        return losses.nll_loss(
            log_probabilities,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
        )


class MSELoss(_Loss):
    """The squared difference."""

    def construct(self, prediction: Tensor, target: Tensor) -> Tensor:
        return losses.mse_loss(prediction, target, reduction=self.reduction)


class L1Loss(_Loss):
    """The absolute difference."""

    def construct(self, prediction: Tensor, target: Tensor) -> Tensor:
        return losses.l1_loss(prediction, target, reduction=self.reduction)


class HuberLoss(_Loss):
    """Half the squared difference up to `delta`, and a straight line beyond."""

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction)
        self.delta = check.number(delta, "delta", 0)

    def construct(self, prediction: Tensor, target: Tensor) -> Tensor:
        return losses.huber_loss(prediction, target, reduction=self.reduction, delta=self.delta)


class SmoothL1Loss(_Loss):
    """`HuberLoss` divided by its `delta`, which is `beta`."""

    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__(reduction)
        self.beta = check.number(beta, "beta", 0)

    def construct(self, prediction: Tensor, target: Tensor) -> Tensor:
        return losses.smooth_l1_loss(prediction, target, reduction=self.reduction, beta=self.beta)


class BCELoss(_Loss):
    """Binary cross-entropy of probabilities. `BCEWithLogitsLoss` is more accurate."""

    def __init__(self, weight: TensorLike | None = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.weight = _factors(weight)

    def construct(self, probabilities: Tensor, target: Tensor) -> Tensor:
        return losses.binary_cross_entropy(
            probabilities, target, self.weight, reduction=self.reduction
        )


class BCEWithLogitsLoss(_Loss):
    """Binary cross-entropy of the sigmoid. `pos_weight` scales the loss of positive targets."""

    def __init__(
        self,
        weight: TensorLike | None = None,
        *,
        reduction: str = "mean",
        pos_weight: TensorLike | None = None,
    ) -> None:
        super().__init__(reduction)
        self.weight, self.pos_weight = _factors(weight), _factors(pos_weight)

    def construct(self, logits: Tensor, target: Tensor) -> Tensor:
        return losses.binary_cross_entropy_with_logits(
            logits, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )


class KLDivLoss(Layer):
    """For log-probabilities and probabilities. The reduction "batchmean" gives the divergence."""

    def __init__(self, reduction: str = "mean", *, log_target: bool = False) -> None:
        self.reduction = check.choice(reduction, "reduction", losses.DIVERGENCE_REDUCTIONS)
        self.log_target = check.flag(log_target, "log_target")

    def construct(self, log_probabilities: Tensor, target: Tensor) -> Tensor:
        return losses.kl_div(
            log_probabilities, target, reduction=self.reduction, log_target=self.log_target
        )


def _factors(weight: TensorLike | None) -> Tensor | None:
    return None if weight is None else Tensor(weight, np.float32)
