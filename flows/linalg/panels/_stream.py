"""Streaming a matrix's pieces to the device, on a worker.

The loads of a stream depend only on its arguments and its buffers. So a caller that makes many
passes can give a `feed` of its own, which keeps what it was given the first time.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import tee
from typing import NamedTuple

import numpy as np

from ....chunked.arrays import CsrArray, Source, coding_of, spans
from ....clusters.device import Array, Load
from ....clusters.executor import Workspace
from ._kernels import panel_kernels
from ._narrow_chunks import JOINED, ArrivingPiece
from ._plan import PiecePlan, offset_rows

Feed = Callable[[Iterable[Load]], Iterator[Array]]  # as `Pipeline.feed` is
Part = tuple[Source, range]  # a source, and some of its rows


class DensePiece(NamedTuple):
    rows: range
    columns: range
    values: Array  # contiguous, on the device, and valid until the next piece is asked for


def stream_pieces(
    space: Workspace,
    plan: PiecePlan,
    parts: Sequence[Part],
    columns: Sequence[range],
    height: int,
    feed: Feed | None = None,
) -> Iterator[DensePiece]:
    """Each part's rows in bands that end at multiples of `height`, and each band's `columns`.

    The parts' sources are all of the planned kind, and `plan.cut` gives the sizes. Take every
    piece.
    """
    feed = feed or space.pipeline.feed
    if plan.whole_rows:
        return _scattered(space, parts, columns, height, feed)
    if not parts or "code table" not in space.arrays:
        return _as_read(space, parts, columns, height, plan.dtype, feed)
    return _looked_up(space, parts, columns, height, feed)


def stream_panels(
    space: Workspace,
    plan: PiecePlan,
    source: Source,
    rows: range,
    panel: Array,
    shifts: Array,
    scales: Array,
    fill: bool,
    feed: Feed | None = None,
) -> Iterator[tuple[range, Array]]:
    """Fill the float `panel`, which has all the columns, with `(x - shifts) * scales`, repeatedly.

    Yields the rows that it holds and that part of it. `shifts` and `scales` are float64, on the
    device. With `fill`, NaN becomes 0: the shift stands in for a missing value.
    """
    kernels, width = panel_kernels(space.device), source.shape[1]
    height, across = plan.cut(len(panel), width)
    columns = [range(*span) for span in spans(0, width, across)]
    top = rows.start
    for piece in stream_pieces(space, plan, [(source, rows)], columns, height, feed):
        at = slice(piece.columns.start, piece.columns.stop)
        place = panel[piece.rows.start - top : piece.rows.stop - top, at]
        kernels.standardize(piece.values, shifts[at], scales[at], fill, place)
        bottom = piece.rows.stop
        if at.stop == width and (bottom == rows.stop or bottom + height - top > len(panel)):
            yield range(top, bottom), panel[: bottom - top]
            top = bottom


def fill_panel(
    space: Workspace,
    plan: PiecePlan,
    source: Source,
    rows: range,
    panel: Array,
    shifts: Array,
    scales: Array,
) -> None:
    """One panel of just these rows, for a caller that needs the inbound ring between panels."""
    kernels, (height, across) = panel_kernels(space.device), plan.cut(*panel.shape)
    columns = [range(*span) for span in spans(0, panel.shape[1], across)]
    for piece in stream_pieces(space, plan, [(source, rows)], columns, height):
        at = slice(piece.columns.start, piece.columns.stop)
        place = panel[piece.rows.start - rows.start : piece.rows.stop - rows.start, at]
        kernels.standardize(piece.values, shifts[at], scales[at], False, place)


def _as_read(
    space: Workspace,
    parts: Sequence[Part],
    columns: Sequence[range],
    height: int,
    dtype: np.dtype,
    feed: Feed,
) -> Iterator[DensePiece]:
    ahead, behind = tee(
        ArrivingPiece(source, range(*band), each, dtype, space.arrays.get(JOINED))
        for source, rows in parts
        for band in spans(rows.start, rows.stop, height)
        for each in columns
    )
    for arrived, piece in zip(feed(each.load() for each in ahead), behind, strict=True):
        yield DensePiece(piece.rows, piece.columns, piece.as_rows(arrived))


def _looked_up(
    space: Workspace, parts: Sequence[Part], columns: Sequence[range], height: int, feed: Feed
) -> Iterator[DensePiece]:
    kernels = panel_kernels(space.device)
    room, table = space.arrays["piece"], space.arrays["code table"]
    codings = [coding for source, _ in parts if (coding := coding_of(source))]
    for place, values in space.pipeline.send(codings[0].table(table.dtype)):
        table[place] = values
    coded = [(coding.codes, rows) for coding, (_, rows) in zip(codings, parts, strict=True)]
    stored = codings[0].codes.dtype
    for piece in _as_read(space, coded, columns, height, stored, feed):
        values = room[: piece.values.size]
        kernels.look_up(piece.values.reshape(-1).view(f"u{stored.itemsize}"), table, values)
        yield piece._replace(values=values.reshape(piece.values.shape))


class _EntryRange(NamedTuple):
    """One load of a sparse matrix: a range of its entries, and the rows that they fall in.

    It ends where a chunk does, so that none is decompressed twice. Two may therefore share a row.
    """

    source: CsrArray
    part: range  # all the rows that are streamed of that source
    entries: range
    rows: range
    offsets: np.ndarray  # of those rows
    finished: int  # the rows before this one have no entries in later stretches

    def load(self) -> Load:
        nbytes = self.offsets.nbytes + len(self.entries) * (4 + self.source.dtype.itemsize)
        return Load((nbytes,), np.dtype("uint8"), self._fill)

    def _fill(self, memory: np.ndarray) -> None:
        offsets, indices, values = self.arrays(memory)
        offsets[:] = self.offsets
        self.source.read_entries(self.entries.start, indices, values)

    def arrays(self, memory: Array) -> tuple[Array, Array, Array]:
        """The offsets, indices and values in a load's bytes."""
        dtype, start = self.source.dtype, self.offsets.nbytes
        stop = start + len(self.entries) * dtype.itemsize
        indices = memory[stop:].view("int32")
        return memory[:start].view("int64"), indices, memory[start:stop].view(dtype)


