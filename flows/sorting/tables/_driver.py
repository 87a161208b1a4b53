"""Sorting a table into the job's result.

Text declares no types, so its first cells stand in for them. A later cell that shows them wrong
starts the sort again with what has been learned.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa

from ....chunked import InputError, Table
from ....chunked.columns import Categories, is_binary, is_text, value_type
from ....chunked.formats import Stream
from ....chunked.formats.parquet import ParquetFiles
from ....chunked.formats.text import TextFile
from ....chunked.stores import table_columns
from ....clusters.memory import Budget, shares
from ....clusters.resume import fingerprint
from ...core import Context, Extent, Input
from ...io import finish_target, table_target
from ._blocks import Run, paths_of
from ._cuts import Share, share_out
from ._merge import groups_to_merge
from ._pieces import Piece, StartAgain, as_stream
from ._plan import TablePlan, TableSize, plan_table_sort
from ._recipe import Key, Recipe
from ._request import STORED, Outcome, Request
from ._store import StoreOutput
from ._survey import Survey, ranks_among, survey, with_categories
from ._text_keys import KeyReading, TextKey, guess_reading, text_key
from ._units import Merged, Units

_LONG_PIECE = 8  # runs: a piece that has more saves checkpoints


@dataclass
class TableSort:
    input: Input
    source: object  # its data as it was opened, with the types that its first cells suggest
    request: Request
    data: Stream  # the columns to read
    categories: dict[str, Categories | None] = field(default_factory=dict)  # known so far
    guesses: dict[TextKey, KeyReading | None] = field(default_factory=dict)

    @classmethod
    def of(cls, context: Context, input: Input, source: Any, request: Request) -> "TableSort":
        data: Any = input.data
        own = cls(input, source, request, as_stream(data).select(request.names_read))
        for column in table_columns(data) if isinstance(data, Table) else ():
            if column.declared and pa.types.is_dictionary(column.declared):
                own.categories[column.name] = column.categories
        for name in request.keys:
            if isinstance(data, ParquetFiles) and name in data.lost_orders:
                raise own._no_order(name)
        own._guess()
        return own

    @property
    def schema(self) -> pa.Schema:
        """The result's, as far as it is known."""
        schema = pa.schema(
            map(self._field, self.input.data.schema), self.input.data.schema.metadata
        )
        return with_categories(self.request.result_schema(schema), self.categories)

    def _field(self, field: pa.Field) -> pa.Field:
        place = self.data.schema.get_field_index(field.name)
        return field if place < 0 else self.data.schema.field(place)

    @property
    def extent(self) -> Extent:
        rows = self.data.nbytes // 8 // len(self.data.schema) if self.data.rows is None else self.data.rows
        kept = self.data.select(self.request.names_kept).nbytes if self.request.names_kept else 0
        added = 8 * rows if self.request.argsort or self.request.unique else 0
        return Extent(rows, len(self.schema), kept + added)

    def plan(self, budget: Budget) -> TablePlan | None:
        request, data, extent = self.request, self.data, self.extent
        keys = data.select(list(request.keys)).nbytes if request.keys else 8 * extent.rows
        twice = 0 < request.distinct < len(request.keys)
        size = TableSize(
            read=data.nbytes + 16 * extent.rows,
            keyed=extent.nbytes + (2 * keys if twice else keys) + 24 * extent.rows,
            written=extent.nbytes,
            columns=len(data.schema) + 2,
            overhead=data.overhead + (request.places.overhead(0) if request.places else 0),
            copies=6 if twice else 4,
            limited=request.limit is not None,
            surveys=bool(self._dictionaries or self._open_keys or self._counts),
        )
        return plan_table_sort(size, budget)

    def count_rows(self, context: Context, plan: TablePlan) -> int:
        while self.data.rows is None:
            try:
                return sum(self._survey(context, plan, self._streams(context, plan)).rows)
            except StartAgain as again:
                self._learn(again)
        return self.data.rows

    def run(self, context: Context, plan: TablePlan, flow: str) -> Outcome:
        if not self.request.drops_rows and self.data.rows is not None:  # or no size is sure
            context.check_space((plan.first.written - self.extent.nbytes * (not plan.merge)) // 4, 0)
        while True:
            try:
                outcome = self._attempt(context, plan, flow)
            except StartAgain as again:
                self._learn(again)
                continue
            for notice in self.data.notices:
                context.notice(notice)
            return outcome

    # What is known of the columns

    @property
    def _dictionaries(self) -> list[str]:
        """The columns whose categories are still to be found."""
        kinds = {field.name: field.type for field in self.data.schema}
        return [n for n in kinds if pa.types.is_dictionary(kinds[n]) and n not in self.categories]

    @property
    def _open_keys(self) -> list[TextKey]:
        return [key for key, reading in self.guesses.items() if reading is None]

    @property
    def _numbers_rows(self) -> bool:
        return self.request.argsort or self.request.places is not None

    @property
    def _counts(self) -> bool:
        return self._numbers_rows and self.data.rows is None

    @property
    def _known(self) -> str:
        """A name for what an attempt takes the columns to be."""
        return fingerprint(str(self.data.schema.types), repr(self._open_keys))[:12]

    def _guess(self) -> None:
        for name in self.request.keys:
            key = text_key(self.input, self.source, self.data, name)
            if key and key not in self.guesses:
                self.guesses[key] = guess_reading(key, self.data)

    def _learn(self, again: StartAgain) -> None:
        if again.schema is None:
            assert len(self._open_keys) < len(self.guesses), "a survey has read every cell"
            self.guesses = dict.fromkeys(self.guesses)
            return
        wider = {field.name: field for field in again.schema}
        schema = pa.schema(wider.get(field.name, field) for field in self.data.schema)
        notices = tuple(dict.fromkeys([*self.data.notices, *again.notices]))
        self.data = replace(self.data, schema=schema, notices=notices)
        self._guess()

    def _streams(self, context: Context, plan: TablePlan) -> Sequence[Stream]:
        context.start()
        return self.data.pieces(plan.run_bytes * 3 // 4)

    def _survey(self, context: Context, plan: TablePlan, streams: Sequence[Stream]) -> Survey:
        wanted = self._dictionaries, self._open_keys, streams if self._counts else []
        if not any(wanted):
            return Survey({}, {}, [])
        if self._surveyed is None or self._surveyed[0] != self._known:
            unit = partial(survey, self.data, *wanted, plan)
            self._surveyed = self._known, context.run(plan.survey, [unit], f"keys-{self._known}")[0]
        return self._surveyed[1]

    _surveyed: tuple[str, Survey] | None = None

    def _no_order(self, name: str) -> InputError:
        kind = value_type(self.data.schema.field(name).type)
        return InputError(
            f"--by: {name!r} is an ordered category, and {self.input.name} does not record one "
            "order for all of its values. Save every part with the whole list of categories, as "
            f"text, or sort by value with --types {name}={'string' if is_text(kind) else kind}."
        )

    def _recipe(self, readings: Mapping[str, KeyReading]) -> tuple[Recipe, set[str], set[str]]:
        """With the keys that sort by other values than their own, and those that sort by rank."""
        request, keys, distinct = self.request, list[Key](), 0
        quoted = self.source.quoted if isinstance(self.source, TextFile) else ()
        by_value, by_rank = set[str](), set[str]()
        for place, (name, descending) in enumerate(request.keys.items()):
            reading, categories = readings.get(name), self.categories.get(name)
            if categories and categories.ordered:
                if not categories.settled:
                    raise self._no_order(name)
                by_rank.add(name)
                keys.append(Key(name, descending, partial(ranks_among, categories)))
            else:
                keys.append(Key(name, descending, reading))
            if reading and not reading.by_bytes:
                by_value.add(name)
                # Codes, amounts and times are one value only if they are spelled alike.
                collapses = request.unique or place < request.distinct
                if collapses and (reading.loses_spelling or name in quoted):
                    keys.append(Key(name, descending))
            if place < request.distinct:
                distinct = len(keys)
        shape = request.argsort, request.unique, distinct, request.limit, request.places
        return Recipe(tuple(keys), self.schema, self.categories, *shape), by_value, by_rank

    # The stages

    def _attempt(self, context: Context, plan: TablePlan, flow: str) -> Outcome:
        streams = self._streams(context, plan)
        found = self._survey(context, plan, streams)
        self.categories |= found.categories
        readings = {key.name: guess for key, guess in self.guesses.items() if guess}
        recipe, by_value, by_rank = self._recipe(readings | found.readings)
        units = Units(recipe, plan, context.scratch / f"runs-{self._known}")
        pieces = self._pieces(context, plan, streams, found.rows)

        def output_for(count: int) -> Any:
            if context.format not in STORED:
                order = list(self.request.recorded_order(by_value | by_rank).items())
                return table_target(context, recipe.schema, self.input.csv_style, count, order)
            unsearchable = {f.name for f in recipe.schema if not _is_searchable(f.type)}
            order = self.request.recorded_order(by_value | unsearchable)
            where = context.store, context.scratch / "writers"
            return StoreOutput(*where, recipe.schema, self.request.compress, order, flow)

        try:
            if plan.merge is None:
                output = output_for(1)
                unit = partial(units.sort_whole, pieces, output)
                ((merged, made, merges),) = context.run(plan.first, [unit], f"sort-{self._known}")
                parts = [merged]
            else:
                dealt = [share for share in shares(pieces, plan.first.units) if share]
                making = [partial(units.make_runs, share) for share in dealt]
                runs = list(chain(*context.run(plan.first, making, f"runs-{self._known}")))
                made, (runs, merges) = len(runs), _merge_levels(context, units, runs)
                planned = share_out(runs, plan.merge.units)
                output = output_for(len(planned))
                parts = _merge(context, units, planned, output)
        except StartAgain:
            context.sweeper.discard([units.folder])
            raise
        context.sweeper.discard(_task_folders(units))
        facts = {"rows": sum(part.rows for part in parts), "runs": max(1, made), "merges": merges}
        if isinstance(output, StoreOutput):
            return Outcome(facts, recipe.schema)
        built = finish_target(context, output, [part.written for part in parts])
        return Outcome(facts, recipe.schema, built, recipe.categories)

    def _pieces(
        self, context: Context, plan: TablePlan, streams: Sequence[Stream], counted: Sequence[int]
    ) -> list[Piece]:
        firsts = accumulate(counted or (stream.rows or 0 for stream in streams), initial=0)
        pieces = list(map(Piece, streams, firsts))
        for number, piece in enumerate(pieces):
            if not plan.held_bytes and piece.stream.nbytes > _LONG_PIECE * plan.run_bytes:
                checkpoints = context.checkpoints(f"runs-{self._known}-{number}")
                pieces[number] = piece._replace(checkpoints=checkpoints)
        return pieces


def _is_searchable(kind: pa.DataType) -> bool:
    kind = value_type(kind)
    return not (is_binary(kind) or pa.types.is_decimal(kind) or isinstance(kind, pa.BaseExtensionType) or kind.num_fields or kind == pa.null())


def _task_folders(units: Units) -> list[Any]:
    return [units.folder]


def _merge_levels(context: Context, units: Units, runs: list[Run]) -> tuple[list[Run], int]:
    """Merge groups of runs until one merge can take them all. Also gives the number of merges."""
    merges = 1
    while len(groups := groups_to_merge(runs, units.plan)) > 1:
        stage = replace(units.plan.first, name="sort level", units=len(groups))
        longer = context.run(stage, [partial(units.merge_group, group) for group in groups])
        context.sweeper.discard(paths_of(units.folder, chain(*runs)))
        runs, merges = longer, merges + 1
    return runs, merges


def _merge(context: Context, units: Units, planned: Sequence[Share], output: Any) -> list[Merged]:
    """Write the result, and free each block once every share that reads it is done."""
    stage, unfinished = units.plan.merge, set(range(len(planned)))
    assert stage

    def blocks_of(numbers: Any) -> set[Any]:
        return {block for number in numbers for _, block in planned[number].blocks}

    def free(finished: Sequence[int]) -> None:
        unfinished.difference_update(finished)
        if unfinished and finished:
            passed = blocks_of(finished) - blocks_of(unfinished)
            context.sweeper.discard(paths_of(units.folder, passed))

    if not isinstance(output, StoreOutput):
        merging = [
            partial(units.merge_share, share, output, number, None, True)
            for number, share in enumerate(planned)
        ]
        return context.run(stage, merging, after=free)
    parts: list[Merged] = []
    for number, share in enumerate(planned):
        writer, last = parts[-1].written if parts else None, number + 1 == len(planned)
        parts += context.run(stage, [partial(units.merge_share, share, output, number, writer, last)])
        free([number])
    return parts
