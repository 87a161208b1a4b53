"""`--types` and `--na-values` for tables whose columns have types already."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa

from ..arrays import markers_in, numbers_among
from ..columns import computed, forget_types, is_number, is_text, null_where, storage_of, value_type
from ..errors import InputError, first_line
from ..stores import Table, table_columns
from ._cell_parsers import as_given
from ._cells import NULLS
from ._given_types import types_by_name
from ._options import TextOptions
from ._stream import Stream

_FIELD_ID = b"PARQUET:field_id"


@dataclass(frozen=True)
class ColumnConversion:
    """What happens to one column: some of its values become nulls, and the rest take a type."""

    before: pa.DataType
    after: pa.DataType
    missing: pa.Array  # of the type of its values
    format: str | None = None  # of a time

    def of(self, column: pa.Array) -> pa.Array:
        if not pa.types.is_dictionary(column.type):
            return self._typed(self._without_missing(column))
        if self.after != self.before:
            return self._typed(self._without_missing(column.dictionary_decode()))
        gone = self._is_missing(column.dictionary)
        kept = column.dictionary.filter(computed("invert", gone))
        places = computed("index_in", column.dictionary, options="SetLookupOptions", value_set=kept)
        indices = places.take(column.indices).cast(column.type.index_type)
        return pa.DictionaryArray.from_arrays(indices, kept, ordered=column.type.ordered)

    def _is_missing(self, values: pa.Array) -> pa.Array:
        values = values.cast(self.missing.type)
        return computed("is_in", values, options="SetLookupOptions", value_set=self.missing)

    def _without_missing(self, values: pa.Array) -> pa.Array:
        return null_where(values, self._is_missing(values)) if len(self.missing) else values

    def _typed(self, values: pa.Array) -> pa.Array:
        if values.type == self.after:
            return values
        if self.format or (is_text(values.type) and not is_text(self.after)):
            cells = computed("ascii_trim_whitespace", values.cast(pa.large_string()))
            return as_given(cells, self.after, ".", self.format)
        if (
            getattr(self.after, "tz", None)
            and pa.types.is_timestamp(values.type)
            and not values.type.tz
        ):
            zone = {"options": "AssumeTimezoneOptions", "timezone": self.after.tz}
            values = computed("assume_timezone", values, **zone)  # as for text with no zone
        if pa.types.is_floating(self.after):
            if pa.types.is_decimal(values.type):  # or 0.35 misses its nearest float
                values = values.cast(pa.string())
            return values.cast(self.after, safe=False)
        return values.cast(self.after)


@dataclass(frozen=True)
class Conversion:
    """The changes that `--types` and `--na-values` make to a table's columns."""

    name: str  # of the input, in messages
    changes: Mapping[str, ColumnConversion]
    retyped: frozenset[str]  # the columns that were given a type

    @classmethod
    def of(cls, name: str, schema: pa.Schema, options: TextOptions) -> "Conversion":
        asked = types_by_name(options.types, schema.names, name)
        changes = {}
        for field in schema:
            _, kind, format = asked.get(field.name, (None, field.type, None))
            spellings = options.na_values
            if spellings is None:  # text that is to be parsed has the usual ones
                spellings = NULLS if is_text(field.type) and not is_text(kind) else ()
            missing = _values_spelled(spellings, value_type(field.type))
            if field.name in asked or len(missing):
                format = format if is_text(field.type) or is_number(field.type) else None
                changes[field.name] = ColumnConversion(field.type, kind, missing, format)
        return cls(name, changes, frozenset(asked))

    def before(self, schema: pa.Schema) -> pa.Schema:
        """The schema to read, given the one that is wanted after conversion."""
        return pa.schema(
            field.with_type(self.changes[field.name].before)
            if field.name in self.changes
            else field
            for field in schema
        )

    def after(self, schema: pa.Schema) -> pa.Schema:
        fields = []
        for field in schema:
            change = self.changes.get(field.name)
            if change and len(change.missing):
                field = field.with_nullable(True)
            if change and change.after != change.before:  # other metadata describes the old type
                kept = {k: v for k, v in (field.metadata or {}).items() if k == _FIELD_ID}
                field = pa.field(field.name, change.after, field.nullable, kept or None)
            fields.append(field)
        return forget_types(pa.schema(fields, schema.metadata), self.retyped)

    def apply(self, batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
        """Convert a batch to `schema`, which has the same columns."""
        columns = batch.columns
        for place, name in enumerate(batch.schema.names):
            if change := self.changes.get(name):
                try:
                    columns[place] = change.of(columns[place])
                except pa.ArrowException as error:
                    raise InputError(
                        f"--types: {name!r} of {self.name} cannot be read as {change.after} "
                        f"({first_line(error)}). Give another type, or list the value in "
                        "--na-values."
                    ) from None
        return pa.record_batch(columns, schema=schema)


@dataclass(frozen=True, kw_only=True)
class ConvertedTable(Stream):
    """A table as a stream, whose batches are converted as they are read."""

    table: Table
    conversion: Conversion

    @property
    def overhead(self) -> int:
        arrays = (array for column in table_columns(self.table) for array in column.arrays.values())
        return max(array.overhead(0) for array in arrays)

    def batches(self, nbytes: int) -> Iterator[pa.RecordBatch]:
        by_name = {column.name: column for column in table_columns(self.table)}
        for batch in Table(tuple(by_name[name] for name in self.schema.names)).batches(nbytes):
            yield self.conversion.apply(batch, self.schema)


def _values_spelled(spellings: tuple[str, ...], kind: pa.DataType) -> pa.Array:
    """The values of this type that are written so. A spelling that it has no value for is left."""
    if not spellings or kind == pa.null() or pa.types.is_boolean(kind):
        return pa.nulls(0)
    if is_text(kind):
        return pa.array(spellings, pa.large_string())
    if is_number(kind):
        markers = [each.item() for each in markers_in(storage_of(pa.field("", kind))[1], spellings)]
        return pa.array(markers, pa.float64() if pa.types.is_floating(kind) else kind)
    if pa.types.is_decimal(kind):
        spellings = tuple(map(str, numbers_among(spellings)))
    elif not pa.types.is_timestamp(kind) and not pa.types.is_date(kind):
        return pa.nulls(0)
    found = [pa.nulls(0, kind)]
    for spelling in spellings:
        try:
            found.append(pa.array([spelling]).cast(kind))
        except pa.ArrowInvalid:
            continue
    return pa.concat_arrays(found)
