"""All that rounds need to go on, as one safetensors file that is replaced whole."""

import json
import os
from dataclasses import asdict, dataclass, field
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from mslite._files import PathLike, replacing
from mslite.errors import Error
from mslite.federated.compression import Vector
from mslite.federated.history import Round

_KEY = "mslite.federated"


@dataclass
class Checkpoint:
    """`origin` is what a later run must share with this one. `published` are the last weights that
    passed the gate, and `moments` are the server's optimizer's."""

    origin: dict[str, Any]
    weights: Vector
    published: Vector
    moments: dict[str, Vector] = field(default_factory=dict)
    history: list[Round] = field(default_factory=list)
    budget: dict[str, Any] | None = None

    def save(self, path: PathLike) -> None:
        facts = {"origin": self.origin, "budget": self.budget}
        text = json.dumps(facts | {"history": [asdict(x) for x in self.history]})
        vectors = {"weights": self.weights, "published": self.published, **self.moments}
        with replacing(path) as file:
            file.write(save(vectors, {_KEY: text}))


def resumed(fresh: Checkpoint, path: PathLike) -> Checkpoint:
    """What is stored at `path`, if anything is."""
    if not os.path.exists(path):
        return fresh
    remedy = "name another --checkpoint, or delete this one to start again"
    try:
        with safe_open(os.fspath(path), "np") as file:
            facts, names = json.loads(file.metadata()[_KEY]), file.keys()
            vectors = {name: file.get_tensor(name) for name in names}
        differing = [name for name, value in fresh.origin.items() if facts["origin"][name] != value]
        if differing:
            raise Error(f"the rounds in '{path}' had another {differing[0]}", remedy)
        history = [Round(**x) for x in facts["history"]]
        kinds = {(x.shape, x.dtype) for x in (*vectors.values(), fresh.weights)}
        if len(kinds) > 1 or not history:
            raise ValueError
        weights, published = vectors.pop("weights"), vectors.pop("published")
        return Checkpoint(fresh.origin, weights, published, vectors, history, facts["budget"])
    except (SafetensorError, OSError, KeyError, TypeError, ValueError):
        raise Error(f"'{path}' is no checkpoint of federated rounds", remedy) from None
