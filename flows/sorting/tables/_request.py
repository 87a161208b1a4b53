"""What a sort is asked for, and what it leaves to be committed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

import pyarrow as pa

from ....chunked.arrays import Source
from ....chunked.columns import Categories
from ....chunked.stores import carried_metadata

STORED = ".zarr", ".npy"  # the formats whose rows are sorted into a store


@dataclass(frozen=True)
class Request:
    keys: Mapping[str, bool]  # whether each descends, from the most significant on
    columns: tuple[str, ...]  # to keep, unless it is an `argsort` or `unique`
    argsort: bool = False
    unique: bool = False
    distinct: int = 0  # how many leading keys keep only their first row for each value
    limit: int | None = None
    compress: bool = False
    places: Source | None = None  # where each row goes, in place of any keys

    @property
    def drops_rows(self) -> bool:
        return self.unique or self.distinct > 0 or self.limit is not None

    @property
    def names_kept(self) -> list[str]:
        """The input's columns that the result has."""
        if self.argsort:
            return []
        return list(self.keys if self.unique else self.columns)

    @property
    def names_read(self) -> list[str]:
        """Those, and then any other keys."""
        return list(dict.fromkeys([*self.names_kept, *self.keys]))

    def result_schema(self, schema: pa.Schema) -> pa.Schema:
        """From the input's."""
        if self.argsort:
            return pa.schema([("row", pa.int64())])
        fields = [schema.field(name) for name in self.names_kept]
        if self.unique:
            count = "count"
            while count in self.keys:
                count += "_"
            return pa.schema([*fields, (count, pa.int64())])
        whole = self.names_kept == schema.names  # or else it may be no list of edges any more
        return pa.schema(fields, (schema.metadata if whole else carried_metadata(schema)) or None)

    def recorded_order(self, but: Collection[str] = ()) -> dict[str, bool]:
        """The leading keys that the result has, up to the first that is among `but`."""
        usable = set(self.names_kept) - set(but)
        return dict(takewhile(lambda key: key[0] in usable, self.keys.items()))


@dataclass(frozen=True)
class SortOutcome:
    facts: dict[str, int]
    schema: pa.Schema
    built: Path | None = None  # the written output, or None if the result is the context's store
    categories: Mapping[str, Categories | None] = field(default_factory=dict)
