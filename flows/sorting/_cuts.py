"""Cutting a merge into batches, from its runs' fences alone.

A run's fences are the last keys of its blocks. Once all fences are in order, those up to any one of
them bound its rank to within a block for each run. Ties go by run and position, so repeated keys
are no different from distinct ones.

Where rows have one size, the cuts are at exact ranks, and a batch owns whole chunks. For any range
of ranks we know a slice of each run that holds it, with at most two blocks to spare, and exactly
how many records come before the slices. Sorting the slices and dropping the spare ends gives the
range. At least one spare record comes before each range but the first, so that a batch can tell
whether its first key repeats the last batch's.

Where they have not, the cuts are at fences, so that bytes can be bounded too. A batch then finds
its two fences among its sorted records, and keeps what lies between.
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


def cut_by_fence(
    ends: Sequence[np.ndarray],
    text: Sequence[np.ndarray],
    batch_rows: int,
    batch_text: int,
    fence_order: np.ndarray,
) -> list[SortBatch]:
    """For each run: the rows and the bytes of text up to each block's end, the last included."""
    so_far = [
        np.concatenate([np.diff(each, prepend=0) for each in sizes])[fence_order].cumsum()
        for sizes in (ends, text)
    ]
    counts, spent = [], (0, 0)
    while not counts or counts[-1] < len(fence_order):
        limits = zip(so_far, spent, (batch_rows, batch_text), strict=True)
        counts.append(
            min(int(np.searchsorted(t, used + more, "right")) for t, used, more in limits)
        )
        spent = tuple(totals[counts[-1] - 1] for totals in so_far)

    blocks = np.array(list(map(len, ends)))
    firsts, rows = blocks.cumsum() - blocks, np.concatenate(ends)
    batches, starts, after = [], np.zeros(len(ends), np.int64), None
    for count, taken in zip(
        counts, _fences_by_run(fence_order, np.array(counts), blocks), strict=True
    ):
        ranges = np.stack([starts, rows[firsts + np.minimum(taken, blocks - 1)]], axis=1)
        places = (ranges[:, 1] - starts).cumsum() - ranges[:, 1]  # of each run's row 0, once loaded
        fence = int(fence_order[count - 1])
        run = int(np.searchsorted(firsts, fence, "right")) - 1
        between = after and int(places[after[0]]) + after[1], int(places[run] + rows[fence] - 1)
        batches.append(SortBatch(ranges, range(start := int(starts.sum()), start), 0, between))
        starts = np.where(taken > 0, rows[firsts + taken - 1], 0)
        starts[run] -= 1  # the next batch must find this fence too
        after = run, int(starts[run])
    return batches


def _fences_by_run(order: np.ndarray, counts: np.ndarray, fences: np.ndarray) -> np.ndarray:
    """For each count, in ascending order: how many of that many first fences each run has."""
    ends = fences.cumsum()
    between = (np.searchsorted(ends, part, "right") for part in np.split(order, counts)[:-1])
    return np.cumsum([np.bincount(runs, minlength=len(fences)) for runs in between], axis=0)
