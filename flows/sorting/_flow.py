"""A stable sort of an array or a table.

Each worker sorts runs on its device, and one merge ends the job. The merge is cut from sampled keys
with ties by position, so no skew can overfill a task. Input that fits on one device makes a single
trip through it; any other is read twice and written twice. Only where a batch cannot hold a slice
of every run are groups of them merged first.
"""

from collections.abc import Sequence
from typing import Annotated, Unpack

import numpy as np

from ...chunked import InputError
from ...chunked.arrays import Ones, RowNumbers
from ...chunked.columns import Column, storage_of
from ...chunked.errors import listing
from ...chunked.formats import Dataset
from ...chunked.formats.text import TextFile
from ...chunked.stores import Network
from ..io._carrying import carry
from ..io._reading import columns_named, data_columns
from ..job._job import Job
from ..results._table_results import TableResult
from ..spec import Names, Options, PathLike, Switch, Switches, flow
from ._categories import keyed_layout
from ._measuring import measured
from ._opening import check_rows, open_columns
from ._records import Records
from ._result import ResultSpec, admit_sort, write_sorted
from ._valuing import values_of

By = str | int | Sequence[str | int] | None
_SUFFIXES = {"asc": False, "desc": True}


@flow("a stable sort of an array or a table")
def sort(
    data: object,
    out: PathLike | None = None,
    *,
    by: Annotated[
        str | int | Sequence[str | int] | None,
        Names("the key columns, most significant first", "A,B:desc"),
    ] = None,
    descending: Annotated[bool | Sequence[bool], Switches("largest first")] = False,
    argsort: Annotated[bool, Switch("write the permutation instead of the rows")] = False,
    unique: Annotated[bool, Switch("write each key once, with its count")] = False,
    compress: Annotated[
        bool, Switch("store a .zarr output's integers and times compressed")
    ] = False,
    **options: Unpack[Options],
) -> TableResult:
    """The rows of `data` in the order of the columns `by`, which one column does not need.

    Equal keys keep their order; NaN and then null go last in both directions. A key written as
    `name:desc` or `name:asc` has its own direction. With `argsort`, the result is the permutation:
    the input's row number for each place, in a column `row`. With `unique`, it is each key once,
    and its `count`. `compress` stores a Zarr result's integers and times compressed.
    """
    if argsort and unique:
        raise InputError("--argsort and --unique give different results. Ask for one of them.")
    with Job("sort", data, out, options) as job:
        check_rows(job.name, job.input)
        if compress and job.output.format != ".zarr":
            raise InputError("--compress is for a .zarr output. Parquet is compressed without it.")
        source, directions = job.input, _directions(job, by, descending)
        carry(job, list(directions), named=by is not None, unique=unique)
        names = list(directions) if argsort or unique else job.input.schema.names
        columns, held = open_columns(job, job.input, names)
        by_values, places, by_bytes = _keys(job, source, columns, directions, unique)
        rows = (columns[0].rows,)
        if argsort:
            columns.append(Column.of("row", RowNumbers(rows)))
        elif unique:
            count = next(
                name for n in range(len(names) + 1) if (name := "count" + "_" * n) not in names
            )
            columns.append(Column.of(count, Ones(rows)))

        columns = [*by_values, *columns]
        layout = keyed_layout(job, columns, list(places))
        keys = tuple(layout.keys(places))
        records = measured(job, Records(layout.arrays, keys, held, unique), columns)
        wanted = ResultSpec(
            range(len(columns) - 1 if argsort else len(by_values), len(columns)),
            {} if argsort else by_bytes,
            compress,
            None if argsort or unique else Network.of(job.input.schema),
        )
        plan = admit_sort(job, layout, records, wanted)
        return write_sorted(job, "sort", layout, records, wanted, plan)


def _keys(
    job: Job, source: Dataset, columns: Sequence[Column], directions: dict[str, bool], unique: bool
) -> tuple[list[Column], dict[int, bool], dict[str, bool]]:
    """The columns of values that stand in for keys of text, and go before all the others.

    Then come the direction of each key by its place, and those of the leading keys that need none.
    """
    places = {column.name: place for place, column in enumerate(columns)}
    values = {
        name: values_of(job, source, columns[places[name]], places[name]) for name in directions
    }
    added = [each.column for each in values.values() if each]
    quoted = source.quoted if isinstance(source, TextFile) else ()
    keys, as_stored, passed = {}, {}, 0
    for name, descending in directions.items():
        if own := values[name]:
            keys[passed], passed = descending, passed + 1
        if not own or (unique and (own.loses_spelling or name in quoted)):
            keys[len(added) + places[name]] = descending
        if not passed:
            as_stored[name] = descending
    return added, keys, as_stored


def _directions(job: Job, by: By, descending: bool | Sequence[bool]) -> dict[str, bool]:
    """Whether each key descends, from the most significant on."""
    schema = job.input.schema
    if by is None and len(schema) > 1 and len(unlabelled := data_columns(job.input)) == 1:
        by = unlabelled
    if by is None and len(schema) > 1:
        raise InputError(
            f"{job.name} has the columns {listing(schema.names)}. Name the key with --by."
        )
    if isinstance(by, str) and by not in schema.names:
        by = by.split(",")
    written = [] if by is None else [str(key) for key in np.atleast_1d(np.array(by, object))]
    many = np.ndim(descending) > 0
    each = np.array(descending if many else [descending] * len(written or schema), bool).tolist()
    if len(each) != len(written or schema):
        raise InputError(f"descending has {len(each)} values for {len(written or schema)} keys.")
    for place, key in enumerate(written):
        name, _, suffix = key.rpartition(":")
        if key not in schema.names and name and suffix.lower() in _SUFFIXES:
            written[place], each[place] = name, _SUFFIXES[suffix.lower()]
    names = schema.names if by is None else columns_named(job, written, "--by")
    for field in map(schema.field, names):
        storage_of(field)  # refuses what cannot be stored, before any work
    return dict(zip(names, map(bool, each), strict=True))
