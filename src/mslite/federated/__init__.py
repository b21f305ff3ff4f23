"""Federated rounds on Flower. Importing this first keeps Flower from contacting anybody."""

import importlib.util
import logging
import os
import warnings
from importlib import metadata

from mslite.errors import Error

_FLOWER = "1.42"  # The server uses its internal classes, which other releases move.

if not importlib.util.find_spec("flwr") or not metadata.version("flwr").startswith(f"{_FLOWER}."):
    raise Error(
        f"federated learning needs Flower {_FLOWER}",
        'install the extra: pip install ".[federated]"',
    )

os.environ.update(
    FLWR_TELEMETRY_ENABLED="0",
    FLWR_DISABLE_UPDATE_CHECK="1",
    FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION="1",
)
with warnings.catch_warnings():  # Its command line's library uses names that click is retiring.
    warnings.simplefilter("ignore", DeprecationWarning)
    importlib.import_module("flwr.app")
# Flower logs every request, and what matters of that is reported here with the client's name.
logging.getLogger("flwr").disabled = not os.environ.get("FLWR_LOG_LEVEL")
