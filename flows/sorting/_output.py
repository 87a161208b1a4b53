"""Sending sorted batches from the device to their arrays, a chunk at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ...chunked.arrays import Source, Stitched, spans
from ...clusters.device import Array
from ...clusters.executor import Workspace
from ._batches import Sorted
from ._kernels import sort_kernels
from ._plan import SortPlan, block_rows
from ._records import Records, Text, Texts
from ._unique import Totals, collapse


class Target(Protocol):
    """Where one array goes. Threads of any worker may write its stretches, in any order."""

    def write(self, values: np.ndarray, position: int) -> None: ...

    def close(self, length: int, room: np.ndarray) -> Any: ...


COMPRESSED_CHUNK = 1 << 20  # bytes: any read decodes a whole one


@dataclass(frozen=True)
class SortOutput:
    """The targets of some of the arrays. A text's is its offsets', with its bytes' beside it."""

    arrays: Mapping[int, Target]
    texts: Mapping[int, Target]

    @classmethod
    def at(
        cls,
        paths: Mapping[int, Path],
        records: Records,
        plan: SortPlan,
        rows: int,
        compress: bool = False,
        **how: Any,
    ) -> "SortOutput":
        """A path is that of an array's values. `rows` is exact only if the records are even."""
        arrays, texts = {}, {}
        length = None if records.unique else rows
        for index, path in paths.items():
            if index in records.texts:
                nbytes = plan.sorter.buffers.outbound.size
                texts[index] = Stitched(path, np.dtype("uint8"), nbytes, None, **how)
                arrays[index] = Stitched(
                    path.with_name("offsets"), Text.dtype, plan.piece, None, **how
                )
            elif (dtype := records.arrays[index].dtype).kind in "iu" and compress:
                chunk = min(plan.piece, COMPRESSED_CHUNK // dtype.itemsize)
                arrays[index] = Stitched(path, dtype, chunk, length, compress=True, **how)
            else:
                arrays[index] = Stitched(path, dtype, plan.piece, length, **how)
        return cls(arrays, texts)


@dataclass
class Cursor:
    """The rows of an output, and the bytes of each text, before the next batch."""

    row: int = 0
    text: dict[int, int] = field(default_factory=dict)


def cursor_at(done: Sorted, space: Workspace) -> Cursor:
    """Where a merge's batch goes, unless records before it have been collapsed."""
    row, text = done.batch.output.start + done.wanted.start - done.batch.skip, {}
    for index, before in done.text_before.items():
        assert done.permutation is not None
        passed = done.permutation[: done.wanted.start]
        text[index] = int(_places(done.arrays[index], passed, before, space)[-1])
    return Cursor(row, text)


def emit(
    records: Records, output: SortOutput, cursor: Cursor, piece: int, space: Workspace, done: Sorted
) -> Iterator[None]:
    """Emit a piece at each step, and move the cursor on."""
    done = collapse(records, done, space) if records.unique else done
    kernels, order, wanted = sort_kernels(space.device), done.permutation, done.wanted
    first, cursor.row = cursor.row, cursor.row + wanted.stop - wanted.start

    def room(target: Target, start: int, stop: int, dtype: Any) -> Any:
        return space.pipeline.emit((stop - start,), dtype, partial(target.write, position=start))

    for start, stop in spans(first, cursor.row, piece):
        own = slice(start - first + wanted.start, stop - first + wanted.start)
        for index in output.arrays.keys() - output.texts.keys():
            values = done.arrays[index]
            with room(output.arrays[index], start, stop, records.arrays[index].dtype) as out:
                if isinstance(values, Totals):
                    np.subtract(values.before[1:][own], values.before[own], out=out)
                elif order is None:
                    out[...] = values[own]
                else:
                    kernels.gather(values, order[own], out)
            yield

    for index, target in output.texts.items() if first < cursor.row else ():
        assert order is not None
        before = cursor.text.get(index, 0)
        places = _places(done.arrays[index], order[wanted], before, space)
        cursor.text[index] = int(places[-1])
        for start, stop in spans(first + 1 if first else 0, cursor.row + 1, piece):
            with room(output.arrays[index], start, stop, places.dtype) as out:
                out[...] = places[start - first : stop - first]
            yield
        for start, stop in spans(before, cursor.text[index], space.buffers.outbound.size):
            with room(target, start, stop, "uint8") as out:
                kernels.gather_text(done.arrays[index], order[wanted], places, start, out)
            yield


def close(output: SortOutput, end: Cursor, space: Workspace | None) -> dict[int, Source | Text]:
    """The finished arrays. Even ones need no workspace."""
    jobs = [(target, end.row + (n in output.texts)) for n, target in output.arrays.items()]
    jobs += [(target, end.text.get(index, 0)) for index, target in output.texts.items()]
    if not end.row:
        for index in output.texts:
            output.arrays[index].write(np.zeros(1, np.int64), 0)

    def finish(job: tuple[Target, int], room: np.ndarray) -> Any:
        return job[0].close(job[1], room)

    closed = iter(
        list(space.pipeline.map(finish, jobs))
        if space
        else [finish(job, np.empty(0)) for job in jobs]
    )
    arrays = {index: next(closed) for index in output.arrays}
    return arrays | {index: Text(arrays[index], next(closed)) for index in output.texts}


def _places(texts: Texts, rows: Array, first: int, space: Workspace) -> Array:
    """Where these rows start, and the last one ends, if they are laid end to end from `first`."""
    places, xp = space.arrays["places"][: len(rows) + 1], space.backend.xp
    places[0] = first
    for start, stop in spans(0, len(rows), block_rows(len(space.arrays["places"]))):
        lengths = texts.offsets[1:][rows[start:stop]] - texts.offsets[rows[start:stop]]
        places[start + 1 : stop + 1] = xp.cumsum(lengths) + places[start]
    return places
