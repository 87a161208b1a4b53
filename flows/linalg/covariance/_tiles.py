"""One unit of a covariance, on a worker: stream its rows through its tiles, and hand them on."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from ....chunked.arrays import ceil_div, spans
from ....clusters.device import Array, Load
from ....clusters.executor import Workspace
from ._kernels import covariance_kernels
from ._moments import Moments
from ._panel import MEANS, SQUARES, RowWeights
from ._plan import RowPart, Unit, raw_dtype
from ._problem import CovProblem, Tile

_TILES_AT_ONCE = 2  # as many full tiles as stay in a GPU's cache


def compute_tiles(
    problem: CovProblem, unit: Unit, work: Sequence[tuple[int, Sequence[Tile]]], space: Workspace
) -> None:
    """`work` is the unit's unfinished tiles, for each of its parts that has any."""
    for done, (number, tiles) in enumerate(work):
        block = _TileBlock(problem, problem.plan.parts[number], unit, tiles, space)
        block.run(lambda fraction, done=done: space.progress((done + fraction) / len(work)))
        space.pipeline.drain()
        name = f"{number}-{tiles[0][0]}-{tiles[0][1]}-{len(tiles)}"
        problem.pieces.add(name, [[number, i, j] for i, j in tiles])


class _TileBlock:
    """The unit's strips lie side by side in the panels, and in its shifts and moments."""

    def __init__(
        self,
        problem: CovProblem,
        part: RowPart,
        unit: Unit,
        tiles: Sequence[Tile],
        space: Workspace,
    ) -> None:
        self._problem, self._part, self._space, self._names = problem, part, space, list(tiles)
        self._kernels, plan = covariance_kernels(space.device), problem.plan
        self._side = plan.layout.tile
        sides = list(dict.fromkeys([unit.across, unit.down]))
        self._slots = {strip: slot for slot, strip in enumerate(s for each in sides for s in each)}
        self._pieces: list[tuple[int, slice]] = []  # a column of the input, and where it goes
        for each in sides:
            columns = plan.columns_of(each)
            move = self._slots[each.start] * self._side - columns.start
            for left, right in spans(columns.start, columns.stop, plan.piece[1]):
                self._pieces.append((left, slice(left + move, right + move)))

        arrays, width = space.arrays, len(self._slots) * self._side
        self._tiles, self._moments = arrays["tiles"][: len(tiles)], arrays["moments"]
        self._shifts, self._panels = arrays["shifts"], [p[:, :width] for p in arrays["panels"]]
        self._tiles.fill(0)
        self._moments.fill(0)
        self._shifts.fill(0)
        for strip in (each[-1] for each in sides):  # which may be narrow
            for panel in self._panels:
                panel[:, self._place(strip).stop : (self._slots[strip] + 1) * self._side] = 0
        self._weights: deque[list[RowWeights]] = deque()  # of the bands that are being read
        self._products = self._kernels.make_products(
            self._moments, arrays["work"], self._side, problem.tensor
        )
        # The device finishes real tiles that have nothing to merge with; the host, all others.
        self._direct = part.alone and problem.measure.expansion == 1
        self._corr = self._direct and problem.measure.corr
        self._groups = list(self._neighbours())

    def run(self, progress: Callable[[float], None]) -> None:
        """While a panel fills, the one before is multiplied, a few tiles after each piece."""
        problem, segments, height = self._problem, self._part.segments, self._problem.plan.piece[0]
        bands = [list(spans(rows.start, rows.stop, height)) for _, rows in segments]
        pieces = self._space.pipeline.feed(
            load
            for (index, _), each in zip(segments, bands, strict=True)
            for start, stop in each
            for load in self._loads(index, start, stop)
        )
        depth, total = len(self._panels[0]), sum(len(rows) for _, rows in segments)
        pace = ceil_div(len(self._groups), depth // (height + 1) * len(self._pieces))
        pending: Iterator[range] = iter(())
        filled, seen, centred = 0, 0, problem.measure.centred
        for segment in range(len(segments)):
            self._moments[MEANS].fill(0)
            weight = 0.0  # of the segment's rows so far
            for start, stop in bands[segment]:
                if filled + stop - start + 1 > depth:
                    pending, filled = self._multiply(pending, filled), 0
                panel = self._panels[0][filled : filled + stop - start + 1]
                weights = self._receive_weights(pieces) if problem.weights else None
                for _, place in self._pieces:
                    piece = next(pieces)
                    if centred and not weight:  # so that a constant column is exactly 0
                        self._shifts[place] = piece[weights.heaviest if weights else 0]
                    statistics = self._shifts[place], self._moments[:, place], weight
                    self._kernels.centre(piece, *statistics, centred, panel[:, place], weights)
                    _exhaust(islice(pending, pace))
                filled, seen = filled + len(panel), seen + stop - start
                weight += weights.total if weights else stop - start
                progress(seen / total)
            moments = self._save_moments(segment, weight)
        next(pieces, None)  # ends the feed, which frees the last piece's slot

        for group in self._multiply(pending, filled):  # each tile leaves as soon as it is whole
            for index in group:
                self._emit(index, moments, partial(progress, 1))  # pyright: ignore[reportPossiblyUnboundVariable]

    def _loads(self, index: int, start: int, stop: int) -> Iterator[Load]:
        """A band of a class's rows: any weights, and then its pieces."""
        problem = self._problem
        if problem.weights:
            weights, found = problem.weights.sources[index], []
            self._weights.append(found)

            def read_weights(out: np.ndarray) -> None:
                weights.read(out, start)
                on_device = self._space.arrays["weights"][: len(out)]
                found.append(RowWeights(on_device, float(out.sum()), int(out.argmax())))

            yield Load((stop - start,), np.dtype("float64"), read_weights)
        source = problem.measure.expand(problem.sources[index], index)
        for left, at in self._pieces:
            shape = stop - start, at.stop - at.start
            yield Load.of(source, shape, start, left, raw_dtype(source.dtype))

    def _receive_weights(self, pieces: Iterator[Array]) -> RowWeights:
        values = next(pieces)
        (weights,) = self._weights.popleft()
        weights.values[...] = values
        return weights

    def _neighbours(self) -> Iterator[range]:
        start = 0
        for index, (i, j) in enumerate([*self._names, (-1, -1)]):
            first = self._names[start]
            if index - start == _TILES_AT_ONCE or (i, j) != (first[0], first[1] + index - start):
                yield range(start, index)
                start = index

    def _multiply(self, earlier: Iterator[range], rows: int) -> Iterator[range]:
        """Finish the earlier panel and turn to this one. Each step adds it to a group of tiles."""
        _exhaust(earlier)
        panel = self._panels[0][:rows]
        self._panels.reverse()
        self._products.prepare(panel, self._corr)

        groups = []
        for each in self._groups:
            down, across = (self._slots[strip] for strip in self._names[each.start])
            groups.append((down, across, self._tiles[each.start : each.stop]))
        steps = self._products.add(panel, groups)
        return (group for _, group in zip(steps, self._groups, strict=True))

    def _save_moments(self, segment: int, weight: float) -> Moments:
        fetch = self._space.pipeline.fetch
        means, squares = fetch(self._moments[: SQUARES + 1].reshape(-1)).reshape(2, -1)
        moments = Moments.of(weight, fetch(self._shifts), means, squares)
        for tile in self._names:
            for strip in self._problem.moment_strips(tile):
                self._problem.save_moments(self._part, segment, strip, moments[self._place(strip)])
        return moments

    def _emit(self, index: int, moments: Moments, check: Callable[[], None]) -> None:
        problem, part, (i, j) = self._problem, self._part, self._names[index]
        down, across = self._place(i), self._place(j)
        freedom = problem.freedom(part.matrix)
        shape = down.stop - down.start, across.stop - across.start

        def send(place: str, shape: tuple[int, ...], write: Callable[[Array], object]) -> None:
            dtype = problem.shape.result if self._direct else "float64"
            divisor = (freedom / freedom if self._corr else freedom) if self._direct else 1.0
            strips = self._moments[:, down], self._moments[:, across]
            with self._space.pipeline.emit(shape, dtype, write) as out:
                self._kernels.finish(self._tiles[index], *strips, self._corr, divisor, place, out)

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


def _exhaust(steps: Iterator[range]) -> None:
    for _ in steps:
        pass
