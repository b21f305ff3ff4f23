"""Adds up the shares of one value's gradient."""

from collections import defaultdict
from collections.abc import Iterator

from mslite._dtypes import DType
from mslite.ir.graph import Value
from mslite.ir.parts import Span, Taken
from mslite.ir.terms import Share, Term, join


class Sum:
    """Parts wait to be put together, or a tensor cut in n would cost n tensors of its size."""

    def __init__(self, of: Value) -> None:
        self._of = of
        self._whole: Term | None = None
        self._taken: defaultdict[int, list[Taken]] = defaultdict(list)
        self._spans: defaultdict[int, list[Span]] = defaultdict(list)

    def add(self, share: Share) -> None:
        if isinstance(share, Taken):
            self._taken[share.axis].append(share)
        elif isinstance(share, Span):
            self._spans[share.axis].append(share)
        else:
            share = share.cast(self._of.dtype).conform(*self._of.shape)
            self._whole = self._whole + share if self._whole else share

    def result(self) -> Term:
        while self._taken:
            self.add(self._scattered(*self._taken.popitem()))
        while self._spans:
            axis, spans = self._spans.popitem()
            for layer in _layers(spans):
                self.add(self._joined(axis, layer))
        assert self._whole
        return self._whole

    def _scattered(self, axis: int, parts: list[Taken]) -> Term:
        shape = self._of.shape
        rows = [p.dy.conform(*shape[:axis], p.indices.size, *shape[axis + 1 :]) for p in parts]
        places = [p.indices.cast(DType.INT64).reshape(p.indices.size) for p in parts]
        return join(rows, axis).put(join(places, 0), axis, shape[axis])

    def _joined(self, axis: int, spans: list[Span]) -> Term:
        stops = [0, *(span.stop for span in spans[:-1])]
        pieces = [s.dy.pad(axis, s.start - stop, 0) for s, stop in zip(spans, stops, strict=True)]
        return join(pieces, axis).pad(axis, 0, self._of.shape[axis] - spans[-1].stop)


def _layers(spans: list[Span]) -> Iterator[list[Span]]:
    """The spans in ordered lists, within which none overlap."""
    waiting = sorted(spans, key=lambda span: span.start)
    while waiting:
        (layer, candidates), waiting = (waiting[:1], waiting[1:]), []
        for span in candidates:
            (layer if span.start >= layer[-1].stop else waiting).append(span)
        yield layer
