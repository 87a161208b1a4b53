"""Keeping only those rows of a result that have a value."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa

from .....chunked import Table
from .....chunked.columns import Column, ColumnWriter, to_numpy
from .....chunked.stores import finish_table
from .....chunked.stores.graph import graph_origin, vertex_index
from .....clusters.executor import Workspace
from .....clusters.memory import Budget, Buffers, Stage
from ....core import COPIES, OneStage
from ....io import counted
from ..._open_graph import OpenGraph


def admit_sift(opened: OpenGraph) -> Stage:
    """Call this after admitting the coloring, whose larger budget a refusal should name."""
    nbytes = 17 * opened.graph.vertices

    def planner(budget: Budget) -> OneStage | None:
        batch = max(4 << 10, min(budget.host_room // (2 * COPIES), 16 << 20))
        stage = Stage("sift rows", 1, Buffers(loose=COPIES * batch), nbytes, nbytes)
        return OneStage(stage) if budget.holds(stage.buffers) else None

    return opened.context.admit(planner).stage


def sift(opened: OpenGraph, stage: Stage, keep_values: bool) -> int:
    """Returns the rows that are left. The graph's `columns`, which are in `spare`, are replaced.

    With `keep_values`, a matrix's declared columns stay though they are empty, with the value 0.
    """
    context = opened.context
    store, whole = context.store, context.folders.spare
    finish_table(whole, opened.columns)
    declared = (
        graph_origin(opened.graph).matrix_columns
        if keep_values and not vertex_index(opened.graph).labels
        else None
    )
    (opened.columns,) = context.run(
        stage, [partial(_sift, whole, store, 1 + keep_values, declared)]
    )
    return opened.columns[0].rows


def _sift(
    whole: Path, store: Path, width: int, declared: Sequence[int] | None, space: Workspace
) -> list[Column]:
    table = Table.open(whole)
    fields: list[pa.Field] = list(table.schema)[:width]
    writers = [ColumnWriter(store / field.name, field) for field in fields]
    for batch in counted(table.batches(space.buffers.loose // COPIES), table.rows, space):
        kept = to_numpy(batch[1].is_valid())
        if declared:
            kept = kept | ((ids := to_numpy(batch[0])) >= declared[0]) & (ids < declared[1])
        for writer, array in zip(writers, (batch[0], batch[1].fill_null(0)), strict=False):
            writer.append(array.filter(kept))
    return [writer.close() for writer in writers]
