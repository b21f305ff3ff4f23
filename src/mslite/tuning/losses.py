"""How far a student's result is from its teacher's, whatever their scale."""

from mslite.ir import operators as ops
from mslite.ir.graph import Value
from mslite.ir.terms import Term

_WIDEST_LOGITS = 2.5  # Their standard deviation. Wider scores are scaled down to it.


def squared_error(y: Term, target: Term) -> tuple[Term, Term]:
    """The sum of squares, and that of the target about its mean, which says nothing."""
    error, axes = y - target, range(y.rank)
    spread = target if y.size == 1 else target - target.mean(*axes)
    return (error * error).sum(*axes).reshape(), (spread * spread).sum(*axes).reshape()


def may_be_logits(y: Value) -> bool:
    return y.rank == 2 and y.shape[1] != 1


def divergence(y: Term, target: Term) -> Term:
    """Kullback-Leibler, between softmaxes along the last axis.

    Squares alone treat a thousand classes alike, and can fall while the winner changes.
    """
    last = y.rank - 1
    centred = target - target.mean(last)
    scale = ((centred * centred).mean(last).apply(ops.Sqrt()) / _WIDEST_LOGITS).at_least(1)

    def log_softmax(x: Term) -> Term:
        x = x - x.reduce(ops.Reduction.MAX, last).apply(ops.StopGradient())
        return x - x.apply(ops.Exp()).sum(last).apply(ops.Log())

    found, wanted = log_softmax(y / scale), log_softmax(target / scale)
    return (wanted.apply(ops.Exp()) * (wanted - found)).sum(last).mean(*range(last)).reshape()
