"""Chooses how a product is divided among threads."""

from collections.abc import Iterator
from functools import cache, lru_cache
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


_FEW_ROWS = 4
_SCALAR_TILES = (
    Tile(64, 64, 32, 1),
    Tile(64, 32, 32, 2),
    Tile(32, 32, 64, 4),
    Tile(32, 32, 32, 2),
    Tile(32, 32, 16, 1),
    Tile(16, 16, 16, 1),
)
_TF32_TILES = (
    Tile(128, 64, 32, 1, 32, 32),
    Tile(64, 64, 32, 1, 32, 32),
    Tile(64, 64, 32, 1, 32, 16),
    Tile(64, 64, 64, 2, 32, 32),
    Tile(64, 64, 64, 2, 32, 16),
    Tile(64, 32, 32, 1, 16, 16),
    Tile(64, 32, 64, 2, 32, 16),
    Tile(32, 32, 32, 1, 16, 16),
    Tile(32, 32, 64, 2, 16, 16),
    Tile(32, 32, 128, 4, 32, 16),
    Tile(32, 32, 128, 8, 32, 16),
    Tile(32, 16, 128, 4, 16, 16),
    Tile(16, 16, 256, 8, 16, 16),
)
_FLOAT16_TILES = (
    Tile(128, 64, 64, 1, 32, 32),
    Tile(64, 64, 64, 1, 32, 16),
    Tile(64, 64, 128, 2, 32, 16),
    Tile(64, 32, 32, 1, 16, 16),
    Tile(64, 32, 128, 2, 32, 16),
    Tile(32, 64, 128, 2, 32, 16),
    Tile(32, 32, 64, 2, 16, 16),
    Tile(32, 32, 128, 2, 16, 16),
    Tile(32, 32, 256, 4, 16, 16),
    Tile(16, 32, 256, 4, 16, 16),
    Tile(16, 16, 256, 8, 16, 16),
)
PARTS = 1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128


@cache
def tiles_for(hardware: Hardware, in_halves: bool) -> list[Tile]:
    tiles: tuple[Tile, ...] = _SCALAR_TILES
    if ("float16" if in_halves else "tf32") in hardware.tensor_formats:
        tiles = _FLOAT16_TILES if in_halves else _TF32_TILES
    fitting = [
        tile
        for tile in tiles
        if tile.threads <= hardware.threads and tile.local_bytes(in_halves) <= hardware.local_bytes
    ]
    if not fitting:
        raise Error(f"{hardware.name} has too few threads or too little local memory")
    return fitting


def splits(shape: Shape, tile: Tile) -> Iterator[int]:
    """The numbers of parts that leave none empty."""
    slabs = -(-shape.depth // tile.slab)
    return (n for n in PARTS if n == 1 or -(-slabs // n) * (n - 1) < slabs)


def prefers_library(shape: Shape, hardware: Hardware, in_halves: bool) -> bool:
    return False


@lru_cache(maxsize=4096)
def choose(shape: Shape, hardware: Hardware, in_halves: bool) -> tuple[Tile, int]:
    """A tile, and into how many parts the depth is cut."""
    if shape.rows <= _FEW_ROWS:
        return _for_few_rows(shape, hardware)
    choices = ((tile, n) for tile in tiles_for(hardware, in_halves) for n in splits(shape, tile))
    return min(choices, key=lambda choice: _cost(shape, *choice, hardware.units))


def _for_few_rows(shape: Shape, hardware: Hardware) -> tuple[Tile, int]:
    threads = min(1 << hardware.threads.bit_length() - 1, 128)
    teams = min(8 if shape.depth <= 128 else 32 if shape.depth <= 512 else 128, threads)
    tile = Tile(1 if shape.rows == 1 else _FEW_ROWS, threads // teams, 4 * teams, teams)
    groups = shape.matrices * -(-shape.columns // tile.columns)
    wanted = min(8 * hardware.units // groups, shape.depth // (16 * tile.slab))
    return tile, max(n for n in splits(shape, tile) if n == 1 or n <= wanted)


def _cost(shape: Shape, tile: Tile, parts: int, units: int) -> float:
    groups = (
        shape.matrices * -(-shape.rows // tile.rows) * -(-shape.columns // tile.columns) * parts
    )
    slabs, turns = -(-shape.depth // (tile.slab * parts)), -(-groups // units)
    slab = tile.slab * ((tile.rows + tile.columns) * 6e-5 + tile.rows * tile.columns * 2e-6)
    cost = turns * (slabs * slab + tile.rows * tile.columns * 1e-4) + slabs * 0.2
    return cost + (parts > 1) * (1.5 + parts * shape.matrices * shape.rows * shape.columns * 2e-6)
