"""The observations' labels, which go with their rows into a result."""

from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import pyarrow as pa

from ....chunked import Graph, Matrix, Table
from ....chunked.formats import Stream
from ....chunked.stores import matrix_labels, matrix_observations, table_columns, write_table
from ....clusters.executor import Workspace
from ....clusters.memory import Budget
from ...core import Context, Input, WritePlan, plan_writing
from ...io import as_table, column_names, counted, data_columns, extent_of
from ..covariance import naming_column

UNNAMED = "__index_level_0__"  # as pandas calls an index that has no name


def observation_labels(context: Context, input: Input, by_rows: bool, rows: int) -> Table | None:
    """The input's row labels, or else its first text column. With `by_rows`, its columns' names."""
    labels = _labels_of(context, input, by_rows)
    return labels if labels is not None and labels.rows == rows else None


def _labels_of(context: Context, input: Input, by_rows: bool) -> Table | None:
    data = input.data
    if by_rows:
        names = [name for name in data_columns(data) if name != naming_column(input)]
        if column_names(data) == [str(place) for place in range(len(names))]:
            return None
        return _stored(context, pa.table({UNNAMED: names}))
    if input.saved and input.saved.row_labels is not None and not input.text.where:
        found = _from_index(input.saved.row_labels)
        return None if found is None else _stored(context, found)
    if isinstance(data, Matrix):
        observations = matrix_observations(data)
        if not observations or not observations.index:
            return matrix_labels(data)
        name = UNNAMED if observations.index == "_index" else observations.index
        return _stored(context, pa.table({name: observations.read(observations.index)}))
    assert not isinstance(data, Graph)
    values = set(data_columns(data))
    names = [name for name in data.schema.names if name not in values] or [naming_column(input)]
    if not (names := [name for name in names if name is not None]):
        return None
    if isinstance(data, Stream):
        return as_table(context.apart("labels"), data.select(names))
    return Table(tuple(column for column in table_columns(data) if column.name in names))


def _from_index(labels: Any) -> pa.Table | None:
    """None where they only count the rows."""
    pandas = import_module("pandas")
    index = labels if isinstance(labels, pandas.Index) else pandas.Index(labels)
    if index.name is None and index.equals(pandas.RangeIndex(len(index))):
        return None
    columns = {}
    for place, name in enumerate(index.names):
        level = index.get_level_values(place)
        mixed = level.inferred_type.startswith(("mixed", "interval"))
        name = f"__index_level_{place}__" if name is None else str(name)
        columns[name] = pa.array(level.map(str) if mixed else level, from_pandas=True)
    return pa.table(columns)


def _stored(context: Context, table: pa.Table) -> Table:
    write_table(path := context.temporary() / "labels", table.schema, table.to_batches())
    return Table.open(path)


def plan_labels(labels: Table, budget: Budget) -> WritePlan | None:
    return plan_writing(budget, ".zarr", extent_of(labels))


def store_labels(context: Context, plan: WritePlan | None, labels: Table | None) -> None:
    """Put any labels in the Matrix store that is being built."""
    if plan and labels is not None:
        copy = partial(_copy, labels, plan.batch_bytes, context.store / "labels")
        context.run(plan.stages[0], [copy])


def _copy(labels: Table, batch_bytes: int, path: Path, space: Workspace) -> None:
    schema = labels.schema.remove_metadata()
    write_table(path, schema, counted(labels.batches(batch_bytes), labels.rows, space))
