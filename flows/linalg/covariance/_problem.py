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
from ._pairs import SecondPass, pairwise_values
from ._plan import CovPlan, RowPart, Shape
from ._start import EarlierResult

Tile = tuple[int, int]
FLOAT64 = np.dtype("float64")


@dataclass(frozen=True)
class CovProblem:
    sources: tuple[Source, ...]  # each class's rows
    shape: Shape
    measure: Measure
    plan: CovPlan
    layered: bool  # whether the result has an axis of classes
    tensor: bool
    edges: EdgeRule | None
    earlier: EarlierResult | None
    store: Path
    pieces: Pieces  # the finished tiles
    durable: bool

    @property
    def side(self) -> int:
        """A tile's variables."""
        return self.plan.layout.tile // self.measure.expansion

    @property
    def variables(self) -> int:
        return self.plan.columns // self.measure.expansion

    def counts(self, matrix: int) -> list[int]:
        """The rows of each of a matrix's classes, an earlier result's included."""
        classes = range(len(self.sources)) if self.shape.pooled else [matrix]
        earlier = self.earlier.count if self.earlier else lambda _: 0
        return [self.shape.counts[index] + earlier(index) for index in classes]

    def freedom(self, matrix: int) -> float:
        """The divisor, or NaN where there are too few rows."""
        return sum(max(0, count - self.measure.ddof) for count in self.counts(matrix)) or math.nan

    def result(self) -> ChunkedArray:
        shape, chunks = (self.variables, self.variables), (self.side, self.side)
        if self.layered:
            shape, chunks = (len(self.sources), *shape), (1, *chunks)
        array = ChunkedArray.new(self.store / "values", shape, chunks, self.shape.result)
        return replace(array, durable=self.durable)

    def matrix(self, index: int) -> ChunkedArray:
        return self.result().layer(index) if self.layered else self.result()

    def fold(
        self,
        matrix: int,
        tile: Tile,
        sums: np.ndarray,
        moments: tuple[Moments, Moments],
        check: Callable[[], None],
    ) -> np.ndarray:
        """A tile's values, from its sums over all the rows and the moments of its two strips."""
        measure = self.measure
        if not isinstance(measure, Pairwise):
            return measure.fold(sums, *moments, self.freedom(matrix), tile[0] == tile[1])
        corner = tile[0] * self.side, tile[1] * self.side
        rereading = SecondPass(self.sources[matrix], corner, self.plan.reread_bytes, check)
        down, across = (each.squares[:: measure.expansion] for each in moments)
        result = self.shape.result
        return pairwise_values(sums, (down, across), measure.corr, measure.ddof, result, rereading)

    def deliver(self, matrix: int, tile: Tile, values: np.ndarray, mirror: bool = True) -> None:
        """Hand over a finished tile and, with `mirror`, its image across the diagonal."""
        row, column = tile[0] * self.side, tile[1] * self.side
        values = values.astype(self.shape.result, copy=False)
        if self.edges:
            self.edges.save(self.edge_file(tile), values, row, column)
            return
        self.matrix(matrix).write(values, row, column)
        if mirror and row != column:
            self.matrix(matrix).write(values.conj().T, column, row)

    def edge_file(self, tile: Tile) -> Path:
        return self.pieces.folder / "edges" / str(tile[0]) / str(tile[1])

    def partial_tiles(self, part: RowPart) -> ChunkedArray:
        shape, chunks = (self.plan.columns,) * 2, (self.plan.layout.tile,) * 2
        return ChunkedArray.new(
            self.pieces.folder / "tiles" / str(part.number), shape, chunks, FLOAT64
        )

    def save_moments(self, part: RowPart, segment: int, strip: int, moments: Moments) -> None:
        rows = np.stack([moments.shifts, moments.offsets, moments.squares])
        self._moments(part).write(rows, 3 * segment, strip * self.plan.layout.tile)

    def load_moments(self, part: RowPart, strip: int) -> list[Moments]:
        """Each segment's. All of the part's squares are with the last."""
        columns = self.plan.columns_of(strip)
        rows = np.empty((len(part.segments), 3, len(columns)))
        self._moments(part).read(rows.reshape(-1, len(columns)), 0, columns.start)
        rows[:-1, 2] = 0
        return [
            Moments(len(span), *each) for (_, span), each in zip(part.segments, rows, strict=True)
        ]

    def finished(self, part: RowPart, tile: Tile) -> bool:
        """Whether a tile that the journal lists is really there."""
        if not part.alone:
            there = self.partial_tiles(part).has(tile)
        elif self.edges:
            there = self.edges.is_whole(self.edge_file(tile))
        else:
            there = all(map(self.matrix(part.matrix).has, (tile, (tile[1], tile[0]))))
        segments = range(len(part.segments) if tile[0] == tile[1] else 0)
        return there and all(self._moments(part).has((each, tile[0])) for each in segments)

    def _moments(self, part: RowPart) -> ChunkedArray:
        shape, chunks = (3 * len(part.segments), self.plan.columns), (3, self.plan.layout.tile)
        return ChunkedArray.new(
            self.pieces.folder / "moments" / str(part.number), shape, chunks, FLOAT64
        )
