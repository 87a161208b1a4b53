"""Cutting partitions into blocks that each lie in one tile of a square grid.

A partition's edges are in order already, and a stable split by tile keeps them so. One pass on the
host does it.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ....chunked.arrays import spans
from ....chunked.stores.graph import Adjacency, Layer, Partition, pack
from ....clusters.executor import Workspace
from ....clusters.memory import shares
from ....clusters.resume import fingerprint
from ...core import Context
from ._plan import GridPlan

Piece = tuple[int, Partition, int, int]  # its own number, and edges start to stop of a partition


def cut_grid(context: Context, plan: GridPlan) -> Adjacency:
    """The blocks, in order of their tiles: by row, then by column."""
    edges, (stage,) = plan.workload.edges, plan.stages
    shape = plan.window, plan.block_edges, [partition.edges for partition in edges.partitions]
    name = f"{context.journal.next_name('grid')}-{fingerprint(*shape)[:12]}"
    folder = context.scratch / name
    cuts = ((p, *span) for p in edges.partitions for span in spans(0, p.edges, plan.block_edges))
    pieces = [(number, *cut) for number, cut in enumerate(cuts)]
    grid = Adjacency((Layer(folder, edges.weights),) * len(edges.layers), (), edges.weights)
    units = [partial(_cut_pieces, plan, grid, share) for share in shares(pieces, stage.units)]
    blocks = [block for share in context.run(stage, units, name) for block in share]
    blocks.sort(key=lambda block: (block.target_start // plan.window, block.source_start))
    return replace(grid, partitions=tuple(blocks))


def _cut_pieces(
    plan: GridPlan, grid: Adjacency, pieces: Sequence[Piece], space: Workspace
) -> list[Partition]:
    edges, blocks = plan.workload.edges, []

    def cut(piece: Piece, room: np.ndarray) -> list[Partition]:
        number, partition, start, stop = piece
        return _split(
            plan, grid, number, partition.layer, *edges.decode(partition, start, stop), room
        )

    for done, found in enumerate(space.pipeline.map(cut, pieces)):
        space.progress(done / len(pieces))
        blocks += found
    return blocks


def _split(
    plan: GridPlan,
    grid: Adjacency,
    piece: int,
    layer: int,
    ends: np.ndarray,
    weights: np.ndarray | None,
    room: np.ndarray,
) -> list[Partition]:
    window, slices = plan.window, plan.slices
    tiles = (ends[:, 1] // window * slices + ends[:, 0] // window).astype(np.uint16)
    order = np.argsort(tiles, kind="stable")
    counts = np.bincount(tiles)
    keys = ends.view(np.uint64)[:, 0]  # little-endian, so the target is the high half
    blocks, taken = [], 0
    for tile in np.flatnonzero(counts).tolist():
        chosen = order[taken : (taken := taken + int(counts[tile]))]
        own = keys[chosen]
        packed, rows = pack(own, room)
        targets = int(own[0] >> 32), int(own[-1] >> 32) + 1
        first = tile % slices * window
        sources = first, min(first + window, plan.workload.vertices)
        number = piece * slices**2 + tile
        block = Partition(number, len(own), rows, len(packed), *targets, *sources, layer)
        grid.packed_of(block).write(packed, 0)
        if weights is not None:
            grid.weights_of(block).write(weights[chosen], 0)
        blocks.append(block)
    return blocks
