"""The steps of multi-head attention, on tensors that are [batch, heads, tokens, features]."""

from itertools import pairwise

from mslite._dtypes import DType
from mslite.converter.lowering.indexing import positions, scatter_nd
from mslite.ir import operators as ops
from mslite.ir.dims import Dim
from mslite.ir.terms import Term, join, size_term


def places_of(like: Term, size: Dim, trailing_axes: int = 0) -> Term:
    return Term(like.build, positions(like.build, size, trailing_axes))


def pick(x: Term, axis: int, index: int) -> Term:
    return x.take(Term(x.build, x.build.constant(index, DType.INT64)), axis)


def split_last(x: Term, widths: list[Dim]) -> list[Term]:
    edges = pairwise(sum(widths[:count]) for count in range(len(widths) + 1))
    return [x.slice(x.rank - 1, start, stop) for start, stop in edges]


def split_heads(x: Term, heads: int) -> Term:
    batch, tokens, width = x.shape
    return x.reshape(batch, tokens, heads, width // heads).transpose(0, 2, 1, 3)


def merge_heads(x: Term) -> Term:
    batch, heads, tokens, features = x.shape
    return x.transpose(0, 2, 1, 3).reshape(batch, tokens, heads * features)


def expand(x: Term, *shape: Dim) -> Term:
    return x.apply(ops.Expand(), Term(x.build, x.build.sizes(shape)))


def attend(q: Term, k: Term, v: Term, mask: Term | None, scale: float) -> Term:
    masks = [Term(q.build, q.build.with_rank(mask.value, 4))] if mask else []
    return q.apply(ops.Attention(scale=scale), k, v, *masks)


def attend_capped(
    q: Term, k: Term, v: Term, mask: Term, scale: float, cap: float, sink: Term | None
) -> Term:
    """Scores are squashed to within `cap`, if it is not 0. `sink` scores a key with no value."""
    scores = q.apply(ops.MatMul(transpose_b=True), k) * scale
    scores = ((scores / cap).apply(ops.Tanh()) * cap if cap else scores) + mask
    *rows, keys = scores.shape
    if sink:
        scores = join([scores, expand(sink, *rows, 1)], 3)
    return scores.apply(ops.Softmax()).slice(3, 0, keys).apply(ops.MatMul(), v)


def stack_groups(x: Term, group: int, queries: Dim) -> Term:
    """Each `group` heads as one head with more queries, so that shared keys need no copies."""
    batch, heads, _, last = x.shape
    shared = heads if heads == 1 else heads // group
    x = x.reshape(batch, shared, 1 if heads == 1 else group, x.shape[2], last)
    return expand(x, 1, 1, group, queries, 1).reshape(batch, shared, group * queries, last)


def write_cache(cache: Term | None, new: Term, places: Term, length: Term) -> Term:
    """The cache, grown to at least `length` tokens, with `new` at `places` [batch, tokens]."""
    build, (batch, heads, tokens, _) = new.build, new.shape
    cache = cache or new.slice(2, 0, 0)
    growth = (length - size_term(build, cache.shape[2])).at_least(0)
    pads = join([Term(build, build.sizes([0] * 6)), growth, size_term(build, 0)], 0)
    grown = cache.apply(ops.Pad(), pads, 0)
    rows = expand(places.reshape(places.shape[0], 1, tokens, 1), batch, heads, tokens, 1)
    return Term(build, scatter_nd(build, grown.value, rows.value, new.value, batch_axes=2))


def rotate(x: Term, cos: Term, sin: Term, places: Term, interleaved: bool) -> Term:
    """Turn the first features of `x`, in pairs. `places` is [batch or 1, tokens]."""
    half, (*outer, features) = cos.shape[1], x.shape
    places = places.reshape(places.shape[0], 1, places.shape[1])
    cos, sin = cos.take(places), sin.take(places)
    rest = [x.slice(3, 2 * half, features)] if features != 2 * half else []
    if interleaved:
        pairs = x.slice(3, 0, 2 * half).reshape(*outer, half, 2)
        a, b = pick(pairs, 4, 0), pick(pairs, 4, 1)
    else:
        a, b = split_last(x, [half, half])
    turned = [a * cos - b * sin, a * sin + b * cos]
    if interleaved:
        turned = [join([y.reshape(*outer, half, 1) for y in turned], 4).reshape(*outer, 2 * half)]
    return join(turned + rest, 3).reshape(*outer, features)
