"""Sorting batches on a worker's device. Runs, merges and graph import all come through here.

A batch is sorted between two sets of buffers. Afterwards one set is free, so the next batch streams
into it while the sorted one streams out.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ...chunked.arrays import Source, spans, whole_grains
from ...clusters.device import Array, Transfer
from ...clusters.executor import Workspace
from ._kernels import sort_kernels
from ._records import Records


@dataclass(frozen=True)
class SortBatch:
    """Sort these rows, pass over the first `skip`, and deliver the next ones as rows `output`."""

    ranges: np.ndarray  # (start, stop) in each run
    output: range
    skip: int = 0

    @classmethod
    def in_place(cls, start: int, stop: int) -> "SortBatch":
        return cls(np.array([[start, stop]]), range(start, stop))

    @property
    def rows(self) -> int:
        return int((self.ranges[:, 1] - self.ranges[:, 0]).sum())


@dataclass(frozen=True)
class Sorted:
    """A batch on the device. Without a `permutation`, its one array is in order itself."""

    batch: SortBatch
    arrays: Sequence[Array]
    permutation: Array | None
    wanted: slice  # of the sorted records
    spare: Sequence[Array]  # as long as `arrays`, and free until the first step of a `Consume`


# It may do all its work at once, or yield steps that are taken while the next batch streams in.
Consume = Callable[[Sorted], Iterable[None]]


class _RunRows(NamedTuple):
    source: Source
    start: int
    stop: int


def sort_batches(
    runs: Sequence[Records], batches: Sequence[SortBatch], consume: Consume, space: Workspace
) -> None:
    kernels, work, records = sort_kernels(space.device), space.arrays["work"], runs[0]
    side, other = "front", "back"

    def arrays_on(side: str, rows: int) -> list[Array]:
        return [space.arrays[f"{side} {index}"][:rows] for index in range(len(records.arrays))]

    leaving: Iterable[None] = ()
    for done, batch in enumerate(batches):
        arrays = arrays_on(side, batch.rows)
        arriving = _load(runs, batch, arrays, space)
        for _ in leaving:
            pass
        for loaded, transfer in enumerate(arriving):
            space.pipeline.wait([transfer])
            space.progress((done + loaded / len(arriving) / 2) / len(batches))

        if records.alone:
            (spare,) = arrays_on(other, batch.rows)
            result = kernels.sort_values(arrays[0], spare, records.keys[0].descending, work)
            permutation, moved, arrays = None, result is spare, [result]
        else:
            keys = [(arrays[key.array], key.descending) for key in records.keys]
            permutation, moved = kernels.order(keys, work), False
        side, other = (side, other) if moved else (other, side)
        wanted = slice(batch.skip, batch.skip + len(batch.output))
        leaving = consume(Sorted(batch, arrays, permutation, wanted, arrays_on(side, batch.rows)))
    for _ in leaving:
        pass
    space.pipeline.drain()


def _load(
    runs: Sequence[Records], batch: SortBatch, arrays: Sequence[Array], space: Workspace
) -> list[Transfer]:
    """Start to fill each array with the batch's rows of every run, end to end."""
    piece = space.buffers.inbound.size // max(array.itemsize for array in arrays)
    loads = []
    for index, array in enumerate(arrays):
        own, filled = zip(runs, batch.ranges.tolist(), strict=True), 0
        stretches = [_RunRows(run.arrays[index], start, stop) for run, (start, stop) in own]
        for parts, rows in _packed(stretches, piece):
            loads.append((partial(_fill, parts), array[filled : filled + rows]))
            filled += rows
    return space.pipeline.load(loads)


def _packed(stretches: Sequence[_RunRows], piece: int) -> Iterator[tuple[list[_RunRows], int]]:
    """Cut the stretches along their sources' grain, and pack short ones together."""
    parts, rows = list[_RunRows](), 0
    for source, first, last in stretches:
        for start, stop in spans(first, last, whole_grains(piece, source.grain[0])):
            if rows + stop - start > piece:
                yield parts, rows
                parts, rows = [], 0
            parts.append(_RunRows(source, start, stop))
            rows += stop - start
    if rows:
        yield parts, rows


def _fill(parts: Sequence[_RunRows], out: np.ndarray) -> None:
    for source, start, stop in parts:
        source.read(out[: stop - start], start)
        out = out[stop - start :]
