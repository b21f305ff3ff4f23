"""The demo's chapters, in order. Each shows what a user would type, and then does it."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path

from mslite._files import PathLike
from mslite.demo import digits
from mslite.errors import CheckError, Error
from mslite.export import export
from mslite.replay import record
from mslite.train import Tensor

REPORT = "digits.html"
# Every file of the demo matches this, and the mark says that such files are an earlier demo's.
_FILES, _MARK = "digits*", ".mslite-demo"
_CONVERT = "convert digits.mir -o {} --labels digits.txt --replay digits.replay"
_FLOAT, _SMALL, _TUNED = "digits.msl", "digits-small.msl", "digits-tuned.msl"
_CALIBRATION_SAMPLES, _LOCAL_SAMPLES = 100, 300
_SCORES = "[scores]\nsoftmax = true\n"
_IMAGE = f"[image]\nresize = [{digits.SIDE}, {digits.SIDE}]\n"
_NORMALIZATION = "range = [-1, 1]\n"


@dataclass
class Demo:
    """`execute` runs an mslite command. The rest is what chapters leave for later ones."""

    say: Callable[[str], None]
    execute: Callable[[Sequence[str]], object]
    training: digits.Digits
    held_out: digits.Digits
    net: digits.Net = field(init=False)
    pictures: list[Path] = field(init=False)

    def command(self, line: str) -> None:
        self.say(f"$ mslite {line}")
        self.execute(shlex.split(line))

    def write(self, name: str, text: str) -> None:
        Path(name).write_text(text)
        for line in f"$ cat {name}", *text.splitlines():
            self.say(line)


def train(demo: Demo) -> None:
    def on_epoch(epoch: int, loss: float) -> None:
        if epoch % 3 == 1:
            demo.say(f"Epoch {epoch}: loss {loss:.3f}")

    demo.say(f"The network and its training loop are in {digits.__file__}")
    demo.net = digits.train(demo.training, on_epoch)
    demo.say('>>> export(net, Tensor(image), "digits.mir")')
    export(demo.net, Tensor(digits.prepare(demo.training.pictures[0])[None]), "digits.mir")


def record_answers(demo: Demo) -> None:
    demo.pictures = digits.save(demo.held_out, Path("digits"))
    Path("digits.txt").write_text("".join(f"{label}\n" for label in digits.LABELS))
    demo.say('>>> record(pipeline, "digits/").save("digits.replay")')
    record(digits.pipeline_of(demo.net), "digits/").save("digits.replay")
    demo.say(f"The set has {len(demo.pictures)} pictures that training has not seen.")


def make_a_mistake(demo: Demo) -> None:
    demo.write("digits-wrong.toml", _IMAGE + _SCORES)
    try:
        demo.command(f"{_CONVERT.format(_FLOAT)} --preprocess digits-wrong.toml")
    except CheckError as error:
        for line in f"Error: {error}".splitlines():
            demo.say(line)
    else:
        raise CheckError("the replay check missed the demo's mistake")


def convert(demo: Demo) -> None:
    demo.write("digits.toml", _IMAGE + _NORMALIZATION + _SCORES)
    demo.command(f"{_CONVERT.format(_FLOAT)} --preprocess digits.toml")


def shrink(demo: Demo) -> None:
    digits.save(demo.training.first(_CALIBRATION_SAMPLES), Path("digits-typical"))
    demo.command(
        f"{_CONVERT.format(_SMALL)} --preprocess digits.toml --prune 0.5 --quant int8"
        " --calibration digits-typical --validation digits --max-drop 2"
        f" --trainable head --report {REPORT}"
    )


def replay(demo: Demo) -> None:
    demo.command(f"replay check {_SMALL} digits.replay")


def run(demo: Demo) -> None:
    demo.command(f"run {_SMALL} {demo.pictures[0].as_posix()}")


def finetune(demo: Demo) -> None:
    digits.save(demo.training.first(_LOCAL_SAMPLES).slanted(), Path("digits-slanted"))
    digits.save(demo.held_out.slanted(), Path("digits-slanted-unseen"))
    demo.command(f"finetune {_SMALL} digits-slanted -o {_TUNED} --validation digits-slanted-unseen")


CHAPTERS = {
    "Train a small CNN on handwritten digits, and export it": train,
    "Record what the Python pipeline answers: Pillow, the network, softmax": record_answers,
    "Bake the preprocessing into the model, and forget the pixels' range": make_a_mistake,
    "Mend that, and convert again": convert,
    "Prune and quantize within a budget of two points, and let the last layer learn": shrink,
    "Replay the pipeline's answers on the small model": replay,
    "Run it on a picture": run,
    "Meet slanted handwriting, and fine-tune on the runtime that ships": finetune,
}


def tell(
    folder: PathLike, say: Callable[[str], None], execute: Callable[[Sequence[str]], object]
) -> Path:
    """Works in `folder`, and gives the report's path."""
    demo, home = Demo(say, execute, *digits.load()), Path(folder).absolute()
    try:
        if not (home / _MARK).exists() and (taken := sorted(home.glob(_FILES))):
            raise Error(f"the demo could replace '{taken[0]}'", "name another folder")
        home.mkdir(parents=True, exist_ok=True)
        (home / _MARK).touch()
        say(f"$ cd {shlex.quote(str(folder))}")
        with chdir(home):
            for number, (title, chapter) in enumerate(CHAPTERS.items(), 1):
                say("")
                say(f"# {number}. {title}")
                chapter(demo)
    except OSError as error:
        raise Error(f"cannot write in '{folder}': {error.strerror or error}") from None
    return home / REPORT
