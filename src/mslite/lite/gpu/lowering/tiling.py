"""Chooses how a product is divided among threads."""

import math
from collections.abc import Iterator
from functools import cache, lru_cache
from operator import mul
from typing import NamedTuple

from mslite.errors import Error
from mslite.lite.gpu.drivers.driver import Hardware
from mslite.lite.gpu.source import Terms


class Shape(NamedTuple):
    matrices: int
    rows: int
    columns: int
    depth: int


class Tile(NamedTuple):
    """A group's share of the result. A warp's share is given only for tensor cores."""

    rows: int
    columns: int
    slab: int
    teams: int
    warp_rows: int = 0
    warp_columns: int = 0

    @property
    def has_few_rows(self) -> bool:
        return self.rows <= _FEW_ROWS

    @property
    def threads(self) -> int:
        if self.has_few_rows:
            return self.columns * self.teams
        sums = self.warp_rows * self.warp_columns // 32 or 16
        return self.teams * self.rows * self.columns // sums

    @property
    def files(self) -> tuple[str, ...]:
        cores = "tensor_cores" if self.warp_rows else "scalar_cores"
        return ("few_rows",) if self.has_few_rows else (cores, "tiles")

    @property
    def name(self) -> str:
        return f"{self.files[0]}_{self.rows}x{self.columns}"

    def local_bytes(self, in_halves: bool) -> int:
        words = self.slab // 2 if self.warp_rows and in_halves else self.slab
        summed = self.teams * self.rows * (self.columns + 8 * bool(self.warp_rows))
        return 4 * max((self.rows + self.columns) * (words + 4), summed)

    def terms(self) -> Terms:
        names = "TILE_ROWS", "TILE_COLUMNS", "SLAB", "TEAMS", "WARP_ROWS", "WARP_COLUMNS"
        return dict(zip(names, map(str, self), strict=True))


class Cores(NamedTuple):
    """Tiles that one kind of arithmetic suits, and the nanoseconds for each of `cost_terms`."""

    tiles: tuple[Tile, ...]
    costs: tuple[float, ...]


# benchmarks/gpu_tiles.py times these on an H200, and fits the costs.
CORES = {
    "scalar": Cores(
        (
            *(Tile(64, 64, 32, 1), Tile(64, 32, 32, 2), Tile(32, 32, 64, 4)),
            *(Tile(32, 32, 16, 1), Tile(16, 16, 16, 1)),  # For devices with small groups.
        ),
        (200, 25, 0.007, 0.0086, 0.14, 0.38, 850, 0.093),
    ),
    "tf32": Cores(
        (
            *(Tile(64, 64, 32, 1, 32, 32), Tile(64, 32, 32, 1, 16, 16)),
            *(Tile(32, 32, 32, 1, 16, 16), Tile(32, 32, 64, 2, 16, 16)),
            *(Tile(32, 32, 128, 8, 32, 16), Tile(16, 16, 256, 8, 16, 16)),
        ),
        (140, 30, 0.0036, 0.035, 0.12, 0.16, 820, 0.14),
    ),
    "float16": Cores(
        (
            *(Tile(128, 64, 64, 1, 32, 32), Tile(64, 64, 64, 1, 32, 16)),
            *(Tile(64, 32, 32, 1, 16, 16), Tile(32, 64, 128, 2, 32, 16)),
            *(Tile(32, 32, 128, 2, 16, 16), Tile(16, 16, 256, 8, 16, 16)),
        ),
        (170, 20, 0.00077, 0.021, 0.16, 0.19, 860, 0.083),
    ),
}
_FEW_ROWS = 4
_PARTS = 1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128
# From about here on, cuBLAS beats the scalar tiles.
_LIBRARY_FLOPS_PER_UNIT = 4e6


def cores_of(hardware: Hardware, in_halves: bool) -> str:
    wanted = "float16" if in_halves else "tf32"
    return wanted if wanted in hardware.tensor_formats else "scalar"


@cache
def tiles_for(hardware: Hardware, in_halves: bool) -> list[Tile]:
    fitting = [
        tile
        for tile in CORES[cores_of(hardware, in_halves)].tiles
        if tile.threads <= hardware.threads and tile.local_bytes(in_halves) <= hardware.local_bytes
    ]
    if not fitting:
        raise Error(f"{hardware.name} has too few threads or too little local memory")
    return fitting


def splits(shape: Shape, tile: Tile) -> Iterator[int]:
    """The numbers of parts that leave none empty."""
    slabs = -(-shape.depth // tile.slab)
    return (n for n in _PARTS if n == 1 or -(-slabs // n) * (n - 1) < slabs)


def prefers_library(shape: Shape, hardware: Hardware, in_halves: bool, is_dense: bool) -> bool:
    """On tensor cores our tiles are quicker, if both operands are dense along the depth."""
    is_large = 2 * math.prod(shape) >= _LIBRARY_FLOPS_PER_UNIT * hardware.units
    is_ours = is_dense and cores_of(hardware, in_halves) != "scalar"
    return hardware.has_blas and is_large and shape.rows > _FEW_ROWS and not is_ours


@lru_cache(maxsize=4096)
def choose(shape: Shape, hardware: Hardware, in_halves: bool) -> tuple[Tile, int]:
    """A tile, and into how many parts the depth is cut."""
    if shape.rows <= _FEW_ROWS:
        return _for_few_rows(shape, hardware)
    choices = ((tile, n) for tile in tiles_for(hardware, in_halves) for n in splits(shape, tile))
    costs, units = CORES[cores_of(hardware, in_halves)].costs, hardware.units
    return min(choices, key=lambda x: sum(map(mul, costs, cost_terms(shape, units, *x))))


def _for_few_rows(shape: Shape, hardware: Hardware) -> tuple[Tile, int]:
    threads = min(1 << hardware.threads.bit_length() - 1, 128)
    teams = min(8 if shape.depth <= 128 else 32 if shape.depth <= 512 else 128, threads)
    tile = Tile(1 if shape.rows == 1 else _FEW_ROWS, threads // teams, 4 * teams, teams)
    groups = shape.matrices * -(-shape.columns // tile.columns)
    wanted = min(8 * hardware.units // groups, shape.depth // (16 * tile.slab))
    return tile, max(n for n in splits(shape, tile) if n == 1 or n <= wanted)


def cost_terms(shape: Shape, units: int, tile: Tile, parts: int) -> tuple[float, ...]:
    matrices, rows, columns, depth = shape
    groups = matrices * -(-rows // tile.rows) * -(-columns // tile.columns) * parts
    slabs, turns = -(-depth // (tile.slab * parts)), -(-groups // units)
    area, is_split = tile.rows * tile.columns, parts > 1
    return (
        slabs,  # Each waits for memory.
        area / tile.threads,  # A thread's results.
        turns * slabs * tile.slab * area,  # The busiest unit's arithmetic,
        turns * slabs * tile.slab * (tile.rows + tile.columns),  # loads,
        turns * area * tile.teams,  # sums to deliver,
        turns * slabs * tile.threads,  # and barriers.
        is_split,  # A second launch,
        is_split * parts * matrices * rows * columns / units,  # and what it reads.
    )
