"""The runtime-only wheel: `mslite.lite` and a board's library, which need NumPy alone."""

import base64
import hashlib
import subprocess
import sys

import mslite
from mslite.lite.builder.fingerprint import PACKAGE_ROOT
from mslite.lite.builder.zipping import zipped

_LIST_MODULES = """import sys, mslite.lite
for name, module in sys.modules.items():
    if name.partition(".")[0] == "mslite":
        print(name.replace(".", "/") + "/__init__" * hasattr(module, "__path__") + ".py")
"""
_METADATA = """Metadata-Version: 2.1
Name: mslite-runtime
Version: {}
Summary: Runs models that mslite has converted.
Requires-Python: >=3.11
Requires-Dist: numpy>=2.0
"""


def runtime_wheel(library: bytes, platform: str) -> dict[str, bytes]:
    stem, tag = f"mslite_runtime-{mslite.__version__}", f"py3-none-{platform}"
    about = f"Wheel-Version: 1.0\nGenerator: mslite\nRoot-Is-Purelib: false\nTag: {tag}\n"
    files = {name: (PACKAGE_ROOT / name).read_bytes() for name in _imported_files()} | {
        "mslite/lite/libmslite.so": library,
        f"{stem}.dist-info/METADATA": _METADATA.format(mslite.__version__).encode(),
        f"{stem}.dist-info/WHEEL": about.encode(),
    }
    rows = [f"{name},sha256={_digest(content)},{len(content)}" for name, content in files.items()]
    record = f"{stem}.dist-info/RECORD"
    files[record] = "\n".join([*rows, f"{record},,\n"]).encode()
    return {f"python/{stem}-{tag}.whl": zipped(files)}


def _imported_files() -> list[str]:
    """What `import mslite.lite` loads in a fresh process."""
    command = sys.executable, "-E", "-c", _LIST_MODULES
    return sorted(subprocess.check_output(command, cwd=PACKAGE_ROOT, text=True).split())


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
