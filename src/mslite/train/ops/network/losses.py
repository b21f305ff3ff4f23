"""Losses. `reduction` is "mean", "sum", or "none" for one loss for each element."""

from __future__ import annotations

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.terms import Term
from mslite.train.core.tensor import Tensor, TensorLike, wrap
from mslite.train.ops.network import arguments as check

REDUCTIONS = ("mean", "sum", "none")
DIVERGENCE_REDUCTIONS = (*REDUCTIONS, "batchmean")

# As in PyTorch, a certain and wrong answer costs this, and not infinity.
_LOG_OF_ZERO = -100
# The derivative of a logarithm overflows below this.
_TINY = 1e-37


def cross_entropy(
    logits: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`logits` are (batch, classes, ...). `target` holds class indices, or probabilities."""
    who, smoothing = "cross_entropy", check.number(label_smoothing, "label_smoothing", 0, 1)
    given, labels = check.floats(logits, who), check.operand(target, who)
    x, weights = _classes_last(who, given, weight)
    last = x.rank - 1
    # A shift cancels, and by the maximum it prevents overflow.
    shifted = x - x.reduce(ops.Reduction.MAX, last).apply(ops.StopGradient())
    log_total = shifted.apply(ops.Exp()).sum(last).apply(ops.Log())
    spread = smoothing / x.sizes(x.shape[last]).reshape().cast(x.dtype)

    def expectation(shares: Term) -> Term:
        shares = shares * weights if weights else shares
        return ((log_total - shifted) * shares).sum(last).reshape(*x.shape[:last])

    if labels.dtype.is_float and labels.rank == given.rank:
        shares = _alike(who, given, target).move(min(1, last), last)
        return _reduced(
            expectation(shares * (1 - smoothing) + spread if smoothing else shares), reduction
        )
    indices, counts = _labels(who, given, target, ignore_index)
    losses = log_total.reshape(*indices.shape) - _pick(shifted, indices)
    losses = losses * weights.take(indices) if weights else losses
    if smoothing:
        losses = losses * (1 - smoothing) + expectation(spread)
    return _reduced_by_class(losses, indices, counts, weights, reduction)


def nll_loss(
    log_probabilities: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """As `cross_entropy` with class indices, for what `log_softmax` gives."""
    given = check.floats(log_probabilities, "nll_loss")
    x, weights = _classes_last("nll_loss", given, weight)
    indices, counts = _labels("nll_loss", given, target, ignore_index)
    losses = -_pick(x, indices)
    losses = losses * weights.take(indices) if weights else losses
    return _reduced_by_class(losses, indices, counts, weights, reduction)


def mse_loss(prediction: TensorLike, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """The squared difference."""
    error = _difference("mse_loss", prediction, target)
    return _reduced(error * error, reduction)


def l1_loss(prediction: TensorLike, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """The absolute difference."""
    return _reduced(abs(_difference("l1_loss", prediction, target)), reduction)


def huber_loss(
    prediction: TensorLike, target: TensorLike, *, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    """Half the squared difference up to `delta`, and a straight line beyond."""
    error = _difference("huber_loss", prediction, target)
    return _reduced(_huber(error, check.number(delta, "delta", 0)), reduction)


def smooth_l1_loss(
    prediction: TensorLike, target: TensorLike, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """`huber_loss` divided by its `delta`, which is `beta`."""
    error, beta = _difference("smooth_l1_loss", prediction, target), check.number(beta, "beta", 0)
    return _reduced(_huber(error, beta) / beta if beta else abs(error), reduction)


def binary_cross_entropy(
    probabilities: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    *,
    reduction: str = "mean",
) -> Tensor:
    """For probabilities. `binary_cross_entropy_with_logits` is more accurate."""
    who = "binary_cross_entropy"
    p = check.refuse(
        check.floats(probabilities, who),
        lambda p: (p < 0).apply(ops.Or(), p > 1),
        f"{who} expects probabilities from 0 to 1, such as a sigmoid gives",
    )
    y = _alike(who, p, target)
    yes, no = (p.like(_LOG_OF_ZERO).where(q.equals(0), _log(q)) for q in (p, 1 - p))
    return _reduced(_weighted(who, (y - 1) * no - y * yes, weight), reduction)


def binary_cross_entropy_with_logits(
    logits: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    *,
    reduction: str = "mean",
    pos_weight: TensorLike | None = None,
) -> Tensor:
    """`binary_cross_entropy` of the sigmoid. `pos_weight` scales the loss of positive targets."""
    who = "binary_cross_entropy_with_logits"
    x = check.floats(logits, who)
    y = _alike(who, x, target)
    # Zero lies on one side in both parts, which gives the right slope there.
    above, below = x.unless(x < 0), x.where(x < 0, 0)
    tail = (below - above).apply(ops.Exp()).apply(ops.Log1p())
    losses = _weighted(who, y * (tail - below), pos_weight) + (1 - y) * (tail + above)
    return _reduced(_weighted(who, losses, weight), reduction)


def kl_div(
    log_probabilities: TensorLike,
    target: TensorLike,
    *,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """`target * (log(target) - log_probabilities)`. "batchmean" gives the divergence itself."""
    x = check.floats(log_probabilities, "kl_div")
    y = _alike("kl_div", x, target)
    p, log_p = (y.apply(ops.Exp()), y) if log_target else (y, _log(y))
    losses = p * (log_p - x).unless(p.equals(0))
    if check.choice(reduction, "reduction", DIVERGENCE_REDUCTIONS) != "batchmean":
        return _reduced(losses, reduction)
    return wrap(_total(losses) / x.sizes(dims.product(x.shape[:1])).reshape().cast(x.dtype))


def _alike(who: str, prediction: Term, target: TensorLike) -> Term:
    """Broadcasting (n, 1) against (n,) would compare every prediction with every target."""
    y = check.operand(target, who)
    if not check.fits(y.shape, prediction.shape):
        remedy = "reshape one to the other's shape" if y.size == prediction.size else None
        raise check.mismatch(who, "a target, like the prediction,", prediction.shape, y, remedy)
    return y.cast(prediction.dtype).conform(*prediction.shape)


def _difference(who: str, prediction: TensorLike, target: TensorLike) -> Term:
    x = check.floats(prediction, who)
    return x - _alike(who, x, target)


def _huber(error: Term, delta: float) -> Term:
    return (0.5 * error * error).where(abs(error) < delta, delta * (abs(error) - 0.5 * delta))


def _log(p: Term) -> Term:
    return p.like(_TINY).where((p >= 0) & (p < _TINY), p).apply(ops.Log())


def _weighted(who: str, losses: Term, weight: TensorLike | None) -> Term:
    if weight is None:
        return losses
    factors = check.operand(weight, who).cast(losses.dtype)
    if not check.broadcasts_to(factors.shape, losses.shape):
        raise check.mismatch(who, "weights that broadcast to a prediction", losses.shape, factors)
    return losses * factors


def _classes_last(who: str, x: Term, weight: TensorLike | None) -> tuple[Term, Term | None]:
    if not x.rank:
        raise check.mismatch(who, "a prediction", ["batch", "classes"], x)
    x = x.move(min(1, x.rank - 1), x.rank - 1)
    if weight is None:
        return x, None
    weights = check.operand(weight, who).cast(x.dtype)
    return x, check.shaped(weights, who, "class weights", x.shape[-1])


def _labels(who: str, x: Term, target: TensorLike, ignore_index: int) -> tuple[Term, Term]:
    """The class indices, with 0 for those that are ignored, and which ones count."""
    shape = list(x.shape)
    classes, given = shape.pop(min(1, x.rank - 1)), check.operand(target, who)
    if not check.fits(given.shape, shape):
        remedy = None
        if check.fits(given.shape, x.shape):
            remedy = "take the argmax of one-hot labels"
        elif check.fits(given.shape, x.shape[:-1]):
            remedy = "the classes must be axis 1: reshape to (-1, classes) and the labels to (-1,)"
        elif given.size == dims.product(shape):
            remedy = "reshape the labels"
        raise check.mismatch(who, f"for a prediction of {x.shape} labels", shape, given, remedy)
    labels = check.integers(target, who, "labels").cast(DType.INT64).conform(*shape)
    is_ignored = labels.equals(check.whole(ignore_index, "ignore_index", -(2**63)))
    end = x.sizes(classes).reshape()
    rule = f"{who} expects labels from 0 to {classes - 1}, for {classes} classes"
    indices = check.refuse(
        labels.unless(is_ignored), lambda i: (i < 0).apply(ops.Or(), i >= end), rule
    )
    return indices, is_ignored.apply(ops.Xor(), True)


def _pick(x: Term, indices: Term) -> Term:
    """One element from each row."""
    starts = x.positions(indices.size) * x.sizes(x.shape[-1])
    return x.reshape(x.size).take(starts.conform(*indices.shape) + indices)


def _total(x: Term) -> Term:
    return x.sum(*range(x.rank)).reshape()


def _reduced(losses: Term, reduction: str) -> Tensor:
    if check.choice(reduction, "reduction", REDUCTIONS) == "mean":
        return wrap(losses.mean(*range(losses.rank)).reshape())
    return wrap(_total(losses) if reduction == "sum" else losses)


def _reduced_by_class(
    losses: Term, indices: Term, counts: Term, weights: Term | None, reduction: str
) -> Tensor:
    """The mean is weighted, and over the labels that count."""
    losses = losses.where(counts, 0)
    if reduction != "mean":
        return _reduced(losses, reduction)
    shares = weights.take(indices).where(counts, 0) if weights else counts.cast(losses.dtype)
    return wrap(_total(losses) / _total(shares))
