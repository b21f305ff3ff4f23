"""mslite converts a trained model, checks that it still gives the same answers, and runs it."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from mslite.errors import CheckError, Error

if TYPE_CHECKING:
    from mslite.conversion import convert
    from mslite.converter import register_operator

__all__ = ["CheckError", "Error", "convert", "register_operator"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # The converter loads onnx, which an app that only runs models should not pay for.
    if home := {"convert": "conversion", "register_operator": "converter"}.get(name):
        if not find_spec(f"mslite.{home}"):
            raise Error("mslite-runtime has no converter", "install mslite in its place")
        return getattr(import_module(f"mslite.{home}"), name)
    raise AttributeError(f"module 'mslite' has no attribute {name!r}")
