"""Lays out blocks so that those which are live together do not overlap."""

from collections.abc import Iterable, Sequence

from mslite.lite.gpu.tensors import Block, aligned


def lay_out(uses: Sequence[Iterable[Block]]) -> tuple[dict[Block, int], int]:
    """Offsets for the blocks that each launch uses, and the arena's size."""
    last_use = {block: time for time, blocks in enumerate(uses) for block in blocks}
    offsets: dict[Block, int] = {}
    live: list[Block] = []
    for time, blocks in enumerate(uses):
        live = [block for block in live if last_use[block] >= time]
        for block in blocks:
            if block not in offsets:
                offsets[block] = _first_gap(block.size, live, offsets)
                live.append(block)
    return offsets, max((offset + block.size for block, offset in offsets.items()), default=0)


def _first_gap(size: int, live: Sequence[Block], offsets: dict[Block, int]) -> int:
    start = 0
    for offset, taken in sorted((offsets[block], block.size) for block in live):
        if start + size <= offset:
            break
        start = max(start, aligned(offset + taken))
    return start
