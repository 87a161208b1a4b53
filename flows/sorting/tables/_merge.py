"""Merging runs: each thread sorts the slices that make one range, and passes it on."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa

from ....chunked.formats import in_order
from ._blocks import Block, Run, StoredBlock
from ._cuts import BlockRows, MergeShare, Slices, ranges, share_out, windows
from ._plan import TableSortPlan
from ._recipe import Scale
from ._sorter import BatchSorter


def ranges_of(sorter: BatchSorter, share: MergeShare, before: float = 0) -> Iterator[Slices]:
    """The share's ranges in order. So much of the task's work came `before` them."""
    plan, collapses, done = sorter.plan, sorter.recipe.collapses, 0
    fraction_per_byte = (1 - before) / max(1, share.weight)
    scale = Scale(sorter.recipe.keyed_schema)

    def load(block: Block) -> BlockRows:
        return BlockRows.of(sorter.files.load(block), scale)

    for window in windows(share, load, plan.window_bytes, collapses):
        for slices, weight in ranges(window, plan.range_bytes, collapses):
            sorter.space.progress(before + done * fraction_per_byte)
            sorter.space.gauges.count("compute", weight)
            done += weight
            yield slices


def result_batches(
    sorter: BatchSorter, share: MergeShare, before: float = 0
) -> Iterator[pa.RecordBatch]:
    """The share's rows of the result, up to any limit."""
    left = sorter.recipe.limit
    finished = partial(sorter.recipe.finished, order_keys=sorter.order_keys)
    for batch in in_order(finished, ranges_of(sorter, share, before), sorter.plan.encoding.threads):
        yield batch[:left]
        if left is not None and (left := left - len(batch)) <= 0:
            return


def groups_to_merge(runs: Sequence[Run], plan: TableSortPlan) -> list[list[Run]]:
    """Neighbouring runs, in groups that one merge can take: it holds a block of each."""
    groups, total = [list[Run]()], 0
    for run in runs:
        largest = max((block.weight for block in run if isinstance(block, StoredBlock)), default=0)
        if total + largest > plan.window_bytes and len(groups[-1]) > 1:
            groups.append([])
            total = 0
        groups[-1].append(run)
        total += largest
    return groups


def merge_into_run(sorter: BatchSorter, runs: Sequence[Run]) -> Run:
    def merged(slices: Slices) -> Run:
        return sorter.files.store(sorter.recipe.merged(slices, sorter.order_keys))

    (share,) = share_out(runs, 1)
    parts = in_order(merged, ranges_of(sorter, share), sorter.plan.encoding.threads)
    return [block for part in parts for block in part]
