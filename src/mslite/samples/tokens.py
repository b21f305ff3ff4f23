"""Text to a model's inputs, by the tokenizer.json that travels in its file."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mslite.errors import Error, quoted

# Most encoders have positions for this length. It applies if nothing else sets a limit.
_TRUNCATION = {"max_length": 512, "direction": "Right", "strategy": "LongestFirst", "stride": 0}
# The first word that an input's name holds says which field of an encoding it takes.
_FIELDS = {
    "mask": "attention_mask",
    "position": "positions",
    "type": "type_ids",
    "segment": "type_ids",
    "id": "ids",
    "token": "ids",
}
_PADDING_TOKENS = ("[PAD]", "<pad>", "<|endoftext|>")


class TextEncoder:
    def __init__(
        self,
        tokenizer: bytes,
        max_length: int | None,
        inputs: Mapping[str, tuple[np.dtype[Any], Sequence[object]]],
        where: str = "the model's tokenizer",
    ) -> None:
        try:
            from tokenizers import Tokenizer
        except ImportError:
            raise Error("text needs the tokenizers package", 'pip install ".[text]"') from None
        self._inputs = inputs
        self._fields = {
            name: next((x for word, x in _FIELDS.items() if word in name.lower()), None)
            if len(inputs) > 1
            else "ids"
            for name in inputs
        }
        if wrong := [x for x, (_, shape) in inputs.items() if not (self._fields[x] and shape)]:
            raise Error(
                f"a tokenizer cannot fill input {quoted(wrong)}",
                "it fills ids, masks, token types and positions; bind a cache with --state",
            )
        fixed = next((s[-1] for _, s in inputs.values() if isinstance(s[-1], int)), None)
        try:
            limited = _with_lengths(json.loads(tokenizer), fixed, max_length)
            loaded: Any = Tokenizer.from_str(json.dumps(limited))
            self._tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded
        except Exception as error:  # It raises nothing more specific.
            raise Error(f"{where} is no tokenizer.json: {error}") from None

    def __call__(self, *texts: str) -> dict[str, NDArray[Any]]:
        """One text, or a pair such as a question and a passage."""
        # A command's arguments can hold bytes that are no characters.
        texts = tuple(text.encode(errors="replace").decode() for text in texts)
        if texts[1:]:  # Only a batch takes a pair in the same way in every release.
            (encoding,) = self._tokenizer.encode_batch([texts])
        else:
            encoding = self._tokenizer.encode(texts[0])
        arrays = {}
        for name, (dtype, shape) in self._inputs.items():
            field = str(self._fields[name])
            row = range(len(encoding.ids)) if field == "positions" else getattr(encoding, field)
            arrays[name] = np.array(row, dtype, ndmin=len(shape))
        return arrays


def _with_lengths(stored: Any, fixed: int | None, max_length: int | None) -> Any:
    """The file's format is the same for every release of the package, while its methods are not."""
    truncation = _TRUNCATION | (stored.get("truncation") or {})
    truncation["max_length"] = min(
        filter(None, (fixed, max_length)), default=truncation["max_length"]
    )
    padding = None if max_length and not fixed else stored.get("padding")
    if fixed:
        padding = (padding or _usual_padding(stored)) | {
            "strategy": {"Fixed": fixed},
            "pad_to_multiple_of": None,
        }
    return stored | {"truncation": truncation, "padding": padding}


def _usual_padding(stored: Any) -> dict[str, Any]:
    vocabulary = stored["model"]["vocab"]
    ids = {x["content"]: x["id"] for x in stored.get("added_tokens") or ()}
    ids = (vocabulary if isinstance(vocabulary, dict) else {}) | ids
    token = next((x for x in _PADDING_TOKENS if x in ids), _PADDING_TOKENS[0])
    return {"direction": "Right", "pad_id": ids.get(token, 0), "pad_type_id": 0, "pad_token": token}
