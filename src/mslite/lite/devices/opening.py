"""From a device's name to its back end."""

import re
from importlib.metadata import EntryPoint, entry_points
from inspect import isabstract

from mslite.errors import Error, quoted
from mslite.lite.devices.backend import Backend, Request

GROUP = "mslite.backends"
_BUILT_IN = {
    "cuda": "mslite.lite.gpu.backend:CudaBackend",
    "opencl": "mslite.lite.gpu.backend:OpenClBackend",
}
_DEVICE = re.compile(r"([\w.-]+)(?::([0-9]{1,6}))?((?:,[^,]+)*)")


def open_backend(device: object, memory_limit: int | None = None, profile: bool = False) -> Backend:
    if not (isinstance(device, str) and (parts := _DEVICE.fullmatch(device))):
        raise Error(f"{device!r} is no device", "write it like 'cuda' or 'cuda:1,float16'")
    name, index, listed = parts.groups()
    kind, options = _backend_named(name), frozenset(listed.split(",")[1:])
    if unknown := sorted(options - kind.options):
        known = quoted(sorted(kind.options))
        raise Error(f"device '{name}' has no option {quoted(unknown)}; its options: {known}")
    request = Request(int(index) if index else None, options, memory_limit, profile)
    backend = kind(request)
    backend.request = request
    return backend


def is_in_float16(device: str) -> bool:
    return "float16" in device.split(",")[1:]


def _backend_named(name: str) -> type[Backend]:
    if name == "cpu":
        raise Error("device 'cpu' takes no index, and no option but float16 for inference")
    if name in _BUILT_IN:
        point = EntryPoint(name, _BUILT_IN[name], GROUP)
    elif name in (installed := entry_points(group=GROUP)).names:
        point = installed[name]
    else:
        known = quoted(["cpu", *_BUILT_IN, *sorted(installed.names)])
        raise Error(f"there is no device '{name}'", f"name one of {known}, or install its plug-in")
    try:
        kind = point.load()
    except Exception as error:
        raise Error(f"cannot load the back end of device '{name}': {error!r}") from error
    if not (isinstance(kind, type) and issubclass(kind, Backend)) or isabstract(kind):
        raise Error(f"the plug-in for device '{name}', {point.value}, is no complete Backend")
    return kind
