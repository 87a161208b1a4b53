"""Cutting the merge by output rank, from fences alone.

A run's fences are the last keys of its blocks of `step` rows. Once all fences are in order, those
up to any one of them bound its rank to within a block for each run. So for any range of ranks we
know a slice of each run that holds it, with at most two blocks to spare, and exactly how many
records come before the slices. Sorting the slices and dropping the spare ends gives the exact
range. Ties go by run and position, so repeated keys are no different from distinct ones.

At least one spare record comes before each range but the first, so that a batch can tell whether
its first key repeats the last batch's.
"""

import numpy as np

from ...chunked._sources import spans
from ._batches import Batch
from ._plan import SortPlan


def merge_batches(plan: SortPlan, fence_order: np.ndarray) -> list[Batch]:
    """`fence_order` is the stable permutation that sorts all runs' fences, laid end to end."""
    step, runs = plan.fence_step, plan.runs
    outputs = np.array(list(spans(0, plan.rows, plan.batch_rows)), np.int64)
    surely_before = np.maximum(0, (outputs[:, 0] - 1 - runs * (step - 1)) // step)
    surely_enough = -(-outputs[:, 1] // step)
    low, high = (
        _fences_by_run(fence_order, counts, plan.run_rows // step, runs)
        for counts in (surely_before, surely_enough)
    )
    starts = np.arange(runs, dtype=np.int64) * plan.run_rows
    ends = np.minimum(starts + plan.run_rows, plan.rows)
    ranges = np.stack([starts + low * step, np.minimum(starts + (high + 1) * step, ends)], axis=-1)
    return [
        Batch(slices, range(start, stop), start - int(before.sum()) * step)
        for slices, (start, stop), before in zip(ranges, outputs.tolist(), low, strict=True)
    ]


def _fences_by_run(order: np.ndarray, counts: np.ndarray, per_run: int, runs: int) -> np.ndarray:
    """For each count, in ascending order: how many of that many first fences each run has."""
    between = np.split(order, counts)[:-1]
    return np.cumsum([np.bincount(part // per_run, minlength=runs) for part in between], axis=0)
