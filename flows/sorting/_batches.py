"""Sorting batches on a worker's device. Runs, the merge and graph import all come through here.

A batch is sorted between two sets of buffers. Afterwards one set is free, so the next batch streams
into it while the sorted one streams out.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...chunked._sources import Source, spans, whole_grains
from ...clusters._backend import Array
from ...clusters._pipeline import Load
from ...clusters._workspace import Workspace
from ._records import Records

Deliver = Callable[[np.ndarray, int], object]  # called in writer threads with values and their row


@dataclass(frozen=True)
class Batch:
    """Sort these rows, pass over the first `skip`, and deliver the next ones as rows `output`."""

    ranges: np.ndarray  # (start, stop) pairs
    output: range
    skip: int = 0

    @classmethod
    def in_place(cls, start: int, stop: int) -> "Batch":
        return cls(np.array([[start, stop]]), range(start, stop))

    @property
    def rows(self) -> int:
        return int((self.ranges[:, 1] - self.ranges[:, 0]).sum())


@dataclass(frozen=True)
class Sorted:
    """A batch on the device. Without a `permutation`, its one array is in order itself."""

    batch: Batch
    arrays: Sequence[Array]
    permutation: Array | None
    spare: Sequence[Array]  # as long as `arrays`, and free until the first step of a `Consume`


# It may do all its work at once, or yield steps that are taken while the next batch streams in.
Consume = Callable[[Sorted], Iterable[None]]


def sort_batches(
    records: Records, batches: Sequence[Batch], piece: int, consume: Consume, space: Workspace
) -> None:
    kernels, work = space.kernels(__package__), space.arrays["work"]
    front, back = (
        [space.arrays[f"{side} {index}"] for index in range(len(records.arrays))]
        for side in ("front", "back")
    )
    arriving = space.pipeline.feed(
        load
        for batch in batches
        for source in records.arrays
        for load in _loads(source, batch, piece)
    )
    leaving: Iterator[None] = iter(())
    for done, batch in enumerate(batches):
        rows = batch.rows
        arrays = [array[:rows] for array in front]
        for index, array in enumerate(arrays):
            filled = 0
            while filled < rows:
                values = next(arriving)
                array[filled : filled + len(values)] = values
                filled += len(values)
                next(leaving, None)
                space.progress((done + (index + filled / rows) / len(arrays) / 2) / len(batches))
        for _ in leaving:
            pass

        if len(arrays) == 1:
            result = kernels.sort_values(
                arrays[0], back[0][:rows], records.keys[0].descending, work
            )
            permutation, in_front, arrays = None, result is arrays[0], [result]
        else:
            keys = [(arrays[key.array], key.descending) for key in records.keys]
            permutation, in_front = kernels.order(keys, work), True
        if in_front:
            front, back = back, front
        leaving = iter(consume(Sorted(batch, arrays, permutation, [a[:rows] for a in front])))
    next(arriving, None)  # ends the feed, which frees the last piece's slot
    for _ in leaving:
        pass
    space.pipeline.drain()


def emit_pieces(
    deliver: Mapping[int, Deliver], piece: int, space: Workspace, done: Sorted
) -> Iterator[None]:
    """A `Consume`: each array that has a function in `deliver` goes to it, a piece at each step."""
    batch, arrays, permutation = done.batch, done.arrays, done.permutation
    kernels = space.kernels(__package__)
    move = batch.skip - batch.output.start
    for start, stop in spans(batch.output.start, batch.output.stop, piece):
        for index, function in deliver.items():
            write = partial(_call, function, start)
            with space.pipeline.emit((stop - start,), arrays[index].dtype, write) as out:
                if permutation is None:
                    out[...] = arrays[index][start + move : stop + move]
                else:
                    kernels.gather(arrays[index], permutation[start + move : stop + move], out)
            yield


def _call(function: Deliver, row: int, values: np.ndarray) -> None:
    function(values, row)


def _loads(source: Source, batch: Batch, piece: int) -> Iterator[Load]:
    """Cut the batch's ranges along the source's grain, and pack short ones together."""
    step = whole_grains(piece, source.grain[0])
    parts: list[tuple[int, int]] = []
    rows = 0
    for first, last in batch.ranges.tolist():
        for start, stop in spans(first, last, step):
            if rows + stop - start > piece:
                yield Load((rows,), source.dtype, partial(_fill, source, parts))
                parts, rows = [], 0
            parts.append((start, stop))
            rows += stop - start
    if rows:
        yield Load((rows,), source.dtype, partial(_fill, source, parts))


def _fill(source: Source, parts: Sequence[tuple[int, int]], out: np.ndarray) -> None:
    for start, stop in parts:
        source.read(out[: stop - start], start)
        out = out[stop - start :]
