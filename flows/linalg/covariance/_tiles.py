"""One unit of a covariance, on a worker: stream its rows through its tiles, and hand them on."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from ....chunked.arrays import Source, ceil_div, spans
from ....clusters.device import Array
from ....clusters.executor import Workspace
from ..panels import stream_pieces
from ._kernels import covariance_kernels
from ._moments import Moments
from ._panel import FACTORS, MEANS, SQUARES, RowWeights
from ._panel_plan import PanelPlan
from ._plan import RowPart, Unit
from ._problem import CovProblem, Tile
from .sums import SummedBlock


def compute_tiles(
    problem: CovProblem, unit: Unit, work: Sequence[tuple[int, Sequence[Tile]]], space: Workspace
) -> None:
    """`work` is the unit's unfinished tiles, for each of its parts that has any."""
    for done, (number, tiles) in enumerate(work):
        kind = _ShiftedBlock if problem.shape.method else _PanelBlock
        block = kind(problem, problem.plan.parts[number], unit, tiles, space)
        block.run(lambda fraction, done=done: space.progress((done + fraction) / len(work)))
        space.pipeline.drain()
        name = f"{number}-{tiles[0][0]}-{tiles[0][1]}-{len(tiles)}"
        problem.pieces.add(name, [[number, i, j] for i, j in tiles])


class _TileBlock:
    """The unit's strips lie side by side in its moments, and in whatever it sums them with."""

    def __init__(
        self,
        problem: CovProblem,
        part: RowPart,
        unit: Unit,
        tiles: Sequence[Tile],
        space: Workspace,
    ) -> None:
        self._problem, self._part, self._unit, self._space = problem, part, unit, space
        self._kernels, self._side = covariance_kernels(space.device), problem.plan.layout.tile
        self._names, self._sides = list(tiles), list(dict.fromkeys([unit.across, unit.down]))
        strips = (strip for each in self._sides for strip in each)
        self._slots = {strip: slot for slot, strip in enumerate(strips)}
        self._moments = space.arrays["moments"]
        self._moments.fill(0)
        # The device finishes real tiles that have nothing to merge with; the host, all others.
        self._direct = part.alone and problem.measure.expansion == 1
        self._corr = self._direct and problem.measure.corr

    def _source(self, index: int) -> Source:
        return self._problem.measure.expand(self._problem.sources[index], index)

    def _save_moments(self, segment: int, moments: Moments) -> None:
        for tile in self._names:
            for strip in self._problem.moment_strips(tile):
                self._problem.save_moments(self._part, segment, strip, moments[self._place(strip)])

    def _emit(self, name: Tile, sums: Array, moments: Moments, check: Callable[[], None]) -> None:
        problem, part, (i, j) = self._problem, self._part, name
        down, across = self._place(i), self._place(j)
        freedom = problem.freedom(part.matrix)
        shape = down.stop - down.start, across.stop - across.start

        def send(place: str, shape: tuple[int, ...], write: Callable[[Array], object]) -> None:
            dtype = problem.shape.result if self._direct else "float64"
            divisor = (freedom / freedom if self._corr else freedom) if self._direct else 1.0
            strips = self._moments[:, down], self._moments[:, across]
            with self._space.pipeline.emit(shape, dtype, write) as out:
                self._kernels.finish(sums, *strips, self._corr, divisor, place, out)

        def fold(tile: np.ndarray) -> None:
            with np.errstate(all="ignore"):
                problem.complete(part.matrix, (i, j), tile, (moments[down], moments[across]), check)

        place = "diagonal" if i == j else "below"
        if not part.alone:
            send(place, shape, partial(problem.save_partial, part, (i, j)))
        elif not self._direct:
            send(place, shape, fold)
        else:
            send(place, shape, partial(problem.deliver, part.matrix, (i, j), mirror=False))
            if i != j and not problem.edges and not problem.others:
                send(
                    "above",
                    shape[::-1],
                    partial(problem.deliver, part.matrix, (j, i), mirror=False),
                )

    def _place(self, strip: int) -> slice:
        start = self._slots[strip] * self._side
        return slice(start, start + len(self._problem.plan.columns_of(strip)))


class _ShiftedBlock(_TileBlock):
    """Its tiles are summed about fixed shifts, by one of the methods in `sums`."""

    def run(self, progress: Callable[[float], None]) -> None:
        space, plan, centred = self._space, self._problem.plan, self._problem.measure.centred
        assert not isinstance(plan.summing, PanelPlan)
        ((index, rows),), names = self._part.segments, self._unit.tiles
        block = SummedBlock(
            list(map(plan.columns_of, self._sides)), space.arrays["tiles"][: len(names)]
        )
        block.tiles.fill(0)
        totals = plan.summing.sum(space, self._source(index), rows, block, centred, progress)
        totals.centre(space, block, centred)

        squares = totals.squares_about(centred)
        moments = Moments(len(rows), totals.shifts, totals.sums / len(rows), squares)
        self._save_moments(0, moments)
        with np.errstate(all="ignore"):
            factors = (
                np.where(squares > 0, squares**-0.5, np.nan) if self._corr else 1 + 0 * squares
            )
        for row, values in ((SQUARES, squares), (FACTORS, factors)):
            for place, piece in space.pipeline.send(values):
                self._moments[row, place] = piece
        wanted = set(self._names)
        for name, sums in zip(names, block.tiles, strict=True):
            if name in wanted:
                self._emit(name, sums, moments, partial(progress, 1))


