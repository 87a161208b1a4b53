"""Cutting a merge into batches, from its runs' fences alone.

A run's fences are the last keys of its blocks. Once all fences are in order, those up to any one of
them bound its rank to within a block for each run. Ties go by run and position, so repeated keys
are no different from distinct ones.

The cuts are at exact ranks, so that a batch owns whole chunks of the output. For any range
of ranks we know a slice of each run that holds it, with at most two blocks to spare, and exactly
how many records come before the slices. Sorting the slices and dropping the spare ends gives the
range. At least one spare record comes before each range but the first, so that a batch can tell
whether its first key repeats the last batch's.
"""

from collections.abc import Sequence

import numpy as np

from ...chunked.arrays import spans
from ._batches import SortBatch


def cut_by_rank(
    lengths: Sequence[int], step: int, batch_rows: int, fence_order: np.ndarray
) -> list[SortBatch]:
    """`fence_order` is the stable permutation that sorts all runs' fences, laid end to end."""
    runs, ends = len(lengths), np.array(lengths, np.int64)
    outputs = np.array(list(spans(0, sum(lengths), batch_rows)), np.int64)
    surely_before = np.maximum(0, (outputs[:, 0] - 1 - runs * (step - 1)) // step)
    surely_enough = -(-outputs[:, 1] // step)
    low, high = (
        _fences_by_run(fence_order, counts, ends // step)
        for counts in (surely_before, surely_enough)
    )
    ranges = np.stack([low * step, np.minimum((high + 1) * step, ends)], axis=-1)
    return [
        SortBatch(slices, range(start, stop), start - int(slices[:, 0].sum()))
        for slices, (start, stop) in zip(ranges, outputs.tolist(), strict=True)
    ]


def _fences_by_run(order: np.ndarray, counts: np.ndarray, fences: np.ndarray) -> np.ndarray:
    """For each count, in ascending order: how many of that many first fences each run has."""
    ends = fences.cumsum()
    between = (np.searchsorted(ends, part, "right") for part in np.split(order, counts)[:-1])
    return np.cumsum([np.bincount(runs, minlength=len(fences)) for runs in between], axis=0)
