"""A `ResidentTable` of flat columns, by our own kernels. Importing this imports CuPy.

Keyed rows go to the card in segments, each an Arrow IPC message, and stay where they land. Only
their order is sorted. A range of the result is gathered into one block, which crosses to the host
whole: first each fixed slot, then the offsets of all the text, and then the text.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ....chunked.arrays import ceil_div, spans
from ....chunked.formats.parquet import ParquetFormat
from ....clusters.device import Array, Spares
from ....clusters.device.cuda import kernel
from ....clusters.executor import Workspace
from ....clusters.memory import power_of_two_below
from ._arena import Arena
from ._decoding import PieceDecoding
from ._gather import allocate, has_bytes
from ._gpu import order_spans
from ._pieces import InputPiece
from ._plan import TableSortPlan
from ._recipe import Recipe, carried

_SOURCE = Path(__file__).with_name("gather.cu")
_THREADS = 256
_SLOTS = 3  # of a column: its validity, its values or offsets, and its text
_ROUND_ROWS = 128  # so that every slot of a block starts at a multiple of 16 bytes
_MOST_ROWS = 1 << 30  # that the sort's kernels count


class _CardSegment(NamedTuple):
    rows: int
    starts: np.ndarray  # of each slot in the arena, or -1


class _BlockLayout:
    """Which of the segments' slots a block has, and where."""

    def __init__(self, kinds: list[pa.DataType], has_nulls: np.ndarray) -> None:
        self._kinds = kinds
        self.bits: dict[int, int] = {}  # for a row, by fixed slot
        self.steps: dict[int, int] = {}  # the ints in an offset, by the slot of a column's offsets
        for column, kind in enumerate(kinds):
            if has_nulls[column]:
                self.bits[_SLOTS * column] = 1
            if has_bytes(kind):
                self.steps[_SLOTS * column + 1] = 1 if kind in (pa.string(), pa.binary()) else 2
            else:
                self.bits[_SLOTS * column + 1] = kind.bit_width
        self.bits_before = list(accumulate(self.bits.values(), initial=0))
        self.row_bytes = ceil_div(self.bits_before[-1], 8) + 4 * len(self.steps)  # beside its text

    @staticmethod
    def height(rows: int) -> int:
        return ceil_div(rows, _ROUND_ROWS) * _ROUND_ROWS

    def sections(self, rows: int) -> tuple[int, int]:
        """Where the offsets start, and where the text does."""
        offsets = self.bits_before[-1] * self.height(rows) // 8
        return offsets, offsets + 4 * (1 + rows * len(self.steps))

    def columns(self, block: pa.Buffer, rows: int) -> list[pa.Array]:
        bounds = pairwise(bits * self.height(rows) // 8 for bits in self.bits_before)
        buffers = {slot: block[slice(*span)] for slot, span in zip(self.bits, bounds, strict=True)}
        first_offset, first_text = self.sections(rows)
        totals = np.frombuffer(block[first_offset:first_text], np.int32)
        for number, (slot, step) in enumerate(self.steps.items()):
            own = totals[number * rows :][: rows + 1]
            buffers[slot], offsets = allocate(rows + 1, np.int32 if step == 1 else np.int64)
            np.subtract(own, own[0], out=offsets)
            buffers[slot + 1] = block[first_text + int(own[0]) : first_text + int(own[-1])]
        columns = []
        for column, kind in enumerate(self._kinds):
            slots = range(_SLOTS * column, _SLOTS * column + kind.num_buffers)
            columns.append(pa.Array.from_buffers(kind, rows, list(map(buffers.get, slots))))
        return columns


class SegmentedTable:
    def __init__(self, recipe: Recipe, plan: TableSortPlan, space: Workspace, keyed: bool) -> None:
        """Its rows leave `keyed` for a run, or else as the result has them."""
        self._recipe, self._plan, self._space = recipe, plan, space
        self._kinds = recipe.keyed_schema.types[: None if keyed else -1]
        self._as_batch = recipe.batch_of if keyed else recipe.restored
        # A block for each thread must fit in what the plan has left of the arena.
        room = len(space.arrays["work"]) // (8 * plan.encoding.threads)
        self._step = min(plan.run_bytes // 2 if keyed else plan.encoding.batch_bytes, room)
        self._arena, self._backend = Arena(space.arrays["work"]), space.backend
        self._segments: dict[int, list[_CardSegment]] = {}  # by piece
        self._stagings = Spares(space.pinned.reshape(-1, plan.segment_bytes))

    def add(self, decoding: PieceDecoding, number: int, piece: InputPiece) -> None:
        recipe, plan, row = self._recipe, self._plan, piece.first_row
        room = plan.segment_bytes - recipe.keyed_schema.serialize().size
        segments = self._segments[number] = []
        nbytes = max(plan.decode_bytes, plan.run_bytes // 2)  # the host has no run to sort
        for batch in piece.stream.batches(nbytes * piece.stream.threads):
            decoding.count(len(batch), batch.get_total_buffer_size())
            if len(batch):
                segments += map(self._upload, _fitting(recipe.keyed(carried(batch), row), room))
                row += len(batch)

    def _upload(self, batch: pa.RecordBatch) -> _CardSegment:
        with self._stagings.borrow() as staging:
            message = pa.py_buffer(staging)
            with pa.ipc.new_stream(sink := pa.FixedSizeBufferWriter(message), batch.schema) as out:
                out.write_batch(batch)
                nbytes = sink.tell()
            start = self._arena.reserve(nbytes)
            place = self._arena.memory[start : start + nbytes]
            copied = self._backend.copy_in(staging[:nbytes], place, None)
            starts = np.full((batch.num_columns, _SLOTS), -1, np.int64)
            written = pa.ipc.open_stream(message).read_next_batch()  # in place
            for own, column in zip(starts, written.columns, strict=True):
                for slot, buffer in enumerate(column.buffers()):
                    if buffer is not None and buffer.size:
                        own[slot] = start + buffer.address - message.address
            self._space.gauges.count("copy", nbytes)
            self._backend.wait(copied)
        return _CardSegment(len(batch), starts.ravel())

    def sort(self) -> int:
        segments = [each for _, own in sorted(self._segments.items()) for each in own]
        firsts = np.cumsum([0, *(segment.rows for segment in segments)])
        rows, self._cuts = int(firsts[-1]), []
        if not rows:
            return 0
        if rows >= _MOST_ROWS:
            raise MemoryError("too many rows for one sort")
        starts = np.stack([segment.starts for segment in segments])
        self._layout = layout = _BlockLayout(self._kinds, starts[:, ::_SLOTS].max(axis=0) >= 0)
        if _ROUND_ROWS * layout.row_bytes > self._plan.segment_bytes:
            raise MemoryError("rows too wide to be rounded up")
        with self._backend.active():
            self._buffers, self._slots = self._put(starts), starts.shape[1]
            fixed = zip(layout.bits, layout.bits.values(), layout.bits_before, strict=False)
            self._fixed, self._texts = self._put(list(fixed)), self._put(list(layout.steps.items()))
            self._cuts = self._order(self._put(firsts), rows)
        most = max(self._block_bytes(*pair) for pair in pairwise(self._cuts))
        count = min(self._plan.encoding.threads, len(self._cuts) - 1)
        self._blocks = Spares(self._arena.take(most, np.uint8) for _ in range(count))
        return rows

    def _put(self, numbers: Any) -> Array:
        numbers = np.asarray(numbers, np.int64).ravel()
        on_card = self._arena.take(len(numbers), np.int64)
        self._backend.wait(self._backend.copy_in(numbers, on_card, None))
        return on_card

    def _order(self, firsts: Array, rows: int) -> list[tuple[int, int]]:
        """Put the places in order. Returns where ranges meet: the rows and the bytes before."""
        xp, layout = self._backend.xp, self._layout
        places, starts, ends = (self._arena.take(rows, np.int64) for _ in range(3))
        locate = partial(kernel(_SOURCE, "locate_rows"), ceil_div(rows, _THREADS), _THREADS, rows)
        locate(0, len(firsts) - 1, firsts, places)
        self._launch("find_keys", (rows, 1), places, self._slots - 2, starts, ends)
        order = order_spans(self._arena.memory, starts, ends, self._arena)
        locate(order, len(firsts) - 1, firsts, places)
        self._places, totals = places, starts

        texts = len(layout.steps), self._texts
        self._launch("weigh_rows", (rows, 1), places, *texts, layout.row_bytes, totals)
        xp.cumsum(totals, out=totals)
        step = self._step
        lasts = xp.searchsorted(totals, xp.asarray(np.arange(step, int(totals[-1]), step)))
        cuts = zip((lasts + 1).tolist(), totals[lasts].tolist(), strict=True)
        return sorted({(0, 0), *cuts, (rows, int(totals[-1]))})

    def ranges(self, format: ParquetFormat | None) -> Iterator[tuple[int, Callable[[], Any]]]:
        for start, stop in pairwise(self._cuts):
            yield stop[0], partial(self._range, start, stop)

    def _block_bytes(self, start: tuple[int, int], stop: tuple[int, int]) -> int:
        rows, weight = stop[0] - start[0], stop[1] - start[1]
        return self._layout.sections(rows)[1] + weight - rows * self._layout.row_bytes

    def _range(self, start: tuple[int, int], stop: tuple[int, int]) -> pa.RecordBatch:
        places, backend = self._places[start[0] : stop[0]], self._backend
        buffer, values = allocate(self._block_bytes(start, stop), np.uint8)
        with self._blocks.borrow() as block, self._stagings.borrow() as staging:
            with backend.active():
                self._gather(places, block[: len(values)])
                gathered = backend.mark()
            backend.wait(gathered)  # or other threads' copies would queue behind that
            for first, last in spans(0, len(values), len(staging)):
                backend.wait(backend.copy_out(block[first:last], staging[: last - first], None))
                values[first:last] = staging[: last - first]
        self._space.gauges.count("copy", len(values))
        return self._as_batch(self._layout.columns(buffer, len(places)))

    def _gather(self, places: Array, block: Array) -> None:
        layout, rows = self._layout, len(places)
        if layout.bits:
            grid = rows, len(layout.bits)
            self._launch("gather_fixed", grid, places, self._fixed, layout.height(rows), block)
        if columns := len(layout.steps):
            first_offset, first_text = layout.sections(rows)
            offsets, text = block[first_offset:first_text].view(np.int32), block[first_text:]
            self._launch("measure_text", (rows, columns), places, self._texts, offsets)
            self._backend.xp.cumsum(offsets, dtype=np.int32, out=offsets)
            team = power_of_two_below(len(text) // (4 * rows * columns))
            grid = rows * team, columns
            self._launch("gather_text", grid, places, self._texts, team, offsets, text)

    def _launch(self, name: str, grid: tuple[int, int], places: Array, *arguments: Any) -> None:
        """`grid` is the threads for each column, and the columns."""
        segments = len(places), places, self._arena.memory, self._buffers, self._slots
        blocks = ceil_div(grid[0], _THREADS), grid[1]
        kernel(_SOURCE, name)(blocks, _THREADS, *segments, *arguments)


def _fitting(batch: pa.RecordBatch, room: int) -> Iterator[pa.RecordBatch]:
    """Slices whose messages take at most `room`, with the mark that ends a stream."""
    if (nbytes := pa.ipc.get_record_batch_size(batch) + 8) <= room:
        yield batch
        return
    if len(batch) == 1 or room <= 0:
        raise MemoryError("a row is longer than a segment")
    count = 1 + (nbytes + nbytes // 16) // room
    for start, stop in spans(0, len(batch), ceil_div(len(batch), count)):
        yield from _fitting(batch[start:stop], room)