def _stretches(space: Workspace, source: Source, rows: range) -> Iterator[_EntryRange]:
    assert isinstance(source, CsrArray)
    ring = space.buffers.inbound
    most = (ring.size - 8 * (offset_rows(ring) + 1)) // (4 + source.dtype.itemsize)
    for top, bottom in spans(rows.start, rows.stop, offset_rows(ring)):
        offsets, start = source.read_offsets(top, bottom), 0
        for first, last in list(source.stretches(offsets, most)) or [(0, 0)]:
            finished = int(np.searchsorted(offsets[1:], max(last, offsets[0]), "right"))
            stop = min(finished + 1, bottom - top)
            own = range(top + start, top + stop), offsets[start : stop + 1]
            yield _EntryRange(source, rows, range(first, last), *own, top + finished)
            start = finished


def _scattered(
    space: Workspace, parts: Sequence[Part], columns: Sequence[range], height: int, feed: Feed
) -> Iterator[DensePiece]:
    kernels, room = panel_kernels(space.device), space.arrays["piece"]
    ahead, behind = tee(each for part in parts for each in _stretches(space, *part))
    pieces: list[DensePiece] = []  # of the band that is being filled
    for memory, stretch in zip(feed(each.load() for each in ahead), behind, strict=True):
        for top, bottom in spans(stretch.rows.start, stretch.rows.stop, height):
            if not pieces:
                band = range(top, min(stretch.part.stop, (top // height + 1) * height))
                pieces = _cleared(room, band, columns)
            band, skipped = pieces[0].rows, top - stretch.rows.start
            for piece in pieces if stretch.entries else ():
                offsets, indices, values = stretch.arrays(memory)
                offsets = offsets[skipped : skipped + bottom - top + 1]
                out = piece.values[top - band.start : bottom - band.start]
                first, left = stretch.entries.start, piece.columns.start
                kernels.scatter(offsets, first, indices, values, left, out)
            if band.stop <= stretch.finished:
                yield from pieces
                pieces = []


def _cleared(room: Array, band: range, columns: Sequence[range]) -> list[DensePiece]:
    """A band's pieces, all zeros, one after another in `room`."""
    pieces, used = [], 0
    for each in columns:
        values = room[used : used + len(band) * len(each)]
        pieces.append(DensePiece(band, each, values.reshape(len(band), len(each))))
        used += values.size
    room[:used].fill(0)
    return pieces
