"""What a GPU does for a table's sort beyond ordering keys, and the memory that this takes."""

from dataclasses import dataclass
from typing import NamedTuple

from ....chunked.arrays import ceil_div
from ....clusters.memory import Budget, power_of_two_below
from ...core import Encoding
from ._size import SMALL_BYTES, TableSize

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


class CardPlan(NamedTuple):
    pool_bytes: int
    decoders: int  # threads that bring rows to the card
    makes_runs: bool  # whether they sort what they bring, for a table that is not held whole
    batch_bytes: int
    most_bytes: int  # in a batch, which is at least a row group
    encoders: int  # threads that may encode on it at once
    ranges: int  # that one takes at a time


@dataclass(frozen=True)
class CardRole:
    """It holds the whole table, makes long runs, or neither: by our own segments, or with cuDF."""

    resident: bool = False
    run_bytes: int = 0  # of the input, that it tries to make one run of
    segment_bytes: int = 0
    decodes: bool = False  # these three are cuDF's
    parses: bool = False
    encodes: bool = False

    @classmethod
    def of(cls, size: TableSize, budget: Budget, alone: bool) -> "CardRole":
        """A table can be resident only if one task does its sort `alone`."""
        if budget.device == "cpu":
            return cls()
        may_stay = alone and size.keeps_rows and size.read >= SMALL_BYTES
        fits_cudf = _RESIDENT_COPIES * size.read + _LEAST_POOL <= 3 * budget.device_room // 4
        if may_stay and fits_cudf and (size.card_decodes or size.card_parses):
            return cls(True, 0, 0, size.card_decodes, size.card_parses, size.card_encodes)
        if may_stay and size.read <= _held_in_segments(size, budget):
            return cls(True, 0, _segment_bytes(size, budget))
        if run_bytes := _run_bytes(size, budget):
            return cls(False, run_bytes, _segment_bytes(size, budget))
        return cls(decodes=size.card_decodes, encodes=size.card_encodes)

    @property
    def uses_cudf(self) -> bool:
        return self.decodes or self.parses or self.encodes

    def pinned_bytes(self, size: TableSize, budget: Budget) -> int:
        if self.uses_cudf:
            return min(_DECODERS * _STAGING_BYTES, budget.host_room // 32)
        return size.most_threads(budget) * self.segment_bytes

    def arena_bytes(self, size: TableSize, encoding: Encoding) -> int:
        """More than the segments of the whole table can need, even if the estimate is low."""
        blocks = encoding.threads * (8 * encoding.batch_bytes + 2 * self.segment_bytes)
        return size.plenty + 2 * _SORTING_BYTES * size.rows + blocks


class CudfRoom(NamedTuple):
    """What cuDF's lanes may take, and what the cores do beside them."""

    on_device: int
    for_decoding: int  # on the host, as is the next
    for_encoding: int
    decoding_threads: int
    encoding_threads: int
    range_bytes: int


def plan_cudf(size: TableSize, role: CardRole, room: CudfRoom) -> CardPlan | None:
    """None if the card has too little memory."""
    # Of all the lanes' batches:
    fitting = min(room.on_device // _CARD_COPIES, room.for_decoding // _CARD_HOST_COPIES)
    batch = min(_CARD_BYTES, fitting // (4 * _DECODERS), size.plenty)
    most = batch + max(batch // 2, min(size.undivided, 2 * batch))
    decoders = 0
    if role.parses:  # the cores check all the text
        decoders = room.decoding_threads
    elif role.decodes:
        decoders = min(_DECODERS, room.decoding_threads)
    decoders = min(decoders, fitting // max(1, most))

    encoders = min(_ENCODERS, ceil_div(3 * room.encoding_threads, 8)) if role.encodes else 0
    fitting = min(room.on_device // _CARD_COPIES, room.for_encoding // _CARD_HOST_COPIES)
    ranges = min(_RANGES_ON_CARD, fitting // max(1, encoders * room.range_bytes))
    encoders = encoders if ranges else 0
    busiest = max(decoders * most, encoders * ranges * room.range_bytes)
    pool = min(room.on_device, 2 * _CARD_COPIES * busiest + _LEAST_POOL)
    if pool < _LEAST_POOL or not (decoders or encoders):
        return None
    if role.resident:  # no larger than it need be: giving back a GB takes up to 10 ms
        lanes = _CARD_COPIES * min(busiest, size.read) + _LEAST_POOL
        pool = min(room.on_device, lanes + (_RESIDENT_COPIES + 1) * size.read)
    return CardPlan(pool, decoders, role.decodes and decoders > 0, batch, most, encoders, ranges)


def cudf_host_bytes(plan: CardPlan, range_bytes: int, merging: int) -> int:
    """The most that its lanes take, with the `merging` of the cores while some encode."""
    decoding, encoding = plan.decoders * plan.most_bytes, plan.encoders * plan.ranges * range_bytes
    return max(_CARD_HOST_COPIES * decoding, merging + _CARD_HOST_COPIES * encoding)


def _run_bytes(size: TableSize, budget: Budget) -> int:
    """0 unless the card's runs are much longer than a thread's, which eases their merge."""
    nbytes = _held_in_segments(size, budget)
    if min(nbytes, size.read // budget.workers) < _LEAST_CARD_RUN:
        return 0
    decoded = nbytes * size.decoded // size.read
    return decoded if 2 * size.undivided <= decoded else 0


def _held_in_segments(size: TableSize, budget: Budget) -> int:
    """How much of what is `read` the card is likely to hold without cuDF."""
    if not (size.keeps_rows and size.is_flat):
        return 0
    if _SEGMENT_ROWS * 8 * size.columns > _segment_bytes(size, budget):
        return 0
    on_card = size.keyed + _SORTING_BYTES * size.rows
    return size.read * 3 * budget.device_room // (4 * max(1, on_card))


def _segment_bytes(size: TableSize, budget: Budget) -> int:
    room = min(budget.host_room, budget.device_room) // (16 * size.most_threads(budget))
    return power_of_two_below(min(_SEGMENT_BYTES, size.plenty, room))
