"""A sorted result as a Table store, with the index that it is searched by."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from ....chunked import Table
from ....chunked.arrays import spans
from ....chunked.columns import Column
from ....chunked.fs import remove
from ....chunked.stores import (
    FIRST_KEYS,
    Network,
    Order,
    TableWriter,
    finish_table,
    table_columns,
    write_table,
)

_FIRSTS = 16  # first keys that a thread reads at a time


@dataclass(frozen=True)
class StoreOutput:
    """A store is appended to, so the units of a merge take turns, and hand their writer on."""

    path: Path
    scratch: Path
    schema: pa.Schema
    compress: bool
    order: Mapping[str, bool]
    flow: str

    def write(
        self, batches: Iterable[pa.RecordBatch], writer: TableWriter | None, last: bool
    ) -> TableWriter | None:
        """Go on from where an earlier unit left `writer`. Returns it, unless this is the `last`."""
        if writer is None:
            remove(self.path)
            writer = TableWriter(self.path, self.schema, self.compress)
        for appender in writer.appenders:
            appender.copy_drafts(None)
        for batch in batches:
            writer.append(batch)
        if not last:
            saved, folder = deepcopy(writer), self.scratch / uuid.uuid4().hex[:12]
            for number, appender in enumerate(saved.appenders):
                appender.copy_drafts(folder / str(number))
            return saved
        writer.close({"flow": self.flow})
        if self.order:
            columns = table_columns(Table.open(self.path))
            order = index_order(self.path, columns, self.order, map)
            finish_table(self.path, columns, {"flow": self.flow}, Network.of(self.schema), order)
        return None


def index_order(
    store: Path,
    columns: Sequence[Column],
    keys: Mapping[str, bool],
    each: Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]],
) -> Order:
    """Write the first key of each chunk, which `each` reads as `map` would."""
    by_name = {column.name: column for column in columns}
    columns = [replace(by_name[name], declared=None) for name in keys]
    step = (columns[0].offsets or columns[0].values).grain[0]
    schema, rows = Table(tuple(columns)).schema, range(0, columns[0].rows, step)

    def firsts(span: tuple[int, int]) -> pa.RecordBatch:
        cells = ([key.read(row, row + 1) for row in rows[slice(*span)]] for key in columns)
        return pa.record_batch(list(map(pa.concat_arrays, cells)), schema)

    write_table(store / FIRST_KEYS, schema, each(firsts, spans(0, len(rows), _FIRSTS)))
    return Order(tuple(keys.items()), step)
