"""Sorting a few columns of numbers, which are read in place, into the job's result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...chunked.arrays import COMPRESSED_CHUNK_BYTES, RowNumbers, spans, unchecked
from ...chunked.columns import Column
from ...chunked.fs import PARTS
from ...chunked.stores import Network, column_groups, finish_table
from ...clusters.executor import Workspace
from ...clusters.memory import Budget, Buffers, Ring, Stage
from ..core import Context, Encoding, Extent, Input, plan_encoding
from ..io import finish_target, table_target
from ._batches import SortBatch, Sorted, sort_batches
from ._driver import sort_into, sort_through
from ._output import finished, new_arrays, send, targets_of
from ._plan import SortPlan, plan_sort
from ._records import Records, SortKey
from ._sources import columns_in_place
from .tables import STORED, Request, SortOutcome, index_order


@dataclass(frozen=True)
class ArrayPlan:
    sort: SortPlan
    encoding: Encoding | None  # unless the result is a store
    indexing: Stage | None

    @property
    def stages(self) -> tuple[Stage, ...]:
        return *self.sort.stages, *filter(None, [self.indexing])


@dataclass
class ArraySort:
    """The result's columns are the first of the records' arrays."""

    input: Input
    request: Request
    format: str
    columns: list[Column]
    held: int

    @classmethod
    def of(cls, context: Context, input: Input, request: Request) -> "ArraySort | None":
        """None if the request or the input needs the sort of tables."""
        names = request.names_read
        if request.drops_rows:
            return None
        found = columns_in_place(context, input.data, names)
        if found is None or not found[0][0].rows:
            return None
        columns, held = found
        if request.argsort:
            columns.insert(0, Column.of("row", RowNumbers((columns[0].rows,))))
        return cls(input, request, context.format, columns, held)

    @property
    def _kept(self) -> list[Column]:
        return self.columns[: 1 if self.request.argsort else len(self.request.columns)]

    @property
    def _records(self) -> Records:
        arrays = tuple(column.values for column in self.columns)
        if self.request.places:
            return Records((*arrays, self.request.places), (SortKey(len(arrays)),), self.held)
        places = {column.name: place for place, column in enumerate(self.columns)}
        keys = tuple(SortKey(places[name], down) for name, down in self.request.keys.items())
        return Records(arrays, keys, self.held)

    @property
    def schema(self) -> pa.Schema:
        return self.request.result_schema(self.input.data.schema)

    @property
    def extent(self) -> Extent:
        kept = Records(tuple(column.values for column in self._kept))
        return Extent(kept.rows, len(kept.arrays), kept.nbytes)

    def count_rows(self, context: Context, plan: ArrayPlan) -> int:
        return self.columns[0].rows

    def plan(self, budget: Budget) -> ArrayPlan | None:
        extent, encoding, encoded = self.extent, None, 0
        if self.format not in STORED:
            share = budget.host_room // (4 if budget.device == "cpu" else 3)
            encoding = plan_encoding(
                share, budget.threads, extent.columns, extent.nbytes, self.format
            )
            if encoding is None:
                return None
            encoded = encoding.memory + encoding.threads * encoding.batch_bytes

        def finishing(buffers: Buffers) -> Buffers:
            each = (
                5 * min(buffers.outbound.size, COMPRESSED_CHUNK_BYTES)
                if self.request.compress
                else 0
            )
            return replace(buffers, loose=buffers.loose + buffers.outbound.slots * each + encoded)

        one_file = encoding is not None and self.format != PARTS
        sort = plan_sort(self._records, extent.nbytes, budget, finishing, one_file)
        if sort is None or self.format != ".zarr" or not self.request.recorded_order():
            return sort and ArrayPlan(sort, encoding, None)
        slots = sort.last.buffers.outbound.slots if self.request.compress else 1  # to decode chunks
        buffers = Buffers(inbound=Ring(slots, 0), loose=sort.last.buffers.loose)
        return ArrayPlan(sort, None, Stage("sort index", 1, buffers))

    def run(self, context: Context, plan: ArrayPlan, flow: str) -> SortOutcome:
        records, sort, schema = self._records, plan.sort, self.schema
        sure = self.extent.nbytes if self.format in STORED and not self.request.compress else 0
        context.check_space(sort.scratch_bytes, sure, sort.disk_bytes(sure))
        facts = {"rows": records.rows, "runs": sort.runs, "merges": len(sort.merges)}
        if plan.encoding is None:
            self._sort_into_store(context, plan, flow)
            return SortOutcome(facts, schema)
        context.start()
        order = list(self.request.recorded_order().items())
        target = table_target(context, schema, self.input.csv_style, sort.last.units, order)
        unit = partial(_encode_batches, target, plan.encoding, schema, sort.piece)
        written = sort_through(context, records, sort, lambda number: partial(unit, number))
        return SortOutcome(facts, schema, finish_target(context, target, written))

    def _sort_into_store(self, context: Context, plan: ArrayPlan, flow: str) -> None:
        records, store, kept = self._records, context.store, self._kept
        groups = column_groups([column.name for column in kept])
        paths = {index: store / group / "values" for index, group in enumerate(groups)}
        arrays = new_arrays(paths, records, plan.sort.piece, records.rows, self.request.compress)
        if context.durable and self.format == ".zarr":
            arrays = {index: replace(array, durable=True) for index, array in arrays.items()}
        sort_into(context, records, plan.sort, targets_of(arrays))
        columns = [replace(c, values=a) for c, a in zip(kept, finished(arrays), strict=True)]
        order = None
        if plan.indexing:
            keys = columns
            if not context.disturbed:  # to check a chunk is to read all of it
                keys = [replace(key, values=unchecked(key.values)) for key in keys]
            index = partial(_index, store, keys, self.request.recorded_order())
            (order,) = context.run(plan.indexing, [index])
        finish_table(store, columns, {"flow": flow}, Network.of(self.schema), order)


def _index(store: Path, columns: Sequence[Column], keys: dict[str, bool], space: Workspace) -> Any:
    def each(work: Any, items: Any) -> Iterator[Any]:
        return space.pipeline.map(lambda item, _: work(item), items)

    return index_order(store, columns, keys, each)


def _encode_batches(
    target: Any,
    encoding: Encoding,
    schema: pa.Schema,
    piece: int,
    unit: int,
    runs: Sequence[Records],
    batches: Sequence[SortBatch],
    space: Workspace,
) -> Any:
    """Bring sorted rows to the host, a batch for each encoding thread at a time."""
    dtypes = [array.dtype for array in runs[0].arrays[: len(schema)]]
    step = max(1, encoding.batch_bytes // sum(dtype.itemsize for dtype in dtypes))

    def fetch(done: Sorted, start: int, stop: int) -> list[pa.Buffer]:
        buffers = [pa.allocate_buffer((stop - start) * dtype.itemsize) for dtype in dtypes]
        for index, (buffer, dtype) in enumerate(zip(buffers, dtypes, strict=True)):
            values = np.frombuffer(buffer, dtype)
            for low, high in spans(0, stop - start, piece):
                deliver = partial(np.copyto, values[low:high])
                send(done, index, slice(start + low, start + high), deliver, space)
        return buffers

    def encode(done: Sorted) -> Iterator[None]:
        first, last = done.wanted.start, done.wanted.stop
        cuts = [(first + start, first + stop) for start, stop in spans(0, last - first, step)]
        for low, high in spans(0, len(cuts), encoding.threads):
            fetched = [fetch(done, *cut) for cut in cuts[low:high]]
            space.pipeline.drain()
            while fetched:
                writer.write(_as_batch(fetched.pop(0), dtypes, schema))
        yield

    with target.writer(unit, encoding, space) as writer:
        sort_batches(runs, batches, encode, space)
    return writer.written


def _as_batch(
    buffers: Sequence[pa.Buffer], dtypes: Sequence[np.dtype], schema: pa.Schema
) -> pa.RecordBatch:
    rows, columns = buffers[0].size // dtypes[0].itemsize, []
    for buffer, kind in zip(buffers, schema.types, strict=True):
        if kind == pa.bool_():
            buffer = pa.py_buffer(np.packbits(np.frombuffer(buffer, bool), bitorder="little"))
        columns.append(pa.Array.from_buffers(kind, rows, [None, buffer]))
    return pa.RecordBatch.from_arrays(columns, schema=schema)
