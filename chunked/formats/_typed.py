"""Streams whose columns have types already, and what is done to each batch once it is decoded."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ..columns import computed, recast
from ..errors import InputError, first_line
from ._conversion import Conversion
from ._parts import Keys
from ._stream import Stream


@dataclass(frozen=True, kw_only=True)
class TypedStream(Stream):
    """Its parts may lack columns or have narrower types, and their folders may name columns."""

    conversion: Conversion | None = None

    def converted(self, conversion: Conversion) -> Self:
        return replace(self, schema=conversion.after(self.schema), conversion=conversion)

    def batches(self, nbytes: int) -> Iterator[pa.RecordBatch]:
        return (batch for _, batch in self.marked(nbytes))

    def marked(self, nbytes: int, mark: Any = None) -> Iterator[tuple[Any, pa.RecordBatch]]:
        raise NotImplementedError

    @cached_property
    def _needed(self) -> pa.Schema:
        """The columns that are wanted, and then any that only the filter looks at."""
        return self.where.needing(self.schema) if self.where else self.schema.remove_metadata()

    @cached_property
    def stored(self) -> pa.Schema:
        """The columns to decode, with the types that suit every part before any conversion."""
        return self.conversion.before(self._needed) if self.conversion else self._needed

    def finished(
        self, batch: pa.RecordBatch, part: object, keys: Keys, labels: range | None = None
    ) -> pa.RecordBatch:
        """The stream's rows, from a batch as it was decoded from one `part`.

        `labels` start with those of its rows, where pandas saved its index as no column.
        """
        if labels is not None and self.index[0] in self.stored.names:
            labels = labels[: len(batch)]
            columns = [*batch.columns, np.arange(labels.start, labels.stop, labels.step)]
            batch = pa.record_batch(columns, [*batch.schema.names, self.index[0]])
        if keys or not batch.schema.equals(self.stored):
            own = dict(zip(batch.schema.names, batch.columns, strict=True))
            for name, value in keys.items():
                named = pa.repeat(pa.scalar(value, pa.string()), len(batch))
                if name not in own:
                    own[name] = named
                elif own[name].null_count:  # a member that only some JSON objects repeat
                    named = _promoted(named, batch.schema.field(name), part)
                    own[name] = computed("coalesce", own[name], named)
            columns = [
                _promoted(own[field.name], field, part)
                if field.name in own
                else pa.nulls(len(batch), field.type)
                for field in self.stored
            ]
            batch = pa.record_batch(columns, schema=self.stored)
        if self.conversion:
            batch = self.conversion.apply(batch, self._needed)
        if self.where:
            batch = self.where.apply(batch, len(self.schema))
        return batch.replace_schema_metadata()


def _promoted(values: pa.Array, field: pa.Field, part: object) -> pa.Array:
    try:
        return recast(values, field.type)
    except pa.ArrowException as error:
        raise InputError(
            f"the column {field.name!r} is {values.type} in {part}, and the other parts need "
            f"{field.type}, which does not hold it ({first_line(error)}). Save the parts with one "
            "schema."
        ) from None
