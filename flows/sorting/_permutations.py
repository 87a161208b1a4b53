"""Applying and inverting permutations, by sorting: neither reads the disk at random.

Sorting the row numbers by a permutation gives its inverse. The inverse says where each row goes, so
sorting the rows by it applies the permutation.
"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Unpack

import numpy as np
import pyarrow as pa

from ...chunked import InputError
from ...chunked.arrays import ChunkedArray, RowNumbers
from ...chunked.columns import Column
from ...chunked.formats import Dataset
from ...chunked.stores import Network, bands, finish_table
from ...clusters.memory import Buffers
from ..core import Context, Extent, Input
from ..io import carry, data_columns
from ..job import Job
from ..results import TableResult
from ..spec import Data, Options, PathLike, flow
from ._driver import sort_into
from ._layout import RecordLayout
from ._output import SortOutput
from ._plan import SortPlan, plan_sort
from ._records import Records, SortKey
from ._result import ResultSpec, TableSort
from ._sources import check_rows, open_columns
from ._text_lengths import measured


@flow()
def invert(data: object, out: PathLike | None = None, **options: Unpack[Options]) -> TableResult:
    """Find the permutation that undoes another.

    Parameters
    ----------
    data : path, array or result
        One integer column with each row number once.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.npy`, or `name/` for Parquet parts. By
        default, scratch that goes when the result does.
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
        inversion = _Inversion.admit(context, name, records, Extent(records.rows, 1, nbytes))
        context.check_space(inversion.plan.scratch_bytes, nbytes, inversion.plan.disk_bytes(nbytes))
        inverse = inversion.run(context, context.store / "row" / "values")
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
        Where to write: `.zarr`, `.parquet`, `.csv`, `.npy`, or `name/` for Parquet parts. By
        default, scratch that goes when the result does.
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
        return job.finish(TableResult, _take_rows(job.context, job.input, permutation))


def _take_rows(context: Context, input: Input, permutation: object) -> dict[str, int]:
    """Both sorts are admitted before either runs, so a refusal comes before their work."""
    order, name = context.open(permutation)
    name = "the permutation" if name == "the array" else name
    first = _permutation(context, name, order)
    columns, held = open_columns(context, input.data, input.data.schema.names)
    if columns[0].rows != first.rows:
        raise InputError(f"{input.name} has {columns[0].rows:,} rows, and {name} {first.rows:,}.")

    layout = RecordLayout((Column.of("", RowNumbers((first.rows,))), *columns))
    records = measured(context, Records(layout.arrays, (SortKey(0),), held), columns)
    wanted = ResultSpec(range(1, len(layout.columns)), {}, network=Network.of(input.data.schema))
    inversion = _Inversion.admit(context, name, first)
    context.check_space(inversion.plan.disk_bytes(8 * first.rows), 0)
    sort = TableSort.admit(context, layout, records, wanted)

    places = inversion.run(context, context.scratch / "places")
    by_places = replace(records, arrays=(places, *records.arrays[1:]))
    return replace(sort, records=by_places).run(context, "take")


def _permutation(context: Context, name: str, data: Dataset) -> Records:
    check_rows(name, data)
    names = data_columns(data)
    if len(names) != 1:
        raise InputError(f"{name} has {len(names)} columns, and a permutation has one.")
    (column,), held = open_columns(context, data, names, "permutation")
    if column.rows and not pa.types.is_integer(column.type):
        raise InputError(f"{name} has {column.type}, not row numbers.")
    validity = () if context.planning or not column.validity else bands(column.validity, 1 << 16)
    if not all(band.all() for band in validity):
        raise InputError(f"{name} has nulls, not row numbers.")
    return Records((column.values, RowNumbers((column.rows,))), (SortKey(0),), held)


@dataclass(frozen=True)
class _Inversion:
    """The admitted sort that inverts a permutation, and checks that it is one."""

    name: str
    records: Records
    plan: SortPlan

    @classmethod
    def admit(
        cls, context: Context, name: str, records: Records, result: Extent | None = None
    ) -> "_Inversion":
        def checking(buffers: Buffers) -> Buffers:
            ring = buffers.outbound
            return replace(buffers, loose=buffers.loose + 2 * ring.slots * ring.size)

        planner = partial(plan_sort, records, 8 * records.rows, finishing=checking)
        return cls(name, records, context.admit(planner, result))

    def run(self, context: Context, path: Path) -> ChunkedArray:
        records, check = self.records, _PermutationCheck(self.name, self.records.rows)
        output = SortOutput.at({1: path}, records, self.plan, records.rows)
        output = replace(output, arrays={0: check, **output.arrays})
        return sort_into(context, records, self.plan, output)[1]


@dataclass(frozen=True)
class _PermutationCheck:
    """Takes the sorted permutation, which must be 0, 1, 2 and so on, and keeps none of it."""

    name: str
    rows: int

    def write(self, values: np.ndarray, position: int) -> None:
        if (values != np.arange(position, position + len(values))).any():
            raise InputError(
                f"{self.name} must hold each of 0 to {self.rows - 1:,} once, and does not."
            )

    def close(self, length: int, room: np.ndarray) -> None:
        return None
