"""The threads, transfers and table with which an edge list is read."""

from dataclasses import dataclass

from ....chunked.arrays import ceil_div, staging_bytes
from ....chunked.formats.text import TextFile
from ....clusters.memory import Budget, Buffers, Ring, Stage, power_of_two_below
from ..ids import (
    TablePlan,
    is_bytes,
    plan_table,
    stored_type,
)
from ._census import are_too_many
from ._pieces import (
    EdgeList,
)

_COPIES = 9  # of a batch, for each thread that decodes
_LEAST_BATCH, _GOOD_BATCH, _CACHED_BATCH = 16 << 10, 256 << 10, 4 << 20
_KEPT_BY_ARROW = 16 << 20  # what its allocator holds on to between batches
_MOST_PIECE = 256 << 20
_CUDF_THREADS, _CUDF_COPIES = 4, 5  # of a piece, for each thread
_USUAL_LENGTH = 24  # of an id, where none can be seen beforehand


@dataclass(frozen=True)
class ReadPlan:
    table: TablePlan
    threads: int  # that decode
    batch_bytes: int
    block_rows: int
    piece_bytes: int
    cudf_bytes: int  # its pool on the card, if it decodes
    stages: tuple[Stage]


def id_length(edges: EdgeList) -> int:
    """A guess, on the long side. A wrong one only has the table saved sooner."""
    if isinstance(data := edges.data, TextFile):
        cells = [cell for name in edges.ends for cell in data.sample.get(name, ())]
        usual = len("".join(cells).encode()) // len(cells) if cells else _USUAL_LENGTH
    else:
        usual = edges.nbytes // max(1, edges.most_ids) if data.rows else _USUAL_LENGTH
    return max(12, usual + usual // 4)


def plan_reading(edges: EdgeList, length: int, cudf: bool, budget: Budget) -> ReadPlan | None:
    if edges.declared and are_too_many(edges.declared.values, budget):
        return None
    on_cpu, nbytes = budget.device == "cpu", edges.nbytes
    first = edges.overhead(0)  # which one thread takes, however little is left for the table
    room = first + (budget.host_room - first) // (3 if on_cpu else 2)
    each = edges.overhead(_GOOD_BATCH) + (_COPIES + 3) * _GOOD_BATCH
    threads = max(1, min(budget.threads, 32, room // each, ceil_div(nbytes, _GOOD_BATCH)))
    slots = min(threads, 7) + 1

    size = (room - threads * edges.overhead(0)) // (_COPIES * threads + 3 * slots)
    size = min(size, budget.slot, budget.device_room // 64, 4 * nbytes + (1 << 20))
    size = power_of_two_below(max(size, _LEAST_BATCH))
    batch = min(size, _CACHED_BATCH) if on_cpu else size
    loose = threads * (edges.overhead(batch) + _COPIES * batch)
    loose += slots * (batch + staging_bytes(size))
    loose += min(budget.host_room // 6, _KEPT_BY_ARROW)
    piece, pool = min(max(batch, nbytes // (8 * threads * budget.workers)), _MOST_PIECE), 0
    if cudf and not on_cpu:
        threads = min(threads, _CUDF_THREADS)
        piece = min(budget.device_room // (4 * _CUDF_COPIES * threads), _MOST_PIECE)
        piece = max(batch, min(piece, ceil_div(nbytes, threads * budget.workers)))
        pool = _CUDF_COPIES * threads * piece
    ring = Ring(slots, size)
    others = Buffers(budget.device, ring, ring, loose=loose, loose_on_device=pool)
    kind = stored_type(edges.kind)
    block = max(1, batch // (max(16, length) if is_bytes(kind) else 16))
    table = plan_table(kind, edges.most_ids + 2 * block, length, 2 * block, others, budget)
    if table is None:
        return None

    units = max(1, min(budget.workers, ceil_div(nbytes, piece)))
    rows = nbytes // (2 * length) if edges.data.rows is None else edges.data.rows
    written = rows * (8 + (edges.weight_dtype.itemsize if edges.weight else 0))
    stage = Stage("read input", units, table.buffers, nbytes, written)
    return ReadPlan(table, threads, batch, block, piece, pool, (stage,))
