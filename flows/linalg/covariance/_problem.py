"""A covariance job as its tasks see it, and where they put what they make."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ....chunked.arrays import ChunkedArray, Source
from ....clusters.resume import Pieces
from ._edges import EdgeRule
from ._measures import Measure, Pairwise
from ._moments import Moments
from ._pair_moments import join_pairs, pair_values
from ._pair_store import PairStore
from ._pairs import SecondPass, pair_moments
from ._plan import CovPlan, RowPart
from ._shape import Shape
from ._start import EarlierCovariance
from ._weights import ClassWeights, WeightSum

Tile = tuple[int, int]
FLOAT64 = np.dtype("float64")


@dataclass(frozen=True)
class CovProblem:
    sources: tuple[Source, ...]  # each class's rows
    weights: ClassWeights | None
    shape: Shape
    measure: Measure
    plan: CovPlan
    layered: bool  # whether the result has an axis of classes
    edges: EdgeRule | None
    earlier: EarlierCovariance | None
    store: Path  # for the variables' statistics
    values: Path  # the matrix's array
    pieces: Pieces  # the finished tiles
    durable: bool
    pairs: PairStore | None = None

    @property
    def side(self) -> int:
        """A tile's variables."""
        return self.plan.layout.tile // self.measure.expansion

    @property
    def variables(self) -> int:
        """All of them, with those of `against`."""
        return self.plan.columns // self.measure.expansion

    @property
    def others(self) -> int:
        """The variables of `against`, which come first."""
        return self.plan.against // self.measure.expansion

    def counts(self, matrix: int) -> list[int]:
        """The rows of each of a matrix's classes, an earlier result's included."""
        return [self.count(index) for index in self._classes_of(matrix)]

    def count(self, index: int) -> int:
        return self.shape.counts[index] + (self.earlier.count(index) if self.earlier else 0)

    def weight(self, index: int) -> WeightSum:
        """Of a class's rows, an earlier result's included."""
        own = self.weights.sums[index] if self.weights else WeightSum(self.shape.counts[index])
        return own + self.earlier.weight(index) if self.earlier else own

    def freedom(self, matrix: int) -> float:
        """The divisor, or NaN where there are too few rows."""
        weights = map(self.weight, self._classes_of(matrix))
        return sum(weight.freedom(self.measure.ddof) for weight in weights) or math.nan

    def _classes_of(self, matrix: int) -> range:
        return range(len(self.sources)) if self.shape.pooled else range(matrix, matrix + 1)

    def result(self) -> ChunkedArray:
        rows = self.variables - self.others
        shape, chunks = (rows, self.others or rows), (self.side, self.side)
        if self.layered:
            shape, chunks = (len(self.sources), *shape), (1, *chunks)
        array = ChunkedArray.new(self.values, shape, chunks, self.shape.result)
        return replace(array, durable=self.durable)

    def matrix(self, index: int) -> ChunkedArray:
        return self.result().layer(index) if self.layered else self.result()

    def complete(
        self,
        matrix: int,
        tile: Tile,
        sums: np.ndarray,
        moments: tuple[Moments, Moments],
        check: Callable[[], None],
    ) -> None:
        """Deliver a tile, given its sums over all the rows and the moments of its two strips."""
        measure, diagonal = self.measure, tile[0] == tile[1]
        if not isinstance(measure, Pairwise):
            self.deliver(matrix, tile, measure.fold(sums, *moments, self.freedom(matrix), diagonal))
            return
        down, across = (measure.variables_of(self.plan.columns_of(strip)) for strip in tile)
        weights = self.weights and self.weights.sources[matrix]
        centres, corner = measure.centres[matrix], (down.start, across.start)
        rereading = SecondPass(
            self.sources[matrix], weights, centres, corner, self.plan.reread_bytes, check
        )
        pairs = pair_moments(sums, moments, measure, self.shape.result, rereading)
        if (earlier := self.earlier) and earlier.count(matrix):
            down_moves, across_moves = (
                earlier.centres(matrix, at) - centres[at.start : at.stop] for at in (down, across)
            )
            kept = earlier.pairs(matrix, down, across)
            join_pairs(pairs, kept, down_moves, across_moves, measure.center)
        if self.pairs:
            self.pairs.write(matrix, pairs, *self._corner(tile))
        values = np.empty(pairs.shape[1:])
        pair_values(pairs, measure.corr, measure.ddof, measure.least, values)
        if diagonal and measure.corr:
            np.fill_diagonal(values, np.where(np.isnan(values.diagonal()), np.nan, 1))
        self.deliver(matrix, tile, values)

    def deliver(self, matrix: int, tile: Tile, values: np.ndarray, mirror: bool = True) -> None:
        """Hand over a finished tile and, with `mirror`, any image across the diagonal."""
        row, column = self._corner(tile)
        values = values.astype(self.shape.result, copy=False)
        if self.edges:
            self.edges.save(self.edge_file(tile), values, row, column, not self.others)
            return
        self.matrix(matrix).write(values, row, column)
        if mirror and not self.others and row != column:
            self.matrix(matrix).write(values.conj().T, column, row)

    def _chunk(self, tile: Tile) -> Tile:
        return tile[0] - self.plan.down.start, tile[1]

    def _corner(self, tile: Tile) -> tuple[int, int]:
        """Where a tile starts in the result."""
        down, across = self._chunk(tile)
        return down * self.side, across * self.side

    def edge_file(self, tile: Tile) -> Path:
        return self.pieces.folder / "edges" / str(tile[0]) / str(tile[1])

    def save_partial(self, part: RowPart, tile: Tile, sums: np.ndarray) -> None:
        corner = (index * self.plan.layout.tile for index in self._chunk(tile))
        self._partial_tiles(part).write(sums, *corner)

    def load_partial(self, part: RowPart, tile: Tile, out: np.ndarray) -> None:
        corner = (index * self.plan.layout.tile for index in self._chunk(tile))
        self._partial_tiles(part).read(out, *corner)

    def moment_strips(self, tile: Tile) -> list[int]:
        """The strips whose moments are saved with this tile. Each is some one tile's."""
        i, j = tile
        if not self.others:
            return [i] if i == j else []
        return [strip for strip, saved in [(i, j == 0), (j, i == self.plan.down.start)] if saved]

    def save_moments(self, part: RowPart, segment: int, strip: int, moments: Moments) -> None:
        rows, width = np.zeros((4, self.plan.layout.tile)), len(moments.shifts)
        rows[0], rows[1:, :width] = (
            moments.count,
            (moments.shifts, moments.offsets, moments.squares),
        )
        self._moments(part).write(rows, 4 * segment, strip * self.plan.layout.tile)

    def load_moments(self, part: RowPart, strip: int) -> list[Moments]:
        """Each segment's. All of the part's squares are with the last."""
        width = len(self.plan.columns_of(strip))
        rows = np.empty((len(part.segments), 4, width))
        self._moments(part).read(rows.reshape(-1, width), 0, strip * self.plan.layout.tile)
        rows[:-1, 3] = 0
        return [Moments(float(counts[0]), *rest) for counts, *rest in rows]

    def finished(self, part: RowPart, tile: Tile) -> bool:
        """Whether a tile that the journal lists is really there."""
        chunk = self._chunk(tile)
        if not part.alone:
            there = self._partial_tiles(part).has(chunk)
        elif self.edges:
            there = self.edges.is_whole(self.edge_file(tile))
        else:
            chunks = [chunk] if self.others else [chunk, (chunk[1], chunk[0])]
            there = all(map(self.matrix(part.matrix).has, chunks))
            there = there and (not self.pairs or self.pairs.has(part.matrix, chunk))
        segments, strips = range(len(part.segments)), self.moment_strips(tile)
        return there and all(self._moments(part).has((s, k)) for s in segments for k in strips)

    def _partial_tiles(self, part: RowPart) -> ChunkedArray:
        plan = self.plan
        shape = len(plan.columns_of(plan.down)), len(plan.columns_of(plan.across))
        path = self.pieces.folder / "tiles" / str(part.number)
        return ChunkedArray.new(path, shape, (plan.layout.tile,) * 2, FLOAT64)

    def _moments(self, part: RowPart) -> ChunkedArray:
        tile = self.plan.layout.tile
        shape = 4 * len(part.segments), self.plan.strips * tile
        path = self.pieces.folder / "moments" / str(part.number)
        return ChunkedArray.new(path, shape, (4, tile), FLOAT64)
