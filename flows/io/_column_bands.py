"""A wide Parquet table made a matrix in scratch, a band of columns at a time.

A reader holds pages for each column that it has open, so whole rows of thousands of columns take
gigabytes, and come a few to a batch. Bands take neither, and each page is still read once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ...chunked.arrays import ChunkedArray, Joined, ceil_div, spans
from ...chunked.formats.parquet import ParquetFiles
from ...chunked.stores import as_floats, common_dtype
from ...clusters.executor import Workspace
from ...clusters.memory import Budget, Buffers, Stage, shares
from ..core import Context

_WIDEST = 512  # columns in a band
_LEAST_ROWS = 4096  # in a batch, since each of its columns costs some calls
_BATCH_BYTES = 16 << 20
_COPIES = 6  # of a batch in float64: decoded, cast, transposed, and gathered into a chunk
_UNIT_BYTES = 512 << 20  # some seconds of decoding


@dataclass(frozen=True)
class _Piece:
    """Some row groups of one part, which become one array with a chunk column for each band."""

    part: int
    groups: range
    array: ChunkedArray


@dataclass(frozen=True)
class _BandPlan:
    units: list[tuple[_Piece, Sequence[range]]]  # each with its bands
    pieces: list[_Piece]
    stages: tuple[Stage]


def is_wide(context: Context, files: ParquetFiles) -> bool:
    narrow = len(files.schema) <= max(1, _band_width(files, context.budget))
    return context.reader == "arrow" and bool(files.rows) and not narrow


def store_bands(context: Context, files: ParquetFiles, folder: Path) -> Joined:
    """When only planning, nothing is stored."""
    file_bytes = sum(path.stat().st_size for path in files.paths)
    plan = context.admit(partial(_plan_bands, files, file_bytes, folder))
    if not context.planning:
        context.check_space(plan.stages[0].written, 0)
        units = [
            partial(_copy_bands, files.only(slice(piece.part, piece.part + 1)), piece, bands)
            for piece, bands in plan.units
        ]
        context.run(plan.stages[0], units)
    return Joined(tuple(piece.array for piece in plan.pieces))


def _band_width(files: ParquetFiles, budget: Budget) -> int:
    each = max(files.column_bytes) + _COPIES * 8 * min(_LEAST_ROWS, files.rows or 1)
    return min(_WIDEST, (budget.host_room - files.footer_bytes) // each)


def _plan_bands(
    files: ParquetFiles, file_bytes: int, folder: Path, budget: Budget
) -> _BandPlan | None:
    columns, dtype = len(files.schema), common_dtype(files.schema)
    if (width := _band_width(files, budget)) < 1:
        return None
    width = ceil_div(columns, ceil_div(columns, width))
    fixed = files.footer_bytes + width * max(files.column_bytes)
    tallest = max(1, min((budget.host_room - fixed) // _COPIES, _BATCH_BYTES) // (8 * width))

    pieces = []
    for part, sizes in enumerate(files.group_rows):
        for groups in _stretches(sizes, _UNIT_BYTES // (8 * width)):
            rows, path = sum(sizes[groups.start : groups.stop]), folder / str(len(pieces))
            chunks = ceil_div(rows, ceil_div(rows, tallest)), width
            pieces.append(
                _Piece(part, groups, ChunkedArray.new(path, (rows, columns), chunks, dtype))
            )
    units, bands = [], [range(*span) for span in spans(0, columns, width)]
    for piece in pieces:
        count = ceil_div(8 * piece.array.shape[0] * columns, _UNIT_BYTES)
        count = max(count, ceil_div(budget.workers, len(pieces)))
        units += [(piece, own) for own in shares(bands, count) if own]
    height = max(piece.array.grain[0] for piece in pieces)
    buffers = Buffers(loose=fixed + _COPIES * 8 * height * width)
    written = (files.rows or 0) * columns * dtype.itemsize
    stage = Stage("read input", len(units), buffers, file_bytes, written)
    return _BandPlan(units, pieces, (stage,)) if budget.holds(buffers) else None


def _stretches(sizes: Sequence[int], enough: int) -> Iterator[range]:
    """Neighbouring row groups with `enough` rows, or the last with any."""
    first = rows = 0
    for number, size in enumerate(sizes, 1):
        rows += size
        if rows >= enough or (rows and number == len(sizes)):
            yield range(first, number)
            first, rows = number, 0


def _copy_bands(
    part: ParquetFiles, piece: _Piece, bands: Sequence[range], space: Workspace
) -> None:
    array, (height, width), rows = piece.array, piece.array.grain, piece.array.shape[0]
    room = np.empty(height * width, array.dtype)
    for band, first, batch in part.by_columns(bands, piece.groups, height):
        values = as_floats(batch, array.dtype)
        chunk = room[: height * len(band)].reshape(height, -1)
        for start, stop in spans(first, first + len(values), height):
            top = start - start % height
            chunk[start - top : stop - top] = values[start - first : stop - first]
            if stop in (top + height, rows):
                array.write(chunk[: stop - top], top, band.start)
        space.gauges.count("write", values.nbytes)
        space.progress((bands.index(band) + first / rows) / len(bands), holding=room.nbytes)
