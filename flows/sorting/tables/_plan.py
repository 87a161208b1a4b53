"""How a table's sort spends a worker's memory: on its threads, on held runs, and on the merge."""

from dataclasses import dataclass, replace
from math import isqrt
from typing import Literal, NamedTuple

from ....chunked.arrays import ceil_div
from ....clusters.memory import Budget, Buffer, Buffers, Stage, power_of_two_below, unit_count
from ...core import Encoding, plan_encoding
from ._kernels import work_bytes
from ._recipe import ROW_BYTES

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
_SMALL_BYTES = 256 << 10  # that even the smallest input is given

_CARD_BYTES = 192 << 20  # in a batch: each call of cuDF's takes milliseconds, however short
_CARD_COPIES, _CARD_HOST_COPIES = 4, 3
_DECODERS, _ENCODERS = 8, 12
_RANGES_ON_CARD = 3  # in about the time that a core takes for one
_STAGING_BYTES, _LEAST_POOL = 8 << 20, 64 << 20

_SEGMENT_BYTES = 8 << 20  # of a resident table, in one copy to the card
_SORTING_BYTES = 48  # for each of its rows
_RESIDENT_COPIES = 3  # of cuDF's: the pieces, those joined, and room between them
_LEAST_CARD_RUN = 32 << 20
_SEGMENT_ROWS = 256  # at the least, or a table is too wide for segments


@dataclass(frozen=True)
class TableSize:
    """What a plan is made from. The sizes are estimates: the work is cut by the true ones."""

    read: int  # bytes, decoded
    keyed: int  # of the runs
    written: int
    format: str  # the output's
    columns: int
    overhead: int  # of a thread that decodes
    limited: bool
    surveys: bool  # whether some columns must be read before the sort
    card_decodes: bool = False  # whether cuDF may
    card_parses: bool = False  # text, which it does only for a table that it holds whole
    card_encodes: bool = False
    undivided: int = 0  # the most bytes that no piece can be cut from
    rows: int = 0
    keeps_rows: bool = False  # whether the result has them all
    is_flat: bool = False  # whether no column is nested

    @property
    def card_reads(self) -> bool:
        return self.card_decodes or self.card_parses

    @property
    def decoded(self) -> int:
        """As the input's pieces count it."""
        return self.read - ROW_BYTES * self.rows

    @property
    def plenty(self) -> int:
        """More than the runs can need, even if the estimate is low."""
        return 2 * self.keyed + _SMALL_BYTES

    @property
    def copies(self) -> float:
        """Of a run's decoded rows: those, the keyed ones, the sorted ones, and the next batch."""
        return min(8, max(3, 2.75 * self.keyed / max(1, self.read)))


