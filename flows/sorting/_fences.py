"""Reading a merge's fences from its runs, and making its batches of them.

Fences are read without their chunks' checksums, which the merge is about to check. Runs that
are `doubtful` are checked here, since fences that are out of order would make no sense.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...chunked.arrays import Source, spans, unchecked
from ...clusters.executor import Workspace
from . import _cpu
from ._batches import SortBatch
from ._cuts import cut_by_fence, cut_by_rank
from ._plan import Merge, work_bytes
from ._records import Records, Text, Texts

_NEAR = 4096  # rows that are cheaper to read through than to seek over


def cut_merge(
    runs: Sequence[Records], merge: Merge, doubtful: bool, space: Workspace
) -> list[SortBatch]:
    if not doubtful:
        runs = [replace(run, arrays=tuple(map(_unchecked, run.arrays))) for run in runs]
    even, ends, text = runs[0].even, [], []
    for run in runs:
        space.progress(len(ends) / len(runs) / 2)
        own = np.arange(merge.step, run.rows + 1, merge.step)
        ends.append(
            own if even else np.unique(np.r_[own, _text_ends(run, merge.text_step), run.rows])
        )
        if not even:
            none = np.zeros(len(ends[-1]), np.int64)
            text.append(sum((_pick(each.offsets, ends[-1]) for each in run.texts.values()), none))

    keys = [(_fences(runs, key.array, ends), key.descending) for key in runs[0].keys]
    work = np.empty(work_bytes("cpu", sum(map(len, ends)), alone=False), np.uint8)
    space.progress(0.5, holding=work.nbytes)
    order = _cpu.order(keys, work)
    if even:
        return cut_by_rank([run.rows for run in runs], merge.step, merge.batch_rows, order)
    return cut_by_fence(ends, text, merge.batch_rows, merge.batch_text, order)


def _unchecked(array: Source | Text) -> Source | Text:
    if isinstance(array, Text):
        return Text(unchecked(array.offsets), unchecked(array.values))
    return unchecked(array)


def _text_ends(run: Records, step: int) -> np.ndarray:
    """After each row with which the run's text passes a multiple of `step` bytes."""
    found = [np.empty(0, np.int64)]
    for start, stop in spans(0, run.rows if run.text_bytes >= step else 0, _NEAR):
        rows = np.arange(start, stop + 1)
        totals = np.sum([_pick(text.offsets, rows) for text in run.texts.values()], axis=0)
        found.append(start + 1 + np.flatnonzero(np.diff(totals // step)))
    return np.concatenate(found)


def _fences(runs: Sequence[Records], index: int, ends: Sequence[np.ndarray]) -> Any:
    arrays: list[tuple[Any, np.ndarray]] = [
        (run.arrays[index], own - 1) for run, own in zip(runs, ends, strict=True)
    ]
    if not isinstance(runs[0].arrays[index], Text):
        return np.concatenate([_pick(array, rows) for array, rows in arrays])
    bounds = [(_pick(text.offsets, rows), _pick(text.offsets, rows + 1)) for text, rows in arrays]
    offsets = np.concatenate([[0], *(stops - starts for starts, stops in bounds)]).cumsum()
    values, filled = np.empty(offsets[-1], np.uint8), 0
    for (text, _), (starts, stops) in zip(arrays, bounds, strict=True):
        for start, stop in zip(starts, stops, strict=True):
            text.values.read(values[filled : (filled := filled + stop - start)], int(start))
    return Texts(offsets, values)


def _pick(source: Source, rows: np.ndarray) -> np.ndarray:
    """The values in some rows, which ascend."""
    out, done = np.empty(len(rows), source.dtype), 0
    while done < len(rows):
        first = int(rows[done])
        near = slice(done, done := int(np.searchsorted(rows, first + _NEAR, "right")))
        source.read(band := np.empty(rows[done - 1] + 1 - first, source.dtype), first)
        out[near] = band[rows[near] - first]
    return out
