"""One block of a Cholesky factor, on a worker.

Each of the block's columns of tiles is one tall array on the device. For each column k of the
factor in turn, that column's products are taken from the block's later columns. Columns left of
the block are read while the one before is in use; the block's own are finished and written.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ....chunked.arrays import ChunkedArray, Region, Source, VerbatimRead
from ....clusters.device import Array, Transfer
from ....clusters.executor import Workspace
from ..dense import dense_kernels
from ._plan import FactorBlock, Strips


@dataclass(frozen=True)
class Factoring:
    """A matrix and any right-hand sides, as rows; and where their parts of the factor go."""

    strips: Strips
    given: tuple[Source, ...]
    factor: tuple[ChunkedArray, ...]
    solving: FactorBlock | None  # as in the plan
    first_row: int  # of the matrix in its source, which may hold one for each class
    tolerance: float  # a pivot's square must be more than this share of its diagonal entry

    def place(self, i: int, j: int) -> tuple[int, int, int]:
        """Which of the two arrays has a tile, and its first row and column there."""
        part = int(i >= self.strips.across)
        return part, self.strips.start(i) - part * self.strips.variables, self.strips.start(j)


class Pivots(NamedTuple):
    log_determinant: float = 0.0  # of a block's part of the diagonal
    failure: int | None = None  # the first variable with none


def factor_blocks(work: Sequence[tuple[Factoring, FactorBlock]], space: Workspace) -> list[Pivots]:
    found = []
    for done, (problem, block) in enumerate(work):
        share = partial(_report, space, done, len(work))
        found.append(_BlockFactorer(problem, block, space).run(share))
    return found


def _report(space: Workspace, done: int, count: int, fraction: float) -> None:
    space.progress((done + fraction) / count)


class _TileColumn(NamedTuple):
    """Some strips of one column of tiles, on the device."""

    strips: range
    values: Array
    arriving: list[Transfer]


class _BlockFactorer:
    def __init__(self, problem: Factoring, block: FactorBlock, space: Workspace) -> None:
        self._problem, self._block, self._strips = problem, block, problem.strips
        self._pipeline, self._kernels = space.pipeline, dense_kernels(space.device)
        self._spare, self._diagonals = space.arrays["spare"], dict[int, np.ndarray]()
        room, size = space.arrays["tiles"], block.streamed * problem.strips.side**2
        self._sides = room[:size], room[size : 2 * size]
        self._next = self._read_finished(0)  # first, since the first products need all of it
        self._own: dict[int, _TileColumn] = {}
        room = room[2 * size :]
        for j in block.columns:
            self._own[j] = self._read_given(
                range(max(j, block.rows.start), block.rows.stop), j, room
            )
            room = room[self._own[j].values.size :]

    def run(self, progress: partial[None]) -> Pivots:
        block, total = self._block, 0.0
        for k in range(block.columns.stop):
            progress(k / block.columns.stop)
            finished, self._next = self._next, self._read_finished(k + 1)
            for column in finished:
                self._pipeline.wait(column.arriving)
            if k in block.columns:
                finished.append(self._arrived(k))
                pivots = self._finish(k, finished[0], finished[-1])
                if pivots.failure is not None:
                    self._settle()
                    return pivots
                total += pivots.log_determinant
            across, down = finished[0], finished[-1]
            for j in range(max(k + 1, block.columns.start), block.columns.stop):
                target = self._arrived(j)
                factors = self._part(down, target.strips), self._part(across, range(j, j + 1)).T
                self._kernels.multiply(*factors, target.values, -1, 1)
        if block == self._problem.solving:
            self._substitute()
        self._pipeline.drain()
        return Pivots(total)

    def _finish(self, k: int, across: _TileColumn, own: _TileColumn) -> Pivots:
        """Turn one of the block's columns into the factor's, and start to write it."""
        corner, pivots = self._part(across, range(k, k + 1)), Pivots()
        if self._block.diagonal:
            found, entries = self._kernels.cholesky(corner), self._diagonals.pop(k)
            if len(failed := np.flatnonzero(~(found * found > self._problem.tolerance * entries))):
                return Pivots(0, self._strips.start(k) + int(failed[0]))
            pivots = Pivots(2 * float(np.log(found).sum()))
        self._kernels.solve_rows(corner, own.values[len(corner) * self._block.diagonal :])
        if self._block != self._problem.solving:
            self._write(k, own.strips)
        return pivots

    def _substitute(self) -> None:
        """Turn the block's part of each y into that of the x for which Lᵀ x = y, and write it."""
        sides = range(self._strips.across, self._strips.down)
        for k, own in reversed(self._own.items()):
            rows = self._part(own, sides)
            for i in range(k + 1, sides.start):
                factors = self._part(self._own[i], sides), self._part(own, range(i, i + 1))
                self._kernels.multiply(*factors, rows, -1, 1)
            self._kernels.solve_rows(self._part(own, range(k, k + 1)), rows, transposed=True)
            self._write(k, sides)

    def _write(self, k: int, strips: range) -> None:
        own, writes = self._own[k], []
        for i in strips:
            part, row, column = self._problem.place(i, k)
            write = partial(self._problem.factor[part].write, row=row, column=column)
            writes.append((self._part(own, range(i, i + 1)), write))
        self._pipeline.store(writes)

    def _read_finished(self, k: int) -> list[_TileColumn]:
        """Start to read other units' tiles of column k: at the block's columns, and its rows."""
        rows, columns = self._block
        wanted = []
        if not self._block.diagonal and k < columns.stop:
            wanted.append(range(max(k, columns.start), columns.stop))
        if k < columns.start:
            wanted.append(rows)
        found, room = [], self._sides[k % 2]
        for strips in wanted:
            column = self._column(strips, k, room)
            tiles = [(i, self._part(column, range(i, i + 1))) for i in strips]
            reads = [(self._read(self._problem.factor, i, k), tile) for i, tile in tiles]
            column.arriving.extend(self._pipeline.load(reads))
            found.append(column)
            room = room[column.values.size :]
        return found

    def _read_given(self, strips: range, j: int, room: Array) -> _TileColumn:
        column = self._column(strips, j, room)
        for i in strips:
            read = self._read(self._problem.given, i, j, self._problem.first_row)
            fill = partial(self._read_diagonal, i, read) if i == j else read
            column.arriving.extend(self._pipeline.load([(fill, self._as_given(column, i))]))
        return column

    def _read(self, arrays: Sequence[Source], i: int, j: int, first_row: int = 0) -> VerbatimRead:
        """Of a tile. In the first of the two arrays, the matrix starts at `first_row`."""
        part, row, column = self._problem.place(i, j)
        shape = self._strips.size(i), self._strips.size(j)
        return VerbatimRead(
            arrays[part], (Region(shape, row if part else row + first_row, column),)
        )

    def _read_diagonal(self, i: int, read: VerbatimRead, out: np.ndarray) -> None:
        read(out)
        self._diagonals[i] = out.diagonal().astype("float64")

    def _as_given(self, column: _TileColumn, i: int) -> Array:
        """Where a tile arrives. Float32 crosses the link as it is, into half of its place."""
        tile = self._part(column, range(i, i + 1))
        if self._problem.given[i >= self._strips.across].dtype != "float32":
            return tile
        return tile.reshape(-1).view("float32")[: tile.size].reshape(tile.shape)

    def _arrived(self, j: int) -> _TileColumn:
        """One of the block's own columns, once it is there and is float64."""
        column = self._own[j]
        self._pipeline.wait(column.arriving)
        for i in column.strips if column.arriving else ():
            if (given := self._as_given(column, i)).dtype == "float32":
                wide = self._spare[: given.size].reshape(given.shape)
                wide[...] = given
                self._part(column, range(i, i + 1))[...] = wide
        column.arriving.clear()
        return column

    def _settle(self) -> None:
        """Let every transfer end, since the next block takes the same memory."""
        for column in (*self._own.values(), *self._next):
            self._pipeline.wait(column.arriving)
        self._pipeline.drain()

    def _column(self, strips: range, j: int, room: Array) -> _TileColumn:
        rows, width = (
            self._strips.start(strips.stop) - self._strips.start(strips.start),
            self._strips.size(j),
        )
        return _TileColumn(strips, room[: rows * width].reshape(rows, width), [])

    def _part(self, column: _TileColumn, strips: range) -> Array:
        top = self._strips.start(column.strips.start)
        start, stop = (self._strips.start(each) - top for each in (strips.start, strips.stop))
        return column.values[start:stop]
