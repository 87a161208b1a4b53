"""How a table's sort spends a worker's memory: on its threads, on held runs, and on the merge."""

from dataclasses import dataclass
from math import isqrt
from typing import NamedTuple

from ....chunked.arrays import ceil_div
from ....clusters.memory import Budget, Buffer, Buffers, Stage, unit_count
from ...core import Encoding, plan_encoding
from ._card_plan import CardPlan, CardRole, CudfRoom, cudf_host_bytes, plan_cudf
from ._kernels import work_bytes
from ._size import SMALL_BYTES, TableSize

_GOOD_BYTES, _MOST_BYTES = 64 << 20, 512 << 20  # of a run
_FAIR_BYTES = 4 << 20  # fewer threads are better than shorter runs than this
ROOMY_WINDOW = 256 << 20  # holds long blocks, and two for each thread that loads them
_SPARE_BYTES = 160 << 20  # a thread that has this much leaves some of the rest for held runs
_SLICE_BYTES = 256 << 10  # of one run in one range, so that Python's work for it is little
_DECODE_COPIES = 6
_RANGE_COPIES = 2  # beside the encoder's: its slices joined, and the arrays that sort them
_WINDOWS = 4  # one being cut, one being sorted, the loaders', and a block of each run
_COLUMN_BYTES = 4 << 10  # PyArrow's objects for a column of a thread's batches
_ENTRY_BYTES = 200  # of a block, in the list of them


@dataclass(frozen=True)
class TableSortPlan:
    threads: int  # that make runs
    piece_bytes: int
    decode_bytes: int  # in a batch of the input
    run_bytes: int
    held_bytes: int  # of runs that stay in RAM
    block_bytes: int
    window_bytes: int  # of blocks that a merge loads at a time
    range_bytes: int
    longest_row: int
    memory: int  # the budget
    encoding: Encoding
    card: CardPlan | None
    resident: bool  # whether to try first to sort it all on the card
    card_run_bytes: int  # of the input, that the card tries to make one run of; or 0
    segment_bytes: int  # of either, without cuDF
    survey: Stage
    surveys: bool  # whether it is sure to run
    first: Stage  # the only one, if there is no `merge`
    merge: Stage | None

    @property
    def stages(self) -> tuple[Stage, ...]:
        survey = self.survey if self.surveys else None
        return tuple(filter(None, [survey, self.first, self.merge]))


class _Making(NamedTuple):
    threads: int
    decode_bytes: int
    run_bytes: int
    memory: int


class _Merging(NamedTuple):
    window_bytes: int
    block_bytes: int
    range_bytes: int
    encoding: Encoding
    memory: int


