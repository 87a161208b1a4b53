"""Applying and inverting permutations, by sorting: neither reads the disk at random.

Sorting the row numbers by a permutation gives its inverse. The inverse says where each row goes, so
sorting the rows by it applies the permutation.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Unpack

import numpy as np
import pyarrow as pa

from ...chunked import InputError
from ...chunked.arrays import ChunkedArray, RowNumbers
from ...chunked.columns import Column
from ...chunked.formats import Dataset
from ...chunked.stores import bands, finish_table, table_columns
from ...clusters.memory import Budget, Buffers, Stage
from ..core import Context, Extent, Input
from ..io import as_table, carry, data_columns
from ..job import Job
from ..results import TableResult
from ..spec import Data, Options, PathLike, flow
from ._driver import sort_into
from ._flow import admit_sort, choose_sort, finish
from ._output import finished, new_arrays, targets_of
from ._plan import SortPlan, plan_sort
from ._records import Records
from ._sources import check_rows, columns_in_place
from .tables import Request, SortOutcome, as_stream


@flow()
def invert(data: object, out: PathLike | None = None, **options: Unpack[Options]) -> TableResult:
    """Find the permutation that undoes another.

    Parameters
    ----------
    data : path, array or result
        One integer column with each row number once.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.jsonl`, `.arrow`, `.npy`, or `name/` for
        Parquet parts. By default, scratch that goes when the result does.
    **options
        Those of every flow, such as `memory`, `device` and `overwrite`. See `flows.Options`.

    Returns
    -------
    TableResult
        The column `row`: where each row number is in `data`.

    Examples
    --------
    >>> from outcore import flows
    >>> flows.invert([2, 0, 1]).to_numpy()
    array([1, 2, 0])
    """
    with Job("invert", data, out, options) as job:
        context, name = job.context, job.input.name
        records = _permutation(context, name, job.input.data)
        nbytes = 8 * records.rows
        plan = context.admit(partial(_plan_inversion, records), Extent(records.rows, 1, nbytes))
        context.check_space(plan.scratch_bytes, nbytes, plan.disk_bytes(nbytes))
        inverse = _invert(context, name, records, plan, context.store / "row" / "values")
        finish_table(context.store, [Column.of("row", inverse)], {"flow": "invert"})
        return job.finish(TableResult, {"rows": records.rows})


@flow()
def take(
    data: object,
    permutation: Annotated[object, Data()],
    out: PathLike | None = None,
    **options: Unpack[Options],
) -> TableResult:
    """Put rows in a new order: row `i` of the result is row `permutation[i]` of `data`.

    This takes two sorts, and so never reads the disk at random.

    Parameters
    ----------
    data : path, array, frame or result
        A 1-D array, a matrix or a table.
    permutation : path, array or result
        One integer column with each row number once, such as `sort(argsort=True)` gives.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.jsonl`, `.arrow`, `.npy`, or `name/` for
        Parquet parts. By default, scratch that goes when the result does.
    **options
        Those of every flow, such as `memory`, `device` and `overwrite`. See `flows.Options`.

    Returns
    -------
    TableResult
        The rows in their new order.

    Examples
    --------
    >>> from outcore import flows
    >>> flows.take([10, 20, 30], [2, 0, 1]).to_numpy()
    array([30, 10, 20])
    """
    with Job("take", data, out, options) as job:
        check_rows(job.input.name, job.input.data)
        job.input = carry(job.input, job.context.format)
        return finish(job, _take_rows(job.context, job.input, permutation))


class _TakePlan(NamedTuple):
    inversion: SortPlan
    sort: Any
    stages: tuple[Stage, ...]


def _take_rows(context: Context, input: Input, permutation: object) -> SortOutcome:
    """Both sorts are admitted together, so a refusal comes before their work."""
    order, name = context.open(permutation)
    name = "the permutation" if name == "the array" else name
    records = _permutation(context, name, order)
    request = Request({}, tuple(input.data.schema.names), places=RowNumbers((records.rows,)))
    sort = choose_sort(context, input, input.data, request)

    def planner(budget: Budget) -> _TakePlan | None:
        first, second = _plan_inversion(records, budget), sort.plan(budget)
        return first and second and _TakePlan(first, second, (*first.stages, *second.stages))

    plan = admit_sort(context, sort, planner)
    if (rows := sort.count_rows(context, plan.sort)) != records.rows:
        raise InputError(f"{input.name} has {rows:,} rows, and {name} {records.rows:,}.")
    context.check_space(plan.inversion.disk_bytes(8 * rows), 0)
    places = _invert(context, name, records, plan.inversion, context.scratch / "places")
    sort.request = replace(request, places=places)
    return sort.run(context, plan.sort, "take")


def _permutation(context: Context, name: str, data: Dataset) -> Records:
    check_rows(name, data)
    names = data_columns(data)
    if len(names) != 1:
        raise InputError(f"{name} has {len(names)} columns, and a permutation has one.")
    if found := columns_in_place(context, data, names):
        (column,), held = found
    else:
        stream = as_stream(data).select(names)
        (column,), held = (
            table_columns(as_table(context, stream, context.scratch / "permutation")),
            0,
        )
    if column.rows and not pa.types.is_integer(column.type):
        raise InputError(f"{name} has {column.type}, not row numbers.")
    validity = () if context.planning or not column.validity else bands(column.validity, 1 << 16)
    if not all(band.all() for band in validity):
        raise InputError(f"{name} has nulls, not row numbers.")
    return Records((column.values, RowNumbers((column.rows,))), held=held)


def _plan_inversion(records: Records, budget: Budget) -> SortPlan | None:
    def checking(buffers: Buffers) -> Buffers:
        ring = buffers.outbound
        return replace(buffers, loose=buffers.loose + 2 * ring.slots * ring.size)

    return plan_sort(records, 8 * records.rows, budget, checking)


def _invert(
    context: Context, name: str, records: Records, plan: SortPlan, path: Path
) -> ChunkedArray:
    """Invert a permutation, and check that it is one."""
    arrays = new_arrays({1: path}, records, plan.piece, records.rows)
    check = partial(_check_permutation, name, records.rows)
    sort_into(context, records, plan, {0: check, **targets_of(arrays)})
    return finished(arrays)[0]


def _check_permutation(name: str, rows: int, values: np.ndarray, row: int) -> None:
    """Once it is sorted, it must be 0, 1, 2 and so on."""
    if (values != np.arange(row, row + len(values))).any():
        raise InputError(f"{name} must hold each of 0 to {rows - 1:,} once, and does not.")
