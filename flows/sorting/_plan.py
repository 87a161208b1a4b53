"""How a sort is cut into runs and merge batches."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace

from ...chunked.arrays import ceil_div, staging_bytes
from ...clusters.memory import (
    ALIGNMENT,
    Budget,
    Buffer,
    Buffers,
    Stage,
    power_of_two_below,
    unit_count,
)
from ._records import Records

RADIX_TILE = 3072  # keys that a block of kernels.cu moves at a time
RADIX_BLOCKS = 1024
_MOST_ROWS = 1 << 31  # in one batch: positions are 32 bits
_FREEINGS = 8

# From the buffers that sort and write a batch, those of a stage that does something else with it.
Finishing = Callable[[Buffers], Buffers]


@dataclass(frozen=True)
class Sorter:
    """The buffers that sort one batch while the one before it is written."""

    buffers: Buffers
    piece: int  # rows in one transfer, and in one chunk of output
    capacity: int  # rows in one batch


@dataclass(frozen=True)
class Merge:
    """How up to `fan_in` runs become one. A run is read in blocks, whose last keys are fences."""

    fan_in: int
    step: int  # rows in a block
    batch_rows: int  # of output, for each batch
    cutting: Stage
    merging: Stage


@dataclass(frozen=True)
class SortPlan:
    sorter: Sorter
    run_rows: int
    runs: int
    first: Stage  # the only one, if the input is a single run
    merges: tuple[Merge, ...] = ()

    @property
    def piece(self) -> int:
        return self.sorter.piece

    @property
    def last(self) -> Stage:
        return self.merges[-1].merging if self.merges else self.first

    @property
    def stages(self) -> tuple[Stage, ...]:
        merges = (stage for merge in self.merges for stage in (merge.cutting, merge.merging))
        return self.first, *merges

    @property
    def scratch_bytes(self) -> int:
        """A level's runs go only once the next level's are whole."""
        return min(len(self.merges), 2) * self.first.written

    def disk_bytes(self, result: int) -> int:
        """The least that runs and a result take on one disk: each unit of the merge frees some."""
        runs = self.first.written if self.merges else 0
        units = self.last.units
        return max(self.scratch_bytes, runs + result // units, result + runs // units)


def radix_blocks(rows: int) -> int:
    return max(1, min(RADIX_BLOCKS, rows // (4 * RADIX_TILE)))


def table_bytes(rows: int) -> int:
    """The GPU's counts of each digit in each block, their totals, and the bits that vary."""
    return 4 * 256 * (radix_blocks(rows) + 1) + ALIGNMENT


def work_bytes(device: str, rows: int, alone: bool) -> int:
    """The `work` that the kernels need. One array `alone` is sorted without a permutation."""
    return (0 if alone else 24 * rows) + (table_bytes(rows) if device == "gpu" else 0)