class CardPlan(NamedTuple):
    pool_bytes: int
    decoders: int  # threads that bring rows to the card
    makes_runs: bool  # whether they sort what they bring, for a table that is not held whole
    batch_bytes: int
    most_bytes: int  # in a batch, which is at least a row group
    encoders: int  # threads that may encode on it at once
    ranges: int  # that one takes at a time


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
    threads = _most_threads(size, budget)
    resident, segment = _resident_form(size, budget) if alone else None, 0
    card_run = 0 if resident else _card_run_bytes(size, budget)
    if resident != "cudf":
        size = replace(size, card_parses=False)
    if resident == "segments" or card_run:
        size = replace(size, card_decodes=False, card_encodes=False)
        segment = _segment_bytes(size, budget)
    uses_cudf = budget.device == "gpu" and (size.card_reads or size.card_encodes)
    pinned = threads * segment
    if uses_cudf:
        pinned = min(_DECODERS * _STAGING_BYTES, budget.host_room // 32)
    room = budget.host_room - pinned - (64 << 10)
    one_task = alone and (size.limited or bool(resident) or size.keyed <= 4 * room)

    held = 0
    if (one_task and not card_run) or size.limited:
        each = min(_SPARE_BYTES, 16 * ceil_div(size.plenty, threads))
        spare = room - threads * (size.overhead + each)
        least = (room - size.overhead) // 4 if size.limited else 0
        held = min(max(spare // 2, spare - threads * 4 * each, least, 0), size.plenty)
    room -= held
    making = _plan_making(size, room, budget)
    for_card = room // 4 if uses_cudf and size.card_encodes else 0
    merging = making and _plan_merging(size, room - for_card, card_run or making.run_bytes, budget)
    if making is None or merging is None:
        return None

    arrays, card, working = (), None, max(making.memory, merging.memory)
    if budget.device == "gpu":
        most = max(making.run_bytes, merging.range_bytes)
        work = min(work_bytes(most // 24, most), budget.device_room // 4)
        if segment:
            blocks = merging.encoding.threads * (8 * merging.encoding.batch_bytes + 2 * segment)
            ample = size.plenty + 2 * _SORTING_BYTES * size.rows + blocks
            work = min(max(work, ample), budget.device_room - (1 << 10))
        arrays = (Buffer("work", (work,), "uint8"),)
        if uses_cudf:
            on_device = budget.device_room - work - (1 << 10)
            card, on_host = _plan_card(size, room, for_card, on_device, making, merging)
            working = max(working, on_host)
            if card and resident:
                ample = card.pool_bytes + (_RESIDENT_COPIES + 1) * size.read
                card = card._replace(pool_bytes=min(ample, on_device))
    buffers = Buffers(
        budget.device,
        arrays=arrays,
        pinned=pinned if card or segment else 0,
        loose=held + working + (60 << 10),
        loose_on_device=card.pool_bytes if card else 0,
    )
    if not budget.holds(buffers):
        return None

    if one_task:
        stored = 0 if size.limited or resident else max(0, size.keyed - held)
        first, merge = Stage("sort", 1, buffers, size.read + stored, stored + size.written), None
    else:
        first = Stage("sort runs", units, buffers, size.read, size.keyed)
        merge = Stage("sort merge", 1 if size.limited else units, buffers, size.keyed, size.written)
    piece_bytes = min(making.run_bytes * 3 // 4, card_run // 4 or making.run_bytes)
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
        resident=bool(resident and (segment or (card and card.decoders))),
        card_run_bytes=card_run,
        segment_bytes=segment,
        survey=Stage("read keys", 1, Buffers(loose=making.memory)),
        surveys=size.surveys,
        first=first,
        merge=merge,
    )


def _resident_form(size: TableSize, budget: Budget) -> Literal["cudf", "segments"] | None:
    """How the card is likely to hold the whole table, if it is."""
    if budget.device == "cpu" or not size.keeps_rows or size.read < _SMALL_BYTES:
        return None
    room = 3 * budget.device_room // 4
    if size.card_reads and _RESIDENT_COPIES * size.read + _LEAST_POOL <= room:
        return "cudf"
    return "segments" if size.read <= _held_in_segments(size, budget) else None


def _card_run_bytes(size: TableSize, budget: Budget) -> int:
    """0 unless the card's runs are much longer than a thread's, which eases their merge."""
    nbytes = _held_in_segments(size, budget)
    if min(nbytes, size.read // budget.workers) < _LEAST_CARD_RUN:
        return 0
    decoded = nbytes * size.decoded // size.read
    return decoded if 2 * size.undivided <= decoded else 0


def _held_in_segments(size: TableSize, budget: Budget) -> int:
    """How much of what is `read` the card is likely to hold without cuDF."""
    if budget.device == "cpu" or not (size.keeps_rows and size.is_flat):
        return 0
    if _SEGMENT_ROWS * 8 * size.columns > _segment_bytes(size, budget):
        return 0
    on_card = size.keyed + _SORTING_BYTES * size.rows
    return size.read * 3 * budget.device_room // (4 * max(1, on_card))


def _segment_bytes(size: TableSize, budget: Budget) -> int:
    room = min(budget.host_room, budget.device_room) // (16 * _most_threads(size, budget))
    return power_of_two_below(min(_SEGMENT_BYTES, size.plenty, room))


def _most_threads(size: TableSize, budget: Budget) -> int:
    return max(1, min(budget.threads, size.read >> 20))


def _plan_making(size: TableSize, room: int, budget: Budget) -> _Making | None:
    good = min(max(_GOOD_BYTES, isqrt(size.read * _SLICE_BYTES)), _MOST_BYTES, size.plenty)
    good = min(good, max(size.read // (budget.workers * budget.threads), _FAIR_BYTES))
    overhead = size.overhead + _COLUMN_BYTES * size.columns
    fair = overhead + int(size.copies * min(good, _FAIR_BYTES))
    threads = max(1, min(_most_threads(size, budget), room // fair))
    each = room // threads - overhead
    run_bytes = min(good, int(each / size.copies))
    if run_bytes < max(16 << 10, 256 * size.columns):
        return None
    # A run that is decoded as one batch need not be joined.
    spare = min(each - int(size.copies * run_bytes), 4 * run_bytes)
    decode_bytes = (run_bytes + spare) // _DECODE_COPIES
    memory = threads * (overhead + int(size.copies * run_bytes) + spare)
    return _Making(threads, decode_bytes, run_bytes, memory)


def _plan_merging(size: TableSize, room: int, run_bytes: int, budget: Budget) -> _Merging | None:
    runs = ceil_div(size.read + 1, run_bytes)
    window = max(room // 24, 16 * runs * _SLICE_BYTES, min(ROOMY_WINDOW, run_bytes // 4))
    window = min(window, room // 10, size.plenty)
    # Small enough that one merge can take every run, as far as that leaves them worth a file.
    least = max(min(128 << 10, window // 16), size.keyed * _ENTRY_BYTES // (budget.host_room // 8))
    block_bytes = min(max(3 * window // (4 * runs), least), window // 4)
    block_bytes = min(block_bytes, max(_FAIR_BYTES, min(window, ROOMY_WINDOW) // 16))

    room -= _WINDOWS * window
    nbytes = max(size.written, _SMALL_BYTES)
    # Some threads wait for their turn to write, and some for the card.
    threads = budget.threads + budget.threads // (1 if size.card_encodes else 8)
    encoding = plan_encoding(3 * room // 4, threads, size.columns, nbytes, size.format)
    if encoding is None or block_bytes < least:
        return None
    weight = encoding.batch_bytes * min(size.keyed, 2 * nbytes) // nbytes  # of a batch, keyed
    most = (room - encoding.memory) // (_RANGE_COPIES * encoding.threads)
    range_bytes = min(max(weight, encoding.batch_bytes), most)
    memory = _WINDOWS * window + encoding.memory + _RANGE_COPIES * encoding.threads * range_bytes
    return _Merging(window, block_bytes, range_bytes, encoding, memory)


def _plan_card(
    size: TableSize, room: int, for_card: int, on_device: int, making: _Making, merging: _Merging
) -> tuple[CardPlan | None, int]:
    """With the host's memory that the threads then take. None if the card has too little."""
    fitting = min(on_device // _CARD_COPIES, room // _CARD_HOST_COPIES)  # of all the lanes' batches
    batch = min(_CARD_BYTES, fitting // (4 * _DECODERS), size.plenty)
    most = batch + max(batch // 2, min(size.undivided, 2 * batch))
    lanes = making.threads if size.card_parses else _DECODERS  # the cores check all the text
    decoders = min(lanes, making.threads, fitting // max(1, most)) if size.card_reads else 0

    encoders = min(_ENCODERS, ceil_div(3 * merging.encoding.threads, 8)) if size.card_encodes else 0
    fitting = min(on_device // _CARD_COPIES, for_card // _CARD_HOST_COPIES)
    ranges = min(_RANGES_ON_CARD, fitting // max(1, encoders * merging.range_bytes))
    encoders = encoders if ranges else 0
    decoding, encoding = decoders * most, encoders * ranges * merging.range_bytes
    pool = min(on_device, 2 * _CARD_COPIES * max(decoding, encoding) + _LEAST_POOL)
    if pool < _LEAST_POOL or not (decoders or encoders):
        return None, 0
    on_host = max(_CARD_HOST_COPIES * decoding, merging.memory + _CARD_HOST_COPIES * encoding)
    makes_runs = size.card_decodes and decoders > 0
    return CardPlan(pool, decoders, makes_runs, batch, most, encoders, ranges), on_host
