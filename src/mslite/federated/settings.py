"""How rounds are run, and which choices go together."""

import math
from dataclasses import dataclass

from mslite.errors import Error
from mslite.federated.compression import BITS, FLOAT_BITS

_LEAST_FOR_HIDING = 3  # With two, no update is an outlier, and a sum gives each the other's.
_COUNTS = "rounds", "epochs", "quorum"
_AMOUNTS = (
    "lr",
    "server_lr",
    "fraction",
    "max_norm",
    "privacy",
    "delta",
    "noise",
    "clip",
)
_MOST = {"rounds": 10**6, "epochs": 10**6, "quorum": 10**9, "fraction": 1}


@dataclass(frozen=True)
class Settings:
    """The fields are the command's options. None is a default that depends on the others."""

    rounds: int
    epochs: int | None = None
    lr: float | None = None
    strategy: str = "fedadam"
    server_lr: float | None = None
    proximal: float | None = None
    aggregate: str = "mean"
    fraction: float = 1.0
    quorum: int | None = None
    compress: str | None = None
    max_norm: float | None = None
    privacy: float | None = None
    delta: float | None = None
    noise: float | None = None
    clip: float | None = None
    secure: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        for name in *_COUNTS, *_AMOUNTS:
            value, most = getattr(self, name), _MOST.get(name, 1e30)
            if value is not None and not 0 < value <= most:
                raise Error(f"{_flag(name)} must be above 0 and at most {most:,g}, not {value}")
        if not 0 <= (self.proximal or 0) <= 1e30:
            raise Error(f"--proximal must be 0 or more, and finite, not {self.proximal}")
        if not 0 <= self.seed < 2**32:
            raise Error(f"--seed must be from 0 to 2^32 - 1, not {self.seed}")
        self._check_combination()

    @property
    def bits(self) -> int:
        return BITS[self.compress] if self.compress else FLOAT_BITS

    def quorum_among(self, population: int) -> int:
        least = _LEAST_FOR_HIDING if self.secure or self.aggregate != "mean" else 1
        quorum = self.quorum or max(least, min(2, population))
        if quorum < least:
            raise Error(f"secure and robust aggregation need a --quorum of at least {least}")
        if quorum > population:
            raise Error(f"these rounds need {quorum} clients, but there are only {population}")
        return quorum

    def drawn_among(self, online: int, quorum: int) -> int:
        return min(online, max(quorum, math.ceil(round(self.fraction * online, 6))))

    def _check_combination(self) -> None:
        robust = f"--aggregate {self.aggregate}" * (self.aggregate != "mean")
        for name in "delta", "noise", "clip":
            if getattr(self, name) is not None and self.privacy is None:
                raise Error(f"{_flag(name)} is for private rounds", "give a budget with --privacy")
        if robust and self.privacy is not None:
            raise Error(f"the privacy budget is counted for a mean, not for {robust}")
        given = (_flag(x) for x in ("compress", "max_norm", "privacy") if getattr(self, x))
        if self.secure and (option := robust or next(given, "")):
            raise Error(
                f"{option} needs single updates, which --secure hides from the server",
                "leave out one of the two",
            )


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
