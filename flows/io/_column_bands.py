"""A wide Parquet table made a matrix in scratch, a band of columns at a time.

A reader holds pages for each column that it has open, so whole rows of thousands of columns take
gigabytes, and come a few to a batch. Bands take neither, and each page is still read once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...chunked.arrays import CHUNK_BYTES, ChunkedArray, Joined, ceil_div, spans
from ...chunked.formats import gathered
from ...chunked.formats.parquet import ParquetFiles, ParquetPart
from ...chunked.stores import as_floats, common_dtype
from ...clusters.executor import Workspace
from ...clusters.memory import Budget, Buffers, Stage, shares
from ..core import Context
from ._lanes import Tell, in_lanes

_WIDE = 512  # columns, beyond which whole rows are never read
_WIDEST, _NARROW = 256, 16  # columns in a band: at the most, and before threads are given up
_LEAST_ROWS = 4096  # in a batch, since each of its columns costs some calls
_TRANSPOSED = 8  # columns at a time: more push one another out of the cache
_COPIES = 6  # of a batch in float64: decoded, cast, transposed, and gathered into a chunk
_UNIT_BYTES = 512 << 20  # some seconds of decoding, for each thread


@dataclass(frozen=True)
class _Stripe:
    """Some row groups of one part, which become one array with a chunk column for each band."""

    part: ParquetPart
    array: ChunkedArray


@dataclass(frozen=True)
class _BandPlan:
    units: list[Sequence[tuple[_Stripe, Sequence[range]]]]  # for each thread's turn, some bands
    pieces: list[_Stripe]
    threads: int
    stages: tuple[Stage]


def is_wide(context: Context, files: ParquetFiles) -> bool:
    """A filter leaves the rows unknown, so bands would have no place to go."""
    fitting = min(_WIDE, max(1, _band_width(files, context.budget.host_room)))
    return bool(files.rows) and len(files.schema) > fitting


def store_bands(context: Context, files: ParquetFiles, folder: Path) -> Joined:
    """When only planning, nothing is stored."""
    file_bytes = sum(path.stat().st_size for path in files.paths)
    plan = context.admit(partial(_plan_bands, files, file_bytes, folder))
    if not context.planning:
        context.check_space(plan.stages[0].written, 0)
        units = [partial(_copy_unit, files.only([]), own, plan.threads) for own in plan.units]
        context.run(plan.stages[0], units)
    return Joined(tuple(piece.array for piece in plan.pieces))


def _reader_bytes(files: ParquetFiles) -> int:
    return max(files.sizes.readers.values())


def _band_width(files: ParquetFiles, room: int) -> int:
    """How many columns one thread can read at once in so much memory."""
    each = _reader_bytes(files) + _COPIES * 8 * min(_LEAST_ROWS, files.rows or 1)
    return (room - files.sizes.footer) // each


def _plan_bands(
    files: ParquetFiles, file_bytes: int, folder: Path, budget: Budget
) -> _BandPlan | None:
    columns, dtype = len(files.schema), common_dtype(files.schema)
    threads = min(budget.threads, ceil_div(columns, _NARROW))
    while threads > 1 and _band_width(files, budget.host_room // threads) < _NARROW:
        threads -= 1
    room = budget.host_room // threads
    if (width := min(_band_width(files, room), _WIDEST, ceil_div(columns, threads))) < 1:
        return None
    width = ceil_div(columns, ceil_div(columns, width))
    fixed = files.sizes.footer + width * _reader_bytes(files)
    tallest = min((room - fixed) // (_COPIES * 8), CHUNK_BYTES // dtype.itemsize) // width or 1

    pieces = []
    for part in files.parts:
        filled = (group for group in part.groups if part.group_rows[group])
        for groups in gathered(filled, part.group_rows.__getitem__, _UNIT_BYTES // (8 * width)):
            own, path = part._replace(groups=groups), folder / str(len(pieces))
            chunks = ceil_div(own.rows, ceil_div(own.rows, tallest)), width
            pieces.append(_Stripe(own, ChunkedArray.new(path, (own.rows, columns), chunks, dtype)))
    turns, bands = [], [range(*span) for span in spans(0, columns, width)]
    for piece in pieces:
        count = ceil_div(8 * piece.array.shape[0] * columns, _UNIT_BYTES)
        count = max(count, ceil_div(budget.workers * threads, len(pieces)))
        turns += [(piece, own) for own in shares(bands, count) if own]
    rounds = ceil_div(8 * (files.rows or 0) * columns, _UNIT_BYTES * threads * budget.workers)
    units = shares(turns, min(len(turns), rounds * budget.workers))
    height = max(piece.array.grain[0] for piece in pieces)
    buffers = Buffers(loose=threads * (fixed + _COPIES * 8 * height * width))
    written = (files.rows or 0) * columns * dtype.itemsize
    stage = Stage("read input", len(units), buffers, file_bytes, written)
    return _BandPlan(units, pieces, threads, (stage,)) if budget.holds(buffers) else None


def _copy_unit(
    files: ParquetFiles,
    turns: Sequence[tuple[_Stripe, Sequence[range]]],
    threads: int,
    space: Workspace,
) -> None:
    parts = list({stripe.part.path: stripe.part for stripe, _ in turns}.values())
    footer = parts[0].read_footer() if len(parts) == 1 else None  # or each thread parses its own
    in_lanes(lambda turn, tell: _copy_bands(files, *turn, footer, tell), turns, threads, space)


def _copy_bands(
    files: ParquetFiles, piece: _Stripe, bands: Sequence[range], footer: Any, tell: Tell
) -> None:
    array, (height, width), rows = piece.array, piece.array.grain, piece.array.shape[0]
    room = np.empty(height * width, array.dtype)
    for band, first, batch in files.by_columns(piece.part, bands, height, footer):
        chunk = room[: height * len(band)].reshape(height, -1)
        for start, stop in spans(first, first + len(batch), height):
            top, own = start - start % height, batch[start - first : stop - first]
            for left, right in spans(0, len(band), _TRANSPOSED):
                values = as_floats(own.select(range(left, right)), array.dtype, row_major=False)
                chunk[start - top : stop - top, left:right] = values
            if stop in (top + height, rows):
                array.write(chunk[: stop - top], top, band.start)
        done = (bands.index(band) + first / rows) / len(bands)
        tell(done, 0, len(batch) * len(band) * room.itemsize)
