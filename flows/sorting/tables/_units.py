"""The tasks of a table's sort, and the outputs that the last ones write."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from operator import call
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from ....chunked.formats import in_order
from ....chunked.fs import remove
from ....clusters.executor import Workspace
from ._blocks import Run, paths_of
from ._cuts import MergeShare, Slices, share_out
from ._merge import groups_to_merge, merge_into_run, ranges_of, result_batches
from ._pieces import InputPiece
from ._plan import TableSortPlan
from ._recipe import Recipe
from ._resident import ResidentTable, sorted_on_card
from ._runs import make_runs
from ._sorter import BatchSorter
from ._store import StoreOutput


class MergedShare(NamedTuple):
    written: Any  # a target's part of the output, or a store's writer
    rows: int


class WholeSort(NamedTuple):
    merged: MergedShare
    runs: int
    merges: int


@dataclass(frozen=True)
class Units:
    """Each method is a unit of work, once it has all its arguments but the workspace."""

    recipe: Recipe
    plan: TableSortPlan
    folder: Path  # of the runs

    def sort_whole(self, pieces: Sequence[InputPiece], output: Any, space: Workspace) -> WholeSort:
        sorter = self._sorter(space)
        with sorter.with_cudf():
            if resident := sorted_on_card(sorter, pieces):
                return WholeSort(_write_resident(sorter, *resident, output), 1, 0)
            runs = make_runs(sorter, pieces, keep=True, part=0.5)
            made, merges = len(runs), int(len(runs) > 1)
            while len(groups := groups_to_merge(runs, self.plan)) > 1:
                runs, merges = [], merges + 1
                for group in groups:
                    runs.append(merge_into_run(sorter, group))
                    for path in paths_of(self.folder, chain(*group)):  # this task's own
                        remove(path)
            (share,) = share_out(runs, 1)
            return WholeSort(_write(sorter, share, output, 0, None, True, 0.5), made, merges)

    def make_runs(self, pieces: Sequence[InputPiece], space: Workspace) -> list[Run]:
        sorter = self._sorter(space)
        with sorter.with_cudf():
            return make_runs(sorter, pieces, keep=False)

    def merge_group(self, runs: Sequence[Run], space: Workspace) -> Run:
        return merge_into_run(self._sorter(space), runs)

    def merge_share(
        self, share: MergeShare, output: Any, number: int, writer: Any, last: bool, space: Workspace
    ) -> MergedShare:
        sorter = self._sorter(space)
        with sorter.with_cudf():
            return _write(sorter, share, output, number, writer, last, 0)

    def _sorter(self, space: Workspace) -> BatchSorter:
        return BatchSorter(self.recipe, self.plan, self.folder, space)


def _write_resident(
    sorter: BatchSorter, table: ResidentTable, rows: int, output: Any
) -> MergedShare:
    def ranges(format: Any = None) -> Iterator[Callable[[], Any]]:
        for stop, make in table.ranges(format):
            yield make
            sorter.space.progress(0.5 + 0.5 * stop / rows)

    if isinstance(output, StoreOutput):
        batches = in_order(call, ranges(), sorter.plan.encoding.threads)
        return MergedShare(output.write(batches, None, True), rows)
    with output.writer(0, sorter.plan.encoding, sorter.space) as writer:
        for make in ranges(output.format if output.takes_parquet else None):
            writer.write_later(make)
    return MergedShare(writer.written, rows)


def _write(
    sorter: BatchSorter,
    share: MergeShare,
    output: Any,
    number: int,
    earlier: Any,
    last: bool,
    before: float,
) -> MergedShare:
    lengths: list[int] = []

    def counted(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            lengths.append(len(batch))
            yield batch

    def finished(slices: Slices) -> pa.RecordBatch:
        batch = sorter.recipe.finished(slices, sorter.order_keys)
        slices.clear()  # so that their blocks can go
        lengths.append(len(batch))
        return batch

    def on_card(card: Any, several: list[Slices]) -> pa.Buffer | pa.Table:
        file = card.encoded(list(chain(*several)), output.format)
        if file is None:
            return pa.Table.from_batches(list(map(finished, several)))
        lengths.append(sum(map(len, chain(*several))))
        several.clear()
        return file

    if isinstance(output, StoreOutput):
        writer = output.write(counted(result_batches(sorter, share, before)), earlier, last)
        return MergedShare(writer, sum(lengths))
    with output.writer(number, sorter.plan.encoding, sorter.space) as writer:
        if sorter.recipe.limit is None:
            ranges, card = ranges_of(sorter, share, before), sorter.card
            for slices in ranges:
                if card and output.takes_parquet and (more := card.take_encoder()):
                    writer.write_later(partial(on_card, card, [slices, *islice(ranges, more - 1)]))
                else:
                    writer.write_later(partial(finished, slices))
        else:  # where the result ends is known only once the ranges before it are sorted
            for batch in counted(result_batches(sorter, share, before)):
                writer.write(batch)
    return MergedShare(writer.written, sum(lengths))
