"""A stable sort of an array or a table.

Each worker sorts runs on its device, and one merge ends the job. The merge is cut from sampled keys
with ties by position, so no skew can overfill a task. Input that fits on one device makes a single
trip through it; any other is read twice and written twice. Only where a batch cannot hold a slice
of every run are groups of them merged first.
"""

from collections.abc import Sequence
from typing import Annotated, Unpack

import numpy as np
import pyarrow as pa

from ...chunked import InputError
from ...chunked.arrays import Ones, RowNumbers
from ...chunked.columns import Column, storage_of
from ...chunked.errors import listing
from ...chunked.formats import Dataset
from ...chunked.formats.text import TextFile
from ...chunked.stores import Network
from ..core import Context, Input
from ..io import carry, columns_named, data_columns
from ..job import Job
from ..results import TableResult
from ..spec import Names, Options, PathLike, Switch, Switches, flow
from ._categories import keyed_layout
from ._records import Records
from ._result import ResultSpec, TableSort
from ._sources import check_rows, open_columns
from ._text_keys import values_of
from ._text_lengths import measured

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
    """Sort the rows of an array or a table.

    Equal keys keep their order. NaN and then null go last, in both directions. Text sorts by its
    UTF-8 bytes.

    Parameters
    ----------
    data : path, array, frame or result
        A 1-D array, a matrix or a table.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.npy`, or `name/` for Parquet parts. By
        default, scratch that goes when the result does.
    by : str, int or list, optional
        The key columns, most significant first. A single column needs none. A key written as
        "name:desc" or "name:asc" has its own direction.
    descending : bool or list of bool, default=False
        Put the largest first: for every key that has no direction of its own, or key by key.
    argsort : bool, default=False
        Give the permutation instead: the input's row number for each place, in a column `row`.
    unique : bool, default=False
        Give each key once instead, with its `count`.
    compress : bool, default=False
        Store a Zarr result's integers and times compressed.
    **options
        Those of every flow, such as `memory`, `device` and `overwrite`. See `flows.Options`.

    Returns
    -------
    TableResult
        The sorted rows. In Zarr, they can be searched with `searchsorted` and `between`.

    Examples
    --------
    >>> import pyarrow as pa
    >>> from outcore import flows
    >>> flows.sort([3, 1, 2]).to_numpy()
    array([1, 2, 3])
    >>> events = pa.table({"user": [7, 5, 7], "time": [1, 2, 3]})
    >>> flows.sort(events, by=["user", "time:desc"]).to_arrow().to_pydict()
    {'user': [5, 7, 7], 'time': [2, 3, 1]}
    """
    if argsort and unique:
        raise InputError("--argsort and --unique give different results. Ask for one of them.")
    with Job("sort", data, out, options) as job:
        context = job.context
        check_rows(job.input.name, job.input.data)
        if compress and context.format != ".zarr":
            raise InputError("--compress is for a .zarr output. Parquet is compressed without it.")
        source, directions = job.input.data, _directions(job.input, by, descending)
        job.input = carry(
            job.input, context.format, list(directions), named=by is not None, unique=unique
        )
        names = list(directions) if argsort or unique else job.input.data.schema.names
        columns, held = open_columns(context, job.input.data, names)
        by_values, places, by_bytes = _keys(context, job.input, source, columns, directions, unique)
        rows = (columns[0].rows,)
        if argsort:
            columns.append(Column.of("row", RowNumbers(rows)))
        elif unique:
            count = "count"
            while count in names:
                count += "_"
            columns.append(Column.of(count, Ones(rows)))

        columns = [*by_values, *columns]
        layout = keyed_layout(job.input, columns, list(places))
        keys = tuple(layout.keys(places))
        records = measured(context, Records(layout.arrays, keys, held, unique), columns)
        wanted = ResultSpec(
            range(len(columns) - 1 if argsort else len(by_values), len(columns)),
            {} if argsort else by_bytes,
            compress,
            None if argsort or unique else Network.of(job.input.data.schema),
        )
        facts = TableSort.admit(context, layout, records, wanted).run(context, "sort")
        return job.finish(TableResult, facts)


def _keys(
    context: Context,
    input: Input,
    source: Dataset,
    columns: Sequence[Column],
    directions: dict[str, bool],
    unique: bool,
) -> tuple[list[Column], dict[int, bool], dict[str, bool]]:
    """The columns of values that stand in for keys of text, and go before all the others.

    Then come the direction of each key by its place, and those of the leading keys that need none.
    """
    places = {column.name: place for place, column in enumerate(columns)}
    values = {
        name: values_of(context, input, source, columns[places[name]], places[name])
        for name in directions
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


def _directions(input: Input, by: By, descending: bool | Sequence[bool]) -> dict[str, bool]:
    """Whether each key descends, from the most significant on."""
    schema = input.data.schema
    if by is None and len(schema) > 1 and len(unlabelled := data_columns(input.data)) == 1:
        by = unlabelled
    if by is None and len(schema) > 1:
        raise InputError(
            f"{input.name} has the columns {listing(schema.names)}. Name the key with --by."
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
    names = schema.names if by is None else columns_named(input, written, "--by")
    for field in map(schema.field, names):
        if storage_of(field)[0] == pa.large_binary():
            raise InputError(f"column {field.name!r} holds {field.type}, which cannot be a key.")
    return dict(zip(names, map(bool, each), strict=True))
