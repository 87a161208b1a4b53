"""Making runs: each thread decodes a piece of the input, and sorts it a batch at a time.

A card with room takes many pieces at once, and makes one long run of them.
"""

import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ....chunked.columns import computed
from ....chunked.formats import gathered
from ....clusters.memory import release_decoders_memory
from ._blocks import HeldBlock, Run, first_key
from ._cuts import BlockRows, find_cuts
from ._decoding import PieceDecoding
from ._gather import take_rows
from ._pieces import InputPiece
from ._recipe import Scale, carried
from ._resident import run_from_card
from ._sorter import BatchSorter


class _Reached(NamedTuple):
    """A checkpoint in a piece."""

    mark: Any
    row: int
    runs: list[Run]


def make_runs(
    sorter: BatchSorter, pieces: Sequence[InputPiece], keep: bool, part: float = 1
) -> list[Run]:
    """The pieces' runs in order. If the task will `keep` them, some are held and not stored.

    This is that `part` of the task's work.
    """
    decoding, runs = PieceDecoding(pieces, sorter.space, part), list[Run]()
    if not sorter.plan.card_run_bytes:
        return _short_runs(sorter, decoding, pieces, keep)
    for some in gathered(pieces, lambda piece: piece.stream.nbytes, sorter.plan.card_run_bytes):
        run = run_from_card(sorter, decoding, some)
        runs += _short_runs(sorter, decoding, some, keep=False) if run is None else [run]
    return list(filter(None, runs))


def _short_runs(
    sorter: BatchSorter, decoding: PieceDecoding, pieces: Sequence[InputPiece], keep: bool
) -> list[Run]:
    maker = _RunMaker(sorter, decoding)
    decoders = sorter.card.plan.decoders if sorter.card and sorter.card.plan.makes_runs else 0
    decoding.run(maker.add_piece, pieces, decoders or sorter.plan.threads, on_card=decoders > 0)
    runs = [run for _, run in sorted(maker.runs.items()) if run]
    if keep:
        pa.system_memory_pool().release_unused()  # as between stages: the merge has other threads
        return runs
    return [
        sorter.files.store(run[0].batch) if isinstance(run[0], HeldBlock) else run for run in runs
    ]


class _RunMaker:
    """What the threads share: the runs, the room to hold them, and the bound that a limit sets."""

    def __init__(self, sorter: BatchSorter, decoding: PieceDecoding) -> None:
        self._sorter, self._recipe, self._plan = sorter, sorter.recipe, sorter.plan
        self._scale = Scale(sorter.recipe.keyed_schema)
        self._lock, self._decoding = threading.Lock(), decoding
        self._held = 0  # bytes
        self._bound: bytes | None = None  # no row that is past it is within the limit
        self.runs: dict[tuple[int, int], Run] = {}  # by piece, and by their order in it

    def add_piece(self, number: int, piece: InputPiece) -> None:
        saved = piece.checkpoints and piece.checkpoints.latest()
        mark, row, earlier = saved.state if saved else (None, piece.first_row, [])
        with self._lock:
            self.runs |= {(number, index): run for index, run in enumerate(earlier)}
        made, passed = len(earlier), 0
        if self._sorter.card and self._sorter.card.plan.makes_runs and not saved:
            for batch in self._sorter.card.sorted_batches(piece.stream):
                self._count(batch)
                self._add_run((number, made), self._recipe.keyed(batch, row))
                made, passed = made + 1, passed + len(batch)
                del batch
            if passed == piece.stream.rows:
                return
        for place, batches in self._gathered(piece, mark, passed):
            if piece.checkpoints and made and place is not None and piece.checkpoints.due:
                runs = [self.runs[number, index] for index in range(made)]
                with piece.checkpoints.saving(_Reached(place, row, runs)):
                    pass
            rows = sum(map(len, batches))
            release_decoders_memory()
            self._add_run((number, made), self._sorted(batches, row))
            row, made = row + rows, made + 1

    def _gathered(
        self, piece: InputPiece, mark: Any, passed: int
    ) -> Iterator[tuple[Any, list[pa.RecordBatch]]]:
        """The batches of each run, with the mark of the first. So many rows are done already."""
        plan, stream = self._plan, piece.stream
        start, batches, total, scale = None, [], 0, None
        for place, decoded in stream.marked(plan.decode_bytes * stream.threads, mark):
            if passed:
                place, decoded, passed = None, decoded[passed:], max(0, passed - len(decoded))
            self._count(decoded)
            decoded = carried(decoded)
            scale = scale or Scale(decoded.schema)
            for batch, weight in scale.split(decoded, plan.run_bytes) if len(decoded) else ():
                if batches and total + weight > plan.run_bytes:
                    yield start, batches
                    batches, total = [], 0
                start, place = start if batches else place, None
                batches.append(batch)
                total += weight
        if batches:
            yield start, batches

    def _count(self, batch: pa.RecordBatch) -> None:
        self._decoding.count(len(batch), batch.get_total_buffer_size())

    def _sorted(self, batches: list[pa.RecordBatch], row: int) -> pa.RecordBatch:
        """This empties the list, so that the batches are freed."""
        batch = batches[0] if len(batches) == 1 else pa.concat_batches(batches)
        batches.clear()
        batch = self._recipe.keyed(batch, row)
        if self._bound is not None:
            bound = pa.scalar(self._bound, pa.binary())
            batch = batch.filter(computed("less_equal", batch.columns[-1], bound))
        return self._recipe.sorted(batch, self._sorter.order_keys) if len(batch) else batch

    def _add_run(self, place: tuple[int, int], batch: pa.RecordBatch) -> None:
        weight = self._scale.of(batch)
        with self._lock:
            if len(batch) and len(batch) == self._recipe.limit:
                self._lower_bound(batch[-1:])
            if fits := self._held + weight <= self._plan.held_bytes or not len(batch):
                self._held += weight
                self.runs[place] = (
                    [HeldBlock(first_key(batch), weight, batch)] if len(batch) else []
                )
                self._trim()
        if not fits:
            run = self._sorter.files.store(batch)
            with self._lock:
                self.runs[place] = run

    def _first_rows(self, batch: pa.RecordBatch, count: int) -> pa.RecordBatch:
        """As a copy, since a slice would keep the rest."""
        return self._recipe.batch_of(take_rows(batch.columns, np.arange(count, dtype=np.uint32)))

    def _lower_bound(self, last: pa.RecordBatch) -> None:
        key = first_key(last)
        self._bound = key if self._bound is None else min(key, self._bound)

    def _trim(self) -> None:
        """Once the held runs have half as many rows again as a limit, drop most of the surplus."""
        limit = self._recipe.limit
        if not limit or self._recipe.collapses:
            return
        runs = sorted(self.runs.items())
        held = {place: run[0].batch for place, run in runs if run and isinstance(run[0], HeldBlock)}
        rows = sum(map(len, held.values()))
        if 2 * rows <= 3 * limit:
            return
        window = [BlockRows.of(batch, self._scale) for batch in held.values()]
        cuts = find_cuts(window, min(rows, 8 * rows // limit, 256), False)
        kept = cuts[:, np.searchsorted(cuts.sum(axis=0), limit)].tolist()
        lasts, self._held = [], 0
        for (place, batch), count in zip(held.items(), kept, strict=True):
            self.runs[place] = []
            if count:
                batch = batch if count == len(batch) else self._first_rows(batch, count)
                self.runs[place] = [HeldBlock(first_key(batch), self._scale.of(batch), batch)]
                self._held += self.runs[place][0].weight
                lasts.append(batch[-1:])
        self._lower_bound(max(lasts, key=first_key))