def block_rows(rows: int) -> int:
    """Rows that array expressions take at a time, so that their temporaries stay small."""
    return min(max(rows // 128, 512), 1 << 16)


def _as_it_is(buffers: Buffers) -> Buffers:
    return buffers


def plan_sorter(
    records: Records, most: int, budget: Budget, finishing: Finishing = _as_it_is
) -> Sorter | None:
    """Room for batches of up to `most` rows: all of them, or a whole number of pieces."""
    widest = max(array.dtype.itemsize for array in records.arrays)
    left = budget.less(records.held)
    longest = min(most, left.device_room // (16 * records.row_bytes))
    ring = left.ring(longest * widest, records.overhead)  # a batch is several pieces
    piece = ring.size // widest

    def buffers(rows: int) -> Buffers:
        arrays = [
            Buffer(f"{side} {index}", (rows,), array.dtype.name)
            for side in ("front", "back")
            for index, array in enumerate(records.arrays)
        ]
        work = work_bytes(budget.device, rows, records.alone) + 8
        arrays.append(Buffer("work", (work,), "uint8"))
        reading = max(records.overhead(ring.size), staging_bytes(ring.size))
        loose = records.held + ring.slots * reading + 48 * block_rows(rows)
        return Buffers(budget.device, ring, ring, tuple(arrays), loose=loose)

    def too_many(rows: int) -> bool:
        return not (budget.holds(own := buffers(rows)) and budget.holds(finishing(own)))

    if too_many(rows := max(1, min(most, _MOST_ROWS))):
        pieces = range(piece, rows, piece)
        rows = piece * bisect_left(pieces, True, key=too_many)
    return Sorter(buffers(rows), piece, rows) if rows else None


def plan_sort(
    records: Records,
    written: int,
    budget: Budget,
    finishing: Finishing = _as_it_is,
    one_file: bool = False,
) -> SortPlan | None:
    """`written` is the bytes that go to the output. Units that share `one_file` cost a copy."""
    rows, nbytes = records.rows, records.nbytes
    sorter = plan_sorter(records, rows, budget, finishing)
    if sorter is None:
        return None
    if sorter.capacity >= rows and (budget.workers == 1 or rows <= sorter.piece):
        only = Stage("sort", 1, finishing(sorter.buffers), nbytes, written)
        return SortPlan(sorter, max(1, rows), 1, only)

    share = ceil_div(rows, budget.workers * sorter.piece) * sorter.piece
    listed = replace(records, held=records.held + budget.host_room // 32)  # for the list of batches
    sorter = plan_sorter(listed, share + max(2 * sorter.piece, share // 8), budget, finishing)
    if sorter is None or share % sorter.piece:
        return None
    run_rows = min(share, sorter.capacity // sorter.piece * sorter.piece)
    units = min(ceil_div(rows, run_rows), unit_count(nbytes, budget))
    runs = ceil_div(rows, run_rows)

    merger = replace(
        sorter, buffers=replace(sorter.buffers, loose=sorter.buffers.loose - records.held)
    )
    merges = _plan_merges(records, merger, runs, run_rows, share, budget)
    if merges is None:
        return None
    *earlier, last = merges
    batches = ceil_div(rows, last.batch_rows)
    units_of_last = min(batches, (unit_count if one_file else _merge_units)(nbytes, budget))
    final = Stage("sort merge", units_of_last, finishing(merger.buffers), nbytes, written)
    making = Stage("sort runs", units, sorter.buffers, nbytes, nbytes)
    return SortPlan(sorter, run_rows, runs, making, (*earlier, replace(last, merging=final)))


def _merge_units(nbytes: int, budget: Budget) -> int:
    """Runs are freed as units end, so the first few are no longer on a GPU than on the CPU."""
    short = min(unit_count(nbytes, budget.on_cpu()), _FREEINGS * budget.workers)
    return max(unit_count(nbytes, budget), short)


def _plan_merges(
    records: Records, sorter: Sorter, runs: int, run_rows: int, share: int, budget: Budget
) -> list[Merge] | None:
    """One merge, or as few levels of them as the budget allows."""
    merges = []
    while True:

        def of(fan_in: int, runs: int = runs, run_rows: int = run_rows) -> Merge | None:
            rows, groups = min(records.rows, fan_in * run_rows), ceil_div(runs, fan_in)
            return _plan_merge(records, sorter, fan_in, groups, rows, share, budget)

        if last := of(runs):
            return [*merges, last]
        widest = 1 + bisect_left(range(2, runs), True, key=lambda fan_in: of(fan_in) is None)
        if widest < 2 or not (merge := of(widest)):
            return None
        merges.append(merge)
        runs, run_rows = ceil_div(runs, widest), run_rows * widest


def _plan_merge(
    records: Records,
    sorter: Sorter,
    runs: int,
    groups: int,
    rows: int,
    share: int,
    budget: Budget,
) -> Merge | None:
    """A batch loads up to two blocks too many from each run. Shorter blocks waste less of the
    batch, but all their fences must be sorted in one worker's memory."""
    capacity, piece = sorter.capacity, sorter.piece
    key_bytes = sum(records.arrays[key.array].dtype.itemsize for key in records.keys)
    step = min(piece, power_of_two_below(capacity // 16 // (2 * runs + 2)))
    while True:
        batch_rows = (capacity - (2 * runs + 2) * step) // piece * piece
        if batch_rows < max(step, capacity // 4):
            return None
        batch_rows = min(batch_rows, max(share, step))
        fences, batches = rows // step + runs, ceil_div(rows, batch_rows)
        loose = fences * (2 * key_bytes + 32) + 48 * block_rows(fences)
        loose += 64 * batches * runs + (128 << 10)
        if budget.holds(Buffers(loose=loose)) and 24 * batches * runs <= budget.host_room // 32:
            cutting = Stage("sort cuts", groups, Buffers(loose=loose))
            merging = Stage("sort level", groups, sorter.buffers, records.nbytes, records.nbytes)
            return Merge(runs, step, batch_rows, cutting, merging)
        step *= 2
