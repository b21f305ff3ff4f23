"""Every option of a conversion, from keywords, from flags, or from one TOML file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from mslite._files import PathLike, check_destination
from mslite._text import known_keys, read_toml
from mslite.converter.pipeline import Options
from mslite.converter.processing.settings import SECTIONS, Processing
from mslite.errors import Error

_PATH = {"is_path": True}


@dataclass(frozen=True)
class Config:
    output: Any = field(default=None, metadata=_PATH)
    input_shape: Any = None
    state: Any = None
    preprocess: Any = field(default=None, metadata=_PATH)
    labels: Any = field(default=None, metadata=_PATH)
    replay: Any = field(default=None, metadata=_PATH)
    embed_replay: bool = False
    report: Any = field(default=None, metadata=_PATH)
    verify: bool = True
    prune: Any = None
    keep_whole: Any = None
    quant: Any = None
    sparsity: Any = None
    calibration: Any = field(default=None, metadata=_PATH)
    validation: Any = field(default=None, metadata=_PATH)
    max_drop: Any = None
    metric: Any = None
    target: Any = None
    keep_float: Any = None
    calibrator: Any = None
    tune: Any = None
    trainable: Any = None
    new_head: Any = None
    adapter_rank: Any = None

    def options(self) -> Options:
        processing = self.preprocess or Processing()
        if not isinstance(processing, Processing):
            processing = Processing.read(processing)
        shapes = {} if self.input_shape is None else self.input_shape
        state = {} if self.state is None else self.state
        return Options(
            shapes, state, processing, () if self.labels is None else self.labels, self.verify
        )


def configure(path: PathLike | None, **given: Any) -> Config:
    """What is `given`, and not None, overrides the file."""
    config = Config() if path is None else _read(path)
    config = replace(config, **{key: x for key, x in given.items() if x is not None})
    if config.report is not None:
        check_destination(config.report, path)
    if config.embed_replay and config.replay is None:
        raise Error("there is no replay set to embed", "name one with --replay")
    return config


def _read(path: PathLike) -> Config:
    declared, where, folder = {x.name: x for x in fields(Config)}, f"'{path}'", Path(path).parent
    table = known_keys(read_toml(path), [*declared, *SECTIONS, "no_verify"], where)
    if sections := {name: table.pop(name) for name in SECTIONS if name in table}:
        if "preprocess" in table:
            raise Error(f"{where} has both 'preprocess' and [{min(sections)}]", "keep one of them")
        table["preprocess"] = sections
    if isinstance(table.get("preprocess"), Mapping):
        table["preprocess"] = Processing.of(table["preprocess"], where, folder)
    for key, value in table.items():
        is_flag = key == "no_verify" or declared[key].type is bool
        if is_flag != isinstance(value, bool):
            raise Error(f"'{key}' in {where} {'must' if is_flag else 'cannot'} be true or false")
        if not is_flag and declared[key].metadata:
            if isinstance(value, str):
                table[key] = str(folder / value.replace("\\", "/"))
            elif not isinstance(value, Processing) and key != "labels":
                remedy = "a model's outputs are processed under [scores]" * (key == "output")
                raise Error(f"'{key}' in {where} must be a file's path, in quotes", remedy)
    if isinstance(classes := table.get("new_head"), str):
        table["new_head"] = str(folder / classes.replace("\\", "/"))
    if "no_verify" in table:
        table["verify"] = not table.pop("no_verify")
    return Config(**table)
