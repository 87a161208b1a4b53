"""One unit of a covariance, on a worker: stream its rows through its tiles, and write them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ...chunked._sources import Source, ceil_div, spans
from ...chunked._zarr import ChunkedArray
from ...clusters._pipeline import Load
from ...clusters._record import Record
from ...clusters._workspace import Workspace
from ._plan import SUM_ROWS, CovPlan, Unit, raw_dtype

Tile = tuple[int, int]


@dataclass(frozen=True)
class Problem:
    source: Source
    dtype: np.dtype
    ddof: int
    plan: CovPlan
    store: Path
    state: Path
    record: Record

    @property
    def scale(self) -> float:
        """Tiles are scaled as they are summed, so they overflow only if the covariance does."""
        return 1 / (self.plan.rows - self.ddof)

    def result(self) -> ChunkedArray:
        return self._tiled(self.store / "values")

    def tiles_of(self, split: int) -> ChunkedArray:
        """Where a range of rows leaves its tiles."""
        whole = self.plan.layout.splits == 1
        return self.result() if whole else self._tiled(self.state / "tiles" / str(split))

    def moments(self) -> ChunkedArray:
        """Three rows for each split: the shifts, the means less those, and the summed squares."""
        shape = 3 * self.plan.layout.splits, self.plan.columns
        return ChunkedArray.new(
            self.state / "moments", shape, (3, self.plan.layout.tile), np.dtype("float64")
        )

    def finished(self, split: int, tile: Tile) -> bool:
        """Whether a tile that the record lists is really there."""
        tiles, (i, j) = self.tiles_of(split), tile
        mirrored = self.plan.layout.splits > 1 or tiles.has((j, i))
        return tiles.has(tile) and mirrored and (i != j or self.moments().has((split, i)))

    def _tiled(self, path: Path) -> ChunkedArray:
        columns, tile = self.plan.columns, self.plan.layout.tile
        return ChunkedArray.new(path, (columns, columns), (tile, tile), self.dtype)


def compute_tiles(problem: Problem, unit: Unit, tiles: Sequence[Tile], space: Workspace) -> None:
    block = _Block(problem, unit, tiles, space)
    block.accumulate()
    block.write()
    space.pipeline.drain()
    name = f"unit-{unit.split}-{tiles[0][0]}-{tiles[0][1]}-{len(tiles)}"
    problem.record.put(name, [[unit.split, i, j] for i, j in tiles])


class _Block:
    """The unit's strips lie side by side in the panel, and in its shifts and moments."""

    def __init__(
        self, problem: Problem, unit: Unit, tiles: Sequence[Tile], space: Workspace
    ) -> None:
        self._problem, self._unit, self._space = problem, unit, space
        self._kernels = space.kernels(__package__)
        self._panel, self._shifts = space.arrays["panel"], space.arrays["shifts"]
        self._moments = space.arrays["moments"]
        space.arrays["tiles"][: len(tiles)].fill(0)
        self._moments.fill(0)
        self._tiles = {tile: space.arrays["tiles"][index] for index, tile in enumerate(tiles)}

        plan = problem.plan
        side = plan.layout.tile
        sides = list(dict.fromkeys([unit.across, unit.down]))
        strips = [strip for each in sides for strip in each]
        self._starts = {strip: index * side for index, strip in enumerate(strips)}
        self._pieces: list[tuple[int, slice]] = []  # a column of the input, and where it goes
        for each in sides:
            columns = plan.columns_of(each)
            move = self._starts[each.start] - columns.start
            for left, right in spans(columns.start, columns.stop, plan.piece[1]):
                self._pieces.append((left, slice(left + move, right + move)))

    def accumulate(self) -> None:
        plan, pipeline = self._problem.plan, self._space.pipeline
        for piece, (_, place) in zip(pipeline.feed(self._loads(0, 1)), self._pieces, strict=True):
            self._shifts[place] = piece[0]  # the first row: so a constant column is exactly zero

        rows = plan.rows_of(self._unit.split)
        bands = list(spans(rows.start, rows.stop, plan.piece[0]))
        pieces = pipeline.feed(load for band in bands for load in self._loads(*band))
        filled = 0
        for start, stop in bands:
            if filled + stop - start + 1 > len(self._panel):
                self._multiply(filled)
                filled = 0
            panel = self._panel[filled : filled + stop - start + 1]
            for _, place in self._pieces:
                statistics = self._shifts[place], self._moments[:, place], start - rows.start
                self._kernels.centre(next(pieces), *statistics, panel[:, place])
            filled += len(panel)
            self._space.progress((start - rows.start) / len(rows))
        next(pieces, None)  # ends the feed, which frees the last piece's slot
        self._multiply(filled)

    def write(self) -> None:
        problem, split = self._problem, self._unit.split
        target, side, emit = (
            problem.tiles_of(split),
            problem.plan.layout.tile,
            self._space.pipeline.emit,
        )
        for (i, j), tile in self._tiles.items():
            mirror = i != j and problem.plan.layout.splits == 1
            for row, column in [(i, j), (j, i)][: 1 + mirror]:
                write = partial(target.write, row=row * side, column=column * side)
                with emit(tile.shape, tile.dtype, write) as out:
                    if i != j:
                        self._kernels.copy_tile(tile, row != i, out)
                    else:
                        squares = self._moments[1, self._starts[i] :][:side]
                        self._kernels.copy_diagonal_tile(tile, squares, problem.scale, out)
        for i, j in self._tiles:
            if i == j:
                place = self._place(i)
                write = partial(problem.moments().write, row=3 * split, column=i * side)
                with emit((3, place.stop - place.start), "float64", write) as out:
                    out[0], out[1:] = self._shifts[place], self._moments[:2, place]

    def _loads(self, start: int, stop: int) -> list[Load]:
        source = self._problem.source
        return [
            Load.of(
                source, (stop - start, at.stop - at.start), start, left, raw_dtype(source.dtype)
            )
            for left, at in self._pieces
        ]

    def _multiply(self, rows: int) -> None:
        sums = max(1, round(rows / SUM_ROWS))
        for start, stop in spans(0, rows, ceil_div(rows, sums)):
            strips = {strip: self._panel[start:stop, self._place(strip)] for strip in self._starts}
            for (i, j), tile in self._tiles.items():
                self._kernels.multiply(strips[i], strips[j], self._problem.scale, tile)

    def _place(self, strip: int) -> slice:
        width = len(self._problem.plan.columns_of(range(strip, strip + 1)))
        return slice(self._starts[strip], self._starts[strip] + width)
