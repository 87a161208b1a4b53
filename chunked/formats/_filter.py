"""`--where`: conditions that have been checked against a table, and the rows that meet them all."""

import pickle
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa

from ..columns import (
    computed,
    is_binary,
    is_number,
    is_text,
    pack,
    to_numpy,
    unpack,
    value_type,
)
from ..errors import InputError, first_line, listing
from ._cell_parsers import as_given, first_refused, with_point, without
from ._cells import NULLS, NUMBER_TYPES, is_numeral
from ._conditions import Condition

_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d.*)?")
_OTHER_TIME = re.compile(r"\d\d?[/.-]\d\d?[/.-]\d{4}( .*)?|\d:\d\d.*")  # 3/5/2024, or 9:05
_TIME_TYPES = pa.timestamp("us", "UTC"), pa.timestamp("ns", "UTC")


@dataclass(frozen=True)
class TextSpelling:
    """How a text file writes its values, for the columns that reach a filter as text."""

    nulls: tuple[str, ...] = NULLS  # among numbers
    text_nulls: tuple[str, ...] = ()
    decimal: str = "."
    formats: Mapping[str, str | None] = field(default_factory=dict)  # of times


@dataclass(frozen=True)
class Filter:
    """As in SQL, a null meets no comparison."""

    name: str  # of the input, in messages
    schema: pa.Schema  # the columns that it looks at
    conditions: tuple[Condition, ...]
    expressions: tuple[Any, ...]  # PyArrow's
    spelling: TextSpelling | None = None  # for a text file

    @classmethod
    def of(
        cls,
        name: str,
        schema: pa.Schema,
        where: Sequence[Condition | bytes],
        spelling: TextSpelling | None = None,
    ) -> "Filter":
        """Raises `InputError` for a condition that does not suit a table of this schema."""
        conditions = [_named(each, name, schema) for each in where if isinstance(each, Condition)]
        expressions = [pickle.loads(each) for each in where if isinstance(each, bytes)]
        used = {condition.column for condition in conditions}
        for expression in expressions:
            used |= _columns_of(expression, name, schema)
        columns = pa.schema([each for each in schema if each.name in used] or [schema.field(0)])
        checked = cls(name, columns, tuple(conditions), tuple(expressions), spelling)
        empty = [pa.nulls(0, kind) for kind in columns.types]
        checked.mask(pa.record_batch(empty, columns.names))
        return checked

    def needing(self, schema: pa.Schema) -> pa.Schema:
        """`schema`, and after it any other columns that the filter looks at."""
        return pa.schema([*schema, *(f for f in self.schema if f.name not in schema.names)])

    def apply(self, batch: pa.RecordBatch, columns: int) -> pa.RecordBatch:
        """The rows that pass, of the batch's first `columns`."""
        mask, batch = self.mask(batch), batch.select(range(columns))
        try:
            return batch.filter(mask)
        except pa.ArrowNotImplementedError:  # for a run-end encoding
            kept = [unpack(pack(each).filter(mask), each.type) for each in batch.columns]
            return pa.record_batch(kept, schema=batch.schema)

    def mask(self, batch: pa.RecordBatch) -> pa.Array:
        """Whether each row passes."""
        masks = [self.meets(each, batch[each.column]) for each in self.conditions]
        masks += (self._evaluated(each, batch) for each in self.expressions)
        return reduce(partial(computed, "and"), masks)

    def meets(self, condition: Condition, values: pa.Array) -> pa.Array:
        """Whether each of its column's values meets one condition."""
        kind = self.schema.field(condition.column).type
        if condition.orders and pa.types.is_dictionary(kind) and kind.ordered:
            raise InputError(
                f"--where {condition.text!r}: {condition.column!r} holds ordered categories, which "
                "are compared only with = and !=."
            )
        kind = value_type(kind)
        # Delimited text has no types, and one time has many spellings there.
        is_time = self.spelling and _ISO_TIME.fullmatch(condition.value or "")
        if is_text(kind) and (condition.orders or is_time):
            kind = self._ordered_as(condition) or kind
        elif self.spelling and condition.quoted and is_number(kind):
            kind = kind if is_numeral(condition.value or "") else pa.string()
        values = self._typed(condition.column, values, kind)
        if self.spelling and is_text(kind) and (truth := condition.truth):
            values, condition = computed("ascii_lower", values), condition._replace(value=truth)
        try:
            function, others = condition.test_for(values.type)
            if values.type == pa.float16():  # which PyArrow does not compare
                values, *others = (each.cast(pa.float32()) for each in (values, *others))
            values = values.storage if isinstance(values, pa.ExtensionArray) else values
            return computed(function, values, *others).fill_null(False)
        except (ValueError, pa.ArrowException):
            hint = f" Write bytes in hexadecimal, or pass --types {condition.column}=string."
            raise InputError(
                f"--where {condition.text!r}: {condition.column!r} of {self.name} holds {kind}, "
                f"which cannot be compared with {condition.value!r}."
                + (hint if is_binary(kind) else "")
            ) from None

    def _ordered_as(self, condition: Condition) -> pa.DataType | None:
        """The type that a column of text is compared as, where its bytes are in another order."""
        value = condition.value or ""
        if not condition.quoted and is_numeral(value):
            return pa.float64()
        # SQL puts times in quotes, so those ask for text only where the column is declared as text.
        declared = not self.spelling or condition.column in self.spelling.formats
        if condition.quoted and declared:
            return None
        if _OTHER_TIME.fullmatch(value):
            raise InputError(
                f"--where {condition.text!r}: such times are not in order as text. Write the value "
                "in ISO 8601, and give the column's format, as in "
                f"--types '{condition.column}=date32:%d/%m/%Y'. To compare text, pass "
                f"--types {condition.column}=string and put the value in quotes."
            )
        return _TIME_TYPES[0] if _ISO_TIME.fullmatch(value) else None

    def _evaluated(self, expression: Any, batch: pa.RecordBatch) -> pa.Array:
        columns = {f.name: self._typed(f.name, batch[f.name], f.type) for f in self.schema}
        rows = pa.table([*columns.values(), np.arange(len(batch))], [*columns, "\0row"])
        mask = np.zeros(len(batch), bool)
        try:
            mask[to_numpy(rows.filter(expression)["\0row"].combine_chunks())] = True
        except pa.ArrowException as error:
            raise _unsuited(expression, self.name, error) from None
        return pa.array(mask)

    def _typed(self, name: str, values: pa.Array, kind: pa.DataType) -> pa.Array:
        """The values as `kind`. A flow may read a text file's column as it likes, or as text."""
        spelling = self.spelling or TextSpelling()
        if pa.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        if is_text(kind):
            return without(values.cast(pa.large_string()), spelling.text_nulls)
        if not is_text(values.type):
            return values
        cells = computed("ascii_trim_whitespace", values.cast(pa.large_string()))
        cells = with_point(without(cells, spelling.nulls), spelling.decimal)
        kinds = next((each for each in (NUMBER_TYPES, _TIME_TYPES) if kind in each), (kind,))
        parse = partial(as_given, decimal=".", format=spelling.formats.get(name))
        for each in kinds:
            with suppress(pa.ArrowInvalid):
                return without(parse(cells, each), spelling.text_nulls)
        cell = cells[first_refused(partial(parse, kind=kinds[-1]), cells)].as_py()
        if kinds is _TIME_TYPES:
            raise InputError(
                f"--where: {cell[:40]!r} in column {name!r} of {self.name} is not an ISO 8601 "
                f"time. Give its format, as in --types '{name}=date32:%d/%m/%Y'. To "
                f"compare text, pass --types {name}=string and put the value in quotes."
            )
        raise InputError(
            f"--where: {cell[:40]!r} in column {name!r} of {self.name} is not "
            f"{'a number' if is_number(kind) else kind}. List it in --na-values or, to compare "
            f"text, pass --types {name}=string and put the value in quotes."
        )


