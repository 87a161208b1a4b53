"""Sorting records: in one pass if they fit on a device, and otherwise as runs that are merged."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from ...chunked.arrays import spans
from ...chunked.fs import remove
from ...clusters.executor import Workspace
from ...clusters.memory import Budget, Buffers, Stage, shares
from ..core import Context
from ._batches import SortBatch, Sorted, sort_batches
from ._fences import cut_merge
from ._output import Cursor, SortOutput, close, cursor_at, emit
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


def sort_records(context: Context, records: Records, folder: Path, kept: int) -> list[Any]:
    """Plan and run a sort. Returns the first `kept` arrays in order, written under `folder`."""
    plan = context.admit(partial(plan_sort, records, records.nbytes))
    paths = {index: folder / str(index) for index in range(kept)}
    arrays = sort_into(context, records, plan, SortOutput.at(paths, records, plan, records.rows))
    return [arrays[index] for index in range(kept)]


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
    return _sort_through(context, records, plan, partial(consumer.consume, plan))


class _ConsumedSort(NamedTuple, Generic[T]):
    plan: SortPlan
    consumer: Consumer[T]
    stages: tuple[Stage, ...]


def sort_into(
    context: Context, records: Records, plan: SortPlan, output: SortOutput
) -> dict[int, Any]:
    """Write each array that has a target, in the records' order, and return them."""
    ends = _sort_through(context, records, plan, partial(_write_batches, output, plan.piece))
    end = ends[-1] if ends else Cursor()
    if plan.stitching is None:
        return close(output, end, None)
    return context.run(plan.stitching, [partial(close, output, end)])[0]


def _sort_through(
    context: Context,
    records: Records,
    plan: SortPlan,
    finish: Callable[[Sequence[Records], Sequence[SortBatch], Workspace], T],
) -> list[T]:
    """Run all but the last stage, and have `finish` sort each of that one's shares of batches."""
    context.start()
    runs, folder = [records], context.scratch / context.journal.next_name("runs")
    stretches = list(spans(0, records.rows, plan.run_rows))
    batches = [SortBatch.in_place(*span) for span in stretches]
    if plan.merges:
        units = [
            partial(_make_runs, records, plan, range(share[0][0], share[-1][1]), folder / "0")
            for share in shares(stretches, plan.first.units)
        ]
        runs = [run for share in context.run(plan.first, units) for run in share]
        *earlier, last = plan.merges
        for level, merge in enumerate(earlier):
            if len(runs) > last.fan_in:  # with text, there may be fewer than were planned for
                runs = _merge_groups(context, runs, plan, merge, folder / str(level + 1))
                remove(folder / str(level))  # now, so that no more than two levels are there
        (batches,) = context.run(last.cutting, [partial(cut_merge, runs, last, context.disturbed)])

    dealt = [share for share in shares(batches, plan.last.units) if share]
    units = [partial(finish, runs, share) for share in dealt]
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
    records: Records, plan: SortPlan, rows: range, folder: Path, space: Workspace
) -> list[Records]:
    written: list[tuple[SortOutput, Cursor]] = []

    def write(done: Sorted) -> Iterator[None]:
        output = _run_at(folder / str(done.batch.output.start), records, plan, done.batch.rows)
        written.append((output, Cursor()))
        return emit(records, *written[-1], plan.piece, space, done)

    sort_batches([records], list(_cut_runs(records, plan, rows)), write, space)
    return [_as_run(records, close(*each, space)) for each in written]


def _cut_runs(records: Records, plan: SortPlan, rows: range) -> Iterator[SortBatch]:
    def text_before(row: int) -> int:
        return sum(text.start_of(row) for text in records.texts.values())

    start = rows.start
    while start < rows.stop:
        stops = range(start + 1, min(start + plan.run_rows, rows.stop) + 1)
        room = text_before(start) + plan.sorter.text_capacity
        yield SortBatch.in_place(start, start := start + bisect_right(stops, room, key=text_before))


def _merge_into_run(
    runs: Sequence[Records],
    batches: Sequence[SortBatch],
    plan: SortPlan,
    path: Path,
    space: Workspace,
) -> Records:
    output = _run_at(path, runs[0], plan, sum(run.rows for run in runs))
    end = _write_batches(output, plan.piece, runs, batches, space)
    return _as_run(runs[0], close(output, end, space))


def _write_batches(
    output: SortOutput,
    piece: int,
    runs: Sequence[Records],
    batches: Sequence[SortBatch],
    space: Workspace,
) -> Cursor:
    """Returns where the batches end."""
    cursors: list[Cursor] = []

    def write(done: Sorted) -> Iterator[None]:
        cursors[:] = cursors or [cursor_at(done, space)]
        return emit(runs[0], output, cursors[0], piece, space, done)

    sort_batches(runs, batches, write, space)
    return cursors[0]


def _run_at(path: Path, records: Records, plan: SortPlan, rows: int) -> SortOutput:
    paths = {index: path / str(index) / "values" for index in range(len(records.arrays))}
    return SortOutput.at(paths, records, plan, rows)


def _as_run(records: Records, arrays: Mapping[int, Any]) -> Records:
    return replace(records, arrays=tuple(arrays[index] for index in range(len(arrays))), held=0)
