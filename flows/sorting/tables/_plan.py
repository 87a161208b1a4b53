"""How a table's sort spends a worker's memory: on its threads, on held runs, and on the merge."""

from dataclasses import dataclass
from math import isqrt

from ....chunked.arrays import ceil_div
from ....clusters.memory import Budget, Buffer, Buffers, Stage, unit_count
from ...core import Encoding, plan_encoding
from ._kernels import work_bytes

_GOOD_BYTES, _MOST_BYTES = 48 << 20, 512 << 20  # of a run, and of a range
_FAIR_BYTES = 4 << 20  # fewer threads are better than shorter runs than this
_SLICE_BYTES = 256 << 10  # of one run in one range, so that Python's work for it is little
_DECODE_BYTES, _DECODE_COPIES = 16 << 20, 6
_RANGE_COPIES = 3  # beside the encoder's: its slices joined, and the arrays that sort them
_WINDOWS = 4  # one being cut, one being sorted, the loaders', and a block of each run
_COLUMN_BYTES = 4 << 10  # PyArrow's objects for a column of a thread's batches
_ENTRY_BYTES = 200  # of a block, in the list of them


@dataclass(frozen=True)
class TableSize:
    """What a plan is made from. The sizes are estimates: the work is cut by the true ones."""

    read: int  # bytes, decoded
    keyed: int  # of the runs
    written: int
    format: str  # the output's
    columns: int
    overhead: int  # of a thread that decodes
    copies: int  # of a run's rows, while it is sorted
    limited: bool
    surveys: bool  # whether some columns must be read before the sort


@dataclass(frozen=True)
class TablePlan:
    threads: int  # that make runs
    decode_bytes: int  # in a batch of the input
    run_bytes: int
    held_bytes: int  # of runs that stay in RAM
    block_bytes: int
    window_bytes: int  # of blocks that a merge loads at a time
    range_bytes: int
    longest_row: int
    memory: int  # the budget
    encoding: Encoding
    survey: Stage
    surveys: bool  # whether it is sure to run
    first: Stage  # the only one, if there is no `merge`
    merge: Stage | None

    @property
    def stages(self) -> tuple[Stage, ...]:
        survey = self.survey if self.surveys else None
        return tuple(filter(None, [survey, self.first, self.merge]))


def plan_table_sort(size: TableSize, budget: Budget) -> TablePlan | None:
    """A short sort on one worker is one task, whose runs need not leave its memory."""
    room = budget.host_room - (64 << 10)
    overhead = size.overhead + _COLUMN_BYTES * size.columns
    # A unit takes about as long with any number of threads.
    units = unit_count(2 * size.read // max(2, budget.threads), budget.on_cpu())
    alone = units == 1 or size.read <= min(room // 8, _FAIR_BYTES)
    one_task = alone and (size.limited or size.keyed <= 4 * room)

    good = min(max(_GOOD_BYTES, isqrt(size.read * _SLICE_BYTES)), _MOST_BYTES)
    good = min(good, max(size.read // (budget.workers * budget.threads), _FAIR_BYTES))
    good = min(good, 2 * size.keyed + (256 << 10))
    copies = size.copies + 2  # with those of a batch that is being decoded
    fair = overhead + copies * min(good, _FAIR_BYTES)
    threads = max(1, min(budget.threads, size.read >> 20, 3 * room // (4 * fair)))
    held = 0
    if one_task or size.limited:
        spare = room - threads * (overhead + 2 * copies * good)
        held = min(max(spare, (room - threads * overhead) // 4, 0), 2 * size.keyed + (256 << 10))
    room -= held

    run_bytes = min(good, (room // threads - overhead) // copies)
    decode_bytes = min(_DECODE_BYTES, 2 * run_bytes // _DECODE_COPIES)
    window = min(2 * room // (5 * _WINDOWS), 2 * size.keyed + (256 << 10))
    sorting = room - _WINDOWS * window
    encoding = plan_encoding(2 * sorting // 3, threads, size.columns, size.written, size.format)
    if encoding is None or run_bytes < max(16 << 10, 256 * size.columns):
        return None
    range_bytes = min(encoding.batch_bytes, sorting // (3 * _RANGE_COPIES * encoding.threads))

    # Small enough that one merge can take every run, as far as that leaves them worth a file.
    runs = ceil_div(size.read + 1, run_bytes)
    least = max(min(128 << 10, window // 16), size.keyed * _ENTRY_BYTES // (budget.host_room // 8))
    block_bytes = min(max(window // (2 * runs), least), window // 4, _FAIR_BYTES)
    if block_bytes < least:
        return None

    making = threads * (overhead + copies * run_bytes)
    merging = encoding.memory + _RANGE_COPIES * encoding.threads * range_bytes + _WINDOWS * window
    arrays = ()
    if budget.device == "gpu":
        most = max(run_bytes, range_bytes)
        arrays = (
            Buffer("work", (min(work_bytes(most // 24, most), budget.device_room // 2),), "uint8"),
        )
    buffers = Buffers(budget.device, arrays=arrays, loose=held + max(making, merging) + (64 << 10))
    if not budget.holds(buffers):
        return None

    survey = Stage("read keys", 1, Buffers(loose=making))
    if one_task:
        stored = max(0, size.keyed - held) if not size.limited else 0
        first, merge = Stage("sort", 1, buffers, size.read + stored, stored + size.written), None
    else:
        first = Stage("sort runs", units, buffers, size.read, size.keyed)
        merge = Stage("sort merge", 1 if size.limited else units, buffers, size.keyed, size.written)
    return TablePlan(
        threads=threads,
        decode_bytes=decode_bytes,
        run_bytes=run_bytes,
        held_bytes=held,
        block_bytes=block_bytes,
        window_bytes=window,
        range_bytes=range_bytes,
        longest_row=budget.host_room // (8 * max(4, threads)),
        memory=budget.memory,
        encoding=encoding,
        survey=survey,
        surveys=size.surveys,
        first=first,
        merge=merge,
    )
