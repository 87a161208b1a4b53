"""Sorting a layout's records into the job's result, and recording their order there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...chunked import Table
from ...chunked.arrays import spans, unchecked
from ...chunked.columns import Column
from ...chunked.stores import FIRST_KEYS, Network, Order, finish_table, table_columns, write_table
from ...clusters.executor import Workspace
from ...clusters.memory import Budget, Buffers, Ring, Stage
from ..core import Context, Extent
from ..io import npy_layout
from ._driver import sort_into
from ._layout import RecordLayout
from ._output import COMPRESSED_CHUNK, SortOutput
from ._plan import SortPlan, plan_sort
from ._records import Records

_FIRSTS = 16  # first keys that a thread reads at a time


@dataclass(frozen=True)
class ResultSpec:
    """The result's columns, by their places in the layout."""

    columns: Sequence[int]
    order: Mapping[str, bool]  # whether each key descends, where the result has its keys
    compress: bool = False
    network: Network | None = None


@dataclass(frozen=True)
class ResultPlan:
    sort: SortPlan
    indexing: Stage | None

    @property
    def stages(self) -> tuple[Stage, ...]:
        return *self.sort.stages, *filter(None, [self.indexing])


@dataclass(frozen=True)
class TableSort:
    """An admitted sort of a table's rows into the job's result."""

    layout: RecordLayout
    records: Records
    wanted: ResultSpec
    plan: ResultPlan

    @classmethod
    def admit(
        cls, context: Context, layout: RecordLayout, records: Records, wanted: ResultSpec
    ) -> "TableSort":
        table = Table(tuple(layout.columns[place] for place in wanted.columns))
        if context.format == ".npy":
            npy_layout(table)  # refuses times and text before any work
        nbytes = Records(RecordLayout(table_columns(table)).arrays).nbytes
        text_keys = any(key.array in records.texts for key in records.keys)
        indexed = bool(wanted.order) and context.format == ".zarr"

        def compressing(buffers: Buffers) -> Buffers:
            each = 5 * min(buffers.outbound.size, COMPRESSED_CHUNK)
            compressing = buffers.outbound.slots * each if wanted.compress else 0
            return replace(buffers, loose=buffers.loose + compressing)

        def planner(budget: Budget) -> ResultPlan | None:
            sort = plan_sort(records, nbytes, budget, compressing)
            if sort is None or not indexed:
                return sort and ResultPlan(sort, None)
            slots = sort.last.buffers.outbound.slots if wanted.compress else 1  # to decode chunks
            loose = sort.last.buffers.loose
            if text_keys:
                loose += 3 * records.text_of(min(_FIRSTS * slots, records.rows // sort.piece + 1))
            indexing = Stage("sort index", 1, Buffers(inbound=Ring(slots, 0), loose=loose))
            return ResultPlan(sort, indexing) if budget.holds(indexing.buffers) else None

        plan = context.admit(planner, Extent(records.rows, len(wanted.columns), nbytes))
        if not records.unique:  # whose sizes are not known
            sure = 0 if wanted.compress else nbytes
            context.check_space(plan.sort.scratch_bytes, sure, plan.sort.disk_bytes(sure))
        return cls(layout, records, wanted, plan)

    def run(self, context: Context, flow: str) -> dict[str, int]:
        """Sort into the context's store, and return the facts for the report."""
        layout, records, wanted, plan = self.layout, self.records, self.wanted, self.plan
        store, durable = context.store, context.durable and context.format == ".zarr"
        paths = layout.paths(wanted.columns, store)
        output = SortOutput.at(
            paths, records, plan.sort, records.rows, wanted.compress, durable=durable
        )
        arrays = sort_into(context, records, plan.sort, output)
        columns, order = [layout.written(place, arrays) for place in wanted.columns], None
        if plan.indexing:
            keys = [column for name in wanted.order for column in columns if column.name == name]
            order = Order(tuple(wanted.order.items()), (keys[0].offsets or keys[0].values).grain[0])
            if not context.disturbed:  # to check a chunk is to read all of it
                keys = [replace(key, **_each_unchecked(key)) for key in keys]
            context.run(
                plan.indexing, [partial(_write_first_keys, keys, order.step, store / FIRST_KEYS)]
            )
        finish_table(store, columns, {"flow": flow}, wanted.network, order)
        return {"rows": columns[0].rows, "runs": plan.sort.runs, "merges": len(plan.sort.merges)}


def _write_first_keys(keys: Sequence[Column], step: int, path: Path, space: Workspace) -> None:
    keys = [replace(key, declared=None) for key in keys]
    schema, rows = Table(tuple(keys)).schema, range(0, keys[0].rows, step)

    def firsts(span: tuple[int, int], _: object) -> pa.RecordBatch:
        cells = ([key.read(row, row + 1) for row in rows[slice(*span)]] for key in keys)
        return pa.record_batch(list(map(pa.concat_arrays, cells)), schema)

    write_table(path, schema, space.pipeline.map(firsts, spans(0, len(rows), _FIRSTS)))


def _each_unchecked(column: Column) -> dict[str, Any]:
    return {name: unchecked(array) for name, array in column.arrays.items()}
