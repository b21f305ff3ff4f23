"""What happened in each round."""

from dataclasses import dataclass, field

from mslite._display import share_text
from mslite.federated.protocol import Update


@dataclass
class Round:
    """`loss` and `accuracy` are on the server's validation samples, after the round. The clients'
    are on their own samples, before it. `rejected` has reasons, by client. `skipped` says why the
    weights stayed as they were, and `gate` why they were not published."""

    number: int
    asked: int = 0
    counted: int = 0
    rejected: dict[str, str] = field(default_factory=dict)
    upload_bytes: int = 0
    client_loss: float | None = None
    client_accuracy: float | None = None
    loss: float | None = None
    accuracy: float | None = None
    epsilon: float | None = None
    skipped: str = ""
    gate: str = ""

    @property
    def is_published(self) -> bool:
        return self.number > 0 and not self.skipped and not self.gate

    def __str__(self) -> str:
        parts = [f"{self.counted} of {self.asked} clients"]
        for whose, loss, accuracy in (
            ("their", self.client_loss, self.client_accuracy),
            ("validation", self.loss, self.accuracy),
        ):
            if loss is not None:
                parts.append(f"{whose} loss {loss:.4g}")
                parts[-1] += "" if accuracy is None else f", accuracy {share_text(accuracy)}"
        parts += [] if self.epsilon is None else [f"epsilon {self.epsilon:.3g}"]
        parts += [f"skipped, as {self.skipped}"] * bool(self.skipped)
        parts += [f"not published, as {self.gate}"] * bool(self.gate)
        return f"Round {self.number}: {'; '.join(parts)}"


class ClientScores:
    """The mean of what clients report, by their samples, without what cannot be true."""

    def __init__(self) -> None:
        self._sums, self._samples = {"loss": 0.0, "accuracy": 0.0}, {"loss": 0, "accuracy": 0}

    def add(self, update: Update) -> None:
        for name, value, most in ("loss", update.loss, 1e38), ("accuracy", update.accuracy, 1):
            if 0 <= value <= most:
                self._sums[name] += value * update.samples
                self._samples[name] += update.samples

    def mean(self, name: str) -> float | None:
        return self._sums[name] / self._samples[name] if self._samples[name] else None