def _named(condition: Condition, owner: str, schema: pa.Schema) -> Condition:
    """The condition with its column's own name, whatever its letter case."""
    if condition.column in schema.names:
        return condition
    alike = [name for name in schema.names if name.casefold() == condition.column.casefold()]
    if len(alike) != 1:
        raise InputError(
            f"--where: {owner} has no column {condition.column!r}. It has {listing(schema.names)}."
        )
    return condition._replace(column=alike[0])


def _columns_of(expression: Any, owner: str, schema: pa.Schema) -> set[str]:
    """The columns that an expression needs. PyArrow does not list them, so each is left out."""
    if "FieldPath" in str(expression):
        raise InputError("--where: name each column of an expression, rather than number it.")
    names = [name for name in schema.names if name in str(expression)]
    empty = pa.table([pa.nulls(0, schema.field(name).type) for name in names], names)
    try:
        empty.filter(expression)
    except (pa.ArrowException, TypeError) as error:
        raise _unsuited(expression, owner, error) from None
    needed = set()
    for name in names:
        try:
            empty.drop_columns(name).filter(expression)
        except pa.ArrowInvalid:
            needed.add(name)
    return needed


def _unsuited(expression: Any, owner: str, error: Exception) -> InputError:
    return InputError(f"--where {expression} will not do for {owner}: {first_line(error)}.")
