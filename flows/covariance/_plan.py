"""How a covariance is cut into units: a block of tiles over a range of rows.

A block holds as many tiles as fit on the device, because the input is read once for each row of
blocks. The rows are split only where the partial tiles are small beside the input that they save
reading: that is, for a tall matrix.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...chunked._sources import Source, ceil_div, whole_grains
from ...clusters._budget import Budget, Buffer, Buffers, Ring, power_of_two_below
from ...clusters._plan import Stage

SUM_ROWS = 4096  # rows in one product: a longer float32 sum loses digits
_LARGEST_TILE, _SMALLEST_TILE = 2048, 16
_SPLIT_ROWS = 1 << 22  # float32 tiles take a thousand additions before they go on in float64
# A unit is the most that a kill loses, so it gets a few seconds' arithmetic, or reading.
_UNIT_FLOPS = {"cpu": 2e11, "gpu": 1e15}
_UNIT_BYTES = 32e9


@dataclass(frozen=True)
class Layout:
    """What a resumed run must share with the run before it."""

    tile: int
    splits: int


@dataclass(frozen=True)
class Unit:
    split: int
    down: range  # strips: a strip is one tile's columns of the input
    across: range

    @property
    def tiles(self) -> list[tuple[int, int]]:
        return [(i, j) for i in self.down for j in self.across if j <= i]


@dataclass(frozen=True)
class CovPlan:
    rows: int
    columns: int
    layout: Layout
    block: int  # tiles along a block's side
    piece: tuple[int, int]  # the rows and columns of one read
    stages: tuple[Stage, Stage]

    @property
    def strips(self) -> int:
        return ceil_div(self.columns, self.layout.tile)

    @property
    def passes(self) -> int:
        return ceil_div(self.strips, self.block)

    def rows_of(self, split: int) -> range:
        start, stop = (self.rows * each // self.layout.splits for each in (split, split + 1))
        return range(start, stop)

    def columns_of(self, strips: range) -> range:
        tile = self.layout.tile
        return range(strips.start * tile, min(strips.stop * tile, self.columns))

    def units(self) -> Iterator[Unit]:
        sides = [range(self.strips)[i : i + self.block] for i in range(0, self.strips, self.block)]
        for split in range(self.layout.splits):
            for index, down in enumerate(sides):
                yield from (Unit(split, down, across) for across in sides[: index + 1])


def raw_dtype(dtype: np.dtype) -> np.dtype:
    """The dtype that the kernels are given for an input of this one."""
    return np.dtype({"bool": "uint8", "float16": "float32"}.get(dtype.name, dtype.name))


def plan_cov(
    source: Source, dtype: np.dtype, layout: Layout | None, budget: Budget
) -> CovPlan | None:
    """With a `layout`, the plan keeps to it."""
    columns = source.shape[1]
    room = min(budget.device_room // 32, budget.host_room // 32, 2 * budget.slot)
    largest = min(_LARGEST_TILE, power_of_two_below(math.isqrt(room // dtype.itemsize)))
    largest = max(largest, _SMALLEST_TILE)
    even = ceil_div(columns, ceil_div(columns, largest))  # so that the last tile is not all padding
    tile = layout.tile if layout else min(columns, ceil_div(even, 16) * 16)
    strips = ceil_div(columns, tile)

    most = min(strips, math.isqrt(2 * budget.device_room // (tile * tile * dtype.itemsize)))
    for block in range(most, 0, -1):
        if budget.holds(_buffers(source, dtype, tile, block, budget)[0]):
            return _plan(source, dtype, tile, block, layout, budget)
    return None


def _plan(
    source: Source, dtype: np.dtype, tile: int, block: int, layout: Layout | None, budget: Budget
) -> CovPlan | None:
    rows, columns = source.shape
    strips, input_bytes = ceil_div(columns, tile), rows * columns * source.dtype.itemsize

    def blocks(side: int) -> int:
        return math.comb(ceil_div(strips, side) + 1, 2)

    work = max(rows * columns * columns / _UNIT_FLOPS[budget.device], input_bytes / _UNIT_BYTES)
    wanted = math.ceil(work / budget.workers) * budget.workers
    splits = max(ceil_div(wanted, blocks(block)), ceil_div(rows, _SPLIT_ROWS))
    splits = layout.splits if layout else max(1, min(splits, rows // (4 * columns)))
    while block > 1 and blocks(block) * splits < wanted:
        block -= 1
    block = ceil_div(strips, ceil_div(strips, block))  # the same passes, with even blocks

    buffers, piece = _buffers(source, dtype, tile, block, budget)
    tile_bytes = tile * tile * dtype.itemsize
    result, partials = strips * strips * tile_bytes, splits * blocks(1) * tile_bytes * (splits > 1)
    read = input_bytes * ceil_div(strips, block)
    multiply = Stage("cov tiles", blocks(block) * splits, buffers, read, partials or result)
    merging = 32 * tile * tile * (splits > 1) + 80 * tile * splits
    units = min(budget.workers, strips) if splits > 1 else 1
    merge = Stage("cov merge", units, Buffers(loose=merging), partials, result * (splits > 1))
    if not (budget.holds(buffers) and budget.holds(merge.buffers)):
        return None
    return CovPlan(rows, columns, Layout(tile, splits), block, piece, (multiply, merge))


def _buffers(
    source: Source, dtype: np.dtype, tile: int, block: int, budget: Budget
) -> tuple[Buffers, tuple[int, int]]:
    rows, columns = source.shape
    raw, strips = raw_dtype(source.dtype), ceil_div(columns, tile)
    whole = block >= strips
    tiles = math.comb(strips + 1, 2) if whole else block * block
    width = tile * (strips if whole else 2 * block)
    inbound = budget.ring(rows * columns * raw.itemsize, source.overhead)
    tile_bytes = tile * tile * dtype.itemsize
    writers = min(inbound.slots * inbound.size // tile_bytes, inbound.slots, 2 * tiles)
    outbound = Ring(max(2, writers), max(tile_bytes, 24 * tile), depth=2)

    # The panel is deep enough for one product, and takes up to a fifth of the device.
    slot, span = inbound.size // raw.itemsize, min(columns, block * tile)
    depth = min(max(SUM_ROWS, slot // span), budget.device_room // (5 * width * dtype.itemsize))
    depth = max(1, min(depth, rows))
    height, across = _piece(source.grain, span, depth, slot)
    bands = max(1, depth // height)

    # BLAS packs its operands, and the CPU's kernel keeps one product.
    blas = tile_bytes + 2 * tile * min(depth, 512) * dtype.itemsize
    loose = inbound.slots * source.overhead(inbound.size) + blas * (budget.device == "cpu")
    arrays = (
        Buffer("tiles", (tiles, tile, tile), dtype.name),
        Buffer("panel", (bands * (height + 1), width), dtype.name),
        Buffer("shifts", (width,), raw.name),
        Buffer("moments", (3, width), "float64"),
    )
    buffers = Buffers(budget.device, inbound, outbound, arrays, loose=loose)
    # Spare room lets the whole of the next panel arrive while this one is multiplied.
    pieces = bands * ceil_div(min(width, columns), across)
    more = min(pieces, max(0, budget.spare_on_device(buffers)) // inbound.size)
    return replace(buffers, inbound=replace(inbound, depth=inbound.depth + more)), (height, across)


def _piece(grain: tuple[int, int], span: int, depth: int, slot: int) -> tuple[int, int]:
    """The largest read of up to `depth` x `span`, and `slot` values, that follows the grain."""
    height, width = grain
    across = max(min(width, slot // min(depth, 32)), slot // depth // width * width)
    across = max(1, min(across, span))
    return whole_grains(min(depth, slot // across), height), across
