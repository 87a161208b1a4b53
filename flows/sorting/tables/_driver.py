"""Sorting a table into the job's result: the stages, and what is left to commit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain
from typing import Any, TypeVar

import pyarrow as pa

from ....chunked.columns import is_number, is_text, value_type
from ....chunked.formats import Dataset, Stream, decoded_on_card, exact_on_card, parsed_on_card
from ....chunked.formats.text import COMPRESSIONS
from ....chunked.fs import PARTS
from ....clusters.memory import Budget, shares
from ...core import Context, Extent, Input
from ...io import finish_target, table_target, wants_cudf
from ._blocks import Run, paths_of
from ._columns import InputColumns
from ._cuts import MergeShare, share_out
from ._merge import groups_to_merge
from ._pieces import InputPiece, StartAgain
from ._plan import TableSortPlan, plan_table_sort
from ._recipe import ROW_BYTES, Recipe
from ._request import STORED, Request, SortOutcome
from ._size import TableSize
from ._store import StoreOutput
from ._types import is_flat
from ._units import MergedShare, Units

T = TypeVar("T")

_LONG_PIECE = 8  # runs: a piece that has more saves checkpoints
_WORTH_CUDF = 256 << 20  # bytes, which the cores sort in the time that it takes to load


class TableSort:
    def __init__(self, context: Context, input: Input, source: Dataset, request: Request) -> None:
        self.request, self._style = request, input.csv_style
        self._columns = InputColumns(input, source, request)
        self._context = context

    @property
    def schema(self) -> pa.Schema:
        return self._columns.schema

    @property
    def extent(self) -> Extent:
        """An estimate, where the input does not say."""
        data, request = self._columns.data, self.request
        rows = data.nbytes // (8 * len(data.schema)) if data.rows is None else data.rows
        if request.argsort:
            return Extent(rows, 1, 8 * rows)
        kept = data.select(request.names_kept).nbytes
        return Extent(rows, len(self.schema), kept + 8 * rows if request.unique else kept)

    def plan(self, budget: Budget) -> TableSortPlan | None:
        request, data, extent = self.request, self._columns.data, self.extent
        keys = data.select(list(request.keys)).nbytes if request.keys else 8 * extent.rows
        keys += (4 + len(request.keys)) * extent.rows
        twice = 0 < request.distinct < len(request.keys)
        is_large = data.nbytes >= _WORTH_CUDF or self._context.reader == "cudf"
        cudf = wants_cudf(self._context) and is_large and not request.drops_rows
        sorts = cudf and bool(request.keys) and not request.argsort
        is_one_piece = len(data.paths) == 1 and data.paths[0].suffix.lower() in COMPRESSIONS
        size = TableSize(
            read=data.nbytes + ROW_BYTES * extent.rows,
            keyed=extent.nbytes + (2 * keys if twice else keys) + ROW_BYTES * extent.rows,
            written=extent.nbytes,
            format=self._context.format,
            columns=len(data.schema) + 2,
            overhead=data.overhead + (request.places.overhead(0) if request.places else 0),
            limited=request.limit is not None,
            surveys=self._columns.needs_survey,
            card_decodes=sorts and decoded_on_card(data),
            card_parses=sorts and parsed_on_card(data),
            card_encodes=cudf
            and self._context.format in (".parquet", PARTS)
            and exact_on_card(self.schema),
            undivided=data.nbytes if is_one_piece else data.indivisible_bytes,
            rows=extent.rows,
            keeps_rows=not request.drops_rows,
            is_flat=all(map(is_flat, self.schema.types)),
        )
        return plan_table_sort(size, budget)

    def count_rows(self, context: Context, plan: TableSortPlan) -> int:
        if (rows := self._columns.data.rows) is not None:
            return rows
        return self._until_settled(
            context, plan, lambda streams: sum(self._columns.survey(context, plan, streams).rows)
        )

    def run(self, context: Context, plan: TableSortPlan, flow: str) -> SortOutcome:
        if not self.request.drops_rows and not self._columns.data.where:
            # Its size is an estimate, but not so far out as this.
            context.check_space(max(0, self.extent.nbytes // 4 - plan.held_bytes), 0)
        outcome = self._until_settled(context, plan, partial(self._attempt, context, plan, flow))
        for notice in self._columns.data.notices:
            context.notice(notice)
        return outcome

    def _until_settled(
        self, context: Context, plan: TableSortPlan, attempt: Callable[[Sequence[Stream]], T]
    ) -> T:
        context.start()
        while True:
            try:
                return attempt(self._columns.data.pieces(plan.piece_bytes))
            except StartAgain as again:
                context.sweeper.discard([context.scratch / f"runs-{self._columns.name}"])
                self._columns.learn(again)

    def _attempt(
        self, context: Context, plan: TableSortPlan, flow: str, streams: Sequence[Stream]
    ) -> SortOutcome:
        found = self._columns.survey(context, plan, streams)
        recipe, name = self._columns.recipe(self.request, found), f"runs-{self._columns.name}"
        units = Units(recipe, plan, context.scratch / name)
        firsts = accumulate(found.rows or (stream.rows or 0 for stream in streams), initial=0)
        pieces = list(map(InputPiece, streams, firsts))
        for number, piece in enumerate(pieces):
            is_long = piece.stream.nbytes > _LONG_PIECE * plan.piece_bytes
            if is_long and plan.merge and not plan.held_bytes:
                pieces[number] = piece._replace(checkpoints=context.checkpoints(f"{name}-{number}"))

        if plan.merge is None:
            output = self._output(context, recipe, flow, 1)
            (whole,) = context.run(plan.first, [partial(units.sort_whole, pieces, output)], name)
            parts, made, merges = [whole.merged], whole.runs, whole.merges
        else:
            dealt = [share for share in shares(pieces, plan.first.units) if share]
            making = [partial(units.make_runs, share) for share in dealt]
            runs = list(chain(*context.run(plan.first, making, name)))
            made, (runs, merges) = len(runs), _merge_levels(context, units, runs)
            planned = share_out(runs, plan.merge.units)
            output = self._output(context, recipe, flow, len(planned))
            parts = _merge(context, units, planned, output)
            context.sweeper.discard(paths_of(units.folder, chain(*runs)))

        facts = {"rows": sum(part.rows for part in parts), "runs": max(1, made), "merges": merges}
        if isinstance(output, StoreOutput):
            return SortOutcome(facts, recipe.schema)
        built = finish_target(context, output, [part.written for part in parts])
        return SortOutcome(facts, recipe.schema, built, recipe.categories)

    def _output(self, context: Context, recipe: Recipe, flow: str, units: int) -> Any:
        request, schema = self.request, recipe.schema
        if context.format not in STORED:
            order = request.recorded_order([key.name for key in recipe.keys if key.order != "own"])
            sorted_by = list(order.items())
            return table_target(context, schema, self._style, units, sorted_by, recipe.categories)
        unsearchable = [key.name for key in recipe.keys if key.order == "reading"]
        unsearchable += [field.name for field in schema if not _is_searchable(field.type)]
        order = request.recorded_order(unsearchable) if context.format == ".zarr" else {}
        writers = context.scratch / "writers"
        return StoreOutput(context.store, writers, schema, request.compress, order, flow)


def _is_searchable(kind: pa.DataType) -> bool:
    return is_number(kind) or is_text(kind) or pa.types.is_temporal(value_type(kind))


def _merge_levels(context: Context, units: Units, runs: list[Run]) -> tuple[list[Run], int]:
    """Merge groups of runs until one merge can take them all. Also gives the number of merges."""
    merges = 1
    while len(groups := groups_to_merge(runs, units.plan)) > 1:
        stage = replace(units.plan.first, name="sort level", units=len(groups))
        longer = context.run(stage, [partial(units.merge_group, group) for group in groups])
        context.sweeper.discard(paths_of(units.folder, chain(*runs)))
        runs, merges = longer, merges + 1
    return runs, merges


def _merge(
    context: Context, units: Units, planned: Sequence[MergeShare], output: Any
) -> list[MergedShare]:
    """Write the result, and free each file of blocks once every share that reads it is done."""
    stage, unfinished = units.plan.merge, set(range(len(planned)))
    assert stage

    files = [set(paths_of(units.folder, (block for _, block in each.blocks))) for each in planned]

    def free(finished: Sequence[int]) -> None:
        unfinished.difference_update(finished)
        for number in finished if unfinished else ():
            context.sweeper.discard(files[number].difference(*(files[n] for n in unfinished)))

    if not isinstance(output, StoreOutput):
        merging = [
            partial(units.merge_share, share, output, number, None, True)
            for number, share in enumerate(planned)
        ]
        return context.run(stage, merging, after=free)
    parts: list[MergedShare] = []
    for number, share in enumerate(planned):
        writer, last = parts[-1].written if parts else None, number + 1 == len(planned)
        parts += context.run(
            stage, [partial(units.merge_share, share, output, number, writer, last)]
        )
        free([number])
    return parts