class _PanelBlock(_TileBlock):
    """Its tiles are sums of products of panels, each piece of which is centred on its own means."""

    def __init__(
        self,
        problem: CovProblem,
        part: RowPart,
        unit: Unit,
        tiles: Sequence[Tile],
        space: Workspace,
    ) -> None:
        super().__init__(problem, part, unit, tiles, space)
        assert isinstance(problem.plan.summing, PanelPlan)
        self._plan = problem.plan.summing
        self._pieces: dict[range, slice] = {}  # some columns of the input, and where they go
        for each in self._sides:
            columns = problem.plan.columns_of(each)
            move = self._slots[each.start] * self._side - columns.start
            for left, right in spans(columns.start, columns.stop, self._plan.piece[1]):
                self._pieces[range(left, right)] = slice(left + move, right + move)

        arrays, width = space.arrays, len(self._slots) * self._side
        self._tiles = arrays["tiles"][: len(tiles)]
        self._shifts, self._panel = arrays["shifts"], arrays["panel"][:, :width]
        self._tiles.fill(0)
        self._shifts.fill(0)
        for strip in (each[-1] for each in self._sides):  # which may be narrow
            self._panel[:, self._place(strip).stop : (self._slots[strip] + 1) * self._side] = 0
        self._products = self._kernels.make_products(
            self._moments, arrays["work"], arrays["halves"], self._side
        )
        self._groups = list(self._neighbours())[::-1]  # so that the last to be written is short

    def run(self, progress: Callable[[float], None]) -> None:
        """Rows are multiplied soon after they arrive, but for a whole panel of the last.

        Those are added to a row of tiles at a time, which is written while the next is finished.
        """
        problem, segments, height = self._problem, self._part.segments, self._plan.piece[0]
        parts = [(self._source(index), rows) for index, rows in segments]
        pieces = stream_pieces(self._space, self._plan.pieces, parts, list(self._pieces), height)
        depth, total = len(self._panel), sum(len(rows) for _, rows in segments)
        # The rows that have yet to go through the panel. It has one more for each band.
        coming = total + sum(
            ceil_div(rows.stop, height) - rows.start // height for _, rows in segments
        )
        filled, seen, centred = 0, 0, problem.measure.centred
        for segment, (index, rows) in enumerate(segments):
            self._moments[MEANS].fill(0)
            weight = 0.0  # of the segment's rows so far
            for band, weights in self._bands(index, rows):
                due = filled >= self._plan.rows and coming > depth
                if due or filled + len(band) + 1 > depth:
                    _exhaust(self._multiply(filled))
                    filled, coming = 0, coming - filled
                panel = self._panel[filled : filled + len(band) + 1]
                for place in self._pieces.values():
                    piece = next(pieces).values
                    if centred and not weight:  # so that a constant column is exactly 0
                        self._shifts[place] = piece[weights.heaviest if weights else 0]
                    statistics = self._shifts[place], self._moments[:, place], weight
                    self._kernels.centre(
                        piece, *statistics, centred, panel[:, place], weights, self._plan.threads
                    )
                filled, seen = filled + len(panel), seen + len(band)
                weight += weights.total if weights else len(band)
                progress(seen / total)
            moments = self._fetch_moments(weight)
            self._save_moments(segment, moments)

        for group in self._multiply(filled):
            for index in group:
                self._emit(self._names[index], self._tiles[index], moments, partial(progress, 1))  # pyright: ignore[reportPossiblyUnboundVariable]

    def _bands(self, index: int, rows: range) -> Iterator[tuple[range, RowWeights | None]]:
        """A class's rows as its pieces cut them. Any weights are copied for many bands at once."""
        height, backend = self._plan.piece[0], self._space.backend
        if not self._problem.weights:
            yield from ((range(*span), None) for span in spans(rows.start, rows.stop, height))
            return
        room = self._space.arrays["weights"]
        for top, bottom in spans(rows.start, rows.stop, len(room)):
            self._problem.weights.sources[index].read(values := np.empty(bottom - top), top)
            backend.wait(backend.copy_in(values, room[: len(values)], after=backend.mark()))
            for start, stop in spans(top, bottom, height):
                own = slice(start - top, stop - top)
                total, heaviest = float(values[own].sum()), int(values[own].argmax())
                yield range(start, stop), RowWeights(room[own], total, heaviest)

    def _neighbours(self) -> Iterator[range]:
        """The runs of tiles that lie side by side in a row."""
        start = 0
        for index, (i, j) in enumerate([*self._names, (-1, -1)]):
            first = self._names[start]
            if (i, j) != (first[0], first[1] + index - start):
                yield range(start, index)
                start = index

    def _multiply(self, rows: int) -> Iterator[range]:
        """Each step adds so many rows of the panel to a group of tiles."""
        panel = self._panel[:rows]
        self._products.prepare(panel, self._corr)

        groups = []
        for each in self._groups:
            down, across = (self._slots[strip] for strip in self._names[each.start])
            groups.append((down, across, self._tiles[each.start : each.stop]))
        steps = self._products.add(panel, groups)
        return (group for _, group in zip(steps, self._groups, strict=True))

    def _fetch_moments(self, weight: float) -> Moments:
        fetch = self._space.pipeline.fetch
        means, squares = fetch(self._moments[: SQUARES + 1].reshape(-1)).reshape(2, -1)
        return Moments.of(weight, fetch(self._shifts), means, squares)


def _exhaust(steps: Iterator[range]) -> None:
    for _ in steps:
        pass
