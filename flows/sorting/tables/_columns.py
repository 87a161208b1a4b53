"""What a sort knows of the columns that it reads, and the recipe that follows from that.

Text declares no types, so its first cells stand in for them. A later cell that shows them wrong
starts the sort again, with what has been learned.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from ....chunked import InputError, Table
from ....chunked.columns import Categories, is_text, value_type, whole_type
from ....chunked.formats import Dataset, Stream
from ....chunked.formats.parquet import ParquetFiles
from ....chunked.formats.text import TextFile
from ....chunked.stores import table_columns
from ....clusters.resume import fingerprint
from ...core import Context, Input
from ._pieces import StartAgain, as_stream
from ._plan import TableSortPlan
from ._recipe import Key, Recipe
from ._request import Request
from ._survey import Survey, ranks_among, survey
from ._text_keys import KeyReading, TextKey, guess_reading, text_key
from ._types import nests_runs


class InputColumns:
    def __init__(self, input: Input, source: Dataset, request: Request) -> None:
        """`source` is the input's data as it was opened, before its text was set to be carried."""
        self._input, self._source, self._request = input, source, request
        self.data: Stream = as_stream(input.data).select(request.names_read)
        self._categories: dict[str, Categories | None] = {}
        self._guesses: dict[TextKey, KeyReading | None] = {}
        self._surveys: dict[str, Survey] = {}
        for column in table_columns(source) if isinstance(source, Table) else ():
            if column.declared and pa.types.is_dictionary(column.declared):
                self._categories[column.name] = column.categories
        for field in self.data.schema:
            if nests_runs(field.type):
                raise InputError(
                    f"the column {field.name!r} of {input.name} has a run-end encoding inside it, "
                    "which cannot be sorted. Decode that, or leave it out with --columns."
                )
        for name in request.keys:
            if isinstance(source, ParquetFiles) and name in source.lost_orders:
                raise self._no_order(name)
        self._guess()

    @property
    def name(self) -> str:
        """Tells the work of this attempt from that of any other."""
        return fingerprint(str(self.data.schema.types), repr(self._open_keys))[:12]

    @property
    def schema(self) -> pa.Schema:
        """The result's, as far as it is known."""
        fields = {field.name: field for field in (*self._input.data.schema, *self.data.schema)}
        for name, categories in self._categories.items():
            fields[name] = fields[name].with_type(whole_type(fields[name].type, categories))
        whole = pa.schema(fields.values(), self._input.data.schema.metadata)
        return self._request.result_schema(whole)

    @property
    def needs_survey(self) -> bool:
        return bool(self._dictionaries or self._open_keys or self._needs_counting)

    def survey(self, context: Context, plan: TableSortPlan, pieces: Sequence[Stream]) -> Survey:
        if self.name not in self._surveys and self.needs_survey:
            counted = pieces if self._needs_counting else []
            unit = partial(survey, self.data, self._dictionaries, self._open_keys, counted, plan)
            (self._surveys[self.name],) = context.run(plan.survey, [unit], f"keys-{self.name}")
            self._categories |= self._surveys[self.name].categories
        return self._surveys.get(self.name, Survey({}, {}, []))

    def learn(self, again: StartAgain) -> None:
        if again.schema is None:
            assert any(self._guesses.values()), "a survey has read every cell"
            self._guesses = dict.fromkeys(self._guesses)
            return
        wider = {field.name: field for field in again.schema}
        schema = pa.schema(wider.get(field.name, field) for field in self.data.schema)
        notices = tuple(dict.fromkeys([*self.data.notices, *again.notices]))
        self.data = replace(self.data, schema=schema, notices=notices)
        self._guess()

    def recipe(self, request: Request, found: Survey) -> Recipe:
        readings = {key.name: guess for key, guess in self._guesses.items()} | found.readings
        quoted = self._source.quoted if isinstance(self._source, TextFile) else ()
        keys, distinct = list[Key](), 0
        for place, (name, descending) in enumerate(request.keys.items()):
            reading, categories = readings.get(name), self._categories.get(name)
            if categories and categories.ordered:
                if not categories.settled:
                    raise self._no_order(name)
                keys.append(Key(name, descending, partial(ranks_among, categories), "rank"))
            elif reading and not reading.by_bytes:
                keys.append(Key(name, descending, reading, "reading"))
                # Codes, amounts and times are one key only if they are spelled alike.
                collapses = request.unique or place < request.distinct
                if collapses and (reading.loses_spelling or name in quoted):
                    keys.append(Key(name, descending))
            elif reading and reading.shape:  # which is checked as the rows come
                keys.append(Key(name, descending, reading))
            else:
                keys.append(Key(name, descending))
            if place < request.distinct:
                distinct = len(keys)
        return Recipe(
            keys=tuple(keys),
            schema=self.schema,
            categories=dict(self._categories),
            numbered=request.argsort,
            counted=request.unique,
            distinct=distinct,
            limit=request.limit,
            places=request.places,
        )

    @property
    def _dictionaries(self) -> list[str]:
        """The columns whose categories are still to be found."""
        coded = (field.name for field in self.data.schema if pa.types.is_dictionary(field.type))
        return [name for name in coded if name not in self._categories]

    @property
    def _open_keys(self) -> list[TextKey]:
        return [key for key, reading in self._guesses.items() if reading is None]

    @property
    def _needs_counting(self) -> bool:
        numbered = self._request.argsort or self._request.places is not None
        return numbered and self.data.rows is None

    def _guess(self) -> None:
        for name in self._request.keys:
            key = text_key(self._input, self._source, self.data, name)
            if key and key not in self._guesses:
                self._guesses[key] = guess_reading(key, self.data)

    def _no_order(self, name: str) -> InputError:
        kind = value_type(self.data.schema.field(name).type)
        return InputError(
            f"--by: {name!r} is an ordered category, and {self._input.name} does not record one "
            "order for all of its values. Save every part with the whole list of categories, as "
            f"text, or sort by value with --types {name}={'string' if is_text(kind) else kind}."
        )
