"""A stable sort of numbers, or of a table of them.

Each worker sorts runs on its device, and one merge ends the job. The merge is cut by output rank,
so each of its tasks writes whole chunks, and no skew can overfill one. Input that fits on one
device makes a single trip through it; any other is read twice and written twice.
"""

from collections.abc import Sequence
from functools import partial
from typing import Unpack

import pyarrow as pa

from ...chunked import Graph, InputError, Matrix, Table
from ...chunked._columns import Column, storage_of
from ...chunked._errors import listing
from ...chunked._network import Network
from ...chunked._sources import RowNumbers
from ...chunked._table import column_groups, finish_table
from ...chunked._views import ColumnOf
from .._job import Job
from .._options import Options, PathLike
from .._reading import as_table, columns_named
from .._table_results import TableResult
from .._writing import Extent, npy_layout
from ._driver import sort_into
from ._plan import plan_sort
from ._records import Key, Records


def sort(
    data: object,
    out: PathLike | None = None,
    *,
    by: str | int | Sequence[str | int] | None = None,
    descending: bool | Sequence[bool] = False,
    argsort: bool = False,
    **options: Unpack[Options],
) -> TableResult:
    """The rows of `data` in the order of the columns `by`, which one column does not need.

    Equal keys keep their order; NaN and then null go last in both directions. With `argsort`, the
    result is the permutation instead: the input's row number for each place, in a column `row`.
    """
    with Job("sort", data, out, options) as job:
        names = _key_names(job, by)
        each = descending if isinstance(descending, Sequence) else [descending] * len(names)
        if len(each) != len(names):
            raise InputError(f"descending has {len(each)} values for {len(names)} keys.")
        directions = dict(zip(names, map(bool, each), strict=True))
        columns = _columns(job, names, argsort)
        wanted = [Column.of("row", RowNumbers((columns[0].rows,)))] if argsort else columns
        if job.output.format == ".npy":
            npy_layout(Table(tuple(wanted)))  # refuses times before any work

        everything = columns + wanted if argsort else columns
        parts = [(place, part) for place, each in enumerate(everything) for part in each.arrays]
        index = {part: number for number, part in enumerate(parts)}
        keys = []
        for name in names:
            place = [column.name for column in columns].index(name)
            if columns[place].validity:
                keys.append(Key(index[place, "validity"], descending=True))
            keys.append(Key(index[place, "values"], directions[name]))
        records = Records(
            tuple(everything[place].arrays[part] for place, part in parts), tuple(keys)
        )

        written = sum(array.dtype.itemsize for each in wanted for array in each.arrays.values())
        extent = Extent(records.rows, len(wanted), records.rows * written)
        plan = job.admit(partial(plan_sort, records, written), extent)
        groups = column_groups([column.name for column in wanted])
        paths = {
            index[place, part]: job.folders.store / group / part
            for place, group in enumerate(groups, len(everything) - len(wanted))
            for part in everything[place].arrays
        }
        sort_into(job, records, plan, paths)
        network = None if argsort else Network.of(job.input.schema)
        finish_table(job.folders.store, wanted, {"flow": "sort"}, network)
        return job.finish(TableResult, {"rows": records.rows, "runs": plan.runs})


def _key_names(job: Job, by: str | int | Sequence[str | int] | None) -> list[str]:
    if isinstance(job.input, Graph):
        raise InputError(f"{job.name} is a graph. Export its edges to sort them.")
    if isinstance(job.input, Matrix) and len(job.input.shape) == 3:
        raise InputError(f"{job.name} is a matrix for each class. Export it to sort its rows.")
    if isinstance(job.input, Matrix) and job.input.dtype.kind == "c":
        raise InputError(f"{job.name} holds {job.input.dtype}, which has no order.")
    known = job.input.schema.names
    if by is None and len(known) > 1:
        raise InputError(f"{job.name} has the columns {listing(known)}. Name the key with --by.")
    return known if by is None else columns_named(job, by, "--by")


def _columns(job: Job, keys: Sequence[str], only_keys: bool) -> list[Column]:
    data = job.input
    assert not isinstance(data, Graph)
    schema = pa.schema([field for field in data.schema if field.name in keys or not only_keys])
    if text := [field.name for field in schema if storage_of(field)[0] == pa.large_string()]:
        remedy = "Sort by numbers" if set(text) & set(keys) else "Drop them, or use --argsort"
        raise InputError(
            f"{job.name} has text in {listing(text)}, and sort moves only numbers and times. "
            f"{remedy}."
        )
    if isinstance(data, Matrix) and len(schema) > 2:  # each column's read would take them all
        data = as_table(job, data)
    if isinstance(data, Matrix):
        names = data.schema.names
        return [Column.of(name, ColumnOf(data._values, names.index(name))) for name in schema.names]
    table = data if isinstance(data, Table) else as_table(job, data.select(schema.names))
    return (
        [table._columns[table.schema.get_field_index(name)] for name in keys]
        if only_keys
        else list(table._columns)
    )
