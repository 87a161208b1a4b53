"""Reading a merge's fences from its runs, and making its batches of them.

Fences are read without their chunks' checksums, which the merge is about to check. Runs that
are `doubtful` are checked here, since fences that are out of order would make no sense.
"""

from collections.abc import Sequence

import numpy as np

from ...chunked.arrays import Source, unchecked
from ...clusters.executor import Workspace
from . import _cpu
from ._batches import SortBatch
from ._cuts import cut_by_rank
from ._plan import Merge, work_bytes
from ._records import Records

_NEAR = 4096  # rows that are cheaper to read through than to seek over


def cut_merge(
    runs: Sequence[Records], merge: Merge, doubtful: bool, space: Workspace
) -> list[SortBatch]:
    def fences(run: Records, array: int) -> np.ndarray:
        source = run.arrays[array] if doubtful else unchecked(run.arrays[array])
        return _pick(source, np.arange(merge.step - 1, run.rows, merge.step))

    keys = []
    for key in runs[0].keys:
        space.progress(len(keys) / len(runs[0].keys) / 2)
        keys.append((np.concatenate([fences(run, key.array) for run in runs]), key.descending))
    work = np.empty(work_bytes("cpu", len(keys[0][0]), alone=False), np.uint8)
    space.progress(0.5, holding=work.nbytes)
    order = _cpu.order(keys, work)
    return cut_by_rank([run.rows for run in runs], merge.step, merge.batch_rows, order)


def _pick(source: Source, rows: np.ndarray) -> np.ndarray:
    """The values in some rows, which ascend."""
    out, done = np.empty(len(rows), source.dtype), 0
    while done < len(rows):
        first = int(rows[done])
        near = slice(done, done := int(np.searchsorted(rows, first + _NEAR, "right")))
        source.read(band := np.empty(rows[done - 1] + 1 - first, source.dtype), first)
        out[near] = band[rows[near] - first]
    return out
