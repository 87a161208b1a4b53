"""Rows that have been gathered, and the pass that gives them to a kernel."""

import uuid
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ....chunked.arrays import ChunkedArray, ceil_div, spans
from ....chunked.fs import remove
from ....clusters.device import Array
from ..engine import Engine, load_all
from ._blocks import RowBlock
from ._pool import Pool

_WORDS_A_THREAD = 1 << 15  # fewer are done before another thread has woken
_GOOD_CHUNK = 1 << 20


class Stretch(NamedTuple):
    """Consecutive rows, in a pool from word `start` on, or else in the file `name`."""

    first: int
    last: int
    words: int
    longest: int
    name: str = ""
    pool: Pool | None = None
    start: int = 0

    @property
    def entries(self) -> Array:
        assert self.pool
        return self.pool.words[self.start : self.start + self.words]


@dataclass(frozen=True)
class Depot:
    """What the rows of one task share: its buffers, and its folder in scratch."""

    engine: Engine
    folder: Path
    tables: Array  # the words of `keys` and `sums` together
    keys: Array
    sums: Array
    staging: Array  # a stretch on its way from or to the disk
    on_device: Pool

    def file_of(self, stretch: Stretch) -> ChunkedArray:
        """It has a chunk for each reader, if those are not too small."""
        buffers, nbytes = self.engine.space.buffers, 4 * stretch.words
        chunks = min(buffers.inbound.slots, ceil_div(nbytes, _GOOD_CHUNK))
        chunks = max(chunks, ceil_div(nbytes, buffers.outbound.size))
        layout = (stretch.words,), (ceil_div(stretch.words, chunks),), np.dtype("uint32")
        return ChunkedArray.new(self.folder / stretch.name, *layout)

    def write(self, first: int, last: int, longest: int, entries: Array) -> Stretch:
        """The file is whole once the pipeline has been drained."""
        stretch = Stretch(first, last, len(entries), longest, uuid.uuid4().hex[:16])
        if not stretch.words:
            return stretch
        file, pipeline = self.file_of(stretch), self.engine.space.pipeline
        for start, stop in spans(0, len(entries), file.chunks[0]):
            with pipeline.emit((stop - start,), "uint32", partial(file.write, row=start)) as out:
                out[...] = entries[start:stop]
        return stretch


