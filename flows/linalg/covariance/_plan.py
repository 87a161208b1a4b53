"""How a covariance is cut into units: a block of tiles over a part of the rows.

A wide matrix is divided by tiles, and its input is read once for each row of blocks. A tall one is
divided by rows, which costs a set of partial tiles for each part. The plan takes the cheapest mix.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from ....chunked.arrays import ceil_div, spans
from ....chunked.display import Rectangle, Tiling
from ....clusters.memory import Budget, Buffer, Buffers, Ring, Stage, power_of_two_below
from ..panels import stored_bytes
from ._panel_plan import PanelPlan, plan_panels, widened
from ._shape import LARGEST_TILE, Shape, triangle
from .sums import IntegerPlan, SparsePlan, plan_sums, row_seconds

_CLASS_BYTES = 6 << 10  # the Python objects that describe a class, in a task and in its copies
_FLOPS = {"cpu": 5e10, "gpu": 5e13}  # rough rates, which only have to rank plans
_READ_RATE, _WRITE_RATE, _TASK_SECONDS = 2e9, 1e9, 0.02
_UNIT_SECONDS = {"cpu": 4, "gpu": 20}  # the most that a kill should lose


@dataclass(frozen=True)
class CovLayout:
    """What a resumed run must share with the run before it."""

    tile: int
    part_rows: int


@dataclass(frozen=True)
class RowPart:
    """Rows that are summed into one set of tiles: a range of each of some classes' rows."""

    number: int
    matrix: int
    segments: tuple[tuple[int, range], ...]
    alone: bool  # whether its tiles are the matrix's, with nothing to merge


@dataclass(frozen=True)
class Unit:
    parts: range  # several, where classes are too small to be worth a task each
    down: range  # strips: a strip is one tile's columns of the input
    across: range

    @property
    def tiles(self) -> list[tuple[int, int]]:
        return [(i, j) for i in self.down for j in self.across if j <= i]


