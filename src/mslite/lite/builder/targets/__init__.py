"""A module for each family of systems. It has `NAMES`, and `build`, which gives files by path."""

import importlib
import pkgutil
from collections.abc import Callable

from mslite.errors import Error, quoted
from mslite.lite.builder.package import Request


def builder_for(target: str) -> Callable[[Request], dict[str, bytes]]:
    found = (module.name for module in pkgutil.iter_modules(__path__))
    families = [importlib.import_module(f"{__name__}.{name}") for name in found]
    builders = {name: family.build for family in families for name in family.NAMES}
    if target not in builders:
        raise Error(f"there is no target '{target}'", f"name one of {quoted(builders)}")
    build: Callable[[Request], dict[str, bytes]] = builders[target]
    return build
