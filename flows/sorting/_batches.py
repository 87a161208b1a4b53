"""Sorting batches on a worker's device. Runs, merges and graph import all come through here.

A batch is sorted between two sets of buffers. Afterwards one set is free, so the next batch streams
into it while the sorted one streams out.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from ...chunked.arrays import Source, spans, whole_grains
from ...clusters.device import Array, Load
from ...clusters.executor import Workspace
from ._kernels import sort_kernels
from ._plan import block_rows
from ._records import Records, Text, Texts


@dataclass(frozen=True)
class SortBatch:
    """Sort these rows, pass over the first `skip`, and deliver the next ones as rows `output`.

    With `between`, only those after one loaded record and up to another are delivered.
    """

    ranges: np.ndarray  # (start, stop) in each run
    output: range
    skip: int = 0
    between: tuple[int | None, int] | None = None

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
    arrays: Sequence[Any]  # each an array, or `Texts`
    permutation: Array | None
    wanted: slice  # of the sorted records
    spare: Sequence[Array]  # as long as `arrays`, and free until the first step of a `Consume`
    text_before: dict[int, int]  # each text's bytes that come before the ranges, in all the runs


# It may do all its work at once, or yield steps that are taken while the next batch streams in.
Consume = Callable[[Sorted], Iterable[None]]


class _Stretch(NamedTuple):
    source: Source
    start: int
    stop: int
    shift: int = 0  # to add to its values


def sort_batches(
    runs: Sequence[Records], batches: Sequence[SortBatch], consume: Consume, space: Workspace
) -> None:
    kernels, work, records = sort_kernels(space.device), space.arrays["work"], runs[0]
    # The readers are some batches ahead, and finding a batch's text takes reads of its own.
    layout = lru_cache(space.buffers.inbound.slots + 2)(lambda done: _layout(runs, batches[done]))
    widest = max(array.dtype.itemsize for array in records.arrays)
    arriving = space.pipeline.feed(
        load
        for done in range(len(batches))
        for name, _, stretches in layout(done)
        for load in _loads(stretches, space.buffers.inbound.size, 1 if name == "text" else widest)
    )
    side, other = "front", "back"
    leaving: Iterator[None] = iter(())
    for done, batch in enumerate(batches):
        for part, (name, start, stretches) in enumerate(layout(done)):
            array, filled = space.arrays[f"{side} {name}"][start:], 0
            length = sum(stretch.stop - stretch.start for stretch in stretches)
            while filled < length:
                values = next(arriving)
                array[filled : filled + len(values)] = values
                filled += len(values)
                next(leaving, None)
                loaded = (part + filled / length) / len(layout(done))
                space.progress((done + loaded / 2) / len(batches))
        for _ in leaving:
            pass

        rows, text_before = batch.rows, {}
        arrays = [space.arrays[f"{side} {n}"][:rows] for n in range(len(records.arrays))]
        bytes_of = (part for part in layout(done) if part[0] == "text")
        for index, (_, start, stretches) in zip(records.texts, bytes_of, strict=True):
            offsets = space.arrays[f"{side} {index}"][: rows + 1]
            offsets[0], text_before[index] = start, sum(each.start for each in stretches)
            arrays[index] = Texts(offsets, space.arrays[f"{side} text"])
        if records.alone:
            spare = space.arrays[f"{other} 0"][:rows]
            result = kernels.sort_values(arrays[0], spare, records.keys[0].descending, work)
            permutation, moved, arrays = None, result is spare, [result]
        else:
            keys = [(arrays[key.array], key.descending) for key in records.keys]
            permutation, moved = kernels.order(keys, work), False
        side, other = (side, other) if moved else (other, side)
        free = [space.arrays[f"{side} {n}"][:rows] for n in range(len(arrays))]
        wanted = _wanted(batch, permutation)
        leaving = iter(consume(Sorted(batch, arrays, permutation, wanted, free, text_before)))
    next(arriving, None)  # ends the feed, which frees the last piece's slot
    for _ in leaving:
        pass
    space.pipeline.drain()


def _layout(
    runs: Sequence[Records], batch: SortBatch
) -> list[tuple[int | str, int, list[_Stretch]]]:
    """What to load: a buffer's name, where in it to start, and the stretches to put there."""
    parts, filled = [], 0
    for index in range(len(runs[0].arrays)):
        arrays: list[Any] = [run.arrays[index] for run in runs]
        own = list(zip(arrays, *batch.ranges.T.tolist(), strict=True))
        if not isinstance(arrays[0], Text):
            parts.append((index, 0, [_Stretch(*each) for each in own]))
            continue
        offsets, values, first = [], [], filled
        for text, start, stop in own:
            low, high = text.start_of(start), text.start_of(stop)
            offsets.append(_Stretch(text.offsets, start + 1, stop + 1, filled - low))
            values.append(_Stretch(text.values, low, high))
            filled += high - low
        parts += [(index, 1, offsets), ("text", first, values)]
    return parts


def _wanted(batch: SortBatch, permutation: Any) -> slice:
    if batch.between is None:
        return slice(batch.skip, batch.skip + len(batch.output))
    blocks = list(spans(0, len(permutation), block_rows(len(permutation))))

    def after(record: int, blocks: list[tuple[int, int]]) -> int:
        found = (
            (start, (permutation[start:stop] == record).nonzero()[0]) for start, stop in blocks
        )
        return next(start + int(there[0]) + 1 for start, there in found if len(there))

    first, last = batch.between  # each is near its own end
    return slice(0 if first is None else after(first, blocks), after(last, blocks[::-1]))


def _loads(stretches: Sequence[_Stretch], nbytes: int, itemsize: int) -> Iterator[Load]:
    """Cut the stretches along their sources' grain, and pack short ones together."""
    parts: list[_Stretch] = []
    rows, piece, dtype = 0, nbytes // itemsize, stretches[0].source.dtype
    for source, first, last, shift in stretches:
        for start, stop in spans(first, last, whole_grains(piece, source.grain[0])):
            if rows + stop - start > piece:
                yield Load((rows,), dtype, partial(_fill, parts))
                parts, rows = [], 0
            parts.append(_Stretch(source, start, stop, shift))
            rows += stop - start
    if rows:
        yield Load((rows,), dtype, partial(_fill, parts))


def _fill(parts: Sequence[_Stretch], out: np.ndarray) -> None:
    for source, start, stop, shift in parts:
        source.read(own := out[: stop - start], start)
        if shift:
            own += shift
        out = out[stop - start :]
