"""An earlier result as a starting vector, joined on the user's ids."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ....chunked import Graph, InputError, Matrix, Table
from ....chunked.arrays import ChunkedArray, ColumnOf, save_array
from ....chunked.columns import Column, is_number, to_numpy
from ....chunked.errors import first_line, listing
from ....chunked.formats import Stream
from ....chunked.formats.text import TextFile
from ....chunked.stores import matrix_source, table_columns, write_table
from ....chunked.stores.graph import id_type_of, vertex_index
from ....clusters.device import pages
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffers, Stage
from ...core import COPIES, OneStage
from ...io import as_table
from .._open_graph import OpenGraph, given_ids
from ..build import listed_ids
from ._entries import as_mapping


class StartSpec(NamedTuple):
    option: str  # in messages
    names: Sequence[str] | None  # with none, the result must have one column of values
    fill: float  # for a vertex that it lacks, or has null for
    dtype: str
    ranks: bool = False  # whether to scale each column to sum to 1


class StartTable(NamedTuple):
    table: Table  # `vertex`, and the columns that are wanted
    name: str  # in messages
    wanted: StartSpec

    def listed_twice(self, vertex: object) -> InputError:
        where = f"{self.wanted.option}: {self.name}"
        return InputError(f"{where} lists vertex {vertex!r} twice. Give it one row.")

    def no_vertex(self) -> InputError:
        cause = f"none of the ids in {self.name} is a vertex of this graph"
        return InputError(f"{self.wanted.option}: {cause}.")

    def not_ranks(self) -> InputError:
        where = f"{self.wanted.option}: {self.name}"
        return InputError(f"{where} has ranks that are negative, not finite, or all 0.")


def join_result(opened: OpenGraph, start: object, wanted: StartSpec) -> ChunkedArray:
    """An earlier result's columns by vertex number, with the rows end to end.

    Ids that are no longer vertices are passed over.
    """
    return join_on_host(opened, open_result(opened, start, wanted))


def open_result(opened: OpenGraph, start: object, wanted: StartSpec) -> StartTable:
    option, names = wanted.option, wanted.names
    if (given := as_mapping(start, option)) is not None:
        start = _saved(opened, given, names or ["value"], option)
    data, name = opened.context.open(start)
    name = name if given is None else "the mapping"
    if (
        isinstance(data, Matrix)
        and data.shape[1:] == (1 + len(names or ["value"]),)
        and not data.names
    ):
        listed = enumerate(["vertex", *(names or ["value"])])  # as a result's .npy has them
        data = Table(tuple(Column.of(each, ColumnOf(matrix_source(data), n)) for n, each in listed))
    known = [] if isinstance(data, Graph | Matrix) else data.schema.names
    names = names or [each for each in known if each != "vertex"][:2]
    if isinstance(data, Graph | Matrix) or not {"vertex", *names} <= set(known) or not names:
        needed = listing(["vertex", *(names or ["value"])])
        raise InputError(f"{option}: {name} must be a table with the columns {needed}.")
    if len(names) > 1 and not wanted.names:
        raise InputError(f"{option}: {name} must have one column beside 'vertex', not several.")
    table = data if isinstance(data, Table) else _stored(opened, data, names)
    columns = {column.name: column for column in table_columns(table)}
    table = Table(tuple(columns[each] for each in ("vertex", *names)))
    if not all(map(is_number, table.schema.types[1:])):
        raise InputError(f"{option}: {name} must have numbers in {listing(names)}.")
    return StartTable(table, name, wanted)


def join_on_host(opened: OpenGraph, earlier: StartTable) -> ChunkedArray:
    context, graph, table = opened.context, opened.graph, earlier.table
    width, dtype = len(table.schema) - 1, np.dtype(earlier.wanted.dtype)
    nbytes = graph.vertices * (1 + width * dtype.itemsize)

    def planner(budget: Budget) -> OneStage | None:
        batch = max(4 << 10, min((budget.host_room - nbytes) // (2 * COPIES), 16 << 20))
        buffers = Buffers(loose=nbytes + COPIES * batch)
        stage = Stage("join start", 1, buffers, 8 * table.rows * len(table.schema), nbytes)
        return OneStage(stage) if budget.holds(buffers) else None

    stage = context.admit(planner).stage
    batch, path = (stage.buffers.loose - nbytes) // COPIES, context.scratch / "start"
    if context.planning:
        return ChunkedArray.new(path, (graph.vertices * width,), (1,), dtype)
    return context.run(stage, [partial(_join, graph, earlier, batch, path)])[0]


def _saved(opened: OpenGraph, given: dict[Any, Any], names: Sequence[str], option: str) -> Path:
    ids = given_ids(opened.graph, list(given))
    try:
        table = pa.table({"vertex": ids} | {name: list(given.values()) for name in names})
    except (pa.ArrowException, OverflowError):
        raise InputError(f"{option} must map ids to numbers.") from None
    write_table(path := opened.context.temporary() / "start.zarr", table.schema, table.to_batches())
    return path


def _stored(opened: OpenGraph, data: Stream, names: Sequence[str]) -> Table:
    if isinstance(data, TextFile):
        stream = data.select_typed(names, ["vertex"])
    else:
        stream = data.select(["vertex", *names])
    return as_table(opened.context, stream, opened.context.scratch / "earlier")


def _join(
    graph: Graph, earlier: StartTable, batch_bytes: int, path: Path, space: Workspace
) -> ChunkedArray:
    table, name, (option, _, fill, dtype, ranks) = earlier
    width, done, seen = len(table.schema) - 1, 0, np.zeros(graph.vertices, bool)
    values = pages(graph.vertices * width * np.dtype(dtype).itemsize).view(dtype).reshape(-1, width)
    values.fill(fill)
    for batch in table.batches(batch_bytes):
        space.progress((done := done + len(batch)) / table.rows, holding=values.nbytes)
        try:
            batch = batch.filter(batch[0].is_valid())
            ids = listed_ids(f"{option}: {name}", batch[0], id_type_of(graph))
            numbers = vertex_index(graph).numbers_of(ids)
            columns = [
                each.cast(pa.from_numpy_dtype(dtype), dtype == "int64")
                for each in batch.columns[1:]
            ]
        except pa.ArrowException as error:
            raise InputError(
                f"{option}: {name} has values of the wrong type ({first_line(error)})."
            ) from None
        found = np.sort(numbers[numbers >= 0])
        if len(twice := found[seen[found] | (found == np.roll(found, 1)) & (len(found) > 1)]):
            raise earlier.listed_twice(ids[int((numbers == twice[0]).argmax())].as_py())
        seen[found] = True
        for place, column in enumerate(columns):
            given = (numbers >= 0) & to_numpy(column.is_valid())
            values[numbers[given], place] = to_numpy(column)[given]
    if not seen.any():
        raise earlier.no_vertex()
    if ranks:
        totals = values.sum(axis=0, dtype=np.float64)
        if not (values.min() >= 0 and np.isfinite(totals).all() and totals.all()):
            raise earlier.not_ranks()
        values /= totals.astype(dtype)
    return save_array(path, values.reshape(-1))
