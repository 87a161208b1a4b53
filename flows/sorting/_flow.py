"""A stable sort of an array or a table.

Threads or a device sort runs, and one merge ends the job. It is cut with ties by position, so no
skew can overfill a task. A few columns of numbers that can be read in place go through the device
as arrays, and any other table as Arrow batches with encoded keys.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Annotated, Any, Unpack

import numpy as np

from ...chunked import InputError
from ...chunked.errors import listing
from ...chunked.formats import Dataset
from ...clusters.memory import Budget
from ..core import Context, Input
from ..io import carry, check_writable, columns_named, data_columns
from ..job import Job
from ..results import TableResult
from ..spec import Names, Options, PathLike, Switch, Switches, Whole, flow
from ._array_sort import ArraySort
from ._sources import check_rows
from .tables import Request, SortOutcome, TableSort, is_sortable

By = str | int | Sequence[str | int] | None
_MOST_ARRAYS = 16  # each is a file of every run, and a transfer of every piece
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
    columns: Annotated[
        str | int | Sequence[str | int] | None,
        Names("write only these columns", "A,B", from_defaults=False),
    ] = None,
    distinct_on: Annotated[
        str | int | Sequence[str | int] | None,
        Names(
            "write only the first row for each value of these leading keys",
            "A,B",
            from_defaults=False,
        ),
    ] = None,
    limit: Annotated[int | None, Whole("write only the first N rows", from_defaults=False)] = None,
    argsort: Annotated[bool, Switch("write the permutation instead of the rows")] = False,
    unique: Annotated[bool, Switch("write each key once, with its count")] = False,
    compress: Annotated[
        bool, Switch("store a .zarr output's integers and times compressed")
    ] = False,
    **options: Unpack[Options],
) -> TableResult:
    """Sort the rows of an array or a table.

    Equal keys keep their order. NaN and then null go last, in both directions. Text and binary
    sort by their bytes.

    Parameters
    ----------
    data : path, array, frame or result
        A 1-D array, a matrix or a table.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.jsonl`, `.arrow`, `.npy`, or `name/` for
        Parquet parts. By default, scratch that goes when the result does.
    by : str, int or list, optional
        The key columns, most significant first. A single column needs none. A key written as
        "name:desc" or "name:asc" has its own direction.
    descending : bool or list of bool, default=False
        Put the largest first: for every key that has no direction of its own, or key by key.
    columns : str, int or list, optional
        The result's columns, in this order. They need not include the keys.
    distinct_on : str, int or list, optional
        One or more leading keys. Only the first row for each of their values is kept.
    limit : int, optional
        Keep only this many first rows. Where they fit in memory, that takes one pass.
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
    >>> flows.sort(events, by="user,time:desc", distinct_on="user").to_arrow().to_pydict()
    {'user': [5, 7], 'time': [2, 3]}
    """
    shapes = {"--argsort": argsort, "--unique": unique, "--columns": columns is not None}
    if len(asked := [flag for flag, given in shapes.items() if given]) > 1:
        raise InputError(f"{asked[0]} and {asked[1]} give different results. Ask for one of them.")
    if unique and distinct_on is not None:
        raise InputError("--unique and --distinct-on give different results. Ask for one of them.")
    with Job("sort", data, out, options) as job:
        context, source = job.context, job.input.data
        check_rows(job.input.name, source)
        if compress and context.format != ".zarr":
            raise InputError("--compress is for a .zarr output. For others, use --compression.")
        by = distinct_on if by is None else by
        directions = _directions(job.input, by, descending)
        distinct = 0 if distinct_on is None else _leading(job.input, distinct_on, directions)
        kept = source.schema.names
        if columns is not None:
            kept = columns_named(job.input, columns, "--columns")
        request = Request(directions, tuple(kept), argsort, unique, distinct, limit, compress)
        named, collapses = by is not None, unique or distinct > 0
        job.input = carry(job.input, context.format, list(directions), named, collapses)
        own = choose_sort(context, job.input, source, request)
        outcome = own.run(context, admit_sort(context, own, own.plan), "sort")
        keys = () if argsort else takewhile(kept.__contains__, directions)
        order = [{"column": name, "descending": directions[name]} for name in keys]
        return finish(job, replace(outcome, facts={**outcome.facts, "order": order}))


def choose_sort(
    context: Context, input: Input, source: Dataset, request: Request
) -> ArraySort | TableSort:
    """Many columns go as arrays only where the budget cannot decode them side by side."""
    table = TableSort(context, input, source, request)
    if len(request.names_read) > _MOST_ARRAYS and table.plan(context.budget):
        return table
    return ArraySort.of(context, input, request) or table


def admit_sort(
    context: Context, sort: ArraySort | TableSort, planner: Callable[[Budget], Any]
) -> Any:
    """Admit a job's last stages, with those that write a .npy file from the store."""
    check_writable(context, sort.schema)
    return context.admit(planner, sort.extent if context.format == ".npy" else None, last=True)


def finish(job: Job, outcome: SortOutcome) -> TableResult:
    if outcome.built is None:
        return job.finish(TableResult, outcome.facts)
    rows = outcome.facts["rows"]
    return job.finish_written(
        TableResult, outcome.facts, outcome.built, outcome.schema, rows, outcome.categories
    )


def _leading(input: Input, distinct_on: By, directions: dict[str, bool]) -> int:
    """How many of the keys `distinct_on` names."""
    names = columns_named(input, distinct_on, "--distinct-on")
    if set(names) != set(list(directions)[: len(names)]):
        raise InputError(
            f"--distinct-on must name the first keys. Start --by with {listing(names)}."
        )
    return len(names)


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
        if not is_sortable(field):
            kind = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode() or field.type
            raise InputError(f"--by: {field.name!r} holds {kind}, which has no order.")
    return dict(zip(names, map(bool, each), strict=True))
