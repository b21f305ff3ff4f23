"""Learning on the device: makes models trainable, and tunes them on local samples."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mslite.learning.attacks import Attack
    from mslite.learning.finetuning import finetune
    from mslite.learning.local import add_samples
    from mslite.learning.stepping import Privacy

__all__ = ["Attack", "Privacy", "add_samples", "finetune"]
_HOMES = dict(zip(__all__, ["attacks", "stepping", "local", "finetuning"], strict=True))


def __getattr__(name: str) -> Any:
    # Attacks need the converter, which a client that only adds samples should not pay for.
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module '{__name__}' has no attribute {name!r}")
