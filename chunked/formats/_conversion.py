"""`--types` and `--na-values` for tables whose columns have types already."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from ..columns import computed, forget_types, is_number, is_text
from ..errors import InputError, first_line
from ._cell_parsers import converted, values_spelled, without
from ._given_types import types_by_name
from ._options import TextOptions

_FIELD_ID = b"PARQUET:field_id"


@dataclass(frozen=True)
class ColumnConversion:
    """What happens to one column: some of its values become nulls, and the rest take a type."""

    before: pa.DataType
    after: pa.DataType
    na_values: tuple[str, ...] | None
    format: str | None = None  # of a time

    def of(self, column: pa.Array) -> pa.Array:
        missing = self.na_values or ()
        if not pa.types.is_dictionary(column.type):
            return self._typed(without(column, missing))
        if self.after != self.before:
            return self._typed(without(column.dictionary_decode(), missing))
        kept = without(column.dictionary, missing).drop_null()
        places = computed("index_in", column.dictionary, options="SetLookupOptions", value_set=kept)
        indices = places.take(column.indices).cast(column.type.index_type)
        return pa.DictionaryArray.from_arrays(indices, kept, ordered=column.type.ordered)

    def _typed(self, values: pa.Array) -> pa.Array:
        if values.type == self.after:
            return values
        if self.format or (is_text(values.type) and not is_text(self.after)):
            cells = values.cast(pa.large_string())
            return converted(cells, self.after, self.na_values, ".", self.format)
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
            if field.name in asked or len(values_spelled(options.na_values or (), field.type)):
                format = format if is_text(field.type) or is_number(field.type) else None
                changes[field.name] = ColumnConversion(field.type, kind, options.na_values, format)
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
            if change and (change.na_values or is_text(change.before)):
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
