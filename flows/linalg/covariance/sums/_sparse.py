"""The products of a sparse matrix's entries, with no zero ever multiplied.

A column that is zero in half its rows or more has a mean no larger than its standard deviation, so
centring it afterwards loses no digits. A first pass finds the other columns. They are filled out
and shifted to their means, which at most doubles their entries.

The reader threads turn each band of rows into `Terms`, in the order of the tiles' rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import tee
from typing import NamedTuple

import numba
import numpy as np

from .....chunked.arrays import CsrArray, Source, pooled
from .....clusters.device import Array, Load
from .....clusters.executor import Workspace
from .....clusters.memory import Budget, Buffer, Ring
from ._block import TOTALS, SummedBlock, Totals
from ._kernels import sum_kernels
from ._terms import Terms

_TERM_TYPES = ("float64",) * 2 + ("int32",) * 4  # as `Terms` lists its arrays
_TERM_BYTES = 32
_HELD_BYTES = 32  # for each entry, while a reader turns a band
_COUNT, _SUM, _SQUARES, _LEAST, _MOST = range(5)  # a band's statistics


@dataclass(frozen=True)
class SparsePlan:
    inbound: Ring
    arrays: tuple[Buffer, ...]
    loose: int

    @classmethod
    def of(cls, source: Source, rows: int, width: int, budget: Budget) -> "SparsePlan":
        assert isinstance(source, CsrArray)

        def reading(nbytes: int) -> int:
            return _HELD_BYTES * nbytes // _TERM_BYTES + source.arrays_overhead(nbytes // 2)

        entries = int(2 * source.density * source.width * rows) + rows
        ring = budget.ring(_TERM_BYTES * entries, reading)
        # The longest row fits: all its columns, the block's filled ones, and the row itself.
        size = max(ring.size, _TERM_BYTES * (source.width + width + 1))
        ring = Ring(max(1, ring.slots * ring.size // size), size)
        threads = budget.threads if budget.device == "cpu" else 0
        arrays = (
            Buffer("work", (threads, width) if threads else (1, 1), "float64"),
            Buffer("totals", (TOTALS, width), "float64"),
        )
        loose = ring.slots * (reading(size) + 64 * width) + 4 * source.width + 128 * width
        return cls(ring, arrays, loose + source.arrays_overhead(size // 2) + size // 2)

    def sum(
        self,
        space: Workspace,
        source: Source,
        rows: range,
        block: SummedBlock,
        centred: bool,
        progress: Callable[[float], None],
    ) -> Totals:
        assert isinstance(source, CsrArray)
        places = np.full(source.width, -1, "int32")
        for columns in block.columns:
            first = block.place_of(columns.start)
            places[columns.start : columns.stop] = np.arange(first, first + len(columns))
        reader = _BandReader(source, places, np.zeros(block.width))
        capacity = self.inbound.size // _TERM_BYTES
        if centred:
            reader = _BandReader(source, places, _find_shifts(space, reader, rows, capacity))

        bands = source.bands(rows, capacity, 1 + reader.filled)
        ahead, behind = tee(_BandTerms(reader, band, block, capacity) for band in bands)
        sums, squares = np.zeros((2, block.width))
        kernels, work = sum_kernels(space.device), space.arrays["work"]
        loads = space.pipeline.feed(band.load() for band in ahead)
        for memory, band in zip(loads, behind, strict=True):
            count, statistics = band.found.pop()
            terms = _terms_in(memory, capacity)
            kernels.add_terms(terms, count, block.strips[0], block.triangle, work, block.tiles)
            with np.errstate(all="ignore"):
                sums += statistics[_SUM]
                squares += statistics[_SQUARES]
            progress((band.rows.stop - rows.start) / len(rows))
        return Totals(len(rows), reader.shifts, np.zeros(block.width), sums, squares)


class _Columns(NamedTuple):
    """A band by columns, whose entries lie from `starts` up to `stops`, one at most for a row."""

    starts: np.ndarray
    stops: np.ndarray
    rows: np.ndarray
    values: np.ndarray

    def statistics(self) -> np.ndarray:
        found = np.zeros((5, len(self.starts)))
        _describe(self.starts, self.stops, self.values, found)
        return found


@dataclass(frozen=True)
class _BandReader:
    source: CsrArray
    places: np.ndarray  # of the source's columns in the block, or -1
    shifts: np.ndarray  # a column that has one is filled out

    @property
    def filled(self) -> int:
        return int(np.count_nonzero(self.shifts))

    def read(self, rows: range) -> _Columns:
        band = self.source.read_band(rows, np.dtype("float64"))
        size = len(band.values) + len(rows) * self.filled
        starts, stops = np.zeros((2, len(self.shifts)), "int64")
        columns = _Columns(starts, stops, pooled((size,), np.int32), pooled((size,), np.float64))
        _turn(*band, self.places, self.shifts, *columns)
        return columns


def _find_shifts(space: Workspace, reader: _BandReader, rows: range, capacity: int) -> np.ndarray:
    """The means of the columns that are mostly not zero. A constant one's is exact."""
    counts, sums = np.zeros((2, len(reader.shifts)))
    least, most = np.full(len(counts), np.inf), np.full(len(counts), -np.inf)

    def describe(band: range, _: np.ndarray) -> np.ndarray:
        return reader.read(band).statistics()

    with np.errstate(all="ignore"):
        for found in space.pipeline.map(describe, reader.source.bands(rows, capacity)):
            counts, sums = counts + found[_COUNT], sums + found[_SUM]
            least, most = np.minimum(least, found[_LEAST]), np.maximum(most, found[_MOST])
        means = np.where((counts == len(rows)) & (least == most), least, sums / len(rows))
    return np.where((2 * counts > len(rows)) & np.isfinite(means), means, 0)


