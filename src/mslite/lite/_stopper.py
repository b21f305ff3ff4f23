"""Lets Ctrl-C, or another thread, stop a run that is inside the native library."""

from collections.abc import Generator

from mslite.lite import _native


class Stopper:
    """The runtime calls `callback` now and then. `reason` is what the stopped call should raise."""

    def __init__(self) -> None:
        self.reason: BaseException | None = None
        watcher = self._watch()
        next(watcher)
        self.callback = _native.ShouldStop(watcher.send)

    def _watch(self) -> Generator[bool, None, None]:
        # A pending signal's handler runs as soon as any Python does. A function could raise on
        # entry, where ctypes would swallow the exception; a generator resumes inside its `try`.
        while True:
            try:
                yield self.reason is not None
            except GeneratorExit:
                raise
            except BaseException as error:
                self.reason = error
