"""The federated demo: a server, two Python clients and a Java client, each a process."""

import json
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from queue import Queue
from threading import Thread
from typing import Any

import numpy as np

from mslite._files import PathLike
from mslite.conversion import convert
from mslite.demo import digits
from mslite.errors import CheckError, Error
from mslite.export import export
from mslite.lite.builder.java import Jdk
from mslite.train import nn, set_seed

# No client sees every digit, so none could learn the task alone.
_UNSEEN = {"python-1": (0, 1, 2), "python-2": (3, 4, 5), "java": (6, 7, 8)}
_MSLITE = sys.executable, "-m", "mslite"
_SERVER = (
    "federated server digits.msl --keys keys --listen 127.0.0.1:0 --rounds 10 --quorum 3"
    " --compress int8 --validation validation.npz --report rounds.html -o server.msl --json"
)
_CLIENT = "federated client digits.msl {0}.npz --key keys/{0}.key --server {1} -o {0}.msl"
_MARK, _LISTENING = ".mslite-federated-demo", "Listening on "


class Processes(AbstractContextManager["Processes"]):
    """Runs commands side by side, shows their lines, and ends them all when one fails."""

    def __init__(self, home: Path, say: Callable[[str], None]) -> None:
        self._home, self._say = home, say
        self._running: dict[str, subprocess.Popen[str]] = {}
        self._lines: Queue[tuple[str, str | None]] = Queue()
        self.facts: dict[str, Any] = {}
        """What a command with --json has printed."""

    def start(self, name: str, *command: str | Path) -> None:
        is_own = command[: len(_MSLITE)] == _MSLITE
        shown = ["mslite", *command[len(_MSLITE) :]] if is_own else command
        self._say(f"$ {shlex.join(map(str, shown))}")
        self._running[name] = process = subprocess.Popen(
            command, cwd=self._home, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        Thread(target=self._read, args=(name, process), daemon=True).start()

    def follow(self, until: str | None = None) -> str:
        """Gives the rest of the next line that starts so. By default, waits for all to end."""
        while self._running:
            name, line = self._lines.get()
            if line is None:
                if status := self._running.pop(name).wait():
                    raise Error(f"the demo's '{name}' ended with status {status}")
            elif line.startswith("{"):
                self.facts = json.loads(line)
            else:
                self._say(f"[{name}] {line}")
                if until and line.startswith(until):
                    return line.removeprefix(until)
        return ""

    def run(self, name: str, *command: str | Path) -> None:
        self.start(name, *command)
        self.follow()

    def __exit__(self, *exception: object) -> None:
        for process in self._running.values():
            process.kill()
            process.wait()

    def _read(self, name: str, process: subprocess.Popen[str]) -> None:
        assert process.stdout
        with process.stdout as lines:
            for line in lines:
                self._lines.put((name, line.rstrip()))
        self._lines.put((name, None))


def federate(folder: PathLike, say: Callable[[str], None]) -> dict[str, Any]:
    """Works in `folder`, and gives what the server says of its rounds."""
    from mslite.federated.keys import make_keys

    home, jdk, pictures = Path(folder).absolute(), Jdk.find(), digits.load()
    try:
        _clear(home)
        _write_task(home, *pictures)
    except OSError as error:
        raise Error(f"cannot write in '{folder}': {error.strerror or error}") from None
    say(f"$ cd {shlex.quote(str(folder))}")
    say(f"$ mslite federated keys keys {' '.join(_UNSEEN)}")
    make_keys(home / "keys", list(_UNSEEN))
    with Processes(home, say) as processes:
        java = _build_java_client(processes, jdk)
        processes.start("server", *_MSLITE, *_SERVER.split())
        address = processes.follow(until=_LISTENING)
        for name in "python-1", "python-2":
            processes.start(name, *_MSLITE, *_CLIENT.format(name, address).split(), "--threads=1")
        processes.start(
            "java", *java, "digits.msl", "java.csv", "keys/java.key", address, "java.msl"
        )
        processes.follow()
    if not all(_weights(home / f"{name}.msl") == _weights(home / "server.msl") for name in _UNSEEN):
        raise CheckError("a client has ended with other weights than the server")
    say(f"All four have the same weights. The curves are in {home / 'rounds.html'}")
    return processes.facts | {"output": str(home / "server.msl")}


def _clear(home: Path) -> None:
    home.mkdir(parents=True, exist_ok=True)
    if not (home / _MARK).exists() and any(home.iterdir()):
        raise Error(f"'{home}' holds other files", "name a new folder")
    (home / _MARK).touch()
    shutil.rmtree(home / "keys", ignore_errors=True)
    (home / "server.msl.rounds").unlink(missing_ok=True)


def _write_task(home: Path, training: digits.Digits, held_out: digits.Digits) -> None:
    x, others = (
        np.stack([digits.prepare(picture).ravel() for picture in part.pictures])
        for part in (training, held_out)
    )
    np.savez(home / "validation.npz", x=others, label=held_out.labels)
    for place, (name, unseen) in enumerate(_UNSEEN.items()):
        rows = (np.arange(len(x)) % len(_UNSEEN) == place) & ~np.isin(training.labels, unseen)
        if name == "java":
            table = np.column_stack([training.labels[rows], x[rows]])
            np.savetxt(home / "java.csv", table, "%.6g", ",")
        else:
            np.savez(home / f"{name}.npz", x=x[rows], label=training.labels[rows])
    set_seed(0)
    layers = nn.Dense(x.shape[1], 64), nn.ReLU(), nn.Dense(64, len(digits.LABELS))
    export(nn.SequentialCell(*layers), x[:1], home / "digits.mir")
    convert(home / "digits.mir", trainable="all").save(home / "digits.msl")


def _build_java_client(processes: Processes, jdk: Jdk) -> list[str | Path]:
    """Gives the command that starts it."""
    compiler = ["--cc", "cc"] if shutil.which("cc") else []
    target = "--target", f"{platform.machine()}-linux-java"
    processes.run("build", *_MSLITE, "build", *target, *compiler, "-o", "java")
    source = Path(__file__).with_name("DigitsClient.java")
    processes.run(
        "javac", jdk.home / "bin/javac", "-cp", "java/lib/mslite.jar", "-d", "java", source
    )
    paths = "-cp", "java:java/lib/mslite.jar", "-Djava.library.path=java/lib"
    return [jdk.home / "bin/java", *paths, source.stem]


def _weights(model: Path) -> bytes:
    from mslite.federated.learner import Learner

    return Learner(model, 1).weights.tobytes()
