"""mslite converts a trained model, checks that it still gives the same answers, and runs it."""

from typing import TYPE_CHECKING, Any

from mslite.errors import CheckError, Error

if TYPE_CHECKING:
    from mslite.converter import convert, register_operator

__all__ = ["CheckError", "Error", "convert", "register_operator"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # The converter loads onnx, which an app that only runs models should not pay for.
    if name in ("convert", "register_operator"):
        from mslite import converter

        return getattr(converter, name)
    raise AttributeError(f"module 'mslite' has no attribute {name!r}")
