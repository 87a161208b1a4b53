"""A job's input as an edge list: two columns of int64 ids."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...chunked import Graph, InputError, Matrix, Table
from ...chunked._columns import Column, places_in
from ...chunked._errors import listing
from ...chunked._matrix import bands
from ...chunked._network import Network
from ...chunked._sources import Source, ceil_div
from ...chunked._table import Stacked
from ...chunked._text import TextFile
from .._job import Job
from .._reading import as_table, columns_named, data_columns

INT64 = np.dtype("int64")


@dataclass(frozen=True)
class Edges:
    """As a source, this is every id in turn: source, target, source, target."""

    name: str
    table: Source
    columns: tuple[int, int]
    unsigned: tuple[int, ...]  # which of the two are uint64, and so may be out of range
    network: Network | None = None
    dtype = INT64

    @property
    def labels(self) -> list[str] | None:
        """Text ids, in order. Each is read as its place in this list."""
        return _labels(self.network)

    @property
    def declared(self) -> np.ndarray:
        """Ids that are vertices even if they have no edge, in ascending order."""
        vertices = self.network.vertices if self.network else ()
        return np.arange(len(vertices)) if self.labels else np.sort(np.array(vertices, INT64))

    @property
    def count(self) -> int:
        return self.table.shape[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return (2 * self.count,)

    @property
    def grain(self) -> tuple[int, int]:
        return 2 * self.table.grain[0], 1

    def overhead(self, nbytes: int) -> int:
        return nbytes + self.table.overhead(nbytes)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        if row % 2 == len(out) % 2 == 0:
            self.read_pairs(out.reshape(-1, 2), row // 2)
            return
        pairs = np.empty((ceil_div(row + len(out), 2) - row // 2, 2), INT64)
        self.read_pairs(pairs, row // 2)
        out[:] = pairs.reshape(-1)[row % 2 :][: len(out)]

    def read_pairs(self, out: np.ndarray, row: int) -> None:
        source, target = self.columns
        if target == source + 1:
            self.table.read(out, row, source)
        else:
            self.table.read(out[:, :1], row, source)
            self.table.read(out[:, 1:], row, target)
        for end in self.unsigned:
            if (lowest := int(out[:, end].min())) < 0:
                raise InputError(
                    f"{self.name} has the id {lowest % (1 << 64)}, and ids must fit in int64."
                )


def _labels(network: Network | None) -> list[str] | None:
    text = [vertex for vertex in network.vertices if isinstance(vertex, str)] if network else []
    return sorted(text) or None


@dataclass(frozen=True)
class _Coded:
    """A column of text ids, as their places among `labels`."""

    column: Column
    labels: pa.Array
    name: str
    dtype = INT64
    grain = (1, 1)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.column.rows,)

    def overhead(self, nbytes: int) -> int:
        return 4 * self.labels.nbytes + 48 * len(self.labels) + 8 * nbytes

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        text = self.column.read(row, row + len(out))
        places = places_in(text, self.labels)
        if (places < 0).any():
            stranger = text[int(places.argmin())].as_py()
            raise InputError(
                f"{self.name} has the id {stranger!r}, which is not among its vertices."
            )
        out[:] = places


def edges_of(job: Job, source_column: str | int | None, target_column: str | int | None) -> Edges:
    data = job.input
    if isinstance(data, Graph):
        raise InputError(f"{job.name} is a graph already.")
    named = source_column is not None or target_column is not None
    if isinstance(data, Matrix) and data.dtype.kind not in "iu":
        raise InputError(f"{job.name} holds {data.dtype}, and vertex ids must be integers.")
    if isinstance(data, Matrix) and data.shape[1] != 2 and not named:
        raise InputError(
            f"{job.name} has shape {data.shape}, and an edge list has shape (edges, 2). "
            "Reshape it, or pick two columns with --source-column and --target-column."
        )
    names = _end_names(job, source_column, target_column)
    network = Network.of(data.schema)
    labels = _labels(network)
    for field in () if labels else map(data.schema.field, names):
        if isinstance(data, TextFile) and field.type == pa.string():
            raise InputError(
                f"{job.name} has text or leading zeros in column {field.name!r}, and vertex ids "
                "must be plainly written integers."
            )
        if not isinstance(data, TextFile) and not pa.types.is_integer(field.type):
            raise InputError(
                f"{job.name} has {field.type} in column {field.name!r}, and vertex ids must be "
                "integers."
            )

    if isinstance(data, Matrix):
        source, target = map(data.schema.names.index, names)
        edges = Edges(job.name, data._values, (source, target), (0, 1) * (data.dtype == np.uint64))
    else:
        table = data if isinstance(data, Table) else as_table(job, data.select(names, pa.int64()))
        columns = tuple(table._columns[table.schema.names.index(name)] for name in names)
        for column in columns:
            if column.validity and (row := _first_null(column.validity)) is not None:
                raise InputError(
                    f"{job.name}: edge {row + 1:,} has no id in column {column.name!r}. "
                    "Fill it in, or remove the row."
                )
        unsigned = tuple(end for end in (0, 1) if columns[end].type == pa.uint64())
        if labels:
            known = pa.array(labels, pa.large_string())
            columns = tuple(Column.of(c.name, _Coded(c, known, job.name)) for c in columns)
        edges = Edges(job.name, Stacked(columns, INT64), (0, 1), unsigned, network)
    if not edges.count and not network:
        raise InputError(f"{job.name} has no edges.")
    return edges


def _end_names(job: Job, source: str | int | None, target: str | int | None) -> list[str]:
    """The columns asked for, and otherwise the first that are not row labels."""
    asked = [
        None if name is None else columns_named(job, [name], option)[0]
        for name, option in ((source, "--source-column"), (target, "--target-column"))
    ]
    others = (name for name in data_columns(job.input) if name not in asked)
    names = [next(others, None) if name is None else name for name in asked]
    if None in names or names[0] == names[1]:
        raise InputError(
            f"an edge list needs two columns, a source and a target; {job.name} has "
            f"{listing(job.input.schema.names)}."
        )
    usual = ["source", "target"]
    if asked == [None, None] and names != usual and set(usual) <= set(job.input.schema.names):
        job.notice(
            f"{job.name}: edges run from {names[0]!r} to {names[1]!r}, its first two columns. "
            "--source-column and --target-column pick others."
        )
    return [str(name) for name in names]


def _first_null(validity: Source) -> int | None:
    row = 0
    for band in bands(validity, 1 << 18):
        if not band.all():
            return row + int(band.argmin())
        row += len(band)
    return None
