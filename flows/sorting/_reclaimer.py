"""Freeing the chunks of a merge's runs as it passes them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ...chunked.arrays import ChunkedArray, Source
from ..core import Sweeper
from ._batches import SortBatch
from ._records import Records


class ChunkReclaimer:
    """Units may end in any order. Only what lies before the first unfinished one is freed."""

    def __init__(
        self, sweeper: Sweeper, runs: Sequence[Records], units: Sequence[Sequence[SortBatch]]
    ) -> None:
        self._sweeper, self._runs, self._units = sweeper, runs, units
        self._unfinished = set(range(len(units)))
        self._freed: dict[Path, int] = {}  # each array's chunks

    def after(self, finished: Sequence[int]) -> None:
        before = min(self._unfinished, default=None)
        self._unfinished.difference_update(finished)
        if self._unfinished and (first := min(self._unfinished)) != before:
            starts = zip(self._runs, self._units[first][0].ranges[:, 0].tolist(), strict=True)
            self._sweeper.discard(path for run, row in starts for path in self._passed(run, row))

    def _passed(self, run: Records, row: int) -> Iterator[Path]:
        for array in run.arrays:
            yield from self._chunks(array, row)

    def _chunks(self, array: Source, stop: int) -> Iterator[Path]:
        assert isinstance(array, ChunkedArray)
        chunks = range(self._freed.get(array.path, 0), stop // array.chunks[0])
        self._freed[array.path] = chunks.stop
        return (array.chunk_path((chunk, 0)) for chunk in chunks)
