"""Writes a static library, with the index of symbols that linkers need, and no `ar`."""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

_MAGIC = b"!<arch>\n"
_SECTION, _SYMBOL = struct.Struct("<IIQQQQIIQQ"), struct.Struct("<IBBHQQ")
_SYMBOL_TABLE = 2


def archive(objects: Sequence[Path]) -> bytes:
    """Of 64-bit, little-endian ELF objects."""
    contents = [path.read_bytes() for path in objects]
    members = [_member(f"{index}.o/", content) for index, content in enumerate(contents)]
    symbols = [(name, index) for index, x in enumerate(contents) for name in _defined_symbols(x)]
    names = b"".join(name + b"\0" for name, _ in symbols)
    starts = [len(_MAGIC) + len(_member("/", bytes(4 + 4 * len(symbols)) + names))]
    for member in members:
        starts.append(starts[-1] + len(member))
    index = struct.pack(f">{1 + len(symbols)}I", len(symbols), *(starts[at] for _, at in symbols))
    return b"".join([_MAGIC, _member("/", index + names), *members])


def _member(name: str, content: bytes) -> bytes:
    header = f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(content):<10}`\n".encode()
    return header + content + b"\n" * (len(content) % 2)


def _defined_symbols(elf: bytes) -> Iterator[bytes]:
    (start,), (count,) = struct.unpack_from("<Q", elf, 0x28), struct.unpack_from("<H", elf, 0x3C)
    sections = list(_SECTION.iter_unpack(elf[start : start + count * _SECTION.size]))
    for _, kind, _, _, offset, size, link, first_global, _, _ in sections:
        if kind == _SYMBOL_TABLE:
            table, strings = elf[offset : offset + size], sections[link][4]
            for name, _, _, section, _, _ in [*_SYMBOL.iter_unpack(table)][first_global:]:
                if section:
                    yield elf[strings + name : elf.index(b"\0", strings + name)]
