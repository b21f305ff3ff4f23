"""Users' images have their channels first, and the graph's windows take them last."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.dims import Dim
from mslite.ir.terms import Term
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, TensorLike, wrap
from mslite.train.ops._promotion import widened
from mslite.train.ops.network import arguments as check

Padding = check.Sizes | str
AXIS_NAMES = {1: ["length"], 2: ["height", "width"], 3: ["depth", "height", "width"]}


@dataclass(frozen=True)
class Images:
    """`pixels` is [batch, *spatial, channels]. The transposes between two layers cancel."""

    pixels: Term
    has_batch: bool
    dtype: DType

    @staticmethod
    def of(x: TensorLike, who: str, rank: int, channels: Dim | str = "channels") -> "Images":
        given, expected = check.floats(x, who), ["batch", channels, *AXIS_NAMES[rank]]
        has_batch = given.rank != rank + 1
        if not check.fits(given.shape, expected if has_batch else expected[1:]):
            remedy = None
            if not has_batch and channels == 1:
                remedy = "add an axis for the channel, with x[:, None]"
            elif given.rank == rank + 2 and given.shape[-1] == channels:
                remedy = (
                    f"put the channels first, with x.transpose{0, rank + 1, *range(1, rank + 1)}"
                )
            raise check.mismatch(who, "an input", expected, given, remedy)
        batch = given if has_batch else given.reshape(1, *given.shape)
        return Images(batch.move(1, rank + 1), has_batch, given.dtype)

    @property
    def spatial(self) -> tuple[Dim, ...]:
        return self.pixels.shape[1:-1]

    def restore(self, y: Term) -> Tensor:
        """A result in the layout and the type that the input came in."""
        y = y.move(y.rank - 1, 1).cast(self.dtype)
        return wrap(y if self.has_batch else y.reshape(*y.shape[1:]))

    def require_room(
        self, who: str, window: ops.Window, kernel: Sequence[Dim], spare: bool = False
    ) -> None:
        """With `spare`, a window may overhang by less than a stride."""
        for axis, (size, cells) in enumerate(zip(self.spatial, kernel, strict=True)):
            reach = (cells - 1) * window.dilations[axis] + 1 - spare * (window.strides[axis] - 1)
            least = reach - sum(window.pads[axis :: len(kernel)])
            is_padded = window.padding != ops.Padding.EXPLICIT
            if not is_padded and isinstance(size, int) and isinstance(least, int) and size < least:
                raise UsageError(
                    f"{who} expects a {AXIS_NAMES[len(kernel)][axis]} of at least {least} for its "
                    f"window of {tuple(kernel)}, but the input's sizes are {self.spatial}",
                    "add padding, or shrink the input less in the layers before",
                )


def window(
    kernel: Sequence[Dim], stride: check.Sizes, padding: Padding, dilation: check.Sizes
) -> dict[str, Any]:
    """The attributes of a `Window`, from a layer's options."""
    rank = len(kernel)
    strides, dilations = (
        check.sizes(stride, "stride", rank),
        check.sizes(dilation, "dilation", rank),
    )
    pads, mode = (0,) * (2 * rank), ops.Padding.EXPLICIT
    if not isinstance(padding, str):
        pads = check.sizes(padding, "padding", rank, 0) * 2
    elif check.choice(padding, "padding", ["same", "valid"]) == "same":
        totals: list[Any] = [(n - 1) * d for n, d in zip(kernel, dilations, strict=True)]
        if max(strides) == 1 and all(isinstance(total, int) for total in totals):
            pads = (*(total // 2 for total in totals), *(total - total // 2 for total in totals))
        else:
            mode = ops.Padding.SAME_UPPER
    return {"strides": strides, "dilations": dilations, "pads": pads, "padding": mode}


def in_float32(x: Term, who: str) -> Term:
    """An operand of a window. Rounding float64 unasked would spoil finite differences."""
    if x.dtype == DType.FLOAT64:
        raise UsageError(
            f"{who} computes in float32, and takes no float64", "use astype('float32')"
        )
    return widened(x)
