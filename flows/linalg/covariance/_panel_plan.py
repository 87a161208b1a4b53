"""The buffers for summing a block of tiles by centred panels, which suits any input."""

from dataclasses import dataclass, replace

import numpy as np

from ....chunked.arrays import ceil_div
from ....clusters.memory import Budget, Buffer, Buffers, Ring
from ..panels import PiecePlan, plan_pieces, stored_bytes
from ._panel import SHORT_SUM, SUM_ROWS
from ._shape import LARGEST_TILE, Shape

_GPU_ROWS = 2048  # few, so that products start soon
_LAST_GPU_ROWS = 24_576  # a GPU takes as long to add these to a tile as the host does to write it
_WORK_BYTES = 32 << 20  # of products that should stay in a GPU's cache
_MOST_WAITING, _WAITING_BYTES = 256, 4096  # pieces on their way, and the Python objects of each


@dataclass(frozen=True)
class PanelPlan:
    pieces: PiecePlan
    piece: tuple[int, int]  # the rows and columns of one
    rows: int  # that are multiplied at a time, but for the last, which may fill the panel
    threads: int
    inbound: Ring
    arrays: tuple[Buffer, ...]
    loose: int


def plan_panels(
    shape: Shape, tile: int, block: int, tiles: int, width: int, budget: Budget, spare: int
) -> PanelPlan:
    """The panel and what goes with it take a share of the device, and the `spare` bytes."""
    size, gpu, rows = shape.dtype.itemsize, budget.device == "gpu", max(1, *shape.counts)
    if gpu:  # with a reader on every core, the thread that queues kernels would leave the card idle
        budget = replace(budget, threads=budget.threads - budget.threads // 5)
    pieces, span = plan_pieces(shape.source, budget, rows), min(shape.columns, block * tile)
    tensor = gpu and shape.tensor and shape.dtype == np.float32 and tile % 16 == 0
    # A GPU's ring is deep enough for the next panel's pieces to arrive while one is multiplied.
    arriving = round(width * stored_bytes(shape.source)) if gpu and not pieces.whole_rows else 0
    row_bytes = width * (size + (8 if tensor else 0)) + arriving

    # A narrow matrix needs more rows than a wide one to be worth a round of calls.
    if gpu:
        usual = max(_GPU_ROWS, 4 * pieces.capacity // span)
    else:
        usual = max(SUM_ROWS, pieces.capacity // span)
    depth = max(usual, _LAST_GPU_ROWS) if gpu else usual
    share = budget.device_room // (5 if block > 1 else 10)  # a lone tile is the last resort
    depth = max(1, min(depth, rows, (share + spare) // row_bytes))
    tallest = min(depth, max(usual, SUM_ROWS, pieces.grain[0]))
    height, across = pieces.cut(tallest, span, ceil_div(width, block * tile), shape.expansion)
    weights = 0  # that are read at a time, which takes as much again twice
    if shape.weighted:
        height = min(height, pieces.inbound.size // 32)
        weights = min(pieces.inbound.size // 32 // height, ceil_div(rows, height)) * height
    depth = max(1, depth // height) * (height + 1)

    waiting = depth * arriving // pieces.inbound.size
    waiting = min(waiting, _MOST_WAITING, budget.host_room // (32 * _WAITING_BYTES))
    inbound = replace(pieces.inbound, depth=pieces.inbound.depth + waiting)
    products = _products(tile * tile * size, tiles, depth, budget)
    packing = 0 if gpu else products * _packed(tile, tile, depth) * size
    arrays = (
        Buffer("panel", (depth, width), shape.dtype.name),
        Buffer("work", (products, tile, tile) if products else (1, 1, 1), shape.dtype.name),
        Buffer("halves", (width // tile if tensor else 0, 4 * depth, tile), "float16"),
        Buffer("shifts", (width,), pieces.dtype.name),
        Buffer("weights", (weights,), "float64"),
        *pieces.arrays,
    )
    loose = pieces.loose + packing + 32 * weights + waiting * _WAITING_BYTES
    return PanelPlan(pieces, (height, across), usual, budget.threads, inbound, arrays, loose)


def _products(tile_bytes: int, tiles: int, depth: int, budget: Budget) -> int:
    """How many are made at once, each in room of its own: a GPU's short sums, or a CPU's tiles."""
    if budget.device == "gpu":
        sums = min(depth // SHORT_SUM, min(_WORK_BYTES, budget.device_room // 16) // tile_bytes)
        return sums if sums >= 4 else 0
    threads = min(budget.threads, max(2, budget.device_room // (16 * tile_bytes)))
    return threads if tiles > threads else 1


def widened(buffers: Buffers, block: int, budget: Budget) -> Buffers:
    """A CPU's products span several small tiles, while that leaves two for each thread."""
    tiles, panel, work, *rest = buffers.arrays
    (threads, side, _), depth = work.shape, panel.shape[0]
    if budget.device == "gpu":
        return buffers
    for most in range(min(block, LARGEST_TILE // side, tiles.shape[0] // (2 * threads)), 1, -1):
        width = side * ceil_div(block, ceil_div(block, most))
        arrays = tiles, panel, replace(work, shape=(threads, side, width)), *rest
        more = _packed(side, width, depth) - _packed(side, side, depth)
        loose = buffers.loose + threads * more * np.dtype(work.dtype).itemsize
        if budget.holds(wider := replace(buffers, arrays=arrays, loose=loose)):
            return wider
    return buffers


def _packed(height: int, width: int, depth: int) -> int:
    """The values that BLAS copies for itself in one product."""
    return (height + min(width, 384)) * min(depth, 512)
