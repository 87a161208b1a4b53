"""Sorting records: in one pass if they fit on a device, and otherwise as runs that are merged."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Generic, NamedTuple, Protocol, TypeVar

from ...chunked.arrays import ChunkedArray, spans
from ...chunked.fs import remove
from ...clusters.executor import Workspace
from ...clusters.memory import Budget, Buffers, Stage, shares
from ..core import Context
from ._batches import SortBatch, Sorted, sort_batches
from ._fences import cut_merge
from ._output import Target, finished, new_arrays, targets_of, write_sorted
from ._plan import Merge, SortPlan, plan_sort
from ._reclaimer import ChunkReclaimer
from ._records import Records

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Consumer(Protocol[T_co]):
    """Takes sorted batches while they are still on the device, in place of their being written."""

    def reserve(self, buffers: Buffers) -> Buffers:
        """The last stage's buffers, with those that `consume` needs."""
        ...

    def consume(
        self,
        plan: SortPlan,
        runs: Sequence[Records],
        batches: Sequence[SortBatch],
        space: Workspace,
    ) -> T_co:
        """One unit, which passes its share of the batches to `sort_batches`."""
        ...


def sort_records(context: Context, records: Records, folder: Path, kept: int) -> list[ChunkedArray]:
    """Plan and run a sort. Returns the first `kept` arrays in order, written under `folder`."""
    plan = context.admit(partial(plan_sort, records, records.nbytes))
    paths = {index: folder / str(index) for index in range(kept)}
    arrays = new_arrays(paths, records, plan.piece, records.rows)
    sort_into(context, records, plan, targets_of(arrays))
    return finished(arrays)


def sort_and_consume(
    context: Context, records: Records, written: int, consumer_for: Callable[[Budget], Consumer[T]]
) -> list[T]:
    """Plan and run a sort that ends in a consumer, which writes about `written` bytes.

    Returns the values of its units, in the order of their records.
    """

    def planner(budget: Budget) -> _ConsumedSort[T] | None:
        consumer = consumer_for(budget)
        plan = plan_sort(records, written, budget, consumer.reserve)
        return plan and _ConsumedSort(plan, consumer, plan.stages)

    plan, consumer, _ = context.admit(planner)
    return sort_through(context, records, plan, lambda _: partial(consumer.consume, plan))


class _ConsumedSort(NamedTuple, Generic[T]):
    plan: SortPlan
    consumer: Consumer[T]
    stages: tuple[Stage, ...]


def sort_into(
    context: Context, records: Records, plan: SortPlan, targets: Mapping[int, Target]
) -> None:
    """Write each array that has a target, in the records' order."""
    sort_through(context, records, plan, lambda _: partial(_write_batches, targets, plan.piece))


def sort_through(
    context: Context,
    records: Records,
    plan: SortPlan,
    last_unit: Callable[[int], Callable[[Sequence[Records], Sequence[SortBatch], Workspace], T]],
) -> list[T]:
    """Run all but the last stage, and have `last_unit(n)` sort that one's nth share of batches."""
    context.start()
    runs, folder = [records], context.scratch / context.journal.next_name("runs")
    batches = [SortBatch.in_place(*span) for span in spans(0, records.rows, plan.run_rows)]
    if plan.merges:
        units = [
            partial(_make_runs, records, plan, share, folder / "0")
            for share in shares(batches, plan.first.units)
        ]
        runs = [run for share in context.run(plan.first, units) for run in share]
        *earlier, last = plan.merges
        for level, merge in enumerate(earlier):
            runs = _merge_groups(context, runs, plan, merge, folder / str(level + 1))
            remove(folder / str(level))  # now, so that no more than two levels are there
        (batches,) = context.run(last.cutting, [partial(cut_merge, runs, last, context.disturbed)])

    dealt = [share for share in shares(batches, plan.last.units) if share]
    units = [partial(last_unit(number), runs, share) for number, share in enumerate(dealt)]
    if not plan.merges:
        return context.run(plan.last, units)
    results = context.run(
        plan.last, units, after=ChunkReclaimer(context.sweeper, runs, dealt).after
    )
    context.sweeper.discard([folder])
    return results


def _merge_groups(
    context: Context, runs: Sequence[Records], plan: SortPlan, merge: Merge, folder: Path
) -> list[Records]:
    groups = [runs[start:stop] for start, stop in spans(0, len(runs), merge.fan_in)]
    cutters = [partial(cut_merge, group, merge, context.disturbed) for group in groups]
    cuts = context.run(merge.cutting, cutters)
    units = [
        partial(_merge_into_run, group, batches, plan, folder / str(number))
        for number, (group, batches) in enumerate(zip(groups, cuts, strict=True))
    ]
    return context.run(merge.merging, units)


def _make_runs(
    records: Records, plan: SortPlan, batches: Sequence[SortBatch], folder: Path, space: Workspace
) -> list[Records]:
    runs: list[dict[int, ChunkedArray]] = []

    def write(done: Sorted) -> Iterator[None]:
        runs.append(_new_run(folder / str(done.batch.output.start), records, plan, done.batch.rows))
        return write_sorted(targets_of(runs[-1]), 0, plan.piece, space, done)

    sort_batches([records], batches, write, space)
    return [Records(tuple(finished(run)), records.keys) for run in runs]


def _merge_into_run(
    runs: Sequence[Records],
    batches: Sequence[SortBatch],
    plan: SortPlan,
    path: Path,
    space: Workspace,
) -> Records:
    arrays = _new_run(path, runs[0], plan, sum(run.rows for run in runs))
    _write_batches(targets_of(arrays), plan.piece, runs, batches, space)
    return Records(tuple(finished(arrays)), runs[0].keys)


def _write_batches(
    targets: Mapping[int, Target],
    piece: int,
    runs: Sequence[Records],
    batches: Sequence[SortBatch],
    space: Workspace,
) -> None:
    def write(done: Sorted) -> Iterable[None]:
        return write_sorted(targets, done.batch.output.start, piece, space, done)

    sort_batches(runs, batches, write, space)


def _new_run(path: Path, records: Records, plan: SortPlan, rows: int) -> dict[int, ChunkedArray]:
    paths = {index: path / str(index) for index in range(len(records.arrays))}
    return new_arrays(paths, records, plan.piece, rows)