@dataclass(frozen=True)
class Rows:
    """A graph's rows. If they are `shared`, each worker has those of its `own` nodes."""

    depot: Depot
    starts: Array
    width: int
    own: slice
    shared: bool
    stretches: tuple[Stretch, ...]  # from the last rows to the first

    @property
    def nodes(self) -> int:
        return len(self.starts) - 1

    def visit(
        self,
        work: Callable[[RowBlock], object],
        wanted: Callable[[int, int], bool] | None = None,
        lanes: int | None = None,
    ) -> None:
        """`work(block)` for all this worker's rows, in several threads at once on the CPU.

        Of those on the disk, it reads only the stretches that are `wanted(first, last)`. Work
        that needs no tables may say in how many `lanes` the CPU takes a block.
        """
        depot = self.depot
        for stretch in self.stretches:
            if stretch.pool:
                self._apply(work, self._block(stretch, stretch.entries), lanes)
            elif not wanted or wanted(stretch.first, stretch.last):
                entries = depot.staging[: stretch.words]
                load_all(depot.engine.space, [(entries, depot.file_of(stretch))])
                self._apply(work, self._block(stretch, entries), lanes)

    def single(self, node: int) -> RowBlock:
        """A row that this worker has, and that is not empty. No more is read from the disk."""
        stretch = self.stretches[bisect_left(self.stretches, -node, key=lambda each: -each.first)]
        start, stop = self.starts[node : node + 2].tolist()
        offset = self.width * (start - int(self.starts[stretch.first]))
        words = self.width * (stop - start)
        if stretch.pool:
            entries = stretch.entries[offset : offset + words]
        else:
            self._files[stretch.name].read(row := np.empty(words, np.uint32), offset)
            entries = self.depot.staging[:words]
            entries[...] = self.depot.engine.xp.asarray(row)
        return self._block(Stretch(node, node + 1, words, stop - start), entries)

    @cached_property
    def _files(self) -> dict[str, ChunkedArray]:
        """Each remembers that its chunks have been checked."""
        stored = (each for each in self.stretches if each.words and not each.pool)
        return {each.name: self.depot.file_of(each) for each in stored}

    def held(self, stop: int) -> Iterator[RowBlock]:
        """The rows before `stop`, from the last, in blocks on the device that are as large as the
        room for tables."""
        for block in self._held([each for each in self.stretches if each.first < stop]):
            if block.first < stop:
                yield block._replace(last=min(block.last, stop))

    def _held(self, stretches: Sequence[Stretch]) -> Iterator[RowBlock]:
        depot, group = self.depot, []
        for stretch in stretches:
            if stretch.pool is depot.on_device:
                if group:
                    yield self._hold(group)
                    group = []
                yield self._block(stretch, stretch.entries)
                continue
            for piece in self._pieces(stretch):
                full = sum(each.words for each in group) + piece.words > len(depot.tables)
                if group and (full or group[0].first != piece.last):
                    yield self._hold(group)
                    group = []
                group.insert(0, piece)
        if group:
            yield self._hold(group)

    @contextmanager
    def everyones(self) -> Iterator["Rows"]:
        """All the workers' rows. The others' are read from scratch, where each now puts its own."""
        if not self.shared:
            yield self
            return
        depot, exchange = self.depot, self.depot.engine.exchange
        copies = [
            depot.write(piece.first, piece.last, piece.longest, piece.entries)
            for stretch in self.stretches
            if stretch.pool
            for piece in self._pieces(stretch)
        ]
        depot.engine.space.pipeline.drain()
        files = [*copies, *(each for each in self.stretches if not each.pool)]
        listed = exchange.gather([list(each[:5]) for each in files])
        del listed[exchange.rank]
        stretches = list(self.stretches)
        for stretch in (Stretch(*each) for theirs in listed for each in theirs):
            stretches.append(stretch if stretch.words else stretch._replace(pool=depot.on_device))
        stretches.sort(key=lambda stretch: -stretch.first)
        yield replace(self, own=slice(0, self.nodes), shared=False, stretches=tuple(stretches))
        exchange.gather(None)  # nobody reads them any more
        for copy in copies:
            remove(depot.folder / copy.name)

    def release(self) -> None:
        for stretch in self.stretches:
            if stretch.pool:
                stretch.pool.give_back(stretch.start, stretch.words)
            else:
                remove(self.depot.folder / stretch.name)

    def _block(self, stretch: Stretch, entries: Array) -> RowBlock:
        rows = self.starts, entries, stretch.first, stretch.last, self.width, stretch.longest
        queue = self.depot.engine.space.arrays["queue"]
        return RowBlock(*rows, self.depot.keys, self.depot.sums, queue)

    def _apply(
        self, work: Callable[[RowBlock], object], block: RowBlock, lanes: int | None
    ) -> None:
        engine = self.depot.engine
        if lanes is None:
            tables = len(block.keys) // max(1, min(self.nodes, block.longest + block.longest // 2))
            busy = 1 + len(block.entries) // _WORDS_A_THREAD
            lanes = min(tables, busy, engine.plan.budget.threads)
        if lanes == 1 or engine.space.device == "gpu":
            work(block)
            return
        slots = len(block.keys) // lanes

        def take_lane(lane: int, _: Array) -> None:
            own = slice(lane * slots, (lane + 1) * slots)
            work(block._replace(keys=block.keys[own], sums=block.sums[own], lane=lane, lanes=lanes))

        engine.space.pipeline.apply(take_lane, [(lane, block.entries) for lane in range(lanes)])

    def _pieces(self, stretch: Stretch) -> Iterator[Stretch]:
        """Parts that the staging buffer holds, from the last to the first."""
        if not stretch.pool:
            yield stretch
            return
        base, most = int(self.starts[stretch.first]), len(self.depot.staging) // self.width
        for first, last in cuts(self.depot.engine, self.starts, stretch.first, stretch.last, most):
            start, stop = (self.width * (int(self.starts[node]) - base) for node in (first, last))
            start, words = stretch.start + start, stop - start
            yield stretch._replace(first=first, last=last, words=words, start=start)

    def _hold(self, group: Sequence[Stretch]) -> RowBlock:
        depot, words, from_disk = self.depot, 0, []
        for each in group:
            place, words = depot.tables[words : words + each.words], words + each.words
            if each.pool:
                place[...] = each.entries
            else:
                from_disk.append((place, depot.file_of(each)))
        assert words <= len(depot.tables)
        load_all(depot.engine.space, from_disk)
        whole = Stretch(group[0].first, group[-1].last, words, max(each.longest for each in group))
        return self._block(whole, depot.tables[:words])


def cuts(
    engine: Engine, totals: Array, first: int, last: int, most: int
) -> Iterator[tuple[int, int]]:
    """Ranges over which running totals rise by at most `most`, from the last to the first."""
    while last > first:
        found = engine.xp.searchsorted(totals[first:last], totals[last : last + 1] - most)
        start = first + int(found[0])
        assert start < last, "a row is longer than the plan allows"
        yield start, last
        last = start
