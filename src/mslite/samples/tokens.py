"""Text to a model's inputs, by the tokenizer.json that travels in its file."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mslite.errors import Error, quoted

# What most encoders have positions for. It applies if nothing else limits the length.
_DEFAULT_MAX_LENGTH = 512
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
        try:
            self._tokenizer = Tokenizer.from_str(tokenizer.decode())
        except Exception as error:  # It raises nothing more specific.
            raise Error(f"{where} is no tokenizer.json: {error}") from None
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
        own = (self._tokenizer.truncation or {}).get("max_length", _DEFAULT_MAX_LENGTH)
        self._tokenizer.enable_truncation(min(filter(None, (fixed, max_length)), default=own))
        padding = self._tokenizer.padding or {"pad_id": self._padding_id()}
        if fixed:
            self._tokenizer.enable_padding(**padding | {"length": fixed})
        elif max_length:
            self._tokenizer.no_padding()

    def __call__(self, text: str) -> dict[str, NDArray[Any]]:
        # A command's arguments can hold bytes that are no characters.
        encoding = self._tokenizer.encode(text.encode(errors="replace").decode())
        arrays = {}
        for name, (dtype, shape) in self._inputs.items():
            field = str(self._fields[name])
            row = range(len(encoding)) if field == "positions" else getattr(encoding, field)
            arrays[name] = np.array(row, dtype, ndmin=len(shape))
        return arrays

    def _padding_id(self) -> int:
        known = map(self._tokenizer.token_to_id, _PADDING_TOKENS)
        return next((number for number in known if number is not None), 0)