def plan_table_sort(size: TableSize, budget: Budget) -> TableSortPlan | None:
    """A short sort on one worker is one task, whose runs need not leave its memory."""
    # A unit takes about as long with any number of threads.
    units = unit_count(2 * size.read // max(2, budget.threads), budget.on_cpu())
    alone = units == 1 or size.read <= min(budget.host_room // 8, _FAIR_BYTES)
    role = CardRole.of(size, budget, alone)
    pinned = role.pinned_bytes(size, budget)
    room = budget.host_room - pinned - (64 << 10)
    one_task = alone and (size.limited or role.resident or size.keyed <= 4 * room)

    held = 0
    if (one_task and not role.run_bytes) or size.limited:
        held = _held_bytes(size, room, budget)
    room -= held
    making = _plan_making(size, room, budget)
    for_card = room // 4 if role.encodes else 0
    run_bytes = role.run_bytes or (making.run_bytes if making else 0)
    merging = making and _plan_merging(size, room - for_card, run_bytes, role.encodes, budget)
    if making is None or merging is None:
        return None

    arrays, card, working = (), None, max(making.memory, merging.memory)
    if budget.device == "gpu":
        most = max(making.run_bytes, merging.range_bytes)
        work = min(work_bytes(most // 24, most), budget.device_room // 4)
        if role.segment_bytes:
            work = max(work, role.arena_bytes(size, merging.encoding))
            work = min(work, budget.device_room - (1 << 10))
        arrays = (Buffer("work", (work,), "uint8"),)
        if role.uses_cudf:
            threads = making.threads, merging.encoding.threads
            on_device = budget.device_room - work - (1 << 10)
            cudf_room = CudfRoom(on_device, room, for_card, *threads, merging.range_bytes)
            card = plan_cudf(size, role, cudf_room)
    if card:
        working = max(working, cudf_host_bytes(card, merging.range_bytes, merging.memory))
    buffers = Buffers(
        budget.device,
        arrays=arrays,
        pinned=pinned if card or role.segment_bytes else 0,
        loose=held + working + (60 << 10),
        loose_on_device=card.pool_bytes if card else 0,
    )
    if not budget.holds(buffers):
        return None

    if one_task:
        stored = 0 if size.limited or role.resident else max(0, size.keyed - held)
        first, merge = Stage("sort", 1, buffers, size.read + stored, stored + size.written), None
    else:
        first = Stage("sort runs", units, buffers, size.read, size.keyed)
        merge = Stage("sort merge", 1 if size.limited else units, buffers, size.keyed, size.written)
    piece_bytes = min(making.run_bytes * 3 // 4, role.run_bytes // 4 or making.run_bytes)
    if card and card.decoders:
        piece_bytes = card.batch_bytes if card.makes_runs else min(piece_bytes, card.batch_bytes)
    return TableSortPlan(
        threads=making.threads,
        piece_bytes=piece_bytes,
        decode_bytes=making.decode_bytes,
        run_bytes=making.run_bytes,
        held_bytes=held,
        block_bytes=merging.block_bytes,
        window_bytes=merging.window_bytes,
        range_bytes=merging.range_bytes,
        longest_row=budget.host_room // (8 * max(4, making.threads)),
        memory=budget.memory,
        encoding=merging.encoding,
        card=card,
        resident=role.resident and bool(role.segment_bytes or (card and card.decoders)),
        card_run_bytes=role.run_bytes,
        segment_bytes=role.segment_bytes,
        survey=Stage("read keys", 1, Buffers(loose=making.memory)),
        surveys=size.surveys,
        first=first,
        merge=merge,
    )


def _held_bytes(size: TableSize, room: int, budget: Budget) -> int:
    threads = size.most_threads(budget)
    each = min(_SPARE_BYTES, 16 * ceil_div(size.plenty, threads))
    spare = room - threads * (size.overhead + each)
    least = (room - size.overhead) // 4 if size.limited else 0
    return min(max(spare // 2, spare - threads * 4 * each, least, 0), size.plenty)


def _plan_making(size: TableSize, room: int, budget: Budget) -> _Making | None:
    good = min(max(_GOOD_BYTES, isqrt(size.read * _SLICE_BYTES)), _MOST_BYTES, size.plenty)
    good = min(good, max(size.read // (budget.workers * budget.threads), _FAIR_BYTES))
    overhead = size.overhead + _COLUMN_BYTES * size.columns
    fair = overhead + int(size.copies * min(good, _FAIR_BYTES))
    threads = max(1, min(size.most_threads(budget), room // fair))
    each = room // threads - overhead
    run_bytes = min(good, int(each / size.copies))
    if run_bytes < max(16 << 10, 256 * size.columns):
        return None
    # A run that is decoded as one batch need not be joined.
    spare = min(each - int(size.copies * run_bytes), 4 * run_bytes)
    decode_bytes = (run_bytes + spare) // _DECODE_COPIES
    memory = threads * (overhead + int(size.copies * run_bytes) + spare)
    return _Making(threads, decode_bytes, run_bytes, memory)


def _plan_merging(
    size: TableSize, room: int, run_bytes: int, card_encodes: bool, budget: Budget
) -> _Merging | None:
    runs = ceil_div(size.read + 1, run_bytes)
    window = max(room // 24, 16 * runs * _SLICE_BYTES, min(ROOMY_WINDOW, run_bytes // 4))
    window = min(window, room // 10, size.plenty)
    # Small enough that one merge can take every run, as far as that leaves them worth a file.
    least = max(min(128 << 10, window // 16), size.keyed * _ENTRY_BYTES // (budget.host_room // 8))
    block_bytes = min(max(3 * window // (4 * runs), least), window // 4)
    block_bytes = min(block_bytes, max(_FAIR_BYTES, min(window, ROOMY_WINDOW) // 16))

    room -= _WINDOWS * window
    nbytes = max(size.written, SMALL_BYTES)
    # Some threads wait for their turn to write, and some for the card.
    threads = budget.threads + budget.threads // (1 if card_encodes else 8)
    encoding = plan_encoding(3 * room // 4, threads, size.columns, nbytes, size.format)
    if encoding is None or block_bytes < least:
        return None
    weight = encoding.batch_bytes * min(size.keyed, 2 * nbytes) // nbytes  # of a batch, keyed
    most = (room - encoding.memory) // (_RANGE_COPIES * encoding.threads)
    range_bytes = min(max(weight, encoding.batch_bytes), most)
    memory = _WINDOWS * window + encoding.memory + _RANGE_COPIES * encoding.threads * range_bytes
    return _Merging(window, block_bytes, range_bytes, encoding, memory)
