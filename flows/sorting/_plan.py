"""How a sort is cut into runs and merge batches."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ...chunked._raw import staging_bytes
from ...chunked._sources import ceil_div
from ...clusters._budget import ALIGNMENT, Budget, Buffer, Buffers, power_of_two_below
from ...clusters._plan import Stage
from ._records import Records

RADIX_TILE = 3072  # keys that a block of kernels.cu moves at a time
RADIX_BLOCKS = 1024
_MOST_ROWS = 1 << 31  # in one batch: positions are 32 bits
_UNIT_BYTES = 16 << 30

# From the buffers that sort and write a batch, those of a stage that does something else with it.
Finishing = Callable[[Buffers], Buffers]


@dataclass(frozen=True)
class Sorter:
    """The buffers that sort one batch while the one before it is written."""

    buffers: Buffers
    piece: int  # rows in one transfer, and in one chunk of output
    capacity: int  # rows in one batch


@dataclass(frozen=True)
class SortPlan:
    rows: int
    piece: int
    run_rows: int
    batch_rows: int  # of output, for each batch of the merge
    fence_step: int  # rows of a run between two sampled keys
    stages: tuple[Stage, ...]  # one, if the input is a single run; else runs, cuts and merge

    @property
    def runs(self) -> int:
        return ceil_div(self.rows, self.run_rows)


def radix_blocks(rows: int) -> int:
    return max(1, min(RADIX_BLOCKS, rows // (4 * RADIX_TILE)))


def table_bytes(rows: int) -> int:
    """The GPU's counts of each digit in each block, their totals, and the bits that vary."""
    return 4 * 256 * (radix_blocks(rows) + 1) + ALIGNMENT


def work_bytes(device: str, rows: int, alone: bool) -> int:
    """The `work` that the kernels need. One array `alone` is sorted without a permutation."""
    per_row = 0 if alone else {"cpu": 16, "gpu": 24}[device]
    return per_row * rows + (table_bytes(rows) if device == "gpu" else 0)


def cpu_block(rows: int) -> int:
    """Rows that the CPU's kernels take at a time, so that NumPy's temporaries stay small."""
    return min(max(rows // 128, 512), 1 << 16)


def _as_it_is(buffers: Buffers) -> Buffers:
    return buffers


def plan_sorter(
    records: Records, most: int, budget: Budget, finishing: Finishing = _as_it_is
) -> Sorter | None:
    """Room for batches of up to `most` rows: all of them, or a whole number of pieces."""
    widest = max(array.dtype.itemsize for array in records.arrays)
    left = budget.less(records.held)
    longest = min(most, left.device_room // (16 * records.row_bytes))  # a batch is several pieces
    ring = left.ring(longest * widest, records.overhead)
    piece, alone = ring.size // widest, len(records.arrays) == 1

    def buffers(rows: int) -> Buffers:
        arrays = [
            Buffer(f"{side} {index}", (rows,), array.dtype.name)
            for side in ("front", "back")
            for index, array in enumerate(records.arrays)
        ]
        arrays.append(Buffer("work", (work_bytes(budget.device, rows, alone) + 8,), "uint8"))
        reading = max(records.overhead(ring.size), staging_bytes(ring.size))
        loose = records.held + ring.slots * reading + 48 * cpu_block(rows)
        return Buffers(budget.device, ring, ring, tuple(arrays), loose=loose)

    def fits(rows: int) -> bool:
        return budget.holds(own := buffers(rows)) and budget.holds(finishing(own))

    most = max(1, min(most, _MOST_ROWS))
    if fits(most):
        return Sorter(buffers(most), piece, most)
    low, high = 0, most // piece + 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if fits(middle * piece) else (low, middle)
    return Sorter(buffers(low * piece), piece, low * piece) if low else None


def plan_sort(
    records: Records, written: int, budget: Budget, finishing: Finishing = _as_it_is
) -> SortPlan | None:
    """`written` is the bytes of each row that go to the output."""
    rows, nbytes = records.rows, records.rows * records.row_bytes
    sorter = plan_sorter(records, rows, budget, finishing)
    if sorter is None:
        return None
    piece = sorter.piece
    if sorter.capacity >= rows and (budget.workers == 1 or rows <= piece):
        only = Stage("sort", 1, finishing(sorter.buffers), nbytes, rows * written)
        return SortPlan(rows, piece, max(1, rows), 0, 0, (only,))

    share = ceil_div(rows, budget.workers * piece) * piece
    fenced = replace(records, held=records.held + budget.host_room // 16)
    sorter = plan_sorter(fenced, share + max(piece, share // 32), budget, finishing)
    if sorter is None or share % sorter.piece:
        return None
    piece = sorter.piece
    run_rows = min(share, sorter.capacity // piece * piece)
    runs = ceil_div(rows, run_rows)

    def stage(name: str, batches: int, buffers: Buffers, written: int) -> Stage:
        units = ceil_div(nbytes, _UNIT_BYTES * budget.workers) * budget.workers
        return Stage(name, min(units, batches), buffers, nbytes, written)

    # A merge batch loads up to two fence steps too many from each run. Finer fences waste less of
    # the batch, but all of them must be sorted in one worker's memory.
    key_bytes = sum(records.arrays[key.array].dtype.itemsize for key in records.keys)
    step = min(piece, power_of_two_below(max(piece, run_rows // 32) // (2 * runs + 2)))
    while step <= piece:
        batch_rows = min(share, (sorter.capacity - (2 * runs + 2) * step) // piece * piece)
        if batch_rows <= 0:
            return None
        fences, batches = rows // step, ceil_div(rows, batch_rows)
        loose = fences * (2 * key_bytes + 17) + 48 * cpu_block(fences) + 48 * batches * runs
        merging = replace(sorter.buffers, loose=sorter.buffers.loose - fenced.held)
        making = replace(merging, loose=merging.loose + records.held + fences * key_bytes)
        if budget.holds(Buffers(loose=loose)) and budget.holds(making):
            stages = (
                stage("sort runs", runs, making, nbytes),
                Stage("sort cuts", 1, Buffers(loose=loose), fences * key_bytes),
                stage("sort merge", batches, finishing(merging), rows * written),
            )
            return SortPlan(rows, piece, run_rows, batch_rows, step, stages)
        step *= 2
    return None
