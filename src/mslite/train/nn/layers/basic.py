"""Dense layers, embeddings, dropout and reshaping."""

from typing import Any

from mslite.ir import dims
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Parameter, Tensor, wrap
from mslite.train.nn.layers.options import Layer, normal, weight_and_bias
from mslite.train.ops.network import arguments as check
from mslite.train.ops.network.basic import dense, drop, dropout, embedding, padding_row


class Dense(Layer):
    """`x @ weight.T + bias`, along the last axis."""

    def __init__(self, in_features: int, out_features: int, has_bias: bool = True) -> None:
        self.in_features = check.whole(in_features, "in_features")
        self.out_features = check.whole(out_features, "out_features")
        shape = self.out_features, self.in_features
        self.weight, self.bias = weight_and_bias(shape, self.out_features, has_bias)

    def construct(self, x: Tensor) -> Tensor:
        return dense(x, self.weight, self.bias)


class Embedding(Layer):
    """A table of vectors. The one at `padding_idx` starts as zeros and gets no gradient."""

    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None
    ) -> None:
        self.num_embeddings = check.whole(num_embeddings, "num_embeddings")
        self.embedding_dim = check.whole(embedding_dim, "embedding_dim")
        self.padding_idx = (
            None if padding_idx is None else padding_row(padding_idx, self.num_embeddings)
        )
        self.weight = normal(self.num_embeddings, self.embedding_dim)
        if self.padding_idx is not None:
            table = self.weight.numpy()
            table[self.padding_idx] = 0
            self.weight = Parameter(table)

    def construct(self, indices: Tensor) -> Tensor:
        return embedding(indices, self.weight, self.padding_idx)


class Dropout(Layer):
    """In training, zeroes each element with probability `p` and scales the others up."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = check.number(p, "p", 0, 1)

    def construct(self, x: Tensor) -> Tensor:
        return dropout(x, self.p, self.training)


class Dropout2d(Dropout):
    """Dropout of whole channels."""

    def construct(self, x: Tensor) -> Tensor:
        y = check.floats(x, "Dropout2d")
        y = check.shaped(y, "Dropout2d", "an input", "batch", "channels", "height", "width")
        return wrap(drop(y, self.p, (*y.shape[:2], 1, 1)) if self.training else y)


class Flatten(Layer):
    """Merges the axes from `start_dim` to `end_dim`: by default, all but the batch."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim = check.axis(start_dim, "start_dim")
        self.end_dim = check.axis(end_dim, "end_dim")

    def construct(self, x: Tensor) -> Tensor:
        y = check.operand(x, "Flatten")
        first, last = (axis + y.rank * (axis < 0) for axis in (self.start_dim, self.end_dim))
        if not 0 <= first <= last < y.rank:
            raise UsageError(
                f"Flatten expects axes from {self.start_dim} to {self.end_dim}, but got {y.shape}"
            )
        merged = dims.product(y.shape[first : last + 1])
        return wrap(y.reshape(*y.shape[:first], merged, *y.shape[last + 1 :]))


class Identity(Layer):
    """Gives back its input."""

    def construct(self, x: Any) -> Any:
        return x