@dataclass(frozen=True)
class _BandTerms:
    reader: _BandReader
    rows: range
    block: SummedBlock
    capacity: int
    found: list[tuple[int, np.ndarray]] = field(default_factory=list)  # once it has been loaded

    def load(self) -> Load:
        return Load((self.capacity * _TERM_BYTES,), np.dtype("uint8"), self._fill)

    def _fill(self, memory: np.ndarray) -> None:
        columns, across = self.reader.read(self.rows), self.block.strips[0] * self.block.side
        down = 0 if self.block.triangle else across
        firsts, stops = np.zeros((2, len(self.rows)), "int32")
        terms = _terms_in(memory, self.capacity)
        count = _list_terms(*columns, across, down, firsts, stops, *terms)
        self.found.append((count, columns.statistics()))


def _terms_in(memory: Array, capacity: int) -> Terms:
    def arrays() -> Iterator[Array]:
        start = 0
        for dtype in map(np.dtype, _TERM_TYPES):
            yield memory[start : start + capacity * dtype.itemsize].view(dtype)
            start += capacity * dtype.itemsize

    return Terms(*arrays())


@numba.njit(nogil=True, cache=True)
def _turn(
    offsets: np.ndarray,
    indices: np.ndarray,
    given: np.ndarray,
    places: np.ndarray,
    shifts: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
) -> None:
    height, used = len(offsets) - 1, 0
    for index in indices:
        if places[index] >= 0:
            stops[places[index]] += 1
    for column in range(len(starts)):
        count = height if shifts[column] else stops[column]
        starts[column] = stops[column] = used
        if shifts[column]:
            stops[column] += height
            for row in range(height):
                rows[used + row], values[used + row] = row, 0
        used += count
    for row in range(height):
        for entry in range(offsets[row], offsets[row + 1]):
            column = places[indices[entry]]
            if column < 0:
                continue
            stop = stops[column]
            if shifts[column]:
                values[starts[column] + row] += given[entry]
            elif stop > starts[column] and rows[stop - 1] == row:
                values[stop - 1] += given[entry]
            else:
                rows[stop], values[stop], stops[column] = row, given[entry], stop + 1
    for column in range(len(starts)):
        for row in range(height if shifts[column] else 0):
            values[starts[column] + row] -= shifts[column]


@numba.njit(nogil=True, cache=True)
def _describe(starts: np.ndarray, stops: np.ndarray, values: np.ndarray, found: np.ndarray) -> None:
    for column in range(len(starts)):
        least, most = np.inf, -np.inf
        for first in range(starts[column], stops[column], 256):  # a long sum of like values drifts
            total = squares = 0.0
            for entry in range(first, min(first + 256, stops[column])):
                value = values[entry]
                total, squares = total + value, squares + value * value
                least, most = min(least, value), max(most, value)
            found[_SUM, column] += total
            found[_SQUARES, column] += squares
        found[_COUNT, column] = stops[column] - starts[column]
        found[_LEAST, column], found[_MOST, column] = least, most


@numba.njit(nogil=True, cache=True)
def _list_terms(
    starts: np.ndarray,
    stops: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    across: int,
    down: int,
    row_firsts: np.ndarray,
    row_stops: np.ndarray,
    term_values: np.ndarray,
    partner_values: np.ndarray,
    term_columns: np.ndarray,
    term_firsts: np.ndarray,
    term_stops: np.ndarray,
    partner_columns: np.ndarray,
) -> int:
    """The columns before `across` are partners, and those from `down` on are terms."""
    for column in range(across):
        for entry in range(starts[column], stops[column]):
            row_stops[rows[entry]] += 1
    used = 0
    for row in range(len(row_firsts)):
        size = row_stops[row]
        row_firsts[row] = row_stops[row] = used
        used += size
    count = 0
    for column in range(len(starts)):
        for entry in range(starts[column], stops[column]):
            row, value = rows[entry], values[entry]
            if column < across:
                partner_columns[row_stops[row]], partner_values[row_stops[row]] = column, value
                row_stops[row] += 1
            if column >= down:
                term_columns[count], term_values[count] = column, value
                term_firsts[count], term_stops[count] = row_firsts[row], row_stops[row]
                count += 1
    return count