@dataclass(frozen=True)
class CovPlan:
    columns: int
    layout: CovLayout
    parts: tuple[RowPart, ...]
    parts_in_unit: int
    block: int  # tiles along a block's side
    summing: PanelPlan | IntegerPlan | SparsePlan
    stages: tuple[Stage, ...]  # the tiles, and their merging
    against: int = 0  # as in `Shape`. The strips start anew after these columns

    @property
    def strips(self) -> int:
        return self.down.stop

    @property
    def down(self) -> range:
        """The strips of the result's rows."""
        first = ceil_div(self.against, self.layout.tile)
        return range(first, first + ceil_div(self.columns - self.against, self.layout.tile))

    @property
    def across(self) -> range:
        """The strips of its columns."""
        return range(self.down.start) or self.down

    @property
    def reread_bytes(self) -> int:
        """What a thread that finishes a tile may hold of the input."""
        return self.stages[0].buffers.inbound.size

    @property
    def passes(self) -> int:
        return ceil_div(len(self.across), self.block)

    def columns_of(self, strips: range | int) -> range:
        strips = range(strips, strips + 1) if isinstance(strips, int) else strips
        tile, skipped = self.layout.tile, self.down.start
        if strips.start < skipped:
            return range(strips.start * tile, min(strips.stop * tile, self.against))
        left = self.against - skipped * tile
        return range(left + strips.start * tile, min(left + strips.stop * tile, self.columns))

    def _blocks(self, side: int) -> Iterator[tuple[range, range]]:
        for top, bottom in spans(0, len(self.down), side):
            for left, right in spans(0, len(self.across) if self.against else bottom, side):
                yield self.down[top:bottom], self.across[left:right]

    @property
    def tiling(self) -> Tiling:
        step, first = self.block * ceil_div(ceil_div(self.strips, self.block), 20), self.down.start
        blocks = [
            Rectangle(
                (down.start - first, down.stop - first),
                (across.start, across.stop),
                ((down.start - first) // step + across.start // step) % 2,
            )
            for down, across in self._blocks(step if step > self.block or self.strips > 20 else 1)
        ]
        whose = "result" if self.against else "triangle"
        caption = f"the {whose}'s tiles; those of a block are computed together"
        return Tiling(len(self.down), len(self.across), blocks, caption)

    def units(self) -> Iterator[Unit]:
        for parts in spans(0, len(self.parts), self.parts_in_unit):
            yield from (Unit(range(*parts), *block) for block in self._blocks(self.block))


def plan_cov(shape: Shape, layout: CovLayout | None, budget: Budget) -> CovPlan | None:
    """With a `layout`, the plan keeps to it."""
    tile = layout.tile if layout else _tile_side(shape, budget)
    strips, rows = max(shape.strips(tile)), max(1, sum(shape.counts))
    most = min(strips, math.isqrt(2 * budget.device_room // (tile * tile * shape.dtype.itemsize)))
    while most and not budget.holds(_buffers(shape, tile, most, shape.merged, budget)[0]):
        most -= 1

    # A float32 tile takes a few thousand additions; after that, sums go on in float64.
    longest = rows if shape.dtype == np.float64 else 1 << (21 if tile > 1024 else 24)
    seconds = _seconds(shape, 1, budget)
    wanted = math.ceil(seconds / _UNIT_SECONDS[budget.device] / budget.workers) * budget.workers
    candidates: list[tuple[int, CovLayout]] = []
    sides = {ceil_div(strips, passes) for passes in range(1, strips + 1)}
    for block in sorted((side for side in sides if side <= most), reverse=True):
        blocks = shape.blocks(tile, block)
        for splits in {1, ceil_div(wanted, blocks), max(budget.workers, ceil_div(wanted, blocks))}:
            splits = max(splits, ceil_div(rows, longest))
            part_rows = max(ceil_div(rows, splits), 4 * shape.columns)  # so partial tiles are small
            candidates.append((block, layout or CovLayout(tile, part_rows)))
        if blocks >= wanted:
            break
    ranked = sorted(candidates, key=lambda each: _cost(shape, *each, budget))
    return next(filter(None, (_plan(shape, *each, budget) for each in ranked)), None)


def _tile_side(shape: Shape, budget: Budget) -> int:
    room = min(budget.device_room // 32, budget.host_room // 32, 2 * budget.slot)
    largest = min(LARGEST_TILE, power_of_two_below(math.isqrt(room // shape.dtype.itemsize)))
    columns = max(shape.against, shape.columns - shape.against)
    if shape.against:  # tiles are square, and most of a large one would be empty
        largest = min(largest, max(256, shape.columns - columns))
    step = math.lcm(16, shape.expansion)  # tensor cores need 16, and a variable stays in one tile
    even = ceil_div(columns, ceil_div(columns, max(step, largest // step * step)))
    return columns if columns <= step else ceil_div(even, step) * step


def _seconds(shape: Shape, passes: int, budget: Budget) -> float:
    values = max(1, sum(shape.counts)) * shape.columns
    reading = passes * values * stored_bytes(shape.source) / _READ_RATE
    if shape.method:
        return reading + sum(shape.counts) * row_seconds(shape.method, shape.source, budget.device)
    return reading + values * (2 * shape.against or shape.columns) / _FLOPS[budget.device]


def _splits(shape: Shape, layout: CovLayout) -> list[int]:
    """The number of parts of each matrix."""
    totals = [sum(shape.counts)] if shape.pooled else shape.counts
    return [ceil_div(total, layout.part_rows) for total in totals]


def _partial_bytes(shape: Shape, layout: CovLayout) -> int:
    parts = sum(count for count in _splits(shape, layout) if count > 1 or shape.merged)
    return parts * shape.blocks(layout.tile, 1) * 8 * layout.tile**2


def _cost(shape: Shape, block: int, layout: CovLayout, budget: Budget) -> tuple[float, float]:
    """First, by how much a unit is too long; then the seconds until the last worker is done."""
    passes = shape.passes(layout.tile, block)
    units = max(1, shape.blocks(layout.tile, block) * sum(_splits(shape, layout)))
    each = _seconds(shape, passes, budget) / units
    partials = _partial_bytes(shape, layout) * (1 / _WRITE_RATE + 1 / _READ_RATE)
    seconds = ceil_div(units, budget.workers) * (each + _TASK_SECONDS) + partials / budget.workers
    return max(2, each / _UNIT_SECONDS[budget.device]), seconds


def _parts(shape: Shape, layout: CovLayout) -> tuple[RowPart, ...]:
    parts: list[RowPart] = []
    for matrix, (classes, count) in enumerate(
        zip(shape.matrices, _splits(shape, layout), strict=True)
    ):
        ends = list(accumulate(shape.counts[index] for index in classes))
        for split in range(count):
            start, stop = (ends[-1] * each // count for each in (split, split + 1))
            segments = []
            for index, end in zip(classes, ends, strict=True):
                first = end - shape.counts[index]
                if rows := range(max(start, first) - first, min(stop, end) - first):
                    segments.append((index, rows))
            parts.append(
                RowPart(len(parts), matrix, tuple(segments), count == 1 and not shape.merged)
            )
    return tuple(parts)


def _plan(shape: Shape, block: int, layout: CovLayout, budget: Budget) -> CovPlan | None:
    tile, partials = layout.tile, _partial_bytes(shape, layout)
    (strips, across), blocks = shape.strips(tile), shape.blocks(tile, block)
    buffers, summing = _buffers(shape, tile, block, partials > 0, budget)
    if not shape.method:
        spare = budget.spare_on_device(widened(buffers, block, budget)) * 3 // 4
        deeper = _buffers(shape, tile, block, partials > 0, budget, spare)
        buffers, summing = deeper if budget.holds(deeper[0]) else (buffers, summing)
        buffers = widened(buffers, block, budget)
    elif isinstance(summing, IntegerPlan) and budget.device == "gpu":
        spare = min(budget.spare_on_device(buffers), budget.device_room // 16)
        buffers = replace(buffers, inbound=summing.deepened(spare))
    parts, passes = _parts(shape, layout), shape.passes(tile, block)
    seconds = _seconds(shape, passes, budget) / blocks
    tasks = max(4 * budget.workers, math.ceil(seconds / _UNIT_SECONDS[budget.device]))
    together = max(1, len(parts) // tasks) if len(shape.matrices) > 1 else 1

    variables = shape.columns // shape.expansion
    result = len(shape.matrices) * math.prod(shape.result_shape) * shape.result.itemsize
    if shape.edges is not None:  # each tile keeps its own best, in 16 bytes each
        result = 16 * shape.result_shape[0] * across * min(shape.edges, tile)
    read = round(passes * sum(shape.counts) * shape.columns * stored_bytes(shape.source))
    units = blocks * ceil_div(len(parts), together)
    multiply = Stage("cov tiles", units, buffers, read, partials or result)

    # Merging holds a tile in float64 a few times over, and every segment's moments for two strips.
    segments = max((len(part.segments) for part in parts), default=0) + len(parts)
    unfinished = partials or shape.merged or not all(_splits(shape, layout))
    each = (64 * tile * tile if unfinished else 0) + 160 * tile * (segments + 2)
    if shape.rereads and unfinished:
        each += shape.source.overhead(buffers.inbound.size)
    statistics = len(shape.counts) * ((80 if shape.rereads else 48) * variables + _CLASS_BYTES)
    threads = max(1, min(budget.threads, strips, (budget.host_room - statistics) // each))
    merging = Buffers(inbound=Ring(threads, 1), loose=statistics + threads * each)
    units = min(budget.workers, len(shape.matrices) * strips) if unfinished else 1
    merge = Stage("cov merge", units, merging, partials, result if partials else 0)
    if not (budget.holds(buffers) and budget.holds(merging)):
        return None
    return CovPlan(
        shape.columns, layout, parts, together, block, summing, (multiply, merge), shape.against
    )


def _buffers(
    shape: Shape, tile: int, block: int, partial: bool, budget: Budget, spare: int = 0
) -> tuple[Buffers, PanelPlan | IntegerPlan | SparsePlan]:
    down, across = (min(block, strips) for strips in shape.strips(tile))
    whole = not shape.against and shape.passes(tile, block) == 1
    tiles = triangle(down) if whole else down * across
    width = tile * (down if whole else down + across)

    # Tiles leave as the result's values, or else in float64 for the host to go on with. With room
    # to spare, a GPU multiplies a row of tiles while the row before, and its mirror, wait to leave.
    folded = shape.expansion > 1
    leaving = max(tile * tile * (8 if partial or folded else shape.result.itemsize), 4096)
    waiting = min(2 * across, spare // 4 // leaving) if budget.device == "gpu" else 0
    if shape.method:
        rows = max(1, *shape.counts)
        summing = plan_sums(shape.method, shape.source, rows, tile, width, shape.expansion, budget)
    else:
        summing = plan_panels(shape, tile, block, tiles, width, budget, spare - waiting * leaving)
    inbound = summing.inbound
    writing = (7 * leaving if folded else 0) + 2048 * tile
    # It takes all the cores to fold tiles as fast as a GPU makes them.
    share = 2 if folded and budget.device == "gpu" else 16
    room = max(inbound.slots * inbound.size, budget.host_room // share)
    writers = min(room // (leaving + writing), inbound.slots, 2 * tiles)
    outbound = Ring(max(2, writers), leaving, depth=waiting + (3 if writers > 2 else 2))

    loose = summing.loose + outbound.slots * writing + _CLASS_BYTES * len(shape.counts) + 64 * width
    if shape.rereads:  # writers read only once the readers are done, and take over their memory
        loose += max(0, outbound.slots - inbound.slots) * shape.source.overhead(inbound.size)
    arrays = (
        Buffer("tiles", (tiles, tile, tile), shape.dtype.name),
        *summing.arrays,
        Buffer("moments", (7, width), "float64"),
    )
    return Buffers(budget.device, inbound, outbound, arrays, loose=loose), summing
